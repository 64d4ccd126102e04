import { EventEmitter, once } from 'node:events';
import type { Phrases } from '../../common/language/phrases.js';
import { clip } from '../../common/text.js';
import type { StepState } from '../../protocol/ava/tools.js';
import type { ClientContext } from '../input/client-context.js';
import type { UserInput } from '../input/user-input.js';
import { withoutTags } from '../output/action-tags.js';
import type { ChatMessage } from '../providers/types.js';
import { argumentsOf, isUnjudged, toStored, type Action, type ActionState } from './ledger.js';
import { inWords } from './tool-registry.js';
import type { ToolEvent } from './tool-runtime.js';

export const MAX_STEPS = 20;
const TITLE_CHARS = 100;
const HINT_CHARS = 30;
const QUESTION_CHARS = 500;

const STATES: Record<ActionState, StepState> = {
  dispatched: 'executing',
  dispatched_unconfirmed: 'unconfirmed',
  confirmed: 'done',
  failed: 'failed',
};

export interface Step {
  readonly id: string;
  title: string;
  /** Absent from a step that is only a question. */
  tool?: string;
  /** The tools whose steps it depends on. */
  after: string[];
  action?: Action;
  question?: { text: string; timesAsked: number; answer?: string };
  /** The model listed it ahead of its call, and chose its title. */
  isDeclared?: boolean;
  /** Which of the model's replies called it. */
  round?: number;
  wasMiscalled?: boolean;
  /** The model has been asked since it became ready. */
  wasPrompted?: boolean;
  /** It will not be done. */
  dropped?: boolean;
  /** The user has been told how it ended. */
  isReported?: boolean;
}

export function stateOf({ action, dropped, question, tool }: Step): StepState {
  if (action) return STATES[action.state];
  if (dropped) return 'not_done';
  if (question && question.answer === undefined) return 'waiting_on_you';
  return question && !tool ? 'done' : 'pending';
}

/** What the model is told about a step's question. */
export function answerTo({ question, dropped }: Step): string {
  if (question?.answer !== undefined) return `The user answered: ${JSON.stringify(question.answer)}`;
  return dropped ? 'The user did not answer.' : 'The user has yet to answer.';
}

/** Whether the step has a result that neither the rules nor the utility model have classified. */
export const hasUnjudgedResult = ({ action }: Step) => action !== undefined && isUnjudged(action);

const awaitsJudgement = ({ action }: Step) => action?.judgement === 'pending';

/** Whether the steps that depend on it may be called. */
const isMet = (step: Step) => ['done', 'unconfirmed'].includes(stateOf(step));

/** A model's words as one short line that holds no tag. */
export function asLine(text: string, limit = TITLE_CHARS): string {
  const line = withoutTags(text).replace(/[\s[\]]+/g, ' ');
  return clip(line.trim(), limit);
}

/** A step's readable title, such as "Send message (Sneha)". */
export function titleOf(name: string, args: Record<string, unknown> = {}): string {
  const hint = Object.values(args).find(
    (value): value is string =>
      typeof value === 'string' && value.length <= HINT_CHARS && /\p{L}/u.test(value),
  );
  const title = asLine(inWords(name) + (hint ? ` (${hint})` : ''));
  return title.charAt(0).toUpperCase() + title.slice(1);
}

const wordsOf = (text: string) => text.toLowerCase().match(/[\p{L}\p{M}\p{N}]{2,}/gu) ?? [];

/** Of the steps, those whose `textOf` has the most words in common with `text`. All of them, if none has any. */
function nearest(steps: Step[], text: string, textOf: (step: Step) => string): Step[] {
  const words = new Set(wordsOf(text));
  const scores = steps.map((step) => new Set(wordsOf(textOf(step)).filter((word) => words.has(word))).size);
  const best = Math.max(...scores);
  return steps.filter((_, at) => scores[at] === best);
}

const valuesOf = (json = '{}') => JSON.stringify(Object.values(JSON.parse(json) as object));

/** The steps taken or meant for one request. A step's state follows from its action in the ledger. It does no I/O. */
export class Plan {
  readonly steps: Step[] = [];

  constructor(readonly number: number) {}

  get view(): { id: string; title: string; state: StepState; tool?: string }[] {
    return this.steps.map((step) => {
      const { id, title, tool, isReported } = step;
      const isUndecided = awaitsJudgement(step) && hasUnjudgedResult(step) && !isReported;
      return { id, title, state: isUndecided ? 'executing' : stateOf(step), tool };
    });
  }

  /** Whether it waits for a tool or for the user. */
  get isBusy(): boolean {
    return this.in('executing', 'waiting_on_you').length > 0;
  }

