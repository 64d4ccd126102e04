import type { ParsedInput, RouteReply } from '../../protocol/backend.js';
import type { Feature, UsageLine } from '../../protocol/billing.js';
import { HttpError } from '../http.js';
import { oldestFirst, snapshot } from './database.js';
import { toUsd } from './money.js';
import type { Database, Tables } from './tables.js';

export const DAY_MS = 86_400_000;
const GROUP_COLUMNS = { session: 'session_id', kind: 'kind', day: 'day' } as const;
/** Hides the noise of adding binary fractions, which differs between the databases. Costs are integers. */
const QUANTITY_DECIMALS = 6;

export const dayNumber = (time: string) => Math.floor(Date.parse(time) / DAY_MS);
export const dayName = (day: number) => new Date(day * DAY_MS).toISOString().slice(0, 'YYYY-MM-DD'.length);

export function usageRow(
  line: UsageLine,
  position: number,
  cost: Pick<Tables['usage_lines'], 'nano_usd' | 'priced_by'>,
): Tables['usage_lines'] {
  return {
    ...line,
    provider: JSON.stringify(line.provider),
    model: JSON.stringify(line.model),
    variant: line.variant ?? null,
    self_hosted: line.self_hosted ? 1 : 0,
    estimated: line.estimated ? 1 : 0,
    features: JSON.stringify([...new Set(line.features)]),
    day: dayNumber(line.timestamp),
    position,
    ...cost,
  };
}

function describe(row: Tables['usage_lines']): RouteReply<'listUsage'>['lines'][number] {
  const { id, session_id, kind, quantity, timestamp } = row;
  return {
    id,
    session_id,
    kind,
    quantity,
    timestamp,
    provider: JSON.parse(row.provider) as string,
    model: JSON.parse(row.model) as string,
    variant: row.variant ?? undefined,
    self_hosted: row.self_hosted === 1 || undefined,
    estimated: row.estimated === 1,
    features: JSON.parse(row.features) as Feature[],
    cost_usd: toUsd(row.nano_usd),
    priced_by: row.priced_by ?? undefined,
  };
}

function matching(db: Database, { id, session_id, from, to }: Omit<ParsedInput<'sumUsage'>, 'by'>) {
  let lines = db.selectFrom('usage_lines').where('account_id', '=', id);
  if (session_id) lines = lines.where('session_id', '=', session_id);
  if (from) lines = lines.where('day', '>=', dayNumber(from));
  if (to) lines = lines.where('day', '<=', dayNumber(to));
  return lines;
}

export async function listUsage(
  db: Database,
  { after = '0', limit, ...filter }: ParsedInput<'listUsage'>,
): Promise<RouteReply<'listUsage'>> {
  if (!/^\d{1,15}$/.test(after)) throw new HttpError(400, "after: expected the previous page's `next`");
  // One line more than the page holds shows whether another page follows.
  const rows = await matching(db, filter)
    .selectAll()
    .where('position', '>', Number(after))
    .orderBy('position')
    .limit(limit + 1)
    .execute();
  return {
    lines: rows.slice(0, limit).map(describe),
    next: rows.length > limit ? String(rows[limit - 1]?.position) : undefined,
  };
}

/** A cursor is a line's day, its position and its account. */
export async function listAllUsage(
  db: Database,
  { from, to, after, limit }: ParsedInput<'listAllUsage'>,
): Promise<RouteReply<'listAllUsage'>> {
  let lines = db.selectFrom('usage_lines').selectAll();
  if (to) lines = lines.where('day', '<=', dayNumber(to));
  const [, day, position, account] = /^(-?\d{1,7})\.(\d{1,15})\.([\w.:-]+)$/.exec(after ?? '') ?? [];
  if (after && !account) throw new HttpError(400, "after: expected the previous page's `next`");
  // Given two lower bounds, SQLite may start from the farther one.
  if (account && (!from || Number(day) >= dayNumber(from))) {
    lines = lines.where((row) =>
      row(
        row.refTuple('day', 'account_id', 'position'),
        '>',
        row.tuple(Number(day), account, Number(position)),
      ),
    );
  } else if (from) lines = lines.where('day', '>=', dayNumber(from));
  const rows = await lines
    .orderBy('day')
    .orderBy('account_id')
    .orderBy('position')
    .limit(limit + 1)
    .execute();
  const last = rows.length > limit ? rows[limit - 1] : undefined;
  return {
    lines: rows.slice(0, limit).map((row) => ({ ...describe(row), account_id: row.account_id })),
    next: last && `${last.day}.${last.position}.${last.account_id}`,
  };
}

function expiredSums(db: Database, { id, from, to }: Omit<ParsedInput<'sumUsage'>, 'by'>) {
  let sums = db.selectFrom('expired_usage').selectAll().where('account_id', '=', id);
  if (from) sums = sums.where('day', '>=', dayNumber(from));
  if (to) sums = sums.where('day', '<=', dayNumber(to));
  return sums.orderBy('day').execute();
}

