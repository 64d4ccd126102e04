import { setImmediate as yieldToOthers } from 'node:timers/promises';
import { withTimeout } from '../../common/abort.js';
import type { Download, ParsedInput, RouteReply } from '../../protocol/backend.js';
import { repeating, type Job } from '../backend/jobs.js';
import type { Database } from '../backend/tables.js';
import { DAY_MS } from '../backend/usage.js';
import type { Calls } from '../calls/calls.js';
import { isDeleted } from '../calls/erasure.js';
import { findCall, setHasRecording } from '../calls/records.js';
import type { CallRow } from '../calls/schema.js';
import { HttpError, notFound } from '../http.js';
import { download, readFiles, sizeOf } from './download.js';
import { keptFiles, RecordingFiles, settleFile, WRITE_MS } from './files.js';
import type { Stores } from './stores.js';

const UPKEEP_MS = 5000;
const EXPIRY_MS = 600_000;
const EXPIRY_BATCH = 100;
const PART_WRITE_MS = 30_000;
/** A recording that gets no part for this long has lost its worker, and is joined as it is. */
const ABANDONED_MS = 60_000;
/** Parts outlive their joining by this long, for the downloads that are reading them. */
const READERS_MS = 300_000;
/** How long a deletion waits for its files to go before it leaves them to the background job. */
const PROMPT_DELETE_MS = 2000;
/** After such a wait has failed, deletions do not wait for this long. An erasure may have hundreds of batches. */
const PROMPT_COOLDOWN_MS = 10_000;

type Part = ParsedInput<'storeRecordingPart'>;

const gone = () => new HttpError(410, 'The call or its recording has been deleted or erased.');

/** Throws an `HttpError` unless the call may have a recording. */
async function recordableCall(db: Database, id: string, accountId: string): Promise<CallRow> {
  const call = await findCall(db, id, accountId);
  if (call?.erased) throw gone();
  if (call) return call;
  const account = await db.selectFrom('accounts').select('id').where('id', '=', accountId).executeTakeFirst();
  if (!account || (await isDeleted(db, accountId, id))) throw gone();
  throw new HttpError(409, 'The call has no record yet.');
}

/** Whether the part is the next one, rather than a repeat. Throws an `HttpError` if it cannot be kept. */
async function isNext(db: Database, { id, account_id, offset }: Part): Promise<boolean> {
  const stored = await db
    .selectFrom('recordings')
    .select('bytes')
    .where('call_id', '=', id)
    .executeTakeFirst();
  if (!stored && offset > 0) throw gone();
  await recordableCall(db, id, account_id);
  const bytes = stored?.bytes ?? 0;
  if (offset > bytes) throw new HttpError(400, `offset: the recording has ${bytes} bytes`);
  return offset === bytes;
}

/** Removes recordings, and makes their files due. One that is being written is left to its writer. */
async function remove(db: Database, ids: string[]): Promise<boolean> {
  await db.deleteFrom('recordings').where('call_id', 'in', ids).execute();
  const { numUpdatedRows } = await db
    .updateTable('recording_files')
    .set({ state: 'discarded', delete_at: Date.now() })
    .where('call_id', 'in', ids)
    .where('state', '<>', 'writing')
    .executeTakeFirstOrThrow();
  return numUpdatedRows > 0n;
}

/** A request that the bridge's stop cuts short is no failure. */
const untilStopped =
  (work: Job): Job =>
  (signal, log) =>
    work(signal, log).catch((error: unknown) => {
      if (!signal.aborted) throw error;
    });

/** Calls' audio. A recording is a file for each part while its call goes on, and one file afterwards. */
export class Recordings {
  readonly jobs: Job[] = [
    repeating(
      'joining recordings',
      UPKEEP_MS,
      untilStopped((signal) => this.join(signal)),
    ),
    repeating(
      'deleting recordings',
      UPKEEP_MS,
      untilStopped((signal) => this.files.purge(signal)),
    ),
    repeating('recording retention', EXPIRY_MS, (signal) => this.expire(signal)),
  ];
  readonly files: RecordingFiles;
  #cooldownEndsAt = 0;

  constructor(
    private readonly db: Database,
    private readonly calls: Calls,
    private readonly stores: Stores,
    private readonly retentionDays?: number,
  ) {
    this.files = new RecordingFiles(db, stores);
    calls.hooks.removed.push(async (db, ids) =>
      (await remove(db, ids)) ? () => this.#purgeNow(ids) : undefined,
    );
  }

  async startOf({
    id,
    account_id,
  }: ParsedInput<'getRecordingStart'>): Promise<RouteReply<'getRecordingStart'>> {
    const { started_at } = await recordableCall(this.db, id, account_id);
    return { started_at: new Date(started_at).toISOString() };
  }

