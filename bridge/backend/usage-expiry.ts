import { createHash } from 'node:crypto';
import { setImmediate as yieldToOthers } from 'node:timers/promises';
import type { UsageLine } from '../../protocol/billing.js';
import { lockLedger } from './ledger-lock.js';
import type { Database, Tables } from './tables.js';
import { DAY_MS, dayNumber } from './usage.js';

/** SQLite runs on the thread that relays every call. */
const EXPIRY_BATCH = 500;

/** 60 bits, so that a new line is not mistaken for one of its account's other lines of that day. */
const digest = (id: string) => createHash('sha256').update(id).digest('base64url').slice(0, 10);

/** The ids of those of an account's lines that were recorded once and have expired since. */
export async function expiredAmong(
  db: Database,
  accountId: string,
  lines: UsageLine[],
): Promise<Set<string>> {
  if (lines.length === 0) return new Set();
  const rows = await db
    .selectFrom('expired_line_ids')
    .select('digests')
    .where('account_id', '=', accountId)
    .where('day', 'in', [...new Set(lines.map(({ timestamp }) => dayNumber(timestamp)))])
    .execute();
  if (rows.length === 0) return new Set();
  const ids = new Map(lines.map(({ id }) => [digest(id), id]));
  return new Set(rows.flatMap(({ digests }) => digests.split(' ').flatMap((one) => ids.get(one) ?? [])));
}

/** Replaces a batch of an account's lines of one day by their sums and the digests of their ids. */
async function expireBatch(db: Database, account_id: string, day: number): Promise<void> {
  const batch = db
    .selectFrom('usage_lines')
    .select('id')
    .where((row) => row.and({ day, account_id }))
    .orderBy('position')
    .limit(EXPIRY_BATCH);
  const lines = await db
    .deleteFrom('usage_lines')
    .where('account_id', '=', account_id)
    .where('id', 'in', batch)
    .returning(['id', 'kind', 'quantity', 'nano_usd'])
    .execute();
  if (lines.length === 0) return;

  const sums = new Map<string, Tables['expired_usage']>();
  for (const { kind, quantity, nano_usd } of lines) {
    const sum = sums.get(kind) ?? { account_id, day, kind, quantity: 0, nano_usd: 0 };
    sums.set(kind, { ...sum, quantity: sum.quantity + quantity, nano_usd: sum.nano_usd + nano_usd });
  }
  await db
    .insertInto('expired_usage')
    .values([...sums.values()])
    .onConflict((conflict) =>
      conflict.columns(['account_id', 'day', 'kind']).doUpdateSet((row) => ({
        quantity: row('expired_usage.quantity', '+', row.ref('excluded.quantity')),
        nano_usd: row('expired_usage.nano_usd', '+', row.ref('excluded.nano_usd')),
      })),
    )
    .execute();
  await db
    .insertInto('expired_line_ids')
    .values({ account_id, day, digests: lines.map(({ id }) => digest(id)).join(' ') })
    .execute();
}

/** Deletes the usage lines of the UTC days that ended at least `days` ago. */
export async function expireUsage(database: Database, days: number, signal?: AbortSignal): Promise<void> {
  const oldest = database
    .selectFrom('usage_lines')
    .select(['account_id', 'day'])
    .where('day', '<', Math.floor(Date.now() / DAY_MS) - days)
    .orderBy('day')
    .limit(1);
  while (!signal?.aborted) {
    const line = await oldest.executeTakeFirst();
    if (!line) return;
    await database.transaction().execute(async (db) => {
      await lockLedger(db, line.account_id);
      await expireBatch(db, line.account_id, line.day);
    });
    await yieldToOthers();
  }
}
