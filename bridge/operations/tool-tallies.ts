import type { MetricRow, ToolOutcome } from '../../protocol/metrics.js';
import { required } from '../backend/columns.js';
import type { Database } from '../backend/tables.js';

/** For each executor, so that the names which clients choose cannot crowd out the server's. */
export const MAX_TOOL_NAMES = 100;
/** A tool that has not been called for this long gives up its name's place, and its counts. */
const UNUSED_MS = 30 * 24 * 3_600_000;

export interface ToolTallyTables {
  /** The all-time counts of tool calls. */
  tool_tallies: {
    executor: NonNullable<MetricRow['executor']>;
    /** Empty for the calls that are counted without a name. */
    tool: string;
    outcome: ToolOutcome;
    bucket_ms: number;
    count: number;
    sum_ms: number;
    counted_at: number;
  };
}

const KEY = ['executor', 'tool', 'outcome', 'bucket_ms'] as const;

export async function addToolTallies({ schema }: Database): Promise<void> {
  await schema
    .createTable('tool_tallies')
    .addColumn('executor', 'text', required)
    .addColumn('tool', 'text', required)
    .addColumn('outcome', 'text', required)
    .addColumn('bucket_ms', 'integer', required)
    .addColumn('count', 'bigint', required)
    .addColumn('sum_ms', 'bigint', required)
    .addColumn('counted_at', 'bigint', required)
    .addPrimaryKeyConstraint('tool_tallies_key', ['executor', 'tool', 'outcome', 'bucket_ms'])
    .execute();
}

/** Reports that are stored at the same moment may each take the last free names. Later ones then find none. */
export async function storeToolCalls(db: Database, lines: MetricRow[]): Promise<void> {
  const names = { client: new Set<string>(), server: new Set<string>() };
  const known = db.selectFrom('tool_tallies').select(['executor', 'tool']).distinct().where('tool', '!=', '');
  for (const { executor, tool } of await known.execute()) names[executor].add(tool);

  const rows = new Map<string, ToolTallyTables['tool_tallies']>();
  const counted_at = Date.now();
  for (const { executor, tool: name = '', outcome, bucket_ms = 0, count, sum_ms } of lines) {
    if (!executor || !outcome) continue;
    if (name && names[executor].size < MAX_TOOL_NAMES) names[executor].add(name);
    const labels = { executor, tool: names[executor].has(name) ? name : '', outcome, bucket_ms };
    const key = Object.values(labels).join();
    const row = rows.get(key) ?? { ...labels, count: 0, sum_ms: 0, counted_at };
    rows.set(key, { ...row, count: row.count + count, sum_ms: row.sum_ms + sum_ms });
  }
  if (rows.size === 0) return;

  // Every transaction locks its rows in one order, so none can deadlock.
  const ordered = [...rows].sort(([a], [b]) => (a < b ? -1 : 1)).map(([, row]) => row);
  await db
    .insertInto('tool_tallies')
    .values(ordered)
    .onConflict((conflict) =>
      conflict.columns(KEY).doUpdateSet((row) => ({
        count: row('tool_tallies.count', '+', row.ref('excluded.count')),
        sum_ms: row('tool_tallies.sum_ms', '+', row.ref('excluded.sum_ms')),
        counted_at,
      })),
    )
    .execute();
}

export async function deleteUnusedTools(db: Database): Promise<void> {
  const unused = db
    .selectFrom('tool_tallies')
    .select(['executor', 'tool'])
    .where('tool', '!=', '')
    .groupBy(['executor', 'tool'])
    .having(({ fn }) => fn.max('counted_at'), '<', Date.now() - UNUSED_MS);
  await db
    .deleteFrom('tool_tallies')
    .where((row) => row(row.refTuple('executor', 'tool'), 'in', unused.$asTuple('executor', 'tool')))
    .execute();
}
