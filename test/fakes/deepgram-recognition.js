import { randomUUID } from 'node:crypto';
import { TimedRecognition } from './timed-recognition.js';
import {
  FRAME_MS,
  INTERIM_EVERY_MS,
  loudness,
  MIN_HANGOVER_MS,
  START_MS,
  START_RMS,
  SUSTAIN_RMS,
  toSamples,
  wordsOf,
} from './utterances.js';

/** This often, the words shown so far become an `is_final` piece. */
const PIECE_EVERY_MS = 1000;

const DEFAULT_ENDPOINTING_MS = 10;
/** Deepgram promises no answer to `Finalize` without "a noticeable amount of audio". This much is taken for that. */
const NOTICEABLE_MS = 200;

const speechStarted = (ms) => ({ type: 'SpeechStarted', channel: [0, 1], timestamp: ms / 1000 });
const utteranceEnd = (ms) => ({ type: 'UtteranceEnd', channel: [0, 1], last_word_end: ms / 1000 });

const metadata = (requestId, ms) => ({
  type: 'Metadata',
  request_id: requestId,
  created: new Date().toISOString(),
  duration: ms / 1000,
  channels: 1,
});

function results({ requestId, query }, words, { fromMs, toMs }, flags) {
  const transcript = words.map((word) => word.punctuated_word).join(' ');
  return {
    type: 'Results',
    channel_index: [0, 1],
    start: fromMs / 1000,
    duration: toMs / 1000 - fromMs / 1000,
    is_final: false,
    speech_final: false,
    from_finalize: false,
    ...flags,
    channel: { alternatives: [{ transcript, confidence: words.length ? 0.99 : 0, words }] },
    metadata: { request_id: requestId, model_info: { name: query.model } },
  };
}

/** A `Recognition` whose words and timing come from a `TimedRecognition`. */
export function lifelikeRecognition({ query, send, lifelike }) {
  const stream = { requestId: randomUUID(), query };
  let [lastWordAt, throughMs] = [undefined, 0];

  function sendResults(result, flags) {
    const words = result.words.map(({ word, text, startMs, endMs }) => ({
      word,
      punctuated_word: text,
      start: startMs / 1000,
      end: endMs / 1000,
      confidence: 0.99,
    }));
    send(results(stream, words, result, flags));
    throughMs = result.toMs;
    // Deepgram looks for the gap in its results, so `UtteranceEnd` comes only after one.
    if (result.startMs - lastWordAt >= Number(query.utterance_end_ms)) {
      send(utteranceEnd(lastWordAt));
      lastWordAt = undefined;
    }
    if (words.length > 0) lastWordAt = flags.is_final ? result.endMs : undefined;
  }

  const recognition = new TimedRecognition({
    rate: Number(query.sample_rate),
    silenceMs: query.endpointing === 'false' ? Infinity : Number(query.endpointing ?? DEFAULT_ENDPOINTING_MS),
    ...lifelike,
    onStart: ({ startMs }) => query.vad_events === 'true' && send(speechStarted(startMs)),
    onInterim: (result) => query.interim_results === 'true' && sendResults(result, {}),
    onFinal: (result) =>
      sendResults(result, {
        is_final: true,
        speech_final: !result.isFlushed,
        from_finalize: result.isFlushed,
      }),
  });
  return {
    pushAudio: (bytes) => recognition.pushAudio(bytes),
    finalize: () => recognition.flush(NOTICEABLE_MS),
    finish: () => send(metadata(stream.requestId, throughMs)),
  };
}

/** What Deepgram would say about one stream of audio. Times are on the audio's own clock. */
export class Recognition {
  #options;
  #hangoverMs;
  #requestId = randomUUID();
  #unheard = Buffer.alloc(0);
  #now = 0;
  #loudMs = 0;
  #settledAt = 0;
  #lastWordAt;
  #utterance;
  #endedAt = -Infinity;
  #frames = [];

