import { createHmac, randomBytes } from 'node:crypto';
import { once } from 'node:events';
import http, { type IncomingMessage } from 'node:http';
import https from 'node:https';
import { withTimeout } from '../../common/abort.js';
import { version } from '../../common/version.js';
import { isPlainlyPrivate, NOT_PUBLIC, NotPublic, publicLookup } from './addresses.js';
import type { Endpoint } from './endpoint.js';

const SECRET_PREFIX = 'whsec_';
const SECRET_BYTES = 32;

/** Node's default of 250 ms gives up on an address that is merely far away. */
const CONNECT_MS_PER_ADDRESS = 2000;
/** How much of an answer's body is read and dropped before the connection is cut. */
const MAX_DRAIN_BYTES = 64 * 1024;
const MAX_DRAIN_MS = 1000;

/** A receiver's answer, or why there was none. */
export interface Outcome {
  status?: number;
  retryAfterMs?: number;
  error?: string;
}

export const isSuccess = ({ status = 0 }: Outcome) => status >= 200 && status < 300;

export const newSigningSecret = () => SECRET_PREFIX + randomBytes(SECRET_BYTES).toString('base64');

/** As Standard Webhooks specifies them, for a symmetric secret. */
function signedHeaders(secret: string, id: string, body: Buffer) {
  const timestamp = Math.floor(Date.now() / 1000);
  const key = Buffer.from(secret.slice(SECRET_PREFIX.length), 'base64');
  const signature = createHmac('sha256', key).update(`${id}.${timestamp}.`).update(body).digest('base64');
  return { 'webhook-id': id, 'webhook-timestamp': timestamp, 'webhook-signature': `v1,${signature}` };
}

/** The header is a number of seconds or a date. */
function retryAfterMs(header = ''): number | undefined {
  const ms = /^\d+$/.test(header) ? Number(header) * 1000 : Date.parse(header) - Date.now();
  return ms > 0 ? ms : undefined;
}

async function drain(response: IncomingMessage, signal: AbortSignal): Promise<void> {
  let bytes = 0;
  response.on('data', (chunk: Buffer) => {
    if ((bytes += chunk.length) > MAX_DRAIN_BYTES) response.destroy();
  });
  const { socket } = response;
  if (!socket.destroyed)
    await withTimeout(MAX_DRAIN_MS, [signal], (signal) => once(socket, 'close', { signal }));
}

/** Only the code is given, since a message may quote an address or what the receiver sent. */
function describeFailure(error: unknown): string {
  if (error instanceof NotPublic) return error.message;
  const { code } = error as NodeJS.ErrnoException;
  return `The connection failed${code ? ` (${code})` : ''}.`;
}

/**
 * Posts one signed message, and rejects only if the signal aborts before the answer. Each message has a connection
 * and an agent of its own, so its address is always checked and no proxy of the environment applies. `node:http`
 * follows no redirect and, unlike undici, heeds the signal while it connects.
 */
export async function post(
  endpoint: Endpoint,
  message: { id: string; body: Buffer },
  { allowPrivate, signal }: { allowPrivate: boolean; signal: AbortSignal },
): Promise<Outcome> {
  const url = new URL(endpoint.url);
  if (!allowPrivate && isPlainlyPrivate(url)) return { error: NOT_PUBLIC };
  signal.throwIfAborted();
  const client = url.protocol === 'https:' ? https : http;
  const request = client.request(url, {
    method: 'POST',
    headers: {
      'content-type': 'application/json',
      'user-agent': `ava/${version}`,
      ...signedHeaders(endpoint.secret, message.id, message.body),
    },
    agent: new client.Agent({
      lookup: allowPrivate ? undefined : publicLookup(signal),
      autoSelectFamily: true,
      autoSelectFamilyAttemptTimeout: CONNECT_MS_PER_ADDRESS,
    }),
    signal,
  });
  try {
    const response = await new Promise<IncomingMessage>((resolve, reject) => {
      // An answer that switches protocols closes the request with neither a response nor an error.
      request.on('close', () => reject(new Error('The connection closed.')));
      request.on('response', resolve).on('error', reject).end(message.body);
    });
    // A receiver may answer before it has read the request, which cutting the connection now would truncate.
    await drain(response, signal).catch(() => undefined);
    return { status: response.statusCode, retryAfterMs: retryAfterMs(response.headers['retry-after']) };
  } catch (error) {
    signal.throwIfAborted();
    return { error: describeFailure(error) };
  } finally {
    request.destroy();
  }
}
