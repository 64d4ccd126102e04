import { wordsOf } from '../../common/words.js';
import type { OwnVoice } from '../output/speech-output.js';
import { ONSET_MS, type SpeechToText, type Transcript } from '../providers/types.js';
import { isBackchannel, withoutEcho } from './false-interruptions.js';
import { PREDICT_AFTER_MS, mayEnd, endpointingDelayMs } from './end-of-turn.js';

/** What STT writes for a sound that is no word: "[cough]", "(laughs)". */
const ANNOTATION = /\[[^\]]{0,30}\]|\([^)]{0,30}\)/g;
/** The longest time for the agent's audio to return as an echo, and then for STT to report it. */
const ECHO_DELAY_MS = 800;
const ECHO_TRANSCRIPT_MS = 2500;
/** Speech can start with this much audio that is too soft for the VAD. */
const SOFT_START_MS = 300;
/** The echo is taken to have gone once the agent speaks this long with no voice detected. */
const ECHO_FREE_MS = 3000;
/** How long the agent stays paused for a sound's transcript: briefly for a cough, longer for a possible sentence. */
const HOLD = { shortMs: 900, longMs: 2500, longAboveMs: 500 };
/**
 * Untranscribed voice above the first length is replayed to a new connection. Above the second, it then goes to the
 * next provider.
 */
const REPLAY_ABOVE_MS = [300, 1000];
/** How long a transcript is assumed to lag the speech, when the VAD gives no time. */
const TRANSCRIPT_LAG_MS = 250;
/** Nobody speaks for longer than this without a pause. */
const LONGEST_SEGMENT_MS = 20_000;

const SILENT: OwnVoice = {
  isAudible: false,
  awaitsAnswer: false,
  startedAt: -Infinity,
  endsAt: -Infinity,
  said: () => [],
};

/** When the caller's last sound and their final transcript came, by `performance.now()`. */
export interface HeardAt {
  sound: number;
  transcript?: number;
}

type SttTiming = Pick<SpeechToText, 'settleMs' | 'mergeMs'>;

export type TurnInput =
  | { kind: 'window'; speechProbability: number; ms: number }
  /** `throughMs` is on the audio clock, which the VAD windows advance. */
  | ({ kind: 'transcript' } & Transcript)
  | { kind: 'prediction'; atMs: number; likelihood: number | undefined }
  /** A new connection is being made, and will be played all the audio from `pendingFromMs`. */
  | { kind: 'sttConnecting' }
  | ({ kind: 'sttOpen' } & SttTiming)
  | { kind: 'sttHearing' }
  | { kind: 'sttLost' };

/** What first detected an utterance. */
export type StartReason = 'silero_vad' | 'stt_interim' | 'unknown';

export type TurnEffect =
  /** The caller may be speaking. The agent pauses, and starts no speech until `floorFreed`. */
  | { kind: 'floorTaken' }
  | { kind: 'floorFreed' }
  /** If the agent is speaking, this confirms the interruption. */
  | { kind: 'utteranceStarted'; reason: StartReason }
  | { kind: 'words'; text: string }
  /** The utterance is likely to end with this text. Emitted once for each text. */
  | { kind: 'likelyEnd'; text: string }
  /** Words during the agent's speech that did not interrupt it. */
  | { kind: 'backchannel'; text: string }
  /** Raw voice activity, which may be echo or noise. */
  | { kind: 'voice'; isOn: boolean }
  /** Follows `utteranceStarted` once. The text is empty for noise. `fromMs` is absent if the audio holds an echo. */
  | { kind: 'utteranceEnded'; text: string; passages: TimedWord[][]; fromMs?: number; at: HeardAt }
  | { kind: 'utteranceLost' }
  /** Run the end-of-turn model on the audio up to `atMs`. */
  | { kind: 'predict'; atMs: number }
  | { kind: 'restartStt'; fallBack: boolean };

/**
 * The turn-taking state machine: decides when the caller starts and stops speaking, and rejects echo, noise and
 * backchannels. It takes time and events, returns effects, and does no I/O.
 */
