import { setMaxListeners } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { abortable, withTimeout } from '../../common/abort.js';
import { CallEntry, type CallEnd, type RecordWriter } from '../../common/call-records.js';
import type { Logger } from '../../common/log.js';
import type { CallAnalysis, CallEvent } from '../../protocol/calls.js';
import type { SessionBilling } from '../billing/session-billing.js';
import { LATE_USAGE_MS } from '../providers/types.js';
import type { ResolvedSession, WorkerServices } from '../session/config.js';
import { analyse } from './analysis.js';
import { keepsWords } from './call-observer.js';
import { Timeline } from './timeline.js';

/** How long an end waits for the call's usage and recording. After six seconds the backend takes it for cut off. */
const END_WAIT_MS = 4500;

/** A worker's call records: their writer, and the work on them that goes on after a call has given up its slot. */
export class Records {
  readonly #finishing = new Set<Promise<void>>();
  readonly #stopping = new AbortController();

  constructor(readonly writer: RecordWriter) {
    setMaxListeners(0, this.#stopping.signal);
  }

  /** `work` must not reject, and must end promptly once its signal aborts. */
  finish(work: (signal: AbortSignal) => Promise<void>): void {
    const finished = work(this.#stopping.signal).then(() => void this.#finishing.delete(finished));
    this.#finishing.add(finished);
  }

  /** Resolves once every call that has ended has its end and its analysis. */
  async drain(): Promise<void> {
    while (this.#finishing.size > 0) await Promise.all(this.#finishing);
  }

  /** Gives that work `ms` more, and then cuts it short. The writer has yet to be flushed. */
  async stop(ms: number): Promise<void> {
    const timer = setTimeout(() => this.#stopping.abort(), ms);
    await this.drain();
    clearTimeout(timer);
  }
}

/** What a call leaves for its record's last steps. */
interface Remains {
  /** Never rejects. */
  observersClosed: Promise<unknown>;
  /** Absent if no session was opened. */
  billing?: SessionBilling;
}

/** The record of a call in this worker: its timeline, then its end, then its analysis. */
export class LiveRecord {
  readonly entry: CallEntry;
  readonly #startedAt = new Date();
  #resolved?: ResolvedSession;
  /** By `seq`. Kept only for an analysis. */
  #events?: CallEvent[];

  constructor(
    id: string,
    private readonly services: WorkerServices & { records: Records },
    private readonly log: Logger,
  ) {
    this.entry = new CallEntry(services.records.writer, id);
  }

  /** The observer that builds the timeline. */
  follow(resolved: ResolvedSession): Timeline {
    this.#resolved = resolved;
    if (resolved.persona?.analysis && keepsWords(resolved)) this.#events = [];
    return new Timeline({
      keepsWords: keepsWords(resolved),
      isMeeting: resolved.isMeeting,
      rewritesTurns: this.services.configFile.hooks?.onUserTurn !== undefined,
      put: (event) => {
        if (this.#events) this.#events[event.seq] = event;
        this.entry.put(event);
      },
    });
  }

  /** Returns at once. The end is sent after the call's last usage and its recording, so that its webhook has both. */
  close(end: CallEnd, { observersClosed, billing }: Remains): void {
    if (!billing) return this.entry.end(end);
    const at = new Date();
    const metered = async (signal: AbortSignal) => {
      await billing.closed.wait(signal);
      await sleep(LATE_USAGE_MS, undefined, { signal });
      await billing.delivered(signal);
    };
    const waitFor = (stopping: AbortSignal, work?: Promise<unknown>) =>
      withTimeout(END_WAIT_MS, [stopping], (signal) =>
        abortable(signal, Promise.all([work, metered(signal)])),
      ).catch(() => undefined);

    this.services.records.finish(async (stopping) => {
      await waitFor(stopping, observersClosed);
      this.entry.end(end, at);
      const analysis = await this.#analyse(end, billing, stopping);
      if (!analysis) return;
      await waitFor(stopping);
      this.entry.addAnalysis(analysis);
    });
  }

  /** Undefined for a call that gets no analysis. */
  async #analyse(
    end: CallEnd,
    billing: SessionBilling,
    stopping: AbortSignal,
  ): Promise<CallAnalysis | undefined> {
    const { providerRegistry, records } = this.services;
    const events = this.#events?.filter(Boolean) ?? [];
    const hasCallerWords = events.some((event) => 'user' in event && event.user);
    if (!this.#resolved || !hasCallerWords || end.reason === 'billing' || !records.writer.isSupported) return;
    const { agentConfig, persona } = this.#resolved;
    // The session's own providers have closed.
    const ending = new AbortController();
    try {
      const { utility } = providerRegistry.choose(
        { allowed: agentConfig.providers.allowed },
        { signal: ending.signal, note: (message) => this.log.warn(message), observer: billing.observer },
      );
      const timeZone = agentConfig.timeZones.session ?? agentConfig.timeZones.persona ?? 'UTC';
      const started = this.#startedAt.toLocaleString('en-GB', {
        timeZone,
        dateStyle: 'full',
        timeStyle: 'short',
      });
      const request = { prompt: agentConfig.prompt, schema: persona?.analysis?.schema, events, started };
      return await analyse(utility, { ...request, endReason: end.reason }, stopping);
    } catch (error) {
      this.log.error({ err: error }, 'The analysis failed');
      return { error: 'The analysis failed on the server.' };
    } finally {
      ending.abort();
    }
  }
}
