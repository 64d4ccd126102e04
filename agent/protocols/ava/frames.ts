import { StringDecoder } from 'node:string_decoder';
import { blockedFrame, blockedChatLine } from '../../../common/billing.js';
import { MAX_DETAILS_CHARS } from '../../../protocol/ava/context.js';
import type { ServerFrame } from '../../../protocol/ava/server-frames.js';
import type { Plugin } from '../../../protocol/plugin.js';
import type { ResolvedSession } from '../../session/config.js';
import type { Speaker } from '../../input/user-input.js';
import type { ToolEvent } from '../../tools/tool-runtime.js';
import { timingFields, describeFailure, type SessionEvent } from '../../session/events.js';

const MAX_RAW_BYTES = 256 * 1024;

const who = ({ speaker }: { speaker?: Speaker }) => ({
  speaker_name: speaker?.name,
  speaker_identity: speaker?.identity,
});

const responseId = ({ response }: { response: number }) => ({ response_id: `resp_${response}` });

export function personaFrames({ persona, agentConfig }: ResolvedSession): ServerFrame[] {
  if (!persona) return [];
  const { providers, languages, tools } = agentConfig;
  const voice_id = providers.voice.id ?? null;
  return [
    { type: 'persona-data', persona: { id: persona.id, name: persona.name, voice_id, languages }, tools },
  ];
}

/** The AvA frames that report an event to a client with these settings. */
export function framesFor(event: SessionEvent, resolved: ResolvedSession): ServerFrame[] {
  return [toFrames(event, resolved)].flat();
}

function toFrames(event: SessionEvent, { config, client }: ResolvedSession): ServerFrame | ServerFrame[] {
  switch (event.kind) {
    case 'callerStarted': {
      const { reason, interrupted } = event;
      return { type: 'user_speech_start', reason, interrupted, ...who(event) };
    }
    case 'callerWords':
      return { type: 'stt', text: event.text, interim: true, ...who(event) };
    case 'callerFinished':
      return [
        { type: 'stt', text: event.text, interim: false, ...who(event) },
        { type: 'user_speech_end', text: event.text, ...who(event) },
      ];
    case 'speakerIdentified': {
      const { speakerId, name, designation = null } = event;
      return { type: 'speaker_identified', speakerId, name, designation };
    }
    case 'responseText':
      return { type: 'text-stream', chunk: event.chunk, ...responseId(event) };
    case 'responseEnded': {
      const { text, reason: finish_reason } = event;
      return { type: 'text-stream', chunk: '', end: true, text, finish_reason, ...responseId(event) };
    }
    case 'speechStarted':
      return { type: 'ai_speech_start' };
    case 'speechEnded':
      return { type: 'speech_end' };
    case 'turnTimed':
      if (!config.turn_metrics) return [];
      return { type: 'turn-metrics', ...responseId(event), ...timingFields(event.timing) };
    case 'turnBilled': {
      const { costUsd, usage } = event.receipt;
      const items = usage.map(({ costUsd, ...item }) => ({ ...item, cost_usd: costUsd }));
      return { type: 'turn-cost', ...responseId(event.receipt), cost_usd: costUsd, usage: items };
    }
    case 'lowBalance': {
      if (client.widget) return [];
      const balance_usd = event.balanceUsd;
      return { type: 'billing-warning', reason: 'low_balance', balance_usd, action: 'open_credits' };
    }
    case 'blocked':
      return blockedFrame(event.reason, event.balanceUsd, client.widget, event.phrases);
    case 'blockExplained': {
      const { reason, response, hasCreditsTag, phrases } = event;
      return blockedChatLine(reason, { ...client, hasCreditsTag, response }, phrases) ?? [];
    }
    case 'turnRefused': {
      const message = `The frame was dropped: the limit is ${event.limit} turns waiting for an answer.`;
      return { type: 'error', code: 'rate_limited', message };
    }
    case 'detailsRefused': {
      const message = `user_details: the limit is ${MAX_DETAILS_CHARS} characters of JSON in all.`;
      return { type: 'error', code: 'bad_field', message };
    }
    case 'failure':
      return { type: 'error', code: `${event.stage}_failed`, message: describeFailure(event) };
    case 'tools':
      if (event.event.kind === 'pluginAnswered' && !config.stream_tool_results) return [];
      return event.event.kind === 'actionEnded' ? [] : toolFrame(event.event);
    case 'summary': {
      const { summary, foundation, turn_count, timestamp } = event.summary;
      return { type: 'rolling_summary', summary, foundation, turn_count, timestamp };
    }
    case 'suggestions':
      return { type: 'turn_suggestions', suggestions: event.suggestions };
    case 'dashboard': {
      const error = event.failed ? 'The model gave no usable content, so this is a default.' : undefined;
      const { thought: thought_of_the_day, suggestions } = event;
      return { type: 'dashboard_init_response', thought_of_the_day, suggestions, error };
    }
    case 'note':
      return { type: 'dev_log', log_level: event.level, message: event.message };
    default:
      return [];
  }
}

