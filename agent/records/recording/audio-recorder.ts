import { setImmediate as yieldToOthers } from 'node:timers/promises';
import { Latch } from '../../../common/latch.js';
import type { Logger } from '../../../common/log.js';
import { LISTENING_RATE, SPEAKING_RATE } from '../../../common/pcm.js';
import type { Person } from '../../input/user-input.js';
import type { SessionEvent, TurnState } from '../../session/events.js';
import { keepsWords, type CallObserver } from '../call-observer.js';
import type { ObservedCall } from '../observers.js';
import { FRAME_MS, OggOpusWriter } from './ogg-opus.js';
import { AgentTrack, CallerTrack, SETTLED_MS } from './tracks.js';
import { Uploader } from './uploader.js';

/** The audio of one page, which is encoded without a break. */
const PAGE_MS = 500;
const PART_MS = 10_000;
/** While the backend holds the encoder up, audio waits this long to be encoded. Older audio becomes silence. */
const HELD_MS = 30_000;
/** Silence on both sides waits this long to be encoded, for a clip that is being spoken and will be sent at once. */
const OPEN_SILENCE_MS = 30_000;
/** How long `close` waits for the last part, and how long that part is retried. */
const CLOSE_MS = 3000;
const LAST_PART_MS = 120_000;

/** Records a call whose persona asks for it, if its words may be kept. */
export function recordAudio({ id, resolved, backend, log }: ObservedCall): CallObserver | undefined {
  if (!resolved.persona?.record_audio || !keepsWords(resolved)) return undefined;
  return new AudioRecorder(new Uploader(backend, { id, account_id: resolved.accountId }, log), log);
}

/** Puts both sides' audio on the call's clock, and encodes it shortly behind that clock. It idles until there is audio. */
class AudioRecorder implements CallObserver {
  /** The tracks' time zero. The record began earlier, so the file starts at a negative time. */
  readonly #zero = { monotonic: performance.now(), epoch: Date.now() };
  readonly #callers = new Map<string | undefined, CallerTrack>();
  readonly #agent = new AgentTrack();
  readonly #finished = new Latch();
  #turn?: TurnState;
  #isStarted = false;
  #mixedMs = 0;
  #flushedAtMs = 0;
  /** Set once the call is over. */
  #endMs?: number;
  #wake?: () => void;

  constructor(
    private readonly uploader: Uploader,
    private readonly log: Logger,
  ) {}

  onEvent(event: SessionEvent): void {
    if (event.kind === 'turnChanged') this.#turn = event.turn.outcome ? undefined : event.turn;
  }

