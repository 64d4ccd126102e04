import { afterEach, expect, test } from 'vitest';
import { bridgePids, held, PROBED, workerPids } from '../bench/soak/gauges.js';
import { cycle } from '../bench/soak/traffic.js';
import { descendants, survivors } from '../cli/processes.js';
import { billed, receivedCharacters } from '../support/billing.js';
import { Caller } from '../support/caller.js';
import { storedQuestions } from '../support/history.js';
import { useStack } from '../support/use-stack.js';

const stack = useStack({ withWorker: false, env: PROBED });
afterEach(() => stack.worker.stop());
const health = async () => (await stack.http('GET', '/healthz')).status;

test('each process takes calls up to its cap, and one that is killed costs only its own', async () => {
  const agent = await stack.startWorker({ AVA_WORKER_PROCESSES: '2', AVA_MAX_CALLS_PER_WORKER: '1' });
  const clients = await Promise.all([stack.connect(), stack.connect()]);
  await expect.poll(health).toBe(503);

  process.kill(workerPids(agent)[0], 'SIGKILL');
  const cut = await Promise.race(clients.map((client) => client.closed.then(() => client)));
  expect((await clients.find((client) => client !== cut).ask('Hello')).text).toBe('You said: Hello');
  await agent.waitFor(/A worker process is running again/);
  expect((await (await stack.connect()).ask('Hello')).text).toBe('You said: Hello');
});

test('the processes share one end-of-turn model, and a spoken turn is answered while it hangs', async () => {
  const agent = await stack.startWorker({ AVA_WORKER_PROCESSES: '2' });
  const models = descendants(agent.child.pid).filter(({ command }) => command.endsWith('main.js turn-model'));
  expect(models).toHaveLength(1);
  const client = await stack.connect();
  const caller = await new Caller(client).offer();

  process.kill(models[0].pid, 'SIGSTOP');
  stack.deepgram.transcript = 'hello Ava';
  await caller.say('Can you hear me now');
  expect((await client.response()).text).toBe('You said: hello Ava');
  await agent.waitFor(/The end-of-turn model process is running again/);
});

test('connect cycles leave nothing behind, and recycling a process loses no call', async () => {
  const agent = await stack.startWorker({ AVA_RECYCLE_CALLS: '12' });
  const [first] = workerPids(agent);
  const steady = await stack.connect();
  async function play(count) {
    expect(await cycle(stack, { count, atOnce: 4 })).toEqual([]);
    await expect.poll(stack.rooms).toHaveLength(1);
    return Promise.all([held(stack.bridge), held(agent, first)]);
  }

  const before = await play(4);
  const after = await play(12);
  for (const [index, { listeners, heapMb }] of after.entries()) {
    expect(listeners).toBeLessThanOrEqual(before[index].listeners + 1);
    expect(heapMb - before[index].heapMb).toBeLessThan(3);
  }

  await agent.waitFor(/A worker process was recycled/);
  await play(2);
  expect((await steady.ask('Still there?')).text).toBe('You said: Still there?');
  expect(workerPids(agent)).toHaveLength(2);
  await steady.close();
  await expect.poll(() => workerPids(agent)).not.toContain(first);
});

test('in isolated mode a voice call has a process of its own, which reports everything before it ends', async () => {
  const agent = await stack.startWorker({ AVA_WORKER_MODE: 'isolated', AVA_MAX_CALLS_PER_WORKER: '1' });
  const personaId = await stack.createPersona();
  const billedBefore = await billed(stack, stack.account, 'tts_characters');
  const client = await stack.connect({ personaId });
  await expect.poll(health).toBe(503);

  const caller = await new Caller(client).offer();
  stack.deepgram.transcript = 'hello Ava';
  await Promise.all([caller.say('Can you hear me now'), caller.waitForAudio(300)]);
  expect((await client.response()).text).toBe('You said: hello Ava');
  await client.next('speech_end');

  const processes = descendants(agent.child.pid);
  expect(processes.some(({ command }) => command.includes('isolated-job'))).toBe(true);
  agent.child.kill('SIGTERM');
  await agent.waitFor(/Draining/);
  await client.ask('Goodbye');
  await client.close();
  expect((await agent.exited).code).toBe(0);
  expect(survivors(processes)).toEqual([]);
  expect(await storedQuestions(stack, personaId)).toEqual(['hello Ava', 'Goodbye']);
  expect(await billed(stack, stack.account, 'tts_characters')).toBe(billedBefore + receivedCharacters(stack));
  expect(await billed(stack, stack.account, 'stt_seconds')).toBeGreaterThan(1);
});

// Last, because it replaces the bridge.
test('a recycled bridge hands its port on, again and again, and loses no call or request', async () => {
  await stack.bridge.stop();
  stack.env.AVA_RECYCLE_MB = '1';
  const bridge = await stack.startBridge();
  await stack.startWorker({ AVA_RECYCLE_MB: undefined });
  const steady = await stack.connect();
  const recycles = () => bridge.output().match(/A bridge process was recycled/g)?.length ?? 0;
  while (recycles() < 2) {
    expect(await cycle(stack, { count: 1, atOnce: 1 })).toEqual([]);
    expect((await stack.http('GET', '/livez')).status).toBe(200);
  }
  expect((await steady.ask('Still there?')).text).toBe('You said: Still there?');
  await steady.close();
  await expect.poll(() => bridgePids(bridge)).toHaveLength(2);
  expect((await bridge.stop()).code).toBe(0);
});