export function toolFrame(event: Exclude<ToolEvent, { kind: 'actionEnded' }>): ServerFrame {
  switch (event.kind) {
    case 'toolCalls': {
      const tools = event.calls.map(({ id, name, arguments: json }) => ({
        id,
        type: 'function' as const,
        function: { name, arguments: json },
      }));
      return { type: 'tool-calls', tools, executor: event.executor };
    }
    case 'pluginAnswered': {
      const { call, outcome } = event;
      return {
        type: 'tool-result-raw',
        tool_call_id: call.id,
        tool_name: call.name,
        executor: 'server',
        arguments: JSON.parse(call.arguments),
        ok: outcome.ok,
        ...raw(outcome.ok ? outcome.result : null),
        error: outcome.ok ? null : outcome.error,
        duration_ms: Math.round(event.ms),
        timestamp: new Date().toISOString(),
      };
    }
    case 'builtInRequested':
      return { ...activity(event), phase: 'requested', response_text: '' };
    case 'builtInUsed': {
      const { text: response_text, evidence, citations: citation_count } = event;
      return { ...activity(event), phase: 'completed', response_text, evidence, citation_count };
    }
    case 'planChanged': {
      const steps = event.steps.map(({ id, title, state }) => ({ id, title, state }));
      return { type: 'plan-update', plan_id: `plan_${event.plan}`, steps };
    }
    case 'pluginOffered':
      return { type: 'server_instruction', action: 'show_plugin', plugin: card(event.plugin) };
    case 'pluginRefused':
      return { type: 'error', code: 'plugin_failed', message: event.message };
    case 'toolsRefreshed': {
      const toolsDisabled = event.disabled || undefined;
      return { type: 'refresh_plugins_success', status: 'success', toolsCount: event.count, toolsDisabled };
    }
    case 'toolsNotRefreshed':
      return { type: 'refresh_plugins_error', status: 'error', message: event.message };
  }
}

function raw(result: unknown) {
  const bytes = Buffer.from(typeof result === 'string' ? result : JSON.stringify(result ?? null));
  if (bytes.length <= MAX_RAW_BYTES) return { result: result ?? null, truncated: false };
  // The decoder holds back a character that the cut has split.
  const start = new StringDecoder().write(bytes.subarray(0, MAX_RAW_BYTES));
  return { result: start, truncated: true, result_bytes: bytes.length };
}

function activity({ tools, status }: { tools: readonly string[]; status: string }) {
  return {
    type: 'tool-activity' as const,
    tool: tools[0] ?? '',
    tools: [...tools],
    provider: 'ava_live_tools' as const,
    path: 'ava_legacy_tool_fast' as const,
    status_text: status,
  };
}

function card(plugin: Plugin) {
  const { id, title, logo = '', description, creator = '', authentication_required, os } = plugin;
  return {
    _id: id,
    title,
    name: id,
    logo,
    human_description: description,
    creator,
    authentication_required,
    status: plugin.connected ? ('connected' as const) : ('not_connected' as const),
    os: os?.length ? os : undefined,
    isAuthenticated: authentication_required ? plugin.authenticated : undefined,
  };
}
