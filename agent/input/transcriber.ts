import { durationMs, joinSamples, LISTENING_RATE } from '../../common/pcm.js';
import { languageTag } from '../../protocol/persona.js';
import { asksForDetection, readTag } from '../providers/stt/language-tag.js';
import { loggable, ONSET_MS, ProviderError, SttHang, type SpeechToText } from '../providers/types.js';
import type { AudioInputOptions, ParticipantInput } from './audio-input.js';
import type { PendingUtterance } from './pending-utterance.js';

/** The first new attempt is made at once. These are the waits before later ones, doubling. */
const FIRST_RETRY_MS = 200;
const LAST_RETRY_MS = 30_000;
/** A connection that lasted this long resets the count of failures, however it ended. */
const STABLE_MS = 10_000;
const TRIES_EACH = 2;
/** A caller waits no longer than this to be told that they were not heard. */
const GIVE_UP_MS = 8000;

/** A call makes no more hedges after this many in a row were not needed. */
const MAX_UNUSED_HEDGES = 3;
const HANDSHAKE_MS = 700;
/** Less voice than this is likely a cough, which a provider may rightly ignore. */
const MIN_HEDGED_MS = 250;

interface Connection {
  provider: SpeechToText;
  closing: AbortController;
  send(chunk: Pick<AudioChunk, 'samples' | 'hasVoice'>): void;
  /** When it opened, or should have. */
  readyAt: number;
  /** When the provider last showed that it is processing the audio. */
  heardAt?: number;
}

/**
 * Keeps one track connected to STT: reconnects with back-off, replays pending audio, and hedges with or falls back to
 * other providers.
 */
export class Transcriber {
  lastError?: ProviderError;
  #connection?: Connection;
  /** The next provider, which hears an utterance that the current one shows no sign of hearing. */
  #hedge?: Connection;
  #unusedHedges = 0;
  /** The latest utterance that was hedged. None is hedged twice. */
  #hedged?: PendingUtterance;
  /** The provider to go back to once the utterance that its hedge took over has ended. */
  #returnTo?: SpeechToText;
  #provider: SpeechToText;
  /** Consecutive failures: of all providers, and of the current one. */
  #failures = 0;
  #failuresHere = 0;
  #retryAt = 0;
  /** The attempts made for the speech that is now pending. */
  #replay?: { since: number; failures: number };
  #hadVoice = false;
  /** The providers that have failed permanently, each with what it refused. */
  readonly #refusals = new Map<SpeechToText, ProviderError['refused']>();
  #language?: string;
  /** The language to use if a provider refuses the chosen one. */
  #substitute?: { language?: string };

  constructor(
    private readonly options: AudioInputOptions,
    private readonly input: ParticipantInput,
    language?: string,
  ) {
    this.#provider = options.stt[0];
    this.#language = language && this.#resolveLanguage(language);
  }

