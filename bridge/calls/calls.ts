import { setTimeout as sleep } from 'node:timers/promises';
import type { ParsedInput, RouteReply } from '../../protocol/backend.js';
import type { CallRecord } from '../../protocol/calls.js';
import { snapshot } from '../backend/database.js';
import type { Database } from '../backend/tables.js';
import { DAY_MS } from '../backend/usage.js';
import { notFound } from '../http.js';
import { accountOfSession, orderEnd } from '../operations/live-sessions.js';
import { CallErasure } from './erasure.js';
import { transactor, type CallHooks, type Transact } from './hooks.js';
import { listCalls } from './listing.js';
import { findCall, readCall } from './records.js';
import { storeUpdate } from './updates.js';

/** A client learns its call's id a moment before the backend does, so an unknown id is looked for again. */
const LOOK_AGAIN_MS = [50, 150, 300];

/** The records of calls. Where a method's `accountId` is optional, it confines the call to that account. */
export class Calls {
  readonly hooks: CallHooks = { changed: [], removed: [] };
  readonly transact: Transact;
  readonly erasure: CallErasure;

  constructor(
    private readonly db: Database,
    private readonly retentionDays = Infinity,
  ) {
    this.transact = transactor(db, this.hooks);
    this.erasure = new CallErasure(db, this.transact);
  }

  async store({ updates }: ParsedInput<'storeCalls'>): Promise<void> {
    const accounts = updates.map(({ account_id }) => account_id);
    await this.transact(accounts, async (transaction) => {
      for (const update of updates) await storeUpdate(transaction, update, this.#keptSince());
    });
  }

  async get(id: string, accountId?: string): Promise<CallRecord> {
    const record = await snapshot(this.db, (db) => readCall(db, id, accountId));
    if (!record) throw notFound('call');
    return record;
  }

  list(query: ParsedInput<'listAllCalls'>, accountId?: string): Promise<RouteReply<'listAllCalls'>> {
    return listCalls(this.db, query, accountId);
  }

  /** Its worker learns of the order in the reply to its next report. */
  async end(id: string, accountId?: string): Promise<void> {
    const owner = await this.#ownerOf(id, accountId);
    await orderEnd(this.db, owner, id);
    await this.transact([owner], ({ db }) =>
      db
        .updateTable('calls')
        .set({ ending: 1 })
        .where('id', '=', id)
        .where('account_id', '=', owner)
        .execute(),
    );
  }

  /** Call once a recording's first part is stored. If that was held up, the end was announced without a recording. */
  async announceRecording(id: string, account_id: string): Promise<void> {
    if (!(await findCall(this.db, id, account_id))?.end_reason) return;
    await this.transact([account_id], async (transaction) => {
      const call = await findCall(transaction.db, id, account_id);
      if (call?.end_reason && call.has_recording)
        await transaction.changed({ type: 'ended', id, account_id });
    });
  }

  /** A call that is under way goes on, without a record. */
  async delete(id: string, accountId?: string): Promise<void> {
    await this.erasure.deleteCall(await this.#ownerOf(id, accountId), id);
  }

  /** Deletes the records that are past their retention. Returns how many there were. */
  async expire(signal?: AbortSignal): Promise<number> {
    return Number.isFinite(this.retentionDays) ? this.erasure.expire(this.#keptSince(), signal) : 0;
  }

  #keptSince(): number {
    return Date.now() - this.retentionDays * DAY_MS;
  }

  /** The account of a call that has a record or is live. */
  async #ownerOf(id: string, accountId?: string): Promise<string> {
    for (const pause of [0, ...LOOK_AGAIN_MS]) {
      if (pause) await sleep(pause);
      const owner = (await findCall(this.db, id))?.account_id ?? (await accountOfSession(this.db, id));
      if (owner !== undefined && owner === (accountId ?? owner)) return owner;
    }
    throw notFound('call');
  }
}
