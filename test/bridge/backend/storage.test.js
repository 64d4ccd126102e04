import Sqlite from 'better-sqlite3';
import fc from 'fast-check';
import { execFileSync, fork } from 'node:child_process';
import { once } from 'node:events';
import { readdirSync } from 'node:fs';
import { connect, createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setImmediate as yieldToSockets } from 'node:timers/promises';
import { expect, onTestFinished, test } from 'vitest';
import { openBackend } from '../../../bridge/backend/backend.js';
import { StartError } from '../../../common/settings.js';
import { freePort } from '../../support/ava-process.js';
import {
  ids,
  KEYS,
  MIRA,
  onEachDatabase,
  routes,
  runSql,
  serveForTest,
  status,
  summary,
  turn,
  usageLine,
} from './fixture.js';

/** Processes that have all loaded before any of them opens the database. */
async function startProcesses(count, settings) {
  const children = Array.from({ length: count }, () => fork(new URL('serve.js', import.meta.url)));
  const exits = children.map((child) => once(child, 'exit'));
  onTestFinished(() => Promise.all(children.map((child, index) => (child.kill(), exits[index]))));
  const hear = (child, index) =>
    Promise.race([once(child, 'message'), exits[index].then(() => Promise.reject(new Error('It ended')))]);
  await Promise.all(children.map(hear));
  for (const child of children) child.send(settings);
  return (await Promise.all(children.map(hear))).map(([{ url, token }], index) => ({
    child: children[index],
    token,
    admin: routes(url, KEYS.AVA_ADMIN_KEY),
  }));
}

async function refusal(settings) {
  const error = await openBackend(settings).catch((error) => error);
  expect(error).toBeInstanceOf(StartError);
  expect(error.message).not.toContain('\n');
  return error.message;
}

onEachDatabase(() => {
  test('processes that start together share one database, and SIGKILL loses no acknowledged turn', async ({
    emptyStore,
  }) => {
    const settings = await emptyStore();
    const servers = await startProcesses(2, settings);
    expect(servers[0].token).toBe(servers[1].token);
    const { account_id } = (await servers[0].admin.admit({ token: servers[0].token })).grant;
    const { id } = await servers[1].admin.createPersona({ ...MIRA, account_id });

    const acknowledged = [];
    const sessions = [...servers, ...servers].map(async ({ admin }, session) => {
      for (let count = 0; ; count++) {
        await admin.storeTurn({ id, account_id, turn: turn(`${session}.${count}`) });
        if (acknowledged.push(`${session}.${count}`) === 60)
          for (const { child } of servers) child.kill('SIGKILL');
      }
    });
    const ends = await Promise.all(sessions.map(status));
    expect(ends, 'no session ends with an answer').toEqual([undefined, undefined, undefined, undefined]);

    const { turns } = await (await serveForTest(settings)).admin.exportHistory({ id: account_id });
    expect(acknowledged.length).toBeGreaterThanOrEqual(60);
    expect(ids(turns)).toEqual(expect.arrayContaining(acknowledged));
  });

  test('processes that are sent the same usage lines at once debit each once', async ({ site }) => {
    const servers = await startProcesses(2, site.settings);
    const { id } = await site.admin.createAccount({ name: 'Shared', balance_usd: 1 });
    const lines = Array.from({ length: 25 }, (_, index) => usageLine(`l${index}`, { account_id: id }));
    await Promise.all(
      lines.flatMap((line) => servers.map(({ admin }) => admin.recordUsage({ lines: [line] }))),
    );
    expect((await site.admin.listUsage({ id })).lines).toHaveLength(25);
    expect((await site.service.readWallet({ id })).balance_usd).toBe(0.999);
  });

  test('a migration that fails halfway leaves nothing behind', async ({ emptyStore }) => {
    const settings = await emptyStore();
    await runSql(settings, 'create table workers (id text)');
    expect(await refusal(settings)).toMatch(/"workers" already exists/);
    await runSql(settings, 'drop table workers');
    expect(await (await serveForTest(settings)).admin.listAccounts()).toEqual({ accounts: [] });
  });

  test('a database from a newer release is refused', async ({ emptyStore }) => {
    const settings = await emptyStore();
    await (await openBackend(settings)).stop();
    await runSql(settings, 'insert into migrations select max(version) + 1 from migrations');
    expect(await refusal(settings)).toMatch(/newer release/);
  });

  test('a failure of the database is a 500, after which the write can be repeated', async ({ site }) => {
    const { at } = await site.customer();
    const input = { ...at, turn: turn('t') };
    await runSql(site.settings, 'alter table turns rename to hidden');
    const answers = [
      await status(site.service.storeTurn(input)),
      await status(site.backend.admin.call('storeTurn', input)),
    ];
    await runSql(site.settings, 'alter table hidden rename to turns');
    expect(answers).toEqual([500, 500]);
    await site.service.storeTurn(input);
    expect((await site.service.loadMemory(at)).turns).toEqual([input.turn]);
  });
});

