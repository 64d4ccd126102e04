import type { CallAnalysis, CallEvent, CallRecord, CallStart, CallSummary } from '../../protocol/calls.js';
import { toUsd } from '../backend/money.js';
import type { Database } from '../backend/tables.js';
import { ANALYSIS_SEQ, USER_SEQ, type CallRow } from './schema.js';

export type CallBody = Pick<CallStart, 'token_id' | 'protocol' | 'transport' | 'client_source' | 'room'>;
export type CallUser = Pick<CallStart, 'user_id' | 'metadata'>;

/** With an account, only a call of that account. */
export async function findCall(db: Database, id: string, accountId?: string): Promise<CallRow | undefined> {
  const row = await db.selectFrom('calls').selectAll().where('id', '=', id).executeTakeFirst();
  return accountId === undefined || row?.account_id === accountId ? row : undefined;
}

/** False, with nothing changed, if the call has no record or has been erased. An erasure clears the flag itself. */
export async function setHasRecording(db: Database, id: string, hasRecording: boolean): Promise<boolean> {
  const { numUpdatedRows } = await db
    .updateTable('calls')
    .set({ has_recording: hasRecording ? 1 : 0 })
    .where('id', '=', id)
    .where('erased', '=', 0)
    .executeTakeFirstOrThrow();
  return numUpdatedRows > 0n;
}

function describe(row: CallRow, user = '{}'): CallSummary {
  return {
    id: row.id,
    account_id: row.account_id,
    persona_id: row.persona_id ?? undefined,
    ...(JSON.parse(user) as CallUser),
    ...(JSON.parse(row.body) as CallBody),
    started_at: new Date(row.started_at).toISOString(),
    ended_at: row.ended_at === null ? null : new Date(row.ended_at).toISOString(),
    end_reason: row.end_reason,
    end_detail: row.end_detail === null ? undefined : (JSON.parse(row.end_detail) as string),
    cost_usd: toUsd(row.nano_usd),
    turns: row.turns,
    errors: row.errors,
    has_recording: row.has_recording === 1,
    erased: row.erased === 1,
  };
}

/** In the order of `ids`. A call that has no record is left out. */
export async function readSummaries(db: Database, ids: string[]): Promise<CallSummary[]> {
  if (ids.length === 0) return [];
  const rows = await db
    .selectFrom('calls')
    .leftJoin('call_words', (join) => join.onRef('call_id', '=', 'id').on('seq', '=', USER_SEQ))
    .selectAll('calls')
    .select('call_words.body as user')
    .where('id', 'in', ids)
    .execute();
  const summaries = new Map(rows.map((row) => [row.id, describe(row, row.user ?? undefined)]));
  return ids.flatMap((id) => summaries.get(id) ?? []);
}

/** With an account, only a call of that account. `db` should be a transaction, since this takes three queries. */
export async function readCall(
  db: Database,
  id: string,
  accountId?: string,
): Promise<CallRecord | undefined> {
  const row = await findCall(db, id, accountId);
  if (!row) return undefined;
  const partsIn = (table: 'call_events' | 'call_words') =>
    db.selectFrom(table).select(['seq', 'body']).where('call_id', '=', id).orderBy('seq').execute();
  const words = new Map((await partsIn('call_words')).map(({ seq, body }) => [seq, body]));
  const events = (await partsIn('call_events')).map(({ seq, body }): CallEvent => {
    const event = { ...JSON.parse(body), ...JSON.parse(words.get(seq) ?? '{}') } as CallEvent;
    const isUnfinished = row.ended_at !== null && event.type === 'tool_call' && event.outcome === 'running';
    return isUnfinished ? { ...event, outcome: 'unconfirmed' } : event;
  });
  const analysis = words.get(ANALYSIS_SEQ);
  return {
    ...describe(row, words.get(USER_SEQ)),
    events,
    analysis: analysis === undefined ? undefined : (JSON.parse(analysis) as CallAnalysis),
  };
}