export class TurnTaking {
  readonly voice: VoiceActivity;
  utterance?: PendingUtterance;
  #effects: TurnEffect[] = [];
  /** The current sound has lasted too long without words, and may not pause the agent again. */
  #isNoise = false;
  #mayPause = true;
  #hasEcho = false;
  #echoFreeMs = 0;
  #isConnecting = false;
  #sttHeardAt = -Infinity;
  #transcribedMs = 0;

  constructor(
    private sttTiming: SttTiming,
    private readonly config: { vad: VadTuning; language?: string },
  ) {
    this.voice = new VoiceActivity(config.vad.threshold);
  }

  /** While this is true, windows must keep coming, since deadlines are checked as they do. */
  get isBusy(): boolean {
    return this.voice.isOn || this.utterance !== undefined;
  }

  /** Where the current utterance's audio begins, or where that of one starting now would. */
  get utteranceFromMs(): number {
    return this.utterance?.fromMs ?? this.voice.clockMs - ONSET_MS;
  }

  /** Audio from here on may hold words that STT has not finalised. */
  get pendingFromMs(): number {
    return Math.max(this.utteranceFromMs, this.#transcribedMs);
  }

  handle(input: TurnInput, now: number, agent = SILENT): TurnEffect[] {
    const { utterance } = this;
    switch (input.kind) {
      case 'window':
        this.#window(input, now, agent);
        break;
      case 'transcript':
        this.#transcript(input, now, agent);
        break;
      case 'prediction':
        if (utterance && (this.voice.span?.endMs ?? 0) < input.atMs) utterance.likelihood = input.likelihood;
        break;
      case 'sttConnecting':
        this.#isConnecting = true;
        break;
      case 'sttOpen':
        this.#isConnecting = false;
        this.sttTiming = input;
        if (utterance) utterance.updatedAt = now;
        break;
      case 'sttHearing':
        this.#sttHeardAt = now;
        if (utterance) utterance.sttDetectedSpeech = true;
        break;
      case 'sttLost':
        if (utterance) utterance.isLost = true;
    }
    if (this.utterance) this.#checkEnd(this.utterance, now);
    return this.#effects.splice(0);
  }

  #window({ speechProbability, ms }: TurnInput & { kind: 'window' }, now: number, agent: OwnVoice): void {
    const { voice } = this;
    const { vad } = this.config;
    const wasOn = voice.isOn;
    voice.push(speechProbability, ms);
    if (voice.isOn !== wasOn) this.#effects.push({ kind: 'voice', isOn: voice.isOn });
    if (voice.quietMs >= vad.minSilenceMs) this.#mayPause = true;
    if (!voice.isOn) this.#isNoise = false;
    this.#echoFreeMs = voice.isOn ? 0 : this.#echoFreeMs + (agent.isAudible ? ms : 0);
    if (this.#echoFreeMs >= ECHO_FREE_MS) this.#hasEcho = false;

    if (voice.isSounding && !this.#isNoise) this.utterance ??= this.#begin(now, agent, true);
    const { utterance } = this;
    if (!utterance) return;
    utterance.mayBeEcho ||= agent.isAudible && !utterance.holdsFloor;
    utterance.beganWithAgentSpeech ||=
      voice.isSounding && now < agent.startedAt + ECHO_DELAY_MS + SOFT_START_MS;
    if (wasOn && !voice.isOn) utterance.updatedAt = now;
    if (voice.isSounding && voice.span && utterance.spans.at(-1) !== voice.span) {
      utterance.spans.push(voice.span);
      utterance.likelihood = utterance.endsTurn = undefined;
    }
    const pauseBegins = voice.quietMs >= PREDICT_AFTER_MS && voice.quietMs - ms < PREDICT_AFTER_MS;
    if (pauseBegins && (utterance.holdsFloor || !utterance.mayBeEcho))
      this.#effects.push({ kind: 'predict', atMs: voice.clockMs });

    const needsWords = !vad.isOn || (utterance.mayBeEcho && this.#hasEcho);
    if (needsWords || utterance.holdsFloor || voice.aboveThresholdMs < SYLLABLE_MS) return;
    utterance.reason ??= 'silero_vad';
    if (agent.isAudible && (!this.#mayPause || voice.aboveThresholdMs < vad.minSpeechMs)) return;
    this.#hold(utterance, true);
    if (!agent.isAudible) return this.#announce(utterance);
    this.#mayPause = false;
    utterance.pausedAtMs = voice.clockMs;
  }

  #transcript(transcript: Transcript, now: number, agent: OwnVoice): void {
    const { text, final, throughMs, endsTurn, speakers } = transcript;
    const { clockMs } = this.voice;
    const said = text.replace(ANNOTATION, '').trim();
    const heard = wordsOf(said).length > 0 ? said : '';
    this.#sttHeardAt = now;
    if (heard) this.utterance ??= this.#begin(now, agent, false);
    const through = throughMs ?? this.#estimateThroughMs();
    if (final) this.#transcribedMs = Math.min(through, clockMs);
    const { utterance } = this;
    if (!utterance || (!heard && through < utterance.fromMs)) return;

    const echo = this.#hasEcho ? 'known' : utterance.echoLikelihood;
    const words = utterance.mayBeEcho && heard ? withoutEcho(heard, agent.said(), echo, final) : heard;
    const before = utterance.text;
    if (final) utterance.addFinal(words, through, words === text.trim() ? speakers : undefined);
    else utterance.interim = words;
    if (utterance.text !== before) utterance.textChangedAt = now;
    if (final && heard && !words && utterance.spans.length > 0) this.#hasEcho = true;
    if (!heard) return;
    if (final) utterance.lastFinalAt = now;
    utterance.hadEcho ||= words !== heard && final;
    utterance.endsTurn = endsTurn;
    utterance.updatedAt = now;
    const context = { final, wasAsked: utterance.wasAsked, language: this.config.language };
    if (!words || (utterance.mayBeBackchannel && isBackchannel(utterance.text, context))) return;
    utterance.mayBeBackchannel = false;
    utterance.reason ??= final ? 'unknown' : 'stt_interim';
    this.#hold(utterance, true);
    this.#announce(utterance);
    this.#effects.push({ kind: 'words', text: utterance.text });
  }

  /** Estimates how far a final transcript without times reaches: to now, or to the last pause if speech has resumed. */
  #estimateThroughMs(): number {
    const { clockMs, isSounding } = this.voice;
    const spans = this.utterance?.spans ?? [];
    const pause = spans.findLastIndex(
      (span, at) => span.startMs - (spans[at - 1]?.endMs ?? Infinity) >= TRANSCRIPT_LAG_MS,
    );
    const before = isSounding ? spans[pause - 1]?.endMs : undefined;
    return before !== undefined && before > this.#transcribedMs ? before + TRANSCRIPT_LAG_MS / 2 : clockMs;
  }

  #begin(now: number, agent: OwnVoice, byVoice: boolean): PendingUtterance {
    const utterance = new PendingUtterance(this.voice.clockMs - (byVoice ? ONSET_MS : 3 * ONSET_MS), now);
    // An echo starts sooner than this. A later voice is the caller's answer, even if it repeats the agent's words.
    const voiceUntil = this.#hasEcho ? agent.endsAt + ECHO_DELAY_MS : agent.startedAt + ECHO_DELAY_MS;
    utterance.mayBeEcho = agent.isAudible || now < (byVoice ? voiceUntil : agent.endsAt + ECHO_TRANSCRIPT_MS);
    utterance.mayBeBackchannel = agent.isAudible;
    utterance.wasAsked = agent.awaitsAnswer;
    return utterance;
  }

  #hold(utterance: PendingUtterance, holds: boolean): void {
    if (utterance.holdsFloor !== holds) this.#effects.push({ kind: holds ? 'floorTaken' : 'floorFreed' });
    utterance.holdsFloor = holds;
  }

  #announce(utterance: PendingUtterance): void {
    if (!utterance.isAnnounced)
      this.#effects.push({ kind: 'utteranceStarted', reason: utterance.reason ?? 'unknown' });
    utterance.isAnnounced = true;
  }

