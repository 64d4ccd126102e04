import { Channel } from '../../common/channel.js';
import { Latch } from '../../common/latch.js';
import { durationMs, SPEAKING_RATE } from '../../common/pcm.js';
import { countWords } from '../providers/tts/markup.js';
import type { ChatEvent, PlacedCue, SpeechRequest } from '../providers/types.js';
import { EXPRESSION } from './markup.js';
import { Playback, type SpeechOutputOptions } from './speech-output.js';
import { SentenceTokenizer, type Clause } from './sentence-tokenizer.js';

/** A sound or a pause that the voice performed, or a change in its delivery. */
export type Expression = Exclude<PlacedCue, { kind: 'tag' }>;

/**
 * A clause that has started to play, and its progress. Only `heardWords` and `isHeard` change, and after a failover
 * the expressions not yet reached.
 */
export interface Segment {
  /** The spoken text, without markup or expressions. Words are separated by whitespace. */
  text: string;
  heardWords: number;
  /** Whether TTS gave timings. Otherwise `heardWords` is an estimate. */
  isTimed: boolean;
  isHeard: boolean;
  /** In order. Each segment starts from the baseline delivery. */
  expressions: Expression[];
}

/** The clause being played and the two after it. More would only be paid for and thrown away on barge-in. */
const CLAUSES_IN_FLIGHT = 3;
/** A model that has been silent this long after a full stop has probably finished the sentence. */
const MODEL_PAUSE_MS = 150;
/** The longer wait, used where the text may well go on: after an abbreviation, or in a possible address. */
const MODEL_STALL_MS = 600;
/** With this much audio queued, waiting for `MODEL_STALL_MS` still leaves TTS time to answer. */
const AMPLE_SPEECH_MS = 1500;
/** People start to answer about this long before a question ends. */
const ANSWER_LEAD_MS = 1200;
/** Greek asks with a semicolon, and Armenian with a mark inside the sentence. */
export const QUESTION = /[?？؟፧\u037e][^\p{L}\p{N}]*$|\p{sc=Greek};$|՞/u;

export interface Voice extends Pick<
  SpeechOutputOptions,
  'tts' | 'output' | 'endIdleMs' | 'onStart' | 'onEnd'
> {
  /** Open while the caller is not speaking. */
  floor: Latch;
  /** Resolves when the first audio may be played. */
  waitToStart(signal: AbortSignal): Promise<void>;
}

export type ModelAudio = Extract<ChatEvent, { kind: 'audio' }>;

/** The spoken side of one response: takes streamed text, and synthesises and plays it clause by clause. */
export class Speech {
  /** Opens when the first audio has arrived, or when there will be none. */
  readonly ready = new Latch();
  /** Opens when the last audio has been heard, or the speech is stopped. */
  readonly over = new Latch();
  readonly playback: Playback;
  hasStarted = false;
  readonly #stopping = new AbortController();
  readonly #tokenizer = new SentenceTokenizer();
  readonly #clauses: ClauseAudio[] = [];
  readonly #unplayed = new Channel<ClauseAudio>();
  /** The clause whose audio is coming from a speech-to-speech model. */
  #modelAudio?: ClauseAudio;
  /** The filler, until other words follow it. */
  #filler?: ClauseAudio;
  #played = 0;
  #modelPause?: NodeJS.Timeout;
  #isWritten = false;
  #segments: Segment[] = [];

  constructor(
    private readonly voice: Voice,
    private readonly onFailure: (error: unknown) => void,
  ) {
    this.playback = new Playback(voice, this.#stopping.signal);
    this.#play().then(
      // Rounding can leave the summed durations just short of the last clause's end.
      () => this.stop(Infinity),
      (error: unknown) => this.#fail(error),
    );
  }

  /** Also true while the speech is paused. */
  get isAudible(): boolean {
    return this.hasStarted && !this.over.isOpen;
  }

  /** Whether all that was written so far has been heard. */
  get isCaughtUp(): boolean {
    return this.#played === this.#clauses.length && this.playback.isSilent;
  }

  /** Whether it is near the end of a question, or past it, with at most one sentence to follow. */
  get awaitsAnswer(): boolean {
    const closing = this.#isWritten ? this.#clauses.filter(({ spoken }) => spoken).slice(-2) : [];
    const nearsEnd = ({ heardMs, audioMs }: ClauseAudio) => heardMs > Math.max(0, audioMs - ANSWER_LEAD_MS);
    return closing.some((clause) => QUESTION.test(clause.spoken) && nearsEnd(clause));
  }

  get spokenText(): string {
    return this.#clauses.map(({ spoken }) => spoken).join(' ');
  }

