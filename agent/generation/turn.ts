import { END_CALL } from '../../protocol/call-control.js';
import type { Turn as StoredTurn } from '../../protocol/memory.js';
import { MAX_TOOLS } from '../../protocol/persona.js';
import { withAllowedTags, withoutTags } from '../output/action-tags.js';
import type { FinishReason } from '../output/events.js';
import type { ResponseWriter } from '../output/response.js';
import { SentenceTokenizer } from '../output/sentence-tokenizer.js';
import { ProviderError, type ChatMessage, type ChatRequest, type ToolCall } from '../providers/types.js';
import { hasUnjudgedResult, RunContext, stateOf, type ResumableInput } from '../tools/plan.js';
import {
  allowedTags,
  allowedTagsAfter,
  callMessages,
  earlierResultOf,
  ledgerLines,
  permissionNotes,
  TOOL_RULES,
} from '../tools/tool-prompt.js';
import type { ToolCalls } from '../tools/tool-runtime.js';
import type { Filler } from './filler.js';
import type { GenerationLoop } from './generation-loop.js';
import { asTranscript, type HistorySnapshot } from './memory/memory.js';

/** A provider that has been silent this long is probably using its built-in tool, and the caller is told so. */
const BUILT_IN_TOOL_MS = 500;
/** Built-in tools exclude all others, so they are left out of a turn that may be about plugins. */
const ABOUT_PLUGINS = /plug-?in|\b(enable|disable|connect|disconnect)\b|प्लगइन/i;
/** Added to the token limit when a reply is asked for again because its reasoning or its call did not fit. */
const RETRY_TOKENS = 2000;
/**
 * A model that has only repeated its calls this many times has to answer. It is offered no tools, and gets the results
 * in the ledger, since it would copy any call that it saw.
 */
const MAX_REPEATED_ROUNDS = 2;

const ANSWER_NOTE = 'The ledger has the results for the request that follows. Answer it from them, in words.';
const EMPTY_NOTE = 'Your last reply had nothing in it that could be said. Answer the user in words.';

/** The states of a turn, each with those that may follow it. Most turns go from `queued` through `responding` to `done`. */
const TRANSITIONS = {
  /** Waiting for earlier turns. A turn that is cancelled here goes no further. */
  queued: ['responding'],
  /** Its response is open. */
  responding: ['done', 'background', 'interrupted'],
  /** Its response has ended and its plan goes on. The report comes in a later response. */
  background: ['done'],
  /** Cut short without `multiResponse`. It starts nothing more, and its outcomes end the next response. */
  interrupted: ['done'],
  /** Every outcome has been reported. A retry after an unsupported claim reopens it. */
  done: ['background'],
} as const;

export type TurnState = keyof typeof TRANSITIONS;

export interface Reply extends ToolCalls {
  reason: FinishReason;
  /** Its only calls were of `end_call`. They are left out of `calls`, since nothing runs and no answer is needed. */
  endsCall: boolean;
}

/** One input and all that is generated for it, until its last outcome has been reported. It may outlive its response. */
export class Turn extends RunContext {
  /** The history as it was at the first model request. */
  historySnapshot?: HistorySnapshot;
  /** Counts towards the limit on rounds. */
  modelRequests = 0;
  modelFailed = false;
  /** The model is streaming text, and has not followed it with a tool call. */
  isReporting = false;
  /** What the model said before its tool calls, until it has been checked for claims. */
  preamble = '';
  /** The preamble plainly claimed an action that matches none in the ledger. */
  claimedEarly = false;
  /** Changed only by `enter`. */
  state: TurnState = 'queued';
  /** Whether the turn has been in the `background` state, and so reports in a later response. */
  ranInBackground = false;
  /** The text written to the turn's own response so far. */
  text = '';
  /** Set once the turn's own response is open. */
  filler?: Filler;
  #isNewPassage = false;

  constructor(
    number: number,
    input: ResumableInput,
    private readonly loop: GenerationLoop,
  ) {
    super(number, input, loop.chatContext.clientContext, loop.scope);
  }

  enter(state: TurnState): void {
    const allowed: readonly TurnState[] = TRANSITIONS[this.state];
    if (!allowed.includes(state)) throw new Error(`A turn cannot go from ${this.state} to ${state}`);
    this.state = state;
    this.ranInBackground ||= state === 'background';
    if (state === 'done') this.loop.openTurns.delete(this);
    else this.loop.openTurns.add(this);
  }

  /** A response may hold several passages, such as a preamble and a report. They are separated by a space. */
  async writePassage(writer: ResponseWriter, passage = ''): Promise<void> {
    this.#isNewPassage = true;
    if (passage) await this.#write(writer, passage);
  }

