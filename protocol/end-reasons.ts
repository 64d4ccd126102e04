import type { ServerFrame } from './ava/server-frames.js';
import type { CallEndReason } from './calls.js';

interface Ending {
  recordedAs: CallEndReason;
  /** The last frame that an AvA client gets. */
  frame?: ServerFrame;
  /** The fatal error that an RTVI client gets. */
  error?: string;
  /** The server cut the call off: the client may reconnect, and in a leased room another agent takes over. */
  isInterruption?: boolean;
}

/** What a client is told when the backend orders its session to end. It must not reconnect. */
export const FORCED_ENDS = {
  operator: 'An operator ended this session.',
  // Clients tell a bad token from other refusals by the first two words.
  revoked: 'Authentication failed. The token has been revoked.',
};
export type ForcedEnd = keyof typeof FORCED_ENDS;

export function isForcedEnd(reason: string | undefined): reason is ForcedEnd {
  return reason !== undefined && Object.hasOwn(FORCED_ENDS, reason);
}

function forced(reason: ForcedEnd): Ending {
  const message = FORCED_ENDS[reason];
  return { recordedAs: reason, frame: { type: 'session-error', message }, error: message };
}

const INTERRUPTED: Omit<Ending, 'recordedAs'> = {
  frame: { type: 'self_disconnect', reason: 'timeout' },
  error: 'The call has ended on the server. Connect again.',
  isInterruption: true,
};

/** The reasons for which a persona's call control ends a call, after a goodbye. */
export const HANG_UPS = ['agent_hangup', 'idle', 'max_duration'] as const;
export type HangUpReason = (typeof HANG_UPS)[number];

export function isHangUp(reason: string): reason is HangUpReason {
  return HANG_UPS.some((known) => known === reason);
}

/** Of the two reasons that clients know, `abandoned` is the one that does not suggest a broken connection. */
function hangUp(reason: HangUpReason): Ending {
  return { recordedAs: reason, frame: { type: 'self_disconnect', reason: 'abandoned', end_reason: reason } };
}

const ENDINGS = {
  /** The model called `end_call`. */
  agent_hangup: hangUp('agent_hangup'),
  /** The caller answered none of the persona's `idle` prompts. */
  idle: hangUp('idle'),
  max_duration: hangUp('max_duration'),
  /** Nobody said anything for `SESSION_ABANDON_MS`. */
  abandoned: { recordedAs: 'idle', frame: { type: 'self_disconnect', reason: 'abandoned' } },
  /** Billing stopped the session, and the client has been told. */
  blocked: { recordedAs: 'billing' },
  /** The client asked to end the call. */
  dismissed: { recordedAs: 'caller_hangup', frame: { type: 'ack_disconnect', status: 'ok' } },
  failed: { ...INTERRUPTED, recordedAs: 'error' },
  shutdown: { ...INTERRUPTED, recordedAs: 'shutdown' },
  operator: forced('operator'),
  revoked: forced('revoked'),
  /** The bridge or the last participant has left. */
  empty: { recordedAs: 'caller_hangup' },
  /** The session was not admitted. */
  refused: { recordedAs: 'refused' },
  /** Another agent serves the room. */
  duplicate: { recordedAs: 'refused' },
} satisfies Record<string, Ending>;

export type EndReason = keyof typeof ENDINGS;

/** Every reason for which a call ends, with what follows from it. */
export const END_REASONS: Record<EndReason, Ending> = ENDINGS;
