import { sql } from 'kysely';
import { setImmediate as yieldToOthers } from 'node:timers/promises';
import { newId } from '../../common/ids.js';
import type { WebhookEvent } from '../../protocol/routes/webhooks.js';
import type { Database } from '../backend/tables.js';
import { DAY_MS } from '../backend/usage.js';
import type { CallChange } from '../calls/hooks.js';
import { findCall } from '../calls/records.js';
import { isSuccess, type Outcome } from './post.js';
import type { DeliveryRow } from './schema.js';

/** The deadline of an attempt, from reading the record to the receiver's status line. */
export const ATTEMPT_MS = 15_000;
/** If its sender has stored no outcome by then, a delivery is due again. */
const LEASE_MS = ATTEMPT_MS + 10_000;

/** The pause after each failure in a row. Later ones take the longest, which also bounds `Retry-After`. */
const PAUSES_S = [2, 5, 10, 30, 60, 120, 300, 900, 1800];
const LONGEST_PAUSE_S = 3600;
const JITTER = 0.2;
const RETRY_FOR_MS = DAY_MS;
const KEPT_MS = 30 * DAY_MS;
/** By this status a receiver says that it wants no more. */
const GONE = 410;

/** SQLite runs on the thread that relays every call, so no statement deletes more than this. */
const DELETE_BATCH = 200;

/** A delivery that one process may send until its `next_attempt_at`. */
export type Lease = DeliveryRow & { next_attempt_at: number };

export interface Attempt {
  lease: Lease;
  startedAt: number;
  /** Absent if a shutdown cut the attempt short, which then does not count. */
  outcome?: Outcome;
}

/** The columns of a delivery that is due now, with all its retries ahead. */
export function freshlyQueued(now = Date.now()) {
  return { state: 'pending', queued_at: now, next_attempt_at: now, failures: 0 } as const;
}

/** Queues a change for the webhooks that want it, in the change's transaction. Returns whether any does. */
export async function enqueue(db: Database, { type, id: call_id, account_id }: CallChange): Promise<boolean> {
  const event: WebhookEvent = `call.${type}`;
  const webhooks = await db
    .selectFrom('webhooks')
    .select((webhook) => [
      'id',
      'events',
      webhook
        .selectFrom('webhook_deliveries')
        .select(({ fn }) => fn.max('position').as('position'))
        .whereRef('webhook_id', '=', 'webhooks.id')
        .as('last_position'),
    ])
    .where('account_id', '=', account_id)
    .execute();
  if (webhooks.length === 0) return false;

  // A refused call never started, which shows only once its end is stored.
  if (type === 'ended' && (await findCall(db, call_id))?.end_reason === 'refused') {
    await db
      .deleteFrom('webhook_deliveries')
      .where((row) => row.and({ call_id, event: 'call.started', attempts: 0 }))
      .execute();
  }
  const subscribed = webhooks.filter(({ events }) => (JSON.parse(events) as WebhookEvent[]).includes(event));
  if (subscribed.length === 0) return false;
  // An end comes again when it is corrected. That needs a new id, since receivers skip one that they have handled.
  await db
    .deleteFrom('webhook_deliveries')
    .where((row) => row.and({ call_id, event, state: 'pending' }))
    .execute();
  const created_at = Date.now();
  await db
    .insertInto('webhook_deliveries')
    .values(
      subscribed.map(({ id, last_position }) => ({
        id: newId('msg'),
        webhook_id: id,
        position: (last_position ?? 0) + 1,
        call_id,
        event,
        created_at,
        attempts: 0,
        ...freshlyQueued(created_at),
      })),
    )
    .execute();
  return true;
}

/**
 * The webhooks that have a delivery due, in random order. The query steps through `deliveries_pending` from one
 * webhook to the next, so its cost depends neither on the length of a backlog nor on the webhooks that have none.
 */
export function dueWebhooks(db: Database): Promise<{ id: string; account_id: string }[]> {
  const pending = sql`from webhook_deliveries where next_attempt_at is not null`;
  const first = sql`order by webhook_id, next_attempt_at limit 1`;
  return db
    .withRecursive(
      'waiting(id)',
      () => sql<{ id: string }>`(
          select (select webhook_id ${pending} ${first})
          union all
          select (select webhook_id ${pending} and webhook_id > waiting.id ${first})
          from waiting where waiting.id is not null
        )`,
    )
    .selectFrom('waiting')
    .select((webhook) => [
      'id',
      webhook
        .selectFrom('webhooks')
        .select('account_id')
        .whereRef('webhooks.id', '=', 'waiting.id')
        .$asScalar()
        .$notNull()
        .as('account_id'),
    ])
    .where(sql`(select next_attempt_at ${pending} and webhook_id = waiting.id ${first})`, '<=', Date.now())
    .orderBy(({ fn }) => fn('random', []))
    .execute();
}

