import { withTimeout } from '../../common/abort.js';
import type { UserInput } from '../input/user-input.js';
import { withoutTags } from '../output/action-tags.js';
import { failure, type FinishReason } from '../output/events.js';
import { hasWords, withoutExpressions } from '../output/markup.js';
import type { ResponseWriter } from '../output/response.js';
import { QUESTION } from '../output/speech.js';
import { loggable, type ChatModel, type ChatRequest } from '../providers/types.js';
import type { Action } from '../tools/ledger.js';
import { StepQuestions } from '../tools/plan-tools.js';
import { describeActions, describeSteps, stateOf, type ResumableInput } from '../tools/plan.js';
import type { ToolRuntime } from '../tools/tool-runtime.js';
import type { ChatContext } from './chat-context.js';
import { ClaimChecker, ledgerReport, type Report } from './claim-checker.js';
import { Filler } from './filler.js';
import { Turn, type Reply, type TurnState } from './turn.js';

/** Model requests for one turn. */
const MAX_ROUNDS = 8;
/** Tools that return this soon are reported in their turn. For slower ones the caller first hears an acknowledgement. */
const INSTANT_MS = 500;

const RETRY_PROMPT =
  'This is the server, not the user. Your last reply spoke of an action that the ledger does not bear out. If the ' +
  'user asked for it just now and no call was made for it, make the call now. Otherwise reply with one word.';

/** A response outside any turn. It takes `speak` and `excluded` from the input that led to it. */
export interface Announcement extends Pick<UserInput, 'text' | 'speak' | 'excluded'> {
  /** True for a report, false for a question. Follow-ups are suggested only after a report. */
  isFinal: boolean;
}

/** A passage about outcomes that could not be sent between turns. Its text is empty if none needs a mention. */
interface Untold {
  text: string;
  isPrivate?: boolean;
  markTold(): void;
}

/** Runs the model and its tools for every turn of a call, and reports each outcome exactly once. `respond` is the entry point. */
export class GenerationLoop {
  /** The turns that have started and are not done. */
  readonly openTurns = new Set<Turn>();
  readonly chat: ChatModel;
  readonly scope: Turn['scope'];
  /** Corrections for a client without `multiResponse`. They end its next response, and until then their actions are unreported. */
  readonly #lateReports: { text: string; actions: Action[]; isPrivate?: boolean }[] = [];
  readonly #claimChecker: ClaimChecker;
  readonly #questions: StepQuestions;
  /** Only this turn may retry a claim. Unset after a stop. */
  #latest?: Turn;
  /** Only this turn may end the call. */
  #latestByUser?: Turn;
  /** The turn of each report or check of claims that is under way outside a response. */
  readonly #laterWork: Turn[] = [];

