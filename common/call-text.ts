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

/** For a search: gives text that differs only in case or Unicode form one spelling. Turkish İ becomes I, as ı and i do. */
export function fold(text: string): string {
  return text.normalize('NFKC').toLowerCase().toUpperCase().replaceAll('I\u0307', 'I');
}

/** The quotation marks and punctuation of a pasted sentence, which a transcript may write otherwise. */
const AROUND_WORD = /^[\p{Quotation_Mark}¿¡]+|[\p{Quotation_Mark}\p{Terminal_Punctuation}]+$/gu;

/** The words of a query, each to be looked for in folded text. */
export function searchWords(query: string): string[] {
  return (fold(query).match(/\S+/g) ?? []).map((word) => word.replace(AROUND_WORD, '') || word);
}
