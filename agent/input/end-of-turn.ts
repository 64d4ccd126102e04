import { QUESTION } from '../output/speech.js';
import { asksForDictation, isDictating } from './dictation.js';
import { wordingEvidence } from './wording.js';

/** The end-of-turn model hears this much audio, which ends one VAD window into the pause. */
export const MODEL_WINDOW_MS = 1200;
export const MODEL_TAIL_MS = 32;

/** How the latest stretch of speech ended. */
export interface SoundEvidence {
  /** How far its last syllable was below the utterance's level, in dB. People trail off as they finish. */
  fadeDb?: number;
  /** How far the audio is now below that level. */
  dropDb?: number;
  /** The model's chance that the caller has finished, if it gave one. One half is its own threshold. */
  likelihood?: number;
}

/** What an utterance's words say, given what the agent said before it. */
export interface TextEvidence {
  /** In log-odds that the turn is over. */
  wording: number;
  isDictating: boolean;
  wasAskedToDictate: boolean;
}

/** Logistic regression weights. docs/turn-taking.md says what they were fitted to. */
const WEIGHTS = { bias: -2.3, model: 2, fade: 2.8 };
/** A fade counts from the first level, and fully from the second. */
const FADE_DB = { least: 1, most: 7 };
/** Without the model a pause is taken for the end more readily, or every turn would be slow. */
const WITHOUT_MODEL = 3.2;
/** For an STT provider's own judgement that the turn has ended. */
const ENDS_TURN = 7;

const clamp = (value: number, least: number, most: number) => Math.min(most, Math.max(least, value));
const logOdds = (chance: number) => clamp(Math.log(chance / (1 - chance)), -2.5, 2.5);
const fadeOf = ({ fadeDb = 0 }: SoundEvidence) =>
  clamp((fadeDb - FADE_DB.least) / (FADE_DB.most - FADE_DB.least), 0, 1);

function soundEvidence(sound: SoundEvidence): number {
  const model = sound.likelihood === undefined ? WITHOUT_MODEL : WEIGHTS.model * logOdds(sound.likelihood);
  return WEIGHTS.bias + model + WEIGHTS.fade * fadeOf(sound);
}

const REPLY_TAIL_CHARACTERS = 400;

/** `reply` is what the agent said last. */
export function readText(text: string, language: string | undefined, reply: string): TextEvidence {
  const closing = reply
    .trim()
    .slice(-REPLY_TAIL_CHARACTERS)
    .split(/(?<=\p{Sentence_Terminal})\s+/u)
    .slice(-2);
  // The caller answers a closing question, which one more sentence may follow, or else the last sentence.
  const questionAt = closing.findIndex((sentence) => QUESTION.test(sentence));
  const [request, wasAsked] = [closing.slice(questionAt).join(' '), questionAt >= 0];
  return {
    wording: wordingEvidence(text, language, wasAsked),
    isDictating: isDictating(text, request, language),
    wasAskedToDictate: asksForDictation(request),
  };
}

const QUICK_MS = 150;
/** Even quick providers take this long to make the reply, which starts ahead. */
const UNNOTICED_MS = 350;
/** Bridges a pause of one second, and the moment that it takes to hear the voice again. */
const HESITANT_MS = 1100;
/** Likewise for a pause of 1.5 s, between the groups of a number or a spelling. */
const DICTATING_MS = 1700;
/** Leaves time to think of the next word. */
const UNFINISHED_MS = 2000;

/** The delay at these log-odds that the turn is over. */
const DELAYS = [
  [-7, UNFINISHED_MS],
  [-4, HESITANT_MS],
  [-1.5, HESITANT_MS],
  [-0.3, UNNOTICED_MS],
  [1.5, QUICK_MS],
] as const;

/** Linear between the points, and level beyond them. */
function interpolate(points: typeof DELAYS, x: number): number {
  const [fromX, fromY] = points.findLast(([at]) => at <= x) ?? points[0];
  const [toX, toY] = points.find(([at]) => at > x) ?? [fromX, fromY];
  return toX === fromX ? fromY : fromY + ((x - fromX) / (toX - fromX)) * (toY - fromY);
}

/** How long the caller must have been quiet for this to be the end of their turn. */
export function endpointingDelayMs(text: TextEvidence, sound: SoundEvidence, endsTurn = false): number {
  const odds = text.wording + soundEvidence(sound) + (endsTurn ? ENDS_TURN : 0);
  let delayMs = interpolate(DELAYS, odds);
  if (endsTurn) delayMs = Math.min(delayMs, HESITANT_MS);
  return Math.round(Math.max(delayMs, text.isDictating ? DICTATING_MS : 0));
}

/** The model seldom gives less than this for speech that has faded. */
const LOW_LIKELIHOOD = 0.35;

/** Whether the model's answer could make a difference that the caller would notice. */
export function needsModel(text: TextEvidence, { fadeDb }: SoundEvidence): boolean {
  const delayAt = (likelihood: number) => endpointingDelayMs(text, { fadeDb, likelihood });
  return delayAt(LOW_LIKELIHOOD) > UNNOTICED_MS && delayAt(1) < DICTATING_MS;
}

/** A shorter pause may be inside a word or a phrase, where STT would lose accuracy by finalizing. */
const FINALIZE_AFTER_MS = 192;
/** Quiet this long is a pause even in noise, where the level does not drop. */
export const SURE_PAUSE_MS = 96;
const FINALIZE_AT_ONCE = { fade: 0.75, odds: -1.6 };
const STOPPED_DB = 25;

/** Whether the level has dropped. The VAD can lose a voice in mid-word, and is late to find a word that starts on "s". */
export const hasStopped = ({ dropDb = 0 }: SoundEvidence) => dropDb >= STOPPED_DB;

/**
 * How long a pause must last before STT is asked for its final transcript. The words are not known until then, so
 * `text` is from earlier ones. Digits and letters are recognised best together.
 */
export function finalizeDelayMs(text: TextEvidence, sound: SoundEvidence): number {
  if (text.isDictating || text.wasAskedToDictate) return 2 * FINALIZE_AFTER_MS;
  const soundsFinished =
    sound.likelihood === undefined
      ? fadeOf(sound) >= FINALIZE_AT_ONCE.fade
      : soundEvidence(sound) >= FINALIZE_AT_ONCE.odds;
  if (!soundsFinished) return FINALIZE_AFTER_MS;
  return hasStopped(sound) ? 0 : SURE_PAUSE_MS;
}
