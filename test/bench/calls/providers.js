// The stand-ins' lifelike behaviour, and what they note of each turn. docs/performance.md gives the sources.
import { setTimeout as sleep } from 'node:timers/promises';
import { toBytes } from '../../../dist/common/pcm.js';
import { MS_PER_CHARACTER } from '../../fakes/speech-tone.js';
import { wordsIn } from '../../fakes/turn.js';
import { now, OTHER_PITCH, pitchesOf, tone } from './marks.js';
import { logNormal, median } from './statistics.js';

export const MODELS = { quick: { median: 98, p95: 217 }, slow: { median: 536, p95: 1771 } };
const VOICE = { median: 190, p95: 260 };

const after = (totalMs) => (silenceMs) => Math.max(0, totalMs - silenceMs);

/**
 * By recogniser: the `stt_provider` that reaches it, and its `TimedRecognition` options. The peer gets these over
 * Deepgram's protocol, where `silenceMs` replaces the `endpointing` that it asks for.
 */
export const RECOGNISERS = {
  deepgram: {
    provider: 'deepgram',
    timing: { interimEveryMs: 1000, interimMs: 150, finalMs: () => 150, flushMs: 47 },
  },
  azure: {
    provider: 'microsoft',
    silenceMs: 300,
    timing: { interimEveryMs: 300, interimMs: 300, finalMs: after(1016) },
  },
  sarvam: { provider: 'sarvam', silenceMs: 500, timing: { finalMs: after(1630), flushMs: 1630 - 500 } },
};

/** The reply to any side job, such as a summary. */
export const sideJob = (model) => sleep(MODELS[model].median, 'They talked about a novel.');

const SLOW_TOOL = 'look_up_order';

const SENTENCES = ['first', 'second', 'third', 'fourth', 'fifth', 'sixth', 'seventh', 'eighth'];
const SYLLABLES = 'ba da fa ga ko lo mi ni pu ru'.split(' ');

const plain = (text) => (text.toLowerCase().match(/[a-z']+/g) ?? []).join(' ');

/** One utterance on one call, with the moments at which the stand-ins saw its stages. */
class Turn {
  events = [];
  /** Each model request, as `{ isWhole, pitch }`. */
  answers = [];
  #attempts = new Map();

  constructor(utterance, pitches, shareOf) {
    Object.assign(this, { utterance, pitches, shareOf });
  }

  note(kind, details) {
    const event = { kind, at: now(), ...details };
    this.events.push(event);
    return event;
  }

  /** The nth `request` in a `series` takes the same time in every system, independently of the one before it. */
  draw(distribution, series, request = series) {
    const attempt = this.#attempts.get(request) ?? 0;
    this.#attempts.set(request, attempt + 1);
    return logNormal(distribution, this.shareOf(this.utterance.id, `${series} ${attempt}`));
  }
}

/** The callers' turns, and the model and voice that answer them. */
export class Script {
  /** Each is `{ index, prompt, turn }`. Its prompt tells the model's stand-in which call a request belongs to. */
  callers = [];
  /** By the made-up name that begins each of its sentences. */
  #answers = new Map();
  #options;

  /** Takes the `model`'s name, and `callsTool` for one that first calls the slow tool. */
  constructor(options) {
    this.#options = options;
  }

  addCaller() {
    const index = this.callers.length;
    const caller = { index, prompt: `You are a helpful voice assistant on line ${index}.`, turns: 0 };
    this.callers.push(caller);
    return caller;
  }

  beginTurn(caller, utterance, shareOf) {
    return (caller.turn = new Turn(utterance, pitchesOf(caller.turns++), shareOf));
  }

  /** The OpenAI stand-in's `script`. With `hangs`, the request is noted and never answered. */
  async chat({ messages }, hangs = false) {
    const { turn } = this.callers[/on line (\d+)\./.exec(JSON.stringify(messages))?.[1]] ?? {};
    if (!turn) return { status: 400 };
    const said = messages.filter(({ role }) => role === 'user').map(({ content }) => wordsIn(content));
    const sentence = turn.utterance.words.map(({ word }) => word).join(' ');
    const isWhole = plain(said.join(' ')).endsWith(sentence);
    const pitch = turn.pitches[turn.answers.length % turn.pitches.length];
    const answer = turn.answers.push({ isWhole, pitch }) - 1;
    turn.note('request', { answer, text: said.at(-1), isWhole });
    if (hangs) return new Promise(() => {});

    await sleep(turn.draw(MODELS[this.#options.model], isWhole ? 'model' : 'model, part of the words'));
    turn.note('token', { answer });
    const sinceUser = messages.slice(messages.findLastIndex(({ role }) => role === 'user'));
    if (this.#options.callsTool && !sinceUser.some(({ role }) => role === 'tool'))
      return { calls: [{ name: SLOW_TOOL, arguments: {} }] };
    const name = `Za${[...`${this.#answers.size}`].map((digit) => SYLLABLES[digit]).join('')}`;
    this.#answers.set(name, { turn, answer, pitch });
    return SENTENCES.map((nth) => `${name} is the ${nth} sentence of a rather long spoken answer.`).join(' ');
  }

  /** A speech script. A sentence comes all at once, since the peer's OpenAI plugin would wait for its end. */
  async *speak({ input }) {
    const { turn, answer, pitch = OTHER_PITCH } = this.#answers.get(/\bZa[a-z]+/.exec(input)?.[0]) ?? {};
    const sentence = SENTENCES.findIndex((nth) => input.includes(nth));
    const note = (kind) => sentence <= 0 && turn?.note(kind, { answer });
    note('speech');
    await sleep(turn?.draw(VOICE, `voice ${sentence}`, input) ?? VOICE.median);
    note('byte');
    yield toBytes(tone(pitch, input.length * MS_PER_CHARACTER));
  }
}

/** The stages that led to the answer that was heard, in milliseconds after the end of the speech. */
export function stagesOf({ events }, answer, endedAt) {
  const own = (kind) => events.find((event) => event.kind === kind && event.answer === answer);
  const final = events.findLast(({ kind }) => kind === 'final');
  const stages = {
    finalize: events.find(({ kind, at }) => kind === 'finalize' && at >= endedAt),
    final,
    request: own('request'),
    token: own('token'),
    speech: own('speech'),
    byte: own('byte'),
  };
  return Object.fromEntries(
    Object.entries(stages).map(([name, event]) => [name, event && event.at - endedAt]),
  );
}

/** Each stage's median, if at least half of the turns had that stage. */
export const medianStages = (turns) =>
  Object.fromEntries(
    Object.keys(turns[0]?.stages ?? {}).map((name) => {
      const times = turns.flatMap(({ stages }) => stages[name] ?? []);
      return [name, times.length >= turns.length / 2 ? median(times) : undefined];
    }),
  );
