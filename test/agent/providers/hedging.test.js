import { once } from 'node:events';
import { mkdtemp, readdir, rm } from 'node:fs/promises';
import { createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, beforeEach, describe, expect, onTestFinished, test, vi } from 'vitest';
import { COOLDOWN_MS, PROBE_EVERY_MS } from '../../../agent/providers/fallback.js';
import { LatencyTracker } from '../../../agent/providers/latency.js';
import { ProviderRegistry } from '../../../agent/providers/registry.js';
import { ProviderError } from '../../../agent/providers/types.js';
import { abortable } from '../../../common/abort.js';
import { Metrics } from '../../../common/metrics.js';
import { listenOnLoopback } from '../../fakes/loopback.js';
import { startOpenAi } from '../../fakes/openai.js';
import { byAttempt } from '../../fakes/script.js';
import { heldReply } from '../../support/replies.js';
import { choose, collect, meter, neverAborted, serveHttp, worker } from './rig.js';
import { say, speechStandIns } from './tts/voices.js';

const live = (content = 'Hi', more) => ({ messages: [{ role: 'user', content }], live: 'speech', ...more });

/** Log-normal times from a fixed seed. */
function logNormal(median, p95, seed = 1) {
  const random = () => (seed = (seed * 48_271) % 2_147_483_647) / 2_147_483_647;
  const normal = () => Math.sqrt(-2 * Math.log(random())) * Math.cos(2 * Math.PI * random());
  return () => median * (p95 / median) ** (normal() / 1.645);
}

const quantile = (times, share) => times.toSorted((a, b) => a - b)[Math.floor(share * times.length)];

/**
 * A worker on a simulated clock. Each provider is a function of a request's text, which gives the time to its first
 * output, or throws. `traits` are added to the first provider's model.
 */
function simulated(timings, { env, traits } = {}) {
  if (!vi.isFakeTimers()) vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout', 'performance'] });
  onTestFinished(() => vi.useRealTimers());
  const sent = [];
  async function wait(name, text, signal) {
    const request = { name, text, at: performance.now(), signal };
    sent.push(request);
    const ms = timings[name](text);
    await abortable(signal, new Promise((resolve) => ms < Infinity && setTimeout(resolve, ms)));
  }
  const descriptors = Object.keys(timings).map((name, at) => ({
    name,
    llm: {
      create: () => ({
        name,
        builtInTools: [],
        ...(at === 0 && traits),
        async *stream({ messages }, signal) {
          await wait(name, messages[0].content, signal);
          yield { kind: 'text', text: name };
        },
      }),
    },
    tts: {
      create: () => ({
        name,
        async *synthesize({ text, onWords }, signal) {
          onWords([{ text: name, startMs: 0, endMs: 10 }]);
          await wait(name, text, signal);
          yield new Int16Array(240).fill(1000);
        },
      }),
    },
  }));
  const metrics = new Metrics();
  const registry = new ProviderRegistry(
    { LOCAL_BASE_URL: 'http://127.0.0.1:9', ...env },
    descriptors,
    metrics,
  );

  async function timed(answering) {
    const startedAt = performance.now();
    let result;
    answering.then(
      (by) => (result = { by, ms: performance.now() - startedAt }),
      (error) => (result = { error }),
    );
    await vi.advanceTimersByTimeAsync(0);
    while (!result) await vi.advanceTimersToNextTimerAsync();
    return result;
  }

  function newCall() {
    const { chat, tts } = registry.choose({}, { signal: neverAborted(), note() {} });
    return {
      llm: (text, more, signal = neverAborted()) =>
        timed(collect(chat.stream(live(text, more), signal)).then(([{ text }]) => text)),
      tts(text = 'Hi', more) {
        tts.warm();
        return timed(say(tts, text, more).then(({ words }) => words.map(({ text }) => text).join()));
      },
    };
  }
  const counted = (wanted) => metrics.take().filter(({ kind }) => wanted.test(kind));
  return { newCall, sent, counted };
}

async function series(count, request) {
  const results = [];
  while (results.length < count) results.push(await request(results.length));
  return results;
}

const inTurn =
  (...times) =>
  () =>
    times.length > 1 ? times.shift() : times[0];

