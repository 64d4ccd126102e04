import { afterEach, expect, onTestFinished, test } from 'vitest';
import { startOpenAi } from '../fakes/openai.js';
import { byAttempt } from '../fakes/script.js';
import { Caller } from '../support/caller.js';
import { heldReply } from '../support/replies.js';
import { useStack } from '../support/use-stack.js';

const stack = useStack({ withWorker: false });
afterEach(() => stack.worker?.stop());
const status = async (path) => (await stack.http('GET', path)).status;

async function expectNoWorker() {
  const client = await stack.open();
  client.send({ type: 'initial_config', value: { api_key: stack.account.token } });
  expect((await client.next('session-error')).message).toMatch(/No agent worker/);
  expect(await client.closed).toBe(1013);
}

test('with no worker a client is told so, and a worker that comes later takes calls', async () => {
  expect([await status('/livez'), await status('/healthz')]).toEqual([200, 503]);
  await expectNoWorker();
  await expect.poll(stack.rooms).toEqual([]);

  await stack.startWorker();
  expect((await (await stack.connect()).ask('Hello')).text).toBe('You said: Hello');
});

test('a full worker takes no more calls until one ends', async () => {
  await stack.startWorker({ AVA_MAX_CALLS_PER_WORKER: '1' });
  const first = await stack.connect();
  await expectNoWorker();
  expect(await status('/healthz')).toBe(503);
  await first.close();
  await expect.poll(() => status('/healthz')).toBe(200);
  await stack.connect();
});

test('a worker that is stopped by Ctrl-C ends its responses, and its clients are told to reconnect', async () => {
  await stack.startWorker();
  const client = await stack.connect();
  stack.openai.chat.on('Hello', heldReply('Half '));
  const ended = client.ask('Hello');
  await client.next('text-stream');
  expect((await stack.worker.stop()).code).toBe(0);
  expect((await ended).finish_reason).toBe('interrupted');
  expect((await client.next('self_disconnect')).reason).toBe('timeout');
  expect(await client.closed).toBe(1012);
  expect(await status('/healthz')).toBe(503);
});

test('a worker that is killed leaves no client in silence, and no room', async () => {
  await stack.startWorker();
  const client = await stack.connect();
  stack.worker.child.kill('SIGKILL');
  expect((await client.next('self_disconnect')).reason).toBe('timeout');
  await expect.poll(stack.rooms).toEqual([]);
  await expect.poll(() => status('/healthz')).toBe(503);
});

test('a worker that is killed while it joins a call leaves a refusal, and no room', async () => {
  const NODE_OPTIONS = `--import=${new URL('../support/faults.js', import.meta.url)}`;
  await stack.startWorker({ NODE_OPTIONS, FAULT_DIE_JOINING: '1' });
  await expectNoWorker();
  await expect.poll(stack.rooms).toEqual([]);
});

test('on default settings a late request is hedged and billed, and a hung model costs only one caller a wait', async () => {
  const { openai } = stack;
  const groq = await startOpenAi();
  onTestFinished(groq.close);
  await stack.startWorker({ AVA_HEDGING: undefined, GROQ_BASE_URL: groq.url, GROQ_API_KEY: groq.key });
  const account = await stack.createAccount();
  const ask = async (text) =>
    (await (await stack.connect({ curr_user_token: account.token })).ask(text)).text;
  const asked = (text) =>
    openai.chatRequests.filter(({ body }) => body.messages.at(-1).content.endsWith(text));

  // The fallback is silent too, so only the hedge can answer however slow this machine is.
  groq.chat.on('Late', heldReply());
  openai.chat.on('Late', byAttempt(heldReply(), 'Hedged.'));
  expect(await ask('Late')).toBe('Hedged.');
  await expect.poll(() => asked('Late').map(({ aborted }) => aborted)).toEqual([true, false]);
  const usage = () => stack.http('GET', `/api/accounts/${account.id}/usage`, stack.adminKey);
  await expect
    .poll(async () => (await usage()).body.lines)
    .toContainEqual(
      expect.objectContaining({ kind: 'llm_input_tokens', provider: 'openai', estimated: true }),
    );
  const headers = { authorization: `Bearer ${stack.adminKey}` };
  await expect
    .poll(async () => (await (await fetch(`${stack.url}/metrics`, { headers })).text()).split('\n'))
    .toEqual(
      expect.arrayContaining([
        'ava_provider_hedges_total{stage="llm",provider="openai"} 1',
        'ava_provider_hedge_wins_total{stage="llm",provider="openai"} 1',
      ]),
    );

  openai.chat.always(heldReply());
  expect([await ask('First'), await ask('Second')]).toEqual(['You said: First', 'You said: Second']);
  expect(asked('Second')).toEqual([]);
});

// Last, because it leaves no bridge.
test('an agent whose bridge is killed lets go of its providers', async () => {
  await stack.startWorker();
  await new Caller(await stack.connect()).offer();
  await expect.poll(() => stack.deepgram.streams.map(({ open }) => open)).toEqual([true]);
  stack.bridge.child.kill('SIGKILL');
  await expect.poll(() => stack.deepgram.streams.map(({ open }) => open)).toEqual([false]);
});
