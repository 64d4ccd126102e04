import { levelDb, LISTENING_RATE, SPEAKING_RATE } from '../../../common/pcm.js';

/** Audio fades in and out over this long wherever it is cut, since a step clicks. */
const FADE_MS = 4;

/** Audio without a break. Its bounds are in samples from the track's time zero. */
interface Run {
  start: number;
  end: number;
}

/** One source's audio on the recording's clock, from when it is placed until it is mixed. Times are in milliseconds. */
abstract class Track {
  /** The run that more audio would continue. */
  protected run?: Run;
  /** In order of time. */
  protected clips: { at: number; samples: Int16Array; run: Run }[] = [];

  constructor(private readonly rate: number) {}

  get isEmpty(): boolean {
    return this.clips.length === 0;
  }

  /** When the audio placed so far ends. */
  get endMs(): number {
    return ((this.run?.end ?? 0) * 1000) / this.rate;
  }

  /** Adds the audio from `fromMs` on to `mix`, and forgets all before the end of `mix`. `isFirst`: `mix` is silent. */
  mixInto(mix: Int16Array, fromMs: number, isFirst = false): void {
    const from = this.position(fromMs);
    const to = from + mix.length;
    const fade = this.position(FADE_MS);
    for (const { at, samples, run } of this.clips) {
      if (at >= to) break;
      const end = Math.min(to, run.end, at + samples.length);
      const start = Math.max(from, at);
      if (isFirst && start < end && start >= run.start + fade && end <= run.end - fade) {
        mix.set(samples.subarray(start - at, end - at), start - from);
        continue;
      }
      for (let index = start; index < end; index++) {
        const edge = Math.min(index - run.start, run.end - 1 - index);
        const sample = samples[index - at] ?? 0;
        const sum = (mix[index - from] ?? 0) + (edge < fade ? (sample * edge) / fade : sample);
        mix[index - from] = Math.max(-32_768, Math.min(32_767, sum));
      }
    }
    this.#forget(to);
  }

  forgetBefore(ms: number): void {
    this.#forget(this.position(ms));
  }

  protected position(ms: number): number {
    return Math.round((ms * this.rate) / 1000);
  }

  /** Continues the audio before it, or starts a new run at `startMs`. It keeps `samples`. */
  protected place(samples: Int16Array, startMs?: number): void {
    if (startMs !== undefined || !this.run) {
      const start = Math.max(this.position(startMs ?? 0), this.run?.end ?? 0);
      this.run = { start, end: start };
    }
    this.clips.push({ at: this.run.end, samples, run: this.run });
    this.run.end += samples.length;
  }

  /** Moves the audio from `fromMs` on, where a run starts, to `ms` earlier. */
  protected moveBack(fromMs: number, ms: number): void {
    const [from, by] = [this.position(fromMs), this.position(ms)];
    const moved = this.clips.filter(({ at }) => at >= from);
    for (const clip of moved) clip.at -= by;
    for (const run of new Set(moved.map(({ run }) => run))) {
      run.start -= by;
      run.end -= by;
    }
  }

  #forget(before: number): void {
    const kept = this.clips.findIndex(({ at, samples }) => at + samples.length > before);
    this.clips.splice(0, kept < 0 ? this.clips.length : kept);
  }
}

/** The agent's voice, which is written ahead of its playback. */
export class AgentTrack extends Track {
  constructor() {
    super(SPEAKING_RATE);
  }

  /** It plays after what was written before it, or at once if that is over. */
  write(samples: Int16Array, nowMs: number): void {
    this.place(samples.slice(), this.endMs > nowMs ? undefined : nowMs);
  }

  /** Drops what has not played yet. */
  clear(nowMs: number): void {
    const now = Math.floor((nowMs * SPEAKING_RATE) / 1000);
    if (this.run) this.run.end = Math.min(this.run.end, now);
    this.clips = this.clips.filter(({ at }) => at < now);
  }
}

/** A chunk was spoken before it came, and is placed up to this much earlier. */
const BACKDATE_MS = 200;
/** A chunk that is later than this follows a gap. Within speech, more is put down to jitter. */
const LATE_MS = { pause: 100, speech: 400 };
/** After this long, the audio for a moment can no longer change. */
export const SETTLED_MS = BACKDATE_MS + LATE_MS.speech + 100;
/** A track that runs further ahead of the clock than this catches up in its pauses. */
const AHEAD_MS = 100;
/** Audio that runs this far ahead of the clock was spoken earlier, and sent as a burst. No stream's chunks are longer. */
const BURST_MS = 1000;
/** Twice the longest clip that a client may send at once. Audio further ahead is dropped. */
const MAX_AHEAD_MS = 120_000;
/** Quiet is a pause once it has lasted this long. */
const PAUSE_MS = 300;
const SLICE_SAMPLES = LISTENING_RATE / 25;
/** A slice is quiet within `margin` of the noise floor, which rises slowly, and between the two bounds. */
const QUIET_DB = { margin: 6, lowest: -55, highest: -35, risePerSecond: 1 };

