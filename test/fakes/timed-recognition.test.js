import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { bytesOf } from '../support/speech.js';
import { levelsOf } from './alignment.js';
import { lifelikeRecognition } from './deepgram-recognition.js';

const RATE = 16_000;
const FRAME = RATE / 100;
const timing = { interimEveryMs: 1000, interimMs: 150, finalMs: () => 150, flushMs: 47 };

/** A tone that swells `hertz` times a second stands for each word. */
function utteranceOf(hertz, spans) {
  const words = Object.entries(spans).map(([word, [from, to]]) => ({ word, from, to }));
  const samples = Int16Array.from({ length: 4 * RATE }, (_, at) => {
    const isSpoken = words.some(({ from, to }) => at >= (from * RATE) / 1000 && at < (to * RATE) / 1000);
    return isSpoken ? 40 ** (1 + Math.sin((Math.PI * hertz * at) / RATE) ** 2) * 8 * Math.sin(at) : 0;
  });
  return { words, samples, levels: levelsOf(bytesOf(samples), RATE) };
}

const ORDER = utteranceOf(4, { send: [100, 600], it: [600, 900], home: [1400, 1900] });
const OTHER = utteranceOf(7, { good: [100, 500], morning: [500, 1500] });

beforeEach(() => void vi.useFakeTimers());
afterEach(() => void vi.useRealTimers());

/** Plays in real time beside another caller. Gives each result that has words, as `<time> <kind> <text>`. */
function play({ samples = ORDER.samples, finalizeAt = [], endpointing = '200' }) {
  const callers = [OTHER, ORDER].map((utterance) => ({ turn: { utterance, note() {} } }));
  const startedAt = performance.now();
  const sent = [];
  function send({ type, channel, is_final, from_finalize }) {
    const kind = from_finalize ? 'finalized' : is_final ? 'final' : 'interim';
    const text = channel.alternatives?.[0].transcript;
    if (text !== '') sent.push(`${performance.now() - startedAt} ${text ? `${kind} ${text}` : type}`);
  }
  const query = { sample_rate: RATE, interim_results: 'true', utterance_end_ms: '1000', endpointing };
  const recognition = lifelikeRecognition({ query, send, lifelike: { callers, timing } });
  for (let at = 0; at < samples.length; at += FRAME) {
    vi.advanceTimersByTime(10);
    recognition.pushAudio(bytesOf(samples.subarray(at, at + FRAME)));
    if (finalizeAt.includes(performance.now() - startedAt)) recognition.finalize();
  }
  return sent;
}

test('a final follows each endpointing silence, with a full stop whether or not the sentence is over', () => {
  expect(play({})).toEqual([
    '1150 interim Send it',
    '1250 final Send it.',
    '2250 final Home.',
    '3250 UtteranceEnd',
  ]);
});

test('a pause shorter than the endpointing silence brings no final', () => {
  expect(play({ endpointing: '600' }).filter((line) => line.includes('final'))).toEqual([
    '2650 final Send it home.',
  ]);
});

test('Finalize gives the words so far, as often as it is sent', () => {
  expect(play({ finalizeAt: [950, 1950] }).slice(0, 2)).toEqual([
    '997 finalized Send it.',
    '1997 finalized Home.',
  ]);
});

test('Finalize inside a word loses that word', () => {
  const sent = play({ finalizeAt: [750] });
  expect(sent.slice(0, 2)).toEqual(['797 finalized Send.', '2250 final Home.']);
});

test('the words follow audio that starts late and is stretched', () => {
  const [late, stretched] = [30 * FRAME, 6 * FRAME];
  const cut = 160 * FRAME;
  const samples = Int16Array.from([
    ...new Int16Array(late),
    ...ORDER.samples.subarray(0, cut),
    ...ORDER.samples.subarray(cut - stretched),
  ]);
  expect(play({ samples })).toContain('2610 final Home.');
});
