import { EventEmitter, once } from 'node:events';
import type { IncomingMessage } from 'node:http';
import { WebSocket } from 'ws';
import { readCloseReason, readError, type FailureReport } from './failure.js';
import { ProviderError, type Endpoint } from './types.js';

/** Limits on reading a refused handshake's body, so that a long or slow body does not delay failover. */
const REFUSAL_BODY = { chars: 4096, ms: 250 };

/**
 * Only a missing pong reveals a connection that a router has dropped. This is several round trips, and leaves a new
 * connection time to answer before the fallback is asked.
 */
const PONG_MS = 600;

/** The connection failed without a refusal, so a new one may well work. */
export class ConnectionLost extends ProviderError {}

type Query = Record<string, string | undefined>;

export interface SocketOptions<Message> {
  /** Added to the endpoint's address. Parameters without a value are left out. */
  path: string;
  query?: Query;
  headers: Record<string, string>;
  /** Throws if the JSON is malformed. So may a `message` listener. */
  parse: (json: unknown) => Message;
  /** The error for a refused handshake. */
  refusalError: (message: string, report: FailureReport & { status: number }) => ProviderError;
  /** The error for a close by the provider, where its code or reason tells more than `ConnectionLost`. */
  closeError?: (message: string, report: FailureReport, code: number) => ProviderError;
}

/** One WebSocket on which a provider answers in JSON. However it ends, it emits one `error`. It never reconnects. */
export class ProviderSocket<Message> extends EventEmitter<{
  open: [];
  message: [Message];
  error: [ProviderError];
}> {
  failure?: ProviderError;
  readonly #name: string;
  readonly #socket: WebSocket;
  #pongDeadline?: NodeJS.Timeout;

  constructor({ name, baseUrl, deadlines }: Endpoint, options: SocketOptions<Message>) {
    super();
    const { path, query, headers, parse, refusalError, closeError } = options;
    // Each request under way listens, and an idle socket has no listener.
    this.setMaxListeners(0).on('error', () => undefined);
    this.#name = name;
    this.#socket = new WebSocket(socketUrl(baseUrl, path, query), {
      headers,
      perMessageDeflate: false,
      handshakeTimeout: deadlines.firstMs,
    })
      .on('open', () => this.emit('open'))
      .on('pong', () => this.#endPing())
      .on('message', (data: Buffer) => {
        this.#endPing();
        try {
          if (!this.failure) this.emit('message', parse(JSON.parse(data.toString())));
        } catch (cause) {
          this.close(new ProviderError(`${name} sent a malformed message`, { cause }));
        }
      })
      .on('unexpected-response', (_, response) => {
        void readRefusal(response).then((report) =>
          this.close(refusalError(`${name} answered HTTP ${report.status}`, report)),
        );
      })
      .on('error', (cause) => this.close(new ConnectionLost(`${name} could not be reached`, { cause })))
      .on('close', (code, reason) => {
        const message = `${name} closed the connection with code ${code}`;
        const explained = closeError?.(message, readCloseReason(reason.toString()), code);
        this.close(explained ?? new ConnectionLost(message));
      });
  }

  get unsentBytes(): number {
    return this.#socket.bufferedAmount;
  }

  /** Resolves once messages can be sent, and rejects if they never can. */
  async opened(signal: AbortSignal): Promise<void> {
    signal.throwIfAborted();
    if (!this.failure && this.#socket.readyState === WebSocket.CONNECTING)
      await once(this, 'open', { signal });
    if (this.failure) throw this.failure;
  }

  /** Sends bytes as they are and anything else as JSON. Gives false if the socket is not open. */
  send(message: object): boolean {
    if (this.#socket.readyState !== WebSocket.OPEN) return false;
    this.#socket.send(message instanceof Uint8Array ? message : JSON.stringify(message));
    return true;
  }

  /** Closes the socket unless a pong or a message comes soon. */
  ping(): void {
    if (this.#socket.readyState !== WebSocket.OPEN || this.#pongDeadline) return;
    this.#socket.ping();
    const deadline = (this.#pongDeadline = setTimeout(() => {
      // After an event-loop stall the pong may be waiting unread, so pending I/O runs first.
      setImmediate(() => {
        if (this.#pongDeadline === deadline)
          this.close(new ConnectionLost(`${this.#name} stopped answering`));
      });
    }, PONG_MS));
  }

  close(failure = new ProviderError(`the connection to ${this.#name} was closed`)): void {
    if (this.failure) return;
    this.failure = failure;
    this.#endPing();
    this.#socket.terminate();
    this.emit('error', failure);
  }

  #endPing(): void {
    clearTimeout(this.#pongDeadline);
    this.#pongDeadline = undefined;
  }
}

/** Gives a function that returns a call's socket. It opens one when first called, and another once that has closed. */
export function reconnecting<Socket extends Pick<ProviderSocket<unknown>, 'failure' | 'close'>>(
  call: AbortSignal,
  open: () => Socket,
): () => Socket {
  let socket: Socket | undefined;
  call.addEventListener('abort', () => socket?.close());
  return () => {
    if (call.aborted) throw new ProviderError('the call has ended');
    return socket && !socket.failure ? socket : (socket = open());
  };
}

/** `baseUrl` may be http(s) or ws(s), and may have a path. */
export function socketUrl(baseUrl: string, path: string, query: Query = {}): string {
  const url = new URL(baseUrl.replace(/^http/i, 'ws'));
  url.pathname = url.pathname.replace(/\/+$/, '') + path;
  url.hash = '';
  for (const [name, value] of Object.entries(query)) if (value) url.searchParams.set(name, value);
  return url.href;
}

async function readRefusal(response: IncomingMessage): Promise<FailureReport & { status: number }> {
  const deadline = setTimeout(() => response.destroy(), REFUSAL_BODY.ms);
  let body = '';
  let report: FailureReport = {};
  try {
    for await (const piece of response.setEncoding('utf8')) {
      body += piece as string;
      if (body.length > REFUSAL_BODY.chars) break;
    }
    report = readError(JSON.parse(body));
  } catch {
    // The body was cut short or is not JSON, and the status still counts.
  }
  clearTimeout(deadline);
  // Deepgram gives its reason in a header.
  const reason = response.headers['dg-error']?.toString() ?? report.reason;
  return { ...report, status: response.statusCode ?? 0, reason };
}
