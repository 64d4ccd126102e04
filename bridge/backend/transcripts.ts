import { setImmediate as yieldToOthers } from 'node:timers/promises';
import type { ParsedInput, RouteReply } from '../../protocol/backend.js';
import type { TranscriptLine } from '../../protocol/transcript.js';
import { HttpError, notFound } from '../http.js';
import { roomName } from '../meetings/room-name.js';
import { countErasures, userKey } from './end-users.js';
import type { Database } from './tables.js';

/** SQLite runs on the thread that relays every call, so a long transcript goes in parts. */
const DELETE_BATCH = 500;

type Paging = Pick<ParsedInput<'getTranscript'>, 'after' | 'limit'>;
type Meetings = ReturnType<typeof meetingsOf>;

/** A cursor is a row's time, then its position, which orders the rows of one millisecond. */
function readCursor(cursor: string): [number, number] {
  const match = /^(-?\d{1,15})\.(\d{1,15})$/.exec(cursor);
  if (!match) throw new HttpError(400, "after: expected the previous page's `next`");
  return [Number(match[1]), Number(match[2])];
}

/** One row more than the page holds shows whether another page follows. */
function nextCursor(rows: { at: number; position: number }[], limit: number): string | undefined {
  const last = rows.length > limit ? rows[limit - 1] : undefined;
  return last && `${last.at}.${last.position}`;
}

function meetingsOf(db: Database, accountId: string | undefined, userId?: string) {
  const all = db.selectFrom('meetings').select('meetings.id');
  if (!accountId) return all;
  const ofAccount = all.where('account_id', '=', accountId);
  return userId ? ofAccount.where('user_key', '=', userKey(accountId, userId)) : ofAccount;
}

/** Where a method's `accountId` is optional, it confines the call to that account. */
export class Transcripts {
  constructor(private readonly db: Database) {}

  async store({
    id,
    account_id,
    user_id,
    erasures,
    room,
    lines,
  }: ParsedInput<'storeTranscript'>): Promise<void> {
    if (lines.length === 0) return;
    const times = lines.map(({ timestamp }) => Date.parse(timestamp));
    await this.db.transaction().execute(async (db) => {
      // Also locks the account, so two batches of one meeting take turns.
      const { last_position } = await db
        .updateTable('accounts')
        .set((row) => ({ last_position: row('last_position', '+', lines.length) }))
        .where('id', '=', account_id)
        .returning('last_position')
        .executeTakeFirstOrThrow(() => notFound('account'));
      if (user_id && erasures !== (await countErasures(db, { account_id, user_id }))) return;
      const user_key = userKey(account_id, user_id);
      const first = last_position - lines.length + 1;

      const known = await db.selectFrom('meetings').selectAll().where('id', '=', id).executeTakeFirst();
      if (known && known.account_id !== account_id) throw notFound('meeting');
      const span = {
        started_at: Math.min(...times, known?.started_at ?? Infinity),
        last_line_at: Math.max(...times, known?.last_line_at ?? -Infinity),
      };
      await db
        .insertInto('meetings')
        .values({
          id,
          account_id,
          user_key,
          position: first,
          room: room ? JSON.stringify(room) : null,
          ...span,
        })
        .onConflict((conflict) => conflict.column('id').doUpdateSet(span))
        .execute();
      await db
        .insertInto('transcript_lines')
        .values(
          lines.map((line, index) => ({
            meeting_id: id,
            id: line.id,
            at: Date.parse(line.timestamp),
            position: first + index,
            body: JSON.stringify(line),
          })),
        )
        .onConflict((conflict) => conflict.doNothing())
        .execute();
    });
  }

  async list({
    id,
    user_id,
    after,
    limit,
  }: ParsedInput<'listMeetings'>): Promise<RouteReply<'listMeetings'>> {
    let query = meetingsOf(this.db, id, user_id).select([
      'room',
      'started_at as at',
      'last_line_at',
      'position',
    ]);
    if (after) {
      query = query.where((row) =>
        row(row.refTuple('started_at', 'position'), '<', row.tuple(...readCursor(after))),
      );
    }
    const rows = await query
      .orderBy('started_at', 'desc')
      .orderBy('position', 'desc')
      .limit(limit + 1)
      .execute();
    return {
      meetings: rows.slice(0, limit).map((row) => ({
        session_id: row.id,
        room: row.room === null ? undefined : (JSON.parse(row.room) as string),
        started_at: new Date(row.at).toISOString(),
        last_line_at: new Date(row.last_line_at).toISOString(),
      })),
      next: nextCursor(rows, limit),
    };
  }

  ofSession(id: string, paging: Paging, accountId?: string): Promise<RouteReply<'getTranscript'>> {
    return this.#page(meetingsOf(this.db, accountId).where('id', '=', id), paging);
  }

  /** `room` is LiveKit's name for it, or the one that the account chose. */
  ofRoom(room: string, paging: Paging, accountId: string): Promise<RouteReply<'getTranscript'>> {
    const names = [room, roomName(accountId, room.trim()) ?? room].map((name) => JSON.stringify(name));
    return this.#page(meetingsOf(this.db, accountId).where('room', 'in', names), paging);
  }

  /** The account that a meeting belongs to. */
  async ownerOf(id: string, accountId?: string): Promise<string> {
    const meeting = await meetingsOf(this.db, accountId)
      .select('account_id')
      .where('id', '=', id)
      .executeTakeFirstOrThrow(() => notFound('transcript'));
    return meeting.account_id;
  }

  async deleteAll(accountId: string, userId?: string): Promise<void> {
    for (const { id } of await meetingsOf(this.db, accountId, userId).execute()) await this.delete(id);
  }

  async #page(meetings: Meetings, { after, limit }: Paging): Promise<RouteReply<'getTranscript'>> {
    if (!(await meetings.limit(1).executeTakeFirst())) throw notFound('transcript');
    let query = this.db.selectFrom('transcript_lines').where('meeting_id', 'in', meetings);
    if (after) {
      query = query.where((row) => row(row.refTuple('at', 'position'), '>', row.tuple(...readCursor(after))));
    }
    const rows = await query
      .select(['meeting_id', 'at', 'position', 'body'])
      .orderBy('at')
      .orderBy('position')
      .limit(limit + 1)
      .execute();
    return {
      lines: rows
        .slice(0, limit)
        .map((row) => ({ ...(JSON.parse(row.body) as TranscriptLine), session_id: row.meeting_id })),
      next: nextCursor(rows, limit),
    };
  }

  async delete(id: string): Promise<void> {
    const some = this.db
      .selectFrom('transcript_lines')
      .select('id')
      .where('meeting_id', '=', id)
      .limit(DELETE_BATCH);
    const batch = this.db.deleteFrom('transcript_lines').where('meeting_id', '=', id).where('id', 'in', some);
    while ((await batch.executeTakeFirstOrThrow()).numDeletedRows) await yieldToOthers();
    await this.db.deleteFrom('meetings').where('id', '=', id).execute();
  }
}
