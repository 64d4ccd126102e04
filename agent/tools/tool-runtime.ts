import { setMaxListeners } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Logger } from '../../common/log.js';
import type { UntoldAction } from '../../protocol/memory.js';
import { MAX_TOOLS, type FunctionTool } from '../../protocol/persona.js';
import type { Plugin } from '../../protocol/plugin.js';
import type { ClientContext } from '../input/client-context.js';
import type { UserInput } from '../input/user-input.js';
import type { Diagnostic } from '../output/events.js';
import type { BuiltInTool, BuiltInUse, ChatModel, Providers, ToolCall } from '../providers/types.js';
import { classifyOutcome, judgeResult, lost } from './classify-result.js';
import { endCallTool } from './end-call.js';
import {
  argumentsOf,
  isGone,
  isUnjudged,
  Ledger,
  resembles,
  toStored,
  type Action,
  type ActionResult,
} from './ledger.js';
import { denialFor } from './permissions.js';
import {
  answerTo,
  describeActions,
  titleOf,
  type Plan,
  type ResumableInput,
  type RunContext,
  type RunScope,
} from './plan.js';
import { planTools, type InternalTool } from './plan-tools.js';
import { PluginConsent } from './plugin-consent.js';
import type { Marketplace, PluginScope } from './plugins/marketplace.js';
import { failed, type PluginOutcome } from './plugins/outcome.js';
import { callMessages, pictureMessages, resultOf, type Answer } from './tool-prompt.js';
import {
  freeName,
  nameOf,
  ToolRegistry,
  yieldsPicture,
  type Tool,
  type ToolSource,
} from './tool-registry.js';
import { checkArguments, declaredArguments } from './tool-schema.js';

/** Of a request's tool limit, this many are reserved for internal tools. */
const INTERNAL_TOOLS = 8;
/** In all the plans of a call together. */
const MAX_RUNNING_ACTIONS = 64;

export type ToolEvent =
  | { kind: 'toolCalls'; executor: 'client' | 'server'; calls: ToolCall[] }
  /** Without `output`, the action timed out or was cancelled. */
  | { kind: 'actionEnded'; callId: string; output?: string }
  | { kind: 'pluginAnswered'; call: ToolCall; outcome: PluginOutcome; ms: number }
  | { kind: 'builtInRequested'; tools: readonly BuiltInTool[]; status: string }
  | ({ kind: 'builtInUsed'; status: string; text: string } & BuiltInUse)
  | { kind: 'planChanged'; plan: number; steps: Plan['view'] }
  | { kind: 'pluginOffered'; plugin: Plugin }
  | { kind: 'pluginRefused'; message: string }
  | { kind: 'toolsRefreshed'; count: number; disabled: boolean }
  | { kind: 'toolsNotRefreshed'; message: string };

/** A model's tool call that was not run. `answer` tells the model why. */
export interface RefusedCall {
  call: ToolCall;
  answer: string;
  isPrivate?: boolean;
}

export interface ToolConfig {
  /** `game` offers the client's tools only: no plugins and no internal tools. */
  toolMode: 'all' | 'game' | 'none';
  offersEndCall?: boolean;
  /** These run on the client. */
  tools: FunctionTool[];
  /** The client's tools that cannot be offered. */
  leftOutTools?: { name: string; reason: string }[];
}

/** Where a room keeps its actions for its next agent. */
export interface Handover {
  /** Absent unless an earlier agent was cut off. */
  inherited?: UntoldAction[];
  keep(actions: UntoldAction[]): Promise<void>;
}

/** A stored turn that can be rewritten or taken back. */
interface HistoryEntry {
  write(user: string, assistant: string, actions?: UntoldAction[]): Promise<void> | undefined;
  drop(): void;
}

interface ToolRuntimeOptions {
  onAction?: (action: Action) => void;
  onRefusal?: (refused: RefusedCall) => void;
  chatContext: {
    readonly agentConfig: ToolConfig;
    readonly clientContext: ClientContext;
    readonly language: RunScope['language'];
    readonly isEphemeral: boolean;
    readonly untoldActions: UntoldAction[];
    draft(): HistoryEntry;
  };
  providers: Providers;
  /** The tools that the config file defines. */
  serverTools?: ToolSource[];
  /** How long a client has to return a result. */
  toolTimeoutMs: number;
  marketplace: Pick<Marketplace, 'forCall'>;
  /** A visitor gets only the plugins that the persona lists, and can neither look for others nor manage any. */
  plugins: PluginScope & { isVisitor: boolean };
  handover?: Handover;
  mayEndCall: (input: UserInput) => boolean;
  /** Queues a turn for a request that was waiting for a plugin. */
  resume: (input: ResumableInput) => void;
  log: Logger;
  /** Logs a warning, and keeps it for the client's `dev_log`. */
  warn: (message: string) => void;
  emit: (event: Diagnostic | { kind: 'tools'; event: ToolEvent }) => void;
  onCrash: (error: unknown) => void;
}

