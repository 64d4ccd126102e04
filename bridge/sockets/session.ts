import { admit, clientOf } from '../../common/ava/admission.js';
import { MAX_FRAME_BYTES } from '../../common/ava/token-bucket.js';
import { checkWallet, UNPAID_END, type Unpaid } from '../../common/ava/wallet-check.js';
import { CloseCode, FrameRefusal, SessionRefusal } from '../../common/ava/refusal.js';
import type { BackendClient } from '../../common/backend-client.js';
import { CallEntry, type CallClient, type CallEnd, type RecordWriter } from '../../common/call-records.js';
import { newId } from '../../common/ids.js';
import { Latch } from '../../common/latch.js';
import type { Link } from '../../common/link.js';
import type { Logger } from '../../common/log.js';
import type { Metrics } from '../../common/metrics.js';
import { DEFAULT_SOURCE } from '../../protocol/ava/client-sources.js';
import { END_REASONS, FORCED_ENDS, isForcedEnd, type HangUpReason } from '../../protocol/end-reasons.js';
import { RTVI_ROOM, type Session, type ToAgent, type ToBridge } from '../../protocol/link.js';
import { Capacity, NO_WORKER } from '../capacity.js';
import type { LiveKitApi } from '../room/livekit-api.js';
import { SessionRoom } from '../room/session-room.js';
import type { Sessions } from '../sessions.js';
import type { BridgeSettings } from '../settings.js';
import type { SocketListener, WatchedSocket } from './watched-socket.js';

export interface SessionContext {
  settings: BridgeSettings;
  backend: BackendClient;
  liveKit: LiveKitApi;
  sessions: Sessions;
  metrics: Metrics;
  records: RecordWriter;
  log: Logger;
}

export interface FrameRelay<Frame> {
  pass(frame: Frame): void;
  close(): void;
}

/** Why a session ends. Each protocol turns it into its own last frames. */
export type CloseReason =
  | { kind: 'timeout' | 'interrupted' | 'abandoned' | 'dismissed' | 'blocked' | HangUpReason }
  | { kind: 'refused'; message: string }
  | ({ kind: 'unpaid' } & Unpaid);

/** What a call's record says of a close. A socket that closes by itself has no reason. */
function endFor(closeReason?: CloseReason): CallEnd {
  if (!closeReason) return { reason: 'caller_hangup' };
  switch (closeReason.kind) {
    case 'timeout':
      return { reason: 'connection_lost' };
    case 'interrupted':
      return { reason: 'error' };
    case 'refused':
      return { reason: 'refused', detail: closeReason.message };
    case 'unpaid':
      return UNPAID_END;
    default:
      return { reason: END_REASONS[closeReason.kind].recordedAs };
  }
}

/** One client of any protocol, from its socket opening until its room is gone. */
export abstract class SocketSession<Frame> {
  /** Opens once everything the session held is released. */
  readonly released = new Latch();
  protected abstract readonly client: WatchedSocket;
  protected readonly id = newId('sess');
  protected readonly room: SessionRoom;
  protected readonly socketListener: SocketListener = {
    isActiveElsewhere: () => this.room.carriesCallerAudio,
    onTimeout: () => this.end(CloseCode.normal, { kind: 'timeout' }),
    onFailure: (error) => this.fail(error),
    onClose: () => this.end(CloseCode.normal),
  };
  readonly #ending = new AbortController();
  readonly #log: Logger;
  readonly #capacity: Capacity;
  /** The bridge opens the record as it hands the call to an agent, which writes the rest. */
  readonly #record: CallEntry;
  #removeSession?: () => void;
  /** Frames that came before the agent did. */
  #held: Frame[] = [];
  #heldBytes = 0;
  #relay?: FrameRelay<Frame>;

