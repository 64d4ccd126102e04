import { isEnforced, type BlockReason } from '../../common/billing.js';
import { newId } from '../../common/ids.js';
import { Latch } from '../../common/latch.js';
import { FALLBACK_USD_PER_UNIT, LOCAL_PROVIDER } from '../../protocol/billing.js';
import type { BillingPolicy, Feature, Usage, UsageLine } from '../../protocol/billing.js';
import type { ProviderObserver } from '../providers/instrumentation.js';
import { LATE_USAGE_MS } from '../providers/types.js';
import type { CallSettings } from '../settings.js';
import { CacheEstimator } from './cache-estimator.js';
import type { Wallets } from './wallet.js';

/** The most turns that wait for their costs. Turns pile up while the backend is down or returns no costs. */
const MAX_UNPRICED_TURNS = 20;

/** Seconds are sums of many floats, and a microsecond is finer than one sample. */
const roundQuantity = (quantity: number) => Number(quantity.toFixed(6));
const addUsd = (usd: number, more: number) => Math.round((usd + more) * 1e9) / 1e9;

/** A high estimate, since a worker does not know the operator's prices. It limits unreported usage, and is never charged. */
function estimateUsd(usages: Iterable<Usage>): number {
  return [...usages]
    .filter(({ provider }) => provider !== LOCAL_PROVIDER)
    .reduce((usd, { kind, quantity }) => usd + quantity * FALLBACK_USD_PER_UNIT[kind], 0);
}

export interface SessionBillingOptions {
  accountId: string;
  sessionId: string;
  source: string;
  features: Feature[];
  /** The policy as read at connect, for a call that cannot reach the backend again. */
  policy?: BillingPolicy;
  onReceipt?: (receipt: Receipt) => void;
  /** The providers whose usage is marked `self_hosted`. */
  selfHosted?: readonly string[];
  /** Called at most once. */
  onLowBalance(balanceUsd: number): void;
  /** Called at most once. The call must stop all billable work. */
  onBlocked(reason: BlockReason, balanceUsd: number): void;
}

/** Meters one call's providers, reports the usage to its `Wallet`, and says when the call must stop. */
export class SessionBilling {
  readonly receipts?: Receipts;
  /** Opens when the session closes. Later usage is reported as it comes. */
  readonly closed = new Latch();
  /** The usage since the last report, summed by kind, provider, model, variant, `estimated` and features. */
  readonly #pending = new Map<string, Usage & { estimated: boolean; features: Feature[] }>();
  readonly #caches = { chat: new CacheEstimator(), utility: new CacheEstimator() };
  #features: Feature[];
  #policy?: BillingPolicy;
  #balanceUsd = 0;
  #state: 'open' | 'warned' | 'blocked' | 'closed' = 'open';
  #reporting?: NodeJS.Timeout;
  /** The latest response that has ended since the last report. */
  #ended?: number;

  constructor(
    private readonly wallets: Wallets,
    private readonly settings: CallSettings,
    private readonly options: SessionBillingOptions,
  ) {
    this.receipts = options.onReceipt && new Receipts(options.onReceipt);
    this.#features = options.features;
    this.#policy = options.policy;
    wallets.of(options.accountId).join(this);
  }

  /** Meters each request under the features active at its start. A long-lived STT stream uses the current features. */
  readonly observer: ProviderObserver = (started) => {
    const features = started.stage === 'stt' ? undefined : this.#features;
    let onUsage = (usage: Usage) => this.#record(usage, features ?? this.#features);
    if (started.stage === 'llm') onUsage = this.#caches[started.role].watch(started.request, onUsage);
    return (event) => event.kind === 'usage' && onUsage(event.usage);
  };

