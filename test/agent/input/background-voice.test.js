import fc from 'fast-check';
import { setImmediate as nextTick } from 'node:timers/promises';
import { describe, expect, test } from 'vitest';
import { BackgroundVoiceGate } from '../../../agent/input/background-voice.ts';
import { levelDb } from '../../../common/pcm.ts';
import { openInput } from './rig.js';

const WINDOW_MS = 32;
const CALLER = -20;
const BACKGROUND = CALLER - 20;
/** A syllable, in decibels from its peak. */
const SYLLABLE = [-6, -1, 0, 0, -3, -14];

function windowAt(db, speechProbability, hertz = 250) {
  const amplitude = Math.SQRT2 * 32_768 * 10 ** (db / 20);
  const samples = new Int16Array(512).map((_, at) => amplitude * Math.sin((at * hertz * Math.PI) / 8000));
  return { samples, speechProbability, levelDb: levelDb(samples) };
}

function call() {
  const gate = new BackgroundVoiceGate();
  const [given, received] = [[], []];
  let agent;
  let agentUntil = 0;
  const now = () => given.length * WINDOW_MS;
  /** Returns a way to ask, later, what became of these windows. */
  function play(ms, make) {
    const from = given.length;
    for (let at = 0; at < ms / WINDOW_MS; at++) {
      if (now() < agentUntil) agent.endsAt = now() + WINDOW_MS;
      const window = make(at);
      received.push(...gate.push(window, now(), agent));
      given.push(window);
    }
    const windows = given.slice(from);
    return { passedMs: () => windows.filter((one, at) => received[from + at] === one).length * WINDOW_MS };
  }
  return {
    speech: (ms, db) => play(ms, (at) => windowAt(db + SYLLABLE[at % SYLLABLE.length], 0.95)),
    sound: (ms, ...window) => play(ms, () => windowAt(...window)),
    quiet: (ms) => play(ms, () => windowAt(-70, 0.02)),
    avaSpeaks(ms) {
      agent = { endsAt: now() };
      agentUntil = now() + ms;
    },
    heldMs: () => (given.length - received.length) * WINDOW_MS,
    isUnchanged: () => given.every((window, at) => received[at] === window),
    received,
  };
}

/** A call in which the caller has had one turn. */
function afterOneTurn() {
  const made = call();
  made.speech(1920, CALLER);
  made.quiet(3200);
  return made;
}

describe('without a background voice', () => {
  test('soft onsets and endings are unchanged, and a pause comes out with its first window', () => {
    const { speech, sound, quiet, heldMs, isUnchanged } = afterOneTurn();
    sound(160, CALLER - 25, 0.8, 5000);
    speech(64, CALLER);
    expect(heldMs()).toBe(0);
    speech(960, CALLER);
    sound(320, CALLER - 22, 0.9, 5000);
    quiet(32);
    expect(isUnchanged()).toBe(true);
  });

  test.for([
    ['speaks 10 dB more softly', ({ speech }) => speech(3000, CALLER - 10)],
    ['says one word 20 dB more softly', ({ speech }) => speech(400, CALLER - 20)],
    ['coughs', ({ sound }) => sound(300, -3, 0.2)],
    ['shouts', ({ speech }) => speech(1500, CALLER + 17)],
  ])('a caller who %s is heard, then and afterwards', ([, act]) => {
    const made = afterOneTurn();
    act(made);
    made.quiet(300);
    expect(made.isUnchanged()).toBe(true);
    made.speech(2000, CALLER);
    made.quiet(32);
    expect(made.isUnchanged()).toBe(true);
  });

  describe.for([12, 15, 20, 30])('a caller who becomes %i dB softer', (softerDb) => {
    test.for([
      ['in their next turn', 1920, ({ quiet }) => quiet(800)],
      ['to answer in one word', 384, ({ avaSpeaks, quiet }) => [avaSpeaks(1000), quiet(1600)]],
      ['over her speech', 1920, ({ avaSpeaks, quiet }) => [quiet(300), avaSpeaks(9000), quiet(200)]],
      ['for one word over her speech', 384, ({ avaSpeaks, quiet }) => [avaSpeaks(9000), quiet(1500)]],
      ['after a turn whose level fell', 1920, ({ speech, quiet }) => [speech(1920, CALLER - 10), quiet(800)]],
    ])('%s is heard at once, each time', ([, ms, between]) => {
      const made = call();
      made.speech(1920, CALLER);
      between(made);
      for (let time = 0; time < 5; time++) {
        made.speech(ms, CALLER - softerDb);
        expect(made.heldMs()).toBe(0);
        made.quiet(1200);
      }
      expect(made.isUnchanged()).toBe(true);
    });
  });

  test('a shouted word does not mute the sentence that follows it', () => {
    const { speech, quiet, isUnchanged } = call();
    speech(384, CALLER + 18);
    quiet(200);
    speech(1920, CALLER);
    quiet(32);
    expect(isUnchanged()).toBe(true);
  });

  test("a loud echo is not learned as the caller's level", () => {
    const { speech, quiet, avaSpeaks, isUnchanged } = call();
    avaSpeaks(3000);
    speech(3500, -8);
    quiet(500);
    speech(2000, -30);
    quiet(32);
    expect(isUnchanged()).toBe(true);
  });

  test("a faint echo of a reply's first word does not come late, as if the caller had said it", () => {
    const { speech, quiet, avaSpeaks, heldMs } = afterOneTurn();
    avaSpeaks(3000);
    quiet(200);
    speech(400, BACKGROUND);
    expect(heldMs()).toBe(0);
  });
});