  /** The chunk must be in the replay buffer already. A connection opens when a retry is due or speech starts. */
  write(chunk: AudioChunk): void {
    const starts = chunk.hasVoice && !this.#hadVoice;
    this.#hadVoice = chunk.hasVoice;
    if (!this.input.turns.isBusy) this.#endHedging();
    this.#hedge?.send(chunk);
    if (this.#connection) this.#connection.send(chunk);
    else if (starts || performance.now() >= this.#retryAt) this.#connection = this.#connect(this.#provider);
    this.#hedgeIfLate();
  }

  /** Tells STT that the voice has stopped, without waiting for the next chunk. */
  finalize(): void {
    for (const connection of [this.#connection, this.#hedge])
      connection?.send({ samples: new Int16Array(), hasVoice: false });
  }

  setLanguage(language: string): void {
    this.#changeLanguage(this.#resolveLanguage(language));
  }

  /** The provider has missed its deadline. A hedge that is at work takes over, and otherwise the audio is replayed. */
  replaceLate(fallBack: boolean): void {
    if (this.#hedge?.heardAt === undefined) this.restart(fallBack);
    else this.#promote(this.#hedge);
  }

  /** The next audio opens a new connection. */
  restart(fallBack = false): void {
    this.close();
    this.#retryAt = 0;
    if (fallBack) this.#fallBack();
    this.input.handle({ kind: 'sttConnecting' });
  }

  close(): void {
    this.#connection?.closing.abort();
    this.#connection = undefined;
    this.#dropHedge();
  }

  #hedgeIfLate(): void {
    const { utterance } = this.input.turns;
    const { hearsWithinMs, reportsSeldom } = this.#provider;
    const next = this.#nextProvider;
    if (!hearsWithinMs || !utterance || !this.#connection) return;
    if (next === this.#provider || utterance === this.#hedged || this.#unusedHedges >= MAX_UNUSED_HEDGES)
      return;
    const { heardAt } = this.#connection;
    // The provider's VAD may have noticed the speech before this one did.
    const isHeard =
      heardAt !== undefined && (reportsSeldom === true || heardAt >= utterance.startedAt - ONSET_MS);
    const isLate =
      performance.now() - Math.max(utterance.startedAt, this.#connection.readyAt) > hearsWithinMs;
    if (isHeard || !isLate || utterance.untranscribedMs < MIN_HEDGED_MS) return;
    this.#hedged = utterance;
    this.#unusedHedges++;
    this.#hedge = this.#connect(next, true);
  }

  /** The hedge takes over. A provider that worked earlier in the call gets a new connection later. */
  #promote(hedge: Connection): void {
    const [late, { name }] = [this.#connection, this.#provider];
    this.#warn(
      `${name} showed no sign of hearing the caller, so ${hedge.provider.name} recognises the speech.`,
    );
    const hadWorked = late?.heardAt !== undefined;
    late?.closing.abort(new (hadWorked ? ProviderError : SttHang)(`${name} did not answer`));
    this.#returnTo = hadWorked ? this.#provider : undefined;
    [this.#connection, this.#provider, this.#hedge] = [hedge, hedge.provider, undefined];
    this.#unusedHedges = 0;
    this.input.handle({ kind: 'sttOpen', timing: hedge.provider });
  }

  #dropHedge(): void {
    this.#hedge?.closing.abort();
    this.#hedge = undefined;
  }

  #endHedging(): void {
    this.#dropHedge();
    if (!this.#returnTo) return;
    [this.#provider, this.#returnTo] = [this.#returnTo, undefined];
    this.restart();
  }

  get #nextProvider(): SpeechToText {
    const providers = this.options.stt;
    return providers[providers.indexOf(this.#provider) + 1] ?? providers[0];
  }

  /** The language to try for the caller's choice. Also sets its substitute. */
  #resolveLanguage(chosen: string): string | undefined {
    const own = this.options.hearing.ownLanguages;
    if (!own) return chosen;
    const nearest = own.find((tag) => readTag(tag)?.language === readTag(chosen)?.language) ?? own[0];
    // Providers take words such as `unknown` and `multi` as a request for detection.
    const language = languageTag.safeParse(chosen).data ?? nearest;
    this.#substitute = language && !own.includes(language) ? { language: nearest } : undefined;
    return language;
  }

  #changeLanguage(language: string | undefined): void {
    if (language === this.#language) return;
    this.#language = language;
    this.#refusals.clear();
    // The provider that could not take the old language may take this one.
    this.#provider = this.options.stt[0];
    this.restart();
  }

  /** Opens a connection and plays it the pending audio. A hedge reports nothing unless it is promoted. */
  #connect(provider: SpeechToText, isHedge = false): Connection | undefined {
    const { input } = this;
    const pending = input.replayBuffer.from(input.turns.pendingFromMs);
    const fromMs = pending[0]?.atMs;
    if (fromMs === undefined) return undefined;
    const closing = new AbortController();
    let openedAt: number | undefined;
    let hadVoice = false;
    const connection: Connection = {
      provider,
      closing,
      readyAt: performance.now() + HANDSHAKE_MS,
      send({ samples, hasVoice }) {
        if (samples.length > 0) stream.write(samples);
        if (hasVoice && !hadVoice) stream.voiceStarted();
        if (!hasVoice && hadVoice) stream.voiceStopped();
        hadVoice = hasVoice;
      },
    };
    const isInUse = () => !isHedge || connection === this.#connection;
    /** Returns whether the connection is in use. If so, it needs no hedge. */
    const noteHearing = () => {
      connection.heardAt = performance.now();
      if (isInUse()) this.#dropHedge();
      return isInUse();
    };
    const stream = provider.listen(
      {
        language: this.#language,
        onOpen: () => {
          connection.readyAt = openedAt = performance.now();
          if (isInUse()) input.handle({ kind: 'sttOpen', timing: provider });
        },
        onHearing: () => {
          if (noteHearing()) input.handle({ kind: 'sttHearing' });
        },
        onTranscript: (transcript) => {
          if (!isInUse() && transcript.text) this.#promote(connection);
          if (!noteHearing()) return;
          if (transcript.final && transcript.text) this.#resetFailures();
          const throughMs = transcript.throughMs === undefined ? undefined : fromMs + transcript.throughMs;
          input.handle({ kind: 'transcript', ...transcript, throughMs });
        },
        onFailure: (error) => (isInUse() ? this.#fail(error, openedAt) : this.#dropHedge()),
      },
      closing.signal,
    );
    if (!isHedge) input.handle({ kind: 'sttConnecting' });
    for (const chunk of pending) connection.send(chunk);
    return connection;
  }

  #resetFailures(): void {
    this.#refusals.delete(this.#provider);
    this.#failures = this.#failuresHere = 0;
    this.#replay = undefined;
  }

  #fail(error: ProviderError, openedAt?: number): void {
    const { stt, log } = this.options;
    const now = performance.now();
    this.lastError = error;
    log.warn(loggable(error), 'The STT stream failed');
    this.#warn(`STT stream lost: ${error.message}`);
    this.restart();
    if (now - (openedAt ?? now) > STABLE_MS) this.#resetFailures();
    if (error.isPermanent) this.#noteRefusal(error);
    const replacement = this.#replaceLanguage(error);
    if (replacement) {
      this.#replay = undefined;
      return this.#changeLanguage(replacement.language);
    }
    if (++this.#failuresHere >= TRIES_EACH || error.isPermanent || openedAt === undefined) this.#fallBack();
    // Each provider gets its first try without a wait.
    const waits = this.#failures++ - stt.length;
    if (waits >= 0) this.#retryAt = now + Math.min(FIRST_RETRY_MS * 2 ** waits, LAST_RETRY_MS);

    this.#replay = this.input.turns.isBusy ? (this.#replay ?? { since: now, failures: 0 }) : undefined;
    if (!this.#replay) return;
    if (++this.#replay.failures <= TRIES_EACH * stt.length && now - this.#replay.since < GIVE_UP_MS) {
      this.#retryAt = Math.min(this.#retryAt, now + FIRST_RETRY_MS * this.#replay.failures);
    } else {
      this.#replay = undefined;
      this.input.handle({ kind: 'sttLost' });
    }
  }

  #noteRefusal({ refused }: ProviderError): void {
    const { name } = this.#provider;
    const isNew = this.#refusals.get(this.#provider) !== refused;
    if (isNew && refused === 'key') this.#warn(`The STT provider ${name} refused the server's key.`);
    if (isNew && refused === 'quota') this.#warn(`The server's quota at the STT provider ${name} is spent.`);
    this.#refusals.set(this.#provider, refused);
  }

  /** The language to try after a refusal: the substitute, or else detection if all providers failed and one refused the language. */
  #replaceLanguage({ refused }: ProviderError): { language?: string } | undefined {
    const substitute = this.#substitute;
    if (substitute && refused === 'language') {
      this.#substitute = undefined;
      return substitute;
    }
    const refusals = [...this.#refusals.values()];
    if (refusals.length !== this.options.stt.length || !refusals.includes('language')) return undefined;
    if (!this.#language || asksForDetection(this.#language)) return undefined;
    const lang = JSON.stringify(this.#language);
    this.#warn(`No STT provider that can be used takes lang ${lang}, so the language is now detected.`);
    return { language: 'unknown' };
  }

  #fallBack(): void {
    const next = this.#nextProvider;
    if (next !== this.#provider)
      this.#warn(`Speech recognition moves from ${this.#provider.name} to ${next.name}.`);
    this.#provider = next;
    this.#failuresHere = 0;
  }

  #warn(message: string): void {
    this.options.emit({ kind: 'note', level: 'warn', message });
  }
}

/** The most audio kept. It is less than an STT stream buffers while it connects. */
const LONGEST_MS = 25_000;

interface AudioChunk {
  atMs: number;
  samples: Int16Array;
  /** Whether the VAD reported a voice at the chunk's end. */
  hasVoice: boolean;
}

/** The caller's latest audio, for a new STT connection, the end-of-turn model and audio-input models. */
export class AudioReplayBuffer {
  readonly #chunks: AudioChunk[] = [];
  #endMs = 0;

  add(samples: Int16Array): AudioChunk {
    const chunk = { atMs: this.#endMs, samples, hasVoice: this.#chunks.at(-1)?.hasVoice ?? false };
    this.#chunks.push(chunk);
    this.#endMs += durationMs(samples, LISTENING_RATE);
    return chunk;
  }

  from(ms: number): AudioChunk[] {
    return this.#chunks.filter(({ atMs, samples }) => atMs + durationMs(samples, LISTENING_RATE) > ms);
  }

  /** Undefined if `ms` is absent, or if part of that audio has been dropped. */
  samplesFrom(ms = -Infinity, toMs = Infinity): Int16Array | undefined {
    if (ms < this.#endMs - LONGEST_MS) return undefined;
    return joinSamples(this.from(ms).flatMap(({ atMs, samples }) => (atMs < toMs ? [samples] : [])));
  }

  dropBefore(ms: number): void {
    const keepFrom = Math.max(ms, this.#endMs - LONGEST_MS);
    while ((this.#chunks[0]?.atMs ?? Infinity) < keepFrom) this.#chunks.shift();
  }
}
