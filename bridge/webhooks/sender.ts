import { setMaxListeners } from 'node:events';
import { setTimeout as sleep, setImmediate as yieldToOthers } from 'node:timers/promises';
import { TimedOut, withTimeout } from '../../common/abort.js';
import { Latch } from '../../common/latch.js';
import type { Logger } from '../../common/log.js';
import { callRecord } from '../../protocol/calls.js';
import { snapshot } from '../backend/database.js';
import { repeating } from '../backend/jobs.js';
import { lock } from '../backend/ledger-lock.js';
import type { Database } from '../backend/tables.js';
import { readCall } from '../calls/records.js';
import type { BackendSettings } from '../settings.js';
import { endpointSeal } from './endpoint.js';
import { isSuccess, post, type Outcome } from './post.js';
import { ATTEMPT_MS, dueWebhooks, lease, settle, type Attempt, type Lease } from './queue.js';

/** An attempt takes a slot. An account's share follows from this and its limit of webhooks. */
const SLOTS_PER_WEBHOOK = 5;
/** With this many taken, a slot goes only to a webhook that has none, so that hanging receivers cannot take all. */
const CROWDED_SLOTS = 250;
const MAX_SLOTS = 1000;
/** The least time for which an attempt keeps its slot. It limits what a backlog costs the bridge and the receiver. */
const SLOT_MS = { success: 50, failure: 1000 };

/** What finishes within this gap is stored in one transaction. */
const ROUND_GAP_MS = 10;
/** Retries, and what another process has queued or left, are found by polling. */
const IDLE_POLL_MS = 1000;
/** How long a shutdown waits for answers. */
const GRACE_MS = 500;

/** An account's part of a round. */
interface AccountWork {
  finished: Attempt[];
  dueWebhookIds: string[];
}

/** Sends the deliveries that are due. Several processes may run one on the same database. */
export class WebhookSender {
  /** The slots that each webhook has taken. */
  readonly #slots = new Map<string, number>();
  #takenSlots = 0;
  readonly #underWay = new Set<Promise<void>>();
  /** The attempts whose outcomes have yet to be stored, with their accounts. */
  readonly #finished = new Map<Attempt, string>();
  readonly #hasWork = new Latch();
  readonly #cutShort = new AbortController();
  #pollMs = IDLE_POLL_MS;

