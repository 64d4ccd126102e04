import { durationMs, joinSamples, SPEAKING_RATE } from '../../../common/pcm.js';
import { closedFirst, withOpenCircuit } from '../fallback.js';
import { race, type Attempt, type Contender } from '../hedging.js';
import {
  ProviderError,
  type CallContext,
  type Cue,
  type PlacedCue,
  type SpeechRequest,
  type TextToSpeech,
} from '../types.js';
import { countWords, isSpeakable, lettersIn, withoutTags } from './markup.js';
import { Refusal } from './voice.js';

/** An accepted request that fails this soon has lost its connection, rather than timed out. */
const SUDDEN_MS = 1000;

/** Audio arrives faster than it plays, so a gap this long suggests that the provider has sent it all. */
const QUIET_MS = 1000;

/** About -54 dBFS, which is below a breathed "h". */
const AUDIBLE = 64;

/** What is kept before the first audible sample: some breath between clauses, and a fade-in where the caller waits. */
const KEPT_SAMPLES = { usual: SPEAKING_RATE / 20, awaited: SPEAKING_RATE / 100 };

/** However much speech is buffered, the next provider is asked before a silent one reaches its deadline. */
const MAX_SLACK_MS = 2000;

/** A provider that sends nothing but silence must not hold the reply for ever. */
const MAX_SILENT_SAMPLES = 3 * SPEAKING_RATE;

/** The least text to learn a pace from. In a word or two, trailing silence would skew the estimate. */
const ENOUGH_LETTERS = 20;

/** A word with the spaces after it. A tag stays whole, and in Chinese or Japanese any character may begin one. */
const WORD =
  /\s*(?:[\p{sc=Han}\p{sc=Hira}\p{sc=Kana}]\p{P}*|(?:<[^<>]*>|[^\s\p{sc=Han}\p{sc=Hira}\p{sc=Kana}])+)\s*/gu;

/** Timings are not exact to the sample. */
const SLACK_MS = 20;

type Word = Parameters<NonNullable<SpeechRequest['onWords']>>[0][number];

type Provider = Contender<{ voice: TextToSpeech; pace: Pace; isSelfHosted: boolean }>;

