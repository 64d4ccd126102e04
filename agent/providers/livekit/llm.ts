import type { llm } from '@livekit/agents';
import type { FunctionTool } from '../../../protocol/persona.js';
import { loadFramework } from '../../framework.js';
import { dataUrl, hasPictures, picturesOf, textOf, withoutPictures } from '../chat/messages.js';
import { ReplyFilter } from '../chat/reply-filter.js';
import { ChatUsage, estimateTokens } from '../chat/usage.js';
import { withDeadlines } from '../request.js';
import type { ChatEvent, ChatMessage, ChatModel, ChatRequest, Endpoint, ToolCall } from '../types.js';
import { httpStatusOf, toRequestError } from './errors.js';
import {
  connectOptions,
  instancesOf,
  prewarm,
  readStream,
  usageSource,
  type PluginFactory,
} from './plugin.js';

/** What an LLM factory is given. An option that has no value is left out. */
export interface LlmPluginOptions {
  /** `LLM_MODEL`, or `LLM_UTILITY_MODEL` in a side job, where this is the default provider. */
  model?: string;
  temperature?: number;
  /** Vendors name this limit differently, so the factory must pass it on. */
  maxTokens?: number;
}

/** Where the factory does not pass the limit on, a reply is cut once its estimated length is this many times over. */
const LIMIT_MARGIN = 2;

/** A LiveKit Agents LLM plugin as one call's chat model. */
export function pluginLlm(
  endpoint: Endpoint,
  factory: PluginFactory<LlmPluginOptions, llm.LLM>,
  { model: chosenModel, signal: call }: { model?: string; signal: AbortSignal },
): ChatModel {
  const { name } = endpoint;
  const instanceFor = instancesOf(factory, call);
  let isBlind = false;

  /** Yields `undefined` for a chunk that shows progress and has nothing for the caller. */
  async function* reply(request: ChatRequest, signal: AbortSignal): AsyncGenerator<ChatEvent | undefined> {
    const { temperature, maxTokens, tools } = request;
    const plugin = await instanceFor({ model: chosenModel, temperature, maxTokens });
    const { model } = plugin;
    const chatCtx = await toChatContext(request.messages, model);
    signal.throwIfAborted();
    const stream = plugin.chat({
      chatCtx,
      toolCtx: tools?.length ? toToolContext(tools) : undefined,
      connOptions: connectOptions(endpoint),
      extraKwargs: temperature === undefined ? undefined : { temperature },
    });

    const usage = new ChatUsage(request, usageSource(name, plugin));
    const meter = () => {
      signal.removeEventListener('abort', meter);
      usage.accepted();
      usage.end();
    };
    signal.addEventListener('abort', meter);
    const filter = new ReplyFilter(tools);
    const calls: ToolCall[] = [];
    let estimatedTokens = 0;
    let isCut = false;
    let hasAnswered = false;
    try {
      for await (const { delta, usage: stated } of readStream(plugin, stream, signal)) {
        hasAnswered = true;
        const content = delta?.content ?? '';
        const called = delta?.toolCalls?.map((call) => fromFunctionCall(call, model)) ?? [];
        const generated = content + called.map((call) => call.name + call.arguments).join('');
        calls.push(...called);
        usage.generated(generated);
        estimatedTokens += estimateTokens(generated);
        if (stated) usage.stated(toOpenAiUsage(stated));
        // Chunks carry no finish reason.
        if (stated && maxTokens) isCut = stated.completionTokens >= maxTokens && calls.length === 0;
        const text = filter.push(content);
        yield text ? { kind: 'text', text } : undefined;
        if (maxTokens && content && estimatedTokens > LIMIT_MARGIN * maxTokens) {
          isCut = true;
          break;
        }
      }
    } catch (error) {
      if (!hasAnswered) signal.removeEventListener('abort', meter);
      throw toRequestError(name, error, estimatedTokens > 0);
    }
    meter();
    const rest = filter.end(isCut);
    if (rest) yield { kind: 'text', text: rest };
    const lostCall = filter.wroteCall || calls.length > 0;
    const outcome = calls.length > 0 && !isCut ? { calls } : lostCall && { lostCall };
    yield { kind: 'finish', reason: isCut ? 'length' : 'stop', ...outcome };
  }

  /** A request with pictures that is refused as invalid is sent again without them. */
  async function* answer(request: ChatRequest, signal: AbortSignal): AsyncGenerator<ChatEvent | undefined> {
    try {
      yield* reply(isBlind ? withoutPictures(request) : request, signal);
    } catch (error) {
      if (isBlind || !hasPictures(request) || httpStatusOf(error) !== 400) throw error;
      yield* reply(withoutPictures(request), signal);
      isBlind = true;
    }
  }

  return {
    name,
    builtInTools: [],
    mayBeSlow: endpoint.isSelfHosted,
    warm: () => prewarm(instanceFor({ model: chosenModel })),
    async *stream(request, signal) {
      const isProgress = (event?: ChatEvent) => !event;
      const events = withDeadlines(endpoint, signal, (signal) => answer(request, signal), isProgress);
      for await (const event of events) if (event) yield event;
    },
  };
}