  /** `features` must be in their canonical order. */
  setFeatures(features: Feature[]): void {
    if (features.join() === this.#features.join()) return;
    this.#report();
    this.#features = features;
  }

  /** Reports the turn after a short wait for the usage of the requests that it cancelled. */
  turnEnded(response?: number): void {
    this.#ended = response ?? this.#ended;
    this.#reporting ??= setTimeout(() => this.#report(), LATE_USAGE_MS);
  }

  close(): void {
    clearTimeout(this.#reporting);
    this.#state = 'closed';
    this.wallets.of(this.options.accountId).leave(this);
    this.closed.open();
  }

  /** Resolves once the usage that has been reported so far has reached the backend. */
  delivered(signal: AbortSignal): Promise<void> {
    return this.wallets.delivered(this.options.accountId, this.options.sessionId, signal);
  }

  /** Takes the pending usage as lines. Each gets its id here, so a resent line keeps the same id. */
  takeUsage(): UsageLine[] {
    const { accountId: account_id, sessionId: session_id } = this.options;
    const timestamp = new Date().toISOString();
    const lines = [...this.#pending.values()].map((usage) => {
      const quantity = roundQuantity(usage.quantity);
      return { ...usage, account_id, session_id, timestamp, id: newId('use'), quantity };
    });
    this.#pending.clear();
    this.receipts?.add(lines);
    return lines;
  }

  onBalance(balanceUsd: number, policy = this.#policy): void {
    this.#balanceUsd = balanceUsd;
    this.#policy = policy;
    if (balanceUsd <= 0) return this.#block('exhausted_mid_session');
    const isLow = balanceUsd < this.settings.BILLING_LOW_BALANCE_USD;
    if (!isLow || this.#state !== 'open' || !this.#isEnforced) return;
    this.#state = 'warned';
    this.options.onLowBalance(balanceUsd);
  }

  /** Reports have failed too many times in a row. `waiting` holds the lines of all the wallet's calls. */
  onOutage(waiting: UsageLine[], lastBalanceUsd: number): void {
    const limitUsd = this.settings.BILLING_MAX_UNREPORTED_USD;
    const ownUsd = estimateUsd(this.#own(waiting)) + estimateUsd(this.#pending.values());
    // Each new session gets this limit afresh, so the wallet's backlog is bounded too.
    const walletIsSpent = estimateUsd(waiting) > Math.max(lastBalanceUsd, 0) + limitUsd;
    if (ownUsd > limitUsd || walletIsSpent) this.#block('metering_unavailable');
  }

  /** These lines have been refused too often, and will not be sent again. */
  onRefused(lines: UsageLine[]): void {
    if (estimateUsd(this.#own(lines)) > 0) this.#block('metering_unavailable');
  }

  get #isEnforced(): boolean {
    return !this.#policy || isEnforced(this.#policy, this.options.source);
  }

  #own(lines: UsageLine[]): UsageLine[] {
    return lines.filter(({ session_id }) => session_id === this.options.sessionId);
  }

  #record(usage: Usage, features: Feature[]): void {
    const { kind, provider, model, variant, estimated = false } = usage;
    const key = JSON.stringify([kind, provider, model, variant, estimated, features]);
    const quantity = usage.quantity + (this.#pending.get(key)?.quantity ?? 0);
    const hosting = this.options.selfHosted?.includes(provider) && { self_hosted: true as const };
    this.#pending.set(key, { ...usage, ...hosting, estimated, features, quantity });
    if (this.#state === 'closed') this.#report();
  }

  #report(): void {
    clearTimeout(this.#reporting);
    this.#reporting = undefined;
    this.wallets.of(this.options.accountId).report(this.takeUsage());
    if (this.#ended !== undefined) this.receipts?.endTurn(this.#ended);
    this.#ended = undefined;
  }

  #block(reason: BlockReason): void {
    if (this.#state === 'blocked' || this.#state === 'closed' || !this.#isEnforced) return;
    this.#state = 'blocked';
    this.options.onBlocked(reason, this.#balanceUsd);
  }
}

/** What the wallet was charged for a call's work between the ends of two responses. */
export interface Receipt {
  response: number;
  costUsd: number;
  usage: (Pick<UsageLine, 'kind' | 'provider' | 'model' | 'quantity'> & { costUsd: number })[];
}

type PricedLine = UsageLine & { costUsd?: number };

/** Groups a call's usage lines by turn, and issues a receipt once the backend has priced them all. It does no I/O. */
class Receipts {
  readonly #lines: PricedLine[] = [];
  #turns: { response: number; lines: PricedLine[] }[] = [];

  constructor(private readonly onReceipt: (receipt: Receipt) => void) {}

  add(lines: UsageLine[]): void {
    this.#lines.push(...lines.map((line) => ({ ...line })));
  }

  endTurn(response: number): void {
    this.#turns = [...this.#turns, { response, lines: this.#lines.splice(0) }].slice(-MAX_UNPRICED_TURNS);
    this.price(new Map());
  }

  /** Applies costs by line id. Ids of other calls' lines are ignored. */
  price(costsUsd: ReadonlyMap<string | null, number | undefined>): void {
    for (const line of [...this.#lines, ...this.#turns.flatMap(({ lines }) => lines)])
      line.costUsd ??= costsUsd.get(line.id);
    const priced = this.#turns.filter(({ lines }) => lines.every(({ costUsd }) => costUsd !== undefined));
    this.#turns = this.#turns.filter((turn) => !priced.includes(turn));
    for (const { response, lines } of priced) this.onReceipt(receiptFor(response, lines));
  }
}

function receiptFor(response: number, lines: PricedLine[]): Receipt {
  const receipt: Receipt = { response, costUsd: 0, usage: [] };
  for (const { kind, provider, model, quantity, costUsd = 0 } of lines) {
    let item = receipt.usage.find(
      (one) => one.kind === kind && one.provider === provider && one.model === model,
    );
    if (!item) receipt.usage.push((item = { kind, provider, model, quantity: 0, costUsd: 0 }));
    item.quantity = roundQuantity(item.quantity + quantity);
    item.costUsd = addUsd(item.costUsd, costUsd);
    receipt.costUsd = addUsd(receipt.costUsd, costUsd);
  }
  return receipt;
}
