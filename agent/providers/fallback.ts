import type { HangMarker } from './hang-marker.js';
import { race, type Contender } from './hedging.js';
import { Refusal } from './tts/voice.js';
import { ProviderError, type CallContext, type ChatModel, type ChatRequest } from './types.js';

/** A few turns, so that an outage does not delay each of them. It doubles with each further failure. */
export const COOLDOWN_MS = 30_000;

/** The limit of that doubling, and the cooldown after a failure that only a person can mend, such as a bad key. */
export const MAX_COOLDOWN_MS = 600_000;

/** How many calls must fail in a row, with no success between, before the other calls avoid the provider too. */
const CALLS_TO_OPEN = 3;

/** The 4xx statuses that are about the account or the provider's load. All others are about the request. */
const ACCOUNT_STATUSES = [401, 402, 408, 429];

/** The least time between two probes of a provider that hangs. */
export const PROBE_EVERY_MS = 5000;

/** A speech-to-speech model that loses a race loses its session, and with it the audio of the conversation so far. */
const SPEECH_TO_SPEECH_SLACK_MS = 2000;

/** Sends a small request that holds nothing of any caller's, and resolves at its first output. */
export type Probe = () => Promise<void>;

class Cooldown {
  #until = -Infinity;
  #failures = 0;

  get isActive(): boolean {
    return performance.now() < this.#until;
  }

  start({ isPermanent }: ProviderError): void {
    // Requests that are in flight together fail together, and count once.
    if (this.isActive && !isPermanent) return;
    const now = performance.now();
    if (now - this.#until > MAX_COOLDOWN_MS) this.#failures = 0;
    const ms = isPermanent ? MAX_COOLDOWN_MS : COOLDOWN_MS * 2 ** this.#failures++;
    this.#until = now + Math.min(ms, MAX_COOLDOWN_MS);
  }

  end(): void {
    this.#until = Math.min(this.#until, performance.now());
  }
}

/**
 * One provider's breaker at one stage, shared by a worker's calls. Any failure opens the circuit for the call that had
 * it. It opens for all calls only when several have failed for a reason that is not in their requests.
 *
 * Finding that a provider hangs costs a caller a wait, so a hang opens it for all calls until a probe is answered. If the
 * fault was in one caller's request, that is at once.
 */
export class CircuitBreaker {
  #shared = new Cooldown();
  readonly #failedCalls = new Set<Cooldown>();
  /** When the hang was found, while it lasts. */
  #hungAt?: number;
  #answeredAt = -Infinity;
  #probedAt = -Infinity;
  #probing?: Promise<void>;

  constructor(private readonly marker?: HangMarker) {}

  get #isHung(): boolean {
    return this.#hungAt !== undefined;
  }

