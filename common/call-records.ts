import { LRUCache } from 'lru-cache';
import type { BackendApi } from '../protocol/backend.js';
import type { CallAnalysis, CallEndReason, CallEvent, CallStart, CallUpdate } from '../protocol/calls.js';
import { TokenBucket } from './ava/token-bucket.js';
import { BackendRefusal } from './backend-client.js';
import { Latch } from './latch.js';
import type { Logger } from './log.js';
import { clip } from './text.js';

/** How long a change that is not urgent waits for others, and a failed request for its retry. */
const BATCH_MS = 1000;
/** A request has this many changes at most, which keeps it within the route's limits on calls and on events. */
const MAX_BATCH_CHANGES = 200;
/** Half of the backend's limit on a body. */
const MAX_BATCH_BYTES = 1024 * 1024;
/** Past this, events are dropped. Starts, ends and analyses may fill as much again. */
const MAX_WAITING_BYTES = 16 * 1024 * 1024;
/** Statuses that say that the request itself is at fault, so that sending it again cannot help. */
const BAD_REQUEST = [400, 413, 422];
/** A backend without the route is asked again after this long, since it may have been upgraded. */
const UNSUPPORTED_MS = 10 * 60_000;
const UNSERVED_RATE = { burst: 100, perSecond: 0.1, description: 'one record in ten seconds' };
const MAX_TOKENS = 10_000;
const MAX_DETAIL_CHARS = 500;

/** Whose call it is. */
export type CallClient = Pick<
  CallStart,
  'account_id' | 'token_id' | 'persona_id' | 'user_id' | 'metadata' | 'client_source'
>;
type Connection = Pick<CallStart, 'protocol' | 'transport' | 'room'>;

export interface CallEnd {
  reason: CallEndReason;
  /** The account reads it, so it never holds an internal error's message. */
  detail?: string;
}

type Part = Pick<CallUpdate, 'end' | 'analysis'> & { event?: CallEvent };

interface Change extends Part {
  key: string;
  start: CallStart;
  bytes: number;
}

const bytesOf = (value: object) => Buffer.byteLength(JSON.stringify(value));

/**
 * Sends the changes to all of a process's call records to the backend: in order, in batches, and again after an
 * outage. No call waits for it, and an idle process sends nothing.
 */