async function toChatContext(messages: readonly ChatMessage[], model: string): Promise<llm.ChatContext> {
  const { llm } = await loadFramework();
  const toolNames = new Map<string, string>();
  const items = messages.flatMap((message): llm.ChatItem[] => {
    if (message.role === 'tool') {
      const { callId, content: output } = message;
      return [llm.FunctionCallOutput.create({ callId, name: toolNames.get(callId), output, isError: false })];
    }
    const images = picturesOf(message).map((picture) => llm.createImageContent({ image: dataUrl(picture) }));
    const item = llm.ChatMessage.create({ role: message.role, content: [textOf(message), ...images] });
    if (message.role !== 'assistant' || !message.calls?.length) return [item];

    const calls = message.calls.map(({ id: callId, name, arguments: args, opaque }, index) => {
      toolNames.set(callId, name);
      // The framework groups calls with the message whose id comes before the slash.
      const id = `${item.id}/${index}`;
      const vendorFields = opaque?.model === model && opaque.callFields;
      return llm.FunctionCall.create({ ...vendorFields, id, callId, name, args });
    });
    return message.content ? [item, ...calls] : calls;
  });
  return new llm.ChatContext(items);
}

function fromFunctionCall({ callId, name, args, extra, thoughtSignature }: llm.FunctionCall, model: string) {
  const call: ToolCall = { id: callId, name, arguments: args };
  const hasFields = !!thoughtSignature || Object.keys({ ...extra }).length > 0;
  return hasFields ? { ...call, opaque: { model, callFields: { extra, thoughtSignature } } } : call;
}

/** The descriptions of the private symbols by which the framework knows a function tool. */
const TOOL_MARKS = ['tool', 'function_tool'];

/**
 * The tools by name, for the plugin to declare. The server runs them itself.
 *
 * Each copy of the framework has symbols of its own, and refuses a tool that another copy's `llm.tool` made. So a tool
 * takes each mark as it is asked for it, and keeps it as a property, since the framework then copies the tool.
 */
function toToolContext(tools: readonly FunctionTool[]): llm.ToolContextLike {
  const entries = tools.map(({ function: { name, description = '', parameters } }) => {
    const tool: Record<PropertyKey, unknown> = {
      type: 'function',
      description,
      parameters: parameters ?? { type: 'object', properties: {} },
      flags: 0,
      onDuplicate: 'allow',
      execute: () => Promise.reject(new Error(`a plugin may not run the tool ${name}`)),
    };
    const get = (_: unknown, key: PropertyKey) =>
      typeof key === 'symbol' && TOOL_MARKS.includes(key.description ?? '') ? (tool[key] = true) : tool[key];
    return [name, new Proxy(tool, { get })];
  });
  return Object.fromEntries(entries) as llm.ToolContextLike;
}

function toOpenAiUsage(usage: llm.CompletionUsage): object {
  return {
    prompt_tokens: usage.promptTokens,
    completion_tokens: usage.completionTokens,
    total_tokens: usage.totalTokens,
    cached_tokens: usage.promptCachedTokens,
    cache_creation_input_tokens: usage.cacheCreationTokens,
  };
}
