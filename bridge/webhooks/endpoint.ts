import { z } from 'zod';
import { Seal } from '../backend/seal.js';
import type { Database } from '../backend/tables.js';

/** What is sealed of a webhook. A URL may hold a secret too, in its path, its query or its password. */
const endpoint = z.object({ url: z.string(), secret: z.string() });
export type Endpoint = z.output<typeof endpoint>;

/** The owner of a sealed endpoint is its webhook's id. */
export const endpointSeal = (secret: string) => new Seal(secret, 'webhook endpoint', endpoint);

const allEndpoints = (db: Database) => db.selectFrom('webhooks').select(['id', 'endpoint']);

/**
 * The ids of the webhooks that were sealed under another secret. One stands for all, since none is created while
 * another is unreadable and all are re-encrypted together.
 */
export async function unreadableWebhooks(db: Database, secret: string): Promise<string[]> {
  const sample = await allEndpoints(db).limit(1).executeTakeFirst();
  if (!sample || (await endpointSeal(secret).decrypt(sample.id, sample.endpoint))) return [];
  return (await db.selectFrom('webhooks').select('id').execute()).map(({ id }) => id).sort();
}

/** Re-encrypts the endpoints that the old secret opens. Returns how many there were. */
export async function reencryptWebhooks(db: Database, oldSecret: string, secret: string): Promise<number> {
  let moved = 0;
  for (const { id, endpoint } of await allEndpoints(db).execute()) {
    const opened = await endpointSeal(oldSecret).decrypt(id, endpoint);
    if (!opened) continue;
    await db
      .updateTable('webhooks')
      .set({ endpoint: await endpointSeal(secret).encrypt(id, opened) })
      .where('id', '=', id)
      .execute();
    moved++;
  }
  return moved;
}

/** Deletes the webhooks that the secret does not open, since nothing could be sent for them. Returns their ids. */
export async function discardWebhooks(db: Database, secret: string): Promise<string[]> {
  const discarded = [];
  for (const { id, endpoint } of await allEndpoints(db).execute()) {
    if (await endpointSeal(secret).decrypt(id, endpoint)) continue;
    await db.deleteFrom('webhooks').where('id', '=', id).execute();
    discarded.push(id);
  }
  return discarded.sort();
}
