import { ROOT_CONTEXT, SpanKind, trace, type Span, type Tracer } from '@opentelemetry/api';
import { LRUCache } from 'lru-cache';
import { setTimeout as sleep } from 'node:timers/promises';
import type { CallEndReason } from '../../../protocol/calls.js';
import type { ReportedSession } from '../../../protocol/routes/reports.js';
import type { ProviderObserver } from '../../providers/instrumentation.js';
import { LATE_USAGE_MS } from '../../providers/types.js';
import type { SessionEvent, TurnState } from '../../session/events.js';
import { keepsWords, type CallObserver } from '../call-observer.js';
import type { ObservedCall } from '../observers.js';
import { ToolOutcomes } from '../tool-outcomes.js';
import { endSpan, Parent, RequestFigures, toolSpan, turnAttributes } from './spans.js';
import type { Request, SpanError } from './spans.js';
import { Utterances } from './utterances.js';

/** A request's span is made this long after its end, when the figures of a cancelled one have come. */
const FIGURES_MS = LATE_USAGE_MS + 100;
/** As many tool calls as may run at once. */
const KEPT_TOOL_CALLS = 64;

interface TraceOptions {
  tracer: Tracer;
  /** The operator has opted in to words. */
  capturesContent: boolean;
  /** Takes work that may outlast the call, which does not wait for it. */
  waitAtExit: (work: Promise<void>) => void;
}

/** Starts a call's trace. Undefined if the sampler leaves it out. */
export function traceCall(
  call: ObservedCall,
  listing: ReportedSession | undefined,
  options: TraceOptions,
): CallObserver | undefined {
  const { id, resolved } = call;
  const attributes = {
    'gen_ai.conversation.id': id,
    'ava.call.id': id,
    'ava.account.id': resolved.accountId,
    'ava.persona.id': resolved.persona?.id,
    'ava.call.protocol': listing?.protocol,
    'ava.call.transport': listing?.transport,
  };
  const spanOptions = { kind: SpanKind.SERVER, attributes, startTime: Date.now() };
  const span = options.tracer.startSpan('call', spanOptions, ROOT_CONTEXT);
  return span.isRecording() ? new CallTrace(span, call, options) : undefined;
}

/** Decides which span each piece of a call's work goes under. Only the call's span and the running turn's are ever open. */
class CallTrace implements CallObserver {
  readonly #underCall: Parent;
  readonly #withWords: boolean;
  readonly #utterances: Utterances;
  readonly #tools: ToolOutcomes;
  /** By call id, for the model requests of a turn that goes on in the background. */
  readonly #turnOfToolCall = new LRUCache<string, Parent>({ max: KEPT_TOOL_CALLS });
  /** By tool name, the turn whose reply last called it. A call's id may change before it is dispatched. */
  readonly #turnThatCalled = new LRUCache<string, Parent>({ max: KEPT_TOOL_CALLS });
  readonly #requests = new Map<RequestFigures, Parent>();
  #turn?: { state: TurnState; span: Span; parent: Parent; error?: SpanError };
  /** Speech that is synthesised while no turn runs, as an announcement's is before its turn. */
  #earlySpeech?: Parent;
  #isClosed = false;

