import { ROOT_CONTEXT, SpanKind, SpanStatusCode, trace } from '@opentelemetry/api';
import type { Attributes, Span, Tracer } from '@opentelemetry/api';
import { clip } from '../../../common/text.js';
import type { Usage, UsageKind } from '../../../protocol/billing.js';
import { MAX_EVENT_CHARS } from '../../../protocol/calls.js';
import type { ProviderObserver, RequestListener } from '../../providers/instrumentation.js';
import type { ProviderError } from '../../providers/types.js';
import type { TurnState } from '../../session/events.js';
import type { Action } from '../../tools/ledger.js';
import type { ToolCallEnd } from '../tool-outcomes.js';

// What each span holds. The `gen_ai.*` names are those of OpenTelemetry's GenAI semantic conventions.

export interface SpanError {
  type: string;
  /** Never holds words. */
  message?: string;
}

/** Work that is over, as a span is made of it. Times are in ms since the epoch. */
export interface SpanData {
  name: string;
  kind: SpanKind;
  startedAt: number;
  endedAt: number;
  attributes: Attributes;
  error?: SpanError;
}

export function endSpan(span: Span, error?: SpanError, endedAt = Date.now()): void {
  if (error) {
    span.setAttribute('error.type', error.type);
    span.setStatus({ code: SpanStatusCode.ERROR, message: error.message });
  }
  span.end(endedAt);
}

/** Where spans go. A span's parent is fixed when it is made, so work waits here until its turn has a span. */
export class Parent {
  /** When the first work under it began. */
  readonly since = Date.now();
  #span?: Span;
  readonly #waiting: SpanData[] = [];

  constructor(private readonly tracer: Tracer) {}

