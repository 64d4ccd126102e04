import { durationMs, levelDb, LISTENING_RATE } from '../../common/pcm.js';
import type { OwnVoice } from '../output/speech-output.js';
import { ECHO_DELAY_MS } from './pending-utterance.js';
import { VOICE_ABOVE } from './voice-activity.js';

export interface VadWindow {
  samples: Int16Array;
  speechProbability: number;
}

type AgentSpeech = Pick<OwnVoice, 'startedAt' | 'endsAt'>;
const NO_SPEECH: AgentSpeech = { startedAt: -Infinity, endsAt: -Infinity };

/** Sound this far below the caller's level is soft. A known background voice moves the limit within `SOFT_RANGE_DB`. */
const SOFT_DB = 16;
const SOFT_RANGE_DB = { least: 12, most: 18 };
/** How far the loud syllables of a voice commonly rise above its level. */
const CREST_DB = 4;
/**
 * The decibels above the limit, summed over consecutive windows, that show the caller to be speaking. One window at the
 * caller's level is enough, and a background voice's loudest syllable is not.
 */
const CALLER_EVIDENCE_DB = 12;

/** The caller's soft word endings pass at once for this long. */
const ENDING_MS = 96;
/**
 * A soft voice is held this long before it counts as background. Within a caller's own sentences, soft stretches last up
 * to 400 ms. Between turns, a soft word such as "no" has to fit.
 */
const HOLD_MS = { withBackground: 224, inTurn: 480, betweenTurns: 960 };
/**
 * This much of soft vowels ends the hold early, since a caller's own soft sounds are mostly consonants and fading ends.
 * Such a vowel is `softerDb` below the limit, stands out from the room's noise, and has little power in the treble.
 */
const VOWELS = { ms: 192, softerDb: { least: 1, most: 16 }, aboveNoiseDb: 10, trebleBelow: 0.5 };
/** The room's noise is measured within the turn and apart from silence, since many microphones cut it between turns. */
const NOISE_RISE_DB_PER_MS = 0.005;
const SILENCE_DBFS = -80;
/** Between turns, a soft voice that stops for this long has said a single word. */
const WORD_ENDS_MS = 256;
/** Between turns, this much muted audio is held, since it may be the soft onset of the caller's first word. */
const ONSET_MS = 96;
/** The caller's turn is over, one way or another, this long after their last loud sound. */
const TURN_OVER_MS = 2500;
/** A background voice is expected for this long after it was last heard. One that may be an echo is soon forgotten. */
const EXPECTED_MS = { voice: 15_000, echo: 1500 };

/**
 * When neither the caller nor the agent has spoken for this long, a soft voice that stops as if for an answer is taken to
 * be the caller. It takes longer once the two voices have alternated, and at the last limit no stop is needed.
 */
const LOCKOUT_MS = { oneVoice: 3000, twoVoices: 12_000, longest: 30_000 };
const AWAITS_ANSWER_MS = 1500;

type Situation = keyof typeof HOLD_MS;
type Verdict = 'pass' | 'hold' | 'mute';

/**
 * Mutes a voice that is far softer than the caller's, such as a television or someone across the room. It does no I/O.
 *
 * The start of such a voice cannot be told from the caller's own soft sounds, so those windows are held. They come out
 * unchanged as soon as the voice grows loud or stops, which is the first moment that turn-taking could act on. If it goes
 * on softly they come out as silence, so the pause still counts from the caller's last word. Every window comes out once
 * and in order, which keeps the audio clock.
 */
export class BackgroundVoiceGate {
  #caller = new CallerLevel();
  #background = new SpeechLevel();
  readonly #held: VadWindow[] = [];
  #isMuting = false;
  #evidenceDb = 0;
  /** Audio since the caller's last loud sound, and since the VAD last found a voice. */
  #softMs = Infinity;
  #unvoicedMs = Infinity;
  #softVowelMs = 0;
  #noiseDb = Infinity;
  /** The loudest window of the caller's present turn, and of the agent's latest speech. */
  #turnPeakDb = -Infinity;
  #echoPeakDb = -Infinity;
  /** These are on the wall clock, since a room or a push-to-talk client sends no audio during silence. */
  #loudAt = -Infinity;
  #mutedVoiceAt = -Infinity;
  #expectedUntil = { voice: -Infinity, echo: -Infinity };
  #hasTwoVoices = false;

