// When a lifelike recogniser has which words. Each vendor's stand-in puts the results into its own messages.
import { Alignment, frameBytesAt } from './alignment.js';
import { FRAME_MS, loudness } from './utterances.js';

/** A flush this close to a word's end keeps the word, and one this close to its start leaves it for the next result. */
const WORD_EDGE_MS = { end: 30, start: 50 };

const capitalised = (word) => word[0].toUpperCase() + word.slice(1);

/** The words as written. Every final ends with a full stop, since a recogniser cannot know what follows a pause. */
const written = (words, isFinal) =>
  words.map(({ word, ...times }, at) => ({
    ...times,
    word,
    text: (at === 0 ? capitalised(word) : word) + (isFinal && at === words.length - 1 ? '.' : ''),
  }));

/**
 * One stream. `callers` are as for `Alignment`; a turn also has its `utterance.words`, and `note(kind, details)`.
 *
 * `timing` has `finalMs(silenceMs)`, the delay from the end of that silence to the final. With interim results it has
 * `interimEveryMs` and their delay `interimMs`, and where the client can ask for a final, that one's delay `flushMs`.
 *
 * `onStart` and `onSilence` are called at once. `onInterim` and `onFinal` are called in order, each after its delay,
 * with `{ words, text, fromMs, toMs, startMs, endMs, isFlushed }`: the audio covered, then the speech within it. All
 * times but the delays are on the stream's audio clock.
 */
export class TimedRecognition {
  #options;
  #alignment;
  #unheard = Buffer.alloc(0);
  #now = 0;
  #finalAt = 0;
  #turn;
  /** How many of the turn's words have begun, the latest of them, and those that no final has accounted for. */
  #begun = 0;
  #latest;
  #pending = [];
  #isSpeaking = false;
  /** Results that are waiting for their delay to pass. */
  #queue = [];
  #timer;

  /** Takes `rate`, `callers`, `timing`, the `silenceMs` that ends a segment, and the listeners. */
  constructor(options) {
    this.#options = options;
    this.#alignment = new Alignment(options.callers);
  }

  pushAudio(bytes) {
    const size = frameBytesAt(this.#options.rate);
    this.#unheard = Buffer.concat([this.#unheard, bytes]);
    for (; this.#unheard.length >= size; this.#unheard = this.#unheard.subarray(size)) {
      this.#now += FRAME_MS;
      const position = this.#alignment.push(loudness(this.#unheard.subarray(0, size)));
      if (position) this.#follow(position);
      this.#report();
    }
  }

  /** A word whose sound is under way is lost. With less than `leastMs` of audio and no words, there is no answer. */
  flush(leastMs = Infinity) {
    const { flushMs } = this.#options.timing;
    if (flushMs === undefined) return;
    const whole = this.#pending.filter(
      ({ endMs, silentEndMs }) => endMs - silentEndMs <= this.#now + WORD_EDGE_MS.end,
    );
    const rest = this.#pending.slice(whole.length);
    this.#pending = rest.filter(
      ({ startMs, silentStartMs }) => startMs + silentStartMs >= this.#now - WORD_EDGE_MS.start,
    );
    const lost = rest.find((word) => !this.#pending.includes(word))?.word;
    this.#turn?.note('finalize', { lost });
    for (const result of this.#queue) result.dueAt = Math.min(result.dueAt, performance.now() + flushMs);
    if (whole.length > 0 || this.#now - this.#finalAt >= leastMs)
      this.#enqueue('final', whole, flushMs, true);
    this.#deliver();
  }

  #follow({ turn, ms }) {
    if (turn !== this.#turn) [this.#turn, this.#begun] = [turn, 0];
    const { words } = turn.utterance;
    const onStreamClock = (at) => this.#now - ms + at;
    const current = words[this.#begun - 1];
    if (current && ms <= current.to + FRAME_MS) this.#latest.endMs = onStreamClock(current.to);
    while (words[this.#begun]?.from < ms) {
      const { word, from, to, silentStartMs = 0, silentEndMs = 0 } = words[this.#begun++];
      this.#latest = {
        word,
        startMs: onStreamClock(from),
        endMs: onStreamClock(to),
        silentStartMs,
        silentEndMs,
      };
      this.#pending.push(this.#latest);
      if (!this.#isSpeaking) this.#options.onStart?.(this.#latest);
      this.#isSpeaking = true;
    }
  }

  #report() {
    const { timing, silenceMs, onSilence } = this.#options;
    if (this.#isSpeaking && this.#now - this.#latest.endMs >= silenceMs) {
      this.#isSpeaking = false;
      onSilence?.();
      this.#enqueue('final', this.#pending.splice(0), timing.finalMs(silenceMs));
    } else if ((this.#now - this.#finalAt) % timing.interimEveryMs === 0) {
      const whole = this.#pending.filter(({ endMs }) => endMs <= this.#now);
      this.#enqueue('interim', whole, timing.interimMs);
    }
  }

  #enqueue(kind, heard, delayMs, isFlushed = false) {
    const words = written(heard, kind === 'final');
    const text = words.map((word) => word.text).join(' ');
    const [fromMs, toMs] = [this.#finalAt, this.#now];
    const [startMs, endMs] = [words[0]?.startMs ?? toMs, Math.min(toMs, words.at(-1)?.endMs ?? toMs)];
    if (kind === 'final') this.#finalAt = this.#now;
    const result = { words, text, fromMs, toMs, startMs, endMs, isFlushed };
    this.#queue.push({ kind, result, turn: this.#turn, dueAt: performance.now() + delayMs });
    this.#deliver();
  }

  #deliver() {
    clearTimeout(this.#timer);
    while (this.#queue[0]?.dueAt <= performance.now()) {
      const { kind, result, turn } = this.#queue.shift();
      if (result.text) turn.note(kind, { text: result.text });
      this.#options[kind === 'final' ? 'onFinal' : 'onInterim'](result);
    }
    if (this.#queue.length === 0) return;
    this.#timer = setTimeout(() => this.#deliver(), this.#queue[0].dueAt - performance.now()).unref();
  }
}