  #checkEnd(utterance: PendingUtterance, now: number): void {
    const { isOn, quietMs } = this.voice;
    const { mergeMs = 0 } = this.sttTiming;
    const { text, isTurn, isComplete, untranscribedMs, likelihood, endsTurn } = utterance;
    const { language } = this.config;
    if (utterance.isLost) {
      if (!isOn) this.#end(utterance, now, untranscribedMs >= SYLLABLE_MS * 4);
      return;
    }
    const holdMs = untranscribedMs > HOLD.longAboveMs && !text ? HOLD.longMs : HOLD.shortMs;
    if (!utterance.isAnnounced && quietMs >= holdMs) this.#hold(utterance, false);

    if (isComplete) {
      const waitedMs = utterance.spans.length > 0 ? quietMs : now - utterance.updatedAt + TRANSCRIPT_LAG_MS;
      const delayMs = () => Math.max(mergeMs, endpointingDelayMs({ text, language, likelihood, endsTurn }));
      if (isTurn ? waitedMs >= delayMs() : !isOn) return this.#end(utterance, now);
    }
    const timing = { isFinal: isComplete, quietMs, stableMs: now - utterance.textChangedAt };
    if (isTurn && text !== utterance.reportedLikelyEnd && mayEnd(text, language, timing)) {
      utterance.reportedLikelyEnd = text;
      this.#effects.push({ kind: 'likelyEnd', text });
    }
    if (!isComplete && !this.#isConnecting) this.#checkSttDeadline(utterance, now);
  }