  constructor(
    private readonly db: Database,
    private readonly settings: Pick<BackendSettings, 'AVA_SECRET' | 'AVA_WEBHOOK_ALLOW_PRIVATE'>,
  ) {
    setMaxListeners(MAX_SLOTS, this.#cutShort.signal);
  }

  /** Call when a delivery is queued. Its transaction may not have committed, so the next polls follow closely. */
  wake(): void {
    this.#pollMs = ROUND_GAP_MS;
    this.#hasWork.open();
  }

  /** The job. When it stops, the deliveries that it could not finish are due again at once. */
  async run(signal: AbortSignal, log: Logger): Promise<void> {
    signal.addEventListener('abort', () => this.#hasWork.open());
    this.#hasWork.open();
    await repeating('webhooks', ROUND_GAP_MS, async () => {
      await this.#hasWork.within(this.#pollMs);
      if (signal.aborted) return;
      this.#hasWork.close();
      this.#pollMs = Math.min(2 * this.#pollMs, IDLE_POLL_MS);
      await this.#round(await dueWebhooks(this.db), signal, log);
    })(signal, log);

    const grace = setTimeout(() => this.#cutShort.abort(), GRACE_MS);
    await Promise.all(this.#underWay);
    clearTimeout(grace);
    await this.#round([], signal, log);
  }

  /** Gives each account one transaction, which stores its outcomes and leases what its webhooks have room for. */
  async #round(due: { id: string; account_id: string }[], signal: AbortSignal, log: Logger): Promise<void> {
    const accounts = new Map<string, AccountWork>();
    const workOf = (accountId: string) => {
      const work = accounts.get(accountId) ?? { finished: [], dueWebhookIds: [] };
      accounts.set(accountId, work);
      return work;
    };
    for (const { id, account_id } of due)
      if (this.#freeSlots(id) > 0) workOf(account_id).dueWebhookIds.push(id);
    for (const [attempt, accountId] of this.#finished) workOf(accountId).finished.push(attempt);

    for (const [accountId, { finished, dueWebhookIds }] of accounts) {
      if (signal.aborted && finished.length === 0) continue;
      const leases = await this.db.transaction().execute(async (db) => {
        await lock(db, accountId);
        for (const attempt of finished) await settle(db, attempt);
        const leases: Lease[] = [];
        for (const id of signal.aborted ? [] : dueWebhookIds)
          leases.push(...(await lease(db, id, this.#freeSlots(id, leases.length))));
        return leases;
      });
      for (const attempt of finished) this.#finished.delete(attempt);
      for (const leased of leases) {
        this.#start(leased, accountId, log);
        // Each attempt reads and encodes a whole record, on the thread that relays every call.
        await yieldToOthers();
      }
      await yieldToOthers();
    }
  }

  /** `promised` counts the slots that are about to be taken for other webhooks. */
  #freeSlots(webhookId: string, promised = 0): number {
    const taken = this.#takenSlots + promised;
    if (taken >= MAX_SLOTS) return 0;
    const share = taken < CROWDED_SLOTS ? SLOTS_PER_WEBHOOK : 1;
    return Math.max(0, share - (this.#slots.get(webhookId) ?? 0));
  }

  #countSlots(webhookId: string, change: 1 | -1): void {
    const count = (this.#slots.get(webhookId) ?? 0) + change;
    if (count > 0) this.#slots.set(webhookId, count);
    else this.#slots.delete(webhookId);
    this.#takenSlots += change;
  }

  #start(lease: Lease, accountId: string, log: Logger): void {
    const [startedAt, began] = [Date.now(), performance.now()];
    this.#countSlots(lease.webhook_id, 1);
    const underWay = this.#attempt(lease, log).then((outcome) => {
      this.#underWay.delete(underWay);
      this.#finished.set({ lease, startedAt, outcome }, accountId);
      this.#hasWork.open();
      const slotMs = outcome && isSuccess(outcome) ? SLOT_MS.success : SLOT_MS.failure;
      void sleep(Math.max(0, began + slotMs - performance.now()), undefined, { ref: false }).then(() => {
        this.#countSlots(lease.webhook_id, -1);
        this.#hasWork.open();
      });
    });
    this.#underWay.add(underWay);
  }

  /** Never rejects. Undefined if a shutdown cut it short. */
  async #attempt(lease: Lease, log: Logger): Promise<Outcome | undefined> {
    try {
      return await withTimeout(ATTEMPT_MS, [this.#cutShort.signal], (signal) => this.#send(lease, signal));
    } catch (error) {
      if (this.#cutShort.signal.aborted) return undefined;
      if (error instanceof TimedOut) return { error: `There was no answer within ${ATTEMPT_MS / 1000} s.` };
      log.warn({ err: error, webhook: lease.webhook_id, delivery: lease.id }, 'A delivery could not be made');
      return { error: 'The server failed.' };
    }
  }

  async #send({ id, webhook_id, call_id, event, created_at }: Lease, signal: AbortSignal): Promise<Outcome> {
    const { AVA_SECRET, AVA_WEBHOOK_ALLOW_PRIVATE: allowPrivate } = this.settings;
    const [webhook, record] = await snapshot(this.db, (db) =>
      Promise.all([
        db.selectFrom('webhooks').select('endpoint').where('id', '=', webhook_id).executeTakeFirst(),
        readCall(db, call_id),
      ]),
    );
    if (!webhook || !record) return { error: 'The webhook or the call has been deleted.' };
    // A call that was taken for cut off is reopened if its worker was only out of reach.
    if (event === 'call.ended' && record.ended_at === null)
      return { error: 'The call has not ended after all.' };
    const endpoint = await endpointSeal(AVA_SECRET).decrypt(webhook_id, webhook.endpoint);
    if (!endpoint) return { error: "The server's AVA_SECRET has changed, and does not open this webhook." };

    const payload = { type: event, timestamp: new Date(created_at), data: callRecord.parse(record) };
    return post(endpoint, { id, body: Buffer.from(JSON.stringify(payload)) }, { allowPrivate, signal });
  }
}
