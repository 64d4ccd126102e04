import type { BlockReason } from '../../common/billing.js';
import type { Phrases } from '../../common/language/phrases.js';
import type { Receipt } from '../billing/session-billing.js';
import type { MeetingEvent } from '../features/meetings/meeting.js';
import type { ChatContextEvent } from '../generation/chat-context.js';
import type { InputEvent } from '../input/audio-input.js';
import type { Person, UserInput } from '../input/user-input.js';
import type { Diagnostic, ResponseEvent, Stage } from '../output/events.js';
import type { Outcome } from '../output/response.js';
import type { Segment } from '../output/speech.js';
import type { Action } from '../tools/ledger.js';
import type { RefusedCall, ToolEvent } from '../tools/tool-runtime.js';

/** Who may be told of an event. Outside a room, the one client is the host. */
export type Audience = 'everyone' | 'host' | Person;

export interface BillingBlock {
  reason: BlockReason;
  balanceUsd: number;
  /** In the caller's language. */
  phrases: Phrases;
}

export type Mark = 'stt' | 'endOfTurn' | 'modelStart' | 'firstToken' | 'ttsStart' | 'ttsAudio' | 'firstAudio';

/** Milliseconds since the caller's last sound, or since a typed turn came. A stage that was not reached is absent. */
export type Timing = Partial<Record<`${Mark}Ms`, number>> & {
  spoken: boolean;
  /** Preemptive generation was used, so the model and TTS times cover only the part after the end of the turn. */
  ahead: boolean;
};

/** As frames and records name the figures. */
export const timingFields = (timing: Timing) => ({
  spoken: timing.spoken,
  ahead: timing.ahead,
  stt_ms: timing.sttMs,
  end_of_turn_ms: timing.endOfTurnMs,
  model_start_ms: timing.modelStartMs,
  first_token_ms: timing.firstTokenMs,
  tts_start_ms: timing.ttsStartMs,
  tts_audio_ms: timing.ttsAudioMs,
  first_audio_ms: timing.firstAudioMs,
});

/** One object for the whole of a turn, which changes in place. */
export interface TurnState {
  origin: 'speech' | 'text' | 'server';
  /** After `onUserTurn`. The text is empty where the server began the turn, or that hook has not passed it. */
  input: Pick<UserInput, 'text' | 'excluded' | 'isWithdrawn' | 'askedBy'>;
  timing?: Timing;
  outcome?: Outcome;
}

/** Each layer declares the events that it emits. */
export type UnaddressedEvent =
  | InputEvent
  | ResponseEvent
  | ChatContextEvent
  | MeetingEvent
  | Diagnostic
  | { kind: 'tools'; event: ToolEvent }
  /** The turn queue has started a turn, or has become empty. */
  | { kind: 'busy'; isBusy: boolean }
  | { kind: 'speechStarted'; segments: () => Segment[] }
  | { kind: 'speechEnded' }
  /** Sent when a turn's answer becomes audible, or else when it ends. */
  | { kind: 'turnTimed'; response: number; timing: Timing }
  /** Sent as a turn or a response in the server's own words starts to run, and again with its `outcome`. */
  | { kind: 'turnChanged'; turn: TurnState }
  /** A tool call has been dispatched, or its state has changed. */
  | { kind: 'actionChanged'; action: Readonly<Action> }
  | ({ kind: 'toolCallRefused' } & RefusedCall)
  | { kind: 'turnBilled'; receipt: Receipt }
  | { kind: 'lowBalance'; balanceUsd: number }
  /** Repeated, at most every few seconds, while the client goes on sending. */
  | ({ kind: 'blocked' } & BillingBlock)
  /** Follows the end of the open responses: a final response that explains the block in words. */
  | ({ kind: 'blockExplained'; response: number; hasCreditsTag: boolean } & BillingBlock)
  /** `limit` turns are already waiting. */
  | { kind: 'turnRefused'; limit: number }
  /** The user's details would have outgrown their limit. */
  | { kind: 'detailsRefused' };

/** All that a `VoiceSession` emits. Protocol adapters turn these into messages. */
export type SessionEvent = UnaddressedEvent & { audience: Audience };

/** Any other event is for the host alone, so a new one starts out private. */
export const PUBLIC_EVENTS = new Set<UnaddressedEvent['kind']>([
  'callerStarted',
  'callerWords',
  'callerFinished',
  'busy',
  'responseText',
  'responseEnded',
  'speechStarted',
  'speechEnded',
]);

const STAGE_NAMES: Record<Stage, string> = {
  stt: 'Speech recognition',
  llm: 'The language model',
  tts: 'Speech synthesis',
};

export function describeFailure({ stage, message }: { stage: Stage; message: string }): string {
  return `${STAGE_NAMES[stage]} failed: ${message}`;
}
