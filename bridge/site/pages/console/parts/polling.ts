import { useEffect, useState } from 'preact/hooks';
import type { BackendApi } from '../../../../../protocol/backend.js';
import { useConsole } from '../context.js';

/** For what changes by the second. Workers report about as often. */
export const LIVE_MS = 2000;
/** For lists that may be long and sums that take the database a while. */
export const SLOW_MS = 15_000;
/** For what is too much work to repeat unasked, such as a search. */
export const ONCE = Infinity;
/** How soon a read that failed is tried again, so that a server which is back is seen to be. */
const RETRY_MS = 2000;

export interface Polled<Value> {
  /** The last that was read, which stays when a later read fails. */
  value?: Value;
  at?: number;
  /** Why the last read failed, if it did. */
  error?: unknown;
  everyMs: number;
}

/**
 * Reads again and again while the tab is in view, one read at a time. A new `subject` starts afresh. A new `version`
 * reads at once, and keeps the last value meanwhile.
 */
export function usePolling<Value>(
  read: (api: BackendApi, signal: AbortSignal) => Promise<Value>,
  everyMs: number,
  subject = '',
  version?: unknown,
): Polled<Value> {
  const { api, revision } = useConsole();
  const [last, setLast] = useState<Omit<Polled<Value>, 'everyMs'> & { subject?: string }>({});

  useEffect(() => {
    const ended = new AbortController();
    let timer: ReturnType<typeof setTimeout> | undefined;

    async function refresh() {
      const next = await read(api, ended.signal).then(
        (value) => ({ value, at: Date.now(), error: undefined }),
        (error: unknown) => ({ error }),
      );
      if (ended.signal.aborted) return;
      setLast((before) => ({ ...(before.subject === subject && before), ...next, subject }));
      const waitMs = next.error ? RETRY_MS : everyMs;
      if (waitMs !== ONCE) timer = setTimeout(whenSeen, waitMs);
    }

    function whenSeen() {
      if (!document.hidden) void refresh();
      else document.addEventListener('visibilitychange', whenSeen, { once: true, signal: ended.signal });
    }

    void refresh();
    return () => {
      ended.abort();
      clearTimeout(timer);
    };
  }, [api, revision, subject, version, everyMs]);

  return { ...(last.subject === subject && last), everyMs };
}