  async append(part: Part): Promise<void> {
    if (!(await isNext(this.db, part))) return;
    const { id: call_id, account_id, offset: start } = part;
    const audio = Buffer.from(part.audio, 'base64');
    const place = { call_id, start, bytes: audio.length };
    const name = await this.files.write(place, 'part', audio, AbortSignal.timeout(PART_WRITE_MS));
    try {
      await this.calls.transact([account_id], async ({ db }) => {
        const isKept = await isNext(db, part);
        await settleFile(db, name, isKept);
        if (!isKept) return;
        const stored_at = Date.now();
        const state = {
          bytes: start + audio.length,
          stored_at,
          join_at: stored_at + (part.last ? 0 : ABANDONED_MS),
        };
        await db
          .insertInto('recordings')
          .values({ call_id, account_id, ...state })
          .onConflict((conflict) => conflict.column('call_id').doUpdateSet(state))
          .execute();
        if (start === 0) await setHasRecording(db, call_id, true);
      });
    } catch (error) {
      // The call was deleted during the write. After any other error, the commit may have happened.
      if (error instanceof HttpError) {
        await settleFile(this.db, name, false);
        await this.#purgeNow([call_id]);
      }
      throw error;
    }
  }

  /** With an account, only of a call of that account. */
  async download({ id, range }: ParsedInput<'getRecording'>, accountId?: string): Promise<Download> {
    const files = (await findCall(this.db, id, accountId)) ? await keptFiles(this.db, id) : [];
    if (files.length === 0) throw notFound('recording');
    return download(await this.stores.reachable(), files, range);
  }

  /** Joins the recordings that are due. Each is claimed first, and is due again if this process fails or dies. */
  async join(signal = new AbortController().signal): Promise<void> {
    const next = this.db
      .selectFrom('recordings')
      .selectAll()
      .where('join_at', '<=', Date.now())
      .orderBy('join_at')
      .limit(1);
    for (let due; !signal.aborted && (due = await next.executeTakeFirst());) {
      await yieldToOthers();
      const claimed = await this.db
        .updateTable('recordings')
        .set({ join_at: Date.now() + WRITE_MS })
        .where('call_id', '=', due.call_id)
        .where('join_at', '=', due.join_at)
        .returning('call_id')
        .executeTakeFirst();
      if (claimed) await this.#joinOne(due.call_id, due.account_id, signal);
    }
  }

  /** Removes the recordings that are past their retention. Their records stay. */
  async expire(signal?: AbortSignal): Promise<void> {
    if (!this.retentionDays) return;
    const next = this.db
      .selectFrom('recordings')
      .select(['call_id', 'account_id'])
      .where('stored_at', '<', Date.now() - this.retentionDays * DAY_MS)
      .limit(EXPIRY_BATCH);
    while (!signal?.aborted) {
      const expired = await next.execute();
      if (expired.length === 0) return;
      await yieldToOthers();
      const ids = expired.map(({ call_id }) => call_id);
      const accounts = expired.map(({ account_id }) => account_id);
      await this.calls.transact(accounts, async ({ db }) => {
        await remove(db, ids);
        for (const id of ids) await setHasRecording(db, id, false);
      });
    }
  }

  async #joinOne(call_id: string, account_id: string, signal: AbortSignal): Promise<void> {
    const parts = await keptFiles(this.db, call_id);
    if (parts.length === 0) return;
    const bytes = sizeOf(parts);
    const content = readFiles(await this.stores.reachable(), parts);
    const name = await withTimeout(WRITE_MS, [signal], (deadline) =>
      this.files.write({ call_id, start: 0, bytes }, 'ogg', content, deadline),
    );

    await this.calls.transact([account_id], async ({ db }) => {
      // Any other joining, and any removal, has discarded the first part.
      const isKept = (await keptFiles(db, call_id))[0]?.name === parts[0]?.name;
      if (isKept) {
        await db
          .updateTable('recording_files')
          .set({ state: 'discarded', delete_at: Date.now() + READERS_MS })
          .where('call_id', '=', call_id)
          .where('state', '=', 'kept')
          .where('start', '<', bytes)
          .execute();
        // A part that came meanwhile has set a time for joining again.
        await db
          .updateTable('recordings')
          .set({ join_at: null })
          .where((row) => row.and({ call_id, bytes }))
          .execute();
      }
      await settleFile(db, name, isKept);
    });
  }

  /** Never fails: the background job deletes whatever is left, and logs why it cannot. */
  async #purgeNow(ids: string[]): Promise<void> {
    if (Date.now() < this.#cooldownEndsAt) return;
    const deadline = AbortSignal.timeout(PROMPT_DELETE_MS);
    const isDone = await this.files.purge(deadline, ids).then(
      () => !deadline.aborted,
      () => false,
    );
    if (!isDone) this.#cooldownEndsAt = Date.now() + PROMPT_COOLDOWN_MS;
  }
}
