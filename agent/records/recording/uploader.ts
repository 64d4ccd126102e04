import pRetry from 'p-retry';
import { BackendRefusal } from '../../../common/backend-client.js';
import type { Logger } from '../../../common/log.js';
import type { BackendApi } from '../../../protocol/backend.js';
import { MAX_PART_BYTES } from '../../../protocol/routes/recordings.js';

/** About five minutes of audio. */
const MAX_WAITING_BYTES = 2 * 1024 * 1024;
const RETRIES = { retries: Infinity, minTimeout: 250, maxTimeout: 4000, randomize: true, unref: true };
/** Answers that no retry would change. */
const FINAL_STATUSES = [400, 404, 410, 413];
const ERASED = 410;

/** Sends a recording's pages to the backend in order, as parts. A part is retried unchanged until it is stored. */
export class Uploader {
  readonly #stopping = new AbortController();
  /** Aborts once nothing more will be sent. */
  readonly stopped = this.#stopping.signal;
  #pages: Buffer[] = [];
  /** How many of the pages `flush` has asked for. */
  #duePages = 0;
  #waitingBytes = 0;
  #offset = 0;
  #isComplete = false;
  #sending?: Promise<void>;

  constructor(
    private readonly backend: BackendApi,
    private readonly call: { id: string; account_id: string },
    private readonly log: Logger,
  ) {}

  get isFull(): boolean {
    return this.#waitingBytes >= MAX_WAITING_BYTES;
  }

  /** The record's `started_at`, which for a socket is the bridge's and so earlier than the worker's. Undefined once stopped. */
  async readStart(): Promise<number | undefined> {
    const reply = await this.#request(() => this.backend.call('getRecordingStart', this.call));
    return reply && Date.parse(reply.started_at);
  }

  add(page: Buffer, isLast = false): void {
    this.#pages.push(page);
    this.#waitingBytes += page.length;
    this.#isComplete = isLast;
  }

  /** Sends the pages added so far. Resolves once they are stored, or the uploader has stopped. */
  flush(): Promise<void> {
    this.#duePages = this.#pages.length;
    if (this.#duePages > 0 && !this.stopped.aborted) this.#sending ??= this.#sendAll();
    return this.#sending ?? Promise.resolve();
  }

  stop(): void {
    this.#stopping.abort();
    this.#pages = [];
  }

  async #sendAll(): Promise<void> {
    while (this.#duePages > 0 && !this.stopped.aborted) await this.#sendPart();
    this.#sending = undefined;
  }

  async #sendPart(): Promise<void> {
    let bytes = 0;
    const beyond = this.#pages.findIndex(({ length }) => (bytes += length) > MAX_PART_BYTES);
    const pages = this.#pages.splice(0, beyond < 0 ? this.#pages.length : beyond);
    this.#duePages -= pages.length;
    const audio = Buffer.concat(pages);
    const last = this.#isComplete && this.#pages.length === 0;
    const part = { ...this.call, offset: this.#offset, audio: audio.toString('base64'), last };
    await this.#request(() => this.backend.call('storeRecordingPart', part));
    this.#offset += audio.length;
    this.#waitingBytes -= audio.length;
  }

  /** Retries until there is a reply. Undefined if the uploader stops first, as it does at a final refusal. */
  async #request<Reply>(send: () => Promise<Reply>): Promise<Reply | undefined> {
    try {
      return await pRetry(send, {
        ...RETRIES,
        signal: this.stopped,
        shouldRetry: ({ error }) =>
          !(error instanceof BackendRefusal && FINAL_STATUSES.includes(error.status)),
        onFailedAttempt: ({ error, attemptNumber }) => {
          // A call's first audio may come just ahead of its record.
          if (attemptNumber === 4)
            this.log.warn({ reason: error.message }, 'The recording cannot be stored, and waits');
        },
      });
    } catch (error) {
      const isErased = error instanceof BackendRefusal && error.status === ERASED;
      if (!this.stopped.aborted && !isErased)
        this.log.warn(
          { reason: (error as Error).message },
          'The backend refused the recording, which ends here',
        );
      this.stop();
      return undefined;
    }
  }
}
