// Counts false cut-offs against the wait at true ends, on recorded speech. The method is in docs/turn-taking.md.
import { parseArgs } from 'node:util';
import { mean, percentile } from './calls/statistics.js';
import { loadModels } from './turns/models.js';
import { loadRecordings, missingPackages } from './turns/recordings.js';
import { analyse, ava, silenceTimer, WINDOW_MS } from './turns/replay.js';
import { pausedTrials, wholeTrial } from './turns/trials.js';

const PARTS = ['tuning', 'held out', 'other speakers', 'more speakers'];
const SHOWN_WAITS_MS = [192, 320, 512, 704, 896, 1088];
const TRIED_WAITS_MS = Array.from({ length: 60 }, (_, at) => (at + 1) * WINDOW_MS);
/** A turn that ends before the resumed voice is noticed is cut off too. Any later, it could be the true end. */
const ONSET_GRACE_MS = 200;
/** The aligner's word boundaries are out by about this much. */
const ALIGNMENT_MS = 40;

const { values: options } = parseArgs({ options: { cache: { type: 'string' }, part: { type: 'string' } } });
if (options.part !== undefined && !PARTS.includes(options.part)) {
  console.error(`--part must be one of: ${PARTS.join(', ')}`);
  process.exit(1);
}
if (missingPackages().length > 0) {
  console.error(`This benchmark needs: sudo apt-get install ${missingPackages().join(' ')}`);
  process.exit(1);
}

const waitAfter = ({ quietAt }, ends) => (ends.find((at) => at >= quietAt) ?? Infinity) - quietAt;

async function score({ wholes, paused }, detector) {
  const waits = [];
  let split = 0;
  for (const trial of wholes) {
    const ends = await detector(trial);
    waits.push(waitAfter(trial, ends));
    if (ends[0] < trial.quietAt) split++;
  }
  let cutOffs = 0;
  for (const trial of paused)
    if (waitAfter(trial, await detector(trial)) < trial.gaps.at(-1).ms + ONSET_GRACE_MS) cutOffs++;
  return {
    'cut-offs': cutOffs,
    '%': Math.round((100 * cutOffs) / paused.length),
    median: percentile(waits, 0.5),
    mean: Math.round(mean(waits)),
    p90: percentile(waits, 0.9),
    'split unpaused': split,
  };
}

async function earlyFinalizes(wholes, predict) {
  const counts = { between: 0, within: 0 };
  for (const trial of wholes) {
    function onFinalize(at) {
      const gap = trial.gaps.find(
        ({ from, ms }) => at > from - ALIGNMENT_MS && at < from + ms + ALIGNMENT_MS,
      );
      if (gap?.ms !== Infinity) counts[gap ? 'between' : 'within']++;
    }
    await ava(trial, { predict, onFinalize });
  }
  return counts;
}

async function report(part, recordings, models) {
  const trials = { wholes: [], paused: [] };
  for (const recording of recordings) {
    trials.wholes.push(await analyse(wholeTrial(recording), models));
    for (const trial of pausedTrials(recording)) trials.paused.push(await analyse(trial, models));
  }
  const { predict } = models;
  const rows = {
    Ava: await score(trials, (trial) => ava(trial, { predict })),
    'without the model': await score(trials, (trial) => ava(trial, {})),
    'without the words': await score(trials, (trial) => ava(trial, { predict, words: false })),
  };
  const timers = new Map();
  for (const ms of TRIED_WAITS_MS) timers.set(ms, await score(trials, (trial) => silenceTimer(trial, ms)));
  // Rounded in the timer's favour.
  for (const measure of ['median', 'mean']) {
    const ms = TRIED_WAITS_MS.findLast((tried) => timers.get(tried)[measure] < rows.Ava[measure]) + WINDOW_MS;
    rows[`timer, same ${measure} (${ms} ms)`] = timers.get(ms);
  }
  for (const ms of SHOWN_WAITS_MS) rows[`timer, ${ms} ms`] = timers.get(ms);

  console.log(
    `\n${part}: ${trials.wholes.length} sentences, ${trials.paused.length} pauses. Waits are in ms.`,
  );
  console.table(rows);
  const early = await earlyFinalizes(trials.wholes, predict);
  console.log(
    `Finalized before a sentence's end: ${early.between} times between words, ${early.within} within one.`,
  );
}

const models = await loadModels(options.cache);
try {
  console.log('Aligning, transcribing and judging. This takes a few minutes…');
  const { recordings, unaligned } = await loadRecordings(models);
  console.log(`${recordings.length} sentences; ${unaligned} more could not be aligned.`);
  for (const part of options.part ? [options.part] : PARTS) {
    await report(
      part,
      recordings.filter((recording) => recording.part === part),
      models,
    );
  }
} finally {
  await models.close();
}
process.exit();
