import { EventEmitter } from 'node:events';
import { pino } from 'pino';
import { afterEach, expect, onTestFinished, test, vi } from 'vitest';
import { withDeadline } from '../../agent/input/audio-models.ts';
import { remoteTurnModel, serveTurnModel, TurnModelRelay } from '../../cli/turn-model-ipc.ts';
import { forkCommand } from '../../dist/cli/fork.js';
import { machineEnv } from '../support/ava-process.js';
import { speak } from '../support/speech.js';

afterEach(() => vi.useRealTimers());

/** The two ends of an IPC channel. Killing the child closes it. */
function channel() {
  const [child, parent] = [new EventEmitter(), new EventEmitter()];
  const sender = (to) => (message, onSent) =>
    queueMicrotask(() => {
      if (!child.killed) to.emit('message', structuredClone(message));
      onSent(child.killed ? new Error('Channel closed') : null);
    });
  Object.assign(child, {
    send: sender(parent),
    kill() {
      child.killed = true;
      child.emit('disconnect');
    },
  });
  return { child, parent: Object.assign(parent, { send: sender(child) }) };
}

function startModel(relay, predict) {
  const { child, parent } = channel();
  serveTurnModel(parent, { predict });
  relay.setModel(child);
  return child;
}

function startWorker(relay) {
  const { child, parent } = channel();
  relay.addWorker(child);
  return remoteTurnModel(parent);
}

const audio = Int16Array.of(1);
const never = () => new Promise(() => undefined);

test('each worker process gets the answers to its own requests, in whatever order they come', async () => {
  const relay = new TurnModelRelay();
  const asked = [];
  startModel(
    relay,
    ([sample], language) => new Promise((resolve) => asked.push({ sample, language, resolve })),
  );
  const [first, second] = [startWorker(relay), startWorker(relay)];
  const answers = [first, second, first].map((worker, at) => worker.predict(Int16Array.of(at + 1), 'hi'));

  await vi.waitFor(() => expect(asked.map(({ language }) => language)).toEqual(['hi', 'hi', 'hi']));
  for (const { sample, resolve } of asked.toReversed()) resolve(sample / 10);
  expect(await Promise.all(answers)).toEqual([0.1, 0.2, 0.3]);
});

test('there is no prediction before the model starts, nor from its death until its restart', async () => {
  const relay = new TurnModelRelay();
  const worker = startWorker(relay);
  expect(await worker.predict(audio)).toBeUndefined();

  const model = startModel(relay, () => (model.kill(), never()));
  expect(await worker.predict(audio)).toBeUndefined();
  expect(await worker.predict(audio)).toBeUndefined();

  startModel(relay, async () => 0.9);
  expect(await worker.predict(audio)).toBe(0.9);
});

test('a call does not wait for a model that hangs', async () => {
  const relay = new TurnModelRelay();
  const model = startModel(relay, never);
  expect(await withDeadline(startWorker(relay)).predict(audio)).toBeUndefined();
  model.kill();
});

test('a model process is killed once it hangs, and not while it answers', async () => {
  vi.useFakeTimers();
  const relay = new TurnModelRelay();
  const model = startModel(relay, vi.fn(never).mockResolvedValueOnce(0.9));
  expect(await relay.predict(audio)).toBe(0.9);
  await vi.advanceTimersByTimeAsync(60_000);
  expect(model.killed).toBeUndefined();

  const unanswered = relay.predict(audio);
  await vi.advanceTimersByTimeAsync(10_000);
  expect(model.killed).toBe(true);
  expect(await unanswered).toBeUndefined();
});

test('the real process tells a finished question from a sentence broken off', async () => {
  const relay = new TurnModelRelay();
  const fork = { name: 'The model', args: ['turn-model'], env: machineEnv, stopGraceMs: 1000 };
  const run = { log: pino({ level: 'silent' }), signal: new AbortController().signal };
  const model = await forkCommand({ ...fork, onReady: relay.setModel }, run);
  onTestFinished(() => model.stop());

  const finished = await relay.predict(speak('What time is it?', 16_000), 'en-US');
  const brokenOff = await relay.predict(speak('I want to go to the station.', 16_000).subarray(0, 12_000));
  expect(finished).toBeGreaterThan(brokenOff + 0.1);
  expect(await relay.predict(audio, 'ta-IN')).toBeUndefined();
});
