import { Resolver } from 'node:dns/promises';
import { once } from 'node:events';
import http from 'node:http';
import { text } from 'node:stream/consumers';
import { afterEach, expect, test, vi } from 'vitest';
import { isPlainlyPrivate, NOT_PUBLIC, publicLookup } from '../../../bridge/webhooks/addresses.js';
import { newSigningSecret, post } from '../../../bridge/webhooks/post.js';
import { retryAt } from '../../../bridge/webhooks/queue.js';
import { answering, hanging, startReceiver } from './receiver.js';

afterEach(() => void vi.restoreAllMocks());

const never = () => new AbortController().signal;
const send = (url, { allowPrivate = true, signal = never(), body = '{}' } = {}) =>
  post(
    { url, secret: newSigningSecret() },
    { id: 'msg_1', body: Buffer.from(body) },
    { allowPrivate, signal },
  );

/** Every name gets these addresses, and no name server is asked. */
function resolveTo(v4, v6 = []) {
  const answer = (addresses) => () =>
    addresses.length > 0 ? Promise.resolve(addresses) : Promise.reject({ code: 'ENOTFOUND' });
  vi.spyOn(Resolver.prototype, 'resolve4').mockImplementation(answer(v4));
  vi.spyOn(Resolver.prototype, 'resolve6').mockImplementation(answer(v6));
}

test('a host that is not public is known in every spelling', () => {
  const notPublic = `127.0.0.1 127.1 2130706433 0x7f000001 0177.0.0.1 127.0.0.1. ①②⑦.0.0.1 %31%32%37.0.0.1 0 0.1.2.3
    10.0.0.1 172.31.255.255 192.168.0.1 169.254.0.7 100.64.0.1 224.0.0.1 240.0.0.1 255.255.255.255 192.0.0.8
    198.18.0.1 203.0.113.1 168.63.129.16 [::] [::1] [::127.0.0.1] [::ffff:127.0.0.1] [::ffff:a00:1] [::ffff:0:a00:1]
    [64:ff9b::a00:1] [64:ff9b:1::101:101] [2002:7f00:1::] [2001::1] [2001:db8::1] [fe80::1] [fec0::1] [fd00::1]
    [ff02::1] [4000::1] localhost LOCALHOST. a.localhost crm nas.local db.internal public.example@10.0.0.1`;
  const isPublic = `1.1.1.1 16843009 172.32.0.1 100.128.0.1 [2606:4700::1111] [::ffff:1.1.1.1] [64:ff9b::101:101]
    example.com example.com. localhost.example.com 10.0.0.1@example.com`;
  const refuses = (host) => isPlainlyPrivate(new URL(`http://${host}/`));
  expect(notPublic.split(/\s+/).filter((host) => !refuses(host))).toEqual([]);
  expect(isPublic.split(/\s+/).filter(refuses)).toEqual([]);
});

test('a socket is given the addresses of a name only while all of them are public', async () => {
  const look = () =>
    new Promise((resolve) =>
      publicLookup(never())('crm.test', { all: true }, (error, found) => resolve(error ?? found)),
    );
  resolveTo(['1.1.1.1'], ['2606:4700::1111']);
  expect(await look()).toEqual([
    { address: '1.1.1.1', family: 4 },
    { address: '2606:4700::1111', family: 6 },
  ]);
  for (const answers of [[['1.1.1.1', '10.0.0.1']], [['1.1.1.1'], ['::1']], [[], ['::ffff:127.0.0.1']]]) {
    resolveTo(...answers);
    expect((await look()).message).toBe(NOT_PUBLIC);
  }
});

test('loopback gets no connection, by address or by name, unless it is allowed', async () => {
  const receiver = await startReceiver();
  const at = (host) => `${host}:${receiver.port}/`;
  resolveTo(['127.0.0.1']);
  for (const host of ['http://127.0.0.1', 'http://localhost', 'http://crm.test', 'https://crm.test'])
    expect(await send(at(host), { allowPrivate: false })).toEqual({ error: NOT_PUBLIC });
  resolveTo([]);
  expect(await send(at('http://crm.test'), { allowPrivate: false })).toEqual({
    error: 'The connection failed (ENOTFOUND).',
  });
  expect(receiver.connections).toBe(0);
  expect(await send(at('http://localhost'))).toEqual({ status: 200 });
});

