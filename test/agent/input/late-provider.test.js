import { setTimeout as sleep } from 'node:timers/promises';
import { expect, onTestFinished, test } from 'vitest';
import { ONSET_MS } from '../../../agent/providers/types.js';
import { startDeepgram } from '../../fakes/deepgram.js';
import { startSarvam } from '../../fakes/sarvam.js';
import { silence, sound, worker } from '../providers/rig.js';
import { openInput } from './rig.js';

async function call(settings) {
  const [deepgram, sarvam] = await Promise.all([startDeepgram(), startSarvam()]);
  deepgram.transcript = 'From the first.';
  sarvam.transcript = 'From the second.';
  const newCall = worker({
    LOCAL_BASE_URL: 'http://127.0.0.1:9/v1',
    DEEPGRAM_BASE_URL: deepgram.url,
    DEEPGRAM_API_KEY: deepgram.key,
    SARVAM_BASE_URL: sarvam.url,
    SARVAM_API_KEY: sarvam.key,
    AVA_HEDGING: 'true',
    ...settings,
  });
  const opened = openInput(newCall().stt, 'en-IN');
  const { input, turns } = opened;
  onTestFinished(() => (input.close(), Promise.all([deepgram.close(), sarvam.close()])));

  /** Speaks, and then streams silence until the speech has become a turn. */
  async function say() {
    const before = turns.length;
    input.pushAudio(sound(600));
    while (turns.length === before) {
      input.pushAudio(silence(50));
      await sleep(50);
    }
    input.pushAudio(silence(500));
    input.pushAudio(silence(50));
    return turns.at(-1);
  }
  return { ...opened, deepgram, sarvam, say, newCall };
}

test('a provider that hears is not hedged', async () => {
  const { say, sarvam } = await call();
  expect([await say(), await say()]).toEqual(['From the first.', 'From the first.']);
  expect(sarvam.handshakes).toBe(0);
});

test('one that hangs from the start is replaced for the call, and later calls start with the next', async () => {
  const { say, deepgram, notes, newCall } = await call();
  deepgram.failNext('mute');
  expect([await say(), await say()]).toEqual(['From the second.', 'From the second.']);
  expect(deepgram.streams.map(({ open }) => open)).toEqual([false]);
  expect(notes).toEqual(['deepgram showed no sign of hearing the caller, so sarvam recognises the speech.']);
  expect(newCall().stt.map(({ name }) => name)).toEqual(['sarvam', 'deepgram']);
});

test('one whose connection goes silent in mid-call loses one utterance to the next, and then gets a new connection', async () => {
  const { say, deepgram, sarvam, turns, newCall } = await call();
  await say();
  deepgram.failNext('mute');
  await sleep(ONSET_MS + 100);
  await say();
  await say();
  expect(turns).toEqual(['From the first.', 'From the second.', 'From the first.']);
  expect(sarvam.streams.map(({ open }) => open)).toEqual([false]);
  expect(newCall().stt[0].name).toBe('deepgram');
});

test('one that says nothing until the speech ends is not hedged once it has worked', async () => {
  const { say, deepgram, sarvam } = await call({ DEFAULT_STT_PROVIDER: 'sarvam' });
  await say();
  await sleep(ONSET_MS + 100);
  const slowly = sleep(2000);
  sarvam.beforeSending = () => slowly;
  expect(await say()).toBe('From the second.');
  expect(deepgram.handshakes).toBe(0);
});

test('with hedging off, the audio is replayed to a new connection of the same provider', async () => {
  const { say, deepgram, sarvam } = await call({ AVA_HEDGING: 'false' });
  deepgram.failNext('mute');
  expect(await say()).toBe('From the first.');
  expect(sarvam.handshakes).toBe(0);
});
