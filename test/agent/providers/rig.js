import { once } from 'node:events';
import { createServer } from 'node:http';
import { afterAll, beforeEach, onTestFinished } from 'vitest';
import { WebSocketServer } from 'ws';
import { ProviderFactory, ProviderRegistry } from '../../../agent/providers/registry.js';
import { LISTENING_RATE } from '../../../common/pcm.js';
import { startDeepgram } from '../../fakes/deepgram.js';
import { listenOnLoopback } from '../../fakes/loopback.js';
import { startOpenAi } from '../../fakes/openai.js';

/** Stand-ins for one test file, and providers whose every address points at them. */
export async function standIns() {
  const deepgram = await startDeepgram();
  const openai = await startOpenAi();
  beforeEach(() => [deepgram, openai].forEach((standIn) => standIn.reset()));
  afterAll(() => Promise.all([deepgram.close(), openai.close()]));

  const env = { DEEPGRAM_BASE_URL: deepgram.url, DEEPGRAM_API_KEY: deepgram.key };
  for (const name of ['OPENAI', 'GROQ', 'LOCAL']) {
    Object.assign(env, { [`${name}_BASE_URL`]: openai.url, [`${name}_API_KEY`]: openai.key });
  }
  const providers = (changes) => choose({ ...env, ...changes });
  const chatWith = (name, changes) => sole(name, { ...env, DEFAULT_LLM_PROVIDER: name, ...changes });
  return { deepgram, openai, env, providers, chatWith };
}

/**
 * One worker. The result gives the providers of a new call, with `notes` that its client would be told. Hedging is off
 * unless `env` says otherwise, so that the number of requests does not depend on the machine's speed.
 */
export function worker(env) {
  const registry = new ProviderRegistry({ AVA_HEDGING: 'false', ...env }).prepare();
  return (options = {}, observer) => {
    const notes = [];
    const call = { signal: untilTestEnds(), note: (message) => notes.push(message), observer };
    return { ...registry.choose(options, call), notes };
  };
}

/** The providers of one call on a new worker, until the test ends. */
export const choose = (env, options, observer) => worker(env)(options, observer);

/** Makes providers that have no fallback, for a call that lasts until the test ends. */
export function factory(env, signal = untilTestEnds()) {
  return new ProviderFactory(new ProviderRegistry(env), {}, { signal, note() {} });
}

export const sole = (name, env) => factory(env).chat(name);

function untilTestEnds() {
  const call = new AbortController();
  onTestFinished(() => call.abort());
  return call.signal;
}

/** An HTTP server for one test, for answers that the stand-ins never give. */
export async function serveHttp(listener) {
  const server = createServer(listener);
  const { host, close } = await listenOnLoopback(server);
  onTestFinished(close);
  return { server, url: `http://${host}` };
}

/** A WebSocket server for one test. `accepted` gives its first socket and the text frames sent on it. */
export async function serveSocket() {
  const { server, url } = await serveHttp();
  const accepted = new Promise((resolve) => {
    new WebSocketServer({ server }).once('connection', (socket) => {
      const controls = [];
      socket.on('message', (data, isBinary) => isBinary || controls.push(JSON.parse(data).type));
      resolve({ socket, controls });
    });
  });
  return { url, accepted };
}

/** An address whose server hangs up on every connection. */
export async function deadUrl() {
  const { server, url } = await serveHttp();
  server.on('connection', (socket) => socket.destroy());
  return url;
}

/** Resolves once the other end has handled everything sent so far. */
export async function roundTrip(socket) {
  socket.ping();
  await once(socket, 'pong');
}

export function endpointAt(baseUrl, key, deadlines) {
  return { name: 'vendor', baseUrl, key, deadlines: { firstMs: 30_000, gapMs: 30_000, ...deadlines } };
}

/** Opens a stream that lasts until `hangUp` or the end of the test, and notes what it reports. */
export function listen(stt, request) {
  const call = new AbortController();
  const hangUp = () => call.abort();
  onTestFinished(hangUp);
  const heard = [];
  const failures = [];
  const stream = stt.listen(
    {
      onTranscript: (transcript) => heard.push(transcript),
      onFailure: (error) => failures.push(error),
      ...request,
    },
    call.signal,
  );
  return {
    stream,
    heard,
    failures,
    hangUp,
    finals: () => heard.filter(({ final }) => final).map(({ text }) => text),
    /** The mark comes late, as a voice detector's does. */
    say(ms = 800) {
      stream.write(sound(100));
      stream.voiceStarted();
      stream.write(sound(ms - 100));
      stream.write(silence(300));
      stream.voiceStopped();
    },
  };
}

export function silence(ms) {
  return new Int16Array((ms * LISTENING_RATE) / 1000);
}

export function sound(ms) {
  return silence(ms).map((_, index) => (index % 40 < 20 ? 8000 : -8000));
}

export function gate() {
  let open;
  const opened = new Promise((resolve) => (open = resolve));
  return { open, opened };
}

export const forever = () => gate().opened;

export const neverAborted = () => new AbortController().signal;

export async function collect(iterable, items = []) {
  for await (const item of iterable) items.push(item);
  return items;
}

/** Notes what a request reports through `onUsage`. */
export function meter() {
  const lines = [];
  return {
    lines,
    onUsage: (usage) => lines.push(usage),
    total: () => lines.reduce((sum, { quantity }) => sum + quantity, 0),
    byKind: () => lines.map(({ kind, quantity, estimated = false }) => [kind, quantity, estimated]),
  };
}
