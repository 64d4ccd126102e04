import type { ToolOutcome } from '../../protocol/metrics.js';
import type { Action } from '../tools/ledger.js';

/** Of the calls that an image could yet confirm, this many wait for it. The ledger keeps no more. */
const MAX_UNCONFIRMED = 50;

export interface ToolCallEnd {
  outcome: ToolOutcome;
  /** When its result came, or it was given up, in ms since the epoch. The outcome may have been decided later. */
  endedAt: number;
}

/** Called as a tool call is dispatched. What it returns is called exactly once, with the final outcome. */
type ToolCallListener = (action: Readonly<Action>) => (end: ToolCallEnd) => void;

/**
 * Reduces the changes of each action to a start and one end. A result is not yet final while a model judges it, or
 * while an image from the client could confirm it.
 */
export class ToolOutcomes {
  readonly #open = new Map<Readonly<Action>, { onEnd: ReturnType<ToolCallListener>; endedAt?: number }>();

  constructor(private readonly onStart: ToolCallListener) {}

  onChange(action: Readonly<Action>): void {
    const { state, judgement, executor } = action;
    if (state === 'dispatched' && !this.#open.has(action))
      this.#open.set(action, { onEnd: this.onStart(action) });
    const call = this.#open.get(action);
    if (!call || state === 'dispatched') return;
    call.endedAt ??= Date.now();
    const mayBeConfirmed = executor === 'client' && state === 'dispatched_unconfirmed';
    if (judgement !== 'pending' && !mayBeConfirmed) this.#end(action);

    const unconfirmed = [...this.#open.keys()].filter((one) => one.state === 'dispatched_unconfirmed');
    for (const old of unconfirmed.slice(0, -MAX_UNCONFIRMED)) this.#end(old);
  }

  /** Every call that is left ends as it stands. */
  close(): void {
    for (const action of this.#open.keys()) this.#end(action);
  }

  #end(action: Readonly<Action>): void {
    const { onEnd, endedAt = Date.now() } = this.#open.get(action) ?? {};
    this.#open.delete(action);
    const { state } = action;
    onEnd?.({ outcome: state === 'confirmed' || state === 'failed' ? state : 'unconfirmed', endedAt });
  }
}
