import { createHash, randomUUID } from 'node:crypto';
import { mkdir, readdir, readFile, rename, rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import pRetry from 'p-retry';
import { z } from 'zod';
import { newId } from '../../common/ids.js';
import { Latch } from '../../common/latch.js';
import type { Logger } from '../../common/log.js';
import type { BackendApi } from '../../protocol/backend.js';
import { MAX_BATCH_LINES, usageLine, type BillingPolicy, type UsageLine } from '../../protocol/billing.js';
import { LATE_USAGE_MS } from '../providers/types.js';
import type { SessionBilling } from './session-billing.js';

const RETRY = { retries: Infinity, factor: 1, minTimeout: 2000 };

interface WalletContext {
  backend: BackendApi;
  spool: Spool;
  maxFailures: number;
  log: Logger;
}

/** The wallets that this worker has calls on, or usage for. */
export class Wallets {
  readonly #open = new Map<string, Wallet>();

  constructor(private readonly context: WalletContext) {}

  /** Starts to deliver what earlier workers left on disk. */
  async resume(): Promise<void> {
    for (const batch of await this.context.spool.open())
      if (batch.lines[0]) this.of(batch.lines[0].account_id).send(batch);
  }

  /** Use the wallet at once: one with no calls and nothing waiting is dropped. */
  of(accountId: string): Wallet {
    const wallet =
      this.#open.get(accountId) ?? new Wallet(accountId, this.context, () => this.#open.delete(accountId));
    this.#open.set(accountId, wallet);
    return wallet;
  }

  /** Resolves once the backend has answered for all the usage that a session has reported so far. */
  async delivered(accountId: string, sessionId: string, signal: AbortSignal): Promise<void> {
    const batches = this.#open.get(accountId)?.batchesOf(sessionId) ?? [];
    for (const { settled } of batches) await settled.wait(signal);
  }

  /** Call after the calls have ended. Waits up to `ms` for their last reports. Undelivered usage stays on disk. */
  async flush(ms: number): Promise<void> {
    await sleep(LATE_USAGE_MS);
    const timeout = sleep(ms, undefined, { ref: false });
    await Promise.all([...this.#open.values()].map((wallet) => wallet.flush(timeout)));
  }
}

/**
 * One account's wallet, shared by its calls in this worker. It delivers their usage and polls the balance, one request
 * at a time so that balances arrive in order. No call waits for it.
 */
class Wallet {
  readonly #calls = new Set<SessionBilling>();
  readonly #balance = new BalanceTracker();
  #batches: UsageBatch[] = [];
  #policy?: BillingPolicy;
  #needsRead = false;
  #failures = 0;
  #polledAt = performance.now();
  #pollTimer?: NodeJS.Timeout;
  #isSyncing = false;
  #attempt?: Promise<void>;

  constructor(
    private readonly accountId: string,
    private readonly context: WalletContext,
    private readonly onIdle: () => void,
  ) {}

  join(call: SessionBilling): void {
    this.#calls.add(call);
    this.#needsRead = true;
    this.#schedulePoll();
    this.send();
  }

  leave(call: SessionBilling): void {
    this.#calls.delete(call);
    this.#schedulePoll();
    this.report(call.takeUsage());
  }

  report(lines: UsageLine[]): void {
    this.send(lines.length > 0 ? this.context.spool.add(lines) : undefined);
  }

  /** Sends whatever is waiting, with this batch. */
  send(batch?: UsageBatch): void {
    if (batch) this.#batches.push(batch);
    if (!this.#isSyncing) void this.#sync();
  }

  batchesOf(sessionId: string): UsageBatch[] {
    return this.#batches.filter(({ lines }) => lines[0]?.session_id === sessionId);
  }

  /** Resolves once the attempt under way has ended or timed out, and what is left is on disk. */
  async flush(timeout: Promise<unknown>): Promise<void> {
    await Promise.race([this.#attempt?.catch(() => undefined), timeout]);
    await Promise.all(this.#batches.map(({ written }) => written));
  }

  #schedulePoll(): void {
    clearTimeout(this.#pollTimer);
    if (this.#calls.size === 0) return;
    const waitMs = Math.max(0, this.#polledAt + this.#balance.pollMs - performance.now());
    this.#pollTimer = setTimeout(() => {
      this.#polledAt = performance.now();
      this.#schedulePoll();
      // A report returns the balance, but only a read shows a change of policy.
      this.#needsRead = true;
      for (const call of this.#calls) this.report(call.takeUsage());
    }, waitMs);
  }

  get #hasWork(): boolean {
    return this.#batches.length > 0 || (this.#needsRead && this.#calls.size > 0);
  }

  async #sync(): Promise<void> {
    this.#isSyncing = true;
    do await pRetry(() => (this.#attempt = this.#trySync()), RETRY);
    while (this.#hasWork);
    this.#isSyncing = false;
    if (this.#calls.size === 0) this.onIdle();
  }

  async #trySync(): Promise<void> {
    while (this.#hasWork) {
      const wasRead = !this.#needsRead || this.#calls.size === 0 || (await this.#read());
      const wasDelivered = this.#batches.length === 0 || (await this.#deliver());
      if (!wasRead || !wasDelivered) throw new Error('The backend failed a request');
    }
  }

  async #read(): Promise<boolean> {
    this.#needsRead = false;
    const calls = [...this.#calls];
    const { backend } = this.context;
    const wallet = await backend.call('readWallet', { id: this.accountId }).catch(() => undefined);
    this.#needsRead ||= !wallet;
    if (!wallet) return false;
    this.#policy = wallet;
    this.#onBalance(wallet.balance_usd, calls);
    return true;
  }

  /** Resolves to false if any batch has to be sent again. */
  async #deliver(): Promise<boolean> {
    let room = MAX_BATCH_LINES;
    const sent = this.#batches.filter(({ lines }) => (room -= lines.length) >= 0);
    const calls = [...this.#calls];
    const with_costs = calls.some(({ receipts }) => receipts) || undefined;
    const reply = await this.context.backend
      .call('recordUsage', { lines: sent.flatMap(({ lines }) => lines), with_costs })
      .catch((error: unknown) => this.#onFailure(error as Error));
    if (!reply) return false;
    this.#failures = 0;
    const costsUsd = new Map(reply.results.map(({ id, cost_usd }) => [id, cost_usd]));
    for (const { receipts } of calls) receipts?.price(costsUsd);
    if (reply.balance_usd !== null) this.#onBalance(reply.balance_usd, calls);

    const recorded = new Set(reply.results.filter((result) => result.recorded).map(({ id }) => id));
    for (const batch of sent) {
      batch.lines = batch.lines.filter(({ id }) => !recorded.has(id));
      if (batch.lines.length > 0 && ++batch.refusals < this.context.maxFailures) continue;
      if (batch.lines.length > 0) await this.#giveUp(batch.lines);
      this.#batches = this.#batches.filter((other) => other !== batch);
      batch.settled.open();
      void batch.discard();
    }
    return !sent.some((batch) => this.#batches.includes(batch));
  }

  #onFailure({ message: reason }: Error): undefined {
    const { log, maxFailures } = this.context;
    if (++this.#failures === 1)
      log.warn({ account: this.accountId, reason }, 'Usage cannot be reported; it waits on disk');
    if (this.#failures < maxFailures) return;
    const waiting = this.#batches.flatMap(({ lines }) => lines);
    for (const call of this.#calls) call.onOutage(waiting, this.#balance.last?.usd ?? 0);
  }

  async #giveUp(lines: UsageLine[]): Promise<void> {
    const fields = {
      account: this.accountId,
      session: lines[0]?.session_id,
      lines: lines.map(({ id }) => id),
    };
    this.context.log.error(fields, 'The backend refuses these usage lines');
    await this.context.spool.setAside(lines);
    for (const call of this.#calls) call.onRefused(lines);
  }

  /** `calls` are those open when the request was sent. A later call may follow a top-up that this balance misses. */
  #onBalance(balanceUsd: number, calls: SessionBilling[]): void {
    this.#balance.record(balanceUsd, performance.now());
    this.#schedulePoll();
    for (const call of calls) call.onBalance(balanceUsd, this.#policy);
  }
}

const MAX_POLL_MS = 30_000;
const MIN_POLL_MS = 2000;
/** A wallet is polled this many times in the time that its balance is expected to last. */
const POLLS_UNTIL_EMPTY = 4;
/** Spending can start at any moment, so even an idle wallet is taken to drain this fast. */
const MIN_USD_PER_SECOND = 0.01;
/** Two balances a moment apart say little about a rate. */
const MIN_SECONDS = 1;

/** Sets how often a balance is polled, from how fast it falls. It does no I/O. */
export class BalanceTracker {
  last?: { usd: number; at: number };
  pollMs = MIN_POLL_MS;

  record(usd: number, at: number): void {
    const last = this.last ?? { usd, at };
    const usdPerSecond = (last.usd - usd) / Math.max(MIN_SECONDS, (at - last.at) / 1000);
    const lastsMs = (usd / Math.max(usdPerSecond, MIN_USD_PER_SECOND)) * 1000;
    // A call that outlasts an empty wallet is exempt from blocking, so slow polling is enough.
    this.pollMs =
      usd <= 0 ? MAX_POLL_MS : Math.min(MAX_POLL_MS, Math.max(MIN_POLL_MS, lastsMs / POLLS_UNTIL_EMPTY));
    this.last = { usd, at };
  }
}

/** One account's usage lines that the backend has not recorded yet. Its promises never reject. */
interface UsageBatch {
  lines: UsageLine[];
  /** How often the backend has answered without recording them all. */
  refusals: number;
  written: Promise<void>;
  /** Opens once its lines are recorded, or given up on. */
  settled: Latch;
  discard(): Promise<void>;
}

/** Keeps undelivered usage on disk, a file for each batch. Workers may share the folder, since a line counts once. */
export class Spool {
  readonly #folder: string;
  readonly #refused = new Set<string>();

  constructor(
    dataDir: string,
    private readonly log: Logger,
  ) {
    this.#folder = join(dataDir, 'usage');
  }

  /** What earlier workers left undelivered. */
  async open(): Promise<UsageBatch[]> {
    await mkdir(this.#folder, { recursive: true, mode: 0o700 });
    const batches: UsageBatch[] = [];
    for (const name of (await readdir(this.#folder)).filter((name) => /\.(json|refused)$/.test(name))) {
      try {
        const lines = z.array(usageLine).parse(JSON.parse(await readFile(join(this.#folder, name), 'utf8')));
        batches.push(this.#batch(name, lines, Promise.resolve()));
      } catch (error) {
        const delivered = (error as NodeJS.ErrnoException).code === 'ENOENT';
        if (!delivered) this.log.error({ file: name }, 'A file of waiting usage cannot be read');
      }
    }
    return batches;
  }

  add(lines: UsageLine[]): UsageBatch {
    const name = `${newId('report')}.json`;
    return this.#batch(name, lines, this.#write(name, lines));
  }

  /** Keeps lines that the backend will not take, for the operator to look into and the next worker to try again. */
  setAside(lines: UsageLine[]): Promise<void> {
    // Processes that start together all try the same lines, and must not each leave a copy.
    const digest = createHash('sha256')
      .update(lines.map(({ id }) => id).join())
      .digest('hex');
    const name = `report_${digest.slice(0, 32)}.refused`;
    this.#refused.add(name);
    return this.#write(name, lines);
  }

  #batch(name: string, lines: UsageLine[], written: Promise<void>): UsageBatch {
    const discard = () =>
      written
        .then(() => (this.#refused.has(name) ? undefined : rm(join(this.#folder, name), { force: true })))
        .catch(this.#logFailure);
    return { lines, refusals: 0, written, settled: new Latch(), discard };
  }

  #write(name: string, lines: UsageLine[]): Promise<void> {
    const path = join(this.#folder, name);
    // A process id would not be unique: workers in different containers share them.
    const part = `${path}.${randomUUID()}.part`;
    return writeFile(part, JSON.stringify(lines), { flush: true })
      .then(() => rename(part, path))
      .catch(this.#logFailure);
  }

  /** A disk that fails stops no call, and the lines are still delivered from memory. */
  readonly #logFailure = (error: unknown): void =>
    this.log.error({ err: error }, 'The usage folder cannot be written');
}
