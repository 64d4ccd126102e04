import { z } from 'zod';
import { turnTiming } from './ava/turn-figures.js';
import { id, timestamp } from './memory.js';
import { stage } from './metrics.js';

/** Why a call ended, as its record says. */
export const CALL_END_REASONS = {
  caller_hangup: 'The caller hung up, or everyone left the room',
  agent_hangup: 'The model called `end_call`',
  idle: "The caller stayed silent through the persona's `idle` prompts, or for `SESSION_ABANDON_MS`",
  max_duration: "The call reached the persona's `max_duration_seconds`",
  billing: 'The wallet was empty, or usage could not be reported',
  operator: 'The account or the operator ended it',
  revoked: 'Its token was revoked',
  connection_lost: 'The client went silent on the network',
  shutdown: 'Its bridge or worker was stopped',
  refused: 'It was not let in',
  error: 'It failed on the server',
  cut_off: 'Its worker died, so the record ends early',
};
export const callEndReason = z.enum(Object.keys(CALL_END_REASONS) as (keyof typeof CALL_END_REASONS)[]);
export type CallEndReason = z.output<typeof callEndReason>;

/** The fields of an event that hold words. An ephemeral session, an excluded turn and an erased record have none. */
export const WORD_FIELDS = ['user', 'assistant', 'speaker', 'arguments', 'result'] as const;

/** Of a longer text, a record keeps this much. */
export const MAX_EVENT_CHARS = 32_000;
const words = z.string().max(MAX_EVENT_CHARS).optional();

const anyEvent = {
  seq: z.number().int().min(0).describe('Its place in the timeline. An event is replaced as it progresses'),
  at: timestamp.describe('When it began'),
};

export const callEvent = z.discriminatedUnion('type', [
  z.object({
    type: z.literal('turn'),
    ...anyEvent,
    origin: z.enum(['speech', 'text', 'server']).describe('`server`: Ava spoke by herself, as in a greeting'),
    speaker: words,
    user: words,
    assistant: words.describe('As much of the answer as reached the caller'),
    ending: z.enum(['whole', 'interrupted', 'failed']).optional().describe('Absent until the turn is over'),
    ended_at: timestamp.optional(),
    excluded: z.literal(true).optional(),
    latency_ms: z.number().optional().describe('To the first audio, or to the first text if none was spoken'),
    timing: turnTiming.optional(),
  }),
  z
    .object({ type: z.literal('utterance'), ...anyEvent, speaker: words, user: words })
    .describe('Words that were not put to Ava, as in a meeting'),
  z.object({
    type: z.literal('tool_call'),
    ...anyEvent,
    name: z.string().max(200),
    executor: z.enum(['client', 'server']),
    arguments: words.describe('JSON, as the model wrote it'),
    result: words,
    outcome: z.enum(['running', 'confirmed', 'unconfirmed', 'failed']),
    duration_ms: z.number().optional(),
  }),
  z.object({
    type: z.literal('error'),
    ...anyEvent,
    stage: stage.optional(),
    provider: z.string().max(200).optional(),
    message: z.string().max(2000),
  }),
]);
export type CallEvent = z.output<typeof callEvent>;

export const callAnalysis = z.object({
  summary: z.string().optional(),
  success: z.boolean().optional(),
  fields: z
    .record(z.string(), z.unknown())
    .optional()
    .describe("What the call gave. Valid under the persona's `analysis.schema` unless there is an `error`"),
  error: z.string().optional().describe('Why a part is missing'),
});
export type CallAnalysis = z.output<typeof callAnalysis>;

/** What is known of a call from its start. */
export const callStart = z.object({
  id,
  account_id: id,
  token_id: id,
  persona_id: id.optional(),
  user_id: z.string().optional(),
  metadata: z.record(z.string(), z.unknown()).optional(),
  protocol: z.enum(['ava', 'rtvi']),
  transport: z.enum(['socket', 'room']),
  client_source: z.string(),
  room: z.string().optional().describe('The name of a room that people joined directly'),
  started_at: timestamp,
});
export type CallStart = z.output<typeof callStart>;

export const callSummary = callStart.extend({
  ended_at: timestamp.nullable().describe('Null while the call goes on'),
  end_reason: callEndReason.nullable(),
  end_detail: z.string().optional().describe('What a refused or failed call was told'),
  cost_usd: z.number().describe('The sum of its usage lines so far'),
  turns: z.number().int(),
  errors: z.number().int(),
  has_recording: z.boolean(),
  erased: z.boolean().describe('Its words, audio, `user_id` and `metadata` have been erased'),
});
export type CallSummary = z.output<typeof callSummary>;

export const callRecord = callSummary.extend({
  events: z.array(callEvent),
  analysis: callAnalysis.optional(),
});
export type CallRecord = z.output<typeof callRecord>;

/** What a bridge or worker has to add to a record. Sending one again changes nothing. */
export const callUpdate = callStart.extend({
  events: z
    .array(callEvent)
    .max(500)
    .default([])
    .describe('Each replaces the stored one of its `seq`, unless that one has got further'),
  end: z
    .object({ at: timestamp, reason: callEndReason, detail: z.string().max(2000).optional() })
    .optional()
    .describe('The first one counts, except that any replaces `cut_off`'),
  analysis: callAnalysis.optional(),
});
export type CallUpdate = z.input<typeof callUpdate>;
