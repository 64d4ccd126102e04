import { DisconnectReason, ParticipantKind, RemoteAudioTrack, RoomEvent } from '@livekit/rtc-node';
import type { RemoteParticipant, RemoteTrack, Room } from '@livekit/rtc-node';
import { EventEmitter, once } from 'node:events';
import { admit, clientOf } from '../../../common/ava/admission.js';
import { SessionRefusal } from '../../../common/ava/refusal.js';
import { checkWallet, UNPAID_END } from '../../../common/ava/wallet-check.js';
import { clip } from '../../../common/text.js';
import { configFields } from '../../../protocol/ava/config.js';
import { personName } from '../../../protocol/ava/meeting.js';
import type { EndReason } from '../../../protocol/end-reasons.js';
import { leaseTerms } from '../../../protocol/routes/meetings.js';
import type { Person } from '../../input/user-input.js';
import type { AudioOutput } from '../../output/speech-output.js';
import { refusal, UNANNOUNCED } from '../../protocols/adapter.js';
import type { Admitted, Channel, Outbound, ProtocolAdapter, Refusal } from '../../protocols/adapter.js';
import { AvaAdapter } from '../../protocols/ava/adapter.js';
import { LiveKitAdapter, microphoneOf } from '../../protocols/livekit/adapter.js';
import { RtviAdapter } from '../../protocols/rtvi/adapter.js';
import { explainLoadFailure, resolveSession } from '../../session/config.js';
import type { Audience } from '../../session/events.js';
import type { Call, Transport } from '../call.js';
import type { RoomJob } from '../job.js';
import { electLeader, Lease } from './leadership.js';
import { ANNOUNCEMENT_MS, AVA_TOPIC, Outbox, readTopic } from './messages.js';

/** How long the agent waits in a room that nobody has joined. */
const FIRST_PERSON_MS = 5 * 60_000;
/** How long a refusal waits for a host who is still joining. */
const HOST_MS = 30_000;
const INTENDED_DISCONNECTS = [
  DisconnectReason.PARTICIPANT_REMOVED,
  DisconnectReason.ROOM_DELETED,
  DisconnectReason.ROOM_CLOSED,
];
/** These limits keep a worker's report within the backend's limit on the size of a body. */
const MAX_LISTED_PEOPLE = 50;
const MAX_NAME_CHARS = 100;

/** A room that clients join themselves: its participants, their microphones and data, and when the agent leaves. */
export class RoomTransport implements Transport {
  /** Several times the `raw-audio` that an RTVI client sends in the seconds before LiveKit announces it. */
  readonly maxHeld = 1000;
  readonly hasCameras = true;
  readonly sessionId: string;
  readonly output: AudioOutput;
  readonly room: Channel['room'];
  readonly adapters: ProtocolAdapter[];
  readonly #isRtvi: boolean;
  readonly #people: People;
  readonly #outbox: Outbox;
  readonly #lease?: Lease;
  #isStarted = false;
  #emptyDeadline = setTimeout(() => this.call.end('empty'), FIRST_PERSON_MS);
  /** The participants announced while packets without a sender were held. Any of them may be the sender. */
  #earlySenders?: Person[];