const costOf = (rows: { nano_usd: number | string | bigint }[]) =>
  toUsd(rows.reduce((sum, row) => sum + Number(row.nano_usd), 0));

/**
 * Days and kinds come in order, and sessions in the order of their first lines. `db` should be a snapshot, so that
 * a line that expires meanwhile counts once.
 */
export async function sumUsage(
  db: Database,
  { by, ...filter }: ParsedInput<'sumUsage'>,
): Promise<RouteReply<'sumUsage'>> {
  const column = GROUP_COLUMNS[by];
  const rows = await matching(db, filter)
    .select((row) => [
      row.ref(column).as('group'),
      'kind',
      row.fn.sum('quantity').as('quantity'),
      row.fn.sum('nano_usd').as('nano_usd'),
    ])
    .groupBy([column, 'kind'])
    .orderBy(({ fn }) => fn.min('position'))
    .execute();
  const expired = await expiredSums(db, filter);
  if (by !== 'session' && !filter.session_id)
    rows.push(...expired.map((sum) => ({ ...sum, group: sum[by] })));

  const groups = new Map<string, { quantities: Record<string, number>; nano_usd: number }>();
  for (const row of rows) {
    const key = typeof row.group === 'number' ? dayName(row.group) : row.group;
    const group = groups.get(key) ?? { quantities: {}, nano_usd: 0 };
    const quantity = Number(row.quantity) + (group.quantities[row.kind] ?? 0);
    group.quantities[row.kind] = Number(quantity.toFixed(QUANTITY_DECIMALS));
    group.nano_usd += Number(row.nano_usd);
    groups.set(key, group);
  }
  const totals = [...groups].map(([key, { quantities, nano_usd }]) => ({
    key,
    quantities,
    cost_usd: toUsd(nano_usd),
  }));
  if (by !== 'session') totals.sort((a, b) => (a.key < b.key ? -1 : 1));
  const last = expired.at(-1);
  return {
    totals,
    cost_usd: costOf(rows),
    expired: last && { through: dayName(last.day), cost_usd: costOf(expired) },
  };
}

const DAYS = 30;

/** Keeps a sum for each day, so that showing every account's spend reads no usage line. */
export async function addToSpend(db: Database, lines: Tables['usage_lines'][]): Promise<void> {
  const days = new Map<number, Tables['daily_spend']>();
  for (const { account_id, day, nano_usd } of lines)
    days.set(day, { account_id, day, nano_usd: nano_usd + (days.get(day)?.nano_usd ?? 0) });
  await db
    .insertInto('daily_spend')
    .values([...days.values()])
    .onConflict((conflict) =>
      conflict.columns(['account_id', 'day']).doUpdateSet((row) => ({
        nano_usd: row('daily_spend.nano_usd', '+', row.ref('excluded.nano_usd')),
      })),
    )
    .execute();
}

/** Gives a function from an account's id to what it has spent today and in the last 30 days. */
async function recentSpend(db: Database) {
  const today = dayNumber(new Date().toISOString());
  const rows = await db
    .selectFrom('daily_spend')
    .select(({ fn }) => [
      'account_id',
      fn.sum('nano_usd').filterWhere('day', '>=', today).as('today'),
      fn.sum('nano_usd').as('month'),
    ])
    .where('day', '>', today - DAYS)
    .groupBy('account_id')
    .execute();
  const byAccount = new Map(rows.map((row) => [row.account_id, row]));
  return (id: string) => ({
    today_usd: toUsd(Number(byAccount.get(id)?.today ?? 0)),
    last_30_days_usd: toUsd(Number(byAccount.get(id)?.month ?? 0)),
  });
}

export function listSpend(database: Database): Promise<RouteReply<'listSpend'>> {
  return snapshot(database, async (db) => {
    const spendOf = await recentSpend(db);
    const accounts = await db.selectFrom('accounts').selectAll().execute();
    const deleted = await db.selectFrom('deleted_accounts').selectAll().execute();
    return {
      accounts: oldestFirst(accounts).map((row) => ({
        id: row.id,
        name: JSON.parse(row.name) as string,
        balance_usd: toUsd(row.nano_usd),
        postpaid: row.postpaid === 1,
        ...spendOf(row.id),
      })),
      deleted_accounts: oldestFirst(deleted).map((row) => ({
        id: row.id,
        created_at: new Date(row.created_at).toISOString(),
        deleted_at: new Date(row.deleted_at).toISOString(),
        paid_usd: toUsd(row.paid_nano_usd),
        cost_usd: toUsd(row.paid_nano_usd - row.nano_usd),
        balance_usd: toUsd(row.nano_usd),
        ...spendOf(row.id),
      })),
    };
  });
}