  /** One call's circuit. `onSharedOpen` is called when it first finds that other calls have opened it. */
  forCall(onSharedOpen: () => void, probe?: Probe) {
    const own = new Cooldown();
    let wasOpen = false;
    let hangsInARow = 0;
    return {
      /** Also starts a probe if one is due, so a worker without calls sends none. */
      isOpen: () => {
        if (probe) this.#probeIfDue(probe);
        const isOpen = own.isActive || this.#shared.isActive || this.#isHung;
        if (isOpen && !wasOpen && !own.isActive) onSharedOpen();
        return (wasOpen = isOpen);
      },
      recordFailure: (error: ProviderError) => {
        own.start(error);
        if (isAboutRequest(error) || this.#failedCalls.add(own).size < CALLS_TO_OPEN) return;
        this.#failedCalls.clear();
        this.#shared.start(error);
      },
      /** A request sent at `sentAt` has had no answer. Resolves to whether the provider answers other requests. */
      recordHang: async (error: ProviderError, sentAt: number) => {
        if (++hangsInARow > 1) own.start(error);
        if (probe && this.#answeredAt < sentAt) {
          wasOpen = true;
          this.#hungAt ??= performance.now();
          this.marker?.set();
          await this.#probe(probe);
        }
        return !this.#isHung;
      },
      recordSuccess: () => {
        own.end();
        hangsInARow = 0;
        this.#failedCalls.clear();
        this.#shared = new Cooldown();
        this.#recordAnswer();
      },
    };
  }

  #probeIfDue(probe: Probe): void {
    const now = performance.now();
    const isNews = !this.#isHung && !!this.marker?.isNew();
    if (isNews) this.#hungAt = now;
    if (isNews || (this.#isHung && now - this.#probedAt >= PROBE_EVERY_MS)) void this.#probe(probe);
  }

  #probe(probe: Probe): Promise<void> {
    if (this.#probing) return this.#probing;
    this.#probedAt = performance.now();
    // A gateway may refuse a probe while the model behind it hangs, so that ends a hang only after a cooldown.
    const onRefused = (error: unknown) => {
      const hasCooled = performance.now() - (this.#hungAt ?? Infinity) >= COOLDOWN_MS;
      if (hasCooled && error instanceof ProviderError && isAboutRequest(error)) this.#recordAnswer();
    };
    return (this.#probing = probe()
      .then(() => this.#recordAnswer(), onRefused)
      .finally(() => (this.#probing = undefined)));
  }

  #recordAnswer(): void {
    if (this.#isHung) this.marker?.clear();
    this.#hungAt = undefined;
    this.#answeredAt = performance.now();
  }
}

/** Whether another call, with its own text, voice, model or language, could well succeed. */
function isAboutRequest(error: ProviderError): boolean {
  if (error instanceof Refusal || error.refused === 'language' || error.refused === 'request') return true;
  const { status, statusCode } = (error.cause ?? {}) as { status?: unknown; statusCode?: unknown };
  const code = Number(status ?? statusCode);
  return code >= 400 && code < 500 && !ACCOUNT_STATUSES.includes(code);
}

/** A provider with one call's circuit. While the circuit is open the provider is tried last, but never skipped. */
export type Guarded<Provider> = Provider & { circuit: ReturnType<CircuitBreaker['forCall']> };

/** The providers to try last. A provider without a fallback is never among them. */
export function withOpenCircuit<Provider>(providers: Guarded<Provider>[]): Guarded<Provider>[] {
  return providers.length > 1 ? providers.filter(({ circuit }) => circuit.isOpen()) : [];
}

export function closedFirst<Provider extends Guarded<unknown>>(
  providers: Provider[],
  open: unknown[] = withOpenCircuit(providers),
) {
  return providers.toSorted((a, b) => Number(open.includes(a)) - Number(open.includes(b)));
}

/** Streams the reply of the first model that begins to answer. A failure after that is final, since the caller has heard part. */
export function chatWithFallback(
  models: [Contender<ChatModel>, ...Contender<ChatModel>[]],
  note: CallContext['note'],
): ChatModel {
  const toolsOf = (model: ChatModel, { builtInTools }: ChatRequest) =>
    builtInTools?.filter((tool) => model.builtInTools.includes(tool));

  return {
    ...models[0],
    warm: () => closedFirst(models)[0]?.warm?.(),
    usualMs: () => models[0].latency.usualMs,
    async *stream(request, signal) {
      const queue = closedFirst(models);
      const { provider, outputs } = await race(queue, signal, {
        send: (model, { signal, onActivity, onConnected }) =>
          model.stream(
            { ...request, builtInTools: toolsOf(model, request), onActivity, onConnected },
            signal,
          ),
        urgency(model) {
          if (model.mayBeSlow || toolsOf(model, request)?.length) return undefined;
          if (!request.live) return {};
          return model.hasVoice ? { slackMs: SPEECH_TO_SPEECH_SLACK_MS } : { slackMs: 0, isRepeatable: true };
        },
        onFailure(_, error, next = queue[0]) {
          if (next) note(`${error.message}, so ${next.name} answers instead.`);
        },
      });
      provider.circuit.recordSuccess();
      try {
        yield* outputs;
      } catch (error) {
        signal.throwIfAborted();
        if (!(error instanceof ProviderError)) throw error;
        provider.circuit.recordFailure(error);
        const [next] = closedFirst(models);
        if (next && next !== provider) note(`${error.message}, so ${next.name} answers the next request.`);
        throw error;
      }
    },
  };
}
