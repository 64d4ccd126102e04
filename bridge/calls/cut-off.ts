import { setImmediate as yieldToOthers } from 'node:timers/promises';
import { REPORT_MS, STALE_MS } from '../../protocol/routes/reports.js';
import type { Database } from '../backend/tables.js';
import { reportsOf } from '../operations/live-sessions.js';
import type { Transact } from './hooks.js';
import { findCall } from './records.js';
import type { CallRow } from './schema.js';
import { closeCall } from './updates.js';

export const WATCH_MS = REPORT_MS;
/** How long a call's end may take to arrive, once its worker has stopped listing it. */
const CLOSING_MS = 6000;
/** How long a call that no worker has listed yet may stay without news. Loading its persona may take ten seconds. */
const SET_UP_MS = 15_000;

/** What earlier checks have seen of an open call. */
interface Sighting {
  reportedAt?: number;
  unlistedSince?: number;
}

/** Closes the records of calls whose workers have died. Several processes may watch one database. */
export class CutOffWatch {
  #sightings = new Map<string, Sighting>();
  #checkedAt = -Infinity;
  /** Since when reports could have arrived without a break. */
  #upSince = 0;

  constructor(
    private readonly db: Database,
    private readonly transact: Transact,
  ) {}

  /** To be called every `WATCH_MS`. A longer gap, or a failed check, means that reports could not arrive either. */
  async check(): Promise<void> {
    const checkedBefore = this.#checkedAt;
    this.#checkedAt = -Infinity;
    const open = await this.db
      .selectFrom('calls')
      .select(['id', 'account_id', 'reported', 'seen_at'])
      .where('ended_at', 'is', null)
      .execute();
    const sessions = await this.db
      .selectFrom('live_sessions')
      .innerJoin('reporters', 'reporters.id', 'reporter_id')
      .select((session) => [
        'live_sessions.id',
        'account_id',
        'reported_at',
        session
          .selectFrom('calls')
          .select('ended_at')
          .whereRef('calls.id', '=', 'live_sessions.id')
          .where('end_reason', '=', 'cut_off')
          .as('cut_off_at'),
      ])
      .orderBy('reported_at')
      .execute();
    const now = Date.now();
    if (now - checkedBefore > 2 * WATCH_MS) this.#upSince = now;
    this.#checkedAt = now;

    const reports = new Map(sessions.map(({ id, reported_at }) => [id, reported_at]));
    const earlier = this.#sightings;
    this.#sightings = new Map();
    for (const call of open) {
      const reportedAt = reports.get(call.id);
      const sighting =
        reportedAt === undefined ? { unlistedSince: now, ...earlier.get(call.id) } : { reportedAt };
      this.#sightings.set(call.id, sighting);
      if (!this.#isOver(call, sighting, now)) continue;
      await this.#close(call, sighting);
      await yieldToOthers();
    }
    for (const { id, account_id, reported_at, cut_off_at } of sessions) {
      const isBack = cut_off_at !== null && reported_at - cut_off_at > STALE_MS;
      if (isBack) await this.#reopen(id, account_id);
    }
  }

  #isOver(call: Pick<CallRow, 'reported' | 'seen_at'>, sighting: Sighting, now: number): boolean {
    const { reportedAt, unlistedSince } = sighting;
    const silentMs = now - Math.max(this.#upSince, call.seen_at, unlistedSince ?? reportedAt ?? 0);
    if (unlistedSince === undefined) return silentMs > STALE_MS;
    return silentMs >= (call.reported || reportedAt !== undefined ? CLOSING_MS : SET_UP_MS);
  }

  #close(seen: Pick<CallRow, 'id' | 'account_id' | 'seen_at'>, sighting: Sighting): Promise<void> {
    const { id, account_id } = seen;
    const { reportedAt = 0 } = sighting;
    return this.transact([account_id], async (transaction) => {
      const call = await findCall(transaction.db, id);
      if (call?.ended_at !== null || call.seen_at !== seen.seen_at) return;
      const reports = await reportsOf(transaction.db, account_id, [id]);
      if (reports.some(({ reported_at }) => reported_at > reportedAt)) return;
      const at = new Date(Math.max(reportedAt, call.seen_at)).toISOString();
      await closeCall(transaction, call, { at, reason: 'cut_off' });
    });
  }

  /** Its worker is reporting it again, so it had only been out of reach. */
  async #reopen(id: string, account_id: string): Promise<void> {
    await this.transact([account_id], ({ db }) =>
      db
        .updateTable('calls')
        .set({ ended_at: null, end_reason: null, end_detail: null })
        .where((row) => row.and({ id, account_id, end_reason: 'cut_off' }))
        .execute(),
    );
  }
}
