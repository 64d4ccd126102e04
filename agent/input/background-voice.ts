import { durationMs, levelDb, LISTENING_RATE } from '../../common/pcm.js';
import type { OwnVoice } from '../output/speech-output.js';
import { ECHO_DELAY_MS } from './pending-utterance.js';
import { SOFT_DB, VOICE_ABOVE } from './voice-activity.js';

export interface VadWindow {
  samples: Int16Array;
  speechProbability: number;
  levelDb: number;
}

/** A known background voice sets the limit instead, at least `least` below the caller, and at first at most `most`. */
const SOFT_RANGE_DB = { least: 12, most: 18 };
/** How far the loud syllables of a voice commonly rise above its level. */
const CREST_DB = 4;
/**
 * The decibels above the limit, summed over consecutive windows, that show the caller to be speaking. One window at the
 * caller's level is enough, and a background voice's loudest syllable is not.
 */
const CALLER_EVIDENCE_DB = 12;
/**
 * Only a voice below `dbfs` becomes background, so a shout does not mute ordinary speech. One that was going on does so once
 * another is `outdoneByDb` louder.
 */
const FAINT = { dbfs: -26, outdoneByDb: 14 };

/** The caller's soft word endings pass at once for this long. */
const ENDING_MS = 96;
/** A soft voice is held this long before it is muted. Within a caller's own sentences, soft stretches last up to 400 ms. */
const HOLD_MS = { withBackground: 224, without: 480 };
/**
 * This much of soft vowels ends the hold early, since a caller's own soft sounds are mostly consonants and fading ends.
 * Such a vowel is `softerDb` below the limit, stands out from the room's noise, and has little power in the treble.
 */
const VOWELS = { ms: 192, softerDb: { least: 2, most: 16 }, aboveNoiseDb: 10, trebleBelow: 0.5 };
/** The room's noise is measured within the turn and apart from silence, since many microphones cut it between turns. */
const NOISE_RISE_DB_PER_MS = 0.005;
const SILENCE_DBFS = -80;
const MUTED_DB = levelDb(new Int16Array(1));
/** Between turns, this much muted audio is held, since it may be the soft onset of the caller's first word. */
const ONSET_MS = 96;

/** A voice that starts after this long a pause begins a new turn, at whatever level. */
const NEW_TURN_AFTER_MS = 700;
/**
 * A background voice is forgotten at a pause of `pauseMs`, once neither the caller nor the agent has spoken for `aloneMs`.
 * The longer it is the only voice, the likelier it is the caller's own.
 */
const FORGOTTEN = [
  { aloneMs: -Infinity, pauseMs: 2000 },
  { aloneMs: 3000, pauseMs: 1000 },
  { aloneMs: 10_000, pauseMs: 0 },
];

/**
 * Mutes a second voice that is far softer than the caller's, such as a television or someone across the room. It does no I/O.
 *
 * A voice is background only if it runs on from a much louder one, or was going on when that began. No level is kept from
 * one turn to the next without a background voice, so a caller alone may change theirs freely.
 *
 * The start of such a voice cannot be told from the caller's own soft sounds, so those windows are held. They come out
 * unchanged as soon as the voice grows loud or stops, which is the first moment that turn-taking could act on. If it goes
 * on softly they come out as silence, so the pause still counts from the caller's last word. Every window comes out once
 * and in order, which keeps the audio clock.
 */
export class BackgroundVoiceGate {
  #turn = new SpeechLevel(TURN_WINDOWS);
  /** `callerDb` is the caller's highest level beside it, which what gets through of the background cannot lower. */
  #background?: { level: SpeechLevel; callerDb: number };
  readonly #held: VadWindow[] = [];
  #isMuting = false;
  #evidenceDb = 0;
  /** Audio since the caller's last loud sound, and since the VAD last found a voice. */
  #softMs = Infinity;
  #unvoicedMs = Infinity;
  #softVowelMs = 0;
  #noiseDb = Infinity;
  /** The loudest window during the agent's latest speech. */
  #echoPeakDb = -Infinity;
  /** These are on the wall clock, since a room or a push-to-talk client sends no audio during silence. */
  #loudAt = -Infinity;
  #voiceAt = -Infinity;