  /**
   * A tool is being called, so the caller is told if that takes long. The words claim no outcome. With `multiResponse`
   * they are the opening of the acknowledgement, which goes on from them.
   */
  startFiller(): void {
    this.filler?.start(() => {
      const { actions, phrases } = this;
      const isLookup = actions.length > 0 && actions.every(({ isReadOnly }) => isReadOnly);
      if (isLookup && !this.clientContext.multiResponse) return phrases.looking_up;
      return spokenClauses(phrases.on_it)[0] ?? phrases.on_it;
    });
  }

  /** Ends the passage, and resolves once it is safe to act on the input. */
  commit(writer: ResponseWriter): Promise<void> {
    this.#isNewPassage = true;
    return writer.commit();
  }

  /**
   * Asks the model for the next reply, and streams it to the `writer` if there is one. A reply that is empty, or whose
   * tool call was malformed, is requested once more.
   */
  async requestReply(signal: AbortSignal, writer?: ResponseWriter): Promise<Reply> {
    const live = writer && (writer.speaks ? 'speech' : 'text');
    for (let retry: { note: string; wasCut: boolean; said: string } | undefined; ;) {
      const { request, internalTools } = this.buildRequest(live, retry?.note);
      if (retry?.wasCut && request.maxTokens) request.maxTokens += RETRY_TOKENS;
      const reply = await this.#stream(request, retry?.said ?? '', signal, writer);
      const { text, reason, calls = [], lostCall } = reply;
      // While a plan runs, on the retry of a claim, or after `end_call`, there may be nothing to say.
      const isEmpty =
        reply.isSilent && calls.length === 0 && !this.plan.isBusy && !this.hasRetriedClaim && !this.endCall;
      const endsCall = this.#onlyEndsCall(calls, internalTools);
      if (!isEmpty && !lostCall)
        return { text, reason, calls: endsCall ? [] : calls, internalTools, endsCall };
      if (retry) {
        const fault = lostCall ? 'failed to make a proper tool call' : 'gave an empty reply';
        throw new ProviderError(`${this.loop.chat.name} ${fault} (finish reason: ${reason})`);
      }
      const note = lostCall ? lostCallNote(text, request.tools.length > 0) : EMPTY_NOTE;
      retry = { note, wasCut: reason === 'length', said: text };
    }
  }

  /** The next request, and the internal tools that it offers. It changes nothing but the history snapshot. */
  buildRequest(live: ChatRequest['live'], retryNote?: string) {
    const { chatContext, chat, toolRuntime } = this.loop;
    const { registry } = toolRuntime;
    const { temperature, maxTokens, builtInTools: wanted } = chatContext.agentConfig;
    const mayCall = !this.#mustAnswer;
    const own = mayCall ? registry.toolsFor(this.input) : [];
    const offered = toolRuntime.internalTools.filter(
      (tool) => mayCall && tool.isOffered(this) && !registry.find(tool.definition.function.name),
    );
    const needsFunctions =
      registry.tools.length > 0 ||
      offered.some((tool) => tool === toolRuntime.endCallTool) ||
      (offered.length > 0 && ABOUT_PLUGINS.test(this.input.text));
    const builtInTools = needsFunctions ? [] : wanted.filter((tool) => chat.builtInTools.includes(tool));
    const internalTools = builtInTools.length > 0 ? [] : offered.slice(0, MAX_TOOLS - own.length);
    const tools = [...own, ...internalTools].map(({ definition }) => definition);
    const messages = this.#messages(tools.length > 0, live === 'speech' && chat.hasVoice, retryNote);
    return { request: { messages, temperature, maxTokens, tools, builtInTools, live }, internalTools };
  }

