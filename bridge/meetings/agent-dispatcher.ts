import { setTimeout as sleep } from 'node:timers/promises';
import { newId } from '../../common/ids.js';
import { DEFAULT_SOURCE } from '../../protocol/ava/client-sources.js';
import type { BackendApi } from '../../protocol/backend.js';
import { RTVI_ROOM } from '../../protocol/link.js';
import type { CurrentClaim, LeaseTerms, RoomClaim } from '../../protocol/routes/meetings.js';
import { roomTokenSeal } from '../backend/room-claims.js';
import type { Seal } from '../backend/seal.js';
import { Capacity, NO_WORKER } from '../capacity.js';
import { HttpError } from '../http.js';
import type { LiveKitApi } from '../room/livekit-api.js';
import { admitMeeting, type Caller } from './admission.js';
import type { OpenRooms } from './open-rooms.js';

const POLL_MS = 100;
/** An agent that lasted this long is not in a crash loop. */
const STABLE_MS = 10 * 60_000;

export const noWorker = () => new HttpError(503, NO_WORKER);

export interface DispatchRequest {
  room: string;
  /** Whether LiveKit has the room already. */
  roomExists: boolean;
  /** The claim to replace. */
  current?: CurrentClaim;
  setup: Pick<RoomClaim, 'host_identity' | 'config'>;
}

/** How many agents in a row the room has lost, each soon after it joined. */
export function lossesOf({ lease, losses = 0, began_at = 0 }: CurrentClaim): number {
  if (Date.now() - began_at > STABLE_MS) return 0;
  return lease === 'lost' ? losses + 1 : losses;
}

/** Dispatches an agent to a room, under a claim that only one bridge can win. */
export class AgentDispatcher {
  readonly capacity: Capacity;
  readonly #tokens: Seal<string>;

  constructor(
    private readonly parts: { backend: BackendApi; liveKit: LiveKitApi; secret: string },
    private readonly open: OpenRooms,
  ) {
    this.capacity = new Capacity(parts.backend, parts.liveKit);
    this.#tokens = roomTokenSeal(parts.secret);
  }

  /** The account token of the room's last dispatch. */
  tokenOf(room: string, { sealed_token }: RoomClaim): Promise<string | undefined> {
    return this.#tokens.decrypt(room, sealed_token ?? null);
  }

  /** Resolves to true once an agent is in the room, or to false if another request holds the claim. */
  async dispatch(
    caller: Omit<Caller, 'grant'>,
    { room, roomExists, current, setup }: DispatchRequest,
  ): Promise<boolean> {
    const { backend, liveKit } = this.parts;
    const { host_identity, config } = setup;
    const { grant, session } = await admitMeeting(caller, config, backend);
    const before = roomExists ? current : undefined;
    const resumes = before !== undefined && before.lease !== 'left';
    const [checkLimit, hasFreeSlot] = await Promise.all([
      this.open.limitFor(room, grant, resumes),
      this.capacity.hasFreeSlot(),
    ]);
    if (!hasFreeSlot) throw noWorker();

    const generation = before ? (before.generation ?? 0) + 1 : 0;
    const claim: RoomClaim = {
      id: newId('claim'),
      host_identity,
      config,
      generation,
      began_at: Date.now(),
      losses: resumes ? lossesOf(before) : 0,
      sealed_token: RTVI_ROOM.test(room) ? undefined : await this.#tokens.encrypt(room, caller.token),
    };
    const ava_lease: LeaseTerms = { claim_id: claim.id, generation, resumes };
    const source = session.config.client_source ?? DEFAULT_SOURCE;
    return this.open.count(room, { grant, source, checkLimit }, async () => {
      const { account_id } = grant;
      const claiming = { room, account_id, claim, replaces: current?.id, resumes };
      if (!(await backend.call('claimRoom', claiming)).won) return false;
      let arrived = false;
      try {
        const former = roomExists ? await liveKit.removeOwnAgents(room) : [];
        if (!roomExists) await liveKit.createMeetingRoom(room);
        await this.#dispatch(
          room,
          { ...config, curr_user_token: caller.token, host_identity, ava_lease },
          former,
        );
        return (arrived = true);
      } catch (error) {
        // Nobody has a token for the new room yet, and the next requester must become its host.
        if (!roomExists) await Promise.allSettled([liveKit.deleteRoom(room)]);
        throw error;
      } finally {
        await backend.call('settleRoomClaim', { room, claim_id: claim.id, arrived });
      }
    });
  }

  async #dispatch(room: string, metadata: object, former: string[]): Promise<void> {
    const { liveKit } = this.parts;
    let dispatch = await liveKit.dispatch(room, metadata);
    const redispatch = async () => (dispatch = await liveKit.dispatch(room, metadata));
    const decided = new AbortController();
    const arrival = async () => {
      do await sleep(POLL_MS, undefined, { signal: decided.signal });
      while ((await liveKit.agents(room)).every((identity) => former.includes(identity)));
      return true;
    };
    const failure = this.capacity.waitForDispatchFailure(room, dispatch, decided.signal, redispatch);
    if (await Promise.race([arrival(), failure]).finally(() => decided.abort())) return;
    // Otherwise this agent could still join, beside the one of the next request.
    await Promise.allSettled([liveKit.cancelDispatch(room, dispatch)]);
    throw noWorker();
  }
}
