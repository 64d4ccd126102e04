import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { z } from 'zod';
import { withTimeout } from '../../common/abort.js';
import type { Metrics } from '../../common/metrics.js';
import { readSettings, StartError, type Environment } from '../../common/settings.js';
import { LOCAL_PROVIDER } from '../../protocol/billing.js';
import type { Stage } from '../../protocol/metrics.js';
import {
  oneOf,
  sharedSettings,
  type Access,
  type Capability,
  type Eligibility,
  type ProviderDescriptor,
  type SharedSettings,
} from './descriptor.js';
import { chatWithFallback, CircuitBreaker, closedFirst, COOLDOWN_MS, type Probe } from './fallback.js';
import { HangMarker } from './hang-marker.js';
import type { Contender } from './hedging.js';
import {
  instrumentChat,
  instrumentEmbedder,
  instrumentStt,
  instrumentTts,
  metricsObserver,
  type ProviderObserver,
} from './instrumentation.js';
import { FALLBACK_MS, LatencyTracker } from './latency.js';
import { Speaker, ttsWithFallback } from './tts/speaker.js';
import {
  ProviderError,
  SttHang,
  type CallContext,
  type ChatRole,
  type Endpoint,
  type ProviderOptions,
  type Providers,
  type SpeechToText,
} from './types.js';
import { cartesia } from './vendors/cartesia.js';
import { deepgram } from './vendors/deepgram.js';
import { google } from './vendors/google.js';
import { groq } from './vendors/groq.js';
import { local } from './vendors/local.js';
import { microsoft } from './vendors/microsoft/index.js';
import { openAiRealtime } from './vendors/openai-realtime/index.js';
import { openAi } from './vendors/openai/index.js';
import { sarvam } from './vendors/sarvam.js';

/** In order of preference, at every stage. Extra providers come after these, and the local models last. */
const HOSTED = [deepgram, microsoft, sarvam, google, cartesia, openAi, openAiRealtime, groq];

const DEADLINES = {
  /** A hosted service answers in about a second, and a caller will not hold a silent line much longer than this. */
  hosted: { firstMs: 10_000, gapMs: 5000 },
  /** A self-hosted server may have to load a model first, or share its cores with other calls. */
  selfHosted: { firstMs: 60_000, gapMs: 30_000 },
  ttsWithFallback: { firstMs: 3000, gapMs: 3000 },
};

const PROBE_TEXT = 'Hello.';

/** Sends a probe through the providers that it is given. */
type ProbeRequest = (providers: ProviderFactory, signal: AbortSignal) => AsyncIterable<unknown>;

/** The shared settings, and those of every provider. */
export type ProviderSettings = SharedSettings & Record<string, unknown>;

export function allDescriptors(extra: ProviderDescriptor[] = []): ProviderDescriptor[] {
  const all = [...HOSTED, ...extra, local];
  const repeated = all.find((one, at) => all.findIndex(({ name }) => name === one.name) < at);
  if (repeated) throw new StartError(`There is already a provider named ${repeated.name}`);
  return all;
}

export function providerSettings(extra?: ProviderDescriptor[]) {
  const descriptors = allDescriptors(extra);
  const defaultFor = (stage: Stage, meaning: string) =>
    z
      .string()
      .toLowerCase()
      .pipe(oneOf(...descriptors.filter((one) => one[stage]).map(({ name }) => name)))
      .optional()
      .describe(`${meaning} Unset: the first that has a key, else \`local\``);
  return z.object({
    DEFAULT_STT_PROVIDER: defaultFor('stt', 'Recognises speech.'),
    DEFAULT_LLM_PROVIDER: defaultFor('llm', 'Converses.'),
    DEFAULT_TTS_PROVIDER: defaultFor(
      'tts',
      'Speaks. `openai` means `openai_realtime`, unless `OPENAI_BASE_URL` names another server.',
    ),
    DEFAULT_EMBEDDING_PROVIDER: defaultFor('embedding', 'Embeds text for plugin search.'),
    ...descriptors.reduce((shape, { settings }) => ({ ...shape, ...settings?.shape }), {}),
    ...sharedSettings.shape,
  });
}

