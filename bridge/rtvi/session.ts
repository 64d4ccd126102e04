import type { WebSocket } from 'ws';
import type { Link } from '../../common/link.js';
import { MicAudio } from '../../common/mic-audio.js';
import { isHangUp } from '../../protocol/end-reasons.js';
import type { Session, ToAgent, ToBridge } from '../../protocol/link.js';
import { rtviRoomName } from '../meetings/room-name.js';
import { SocketSession, type CloseReason, type FrameRelay, type SessionContext } from '../sockets/session.js';
import { RtviSocket } from './client-socket.js';
import type { ClientFrame } from './frames.js';
import { OpenStreams } from './open-streams.js';

const CLOSE_MESSAGES = {
  timeout: 'The connection went silent.',
  interrupted: 'The call was interrupted. Start a new one.',
  abandoned: 'The call ended because nobody was speaking.',
  // The agent has given the reason, if this client may know it.
  blocked: 'The call has ended.',
};

/**
 * Pipecat's transport reports any close by the server as an error. When Ava hangs up, an app gets this long to
 * disconnect by itself, on the `server-message` that says so.
 */
const HANG_UP_GRACE_MS = 500;

/** A client of Pipecat's WebSocket transport. */
export class RtviSession extends SocketSession<ClientFrame> {
  protected readonly client: RtviSocket;
  readonly #openStreams = new OpenStreams();

  /** `fields` is the `initial_config` value that the client's token stands for. */
  constructor(socket: WebSocket, context: SessionContext, fields: Promise<Record<string, unknown>>) {
    super(context);
    this.client = new RtviSocket(socket, context.settings.SESSION_TIMEOUT_MS, {
      ...this.socketListener,
      onFrame: (frame, bytes) => this.pass(frame, bytes),
    });
    fields.then((value) => this.start(value)).catch((error: unknown) => this.fail(error));
  }

  protected roomName(accountId: string): string {
    return rtviRoomName(accountId, this.id);
  }

  protected begin(link: Link<ToAgent>, session: Session): FrameRelay<ClientFrame> {
    // RTVI has no message for TTS chunks: speech always travels as the transport's audio.
    const config = { ...session.config, receive_tts_chunks: false };
    link.send({ kind: 'start', session: { ...session, config }, dialect: 'rtvi' });
    const mic = new MicAudio();
    return {
      pass(frame) {
        if (frame.kind === 'audio') link.sendAudio(mic.convert(frame.pcm));
        else link.send({ kind: 'rtvi', base64: Buffer.from(frame.json).toString('base64') });
      },
      close: () => mic.close(),
    };
  }

  protected deliver(message: ToBridge): void {
    if (message.kind !== 'rtvi') return;
    this.#openStreams.track(message.message);
    this.client.send(message.message);
  }

  protected override play(samples: Int16Array): void {
    this.client.play(samples);
  }

  protected override end(...ending: [closeCode: number, closeReason?: CloseReason]): void {
    const [, closeReason] = ending;
    if (closeReason && isHangUp(closeReason.kind)) setTimeout(() => super.end(...ending), HANG_UP_GRACE_MS);
    else super.end(...ending);
  }

  protected sendCloseReason(closeReason: CloseReason): void {
    if (closeReason.kind === 'interrupted')
      for (const ending of this.#openStreams.closingFrames()) this.client.send(ending);
    if (closeReason.kind === 'refused' || closeReason.kind === 'unpaid')
      this.client.sendFatalError(closeReason.message);
    else if (closeReason.kind !== 'dismissed' && !isHangUp(closeReason.kind))
      this.client.sendFatalError(CLOSE_MESSAGES[closeReason.kind]);
  }
}
