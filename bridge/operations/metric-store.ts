import { sql } from 'kysely';
import type { ParsedInput, RouteReply } from '../../protocol/backend.js';
import { stage as stages, type MetricRow } from '../../protocol/metrics.js';
import type { Database, Tables } from '../backend/tables.js';
import { deleteUnusedTools, storeToolCalls } from './tool-tallies.js';

const MINUTE_MS = 60_000;
/** The `minute` of the rows that hold all-time sums. They are never deleted, so Prometheus's counters only rise. */
export const ALL_TIME = 0;
const KEPT_MINUTES = 25 * 60;

export type Bucket = Pick<Tables['tallies'], 'bucket_ms' | 'count' | 'sum_ms'>;

export const minuteNow = () => Math.floor(Date.now() / MINUTE_MS);

export async function storeMetrics(db: Database, lines: MetricRow[]): Promise<void> {
  const toolCalls = lines.filter(({ kind }) => kind === 'tool_call');
  const others = lines.filter(({ kind }) => kind !== 'tool_call');
  if (others.length > 0) await storeTallies(db, others);
  if (toolCalls.length > 0) await storeToolCalls(db, toolCalls);
}

async function storeTallies(db: Database, lines: MetricRow[]): Promise<void> {
  const [minute, failed_at] = [minuteNow(), Date.now()];
  const key = ({ kind, stage, provider, bucket_ms }: MetricRow) => [kind, stage, provider, bucket_ms].join();
  // Every transaction locks its rows in one order, so none can deadlock.
  const ordered = lines.toSorted((a, b) => (key(a) < key(b) ? -1 : 1));
  const rows = [ALL_TIME, minute].flatMap((minute) =>
    ordered.map(({ kind, stage = '', provider = '', bucket_ms = 0, count, sum_ms, error }) => ({
      minute,
      kind,
      stage,
      provider,
      bucket_ms,
      count,
      sum_ms,
      error: error === undefined ? null : JSON.stringify(error),
      failed_at: error === undefined ? null : failed_at,
    })),
  );
  await db
    .insertInto('tallies')
    .values(rows)
    .onConflict((conflict) =>
      conflict.columns(['minute', 'kind', 'stage', 'provider', 'bucket_ms']).doUpdateSet((row) => ({
        count: row('tallies.count', '+', row.ref('excluded.count')),
        sum_ms: row('tallies.sum_ms', '+', row.ref('excluded.sum_ms')),
        error: row.ref('excluded.error'),
        failed_at: row.ref('excluded.failed_at'),
      })),
    )
    .execute();
}

export async function deleteOldMetrics(db: Database): Promise<void> {
  await db
    .deleteFrom('tallies')
    .where('minute', '>', ALL_TIME)
    .where('minute', '<', minuteNow() - KEPT_MINUTES)
    .execute();
  await deleteUnusedTools(db);
}

export function total(rows: Pick<Bucket, 'count'>[]): number {
  return rows.reduce((sum, { count }) => sum + count, 0);
}

/** The median and 95th percentile, each as the mean of the bucket that holds it. Several rows may share a bucket. */
function latencies(rows: Bucket[]) {
  const timed = rows.filter(({ bucket_ms }) => bucket_ms > 0).sort((a, b) => a.bucket_ms - b.bucket_ms);
  function quantile(share: number): number | null {
    let toPass = Math.ceil(share * total(timed));
    const bound = timed.find(({ count }) => (toPass -= count) <= 0)?.bucket_ms;
    if (bound === undefined) return null;
    const parts = timed.filter(({ bucket_ms }) => bucket_ms === bound);
    return Math.round(parts.reduce((sum, { sum_ms }) => sum + sum_ms, 0) / total(parts));
  }
  return { latency_p50_ms: quantile(0.5), latency_p95_ms: quantile(0.95) };
}

export function groupBy<Row, Key>(rows: Row[], keyOf: (row: Row) => Key): Map<Key, Row[]> {
  const groups = new Map<Key, Row[]>();
  for (const row of rows) {
    const group = groups.get(keyOf(row));
    if (group) group.push(row);
    else groups.set(keyOf(row), [row]);
  }
  return groups;
}

const RANGES = { hour: { minutes: 1, steps: 60 }, day: { minutes: 15, steps: 96 } };

export async function readSeries(
  db: Database,
  { range }: ParsedInput<'getSeries'>,
): Promise<RouteReply<'getSeries'>> {
  const { minutes, steps } = RANGES[range];
  const first = Math.floor(minuteNow() / minutes) - steps + 1;
  // A literal, since SQLite would be given a parameter as a float and keep the fraction.
  const step = sql<number>`minute / ${sql.lit(minutes)}`;
  const rows = await db
    .selectFrom('tallies')
    .select(({ fn }) => [
      step.as('step'),
      'kind',
      'bucket_ms',
      fn.sum('count').as('count'),
      fn.sum('sum_ms').as('sum_ms'),
    ])
    .where('minute', '>=', first * minutes)
    .where('kind', '!=', 'request')
    .groupBy([step, 'kind', 'bucket_ms'])
    .execute();
  const byStep = groupBy(
    rows.map((row) => ({ ...row, count: Number(row.count), sum_ms: Number(row.sum_ms) })),
    (row) => row.step,
  );

  const points = Array.from({ length: steps }, (_, index) => {
    const of = (kind: string) => (byStep.get(first + index) ?? []).filter((row) => row.kind === kind);
    return {
      at: new Date((first + index) * minutes * MINUTE_MS).toISOString(),
      calls: total(of('call')),
      turns: total(of('turn')),
      errors: total(of('failed_call')) + total(of('failed_request')),
      ...latencies(of('turn')),
    };
  });
  return { step_seconds: minutes * 60, points };
}

const WINDOW_MINUTES = 60;
/** Counted back from its last use, since a provider that has been failed over from is not asked for a while. */
const STATUS_MINUTES = 5;

type Row = Tables['tallies'];
type Provider = RouteReply<'listProviders'>['providers'][number];

const failed = (rows: Row[]) => rows.filter(({ kind }) => kind === 'failed_request');

function statusOf(rows: Row[]): Provider['status'] {
  const lastUsed = Math.max(...rows.map(({ minute }) => minute));
  const latest = rows.filter(({ minute }) => minute > lastUsed - STATUS_MINUTES);
  const failures = total(failed(latest));
  return failures === 0 ? 'ok' : 2 * failures < total(latest) ? 'degraded' : 'failing';
}

/** In the order of a turn's stages, and by name within each. */
export async function listProviders(db: Database): Promise<Provider[]> {
  const all = await db
    .selectFrom('tallies')
    .selectAll()
    .where('minute', '>', minuteNow() - WINDOW_MINUTES)
    .where('kind', 'in', ['request', 'failed_request'])
    .orderBy('minute')
    .execute();
  return stages.options.flatMap((stage) => {
    const byProvider = groupBy(
      all.filter((row) => row.stage === stage),
      (row) => row.provider,
    );
    return [...byProvider]
      .sort(([a], [b]) => (a < b ? -1 : 1))
      .map(([provider, rows]) => {
        const { error, failed_at } = failed(rows).at(-1) ?? {};
        return {
          stage,
          provider,
          status: statusOf(rows),
          requests: total(rows),
          failures: total(failed(rows)),
          ...latencies(rows),
          last_error:
            error && failed_at
              ? { message: JSON.parse(error) as string, at: new Date(failed_at).toISOString() }
              : undefined,
        };
      });
  });
}