  constructor(
    private readonly call: Call,
    private readonly job: RoomJob,
  ) {
    const { room } = call;
    // A room that an app dispatched the agent to by itself has no lease.
    const terms = leaseTerms.safeParse(job.config?.ava_lease).data;
    this.sessionId = job.session_id;
    this.output = call.voice;
    this.room = { name: job.room, hasHost: !!job.host_identity, isLeased: !!terms };
    this.#isRtvi = job.kind === 'rtvi-room';
    this.#people = new People(room, job.host_identity);
    this.#outbox = new Outbox(call);
    this.#lease = terms && new Lease(terms, call, job.room);
    room.on(RoomEvent.Disconnected, (reason) =>
      call.end(INTENDED_DISCONNECTS.includes(reason) ? 'empty' : 'failed'),
    );
    room.on(RoomEvent.DataReceived, (bytes, sender, _kind, topic) => {
      if (this.#isRtvi && !topic) call.receive({ kind: 'rtvi', bytes });
      if (topic === AVA_TOPIC && !sender && !this.#isStarted) this.#earlySenders ??= [];
    });
    this.#people.on('joined', (person) => this.#earlySenders?.push(person));
    if (this.#isRtvi) this.adapters = [new RtviAdapter(this)];
    else {
      this.adapters = [new AvaAdapter(this), new LiveKitAdapter(room, this.#outbox.add)];
      readTopic(call, this.#people, 'ava');
      readTopic(call, this.#people, 'chat');
    }
  }

  async admit(): Promise<Admitted | Refusal> {
    const { call, job } = this;
    const { signal, log } = call;
    let state: 'admitted' | 'refused' | undefined;
    const isLeader = await electLeader(call.room, signal, () => {
      // A refused agent leaves when a later one asks, since that dispatch may be the app's corrected retry.
      if (state === 'refused') call.end('refused');
      return state === 'admitted' && !signal.aborted;
    });
    if (!isLeader) call.end('duplicate');
    signal.throwIfAborted();
    const admission = await this.#checkJob();
    signal.throwIfAborted();
    if ('resolved' in admission) {
      state = 'admitted';
      const joined = this.#isRtvi ? 'Joined an RTVI room' : 'Joined a room';
      log.info({ room: job.room, account: admission.resolved.accountId }, joined);
      call.publishVoice().catch(call.crash);
      if (this.#people.present.size === 0) await once(this.#people, 'joined', { signal });
    } else {
      state = 'refused';
      log.warn({ room: job.room, reason: admission.message }, 'Session refused');
      const deadline = setTimeout(() => call.end('refused'), HOST_MS);
      if (job.host_identity) await this.#people.waitFor(job.host_identity, signal);
      clearTimeout(deadline);
    }
    return admission;
  }

  start(): void {
    const { room } = this.call;
    const people = this.#people;
    this.#isStarted = true;
    // Everyone may have left while `onSessionStart` ran.
    this.#resetEmptyDeadline();
    people.on('joined', (person) => this.#onPeopleChanged('joined', person));
    people.on('left', (person) => this.#onPeopleChanged('left', person));
    for (const person of people.present.values()) this.#onPeopleChanged('joined', person);
    const follow = () => this.#followMicrophones();
    people.on('joined', follow).on('left', follow);
    room.on(RoomEvent.TrackPublished, follow).on(RoomEvent.TrackUnpublished, follow);
    room.on(RoomEvent.TrackSubscribed, follow).on(RoomEvent.TrackUnsubscribed, follow);
    follow();
    // The held messages are handled within this tick.
    setImmediate(() => (this.#earlySenders = undefined));
  }

  send(message: Outbound, audience: Audience): void {
    if (message.kind === 'rtvi') return this.#outbox.sendRtvi(message.message);
    const sendTo = (identity?: string) =>
      this.#outbox.send(AVA_TOPIC, JSON.stringify(message.frame), identity);
    if (audience === 'everyone') return sendTo();
    if (audience !== UNANNOUNCED) {
      const identity = audience === 'host' ? this.job.host_identity : audience.identity;
      return identity === undefined ? undefined : sendTo(identity);
    }
    // The sender is among the next participants to be announced.
    const reply = ({ identity }: Person) => sendTo(identity);
    this.#earlySenders?.forEach(reply);
    this.#people.on('joined', reply);
    setTimeout(() => this.#people.off('joined', reply), ANNOUNCEMENT_MS).unref();
  }

  async close(reason: EndReason, sessionClosed: Promise<void>): Promise<void> {
    clearTimeout(this.#emptyDeadline);
    this.call.log.info({ reason }, 'Leaving the room');
    // An RTVI client has been told that its call is over, so no agent replaces this one.
    if (this.#isRtvi) await Promise.all([this.#lease?.release('dismissed'), sessionClosed]);
    else await sessionClosed.then(() => this.#lease?.release(reason));
  }

  flush(): Promise<void> {
    return this.#outbox.flush();
  }

  /** Puts the job through the checks that the bridge makes of a socket. */
  async #checkJob(): Promise<Admitted | Refusal> {
    const { call } = this;
    const { services } = call;
    const { config } = this.job;
    const protocol = this.#isRtvi ? 'rtvi' : 'ava';
    // Recorded at once, since the refusal itself may wait long for the host.
    const refuse = (detail: string, reason: 'refused' | 'error' = 'refused') => {
      call.record.entry.end({ reason, detail });
      return refusal(detail);
    };
    if (!config) return refusal('The dispatch metadata must be an initial_config value, as a JSON object.');
    const admitted = await admit(configFields.parse(config), services.backend).catch((error: unknown) => {
      if (error instanceof SessionRefusal) return error;
      throw error;
    });
    const client = admitted instanceof SessionRefusal ? admitted.client : clientOf(admitted.session);
    if (client) call.identify(client, protocol);
    if (admitted instanceof SessionRefusal) return refuse(admitted.message);
    const { refusal: unpaid, policy } = await checkWallet(admitted.session, services.backend);
    if (unpaid) {
      call.record.entry.end(UNPAID_END);
      return unpaid;
    }
    const session = { ...admitted.session, policy };
    const resolved = await resolveSession(session, services, !this.#isRtvi).catch((error: unknown) => {
      const { message, isRefusal } = explainLoadFailure(error);
      return refuse(message, isRefusal ? 'refused' : 'error');
    });
    if ('frames' in resolved) return resolved;
    call.list(session, protocol);
    const succession = this.#isRtvi ? undefined : await this.#lease?.succession();
    return { resolved, badSettings: admitted.refusals, succession };
  }

  #onPeopleChanged(kind: 'joined' | 'left', person: Person): void {
    const { signal, listing, receive } = this.call;
    if (signal.aborted) return;
    const listed = [...this.#people.present.values()].slice(0, MAX_LISTED_PEOPLE);
    if (listing)
      listing.people = listed.map(({ identity, name }) => ({
        identity: clip(identity, MAX_NAME_CHARS),
        name,
      }));
    this.#resetEmptyDeadline();
    receive({ kind, person });
  }

  #resetEmptyDeadline(): void {
    const { signal, services, end } = this.call;
    clearTimeout(this.#emptyDeadline);
    if (this.#people.present.size === 0 && !signal.aborted)
      this.#emptyDeadline = setTimeout(() => end('empty'), services.settings.AVA_ROOM_GRACE_MS);
  }

  /** Each person's microphone is read separately. */
  #followMicrophones(): void {
    const { call } = this;
    if (call.signal.aborted) return;
    const tracks = new Map<RemoteTrack, (samples: Int16Array) => void>();
    for (const from of this.#people.present.values()) {
      const publication = microphoneOf(call.room, from.identity);
      const track = publication?.track;
      if (!track) publication?.setSubscribed(true);
      else if (track instanceof RemoteAudioTrack)
        tracks.set(track, (samples) => call.receive({ kind: 'audio', source: 'track', samples, from }));
    }
    call.listenTo(tracks);
  }
}

const oneLine = (name = '') => personName.safeParse(clip(name, MAX_NAME_CHARS)).data;

/** Who is in a room, leaving out agents and recorders. */
export class People extends EventEmitter<{ joined: [Person]; left: [Person] }> {
  readonly present = new Map<string, Person>();

  constructor(room: Room, hostIdentity?: string) {
    super();
    this.setMaxListeners(0);
    const add = ({ identity, name, kind }: RemoteParticipant) => {
      if (kind === ParticipantKind.AGENT || kind === ParticipantKind.EGRESS) return;
      const shownName = oneLine(name) ?? oneLine(identity) ?? UNANNOUNCED.name;
      const person = { identity, name: shownName, isHost: identity === hostIdentity };
      this.present.set(identity, person);
      this.emit('joined', person);
    };
    room.remoteParticipants.forEach(add);
    room.on(RoomEvent.ParticipantConnected, add).on(RoomEvent.ParticipantDisconnected, ({ identity }) => {
      const person = this.present.get(identity);
      this.present.delete(identity);
      if (person) this.emit('left', person);
    });
  }

  /** Resolves once the person is in the room, or to undefined if the signal aborts first. */
  async waitFor(identity: string, signal: AbortSignal): Promise<Person | undefined> {
    while (!this.present.has(identity) && !signal.aborted)
      await once(this, 'joined', { signal }).catch(() => undefined);
    return this.present.get(identity);
  }
}
