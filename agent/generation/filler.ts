import type { ResponseWriter } from '../output/response.js';

/** Counted from the start of the response. With endpointing and transport, the caller hears it within a second. */
const DUE_MS = 450;

/** However late the model calls it, a tool has this long to return without a filler. */
const QUICK_TOOL_MS = 250;

/** A filler is synthesised this long before it is due, so that whether to say it is decided as late as possible. */
const SYNTHESIS_MS = 200;

/** Says a few words in a spoken response that would otherwise open with a wait for tools. It speaks at most once. */
export class Filler {
  readonly #startedAt = performance.now();
  #dueAt?: number;
  #timer?: NodeJS.Timeout;
  #withdraw?: () => boolean;
  #isNeeded: boolean;

  constructor(private readonly writer: ResponseWriter) {
    this.#isNeeded = writer.speaks;
  }

  /** A wait for a tool has begun. Only a response's first wait gets `graceMs`, so that many short ones add up. */
  start(words: () => string, graceMs = QUICK_TOOL_MS): void {
    if (!this.#isNeeded || this.#timer) return;
    const dueAt = (this.#dueAt ??= Math.max(this.#startedAt + DUE_MS, performance.now() + graceMs));
    const say = () => (this.#withdraw = this.writer.sayFiller(words(), dueAt - performance.now()));
    this.#timer = setTimeout(say, Math.max(0, dueAt - SYNTHESIS_MS - performance.now()));
  }

  /** The wait is over. */
  stop(): void {
    clearTimeout(this.#timer);
    if (this.#withdraw?.() === false) this.#isNeeded = false;
    this.#timer = this.#withdraw = undefined;
  }

  /** The response has words of its own, or has ended. */
  close(): void {
    this.stop();
    this.#isNeeded = false;
  }
}