describe.each(['llm', 'tts'])('%s', (stage) => {
  test('a late request is sent once more, the first to answer is used and the other is cancelled', async () => {
    const { newCall, sent, counted } = simulated({ first: inTurn(5000, 100), second: () => 50 });
    expect(await newCall()[stage]()).toEqual({ by: 'first', ms: 800 });
    expect(sent.map(({ name, signal }) => [name, signal.aborted])).toEqual([
      ['first', true],
      ['first', false],
    ]);
    expect(counted(/hedge|failed/)).toMatchObject([
      { kind: 'hedge', stage, provider: 'first', count: 1 },
      { kind: 'hedge_won', stage, provider: 'first', count: 1 },
    ]);
  });

  test('a slow provider that still beats the fallback keeps the call', async () => {
    const { newCall, sent } = simulated({ first: inTurn(1100, 5000, 100), second: () => 500 });
    const call = newCall();
    expect(await series(2, () => call[stage]())).toEqual([
      { by: 'first', ms: 1100 },
      { by: 'first', ms: 100 },
    ]);
    expect(sent.find(({ name }) => name === 'second').signal.aborted).toBe(true);
  });

  test('a hedge or a fallback that fails leaves the first request to answer', async () => {
    const refuse = () => {
      throw new ProviderError('refused');
    };
    const first = vi.fn(refuse).mockReturnValueOnce(2500);
    expect(await simulated({ first, second: refuse }).newCall()[stage]()).toEqual({ by: 'first', ms: 2500 });
  });

  test('a hang costs the first caller a second, later ones nothing, and only probes find the recovery', async () => {
    let ms = Infinity;
    const { newCall } = simulated({ first: () => ms, second: () => 100 });
    const call = newCall();
    const usual = { by: 'second', ms: 100 };
    expect(await call[stage]()).toEqual({ by: 'second', ms: 1100 });
    expect([await newCall()[stage](), await call[stage]()]).toEqual([usual, usual]);
    await vi.advanceTimersByTimeAsync(3_600_000);
    expect([await newCall()[stage](), await call[stage]()]).toEqual([usual, usual]);

    ms = 50;
    await vi.advanceTimersByTimeAsync(PROBE_EVERY_MS);
    expect(await call[stage]()).toEqual(usual);
    expect([await newCall()[stage](), await call[stage]()]).toEqual(Array(2).fill({ by: 'first', ms: 50 }));
  });

  test("a machine's other processes learn of a hang, and of its end", async () => {
    const env = { AVA_DATA_DIR: await mkdtemp(join(tmpdir(), 'ava-hung-')) };
    onTestFinished(() => rm(env.AVA_DATA_DIR, { recursive: true }));
    let ms = Infinity;
    const [one, other] = [1, 2].map(() => simulated({ first: () => ms, second: () => 100 }, { env }));
    await one.newCall()[stage]();
    expect(await other.newCall()[stage]()).toEqual({ by: 'second', ms: 100 });

    ms = 50;
    await vi.advanceTimersByTimeAsync(PROBE_EVERY_MS);
    expect(await series(2, () => other.newCall()[stage]())).toMatchObject([
      { by: 'second' },
      { by: 'first' },
    ]);
    expect(await readdir(join(env.AVA_DATA_DIR, 'hung'))).toEqual([]);
  });

  test('a provider that refuses probes is taken back only after a cooldown', async () => {
    let ms = Infinity;
    const first = (text) => {
      if (text === 'Hi') return ms;
      throw new ProviderError('refused', { cause: { status: 400 } });
    };
    const { newCall } = simulated({ first, second: () => 100 });
    await newCall()[stage]();
    expect(await newCall()[stage]()).toEqual({ by: 'second', ms: 100 });
    ms = 50;
    await vi.advanceTimersByTimeAsync(COOLDOWN_MS);
    expect((await series(2, () => newCall()[stage]())).at(-1)).toEqual({ by: 'first', ms: 50 });
  });

  test('a caller whose own requests hang moves to the fallback alone', async () => {
    const { newCall } = simulated({ first: (text) => (text === 'Bad' ? Infinity : 50), second: () => 100 });
    const [bad, other] = [newCall(), newCall()];
    const waits = await series(3, async () => {
      const { ms } = await bad[stage]('Bad');
      await vi.advanceTimersByTimeAsync(50);
      expect(await other[stage]()).toEqual({ by: 'first', ms: 50 });
      return ms;
    });
    expect(waits).toEqual([1100, 1200, 100]);
  });

  test('a provider that always takes two seconds is waited for, once that is known', async () => {
    const { newCall } = simulated({ first: () => 2000, second: () => 100 });
    await newCall()[stage]();
    await vi.advanceTimersByTimeAsync(2000);
    expect(await series(5, () => newCall()[stage]())).toEqual(Array(5).fill({ by: 'first', ms: 2000 }));
  });

  test('AVA_HEDGING=false sends one request', async () => {
    const { newCall, sent } = simulated(
      { first: () => 2500, second: () => 100 },
      { env: { AVA_HEDGING: 'false' } },
    );
    expect([await newCall()[stage](), sent.length]).toEqual([{ by: 'first', ms: 2500 }, 1]);
  });
});

