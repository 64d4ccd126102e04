import { LRUCache } from 'lru-cache';
import { joinSamples } from '../../../common/pcm.js';
import type { ProviderObserver } from '../../providers/instrumentation.js';
import { ProviderFactory, type ProviderRegistry } from '../../providers/registry.js';
import {
  withSynthesis,
  type PlacedCue,
  type ProviderOptions,
  type SpeechRequest,
  type TextToSpeech,
} from '../../providers/types.js';

/** About eleven minutes of speech. */
const MAX_BYTES = 32 * 2 ** 20;
/** A request that ends this long after its last audio has stalled, so its audio may lack the last words. */
const STALL_MS = 800;

interface Clause {
  samples: Int16Array;
  words: Parameters<NonNullable<SpeechRequest['onWords']>>[0];
  performed?: PlacedCue[];
}

/** The clauses of greetings, shared by the calls of a process. */
const clauses = new LRUCache<string, Clause>({
  maxSize: MAX_BYTES,
  sizeCalculation: ({ samples }, key) => samples.byteLength + 2 * key.length,
});

/** One call's use of the cached greetings. It stores only whole audio in the voice that the call asked for. */
export class GreetingCache {
  /** The TTS provider that the call began with. */
  #provider?: string;
  #mayStore = true;

  constructor(
    private readonly registry: ProviderRegistry,
    private readonly accountId: string,
    private readonly options: ProviderOptions,
  ) {}

  /** Sees each attempt at a request. After a failure, or audio from a fallback, the call stores nothing more. */
  readonly observer: ProviderObserver = ({ stage, provider }) => {
    if (stage !== 'tts') return undefined;
    return (event) => {
      if (event.kind === 'end' ? event.error : provider !== this.#provider) this.#mayStore = false;
    };
  };

  /** A provider has reported a problem in mid-call, which is the only sign that it has refused a voice. */
  onProviderNote(): void {
    if (this.#provider !== undefined) this.#mayStore = false;
  }

  /** Takes the metered voice, so that a hit is not billed. */
  wrap(tts: TextToSpeech): TextToSpeech {
    const { registry } = this;
    this.#provider = tts.name;
    // While a provider's circuit is open, the call may have begun with a fallback.
    const isOpen = (name: string) =>
      registry
        .breaker('tts', name)
        .forCall(() => undefined)
        .isOpen();
    if (registry.hosted('tts').some(isOpen)) this.#mayStore = false;
    const voice = [this.accountId, this.#modelOf(tts.name), this.options.voice];
    return withSynthesis(tts, (request, signal) =>
      this.#synthesize(tts, JSON.stringify([tts.name, voice, request.text, request.cues]), request, signal),
    );
  }

  /** The voice is made for a call that is over, so it opens no connection. */
  #modelOf(provider: string): string | undefined {
    if (!this.registry.descriptor(provider)?.tts) return undefined;
    const call = { signal: AbortSignal.abort(), note: () => undefined };
    return new ProviderFactory(this.registry, this.options, call).speaker(provider).model;
  }

  async *#synthesize(tts: TextToSpeech, key: string, request: SpeechRequest, signal: AbortSignal) {
    const cached = clauses.get(key);
    if (cached) {
      if (cached.performed) request.onPerformed?.(cached.performed);
      if (cached.words.length > 0) request.onWords?.(cached.words);
      yield cached.samples;
      return;
    }

    const marks: Omit<Clause, 'samples'> = { words: [] };
    const recorded: SpeechRequest = {
      ...request,
      onPerformed(cues) {
        marks.performed = cues;
        request.onPerformed?.(cues);
      },
      onWords(words) {
        marks.words.push(...words);
        request.onWords?.(words);
      },
    };
    const chunks: Int16Array[] = [];
    let lastAudioAt = -Infinity;
    for await (const samples of tts.synthesize(recorded, signal)) {
      chunks.push(samples);
      lastAudioAt = performance.now();
      yield samples;
    }
    if (this.#mayStore && !signal.aborted && performance.now() - lastAudioAt < STALL_MS)
      clauses.set(key, { ...marks, samples: joinSamples(chunks) });
  }
}
