import type { Socket } from 'node:net';
import type { Readable } from 'node:stream';
import { OpenAI } from 'openai';
import { Agent, buildConnector, request } from 'undici';
import { abortable } from '../../../../common/abort.js';
import { isRecord } from '../../../../protocol/ava/values.js';
import { LOCAL_PROVIDER } from '../../../../protocol/billing.js';
import type { Endpoint } from '../../types.js';

/**
 * How long a cancelled request stays open. If it closed at once, whether the provider bills it would be unknown.
 * This gives the provider time to read and refuse it, and fits within `LATE_USAGE_MS`.
 */
const LINGER_MS = 250;

/** The SDK reads an error only from `{ error }`. Gemini puts that in a list, and Mistral and vLLM may leave it bare. */
class CompatibleClient extends OpenAI {
  protected override makeStatusError(
    status: number,
    body: unknown,
    message: string | undefined,
    headers: Headers,
  ) {
    const [first] = [body].flat();
    const error = isRecord(first) ? (first.error ?? first) : undefined;
    return super.makeStatusError(status, { error }, message, headers);
  }
}

/** A client for one request. `onAccepted` is called if the request is billable. Connections are shared. */
export function openAiClient({ name, baseUrl, key }: Endpoint, onAccepted: () => void): OpenAI {
  // A cancelled local request closes at once, since the next turn needs the cores.
  const lingerMs = name === LOCAL_PROVIDER ? 0 : LINGER_MS;
  return new CompatibleClient({
    baseURL: baseUrl,
    // The SDK insists on a key even when it is told not to send one.
    apiKey: key ?? 'none',
    defaultHeaders: key ? {} : { Authorization: null },
    // Left out, these are read from the environment and sent to whichever provider this is.
    organization: null,
    project: null,
    // The SDK's retries obey any retry-after, and its log lines quote the conversation.
    maxRetries: 0,
    logLevel: 'off',
    fetch: (url, init = {}) => meteredFetch(url, init, lingerMs, onAccepted),
  });
}

/** Longer than most pauses between turns, shorter than the idle limit of common load balancers. */
const IDLE_MS = 55_000;

const connector = buildConnector({});

/**
 * One open connection to a server, for the next request that finds no idle one. Cancelling a request closes its
 * connection and a hedge needs a second, so otherwise many turns would wait for handshakes.
 */
class SpareConnection {
  #isOpening = false;
  #take?: () => Socket;

  constructor(private readonly address: buildConnector.Options) {}

  open(): void {
    if (this.#isOpening || this.#take) return;
    this.#isOpening = true;
    connector(this.address, (error, socket) => {
      this.#isOpening = false;
      if (error) return;
      const take = () => {
        this.#take = undefined;
        clearTimeout(idle);
        for (const event of ['readable', 'close']) socket.off(event, discard);
        return socket;
      };
      // A server speaks first only to end the connection.
      const discard = () => void take().destroy();
      const idle = setTimeout(discard, IDLE_MS).unref();
      socket.unref().on('readable', discard).on('close', discard);
      this.#take = take;
    });
  }

  /** Gives the connection, if it is open, and opens the next. */
  take(): Socket | undefined {
    const socket = this.#take?.().ref();
    this.open();
    return socket;
  }
}

/** By origin. */
const spares = new Map<string, SpareConnection>();

/** Opens a connection and sends nothing. A self-hosted server is near, and may serve only one connection at a time. */
export function preconnect({ baseUrl, isSelfHosted }: Endpoint): void {
  if (isSelfHosted) return;
  const { origin, protocol, host, hostname, port } = new URL(baseUrl);
  const address = { protocol, host, hostname: hostname.replace(/^\[|\]$/g, ''), port };
  const spare = spares.get(origin) ?? new SpareConnection(address);
  spares.set(origin, spare);
  spare.open();
}

/** Node's `fetch` drops a connection after 4 idle seconds, so nearly every turn would wait for new handshakes. */
const dispatcher = new Agent({
  keepAliveTimeout: IDLE_MS,
  keepAliveMaxTimeout: IDLE_MS,
  // Each request has its endpoint's deadlines.
  headersTimeout: 0,
  bodyTimeout: 0,
  connect(address, callback) {
    const socket = spares.get(`${address.protocol}//${address.host ?? ''}`)?.take();
    if (socket) queueMicrotask(() => callback(null, socket));
    else connector(address, callback);
  },
});

/**
 * A `fetch` that calls `onAccepted` if the server answers with success, or was sent the whole request and has not
 * refused it `lingerMs` after a cancellation. The caller never waits for that.
 */
async function meteredFetch(
  url: string | URL | Request,
  { signal, ...init }: RequestInit,
  lingerMs: number,
  onAccepted: () => void,
): Promise<Response> {
  const outgoing = new Request(url, init);
  const bytes = Buffer.from(await outgoing.arrayBuffer());
  signal?.throwIfAborted();
  const connection = new AbortController();
  let state: 'connecting' | 'sending' | 'sent' | 'settled' = 'connecting';
  let linger: NodeJS.Timeout | undefined;

  /** undici starts this once it has a connection, and resumes it once the socket has taken the bytes. */
  function* body() {
    state = 'sending';
    yield bytes;
    if ((state as string) === 'sending') state = 'sent';
  }

  function settle(isAccepted: boolean): void {
    clearTimeout(linger);
    if (isAccepted && state !== 'settled') onAccepted();
    state = 'settled';
    if (signal?.aborted) connection.abort();
  }

  signal?.addEventListener('abort', () => {
    const hangUp = () => settle(state === 'sent');
    if (lingerMs > 0 && (state === 'sending' || state === 'sent')) linger = setTimeout(hangUp, lingerMs);
    else hangUp();
  });
  const answer = request(outgoing.url, {
    dispatcher,
    method: outgoing.method,
    headers: {
      ...Object.fromEntries(outgoing.headers),
      'accept-encoding': 'identity',
      'content-length': String(bytes.length),
    },
    // undici takes any iterable, though its types name only streams.
    body: bytes.length > 0 ? (body() as unknown as Readable) : undefined,
    signal: connection.signal,
  });
  // A kept connection that the other end has just closed takes a whole body too, and then fails.
  answer.then(
    ({ statusCode }) => settle(statusCode < 300),
    () => settle(false),
  );
  const incoming = await (signal ? abortable(signal, answer) : answer);
  const headers = Object.entries(incoming.headers).map(([name, value]) => [name, String(value)]);
  return new Response(incoming.body, { status: incoming.statusCode, headers });
}
