import type { BackendApi, RouteInput, RouteReply } from '../protocol/backend.js';
import type { CallSummary } from '../protocol/calls.js';

const MAX_PER_REQUEST = 200;

interface Options {
  /** An account's id. Absent: every account. */
  account?: string;
  limit: number;
  maxRequests?: number;
  signal?: AbortSignal;
}

/**
 * Up to `limit` calls, newest first. One request looks at only so many calls, and may find none though older ones match,
 * so this follows `next` until it has enough or has made `maxRequests`.
 */
export async function readCallPage(
  api: BackendApi,
  filter: Omit<RouteInput<'listAllCalls'>, 'limit'>,
  { account, limit, maxRequests = Infinity, signal }: Options,
): Promise<RouteReply<'listAllCalls'>> {
  const calls: CallSummary[] = [];
  for (let { after } = filter, requests = 1; ; requests++) {
    signal?.throwIfAborted();
    const input = { ...filter, after, limit: Math.min(limit - calls.length, MAX_PER_REQUEST) };
    const page = await (account
      ? api.call('listCalls', { ...input, id: account })
      : api.call('listAllCalls', input));
    calls.push(...page.calls);
    after = page.next;
    if (after === undefined || calls.length >= limit || requests >= maxRequests) return { ...page, calls };
  }
}
