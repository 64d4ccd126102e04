import { newId } from '../../common/ids.js';
import type { RouteReply } from '../../protocol/backend.js';
import { oldestFirst } from './database.js';
import { lock } from './ledger-lock.js';
import { decimal, toNano, toUsd } from './money.js';
import type { Database, Tables } from './tables.js';
import { Tokens } from './tokens.js';

const FIRST_ACCOUNT = 'acct_first';

function newAccount(id: string, name: string): Tables['accounts'] {
  return {
    id,
    name: JSON.stringify(name),
    created_at: Date.now(),
    last_position: 0,
    nano_usd: 0,
    last_line: 0,
    postpaid: 0,
    exempt_sources: '[]',
  };
}

async function isDeleted(db: Database, id: string): Promise<boolean> {
  const row = await db.selectFrom('deleted_accounts').select('id').where('id', '=', id).executeTakeFirst();
  return row !== undefined;
}

/** A deleted account's id still names its ledger, so it is never used again. */
async function firstAccountId(db: Database): Promise<string> {
  let id = FIRST_ACCOUNT;
  for (let count = 2; await isDeleted(db, id); count++) id = `${FIRST_ACCOUNT}_${count}`;
  return id;
}

export class Accounts {
  constructor(private readonly db: Database) {}

  create(name: string, balanceUsd: number): Promise<RouteReply<'createAccount'>> {
    const account = { ...newAccount(newId('acct'), name), nano_usd: toNano(decimal(balanceUsd)) };
    const { id, created_at, nano_usd } = account;
    return this.db.transaction().execute(async (db) => {
      await db.insertInto('accounts').values(account).execute();
      await db
        .insertInto('topups')
        .values({ account_id: id, id: newId('opening'), nano_usd, created_at })
        .execute();
      const { token } = await new Tokens(db).issue(id, 'first token');
      return { id, token };
    });
  }

  /** Creates, if need be, the account for the link that `ava start` prints, and returns its token. */
  firstToken(secret: string): Promise<string> {
    return this.db.transaction().execute(async (db) => {
      const id = await firstAccountId(db);
      await db
        .insertInto('accounts')
        // Postpaid, so that an empty wallet does not block a first try.
        .values({ ...newAccount(id, 'First account'), postpaid: 1 })
        // Locks the row, so that bridges starting together agree on one token.
        .onConflict((conflict) => conflict.column('id').doUpdateSet({ id }))
        .execute();
      return new Tokens(db).derived(id, secret);
    });
  }

  /** Every account, or only the one named. */
  async list(id?: string): Promise<RouteReply<'getAccount'>[]> {
    const all = this.db.selectFrom('accounts').select(['id', 'name', 'created_at', 'nano_usd']);
    const rows = await (id ? all.where('id', '=', id) : all).execute();
    return oldestFirst(rows).map((row) => ({
      id: row.id,
      name: JSON.parse(row.name) as string,
      balance_usd: toUsd(row.nano_usd),
    }));
  }

  isDeleted(id: string): Promise<boolean> {
    return isDeleted(this.db, id);
  }
}

/** Deletes the account and every row that refers to it, apart from its ledger. `db` must be a transaction. */
export async function deleteAccount(db: Database, id: string): Promise<void> {
  const account = await lock(db, id);
  if (!account) return;
  const { paid } = await db
    .selectFrom('topups')
    .select(({ fn }) => fn.sum('nano_usd').as('paid'))
    .where('account_id', '=', id)
    .executeTakeFirstOrThrow();
  const { created_at, nano_usd, last_line } = account;
  await db
    .insertInto('deleted_accounts')
    .values({ id, created_at, deleted_at: Date.now(), paid_nano_usd: Number(paid), nano_usd, last_line })
    .execute();
  await db.deleteFrom('accounts').where('id', '=', id).execute();
}
