import { AudioFrame, AudioSource, AudioStream, LocalAudioTrack, RoomEvent } from '@livekit/rtc-node';
import { TrackPublishOptions, TrackSource, type RemoteTrack, type Room } from '@livekit/rtc-node';
import { once } from 'node:events';
import { clientOf } from '../../common/ava/admission.js';
import type { CallClient, CallEnd } from '../../common/call-records.js';
import type { Logger } from '../../common/log.js';
import { LISTENING_RATE, SPEAKING_RATE } from '../../common/pcm.js';
import type { Reporter } from '../../common/reporter.js';
import type { BackendApi } from '../../protocol/backend.js';
import { END_REASONS, type EndReason } from '../../protocol/end-reasons.js';
import { PUSH_TOPIC, VOICE_TRACK, type Session } from '../../protocol/link.js';
import { MAX_MESSAGE_CHARS } from '../../protocol/memory.js';
import type { ReportedSession } from '../../protocol/routes/reports.js';
import { MAX_PUSH_BYTES, pushRoute } from '../../protocol/rtvi/start.js';
import { RoomCameras } from '../features/vision/room-cameras.js';
import type { Person } from '../input/user-input.js';
import type { AudioOutput } from '../output/speech-output.js';
import type { Admitted, Channel, Inbound, Payload, ProtocolAdapter, Refusal } from '../protocols/adapter.js';
import { observeWith } from '../providers/instrumentation.js';
import { observedOutput, type CallObserver } from '../records/call-observer.js';
import { LiveRecord, type Records } from '../records/live-record.js';
import { observersFor } from '../records/observers.js';
import type { Timeline } from '../records/timeline.js';
import type { WorkerServices } from '../session/config.js';
import type { SessionEvent } from '../session/events.js';
import { SessionHooks } from '../session/hooks.js';
import { VoiceSession, type SessionMedia } from '../session/voice-session.js';
import type { WorkerSettings } from '../settings.js';
import { BridgeTransport } from './bridge-transport.js';
import type { AnyJob } from './job.js';
import { RoomTransport } from './room/room-transport.js';

/** The voice detector's window. Shorter frames would add events, and be buffered up to this length anyway. */
const FRAME_MS = 32;

const TAKEN_OVER: CallEnd = { reason: 'error', detail: 'The agent lost its lease on the room.' };

/** What the calls of a process share. */
export interface CallServices extends WorkerServices {
  settings: WorkerSettings;
  backend: BackendApi;
  reporter: Reporter;
  records: Records;
}

/** How a call reaches its clients. It listens from construction, so that it misses nothing. */
export interface Transport extends Channel {
  /** The most messages that may wait for the session to start. */
  readonly maxHeld: number;
  /** Empty until the client's protocol is known. */
  readonly adapters: ProtocolAdapter[];
  /** Resolves once the session may start, or once there is someone to tell that it may not. Opens no provider. */
  admit(): Promise<Admitted | Refusal>;
  /** The adapters have started. */
  start?(): void;
  /** Resolves no sooner than `sessionClosed`. Messages can still be sent. */
  close(reason: EndReason, sessionClosed: Promise<void>, refusal?: Refusal): Promise<void>;
  /** Delivers the last messages. */
  flush?(): Promise<void>;
}

/**
 * One call in a LiveKit room, from its admission to its end: it joins a transport, the adapters of a protocol and a
 * `VoiceSession`, and holds the audio tracks. It uses nothing of its process, so a process can host many.
 */
export class Call {
  readonly #ending = new AbortController();
  readonly signal = this.#ending.signal;
  /** The call's entry in the backend's list of live sessions, from its admission to its end. */
  listing?: ReportedSession;
  /** Until the track is published it costs nothing, and the audio is dropped. */
  readonly voice: AudioOutput = {
    write: async (samples) =>
      this.#published?.source.captureFrame(new AudioFrame(samples, SPEAKING_RATE, 1, samples.length)),
    clear: () => this.#published?.source.clearQueue(),
  };
  readonly record: LiveRecord;
  /** What the record says of the end, where that is known better than from the reason given to `end`. */
  cause?: CallEnd;
  readonly #transport: Transport;
  readonly #cameras: RoomCameras;
  readonly #readers = new Map<RemoteTrack, { cancel(): Promise<void> }>();
  #published?: { source: AudioSource; track: LocalAudioTrack };
  #hooks?: SessionHooks;
  #session?: VoiceSession;
  #observers: CallObserver[] = [];
  #timeline?: Timeline;
  /** Messages that came before the adapters started. Undefined from then on. */
  #held?: Inbound[] = [];
  #closing?: Promise<void>;