  #onlyEndsCall(calls: ToolCall[], offered: Reply['internalTools']): boolean {
    const isOffered = offered.some((tool) => tool === this.loop.toolRuntime.endCallTool);
    return isOffered && calls.length > 0 && calls.every(({ name }) => name === END_CALL);
  }

  get #mustAnswer(): boolean {
    return this.repeatedRounds >= MAX_REPEATED_ROUNDS && !this.plan.isBusy;
  }

  #messages(hasTools: boolean, speaksItself?: boolean, retryNote?: string): ChatMessage[] {
    const { chatContext, toolRuntime, openTurns } = this.loop;
    const { actions } = toolRuntime.ledger;
    const now = chatContext.memory.recall();
    const history = (this.historySnapshot ??= now);
    const since = now.turns.filter(
      (stored) => !history.turns.includes(stored) && chatContext.actions.get(stored) !== this.actions,
    );
    const known = this.rounds.length > 0 ? chatContext.clientContext : this.clientContext;
    // A speech-to-speech model would read a tag aloud.
    const clientContext = speaksItself ? { ...known, actionTags: new Map() } : known;
    const showsCalls = !this.#mustAnswer;
    const shownOf = (stored: StoredTurn) =>
      chatContext.actions.get(stored)?.filter((action) => showsCalls && actions.includes(action)) ?? [];
    const shown = new Set(showsCalls ? [...history.turns.flatMap(shownOf), ...this.actions] : []);
    const { resumed, view } = this.input;
    const notes = [resumed?.note, view?.note, showsCalls ? undefined : ANSWER_NOTE, retryNote];
    const section = {
      rules: hasTools ? [TOOL_RULES] : [],
      notes: [...(hasTools ? permissionNotes(clientContext) : []), ...notes].filter(
        (note) => note !== undefined,
      ),
      data: {
        action_ledger: ledgerLines(actions, (action) => shown.has(action)),
        plans_under_way: [...openTurns].flatMap(planLines).join('\n'),
        said_since_the_last_request: asTranscript(since),
      },
    };
    const prompt = chatContext.prompt(this.input, clientContext, history, section, (stored) => {
      const calls = shownOf(stored).map((one) => ({ call: one.call, answer: earlierResultOf(one, actions) }));
      return callMessages('', calls);
    });
    return showsCalls ? [...prompt, ...this.rounds.flatMap((round) => round())] : prompt;
  }

  /** Makes one model request. `said` is the text of an earlier attempt, which this one continues. */
  async #stream(request: ChatRequest, said: string, signal: AbortSignal, writer?: ResponseWriter) {
    const { chatContext, chat, toolRuntime } = this.loop;
    const { messages, builtInTools = [] } = request;
    const tags =
      this.rounds.length > 0
        ? allowedTagsAfter(this.actions, chatContext.clientContext)
        : allowedTags(this.clientContext, toolRuntime.ledger.actions);
    // An emoji counts as content in a text reply, but not in a spoken one.
    const content = writer?.speaks ? /[\p{L}\p{N}]/u : /[^\s.…]/;

    const status = builtInTools.includes('browser_search')
      ? this.phrases.looking_up
      : this.phrases.working_out;
    if (builtInTools.length > 0) toolRuntime.emit({ kind: 'builtInRequested', tools: builtInTools, status });
    if (builtInTools.length > 0) this.filler?.start(() => status, BUILT_IN_TOOL_MS);
    const onCalling = () => {
      writer?.flush();
      this.startFiller();
    };
    if (messages.at(-1)?.role === 'user') chatContext.cancelSuggestions();
    const message = `Asking ${chat.name}, with ${messages.length} messages`;
    chatContext.scope.emit({ kind: 'note', level: 'info', message });
    let text = said;
    let unwritten = /\S$/.test(text) ? ' ' : '';
    let hasContent = false;
    let hasAudio = false;
    for await (const event of withAllowedTags(chat.stream({ ...request, onCalling }, signal), tags)) {
      if (event.kind === 'finish') {
        if (event.builtIn?.tools.length)
          toolRuntime.emit({ kind: 'builtInUsed', ...event.builtIn, status, text });
        const isSilent =
          !hasAudio && (!hasContent || (writer?.speaks && !isAudible(text.slice(said.length))));
        return { ...event, text, isSilent };
      }
      if (event.kind === 'audio') {
        hasAudio = true;
        this.filler?.close();
        writer?.play(event);
        continue;
      }
      unwritten += event.text;
      hasContent ||= content.test(event.text);
      if (!hasContent) continue;
      text += unwritten;
      if (writer) {
        await this.#write(writer, unwritten, event.voiced);
        this.isReporting = true;
      }
      unwritten = '';
    }
    throw new Error('The model ended without a finish reason');
  }

  async #write(writer: ResponseWriter, text: string, voiced?: boolean): Promise<void> {
    const gap = this.#isNewPassage && /\S$/.test(this.text) && /^\S/.test(text) ? ' ' : '';
    if (/[\p{L}\p{N}]/u.test(withoutTags(text))) this.filler?.close();
    await writer.write(gap + text, voiced);
    this.text += gap + text;
    this.#isNewPassage = false;
  }
}

function lostCallNote(said: string, hasTools: boolean): string {
  const advice = hasTools
    ? 'Make the call properly, through the tools that you were given, and do not write it in your reply.'
    : 'You have no tools: answer in words.';
  const heard =
    said.trim() && ` Do not repeat what the user has already heard: ${JSON.stringify(said.trim())}`;
  return `Your last reply tried to call a tool, and nothing was run. ${advice}${heard}`;
}

/** Whether the text has words to speak, or an action tag for the app. Code and markup do not count. */
function isAudible(text: string): boolean {
  return text.includes('[action: ') || spokenClauses(text).length > 0;
}

function spokenClauses(text: string): string[] {
  const tokenizer = new SentenceTokenizer();
  return [...tokenizer.push(text), ...tokenizer.flush()].map(({ spoken }) => spoken).filter(Boolean);
}

function planLines({ plan }: Turn): string[] {
  return plan.steps.map((step) => {
    const state = hasUnjudgedResult(step) ? 'returned' : stateOf(step);
    const question =
      state === 'waiting_on_you' ? `, having asked ${JSON.stringify(step.question?.text)}` : '';
    return `plan_${plan.number} ${step.id} ${JSON.stringify(step.title)}: ${state}${question}`;
  });
}