/** A model's reply, with the internal tools that its request offered. */
export interface ToolCalls {
  text: string;
  calls: ToolCall[];
  internalTools: InternalTool[];
}

/** What became of one of a reply's calls. */
interface Admission {
  call: ToolCall;
  answer: Answer;
  invocation?: Invocation;
  internal?: InternalTool;
  isRepeat?: boolean;
}

/** A call that is in the ledger. */
interface Invocation {
  action: Action;
  tool: Tool;
  /** The call under the names that the tool's author declared. The action has those that the model was offered. */
  declared: ToolCall;
  /** Aborted once the action has ended, which stops its timer or its request. */
  running: AbortController;
  /** Absent where the client called the tool directly. */
  turn?: RunContext;
}

/** The tools of one call. It admits the model's calls, runs each at most once on the client or the server, and records the results. */
export class ToolRuntime {
  readonly #closing = new AbortController();
  /** Aborts when the call ends. */
  readonly closing = this.#closing.signal;
  readonly ledger: Ledger;
  readonly registry: ToolRegistry;
  readonly utility: ChatModel;
  readonly internalTools: InternalTool[];
  /** One of the internal tools, if the persona offers it. */
  readonly endCallTool?: InternalTool;
  readonly pluginConsent?: PluginConsent;
  readonly #invocations = new WeakMap<Action, Invocation>();
  /** Holds the unreported actions in the history while the call lasts. */
  readonly #draft: HistoryEntry;

  constructor(readonly options: ToolRuntimeOptions) {
    const { chatContext, providers, serverTools = [], plugins: scope, warn } = options;
    const { toolMode, tools, leftOutTools = [], offersEndCall } = chatContext.agentConfig;
    setMaxListeners(0, this.closing);
    this.utility = providers.utility;
    this.#draft = chatContext.draft();
    this.ledger = new Ledger(options.handover?.inherited ?? chatContext.untoldActions, options.onAction);

    if (toolMode === 'all' && (!scope.isVisitor || scope.only?.length)) {
      const takenNames = [...serverTools.map(nameOf), ...tools.map((tool) => tool.function.name)];
      const maxTools = Math.max(0, MAX_TOOLS - INTERNAL_TOOLS - takenNames.length);
      const call = { ...scope, takenNames, maxTools, embedder: providers.embedder, onNote: warn };
      this.pluginConsent = new PluginConsent(this, options.marketplace.forCall(call, options.log));
    }
    const leaveOut = (tool: string, reason: string) => warn(`Tool ${tool} is left out: ${reason}.`);
    for (const { name, reason } of leftOutTools) leaveOut(name, reason);
    this.registry = new ToolRegistry(serverTools, tools, leaveOut, this.pluginConsent?.plugins, scope.only);
    this.internalTools =
      toolMode === 'all' ? [...(this.pluginConsent?.internalTools ?? []), ...planTools(this)] : [];
    if (offersEndCall) this.internalTools.unshift((this.endCallTool = endCallTool(options.mayEndCall)));
  }

