// Times the listing of calls at a thousand and at a million calls, on both databases. The method is in docs/calls.md.
import express from 'express';
import { Kysely, sql } from 'kysely';
import { once } from 'node:events';
import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { parseArgs } from 'node:util';
import { openBackend } from '../../dist/bridge/backend/backend.js';
import { postgres } from '../../dist/bridge/backend/postgres.js';
import { backendRouter } from '../../dist/bridge/backend/router.js';
import { sqlite } from '../../dist/bridge/backend/sqlite.js';
import { callUserKey } from '../../dist/bridge/calls/schema.js';
import { createDatabase, hasPostgres, startPostgres } from '../support/postgres.js';

const { values } = parseArgs({ options: { calls: { type: 'string', default: '1000000' } } });
const SIZES = [1000, Number(values.calls)];
const TRIALS = 7;
const KEYS = { AVA_ADMIN_KEY: 'admin', AVA_SERVICE_KEY: 'service', AVA_SECRET: 'secret' };
const START = Date.UTC(2026, 0, 1);
const STEP_MS = 10_000;
/** This many calls have a timeline, at the newest end and again halfway down. It is all that a search can read. */
const WITH_WORDS = 2000;
const TURNS = 10;

const startOf = (n) => START + Math.floor(n) * STEP_MS;
/** Ids and keys are as long as real ones. An id's first digits are scattered, as a random one's are. */
const idOf = (n) => `sess_${100_000_000 + ((n * 7919) % 10_000_019)}${'0'.repeat(15)}`;
const PERSONA = 'persona_00000000000000000000000';
const idSql = `'sess_' || (100000000 + n * 7919 % 10000019) || '${'0'.repeat(15)}'`;
const series = (from, to) =>
  `with recursive series(n) as (select cast(${from} as bigint) union all select n + 1 from series where n < ${to})`;

/** The oldest tenth of the calls is a dormant account's, and the rest one huge account's. */
function fillStatements(size, huge, dormant) {
  const body = JSON.stringify({
    token_id: 'tok',
    protocol: 'ava',
    transport: 'socket',
    client_source: 'web',
  });
  const event = JSON.stringify({ type: 'turn', seq: 0, at: new Date(START).toISOString(), origin: 'speech' });
  const words = JSON.stringify({
    user: 'I would like to move my appointment to next week, if the doctor has time.',
    assistant: 'Of course. There is a free slot on Tuesday at ten, and another on Thursday at three.',
  });
  const hasWords = `n > ${size - WITH_WORDS} or n between ${size / 2 - WITH_WORDS} and ${size / 2}`;
  const turns = `(${Array.from({ length: TURNS }, (_, seq) => `select ${seq} as seq`).join(' union all ')}) turns`;
  const worded = `(select n from series where ${hasWords}) worded`;
  return [
    `${series(1, size)} insert into calls (id, account_id, persona_id, user_key, started_at, ended_at, end_reason,
       nano_usd, turns, errors, has_recording, erased, ending, reported, seen_at, body)
     select ${idSql},
       case when n <= ${size / 10} then '${dormant}' else '${huge}' end,
       '${PERSONA}' || case when n <= ${size / 10} then 9 else n % 3 end,
       case when n % 5 = 0 then '${callUserKey('heavy')}' when n % ${size / 10} = 1 then '${callUserKey('rare')}'
         else (100000 + n % 50000) || '${'0'.repeat(37)}' end,
       ${START} + n * ${STEP_MS}, ${START} + n * ${STEP_MS} + 5000,
       case when n % ${size / 10} = 3 then 'billing' when n % 7 < 2 then 'agent_hangup' else 'caller_hangup' end,
       1000000, ${TURNS}, 0, 0, 0, 0, 1, 0, '${body}'
     from series`,
    `${series(1, size)} insert into call_events (call_id, seq, type, progress, body)
     select ${idSql}, seq, 'turn', 0, '${event}' from ${worded} cross join ${turns}`,
    `${series(1, size)} insert into call_words (call_id, seq, body)
     select ${idSql}, seq, '${words}' from ${worded} cross join ${turns}`,
  ];
}

/** Builds the listing's indexes after the rows, which is several times quicker. */
async function fill({ DATABASE_URL, AVA_DATA_DIR }, statements) {
  const db = new Kysely({ dialect: (DATABASE_URL ? postgres(DATABASE_URL) : sqlite(AVA_DATA_DIR)).dialect });
  await db.connection().execute(async (db) => {
    const run = async (text) => (await sql.raw(text).execute(db)).rows;
    const tuning = DATABASE_URL
      ? ["set maintenance_work_mem = '512MB'"]
      : ['pragma journal_mode = delete', 'pragma synchronous = off', 'pragma cache_size = -500000'];
    for (const statement of tuning) await run(statement);
    const indexes = await run(
      DATABASE_URL
        ? "select indexname as name, indexdef as sql from pg_indexes where tablename = 'calls' and indexname <> 'calls_pkey'"
        : "select name, sql from sqlite_master where type = 'index' and tbl_name = 'calls' and sql is not null",
    );
    for (const { name } of indexes) await run(`drop index ${name}`);
    for (const statement of [...statements, ...indexes.map((index) => index.sql)]) await run(statement);
    // Autovacuum does this for a server in use. Nothing does it for SQLite.
    if (DATABASE_URL) await run('analyze');
  });
  await db.destroy();
}

