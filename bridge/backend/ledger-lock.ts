import type { Database, Tables } from './tables.js';

type Account = Tables['accounts'];
/** A balance, and the table that holds it. */
export type Ledger = Pick<Account, 'id' | 'nano_usd' | 'last_line'> & {
  table: 'accounts' | 'deleted_accounts';
};

/** Until the transaction ends, nobody else writes to the account's ledger or its calls' records. */
export function lock(db: Database, id: string): Promise<Account | undefined> {
  return db
    .updateTable('accounts')
    .where('id', '=', id)
    .returningAll()
    .set((row) => ({ nano_usd: row.ref('nano_usd') }))
    .executeTakeFirst();
}

/** A deleted account's calls report their last usage after it has gone. */
export async function lockLedger(db: Database, id: string): Promise<Ledger | undefined> {
  const account = await lock(db, id);
  if (account) return { ...account, table: 'accounts' };
  const deleted = await db
    .updateTable('deleted_accounts')
    .set((row) => ({ nano_usd: row.ref('nano_usd') }))
    .where('id', '=', id)
    .returningAll()
    .executeTakeFirst();
  return deleted && { ...deleted, table: 'deleted_accounts' };
}
