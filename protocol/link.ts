import { z } from 'zod';
import { agentFrame } from './ava/client-frames.js';
import { sessionConfig } from './ava/config.js';
import { serverFrame } from './ava/server-frames.js';
import { callId, toggles } from './ava/tools.js';
import { billingPolicy } from './billing.js';
import { callEndReason } from './calls.js';
import { HANG_UPS } from './end-reasons.js';
import { endUser, widgetClaims } from './end-user.js';
import { serverMessage } from './rtvi/messages.js';

export const AGENT_NAME = 'ava';
export const VOICE_TRACK = 'ava-voice';
/** Where a bridge, through LiveKit's server API, gives an agent the `data` of an RTVI `server-message`. */
export const PUSH_TOPIC = 'ava-push';
/** An RTVI session's room, whose name ends in the session's id. No request can choose such a name. */
export const RTVI_ROOM = /^ava-rtvi-[0-9a-f]{20}-(sess_[0-9a-f]+)$/;

/** Dispatch metadata. It reaches the worker through LiveKit's server API, where participants cannot read it. */
export const job = z.object({
  session_id: z.string(),
  /** The only participant whose packets the agent accepts. */
  bridge_identity: z.string(),
  agent_identity: z.string(),
  /** From `signJob`. */
  signature: z.string(),
});
export type SignedJob = z.output<typeof job>;
export type Job = Omit<SignedJob, 'signature'>;

/** A session that the bridge has admitted. The caller's token stays with the bridge. */
const session = z.object({
  account_id: z.string(),
  token_id: z.string(),
  persona_id: z.string().optional(),
  tools_config: z.string().optional(),
  widget: z.boolean(),
  permitted: widgetClaims.pick({ session_features: true, any_language: true }).optional(),
  user: endUser.default({}),
  /** The grant's count of erasures. A transcript is stored only while that count stays the same. */
  erasures: z.number().optional(),
  /** Absent if the wallet could not be read at connect. */
  policy: billingPolicy.optional(),
  config: sessionConfig,
});
export type Session = z.output<typeof session>;

/** What a client has asked of its session, in the order that it asked. */
export const command = z.discriminatedUnion('kind', [
  z.object({ kind: z.literal('frame'), serial: z.number(), frame: agentFrame }),
  z.object({ kind: z.literal('toggles'), toggles }),
  /** An image, sent ahead of the turn that carried it. `jpeg` is base64, and absent if the image could not be read. */
  z.object({
    kind: z.literal('image'),
    source: z.enum(['chat_message', 'snapshot']),
    callId: callId.optional(),
    jpeg: z.string().optional(),
  }),
  /** Jumps the queue, so it also cancels the turns up to serial `through` that have yet to arrive. */
  z.object({ kind: z.literal('stop'), through: z.number() }),
]);
export type Command = z.output<typeof command>;
export type ImageCommand = Extract<Command, { kind: 'image' }>;

export const toAgent = z.discriminatedUnion('kind', [
  z.object({ kind: z.literal('start'), session, dialect: z.enum(['ava', 'rtvi']) }),
  /** One RTVI message as its client sent it, unchecked. */
  z.object({ kind: z.literal('rtvi'), base64: z.string() }),
  ...command.options,
  /** The client has made an offer, so it needs the agent's voice as a track. */
  z.object({ kind: z.literal('voice') }),
  /** `reason` is what the call's record says, unless the agent has ended the call already. */
  z.object({ kind: z.literal('leave'), reason: callEndReason }),
]);
export type ToAgent = z.output<typeof toAgent>;

export const toBridge = z.discriminatedUnion('kind', [
  z.object({ kind: z.literal('frame'), frame: serverFrame }),
  z.object({ kind: z.literal('rtvi'), message: serverMessage }),
  z.object({
    kind: z.literal('ended'),
    reason: z.enum([
      'abandoned',
      'blocked',
      'dismissed',
      'failed',
      'operator',
      'revoked',
      'shutdown',
      ...HANG_UPS,
    ]),
  }),
  z.object({ kind: z.literal('refused'), message: z.string() }),
]);
export type ToBridge = z.output<typeof toBridge>;