/** Every combination of the filters, on the first page and halfway down, and then the special cases. */
function queries(size, huge, dormant) {
  const day = (n) => new Date(startOf(n)).toISOString();
  const filters = Object.entries({
    time: { from: day(size * 0.2), to: day(size * 0.8) },
    persona: { persona_id: `${PERSONA}0` },
    user: { user_id: 'heavy' },
    reason: { end_reason: 'caller_hangup' },
  });
  const combinations = Array.from({ length: 2 ** filters.length }, (_, bits) => {
    const chosen = filters.filter((_, bit) => (bits >> bit) & 1);
    const name = chosen.map(([name]) => name).join(' + ') || 'no filter';
    return [name, Object.assign({}, ...chosen.map(([, fields]) => fields))];
  });
  const cases = [
    ...combinations,
    ['rare user', { user_id: 'rare' }],
    ['rare reason', { end_reason: 'billing' }],
    ['persona + rare reason', { persona_id: `${PERSONA}0`, end_reason: 'billing' }],
    ['user + rare reason', { user_id: 'heavy', end_reason: 'billing' }],
    ['q: an id', { q: idOf(size / 2) }],
    ['q: a common word', { q: 'Tuesday' }],
    ['q: an absent word', { q: 'refund' }],
  ];
  const halfway = { after: `${startOf(size / 2)}.${idOf(size / 2)}` };
  const ways = (query) =>
    [`/api/accounts/${huge}/calls`, '/api/calls'].flatMap((path) =>
      [{}, halfway].map((page) => `${path}?${new URLSearchParams({ ...query, ...page })}`),
    );
  return [
    ...cases.map(([name, query]) => [name, ways(query).filter((url) => !/q=sess.*after=/.test(url))]),
    ['dormant account', [`/api/accounts/${dormant}/calls`, `/api/calls?persona_id=${PERSONA}9`]],
  ];
}

async function medianMs(url, trials) {
  const times = [];
  while (times.length < trials) {
    const startedAt = performance.now();
    const response = await fetch(url, { headers: { authorization: `Bearer ${KEYS.AVA_ADMIN_KEY}` } });
    const { calls } = await response.json();
    times.push(performance.now() - startedAt);
    if (calls.length === 0 && !/refund|billing|rare/.test(url)) throw new Error(`No calls at ${url}`);
  }
  return times.sort((a, b) => a - b)[trials >> 1];
}

/** Gives each case's slowest way of asking, in milliseconds. */
async function measure(size, serverUrl) {
  const AVA_DATA_DIR = await mkdtemp(join(tmpdir(), 'ava-records-'));
  const database = serverUrl && (await createDatabase(serverUrl));
  const settings = { ...KEYS, AVA_DATA_DIR, DATABASE_URL: database?.url };
  let backend, server;
  try {
    const empty = await openBackend(settings);
    const create = async (name) => (await empty.admin.call('createAccount', { name })).id;
    const accounts = [await create('Huge'), await create('Dormant')];
    await empty.stop();
    await fill(settings, fillStatements(size, ...accounts));

    backend = await openBackend(settings);
    server = express().use(backendRouter(backend)).listen(0, '127.0.0.1');
    await once(server, 'listening');
    const origin = `http://127.0.0.1:${server.address().port}`;
    const times = new Map();
    // The first pass warms the process and the database's cache, for both sizes alike.
    for (const trials of [2, TRIALS]) {
      for (const [name, paths] of queries(size, ...accounts)) {
        const each = [];
        for (const path of paths) each.push(await medianMs(origin + path, trials));
        times.set(name, Math.max(...each));
      }
    }
    return times;
  } finally {
    server?.close();
    await backend?.stop();
    await database?.stop();
    await rm(AVA_DATA_DIR, { recursive: true });
  }
}

async function report(name, serverUrl) {
  const [few, many] = [await measure(SIZES[0], serverUrl), await measure(SIZES[1], serverUrl)];
  console.log(`${name}: ms at ${SIZES[0]} calls, ms at ${SIZES[1]}, ratio`);
  for (const [filter, ms] of many) {
    const figures = [few.get(filter), ms, ms / few.get(filter)].map((figure) =>
      figure.toFixed(1).padStart(7),
    );
    console.log(filter.padEnd(32), ...figures);
  }
}

await report('SQLite');
if (hasPostgres) {
  const server = await startPostgres();
  await report('PostgreSQL', server.url).finally(server.stop);
} else console.log('No PostgreSQL: install it, or set TEST_DATABASE_URL');
