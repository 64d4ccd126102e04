import Sqlite from 'better-sqlite3';
import express from 'express';
import { once } from 'node:events';
import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { pino } from 'pino';
import { afterAll, afterEach, beforeEach, describe, onTestFinished, vi } from 'vitest';
import { openBackend } from '../../../bridge/backend/backend.js';
import { backendRouter } from '../../../bridge/backend/router.js';
import { errorHandler } from '../../../bridge/http.js';
import { BackendClient } from '../../../common/backend-client.js';
import { createDatabase, query, requirePostgres, startPostgres } from '../../support/postgres.js';

export const KEYS = { AVA_ADMIN_KEY: 'admin-key', AVA_SERVICE_KEY: 'service-key', AVA_SECRET: 'secret' };
export const MIRA = { name: 'Mira', system_prompt: 'Be brief.' };
export const TORCH = { id: 'torch', title: 'Torch', description: 'A light.', tools: [{ name: 'shine' }] };

const timestamp = '2026-01-02T03:04:05.000Z';
export const turn = (id, fields) => ({
  id,
  session_id: 's',
  user: 'Hi',
  assistant: 'Hello',
  timestamp,
  ...fields,
});
export const summary = (id, fields) => ({
  id,
  summary: 'They met.',
  foundation: '',
  turn_count: 1,
  timestamp,
  ...fields,
});
export const usageLine = (id, fields) => ({
  id,
  session_id: 's',
  kind: 'tts_characters',
  provider: 'acme',
  model: 'one',
  quantity: 1,
  timestamp,
  ...fields,
});
/** An update for `storeCalls`. */
export const callUpdate = (id, account_id, fields) => ({
  id,
  account_id,
  token_id: 'tok',
  protocol: 'ava',
  transport: 'socket',
  client_source: 'web',
  started_at: timestamp,
  ...fields,
});
export const ids = (rows) => rows.map(({ id }) => id);

/** Every route as a function that calls it over HTTP with this key. */
export function routes(url, key) {
  const client = new BackendClient(url, key);
  return new Proxy(
    {},
    {
      get:
        (_, name) =>
        (input = {}) =>
          client.call(name, input),
    },
  );
}

/** The status and message of a call that fails, or else a status of 200. */
export const outcome = (call) =>
  call.then(
    () => ({ status: 200 }),
    ({ status, message }) => ({ status, message }),
  );
export const status = async (call) => (await outcome(call)).status;

export function passSeconds(seconds) {
  vi.setSystemTime(Date.now() + seconds * 1000);
}

async function serve(settings) {
  const backend = await openBackend(settings);
  const app = express().use(backendRouter(backend), errorHandler(pino({ level: 'silent' })));
  const server = app.listen(0, '127.0.0.1');
  await once(server, 'listening');
  const url = `http://127.0.0.1:${server.address().port}`;
  const admin = routes(url, KEYS.AVA_ADMIN_KEY);
  return {
    url,
    backend,
    admin,
    service: routes(url, KEYS.AVA_SERVICE_KEY),
    as: (key) => routes(url, key),
    /** A new account with one persona. `at` is how the service routes name that persona. */
    async customer() {
      const { id, token } = await admin.createAccount({ name: 'Test' });
      const api = routes(url, token);
      const persona_id = (await api.createPersona(MIRA)).id;
      return { id, token, api, persona_id, at: { id: persona_id, account_id: id } };
    },
    async stop() {
      server.close();
      server.closeAllConnections();
      await backend.stop();
    },
  };
}

/** Serves a backend until the test ends. */
export async function serveForTest(settings) {
  const served = await serve(settings);
  onTestFinished(served.stop);
  return served;
}

export async function runSql({ DATABASE_URL, AVA_DATA_DIR }, text) {
  if (DATABASE_URL) return query(DATABASE_URL, text);
  const file = new Sqlite(join(AVA_DATA_DIR, 'ava.db'));
  try {
    const statement = file.prepare(text);
    return statement.reader ? statement.all() : statement.run();
  } finally {
    file.close();
  }
}

/**
 * Declares the same tests once for each database. Their context has `site`, a backend that they share, with its
 * `settings`, and `emptyStore()`, which gives the settings of a database that nothing has opened.
 */
export function onEachDatabase(declare, names = ['SQLite', 'PostgreSQL']) {
  describe.each(names)('on %s', (name) => {
    const stops = [];
    let postgres;
    let site;

    async function emptyStore(options) {
      const AVA_DATA_DIR = await mkdtemp(join(tmpdir(), 'ava-backend-'));
      const database = postgres && (await createDatabase(postgres.url, options));
      stops.push(() => Promise.all([database?.stop(), rm(AVA_DATA_DIR, { recursive: true })]));
      return { ...KEYS, AVA_DATA_DIR, DATABASE_URL: database?.url };
    }

    beforeEach(async (context) => {
      if (name === 'PostgreSQL') {
        requirePostgres(context);
        postgres ??= await startPostgres();
      }
      if (!site) {
        const settings = await emptyStore();
        site = { ...(await serve(settings)), settings };
      }
      Object.assign(context, { site, emptyStore });
    });
    afterEach(() => void vi.useRealTimers());
    afterAll(async () => {
      await site?.stop();
      await Promise.all(stops.map((stop) => stop()));
      await postgres?.stop();
    });
    declare();
  });
}
