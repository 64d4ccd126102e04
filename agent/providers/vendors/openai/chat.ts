import { randomUUID } from 'node:crypto';
import { APIError } from 'openai';
import { z } from 'zod';
import { argumentsObject, hasPictures, withoutPictures } from '../../chat/messages.js';
import { ChatUsage } from '../../chat/usage.js';
import {
  perWorker,
  type ConfiguredModel,
  type FactoryContext,
  type SharedSettings,
} from '../../descriptor.js';
import { withDeadlines } from '../../request.js';
import { EFFORTS, type ChatModel, type ChatRequest, type Endpoint, type ToolCall } from '../../types.js';
import { chatEvents, type StreamEvent } from './chat-events.js';
import { sendChat } from './chat-request.js';
import { openAiClient, preconnect } from './client.js';
import {
  correctionFor,
  initialFormat,
  refusedTool,
  type Correction,
  type RequestFormat,
  type Server,
} from './request-format.js';

interface ChatVendor<Settings> {
  /** Its model where `LLM_MODEL` does not apply. */
  model: string;
  server(settings: Settings): Server;
  /** Its model for side jobs as the default provider, where that is not the conversation's. */
  utilityModel?(settings: Settings): string;
  /** Its model for a call whose client may choose one. */
  requestedModel?(context: FactoryContext<Settings>, usual: string): string;
  builtInTools?(model: string): ChatModel['builtInTools'];
}

/** What a worker has learnt of each model. */
const formatsOf = perWorker(() => new Map<string, RequestFormat>());

/** The `llm` stage of a provider that has OpenAI's chat API. */
export function chatStage<Settings extends SharedSettings>(vendor: ChatVendor<Settings>) {
  function models(settings: Settings, isDefault: boolean): [ConfiguredModel, ConfiguredModel] {
    const usual = (isDefault && settings.LLM_MODEL) || vendor.model;
    const utility = (isDefault && (settings.LLM_UTILITY_MODEL ?? vendor.utilityModel?.(settings))) || usual;
    const kinds: ConfiguredModel['kinds'] = ['llm_input_tokens', 'llm_output_tokens'];
    return [
      { model: usual, setting: 'LLM_MODEL', kinds },
      { model: utility, setting: 'LLM_UTILITY_MODEL', kinds },
    ];
  }

  function create(context: FactoryContext<Settings>): ChatModel {
    const { endpoint, settings, isDefault, role, note } = context;
    const [{ model: usual }, utility] = models(settings, isDefault);
    const model = role === 'utility' ? utility.model : (vendor.requestedModel?.(context, usual) ?? usual);
    const effort = isDefault && role === 'chat' ? settings.LLM_REASONING_EFFORT : undefined;
    const server = vendor.server(settings);
    const key = JSON.stringify([endpoint.name, model, effort]);
    const format = formatsOf(context).get(key) ?? initialFormat(model, server, effort);
    formatsOf(context).set(key, format);
    // A model that is not known to be blind is tried, since a refusal costs only a second request.
    const stated = isDefault && model === usual ? settings.LLM_VISION : undefined;
    const sees = stated ?? (server !== 'local' && !model.includes('gpt-oss'));
    const builtInTools = vendor.builtInTools?.(model);
    return openAiChat(endpoint, format, { note, isBlind: !sees, builtInTools });
  }

  return { create, models, shapedBy: 'LLM_MODEL' };
}

/** A search opens several pages before the first word of its answer, and much reasoning takes as long. */
const LONG_WAIT_MS = 45_000;

/** Models that run their provider's tools unasked: Groq's Compound, Perplexity's, and OpenAI's and OpenRouter's searching ones. */
const RUNS_OWN_TOOLS = /(^|\/)(compound|sonar)\b|-(search|deep-research)\b|:online$/;

/** The statuses with which servers reject an image. Their messages vary too much to match on. */
const PICTURE_REFUSALS: unknown[] = [400, 413, 415, 422];

/** Limits the retries of a request that the server keeps refusing. */
const MAX_CORRECTIONS = 12;

type ChatOptions = Partial<Pick<ChatModel, 'builtInTools' | 'isBlind'> & Pick<FactoryContext, 'note'>>;

/**
 * One call's streaming chat with any server that has OpenAI's `/chat/completions`. `known` is shared by a worker's
 * calls, and changed in place, so that only the first of them meets a refusal.
 */
