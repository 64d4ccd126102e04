import type { Job as LiveKitJob } from '@livekit/protocol';
import { newId } from '../../common/ids.js';
import { isSigned } from '../../common/job-signature.js';
import { isRecord } from '../../protocol/ava/values.js';
import { job as bridgeJob, RTVI_ROOM, type Job } from '../../protocol/link.js';
import { leaseTerms } from '../../protocol/routes/meetings.js';

export const AVA_IDENTITY_PREFIX = 'ava-agent';

export interface RoomJob {
  /** Only one client has a token for an `rtvi-room`. */
  kind: 'room' | 'rtvi-room';
  room: string;
  session_id: string;
  agent_identity: string;
  host_identity?: string;
  /** An `initial_config` value, not yet checked. Absent if the metadata was not a JSON object. */
  config?: Record<string, unknown>;
}

export type AnyJob = ({ kind: 'bridge' } & Job) | RoomJob;

function parseObject(metadata: string): Record<string, unknown> | undefined {
  try {
    const value: unknown = JSON.parse(metadata);
    return isRecord(value) ? value : undefined;
  } catch {
    return undefined;
  }
}

/**
 * Reads a job's metadata. Only a job that a bridge signed for this room skips admission. The metadata holds a token:
 * never log it.
 */
export function readJob({ metadata, room }: LiveKitJob, serviceKey: string): AnyJob {
  const name = room?.name ?? '';
  const fields = parseObject(metadata);
  const job = bridgeJob.safeParse(fields).data;
  if (job && isSigned(serviceKey, name, job)) return { kind: 'bridge', ...job };
  const rtviSession = RTVI_ROOM.exec(name)?.[1];
  // The name gives the id of the bridge's own dispatch. Any later agent would write over that call's record.
  const isFirst = leaseTerms.safeParse(fields?.ava_lease).data?.generation === 0;
  return {
    kind: rtviSession ? 'rtvi-room' : 'room',
    room: name,
    session_id: rtviSession && isFirst ? rtviSession : newId('sess'),
    // LiveKit may end a job when an earlier participant of the same identity goes.
    agent_identity: newId(AVA_IDENTITY_PREFIX),
    host_identity: typeof fields?.host_identity === 'string' ? fields.host_identity || undefined : undefined,
    config: fields,
  };
}