test("a redirect is not followed, and the global agent, where Node puts the environment's proxy, is not used", async () => {
  const elsewhere = await startReceiver();
  const receiver = await startReceiver(answering(307, { location: elsewhere.url }));
  const shared = vi.spyOn(http.globalAgent, 'addRequest');
  expect(await send(receiver.url)).toEqual({ status: 307 });
  expect([elsewhere.connections, shared.mock.calls]).toEqual([0, []]);
});

test('an endless answer counts by its status, and its connection is cut', async () => {
  const flood = (response) => response.write(Buffer.alloc(16_384), (error) => error || flood(response));
  for (const answer of [flood, (response) => response.write('.')]) {
    const receiver = await startReceiver(answer);
    expect(await send(receiver.url)).toEqual({ status: 200 });
    await expect.poll(() => receiver.requests[0].response.destroyed).toBe(true);
  }
});

test('a receiver that answers before it reads still gets a whole large body', async () => {
  const { server, url } = await startReceiver();
  const body = 'x'.repeat(8_000_000);
  const reading = once(server.removeAllListeners('request'), 'request').then(async ([request, response]) => {
    response.writeHead(200).flushHeaders();
    return text(request).finally(() => response.end());
  });
  expect(await send(url, { body })).toEqual({ status: 200 });
  expect((await reading).length).toBe(body.length);
});

test('an answer that is not HTTP, or that switches protocols, fails without being quoted', async () => {
  for (const answer of [
    'secret words\r\n\r\n',
    'HTTP/1.1 101 OK\r\nconnection: upgrade\r\nupgrade: x\r\n\r\n',
  ]) {
    const receiver = await startReceiver((response) => response.socket.write(answer));
    expect(await send(receiver.url)).toEqual({
      error: expect.stringMatching(/^The connection failed( \(\w+\))?\.$/),
    });
  }
});

test('the signal ends a wait for an answer or for a name', async () => {
  const waiting = new AbortController();
  const receiver = await startReceiver(() => waiting.abort(new Error('late')));
  await expect(send(receiver.url, { signal: waiting.signal })).rejects.toThrow('late');

  const resolving = new AbortController();
  resolveTo([]);
  Resolver.prototype.resolve4.mockImplementation(() => new Promise(hanging));
  const cancel = vi.spyOn(Resolver.prototype, 'cancel');
  const sending = send('http://crm.test/', { allowPrivate: false, signal: resolving.signal });
  resolving.abort(new Error('late'));
  await expect(sending).rejects.toThrow('late');
  expect(cancel).toHaveBeenCalled();
});

test('Retry-After is read as seconds or as a date', async () => {
  const receiver = await startReceiver();
  const asked = async (value) => {
    receiver.answer = answering(429, { 'retry-after': value });
    return (await send(receiver.url)).retryAfterMs;
  };
  expect([await asked('90'), await asked('soon')]).toEqual([90_000, undefined]);
  expect(await asked(new Date(Date.now() + 36_000_000).toUTCString())).toBeCloseTo(36_000_000, -6);
});

test('retries begin within seconds, slow to about an hour, and end after a day', () => {
  const times = [0];
  for (let next; (next = retryAt({ queued_at: 0, failures: times.length - 1 }, {}, times.at(-1)));)
    times.push(next);
  const pauses = times.slice(1).map((time, at) => time - times[at]);
  expect(times[2]).toBeLessThan(10_000);
  expect(pauses.slice(0, 10)).toEqual(pauses.slice(0, 10).sort((a, b) => a - b));
  expect(Math.max(...pauses)).toBeLessThanOrEqual(72 * 60_000);
  expect(new Set(pauses.slice(10)).size).toBeGreaterThan(10);
  expect(times.at(-1)).toBe(86_400_000);

  const first = (outcome) => retryAt({ queued_at: 0, failures: 0 }, outcome, 0);
  expect([{ retryAfterMs: 90_000 }, { retryAfterMs: Infinity }, { status: 410 }].map(first)).toEqual([
    90_000,
    3_600_000,
    null,
  ]);
});
