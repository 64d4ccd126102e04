import {
  CUT_OFF_NOTICE,
  ERASED_NOTICE,
  lengthMs,
  offsetMs,
  playerTime,
  whyEnded,
} from '../../common/call-text.js';
import { decimal } from '../../common/decimal.js';
import { turnStages } from '../../common/turn-stages.js';
import { usageByModel, type BilledLine } from '../../common/usage-lines.js';
import type { CallAnalysis, CallEvent, CallRecord, CallSummary } from '../../protocol/calls.js';
import { named } from './lookup.js';
import { dollars } from './money.js';
import { table } from './text.js';

type Row = [label: string, text: string];

const NO_WORDS = '(no words kept)';

const ms = (amount: number) => `${Math.round(amount)} ms`;
const second = (timestamp: string) => `${timestamp.slice(0, 19).replace('T', ' ')} UTC`;
/** The rows that have a text. */
const given = (rows: [string, string | undefined][]) => rows.filter((row): row is Row => Boolean(row[1]));

export function statusOf({ end_reason, erased }: CallSummary): string {
  return `${end_reason ?? 'live'}${erased ? ', erased' : ''}`;
}

function details(call: CallRecord, names: Map<string, string>): Row[] {
  const { end_reason, persona_id, metadata } = call;
  const name = (id: string) => (names.has(id) ? named({ id, name: names.get(id) ?? '' }) : id);
  return given([
    ['call', call.id],
    ['account', name(call.account_id)],
    ['token', call.token_id],
    ['persona', persona_id && name(persona_id)],
    ['user', call.user_id],
    ['metadata', metadata && JSON.stringify(metadata)],
    ['client', `${call.protocol}, ${call.client_source}`],
    ['room', call.room],
    ['started', second(call.started_at)],
    ['length', playerTime(lengthMs(call))],
    ['status', end_reason ? `${end_reason}: ${whyEnded(end_reason)}` : 'live'],
    ['detail', call.end_detail],
    ['recording', call.has_recording ? 'yes' : 'no'],
    ['cost', dollars(call.cost_usd)],
  ]);
}

function turnRows(turn: Extract<CallEvent, { type: 'turn' }>): Row[] {
  const { origin, speaker, user, assistant, ending = 'unfinished', excluded, latency_ms, timing } = turn;
  const stages = (timing ? turnStages(timing) : []).map(({ label, from, to }) => `${label} ${ms(to - from)}`);
  const marks = [...(ending === 'whole' ? [] : [ending]), ...(excluded ? ['excluded'] : [])];
  const answer = assistant || (assistant === undefined && !user ? NO_WORDS : '(nothing)');
  return given([
    ['caller', origin === 'server' ? undefined : spoken(speaker, user)],
    [marks.length > 0 ? `ava (${marks.join(', ')})` : 'ava', answer],
    [
      'latency',
      [latency_ms === undefined ? '' : ms(latency_ms), stages.join(', ')].filter(Boolean).join(': '),
    ],
  ]);
}

function spoken(speaker: string | undefined, words = NO_WORDS): string {
  return speaker ? `${speaker}: ${words}` : words;
}

function eventRows(event: CallEvent): Row[] {
  switch (event.type) {
    case 'turn':
      return turnRows(event);
    case 'utterance':
      return [['said', spoken(event.speaker, event.user)]];
    case 'tool_call': {
      const took = event.duration_ms === undefined ? '' : ` in ${ms(event.duration_ms)}`;
      return given([
        ['tool', `${event.name}, on the ${event.executor}: ${event.outcome}${took}`],
        ['arguments', event.arguments],
        ['result', event.result],
      ]);
    }
    case 'error': {
      const source = [event.stage, event.provider].filter(Boolean).join(' ');
      return [['error', source ? `${source}: ${event.message}` : event.message]];
    }
  }
}

function analysisRows({ summary, success, fields = {}, error }: CallAnalysis): Row[] {
  return given([
    ['summary', summary],
    ['success', success === undefined ? undefined : success ? 'yes' : 'no'],
    ...Object.entries(fields).map(([name, value]): Row => [`fields.${name}`, JSON.stringify(value)]),
    ['error', error],
  ]);
}

/** A call as `ava calls show` prints it. `names` holds the names of accounts and personas by id. */
export function describeCall(call: CallRecord, usage: BilledLine[], names: Map<string, string>): string[] {
  const section = (title: string, rows: string[][]) => (rows.length > 0 ? ['', title, ...table(rows)] : []);
  const timeline = call.events.flatMap((event) =>
    eventRows(event).map((row, at) => [at === 0 ? playerTime(offsetMs(call, event)) : '', ...row]),
  );
  const costs = usageByModel(usage).map(({ kind, provider, model, quantity, cost_usd }) => [
    kind,
    provider,
    model,
    decimal(quantity),
    dollars(cost_usd),
  ]);
  return [
    ...table(details(call, names)),
    ...(call.end_reason === 'cut_off' ? ['', CUT_OFF_NOTICE] : []),
    ...(call.erased ? ['', ERASED_NOTICE] : []),
    ...section('TIMELINE', timeline),
    ...section('ANALYSIS', call.analysis ? analysisRows(call.analysis) : []),
    ...section('USAGE', costs),
  ];
}