  onCallerAudio(samples: Int16Array, from?: Person): void {
    if (!this.#takes(samples)) return;
    const track = this.#callers.get(from?.identity) ?? new CallerTrack();
    this.#callers.set(from?.identity, track);
    track.push(samples, this.#nowMs, this.#mixedMs);
  }

  onAgentAudio(samples: Int16Array): void {
    const { excluded = false, isWithdrawn = false } = this.#turn?.input ?? {};
    if ((!excluded || isWithdrawn) && this.#takes(samples)) this.#agent.write(samples, this.#nowMs);
  }

  onAgentAudioCleared(): void {
    this.#agent.clear(this.#nowMs);
  }

  async close(): Promise<void> {
    this.#agent.clear(this.#nowMs);
    this.#endMs ??= Math.max(this.#nowMs, ...[...this.#callers.values()].map(({ endMs }) => endMs));
    if (!this.#isStarted) return;
    this.#wake?.();
    const giveUp = setTimeout(() => {
      this.log.warn('The end of the recording could not be stored');
      this.uploader.stop();
    }, LAST_PART_MS).unref();
    void this.#finished.wait().then(() => clearTimeout(giveUp));
    await this.#finished.within(CLOSE_MS);
  }

  get #nowMs(): number {
    return performance.now() - this.#zero.monotonic;
  }

  /** Whether this audio is to be recorded. The first audio starts the recording. */
  #takes(samples: Int16Array): boolean {
    if (samples.length === 0 || this.#endMs !== undefined || this.uploader.stopped.aborted) return false;
    if (this.#isStarted) return true;
    this.#isStarted = true;
    void this.#record()
      .catch((error: unknown) => this.log.error({ err: error }, 'The recording failed, and the call goes on'))
      .then(() => {
        this.uploader.stop();
        this.#callers.clear();
        this.#finished.open();
      });
    return true;
  }

  async #record(): Promise<void> {
    const { uploader } = this;
    const startedAt = await this.#holding(uploader.readStart());
    if (startedAt === undefined) return;
    const writer = await OggOpusWriter.open();
    try {
      uploader.add(writer.header());
      this.#flushedAtMs = this.#nowMs;
      for (let fromMs = startedAt - this.#zero.epoch, isLast = false; !isLast; fromMs += PAGE_MS) {
        await this.#untilSettled(fromMs);
        if (uploader.isFull) await this.#holding(uploader.flush());
        if (uploader.stopped.aborted) return;
        // One more frame flushes the encoder's delay.
        const framesLeft = Math.ceil(Math.max(0, (this.#endMs ?? Infinity) - fromMs) / FRAME_MS) + 1;
        const frames = Math.min(framesLeft, PAGE_MS / FRAME_MS);
        isLast = frames === framesLeft;
        uploader.add(writer.encode(...this.#mix(fromMs, frames * FRAME_MS), frames, isLast), isLast);
        this.#flushIfDue();
      }
    } finally {
      writer.close();
    }
    await uploader.flush();
  }

  #flushIfDue(): void {
    if (this.#nowMs - this.#flushedAtMs < PART_MS) return;
    this.#flushedAtMs = this.#nowMs;
    void this.uploader.flush();
  }

  /** Waits until the page that starts at `fromMs` can no longer change. Other work always gets a turn first. */
  async #untilSettled(fromMs: number): Promise<void> {
    const waitMs = fromMs + PAGE_MS + SETTLED_MS - this.#nowMs;
    await (waitMs > 0 && this.#endMs === undefined ? this.#sleep(waitMs) : yieldToOthers());
    while (this.#isOpenSilence(fromMs)) {
      this.#flushIfDue();
      await this.#sleep(PAGE_MS);
    }
  }

  /** Whether a clip could still be moved back to `fromMs`, since no audio has been fixed after it. */
  #isOpenSilence(fromMs: number): boolean {
    if (this.#endMs !== undefined) return false;
    const nowMs = this.#nowMs;
    const callerEnds = [...this.#callers.values()].map((track) => track.fixedUntilMs(nowMs));
    return fromMs >= Math.max(nowMs - OPEN_SILENCE_MS, this.#agent.endMs, ...callerEnds);
  }

  /** Waits for the backend, and meanwhile holds only the latest audio. */
  async #holding<Result>(waiting: Promise<Result>): Promise<Result> {
    const timer = setInterval(() => {
      for (const track of [this.#agent, ...this.#callers.values()])
        track.forgetBefore(Math.min(this.#nowMs, this.#endMs ?? Infinity) - HELD_MS);
    }, PAGE_MS).unref();
    try {
      return await waiting;
    } finally {
      clearInterval(timer);
    }
  }

  /** Ends early when the call does. */
  #sleep(ms: number): Promise<void> {
    return new Promise((resolve) => {
      const timer = setTimeout(resolve, ms).unref();
      this.#wake = () => {
        clearTimeout(timer);
        resolve();
      };
    });
  }

  #mix(fromMs: number, ms: number): [left: Int16Array, right: Int16Array] {
    const left = new Int16Array((ms * LISTENING_RATE) / 1000);
    const right = new Int16Array((ms * SPEAKING_RATE) / 1000);
    this.#mixedMs = fromMs + ms;
    let isFirst = true;
    for (const [identity, track] of this.#callers) {
      track.mixInto(left, fromMs, isFirst);
      isFirst = false;
      if (track.isEmpty) this.#callers.delete(identity);
    }
    this.#agent.mixInto(right, fromMs, true);
    return [left, right];
  }
}
