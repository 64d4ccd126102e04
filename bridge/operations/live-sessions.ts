import type { ParsedInput, RouteReply } from '../../protocol/backend.js';
import { STALE_MS, type ReportedSession } from '../../protocol/routes/reports.js';
import type { Database } from '../backend/tables.js';
import { notFound } from '../http.js';

/** A room is one session to its account, whichever agent is in it. */
function listedAs({ id, room, transport, protocol }: ReportedSession): string {
  return transport === 'room' && protocol === 'ava' ? room : id;
}

/** Makes a process's rows match its report, writing only what differs. Returns the sessions that it is to end. */
export async function storeSessions(
  db: Database,
  reporter_id: string,
  sessions: ReportedSession[],
): Promise<string[]> {
  const stored = await db
    .selectFrom('live_sessions')
    .select(['id', 'body', 'ending'])
    .where('reporter_id', '=', reporter_id)
    .execute();
  const gone = new Map(stored.map(({ id, body }) => [id, body]));
  for (const session of sessions) {
    const { id, account_id, token_id } = session;
    const [body, before] = [JSON.stringify(session), gone.get(id)];
    gone.delete(id);
    if (body === before) continue;
    const listed_as = JSON.stringify(listedAs(session));
    await db
      .insertInto('live_sessions')
      .values({ reporter_id, id, account_id, token_id, listed_as, ending: 0, body })
      .onConflict((conflict) => conflict.columns(['reporter_id', 'id']).doUpdateSet({ body }))
      .execute();
  }
  if (gone.size > 0) {
    await db
      .deleteFrom('live_sessions')
      .where('reporter_id', '=', reporter_id)
      .where('id', 'in', [...gone.keys()])
      .execute();
  }
  return stored.filter(({ id, ending }) => ending && !gone.has(id)).map(({ id }) => id);
}

/** A process's sessions whose token has no row. An expired token keeps its row for as long as it has a session. */
export async function revokedSessions(db: Database, reporter_id: string): Promise<string[]> {
  const rows = await db
    .selectFrom('live_sessions')
    .leftJoin('tokens', 'tokens.id', 'token_id')
    .select('live_sessions.id')
    .where('reporter_id', '=', reporter_id)
    .where('tokens.id', 'is', null)
    .execute();
  return rows.map(({ id }) => id);
}

/** A process's sessions that their accounts have asked to end, perhaps before it first reported them. */
export async function endedCalls(db: Database, reporter_id: string): Promise<string[]> {
  const rows = await db
    .selectFrom('live_sessions')
    .select('id')
    .where('reporter_id', '=', reporter_id)
    .where((session) =>
      session(
        session.selectFrom('calls').select('calls.ending').whereRef('calls.id', '=', 'live_sessions.id'),
        '=',
        1,
      ),
    )
    .execute();
  return rows.map(({ id }) => id);
}

/** Marks an account's session to be ended, if a process lists it. */
export async function orderEnd(db: Database, account_id: string, id: string): Promise<void> {
  await db
    .updateTable('live_sessions')
    .set({ ending: 1 })
    .where((row) => row.and({ account_id, id }))
    .execute();
}

export async function accountOfSession(db: Database, id: string): Promise<string | undefined> {
  const session = db.selectFrom('live_sessions').select('account_id').where('id', '=', id);
  return (await session.executeTakeFirst())?.account_id;
}

/** Which of these sessions were in their process's last report, however old, and when that came. */
export function reportsOf(db: Database, accountId: string, ids: string[]) {
  return db
    .selectFrom('live_sessions')
    .innerJoin('reporters', 'reporters.id', 'reporter_id')
    .select(['live_sessions.id', 'reported_at'])
    .where('account_id', '=', accountId)
    .where('live_sessions.id', 'in', ids)
    .execute();
}

/**
 * Which of these sessions have not ended, and when each was last reported. No report could arrive while the backend
 * was down, so until `STALE_MS` after `upSince` a silent process still counts.
 */
export async function lastReports(db: Database, accountId: string, ids: string[], upSince: number) {
  const rows = await reportsOf(db, accountId, ids);
  return rows.filter(({ reported_at }) => Math.max(reported_at, upSince) >= Date.now() - STALE_MS);
}

/** The sessions of the processes that are still reporting. */
export class LiveSessions {
  constructor(private readonly db: Database) {}

  async list(accountId?: string) {
    const rows = await this.#live(accountId).select(['body', 'ending', 'worker_id']).execute();
    return rows
      .map(({ body, ending, worker_id }) => ({
        ...(JSON.parse(body) as ReportedSession),
        worker_id,
        ending: ending === 1,
      }))
      .sort((a, b) => Date.parse(a.started_at) - Date.parse(b.started_at) || (a.id < b.id ? -1 : 1));
  }

  async summarise(accountId?: string): Promise<RouteReply<'loadSessions'>['sessions']> {
    const summaries = (await this.list(accountId)).map((session) => ({ ...session, id: listedAs(session) }));
    return [...new Map(summaries.map((summary) => [summary.id, summary])).values()];
  }

  async count({ account_id, token_id, except }: ParsedInput<'countSessions'>) {
    let sessions = this.#live(account_id);
    if (except.length > 0) {
      const known = except.map((id) => JSON.stringify(id));
      sessions = sessions.where('listed_as', 'not in', known);
    }
    return sessions
      .select(({ fn }) => {
        const distinct = fn.count<number>('listed_as').distinct();
        return [
          distinct.as('sessions'),
          distinct.filterWhere('token_id', '=', token_id ?? '').as('of_token'),
        ];
      })
      .executeTakeFirstOrThrow();
  }

  /** Marks a session to be ended. Its worker learns of that in the reply to its next report. */
  async end(id: string): Promise<void> {
    const holders = this.#live().select('reporter_id').where('live_sessions.id', '=', id);
    const { numUpdatedRows } = await this.db
      .updateTable('live_sessions')
      .set({ ending: 1 })
      .where('id', '=', id)
      .where('reporter_id', 'in', holders)
      .executeTakeFirstOrThrow();
    if (numUpdatedRows === 0n) throw notFound('live session');
  }

  #live(accountId?: string) {
    const live = this.db
      .selectFrom('live_sessions')
      .innerJoin('reporters', 'reporters.id', 'reporter_id')
      .where('reported_at', '>=', Date.now() - STALE_MS);
    return accountId ? live.where('account_id', '=', accountId) : live;
  }
}
