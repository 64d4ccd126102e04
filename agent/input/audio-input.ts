import type { Logger } from '../../common/log.js';
import { durationMs, levelDb, LISTENING_RATE } from '../../common/pcm.js';
import type { Diagnostic } from '../output/events.js';
import type { OwnVoice, SpeechOutput } from '../output/speech-output.js';
import { ONSET_MS, ProviderError, type Providers } from '../providers/types.js';
import type { AudioModels } from './audio-models.js';
import { BackgroundVoiceGate, type VadWindow } from './background-voice.js';
import { MODEL_WINDOW_MS } from './end-of-turn.js';
import { AudioReplayBuffer, Transcriber } from './transcriber.js';
import type { StartReason, TimedWord } from './pending-utterance.js';
import { TurnTaking, type HeardAt, type TurnEffect, type TurnInput } from './turn-taking.js';
import type { VadTuning } from './voice-activity.js';
import type { Person, Speaker, Utterance } from './user-input.js';

/** A participant who leaves is still transcribed for this long. */
export const LAST_WORDS_MS = 4000;

export type InputEvent =
  | { kind: 'callerStarted'; reason: StartReason; interrupted: boolean; speaker?: Speaker }
  | { kind: 'callerWords'; text: string; speaker?: Speaker }
  | { kind: 'callerFinished'; text: string; speaker?: Speaker }
  | Extract<TurnEffect, { kind: 'backchannel' | 'voice' }>;

export interface InputConfig {
  denoise: boolean;
  cancelEcho: boolean;
  language?: string;
  /**
   * Set if the caller's choice of language must not raise the price. Only these languages may use detection or another
   * provider. Any other that would need either is replaced by one of these.
   */
  ownLanguages?: string[];
  vad: VadTuning;
  /** Whether several people may be sharing a microphone, so that a soft voice is not background. */
  isMeeting?: () => boolean;
}

export interface AudioInputOptions {
  audioModels: AudioModels;
  stt: Providers['stt'];
  hearing: InputConfig;
  speechOutput: SpeechOutput;
  log: Logger;
  emit(event: InputEvent | Diagnostic): void;
  ownVoice(): OwnVoice | undefined;
  /** What the agent said last, as far as it reached the caller. */
  lastReply: () => string;
  /** How long a reply now usually takes to make. */
  replyMs?: () => number;
  /** The name for one of STT's speaker labels. */
  nameOf(label: number): string | undefined;
  onSpeechStart(): void;
  onInterrupted(): void;
  onTranscript(text: string): void;
  /** The utterance may well end with these words. */
  onLikelyEnd(utterance: Utterance): void;
  /** `audio` must be called before this callback returns. */
  onEndOfTurn(utterances: Utterance[], audio: () => Int16Array | undefined, at: HeardAt): void;
  onUtteranceLost(error: ProviderError): void;
  onCrash(error: unknown): void;
}

/** Turns audio into utterances, with a `ParticipantInput` for a caller's track or for each person in a room. */
export class AudioInput {
  readonly config: InputConfig;
  hints = new SpeakerHints();
  /** By participant identity. A single caller's key is undefined. */
  readonly #inputs = new Map<string | undefined, ParticipantInput>();

  constructor(readonly options: AudioInputOptions) {
    this.config = { ...options.hearing };
  }

