import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { roomTokenSeal } from '../../../bridge/backend/room-claims.js';
import { KEYS, onEachDatabase, outcome, runSql, serveForTest, status, TORCH } from './fixture.js';
import RELEASED from './sealed-by-schema-2.json' with { type: 'json' };

const http = 'http://127.0.0.1:9/';
const MAIL = { ...TORCH, id: 'mail', server: { http, headers: { 'X-Key': '{credential}' } } };
const WIKI = { ...TORCH, id: 'wiki', server: { mcp: http } };
const OLD = { old_secret: KEYS.AVA_SECRET };
const NOTHING = { plugins: 0, credentials: 0, webhooks: 0, rooms: 0, unreadable_plugins: [] };

/** A backend with plugins and a credential, and another on the same database under a new secret. */
async function changeSecret(emptyStore) {
  const settings = await emptyStore();
  const before = await serveForTest(settings);
  await before.backend.recordSecret();
  const { id } = await before.customer();
  for (const plugin of [MAIL, TORCH, WIKI]) {
    await before.admin.putPlugin(plugin);
    await before.admin.connectPlugin({
      id,
      plugin_id: plugin.id,
      credential: plugin === MAIL ? 'key' : undefined,
    });
  }
  const load = async (site) => (await site.service.loadPlugins({ id })).plugins;
  const queries = ['plugins order by id', 'connections order by plugin_id', 'secret_check'];
  const rows = () => Promise.all(queries.map((query) => runSql(settings, `select * from ${query}`)));
  const after = await serveForTest({ ...settings, AVA_SECRET: 'new' });
  return { settings, before, after, id, load, rows, working: await load(before) };
}

onEachDatabase(() => {
  test('a changed secret is named, overwrites nothing, and can be undone', async ({ emptyStore }) => {
    const { before, after, id, load, rows, working } = await changeSecret(emptyStore);
    const stored = await rows();
    expect(await after.backend.recordSecret()).toBe(false);
    expect(await after.admin.reviewSecret()).toEqual({ unreadable_plugins: ['mail', 'wiki'] });
    expect((await load(after)).map(({ unreadable }) => unreadable)).toEqual([true, undefined, true]);
    for (const write of [
      () => after.admin.putPlugin(MAIL),
      () => after.admin.putPlugin({ ...MAIL, server: undefined }),
      () => after.admin.putPlugin({ ...WIKI, id: 'another' }),
      () => after.admin.connectPlugin({ id, plugin_id: 'mail', credential: 'other' }),
    ])
      expect(await outcome(write())).toEqual({ status: 409, message: expect.stringContaining('AVA_SECRET') });
    for (const old_secret of ['wrong', 'new']) {
      const { message } = await outcome(after.admin.reencrypt({ old_secret }));
      expect(message).toMatch(/mail, wiki.*nothing was changed/);
    }
    expect([await rows(), await load(before)]).toEqual([stored, working]);
  });

  test('re-encrypting brings everything back once, and shuts the old secret out', async ({ emptyStore }) => {
    const { settings, before, after, id, load, rows, working } = await changeSecret(emptyStore);
    const sealed_token = await roomTokenSeal(KEYS.AVA_SECRET).encrypt('standup', 'the-token');
    const claim = { id: 'c', host_identity: 'ravi', config: { lang: 'hi' }, sealed_token };
    await before.service.claimRoom({ room: 'standup', account_id: id, claim });
    await before.service.renewRoomLease({ room: 'standup', claim_id: 'c', state: { muted: true } });
    const [, [{ credential }]] = await rows();

    const runs = await Promise.all([after.admin.reencrypt(OLD), after.admin.reencrypt(OLD)]);
    expect(runs.sort((a, b) => a.plugins - b.plugins)).toEqual([
      NOTHING,
      { ...NOTHING, plugins: 2, credentials: 1, rooms: 1 },
    ]);
    expect(await load(after)).toEqual(working);
    const moved = (await after.service.readRoomClaim({ room: 'standup' })).claim;
    expect(moved).toMatchObject({ host_identity: 'ravi', config: claim.config, state: { muted: true } });
    expect(await roomTokenSeal('new').decrypt('standup', moved.sealed_token)).toBe('the-token');

    expect(await status(before.admin.putPlugin(MAIL))).toBe(409);
    expect(await status(after.admin.putPlugin(MAIL))).toBe(200);
    const holds = (file) => readFileSync(join(settings.AVA_DATA_DIR, file)).includes(credential.slice(-20));
    expect(readdirSync(settings.AVA_DATA_DIR).filter(holds)).toEqual([]);
  });

  test('a re-encryption that fails at its end leaves every value as it was', async ({ emptyStore }) => {
    const { settings, after, rows } = await changeSecret(emptyStore);
    const stored = await rows();
    await runSql(settings, 'alter table secret_check rename to hidden');
    expect(await status(after.admin.reencrypt(OLD))).toBe(500);
    await runSql(settings, 'alter table hidden rename to secret_check');
    expect(await rows()).toEqual(stored);
  });

  test('with the old secret lost, discarding keeps the connections and lets plugins be added again', async ({
    emptyStore,
  }) => {
    const { after, load } = await changeSecret(emptyStore);
    expect(await after.admin.discardUnreadable()).toEqual({ plugins: ['mail', 'wiki'], webhooks: [] });
    expect(await after.admin.reviewSecret()).toEqual({ unreadable_plugins: [] });
    for (const plugin of [MAIL, WIKI]) await after.admin.putPlugin(plugin);
    expect(await load(after)).toMatchObject([
      { authenticated: false },
      { id: 'torch' },
      { server: WIKI.server },
    ]);
  });

  test('with nothing sealed, only a bridge moves the database to another secret', async ({ emptyStore }) => {
    const settings = await emptyStore();
    expect(await (await serveForTest(settings)).backend.recordSecret()).toBe(false);
    const other = await serveForTest({ ...settings, AVA_SECRET: 'new' });
    expect(await status(other.admin.putPlugin(WIKI))).toBe(409);
    expect([await other.backend.recordSecret(), await other.backend.recordSecret()]).toEqual([true, false]);
    expect(await status(other.admin.putPlugin(WIKI))).toBe(200);
  });

  test.for([
    ['the same secret', RELEASED.secret],
    ['a new secret', 'new'],
  ])(
    'plugins that schema 2 sealed open under %s, and the one with a key is private',
    async ([, AVA_SECRET], { emptyStore }) => {
      const settings = await emptyStore();
      await serveForTest(settings);
      for (const [table, rows] of Object.entries(RELEASED.rows)) {
        for (const row of rows) {
          const values = Object.values(row).map((value) => (value === null ? 'null' : `'${value}'`));
          await runSql(
            settings,
            `insert into ${table} (${Object.keys(row).join()}) values (${values.join()})`,
          );
        }
      }
      const site = await serveForTest({ ...settings, AVA_SECRET });
      if (AVA_SECRET === 'new') await site.admin.reencrypt({ old_secret: RELEASED.secret });
      expect((await site.service.loadPlugins(RELEASED.rows.accounts[0])).plugins).toMatchObject([
        { id: 'clinic', server: { headers: { 'X-Key': 'clinic-key' } } },
        { id: 'mail', server: { headers: { 'X-Key': 'own-key' } } },
      ]);
      const { id, api } = await site.customer();
      expect((await api.listAccountPlugins({ id })).plugins).toMatchObject([{ id: 'mail' }]);
    },
  );
});
