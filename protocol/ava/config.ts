import { z } from 'zod';
import { feature } from '../billing.js';
import { MAX_MESSAGE_CHARS } from '../memory.js';
import { functionTools, listOf, MAX_PROMPT_CHARS, personaDefaults, timeZone } from '../persona.js';
import { rtviOptions } from '../rtvi/options.js';
import { currentContext, freeText, notificationContext, preChatContext, userDetails } from './context.js';
import { listeningConfig } from './listening.js';
import { ambientConfig } from './meeting.js';
import { TOGGLE_ALIASES } from './tools.js';
import { ANY_TYPE, flag, list, looseTypes, optional, resolveAliases } from './values.js';

const AGENT_DATA = [
  'persona_value',
  'persona_languages',
  'tools_config',
  'main_agent_tools',
  'legacy_tools',
  'is_expressive_persona',
  'chat_history',
];

/** The other names that fields of `initial_config.value` go by. The schemas below know only the first. */
export const ALIASES = {
  curr_user_token: ['api_key', 'agent_data.curr_user_token'],
  personaId: ['persona_id', 'agent_data.persona_id'],
  user_id: ['userId'],
  lang: ['stt_lang'],
  noise_supression: ['noise_suppression'],
  ...TOGGLE_ALIASES,
  stream_tool_results: [
    'streamToolResults',
    'stream_raw_tool_results',
    'raw_tool_results',
    'emit_tool_results',
    'send_tool_results',
  ],
  ...Object.fromEntries(AGENT_DATA.map((name) => [name, [`agent_data.${name}`]])),
};

/** Switches that hold something back, with all their names. If the names disagree, the one that is on wins. */
export const RESTRAINTS = {
  ephemeral_session: ['ephemeral_session', 'ephemeral', 'no_chat_history', 'disable_chat_persistence'],
  disable_tool: ['disable_tool', 'disable_tools', 'disable_plugin', 'disable_plugins'],
};

/** `initial_config.value`, flat and with one name for each field. */
export const configFields = optional(z.record(z.string(), z.unknown(), 'expected an object')).transform(
  (value = {}): Record<string, unknown> => {
    const restraints = Object.entries(RESTRAINTS).map(([name, names]): [string, unknown] => {
      const said = names.map((one) => value[one]).filter((one) => one != null && one !== '');
      return [name, said.find((one) => flag.safeParse(one).data !== false) ?? said[0]];
    });
    // A blank id stays, to be refused. Taken as absent, it would open the account holder's history.
    const user_id = value.user_id ?? value.userId;
    return { ...resolveAliases(value, ALIASES), ...Object.fromEntries(restraints), user_id };
  },
);

/** Who is calling, and whom. There is no session unless all of it is valid. */
export const credentials = z.object({
  curr_user_token: optional(z.string().trim().max(8192)).describe(
    "Required: an account's token or a widget token",
  ),
  personaId: optional(z.string().trim().max(200)).describe(
    'The persona to talk to. An unknown one gives `session-error`',
  ),
  /** One that is not text opens no more than a damaged one does. */
  tools_config: optional(
    z.string().trim().max(1_000_000).catch('unreadable').register(looseTypes, ANY_TYPE),
  ).describe(
    'A persona sealed by `GET /api/personas/:id/agent-data`, used as it was when sealed. If it does not open, the stored persona is used where an id is given, and otherwise there is a `session-error`',
  ),
});

/** Each known feature once, in one order. Anything else is dropped. */
export const sessionFeatures = z
  .preprocess((value) => (typeof value === 'string' ? value.split(',') : value), z.array(z.unknown()))
  .register(looseTypes, { also: ['string'] })
  .transform((named) =>
    feature.options.filter((known) =>
      named.some((name) => typeof name === 'string' && name.trim().toLowerCase() === known),
    ),
  );