  get isBeingJudged(): boolean {
    return this.steps.some(awaitsJudgement);
  }

  /** Whether an unreported step is known not to be done. */
  get hasProblemToReport(): boolean {
    return this.steps.some(
      (step) => !step.isReported && stateOf(step) !== 'done' && !hasUnjudgedResult(step),
    );
  }

  /** Steps that a model has judged to have failed, or not to have finished. */
  get judgedUnsuccessful(): Step[] {
    return this.in('failed', 'unconfirmed').filter(({ action }) => action?.judgement === 'given');
  }

  /** Changes whenever the model would see something new. A judgement does not count, since the model has the result itself. */
  get version(): string {
    return JSON.stringify(
      this.steps.map((step) => [step.title, step.action?.judgement ? 'returned' : stateOf(step)]),
    );
  }

  /** Steps that have ended without the user being told. */
  get unreported(): Step[] {
    return this.in('done', 'unconfirmed', 'failed', 'not_done').filter(
      (step) => !step.isReported && (step.tool !== undefined || step.dropped),
    );
  }

  /** Pending steps that can now be called: their dependencies are met, and any question is answered. */
  get ready(): Step[] {
    return this.in('pending').filter((step) => {
      const needs = this.#needsOf(step);
      return (needs.length > 0 || step.question !== undefined || step.wasMiscalled) && needs.every(isMet);
    });
  }

  in(...states: StepState[]): Step[] {
    return this.steps.filter((step) => states.includes(stateOf(step)));
  }

  /** Adds a step, unless the plan is full. One dropped placeholder step then represents all further steps. */
  add(fields: Pick<Step, 'title'> & Partial<Step>): Step | undefined {
    const { length } = this.steps;
    const step = { after: [], ...fields, id: `step_${this.number}_${length + 1}` };
    if (length === MAX_STEPS) this.steps.push({ ...step, title: 'The remaining steps', dropped: true });
    if (length >= MAX_STEPS) return undefined;
    this.steps.push(step);
    return step;
  }

  /** The step that a call is for: one that was waiting to be called, or else a new one. "Text Raj" is for the call that names Raj. */
  stepFor(tool: string, json?: string): Step | undefined {
    const waiting = this.in('pending', 'waiting_on_you').filter((step) => step.tool === tool);
    const near = nearest(waiting, valuesOf(json), ({ title }) => title);
    const free = near.filter((step) => !this.blockerOf(step));
    // If several steps match, their declared titles give way to titles from the calls, so that none is mislabelled.
    if (free.length > 1) for (const step of free) step.isDeclared = false;
    return free[0] ?? near[0] ?? this.add({ tool, title: titleOf(tool) });
  }

  /** Why a step cannot be called now, if it cannot. */
  blockerOf(step: Step): string | undefined {
    if (stateOf(step) === 'waiting_on_you') return 'the user has yet to answer its question';
    const need = this.#needsOf(step).find((other) => !isMet(other));
    return need && `it depends on "${need.title}", which is ${stateOf(need)}`;
  }

  /** Ends the steps that have not started. */
  dropRest(): void {
    for (const step of this.in('pending', 'waiting_on_you')) step.dropped = true;
  }

  /** Of several calls of a tool, a step needs those that its title names, or else all. A failed call is replaced by its retry. */
  #needsOf(step: Step): Step[] {
    return step.after.flatMap((tool) => {
      const others = this.steps.filter(
        (other, at) => other.tool === tool && (tool !== step.tool || at < this.steps.indexOf(step)),
      );
      const needs = nearest(others, step.title, ({ action }) => valuesOf(action?.call.arguments));
      return needs.map((need) => {
        const retry = others.findLast(({ round = 0 }) => round > (need.round ?? Infinity));
        return stateOf(need) === 'failed' ? (retry ?? need) : need;
      });
    });
  }
}

/** A report of these steps that is made from the ledger, without a model. */
export function describeSteps(steps: Step[], phrases: Phrases): string {
  return (['done', 'unconfirmed', 'failed', 'not_done'] as const)
    .flatMap((state) => {
      const titles = steps.filter((step) => stateOf(step) === state).map(({ title }) => title);
      return titles.length > 0 ? phrases[state](titles.join(', ')) : [];
    })
    .join(' ');
}

/** A report of these actions, in which any that is still running counts as unconfirmed. */
export function describeActions(actions: readonly Action[], phrases: Phrases): string {
  const steps = actions.map((action) => {
    const title = titleOf(action.call.name, argumentsOf(action.call));
    return { id: action.call.id, title, after: [], action: { ...action, state: toStored(action).state } };
  });
  return describeSteps(steps, phrases);
}

