import { RoomEvent, type Room } from '@livekit/rtc-node';
import { newId } from '../../common/ids.js';
import { Latch } from '../../common/latch.js';
import type { Link } from '../../common/link.js';
import { joinRoom, linkTo } from '../../common/room.js';
import type { CallEndReason } from '../../protocol/calls.js';
import { toBridge, type ToAgent, type ToBridge } from '../../protocol/link.js';
import type { Capacity } from '../capacity.js';
import type { LiveKitApi } from './livekit-api.js';
import { connectWhip } from './whip.js';

const BRIDGE_IDENTITY = 'ava-bridge';
const CALLER_IDENTITY = 'ava-caller';
/** How long the agent gets to arrive. Deleting a room while it joins can leave the room behind. */
const ARRIVE_MS = 3000;
/** How long the agent gets to leave. LiveKit is slow to report that of a participant without a track. */
const LEAVE_MS = 300;
const VOICE_MS = 10_000;

export interface RoomListener {
  onMessage(message: ToBridge): void;
  onAudio(samples: Int16Array): void;
  onBroken(reason: string): void;
}

/** One session's room, with the bridge in it as a data participant, the agent, and at most one WebRTC caller. */
export class SessionRoom {
  #name = '';
  readonly #agentIdentity = newId('ava-agent');
  readonly #linked = new Latch();
  readonly #voicePublished = new Latch();
  readonly #unlinked = new Latch();
  #entering?: Promise<unknown>;
  #room?: Room;
  #link?: Link<ToAgent>;

  constructor(
    private readonly api: LiveKitApi,
    private readonly capacity: Capacity,
    private readonly sessionId: string,
    private readonly listener: RoomListener,
  ) {}

  /** Resolves once the agent is listening, or with nothing if no worker takes the call. */
  async open(name: string, ending: AbortSignal): Promise<Link<ToAgent> | undefined> {
    this.#name = name;
    const dispatched = this.api.createRoom(name).then(() => this.#dispatch());
    const entering = dispatched.then(() => this.#enter());
    this.#entering = entering;
    const ready = Promise.all([entering, this.#linked.wait(ending)]);
    const decided = new AbortController();
    return Promise.race([
      ready.then(([link]) => link),
      dispatched
        .then((id) => this.capacity.waitForDispatchFailure(name, id, decided.signal, () => this.#dispatch()))
        .then(() => undefined),
    ]).finally(() => decided.abort());
  }

  /** LiveKit lists a caller's track from its first packet until its connection fails. */
  get carriesCallerAudio(): boolean {
    const caller = this.#room?.remoteParticipants.get(CALLER_IDENTITY);
    return Boolean(caller?.trackPublications.size);
  }

  /**
   * Returns the SDP answer. LiveKit cannot renegotiate over WHIP, so each offer joins anew. Under the same
   * identity it evicts the previous connection, but only once LiveKit has accepted the SDP.
   */
  async connectCaller(offer: string): Promise<string> {
    this.#link?.sendUrgent({ kind: 'voice' });
    // An offer that is posted before LiveKit lists the track waits three seconds for its retry.
    if (!(await this.#voicePublished.within(VOICE_MS))) throw new Error('the agent published no voice track');
    const grant = { canPublish: true, canSubscribe: true, canPublishData: false };
    return connectWhip({
      liveKitUrl: this.api.url,
      token: await this.api.joinToken(this.#name, CALLER_IDENTITY, grant),
      agentIdentity: this.#agentIdentity,
      offer,
    });
  }

  /** The agent is told the `reason`, for the call's record. */
  async close(reason: CallEndReason): Promise<void> {
    if (!this.#entering) return;
    await Promise.allSettled([this.#entering]);
    if (this.#link && !this.#unlinked.isOpen && (await this.#linked.within(ARRIVE_MS))) {
      this.#link.sendUrgent({ kind: 'leave', reason });
      await this.#unlinked.within(LEAVE_MS);
    }
    this.#link?.close();
    await this.#room?.disconnect();
    await this.api.deleteRoom(this.#name);
  }

  #dispatch(): Promise<string> {
    return this.api.dispatchAgent(this.#name, {
      session_id: this.sessionId,
      bridge_identity: BRIDGE_IDENTITY,
      agent_identity: this.#agentIdentity,
    });
  }

  async #enter(): Promise<Link<ToAgent>> {
    const grant = { canPublish: false, canSubscribe: true, canPublishData: true, canUpdateOwnMetadata: true };
    const room = await joinRoom(this.api.url, await this.api.joinToken(this.#name, BRIDGE_IDENTITY, grant));
    this.#room = room;

    const lookForVoice = () => {
      if (room.remoteParticipants.get(this.#agentIdentity)?.trackPublications.size)
        this.#voicePublished.open();
    };
    room.on(RoomEvent.TrackPublished, lookForVoice);
    lookForVoice();

    this.#link = linkTo(room, this.#agentIdentity, {
      onOpen: () => this.#linked.open(),
      onMessage: (message) => this.listener.onMessage(toBridge.parse(message)),
      onAudio: (samples) => this.listener.onAudio(samples),
      onBroken: (reason) => {
        this.#unlinked.open();
        this.listener.onBroken(reason);
      },
    });
    return this.#link;
  }
}