  /** Past its deadline, the audio is replayed if STT has sent nothing, and otherwise the utterance ends. */
  #checkSttDeadline(utterance: PendingUtterance, now: number): void {
    const { settleMs } = this.sttTiming;
    const { isOn } = this.voice;
    const hasInterim = utterance.interim !== undefined;
    // Some STT models send words only at a pause, so one that has detected speech gets longer to answer.
    const isQuiet = now - this.#sttHeardAt > settleMs;
    const awaitsPause = isOn && isQuiet && utterance.sttDetectedSpeech && !hasInterim;
    const allowedMs = awaitsPause ? LONGEST_SEGMENT_MS : settleMs * (isOn ? 2 : 1);
    if (now - utterance.updatedAt <= allowedMs) return;
    const missedMs = isQuiet && !awaitsPause ? utterance.untranscribedMs : 0;
    if (missedMs >= (REPLAY_ABOVE_MS[utterance.replays] ?? Infinity)) {
      this.#effects.push({ kind: 'restartStt', fallBack: utterance.replays++ > 0 });
      utterance.updatedAt = now;
      return;
    }
    this.#isNoise = isOn;
    const isMissed = utterance.replays === REPLAY_ABOVE_MS.length && missedMs > 0 && !isOn;
    this.#end(utterance, now, isMissed && !utterance.isTurn);
    // The pending final transcript would repeat these words as a second turn.
    if (hasInterim) this.#effects.push({ kind: 'restartStt', fallBack: false });
  }

  #end(utterance: PendingUtterance, now: number, isLost = false): void {
    this.utterance = undefined;
    if (!utterance.isComplete) this.#transcribedMs = this.voice.clockMs;
    const text = utterance.isTurn ? utterance.text : '';
    const fromMs = text && !utterance.hadEcho ? utterance.fromMs : undefined;
    const sound = utterance.spans.length > 0 ? now - this.voice.quietMs : utterance.updatedAt;
    const at = { sound, transcript: utterance.lastFinalAt };
    if (utterance.mayBeBackchannel && utterance.text)
      this.#effects.push({ kind: 'backchannel', text: utterance.text });
    if (isLost) this.#effects.push({ kind: 'utteranceLost' });
    else if (utterance.isAnnounced)
      this.#effects.push({ kind: 'utteranceEnded', text, passages: utterance.passages, fromMs, at });
    this.#hold(utterance, false);
  }
}

