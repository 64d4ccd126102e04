import { BUCKETS_MS, MAX_ERROR_CHARS, type MetricRow } from '../protocol/metrics.js';
import { clip } from './text.js';

const LONGEST_MS = Math.max(...BUCKETS_MS);

/** With this many rows waiting, a tool call that needs another loses its name. A report takes only so many rows. */
const MAX_ROWS_FOR_NAMES = 500;

export type MetricEvent = Omit<MetricRow, 'bucket_ms' | 'count' | 'sum_ms'> & { ms?: number };

/** Counts a process's events, in latency buckets, until `take` returns and resets them. It does no I/O. */
export class Metrics {
  readonly #rows = new Map<string, MetricRow>();

  add(event: MetricEvent): void {
    const { error, ms, ...labels } = event;
    const { kind, stage, provider, executor, tool, outcome } = labels;
    const time = Math.round(Math.min(Math.max(ms ?? 0, 0), LONGEST_MS));
    const bucket_ms = ms === undefined ? undefined : BUCKETS_MS.find((bound) => time <= bound);
    const key = [kind, stage, provider, executor, tool, outcome, bucket_ms].join();
    if (tool && !this.#rows.has(key) && this.#rows.size >= MAX_ROWS_FOR_NAMES) {
      this.add({ ...event, tool: undefined });
      return;
    }
    const row = this.#rows.get(key) ?? { ...labels, bucket_ms, count: 0, sum_ms: 0 };
    row.count++;
    row.sum_ms += time;
    row.error = error && clip(error, MAX_ERROR_CHARS);
    this.#rows.set(key, row);
  }

  take(): MetricRow[] {
    const rows = [...this.#rows.values()];
    this.#rows.clear();
    return rows;
  }
}
