import { setImmediate as yieldToOthers } from 'node:timers/promises';
import { urlToHttpOptions } from 'node:url';
import { newId } from '../../common/ids.js';
import type { ParsedInput, RouteReply } from '../../protocol/backend.js';
import {
  MAX_WEBHOOKS_PER_ACCOUNT,
  WEBHOOK_EVENTS,
  type Delivery,
  type Webhook,
  type WebhookEvent,
} from '../../protocol/routes/webhooks.js';
import { oldestFirst } from '../backend/database.js';
import { repeating, type Job } from '../backend/jobs.js';
import { lock } from '../backend/ledger-lock.js';
import type { Seal } from '../backend/seal.js';
import { lockSealedValues, SealedValues } from '../backend/sealed-values.js';
import type { Database } from '../backend/tables.js';
import type { CallHooks } from '../calls/hooks.js';
import { HttpError, notFound } from '../http.js';
import type { BackendSettings } from '../settings.js';
import { isPlainlyPrivate, NOT_PUBLIC } from './addresses.js';
import { endpointSeal, type Endpoint } from './endpoint.js';
import { newSigningSecret } from './post.js';
import { deleteSome, enqueue, freshlyQueued, prune } from './queue.js';
import type { DeliveryRow } from './schema.js';
import { WebhookSender } from './sender.js';

const PRUNE_MS = 3_600_000;

const iso = (time: number) => new Date(time).toISOString();

function describeDelivery(row: DeliveryRow): Delivery {
  const { id, event, call_id, state, attempts, last_status, last_error } = row;
  return {
    id,
    event,
    call_id,
    created_at: iso(row.created_at),
    state,
    attempts,
    last_attempt_at: row.last_attempt_at === null ? null : iso(row.last_attempt_at),
    last_status,
    last_error,
    next_attempt_at: row.next_attempt_at === null ? null : iso(row.next_attempt_at),
  };
}

function withoutPassword(url: string): string {
  const parsed = new URL(url);
  return parsed.password ? Object.assign(parsed, { password: '' }).href : url;
}

/** Accounts' webhooks and their deliveries. Where a method's `accountId` is optional, it confines it to that account. */
export class Webhooks {
  /** Nothing is sent until a bridge runs these. */
  readonly jobs: Job[];
  readonly #sender: WebhookSender;
  readonly #seal: Seal<Endpoint>;
  readonly #sealedValues: SealedValues;

  constructor(
    private readonly db: Database,
    private readonly settings: BackendSettings,
    calls: CallHooks,
  ) {
    this.#sender = new WebhookSender(db, settings);
    this.#seal = endpointSeal(settings.AVA_SECRET);
    this.#sealedValues = new SealedValues(db, settings.AVA_SECRET);
    this.jobs = [
      (signal, log) => this.#sender.run(signal, log),
      repeating('delivery retention', PRUNE_MS, (signal) => prune(db, signal)),
    ];
    calls.changed.push(async (db, change) => {
      if (await enqueue(db, change)) this.#sender.wake();
    });
  }

  async create(
    account_id: string,
    { url, events }: ParsedInput<'createWebhook'>,
  ): Promise<RouteReply<'createWebhook'>> {
    this.#checkUrl(new URL(url));
    const [id, secret] = [newId('wh'), newSigningSecret()];
    const row = {
      id,
      account_id,
      events: JSON.stringify(WEBHOOK_EVENTS.filter((event) => events?.includes(event) ?? true)),
      created_at: Date.now(),
      endpoint: await this.#seal.encrypt(id, { url, secret }),
    };
    await this.db.transaction().execute(async (db) => {
      await lockSealedValues(db);
      await this.#sealedValues.requireCurrent(db);
      if (!(await lock(db, account_id))) throw notFound('account');
      const others = await db
        .selectFrom('webhooks')
        .select('id')
        .where('account_id', '=', account_id)
        .execute();
      if (others.length >= MAX_WEBHOOKS_PER_ACCOUNT)
        throw new HttpError(
          409,
          `An account may have ${MAX_WEBHOOKS_PER_ACCOUNT} webhooks. Delete one first.`,
        );
      await db.insertInto('webhooks').values(row).execute();
    });
    return { id, secret };
  }

  async list(accountId?: string): Promise<Webhook[]> {
    const all = this.db
      .selectFrom('webhooks')
      .select(['id', 'account_id', 'events', 'created_at', 'endpoint']);
    const rows = await (accountId ? all.where('account_id', '=', accountId) : all).execute();
    const webhooks: Webhook[] = [];
    for (const { id, account_id, events, created_at, endpoint } of oldestFirst(rows)) {
      const opened = await this.#seal.decrypt(id, endpoint);
      webhooks.push({
        id,
        account_id,
        url: opened ? withoutPassword(opened.url) : null,
        events: JSON.parse(events) as WebhookEvent[],
        created_at: iso(created_at),
      });
    }
    return webhooks;
  }

  async delete(id: string, accountId?: string): Promise<void> {
    const owner = await this.#ownerOf(id, accountId);
    const deleteStep = async (db: Database) => {
      if (await deleteSome(db, id)) return false;
      await db.deleteFrom('webhooks').where('id', '=', id).execute();
      return true;
    };
    while (!(await this.#locked(owner, deleteStep))) await yieldToOthers();
  }

  async listDeliveries(
    { id, state, after, limit }: ParsedInput<'listDeliveries'>,
    accountId?: string,
  ): Promise<RouteReply<'listDeliveries'>> {
    await this.#ownerOf(id, accountId);
    let query = this.db.selectFrom('webhook_deliveries').selectAll().where('webhook_id', '=', id);
    if (state) query = query.where('state', '=', state);
    if (after !== undefined) {
      if (!/^\d{1,15}$/.test(after)) throw new HttpError(400, "after: expected the previous page's `next`");
      query = query.where('position', '<', Number(after));
    }
    const rows = await query
      .orderBy('position', 'desc')
      .limit(limit + 1)
      .execute();
    return {
      deliveries: rows.slice(0, limit).map(describeDelivery),
      next: rows.length > limit ? String(rows[limit - 1]?.position) : undefined,
    };
  }

  async resend({ id, delivery_id }: ParsedInput<'resendDelivery'>, accountId?: string): Promise<Delivery> {
    const row = await this.#locked(await this.#ownerOf(id, accountId), (db) =>
      db
        .updateTable('webhook_deliveries')
        .set(freshlyQueued())
        .where((row) => row.and({ id: delivery_id, webhook_id: id }))
        .returningAll()
        .executeTakeFirstOrThrow(() => notFound('delivery')),
    );
    this.#sender.wake();
    return describeDelivery(row);
  }

  /** Looks no name up. What a name points at is checked at every attempt. */
  #checkUrl(url: URL): void {
    if (!this.settings.AVA_WEBHOOK_ALLOW_PRIVATE && isPlainlyPrivate(url))
      throw new HttpError(400, `url: ${NOT_PUBLIC}`);
    try {
      urlToHttpOptions(url);
    } catch {
      throw new HttpError(400, 'url: its user and password must be percent-encoded');
    }
  }

  async #ownerOf(id: string, accountId?: string): Promise<string> {
    const row = await this.db
      .selectFrom('webhooks')
      .select('account_id')
      .where('id', '=', id)
      .executeTakeFirst();
    if (!row || row.account_id !== (accountId ?? row.account_id)) throw notFound('webhook');
    return row.account_id;
  }

  #locked<Result>(accountId: string, work: (db: Database) => Promise<Result>): Promise<Result> {
    return this.db.transaction().execute(async (db) => {
      await lock(db, accountId);
      return work(db);
    });
  }
}
