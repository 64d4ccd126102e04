import type { CallEndReason, CallEvent, CallSummary } from '../protocol/calls.js';
import { CALL_END_REASONS } from '../protocol/calls.js';

/** Why a call ended, as a sentence without its full stop. */
export const whyEnded = (reason: CallEndReason) => CALL_END_REASONS[reason].replaceAll('`', '');

export const CUT_OFF_NOTICE = 'Cut off: its worker died, so the last moments may be missing.';
export const ERASED_NOTICE = 'Erased: its words, audio, user and metadata are gone. Its figures stay.';

export function lengthMs({ started_at, ended_at }: CallSummary): number {
  return (ended_at ? Date.parse(ended_at) : Date.now()) - Date.parse(started_at);
}

/** How far into its call an event began. */
export function offsetMs(call: CallSummary, event: CallEvent): number {
  return Math.max(0, Date.parse(event.at) - Date.parse(call.started_at));
}

/** As a player shows time: `0:07`, `12:30`, `1:02:03`. */
export function playerTime(ms: number): string {
  const seconds = Math.max(0, Math.floor(ms / 1000));
  const minutes = Math.floor(seconds / 60);
  const two = (amount: number) => String(amount % 60).padStart(2, '0');
  return `${minutes < 60 ? minutes : `${Math.floor(minutes / 60)}:${two(minutes)}`}:${two(seconds)}`;
}
