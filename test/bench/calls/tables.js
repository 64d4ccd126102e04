// The results as Markdown, for the terminal and the docs alike.
import { PARTS } from './speech.js';
import { SYSTEMS } from './systems.js';
import { checkTargets } from './targets.js';

const unit =
  (name, digits = 0) =>
  (value) => {
    if (value === undefined) return '–';
    if (!Number.isFinite(value)) return 'failed';
    return (
      value.toLocaleString('en', { minimumFractionDigits: digits, maximumFractionDigits: digits }) + name
    );
  };
export const ms = unit(' ms');
export const share = unit('%');
const percent = unit('%', 1);
const mb = unit(' MB');
const whole = unit('');
const ratio = unit('', 2);

const TALKS = {
  quick: 'Quick model',
  slow: 'Slow model',
  azure: "Azure's delay",
  sarvam: "Sarvam's delay",
  cutoffs: 'With a pause',
};
const WAYS = { webrtc: 'WebRTC', mic_audio: '`mic_audio`', rtvi: 'RTVI, WebSocket', room: 'LiveKit room' };

/** Each column has a function of one row's result. */
const WAITS = {
  Median: (result) => ms(result.median),
  Mean: (result) => ms(result.mean),
  p90: (result) => ms(result.p90),
  'Cut off': (result) => share(result.cutOff),
  'Words missing': (result) => share(result.partial),
  'Requests a turn': (result) => ratio(result.requests),
  Failed: (result) => `${result.failed} of ${result.count}`,
};
const BY_PART = Object.fromEntries(
  PARTS.map((name) => [
    name[0].toUpperCase() + name.slice(1),
    ({ parts: { [name]: part } }) => (part ? [part.median, part.mean, part.p90].map(whole).join(' / ') : '–'),
  ]),
);
const COSTS = {
  'Barge-in to silence': (result) => ms(result.bargeIn),
  'CPU a call': (result) => percent(result.cpu),
  'Memory a call': (result) => mb(result.memory),
  Idle: (result) => mb(result.idle),
};
const STAGES = {
  Finalize: ({ stages }) => whole(stages.finalize),
  Final: ({ stages }) => whole(stages.final),
  'Model request': ({ stages }) => whole(stages.request),
  'First token': ({ stages }) => whole(stages.token),
  'TTS request': ({ stages }) => whole(stages.speech),
  'First byte': ({ stages }) => whole(stages.byte),
  Heard: (result) => whole(result.median),
};
const HUNG = {
  'First answer': (result) => ms(result.first),
  'Later turns': (result) => ms(result.laterTurns),
  'Later callers': (result) => ms(result.laterCallers),
  Usual: (result) => ms(result.usual),
};
const TOOL = {
  'Something is said': (result) => ms(result.firstSound),
  Slowest: (result) => ms(result.slowestSound),
  'The answer': (result) => ms(result.median),
};
const LOAD = {
  Median: WAITS.Median,
  p95: (result) => ms(result.p95),
  'CPU a call': COSTS['CPU a call'],
  Failed: WAITS.Failed,
};
const RECORDS = { Median: WAITS.Median, Mean: WAITS.Mean, ...LOAD };
const GREETING = {
  'First call': (result) => ms(result.first),
  'Cached, median': (result) => ms(result.median),
  'Cached, slowest': (result) => ms(result.slowest),
};
const HARNESS = {
  "LiveKit's CPU": (result) => percent(result.liveKitCpu),
  "Callers' CPU": (result) => percent(result.callersCpu),
  "Stand-ins' CPU": (result) => percent(result.standInsCpu),
  'Other CPU': (result) => percent(result.otherCpu),
  'Callers late, p99': (result) => ms(result.lateMs),
};
const JOINS = { Fastest: (result) => ms(result.fastest), Slowest: (result) => ms(result.slowest) };
const TEXT = {
  'Always answered': (result) => `${result.answered} of ${result.sessions}`,
  'One session alone': (result) => ms(result.alone),
  'All at once': (result) => `${ms(result.median)} (${ratio(result.median / result.alone)} of one)`,
  p95: (result) => ms(result.p95),
  'Memory a session': (result) => unit(' MB', 1)(result.memory),
};
const LONG = { 'Turn 5': (result) => ms(result.early), 'Turn 500': (result) => ms(result.late) };
const TARGETS = {
  'At most': (target) => ratio(target.most),
  Measured: (target) => unit('', 3)(target.measured),
  Result: (target) => (target.met ? 'met' : '**missed**'),
};

function table(title, columns, rows) {
  if (rows.length === 0) return [];
  const head = [title, ...Object.keys(columns)];
  const body = rows.map(([name, result]) => [name, ...Object.values(columns).map((cell) => cell(result))]);
  return [head, head.map(() => '---'), ...body].map((cells) => `| ${cells.join(' | ')} |`).join('\n');
}

const rowsOf = (results, titleOf = (name) => SYSTEMS[name].title) =>
  Object.entries(results ?? {}).map(([name, result]) => [titleOf(name, result), result]);

export function tables(results) {
  const { quick, ways, hung, tool, records, greeting, joins, sixteen, text, long } = results;
  const across = (...cases) =>
    cases.flatMap((one) => rowsOf(results[one], (name) => `${TALKS[one]}: ${SYSTEMS[name].title}`));
  const waits = across('quick', 'slow', 'azure', 'sarvam');
  const byWay = rowsOf(ways, (way) => `Ava by ${WAYS[way]}`);
  const load = rowsOf(sixteen, (_, { calls }) => `Ava, ${calls} at once`);
  const targets = checkTargets(results).map((target) => [target.title, target]);
  return [
    ...Object.entries(TALKS).map(([name, title]) => table(title, WAITS, rowsOf(results[name]))),
    table('Four calls, quick model', COSTS, rowsOf(quick)),
    table('Median / mean / p90, in ms', BY_PART, across('quick', 'slow')),
    table('Ways in', WAITS, byWay),
    table('Median ms after the speech', STAGES, [...waits, ...byWay]),
    table(
      'A provider hangs',
      HUNG,
      rowsOf(hung, (stage) => `Ava, ${stage}`),
    ),
    table('A tool takes 5 s', TOOL, rowsOf(tool)),
    table(
      'Records and recording',
      RECORDS,
      rowsOf(records, (name) => `Ava, ${name}`),
    ),
    table(
      'Until the greeting',
      GREETING,
      rowsOf(greeting, (way) => `Ava by ${WAYS[way]}`),
    ),
    table('Eight joins at once', JOINS, rowsOf(joins)),
    table('Load', LOAD, load),
    table('Text sessions', TEXT, rowsOf(text)),
    table('One long session', LONG, rowsOf(long)),
    table('Around the calls', HARNESS, [...across(...Object.keys(TALKS)), ...load]),
    table('Target', TARGETS, targets),
  ]
    .flat()
    .join('\n\n');
}