onEachDatabase(() => {
  /** Read by another process, since closing a file here would drop SQLite's locks on it. */
  const onDisk = ({ AVA_DATA_DIR }) =>
    execFileSync('cat', readdirSync(AVA_DATA_DIR), {
      cwd: AVA_DATA_DIR,
      encoding: 'latin1',
      maxBuffer: Infinity,
    });

  test('deleted text leaves the files, however it was mixed with what stays', async ({ emptyStore }) => {
    const settings = await emptyStore();
    const site = await serveForTest(settings);
    const customers = [];
    while (customers.length < 6)
      customers.push({ ...(await site.customer()), word: `secret${customers.length} ` });
    const lines = fc.tuple(fc.constantFrom(...customers), fc.oneof(fc.nat(10), fc.nat(60), fc.nat(600)));
    for (const [index, [{ at, word }, length]] of fc.sample(lines, { seed: 1, numRuns: 1000 }).entries()) {
      await yieldToSockets();
      await site.backend.admin.call('storeTurn', {
        ...at,
        turn: turn(`t${index}`, { user: word.repeat(length + 1) }),
      });
    }
    for (const { at, word } of customers) {
      await site.service.storeSummary({
        ...at,
        epoch: 0,
        summary: summary('s', { foundation: word }),
        covers: [],
        replaces: [],
      });
    }

    for (const [index, { id, at, word }] of customers.entries()) {
      expect(onDisk(settings).includes(word)).toBe(true);
      const { deleteHistory, deletePersona, deleteAccount } = site.admin;
      await [() => deleteHistory({ id }), () => deletePersona(at), () => deleteAccount({ id })][index % 3]();
      expect(onDisk(settings).includes(word), word).toBe(false);
    }
  });

  test('a deletion waits for another reader of the file without stopping other calls', async ({ site }) => {
    const { id, at } = await site.customer();
    await site.service.storeTurn({ ...at, turn: turn('t', { user: 'held by a reader' }) });
    const reader = new Sqlite(join(site.settings.AVA_DATA_DIR, 'ava.db'));
    reader.exec('begin; select * from turns');
    const deletion = site.admin.deleteHistory({ id });
    await expect.poll(async () => (await site.service.loadMemory(at)).epoch).toBe(1);
    reader.close();
    expect(await deletion).toEqual({ deleted_turns: 1 });
    expect(onDisk(site.settings).includes('held by a reader')).toBe(false);
  });
}, ['SQLite']);

test('an unreachable or misspelt DATABASE_URL is refused without its password', async () => {
  for (const address of [`127.0.0.1:${await freePort()}`, '127.0.0.1:port']) {
    const DATABASE_URL = `postgres://ava:hunter2@${address}/ava`;
    const message = await refusal({ ...KEYS, AVA_DATA_DIR: tmpdir(), DATABASE_URL });
    expect(message).toMatch(/DATABASE_URL cannot be opened: \w/);
    expect(message).not.toContain('hunter2');
  }
});

onEachDatabase(() => {
  test('a database that cannot hold all of Unicode is refused', async ({ emptyStore }) => {
    expect(await refusal(await emptyStore("encoding 'LATIN1' locale 'C' template template0"))).toMatch(
      /UTF8/,
    );
  });

  test('losing PostgreSQL, idle or in a transaction, is a 500 until it returns', async ({ site }) => {
    const target = new URL(site.settings.DATABASE_URL);
    const sockets = [];
    let down = false;
    const cut = () => {
      down = true;
      for (const socket of sockets.splice(0)) socket.destroy();
    };
    const relay = createServer((near) => {
      if (down) return near.destroy();
      const far = connect(Number(target.port || 5432), target.hostname);
      sockets.push(near, far);
      near.on('data', (bytes) => bytes.includes('fatal-turn') && cut());
      near
        .on('error', () => far.destroy())
        .pipe(far)
        .on('error', () => near.destroy())
        .pipe(near);
    });
    await once(relay.listen(0, '127.0.0.1'), 'listening');
    onTestFinished(() => void relay.close());
    const DATABASE_URL = Object.assign(new URL(target), { host: `127.0.0.1:${relay.address().port}` }).href;
    const { service, customer } = await serveForTest({ ...site.settings, DATABASE_URL });
    const { id, api, at } = await customer();
    const store = (turnId) => status(service.storeTurn({ ...at, turn: turn(turnId) }));

    await Promise.all([store('before'), store('before'), store('before')]);
    expect(await store('fatal-turn')).toBe(500);
    expect([await store('after'), await status(api.getAccount({ id }))]).toEqual([500, 500]);
    down = false;
    await expect.poll(() => store('after')).toBe(200);
    expect(ids((await service.loadMemory(at)).turns)).toEqual(['before', 'after']);
  });
}, ['PostgreSQL']);