export class RecordWriter {
  /** Oldest first. A newer version of an event takes the place of one that is still waiting. */
  readonly #waiting = new Map<string, Change>();
  readonly #empty = new Latch(true);
  readonly #unserved = new LRUCache<string, TokenBucket>({
    max: MAX_TOKENS,
    memoMethod: () => new TokenBucket(UNSERVED_RATE),
  });
  #waitingBytes = 0;
  #timer?: NodeJS.Timeout;
  #isSending = false;
  #isUrgent = false;
  #isReachable = true;
  #isDropping = false;
  #unsupportedUntil = 0;
  /** Once the backend has stored a record, a 404 comes from a proxy that has no bridge behind it. */
  #hasStored = false;

  constructor(
    private readonly backend: BackendApi,
    private readonly log: Logger,
  ) {}

  /** False while the backend is known to keep no records. */
  get isSupported(): boolean {
    return Date.now() >= this.#unsupportedUntil;
  }

  write(start: CallStart, part: Part, isUrgent = false): void {
    if (!this.isSupported) return;
    const key = `${start.id} ${part.event?.seq ?? Object.keys(part).join()}`;
    const bytes = bytesOf(part) + bytesOf(start);
    const total = this.#waitingBytes + bytes - (this.#waiting.get(key)?.bytes ?? 0);
    if (total > MAX_WAITING_BYTES * (part.event ? 1 : 2)) {
      if (!this.#isDropping)
        this.log.error('Call records are being lost: too much is waiting for the backend');
      this.#isDropping = true;
      return;
    }
    this.#waiting.set(key, { ...part, key, start, bytes });
    this.#waitingBytes = total;
    this.#empty.close();
    this.#isUrgent ||= isUrgent;
    this.#schedule();
  }

  /** Whether a token may have one more record of a call that was never served. A client may be refused in a loop. */
  admitUnserved(tokenId: string): boolean {
    return this.#unserved.memo(tokenId).take(1);
  }

  /** Sends what is waiting, and waits up to `ms` for the backend to take it. */
  async flush(ms: number): Promise<void> {
    if (this.#empty.isOpen) return;
    this.#isUrgent = true;
    this.#schedule();
    if (!(await this.#empty.within(ms)))
      this.log.error({ changes: this.#waiting.size }, 'Call records were lost: the backend is away');
  }

  #schedule(): void {
    if (this.#isSending) return;
    if (this.#isUrgent && this.#isReachable) void this.#sendWaiting();
    else this.#timer ??= setTimeout(() => void this.#sendWaiting(), BATCH_MS).unref();
  }

  async #sendWaiting(): Promise<void> {
    clearTimeout(this.#timer);
    this.#timer = undefined;
    this.#isSending = true;
    const batch = this.#nextBatch();
    this.#isUrgent = batch.length < this.#waiting.size;
    try {
      await this.#send(batch);
      this.#isReachable = true;
    } catch (error) {
      if (this.#isReachable)
        this.log.warn(
          { reason: (error as Error).message },
          'Call records cannot be stored; they wait in memory',
        );
      this.#isReachable = false;
    }
    this.#isSending = false;
    if (this.#waiting.size > 0) {
      this.#schedule();
      return;
    }
    this.#isDropping = this.#isUrgent = false;
    this.#empty.open();
  }

  #nextBatch(): Change[] {
    const batch: Change[] = [];
    let bytes = 0;
    for (const change of this.#waiting.values()) {
      bytes += change.bytes;
      if (batch.length === MAX_BATCH_CHANGES || (batch.length > 0 && bytes > MAX_BATCH_BYTES)) break;
      batch.push(change);
    }
    return batch;
  }

  /** A batch that is refused is sent in halves, until only the changes at fault are left out. Rejects in an outage. */
  async #send(batch: Change[]): Promise<void> {
    try {
      if (this.isSupported) {
        await this.backend.call('storeCalls', { updates: toUpdates(batch) });
        this.#hasStored = true;
      }
    } catch (error) {
      const status = error instanceof BackendRefusal ? error.status : 0;
      if (status === 404 && !this.#hasStored) {
        this.#unsupportedUntil = Date.now() + UNSUPPORTED_MS;
        this.log.info('The backend keeps no call records');
      } else if (!BAD_REQUEST.includes(status)) {
        throw error;
      } else if (batch.length === 1) {
        this.log.warn(
          { session: batch[0]?.start.id, status },
          "The backend refused a part of a call's record",
        );
      } else {
        const half = Math.ceil(batch.length / 2);
        await this.#send(batch.slice(0, half));
        return this.#send(batch.slice(half));
      }
    }
    for (const change of batch) {
      if (this.#waiting.get(change.key) !== change) continue;
      this.#waiting.delete(change.key);
      this.#waitingBytes -= change.bytes;
    }
  }
}

/** One update for each call. */
function toUpdates(changes: Change[]): CallUpdate[] {
  const updates = new Map<string, CallUpdate & { events: CallEvent[] }>();
  for (const { start, event, end, analysis } of changes) {
    const update = updates.get(start.id) ?? { ...start, events: [] };
    if (event) update.events.push(event);
    update.end ??= end;
    update.analysis ??= analysis;
    updates.set(start.id, update);
  }
  return [...updates.values()];
}

/** One call's record, in the process that writes to it. A call that is never identified leaves none. */
export class CallEntry {
  readonly #startedAt = new Date().toISOString();
  #start?: CallStart;
  #end?: CallUpdate['end'];
  #isOpen = false;

  constructor(
    private readonly writer: RecordWriter,
    private readonly id: string,
  ) {}

  get isOpen(): boolean {
    return this.#isOpen;
  }

  /** Says whose call it is, and may be called again as more is known. The call may have ended meanwhile. */
  identify(client: CallClient, connection: Connection): void {
    const isFirst = !this.#start;
    this.#start = { id: this.id, ...client, ...connection, started_at: this.#startedAt };
    if (isFirst) this.#writeEnd();
  }

  /** The call is being served. Its start is sent, unless another process has done that. */
  open({ isStored = false } = {}): void {
    if (!this.#start || this.#end) return;
    this.#isOpen = true;
    if (!isStored) this.writer.write(this.#start, {}, true);
  }

  put(event: CallEvent): void {
    if (this.#start) this.writer.write(this.#start, { event });
  }

  /** The first end counts. */
  end({ reason, detail }: CallEnd, at = new Date()): void {
    if (this.#end) return;
    this.#end = { at: at.toISOString(), reason, detail: detail && clip(detail, MAX_DETAIL_CHARS) };
    this.#writeEnd();
  }

  addAnalysis(analysis: CallAnalysis): void {
    if (this.#start) this.writer.write(this.#start, { analysis }, true);
  }

  #writeEnd(): void {
    if (!this.#start || !this.#end) return;
    if (this.#isOpen || this.writer.admitUnserved(this.#start.token_id))
      this.writer.write(this.#start, { end: this.#end }, true);
  }
}
