import type { FrameRefusal } from '../../common/ava/refusal.js';
import type { ServerFrame } from '../../protocol/ava/server-frames.js';
import type { EndReason } from '../../protocol/end-reasons.js';
import type { Command, ToBridge } from '../../protocol/link.js';
import type { AudioOutput } from '../output/speech-output.js';
import type { ResolvedSession } from '../session/config.js';
import type { Person } from '../input/user-input.js';
import type { Audience, SessionEvent } from '../session/events.js';
import type { SessionMedia, Succession, VoiceSession } from '../session/voice-session.js';

/** Stands in for a participant whom LiveKit has not announced yet: rtc-node cannot name the sender of their packets. */
export const UNANNOUNCED: Person = { identity: 'ava-stranger', name: 'Someone', isHost: false };

/** A packet, or a promise of a stream's bytes, queued when the stream opens. A refused stream resolves to undefined. */
export type Payload = Buffer | Promise<Buffer | undefined>;

/** What a transport receives. Each adapter takes the kinds that are its own. */
export type Inbound =
  /** An AvA frame that the bridge has decoded. */
  | { kind: 'command'; command: Command }
  /** A message on a room's `ava` or `lk.chat` topic. */
  | { kind: 'ava' | 'chat'; payload: Payload; from: Person }
  /** One RTVI message as its client sent it, unchecked. */
  | { kind: 'rtvi'; bytes: Uint8Array }
  /** The `data` of an RTVI `server-message` from the HTTP API. */
  | { kind: 'push'; data: unknown }
  | { kind: 'audio'; source: 'socket' | 'track'; samples: Int16Array; from?: Person }
  /** A client can now hear the voice track. */
  | { kind: 'outputConnected' }
  | { kind: 'joined' | 'left'; person: Person }
  /** A participant's message broke a limit. */
  | { kind: 'refusal'; refusal: FrameRefusal; from: Person };

export type Outbound = Extract<ToBridge, { kind: 'frame' | 'rtvi' }>;

/** The side of a transport that adapters use. */
export interface Channel {
  readonly sessionId: string;
  /** Set where clients join the LiveKit room themselves. Otherwise a bridge greets them, and says why a call ended. */
  readonly room?: { name: string; hasHost: boolean; isLeased: boolean };
  readonly output: AudioOutput;
  readonly hasCameras: boolean;
  send(message: Outbound, audience: Audience): void;
}

/** A session that may start. */
export interface Admitted {
  resolved: ResolvedSession;
  /** The settings that were refused. The host is told of them. */
  badSettings?: FrameRefusal[];
  succession?: Succession & {
    /** The commands that restore the previous agent's settings. */
    settings: Command[];
    keepSettings(settings: Command[]): void;
  };
}

/** Why there is no session: as `frames` for an AvA client, and as `message` for any other. */
export interface Refusal {
  message: string;
  frames: ServerFrame[];
}

export function refusal(message: string): Refusal {
  return { message, frames: [{ type: 'session-error', message }] };
}

/** What a call gives its adapters once it is admitted. */
export interface CallContext extends Admitted {
  /** Undefined until one of the call's adapters has opened it. */
  session: () => VoiceSession | undefined;
  /** Creates the call's one session. The adapter must then start it. */
  openSession: (media: SessionMedia) => VoiceSession;
  receive: (message: Inbound) => void;
  end: (reason: EndReason) => void;
  crash: (error: unknown) => void;
}

/** Maps one protocol's messages to a session's commands, and the session's events to messages. */
export interface ProtocolAdapter {
  /** Called once, before any message or event, unless the call ends first. */
  start(call: CallContext): void;
  receive(message: Inbound): void;
  onEvent(event: SessionEvent): void;
  /** The session has begun to close, and no more messages are received. Its last events may still follow. */
  close?(reason: EndReason, refusal?: Refusal): void;
  /** The session and the transport's inputs have closed. */
  onClosed?(reason: EndReason, refusal?: Refusal): void;
}
