import type { ParsedInput, RouteReply } from '../../protocol/backend.js';
import type { Database } from '../backend/tables.js';
import { endedCalls, revokedSessions, storeSessions } from './live-sessions.js';
import { deleteOldMetrics, minuteNow, storeMetrics } from './metric-store.js';

/** A reporter's row prevents counting its metrics twice, so it is kept longer than most outages last. */
const REPORTER_KEPT_MS = 3_600_000;

/** Takes in what bridges and workers report of their calls. */
export class Reports {
  #sweptMinute = 0;

  constructor(private readonly db: Database) {}

  async take(report: ParsedInput<'reportCalls'>): Promise<RouteReply<'reportCalls'>> {
    const { id, worker_id = id, memory_mb, sessions, serial, tally: rows } = report;
    await this.#sweep();
    return this.db.transaction().execute(async (db) => {
      const fields = { worker_id, memory_mb: sessions.length > 0 ? memory_mb : 0, reported_at: Date.now() };
      // This locks the row, so a report that is sent again waits for the first.
      const last = await db
        .insertInto('reporters')
        .values({ id, serial: -1, ...fields })
        .onConflict((conflict) => conflict.column('id').doUpdateSet(fields))
        .returning('serial')
        .executeTakeFirstOrThrow();
      const ended = await storeSessions(db, id, sessions);
      if (sessions.length > 0) ended.push(...(await endedCalls(db, id)));
      const revoked = sessions.length > 0 ? await revokedSessions(db, id) : [];
      if (rows.length > 0 && serial > last.serial) {
        await db.updateTable('reporters').set({ serial }).where('id', '=', id).execute();
        await storeMetrics(db, rows);
      }
      return { end: [...new Set([...ended, ...revoked])], revoked };
    });
  }

  async #sweep(): Promise<void> {
    if (this.#sweptMinute === minuteNow()) return;
    this.#sweptMinute = minuteNow();
    await this.db
      .deleteFrom('reporters')
      .where('reported_at', '<', Date.now() - REPORTER_KEPT_MS)
      .execute();
    await deleteOldMetrics(this.db);
  }
}