  constructor(options) {
    this.#options = options;
    this.#hangoverMs = Math.max(
      MIN_HANGOVER_MS,
      options.finalDelayMs,
      Number(options.query.endpointing) || 0,
    );
  }

  pushAudio(bytes) {
    const frameBytes = (2 * Number(this.#options.query.sample_rate) * FRAME_MS) / 1000;
    this.#unheard = Buffer.concat([this.#unheard, bytes]);
    while (this.#unheard.length >= frameBytes && !this.#utterance?.wasCut) {
      this.#now += FRAME_MS;
      const frame = this.#unheard.subarray(0, frameBytes);
      const level = loudness(frame);
      this.#frames.push(frame);
      this.#unheard = this.#unheard.subarray(frameBytes);
      if (this.#utterance) this.#follow(this.#utterance, level);
      else this.#awaitSound(level);
      this.#reportGap();
    }
  }

  /** Asking cannot beat `finalDelayMs`, or a benchmark would flatter clients that ask. */
  finalize() {
    const utterance = this.#utterance;
    if (!utterance) return;
    const settle = () => this.#settleAll(utterance, { from_finalize: true });
    const waitMs = utterance.soundAt + this.#options.finalDelayMs - this.#now;
    if (waitMs > 0) setTimeout(settle, waitMs).unref();
    else settle();
  }

  finish() {
    if (this.#utterance) this.#settleAll(this.#utterance, {});
    this.#options.send(metadata(this.#requestId, this.#now));
  }

  #awaitSound(level) {
    this.#loudMs = level > START_RMS ? this.#loudMs + FRAME_MS : 0;
    this.#frames.splice(0, this.#frames.length - START_MS / FRAME_MS);
    if (this.#loudMs < START_MS) return;
    const { transcript = '', recognise, cut } = this.#options.nextUtterance(this.#now - this.#endedAt);
    const words = wordsOf(transcript);
    this.#settledAt = this.#now - START_MS;
    this.#loudMs = 0;
    this.#utterance = { words, shown: 0, startedAt: this.#settledAt, soundAt: this.#now, recognise, cut };
    if (this.#options.query.vad_events !== 'true') return;
    this.#options.send(speechStarted(this.#settledAt));
  }

  #follow(utterance, level) {
    if (level > SUSTAIN_RMS) utterance.soundAt = this.#now;
    const age = this.#now - utterance.startedAt;
    if (this.#now - utterance.soundAt >= this.#hangoverMs) {
      this.#settleAll(utterance, { speech_final: this.#options.query.endpointing !== 'false' });
      this.#endedAt = utterance.soundAt;
      this.#utterance = undefined;
    } else if (age % INTERIM_EVERY_MS === 0 && !utterance.settled) {
      if (this.#now - utterance.soundAt < INTERIM_EVERY_MS) this.#showMore(utterance, age);
    }
  }

  #showMore(utterance, age) {
    const words = this.#wordsLeft(utterance);
    utterance.shown = Math.min(utterance.shown + 1, words.length);
    if (!utterance.recognise && age % PIECE_EVERY_MS === 0 && utterance.shown < words.length) {
      this.#sendResults(words.splice(0, utterance.shown), { is_final: true });
      utterance.shown = 0;
    } else if (this.#options.query.interim_results === 'true') {
      this.#sendResults(words.slice(0, utterance.shown), {});
    }
    utterance.wasCut = Boolean(utterance.cut);
    utterance.cut?.();
  }

  /** Sound that goes on after a Finalize belongs to the same utterance, which has no words left. */
  #settleAll(utterance, flags) {
    if (utterance.settled && flags.from_finalize) return;
    const words = this.#wordsLeft(utterance).splice(0);
    utterance.settled = true;
    this.#sendResults(words, { is_final: true, ...flags }, utterance.soundAt);
  }

  #wordsLeft({ words, recognise, settled, startedAt, soundAt }) {
    if (!recognise || settled) return words;
    const sound = Buffer.concat(this.#frames.slice(0, (soundAt - startedAt) / FRAME_MS));
    return wordsOf(recognise(toSamples(sound), Number(this.#options.query.sample_rate)));
  }

  #reportGap() {
    const gapMs = Number(this.#options.query.utterance_end_ms);
    if (this.#utterance || !(this.#now - this.#lastWordAt >= gapMs)) return;
    this.#options.send(utteranceEnd(this.#lastWordAt));
    this.#lastWordAt = undefined;
  }

  #sendResults(words, flags, wordsEndAt = this.#now) {
    const start = this.#settledAt / 1000;
    const wordSeconds = Math.max(0, wordsEndAt / 1000 - start) / words.length;
    const timed = words.map((word, index) => ({
      word: word.toLowerCase().replace(/[.,?!]/g, ''),
      punctuated_word: word,
      start: start + index * wordSeconds,
      end: start + (index + 1) * wordSeconds,
      confidence: 0.99,
      ...(this.#options.query.diarize_model && { speaker: this.#options.speakerOf(word) }),
    }));
    const stream = { requestId: this.#requestId, query: this.#options.query };
    this.#options.send(results(stream, timed, { fromMs: this.#settledAt, toMs: this.#now }, flags));
    if (!flags.is_final) return;
    this.#settledAt = this.#now;
    if (words.length) this.#lastWordAt = wordsEndAt;
  }
}