/** A worker's providers: which are set up, where they are, and in what order a call tries them. It opens no connection. */
export class ProviderRegistry {
  readonly settings: ProviderSettings;
  readonly descriptors: ProviderDescriptor[];
  /** Each stage's default provider. */
  readonly defaults: Record<Stage, string>;
  /** The providers whose usage is marked `self_hosted`. */
  readonly selfHosted: string[];
  /** By use and provider. */
  readonly #breakers = new Map<string, CircuitBreaker>();
  readonly #dataDir?: string;
  /** By use, provider and model. */
  readonly latencies = new Map<string, LatencyTracker>();

  /** `extra` are providers besides the built-in ones. Throws a `StartError` for a bad setting. */
  constructor(
    env: Environment,
    extra?: ProviderDescriptor[],
    readonly metrics?: Metrics,
  ) {
    this.settings = readSettings(providerSettings(extra), env);
    this.#dataDir = env.AVA_DATA_DIR;
    this.descriptors = allDescriptors(extra);
    this.defaults = {
      stt: this.#defaultFor('stt'),
      llm: this.#defaultFor('llm'),
      tts: this.#defaultFor('tts'),
      embedding: this.#defaultFor('embedding'),
    };
    this.selfHosted = this.descriptors
      .filter(({ name, canBeSelfHosted }) => canBeSelfHosted && this.access(name).isSelfHosted)
      .map(({ name }) => name);
  }

  /** Makes a call's providers once, so that a missing setting stops the worker's start and not its first call. */
  prepare(): this {
    for (const descriptor of this.descriptors) if (this.isSetUp(descriptor.name)) descriptor.preload?.();
    this.choose({}, { signal: AbortSignal.abort(), note: () => undefined });
    return this;
  }

  choose(options: ProviderOptions, call: CallContext): Providers {
    return new ProviderFactory(this, options, call).all();
  }

  /** Side jobs have their own breaker, since they may use another model and their failure must not affect a turn. */
  breaker(use: 'stt' | 'tts' | ChatRole, name: string): CircuitBreaker {
    const key = `${use}-${name}`;
    const marker = this.#dataDir ? new HangMarker(join(this.#dataDir, 'hung', key)) : undefined;
    const breaker = this.#breakers.get(key) ?? new CircuitBreaker(marker);
    this.#breakers.set(key, breaker);
    return breaker;
  }

  descriptor(name: string): ProviderDescriptor | undefined {
    return this.descriptors.find((one) => one.name === name);
  }

  /** The providers that have a capability, in order of preference and without the local models. */
  hosted(capability: Capability): string[] {
    return this.descriptors.filter((one) => one[capability] && one !== local).map(({ name }) => name);
  }

  access(name: string): Access {
    const descriptor = this.descriptor(name);
    const keySetting = `${name.toUpperCase()}_API_KEY`;
    const given = {
      keySetting,
      key: this.settings[keySetting] as string | undefined,
      baseUrl: this.settings[`${name.toUpperCase()}_BASE_URL`] as string | undefined,
      ...descriptor?.access?.(this.settings),
    };
    const hasCredentials = !!given.key || (!!descriptor && !descriptor.defaultUrl);
    return { hasCredentials, isSelfHosted: !!given.baseUrl && !given.key, ...given };
  }

  /** Whether a client may ask for it. */
  isSetUp(name: string): boolean {
    const { hasCredentials, baseUrl } = this.access(name);
    return hasCredentials || !!baseUrl;
  }

  isAllowed(name: string, allowed?: readonly string[]): boolean {
    return !allowed || allowed.some((one) => one === name || one === this.access(name).partOf);
  }

  /** Throws a `StartError` if a setting that its address needs is missing. */
  endpoint(name: string): Endpoint {
    const { key, isSelfHosted, baseUrl: given } = this.access(name);
    const baseUrl = given ?? this.descriptor(name)?.defaultUrl?.(this.settings) ?? '';
    return { name, baseUrl, key, isSelfHosted, deadlines: DEADLINES[isSelfHosted ? 'selfHosted' : 'hosted'] };
  }

