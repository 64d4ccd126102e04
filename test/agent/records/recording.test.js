import { setImmediate as yieldToOthers } from 'node:timers/promises';
import { afterEach, beforeAll, beforeEach, expect, test, vi } from 'vitest';
import { recordAudio } from '../../../agent/records/recording/audio-recorder.js';
import { OggOpusWriter } from '../../../agent/records/recording/ogg-opus.js';
import { CallerTrack, SETTLED_MS } from '../../../agent/records/recording/tracks.js';
import { BackendRefusal } from '../../../common/backend-client.js';
import { joinSamples } from '../../../common/pcm.js';
import { backendRoutes } from '../../../protocol/backend.js';
import { decode, DECODED_RATE, sounds } from '../../support/recordings.js';

const tone = (ms, rate = 16_000, hertz = 440) =>
  Int16Array.from(
    { length: (ms * rate) / 1000 },
    (_, at) => 8000 * Math.cos((2 * Math.PI * hertz * at) / rate),
  );
const voice = (ms) => tone(ms, 24_000, 300);
const silence = (ms) => new Int16Array(ms * 16);
const peak = (samples) => samples.reduce((most, sample) => Math.max(most, Math.abs(sample)), 0);
const steepest = (samples) => peak(samples.subarray(1).map((sample, at) => sample - samples[at]));
const between = (samples, fromMs, toMs) =>
  samples.subarray((fromMs * DECODED_RATE) / 1000, (toMs * DECODED_RATE) / 1000);
const RECORDED = { persona: { record_audio: true }, history: {}, client: {}, accountId: 'acct' };

beforeAll(async () => (await OggOpusWriter.open()).close());
beforeEach(
  () =>
    void vi.useFakeTimers({
      toFake: ['setTimeout', 'clearTimeout', 'setInterval', 'clearInterval', 'performance', 'Date'],
    }),
);
afterEach(() => void vi.useRealTimers());

async function pass(ms) {
  for (let left = ms; left > 0; left -= 250) {
    vi.advanceTimersByTime(Math.min(left, 250));
    for (let turn = 0; turn < 3; turn++) await yieldToOthers();
  }
}

/** A call whose backend keeps each part that it is sent, unless `answer` throws. */
function startCall({ resolved = RECORDED, agoMs = 0, answer, answerStart } = {}) {
  const parts = new Map();
  const attempts = [];
  const log = { warn: vi.fn(), error: vi.fn() };
  const started_at = new Date(Date.now() - agoMs).toISOString();
  async function call(name, input) {
    if (name === 'getRecordingStart') return (await answerStart?.(), { started_at });
    const part = backendRoutes[name].input.parse(input);
    attempts.push(part);
    await answer?.(part);
    parts.set(part.offset, Buffer.from(part.audio, 'base64'));
  }
  const recorder = recordAudio({ id: 'sess', resolved, backend: { call }, log });
  const stored = () => decode(Buffer.concat([...parts.values()]));
  return { recorder, attempts, log, stored, end: () => recorder.close().then(stored) };
}

/** Sends each 20 ms once it has been spoken. */
async function stream(recorder, samples, from) {
  for (let at = 0; at < samples.length; at += 320) {
    await pass(20);
    recorder.onCallerAudio(samples.subarray(at, at + 320), from);
  }
}

test('only a persona that asks for it is recorded, where words are kept and there is audio', async () => {
  for (const change of [{ persona: undefined }, { persona: {} }, { history: undefined }])
    expect(startCall({ resolved: { ...RECORDED, ...change } }).recorder).toBeUndefined();
  const { recorder, attempts } = startCall();
  await pass(10_000);
  await recorder.close();
  expect(attempts).toEqual([]);
});

test("the caller is left and Ava right, on the call's clock, and neither leaks into the other", async () => {
  const { recorder, end, attempts } = startCall({ agoMs: 2000 });
  await stream(recorder, tone(1000));
  await pass(1000);
  recorder.onAgentAudio(voice(300));
  await pass(100);
  recorder.onAgentAudio(voice(700));
  await pass(1900);
  const { left, right, ms } = await end();
  expect(sounds(left)).toEqual([[2000, 3000]]);
  expect(sounds(right)).toEqual([[4000, 5000]]);
  expect([peak(between(right, 0, 3900)), peak(between(left, 3900, 6000))]).toEqual([0, 0]);
  expect(Math.abs(ms - 6000)).toBeLessThan(40);
  expect(attempts.at(-1).last).toBe(true);
});