  /** Returns the windows that are ready. `agent` is the agent's latest speech, on the clock of `now`. */
  push(window: VadWindow, now: number, agent?: Pick<OwnVoice, 'endsAt'>): VadWindow[] {
    const agentEndsAt = agent?.endsAt ?? -Infinity;
    const ms = durationMs(window.samples, LISTENING_RATE);
    const db = window.levelDb;
    const isVoice = window.speechProbability > VOICE_ABOVE[this.#unvoicedMs > 0 ? 'starts' : 'goesOn'];
    const mayBeEcho = this.#mayBeEcho(db, now - agentEndsAt);
    this.#forget(now, agentEndsAt);
    if (db > SILENCE_DBFS) this.#noiseDb = Math.min(db, this.#noiseDb + ms * NOISE_RISE_DB_PER_MS);
    if (isVoice) this.#voiceAt = now;
    this.#unvoicedMs = isVoice ? 0 : this.#unvoicedMs + ms;
    this.#softMs += ms;
    this.#held.push(window);

    const aboveDb = Math.max(db, SILENCE_DBFS) - this.#softBelowDb;
    this.#evidenceDb = Math.min(CALLER_EVIDENCE_DB, Math.max(0, this.#evidenceDb + aboveDb));
    if (aboveDb > 0 && (!this.#background || this.#evidenceDb === CALLER_EVIDENCE_DB)) {
      this.#isMuting = false;
      this.#softMs = this.#softVowelMs = 0;
      if (isVoice) this.#loudAt = now;
      if (isVoice && !mayBeEcho) this.#hearCaller(db);
      return this.#held.splice(0);
    }
    if (this.#isMuting) {
      if (this.#evidenceDb > 0 && this.#heldMs < HOLD_MS.withBackground) return [];
      return this.#mute(this.#softMs < NEW_TURN_AFTER_MS ? 0 : ONSET_MS);
    }

    const isInRange = -aboveDb > VOWELS.softerDb.least && -aboveDb < VOWELS.softerDb.most;
    const standsOut = db > this.#noiseDb + VOWELS.aboveNoiseDb;
    if (isInRange && standsOut && trebleOf(window.samples, db) < VOWELS.trebleBelow) this.#softVowelMs += ms;
    if (this.#softMs <= ENDING_MS) return this.#held.splice(0);
    if (!isVoice) {
      this.#isMuting = this.#background !== undefined;
      return this.#held.splice(0);
    }
    const hasVowels = this.#softVowelMs >= VOWELS.ms && this.#heldMs >= ENDING_MS;
    const holdMs = HOLD_MS[this.#background ? 'withBackground' : 'without'];
    if (!hasVowels && this.#heldMs + ENDING_MS < holdMs) return [];
    this.#isMuting = true;
    this.#expectBackground();
    return this.#mute(0);
  }

  /** Returns the held windows and this one, unchanged. */
  bypass(window: VadWindow): VadWindow[] {
    return [...this.#held.splice(0), window];
  }

  get #heldMs(): number {
    return this.#held.reduce((ms, { samples }) => ms + durationMs(samples, LISTENING_RATE), 0);
  }

  get #softBelowDb(): number {
    if (!this.#background)
      return this.#turn.isSettled ? Math.min(this.#turn.db - SOFT_DB, FAINT.dbfs) : -Infinity;
    const { level, callerDb } = this.#background;
    const lowestDb = level.isSettled ? -Infinity : callerDb - SOFT_RANGE_DB.most;
    return Math.min(callerDb - SOFT_RANGE_DB.least, Math.max(lowestDb, level.db + CREST_DB));
  }

  /** Just after the agent's speech, only a sound louder than any during it is surely no echo. */
  #mayBeEcho(db: number, sinceAgentMs: number): boolean {
    if (sinceAgentMs >= ECHO_DELAY_MS) this.#echoPeakDb = -Infinity;
    if (sinceAgentMs < 0) this.#echoPeakDb = Math.max(this.#echoPeakDb, db);
    return db < this.#echoPeakDb + CREST_DB;
  }

  /** Forgets the levels once they say nothing about whoever speaks next. */
  #forget(now: number, agentEndsAt: number): void {
    const pausedMs = Math.max(this.#unvoicedMs, now - this.#voiceAt);
    const aloneForMs = now - Math.max(this.#loudAt, agentEndsAt);
    const isOver = this.#background
      ? FORGOTTEN.some(({ aloneMs, pauseMs }) => aloneForMs >= aloneMs && pausedMs >= pauseMs)
      : pausedMs >= NEW_TURN_AFTER_MS || (now < agentEndsAt && this.#held.length === 0);
    if (!isOver) return;
    this.#turn = new SpeechLevel(TURN_WINDOWS);
    this.#background = undefined;
    this.#isMuting = false;
    this.#noiseDb = Infinity;
  }

  #hearCaller(db: number): void {
    const turn = this.#turn;
    turn.add(db);
    if (turn.lowestDb < FAINT.dbfs && turn.db > turn.lowestDb + FAINT.outdoneByDb) this.#expectBackground();
    if (this.#background) this.#background.callerDb = Math.max(this.#background.callerDb, turn.db);
  }

  #expectBackground(): void {
    this.#background ??= { level: new SpeechLevel(BACKGROUND_WINDOWS), callerDb: this.#turn.db };
  }

  /** Returns the held windows as silence, except for the last `keptMs`. */
  #mute(keptMs: number): VadWindow[] {
    const muted: VadWindow[] = [];
    while (this.#heldMs > keptMs) {
      for (const { samples, speechProbability, levelDb: db } of this.#held.splice(0, 1)) {
        muted.push({ samples: new Int16Array(samples.length), speechProbability: 0, levelDb: MUTED_DB });
        if (speechProbability > VOICE_ABOVE.goesOn) this.#background?.level.add(db);
      }
    }
    return muted;
  }
}

/** The power of the steps between samples over that of the samples: 0.15 for a tone of 1 kHz, and 2 for white noise. */
function trebleOf(samples: Int16Array, db: number): number {
  const steps = samples.reduce((sum, sample, at) => sum + (sample - (samples[at - 1] ?? sample)) ** 2, 0);
  return steps / samples.length / (32_768 ** 2 * 10 ** (db / 10));
}

/** A level is that of the latest 1.5 s of a turn, or 8 s of a background voice. A fifth of a second must reach it. */
const TURN_WINDOWS = 48;
const BACKGROUND_WINDOWS = 256;
const LEVEL_RANK = 6;
const SETTLED_WINDOWS = 24;

/** The level of a voice's stressed syllables, from its latest windows. */
class SpeechLevel {
  db = -Infinity;
  /** The lowest that it has been since it settled. */
  lowestDb = Infinity;
  readonly #latest: number[] = [];
  readonly #windows: number;

  constructor(windows: number) {
    this.#windows = windows;
  }

  /** Until then, the level may be that of one soft or shouted word. */
  get isSettled(): boolean {
    return this.#latest.length >= SETTLED_WINDOWS;
  }

  add(db: number): void {
    if (this.#latest.push(db) > this.#windows) this.#latest.shift();
    this.db = Float32Array.from(this.#latest).sort().at(-LEVEL_RANK) ?? -Infinity;
    if (this.isSettled) this.lowestDb = Math.min(this.lowestDb, this.db);
  }
}
