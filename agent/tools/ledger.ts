import { isDeepStrictEqual } from 'node:util';
import { clip } from '../../common/text.js';
import { isRecord } from '../../protocol/ava/values.js';
import { MAX_KEPT_ARGUMENT_CHARS, MAX_UNTOLD_ACTIONS, type UntoldAction } from '../../protocol/memory.js';
import type { Picture, ToolCall } from '../providers/types.js';

/** The most pictures from tools that a model is shown at once. Groq takes five, and one may be the caller's. */
export const MAX_PICTURES = 4;
/** Of actions that are over and reported, only the latest this many are kept. */
const KEPT_ACTIONS = 50;
/** The most of a result that a model is shown. */
const MAX_OUTPUT_CHARS = 16_000;
/** An image confirms an action only within this many turns, unless the client names the action. */
const MAX_TURNS_TO_ARTIFACT = 2;

export type ActionState = 'dispatched' | 'dispatched_unconfirmed' | 'confirmed' | 'failed';

export interface ActionResult {
  state: Exclude<ActionState, 'dispatched'>;
  output: string;
  /** The images in the tool's result. The ledger keeps only the latest few. */
  pictures?: readonly Picture[];
  /** The tool did nothing, because it needs the user to answer this first. */
  asked?: { question: string; options: string[] };
  /** Set where the rules could not classify the result, so that a model is asked. `missing` if it gave no answer. */
  judgement?: 'pending' | 'given' | 'missing';
  /** Its envelope says that it succeeded. A judgement can still find otherwise in the data. */
  claimsSuccess?: boolean;
  /** No result came, or one that leaves open whether the tool ran. */
  isLost?: boolean;
}

/** One run of a tool. Only the ledger changes its state. */
export interface Action extends Omit<ActionResult, 'state'> {
  /** Counts the call's actions from 0. */
  readonly number: number;
  readonly call: ToolCall;
  readonly executor: 'client' | 'server';
  /** How many turns the user had taken when it was made. */
  readonly turn: number;
  readonly isReadOnly?: boolean;
  readonly yieldsPicture?: boolean;
  /** Its turn is excluded from the history, so other turns see only the tool's name and state. */
  readonly isPrivate?: boolean;
  /** An earlier agent made it. */
  readonly isInherited?: boolean;
  /** The earlier agent stored no arguments, so any call of its tool may be a repeat. */
  readonly lacksArguments?: boolean;
  state: ActionState;
  /** The user has been told how it ended. */
  isReported: boolean;
}

/** Whether it has a result that the server does not understand, and so must not contradict. */
export const isUnjudged = ({ judgement, claimsSuccess }: Pick<Action, 'judgement' | 'claimsSuccess'>) =>
  !claimsSuccess && (judgement === 'pending' || judgement === 'missing');

/** Whether it changed something, or has a result that may say so. */
export const mayHaveActed = (action: Pick<Action, 'state' | 'judgement' | 'isReadOnly'>) =>
  !action.isReadOnly && (action.state === 'confirmed' || isUnjudged(action));

/** Whether it was dispatched and its result will never come. */
export const isGone = ({ isInherited = false, isLost = false }: Action) => isInherited || isLost;

/** A call that has not been validated may have malformed arguments, which count as none. */
export function argumentsOf(call: ToolCall): Record<string, unknown> {
  try {
    const args: unknown = JSON.parse(call.arguments);
    return isRecord(args) ? args : {};
  } catch {
    return {};
  }
}

/** Whether the call is of the action's tool, with the same value for every argument that both give. */
export function resembles(action: Action, call: ToolCall): boolean {
  const args = argumentsOf(call);
  const agrees = ([name, value]: [string, unknown]) =>
    !(name in args) || isDeepStrictEqual(args[name], value);
  return action.call.name === call.name && Object.entries(argumentsOf(action.call)).every(agrees);
}

/** An action as it is stored for the next agent, to which one that is still running is unconfirmed. */
export function toStored(action: Action, withArguments = true): UntoldAction {
  const { call, executor, isPrivate, lacksArguments } = action;
  const isKept =
    withArguments && !isPrivate && !lacksArguments && call.arguments.length <= MAX_KEPT_ARGUMENT_CHARS;
  const state = action.state === 'dispatched' ? 'dispatched_unconfirmed' : action.state;
  return { id: call.id, name: call.name, arguments: isKept ? call.arguments : undefined, executor, state };
}