export function openAiChat(
  endpoint: Endpoint,
  known: RequestFormat,
  { builtInTools = [], isBlind, note }: ChatOptions = {},
): ChatModel {
  const { name, deadlines } = endpoint;
  const { model, effort = 'none' } = known;
  const cacheKey = randomUUID();
  const refusedTools: string[] = [];
  const reasonsLong = EFFORTS.indexOf(effort) > EFFORTS.indexOf('low');
  const longDeadlines = {
    firstMs: Math.max(deadlines.firstMs, LONG_WAIT_MS),
    gapMs: Math.max(deadlines.gapMs, LONG_WAIT_MS),
  };

  /** Sends the request, and retries with a correction after each refusal. Corrections are kept only if a retry succeeds. */
  async function open(given: ChatRequest, signal: AbortSignal, onAccepted: () => void) {
    let corrections: Correction[] = [];
    const leftOut: string[] = [];
    for (let attempt = 0; ; attempt++) {
      const format = corrections.reduce((sum, [, changes]) => ({ ...sum, ...changes }), { ...known });
      const offered = format.toolApi === 'none' ? [] : given.tools;
      const tools = offered?.filter((tool) => ![...refusedTools, ...leftOut].includes(tool.function.name));
      const request = { ...given, tools };
      try {
        const client = openAiClient(endpoint, onAccepted);
        const chunks = await sendChat(client, request, format, { cacheKey, signal });
        remember(corrections, leftOut);
        return chunks;
      } catch (error) {
        const isRefusal = error instanceof APIError && failedGeneration(error) === undefined;
        if (!isRefusal || attempt >= MAX_CORRECTIONS) throw error;
        const tool = refusedTool(error as APIError, request);
        const correction = correctionFor(error as APIError, request, format);
        if (tool) {
          leftOut.push(tool);
        } else if (correction?.[0] === 'temperature' && Number(request.temperature) > 1) {
          // Some vendors' maximum is 1. The cap applies to this request only, since other calls' values may be valid.
          given = { ...given, temperature: 1 };
        } else if (correction) {
          corrections.push(correction);
        } else if (PICTURE_REFUSALS.includes(error.status) && hasPictures(request)) {
          // The picture may have been the only fault.
          corrections = [];
          given = withoutPictures(given);
        } else throw error;
      }
    }
  }

  function remember(corrections: Correction[], leftOut: string[]): void {
    const tell = (what: string) => note?.(`${name}'s ${model} refused ${what}`);
    refusedTools.push(...leftOut);
    for (const tool of leftOut) tell(`the definition of the tool ${tool}, so this call goes on without it.`);
    for (const [, changes] of corrections) Object.assign(known, changes);
    const refused = corrections.map(([what]) => what).join(', ');
    if (refused) tell(`${refused}, so it is now asked in another way.`);
  }

  async function* answer(
    request: ChatRequest,
    signal: AbortSignal,
    retries = 1,
  ): AsyncGenerator<StreamEvent> {
    const usage = new ChatUsage(request, { provider: name, model });
    // However the request ends, this signal aborts, even if nobody is reading any more.
    signal.addEventListener('abort', () => usage.end());
    const cites = builtInTools.length > 0;
    let spoke = false;
    try {
      const chunks = await open(request, signal, () => usage.accepted());
      for await (const event of chatEvents(chunks, request, usage, { name, known, cites })) {
        spoke ||= event.kind === 'text';
        yield event;
      }
    } catch (error) {
      const generation = failedGeneration(error);
      if (generation === undefined) throw error;
      usage.generated(generation);
      usage.end();
      const call = request.tools?.length ? callIn(generation) : undefined;
      if (call) yield { kind: 'finish', reason: 'stop', calls: [call] };
      else if (!spoke && retries > 0) yield* answer(request, signal, retries - 1);
      else throw error;
    }
  }

  return {
    name,
    model,
    builtInTools,
    mayBeSlow: !!endpoint.isSelfHosted || reasonsLong || RUNS_OWN_TOOLS.test(model),
    isBlind,
    warm: () => preconnect(endpoint),
    async *stream(given, signal) {
      const request = isBlind ? withoutPictures(given) : given;
      const isSlow = reasonsLong || request.builtInTools?.length;
      const timed = isSlow ? { ...endpoint, deadlines: longDeadlines } : endpoint;
      const isReasoning = ({ kind }: StreamEvent) => kind === 'reasoning';
      const events = withDeadlines(timed, signal, (signal) => answer(request, signal), isReasoning);
      for await (const event of events) {
        request.onActivity?.();
        if (event.kind === 'calling') request.onCalling?.();
        if (event.kind !== 'calling' && event.kind !== 'reasoning') yield event;
      }
    },
  };
}

const toolUseFailed = z.object({
  error: z.object({ code: z.literal('tool_use_failed'), failed_generation: z.string().catch('') }),
});

/** How gpt-oss and Llama write a call, for when it is not even JSON. */
const WRITTEN_CALLS = [
  /^\s*\{\s*"name"\s*:\s*"(?:functions\.)?([\w-]{1,64})"\s*,\s*"(?:arguments|parameters)"\s*:(.+)\}\s*$/s,
  /^\s*\{\s*"name"\s*:\s*"(?:functions\.)?([\w-]{1,64})"(.+)$/s,
  /<function=([\w-]{1,64})(?![\w-])[>= ]?(.*?)(?:<\/function>|$)/s,
];

/** Groq checks calls itself, and fails the request over a bad one. This is what the model wrote, if that happened. */
function failedGeneration(error: unknown): string | undefined {
  return toolUseFailed.safeParse(error).data?.error.failed_generation;
}

/** Nothing is repaired: arguments that cannot be read stay unreadable, so that the model is asked again. */
function callIn(generation: string): ToolCall | undefined {
  const whole = argumentsObject(generation);
  const given = whole?.arguments ?? whole?.parameters;
  if (typeof whole?.name === 'string' && given !== undefined) {
    const written = typeof given === 'string' ? given : JSON.stringify(given);
    return { id: '', name: whole.name.replace(/^functions\./, ''), arguments: written };
  }
  // Bare arguments, which may well have a `name` among them.
  if (whole) return undefined;
  for (const form of WRITTEN_CALLS) {
    const [, name, written = ''] = form.exec(generation) ?? [];
    if (name) return { id: '', name, arguments: written.trim() };
  }
  return undefined;
}
