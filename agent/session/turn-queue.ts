import { Latch } from '../../common/latch.js';
import type { UserInput } from '../input/user-input.js';
import type { Response } from '../output/response.js';

export interface QueuedTurn {
  /** Absent from a task that is queued only to run in order with the turns. */
  response?: Response;
  /** A spoken turn is merged into the next if the caller goes on. `text` is from before `onUserTurn`. */
  spoken?: { input: UserInput; text: string };
  /** What its response holds that a call must not end without. */
  holds?: () => 'report' | 'goodbye' | undefined;
  /** Called whenever another response is queued while this one runs. */
  onWaitedFor?(): void;
  run(): Promise<void> | void;
}

/** Runs a call's turns one at a time, so that each sees the history of those before it. */
export class TurnQueue {
  /** The first is the one that is running. */
  readonly turns: QueuedTurn[] = [];
  /** Open while there is no turn. */
  readonly idle = new Latch(true);
  drained = Promise.resolve();

  constructor(
    private readonly onBusy: (isBusy: boolean) => void,
    private readonly onCrash: (error: unknown) => void,
  ) {}

  get running(): QueuedTurn | undefined {
    return this.turns[0];
  }

  add(turn: QueuedTurn): void {
    if (turn.response) this.running?.onWaitedFor?.();
    this.idle.close();
    if (this.turns.push(turn) === 1) this.drained = this.#run().catch(this.onCrash);
  }

  async #run(): Promise<void> {
    this.onBusy(true);
    for (; this.turns[0]; this.turns.shift()) await this.turns[0].run();
    this.idle.open();
    this.onBusy(false);
  }
}