  /** The provider that a name stands for. */
  resolve(stage: Capability, name: string): string {
    return this.descriptor(name)?.[stage]?.aliasFor?.(this.settings) ?? name;
  }

  /**
   * A stage's providers for one call: the requested one if it is set up, the default, then all others that have a key.
   * It is empty if `allowed` names none that is set up. `note` is told when the requested one is not used.
   */
  fallbackOrder(stage: Stage, requested?: string, allowed?: readonly string[], note?: CallContext['note']) {
    const asked = requested?.trim().toLowerCase();
    const wanted = asked && this.resolve(stage, asked);
    const granted = this.hosted(stage).filter((name) => name === wanted && this.isSetUp(name));
    const usual = this.defaults[stage];
    const automatic = this.#eligible(stage, 'automatic').map((name) => this.resolve(stage, name));
    const permitted = (names: string[]) => [...new Set(names)].filter((one) => this.isAllowed(one, allowed));

    // If the operator chose the local models despite having a key, no request falls back to a hosted provider.
    let order = permitted([...granted, usual, ...(usual === LOCAL_PROVIDER ? [] : automatic)]);
    // The local models are only a last resort, since they may not have been downloaded.
    if (order.length === 0)
      order = permitted(this.settings.LOCAL_BASE_URL ? [...automatic, LOCAL_PROVIDER] : automatic);

    const [first] = order;
    if (wanted && first && first !== wanted) {
      const problem = allowed
        ? `${JSON.stringify(requested)} is not available to this persona`
        : `${JSON.stringify(asked)} is not set up on this server`;
      note?.(`The ${stage.toUpperCase()} provider ${problem}, so ${first} is used.`);
    }
    return order;
  }

  #defaultFor(stage: Stage): string {
    const setting = `DEFAULT_${stage.toUpperCase() as Uppercase<Stage>}_PROVIDER` as const;
    const [best] = [...this.#eligible(stage, 'automatic'), ...this.#eligible(stage, 'last-resort')];
    const name = this.settings[setting] ?? best ?? LOCAL_PROVIDER;
    const resolved = this.resolve(stage, name);
    if (resolved === LOCAL_PROVIDER || this.isSetUp(resolved)) return resolved;
    throw new StartError(`${name.toUpperCase()}_API_KEY must be set, because ${setting} is ${name}`);
  }

  #eligible(stage: Stage, eligibility: Eligibility): string[] {
    return this.hosted(stage).filter((name) => {
      const { hasCredentials, isUnconfirmed } = this.access(name);
      const usual = hasCredentials && !isUnconfirmed ? 'automatic' : 'on-request';
      return (this.descriptor(name)?.[stage]?.eligibility?.(this.settings) ?? usual) === eligibility;
    });
  }
}

/** Makes one call's providers: one by name, or every stage with its fallbacks. */
export class ProviderFactory {
  readonly #observers: (ProviderObserver | undefined)[];

  constructor(
    private readonly registry: ProviderRegistry,
    private readonly options: ProviderOptions,
    private readonly call: CallContext,
  ) {
    this.#observers = [call.observer, registry.metrics && metricsObserver(registry.metrics)];
  }

