import { key, required } from '../backend/columns.js';
import type { Database } from '../backend/tables.js';

export interface RecordingTables {
  /** Whoever adds to a recording, replaces its files or removes it locks its account first. */
  recordings: {
    call_id: string;
    account_id: string;
    bytes: number;
    /** When its latest part came. */
    stored_at: number;
    /** When its files are to be joined into one. Null once they have been. */
    join_at: number | null;
  };
  /** A row is added before its file is written and deleted after its file is, so no file is ever unaccounted for. */
  recording_files: {
    name: string;
    call_id: string;
    /** A `Store`'s id. */
    store: string;
    /** Its place in the recording, in bytes. */
    start: number;
    bytes: number;
    /** The `kept` files make up the recording. */
    state: 'writing' | 'kept' | 'discarded';
    /** Null while it is `kept`. For one that is `writing`, a time by which the write must be over. */
    delete_at: number | null;
  };
}
export type RecordingFile = RecordingTables['recording_files'];

export async function addRecordings({ schema }: Database): Promise<void> {
  const steps = [
    schema
      .createTable('recordings')
      .addColumn('call_id', 'text', key)
      .addColumn('account_id', 'text', required)
      .addColumn('bytes', 'bigint', required)
      .addColumn('stored_at', 'bigint', required)
      .addColumn('join_at', 'bigint'),
    schema.createIndex('recordings_oldest').on('recordings').column('stored_at'),
    schema
      .createIndex('recordings_to_join')
      .on('recordings')
      .column('join_at')
      .where('join_at', 'is not', null),
    schema
      .createTable('recording_files')
      .addColumn('name', 'text', key)
      .addColumn('call_id', 'text', required)
      .addColumn('store', 'text', required)
      .addColumn('start', 'bigint', required)
      .addColumn('bytes', 'bigint', required)
      .addColumn('state', 'text', required)
      .addColumn('delete_at', 'bigint'),
    schema.createIndex('recording_files_of_call').on('recording_files').column('call_id'),
    schema
      .createIndex('recording_files_to_delete')
      .on('recording_files')
      .column('delete_at')
      .where('delete_at', 'is not', null),
  ];
  for (const step of steps) await step.execute();
}
