import { z } from 'zod';
import { HANG_UPS } from '../end-reasons.js';
import { functionTools } from '../persona.js';
import { meetingFramesOut } from './meeting.js';
import { toolFramesOut } from './tools.js';
import { turnFiguresOut } from './turn-figures.js';
import { frame } from './values.js';

export const ERROR_CAUSES = {
  bad_frame: 'Not a JSON object with a `type`',
  unknown_type: 'There is no such frame',
  bad_field: 'A field is wrong. The message names it',
  bad_offer: 'The SDP is malformed, or LiveKit refused it',
  bad_image: 'An image is broken, too large or of another format',
  host_only: 'A guest in a room sent what only the host may',
  out_of_turn: 'A second `initial_config`, an `answer` to no offer, or a frame that has no use in a room',
  rate_limited: 'Frames are being dropped. Sent once a second at most',
  stt_failed: 'Speech recognition failed',
  llm_failed: 'The model failed. The response also ends, with an apology',
  tts_failed: 'The voice failed. If the text has not ended yet, it ends with an apology',
  plugin_failed: 'A `plugin_enabled` could not be carried out',
};
export type ErrorCode = keyof typeof ERROR_CAUSES;
export const errorCode = z.enum(Object.keys(ERROR_CAUSES) as ErrorCode[]);

const speaker = {
  speaker_name: z.string().optional().describe('In a meeting: who spoke, where that is known'),
  speaker_identity: z
    .string()
    .optional()
    .describe('Their identity in the room, or that from `speaker_context`'),
};