  all(): Providers {
    const { llm, voice } = this.options;
    const { note } = this.call;
    const [embedder] = this.#order('embedding');
    const speechToSpeech = this.#usable().find((one) => one.speechToSpeech && one.name === llm?.provider);
    const models = speechToSpeech
      ? [speechToSpeech.name, ...this.#order('llm')]
      : this.#order('llm', llm?.provider);
    const chat = this.#chat(models, 'chat', note);
    return {
      chat,
      utility: this.#chat(this.#order('llm'), 'utility', (message) => note(`In a side job, ${message}`)),
      // What the server says in a speech-to-speech call should be in the model's own voice.
      tts: this.#tts(chat.hasVoice ? chat.name : voice?.provider),
      stt: this.#stt(),
      embedder: embedder ? this.embedder(embedder) : unavailable('embedding', note),
    };
  }

  stt(name: string, observer?: ProviderObserver) {
    const stt = this.#stage(name, 'stt').create(this.#context(name, 'stt'));
    return instrumentStt(stt, ...this.#observers, observer);
  }

  chat(name: string, role: ChatRole = 'chat', note = this.call.note) {
    const stage = this.registry.descriptor(name)?.llm ?? this.#stage(name, 'speechToSpeech');
    const model = stage.create({ ...this.#context(name, 'llm'), role, note });
    return instrumentChat(model, role, ...this.#observers);
  }

  speaker(name: string, hasFallback = false) {
    const stage = this.#stage(name, 'tts');
    const context = this.#context(name, 'tts');
    const isSelfHosted = !!context.endpoint.isSelfHosted;
    const mayPause = !!stage.mayPause && isSelfHosted;
    if (hasFallback && !mayPause) context.endpoint.deadlines = DEADLINES.ttsWithFallback;
    const speaker = new Speaker(name, [stage.create(context)].flat(), mayPause, this.call.note);
    const { model, pace } = speaker;
    return { name, model, pace, isSelfHosted, voice: instrumentTts(speaker, ...this.#observers) };
  }

  embedder(name: string) {
    const embedder = this.#stage(name, 'embedding').create(this.#context(name, 'embedding'));
    return instrumentEmbedder(embedder, ...this.#observers);
  }

  #stt(): Providers['stt'] {
    const { provider, isAmbient } = this.options.stt ?? {};
    const diarizing = this.#usable().find(({ stt }) => isAmbient && stt?.diarizes);
    const guarded = this.#order('stt', provider ?? diarizing?.name).map((name) => {
      // Only speech can probe STT. A hang ends with a cooldown, or as soon as a call that is under way gets words.
      const circuit = this.#circuit('stt', name, undefined, () =>
        sleep(COOLDOWN_MS, undefined, { ref: false }),
      );
      const stt = this.stt(name, () => {
        const sentAt = performance.now();
        return (event) => {
          if (event.kind === 'transcript' && event.transcript.text) circuit.recordSuccess();
          if (event.kind !== 'end' || !event.error) return;
          if (event.error instanceof SttHang) void circuit.recordHang(event.error, sentAt);
          else circuit.recordFailure(event.error);
        };
      });
      return { ...stt, circuit, ...(!this.registry.settings.AVA_HEDGING && { hearsWithinMs: undefined }) };
    });
    // From here on, the call's transcriber moves between them as they fail.
    const [first, ...fallbacks] = closedFirst(guarded);
    return [first ?? unavailable('stt', this.call.note), ...fallbacks];
  }

  #chat(names: string[], role: ChatRole, note: CallContext['note']): Providers['chat'] {
    const [first, ...fallbacks] = names.map((name) =>
      this.#contender(this.chat(name, role, note), role, note, (providers, signal) =>
        providers.chat(name, role).stream({ messages: [{ role: 'user', content: PROBE_TEXT }] }, signal),
      ),
    );
    return first ? chatWithFallback([first, ...fallbacks], note) : unavailable('llm', note);
  }

  #tts(requested?: string): Providers['tts'] {
    const { registry } = this;
    const { note } = this.call;
    const id = this.options.voice?.id?.trim();
    const owner = registry.descriptors.find(
      ({ name, tts }) => id && tts?.ownsVoice?.(id) && registry.isSetUp(name),
    );
    const names = this.#order('tts', requested?.trim() || owner?.name);
    const [first] = names;
    if (!first) return unavailable('tts', note);

    const stage = this.#stage(first, 'tts');
    const voice = id || stage.configuredVoice?.(registry.settings);
    if (voice && stage.ownsVoice?.(voice) === false)
      note(`${JSON.stringify(voice)} is not a voice that ${first} can use, so its default voice is used.`);
    const speakers = names.map((name) =>
      this.#contender(this.speaker(name, name !== names.at(-1)), 'tts', note, (providers, signal) =>
        providers.speaker(name, true).voice.synthesize({ text: PROBE_TEXT }, signal),
      ),
    );
    return ttsWithFallback(speakers, note);
  }

