import { setImmediate as yieldToOthers } from 'node:timers/promises';
import type { Database } from '../backend/tables.js';
import type { CallTransaction, Transact } from './hooks.js';
import { findCall } from './records.js';
import { matches, scan, type CallFilter, type Position, type ScannedCall } from './scan.js';
import { callUserKey, type CallRow } from './schema.js';

/** SQLite runs on the thread that relays every call, so no statement removes more than this. */
const CALL_BATCH = 100;
const ROW_BATCH = 500;

/** All of an account's calls, unless it names a user or a persona. */
export interface ErasureScope {
  account_id: string;
  user_id?: string;
  persona_id?: string;
}

type PartTable = 'call_words' | 'call_events';

const historyScope = (userKey?: string | null, personaId?: string | null) =>
  `history ${userKey ?? '*'} ${personaId ?? '*'}`;
const callScope = (id: string) => `call ${id}`;
const idsOf = (calls: { id: string }[]) => calls.map(({ id }) => id);

/** Whether an erasure has covered the call since it began. */
export async function isErased(db: Database, call: CallRow): Promise<boolean> {
  const histories = [call.user_key, null].flatMap((user) =>
    [call.persona_id, null].map((persona) => historyScope(user, persona)),
  );
  const erasures = await db
    .selectFrom('call_erasures')
    .select('erased_at')
    .where('account_id', '=', call.account_id)
    .where('scope', 'in', [...histories, callScope(call.id)])
    .execute();
  return erasures.some(({ erased_at }) => erased_at >= call.started_at);
}

export async function isDeleted(db: Database, account_id: string, id: string): Promise<boolean> {
  const row = await db
    .selectFrom('deleted_calls')
    .select('id')
    .where((row) => row.and({ account_id, id }))
    .executeTakeFirst();
  return row !== undefined;
}

export async function eraseStored(transaction: CallTransaction, ids: string[]): Promise<void> {
  const { db } = transaction;
  await transaction.removed(ids);
  await db.deleteFrom('call_words').where('call_id', 'in', ids).execute();
  await db
    .updateTable('calls')
    .set({ erased: 1, user_key: null, has_recording: 0 })
    .where('id', 'in', ids)
    .execute();
}

async function deleteStored(transaction: CallTransaction, ids: string[]): Promise<void> {
  await transaction.removed(ids);
  await transaction.db.deleteFrom('calls').where('id', 'in', ids).execute();
}

/** Erases records' words, and deletes whole records. None of it empties SQLite's write-ahead log. */
export class CallErasure {
  constructor(
    private readonly db: Database,
    private readonly transact: Transact,
  ) {}

  async erase({ account_id, user_id, persona_id }: ErasureScope): Promise<void> {
    const user_key = user_id && callUserKey(user_id);
    await this.#note(account_id, historyScope(user_key, persona_id));
    for await (const calls of this.#batches({ account_id, user_key, persona_id }))
      await this.#erase(calls.filter(({ erased }) => !erased));
  }

  /** The call need not be stored yet. */
  async eraseCall(account_id: string, id: string): Promise<void> {
    await this.#note(account_id, callScope(id));
    const call = await findCall(this.db, id, account_id);
    if (call) await this.#erase([call]);
  }

  /** The call need not be stored yet. */
  async deleteCall(account_id: string, id: string): Promise<void> {
    if (await findCall(this.db, id, account_id)) await this.#thin([id], ['call_words', 'call_events']);
    await this.transact([account_id], async (transaction) => {
      const { db, accounts } = transaction;
      if (!accounts.has(account_id)) return;
      await db
        .insertInto('deleted_calls')
        .values({ account_id, id })
        .onConflict((conflict) => conflict.doNothing())
        .execute();
      if (await findCall(db, id, account_id)) await deleteStored(transaction, [id]);
    });
  }

  /** Deletes an account's records. `deleteAccount` runs in the transaction that deletes the last of them. */
  async deleteAll(account_id: string, deleteAccount: (db: Database) => Promise<void>): Promise<void> {
    for await (const calls of this.#batches({ account_id })) await this.#delete(calls);
    await this.transact([account_id], async (transaction) => {
      const latecomers = () => scan(transaction.db, { account_id }, CALL_BATCH);
      for (let calls = await latecomers(); calls.length > 0; calls = await latecomers())
        await deleteStored(transaction, idsOf(calls));
      await deleteAccount(transaction.db);
    });
  }

  /** Deletes the records of the calls that ended before a time. Returns how many there were. */
  async expire(before: number, signal?: AbortSignal): Promise<number> {
    let expired = 0;
    for await (const calls of this.#batches({ to: before })) {
      if (signal?.aborted) break;
      const over = calls.filter(({ ended_at }) => ended_at !== null && ended_at < before);
      await this.#delete(over);
      expired += over.length;
    }
    return expired;
  }

  /** From its commit on, a call in the scope that is not stored yet will be stored erased. */
  #note(account_id: string, scope: string): Promise<void> {
    return this.transact([account_id], async ({ db, accounts }) => {
      if (!accounts.has(account_id)) return;
      const erased_at = Date.now();
      await db
        .insertInto('call_erasures')
        .values({ account_id, scope, erased_at })
        .onConflict((conflict) => conflict.columns(['account_id', 'scope']).doUpdateSet({ erased_at }))
        .execute();
    });
  }

  async *#batches(filter: CallFilter): AsyncGenerator<ScannedCall[]> {
    let position: Position | undefined;
    do {
      const calls = await scan(this.db, filter, CALL_BATCH, position);
      yield calls.filter((call) => matches(call, filter));
      position = calls.at(CALL_BATCH - 1);
      await yieldToOthers();
    } while (position);
  }

  #erase(calls: ScannedCall[]): Promise<void> {
    return this.#remove(calls, ['call_words'], eraseStored);
  }

  #delete(calls: ScannedCall[]): Promise<void> {
    return this.#remove(calls, ['call_words', 'call_events'], deleteStored);
  }

  async #remove(calls: ScannedCall[], tables: PartTable[], finish: typeof eraseStored): Promise<void> {
    if (calls.length === 0) return;
    await this.#thin(idsOf(calls), tables);
    const accounts = calls.map(({ account_id }) => account_id);
    await this.transact(accounts, (transaction) => finish(transaction, idsOf(calls)));
  }

  /** Deletes whole batches of the calls' rows, until less than one is left for the transaction that finishes. */
  async #thin(ids: string[], tables: PartTable[]): Promise<void> {
    for (const table of tables) {
      const endOfBatch = this.db
        .selectFrom(table)
        .select(['call_id', 'seq'])
        .where('call_id', 'in', ids)
        .orderBy('call_id')
        .orderBy('seq')
        .limit(1)
        .offset(ROW_BATCH - 1);
      for (let last; (last = await endOfBatch.executeTakeFirst());) {
        await yieldToOthers();
        const { call_id, seq } = last;
        await this.db
          .deleteFrom(table)
          .where('call_id', 'in', ids)
          .where((row) => row(row.refTuple('call_id', 'seq'), '<=', row.tuple(call_id, seq)))
          .execute();
      }
    }
  }
}
