import { setTimeout as sleep } from 'node:timers/promises';
import type { Logger } from '../../common/log.js';

/**
 * Background work of a backend that a bridge hosts. It runs until the signal aborts, and the database stays open
 * until it has returned. Other processes may be running the same job on the same database.
 */
export type Job = (signal: AbortSignal, log: Logger) => Promise<void>;

/** A job that runs `work` at once, and again `pauseMs` after each run. Of failures in a row, it logs the first. */
export function repeating(name: string, pauseMs: number, work: Job): Job {
  return async (signal, log) => {
    let isFailing = false;
    while (!signal.aborted) {
      try {
        await work(signal, log);
        isFailing = false;
      } catch (error) {
        if (!isFailing) log.warn({ err: error, job: name }, 'A background job failed, and will run again');
        isFailing = true;
      }
      await sleep(pauseMs, undefined, { signal, ref: false }).catch(() => undefined);
    }
  };
}

export class Jobs {
  readonly #stopping = new AbortController();
  #running?: Promise<unknown>;

  constructor(private readonly jobs: Job[]) {}

  start(log: Logger): void {
    const logFailure = (error: unknown) => log.error({ err: error }, 'A background job has stopped');
    this.#running ??= Promise.all(this.jobs.map((job) => job(this.#stopping.signal, log).catch(logFailure)));
  }

  async stop(): Promise<void> {
    this.#stopping.abort();
    await this.#running;
  }
}
