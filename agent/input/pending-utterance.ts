import type { Transcript } from '../providers/types.js';
import type { Span } from './voice-activity.js';

/** What first detected an utterance. */
export type StartReason = 'silero_vad' | 'stt_interim' | 'unknown';

/** The longest time for the agent's audio to return as an echo. */
export const ECHO_DELAY_MS = 800;
/** An utterance's level is that of its loudest tenth, over this many of its latest voiced windows. */
const LEVEL_WINDOWS = 160;
/** The last syllable's peak is within this many voiced windows. */
const SYLLABLE_WINDOWS = 9;
/** STT's times and the detector's differ by up to this much at the end of a word. */
const TAIL_MS = 350;
/** Less voice than this, after what STT has finalised, is a breath. */
const SHORTEST_WORD_MS = 160;

export interface TimedWord {
  text: string;
  /** On the audio's clock. Words are taken to be spread evenly over the voice. */
  atMs: number;
  /** STT's label for its speaker. */
  label?: number;
}

/** A possible utterance: the voice that the VAD found, and its transcripts so far. */
export class PendingUtterance {
  readonly spans: Span[] = [];
  reason?: StartReason;
  /** `utteranceStarted` has been emitted. It never is for a backchannel, an echo or a noise. */
  isAnnounced = false;
  holdsFloor = false;
  /** It began during the agent's speech, and has had only backchannel words so far. */
  mayBeBackchannel = false;
  /** The agent had just asked a question when it began. */
  wasAsked = false;
  mayBeEcho = false;
  beganWithAgentSpeech = false;
  /** When it paused the agent's speech, on the audio clock. */
  pausedAtMs = Infinity;
  /** Echoed words were removed from its transcript. */
  hadEcho = false;
  sttDetectedSpeech = false;
  /** No STT provider could be reached for this utterance. */
  isLost = false;
  replays = 0;
  /** When it last changed, on the wall clock. */
  updatedAt: number;
  lastFinalAt?: number;
  textChangedAt = 0;
  reportedLikelyEnd?: string;
  isPredicting = false;
  likelihood?: number;
  endsTurn?: boolean;
  /** The pending interim transcript. It is empty if it held only an echo. */
  interim?: string;
  /** Final transcripts cover the audio up to here. */
  throughMs?: number;
  /** The pending interim transcript's words end here, if STT says. */
  interimThroughMs?: number;
  readonly #voicedDb: number[] = [];
  #levelDb?: number;
  #latestDb = 0;
  readonly #passages: TimedWord[][] = [];
  #final = '';
  /** A first word that may be an echo. It is left out until an interruption's words follow it. */
  #withheld: TimedWord[] = [];

  constructor(
    /** Where its audio may begin. */
    readonly fromMs: number,
    /** On the wall clock. */
    readonly startedAt: number,
  ) {
    this.updatedAt = startedAt;
  }

  get text(): string {
    return [...this.#restored.map(({ text }) => text), this.#final, this.interim].filter(Boolean).join(' ');
  }

  /** Whether it has a withheld word, and no other words have shown yet whose that is. */
  get isInDoubt(): boolean {
    return this.#withheld.length > 0 && this.#restored.length === 0;
  }

  get #restored(): TimedWord[] {
    return !this.mayBeBackchannel && (this.#final || this.interim) ? this.#withheld : [];
  }

  /** Undefined until it has a voice. */
  get levelDb(): number | undefined {
    const voiced = this.#voicedDb;
    return (this.#levelDb ??= voiced.toSorted((a, b) => a - b)[Math.floor(0.9 * (voiced.length - 1))]);
  }

  /** How far the last syllable was below the utterance's level. */
  get fadeDb(): number {
    return this.#below(Math.max(...this.#voicedDb.slice(-SYLLABLE_WINDOWS)));
  }

  /** How far the latest window is below the utterance's level. */
  get dropDb(): number {
    return this.#below(this.#latestDb);
  }

  get hasFinalWords(): boolean {
    return this.#final !== '';
  }

  get isTurn(): boolean {
    return this.isAnnounced && this.text !== '' && !this.mayBeBackchannel;
  }

  /** An echo is likely if the sound began with the agent's speech and ended when that paused, or if the VAD missed it. */
  get echoLikelihood(): 'likely' | 'unlikely' {
    const outlastsPause = (this.spans.at(-1)?.endMs ?? 0) > this.pausedAtMs + ECHO_DELAY_MS;
    return this.spans.length === 0 || (this.beganWithAgentSpeech && !outlastsPause) ? 'likely' : 'unlikely';
  }

  /** The duration of voice that no final transcript covers yet. */
  get untranscribedMs(): number {
    const through = this.throughMs ?? -Infinity;
    let ms = 0;
    for (const { startMs, endMs } of this.spans)
      ms += startMs >= through ? endMs - startMs : Math.max(0, endMs - through - TAIL_MS);
    return ms;
  }

  get isComplete(): boolean {
    return (
      this.throughMs !== undefined && this.interim === undefined && this.untranscribedMs < SHORTEST_WORD_MS
    );
  }

  /** Its words, in the stretches that STT finalised. */
  get passages(): TimedWord[][] {
    const interim = this.#timed([{ text: this.interim ?? '' }], Infinity);
    return [this.#restored, ...this.#passages, interim].filter(({ length }) => length > 0);
  }

  addWindow(levelDb: number, isVoiced: boolean): void {
    this.#latestDb = levelDb;
    if (!isVoiced) return;
    if (this.#voicedDb.push(levelDb) > LEVEL_WINDOWS) this.#voicedDb.shift();
    this.#levelDb = undefined;
  }

  addFinal(words: string, throughMs: number, speakers?: Transcript['speakers']): void {
    if (words) this.#passages.push(this.#timed(speakers ?? [{ text: words }], throughMs));
    this.#final = `${this.#final} ${words}`.trim();
    this.throughMs = throughMs;
    this.interim = undefined;
  }

  /** Takes a final transcript of one word, which may be either the caller's or an echo. */
  withhold(word: string, throughMs: number): void {
    this.#withheld = this.#timed([{ text: word }], throughMs);
    this.addFinal('', throughMs);
  }

  /** Echoed words were removed from a final transcript, so a word that is still in doubt was an echo too. */
  noteEcho(): void {
    this.hadEcho = true;
    if (this.isInDoubt) this.#withheld = [];
  }

  #below(levelDb: number): number {
    return this.levelDb === undefined ? 0 : this.levelDb - levelDb;
  }

  #timed(parts: { text: string; speaker?: number }[], toMs: number): TimedWord[] {
    const fromMs = this.throughMs ?? this.fromMs;
    const spans = this.spans.filter(({ startMs, endMs }) => endMs > fromMs + TAIL_MS / 2 && startMs < toMs);
    const startMs = Math.max(fromMs, spans[0]?.startMs ?? fromMs);
    const spanMs = Math.max(0, Math.min(toMs, spans.at(-1)?.endMs ?? startMs) - startMs);
    const words = parts.flatMap(({ text, speaker }) =>
      (text.match(/\S+/g) ?? []).map((word) => ({ text: word, label: speaker })),
    );
    return words.map((word, at) => ({ ...word, atMs: startMs + (spanMs * (at + 0.5)) / words.length }));
  }
}
