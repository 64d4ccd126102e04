import type { BackendApi, RouteInput } from '../protocol/backend.js';
import type { CallSummary } from '../protocol/calls.js';

const MAX_PER_REQUEST = 200;

interface Options {
  /** An account's id. Absent: every account. */
  account?: string;
  limit: number;
  maxRequests?: number;
  signal?: AbortSignal;
}

/** The built-in backend's cursor starts with the start of the last call that it looked at. */
function timeOf(cursor = ''): string | undefined {
  const [, ms] = /^(\d{13})\./.exec(cursor) ?? [];
  return ms && new Date(Number(ms)).toISOString();
}

/**
 * Up to `limit` calls, newest first. One request looks at only so many calls, and may find none though older ones match,
 * so this follows `next` until it has enough or has made `maxRequests`.
 */
export async function readCallPage(
  api: BackendApi,
  filter: Omit<RouteInput<'listAllCalls'>, 'limit'>,
  { account, limit, maxRequests = Infinity, signal }: Options,
): Promise<{ calls: CallSummary[]; next?: string; searched_to?: string }> {
  const calls: CallSummary[] = [];
  let { after } = filter;
  let requests = 0;
  do {
    signal?.throwIfAborted();
    const input = { ...filter, after, limit: Math.min(limit - calls.length, MAX_PER_REQUEST) };
    const page = await (account
      ? api.call('listCalls', { ...input, id: account })
      : api.call('listAllCalls', input));
    calls.push(...page.calls);
    after = page.next;
  } while (after !== undefined && calls.length < limit && ++requests < maxRequests);
  return { calls, next: after, searched_to: timeOf(after) };
}
