import { sql, type SqlBool } from 'kysely';
import type { UsageKind } from '../../protocol/billing.js';
import type { CallEndReason, CallEvent } from '../../protocol/calls.js';
import { key, ownedBy, required } from '../backend/columns.js';
import { userKey } from '../backend/end-users.js';
import type { Database, Json } from '../backend/tables.js';

export interface CallTables {
  /** A call's figures. Whoever changes a row locks its account first. */
  calls: {
    id: string;
    account_id: string;
    persona_id: string | null;
    /** From `callUserKey`. */
    user_key: string | null;
    started_at: number;
    ended_at: number | null;
    end_reason: CallEndReason | null;
    end_detail: Json | null;
    /** The sum of its usage lines, set in the transaction that adds them. */
    nano_usd: number;
    turns: number;
    errors: number;
    /** Set with `setHasRecording`. */
    has_recording: 0 | 1;
    erased: 0 | 1;
    /** Its account has asked for it to be ended. */
    ending: 0 | 1;
    /** It was among the live sessions when an update arrived. */
    reported: 0 | 1;
    /** When an update last showed it to be going on. */
    seen_at: number;
    /** The fields of its start that have no column and hold no words. */
    body: Json;
  };
  /** An event without its words. A version with less `progress` does not replace it. */
  call_events: { call_id: string; seq: number; type: CallEvent['type']; progress: number; body: Json };
  /** All that an erasure removes. `seq` is an event's, `USER_SEQ` or `ANALYSIS_SEQ`. */
  call_words: { call_id: string; seq: number; body: Json };
  /** The latest erasure of each scope. It also covers calls that began before it and are stored after it. */
  call_erasures: { account_id: string; scope: string; erased_at: number };
  /** Keeps a late update from bringing a record back. */
  deleted_calls: { account_id: string; id: string };
  /** The sums of the usage lines that have expired. */
  expired_usage: { account_id: string; day: number; kind: UsageKind; quantity: number; nano_usd: number };
  /** Digests of the ids of some expired lines, separated by spaces, by which a repeat is recognised. */
  expired_line_ids: { account_id: string; day: number; digests: string };
}
export type CallRow = CallTables['calls'];

/** The row of `call_words` that holds `user_id` and `metadata`. */
export const USER_SEQ = -1;
export const ANALYSIS_SEQ = -2;

/** The same in every account, so that the admin key can list a user's calls across accounts. */
export const callUserKey = (userId: string) => userKey('*', userId);

/** The columns that each index of `calls` has ahead of `started_at` and `id`. */
const INDEXES = {
  calls_newest: [],
  calls_of_reason: ['end_reason'],
  calls_of_user: ['user_key'],
  calls_of_account: ['account_id'],
  calls_of_account_reason: ['account_id', 'end_reason'],
  calls_of_account_user: ['account_id', 'user_key'],
  calls_of_persona: ['persona_id', 'account_id'],
  calls_of_persona_reason: ['persona_id', 'account_id', 'end_reason'],
} as const;
export type CallIndex = keyof typeof INDEXES;
export const columnsOf = (index: CallIndex) => INDEXES[index];

/**
 * True of every call, since no id has a space. Each index is partial on its own such condition, so a query can use
 * only the index that it names. PostgreSQL would otherwise read all calls by time whenever it expects many to match.
 */
export const usingIndex = (index: CallIndex) => sql<SqlBool>`id <> ${sql.lit(`index ${index}`)}`;

export async function addCallRecords({ schema }: Database, padding: string): Promise<void> {
  const steps = [
    schema
      .createTable('calls')
      .addColumn('id', 'text', key)
      .addColumn('account_id', 'text', required)
      .addColumn('persona_id', 'text')
      .addColumn('user_key', 'text')
      .addColumn('started_at', 'bigint', required)
      .addColumn('ended_at', 'bigint')
      .addColumn('end_reason', 'text')
      .addColumn('end_detail', 'text')
      .addColumn('nano_usd', 'bigint', required)
      .addColumn('turns', 'integer', required)
      .addColumn('errors', 'integer', required)
      .addColumn('has_recording', 'integer', required)
      .addColumn('erased', 'integer', required)
      .addColumn('ending', 'integer', required)
      .addColumn('reported', 'integer', required)
      .addColumn('seen_at', 'bigint', required)
      .addColumn('body', 'text', required),
    ...(Object.keys(INDEXES) as CallIndex[]).map((name) =>
      columnsOf(name)
        .filter((column) => column !== 'account_id')
        .reduce(
          (index, column) => index.where(sql.ref(column), 'is not', null),
          schema
            .createIndex(name)
            .on('calls')
            .columns([...columnsOf(name), 'started_at', 'id'])
            .where(usingIndex(name)),
        ),
    ),
    schema.createIndex('calls_open').on('calls').column('ended_at').where('ended_at', 'is', null),
    schema
      .createTable('call_events')
      .addColumn('call_id', 'text', ownedBy('calls'))
      .addColumn('seq', 'bigint', required)
      .addColumn('type', 'text', required)
      .addColumn('progress', 'bigint', required)
      .addColumn('body', 'text', required)
      .addPrimaryKeyConstraint('call_events_key', ['call_id', 'seq']),
    schema
      .createTable('call_words')
      .addColumn('call_id', 'text', ownedBy('calls'))
      .addColumn('seq', 'bigint', required)
      .addColumn('padding', 'text', (column) => column.defaultTo(padding))
      .addColumn('body', 'text', required)
      .addPrimaryKeyConstraint('call_words_key', ['call_id', 'seq']),
    schema
      .createTable('call_erasures')
      .addColumn('account_id', 'text', ownedBy('accounts'))
      .addColumn('scope', 'text', required)
      .addColumn('erased_at', 'bigint', required)
      .addPrimaryKeyConstraint('call_erasures_key', ['account_id', 'scope']),
    schema
      .createTable('deleted_calls')
      .addColumn('account_id', 'text', ownedBy('accounts'))
      .addColumn('id', 'text', required)
      .addPrimaryKeyConstraint('deleted_calls_key', ['account_id', 'id']),
    schema
      .createTable('expired_usage')
      .addColumn('account_id', 'text', required)
      .addColumn('day', 'integer', required)
      .addColumn('kind', 'text', required)
      .addColumn('quantity', 'double precision', required)
      .addColumn('nano_usd', 'bigint', required)
      .addPrimaryKeyConstraint('expired_usage_key', ['account_id', 'day', 'kind']),
    schema
      .createTable('expired_line_ids')
      .addColumn('account_id', 'text', required)
      .addColumn('day', 'integer', required)
      .addColumn('digests', 'text', required),
    schema.createIndex('expired_line_ids_of_day').on('expired_line_ids').columns(['account_id', 'day']),
    schema.createIndex('usage_by_day').on('usage_lines').columns(['day', 'account_id', 'position']),
  ];
  for (const step of steps) await step.execute();
}
