import { afterAll, afterEach, beforeAll, expect, test } from 'vitest';
import { thisMachine } from '../../agent/worker/load.js';
import { workerPids } from '../bench/soak/gauges.js';
import { byAttempt } from '../fakes/script.js';
import { joinOwnRoom } from '../support/own-room.js';
import { Participant } from '../support/participant.js';
import { startProxy } from '../support/proxy.js';
import { bytesOf, speak } from '../support/speech.js';
import { useStack } from '../support/use-stack.js';

const stack = useStack({ withWorker: false, env: { AVA_MAX_SESSIONS_PER_ACCOUNT: '2', LOG_LEVEL: 'debug' } });
const ENDED = { type: 'session-error', message: 'An operator ended this session.' };

/** A second bridge, which reaches the first one's backend through the proxy. */
let other, proxy;
beforeAll(async () => {
  proxy = await startProxy(stack.url);
  other = (await stack.startSecondBridge({ AVA_BACKEND_URL: proxy.url })).url;
});
afterEach(() => stack.worker.stop());
afterAll(() => proxy.close());

const admin = async (method, path) => (await stack.http(method, path, stack.adminKey)).body;
const sessions = async () => (await admin('GET', '/api/sessions')).sessions;
const workers = async () => (await admin('GET', '/api/workers')).workers;
const health = async () => (await stack.http('GET', '/healthz')).status;
const get = (url, key = stack.adminKey) => fetch(url, { headers: { authorization: `Bearer ${key}` } });
const parseLog = (text) =>
  text
    .trim()
    .split('\n')
    .map((line) => JSON.parse(line));

async function refusal(url) {
  const client = await stack.open({ url });
  client.send({ type: 'initial_config', value: { curr_user_token: stack.account.token } });
  return (await client.next('session-error')).message;
}

