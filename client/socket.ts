import { encode, type SentFrame, type ServerFrame } from './frames.js';
import { explain, type Ending } from './problems.js';

const CHECK_MS = 5000;
/** A browser can take minutes to notice a dead connection. Counted in checks, as a hidden tab's timers run late. */
const SILENT_CHECKS = 4;

const POLICY_VIOLATION = 1008;
const SERVICE_RESTART = 1012;

interface Listener {
  onOpen(): void;
  onFrame(frame: ServerFrame): void;
  onSent(frame: SentFrame): void;
  onClose(why: Ending): void;
}

/** One WebSocket, kept alive. It turns the server's last frame and its close code into one reason. */
export class Socket {
  readonly #socket: WebSocket;
  readonly #listener: Listener;
  readonly #watch = setInterval(() => this.#checkLiveness(), CHECK_MS);
  #silentChecks = 0;
  #wasOpen = false;
  #last?: ServerFrame;

  constructor(url: string, listener: Listener) {
    this.#listener = listener;
    this.#socket = new WebSocket(url);
    this.#socket.onopen = () => {
      this.#wasOpen = true;
      listener.onOpen();
    };
    this.#socket.onmessage = ({ data }: MessageEvent<string>) => {
      this.#receive(JSON.parse(data) as ServerFrame);
    };
    this.#socket.onclose = ({ code }) => this.#end(this.#why(code));
  }

  send(frame: SentFrame): void {
    if (this.#socket.readyState !== WebSocket.OPEN) return;
    this.#socket.send(encode(frame));
    this.#listener.onSent(frame);
  }

  /** The listener is not called again. */
  close(): void {
    clearInterval(this.#watch);
    this.#socket.onopen = this.#socket.onmessage = this.#socket.onclose = null;
    this.#socket.close();
  }

  #receive(frame: ServerFrame): void {
    this.#silentChecks = 0;
    if (frame.type === 'session-error' || frame.type === 'self_disconnect') this.#last = frame;
    this.#listener.onFrame(frame);
    if (frame.type === 'billing-blocked' && frame.fatal) this.#end(explain('billing', frame.message));
  }

  #checkLiveness(): void {
    if (++this.#silentChecks > SILENT_CHECKS) this.#end(this.#why());
    else if (this.#silentChecks > 1) this.send({ type: 'ping', client_ts: Date.now() });
  }

  #why(code?: number): Ending {
    const last = this.#last;
    if (last?.type === 'session-error') {
      if (last.message.startsWith('Authentication failed')) return explain('token');
      return explain(code === POLICY_VIOLATION ? 'refused' : 'unavailable', last.message);
    }
    if (last?.type === 'self_disconnect' && last.end_reason) return explain('hung_up');
    // The server says the same when it restarts as when the caller has gone quiet. Only the code differs.
    if (last && code !== SERVICE_RESTART) return explain('idle');
    return explain(this.#wasOpen ? 'lost' : 'unreachable');
  }

  #end(why: Ending): void {
    this.close();
    this.#listener.onClose(why);
  }
}
