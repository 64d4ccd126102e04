import { Room, RoomEvent } from '@livekit/rtc-node';
import { MAX_FRAME_BYTES } from './ava/token-bucket.js';
import { Link, takeBundle, unbundle, type LinkListener } from './link.js';
import { stopNativeLogEvents } from './native-logs.js';

const LINK_TOPIC = 'ava-link';
/** Stream chunks this large are file data, which the network limits, and are not counted as messages. */
const LARGE_CHUNK_BYTES = 1000;
/**
 * A send that is unconfirmed after this long has left already: its confirmation is queued behind other native events.
 */
const OVERDUE_MS = 250;

export function httpUrl(liveKitUrl: string): string {
  return liveKitUrl.replace(/^ws/, 'http');
}

export function socketUrl(liveKitUrl: string): string {
  return liveKitUrl.replace(/^http/, 'ws');
}

/**
 * rtc-node's `disconnect()` does nothing once the server has closed the room, which leaves the room subscribed
 * to every native event of the process for good. This room counts as connected until it has been released.
 */
class ReleasableRoom extends Room {
  #released = false;

  override get isConnected(): boolean {
    return this.localParticipant !== undefined && !this.#released;
  }

  override async disconnect(): Promise<void> {
    const disconnected = super.disconnect();
    this.#released = true;
    await disconnected;
  }
}

/** What rtc-node 0.13.35 keeps private of a room. */
interface RoomInternals {
  ffiHandle?: { handle: bigint };
  onFfiEvent: (event: Oneof<{ roomHandle?: bigint } & Oneof<Sent>>) => unknown;
}

interface Oneof<Value> {
  message: { case?: string; value?: Value };
}

interface Sent {
  participantIdentity?: string;
  chunk?: { content?: Uint8Array };
}

/**
 * Drops other rooms' native events early. rtc-node takes a lock in every room for every event of the process, audio
 * frames included, so its work would grow with the square of the number of calls.
 */
function skipOtherRoomsEvents(room: RoomInternals, onOwn: (event?: Sent) => void): void {
  const handle = room.onFfiEvent;
  room.onFfiEvent = (event) => {
    const { case: kind, value } = event.message;
    const isOwn = kind === 'roomEvent' && (!room.ffiHandle || value?.roomHandle === room.ffiHandle.handle);
    if (isOwn) onOwn(value?.message.value);
    if (isOwn || kind === 'rpcMethodInvocation') handle(event);
  };
}

/**
 * Whoever joins must call `disconnect()`, however the room ends. `onMessage` is told who sent each message, on any
 * topic, once LiveKit has announced them. The large chunks of a stream are not messages.
 */
export async function joinRoom(
  url: string,
  token: string,
  onMessage?: (sender: string) => void,
): Promise<Room> {
  stopNativeLogEvents();
  const room = new ReleasableRoom();
  skipOtherRoomsEvents(room as unknown as RoomInternals, ({ participantIdentity, chunk } = {}) => {
    if (participantIdentity && (chunk?.content?.length ?? 0) < LARGE_CHUNK_BYTES)
      onMessage?.(participantIdentity);
  });
  // rtc-node adds a listener for each track.
  room.setMaxListeners(0);
  // Streams may come compressed, and the native client would inflate one to 5 GB.
  const dataStream = { maxPayloadByteLength: 2 * MAX_FRAME_BYTES };
  await room.connect(socketUrl(url), token, { autoSubscribe: false, dynacast: false, dataStream });
  return room;
}

/** A link to one participant. Packets are addressed to it alone, and those of anyone else are ignored. */
export function linkTo<Outgoing>(room: Room, peer: string, listener: LinkListener): Link<Outgoing> {
  const options = { reliable: true, topic: LINK_TOPIC, destination_identities: [peer] };
  const unsent: Uint8Array[] = [];
  let sendingSince: number | undefined;
  // Each LiveKit packet has a high fixed cost, so packets that queue up during a send are bundled into the next.
  async function sendAll(): Promise<void> {
    while (unsent.length > 0 && room.isConnected) {
      const since = (sendingSince = performance.now());
      await room.localParticipant?.publishData(takeBundle(unsent), options);
      if (sendingSince !== since) return;
    }
    sendingSince = undefined;
  }
  const link: Link<Outgoing> = new Link((packet) => {
    unsent.push(packet);
    if (sendingSince === undefined || performance.now() - sendingSince > OVERDUE_MS)
      sendAll().catch(() => link.break('a packet could not be sent'));
  }, listener);
  // LiveKit takes up to three seconds to announce a participant that has no track, and until then its packets
  // name no sender. It announces a change of attributes at once.
  room.localParticipant?.setAttributes({ [LINK_TOPIC]: 'on' }).catch(() => link.break('the room closed'));
  room.on(RoomEvent.DataReceived, (bundle, sender, _kind, topic) => {
    if (topic === LINK_TOPIC && sender?.identity === peer)
      for (const packet of unbundle(bundle)) link.receive(packet);
  });
  room.on(RoomEvent.ParticipantDisconnected, ({ identity }) => {
    if (identity === peer) link.break('the other end left the room');
  });
  room.on(RoomEvent.Disconnected, () => link.break('the room closed'));
  return link;
}
