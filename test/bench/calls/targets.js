/** A turn is "as quick" if it is within the noise between two runs. */
const AS_QUICK = 1.05;
/** A few turns are "as usual" within this. */
const AS_USUAL = 1.15;

/** A base whose turns failed proves nothing. */
function ratio(value, base) {
  if (value === undefined || base === undefined) return undefined;
  return Number.isFinite(base) ? value / base : NaN;
}

/** Ava's figure over the tuned peer's. A mean leaves out failed turns, so any failure of Ava's misses its target. */
const toTuned = ({ ava, tuned } = {}, field) =>
  ratio(field === 'mean' && ava?.failed ? Infinity : ava?.[field], tuned?.[field]);

/** Ava's figure over the lowest of any peer's. */
function toLowest({ ava, ...peers } = {}, field) {
  const figures = Object.values(peers).map((peer) => peer[field]);
  return ratio(ava?.[field], figures.length > 0 ? Math.min(...figures) : undefined);
}

/** The targets that the results bear on. Each ratio is between figures of one case, and so of one run. */
export function checkTargets({
  quick,
  slow,
  azure,
  sarvam,
  cutoffs,
  hung,
  tool,
  records,
  greeting,
  joins,
  sixteen,
  text,
  long,
}) {
  const hangs = Object.entries(hung ?? {}).flatMap(([stage, { first, laterTurns, laterCallers, usual }]) => [
    [`Hung ${stage}: first answer, in seconds`, 2, first / 1000],
    [`Hung ${stage}: later turns ÷ usual`, AS_USUAL, ratio(laterTurns, usual)],
    [`Hung ${stage}: later callers ÷ usual`, AS_USUAL, ratio(laterCallers, usual)],
  ]);
  return [
    ['Quick model: median ÷ the tuned peer', 0.85, toTuned(quick, 'median')],
    ['Quick model: mean ÷ the tuned peer', 0.95, toTuned(quick, 'mean')],
    ['Slow model: median ÷ the tuned peer', 0.95, toTuned(slow, 'median')],
    ['Slow model: p90 ÷ the tuned peer', 0.85, toTuned(slow, 'p90')],
    ['Slow model: model requests a turn', 1.7, slow?.ava?.requests],
    ["Azure's delay: median ÷ the tuned peer", 0.65, toTuned(azure, 'median')],
    ["Sarvam's delay: median ÷ the tuned peer", 0.65, toTuned(sarvam, 'median')],
    ['Callers cut off ÷ the tuned peer', 1, toTuned(cutoffs, 'cutOff')],
    ...hangs,
    ['Slow tool: median until something is said, in seconds', 1, ratio(tool?.ava.firstSound, 1000)],
    ['CPU a call ÷ the tuned peer', 0.4, toTuned(quick, 'cpu')],
    ['Idle memory ÷ the tuned peer', 1, toTuned(quick, 'idle')],
    ['CPU a call ÷ the cheapest peer', 0.4, toLowest(quick, 'cpu')],
    ['Idle memory ÷ the smallest peer', 1, toLowest(quick, 'idle')],
    ['Memory a call ÷ the smallest peer', 0.25, toLowest(quick, 'memory')],
    ['CPU a call with records and recording ÷ without', 1.1, ratio(records?.with.cpu, records?.without.cpu)],
    ['Median wait with them ÷ without', AS_QUICK, ratio(records?.with.median, records?.without.median)],
    [
      'Cached greeting, the slowest way in, in seconds',
      0.15,
      greeting && Math.max(...Object.values(greeting).map(({ median }) => median / 1000)),
    ],
    ['Barge-in to silence ÷ the tuned peer', 1, toTuned(quick, 'bargeIn')],
    ['Slowest of eight joins ÷ the tuned peer', 0.2, toTuned(joins, 'slowest')],
    ['p95 of 16 calls ÷ that of one', 1.15, ratio(sixteen?.many.p95, sixteen?.one.p95)],
    ['Text sessions opened ÷ those always answered', 1, ratio(text?.ava.sessions, text?.ava.answered)],
    ['Turn 500 ÷ turn 5', AS_QUICK, ratio(long?.ava.late, long?.ava.early)],
  ]
    .filter(([, , measured]) => measured !== undefined)
    .map(([title, most, measured]) => ({ title, most, measured, met: measured <= most }));
}