/** Leases a webhook's deliveries that have been due longest. To be called under its account's lock. */
export async function lease(db: Database, webhookId: string, count: number): Promise<Lease[]> {
  const now = Date.now();
  const due = await db
    .selectFrom('webhook_deliveries')
    .selectAll()
    .where('webhook_id', '=', webhookId)
    .where('next_attempt_at', '<=', now)
    .orderBy('next_attempt_at')
    .limit(count)
    .execute();
  if (due.length === 0) return [];
  const next_attempt_at = now + LEASE_MS;
  const ids = due.map(({ id }) => id);
  await db.updateTable('webhook_deliveries').set({ next_attempt_at }).where('id', 'in', ids).execute();
  return due.sort((a, b) => a.position - b.position).map((row) => ({ ...row, next_attempt_at }));
}

/** When to try again after a failure, or null to give up. The last attempt is at the very end of the day. */
export function retryAt(
  { queued_at, failures }: Pick<DeliveryRow, 'queued_at' | 'failures'>,
  { status, retryAfterMs = 0 }: Outcome,
  now = Date.now(),
): number | null {
  const last = queued_at + RETRY_FOR_MS;
  if (status === GONE || now >= last) return null;
  const pauseMs = (PAUSES_S[failures] ?? LONGEST_PAUSE_S) * 1000 * (1 + JITTER * (2 * Math.random() - 1));
  const askedMs = Math.min(retryAfterMs, LONGEST_PAUSE_S * 1000);
  return Math.min(now + Math.round(Math.max(pauseMs, askedMs)), last);
}

function afterAttempt({ lease, startedAt, outcome }: Attempt): Partial<DeliveryRow> {
  if (!outcome) return { next_attempt_at: startedAt };
  const counted = {
    attempts: lease.attempts + 1,
    last_attempt_at: startedAt,
    last_status: outcome.status ?? null,
    last_error: outcome.error ?? null,
  };
  if (isSuccess(outcome)) return { ...counted, state: 'delivered', next_attempt_at: null };
  const next_attempt_at = retryAt(lease, outcome);
  const state = next_attempt_at === null ? 'failed' : 'pending';
  return { ...counted, state, next_attempt_at, failures: lease.failures + 1 };
}

/** Stores an attempt's outcome, unless the delivery has since been resent or leased again. */
export async function settle(db: Database, attempt: Attempt): Promise<void> {
  const { id, next_attempt_at } = attempt.lease;
  await db
    .updateTable('webhook_deliveries')
    .set(afterAttempt(attempt))
    .where((row) => row.and({ id, next_attempt_at }))
    .execute();
}

/** Deletes one batch of a webhook's deliveries. Returns whether more may be left. */
export async function deleteSome(db: Database, webhookId: string): Promise<boolean> {
  const batch = db.selectFrom('webhook_deliveries').select('id').where('webhook_id', '=', webhookId);
  const { numDeletedRows } = await db
    .deleteFrom('webhook_deliveries')
    .where('id', 'in', batch.limit(DELETE_BATCH))
    .executeTakeFirstOrThrow();
  return numDeletedRows >= DELETE_BATCH;
}

/** Deletes the deliveries that are finished and old. */
export async function prune(db: Database, signal: AbortSignal): Promise<void> {
  const batch = db
    .selectFrom('webhook_deliveries')
    .select('id')
    .where('queued_at', '<', Date.now() - KEPT_MS)
    .where('state', '!=', 'pending')
    .orderBy('queued_at')
    .limit(DELETE_BATCH);
  // A deletion takes SQLite's write lock even if it finds nothing.
  while (!signal.aborted && (await batch.executeTakeFirst())) {
    await db
      .deleteFrom('webhook_deliveries')
      .where('id', 'in', batch)
      .where('state', '!=', 'pending')
      .execute();
    await yieldToOthers();
  }
}