test('of Ava, only what played is kept: at a pause, at a barge-in and at the end', async () => {
  const { recorder, end } = startCall();
  await pass(1000);
  for (const clears of [true, true, false]) {
    recorder.onAgentAudio(voice(300));
    await pass(110);
    if (!clears) break;
    recorder.onAgentAudioCleared();
    await pass(890);
  }
  const { right } = await end();
  expect(sounds(right).flat()).toEqual([1000, 1110, 2000, 2110, 3000, 3110]);
  // The tone's own steepest step is 314.
  expect(steepest(right)).toBeLessThan(800);
});

test("an excluded turn's answer leaves no audio, and a withdrawn one's does", async () => {
  const { recorder, end } = startCall();
  for (const input of [{}, { excluded: true }, { excluded: true, isWithdrawn: true }, { excluded: true }]) {
    recorder.onEvent({ kind: 'turnChanged', turn: { input } });
    await pass(500);
    recorder.onAgentAudio(voice(500));
    await pass(500);
    recorder.onEvent({ kind: 'turnChanged', turn: { input, outcome: { ending: 'whole' } } });
  }
  recorder.onAgentAudio(voice(500));
  await pass(500);
  const { right } = await end();
  expect(sounds(right).flat()).toEqual([500, 1000, 2500, 3000, 4000, 4500]);
  expect(peak(between(right, 1500, 2400))).toBe(0);
});

test('jitter leaves no break, and push-to-talk leaves its gaps without a click', async () => {
  const { recorder, end } = startCall();
  await pass(100);
  for (let press = 0; press < 2; press++) {
    const speech = tone(1500);
    // Every 300 ms, fifteen chunks come at once.
    for (let at = 0; at < speech.length; at += 320) {
      if (at % 4800 === 0) await pass(at === 0 ? 20 : 300);
      recorder.onCallerAudio(speech.subarray(at, at + 320));
      await pass(at < 4800 ? 20 : 0);
    }
    await pass(2000);
  }
  const { left } = await end();
  expect(sounds(left).flat()).toEqual([100, 1600, 3620, 5120]);
  expect(steepest(left)).toBeLessThan(1000);
});

test('a clip that comes at once is kept whole with its pauses, even past the end of the call', async () => {
  const { recorder, end } = startCall();
  await pass(1020);
  const clip = joinSamples([tone(2000), silence(2000), tone(2000)]);
  for (let at = 0; at < clip.length; at += 320) recorder.onCallerAudio(clip.subarray(at, at + 320));
  await pass(1000);
  expect(sounds((await end()).left).flat()).toEqual([0, 2000, 4000, 6000]);
});

test.for([320, Infinity])(
  'a clip in chunks of %d samples is put where it was spoken, before its answer',
  async (size) => {
    const { recorder, end } = startCall();
    const clip = joinSamples([tone(1000), silence(1000), tone(2000)]);
    for (let press = 0; press < 2; press++) {
      await pass(6000);
      for (let at = 0; at < clip.length; at += size) recorder.onCallerAudio(clip.subarray(at, at + size));
      await pass(500);
      recorder.onAgentAudio(voice(1000));
      await pass(1500);
    }
    const { left, right } = await end();
    expect(sounds(right).flat()).toEqual([6500, 7500, 14_500, 15_500]);
    const spoken = [2000, 3000, 4000, 6000, 10_000, 11_000, 12_000, 14_000];
    expect(
      sounds(left)
        .flat()
        .map((ms, at) => Math.abs(ms - spoken[at]) <= 100),
    ).toEqual(spoken.map(() => true));
  },
);

test('after a burst, a live microphone is back on the clock by its next words', async () => {
  const { recorder, end } = startCall();
  await pass(1000);
  recorder.onCallerAudio(tone(2000));
  await stream(recorder, joinSamples([silence(4000), tone(500), silence(500)]));
  const [burst, words] = sounds((await end()).left);
  expect(burst).toEqual([0, 2000]);
  expect(words[1] - words[0]).toBe(500);
  expect(Math.abs(words[0] - 5000)).toBeLessThanOrEqual(120);
});

