import type { Guarded } from './fallback.js';
import { FALLBACK_MS, type LatencyTracker } from './latency.js';
import { resumed } from './request.js';
import { ProviderError } from './types.js';

/** A provider in one call, with what its worker knows of it. */
export type Contender<Provider = unknown> = Guarded<Provider> & {
  name: string;
  latency: LatencyTracker;
  /** Whether the operator allows hedged requests. */
  isHedged: boolean;
  /** Counts a request that was sent beside a late one, and then whether it answered first. */
  count(kind: 'hedge' | 'hedge_won'): void;
};

/** One of the requests in a race. */
export interface Attempt {
  signal: AbortSignal;
  /** The provider is at work, as when it reasons, so it is neither hedged nor raced from here on. */
  onActivity: () => void;
  /** Its socket is ready, and the wait for an answer starts again. */
  onConnected: () => void;
  /** Runs `report` once this attempt has won, and never if it loses. */
  ifWon(report: () => void): void;
}

/** How soon a request's output is needed. */
export interface Urgency {
  /** How long the caller can wait without noticing. Absent where no caller is waiting. */
  slackMs?: number;
  /** False where the provider must not have the same request twice at once. */
  isRepeatable?: boolean;
}

interface RaceOptions<Provider, Output> {
  send(provider: Provider, attempt: Attempt): AsyncIterable<Output>;
  /** Undefined where a long silence is normal. The next provider is then asked only after a failure. */
  urgency(provider: Provider): Urgency | undefined;
  /** The provider failed or hung before any output. `rival` is another that has answered or is being waited for. */
  onFailure(provider: Provider, error: ProviderError, rival?: Provider): void;
}

/** One provider's part in a race: its request, and perhaps a hedge. */
interface Entry<Provider> {
  provider: Provider;
  startedAt: number;
  requests: Set<AbortController>;
  hedgeTimer?: NodeJS.Timeout;
  fallbackTimer?: NodeJS.Timeout;
  /** The time of its first request is still to be recorded. */
  isTiming: boolean;
  /** Set while it has been silent for so long that the next provider was asked. */
  hang?: ProviderError;
}

/**
 * Sends a request to the first provider in `queue`, and resolves with the first request to give output. A request that is
 * later than usual is sent once more to the same provider. One that is later still, or fails, goes to the next provider
 * too. All but the winner are cancelled. The providers that were asked are taken off the queue.
 *
 * Rejects with the last failure, or the signal's reason. The winner's `outputs` must be read, or it stays open.
 */
