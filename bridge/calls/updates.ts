import type { ParsedInput } from '../../protocol/backend.js';
import { WORD_FIELDS, type CallEvent } from '../../protocol/calls.js';
import { Personas } from '../backend/personas.js';
import type { Database, Tables } from '../backend/tables.js';
import { reportsOf } from '../operations/live-sessions.js';
import { eraseStored, isDeleted, isErased } from './erasure.js';
import type { CallTransaction } from './hooks.js';
import { findCall, type CallBody, type CallUser } from './records.js';
import { ANALYSIS_SEQ, callUserKey, USER_SEQ, type CallRow } from './schema.js';

type Update = ParsedInput<'storeCalls'>['updates'][number];
type CallEnd = NonNullable<Update['end']>;

const TOOL_PROGRESS = { running: 0, unconfirmed: 1, confirmed: 2, failed: 2 };

/** Never falls as an event goes on. A turn's text only grows until it is over, and no length reaches a time. */
function progressOf(event: CallEvent): number {
  if (event.type === 'tool_call') return TOOL_PROGRESS[event.outcome];
  if (event.type !== 'turn') return 0;
  if (event.ending) return Date.parse(event.ended_at ?? event.at);
  return (
    (event.user?.length ?? 0) + (event.assistant?.length ?? 0) + (event.latency_ms === undefined ? 0 : 1)
  );
}

function splitWords(event: CallEvent) {
  const isWord = ([field]: [string, unknown]) => WORD_FIELDS.some((name) => name === field);
  const fields = Object.entries(event);
  const words = event.type === 'turn' && event.excluded ? [] : fields.filter(isWord);
  return {
    figures: JSON.stringify(Object.fromEntries(fields.filter((field) => !isWord(field)))),
    words: words.length > 0 ? JSON.stringify(Object.fromEntries(words)) : undefined,
  };
}

async function putWords(db: Database, rows: Tables['call_words'][]): Promise<void> {
  if (rows.length === 0) return;
  await db
    .insertInto('call_words')
    .values(rows)
    .onConflict((conflict) =>
      conflict.columns(['call_id', 'seq']).doUpdateSet((row) => ({ body: row.ref('excluded.body') })),
    )
    .execute();
}

/** Stores the events that are not behind their stored versions. Returns the call's new counts, if any was stored. */
async function storeEvents(db: Database, call: CallRow, events: CallEvent[]) {
  if (events.length === 0) return undefined;
  const call_id = call.id;
  const seqs = events.map(({ seq }) => seq);
  const stored = await db
    .selectFrom('call_events')
    .select(['seq', 'type', 'progress'])
    .where('call_id', '=', call_id)
    .where('seq', 'in', seqs)
    .execute();
  const latest = new Map(stored.map((row) => [row.seq, row.progress]));
  const newer = new Map<number, CallEvent>();
  for (const event of events) {
    if (progressOf(event) < (latest.get(event.seq) ?? -Infinity)) continue;
    latest.set(event.seq, progressOf(event));
    newer.set(event.seq, event);
  }
  if (newer.size === 0) return undefined;

  const parts = [...newer].map(([seq, event]) => ({ seq, type: event.type, event, ...splitWords(event) }));
  await db
    .insertInto('call_events')
    .values(
      parts.map(({ seq, type, event, figures }) => ({
        call_id,
        seq,
        type,
        progress: progressOf(event),
        body: figures,
      })),
    )
    .onConflict((conflict) =>
      conflict.columns(['call_id', 'seq']).doUpdateSet((row) => ({
        type: row.ref('excluded.type'),
        progress: row.ref('excluded.progress'),
        body: row.ref('excluded.body'),
      })),
    )
    .execute();
  const replaced = stored.filter(({ seq }) => newer.has(seq));
  if (!call.erased) {
    await putWords(
      db,
      parts.flatMap(({ seq, words }) => (words ? { call_id, seq, body: words } : [])),
    );
    const emptied = parts
      .filter(({ seq, words }) => !words && replaced.some((row) => row.seq === seq))
      .map(({ seq }) => seq);
    if (emptied.length > 0)
      await db.deleteFrom('call_words').where('call_id', '=', call_id).where('seq', 'in', emptied).execute();
  }
  const added = (type: CallEvent['type']) =>
    parts.filter((part) => part.type === type).length - replaced.filter((row) => row.type === type).length;
  return { turns: call.turns + added('turn'), errors: call.errors + added('error') };
}

/** Writes only the columns that differ, since SQLite rewrites the indexes of every column that is set. */
async function change(db: Database, call: CallRow, fields: Partial<CallRow>): Promise<void> {
  const differing = Object.entries(fields).filter(([name, value]) => call[name as keyof CallRow] !== value);
  if (differing.length === 0) return;
  await db.updateTable('calls').set(Object.fromEntries(differing)).where('id', '=', call.id).execute();
  Object.assign(call, fields);
}