  get #inFlight(): ClauseAudio[] {
    return this.#clauses.slice(this.#played, this.#played + CLAUSES_IN_FLIGHT);
  }

  /** How much of the speech in flight is still to be heard, before `clause` if that is given. */
  #unheardMs(clause?: ClauseAudio): number {
    const clauses = this.#inFlight;
    const before = clause ? clauses.slice(0, Math.max(0, clauses.indexOf(clause))) : clauses;
    return before.reduce((ms, { lengthMs, heardMs }) => ms + lengthMs - heardMs, 0);
  }

  /** Text that is `voiced` comes with its own audio. */
  write(text: string, voiced = false): void {
    if (this.over.isOpen) return;
    if (voiced) {
      const clause = this.#modelAudioClause();
      clause.written += text;
      clause.spoken += text;
      return;
    }
    this.#endModelAudio();
    this.#add(this.#tokenizer.push(text));
    clearTimeout(this.#modelPause);
    this.#modelPause = setTimeout(() => this.#onModelPause(), MODEL_PAUSE_MS);
  }

  #onModelPause(): void {
    if (this.#unheardMs() < AMPLE_SPEECH_MS) this.#add(this.#tokenizer.pause());
    const onStall = () => this.#add(this.#tokenizer.pause('stall'));
    this.#modelPause = setTimeout(onStall, MODEL_STALL_MS - MODEL_PAUSE_MS);
  }

  play({ samples, onCut }: ModelAudio): void {
    if (this.over.isOpen) return;
    const clause = this.#modelAudioClause();
    clause.onCut = onCut;
    clause.add(samples);
  }

  /**
   * Synthesises filler words now, and says them after `inMs`. They are not part of the response's text. The result
   * withdraws them, and gives false if it is too late for that.
   */
  sayFiller(spoken: string, inMs = 0): () => boolean {
    const filler = new ClauseAudio(this.playback, '', spoken);
    const withdrawal = new AbortController();
    const audio = this.#synthesise(filler, AbortSignal.any([this.#stopping.signal, withdrawal.signal]));
    // A failure matters only if the filler is said.
    audio.catch(() => undefined);
    const say = () => {
      this.#filler = this.#enqueue(filler);
      audio.catch((error: unknown) => this.#fail(error));
    };
    const timer = inMs > 0 ? setTimeout(say, inMs) : undefined;
    if (!timer) say();
    return () => {
      if (this.#clauses.includes(filler)) return false;
      clearTimeout(timer);
      withdrawal.abort();
      return true;
    };
  }

  /** Says what has been written without waiting for its clause to end. */
  flush(): void {
    clearTimeout(this.#modelPause);
    this.#endModelAudio();
    this.#add(this.#tokenizer.flush());
  }

  end(): void {
    this.flush();
    this.#isWritten = true;
    this.#unplayed.end();
  }

  /** Pauses for the caller's speech. Playback resumes from the same place once they are silent. */
  pause(): void {
    if (this.isAudible) this.playback.pause().catch((error: unknown) => this.#fail(error));
  }

  /** What has begun to play, in order. The list only grows, and stays as it is once the speech is over. */
  segments(): Segment[] {
    if (!this.isAudible) return this.#segments;
    const whole = this.#clauses.filter((clause) => clause !== this.#modelAudio);
    return (this.#segments = whole.flatMap((clause) => clause.segment() ?? []));
  }

  /** The text played so far. */
  heardText(): string {
    const texts = this.#clauses.map((clause) => clause.heardText());
    return texts.join('').trim();
  }

  stop(heardMs = this.playback.heardMs): void {
    if (this.over.isOpen) return;
    this.playback.stoppedAtMs = heardMs;
    // A clause that the model was voicing is now complete, so it is listed among the segments.
    this.#modelAudio = undefined;
    this.segments();
    for (const clause of this.#clauses) if (!clause.isHeard) clause.onCut?.(clause.heardMs);
    this.#stopping.abort();
    clearTimeout(this.#modelPause);
    this.ready.open();
    this.over.open();
    if (!this.hasStarted) return;
    this.voice.output.clear?.();
    this.voice.onEnd();
  }

  #modelAudioClause(): ClauseAudio {
    if (this.#modelAudio) return this.#modelAudio;
    this.flush();
    this.#modelAudio = this.#enqueue(new ClauseAudio(this.playback, '', ''));
    this.#modelAudio.audio = new Channel();
    return this.#modelAudio;
  }

  #enqueue(clause: ClauseAudio): ClauseAudio {
    this.#clauses.push(clause);
    this.#unplayed.push(clause);
    return clause;
  }

  #endModelAudio(): void {
    this.#modelAudio?.end();
    this.#modelAudio = undefined;
  }

  #add(texts: Clause[]): void {
    if (this.over.isOpen) return;
    for (const { written, spoken, cues } of texts) {
      // A text that opens with the filler's words goes on from them.
      if (spoken === this.#filler?.spoken) this.#filler.written = written;
      else this.#enqueue(new ClauseAudio(this.playback, written, spoken, cues));
      this.#filler = undefined;
    }
    this.#synthesiseAhead();
  }

  /** Requests a clause only once the previous one has audio, so that it cannot overtake it in the provider's queue. */
  #synthesiseAhead(): void {
    const next = this.#inFlight.find(({ awaitsAudio }) => awaitsAudio);
    if (!next || next.audio || this.over.isOpen) return;
    this.#synthesise(next).catch((error: unknown) => this.#fail(error));
  }

  async #synthesise(clause: ClauseAudio, signal = this.#stopping.signal): Promise<void> {
    clause.audio = new Channel();
    const request: SpeechRequest = {
      text: clause.spoken,
      cues: clause.cues,
      bufferedMs: this.#unheardMs(clause),
      onPerformed: (cues) => (clause.expressions = cues.filter((cue) => cue.kind !== 'tag')),
      onWords: (words) => clause.wordsAtMs.push(...words.map(({ startMs, endMs }) => (startMs + endMs) / 2)),
    };
    for await (const samples of this.voice.tts.synthesize(request, signal)) {
      clause.add(samples);
      this.#synthesiseAhead();
    }
    clause.end();
  }

  async #play(): Promise<void> {
    const { signal } = this.#stopping;
    for await (const clause of this.#unplayed.read(signal)) {
      signal.throwIfAborted();
      this.#synthesiseAhead();
      clause.startMs = this.playback.givenMs;
      for await (const samples of clause.audio?.read(signal) ?? []) {
        if (!this.hasStarted) await this.#start(signal);
        await this.playback.play(samples);
      }
      this.#played++;
    }
    if (this.hasStarted) await this.playback.drain();
  }

  async #start(signal: AbortSignal): Promise<void> {
    this.ready.open();
    await this.voice.waitToStart(signal);
    signal.throwIfAborted();
    this.hasStarted = true;
    this.voice.onStart(this);
  }

  #fail(error: unknown): void {
    if (this.over.isOpen) return;
    this.onFailure(error);
    this.stop();
  }
}