/** The record of what a call has really done. It does no I/O. */
export class Ledger {
  /** Oldest first. */
  actions: readonly Action[] = [];
  /** How many turns the user has begun. */
  userTurns = 0;
  #opened = 0;
  readonly #ids = new Set<string>();

  /** Starts with what an earlier agent did and never reported. */
  constructor(
    inherited: UntoldAction[] = [],
    private readonly onChange?: (action: Action) => void,
  ) {
    const output = 'The call was interrupted before its outcome was reported.';
    for (const { id, name, arguments: json, executor, state } of inherited) {
      const call = { id: this.claimId(id), name, arguments: json ?? '{}' };
      this.open({ call, executor, state, output, isInherited: true, lacksArguments: !json });
    }
  }

  get running(): Action[] {
    return this.actions.filter(({ state }) => state === 'dispatched');
  }

  /** The latest actions whose outcome the user has yet to learn. */
  get unreported(): Action[] {
    return this.actions.filter(({ isReported, asked }) => !isReported && !asked).slice(-MAX_UNTOLD_ACTIONS);
  }

  /** Returns a tool-call id that is unique in this call. With a reused id, a late result could settle the wrong action. */
  claimId(given: string): string {
    const stem = given.replace(/[^\w-]/g, '').slice(0, 32) || 'call';
    let id = stem;
    for (let count = this.#ids.size; this.#ids.has(id); count++) id = `${stem}__${count}`;
    this.#ids.add(id);
    return id;
  }

  open(fields: Pick<Action, 'call' | 'executor'> & Partial<Action>): Action {
    const position = { number: this.#opened++, turn: this.userTurns };
    const action: Action = { ...position, state: 'dispatched', output: '', isReported: false, ...fields };
    const old = this.actions.filter(({ isReported }) => isReported).at(-KEPT_ACTIONS);
    this.actions = [...this.actions.filter((one) => one !== old), action];
    this.onChange?.(action);
    return action;
  }

  /** Records the action's result. Returns false if the action was already settled. */
  settle(action: Action, result: ActionResult): boolean {
    if (action.state !== 'dispatched') return false;
    let room = MAX_PICTURES - (result.pictures?.length ?? 0);
    for (const other of this.actions.toReversed()) {
      other.pictures &&= other.pictures.slice(0, room);
      room -= other.pictures?.length ?? 0;
    }
    Object.assign(action, result);
    if (result.output.length > MAX_OUTPUT_CHARS)
      action.output = `${clip(result.output, MAX_OUTPUT_CHARS)} (cut short)`;
    this.onChange?.(action);
    return true;
  }

  /** Records the judged state, or that the judge gave none. Returns false if no judgement was pending. */
  enterJudgement(action: Action, state?: ActionResult['state']): boolean {
    if (action.judgement !== 'pending') return false;
    Object.assign(action, state ? { state, judgement: 'given' } : { judgement: 'missing' });
    this.onChange?.(action);
    return true;
  }

  /** An artifact confirms one device action: the one that the client names, or else a recent one that makes pictures. */
  confirmByArtifact(callId?: string): Action | undefined {
    const open = this.actions.filter(
      ({ call, executor, yieldsPicture }) =>
        executor === 'client' && (callId ? call.id === callId : yieldsPicture),
    );
    const action =
      open.find(({ state }) => state === 'dispatched') ??
      open.findLast(
        ({ state, turn }) =>
          state === 'dispatched_unconfirmed' && (callId || this.userTurns - turn <= MAX_TURNS_TO_ARTIFACT),
      );
    if (!action) return undefined;
    const output = 'The device sent back what it produced.';
    Object.assign(action, { state: 'confirmed', output, judgement: undefined, isLost: false });
    this.onChange?.(action);
    return action;
  }

  /** Whether a call of the action's tool only repeats it. A lookup or a failure is worth repeating once another action has changed something. */
  isRepeatedBy(action: Action, call: ToolCall): boolean {
    const isEqual =
      action.lacksArguments === true || isDeepStrictEqual(argumentsOf(action.call), argumentsOf(call));
    const isHarmless = action.state === 'failed' || (action.isReadOnly && action.state !== 'dispatched');
    const later = this.actions.slice(this.actions.indexOf(action) + 1);
    const isOutdated =
      isHarmless && later.some((other) => other.call.name !== call.name && mayHaveActed(other));
    return isEqual && !action.asked && !isOutdated;
  }

  forgetReported(): void {
    this.actions = this.actions.filter(({ isReported }) => !isReported);
  }
}