const msOf = (samples: number) => (samples * 1000) / LISTENING_RATE;

/** The audio since the last gap. */
interface Stretch {
  startMs: number;
  /** When the audio before the gap ends. */
  earliestMs: number;
  /** When it began to arrive, or was last moved. */
  placedAtMs: number;
  isBurst: boolean;
}

/**
 * One person's microphone. Chunks are joined end to end, so jitter leaves no trace. A burst is moved back into the gap
 * before it. Where that is too short, or the sender's clock drifts, the track is brought back to the clock only by making
 * its pauses shorter or longer.
 */
export class CallerTrack extends Track {
  #stretch?: Stretch;
  #arrivedAtMs = 0;
  #floorDb = 0;
  #quietMs = 0;
  /** The audio just before was left out. */
  #isCut = false;

  constructor() {
    super(LISTENING_RATE);
  }

  /** The end of the audio that will not be moved any more. */
  fixedUntilMs(nowMs: number): number {
    const stretch = this.#stretch;
    return stretch && nowMs - stretch.placedAtMs < SETTLED_MS ? stretch.earliestMs : this.endMs;
  }

  /** A burst is not moved to before `mixedMs`. */
  push(samples: Int16Array, nowMs: number, mixedMs = nowMs): void {
    const spokenAtMs = nowMs - Math.min(msOf(samples.length), BACKDATE_MS);
    const lateMs = spokenAtMs - this.endMs;
    const allowedMs = this.#quietMs >= PAUSE_MS ? LATE_MS.pause : LATE_MS.speech;
    let startMs = !this.run || lateMs > allowedMs ? spokenAtMs : undefined;
    // No more is left out than the time that has passed, so a clip that comes all at once keeps its pauses.
    let spareMs = Math.min(-lateMs - AHEAD_MS, nowMs - this.#arrivedAtMs);
    this.#arrivedAtMs = nowMs;
    if (startMs !== undefined) {
      const earliestMs = this.endMs;
      this.#stretch = {
        startMs: Math.max(startMs, earliestMs),
        earliestMs,
        placedAtMs: nowMs,
        isBurst: false,
      };
    }

    for (let at = 0; at < samples.length; at += SLICE_SAMPLES) {
      const slice = samples.slice(at, at + SLICE_SAMPLES);
      const ms = msOf(slice.length);
      this.#quietMs = this.#isQuiet(slice) ? this.#quietMs + ms : 0;
      const isSpare = this.#quietMs > PAUSE_MS && spareMs >= ms / 2;
      if (isSpare || this.endMs > nowMs + MAX_AHEAD_MS) {
        spareMs -= ms;
        this.#isCut = true;
        continue;
      }
      this.place(slice, startMs ?? (this.#isCut ? this.endMs : undefined));
      startMs = undefined;
      this.#isCut = false;
    }
    if (this.#stretch) this.#backdate(this.#stretch, nowMs, mixedMs);
  }

  /** Moves a burst so that it ends now, or as near to that as there is room for. */
  #backdate(stretch: Stretch, nowMs: number, mixedMs: number): void {
    const aheadMs = this.endMs - nowMs;
    stretch.isBurst ||= aheadMs > BURST_MS;
    const ms = Math.floor(Math.min(aheadMs, stretch.startMs - Math.max(stretch.earliestMs, mixedMs)));
    if (!stretch.isBurst || aheadMs <= AHEAD_MS || ms <= 0) return;
    this.moveBack(stretch.startMs, ms);
    stretch.startMs -= ms;
    stretch.placedAtMs = nowMs;
  }

  #isQuiet(slice: Int16Array): boolean {
    const { margin, lowest, highest, risePerSecond } = QUIET_DB;
    const level = levelDb(slice);
    this.#floorDb = Math.min(level, this.#floorDb + (risePerSecond * msOf(slice.length)) / 1000);
    return level < Math.max(lowest, Math.min(highest, this.#floorDb + margin));
  }
}