  /** Starts the calls of one reply and adds the round to the turn. Every call gets an answer, whether it runs or not. */
  async execute(turn: RunContext, reply: ToolCalls, signal: AbortSignal): Promise<void> {
    const admissions = reply.calls.map((call) => this.#validate(turn, call, reply.internalTools));
    const invocations = admissions.flatMap(({ invocation }) => invocation ?? []);
    for (const [at, call] of reply.calls.entries()) {
      const { answer, invocation, internal } = admissions[at] ?? {};
      if (typeof answer === 'string' && !invocation && !internal)
        this.options.onRefusal?.({ call, answer, isPrivate: turn.input.excluded });
    }
    turn.repeatedRounds = admissions.every(({ isRepeat }) => isRepeat) ? turn.repeatedRounds + 1 : 0;
    if (invocations.length > 0) await this.#announce(invocations);
    for (const invocation of invocations) void this.#run(invocation);
    try {
      for (const admission of admissions) {
        const answer = await admission.internal?.run(JSON.parse(admission.call.arguments), turn, signal);
        if (answer) admission.answer = answer;
      }
    } finally {
      const actions = invocations.map(({ action }) => action);
      turn.rounds.push(() => [...callMessages(reply.text, admissions), ...pictureMessages(actions)]);
      turn.notifyChange();
    }
  }

  /** Runs a server tool that the client calls directly, without the model. The ledger records it too. */
  async invoke(name: string, json: string): Promise<PluginOutcome> {
    await this.pluginConsent?.ready(this.closing);
    const tool = this.registry.tools.find(({ declared }) => declared.function.name === name);
    if (!tool?.run) return failed(`No connected plugin runs ${name} on the server.`);
    const checked = checkArguments(tool.declared, json, undefined, tool.schema);
    if ('problem' in checked) return failed(checked.problem);
    if (this.ledger.running.length >= MAX_RUNNING_ACTIONS) return failed('Too much is under way.');
    const id = this.ledger.claimId('call');
    const invocation = this.#open(tool, { id, name: nameOf(tool), arguments: JSON.stringify(checked.args) });
    await this.#announce([invocation]);
    return (await this.#run(invocation)) ?? failed('The call ended first.');
  }

  /** Returns whether a client action with this id was running. */
  receiveResult(callId: string, result: unknown): boolean {
    const action = this.ledger.running.find(
      ({ call, executor }) => call.id === callId && executor === 'client',
    );
    if (action) this.#settle(action, classifyOutcome({ ok: true, result }, action.isReadOnly), true);
    else this.note('A tool-result was ignored: its call is unknown, finished or run by the server.');
    return action !== undefined;
  }

  receiveArtifact(source: string, callId?: string): void {
    const action = this.ledger.confirmByArtifact(callId);
    if (!action) return;
    this.#end(action, true);
    const event = 'dispatch_confirmed_by_inbound_artifact';
    this.options.log.info({ source, tool: action.call.name }, event);
    this.note(`${event} source: '${source}'`, 'info');
  }

  /** Aborts a server action. A client action cannot be cancelled, so its result is still awaited. */
  cancel(action: Action): void {
    if (action.executor === 'server') this.#settle(action, lost('It was cancelled while it ran.'));
  }

  /** Stores the unreported actions, so that the agent after a crash repeats none. */
  async record(): Promise<void> {
    if (this.closing.aborted) return;
    const { chatContext, handover } = this.options;
    const { unreported } = this.ledger;
    const report = describeActions(unreported.filter(isForHistory), chatContext.language.phrases);
    await Promise.all([
      this.#draft.write('', report, historyRecords(unreported)),
      handover?.keep(unreported.map((action) => toStored(action, !chatContext.isEphemeral))),
    ]);
  }

  /** Stores the report of what the user was never told, as the call's last entry in the history. */
  recordLast(report: string): void {
    const records = historyRecords(this.ledger.unreported);
    // Write before dropping the draft, so that a call which starts in between finds one of the two.
    void this.options.chatContext.draft().write('', report, records.length > 0 ? records : undefined);
    this.#draft.drop();
  }

  enablePlugin(id: string): void {
    if (this.pluginConsent) this.pluginConsent.enable(id);
    else this.emit({ kind: 'pluginRefused', message: 'This session has no plugins.' });
  }

  refreshPlugins(ids?: string[]): void {
    const { toolMode, tools } = this.options.chatContext.agentConfig;
    if (this.pluginConsent) this.pluginConsent.refresh(ids);
    else this.emit({ kind: 'toolsRefreshed', count: tools.length, disabled: toolMode === 'none' });
  }

  /** Clears the ledger and the pending requests. Running and unreported actions are kept. */
  forget(): void {
    this.ledger.forgetReported();
    this.pluginConsent?.pendingRequests.clear();
  }

  /** Stops waiting for the running actions, which are then unconfirmed. */
  abandon(): void {
    for (const action of this.ledger.running) this.#settle(action, lost('The call ended first.'));
  }

  /** May be called again. */
  close(): void {
    this.#closing.abort();
    this.abandon();
    this.pluginConsent?.plugins.close();
  }

  emit(event: ToolEvent): void {
    if (!this.closing.aborted) this.options.emit({ kind: 'tools', event });
  }

  note(message: string, level: 'info' | 'warn' = 'warn'): void {
    if (!this.closing.aborted) this.options.emit({ kind: 'note', level, message });
  }

  /** Finds the call's tool, and checks its arguments and that it repeats nothing. */
  #validate(turn: RunContext, given: ToolCall, internalTools: InternalTool[]): Admission {
    const tool = this.registry.find(given.name, turn.input);
    const internal = internalTools.find(({ definition }) => definition.function.name === given.name);
    const declared = tool?.declared ?? internal?.definition;
    // Some providers refuse a request whose history holds a malformed call.
    const call = { ...given, id: this.ledger.claimId(given.id), name: freeName(given.name), arguments: '{}' };
    if (!declared) return refused(call, 'there is no such tool');

    const checked = checkArguments(declared, given.arguments, tool?.argumentNames, tool?.schema);
    if ('problem' in checked) {
      const step = tool && turn.plan.stepFor(call.name);
      if (step) Object.assign(step, { wasMiscalled: true, wasPrompted: false });
      const answer = `Not run, because of its arguments: ${checked.problem.replace(/\.$/, '')}. Correct them and call again.`;
      return { call, answer };
    }
    call.arguments = JSON.stringify(checked.args);
    if (!tool) return { call, internal, answer: 'It was interrupted.' };
    return this.#refuseRepeat(turn, tool, call) ?? this.#admit(turn, tool, call);
  }

  /** Refuses a tool call that might repeat an earlier action. */
  #refuseRepeat(turn: RunContext, { isReadOnly, pluginId }: Tool, call: ToolCall): Admission | undefined {
    const { ledger } = this;
    const ofTool = (actions: readonly Action[]) => actions.filter((action) => action.call.name === call.name);
    const sameRequest = ofTool(turn.requestActions);
    // The user cannot have asked again for an action whose outcome they have yet to learn.
    const unreported = ofTool(ledger.actions).filter(({ isReported }) => !isReported);
    // A call whose result is gone runs again only if it is read-only, or after the user has been asked.
    const wasAsked = turn.plan
      .in('pending')
      .some((step) => step.tool === call.name && step.question?.answer !== undefined);
    const duplicate = [...(turn.hasRetriedClaim ? ofTool(ledger.actions) : sameRequest), ...unreported].find(
      (action) =>
        ledger.isRepeatedBy(action, call) && !(wasAsked ? isGone(action) : isReadOnly && action.isInherited),
    );
    // The same call twice in one reply is meant twice, as in "roll two dice".
    const thisReply = turn.plan.steps.filter(({ round }) => round === turn.rounds.length);
    if (duplicate && !thisReply.some(({ action }) => action === duplicate)) {
      const answer = () => `Not run again: this very call has been made already. ${resultOf(duplicate)}`;
      return { call, answer, isRepeat: true };
    }

    // A model seldom repeats its arguments exactly, so arguments that agree count too.
    const mayHaveDoneIt = (action: Action) =>
      action.state === 'dispatched_unconfirmed' && !isUnjudged(action) && resembles(action, call);
    const isInDoubt =
      sameRequest.some((action) => isGone(action) && action.state !== 'failed') ||
      [...sameRequest, ...unreported, ...turn.notAskedAgain].some(mayHaveDoneIt);
    if (isInDoubt && !isReadOnly && !wasAsked) return refused(call, IN_DOUBT);
    if (pluginId && turn.handedOver.has(pluginId))
      return refused(call, 'that part of the request goes on by itself');
    // On a retry, the unsupported claim may have been about the unconfirmed action.
    if (turn.hasRetriedClaim && ofTool(ledger.actions).some(({ state }) => state.startsWith('dispatched')))
      return refused(call, 'an earlier call of it is still unconfirmed');
    return undefined;
  }