  #order(stage: Stage, requested?: string): string[] {
    return this.registry.fallbackOrder(stage, requested, this.options.allowed, this.call.note);
  }

  #usable(): ProviderDescriptor[] {
    const { registry, options } = this;
    return registry.descriptors.filter(
      ({ name }) => registry.isSetUp(name) && registry.isAllowed(name, options.allowed),
    );
  }

  #contender<Provider extends { name: string; model?: string }>(
    provider: Provider,
    use: 'tts' | ChatRole,
    note: CallContext['note'],
    probeRequest: ProbeRequest,
  ): Contender<Provider> {
    const { latencies, metrics, settings } = this.registry;
    const { name, model = '' } = provider;
    const key = `${use} ${name} ${model}`;
    const latency = latencies.get(key) ?? new LatencyTracker();
    latencies.set(key, latency);
    return {
      ...provider,
      latency,
      isHedged: settings.AVA_HEDGING,
      circuit: this.#circuit(use, name, note, () => this.#probe(probeRequest, latency)),
      count: (kind) => metrics?.add({ kind, stage: use === 'tts' ? 'tts' : 'llm', provider: name }),
    };
  }

  /** A probe has the operator's model and voice and a socket of its own, and may outlast the call, which is billed for it. */
  async #probe(request: ProbeRequest, latency: LatencyTracker): Promise<void> {
    const ending = new AbortController();
    const call = { observer: this.call.observer, signal: ending.signal, note: () => undefined };
    const sentAt = performance.now();
    try {
      await withTimeout(FALLBACK_MS.most, [], async (signal) => {
        const outputs = request(new ProviderFactory(this.registry, {}, call), signal)[Symbol.asyncIterator]();
        await outputs.next();
        await outputs.return?.();
      });
    } finally {
      ending.abort();
    }
    // A probe is shorter than a call's requests, so only a slow one says anything about theirs.
    const ms = performance.now() - sentAt;
    if (ms > FALLBACK_MS.least) latency.record({ ms });
  }

  #circuit(use: 'stt' | 'tts' | ChatRole, name: string, note = this.call.note, probe?: Probe) {
    const onSharedOpen = () => note(`${name} is failing in other calls, so it is tried last.`);
    // A call that is over before it starts, as in `prepare`, opens no connection.
    return this.registry
      .breaker(use, name)
      .forCall(onSharedOpen, this.call.signal.aborted ? undefined : probe);
  }

  #stage<Name extends Capability>(name: string, capability: Name): NonNullable<ProviderDescriptor[Name]> {
    const stage = this.registry.descriptor(name)?.[capability];
    if (!stage) throw new Error(`${name} is no ${capability} provider`);
    return stage;
  }

  #context(name: string, stage: Stage) {
    const { registry, options, call } = this;
    const provider = { endpoint: registry.endpoint(name), isDefault: registry.defaults[stage] === name };
    return { ...call, ...provider, options, settings: registry.settings, role: 'chat' as const };
  }
}

/** Takes the place of a stage that has no allowed provider. Each request fails, and the other stages work. */
function unavailable(stage: Stage, note: CallContext['note']) {
  const message = `The persona's allowed_providers names no ${stage.toUpperCase()} provider that is set up on this server`;
  let isNoted = false;
  const failure = () => {
    if (!isNoted) note(`${message}.`);
    isNoted = true;
    return new ProviderError(message, { isPermanent: true });
  };
  const reject = () => Promise.reject(failure());
  const failing = (): AsyncIterable<never> => ({ [Symbol.asyncIterator]: () => ({ next: reject }) });
  const ignore = () => undefined;
  const stt: SpeechToText = {
    name: 'none',
    settleMs: 0,
    listen({ onFailure }, signal) {
      setImmediate(() => signal.aborted || onFailure(failure()));
      return { write: ignore, voiceStarted: ignore, voiceStopped: ignore };
    },
  };
  return { ...stt, builtInTools: [], stream: failing, synthesize: failing, embed: reject };
}
