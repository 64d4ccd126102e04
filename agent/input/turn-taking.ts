import { plainAnswer } from '../../common/language/keywords.js';
import { wordsOf } from '../../common/words.js';
import type { OwnVoice } from '../output/speech-output.js';
import { ONSET_MS, type SpeechToText, type Transcript } from '../providers/types.js';
import { isBackchannel, isWeakEcho, withoutEcho } from './false-interruptions.js';
import {
  endpointingDelayMs,
  finalizeDelayMs,
  hasStopped,
  MODEL_TAIL_MS,
  needsModel,
  readText,
  SURE_PAUSE_MS,
  type TextEvidence,
} from './end-of-turn.js';
import { ECHO_DELAY_MS, PendingUtterance, type StartReason, type TimedWord } from './pending-utterance.js';
import { SOFT_DB, SYLLABLE_MS, VoiceActivity, type Span, type VadTuning } from './voice-activity.js';

/** What STT writes for a sound that is no word: "[cough]", "(laughs)". */
const ANNOTATION = /\[[^\]]{0,30}\]|\([^)]{0,30}\)/g;
/** The longest time for STT to report an echo. */
const ECHO_TRANSCRIPT_MS = 2500;
/** Speech can start with this much audio that is too soft for the VAD. */
const SOFT_START_MS = 300;
/** The echo is taken to have gone once the agent speaks this long with no voice detected. */
const ECHO_FREE_MS = 3000;
/** How long the agent stays paused for a sound's transcript: briefly for a cough, longer for a possible sentence. */
const HOLD = { shortMs: 900, longMs: 2500, longAboveMs: 500 };
/** An utterance with a withheld word stays open until the agent has resumed and an echo of that would have begun. */
const DOUBT_MS = HOLD.shortMs + ECHO_DELAY_MS + SOFT_START_MS;
/**
 * Untranscribed voice above the first length is replayed to a new connection. Above the second, it then goes to the
 * next provider.
 */
const REPLAY_ABOVE_MS = [300, 1000];
/** How long a transcript is assumed to lag the speech, when the VAD gives no time. */
const TRANSCRIPT_LAG_MS = 250;
/** A preemptive reply starts at least this long before the turn is due to end, and sooner if replies take longer. */
const PREEMPT_LEAD_MS = 700;
/** Once a reply can be made ahead, the model is asked only after this much quiet. Many pauses end sooner. */
const PREDICT_AFTER_MS = 160;
/** An interim transcript is used ahead only after this much quiet, in which a quick provider gives its final one. */
const INTERIM_QUIET_MS = 128;
/** The VAD's voice lasts up to this long after the last word's end by STT's times. */
const VOICE_TAIL_MS = 200;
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

type SttTiming = Pick<SpeechToText, 'settleMs' | 'mergeMs' | 'finalizesAfterMs'>;