/** Silero's recommended threshold and hysteresis: it takes more to start a voice than to keep one going. */
const VOICE_ABOVE = 0.5;
const HYSTERESIS = 0.15;
/** Two windows: shorter than a syllable, longer than a click. */
const SYLLABLE_MS = 64;
/** After this much quiet the voice has stopped, and STT is told so. */
const VOICE_STOPS_MS = 400;

/** When the VAD alone, with no transcript, counts as the caller speaking. */
export interface VadTuning {
  isOn: boolean;
  threshold: number;
  /** A voice must last this long to pause the agent's speech. */
  minSpeechMs: number;
  /** After pausing the agent, the caller must be silent this long before the VAD can pause it again. */
  minSilenceMs: number;
}

export const DEFAULT_VAD: VadTuning = { isOn: true, threshold: 0.75, minSpeechMs: 200, minSilenceMs: 400 };

function lengthen(spanMs: number, probability: number, threshold: number, ms: number): number {
  const lasts = Math.max(threshold - HYSTERESIS, threshold / 2);
  return probability > (spanMs > 0 ? lasts : threshold) ? spanMs + ms : 0;
}

/**
 * Turns the VAD's probabilities into spans of voice. A client's higher threshold affects only interruptions, not STT
 * or the end of a turn.
 */
export class VoiceActivity {
  clockMs = 0;
  quietMs = Infinity;
  /** There is a voice, or was one a moment ago. */
  isOn = false;
  /** How long the present sound has been above the client's threshold. */
  aboveThresholdMs = 0;
  /** The present unbroken stretch of voice, or else the last, on the audio clock. It grows in place. */
  span?: { startMs: number; endMs: number };
  #spanMs = 0;

  constructor(private readonly threshold: number) {}

  push(probability: number, ms: number): void {
    this.clockMs += ms;
    this.aboveThresholdMs = lengthen(this.aboveThresholdMs, probability, this.threshold, ms);
    this.#spanMs = lengthen(this.#spanMs, probability, Math.min(VOICE_ABOVE, this.threshold), ms);
    this.quietMs = this.#spanMs > 0 ? 0 : this.quietMs + ms;
    if (this.#spanMs >= SYLLABLE_MS) {
      if (!this.span || this.#spanMs - ms < SYLLABLE_MS)
        this.span = { startMs: this.clockMs - this.#spanMs, endMs: 0 };
      this.span.endMs = this.clockMs;
      this.isOn = true;
    } else if (this.quietMs >= VOICE_STOPS_MS) {
      this.isOn = false;
    }
  }

  get isSounding(): boolean {
    return this.span?.endMs === this.clockMs;
  }
}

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
class PendingUtterance {
  readonly spans: NonNullable<VoiceActivity['span']>[] = [];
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
  lastFinalAt?: number;
  textChangedAt = 0;
  reportedLikelyEnd?: string;
  likelihood?: number;
  endsTurn?: boolean;
  /** The pending interim transcript. It is empty if it held only an echo. */
  interim?: string;
  /** Final transcripts cover the audio up to here. */
  throughMs?: number;
  readonly #passages: TimedWord[][] = [];
  #final = '';

  constructor(
    /** Where its audio may begin. */
    readonly fromMs: number,
    /** When it last changed, on the wall clock. */
    public updatedAt: number,
  ) {}

  get text(): string {
    return `${this.#final} ${this.interim ?? ''}`.trim();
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
    return [...this.#passages, interim].filter(({ length }) => length > 0);
  }

  addFinal(words: string, throughMs: number, speakers?: Transcript['speakers']): void {
    if (words) this.#passages.push(this.#timed(speakers ?? [{ text: words }], throughMs));
    this.#final = `${this.#final} ${words}`.trim();
    this.throughMs = throughMs;
    this.interim = undefined;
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
