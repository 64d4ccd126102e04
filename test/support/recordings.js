import { getFfmpegPath } from '@livekit/av';
import { execFileSync } from 'node:child_process';
import { toSamples } from '../../common/pcm.js';

export const DECODED_RATE = 48_000;
const WINDOW = DECODED_RATE / 100;

/** Decodes a recording with FFmpeg, which fails at any fault in it. */
export function decode(file) {
  const args = ['-v', 'error', '-xerror', '-err_detect', 'crccheck+explode', '-i', '-', '-f', 's16le', '-'];
  const both = toSamples(execFileSync(getFfmpegPath(), args, { input: file, maxBuffer: Infinity }));
  const [left, right] = [new Int16Array(both.length / 2), new Int16Array(both.length / 2)];
  for (let at = 0; at < left.length; at++) {
    left[at] = both[2 * at];
    right[at] = both[2 * at + 1];
  }
  return { left, right, ms: (1000 * left.length) / DECODED_RATE };
}

/** Where a decoded side is audible, as `[fromMs, toMs]` to the nearest 10 ms. A gap under `joinMs` is passed over. */
export function sounds(samples, joinMs = 0) {
  const spans = [];
  for (let at = 0; at < samples.length; at += WINDOW) {
    let squares = 0;
    for (const sample of samples.subarray(at, at + WINDOW)) squares += sample * sample;
    if (Math.sqrt(squares / WINDOW) < 700) continue;
    const ms = (10 * at) / WINDOW;
    if (ms - spans.at(-1)?.[1] <= joinMs) spans.at(-1)[1] = ms + 10;
    else spans.push([ms, ms + 10]);
  }
  return spans;
}