  constructor(
    private readonly span: Span,
    { resolved }: ObservedCall,
    private readonly options: TraceOptions,
  ) {
    this.#underCall = new Parent(options.tracer).attachTo(span);
    this.#withWords = options.capturesContent && keepsWords(resolved);
    this.#utterances = new Utterances(options.tracer, span, resolved.isMeeting);
    this.#tools = new ToolOutcomes((action) => {
      const startedAt = Date.now();
      const parent = this.#turnThatCalled.get(action.call.name) ?? this.#underCall;
      // A reply's calls are dispatched together. A later call of the tool may be the client's own, outside any turn.
      queueMicrotask(() => this.#turnThatCalled.delete(action.call.name));
      this.#turnOfToolCall.set(action.call.id, parent);
      return (end) => parent.add(toolSpan(action, { ...end, startedAt }, this.#withWords));
    });
  }

  onEvent(event: SessionEvent): void {
    if (this.#isClosed) return;
    switch (event.kind) {
      case 'callerStarted':
        return this.#utterances.onStarted(event.speaker);
      case 'callerWords':
        if (!event.text) this.#utterances.onEnded('', event.speaker);
        return;
      case 'callerFinished':
        return this.#utterances.onEnded(event.text, event.speaker);
      case 'turnChanged':
        if (event.turn.outcome) this.#endTurn();
        else if (event.turn !== this.#turn?.state) this.#startTurn(event.turn);
        return;
      case 'actionChanged':
        return this.#tools.onChange(event.action);
      case 'failure':
        // The message is left out, since a hook's may quote the caller. A provider's is on its request's span.
        if (event.stage === 'stt') this.#utterances.onLost();
        else if (this.#turn) this.#turn.error ??= { type: `${event.stage}_failed` };
        return;
      case 'busy':
        if (!event.isBusy) this.#takeEarlySpeech()?.attachTo(this.span);
    }
  }

  readonly onRequest: ProviderObserver = (request) => {
    if (request.stage === 'stt') return this.#utterances.onStream(request.provider, this.#underCall);
    const { parent, isPreemptive = false } = this.#placeOf(request);
    const figures = new RequestFigures(request, isPreemptive);
    this.#requests.set(figures, parent);
    return (event) => {
      figures.onEvent(event);
      if (event.kind === 'end') this.#endRequest(figures);
      if (event.kind !== 'output' || event.output instanceof Int16Array || event.output.kind !== 'finish')
        return;
      for (const { name } of event.output.calls ?? []) this.#turnThatCalled.set(name, parent);
    };
  };

  close(reason: CallEndReason): void {
    this.#isClosed = true;
    this.#tools.close();
    this.#utterances.close();
    this.#takeEarlySpeech()?.attachTo(this.span);
    for (const figures of this.#requests.keys()) this.#endRequest(figures);
    this.#endTurn();
    this.span.setAttribute('ava.call.end_reason', reason);
    endSpan(this.span, reason === 'error' ? { type: 'call_failed' } : undefined);
  }

  #placeOf(observed: Request): { parent: Parent; isPreemptive?: boolean } {
    const isChat = observed.stage === 'llm' && observed.role === 'chat';
    if (this.#isClosed || !(isChat || observed.stage === 'tts')) return { parent: this.#underCall };
    if (isChat && !observed.request.live) {
      const result = observed.request.messages.findLast((message) => message.role === 'tool');
      const parent = result && this.#turnOfToolCall.get(result.callId);
      return { parent: parent ?? this.#turn?.parent ?? this.#underCall };
    }
    if (this.#turn) return { parent: this.#turn.parent };
    const utterance = this.#utterances.open;
    if (utterance && (isChat || utterance.hasPreemptiveRequest)) {
      utterance.hasPreemptiveRequest = true;
      return { parent: utterance.parent, isPreemptive: true };
    }
    return { parent: isChat ? this.#underCall : (this.#earlySpeech ??= new Parent(this.options.tracer)) };
  }

  #endRequest(figures: RequestFigures): void {
    const parent = this.#requests.get(figures);
    if (!parent) return;
    this.#requests.delete(figures);
    figures.end();
    this.options.waitAtExit(sleep(FIGURES_MS).then(() => parent.add(figures.span)));
  }

  #takeEarlySpeech(): Parent | undefined {
    const parent = this.#earlySpeech;
    this.#earlySpeech = undefined;
    return parent;
  }

  #startTurn(state: TurnState): void {
    const { tracer } = this.options;
    this.#endTurn();
    let parent: Parent | undefined;
    if (state.origin === 'speech') parent = this.#utterances.take(state.input.text);
    if (state.origin === 'server') parent = this.#takeEarlySpeech();
    parent ??= new Parent(tracer);
    const span = tracer.startSpan(
      'turn',
      { startTime: parent.since },
      trace.setSpan(ROOT_CONTEXT, this.span),
    );
    this.#turn = { state, span, parent: parent.attachTo(span) };
  }

  #endTurn(): void {
    if (!this.#turn) return;
    const { state, span, error } = this.#turn;
    this.#turn = undefined;
    endSpan(span.setAttributes(turnAttributes(state, this.#withWords)), error);
  }
}
