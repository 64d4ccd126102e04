import { lock } from '../backend/ledger-lock.js';
import type { Database } from '../backend/tables.js';

/** `ended` comes again when what an outage held up corrects the record: its real end, usage or audio. */
export interface CallChange {
  type: 'started' | 'ended' | 'analyzed';
  id: string;
  account_id: string;
}

type AfterCommit = () => Promise<void>;

/** Each listener is given the transaction that makes the change. It must use only that, and wait for nothing else. */
export interface CallHooks {
  /** `readCall(db, id)` already shows the change. */
  changed: ((db: Database, change: CallChange) => Promise<void>)[];
  /**
   * These calls' words and audio are being erased, or their records deleted or expired. The rows of `calls` are still
   * there. Slow work, such as deleting files, goes in the returned function, which is awaited after the commit.
   */
  removed: ((db: Database, ids: string[]) => Promise<AfterCommit | undefined> | Promise<void>)[];
}

/** A transaction that holds the locks of some accounts, and so may change their calls. */
export interface CallTransaction {
  db: Database;
  /** Those of the accounts that exist. */
  accounts: Set<string>;
  changed(change: CallChange): Promise<void>;
  removed(ids: string[]): Promise<void>;
}

export type Transact = <Result>(
  accountIds: string[],
  work: (transaction: CallTransaction) => Promise<Result>,
) => Promise<Result>;

/** `db` is the transaction that makes the change, and holds the account's lock. */
export async function announce(db: Database, hooks: CallHooks, change: CallChange): Promise<void> {
  for (const listener of hooks.changed) await listener(db, change);
}

export function transactor(database: Database, hooks: CallHooks): Transact {
  return async (accountIds, work) => {
    const afterCommit: AfterCommit[] = [];
    const result = await database.transaction().execute(async (db) => {
      const accounts = new Set<string>();
      // Always in the same order, so that two transactions cannot deadlock.
      for (const id of [...new Set(accountIds)].sort()) if (await lock(db, id)) accounts.add(id);
      return work({
        db,
        accounts,
        changed: (change) => announce(db, hooks, change),
        async removed(ids) {
          for (const listener of hooks.removed) {
            const finish = await listener(db, ids);
            if (finish) afterCommit.push(finish);
          }
        },
      });
    });
    for (const finish of afterCommit) await finish();
    return result;
  };
}
