import type { Database } from '../backend/tables.js';
import { columnsOf, usingIndex, type CallIndex, type CallRow } from './schema.js';

/** Which calls to read. Both times are of a call's start, and inclusive. */
export interface CallFilter {
  account_id?: string;
  /** Needs `account_id`. */
  persona_id?: string;
  user_key?: string;
  end_reason?: NonNullable<CallRow['end_reason']>;
  from?: number;
  to?: number;
}

/** A call's place in the order of all calls. */
export type Position = Pick<CallRow, 'started_at' | 'id'>;

const KEYS = ['account_id', 'persona_id', 'user_key', 'end_reason'] as const;
const SCANNED = [...KEYS, 'id', 'started_at', 'ended_at', 'erased'] as const;
export type ScannedCall = Pick<CallRow, (typeof SCANNED)[number]>;

/** It holds exactly the filter's calls, except that a user's calls are not indexed by persona or end reason. */
function indexFor({ account_id, persona_id, user_key, end_reason }: CallFilter): CallIndex {
  if (user_key) return account_id ? 'calls_of_account_user' : 'calls_of_user';
  if (persona_id) return end_reason ? 'calls_of_persona_reason' : 'calls_of_persona';
  if (account_id) return end_reason ? 'calls_of_account_reason' : 'calls_of_account';
  return end_reason ? 'calls_of_reason' : 'calls_newest';
}

export function matches(call: ScannedCall, filter: CallFilter): boolean {
  const { from = -Infinity, to = Infinity } = filter;
  const isInTime = call.started_at >= from && call.started_at <= to;
  return isInTime && KEYS.every((key) => filter[key] === undefined || filter[key] === call[key]);
}

/** The next calls in the filter's index, newest first. Some may not match the filter. */
export function scan(
  db: Database,
  filter: CallFilter,
  limit: number,
  after?: Position,
): Promise<ScannedCall[]> {
  const index = indexFor(filter);
  let calls = db.selectFrom('calls').select(SCANNED).where(usingIndex(index));
  for (const column of columnsOf(index)) calls = calls.where(column, '=', filter[column] ?? null);
  if (filter.from !== undefined) calls = calls.where('started_at', '>=', filter.from);
  // Given two upper bounds, SQLite may start from the farther one.
  if (after && after.started_at <= (filter.to ?? Infinity)) {
    calls = calls.where((row) =>
      row(row.refTuple('started_at', 'id'), '<', row.tuple(after.started_at, after.id)),
    );
  } else if (filter.to !== undefined) calls = calls.where('started_at', '<=', filter.to);
  return calls.orderBy('started_at', 'desc').orderBy('id', 'desc').limit(limit).execute();
}
