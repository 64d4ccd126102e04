import type { BackendApi } from '../../../../../protocol/backend.js';
import type { CallEndReason, CallSummary } from '../../../../../protocol/calls.js';
import { readNames } from '../accounts/link.js';
import { Badge, type Tone } from '../parts/view.js';

export const PROTOCOLS = { ava: 'AvA', rtvi: 'RTVI' };

export const END_REASONS: Record<CallEndReason, [label: string, Tone]> = {
  caller_hangup: ['Caller hung up', 'plain'],
  agent_hangup: ['Ava hung up', 'plain'],
  idle: ['Idle', 'plain'],
  max_duration: ['Time limit', 'plain'],
  billing: ['Billing', 'warn'],
  operator: ['Ended by operator', 'plain'],
  revoked: ['Token revoked', 'warn'],
  connection_lost: ['Connection lost', 'warn'],
  shutdown: ['Shutdown', 'warn'],
  refused: ['Refused', 'warn'],
  error: ['Error', 'bad'],
  cut_off: ['Cut off', 'bad'],
};

export function Status({ call: { end_reason, erased } }: { call: CallSummary }) {
  const [label, tone] = end_reason ? END_REASONS[end_reason] : (['Live', 'good'] as const);
  return (
    <>
      <Badge tone={tone}>{label}</Badge> {erased && <Badge tone="warn">Erased</Badge>}
    </>
  );
}

/** The accounts and personas that calls refer to by id. */
export async function readDirectory(api: BackendApi) {
  const [accounts, { personas }] = await Promise.all([readNames(api), api.call('listPersonas', {})]);
  return { accounts, personas: new Map(personas.map((persona) => [persona.id, persona])) };
}
export type Directory = Awaited<ReturnType<typeof readDirectory>>;
