import { AggregatorRegistry, type Registry } from 'prom-client';
import type { Worker } from '../../protocol/routes/operations.js';
import { BUCKETS_MS } from '../../protocol/metrics.js';
import type { Database, Tables } from '../backend/tables.js';
import { Workers } from '../backend/workers.js';
import { LiveSessions } from './live-sessions.js';
import { ALL_TIME, groupBy, total, type Bucket } from './metric-store.js';

type Row = Tables['tallies'];
type Labels = Record<string, string | number>;

interface Sample {
  value: number;
  labels?: Labels;
  metricName?: string;
}

function metric(type: 'gauge' | 'counter' | 'histogram', name: string, help: string, samples: Sample[]) {
  const values = samples.map((sample) => ({ labels: {}, ...sample }));
  return { type, name, help, values, aggregator: 'first' };
}

function labelled<One>(rows: One[], labelsOf: (row: One) => Labels): [Labels, One[]][] {
  const groups = groupBy(rows, (row) => JSON.stringify(labelsOf(row)));
  return [...groups].map(([labels, group]) => [JSON.parse(labels) as Labels, group]);
}

function histogram<One extends Bucket>(
  name: string,
  help: string,
  rows: One[],
  labelsOf: (row: One) => Labels,
) {
  const timed = rows.filter(({ bucket_ms }) => bucket_ms > 0);
  const samples = labelled(timed, labelsOf).flatMap(([labels, group]) => [
    // The last bucket also holds all that took longer.
    ...[...BUCKETS_MS.slice(0, -1), Infinity].map((bound) => ({
      metricName: `${name}_bucket`,
      labels: { ...labels, le: bound === Infinity ? '+Inf' : bound / 1000 },
      value: total(group.filter(({ bucket_ms }) => bucket_ms <= bound)),
    })),
    { metricName: `${name}_sum`, labels, value: group.reduce((sum, row) => sum + row.sum_ms, 0) / 1000 },
    { metricName: `${name}_count`, labels, value: total(group) },
  ]);
  return metric('histogram', name, help, samples);
}

const stateOf = ({ exiting, draining }: Worker) => (exiting ? 'exiting' : draining ? 'draining' : 'serving');

/** The whole cluster's figures, read from the database, so every bridge gives the same. */
export async function readMetrics(db: Database, unreadablePlugins: number): Promise<Registry> {
  const { workers, load } = await new Workers(db).list();
  const { sessions } = await new LiveSessions(db).count({ except: [] });
  const rows = await db.selectFrom('tallies').selectAll().where('minute', '=', ALL_TIME).execute();
  const toolCalls = await db.selectFrom('tool_tallies').selectAll().execute();

  const of = (...kinds: Row['kind'][]) => rows.filter(({ kind }) => kinds.includes(kind));
  const gauge = (name: string, help: string, value: number) => metric('gauge', name, help, [{ value }]);
  const counter = (name: string, help: string, kind: Row['kind']) =>
    metric('counter', name, help, [{ value: total(of(kind)) }]);
  const sum = (figure: 'calls' | 'free_calls' | 'memory_mb') =>
    workers.reduce((sum, worker) => sum + worker[figure], 0);
  const byProvider = ({ stage, provider }: Row) => ({ stage, provider });
  const providerCounter = (name: string, help: string, kind: Row['kind']) =>
    metric(
      'counter',
      name,
      help,
      labelled(of(kind), byProvider).map(([labels, group]) => ({ labels, value: total(group) })),
    );
  const providers = labelled(of('request', 'failed_request'), byProvider);
  const byTool = ({ executor, tool }: Tables['tool_tallies']) => ({ executor, tool: tool || '(other)' });
  const outcomes = labelled(toolCalls, (row) => ({ ...byTool(row), outcome: row.outcome }));

  const metrics = [
    gauge('ava_load', 'The mean load of the workers that take calls, from 0 to 1', load),
    metric(
      'gauge',
      'ava_workers',
      'Worker processes',
      ['serving', 'draining', 'exiting'].map((state) => ({
        labels: { state },
        value: workers.filter((worker) => stateOf(worker) === state).length,
      })),
    ),
    gauge('ava_sessions', 'Live sessions and rooms', sessions),
    gauge('ava_free_calls', 'How many more calls the workers would take', sum('free_calls')),
    gauge('ava_worker_memory_bytes', 'The resident memory of all workers', sum('memory_mb') * 2 ** 20),
    gauge('ava_unreadable_plugins', 'Plugins and webhooks that AVA_SECRET does not open', unreadablePlugins),
    counter('ava_calls_total', 'Calls begun', 'call'),
    counter('ava_call_failures_total', 'Calls that failed, or found no worker', 'failed_call'),
    counter('ava_turns_total', 'Turns answered', 'turn'),
    histogram(
      'ava_answer_seconds',
      'From the end of a turn to the start of its answer',
      of('turn'),
      (row) => ({
        answer: row.stage === 'tts' ? 'voice' : 'text',
      }),
    ),
    metric(
      'counter',
      'ava_provider_requests_total',
      'Requests to providers, failed ones included',
      providers.map(([labels, group]) => ({ labels, value: total(group) })),
    ),
    metric(
      'counter',
      'ava_provider_failures_total',
      'Requests that a provider failed',
      providers.map(([labels, group]) => ({
        labels,
        value: total(group.filter(({ kind }) => kind === 'failed_request')),
      })),
    ),
    providerCounter('ava_provider_hedges_total', 'Requests sent beside one that was late', 'hedge'),
    providerCounter('ava_provider_hedge_wins_total', 'Hedges that answered first', 'hedge_won'),
    histogram('ava_provider_seconds', "The wait for a provider's first output", of('request'), byProvider),
    metric(
      'counter',
      'ava_tool_calls_total',
      'Tool calls, by their final outcome',
      outcomes.map(([labels, group]) => ({ labels, value: total(group) })),
    ),
    histogram('ava_tool_seconds', "From a tool call's dispatch to its result", toolCalls, byTool),
  ];
  return AggregatorRegistry.aggregate([metrics]);
}