export const serverFrame = z.discriminatedUnion('type', [
  frame('session-created', {
    clientId: z.string().describe("The session's id, as in logs and usage lines"),
    auth: z.boolean().describe('Whether the token was accepted'),
    message: z.string().describe('For people'),
  }).describe('The agent is there. Frames that were sent before this are now handled, in order'),
  frame('session-error', { message: z.string().describe('Why, for people') }).describe(
    'There will be no session, or it has been ended: by an operator, a revoked token or, for a widget, billing. Close code 1008 (do not retry) or 1013 (try later) follows',
  ),
  frame('persona-data', {
    persona: z
      .object({
        id: z.string(),
        name: z.string(),
        voice_id: z.string().nullable(),
        languages: z.array(z.string()),
      })
      .describe('Who is answering. No frame holds the prompt'),
    tools: z.array(functionTools.element).describe('The functions that the client may be asked to run'),
  }).describe('Follows `session-created` where there is a persona, and precedes any answer'),
  frame('error', {
    code: errorCode.describe('What went wrong'),
    message: z.string().describe('The cause, naming any field at fault'),
  }).describe('One frame was refused or one turn failed. The session goes on'),
  frame('answer', {
    answer: z
      .object({ type: z.literal('answer'), sdp: z.string() })
      .describe("For `setRemoteDescription`. It holds all the server's candidates"),
  }).describe('Answers `offer`'),
  frame('stt', {
    text: z
      .string()
      .describe(
        'The whole utterance so far. An empty interim means that no words were made out, and no `user_speech_end` follows',
      ),
    interim: z.boolean().describe('Whether it may still change'),
    ...speaker,
  }).describe('What the caller is saying'),
  frame('user_speech_start', {
    reason: z
      .enum(['silero_vad', 'stt_interim', 'unknown'])
      .describe('What noticed: the voice detector, or a transcript'),
    interrupted: z.boolean().describe('Whether this cut Ava off. Only then discard queued audio'),
    ...speaker,
  }).describe("The caller has begun to speak. Over Ava's speech it comes only once real words confirm it"),
  frame('user_speech_end', { text: z.string().describe('All that was said'), ...speaker }).describe(
    'The utterance is now a turn',
  ),
  frame('text-stream', {
    response_id: z.string().describe('The response that this belongs to. Key bubbles on it'),
    chunk: z.string().describe('Text to append. Empty in the last frame'),
    end: z.literal(true).optional().describe('Marks the last frame of this response, and of no other'),
    text: z.string().optional().describe('In the last frame: the whole text'),
    finish_reason: z
      .enum(['stop', 'length', 'content_filter', 'interrupted', 'error'])
      .optional()
      .describe('In the last frame: why it ended'),
  }).describe(
    'Part of a response. Every response ends with one frame that has `end`, even if it was interrupted or failed',
  ),
  frame('ai_speech_start', {}).describe("Ava's first audio is leaving"),
  frame('speech_chunk', {
    encoding: z.literal('base64'),
    data: z.string().describe('Mono s16le at 24 kHz'),
  }).describe("With `receive_tts_chunks`: Ava's voice, paced at real time"),
  frame('speech_end', {}).describe(
    "Comes `TTS_END_IDLE_MS` after Ava's last audio, or at once when she is interrupted",
  ),
  frame('ack_mute_speech', {
    status: z.literal('ok'),
    mute: z.boolean().describe('Whether she is now muted'),
  }).describe('Answers `toggle_mute_speech`'),
  frame('ack_additional_current_context', {
    status: z.literal('ok'),
    has_context: z.boolean().describe('False once it is cleared'),
    length: z.number().describe('The characters that were kept'),
  }).describe('Answers each update of the context, also one on a turn'),
  frame('ack_user_details', {
    status: z.literal('ok'),
    fields: z.array(z.string()).describe('Those that the update set'),
    has_location: z.boolean().describe('Whether a valid `latitude` and `longitude` are known'),
  }).describe('Answers `update_user_details`'),
  frame('rolling_summary', {
    summary: z.string().describe('The story so far'),
    foundation: z.string().describe("The user's first messages, and lasting facts"),
    turn_count: z.number().describe('How many turns it covers'),
    timestamp: z.string().describe('ISO 8601'),
  }).describe(
    'Older turns were compacted. Keep the last three for `pre_chat_context`. Not sent in an ephemeral session',
  ),
  frame('turn_suggestions', {
    suggestions: z.array(z.string()).length(3).describe('What the user might say next'),
  }).describe(
    'Follows a remembered answer that was given whole. Left out if the model fails or another turn comes first',
  ),
  frame('dashboard_init_response', {
    thought_of_the_day: z.string().describe('A line for the home screen'),
    suggestions: z.array(z.string()).length(3).describe('What the user might ask'),
    error: z.string().optional().describe('The model failed, and the content is a usable default'),
  }).describe('Answers `dashboard_init`'),
  ...toolFramesOut,
  ...meetingFramesOut,
  ...turnFiguresOut,
  frame('ack_disconnect', { status: z.literal('ok') }).describe(
    'Answers `manual_disconnect`. The close follows',
  ),
  frame('pong', {
    client_ts: z.union([z.number(), z.string(), z.null()]).describe('As it was sent'),
    server_ts: z.number().describe('Milliseconds since 1970'),
  }).describe('Answers `ping`'),
  frame('dev_log', {
    message: z.string().describe('The line'),
    log_level: z.enum(['info', 'warn', 'error']).describe('How serious it is'),
  }).describe(
    "After `start_dev_log`: a line of this session's log, without secrets. The first shows what its settings came to",
  ),
  frame('billing-warning', {
    reason: z.literal('low_balance'),
    balance_usd: z.number().describe('What is left'),
    action: z.literal('open_credits'),
  }).describe('The wallet is below `BILLING_LOW_BALANCE_USD`. Sent once, and never to a widget'),
  frame('billing-blocked', {
    reason: z
      .enum(['insufficient_credits', 'exhausted_mid_session', 'metering_unavailable'])
      .describe('The wallet was empty at connect, it ran out, or usage could not be recorded'),
    message: z.string().describe('For people'),
    remaining_credits: z.number().describe('In dollars'),
    action: z.literal('open_credits'),
    fatal: z.boolean().describe('Whether the session ends'),
  }).describe(
    'The session is over, and close code 1008 follows. Do not reconnect until the user has topped up. Never sent to a widget',
  ),
  frame('self_disconnect', {
    reason: z
      .enum(['timeout', 'abandoned'])
      .describe(
        '`timeout`: no frame, WebSocket pong or WebRTC audio for `SESSION_TIMEOUT_MS`. `abandoned`: no turn or transcript for `SESSION_ABANDON_MS`, or Ava hung up',
      ),
    end_reason: z
      .enum(HANG_UPS)
      .optional()
      .describe('Set if Ava hung up: why. The call is over, and nothing failed'),
  }).describe(
    'The server is closing the session. With close code 1012 it, or the agent, went away: reconnect',
  ),
]);
export type ServerFrame = z.output<typeof serverFrame>;