export function race<Provider extends Contender, Output>(
  queue: Provider[],
  signal: AbortSignal,
  options: RaceOptions<Provider, Output>,
): Promise<{ provider: Provider; outputs: AsyncIterable<Output> }> {
  return new Promise((resolve, reject) => {
    signal.throwIfAborted();
    const entries = new Set<Entry<Provider>>();
    const onAbort = () => abandon(signal.reason as Error);
    signal.addEventListener('abort', onAbort);
    if (!askNext()) abandon(new Error('A race needs a provider'));

    function askNext(): boolean {
      const provider = queue.shift();
      if (!provider) return false;
      const urgency = options.urgency(provider);
      const isHedge = entries.size > 0;
      const startedAt = performance.now();
      const entry: Entry<Provider> = { provider, startedAt, requests: new Set(), isTiming: !!urgency };
      entries.add(entry);

      const { hedgeMs, fallbackMs } = delays(provider, urgency);
      const hedge = () => provider.latency.takeHedge() && void send(entry, { isHedge: true });
      const fallBack = () => {
        const seconds = Number(((fallbackMs ?? 0) / 1000).toFixed(1));
        entry.hang = new ProviderError(`${provider.name} did not answer within ${seconds} s`);
        askNext();
      };
      if (hedgeMs) entry.hedgeTimer = setTimeout(hedge, hedgeMs);
      if (fallbackMs && queue.length > 0) entry.fallbackTimer = setTimeout(fallBack, fallbackMs);
      void send(entry, { isHedge, isFirst: true });
      return true;
    }

    async function send(entry: Entry<Provider>, { isHedge = false, isFirst = false }): Promise<void> {
      const { provider } = entry;
      const request = new AbortController();
      const reports: (() => void)[] = [];
      let hasWon = false;
      entry.requests.add(request);
      if (isHedge) provider.count('hedge');
      const attempt: Attempt = {
        signal: AbortSignal.any([signal, request.signal]),
        onActivity() {
          if (isFirst) recordTime(entry, false);
          stopTimers(entry);
          entry.hang = undefined;
        },
        onConnected: () => void entry.fallbackTimer?.refresh(),
        ifWon: (report) => (hasWon ? report() : void reports.push(report)),
      };

      try {
        const rest = options.send(provider, attempt)[Symbol.asyncIterator]();
        const first = await rest.next();
        if (request.signal.aborted) {
          await rest.return?.();
          return;
        }
        // A request with nothing to say never reached the provider.
        if (first.done) entry.isTiming = false;
        attempt.onActivity();
        entry.requests.delete(request);
        if (isHedge) provider.count('hedge_won');
        finish(entry);
        hasWon = true;
        for (const report of reports) report();
        resolve({ provider, outputs: resumed(first, rest) });
      } catch (error) {
        if (request.signal.aborted) return;
        if (isFirst) entry.isTiming = false;
        entry.requests.delete(request);
        if (error instanceof ProviderError) fail(entry, error);
        else abandon(error as Error);
      }
    }

    /** A provider has failed once none of its requests is left. */
    function fail(entry: Entry<Provider>, error: ProviderError): void {
      const { provider } = entry;
      provider.latency.emptyBudget();
      if (entry.requests.size > 0) return;
      cancel(entry);
      provider.circuit.recordFailure(error);
      const rivals = [...entries];
      options.onFailure(provider, error, rivals.at(-1)?.provider);
      if (rivals.every(({ hang }) => hang) && !askNext() && rivals.length === 0) abandon(error);
    }

    /** A provider that was asked before the winner, and is still silent, has hung. */
    function finish(winner: Entry<Provider>): void {
      signal.removeEventListener('abort', onAbort);
      for (const entry of entries) {
        const { provider, hang, startedAt } = entry;
        if (!hang || startedAt > winner.startedAt) {
          cancel(entry);
          continue;
        }
        entry.isTiming = false;
        cancel(entry, hang);
        // The wait counts among its usual times only if it turns out to be up, and so was merely slow.
        const sample = { ms: performance.now() - startedAt, isCensored: true };
        void provider.circuit
          .recordHang(hang, startedAt)
          .then((isUp) => isUp && provider.latency.record(sample));
        options.onFailure(provider, hang, winner.provider);
      }
    }

    function abandon(reason: Error): void {
      signal.removeEventListener('abort', onAbort);
      for (const entry of entries) cancel(entry);
      reject(reason);
    }

    function cancel(entry: Entry<Provider>, reason?: ProviderError): void {
      entries.delete(entry);
      stopTimers(entry);
      recordTime(entry, true);
      for (const request of entry.requests) request.abort(reason);
    }
  });
}

function delays(
  { latency, isHedged }: Contender,
  urgency?: Urgency,
): { hedgeMs?: number; fallbackMs?: number } {
  if (!urgency) return {};
  const { slackMs, isRepeatable } = urgency;
  if (slackMs === undefined || !isHedged) return { fallbackMs: FALLBACK_MS.most };
  const { hedgeMs, fallbackMs } = latency;
  return {
    // With slack, the hedge goes out just in time to answer before that is used up.
    hedgeMs: isRepeatable ? Math.max(hedgeMs, slackMs - hedgeMs) : undefined,
    fallbackMs: Math.max(fallbackMs, slackMs),
  };
}

function stopTimers(entry: Entry<Contender>): void {
  clearTimeout(entry.hedgeTimer);
  clearTimeout(entry.fallbackTimer);
  entry.fallbackTimer = undefined;
}

function recordTime(entry: Entry<Contender>, isCensored: boolean): void {
  if (entry.isTiming) entry.provider.latency.record({ ms: performance.now() - entry.startedAt, isCensored });
  entry.isTiming = false;
}