export interface ResumableInput extends UserInput {
  /** Set when a request runs again after waiting for a plugin: a note for the model, and the actions already taken. */
  resumed?: { note: string; actions: Action[] };
}

/** What all the turns of a call share. */
export interface RunScope {
  language: { readonly current: string; readonly phrases: Phrases };
  /** The turns whose plans are running in the background. */
  backgroundTurns(): RunContext[];
  emit(event: ToolEvent): void;
}

/** The part of a turn that tools read and change: its input, its plan and its actions. */
export class RunContext {
  readonly plan: Plan;
  readonly actions: Action[] = [];
  /** The actions of this turn, and of every other that worked on the same request while it waited for a plugin. */
  readonly requestActions: Action[];
  /** Unconfirmed actions of earlier requests, which this turn's input does not ask to repeat. */
  readonly notAskedAgain = new Set<Action>();
  /** The plugins whose part of the request a later turn has resumed. */
  readonly handedOver = new Set<string>();
  /** The messages of each round of tool calls. They are rebuilt for each request, so results are always current. */
  readonly rounds: (() => ChatMessage[])[] = [];
  /** What the model is told about an action besides its result. */
  readonly notes = new Map<Action, string>();
  /** What the user must do before the request can be met. Each `tag` is appended to the report. */
  requirements: { sentence: string; tag?: string }[] = [];
  /** Set when the turn only steered another plan. It is said without asking the model again. */
  fixedReply?: { acknowledgement: string; caveat?: string };
  /** Set once the model has called `end_call`. */
  endCall?: { isGoodbyeSaid: boolean };
  /** The turn has asked the user a question, or for a permission or plugin, so it does not end the call. */
  needsUser = false;
  /** No more tools are called, and the report follows once the running ones have ended. */
  isFinishing = false;
  /** The one retry after an unsupported claim has been used. */
  hasRetriedClaim = false;
  /** How many of the model's latest replies in a row only repeated earlier calls. */
  repeatedRounds = 0;
  #emittedPlan = '[]';
  readonly #changes = new EventEmitter();

  constructor(
    number: number,
    readonly input: ResumableInput,
    /** As it was when the input arrived. */
    readonly clientContext: ClientContext,
    readonly scope: RunScope,
  ) {
    this.plan = new Plan(number);
    this.requestActions = input.resumed?.actions ?? [];
  }

  get phrases(): Phrases {
    return this.scope.language.phrases;
  }

  /** Call after any change to a step or to its action. */
  notifyChange(): void {
    for (const step of this.plan.in('failed')) {
      const { action } = step;
      if (!action?.asked) continue;
      action.isReported = true;
      step.action = undefined;
      this.askUser(step, action.asked);
    }
    this.#changes.emit('change');
    const { number, view } = this.plan;
    if (JSON.stringify(view) === this.#emittedPlan || !this.clientContext.multiResponse) return;
    this.#emittedPlan = JSON.stringify(view);
    this.scope.emit({ kind: 'planChanged', plan: number, steps: view });
  }

  /** Resolves once the condition holds. It is tested after each change to a step. */
  async until(holds: () => boolean, signal: AbortSignal): Promise<void> {
    while (!holds()) await once(this.#changes, 'change', { signal });
  }

  /** Resolves once no result is waiting for the utility model's judgement. */
  judged(signal: AbortSignal): Promise<void> {
    return this.until(() => !this.plan.isBeingJudged, signal);
  }

  /** Records that the user has been told how these steps ended. */
  markReported(steps = this.plan.unreported): void {
    for (const step of steps) {
      step.isReported = true;
      if (step.action) step.action.isReported = true;
    }
    this.notifyChange();
  }

  /** Makes a step wait for an answer. Without `multiResponse` the step is dropped, and its question ends the response. */
  askUser(step: Step, { question, options }: NonNullable<Action['asked']>): void {
    this.needsUser = true;
    const listed = options.map((option) => asLine(option));
    const choices = [listed.slice(0, -1).join(', '), listed.at(-1)]
      .filter(Boolean)
      .join(` ${this.phrases.or} `);
    const text = withoutTags(`${asLine(question, QUESTION_CHARS)} ${choices && `${choices}?`}`).trim();
    if (this.clientContext.multiResponse && !this.isFinishing) {
      step.question = { text, timesAsked: 0 };
    } else {
      step.dropped = true;
      this.require(text);
    }
  }

  require(sentence: string, tag?: string): void {
    this.needsUser = true;
    if (!this.requirements.some((known) => known.sentence === sentence))
      this.requirements.push({ sentence, tag });
  }

  /** Drops the steps that have not started. */
  finishEarly(): void {
    this.isFinishing = true;
    this.plan.dropRest();
    this.notifyChange();
  }
}
