import { setTimeout as sleep } from 'node:timers/promises';
import { APIConnectionError, APIError } from 'openai';
import pRetry from 'p-retry';
import { ProviderError, type Endpoint } from './types.js';

const RETRY_AFTER_MS = 100;

/** A longer `retry-after` is not waited for: the caller would hear a dead line, so an apology is better. */
const LONGEST_RETRY_AFTER_MS = 500;

/** A bad key, an unpaid bill, no access, or no such model. */
export const PERMANENT_STATUSES = [401, 402, 403, 404];

const SPENT_QUOTA =
  /^(insufficient_quota|credit_balance_exhausted|(organization|project)_(spend|usage)_limit_exceeded)$/;

/** OpenAI answers 429 both to a rate limit, which passes, and to a spent quota, which does not. */
export function isSpentQuota(error: { type?: unknown; code?: unknown } | null | undefined): boolean {
  return [error?.type, error?.code].some((name) => typeof name === 'string' && SPENT_QUOTA.test(name));
}

/**
 * Runs a request under the endpoint's deadlines, which count only the time spent waiting for the provider.
 * Throws a `ProviderError` or the signal's reason. However it ends, the request is closed.
 */
export async function* withDeadlines<Output>(
  { name, deadlines }: Endpoint,
  signal: AbortSignal,
  request: (signal: AbortSignal) => AsyncIterable<Output>,
  /** True for output, such as reasoning, that precedes the answer. The `firstMs` deadline then applies again. */
  isPreliminary?: (output: Output) => boolean,
): AsyncGenerator<Output> {
  signal.throwIfAborted();
  const connection = new AbortController();
  const close = () => connection.abort();
  const allow = (ms: number, failing: string) =>
    setTimeout(() => connection.abort(new ProviderError(`${name} ${failing} ${ms / 1000} s`)), ms);
  const allowFirst = () => allow(deadlines.firstMs, 'did not answer within');

  signal.addEventListener('abort', close);
  let deadline = allowFirst();
  try {
    const send = () => request(connection.signal);
    for await (const output of withRetries(send, connection.signal, retryAfterMs)) {
      clearTimeout(deadline);
      signal.throwIfAborted();
      yield output;
      signal.throwIfAborted();
      deadline = isPreliminary?.(output) ? allowFirst() : allow(deadlines.gapMs, 'stalled for');
    }
  } catch (error) {
    signal.throwIfAborted();
    connection.signal.throwIfAborted();
    throw toProviderError(name, error);
  } finally {
    clearTimeout(deadline);
    signal.removeEventListener('abort', close);
    close();
  }
}

/**
 * Sends a request again after a failure that comes before its first output. `waitMsAfter` gives the wait before the
 * next attempt, or nothing to give up. Attempts count from 1.
 */
export async function* withRetries<Output>(
  request: (attempt: number) => AsyncIterable<Output>,
  signal: AbortSignal,
  waitMsAfter: (error: Error, attempt: number) => number | undefined,
): AsyncGenerator<Output> {
  async function start(attempt: number) {
    const outputs = request(attempt)[Symbol.asyncIterator]();
    return { outputs, first: await outputs.next() };
  }
  // Given the signal, p-retry would drop an attempt that has just succeeded without closing it.
  const { outputs, first } = await pRetry(start, {
    retries: Infinity,
    minTimeout: 0,
    async shouldRetry({ error, attemptNumber }) {
      const waitMs = signal.aborted ? undefined : waitMsAfter(error, attemptNumber);
      if (waitMs) await sleep(waitMs, undefined, { signal });
      return waitMs !== undefined;
    },
  });
  yield* resumed(first, outputs);
}

/** The whole of a stream whose first result has been read. */
export async function* resumed<Output>(first: IteratorResult<Output>, rest: AsyncIterator<Output>) {
  try {
    for (let next = first; !next.done; next = await rest.next()) yield next.value;
  } finally {
    await rest.return?.();
  }
}

/** An HTTP request is retried once, after a failed connection or a refusal that may pass. */
function retryAfterMs(error: unknown, attempt: number): number | undefined {
  if (attempt > 1) return undefined;
  // Most often a kept connection that the other end had just closed.
  if (error instanceof APIConnectionError) return 0;
  if (!isRefusal(error) || isSpentQuota(error)) return undefined;
  if (error.status !== 408 && error.status !== 429 && error.status < 500) return undefined;

  const seconds = error.headers.get('retry-after');
  const asked = Number(error.headers.get('retry-after-ms') ?? (seconds ? +seconds * 1000 : RETRY_AFTER_MS));
  return asked <= LONGEST_RETRY_AFTER_MS ? asked : undefined;
}

function isRefusal(error: unknown): error is APIError<number, Headers> {
  return error instanceof APIError && error.status !== undefined;
}

function toProviderError(name: string, cause: unknown): ProviderError {
  if (cause instanceof ProviderError) return cause;
  if (isRefusal(cause)) {
    const isPermanent = PERMANENT_STATUSES.includes(cause.status) || isSpentQuota(cause);
    return new ProviderError(`${name} answered HTTP ${cause.status}`, { cause, isPermanent });
  }
  const what = cause instanceof APIConnectionError ? 'could not be reached' : 'failed while answering';
  return new ProviderError(`${name} ${what}`, { cause });
}