  /** Returns the windows that are ready. `agent` is the agent's latest speech, on the clock of `now`. */
  push(window: VadWindow, now: number, agent = NO_SPEECH): VadWindow[] {
    const ms = durationMs(window.samples, LISTENING_RATE);
    const db = levelDb(window.samples);
    const isVoice = window.speechProbability > VOICE_ABOVE[this.#unvoicedMs > 0 ? 'starts' : 'goesOn'];
    const mayBeEcho = this.#mayBeEcho(db, now - agent.endsAt);
    this.#endLockout(now, agent.endsAt);
    if (db > SILENCE_DBFS) this.#noiseDb = Math.min(db, this.#noiseDb + ms * NOISE_RISE_DB_PER_MS);
    this.#unvoicedMs = isVoice ? 0 : this.#unvoicedMs + ms;
    this.#softMs += ms;
    this.#held.push(window);

    const isInTurn = now - this.#loudAt < TURN_OVER_MS && this.#softMs < TURN_OVER_MS;
    if (!isInTurn) {
      this.#turnPeakDb = -Infinity;
      this.#noiseDb = Infinity;
      this.#caller.endTurn();
    }
    const hasBackground = now < Math.max(this.#expectedUntil.voice, this.#expectedUntil.echo);
    const aboveDb = db - this.#softBelowDb(hasBackground);
    this.#evidenceDb = Math.min(CALLER_EVIDENCE_DB, Math.max(0, this.#evidenceDb + aboveDb));
    const isMidSpeech = !hasBackground && this.#softMs <= HOLD_MS.inTurn;
    if (aboveDb > 0 && (isMidSpeech || this.#evidenceDb === CALLER_EVIDENCE_DB)) {
      this.#isMuting = false;
      // Part of an echo would be misheard, and could not be matched with the agent's words.
      this.#expectedUntil.echo = -Infinity;
      if (isVoice || isInTurn) this.#softMs = this.#softVowelMs = 0;
      if (isVoice) this.#hearCaller(db, now, mayBeEcho);
      return this.#held.splice(0);
    }

    this.#isMuting &&= hasBackground;
    if (this.#isMuting) {
      if (this.#evidenceDb > 0 && this.#heldMs < HOLD_MS.withBackground) return [];
      return this.#mute(now, mayBeEcho, isInTurn ? 0 : ONSET_MS);
    }
    const isInRange = -aboveDb > VOWELS.softerDb.least && -aboveDb < VOWELS.softerDb.most;
    const standsOut = db > this.#noiseDb + VOWELS.aboveNoiseDb;
    if (isInRange && standsOut && trebleOf(window.samples, db) < VOWELS.trebleBelow) this.#softVowelMs += ms;
    if (this.#softMs <= ENDING_MS) return this.#held.splice(0);

    const situation = hasBackground ? 'withBackground' : isInTurn ? 'inTurn' : 'betweenTurns';
    const verdict = isVoice ? this.#whileVoiced(situation) : this.#afterVoice(situation, now, agent);
    if (verdict === 'hold') return [];
    this.#isMuting = hasBackground || verdict === 'mute';
    return verdict === 'mute' ? this.#mute(now, mayBeEcho, 0) : this.#held.splice(0);
  }

  /** Returns the held windows and this one, unchanged. */
  bypass(window: VadWindow): VadWindow[] {
    return [...this.#held.splice(0), window];
  }

  get #heldMs(): number {
    return this.#held.reduce((ms, { samples }) => ms + durationMs(samples, LISTENING_RATE), 0);
  }

  #whileVoiced(situation: Situation): Verdict {
    const hasVowels = situation === 'inTurn' && this.#softVowelMs >= VOWELS.ms && this.#heldMs >= ENDING_MS;
    return hasVowels || this.#heldMs + ENDING_MS >= HOLD_MS[situation] ? 'mute' : 'hold';
  }

  #afterVoice(situation: Situation, now: number, agent: AgentSpeech): Verdict {
    if (situation !== 'betweenTurns' || this.#held.length === 1) return 'pass';
    if (this.#unvoicedMs < WORD_ENDS_MS) return 'hold';
    // Turn-taking knows the echo of a reply's first words by when it comes, and would take a late one for the caller.
    return now - this.#heldMs < agent.startedAt + ECHO_DELAY_MS ? 'mute' : 'pass';
  }

  /** Just after the agent's speech, only a sound louder than any during it is surely no echo. */
  #mayBeEcho(db: number, sinceAgentMs: number): boolean {
    if (sinceAgentMs >= ECHO_DELAY_MS) this.#echoPeakDb = -Infinity;
    if (sinceAgentMs < 0) this.#echoPeakDb = Math.max(this.#echoPeakDb, db);
    return db < this.#echoPeakDb + CREST_DB;
  }

  #softBelowDb(hasBackground: boolean): number {
    const callerDb = this.#caller.db ?? -Infinity;
    const backgroundDb = hasBackground ? this.#background.db : undefined;
    if (backgroundDb !== undefined) {
      const { least, most } = SOFT_RANGE_DB;
      return Math.min(callerDb - least, Math.max(callerDb - most, backgroundDb + CREST_DB));
    }
    // In a turn that is spoken more softly than usual, the caller's soft sounds are softer too.
    const isSpeaking = this.#turnPeakDb > callerDb - SOFT_RANGE_DB.least;
    return (isSpeaking ? Math.min(callerDb, this.#turnPeakDb - CREST_DB) : callerDb) - SOFT_DB;
  }

  #hearCaller(db: number, now: number, mayBeEcho: boolean): void {
    this.#loudAt = now;
    this.#turnPeakDb = Math.max(this.#turnPeakDb, db);
    // What gets through of a background voice must not lower the caller's level.
    if (mayBeEcho || this.#turnPeakDb < (this.#caller.db ?? -Infinity) - SOFT_RANGE_DB.least) return;
    this.#hasTwoVoices ||= now < this.#expectedUntil.voice && now - this.#mutedVoiceAt < EXPECTED_MS.voice;
    const followsBackground = this.#caller.add(db);
    if (followsBackground) this.#expectedUntil.voice = now + EXPECTED_MS.voice;
  }

  /** Returns the held windows as silence, except for the last `keptMs`. */
  #mute(now: number, mayBeEcho: boolean, keptMs: number): VadWindow[] {
    const muted: VadWindow[] = [];
    const kind = mayBeEcho ? 'echo' : 'voice';
    while (this.#heldMs > keptMs) {
      for (const { samples, speechProbability } of this.#held.splice(0, 1)) {
        muted.push({ samples: new Int16Array(samples.length), speechProbability: 0 });
        if (speechProbability <= VOICE_ABOVE.goesOn) continue;
        this.#background.add(levelDb(samples));
        this.#mutedVoiceAt = now;
        this.#expectedUntil[kind] = now + EXPECTED_MS[kind];
        if (now < this.#expectedUntil.voice) this.#expectedUntil.voice = now + EXPECTED_MS.voice;
      }
    }
    return muted;
  }

  /** Forgets both levels if the muted voice may be the caller's own, so that whoever speaks next is heard. */
  #endLockout(now: number, agentEndsAt: number): void {
    const silentSince = Math.max(this.#loudAt, agentEndsAt + ECHO_DELAY_MS);
    if (this.#mutedVoiceAt <= silentSince + HOLD_MS.inTurn) return;
    const awaitsAnswer = now - this.#mutedVoiceAt >= AWAITS_ANSWER_MS;
    const voices = this.#hasTwoVoices ? 'twoVoices' : 'oneVoice';
    if (now - silentSince < LOCKOUT_MS[awaitsAnswer ? voices : 'longest']) return;
    this.#caller = new CallerLevel();
    this.#background = new SpeechLevel();
    this.#expectedUntil = { voice: -Infinity, echo: -Infinity };
    this.#mutedVoiceAt = -Infinity;
    this.#isMuting = this.#hasTwoVoices = false;
  }
}

/** The power of the steps between samples over that of the samples: 0.15 for a tone of 1 kHz, and 2 for white noise. */
function trebleOf(samples: Int16Array, db: number): number {
  const steps = samples.reduce((sum, sample, at) => sum + (sample - (samples[at - 1] ?? sample)) ** 2, 0);
  return steps / samples.length / (32_768 ** 2 * 10 ** (db / 10));
}

/** Two seconds of speech, of which a fifth of a second must reach the level. For a single word, a quarter of it must. */
const LEVEL_WINDOWS = 64;
const LEVEL_RANK = 6;

/** The level of a voice's stressed syllables, from its latest windows. */
class SpeechLevel {
  db?: number;
  readonly #latest: number[] = [];

  /** Until a second has been heard, the level may be that of a soft first word. */
  get isSettled(): boolean {
    return this.#latest.length >= LEVEL_WINDOWS / 2;
  }

  add(db: number): void {
    if (this.#latest.push(db) > LEVEL_WINDOWS) this.#latest.shift();
    const sorted = Float32Array.from(this.#latest).sort();
    if (sorted.length >= LEVEL_RANK) this.db = sorted.at(-Math.min(LEVEL_RANK, Math.ceil(sorted.length / 4)));
  }
}

/** A call's first voice was the background if it was below `dbfs`, and a later one is `outdoneByDb` louder. */
const FAINT = { dbfs: -28, outdoneByDb: 14 };
const REMEMBERED_TURNS = 3;

/** The caller's usual level: the lower median of their latest turns, so that one shout does not raise it. */
class CallerLevel {
  #turn = new SpeechLevel();
  #earlier: number[] = [];
  /** The lowest level so far. Undefined once a turn has been loud enough to be surely the caller's. */
  #faintDb?: number = Infinity;

  get db(): number | undefined {
    const levels = this.#earlier.concat(this.#turn.db ?? []);
    return levels.sort((a, b) => a - b)[(levels.length - 1) >> 1];
  }

  /** Returns whether this window has shown the voice so far to be the background, and replaced its level. */
  add(db: number): boolean {
    this.#turn.add(db);
    const turnDb = this.#turn.db;
    if (this.#faintDb === undefined || turnDb === undefined) return false;
    if (this.#turn.isSettled) this.#faintDb = Math.min(this.#faintDb, turnDb);
    if (this.#faintDb > FAINT.dbfs || turnDb < this.#faintDb + FAINT.outdoneByDb) return false;
    this.#earlier = [];
    this.#faintDb = undefined;
    return true;
  }

  endTurn(): void {
    const { db } = this.#turn;
    this.#turn = new SpeechLevel();
    if (db === undefined) return;
    this.#earlier = [...this.#earlier, db].slice(-REMEMBERED_TURNS);
    this.#faintDb &&= db > FAINT.dbfs ? undefined : Math.min(this.#faintDb, db);
  }
}