  constructor(
    readonly chatContext: ChatContext,
    readonly toolRuntime: ToolRuntime,
    private readonly announce: (announcement: Announcement) => void,
    /** The last turn number used. A turn's plan has the turn's number. */
    private turnNumber = 0,
  ) {
    const { closing } = toolRuntime;
    this.chat = chatContext.scope.providers.chat;
    this.#claimChecker = new ClaimChecker(toolRuntime);
    this.#questions = new StepQuestions(
      // Deferred, so that the response of the turn that prompted the question ends first.
      ({ input }, text) =>
        setImmediate(() => closing.aborted || announce({ ...input, text, isFinal: false })),
      closing,
    );
    this.scope = {
      language: chatContext.language,
      backgroundTurns: () => this.#turnsIn('background'),
      emit: (event) => toolRuntime.emit(event),
    };
  }

  /** Set while the user's latest turn is one that ends the call. */
  get endCall(): Turn['endCall'] {
    const turn = this.#latestByUser;
    return !turn || turn.needsUser || turn.input.isWithdrawn ? undefined : turn.endCall;
  }

  /** The turns whose plans wait for nothing but the user's answer. */
  get turnsWithQuestions(): Turn[] {
    return [...this.openTurns].filter(({ plan }) => plan.isBusy && plan.in('executing').length === 0);
  }

  /** Whether a tool runs, or its outcome is being judged, worded or checked outside a response. */
  get isWorking(): boolean {
    const { actions } = this.toolRuntime.ledger;
    const isOpen = ({ state, judgement }: Action) => state === 'dispatched' || judgement === 'pending';
    return actions.some(isOpen) || this.#laterWork.some((turn) => !this.turnsWithQuestions.includes(turn));
  }

  /** Whether an outcome waits for the next response. */
  get hasUntold(): boolean {
    const mayHave = this.#lateReports.length + this.openTurns.size + this.#inherited.length > 0;
    return mayHave && this.#untold().some(({ text }) => text);
  }

  createTurn(input: ResumableInput): Turn {
    this.#latest = new Turn(++this.turnNumber, input, this);
    if (!input.fromServer) this.#latestByUser = this.#latest;
    return this.#latest;
  }

  /** The outcomes that wait for the next response, for one that asks no model. They then count as reported. */
  takeUntold(): Pick<Untold, 'text' | 'isPrivate'> {
    const untold = this.#untold();
    for (const passage of untold) passage.markTold();
    const passages = untold.filter(({ text }) => text);
    return {
      text: passages.map(({ text }) => text).join(' '),
      isPrivate: passages.some(({ isPrivate }) => isPrivate),
    };
  }

  /** Starts no more steps and waits for no more results. Each plan is then reported as it stands. */
  abandonActions(): void {
    for (const turn of this.openTurns) if (turn.plan.steps.length > 0) turn.finishEarly();
    this.toolRuntime.abandon();
  }

  /** The first request that would be made if this were the next turn. It has no side effects. */
  previewRequest(input: UserInput, live: ChatRequest['live']): ChatRequest {
    return new Turn(this.turnNumber + 1, input, this).buildRequest(live).request;
  }

  /** No turn so far ends the call. */
  cancelEndCall(): void {
    this.#latestByUser = undefined;
  }

  /** The user said stop. Running plans go on, but no claim is retried. */
  cancelRetries(): void {
    this.#latest = undefined;
  }

  /** Drops every step that has not started. May be called again. */
  close(): void {
    for (const turn of this.openTurns) turn.finishEarly();
  }

  /** Call once the last turn has ended. Stores the unreported outcomes, so that the next call knows of them. */
  storeUnreported(): void {
    const late = this.#lateReports.splice(0).filter(({ isPrivate }) => !isPrivate);
    const reports = [...this.openTurns]
      .filter(({ input }) => !input.excluded)
      .map(({ plan, phrases }) => describeSteps(plan.unreported, phrases));
    this.openTurns.clear();
    this.toolRuntime.recordLast([...late.map(({ text }) => text), ...reports].join(' ').trim());
  }

  /** Writes a turn's own response. A plan that is still running afterwards goes on in the background. */
  async respond(turn: Turn, writer: ResponseWriter): Promise<FinishReason> {
    const { ledger, pluginConsent } = this.toolRuntime;
    const checker = this.#claimChecker;
    turn.filler = new Filler(writer);
    if (!turn.input.fromServer) ledger.userTurns++;
    pluginConsent?.onUserTurn(turn);
    await pluginConsent?.ready(writer.signal);
    const repeatOpenQuestions = this.#questions.watch(turn.input.fromServer ? [] : this.openTurns);
    turn.requestActions.push(...this.#inherited);
    turn.enter('responding');

    let report: Report | undefined;
    let unchecked: string | undefined;
    try {
      report = await this.#runRounds(turn, writer.signal, writer);
      await (report ? this.#writeReport(turn, report, writer) : this.#acknowledge(turn, writer));

      unchecked = report && checker.takeUncheckedText(turn, report.unchecked);
      // Without `multiResponse` no correction can follow, so a suspect claim is checked before the response ends.
      if (unchecked && !turn.clientContext.multiResponse && checker.isSuspect(turn, unchecked)) {
        await turn.commit(writer);
        const correction = await writer.waitFor(this.#correct(turn, unchecked, writer.signal));
        if (correction) await this.#writeReport(turn, correction, writer);
        unchecked = undefined;
      }

      if (report) keepCallIfAsking(turn, turn.text);
      for (const passage of this.#untold()) {
        await turn.writePassage(writer, passage.text);
        passage.markTold();
      }
      if (report) await this.#sayGoodbye(turn, writer);
      repeatOpenQuestions();
      return report?.reason ?? 'stop';
    } finally {
      turn.filler.close();
      // An interrupted report counts as delivered, and the part that was sent is still checked.
      if (!report && turn.isReporting) {
        turn.markReported();
        unchecked = checker.takeUncheckedText(turn, turn.text);
      }
      this.#leaveResponse(turn, unchecked);
    }
  }

  /**
   * The loop itself: wait for running tools, ask the model, start its calls, and repeat until there is a report.
   * With a `writer` the model's text is streamed, and the result is undefined if the plan must go on in the background.
   * `mayAct` is tested before each round of calls.
   */
  async #runRounds(
    turn: Turn,
    signal: AbortSignal,
    writer?: ResponseWriter,
    mayAct = () => true,
  ): Promise<Report | undefined> {
    const { toolRuntime } = this;
    const { plan } = turn;
    for (;;) {
      if (plan.isBusy && writer && turn.clientContext.multiResponse) {
        await writer.waitFor(waitForInstantTools(turn, signal));
        if (plan.in('executing', 'waiting_on_you').length > 0) return undefined;
      } else if (plan.isBusy) {
        const waiting = this.#waitForTools(turn, signal);
        await (writer ? writer.waitFor(waiting) : waiting);
      }
      if (turn.modelRequests++ >= MAX_ROUNDS) turn.finishEarly();
      if (turn.isFinishing) {
        if (!plan.isBusy) return ledgerReport(turn, signal);
        continue;
      }

      await toolRuntime.pluginConsent?.recover(turn, signal);
      if (!plan.isBusy) turn.filler?.stop();
      const { version } = plan;
      // A report of a problem is held back until it has been checked.
      const stream = plan.hasProblemToReport ? undefined : writer;
      const reply = await this.#askModel(turn, signal, mayAct, stream);
      if (!reply) continue;
      if (reply.endsCall) {
        turn.endCall ??= { isGoodbyeSaid: false };
        turn.endCall.isGoodbyeSaid ||= stream !== undefined && hasWords(reply.text);
      }

      if (reply.calls.length > 0) {
        if (writer) await turn.commit(writer);
        turn.startFiller();
        if (!(await this.#checkCalls(turn, reply, signal))) continue;
        if (stream) turn.preamble += `${reply.text} `;
        await toolRuntime.execute(turn, reply, signal);
        if (turn.fixedReply && plan.steps.length === 0) return { text: '', reason: 'stop' };
      } else if (stream && (reply.text.trim() || turn.rounds.length === 0)) {
        return { text: '', reason: reply.reason, unchecked: reply.text };
      } else if (!plan.isBusy && plan.version === version) {
        const report = await this.#claimChecker.verifyReport(turn, reply, signal);
        if (reply.endsCall && turn.endCall && hasWords(reply.text) && report.text.startsWith(reply.text))
          turn.endCall.isGoodbyeSaid = true;
        return report;
      }
    }
  }

  /** Returns undefined if the turn has to finish early instead. */
  async #askModel(
    turn: Turn,
    signal: AbortSignal,
    mayAct: () => boolean,
    stream?: ResponseWriter,
  ): Promise<Reply | undefined> {
    for (const step of turn.plan.ready) step.wasPrompted = true;
    try {
      const reply = await turn.requestReply(signal, stream);
      if (reply.calls.length > 0) turn.isReporting = false;
      if (!turn.isFinishing && mayAct()) return reply;
    } catch (error) {
      // With no outcome to report, the error ends the response with an apology.
      if (signal.aborted || (stream && turn.plan.steps.length + turn.requirements.length === 0)) throw error;
      turn.isReporting = false;
      turn.modelFailed = true;
      this.chatContext.scope.log.error({ ...loggable(error), stage: 'llm' }, 'A plan lost its model');
      this.chatContext.scope.emit(failure('llm', error));
    }
    turn.finishEarly();
    return undefined;
  }

  /** Awaits the utility model's checks that `ToolRuntime.execute` relies on. Returns false if the plan was cancelled meanwhile. */
  async #checkCalls(turn: Turn, { calls }: Reply, signal: AbortSignal): Promise<boolean> {
    // A dependent step, or another call of the same tool, waits until earlier results have been judged.
    const isRepeated = calls.some(({ name }) => turn.actions.some(({ call }) => call.name === name));
    if (isRepeated || turn.plan.in('pending').some(({ after }) => after.length > 0))
      await turn.judged(signal);
    await this.#claimChecker.checkRepeats(turn, calls, signal);
    signal.throwIfAborted();
    return !turn.isFinishing;
  }

  /** Waits until the plan can continue, and asks the user any question that a step raises meanwhile. */
  #waitForTools(turn: Turn, signal: AbortSignal): Promise<void> {
    return turn.until(() => {
      if (canContinue(turn)) return true;
      this.#questions.askNew(turn);
      return false;
    }, signal);
  }

  async #writeReport(turn: Turn, { text }: Report, writer: ResponseWriter): Promise<void> {
    const { fixedReply } = turn;
    if (!text) turn.markReported();
    const report = withRequiredTags(text, turn);
    if (fixedReply && !report && !turn.text.trim())
      await turn.writePassage(writer, fixedReply.acknowledgement);
    await turn.writePassage(writer, report);
    turn.markReported();
    await turn.writePassage(writer, fixedReply?.caveat);
  }

  async #acknowledge(turn: Turn, writer: ResponseWriter): Promise<void> {
    const questions: string[] = [];
    // With nothing running there is nothing to acknowledge, so a step's question is the response.
    if (turn.plan.in('executing').length === 0) this.#questions.askNew(turn, (text) => questions.push(text));
    await turn.writePassage(writer, questions.join(' ') || (turn.text.trim() ? '' : turn.phrases.on_it));
  }

  /** Ends a turn that called `end_call` without a goodbye, unless another outcome has still to be told. */
  async #sayGoodbye(turn: Turn, writer: ResponseWriter): Promise<void> {
    const { endCall } = this;
    if (!endCall || endCall !== turn.endCall || endCall.isGoodbyeSaid) return;
    if (this.openTurns.size > 1 || this.toolRuntime.ledger.running.length > 0) return;
    await turn.writePassage(writer, turn.phrases.goodbye);
    endCall.isGoodbyeSaid = true;
  }

  /** What a client without `multiResponse` could not be sent between turns, and what an earlier agent never reported. */
  #untold(): Untold[] {
    const { phrases } = this.chatContext.language;
    const asEarlier = (report: string) => report && `${phrases.earlier} ${report}`;
    const markAll = (actions: Action[]) => actions.forEach((action) => (action.isReported = true));
    const late = this.#lateReports.map(({ text, actions, isPrivate }) => ({
      text,
      isPrivate,
      markTold: () => {
        markAll(actions);
        this.#lateReports.shift();
      },
    }));
    const interrupted = this.#turnsIn('interrupted').map((earlier) => {
      const { plan, input } = earlier;
      const ended = plan.unreported.filter(({ action }) => action?.judgement !== 'pending');
      // A successful lookup is not mentioned: the model has its result.
      const steps = ended.filter((step) => stateOf(step) !== 'done' || !step.action?.isReadOnly);
      const markTold = () => {
        earlier.markReported(ended);
        if (!plan.isBusy && plan.unreported.length === 0) earlier.enter('done');
      };
      return { text: asEarlier(describeSteps(steps, phrases)), isPrivate: input.excluded, markTold };
    });
    const inherited = this.#inherited;
    const text = asEarlier(describeActions(inherited, phrases));
    return [...late, ...interrupted, { text, markTold: () => markAll(inherited) }];
  }

  get #inherited(): Action[] {
    return this.toolRuntime.ledger.actions.filter(
      ({ isInherited, isReported }) => isInherited && !isReported,
    );
  }

  #leaveResponse(turn: Turn, unchecked?: string): void {
    const { plan } = turn;
    if (!plan.isBusy && !plan.hasProblemToReport && plan.unreported.length === 0) {
      turn.enter('done');
      this.#correctLater(turn, unchecked);
    } else if (turn.clientContext.multiResponse) {
      turn.enter('background');
      this.#reportLater(turn, (signal) => this.#runRounds(turn, signal));
    } else {
      turn.finishEarly();
      turn.enter('interrupted');
    }
  }

  /** Runs `work` outside the turn's response, and delivers the report that it returns. */
  #reportLater(turn: Turn, work: (signal: AbortSignal) => Promise<Report | undefined>): void {
    const { closing } = this.toolRuntime;
    const { speak, excluded } = turn.input;
    const deliver = async () => {
      closing.throwIfAborted();
      const report = await work(closing);
      closing.throwIfAborted();
      if (!report) return;
      const text = withRequiredTags(report.text, turn);
      const actions = turn.actions.filter(({ isReported }) => !isReported);
      keepCallIfAsking(turn, text);
      turn.markReported();
      if (turn.state === 'background') turn.enter('done');
      if (turn.clientContext.multiResponse) {
        if (text) this.announce({ text, speak, excluded, isFinal: true });
      } else {
        for (const action of actions) action.isReported = false;
        this.#lateReports.push({ text, actions, isPrivate: excluded });
      }
      this.#correctLater(turn, this.#claimChecker.takeUncheckedText(turn, report.unchecked));
    };
    this.#laterWork.push(turn);
    deliver()
      .catch((error: unknown) => {
        if (!closing.aborted) this.chatContext.scope.onCrash(error);
      })
      .finally(() => this.#laterWork.splice(this.#laterWork.indexOf(turn), 1));
  }

  #correctLater(turn: Turn, text?: string): void {
    if (text) this.#reportLater(turn, (signal) => this.#correct(turn, text, signal));
  }

  /** Checks text that has gone out. After an unsupported claim it returns the report of a retry, or a correction. */
  async #correct(turn: Turn, text: string, signal: AbortSignal): Promise<Report | undefined> {
    const { plan } = turn;
    await turn.judged(signal);
    if (plan.judgedUnsuccessful.length > 0) return this.#claimChecker.correctReport(turn, text, signal);
    const isSupported = await this.#claimChecker.isSupported(turn, text, signal);
    signal.throwIfAborted();
    if (isSupported) return undefined;

    const steps = plan.steps.length;
    // A user who has spoken since may have changed their mind, so no action is started then.
    const mayAct = () => plan.steps.length > steps || turn === this.#latest;
    if (this.toolRuntime.registry.tools.length > 0 && !turn.hasRetriedClaim && mayAct()) {
      turn.hasRetriedClaim = true;
      turn.modelRequests = 0;
      turn.modelFailed = false;
      turn.rounds.push(() => [
        { role: 'assistant', content: text },
        { role: 'user', content: RETRY_PROMPT },
      ]);
      if (turn.state === 'done') turn.enter('background');
      const report = await this.#runRounds(turn, signal, undefined, mayAct);
      if (plan.steps.length > steps) return report;
    }
    return { text: turn.phrases.correction, reason: 'stop' };
  }

  #turnsIn(state: TurnState): Turn[] {
    return [...this.openTurns].filter((turn) => turn.state === state);
  }
}

/** Whether every step has ended, or one can be called without waiting for the rest. */
function canContinue({ plan }: Turn): boolean {
  return !plan.isBusy || plan.ready.some(({ wasPrompted }) => !wasPrompted);
}

/** A model may call `end_call` and still end on a question, such as "Anything else?" The caller gets to answer it. */
function keepCallIfAsking(turn: Turn, said: string): void {
  if (turn.endCall && QUESTION.test(withoutExpressions(withoutTags(said)).trim())) turn.needsUser = true;
}

/** Waits for running tools, but no longer than `INSTANT_MS`. */
async function waitForInstantTools(turn: Turn, signal: AbortSignal): Promise<void> {
  const hasEnded = () => canContinue(turn) || turn.plan.in('executing').length === 0;
  await withTimeout(INSTANT_MS, [signal], (either) => turn.until(hasEnded, either)).catch(() => undefined);
  signal.throwIfAborted();
}

/** Appends the action tags of the turn's requirements, and clears them so that each is given once. */
function withRequiredTags(text: string, { requirements }: Turn): string {
  const tags = requirements.splice(0).flatMap(({ tag }) => (tag && !text.includes(tag) ? tag : []));
  return [text, ...tags].filter(Boolean).join(' ');
}