/** A call in which a background voice has run on from the caller's turn. */
function withBackground(db = BACKGROUND) {
  const made = call();
  made.speech(1920, CALLER);
  made.speech(960, db);
  return made;
}

describe('with a voice 20 dB below the caller', () => {
  test.for([
    ['starts during the first turn', () => {}],
    ['spoke before the caller', ({ speech }) => speech(5000, BACKGROUND)],
    [
      'had turns of its own',
      ({ speech, quiet }) => [1, 2, 3].map(() => [speech(2000, BACKGROUND), quiet(3000)]),
    ],
  ])('that %s, the pause counts from the end of the turn', ([, before]) => {
    const made = call();
    before(made);
    made.speech(960, CALLER);
    made.quiet(32);
    const turn = made.speech(960, CALLER);
    const after = made.speech(320, BACKGROUND);
    expect([turn.passedMs(), made.heldMs()]).toEqual([960, 0]);
    expect(after.passedMs()).toBeLessThanOrEqual(96);
    const samples = new Int16Array(512);
    expect(made.received.at(-1)).toEqual({ samples, speechProbability: 0, levelDb: levelDb(samples) });
  });

  test('none of it passes during her reply, and a soft "no" does', () => {
    const { speech, avaSpeaks } = withBackground();
    avaSpeaks(60_000);
    const background = speech(40_000, BACKGROUND);
    const no = speech(384, CALLER - 10);
    speech(1000, BACKGROUND);
    expect(background.passedMs()).toBeLessThanOrEqual(96);
    expect(no.passedMs()).toBe(384);
  });

  test('one that was going on before the caller is known by the end of their turn', () => {
    const { speech, heldMs } = call();
    speech(1920, BACKGROUND);
    speech(960, CALLER);
    expect([speech(224, BACKGROUND).passedMs(), heldMs()]).toEqual([96, 0]);
  });

  test('one that starts by itself is heard until the caller next speaks', () => {
    const { speech } = afterOneTurn();
    const before = speech(1920, BACKGROUND);
    speech(960, CALLER);
    expect([before.passedMs(), speech(1920, BACKGROUND).passedMs()]).toEqual([1920, 96]);
  });

  test('its pauses between sentences do not let it interrupt her', () => {
    const { speech, quiet, avaSpeaks } = withBackground();
    avaSpeaks(20_000);
    const sentences = [1, 2, 3, 4].map(() => [quiet(1500), speech(1920, BACKGROUND)][1]);
    expect(sentences.map((sentence) => sentence.passedMs())).toEqual([0, 0, 0, 0]);
  });

  test('a caller at its level is heard 2 s after it stops', () => {
    const { speech, quiet, avaSpeaks } = withBackground();
    avaSpeaks(20_000);
    quiet(2100);
    expect(speech(1920, BACKGROUND).passedMs()).toBe(1920);
  });

  test('a caller who drops to its level and keeps repeating themselves loses one sentence', () => {
    const { speech, quiet } = withBackground();
    const sentences = [1, 2, 3].map(() => [quiet(1200), speech(1920, BACKGROUND)][1]);
    expect(sentences.map((sentence) => sentence.passedMs())).toEqual([0, 1920, 1920]);
  });

  test('a soft voice that never stops is heard after 10 s on its own', () => {
    const { speech } = withBackground();
    const [early, , late] = [8000, 1500, 1920].map((ms) => speech(ms, BACKGROUND));
    expect([early.passedMs(), late.passedMs()]).toEqual([0, 1920]);
  });
});

test('a caller 20 dB softer is heard above a background voice that is softer still', () => {
  const { speech } = withBackground(CALLER - 32);
  expect(speech(1920, CALLER - 20).passedMs()).toBeGreaterThan(1800);
});

test.for([
  [1, true],
  [2, false],
])('in a room of %i, a soft voice that runs on from a loud one is muted: %s', async ([people, isMuted]) => {
  const written = [];
  const stream = { write: (samples) => written.push(samples), voiceStarted() {}, voiceStopped() {} };
  const { input } = openInput([{ name: 'stt', settleMs: 60_000, listen: () => stream }]);
  if (people > 1) input.pushAudio(new Int16Array(512), { identity: 'guest' });
  for (let at = 0; at < 90; at++)
    input.pushAudio(windowAt(at < 60 ? -10 : -31).samples, { identity: 'host' });
  await nextTick();
  input.close();
  expect(written.at(-1).every((sample) => sample === 0)).toBe(isMuted);
});

test('every window comes out, and none is held for long', () => {
  const step = fc.tuple(fc.integer({ min: 32, max: 1500 }), fc.integer({ min: -75, max: -5 }), fc.boolean());
  fc.assert(
    fc.property(fc.array(step, { maxLength: 10 }), (steps) => {
      const { sound, quiet, heldMs } = call();
      for (const [ms, db, isVoice] of steps) {
        sound(ms, db, isVoice ? 0.9 : 0.1);
        expect(heldMs()).toBeLessThanOrEqual(1200);
      }
      quiet(16_000);
      expect(heldMs()).toBe(0);
    }),
    { numRuns: 25 },
  );
});