/** The settings open to a widget token's holder, who is untrusted: audio in and out, and details of themselves. */
export const visitorConfig = z.object({
  ...listeningConfig.shape,
  modalities: optional(list(z.enum(['text', 'audio']), 20)).describe(
    'Without `audio`, answers are unspoken unless their turn says `speech: true`. Text is always sent',
  ),
  receive_tts_chunks: optional(flag).describe(
    'Send speech as `speech_chunk` frames, and not on the WebRTC track',
  ),
  mute_speech: optional(flag).describe('Start muted'),
  rtvi: optional(rtviOptions).describe('What an RTVI client is sent beyond the usual'),
  multi_response: optional(flag).describe(
    'Let plans run beside the conversation, so that responses overlap and come unasked. The default depends on `client_source`',
  ),
  session_features: optional(sessionFeatures).describe(
    'What the session is billed extra for: `avatar`, `presentation`. A widget has only those that its token allows',
  ),
  additional_current_context: optional(currentContext).describe(
    "The app's present state, as in `update_additional_current_context`",
  ),
  user_details: optional(userDetails).describe('What is known of the user, as in `update_user_details`'),
  timezone: optional(timeZone).describe(
    "The caller's IANA time zone. Unset: `user_details.timezone`, else the persona's, else UTC",
  ),
  start_prompt: optional(z.string().trim().max(MAX_MESSAGE_CHARS)).describe(
    "A first turn, answered unasked. Its speech waits up to 3 s for the caller's audio to connect",
  ),
  pre_chat_context: optional(preChatContext).describe(
    "Earlier `rolling_summary` frames, of which the last three count. If there is one, Ava greets the returning user, with the persona's `greeting` if it has one, and `start_prompt` is not run",
  ),
  notification_context: optional(notificationContext).describe('The notification that the user tapped'),
});

/** How the session behaves. Its output is valid input. */
export const sessionConfig = z.object({
  ...visitorConfig.shape,
  ...personaDefaults.shape,
  ...ambientConfig.shape,
  tts_style_prompt: optional(z.string().trim().max(MAX_PROMPT_CHARS)).describe(
    'How the voice should sound. It is cut to 100 bytes, at a word',
  ),
  client_source: optional(z.string().trim().max(100)).describe(
    'Names the client, and picks its defaults; `web` unless given',
  ),
  ephemeral_session: optional(flag).describe(
    'Read and store no history. If its names disagree or a value is unclear, it is on',
  ),
  plugin_search: optional(flag).describe(
    'Look for a plugin when a tool is lacking. The default depends on `client_source`',
  ),
  disable_tool: optional(flag).describe(
    'Use no tools. If its names disagree or a value is unclear, it is on',
  ),
  game_mode: optional(flag).describe('Use only `tools`'),
  tools: optional(functionTools).describe(
    "The functions of `game_mode`, in OpenAI's format, which the client runs",
  ),
  stream_tool_results: optional(flag).describe('Send `tool-result-raw` for what the server runs'),
  turn_metrics: optional(flag).describe('Send `turn-metrics` and `turn-cost` for each turn'),
  use_openai_realtime: optional(flag).describe('Converse speech to speech, through OpenAI Realtime'),
  use_groq: optional(flag).describe('Converse through Groq, where the server has it'),
  groq_model: optional(z.string().trim().max(200)).describe("One of the server's `AVA_CLIENT_MODELS`"),
  system_prompt: optional(z.string().trim().max(MAX_PROMPT_CHARS)).describe(
    "Replaces the persona's prompt, or Ava's own",
  ),
  persona_value: optional(freeText.pipe(z.string().max(MAX_PROMPT_CHARS))).describe(
    'The prompt, unless there is a `system_prompt`: text or JSON of up to 100,000 characters',
  ),
  persona_languages: optional(listOf(z.string().trim().max(35))).describe(
    "Replaces the persona's. The first, if it is a language tag, is the default for `lang`",
  ),
  main_agent_tools: optional(functionTools).describe(
    "Functions in OpenAI's format, added to the persona's, which the client runs",
  ),
  chat_history: optional(freeText.transform((text) => text.slice(-MAX_MESSAGE_CHARS))).describe(
    'Text or JSON, shown to the model as data. Its last 32,000 characters count',
  ),
});
export type SessionConfig = z.output<typeof sessionConfig>;
