import { DisconnectReason, ParticipantKind, RoomEvent, type Room } from '@livekit/rtc-node';
import { setTimeout as sleep } from 'node:timers/promises';
import pRetry from 'p-retry';
import { z } from 'zod';
import { oneAtATime } from '../../../common/one-at-a-time.js';
import type { RouteInput } from '../../../protocol/backend.js';
import { END_REASONS, type EndReason } from '../../../protocol/end-reasons.js';
import { command } from '../../../protocol/link.js';
import { untoldAction } from '../../../protocol/memory.js';
import { LEASE_RENEWAL_MS, type LeaseTerms } from '../../../protocol/routes/meetings.js';
import { isFinal } from '../../generation/memory/history-store.js';
import type { Admitted } from '../../protocols/adapter.js';
import type { Call } from '../call.js';
import { AVA_IDENTITY_PREFIX } from '../job.js';

const STANDING_METHOD = 'ava.standing';
const ASK_AGAIN_MS = 250;

/**
 * Of the agents dispatched to one room, the first to join stays. LiveKit lists a killed worker's participant for a
 * while, so a new agent asks each one that was there before it, by RPC, whether it is staying. Resolves to true once
 * none of them is left, and to false once one stays. `isStaying` is called whenever a later agent asks.
 */
export async function electLeader(room: Room, signal: AbortSignal, isStaying: () => boolean) {
  const self = room.localParticipant;
  const agents = [...room.remoteParticipants.values()].filter(({ kind }) => kind === ParticipantKind.AGENT);
  const earlier = new Set(
    agents.map(({ identity }) => identity).filter((id) => id.startsWith(AVA_IDENTITY_PREFIX)),
  );
  self?.registerRpcMethod(STANDING_METHOD, ({ callerIdentity }) => {
    if (isStaying()) return Promise.resolve('staying');
    // Two agents that joined together each see the other as earlier. The lower identity stays.
    const yields = earlier.has(callerIdentity) && callerIdentity < self.identity;
    return Promise.resolve(yields ? 'yielding' : 'unsure');
  });
  const ask = (destinationIdentity: string) =>
    self?.performRpc({ destinationIdentity, method: STANDING_METHOD, payload: '' }).catch(() => 'unsure');
  while (earlier.size > 0) {
    for (const identity of earlier) {
      const standing = room.remoteParticipants.has(identity) ? await ask(identity) : 'yielding';
      if (standing === 'staying') return false;
      if (standing === 'yielding') earlier.delete(identity);
    }
    await sleep(ASK_AGAIN_MS, undefined, { signal });
  }
  return true;
}

/** The longest that a call waits for the backend. */
const BACKEND_TIMEOUT_MS = 1000;
const RETRY = { retries: Infinity, factor: 1, minTimeout: 500, unref: true };
/** LiveKit ends the job of an agent that an app removes, and only afterwards reports the reason. */
const REASON_MS = 200;

/** More than one agent can use, so that response and plan numbers rise from agent to agent without being stored. */
const NUMBERS_PER_AGENT = 1_000_000;

/** The previous agent may have been of another release. What cannot be read is dropped. */
const inheritedState = z.object({
  settings: z.array(command).catch([]),
  actions: z.array(untoldAction).catch([]),
  started_at: z.number().optional().catch(undefined),
});

const waitBriefly = (request: Promise<void>) =>
  Promise.race([request.catch(() => undefined), sleep(BACKEND_TIMEOUT_MS, undefined, { ref: false })]);

/** An agent's heartbeat and saved state in a room that a bridge opened. If it lapses, a bridge dispatches a replacement. */
export class Lease {
  readonly #timer = setInterval(() => void this.#renew(), LEASE_RENEWAL_MS);
  readonly #sendSerially = oneAtATime(() => this.#send().catch(() => undefined));
  #state: Record<string, unknown> = {};
  #stored = '{}';
  #lastRenewal = Promise.resolve();
  #isReachable = true;
  #isReleased = false;
  #wasRemoved = false;

  constructor(
    private readonly terms: LeaseTerms,
    private readonly call: Call,
    private readonly room: string,
  ) {
    call.room.on(RoomEvent.Disconnected, (reason) => {
      this.#wasRemoved = reason === DisconnectReason.PARTICIPANT_REMOVED;
    });
    void this.#renew();
  }

  /** What this agent takes over from the previous one, and how it saves the same for the next. */
  async succession(): Promise<Admitted['succession']> {
    const { resumes, generation } = this.terms;
    if (resumes) {
      const { claim } = await this.call.services.backend.call('readRoomClaim', { room: this.room });
      this.#state = claim?.state ?? {};
      this.#stored = JSON.stringify(this.#state);
    }
    const inherited = resumes ? inheritedState.parse(this.#state) : undefined;
    let startedAt = inherited?.started_at;
    return {
      isResumed: inherited !== undefined,
      elapsedMs: () => {
        void this.#keep({ started_at: (startedAt ??= Date.now()) });
        // The previous agent's machine may have had another time.
        return Math.max(0, Date.now() - startedAt);
      },
      numberedFrom: generation * NUMBERS_PER_AGENT,
      handover: { inherited: inherited?.actions, keep: (actions) => this.#keep({ actions }) },
      settings: inherited?.settings ?? [],
      keepSettings: (settings) => void this.#keep({ settings }),
    };
  }

  /** Resolves once it is stored, or at once if the backend is known to be unreachable. */
  async #keep(part: Record<string, unknown>): Promise<void> {
    this.#state = { ...this.#state, ...part };
    if (JSON.stringify(this.#state) === this.#stored) return;
    const renewed = this.#renew();
    if (this.#isReachable) await waitBriefly(renewed);
  }

  /** Only an agent that was interrupted is replaced. */
  async release(reason: EndReason): Promise<void> {
    const { isInterruption } = END_REASONS[reason];
    this.#isReleased = true;
    clearInterval(this.#timer);
    if (isInterruption) await sleep(REASON_MS);
    const interrupted = reason === 'failed' ? 'lost' : 'vacant';
    const ending = isInterruption && !this.#wasRemoved ? interrupted : 'left';
    await waitBriefly(this.#lastRenewal.then(() => pRetry(() => this.#send(ending), RETRY)));
  }

  #renew(): Promise<void> {
    if (this.#isReleased) return Promise.resolve();
    return (this.#lastRenewal = this.#sendSerially());
  }

  /** Rejects if it is worth sending again. */
  async #send(ending?: RouteInput<'renewRoomLease'>['ending']): Promise<void> {
    const { services, log, end } = this.call;
    const json = JSON.stringify(this.#state);
    const state = json === this.#stored ? undefined : this.#state;
    try {
      const renewal = { room: this.room, claim_id: this.terms.claim_id, state, ending };
      const { held } = await services.backend.call('renewRoomLease', renewal);
      if (state) this.#stored = json;
      // Deleting an account deletes its claims. Reporting first ends such a call as revoked, which its host is told.
      if (!held) void services.reporter.report().then(() => end('duplicate'));
      this.#isReachable = true;
    } catch (error) {
      if (this.#isReachable) log.warn({ reason: (error as Error).message }, "Cannot renew the room's lease");
      this.#isReachable = false;
      if (!isFinal(error)) throw error;
      // A state that the backend refuses is not sent again, so that later renewals succeed.
      this.#stored = json;
    }
  }
}
