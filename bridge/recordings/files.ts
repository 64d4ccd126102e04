import { randomBytes } from 'node:crypto';
import { setImmediate as yieldToOthers } from 'node:timers/promises';
import pLimit from 'p-limit';
import { withTimeout } from '../../common/abort.js';
import type { Database } from '../backend/tables.js';
import type { RecordingFile } from './schema.js';
import { storeFailure, type Content, type Stores } from './stores.js';

export const WRITE_MS = 300_000;
const DELETE_MS = 30_000;
const DELETE_AGAIN_MS = 60_000;
const DELETE_BATCH = 100;
const DELETES_AT_ONCE = 8;

/** The files that make up a recording, in order. */
export function keptFiles(db: Database, callId: string): Promise<RecordingFile[]> {
  return db
    .selectFrom('recording_files')
    .selectAll()
    .where('call_id', '=', callId)
    .where('state', '=', 'kept')
    .orderBy('start')
    .execute();
}

/** Makes a written file part of its recording, or else has it deleted. */
export async function settleFile(db: Database, name: string, isKept: boolean): Promise<void> {
  await db
    .updateTable('recording_files')
    .set(isKept ? { state: 'kept', delete_at: null } : { state: 'discarded', delete_at: Date.now() })
    .where('name', '=', name)
    .returning('name')
    .executeTakeFirstOrThrow();
}

/** Writes and deletes the files of recordings, with a row in the database for as long as each may exist. */
export class RecordingFiles {
  constructor(
    private readonly db: Database,
    private readonly stores: Stores,
  ) {}

  /** Returns the new file's name. Unless `settleFile` keeps it, it is deleted in time, even if this process dies. */
  async write(
    place: Pick<RecordingFile, 'call_id' | 'start' | 'bytes'>,
    extension: 'part' | 'ogg',
    content: Content,
    signal: AbortSignal,
  ): Promise<string> {
    const fail = (error: unknown) => Promise.reject(storeFailure(error));
    const store = await this.stores.current().catch(fail);
    const name = `${place.call_id}.${randomBytes(8).toString('hex')}.${extension}`;
    await this.db
      .insertInto('recording_files')
      .values({ ...place, name, store: store.id, state: 'writing', delete_at: Date.now() + 2 * WRITE_MS })
      .execute();
    await store.write(name, content, place.bytes, signal).catch(fail);
    return name;
  }

  /** Deletes the files that are due and within reach, of these calls or of all. One that fails is due again later. */
  async purge(signal = new AbortController().signal, callIds?: string[]): Promise<void> {
    const stores = await this.stores.reachable();
    if (stores.size === 0) return;
    let due = this.db
      .selectFrom('recording_files')
      .select(['name', 'store'])
      .where('delete_at', '<=', Date.now())
      .where('store', 'in', [...stores.keys()])
      .limit(DELETE_BATCH);
    if (callIds) due = due.where('call_id', 'in', callIds);

    while (!signal.aborted) {
      const files = await due.execute();
      if (files.length === 0) return;
      await yieldToOthers();
      const failures = new Map<string, unknown>();
      await pLimit(DELETES_AT_ONCE).map(files, async ({ name, store }) => {
        const remove = async (deadline: AbortSignal) => stores.get(store)?.delete(name, deadline);
        await withTimeout(DELETE_MS, [signal], remove).catch((error: unknown) => failures.set(name, error));
      });
      const deleted = files.map(({ name }) => name).filter((name) => !failures.has(name));
      if (deleted.length > 0)
        await this.db.deleteFrom('recording_files').where('name', 'in', deleted).execute();
      if (failures.size === 0) continue;
      signal.throwIfAborted();
      await this.db
        .updateTable('recording_files')
        .set({ delete_at: Date.now() + DELETE_AGAIN_MS })
        .where('name', 'in', [...failures.keys()])
        .execute();
      throw storeFailure([...failures.values()][0]);
    }
  }
}