  constructor(private readonly context: SessionContext) {
    this.#log = context.log.child({ session: this.id });
    this.#record = new CallEntry(context.records, this.id);
    this.#capacity = new Capacity(context.backend, context.liveKit);
    this.room = new SessionRoom(context.liveKit, this.#capacity, this.id, {
      onMessage: (message) => this.#fromAgent(message),
      onAudio: (samples) => this.play?.(samples),
      onBroken: (reason) => this.fail(new Error(`The link to the agent broke: ${reason}`)),
    });
  }

  /** Ends the session through no fault of the client, which is told in a way that makes it reconnect. */
  interrupt(reason: 'shutdown' | 'error' = 'shutdown'): void {
    const message = 'The call could not be set up. Try again shortly.';
    if (this.#relay) this.end(CloseCode.restart, { kind: 'interrupted' }, { reason });
    else this.end(CloseCode.tryLater, { kind: 'refused', message }, { reason, detail: message });
  }

  protected abstract roomName(accountId: string): string;
  /** Starts the agent, which is now listening. */
  protected abstract begin(link: Link<ToAgent>, session: Session): FrameRelay<Frame>;
  protected abstract deliver(message: ToBridge): void;
  protected abstract sendCloseReason(closeReason: CloseReason): void;
  /** For a protocol that carries the agent's audio on the socket. */
  protected play?(samples: Int16Array): void;

  protected get ending(): AbortSignal {
    return this.#ending.signal;
  }

  protected pass(frame: Frame, bytes: number): void {
    if (this.#relay) return this.#relay.pass(frame);
    if (this.#heldBytes + bytes > MAX_FRAME_BYTES) {
      throw new FrameRefusal('rate_limited', 'Too much was sent before the session was created.');
    }
    this.#heldBytes += bytes;
    this.#held.push(frame);
  }

  protected async start(fields: Record<string, unknown>): Promise<void> {
    const { backend, sessions, metrics } = this.context;
    const { grant, session, refusals } = await admit(fields, backend).catch((error: unknown) => {
      if (error instanceof SessionRefusal && error.client) this.#identify(error.client);
      throw error;
    });
    this.#identify(clientOf(session));
    // The dispatch is tried even with no free slot: a backend that has just restarted has no workers' reports yet.
    const [{ refusal, policy }, checkLimit] = await Promise.all([
      checkWallet(session, backend),
      sessions.limitFor(grant),
      this.#capacity.hasFreeSlot(),
    ]);
    this.ending.throwIfAborted();
    if (refusal) {
      this.end(CloseCode.policy, { kind: 'unpaid', ...refusal });
      return;
    }
    const limit = checkLimit();
    if (limit) throw new SessionRefusal(CloseCode.tryLater, `Too many sessions: ${limit}.`);
    this.#removeSession = sessions.add(this.id, grant, session.config.client_source ?? DEFAULT_SOURCE);
    for (const badSetting of refusals) this.client.refuse(badSetting);

    const link = await this.room.open(this.roomName(grant.account_id), this.ending);
    this.ending.throwIfAborted();
    if (!link) {
      metrics.add({ kind: 'failed_call' });
      throw new SessionRefusal(CloseCode.tryLater, NO_WORKER);
    }

    this.#relay = this.begin(link, { ...session, policy });
    this.#record.open();
    this.#log.info({ account: grant.account_id }, 'Session started');
    for (const frame of this.#held.splice(0)) this.#relay.pass(frame);
  }

  protected fail(error: unknown): void {
    if (this.ending.aborted) return;
    if (error instanceof SessionRefusal) {
      this.#log.warn({ err: error.cause, reason: error.message }, 'Session refused');
      this.end(error.closeCode, { kind: 'refused', message: error.message });
    } else {
      this.#log.error({ err: error }, 'Session failed');
      this.context.metrics.add({ kind: 'failed_call' });
      this.interrupt('error');
    }
  }

  protected end(closeCode: number, closeReason?: CloseReason, end = endFor(closeReason)): void {
    if (this.ending.aborted) return;
    this.#ending.abort();
    if (!this.#record.isOpen) this.#record.end(end);
    if (closeReason) this.sendCloseReason(closeReason);
    this.client.close(closeCode);
    this.#removeSession?.();
    this.#relay?.close();
    if (this.#relay) this.#log.info('Session ended');
    this.room
      .close(end.reason)
      .catch((error: unknown) => this.#log.warn({ err: error }, 'The room was left for LiveKit to time out'))
      .finally(() => this.released.open());
  }

  #identify(client: CallClient): void {
    const protocol = RTVI_ROOM.test(this.roomName(client.account_id)) ? 'rtvi' : 'ava';
    this.#record.identify(client, { protocol, transport: 'socket' });
  }

  #fromAgent(message: ToBridge): void {
    if (message.kind === 'refused') this.fail(new SessionRefusal(CloseCode.tryLater, message.message));
    else if (message.kind !== 'ended') this.deliver(message);
    else if (isForcedEnd(message.reason))
      this.end(CloseCode.policy, { kind: 'refused', message: FORCED_ENDS[message.reason] });
    else if (message.reason === 'failed' || message.reason === 'shutdown')
      this.interrupt(message.reason === 'failed' ? 'error' : 'shutdown');
    else
      this.end(message.reason === 'blocked' ? CloseCode.policy : CloseCode.normal, { kind: message.reason });
  }
}