export type TurnInput =
  | { kind: 'window'; speechProbability: number; levelDb: number; ms: number }
  /** `throughMs` is on the audio clock, which the VAD windows advance. */
  | ({ kind: 'transcript' } & Transcript)
  | { kind: 'prediction'; atMs: number; likelihood: number | undefined }
  /** A new connection is being made, and will be played all the audio from `pendingFromMs`. */
  | { kind: 'sttConnecting' }
  | { kind: 'sttOpen'; timing: SttTiming }
  | { kind: 'sttHearing' }
  | { kind: 'sttLost' };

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
  /** Run the end-of-turn model on the audio up to `atMs`. A `prediction` must follow, even if there is no model. */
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
  /** The level of the latest utterance that had the caller's words. */
  #callerDb = -Infinity;
  /** The latest stretch of voice that the end-of-turn model was asked about, and the latest that STT was to finalize. */
  #predictedSpan?: Span;
  #finalizedSpan?: Span;
  #isConnecting = false;
  #sttHeardAt = -Infinity;
  #transcribedMs = 0;
  #read?: { text: string; reply: string; evidence: TextEvidence };

  constructor(
    private sttTiming: SttTiming,
    private readonly config: { vad: VadTuning; language?: string },
    /** What the agent said last. */
    private readonly lastReply = () => '',
    /** How long a reply now usually takes. */
    private readonly replyMs = () => 0,
  ) {
    this.voice = new VoiceActivity(config.vad.threshold);
  }

  /** While this is true, windows must keep coming, since deadlines are checked as they do. */
  get isBusy(): boolean {
    return this.voice.isOn || this.utterance !== undefined;
  }

  /** Whether STT should expect more speech. It is told to finalize when this turns false. */
  get hasOpenVoice(): boolean {
    const { isOn, span } = this.voice;
    return isOn && span !== this.#finalizedSpan;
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
        if (!utterance || (this.voice.span?.endMs ?? 0) >= input.atMs) break;
        [utterance.likelihood, utterance.isPredicting] = [input.likelihood, false];
        break;
      case 'sttConnecting':
        this.#isConnecting = true;
        break;
      case 'sttOpen':
        this.#isConnecting = false;
        this.sttTiming = input.timing;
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

  #window(
    { speechProbability, levelDb, ms }: TurnInput & { kind: 'window' },
    now: number,
    agent: OwnVoice,
  ): void {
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
      utterance.isPredicting = false;
      utterance.wasAsked ||= utterance.isInDoubt && agent.awaitsAnswer;
    }
    utterance.addWindow(levelDb, voice.isSounding);

    const needsWords = !vad.isOn || (utterance.mayBeEcho && this.#hasEcho);
    if (needsWords || utterance.holdsFloor || voice.aboveThresholdMs < SYLLABLE_MS) return;
    utterance.reason ??= 'silero_vad';
    if (agent.isAudible && (!this.#mayPause || voice.aboveThresholdMs < vad.minSpeechMs)) return;
    // A soft voice may be someone else in the room, so only its words interrupt.
    if (agent.isAudible && (utterance.levelDb ?? Infinity) <= this.#callerDb - SOFT_DB) return;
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

    const before = utterance.text;
    const echo = this.#hasEcho || (utterance.isInDoubt && !final) ? 'known' : utterance.echoLikelihood;
    let words = utterance.mayBeEcho && heard ? withoutEcho(heard, agent.said(), echo, final) : heard;
    const isUnproven =
      final && !words && !this.#hasEcho && !utterance.isInDoubt && isWeakEcho(heard, agent.said());
    if (isUnproven && utterance.hasFinalWords && utterance.isTurn) words = heard;
    if (!final) [utterance.interim, utterance.interimThroughMs] = [words, throughMs];
    else if (isUnproven && !words) utterance.withhold(heard, through);
    else {
      if (words !== heard) utterance.noteEcho();
      if (heard && !words && utterance.spans.length > 0) this.#hasEcho = true;
      utterance.addFinal(words, through, words === text.trim() ? speakers : undefined);
    }
    if (utterance.text !== before) utterance.textChangedAt = now;
    if (!heard) return;
    if (final) utterance.lastFinalAt = now;
    utterance.endsTurn = endsTurn;
    utterance.updatedAt = now;
    // A yes or thanks over the agent's very last words is a reply to them.
    const wasAsked =
      utterance.wasAsked || (!agent.isAudible && plainAnswer(words, this.config.language) !== undefined);
    const context = { final, wasAsked, language: this.config.language };
    if (!words || (utterance.mayBeBackchannel && isBackchannel(utterance.text, context))) return;
    utterance.mayBeBackchannel = false;
    this.#callerDb = utterance.levelDb ?? this.#callerDb;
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
    const { text, isTurn, isComplete, untranscribedMs } = utterance;
    if (utterance.isLost) {
      if (!isOn) this.#end(utterance, now, untranscribedMs >= SYLLABLE_MS * 4);
      return;
    }
    const holdMs = untranscribedMs > HOLD.longAboveMs && !text ? HOLD.longMs : HOLD.shortMs;
    if (!utterance.isAnnounced && quietMs >= holdMs) {
      this.#hold(utterance, false);
      // The agent resumes, so a later voice may be its echo again.
      if (utterance.isInDoubt && isComplete) utterance.pausedAtMs = Infinity;
    }

    const mayGoOn = isOn || (utterance.isInDoubt && quietMs < DOUBT_MS);
    if (isComplete && !isTurn && !mayGoOn) return this.#end(utterance, now);

    const hasWords = isTurn && (isComplete || this.#hasAllWords(utterance, now));
    const isPause =
      quietMs > 0 && utterance.spans.length > 0 && (utterance.holdsFloor || !utterance.mayBeEcho);
    if (isPause) this.#inPause(utterance, hasWords);

    const waitedMs = utterance.spans.length > 0 ? quietMs : now - utterance.updatedAt + TRANSCRIPT_LAG_MS;
    if (hasWords && waitedMs > 0) {
      const delayMs = endpointingDelayMs(this.#readText(text), utterance, utterance.endsTurn);
      const remainingMs = Math.max(this.sttTiming.mergeMs ?? 0, delayMs) - waitedMs;
      if (isComplete && remainingMs <= 0 && !utterance.isPredicting) return this.#end(utterance, now);
      if (text !== utterance.reportedLikelyEnd && remainingMs <= Math.max(PREEMPT_LEAD_MS, this.replyMs())) {
        utterance.reportedLikelyEnd = text;
        this.#effects.push({ kind: 'likelyEnd', text });
      }
    }
    if (!isComplete && !this.#isConnecting) this.#checkSttDeadline(utterance, now);
  }

  /** Decides whether to have STT finalize, and whether to ask the end-of-turn model, whose answer costs much CPU time. */
  #inPause(utterance: PendingUtterance, hasWords: boolean): void {
    const { span, quietMs, isOn } = this.voice;
    const { finalizesAfterMs = Infinity } = this.sttTiming;
    const evidence = this.#readText(utterance.text);
    if (quietMs >= finalizesAfterMs + finalizeDelayMs(evidence, utterance)) this.#finalizedSpan = span;
    if (!span || span === this.#predictedSpan) return;
    let isNeeded = !isOn && !utterance.isComplete;
    if (hasWords) isNeeded = needsModel(evidence, utterance);
    else if (span !== this.#finalizedSpan && finalizesAfterMs < Infinity)
      isNeeded ||= hasStopped(utterance) || quietMs >= SURE_PAUSE_MS;
    utterance.isPredicting = isNeeded;
    if (!isNeeded || (hasWords && quietMs < PREDICT_AFTER_MS)) return;
    this.#predictedSpan = span;
    this.#effects.push({ kind: 'predict', atMs: span.endMs + MODEL_TAIL_MS });
  }

  #readText(text: string): TextEvidence {
    const reply = this.lastReply();
    if (this.#read?.text !== text || this.#read.reply !== reply)
      this.#read = { text, reply, evidence: readText(text, this.config.language, reply) };
    return this.#read.evidence;
  }

  /** Whether the interim transcript is likely to hold all that was said. It lags the speech. */
  #hasAllWords({ interimThroughMs, textChangedAt, spans }: PendingUtterance, now: number): boolean {
    const { quietMs, isOn } = this.voice;
    if (quietMs < INTERIM_QUIET_MS) return false;
    if (interimThroughMs === undefined) return !isOn || now - textChangedAt < quietMs;
    return interimThroughMs >= (spans.at(-1)?.endMs ?? 0) - VOICE_TAIL_MS;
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