test.each([
  ['a self-hosted or reasoning model', { mayBeSlow: true }, {}],
  ['a speech-to-speech model', { hasVoice: true }, {}],
  [
    "a request with the provider's own tools",
    { builtInTools: ['browser_search'] },
    { builtInTools: ['browser_search'] },
  ],
  ['a request that no caller waits for', {}, { live: undefined }],
])('%s is not hedged', async (_, traits, request) => {
  const { newCall, sent } = simulated({ first: () => 1900, second: () => 100 }, { traits });
  expect([await newCall().llm('Hi', request), sent.length]).toEqual([{ by: 'first', ms: 1900 }, 1]);
});

test('a clause is not hedged while earlier speech covers the wait', async () => {
  const { newCall, sent } = simulated({ first: () => 1200, second: () => 100 });
  expect([await newCall().tts('Hi', { bufferedMs: 3000 }), sent.length]).toEqual([
    { by: 'first', ms: 1200 },
    1,
  ]);
});

test('cancelling ends the request, its hedge and the fallback', async () => {
  const { newCall, sent } = simulated({ first: () => Infinity, second: () => Infinity });
  const response = new AbortController();
  setTimeout(() => response.abort('barge-in'), 1500);
  expect(await newCall().llm('Hi', {}, response.signal)).toEqual({ error: 'barge-in' });
  expect(sent.map(({ signal }) => signal.aborted)).toEqual([true, true, true]);
});

test('a model with a long tail loses a sixth of its p90 for a third more requests, on new workers too', async () => {
  const first = logNormal(536, 1771);
  const times = [];
  let requests = 0;
  for (let workers = 0; workers < 50; workers++) {
    const { newCall, sent } = simulated({ first });
    const call = newCall();
    times.push(...(await series(40, () => call.llm())).map(({ ms }) => ms));
    requests += sent.length;
    vi.useRealTimers();
  }
  // Unhedged, the p90 is 1,360 ms.
  expect(quantile(times, 0.9)).toBeLessThan(1200);
  expect(requests / times.length).toBeLessThan(1.38);
}, 60_000);

test.each([
  ['a quick model', 98, 217, 0.01],
  ['a quick voice', 190, 260, 0.01],
  ['a slow but steady model', 800, 1000, 0.06],
])('%s is seldom hedged', async (_, median, p95, share) => {
  const { newCall, sent } = simulated({ first: logNormal(median, p95) });
  const call = newCall();
  await series(300, () => call.llm());
  expect(sent.length / 300 - 1).toBeLessThan(share);
});

test("a model's usual time is unknown at first, and then covers three in four of its requests", () => {
  const latency = new LatencyTracker();
  expect(latency.usualMs).toBe(0);
  for (const ms of [900, 300, 5000, 600]) latency.record({ ms });
  expect(latency.usualMs).toBe(900);
});

test('a provider that turns slow for everyone gets a bounded share of hedges', async () => {
  let ms = 100;
  const { newCall, sent } = simulated({ first: () => ms });
  await series(64, () => newCall().llm());
  ms = 3000;
  sent.length = 0;
  await series(20, () => newCall().llm());
  expect(sent.length).toBeLessThanOrEqual(20 + 5 + 0.4 * 20);
});

const speech = await speechStandIns();
const groq = await startOpenAi();
beforeEach(() => groq.reset());
afterAll(() => groq.close());

