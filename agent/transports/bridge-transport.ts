import { RoomEvent, TrackKind, type RemoteTrack } from '@livekit/rtc-node';
import type { CallEnd } from '../../common/call-records.js';
import { Latch } from '../../common/latch.js';
import type { Link } from '../../common/link.js';
import { durationMs, LISTENING_RATE } from '../../common/pcm.js';
import { linkTo } from '../../common/room.js';
import type { EndReason } from '../../protocol/end-reasons.js';
import { toAgent, type Job, type ToAgent, type ToBridge } from '../../protocol/link.js';
import type { AudioOutput } from '../output/speech-output.js';
import { refusal, type Admitted, type ProtocolAdapter, type Refusal } from '../protocols/adapter.js';
import { AvaAdapter } from '../protocols/ava/adapter.js';
import { RtviAdapter } from '../protocols/rtvi/adapter.js';
import { explainLoadFailure, resolveSession } from '../session/config.js';
import type { Call, Transport } from './call.js';

/** The bridge joins as the agent does. One that has not started the call by now never will. */
const START_MS = 25_000;
/** How long the bridge gets to read the agent's last messages. */
const BRIDGE_LEAVE_MS = 5000;
/** `mic_audio` is the fallback for a track that does not work, so the track is ignored until it has stopped this long. */
const FALLBACK_HOLD_MS = 1000;

type Start = Extract<ToAgent, { kind: 'start' }>;

/** The transport for a WebSocket client. A bridge holds the socket, admits the client and relays over a link. */
export class BridgeTransport implements Transport {
  /** The bridge limits what its client sends, and loading a session has a deadline. */
  readonly maxHeld = Infinity;
  readonly adapters: ProtocolAdapter[] = [];
  readonly sessionId: string;
  output: AudioOutput;
  hasCameras = true;
  readonly #link: Link<ToBridge>;
  readonly #bridgeGone = new Latch();
  readonly #startDeadline: NodeJS.Timeout;
  #onStart?: (start: Start) => void;
  #fallbackUntil = 0;

  constructor(
    private readonly call: Call,
    job: Job,
  ) {
    this.sessionId = job.session_id;
    this.output = call.voice;
    this.#startDeadline = setTimeout(
      () => call.crash(new Error('The bridge never started the call')),
      START_MS,
    );
    this.#link = linkTo(call.room, job.bridge_identity, {
      onMessage: (message) => this.#receive(toAgent.parse(message)),
      onAudio: (samples) => {
        this.#fallbackUntil = performance.now() + durationMs(samples, LISTENING_RATE) + FALLBACK_HOLD_MS;
        call.receive({ kind: 'audio', source: 'socket', samples });
      },
      onBroken: (reason) => {
        if (!call.signal.aborted) call.log.warn({ reason }, 'The link to the bridge broke');
        this.#leave({ reason: 'error', detail: 'The link to the bridge broke.' });
      },
    });
    this.#followMicrophone();
  }

  async admit(): Promise<Admitted | Refusal> {
    const { call } = this;
    const { session, dialect } = await new Promise<Start>((resolve) => (this.#onStart = resolve));
    call.signal.throwIfAborted();
    clearTimeout(this.#startDeadline);
    call.list(session, dialect);
    this.adapters.push(dialect === 'rtvi' ? new RtviAdapter(this) : new AvaAdapter(this));
    if (dialect === 'rtvi') {
      // RTVI's WebSocket carries the audio both ways, and no video.
      this.output = { write: (samples) => this.#link.sendAudio(samples) };
      this.hasCameras = false;
    }
    try {
      return { resolved: await resolveSession(session, call.services) };
    } catch (error) {
      call.log.error({ reason: (error as Error).message }, 'The persona could not be loaded');
      const { message, isRefusal } = explainLoadFailure(error);
      if (!isRefusal && !call.signal.aborted) call.services.metrics.add({ kind: 'failed_call' });
      call.cause ??= { reason: isRefusal ? 'refused' : 'error', detail: message };
      return refusal(message);
    }
  }

  /** The one client is the host, so it is in every audience. */
  send(message: ToBridge): void {
    this.#link.send(message);
  }

  async close(reason: EndReason, sessionClosed: Promise<void>, refused?: Refusal): Promise<void> {
    clearTimeout(this.#startDeadline);
    if (refused) this.#link.send({ kind: 'refused', message: refused.message });
    else if (reason !== 'empty' && reason !== 'refused' && reason !== 'duplicate')
      this.#link.send({ kind: 'ended', reason });
    await this.#bridgeGone.within(BRIDGE_LEAVE_MS);
    this.#link.close();
    await sessionClosed;
  }

  /** The caller's microphone is the newest audio track in the room. */
  #followMicrophone(): void {
    const { call } = this;
    let newest: RemoteTrack | undefined;
    const onAudio = (samples: Int16Array) => {
      if (performance.now() > this.#fallbackUntil) call.receive({ kind: 'audio', source: 'track', samples });
    };
    call.room.on(RoomEvent.TrackPublished, (publication) => {
      if (publication.kind === TrackKind.KIND_AUDIO) publication.setSubscribed(true);
    });
    call.room.on(RoomEvent.TrackSubscribed, (track) => {
      if (track.kind !== TrackKind.KIND_AUDIO) return;
      newest = track;
      call.listenTo(new Map([[track, onAudio]]));
    });
    call.room.on(RoomEvent.TrackUnsubscribed, (track) => {
      if (track === newest) call.listenTo(new Map());
    });
  }

  #leave(cause: CallEnd): void {
    this.#bridgeGone.open();
    this.call.cause ??= cause;
    this.call.end('empty');
  }

  #receive(message: ToAgent): void {
    const { call } = this;
    if (message.kind === 'leave') return this.#leave({ reason: message.reason });
    if (call.signal.aborted) return;
    if (message.kind === 'start') this.#onStart?.(message);
    else if (message.kind === 'voice') call.publishVoice().catch(call.crash);
    else if (message.kind === 'rtvi')
      call.receive({ kind: 'rtvi', bytes: Buffer.from(message.base64, 'base64') });
    else call.receive({ kind: 'command', command: message });
  }
}
