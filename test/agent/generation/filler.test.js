import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { Filler } from '../../../agent/generation/filler.js';
import { Speech } from '../../../agent/output/speech.js';
import { Latch } from '../../../common/latch.js';

beforeEach(() => vi.useFakeTimers());
afterEach(() => vi.useRealTimers());

/** Waits for tools during each `[from, to]`, and gives the times at which the filler was synthesised and heard. */
async function waiting(...waits) {
  const zero = performance.now();
  const times = { synthesised: [], heard: [] };
  const tts = {
    async *synthesize() {
      times.synthesised.push(performance.now() - zero);
      await new Promise((resolve) => setTimeout(resolve, 190));
      yield new Int16Array(240);
    },
  };
  const ignore = async () => {};
  const output = { write: () => void times.heard.push(performance.now() - zero) };
  const speech = new Speech(
    {
      tts,
      output,
      floor: new Latch(true),
      endIdleMs: 0,
      waitToStart: ignore,
      onStart: ignore,
      onEnd: ignore,
    },
    expect.unreachable,
  );
  const filler = new Filler({ speaks: true, sayFiller: (...given) => speech.sayFiller(...given) });
  for (const [from, to] of waits) {
    setTimeout(() => filler.start(() => 'On it.'), from);
    setTimeout(() => filler.stop(), to);
  }
  await vi.advanceTimersByTimeAsync(5000);
  speech.stop();
  return times;
}

test.each([
  ['a slow tool gets a filler whose audio is ready when it is due', [[100, 3000]], [250], [450]],
  ['an instant tool costs no synthesis', [[100, 200]], [], []],
  ['a tool that returns during the synthesis gets no filler', [[100, 400]], [250], []],
  ['a quick tool that is called late gets none either', [[900, 1100]], [950], []],
  [
    'short waits add up, and the filler is said once',
    [
      [100, 200],
      [300, 600],
      [700, 3000],
    ],
    [301],
    [491],
  ],
])('%s', async (_, waits, synthesised, heard) => {
  expect(await waiting(...waits)).toEqual({ synthesised, heard });
});