describe.concurrent('a provider that hangs', () => {
  const env = { ...speech.env, GROQ_BASE_URL: groq.url, GROQ_API_KEY: groq.key, GOOGLE_API_KEY: '' };

  /** Takes connections, and answers each request with `head` and nothing more. */
  async function silentAfter(head, onTestFinished) {
    const server = createServer((socket) =>
      socket.on('error', () => undefined).once('data', () => socket.write(head)),
    );
    const { host, close } = await listenOnLoopback(server);
    onTestFinished(close);
    return `http://${host}`;
  }

  const HEADERS =
    'HTTP/1.1 200 OK\r\ncontent-type: application/octet-stream\r\ntransfer-encoding: chunked\r\n\r\n';
  const ask = ({ chat }) => collect(chat.stream(live(), neverAborted()));
  const speak = ({ tts }) => say(tts, 'Hi');

  test.for([
    ['openai', 'before its headers', '', ask, 'groq'],
    ['openai', 'after its headers', HEADERS, ask, 'groq'],
    ['cartesia', 'in its handshake', '', speak, 'openai'],
  ])('%s, %s, is left to the fallback by later calls', async ([name, , head, use, fallback], context) => {
    const url = await silentAfter(head, context.onTestFinished);
    const registry = new ProviderRegistry({ ...env, [`${name.toUpperCase()}_BASE_URL`]: url });
    const ending = new AbortController();
    context.onTestFinished(() => ending.abort());
    const tried = await series(2, async () => {
      const providers = [];
      const observer = ({ provider }) => void providers.push(provider);
      await use(registry.choose({}, { signal: ending.signal, note() {}, observer }));
      return providers[0];
    });
    expect(tried).toEqual([name, fallback]);
  });
});

test('a voice that hangs on its open socket is raced, and every request is metered', async () => {
  speech.cartesia.speech.always({ stallAfterMs: 0 });
  const newCall = worker({ ...speech.env, GOOGLE_API_KEY: '', AVA_HEDGING: undefined });
  const { tts, notes } = newCall();
  const { lines, onUsage } = meter();
  expect((await say(tts, 'One', { onUsage })).ms).toBe(150);
  expect(notes).toEqual(['Speech failed over to openai: cartesia did not answer within 1 s.']);
  await expect
    .poll(() => lines.map(({ provider }) => provider).sort())
    .toEqual(['cartesia', 'cartesia', 'openai']);
  expect(newCall().tts.name).toBe('openai');
});

test("only the winner's tool call arrives, and both requests are metered", async () => {
  const calls = [{ name: 'play_song', arguments: {} }];
  speech.openai.chat.always(byAttempt(heldReply(), { calls }));
  const { chat } = choose({ ...speech.env, GROQ_API_KEY: '', AVA_HEDGING: undefined });
  const { byKind, onUsage } = meter();
  const events = await collect(chat.stream(live('Play', { onUsage }), neverAborted()));
  expect(events).toMatchObject([{ kind: 'finish', calls: [{ name: 'play_song' }] }]);
  const estimated = () =>
    byKind().flatMap(([kind, , isEstimated]) => (kind === 'llm_input_tokens' ? isEstimated : []));
  await expect.poll(() => estimated().sort()).toEqual([false, true]);
});

test('warming opens a connection that the next request uses, unless the server has closed it', async () => {
  const reply = { choices: [{ delta: { content: 'Hi' }, finish_reason: 'stop' }] };
  const used = [];
  const { server, url } = await serveHttp(({ socket }, response) => {
    used.push(socket);
    response.setHeader('connection', 'close').end(`data: ${JSON.stringify(reply)}\n\n`);
  });
  const { chat } = choose({ ...speech.env, GROQ_API_KEY: '', OPENAI_BASE_URL: url });
  const ask = () => collect(chat.stream(live(), neverAborted()));
  const warmed = async () => {
    const [socket] = await once(server, 'connection');
    // The client learns of the connection no later than this.
    await new Promise(setImmediate);
    return socket;
  };
  chat.warm();
  const first = await warmed();
  const [next] = await Promise.all([warmed(), ask()]);
  expect(used).toEqual([first]);

  await once(next.end(), 'close');
  expect(await ask()).toMatchObject([{ text: 'Hi' }, { kind: 'finish' }]);
  expect(used).not.toContain(next);
});