test.for([0.99, 1.01])(
  'a noisy microphone whose clock runs at %f neither drifts nor loses a word',
  (speed) => {
    const track = new CallerTrack();
    const noise = silence(2000).map((_, at) => (at % 2 ? 200 : -200));
    const cycle = joinSamples([noise, tone(1000, 16_000, 4000)]);
    const heard = [];
    let nowMs = 0;
    const mixUntil = (ms) => {
      while ((heard.length + 1) * 10 <= ms) {
        const mix = silence(10);
        track.mixInto(mix, heard.length * 10);
        heard.push(peak(mix) > 4000 ? 1 : 0);
      }
    };
    for (let chunk = 0; chunk < 150 * 40; chunk++) {
      const at = (chunk % 150) * 320;
      track.push(cycle.subarray(at, at + 320), (nowMs += 20 / speed));
      mixUntil(nowMs - SETTLED_MS);
    }
    mixUntil(nowMs + 2000);
    const words = heard.join('').match(/1+/g);
    expect(words.map(({ length }) => Math.abs(length - 100) <= 1)).toEqual(Array(40).fill(true));
    expect(Math.abs(10 * heard.lastIndexOf(1) - nowMs)).toBeLessThan(150);
    expect(track.isEmpty).toBe(true);
  },
);

test('people in a room are mixed, not queued', async () => {
  const { recorder, end } = startCall();
  await pass(1200);
  recorder.onCallerAudio(tone(1000), { identity: 'ravi' });
  await pass(500);
  recorder.onCallerAudio(tone(1000), { identity: 'mei' });
  await pass(2000);
  const { left } = await end();
  expect(sounds(left)).toEqual([[1000, 2500]]);
  expect(peak(between(left, 1600, 1900)) / peak(between(left, 1100, 1400))).toBeCloseTo(2, 0);
});

test('audio that comes ahead of the record is not lost', async () => {
  const noRecord = new BackendRefusal(409, 'The call has no record yet.');
  const answerStart = vi.fn().mockRejectedValueOnce(noRecord).mockRejectedValueOnce(noRecord);
  const { recorder, end, log } = startCall({ agoMs: 730, answerStart });
  recorder.onAgentAudio(voice(1000));
  await pass(3000);
  expect(sounds((await end()).right)).toEqual([[730, 1730]]);
  expect(log.warn).not.toHaveBeenCalled();
});

test('all but the last seconds are stored and playable while the call goes on', async () => {
  const { recorder, stored, attempts } = startCall();
  recorder.onAgentAudio(voice(22_000));
  await pass(22_000);
  expect(attempts.map(({ last }) => last)).toEqual([false, false]);
  const { right, ms } = stored();
  expect(ms).toBeGreaterThan(18_000);
  expect(sounds(right)).toHaveLength(1);
  await recorder.close();
});

test('a part is retried unchanged, and a long outage becomes silence rather than memory', async () => {
  let isDown = true;
  const answer = () => isDown && Promise.reject(new TypeError('fetch failed'));
  const { recorder, attempts, log, end } = startCall({ answer });
  const [mic, reply] = [tone(1000), voice(1000)];
  for (let second = 0; second < 380; second++) {
    isDown = second < 360;
    recorder.onCallerAudio(mic);
    recorder.onAgentAudio(reply);
    await pass(1000);
  }
  expect(new Set(attempts.filter(({ offset }) => offset === 0).map(({ audio }) => audio)).size).toBe(1);
  expect(log.warn).toHaveBeenCalledOnce();
  const { right, ms } = await end();
  const [before, after, ...others] = sounds(right);
  expect([before[0], after[1], others]).toEqual([0, 380_000, []]);
  expect(before[1]).toBeGreaterThan(240_000);
  expect(after[0] - before[1]).toBeGreaterThan(10_000);
  expect(Math.abs(ms - 380_000)).toBeLessThan(40);
});

test.for([
  [404, 1],
  [410, 0],
])('after a %i nothing more is sent', async ([status, warnings]) => {
  const { recorder, attempts, log } = startCall({
    answer: () => Promise.reject(new BackendRefusal(status, 'No.')),
  });
  recorder.onAgentAudio(voice(100));
  await pass(30_000);
  recorder.onAgentAudio(voice(100));
  await recorder.close();
  expect(attempts).toHaveLength(1);
  expect(log.warn).toHaveBeenCalledTimes(warnings);
  expect(log.error).not.toHaveBeenCalled();
});

test('closing does not wait for a backend that is away, which still gets the end when it is back', async () => {
  let isDown = true;
  const { recorder, stored } = startCall({
    answer: () => isDown && Promise.reject(new BackendRefusal(503, 'No.')),
  });
  recorder.onAgentAudio(voice(1000));
  await pass(1500);
  await recorder.close();
  isDown = false;
  await pass(5000);
  expect(sounds(stored().right)).toEqual([[0, 1000]]);
});