  attachTo(span: Span): this {
    this.#span = span;
    for (const data of this.#waiting.splice(0)) this.add(data);
    return this;
  }

  add(data: SpanData): void {
    if (!this.#span) {
      this.#waiting.push(data);
      return;
    }
    const { name, kind, attributes, startedAt: startTime } = data;
    const context = trace.setSpan(ROOT_CONTEXT, this.#span);
    endSpan(this.tracer.startSpan(name, { kind, attributes, startTime }, context), data.error, data.endedAt);
  }
}

export type Request = Parameters<ProviderObserver>[0];

const OPERATIONS = { llm: 'chat', embedding: 'embeddings', stt: 'stt', tts: 'tts' } as const;

const INPUT = 'gen_ai.usage.input_tokens';
const OUTPUT = 'gen_ai.usage.output_tokens';
const CACHE_READ = 'gen_ai.usage.cache_read.input_tokens';

/** Billing counts an input token under one kind. The conventions count cached tokens among the input as well. */
const TOKEN_ATTRIBUTES: Partial<Record<UsageKind, string[]>> = {
  llm_input_tokens: [INPUT],
  llm_cached_input_tokens: [INPUT, CACHE_READ],
  llm_cache_write_input_tokens: [INPUT, 'gen_ai.usage.cache_creation.input_tokens'],
  llm_output_tokens: [OUTPUT],
  audio_input_tokens: [INPUT],
  audio_cached_input_tokens: [INPUT, CACHE_READ],
  audio_output_tokens: [OUTPUT],
  embedding_tokens: [INPUT],
};

export const providerError = ({ refused, message }: ProviderError): SpanError => ({
  type: refused ? `${refused}_refused` : 'provider_error',
  message,
});

/** Who serves a request. */
export interface Server {
  provider?: string;
  model?: string;
}

export function providerSpan(
  stage: Request['stage'],
  { provider, model }: Server,
  rest: Omit<SpanData, 'name' | 'kind'>,
): SpanData {
  const attributes = {
    'gen_ai.operation.name': OPERATIONS[stage],
    'gen_ai.provider.name': provider === 'openai_realtime' ? 'openai' : provider,
    'gen_ai.request.model': model,
    ...rest.attributes,
  };
  return { ...rest, name: [OPERATIONS[stage], model].join(' ').trim(), kind: SpanKind.CLIENT, attributes };
}

/** Gathers the figures of one model, TTS or embedding request. It keeps nothing of what was sent or received. */
export class RequestFigures {
  readonly #startedAt = Date.now();
  readonly #stage: Request['stage'];
  readonly #server: Server;
  readonly #attributes: Attributes = {};
  /** More exact than the model that was asked for, where a provider chooses among several. */
  #billedModel?: string;
  #end?: { endedAt: number; error?: SpanError };

  constructor(observed: Request, isPreemptive: boolean) {
    this.#stage = observed.stage;
    this.#server = { provider: observed.provider, model: observed.model };
    const attributes = this.#attributes;
    if (isPreemptive) attributes['ava.request.preemptive'] = true;
    if (observed.stage === 'tts') attributes['ava.tts.characters'] = observed.request.text.length;
    if (observed.stage !== 'llm') return;
    attributes['gen_ai.request.temperature'] = observed.request.temperature;
    attributes['gen_ai.request.max_tokens'] = observed.request.maxTokens;
    if (observed.role === 'utility') attributes['ava.request.side_job'] = true;
  }

  readonly onEvent: RequestListener = (event) => {
    if (event.kind === 'usage') this.#count(event.usage);
    if (event.kind === 'end') this.end(event.error);
    if (event.kind !== 'output') return;
    const { output, ttfbMs } = event;
    this.#attributes['gen_ai.response.time_to_first_chunk'] ??= Math.round(ttfbMs) / 1000;
    if (output instanceof Int16Array || output.kind !== 'finish') return;
    this.#attributes['gen_ai.response.finish_reasons'] = [output.calls?.length ? 'tool_call' : output.reason];
  };

  /** The first end counts. */
  end(error?: ProviderError): void {
    this.#end ??= { endedAt: Date.now(), error: error && providerError(error) };
  }

  get span(): SpanData {
    const { endedAt = Date.now(), error } = this.#end ?? {};
    const attributes = this.#attributes;
    const provesEnd = this.#stage === 'llm' ? 'finish_reasons' : 'time_to_first_chunk';
    if (!error && this.#stage !== 'embedding' && !(`gen_ai.response.${provesEnd}` in attributes))
      attributes['ava.request.cancelled'] = true;
    const server = { ...this.#server, model: this.#billedModel ?? this.#server.model };
    return providerSpan(this.#stage, server, { startedAt: this.#startedAt, endedAt, attributes, error });
  }

  #count({ kind, model, quantity, estimated }: Usage): void {
    // A provider's own tool stands as the model of its usage.
    if (kind === 'built_in_tool_calls') return;
    this.#billedModel ??= model;
    const attributes = this.#attributes;
    for (const name of TOKEN_ATTRIBUTES[kind] ?? []) {
      attributes[name] = Number(attributes[name] ?? 0) + quantity;
      if (estimated) attributes['ava.usage.estimated'] = true;
    }
  }
}

const clipped = (text: string) => clip(text, MAX_EVENT_CHARS);

export function toolSpan(
  { call, executor, output, isPrivate }: Readonly<Action>,
  { startedAt, endedAt, outcome }: ToolCallEnd & { startedAt: number },
  withWords: boolean,
): SpanData {
  const attributes: Attributes = {
    'gen_ai.operation.name': 'execute_tool',
    'gen_ai.tool.name': call.name,
    'gen_ai.tool.call.id': call.id,
    'gen_ai.tool.type': 'function',
    'ava.tool.executor': executor,
    'ava.tool.outcome': outcome,
  };
  if (withWords && !isPrivate) {
    attributes['gen_ai.tool.call.arguments'] = clipped(call.arguments);
    attributes['gen_ai.tool.call.result'] = clipped(output);
  }
  const error = outcome === 'failed' ? { type: 'tool_error' } : undefined;
  return {
    name: `execute_tool ${call.name}`,
    kind: SpanKind.INTERNAL,
    startedAt,
    endedAt,
    attributes,
    error,
  };
}

function messages(role: string, text: string, rest?: object): string | undefined {
  const parts = [{ type: 'text', content: clipped(text) }];
  return text ? JSON.stringify([{ role, parts, ...rest }]) : undefined;
}

const FINISH_REASONS = { whole: 'stop', interrupted: 'interrupted', failed: 'error' } as const;

/**
 * The turn alone carries what was said: STT and preemptive requests run before it is known whether the turn is excluded,
 * and before `onUserTurn` has changed its text.
 */
export function turnAttributes(
  { origin, input, timing, outcome }: TurnState,
  withWords: boolean,
): Attributes {
  const attributes: Attributes = {
    'ava.turn.origin': origin,
    'ava.turn.ending': input.isWithdrawn ? 'merged' : outcome?.ending,
    'ava.turn.latency_ms': timing?.firstAudioMs ?? timing?.firstTokenMs,
    'ava.turn.preemptive': timing?.ahead,
  };
  for (const [name, ms] of Object.entries(timing ?? {})) {
    if (typeof ms === 'number') attributes[`ava.turn.${name.replace(/[A-Z]/g, '_$&').toLowerCase()}`] = ms;
  }
  // As in the history, an input that failed without an answer is left out. `onUserTurn` may have rejected it.
  if (!withWords || input.excluded || !outcome || (outcome.ending === 'failed' && !outcome.text))
    return attributes;
  const finish_reason = FINISH_REASONS[outcome.ending];
  return {
    ...attributes,
    'gen_ai.input.messages': messages('user', input.text),
    'gen_ai.output.messages': messages('assistant', outcome.text, { finish_reason }),
  };
}
