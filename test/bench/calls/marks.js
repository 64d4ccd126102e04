// Each answer is spoken as a tone of its own pitch, by which a caller tells it from any other sound.
import { SPEAKING_RATE } from '../../../dist/common/pcm.js';

const STEP_HERTZ = 100;
/** For speech that is no answer, such as a filler. */
export const OTHER_PITCH = 400;
const LOWEST_PITCH = 600;
const PITCHES_A_TURN = 10;
/** A call uses a pitch again after this many turns. */
const TURNS_APART = 3;

/** Milliseconds on a clock that all of the machine's processes share. */
export const now = () => Number(process.hrtime.bigint()) / 1e6;

/** The pitches for the answers to a call's nth turn. */
export const pitchesOf = (nth) =>
  Array.from(
    { length: PITCHES_A_TURN },
    (_, at) => LOWEST_PITCH + STEP_HERTZ * (at * TURNS_APART + (nth % TURNS_APART)),
  );

export function tone(pitch, ms) {
  const period = SPEAKING_RATE / STEP_HERTZ;
  const samples = new Int16Array((ms * SPEAKING_RATE) / 1000);
  for (let at = 0; at < period; at++)
    samples[at] = 12_000 * Math.sin((2 * Math.PI * pitch * at) / SPEAKING_RATE);
  for (let filled = period; filled < samples.length; filled *= 2) samples.copyWithin(filled, 0, filled);
  return samples;
}

/** From the spacing of a frame's upward zero crossings. */
export function pitchOf(samples, rate) {
  const crossings = [];
  for (let at = 1; at < samples.length; at++)
    if (samples[at - 1] < 0 && samples[at] >= 0)
      crossings.push(at - samples[at] / (samples[at] - samples[at - 1]));
  const hertz = (rate * (crossings.length - 1)) / (crossings.at(-1) - crossings[0]);
  return STEP_HERTZ * Math.round(hertz / STEP_HERTZ);
}