/** TTS with failover: uses the first provider that answers. After a failure, the next resumes at the word reached. */
export function ttsWithFallback(speakers: Provider[], note: CallContext['note']): TextToSpeech {
  /** The providers that are tried last. One stays here after its circuit closes, until the next reply begins. */
  let demoted = new Set<object>(withOpenCircuit(speakers));
  const inOrder = () => closedFirst(speakers, [...demoted]);

  return {
    get name() {
      return inOrder()[0]?.voice.name ?? 'none';
    },

    get directions() {
      return inOrder()[0]?.voice.directions;
    },

    /** A demoted provider is restored only here, so that the voice changes between replies and not within one. */
    warm() {
      const [before] = inOrder();
      demoted = new Set(withOpenCircuit(speakers));
      const [first] = inOrder();
      if (first && first !== before && !(before && demoted.has(before)))
        note(`Speech goes back to ${first.voice.name}.`);
      first?.voice.warm?.();
    },

    async *synthesize(request, signal) {
      const queue = inOrder();
      const retried = new Set<Provider>();
      /** When each provider was last sent the text, if it took the request. */
      const takenAt = new Map<Provider, number>();
      let { text, bufferedMs } = request;
      let offsetMs = 0;
      let saidWords = 0;
      let performed: PlacedCue[] = [];
      /** Estimated timings of words said before a failover. They are reported only with later real timings, to keep the word count. */
      const estimates: Word[] = [];

      /** Puts a provider last. One whose connection was cut gets one more try, after the others. */
      function demote(speaker: Provider, error: ProviderError, rival?: Provider, hasSpoken = false): void {
        const wasCut = hasSpoken || performance.now() - (takenAt.get(speaker) ?? -Infinity) < SUDDEN_MS;
        if (wasCut && !error.isPermanent && !retried.has(speaker)) queue.push(speaker);
        retried.add(speaker);
        const next = rival ?? queue[0];
        // The sentences in flight fail together, and only the first is noted.
        if (next && next !== speaker && !demoted.has(speaker))
          note(`Speech failed over to ${next.name}: ${error.message}.`);
        demoted.add(speaker);
      }

      for (;;) {
        const progress = new Progress(text);
        const earlier = performed;
        let passed = 0;
        // A word's timing is reported only once its audio has arrived, since a fallback may still have to say the word.
        const pass = (words = progress.finished) => {
          if (words.length <= passed) return;
          request.onWords?.([...estimates.splice(0), ...shifted(words.slice(passed), offsetMs)]);
          passed = words.length;
        };
        const onWords = (words: Word[]) => {
          progress.timings.push(...words);
          pass();
        };
        const onPerformed = (cues: PlacedCue[]) => {
          const placed = cues.map((cue) => ({ ...cue, beforeWord: cue.beforeWord + saidWords }));
          performed = [...earlier, ...placed];
          request.onPerformed?.(performed);
        };
        const send = (speaker: Provider, attempt: Attempt) => {
          const sentAt = performance.now();
          const rest: SpeechRequest = {
            text,
            bufferedMs,
            cues: cuesAfter(request.cues ?? [], saidWords),
            onPerformed: (cues) => attempt.ifWon(() => onPerformed(cues)),
            onWords: (words) => attempt.ifWon(() => onWords(words)),
            onUsage(usage) {
              takenAt.set(speaker, sentAt);
              request.onUsage?.(usage);
            },
          };
          return speaker.voice.synthesize(rest, attempt.signal);
        };
        const slackMs = Math.min(bufferedMs ?? 0, MAX_SLACK_MS);
        const urgency = ({ isSelfHosted }: Provider) =>
          isSelfHosted ? undefined : { slackMs, isRepeatable: true };

        let speaker: Provider | undefined;
        try {
          const winner = await race(queue, signal, { send, urgency, onFailure: demote });
          speaker = winner.provider;
          for await (const samples of winner.outputs) {
            progress.audioMs += durationMs(samples, SPEAKING_RATE);
            pass();
            yield samples;
          }
          pass(progress.timings);
          // A speaker that has just failed is restored by a success only if all the others have failed too.
          if (demoted.size === speakers.length) demoted.delete(speaker);
          if (!demoted.has(speaker)) speaker.circuit.recordSuccess();
          return;
        } catch (error) {
          signal.throwIfAborted();
          if (!(error instanceof ProviderError)) throw error;
          // Every provider failed before any audio. A clause that is only a sound can be left out.
          if (!speaker && !isSpeakable(text)) return;
          if (!speaker) throw error;

          const cut = progress.cut(speaker.pace, !performed.slice(earlier.length).some(takesTime));
          saidWords = countWords(request.text) - countWords(cut.rest);
          if (performed.length > 0) {
            performed = performed.filter(({ beforeWord }) => beforeWord < saidWords);
            // Resets the delivery style, which the next voice may not support.
            if (performed.some(({ kind }) => kind === 'delivery'))
              performed.push({ kind: 'delivery', styles: [], beforeWord: saidWords });
            request.onPerformed?.(performed);
          }
          if (!isSpeakable(cut.rest)) return;
          estimates.push(...shifted(cut.estimated, offsetMs));
          offsetMs += progress.audioMs;
          text = cut.rest;
          bufferedMs = undefined;

          speaker.circuit.recordFailure(error);
          // A provider that only lost the race may still say the rest.
          queue.push(
            ...inOrder().filter((one) => one !== speaker && !retried.has(one) && !queue.includes(one)),
          );
          demote(speaker, error, undefined, true);
          if (queue.length === 0) throw error;
        }
      }
    },
  };
}

/** One provider's speech in one call, in the first of its `voices` that the provider accepts. */
export class Speaker implements TextToSpeech {
  readonly pace = new Pace();
  #current = 0;

  constructor(
    readonly name: string,
    private readonly voices: TextToSpeech[],
    /** The provider may pause between the parts of a text. */
    private readonly mayPause: boolean,
    private readonly note: CallContext['note'],
  ) {}

