// What the callers say: recorded sentences, chosen by a fixed rule and brought to one level.
import { createHash } from 'node:crypto';
import { readFileSync, writeFileSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { deserialize, serialize } from 'node:v8';
import { cacheDir, cacheSettings, createOnce } from '../../../dist/common/cache.js';
import { joinSamples, LISTENING_RATE, toBytes } from '../../../dist/common/pcm.js';
import { levelsOf } from '../../fakes/alignment.js';
import { FRAME_MS } from '../../fakes/utterances.js';
import { loadRecordings, missingPackages } from '../turns/recordings.js';
import { pausedTrials, samplesIn, wholeTrial } from '../turns/trials.js';
import { mean, shuffled } from './statistics.js';

/** `tuning` and `held out` are one speaker's prompts. No other speaker is tuned to. */
export const PARTS = ['tuning', 'held out', 'other speakers'];

const UTTERANCES = 72;
const WARM_UPS = 16;
/** Prompts up to this long are preferred, to fit more turns into a run. */
const SHORT_MS = 3000;
/** 26 dB below full scale, the usual level of speech in telephony tests. */
const SPEECH_RMS = 1642;
/** A word has ended once it is 30 dB below that level, or down to twice the room tone. */
const AUDIBLE_RMS = SPEECH_RMS / 10 ** 1.5;
/** The most by which a word's end is corrected. */
const MISPLACED_MS = 150;
const LEAD_MS = 100;
const TAIL_MS = 1000;
/** A paused trial's own audio is used for this long after its pause, since it has the fade. */
const FADED_MS = 20;

/** The aligned recordings. Aligning takes a minute or two, so they are kept in the user's cache folder. */
export async function cachedRecordings() {
  const source = readFileSync(new URL('../turns/recordings.js', import.meta.url));
  const version = createHash('sha256').update(source).digest('hex').slice(0, 12);
  const path = join(cacheDir(cacheSettings.parse(process.env)), 'bench', `recordings-${version}`);
  await createOnce(path, async (partial) => writeFileSync(partial, serialize(await alignRecordings())));
  return deserialize(readFileSync(path));
}

async function alignRecordings() {
  if (missingPackages().length > 0) {
    console.error(`This benchmark needs: sudo apt-get install ${missingPackages().join(' ')}`);
    process.exit(1);
  }
  console.error('Aligning the recordings, once. This takes a minute or two…');
  const { loadModels } = await import('../turns/models.js');
  const models = await loadModels();
  const { recordings } = await loadRecordings(models).finally(() => models.close());
  return recordings;
}

function levelled(recording) {
  const offset = mean(recording.samples);
  const levels = levelsOf(toBytes(recording.samples), LISTENING_RATE);
  const spoken = recording.words.flatMap(({ from, to }) => levels.slice(from / FRAME_MS, to / FRAME_MS));
  const gain = SPEECH_RMS / Math.sqrt(mean(spoken.map((level) => level ** 2)));
  const scale = (sample) => Math.max(-32_768, Math.min(32_767, (sample - offset) * gain));
  return { ...recording, samples: recording.samples.map(scale) };
}

const shifted = (words, ms) => words.map(({ word, from, to }) => ({ word, from: from + ms, to: to + ms }));

/** The sentence over its own room tone. */
function asSpoken(recording) {
  const { samples, quietAt } = wholeTrial(recording);
  return { samples, words: shifted(recording.words, quietAt - recording.words.at(-1).to) };
}

/** The first of the turn-taking benchmark's trials for this sentence, played on to the sentence's end. */
function withPause(recording) {
  const { samples, words } = asSpoken(recording);
  const [trial] = pausedTrials(recording);
  const next = words.findIndex(({ to }) => to > trial.quietAt);
  const resumesAt = trial.quietAt + trial.gaps.at(-1).ms;
  return {
    samples: joinSamples([
      trial.samples.subarray(0, samplesIn(resumesAt + FADED_MS)),
      samples.subarray(samplesIn(words[next].from + FADED_MS)),
    ]),
    words: [...words.slice(0, next), ...shifted(words.slice(next), resumesAt - words[next].from)],
  };
}

/** The aligner can misplace the end of a word before a pause, and every wait is timed from there. */
function endingAtLastSound(words, levels) {
  const audible = Math.max(AUDIBLE_RMS, 2 * mean(levels.slice(-TAIL_MS / 2 / FRAME_MS)));
  const isAudibleAt = (ms) => levels[Math.floor(ms / FRAME_MS)] > audible;
  return words.map(({ word, from, to }, at) => {
    const next = words[at + 1]?.from ?? Infinity;
    let end = to;
    while (end < Math.min(next, to + MISPLACED_MS) && isAudibleAt(end)) end += FRAME_MS;
    while (next > to && end > Math.max(from + FRAME_MS, to - MISPLACED_MS) && !isAudibleAt(end - FRAME_MS))
      end -= FRAME_MS;
    // It also counts the silence before a stop consonant, and short pauses, as part of a word.
    const frames = Array.from({ length: (end - from) / FRAME_MS }, (_, frame) =>
      isAudibleAt(from + frame * FRAME_MS),
    );
    const [silentStartMs, silentEndMs] = [frames, frames.toReversed()].map(
      (run) => FRAME_MS * Math.max(0, run.indexOf(true)),
    );
    return { word, from, to: end, silentStartMs, silentEndMs };
  });
}

/** `{ id, part, samples, levels, words }`, with `LEAD_MS` before the first word and about `TAIL_MS` after the last. */
function toUtterance(recording, arrange = asSpoken) {
  const track = arrange(levelled(recording));
  const start = track.words[0].from - LEAD_MS;
  const length = 2 * FRAME_MS * Math.floor((track.words.at(-1).to + TAIL_MS - start) / (2 * FRAME_MS));
  const samples = track.samples.slice(samplesIn(start), samplesIn(start + length));
  const levels = levelsOf(toBytes(samples), LISTENING_RATE);
  const words = endingAtLastSound(shifted(track.words, -start), levels);
  const id = join(basename(dirname(recording.path)), basename(recording.path));
  return { id, part: recording.part, samples, levels, words };
}

export const isShort = ({ words }) => words.at(-1).to - words[0].from <= SHORT_MS;

/** Merges lists so that every beginning of the result has them in proportion. */
const interleaved = (lists) =>
  lists
    .flatMap((list) => list.map((item, at) => ({ item, place: (at + 0.5) / list.length })))
    .sort((a, b) => a.place - b.place)
    .map(({ item }) => item);

/**
 * Every sentence of the other speakers, and enough prompts to make `UTTERANCES`, half of them held out. The order is
 * that of a hash of their names. With `only`, all come from that part.
 */
export function chooseSpeech(recordings, only) {
  const ordered = shuffled(recordings, ({ path }) => basename(path));
  const [tuning, heldOut] = ['tuning', 'held out'].map((name) => ordered.filter(({ part }) => part === name));
  const others = ordered
    .filter(({ part }) => part.endsWith('speakers'))
    .map((recording) => ({ ...recording, part: 'other speakers' }));
  const short = (prompts) => prompts.filter(isShort);
  const warmUps = short(tuning).slice(-WARM_UPS);
  const part = [tuning, heldOut, others][PARTS.indexOf(only)];
  const half = (UTTERANCES - others.length) / 2;
  const prompts = [short(heldOut).slice(0, Math.ceil(half)), short(tuning).slice(0, Math.floor(half))];
  const whole = part ?? interleaved([others, ...prompts]);
  return {
    warmUps: warmUps.map((recording) => toUtterance(recording)),
    whole: whole.slice(0, UTTERANCES).map((recording) => toUtterance(recording)),
    paused: (part ?? heldOut)
      .toSorted((a, b) => isShort(b) - isShort(a))
      .slice(0, UTTERANCES)
      .map((recording) => toUtterance(recording, withPause)),
  };
}