  /** Gives the call a step in the plan and, unless that step cannot run, an action in the ledger. */
  #admit(turn: RunContext, tool: Tool, call: ToolCall): Admission {
    const step = turn.plan.stepFor(call.name, call.arguments);
    if (!step) return refused(call, 'the plan has too many steps');
    const blocker = turn.plan.blockerOf(step);
    if (blocker) return refused(call, blocker);
    if (!step.isDeclared) step.title = titleOf(call.name, argumentsOf(call));

    const denial = !tool.run && denialFor(tool.definition, this.options.chatContext.clientContext);
    if (denial || this.ledger.running.length >= MAX_RUNNING_ACTIONS) {
      step.dropped = true;
      if (!denial) return refused(call, 'too much is under way');
      const { permission, tag } = denial;
      turn.require(turn.phrases.needs_permission(permission), `[action: ${tag}]`);
      return refused(call, `the ${permission} permission is missing, and the user will be offered it`);
    }

    const invocation = this.#open(tool, call, turn);
    const { action } = invocation;
    Object.assign(step, { action, round: turn.rounds.length });
    turn.actions.push(action);
    turn.requestActions.push(action);
    const answer = () =>
      [resultOf(action), turn.notes.get(action), action.asked && step.question && answerTo(step)]
        .filter(Boolean)
        .join('\n');
    return { call, answer, invocation };
  }

  #open(tool: Tool, call: ToolCall, turn?: RunContext): Invocation {
    const action = this.ledger.open({
      call,
      executor: tool.run ? 'server' : 'client',
      isReadOnly: tool.isReadOnly,
      yieldsPicture: yieldsPicture(tool.definition),
      isPrivate: turn?.input.excluded,
    });
    const args = declaredArguments(argumentsOf(call), tool.argumentNames);
    const declared = { id: call.id, name: tool.declared.function.name, arguments: JSON.stringify(args) };
    const invocation = { action, tool, declared, running: new AbortController(), turn };
    this.#invocations.set(action, invocation);
    return invocation;
  }

  /** Tells the client of the calls. They are stored first, so that a crash cannot repeat them. */
  async #announce(invocations: Invocation[]): Promise<void> {
    await this.record();
    for (const executor of ['client', 'server'] as const) {
      const calls = invocations
        .filter(({ action }) => action.executor === executor && action.state === 'dispatched')
        .map(({ declared }) => declared);
      if (calls.length > 0) this.emit({ kind: 'toolCalls', executor, calls });
    }
  }

  /** Runs a server tool and returns its outcome, or times out a client's. */
  async #run({ action, tool, declared, running }: Invocation): Promise<PluginOutcome | undefined> {
    const { signal } = running;
    if (signal.aborted) return undefined;
    if (!tool.run) {
      const isLate = await sleep(this.options.toolTimeoutMs, true, { signal }).catch(() => false);
      if (isLate) this.#settle(action, lost('The device did not answer.'));
      return undefined;
    }
    const startedAt = performance.now();
    const outcome = await tool.run(argumentsOf(declared), declared.id, signal);
    this.emit({ kind: 'pluginAnswered', call: declared, outcome, ms: performance.now() - startedAt });
    this.#settle(action, classifyOutcome(outcome, action.isReadOnly), outcome.ok || !outcome.mayHaveRun);
    return outcome;
  }

  #settle(action: Action, result: ActionResult, wasAnswered = false): void {
    if (!this.ledger.settle(action, result)) return;
    if (result.judgement) void this.#judge(action, result.output);
    this.#end(action, wasAnswered);
  }

  async #judge(action: Action, result: string): Promise<void> {
    const invocation = this.#invocations.get(action);
    const description = invocation?.tool.declared.function.description;
    const state = await judgeResult(this.utility, action, { description, result }, this.closing);
    if (!this.ledger.enterJudgement(action, state)) return;
    invocation?.turn?.notifyChange();
    void this.record();
  }

  /** An artifact may confirm an action that has ended already, or one that an earlier agent made. */
  #end(action: Action, wasAnswered: boolean): void {
    const invocation = this.#invocations.get(action);
    if (invocation?.running.signal.aborted === false) {
      const output = wasAnswered ? action.output : undefined;
      this.emit({ kind: 'actionEnded', callId: action.call.id, output });
      invocation.running.abort();
      if (!invocation.turn) action.isReported = true;
      // Deferred, so that the turn can mark the action reported first.
      queueMicrotask(() => void this.record());
    }
    invocation?.turn?.notifyChange();
  }
}

const IN_DOUBT = 'an earlier call of it may have done this very thing. Ask the user whether to go ahead';

const refused = (call: ToolCall, reason: string): Admission => ({ call, answer: `Not run: ${reason}.` });

const isForHistory = ({ isPrivate, isInherited }: Action) => !isPrivate && !isInherited;
const historyRecords = (actions: Action[]) => actions.filter(isForHistory).map((action) => toStored(action));