  get model() {
    return this.voices[this.#current]?.model;
  }

  get directions() {
    return this.voices[this.#current]?.directions;
  }

  warm(): void {
    this.voices[this.#current]?.warm?.();
  }

  /** Also ends a request whose audio seems whole although the provider never says so. */
  async *synthesize(request: SpeechRequest, signal: AbortSignal) {
    signal.throwIfAborted();
    if (!isSpeakable(request.text) && !request.cues?.some(({ kind }) => kind === 'sound')) return;
    const progress = new Progress(request.text);
    const whole = new AbortController();
    const onWords = (words: Word[]) => {
      progress.timings.push(...words);
      request.onWords?.(words);
    };
    const speak = (asked: SpeechRequest) =>
      this.#firstAccepted(asked, AbortSignal.any([signal, whole.signal]));

    let playedAt = 0;
    let quiet: NodeJS.Timeout | undefined;
    try {
      for await (const samples of withoutLeadingSilence({ ...request, onWords }, speak)) {
        clearTimeout(quiet);
        const ms = durationMs(samples, SPEAKING_RATE);
        progress.audioMs += ms;
        playedAt = Math.max(playedAt, Date.now()) + ms;
        yield samples;
        // The caller does not notice a pause that the audio so far covers.
        const waitMs = Math.max(QUIET_MS, this.mayPause ? playedAt - Date.now() : 0);
        quiet = setTimeout(() => progress.seemsWhole(this.pace) && whole.abort(), waitMs);
      }
      if (!request.cues?.some(takesTime)) this.pace.learn(request.text, progress.audioMs);
    } catch (error) {
      signal.throwIfAborted();
      if (!whole.signal.aborted) throw error;
    } finally {
      clearTimeout(quiet);
    }
  }

  /** Vendors do not reliably say what they object to, so a voice is given up only once a later one has spoken. */
  async *#firstAccepted(request: SpeechRequest, signal: AbortSignal) {
    const refused = `${this.name} refused the voice, style or language that was asked for`;
    for (const [index, voice] of this.voices.entries()) {
      if (index < this.#current) continue;
      let hasSpoken = false;
      try {
        for await (const samples of voice.synthesize(request, signal)) {
          if (index > this.#current) this.note(`${refused}, so its default voice is used.`);
          this.#current = Math.max(this.#current, index);
          hasSpoken = true;
          yield samples;
        }
        return;
      } catch (error) {
        if (hasSpoken || !(error instanceof Refusal) || index === this.voices.length - 1) throw error;
      }
    }
  }
}

/** Trims leading silence, which the caller would hear as latency. */
async function* withoutLeadingSilence(
  request: SpeechRequest,
  speak: (request: SpeechRequest) => AsyncIterable<Int16Array>,
): AsyncGenerator<Int16Array> {
  let held: Int16Array | undefined = new Int16Array();
  let dropped = 0;
  const kept = KEPT_SAMPLES[request.bufferedMs === 0 ? 'awaited' : 'usual'];
  const words: Word[] = [];

  /** Timings wait until it is known how much is dropped. */
  function onWords(next: Word[] = []): void {
    words.push(...next);
    if (!held && words.length > 0)
      request.onWords?.(shifted(words.splice(0), (-dropped / SPEAKING_RATE) * 1000));
  }

  function onPerformed(cues: PlacedCue[]): void {
    // A requested pause at the start is not trimmed.
    if (cues.some(({ kind, beforeWord }) => kind === 'pause' && beforeWord === 0)) held = undefined;
    onWords();
    request.onPerformed?.(cues);
  }

  for await (const samples of speak({ ...request, onWords, onPerformed })) {
    let rest = samples;
    if (held) {
      const joined = joinSamples([held, samples]);
      const onset = joined.findIndex((sample) => Math.abs(sample) >= AUDIBLE);
      const start = Math.max(0, (onset < 0 ? joined.length : onset) - kept);
      rest = joined.slice(start);
      dropped += start;
      held = onset < 0 && dropped < MAX_SILENT_SAMPLES ? rest : undefined;
      onWords();
    }
    if (!held) yield rest;
  }
  if (held?.length) yield held;
}

function shifted(words: Word[], byMs: number): Word[] {
  const shift = (ms: number) => Math.max(0, ms + byMs);
  return words.map((word) => ({ ...word, startMs: shift(word.startMs), endMs: shift(word.endMs) }));
}

/** Whether the cue adds audio besides the words. */
function takesTime({ kind }: Cue): boolean {
  return kind === 'sound' || kind === 'pause';
}

/** The cues that remain after the first `words` words. The delivery style in effect there carries over. */
function cuesAfter(cues: readonly PlacedCue[], words: number): PlacedCue[] {
  const delivery = cues.findLast(({ kind, beforeWord }) => kind === 'delivery' && beforeWord < words);
  return cues
    .filter((cue) => cue === delivery || cue.beforeWord >= words)
    .map((cue) => ({ ...cue, beforeWord: Math.max(0, cue.beforeWord - words) }));
}

/** The least and the most time that a voice is likely to take for a letter, from the clauses it has finished. */
class Pace {
  // Voices take some 50 to 70 ms a letter.
  fastMs = 45;
  slowMs = 70;
  #letters = 0;
  #ms = 0;

  learn(text: string, audioMs: number): void {
    this.#letters += lettersIn(text);
    this.#ms += audioMs;
    if (this.#letters < ENOUGH_LETTERS) return;
    this.fastMs = (0.85 * this.#ms) / this.#letters;
    this.slowMs = (1.1 * this.#ms) / this.#letters;
  }
}

/** How far through its text a request's audio has come. */
class Progress {
  audioMs = 0;
  readonly timings: Word[] = [];
  readonly #words: string[];

  constructor(text: string) {
    this.#words = text.match(WORD) ?? [];
  }

  /** Whether the audio could be all of the text. */
  seemsWhole(pace: Pace): boolean {
    const { count, endMs } = this.#timed(this.timings);
    const untimed = Array.from(withoutTags(this.#words.slice(count).join('')).trim());
    return this.audioMs + SLACK_MS >= endMs + untimed.length * pace.fastMs;
  }

  /** The timings whose audio has all come. */
  get finished(): Word[] {
    const next = this.timings.findIndex(({ endMs }) => endMs > this.audioMs + SLACK_MS);
    return next < 0 ? this.timings : this.timings.slice(0, next);
  }

  /**
   * The text that is still to be spoken, and estimated timings for the spoken words that have none. Nothing is
   * estimated if the audio holds sounds or pauses, since repeating a word is better than losing it.
   */
  cut(pace: Pace, isOnlyWords: boolean): { rest: string; estimated: Word[] } {
    const { finished } = this;
    let { count, endMs } = this.#timed(finished);
    const estimated: Word[] = [];
    if (isOnlyWords && finished.length === this.timings.length) {
      for (const word of this.#words.slice(count, -1)) {
        const startMs = endMs;
        endMs += lettersIn(withoutTags(word)) * pace.slowMs;
        if (endMs > this.audioMs) break;
        estimated.push({ text: word.trim(), startMs, endMs });
        count++;
      }
    }
    return { rest: this.#words.slice(count).join(''), estimated };
  }

  /** Vendors split and punctuate words in their own way, so only the letters are compared. */
  #timed(timings: Word[]): { count: number; endMs: number } {
    let said = '';
    const ends = timings.map(({ text, endMs }) => ({ length: (said += bare(text)).length, endMs }));
    let [count, length] = [0, 0];
    for (const word of this.#words) {
      if (!said.startsWith(bare(word), length) || !said) break;
      length += bare(word).length;
      count++;
    }
    return { count, endMs: length ? (ends.find((end) => end.length >= length)?.endMs ?? 0) : 0 };
  }
}

function bare(word: string): string {
  return withoutTags(word)
    .replace(/[^\p{L}\p{M}\p{N}]/gu, '')
    .toLowerCase();
}