  constructor(
    readonly room: Room,
    readonly job: AnyJob,
    readonly services: CallServices,
    readonly log: Logger,
  ) {
    this.record = new LiveRecord(job.session_id, services, log);
    this.#cameras = new RoomCameras(room);
    // A bridge's push has no sender. A client's first packets have none either, but such a push reaches only that client.
    room.on(RoomEvent.DataReceived, (packet, sender, _kind, topic) => {
      if (topic !== PUSH_TOPIC || sender || packet.length > MAX_PUSH_BYTES) return;
      const data = readPush(packet);
      if (data !== undefined) this.receive({ kind: 'push', data });
    });
    this.#transport = job.kind === 'bridge' ? new BridgeTransport(this, job) : new RoomTransport(this, job);
  }

  /** Resolves when the call has ended and released all but the room. */
  async run(): Promise<void> {
    const ended = once(this.signal, 'abort');
    this.#open().catch(this.crash);
    await ended;
    await this.#closing;
  }

  readonly receive = (message: Inbound): void => {
    if (this.signal.aborted) return;
    try {
      if (!this.#held && message.kind === 'chat')
        this.#recordChat(message.payload, message.from).catch(this.crash);
      if (!this.#held) for (const adapter of this.#transport.adapters) adapter.receive(message);
      else if (this.#held.length < this.#transport.maxHeld) this.#held.push(message);
    } catch (error) {
      this.crash(error);
    }
  };

  /** May be called again. The first reason counts. */
  readonly end = (reason: EndReason, refusal?: Refusal): void => {
    if (this.signal.aborted) return;
    this.#ending.abort();
    this.#closing = this.#close(reason, refusal);
  };

  readonly crash = (error: unknown): void => {
    if (!this.signal.aborted) this.log.error({ err: error }, 'The call failed');
    this.end('failed');
  };

  /** Says whose call it is, so that it leaves a record however it ends. */
  identify(client: CallClient, protocol: ReportedSession['protocol']): void {
    const { job } = this;
    const room = job.kind === 'bridge' ? undefined : job.room;
    this.record.entry.identify(client, { protocol, transport: room === undefined ? 'socket' : 'room', room });
  }

  /** Adds the call to the backend's list of live sessions, and opens its record. */
  list(session: Session, protocol: ReportedSession['protocol']): void {
    if (this.signal.aborted) return;
    const transport = this.job.kind === 'bridge' ? 'socket' : 'room';
    const call = { id: this.job.session_id, room: this.room.name ?? '', transport, protocol } as const;
    const { user_id, metadata, ...client } = clientOf(session);
    this.identify({ ...client, user_id, metadata }, protocol);
    this.record.entry.open({ isStored: transport === 'socket' });
    this.listing = { ...call, ...client, started_at: new Date().toISOString(), people: [] };
    this.services.metrics.add({ kind: 'call' });
    void this.services.reporter.report();
  }

  /** May be called again. */
  async publishVoice(): Promise<void> {
    if (this.#published) return;
    const source = new AudioSource(SPEAKING_RATE, 1);
    this.#published = { source, track: LocalAudioTrack.createAudioTrack(VOICE_TRACK, source) };
    const options = new TrackPublishOptions({ source: TrackSource.SOURCE_MICROPHONE, dtx: true });
    await this.room.localParticipant?.publishTrack(this.#published.track, options);
  }

  /** Passes on the audio of these tracks, and stops reading any others. */
  listenTo(tracks: Map<RemoteTrack, (samples: Int16Array) => void>): void {
    for (const [track, reader] of this.#readers) {
      if (tracks.has(track)) continue;
      void reader.cancel();
      this.#readers.delete(track);
    }
    for (const [track, onAudio] of tracks)
      if (!this.#readers.has(track) && !this.signal.aborted) this.#read(track, onAudio).catch(this.crash);
  }

  async #read(track: RemoteTrack, onAudio: (samples: Int16Array) => void): Promise<void> {
    const options = { sampleRate: LISTENING_RATE, numChannels: 1, frameSizeMs: FRAME_MS };
    const frames = new AudioStream(track, options).getReader();
    this.#readers.set(track, frames);
    for (let frame = await frames.read(); !frame.done; frame = await frames.read()) onAudio(frame.value.data);
  }

  async #recordChat(payload: Payload, from: Person): Promise<void> {
    const text = (await payload)?.toString().trim();
    if (text && text.length <= MAX_MESSAGE_CHARS) this.#timeline?.onUtterance(text, from.name);
  }

  async #open(): Promise<void> {
    const admission = await this.#transport.admit();
    this.signal.throwIfAborted();
    if (!('resolved' in admission)) {
      this.end('refused', admission);
      return;
    }
    this.#observers = observersFor({
      ...this.services,
      ...admission,
      id: this.job.session_id,
      log: this.log,
    });
    this.#timeline = this.record.follow(admission.resolved);
    this.#observers.push(this.#timeline);
    this.#hooks = new SessionHooks(this.job.session_id, admission.resolved, this.services, this.log);
    await this.#hooks.start();
    this.signal.throwIfAborted();

    const { receive, end, crash } = this;
    const openSession = (media: SessionMedia) => this.#openSession(admission, media);
    const context = { ...admission, session: () => this.#session, openSession, receive, end, crash };
    for (const adapter of this.#transport.adapters) adapter.start(context);
    const held = this.#held ?? [];
    this.#held = undefined;
    this.#transport.start?.();
    held.forEach(receive);
  }

  #openSession({ resolved, succession }: Admitted, media: SessionMedia): VoiceSession {
    const { sessionId, hasCameras, adapters } = this.#transport;
    const observers = this.#observers;
    const emit = (event: SessionEvent) => {
      // A client may hang up before the block ends the call.
      if (event.kind === 'blocked') this.cause ??= { reason: 'billing', detail: event.reason };
      for (const listener of [...adapters, ...observers]) listener.onEvent?.(event);
    };
    return (this.#session = new VoiceSession(resolved, this.services, {
      ...media,
      output: observedOutput(media.output, observers, () => media.output !== this.voice || !!this.#published),
      onRequest: observeWith(...observers.map(({ onRequest }) => onRequest)),
      onCallerAudio: (samples, from) => observers.forEach((one) => one.onCallerAudio?.(samples, from)),
      sessionId,
      succession,
      cameras: hasCameras ? this.#cameras : undefined,
      hooks: this.#hooks,
      log: this.log,
      emit,
      end: this.end,
      onCrash: this.crash,
    }));
  }

  async #close(reason: EndReason, refusal?: Refusal): Promise<void> {
    const transport = this.#transport;
    if (reason === 'failed') this.services.metrics.add({ kind: 'failed_call' });
    if (this.listing) void this.services.reporter.report();
    this.listing = undefined;
    this.#cameras.close();
    this.listenTo(new Map());
    const sessionClosed = Promise.resolve(this.#session?.close()).catch((error: unknown) =>
      this.log.error({ err: error }, 'The session did not close cleanly'),
    );
    const hooksClosed = sessionClosed.then(() => this.#hooks?.close());
    const end =
      this.cause ?? (reason === 'duplicate' ? TAKEN_OVER : { reason: END_REASONS[reason].recordedAs });
    const closeObserver = async (observer: CallObserver) => observer.close(end.reason);
    const logFailure = (error: unknown) =>
      this.log.error({ err: error }, 'An observer did not close cleanly');
    const observersClosed = sessionClosed.then(() =>
      Promise.all(this.#observers.map((observer) => closeObserver(observer).catch(logFailure))),
    );
    // An agent that gives way before it has served leaves the record to the one that stays.
    if (reason !== 'duplicate' || this.record.entry.isOpen)
      this.record.close(end, { observersClosed, billing: this.#session?.billing });
    try {
      for (const adapter of transport.adapters) adapter.close?.(reason, refusal);
      await transport.close(reason, sessionClosed, refusal);
      for (const adapter of transport.adapters) adapter.onClosed?.(reason, refusal);
    } finally {
      await transport.flush?.();
      await Promise.all([this.#published?.track.close(true), hooksClosed, observersClosed]);
    }
  }
}

function readPush(packet: Uint8Array): unknown {
  try {
    return pushRoute.input.shape.data.parse(JSON.parse(Buffer.from(packet).toString()));
  } catch {
    return undefined;
  }
}