test('an operator sees, limits, ends and drains across bridges, and the logs give nothing away', async () => {
  const { account, openai, deepgram } = stack;
  const fallback = { GROQ_BASE_URL: openai.url, GROQ_API_KEY: openai.key, DEFAULT_LLM_PROVIDER: 'openai' };
  const agent = await stack.startWorker(fallback);
  const persona_id = await stack.createPersona();
  const client = await stack.connect({ persona_id, client_source: 'ava_android' });
  const id = client.frames[0].clientId;
  openai.chat.on('My PIN is plover', byAttempt({ status: 400 }));
  await client.ask('My PIN is plover');
  deepgram.transcript = 'I live in Xanadu';
  client.sendBinary(
    { type: 'mic_audio', format: 's16le', sampleRate: 16_000 },
    bytesOf(speak('Hello', 16_000)),
  );
  expect((await client.response()).text).toContain('Xanadu');

  const ravi = await joinOwnRoom(stack, 'stand-up', 'ravi');
  const [{ id: worker_id, ...worker }] = await workers();
  expect(worker).toMatchObject({
    pid: workerPids(agent)[0],
    mode: 'shared',
    max_calls: Math.min(256, Math.floor(128 * Math.max(1, thisMachine().cores))),
    draining: false,
  });
  await expect.poll(sessions).toMatchObject([
    { id, account_id: account.id, persona_id, transport: 'socket', client_source: 'ava_android', worker_id },
    { transport: 'room', protocol: 'ava', room: 'stand-up', people: [{ identity: 'ravi' }] },
  ]);
  const listed = await (await get(`${other}/sessions`, account.token)).json();
  expect(listed.sessions).toMatchObject([{ id }, { id: 'stand-up' }]);
  expect((await (await get(`${other}/status`)).json()).active_sessions).toBe(2);
  expect(await refusal(other)).toContain("an account's limit is 2");

  await admin('DELETE', `/api/sessions/${(await sessions())[1].id}`);
  await expect.poll(() => ravi.frames).toContainEqual(ENDED);
  await (await stack.connect({}, { url: other })).close();
  // The place that was freed on one bridge is free on the other.
  await expect.poll(sessions).toHaveLength(1);
  const { room, ...ticket } = (await stack.http('POST', '/api/rooms', account.token, { identity: 'mei' }))
    .body;
  const mei = await Participant.join(ticket);
  await expect.poll(sessions).toMatchObject([{ id }, { room, people: [{ identity: 'mei' }] }]);

  await admin('PUT', `/api/workers/${worker_id}/drain`);
  await expect.poll(health).toBe(503);
  expect((await client.ask('Still there?')).text).toBe('You said: Still there?');
  for (const session of await sessions()) await admin('DELETE', `/api/sessions/${session.id}`);
  expect([await client.closed, client.frames.at(-1)]).toEqual([1008, ENDED]);
  await expect.poll(() => mei.frames).toContainEqual(ENDED);
  expect((await admin('GET', `/service/rooms/${encodeURIComponent(room)}/claim`)).claim.lease).toBe('left');
  await expect.poll(workers).toMatchObject([{ calls: 0, draining: true }]);

  const metrics = async () => (await (await get(`${stack.url}/metrics`)).text()).split('\n');
  await expect
    .poll(metrics)
    .toEqual(
      expect.arrayContaining([
        'ava_load 1',
        'ava_workers{state="draining"} 1',
        'ava_sessions 0',
        'ava_calls_total 4',
        'ava_call_failures_total 0',
        'ava_answer_seconds_count{answer="voice"} 1',
        'ava_answer_seconds_count{answer="text"} 2',
      ]),
    );
  const timed = { failures: 0, latency_p50_ms: expect.any(Number) };
  expect((await admin('GET', '/api/providers')).providers).toMatchObject([
    { stage: 'stt', provider: 'deepgram', failures: 0 },
    { stage: 'llm', provider: 'groq', ...timed },
    { stage: 'llm', provider: 'openai', failures: 1, last_error: { message: 'openai answered HTTP 400' } },
    { stage: 'tts', provider: 'openai', ...timed },
  ]);

  process.kill(worker.pid, 'SIGKILL');
  await agent.waitFor(/A worker process is running again/);
  expect(await refusal(stack.url)).toContain('No agent worker');
  await admin('DELETE', `/api/workers/${(await workers()).at(-1).id}/drain`);
  await expect.poll(health).toBe(200);
  await stack.connect();
  await agent.stop();

  const lines = parseLog(stack.logs());
  const aboutCalls = lines.filter(({ msg }) => /session|the call|room|answers instead/i.test(msg));
  expect(aboutCalls.filter(({ session }) => !session)).toEqual([]);
  expect(aboutCalls.filter(({ session }) => session === id).map(({ name }) => name)).toEqual(
    expect.arrayContaining(['bridge', 'worker']),
  );
  const { AVA_ADMIN_KEY, AVA_SERVICE_KEY, AVA_SECRET, LIVEKIT_API_SECRET } = stack.env;
  const keys = [AVA_ADMIN_KEY, AVA_SERVICE_KEY, AVA_SECRET, LIVEKIT_API_SECRET, openai.key, deepgram.key];
  for (const secret of [...keys, account.token, 'eyJ', 'plover', 'Xanadu', 'librarian'])
    expect(stack.logs()).not.toContain(secret);
});

test('an isolated worker follows orders too, logs turns if asked, and serves a backend that has no reports', async () => {
  const own = { AVA_BACKEND_URL: proxy.url, AVA_WORKER_MODE: 'isolated', AVA_LOG_TURNS: 'true' };
  const agent = await stack.startWorker(own);
  const forwardAll = proxy.intercept;
  proxy.intercept = async ({ url }, forward) => {
    if (/^\/service\/(reports|sessions|session-counts)\b/.test(url)) return new Response('', { status: 404 });
    const reply = await forward();
    return url.startsWith('/service/workers/') ? Response.json({}) : reply;
  };
  const { token } = await stack.createAccount();
  const client = await stack.connect({ curr_user_token: token }, { url: other });
  const session = client.frames[0].clientId;
  expect((await client.ask('Hello')).text).toBe('You said: Hello');
  expect((await (await get(`${other}/sessions`)).json()).sessions).toMatchObject([{ id: session }]);
  await agent.waitFor(/Cannot report calls/);

  proxy.intercept = forwardAll;
  await expect.poll(workers).toMatchObject([{ mode: 'isolated', calls: 1 }]);
  const [{ id }] = await workers();
  await expect.poll(sessions).toMatchObject([{ id: session, worker_id: id }]);
  await admin('PUT', `/api/workers/${id}/drain`);
  await admin('DELETE', `/api/sessions/${session}`);
  expect(await client.closed).toBe(1008);
  await expect.poll(health).toBe(503);
  expect(await refusal(other)).toContain('No agent worker');
  await agent.stop();
  expect(parseLog(agent.output())).toContainEqual(
    expect.objectContaining({ session, user: 'Hello', assistant: 'You said: Hello' }),
  );
});