export async function closeCall(transaction: CallTransaction, call: CallRow, end: CallEnd): Promise<void> {
  await change(transaction.db, call, {
    ended_at: Math.max(Date.parse(end.at), call.started_at),
    end_reason: end.reason,
    end_detail: end.detail === undefined ? null : JSON.stringify(end.detail),
  });
  await transaction.changed({ type: 'ended', id: call.id, account_id: call.account_id });
}

/** The first end counts, except that a real one replaces `cut_off`. */
function replacesEnd({ end_reason }: CallRow, end: CallEnd): boolean {
  return end_reason === null || (end_reason === 'cut_off' && end.reason !== 'cut_off');
}

function bodyOf({ token_id, protocol, transport, client_source, room }: Update): CallBody {
  return { token_id, protocol, transport, client_source, room };
}

/** Undefined if the record has been deleted, would have expired, or is another account's. */
async function insertCall(db: Database, update: Update, keptSince: number): Promise<CallRow | undefined> {
  const { id, account_id } = update;
  const started_at = Date.parse(update.started_at);
  if (started_at < keptSince || (await isDeleted(db, account_id, id))) return undefined;
  const { cost } = await db
    .selectFrom('usage_lines')
    .select(({ fn }) => fn.sum<number | string | null>('nano_usd').as('cost'))
    .where('account_id', '=', account_id)
    .where('session_id', '=', id)
    .executeTakeFirstOrThrow();
  return db
    .insertInto('calls')
    .values({
      id,
      account_id,
      started_at,
      nano_usd: Number(cost),
      turns: 0,
      errors: 0,
      has_recording: 0,
      erased: 0,
      ending: 0,
      reported: 0,
      seen_at: Date.now(),
      body: JSON.stringify(bodyOf(update)),
    })
    .onConflict((conflict) => conflict.doNothing())
    .returningAll()
    .executeTakeFirst();
}

/** Fills in what the record lacks of the call's start, and erases the record if that puts it under an erasure. */
async function storeStart(transaction: CallTransaction, call: CallRow, update: Update, isNew: boolean) {
  const { db } = transaction;
  const { user_id, metadata } = update;
  let { persona_id, user_key } = call;
  if (persona_id === null && update.persona_id !== undefined) {
    // A refused call may have asked for another account's persona.
    const owner = (await new Personas(db).find(update.persona_id, undefined))?.account_id;
    if (owner === undefined || owner === call.account_id) persona_id = update.persona_id;
  }
  if (!call.erased && user_id !== undefined) user_key ??= callUserKey(user_id);
  const started_at = Math.min(call.started_at, Date.parse(update.started_at));
  const isNews = persona_id !== call.persona_id || user_key !== call.user_key || started_at < call.started_at;
  const body = JSON.stringify({ ...bodyOf(update), ...(JSON.parse(call.body) as CallBody) });
  await change(db, call, { persona_id, user_key, started_at, body });

  if (!call.erased && (isNew || isNews) && (await isErased(db, call))) {
    await eraseStored(transaction, [call.id]);
    Object.assign(call, { erased: 1, user_key: null });
  }
  if (call.erased || (user_id === undefined && metadata === undefined)) return;
  const stored = await db
    .selectFrom('call_words')
    .select('body')
    .where('call_id', '=', call.id)
    .where('seq', '=', USER_SEQ)
    .executeTakeFirst();
  const user = JSON.stringify({ user_id, metadata, ...(JSON.parse(stored?.body ?? '{}') as CallUser) });
  if (user !== stored?.body) await putWords(db, [{ call_id: call.id, seq: USER_SEQ, body: user }]);
}

/** Adds an update to its call's record, or drops it. A call that began before `keptSince` gets no new record. */
export async function storeUpdate(transaction: CallTransaction, update: Update, keptSince: number) {
  const { db } = transaction;
  const { id, account_id, end, analysis } = update;
  if (!transaction.accounts.has(account_id)) return;
  const stored = await findCall(db, id, account_id);
  const call = stored ?? (await insertCall(db, update, keptSince));
  if (!call) return;

  await storeStart(transaction, call, update, !stored);
  const counts = await storeEvents(db, call, update.events);
  const isListed = !end && !call.reported && (await reportsOf(db, account_id, [id])).length > 0;
  await change(db, call, {
    ...counts,
    reported: isListed ? 1 : call.reported,
    seen_at: counts && !end ? Date.now() : call.seen_at,
  });
  if (!stored) await transaction.changed({ type: 'started', id, account_id });
  if (end && replacesEnd(call, end)) await closeCall(transaction, call, end);

  if (!analysis || call.erased) return;
  const { numInsertedOrUpdatedRows: isFirst } = await db
    .insertInto('call_words')
    .values({ call_id: id, seq: ANALYSIS_SEQ, body: JSON.stringify(analysis) })
    .onConflict((conflict) => conflict.doNothing())
    .executeTakeFirstOrThrow();
  if (isFirst) await transaction.changed({ type: 'analyzed', id, account_id });
}