  get echoFilters() {
    return [...this.#inputs.values()].flatMap(({ cleanup }) => cleanup.echoCanceller ?? []);
  }

  /** In a meeting everyone is to be heard, however softly they speak. */
  get isMeeting(): boolean {
    return this.#inputs.size > 1 || (this.config.isMeeting?.() ?? false);
  }

  pushAudio(samples: Int16Array, person?: Person): void {
    const input = this.#inputs.get(person?.identity) ?? new ParticipantInput(this, person);
    this.#inputs.set(person?.identity, input);
    input.person = person;
    input.pushAudio(samples);
  }

  /** Says who speaks from now on, in the caller's or the host's track. */
  hint(speaker: Speaker | undefined): void {
    this.hints.add([...this.#inputs.values()].find(isMixed)?.receivedMs ?? 0, speaker);
  }

  setLanguage(language: string): void {
    this.config.language = language;
    for (const { transcriber } of this.#inputs.values()) transcriber.setLanguage(language);
  }

  addParticipant(identity: string): void {
    clearTimeout(this.#inputs.get(identity)?.removalTimer);
  }

  removeParticipant(identity: string): void {
    const input = this.#inputs.get(identity);
    if (!input) return;
    clearTimeout(input.removalTimer);
    input.removalTimer = setTimeout(() => {
      input.close();
      this.#inputs.delete(identity);
      if (isMixed(input)) this.hints = new SpeakerHints();
      this.freeFloor();
    }, LAST_WORDS_MS);
  }

  /** Lets the agent speak, unless a participant is still speaking. */
  freeFloor(): void {
    if (![...this.#inputs.values()].some(({ turns }) => turns.utterance?.holdsFloor))
      this.options.speechOutput.floor.open();
  }

  /** Closes while the call goes on. An utterance under way ends as one without words, so that clients stop showing it. */
  cutOff(): void {
    for (const { turns, person: speaker } of this.#inputs.values())
      if (turns.utterance?.isAnnounced) this.options.emit({ kind: 'callerWords', text: '', speaker });
    this.close();
  }

  close(): void {
    for (const input of this.#inputs.values()) input.close();
    this.#inputs.clear();
  }
}

/** Audio this late is taken to have stopped, as it does when a push-to-talk button is let go. */
const LATE_MS = 250;
/** A streaming client sends a chunk at least this often. A longer chunk is a whole clip, and may be the last. */
const LONGEST_CHUNK_MS = 1500;
const SILENCE_MS = 100;
/** Enough silence for any STT to close its utterance. */
const MIN_TRAILING_MS = 1000;
/** In a room, the VAD runs this long after sound. STT stays connected longer, since the same person often goes on. */
const HANGOVER_MS = 1000;
const STAY_CONNECTED_MS = 8000;
/** About -47 dBFS. No voice that STT could make out peaks below this. */
const SILENT_PEAK = 150;

export const isSilent = (samples: Int16Array) => samples.every((sample) => Math.abs(sample) <= SILENT_PEAK);

/** Whether the track may carry several speakers. */
const isMixed = ({ person }: ParticipantInput) => person?.isHost ?? true;

/** One track's pipeline: cleanup, VAD, STT and turn-taking. STT is fed the VAD's windows, so both share one clock. */
export class ParticipantInput {
  readonly cleanup;
  readonly turns;
  readonly transcriber: Transcriber;
  readonly replayBuffer = new AudioReplayBuffer();
  /** The duration of the audio received. An utterance's times are on this clock. */
  receivedMs = 0;
  /** Runs after the participant has left the room. */
  removalTimer?: NodeJS.Timeout;
  readonly #detector;
  #floorTakenAt = 0;
  #heldSilence: Int16Array[] = [];
  #silentMs = Infinity;
  /** When more audio is due, if the client is streaming in real time. */
  #audioEndsAt = 0;
  #silenceTimer?: NodeJS.Timeout;
  #sttIdleTimer?: NodeJS.Timeout;
  #closed = false;

  constructor(
    private readonly owner: AudioInput,
    /** Set only in a room. */
    public person: Person | undefined,
  ) {
    const { options, config } = owner;
    this.cleanup = options.audioModels.createCleanup({ ...config, now: () => performance.now() });
    this.#detector = options.audioModels.createDetector();
    this.turns = new TurnTaking(options.stt[0], config, options.lastReply, options.replyMs);
    this.transcriber = new Transcriber(options, this, config.language);
    this.#readWindows().catch((error: unknown) => options.onCrash(error));
  }

  pushAudio(samples: Int16Array): void {
    const cleaned = this.cleanup.process(samples);
    const chunks = this.person ? this.#gateSilence(cleaned) : [cleaned];
    if (chunks.length === 0) return;
    for (const chunk of chunks) this.#detect(chunk);
    const now = performance.now();
    const endsAt = Math.max(this.#audioEndsAt, now) + durationMs(samples, LISTENING_RATE);
    this.#audioEndsAt = Math.min(endsAt, now + LONGEST_CHUNK_MS);
    this.#trailSilence(this.#audioEndsAt - now + LATE_MS, 0);
  }

  /** Runs turn-taking on one input. Most come from a socket or a promise, where a throw would end the process. */
  handle(input: TurnInput): void {
    if (this.#closed) return;
    const { options } = this.owner;
    try {
      for (const effect of this.turns.handle(input, performance.now(), options.ownVoice()))
        this.#apply(effect);
      // A late transcript can start an utterance after the silence has run out.
      if (!this.#silenceTimer && this.turns.isBusy) this.#trailSilence(SILENCE_MS, MIN_TRAILING_MS);
    } catch (error) {
      options.onCrash(error);
    }
  }

  close(): void {
    this.#closed = true;
    for (const timer of [this.#silenceTimer, this.#sttIdleTimer, this.removalTimer]) clearTimeout(timer);
    for (const stage of [this.#detector, this.transcriber, this.cleanup]) stage.close();
  }

  /** Returns nothing during silence. When sound resumes, it also returns the audio from just before. */
  #gateSilence(samples: Int16Array): Int16Array[] {
    const ms = durationMs(samples, LISTENING_RATE);
    this.#silentMs = isSilent(samples) ? this.#silentMs + ms : 0;
    this.#heldSilence.push(samples);
    if (this.turns.isBusy || this.#silentMs < HANGOVER_MS) return this.#heldSilence.splice(0);
    this.#heldSilence = this.#heldSilence.slice(-Math.ceil(ONSET_MS / ms));
    return [];
  }

  #detect(samples: Int16Array): void {
    this.receivedMs += durationMs(samples, LISTENING_RATE);
    this.#detector.write(samples);
  }

  /** End-of-turn detection needs silence, so silence is inserted when the audio stops arriving. */
  #trailSilence(afterMs: number, trailedMs: number): void {
    clearTimeout(this.#silenceTimer);
    this.#silenceTimer = setTimeout(() => {
      this.#silenceTimer = undefined;
      if (trailedMs >= MIN_TRAILING_MS && !this.turns.isBusy) return;
      this.#detect(new Int16Array((SILENCE_MS / 1000) * LISTENING_RATE));
      this.#trailSilence(SILENCE_MS, trailedMs + SILENCE_MS);
    }, afterMs);
  }

  async *#withoutBackgroundVoice(): AsyncIterable<VadWindow> {
    const { options } = this.owner;
    const gate = new BackgroundVoiceGate();
    for await (const { samples, speechProbability } of this.#detector.windows) {
      const window = { samples, speechProbability, levelDb: levelDb(samples) };
      if (this.owner.isMeeting) yield* gate.bypass(window);
      else yield* gate.push(window, performance.now(), options.ownVoice());
    }
  }

  async #readWindows(): Promise<void> {
    for await (const { samples, speechProbability, levelDb } of this.#withoutBackgroundVoice()) {
      const chunk = this.replayBuffer.add(samples);
      const ms = durationMs(samples, LISTENING_RATE);
      this.handle({ kind: 'window', speechProbability, levelDb, ms });
      if (this.#closed) return;
      chunk.hasVoice = this.turns.hasOpenVoice;
      if (this.person && this.turns.isBusy) {
        this.#sttIdleTimer ??= setTimeout(() => {
          this.#sttIdleTimer = undefined;
          this.transcriber.close();
        }, STAY_CONNECTED_MS);
        this.#sttIdleTimer.refresh();
      }
      if (!this.person || this.#sttIdleTimer) this.transcriber.write(chunk);
      this.replayBuffer.dropBefore(this.turns.utteranceFromMs - 2 * ONSET_MS);
    }
    if (!this.#closed) throw new Error('The voice detector stopped');
  }

  #apply(effect: TurnEffect): void {
    const { options } = this.owner;
    const speaker = this.person;
    switch (effect.kind) {
      case 'voice':
      case 'backchannel':
        return options.emit(effect);
      case 'restartStt':
        return this.transcriber.replaceLate(effect.fallBack);
      case 'predict':
        return void this.#predict(effect.atMs);
      case 'floorTaken':
        this.#floorTakenAt = Date.now();
        return options.speechOutput.yieldFloor();
      case 'floorFreed':
        return this.owner.freeFloor();
      case 'utteranceStarted': {
        const interrupted = options.ownVoice()?.isAudible ?? false;
        options.emit({ kind: 'callerStarted', reason: effect.reason, interrupted, speaker });
        options.onSpeechStart();
        if (interrupted) options.onInterrupted();
        return;
      }
      case 'words':
        options.onTranscript(effect.text);
        return options.emit({ kind: 'callerWords', text: effect.text, speaker });
      case 'likelyEnd':
        return options.onLikelyEnd({ text: effect.text, speaker, at: new Date() });
      case 'utteranceEnded': {
        if (!effect.text) return options.emit({ kind: 'callerWords', text: '', speaker });
        const utterances = this.#attribute(effect.passages);
        for (const { text, speaker } of utterances) options.emit({ kind: 'callerFinished', text, speaker });
        return options.onEndOfTurn(utterances, () => this.replayBuffer.samplesFrom(effect.fromMs), effect.at);
      }
      case 'utteranceLost':
        options.emit({ kind: 'callerWords', text: '', speaker });
        options.onUtteranceLost(this.transcriber.lastError ?? new ProviderError('it made out no words'));
        this.transcriber.lastError = undefined;
    }
  }

  async #predict(atMs: number): Promise<void> {
    const { options, config } = this.owner;
    const samples = this.replayBuffer.samplesFrom(atMs - MODEL_WINDOW_MS, atMs) ?? new Int16Array();
    const likelihood = await options.audioModels.turnEnd?.predict(samples, config.language);
    this.handle({ kind: 'prediction', atMs, likelihood });
    if (!this.turns.hasOpenVoice) this.transcriber.finalize();
  }

  /** A client's hint is trusted before the track's owner, and either before STT's label. */
  #attribute(passages: TimedWord[][]): Utterance[] {
    const utterances: Utterance[] = [];
    const zero = this.#floorTakenAt - (passages[0]?.[0]?.atMs ?? 0);
    for (const words of passages) {
      const hinted = isMixed(this) ? this.owner.hints.speakersOf(words) : [];
      for (const [at, { text, atMs, label }] of words.entries()) {
        let speaker: Speaker | undefined = hinted[at] ?? this.person;
        if (label !== undefined) speaker ??= { name: this.owner.options.nameOf(label), label };
        const last = utterances.at(-1);
        if (last && last.speaker?.name === speaker?.name) last.text += ` ${text}`;
        else utterances.push({ text, speaker, at: new Date(Math.min(Date.now(), zero + atMs)) });
      }
    }
    return utterances;
  }
}

/** A client learns who is speaking up to this long after they start. */
const HINT_LAG_MS = 600;
const KEPT_HINTS = 200;

/** A client's hints on who is speaking in a mixed track, by their position in the audio. It does no I/O. */
export class SpeakerHints {
  readonly #hints: { atMs: number; speaker: Speaker | undefined }[] = [];

  add(atMs: number, speaker: Speaker | undefined): void {
    const last = this.#hints.at(-1);
    if (last && last.speaker?.name === speaker?.name && last.speaker?.identity === speaker?.identity) return;
    if (this.#hints.push({ atMs, speaker }) > KEPT_HINTS) this.#hints.shift();
  }

  /** Who said each word of one stretch of speech. */
  speakersOf(words: readonly TimedWord[]): (Speaker | undefined)[] {
    const [startMs = 0, endMs = 0] = [words[0]?.atMs, words.at(-1)?.atMs];
    // Speakers change at a pause, so a late hint also covers the words just before it.
    const wasPrompt = this.#hints.some(({ atMs }) => atMs <= startMs && atMs > startMs - HINT_LAG_MS);
    const settledMs = Math.min(startMs + HINT_LAG_MS, wasPrompt ? endMs + HINT_LAG_MS / 2 : Infinity);
    // A hint for the next speaker, given as this one ends, must not claim this one's last word.
    const lastMs = Math.max(settledMs, endMs - HINT_LAG_MS / 2);
    const at = (ms: number) => this.#hints.findLast(({ atMs }) => atMs <= ms)?.speaker;
    return words.map(({ atMs }) => at(Math.min(lastMs, Math.max(settledMs, atMs))));
  }
}