/** A fast rate of speech, for estimating the length of a clause whose audio is incomplete. */
const MS_PER_CHARACTER = 50;

/** A word with the expressions before it, which have spaces of their own. */
const WRITTEN_WORD = new RegExp(String.raw`\s*(?:(?:${EXPRESSION})\s*)*(?:${EXPRESSION}|\S)+\s*`, 'gi');

/** One clause with its synthesised audio, or a reply that a speech-to-speech model voiced itself. */
class ClauseAudio {
  /** The cues that the TTS provider performed. */
  expressions: Expression[] = [];
  /** Absent until the audio has been asked for. */
  audio?: Channel<Int16Array>;
  audioMs = 0;
  /** Its offset in the playback, once it is queued. */
  startMs = Infinity;
  /** The middle of each word, where TTS gives timings. */
  readonly wordsAtMs: number[] = [];
  onCut?: (heardMs: number) => void;
  #isComplete = false;
  #segment?: Segment;

  constructor(
    private readonly playback: Playback,
    public written: string,
    public spoken: string,
    readonly cues?: PlacedCue[],
  ) {}

  /** Whether it needs TTS and has no audio yet. */
  get awaitsAudio(): boolean {
    return (this.spoken !== '' || this.cues !== undefined) && this.audioMs === 0 && !this.#isComplete;
  }

  /** How long it takes to say: an estimate until all its audio has come. */
  get lengthMs(): number {
    return this.#isComplete ? this.audioMs : Math.max(this.audioMs, this.spoken.length * MS_PER_CHARACTER);
  }

  add(samples: Int16Array): void {
    this.audioMs += durationMs(samples, SPEAKING_RATE);
    this.audio?.push(samples);
  }

  end(): void {
    this.#isComplete = true;
    this.audio?.end();
  }

  get heardMs(): number {
    return Math.min(this.audioMs, Math.max(0, this.playback.heardMs - this.startMs));
  }

  get isHeard(): boolean {
    return this.#isComplete && this.heardMs >= this.audioMs;
  }

  get #hasBegun(): boolean {
    return this.playback.heardMs > this.startMs;
  }

  /** Without timings, words are taken to be evenly spread. */
  get #heardShare(): number {
    const { heardMs, wordsAtMs } = this;
    if (this.isHeard) return 1;
    if (wordsAtMs.length === 0) return heardMs / (this.lengthMs || 1);
    return Math.min(1, wordsAtMs.filter((atMs) => atMs <= heardMs).length / (countWords(this.spoken) || 1));
  }

  heardText(): string {
    if (!this.#hasBegun) return '';
    if (!this.audio || this.isHeard) return this.written;
    const words = this.written.match(WRITTEN_WORD) ?? [];
    return words.slice(0, Math.round(words.length * this.#heardShare)).join('');
  }

  /** Undefined until the clause starts to play, or if it has no words or expressions. */
  segment(): Segment | undefined {
    if (this.#segment?.isHeard) return this.#segment;
    const { isHeard, expressions } = this;
    const text = this.spoken.trim();
    if (!this.#segment && (!this.#hasBegun || (!text && expressions.length === 0))) return undefined;
    // The count never falls, even if the audio turns out longer than estimated.
    const before = this.#segment?.heardWords ?? 0;
    const heardWords = Math.max(before, Math.round(countWords(text) * this.#heardShare));
    return (this.#segment = { text, heardWords, isTimed: this.wordsAtMs.length > 0, isHeard, expressions });
  }
}
