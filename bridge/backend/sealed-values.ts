import { z } from 'zod';
import type { RouteReply } from '../../protocol/backend.js';
import { REENCRYPT_ADVICE, unreadablePlugins } from '../../protocol/routes/secret.js';
import { HttpError } from '../http.js';
import { discardWebhooks, reencryptWebhooks, unreadableWebhooks } from '../webhooks/endpoint.js';
import { credentialOwner, credentialSeal, serverSeal } from './plugin-server.js';
import { reencryptClaims } from './room-claims.js';
import { Seal } from './seal.js';
import type { Database } from './tables.js';

const CHECK = 'current';

/** Blocks other transactions that seal a plugin's server, a credential or a webhook, until this one ends. */
export async function lockSealedValues(db: Database): Promise<void> {
  // Any row that is always there will do.
  await db.updateTable('migrations').set({ version: 1 }).where('version', '=', 1).execute();
}

/** Checks that `AVA_SECRET` decrypts the stored values, and re-encrypts them from an older secret. */
export class SealedValues {
  readonly #check: Seal<string>;
  /** Caches whether each plugin's server can be decrypted, since health checks ask every few seconds. */
  #readable = new Map<string, { server: string | null; opens: boolean }>();
  #hasWebhookTable = false;

  constructor(
    private readonly db: Database,
    private readonly secret: string,
  ) {
    this.#check = new Seal(secret, 'secret check', z.string());
  }

  /** The ids of the plugins, and then of the webhooks, that were sealed under another secret. */
  async unreadable(db = this.db): Promise<string[]> {
    // `ava doctor` also asks this of a database that has not been migrated.
    this.#hasWebhookTable ||= (await db.introspection.getTables()).some(({ name }) => name === 'webhooks');
    const webhooks = this.#hasWebhookTable ? await unreadableWebhooks(db, this.secret) : [];
    return [...(await this.#unreadablePlugins(db)), ...webhooks];
  }

  /** The ids of the plugins whose server was sealed under another secret. Their credentials were too. */
  async #unreadablePlugins(db: Database): Promise<string[]> {
    const servers = serverSeal(this.secret);
    const rows = await db
      .selectFrom('plugins')
      .select(['id', 'server'])
      .where('server', 'is not', null)
      .execute();
    const results = await Promise.all(
      rows.map(async ({ id, server }) => {
        const known = this.#readable.get(id);
        const opens = known?.server === server ? known.opens : Boolean(await servers.decrypt(id, server));
        return [id, { server, opens }] as const;
      }),
    );
    this.#readable = new Map(results);
    return results.flatMap(([id, { opens }]) => (opens ? [] : [id])).sort();
  }

  /** Refuses to let a write leave the database under two secrets. To be called under `lockSealedValues`. */
  async requireCurrent(db: Database): Promise<void> {
    const ids = await this.unreadable(db);
    if (ids.length > 0) throw new HttpError(409, `${unreadablePlugins(ids)} ${REENCRYPT_ADVICE}`);
    if (await this.#hasChanged(db))
      throw new HttpError(
        409,
        'AVA_SECRET is not the one that a bridge last started with. Use that one, or restart the bridges with this one.',
      );
  }

  /**
   * Records `AVA_SECRET` as current, unless a stored value needs another. Returns whether it replaced an earlier one.
   */
  recordSecret(): Promise<boolean> {
    return this.#change(async (db) => {
      const hasChanged = await this.#hasChanged(db);
      return (await this.#recordIfAllOpen(db)).length === 0 && hasChanged;
    });
  }

  /** Leaves alone whatever the old secret does not open, so a second run changes nothing. */
  reencrypt(oldSecret: string): Promise<RouteReply<'reencrypt'>> {
    const [from, to] = [serverSeal(oldSecret), serverSeal(this.secret)];
    const [fromCredential, toCredential] = [credentialSeal(oldSecret), credentialSeal(this.secret)];
    return this.#change(async (db) => {
      const moved = { plugins: 0, credentials: 0, webhooks: 0, rooms: 0 };
      for (const id of await this.#unreadablePlugins(db)) {
        const row = await db.selectFrom('plugins').select('server').where('id', '=', id).executeTakeFirst();
        const server = await from.decrypt(id, row?.server ?? null);
        if (!server) continue;
        await db
          .updateTable('plugins')
          .set({ server: await to.encrypt(id, server) })
          .where('id', '=', id)
          .execute();
        moved.plugins++;

        const connections = await db
          .selectFrom('connections')
          .select(['account_id', 'credential'])
          .where('plugin_id', '=', id)
          .execute();
        for (const { account_id, credential: sealed } of connections) {
          const owner = credentialOwner(account_id, id, server);
          const credential = await fromCredential.decrypt(owner, sealed);
          if (!credential) continue;
          await db
            .updateTable('connections')
            .set({ credential: await toCredential.encrypt(owner, credential) })
            .where('plugin_id', '=', id)
            .where('account_id', '=', account_id)
            .execute();
          moved.credentials++;
        }
      }
      if (oldSecret !== this.secret) {
        moved.webhooks = await reencryptWebhooks(db, oldSecret, this.secret);
        moved.rooms = await reencryptClaims(db, oldSecret, this.secret);
      }
      const unreadable_plugins = await this.#recordIfAllOpen(db);
      if (unreadable_plugins.length > 0 && moved.plugins + moved.webhooks === 0) {
        const cause =
          oldSecret === this.secret
            ? 'That is the current secret, not the old one'
            : 'That secret opens none of them';
        throw new HttpError(
          400,
          `${unreadablePlugins(unreadable_plugins)} ${cause}, so nothing was changed.`,
        );
      }
      return { ...moved, unreadable_plugins };
    });
  }

  /** Erases the servers and credentials that do not open. Their plugins and connections stay, but webhooks go. */
  discard(): Promise<RouteReply<'discardUnreadable'>> {
    return this.#change(async (db) => {
      const plugins = await this.#unreadablePlugins(db);
      for (const id of plugins) {
        await db.updateTable('plugins').set({ server: null }).where('id', '=', id).execute();
        await db.updateTable('connections').set({ credential: null }).where('plugin_id', '=', id).execute();
      }
      const webhooks = await discardWebhooks(db, this.secret);
      await this.#recordIfAllOpen(db);
      return { plugins, webhooks };
    });
  }

  #change<Result>(change: (db: Database) => Promise<Result>): Promise<Result> {
    return this.db.transaction().execute(async (db) => {
      await lockSealedValues(db);
      return change(db);
    });
  }

  async #hasChanged(db: Database): Promise<boolean> {
    const row = await db.selectFrom('secret_check').select('sealed').executeTakeFirst();
    return row !== undefined && !(await this.#check.decrypt(CHECK, row.sealed));
  }

  /** Records the secret if it decrypts every plugin and webhook. Returns the ids of those that it does not. */
  async #recordIfAllOpen(db: Database): Promise<string[]> {
    const ids = await this.unreadable(db);
    if (ids.length > 0) return ids;
    await db.deleteFrom('secret_check').execute();
    await db
      .insertInto('secret_check')
      .values({ sealed: await this.#check.encrypt(CHECK, CHECK) })
      .execute();
    return [];
  }
}
