import type { Database, Tables } from '../backend/tables.js';
import { announce, type CallHooks } from './hooks.js';

/**
 * A worker sends a call's end after its usage, unless the backend has not taken that for some seconds. A younger
 * line that follows the end is the analysis's, which has an event of its own.
 */
const HELD_UP_MS = 3000;

/**
 * Adds a locked account's new lines to the cost of the calls that have a record. A record that is stored later starts
 * from their sum.
 */
export async function addToCalls(
  db: Database,
  hooks: CallHooks,
  account_id: string,
  lines: Tables['usage_lines'][],
): Promise<void> {
  const costs = new Map<string, number>();
  const heldUp = new Set<string>();
  for (const { session_id, nano_usd, timestamp } of lines) {
    costs.set(session_id, nano_usd + (costs.get(session_id) ?? 0));
    if (nano_usd > 0 && Date.now() - Date.parse(timestamp) > HELD_UP_MS) heldUp.add(session_id);
  }
  for (const [id, cost] of costs) {
    const call = await db
      .updateTable('calls')
      .set((row) => ({ nano_usd: row('nano_usd', '+', cost) }))
      .where((row) => row.and({ id, account_id }))
      .returning('end_reason')
      .executeTakeFirst();
    if (call?.end_reason && heldUp.has(id)) await announce(db, hooks, { type: 'ended', id, account_id });
  }
}
