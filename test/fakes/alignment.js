// Finds which recording a stream is hearing, and how far into it the stream is, from the loudness of its audio.
import { FRAME_MS, loudness } from './utterances.js';

/** Levels are compared as logarithms, and differences below this one count for little. */
const FLOOR_RMS = 60;
/** The cost of repeating or skipping a frame of the recording, as a jitter buffer does. */
const SLIP_COST = 1.5;
/** A stream belongs to a caller once that caller's recording fits it better than any other by this much. */
const SURE_LEAD = 15;

const compress = (level) => Math.log1p(level / FLOOR_RMS);

export const frameBytesAt = (rate) => (2 * rate * FRAME_MS) / 1000;

/** The loudness of each whole frame. */
export function levelsOf(bytes, rate) {
  const size = frameBytesAt(rate);
  return Array.from({ length: Math.floor(bytes.length / size) }, (_, at) =>
    loudness(bytes.subarray(at * size, (at + 1) * size)),
  );
}

/** Online dynamic time warping against one recording. Costs are relative to that of hearing silence. */
class Warp {
  /** Of the best path so far, and the milliseconds of the recording that it has passed. */
  cost = 0;
  ms = 0;
  #expected;
  #costs;

  constructor(turn) {
    this.turn = turn;
    // The first and last states are the silence before and after the recording.
    this.#expected = Float64Array.from([0, ...turn.utterance.levels, 0], compress);
    // A client may leave out the quiet before the first word.
    const [{ from }] = turn.utterance.words;
    this.#costs = this.#expected.map((_, state) => (state * FRAME_MS <= from ? 0 : Infinity));
  }

  push(level) {
    const heard = compress(level);
    const costs = this.#costs;
    const last = costs.length - 1;
    let best = 0;
    for (let state = last; state > 0; state--) {
      const stay = costs[state] + (state === last ? 0 : SLIP_COST);
      const skip = state > 1 ? costs[state - 2] + SLIP_COST : Infinity;
      costs[state] = Math.min(costs[state - 1], stay, skip) + Math.abs(heard - this.#expected[state]) - heard;
      if (costs[state] < costs[best]) best = state;
    }
    this.cost = costs[best];
    this.ms = best * FRAME_MS;
  }
}

/**
 * Follows one stream. `callers` is a list of `{ turn }`, each with the turn that it began last, whose `utterance` has the
 * `words` and `levels` of its recording. The audio alone decides the position, so it may come late or in bursts.
 */
export class Alignment {
  #callers;
  #own;
  #warps = new Map();

  constructor(callers) {
    this.#callers = callers;
  }

  /** Takes the next frame's level. Gives `{ turn, ms }` once it is sure whose stream this is. */
  push(level) {
    const candidates = (this.#own ? [this.#own] : this.#callers).filter(({ turn }) => turn);
    for (const caller of candidates) {
      if (this.#warps.get(caller)?.turn !== caller.turn) this.#warps.set(caller, new Warp(caller.turn));
      this.#warps.get(caller).push(level);
    }
    if (!this.#own) {
      const costOf = (caller) => this.#warps.get(caller)?.cost ?? 0;
      const [best, second] = candidates.sort((a, b) => costOf(a) - costOf(b));
      if (costOf(second) - costOf(best) >= SURE_LEAD) this.#own = best;
    }
    return this.#warps.get(this.#own);
  }
}
