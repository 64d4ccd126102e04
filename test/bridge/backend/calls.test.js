import fc from 'fast-check';
import { execFileSync } from 'node:child_process';
import { readdirSync } from 'node:fs';
import { pino } from 'pino';
import { expect, test, vi } from 'vitest';
import { Jobs, repeating } from '../../../bridge/backend/jobs.js';
import { CutOffWatch } from '../../../bridge/calls/cut-off.js';
import { readCall, setHasRecording } from '../../../bridge/calls/records.js';
import {
  callUpdate,
  ids,
  MIRA,
  onEachDatabase,
  passSeconds,
  runSql,
  serveForTest,
  status,
  usageLine,
} from './fixture.js';

const log = pino({ level: 'silent' });
const DAY = 86_400;
const now = (seconds = 0) => new Date(Date.now() + seconds * 1000).toISOString();
const at = '2026-01-02T03:04:06.000Z';
const said = (seq, user, fields) => ({ type: 'turn', seq, at, origin: 'speech', user, ...fields });
const tool = (seq, outcome, fields) => ({
  type: 'tool_call',
  seq,
  at,
  name: 'book_visit',
  executor: 'server',
  outcome,
  ...fields,
});
const ended = (reason, time = now()) => ({ end: { at: time, reason } });

/** An account, with short ways to write and read its calls. `call(name)` is an id that no other account has. */
async function business(site) {
  const customer = await site.customer();
  const call = (name) => `${name}.${customer.id}`;
  const update = (name, fields) => callUpdate(call(name), customer.id, fields);
  const token_id = (await customer.api.listTokens({ id: customer.id })).tokens[0].id;
  const session = (name) => ({ ...update(name), token_id, room: name, people: [] });
  return {
    ...customer,
    call,
    update,
    store: (name, fields) => site.service.storeCalls({ updates: [update(name, fields)] }),
    async storeAll(updates) {
      for (let from = 0; from < updates.length; from += 200)
        await site.service.storeCalls({ updates: updates.slice(from, from + 200) });
    },
    get: (name) => customer.api.getCall({ id: call(name) }),
    report: (worker, ...names) =>
      site.service.reportCalls({ id: call(worker), sessions: names.map(session), serial: 0, tally: [] }),
  };
}

async function pages(list, query) {
  const all = [await list(query)];
  while (all.at(-1).next) all.push(await list({ ...query, after: all.at(-1).next }));
  return all;
}
const names = (calls) => calls.map(({ id }) => id.split('.')[0]);
const listed = async (api, query) =>
  names((await pages(api.listAllCalls, query)).flatMap(({ calls }) => calls));

/** What the hooks are told about one account's calls from now on. */
function followHooks(site, { id: account }) {
  const [changes, removed] = [[], []];
  site.backend.calls.hooks.changed.push(async (db, { type, id, account_id }) => {
    if (account_id === account) changes.push([type, (await readCall(db, id)).end_reason]);
  });
  site.backend.calls.hooks.removed.push(async (_, ids) => async () => {
    removed.push(...names(ids.filter((id) => id.endsWith(account)).map((id) => ({ id }))));
  });
  return { changes, removed };
}

/** Gives a function that lets time pass, in the two-second steps in which workers report and the backend checks. */
async function watching(site) {
  const { transact } = site.backend.calls;
  const watch = new CutOffWatch(site.backend.calls.db, transact);
  passSeconds(0);
  await watch.check();
  return async (seconds, report) => {
    for (let passed = 0; passed < seconds; passed += 2) {
      passSeconds(2);
      await report?.();
      await watch.check();
    }
  };
}

onEachDatabase(() => {
  test('updates give the same record in any order and however often they come', async ({ site }) => {
    const me = await business(site);
    const user = { persona_id: me.persona_id, user_id: 'asha', metadata: { note: '\0\ud800' } };
    const answer = said(0, 'Book me in', { assistant: 'Done', ending: 'interrupted', ended_at: at });
    const result = tool(1, 'confirmed', { arguments: '{}', result: 'ok' });
    const error = { type: 'error', seq: 2, at, provider: 'acme', message: 'Timed out' };
    const updates = [
      { started_at: at },
      { ...user, events: [said(0, 'Book'), said(0, 'Book me in')] },
      { events: [said(0, 'Book me in', { assistant: 'Done, at ten' }), tool(1, 'running')] },
      { events: [tool(1, 'unconfirmed'), error] },
      { events: [answer, result], ...ended('agent_hangup', at) },
      ended('cut_off', at),
      { analysis: { summary: 'Booked', success: true } },
    ];
    const twice = [...updates, ...updates];
    const orders = fc.sample(fc.shuffledSubarray(twice, { minLength: twice.length }), {
      seed: 1,
      numRuns: 8,
    });
    for (const [index, order] of orders.entries()) {
      await me.storeAll(order.map((fields) => me.update(index, fields)));
      expect(await me.get(index)).toEqual({
        ...me.update(index, user),
        ended_at: at,
        end_reason: 'agent_hangup',
        cost_usd: 0,
        turns: 1,
        errors: 1,
        has_recording: false,
        erased: false,
        events: [answer, result, error],
        analysis: { summary: 'Booked', success: true },
      });
    }
  });

  test('the hooks hear of each change once, and their failure undoes the batch', async ({ site }) => {
    const me = await business(site);
    const { changes } = followHooks(site, me);
    for (const fields of [{}, ended('idle'), ended('error'), { analysis: {} }]) {
      await me.store('a', fields);
      await me.store('a', fields);
    }
    expect(changes).toEqual([
      ['started', null],
      ['ended', 'idle'],
      ['analyzed', 'idle'],
    ]);

    site.backend.calls.hooks.changed.push(async (_, { id }) => {
      if (id === me.call('c')) throw new Error('Failed');
    });
    expect(await status(me.storeAll([me.update('b'), me.update('c')]))).toBe(500);
    expect(await listed(me.api)).toEqual(['a']);
  });

  test("an update for a deleted account or another account's call is dropped alone", async ({ site }) => {
    const [me, them, gone] = [await business(site), await business(site), await business(site)];
    await them.store('theirs', { persona_id: them.persona_id });
    const before = await them.get('theirs');
    await site.admin.deleteAccount({ id: gone.id });
    await me.storeAll([
      gone.update('late'),
      me.update('', { id: before.id, events: [said(0, 'Planted')], ...ended('idle') }),
      me.update('mine', { persona_id: them.persona_id, events: [said(0, 'Hush', { excluded: true })] }),
    ]);
    expect(await them.get('theirs')).toEqual(before);
    expect(await status(site.admin.getCall({ id: gone.call('late') }))).toBe(404);
    expect(await listed(me.api)).toEqual(['mine']);
    expect(await listed(site.admin, { persona_id: them.persona_id })).toEqual(['theirs']);
    expect(await listed(me.api, { q: before.id })).toEqual([]);
    expect((await me.get('mine')).events).toEqual([said(0, undefined, { excluded: true })]);
  });

  test('cost is the sum of the usage lines, whichever comes first', async ({ site }) => {
    const [me, them] = [await business(site), await business(site)];
    const use = (id, name, account_id = me.id) =>
      site.service.recordUsage({ lines: [usageLine(id, { account_id, session_id: me.call(name) })] });
    await use('early', 'a');
    await me.store('a', ended('idle'));
    await Promise.all([use('late', 'a'), use('late', 'a'), use('foreign', 'a', them.id)]);
    expect((await me.get('a')).cost_usd).toBe(0.00008);

    const racing = ['b', 'c', 'd', 'e', 'f', 'g'];
    await Promise.all(racing.flatMap((name) => [use(name, name), me.store(name), use(`${name}2`, name)]));
    for (const name of racing) expect((await me.get(name)).cost_usd).toBe(0.00008);
  });

  test('every combination of filters pages through the right calls, newest first', async ({ emptyStore }) => {
    const site = await serveForTest(await emptyStore());
    const [me, them] = [await business(site), await business(site)];
    const other = (await me.api.createPersona(MIRA)).id;
    const calls = Array.from({ length: 36 }, (_, n) =>
      (n % 6 === 5 ? them : me).update(`c${n + 10}`, {
        persona_id: n % 6 === 5 ? them.persona_id : [me.persona_id, other, undefined][n % 3],
        user_id: ['asha', 'ravi'][(n >> 1) % 2],
        started_at: new Date(Date.UTC(2026, 0, 1, (n >> 1) * 6)).toISOString(),
        ...(n % 5 < 3 && ended(n % 5 ? 'idle' : 'billing')),
      }),
    );
    await me.storeAll(calls);
    const filters = [
      [{ persona_id: me.persona_id }, (call) => call.persona_id === me.persona_id],
      [{ user_id: 'asha' }, (call) => call.user_id === 'asha'],
      [{ end_reason: 'idle' }, (call) => call.end?.reason === 'idle'],
      [
        { from: '2026-01-01T11:30:00+05:30', to: '2026-01-04' },
        ({ started_at }) => started_at >= '2026-01-01T06' && started_at < '2026-01-05',
      ],
    ];
    for (let chosen = 0; chosen < 16; chosen++) {
      const active = filters.filter((_, bit) => (chosen >> bit) & 1);
      const query = Object.assign({ limit: 7 }, ...active.map(([fields]) => fields));
      const expected = calls.filter((call) => active.every(([, holds]) => holds(call))).reverse();
      expect(await listed(site.admin, query)).toEqual(names(expected));
      expect(await listed(me.api, query)).toEqual(
        names(expected.filter((call) => call.account_id === me.id)),
      );
    }
    expect(await them.api.listCalls({ id: them.id, persona_id: other })).toEqual({ calls: [] });
    expect((await me.api.listCalls({ id: me.id, limit: 30 })).next).toBeUndefined();
    for (const query of [{ after: 'x' }, { after: '1.\0' }, { user: 'asha' }, { from: 'today' }])
      expect(await status(me.api.listAllCalls(query))).toBe(400);
  });

  test('filters are read as people type them, and a blank user is not everyone', async ({ site }) => {
    const me = await business(site);
    await me.store('a', { started_at: '2026-03-01T09:29:59.999Z' });
    await me.store('b', { started_at: '2026-03-01T09:30:20.500Z', ...ended('idle') });
    await me.store('c', { started_at: '2026-03-01T09:31:00.000Z' });
    async function found(query) {
      const headers = { authorization: `Bearer ${me.token}` };
      const reply = await fetch(`${site.url}/api/calls?${query}`, { headers });
      return reply.ok ? names((await reply.json()).calls).join('') : reply.status;
    }
    for (const [query, expected] of Object.entries({
      'from=2026-03-01T15:00:00+05:30': 'cb',
      'from=2026-03-01 15:00 +0530': 'cb',
      'from=2026-03-01t04:30-05': 'cb',
      'from=2026-03-01T09:30:00.000000': 'cb',
      'to=2026-03-01 09:30 UTC': 'ba',
      'to=2026-03-01T09:30:20z': 'ba',
      'to=2026-03-01T09:30:20.499Z': 'a',
      'end_reason=IDLE': 'b',
      'from=&to=&end_reason=&q=&after=': 'cba',
      'user_id=': 400,
      'persona_id=': 400,
      'from=2026-02-30 09:30': 400,
      'from=2026-03-02&to=2026-03-01': 400,
    }))
      expect(await found(query), query).toBe(expected);
    expect((await me.api.listAllCalls({ limit: 2 })).searched_to).toBe('2026-03-01T09:30:20.500Z');
  });

  test('q finds an id, or words as text in any script and case', async ({ site }) => {
    const me = await business(site);
    await me.storeAll([
      me.update('german', { events: [said(0, 'Die Straße'), said(1, 'ΟΔΟΣ İstanbul')] }),
      me.update('hindi', {
        user_id: 'hidden',
        events: [said(0, 'मुझे डॉक्टर चाहिए', { assistant: '予約します' })],
      }),
      me.update('signs', { events: [said(0, 'A 100% "sure" a_b \\d+')] }),
      me.update('tool', { events: [tool(0, 'failed', { arguments: '{"name":"Ren\\u00e9"}' })] }),
      me.update('analysed', { analysis: { summary: 'Wants a refund', fields: { order: { number: 4711 } } } }),
    ]);
    const expected = {
      german: ['STRASSE', 'οδοσ', 'istanbul die'],
      hindi: ['डॉक्टर', 'चाहिए।', '予約', me.call('hindi')],
      signs: ['%', 'a_b', '"sure"', '\\d+'],
      tool: ['RENE\u0301', 'book_visit'],
      analysed: [' Refund ', '“Wants, a refund!”', '4711'],
    };
    for (const [name, queries] of Object.entries(expected))
      for (const q of queries) expect(await listed(me.api, { q }), q).toEqual([name]);
    for (const q of ['Stra_e', 'D.e', 'user', 'summary', 'hidden', 'die refund', '\0'])
      expect(await listed(me.api, { q }), q).toEqual([]);
    expect(await listed(me.api, { q: me.call('hindi'), end_reason: 'idle' })).toEqual([]);
  });

  test('a search that reaches its bound gives a `next`, and misses nothing', async ({ site }) => {
    const me = await business(site);
    const long = Array.from({ length: 300 }, (_, seq) => said(seq, 'la '.repeat(1700)));
    for (const name of ['b', 'c', 'd', 'e']) await me.store(name, { events: long });
    for (const name of ['a', 'b', 'c']) await me.store(name, { events: [said(300, 'needle')] });
    const found = await pages(me.api.listAllCalls, { q: 'needle' });
    expect(found.map(({ calls }) => names(calls))).toEqual([['c'], ['b', 'a']]);

    await me.api.deleteHistory({ id: me.id });
    expect(await listed(me.api, { q: 'la' })).toEqual([]);
    expect(await me.get('b')).toMatchObject({ turns: 301, erased: true });
  });

  test("a dead worker's call is cut off at its last report", async ({ site }) => {
    const me = await business(site);
    const pass = await watching(site);
    const { changes } = followHooks(site, me);
    await me.store('a', { events: [tool(0, 'running')] });
    await pass(10, () => me.report('worker', 'a'));
    const lastReport = now();
    await pass(4);
    expect(await me.get('a')).toMatchObject({ ended_at: null, events: [{ outcome: 'running' }] });
    await pass(12);
    const record = { ended_at: lastReport, end_reason: 'cut_off', events: [{ outcome: 'unconfirmed' }] };
    expect(await me.get('a')).toMatchObject(record);
    expect(changes.slice(1)).toEqual([['ended', 'cut_off']]);
  });

  test("a failure replaces the mark, even while its worker's last report still lists the call", async ({
    site,
  }) => {
    const me = await business(site);
    const pass = await watching(site);
    await me.store('a');
    await me.report('worker', 'a');
    await pass(8);
    expect((await me.get('a')).end_reason).toBe('cut_off');
    await me.store('a', ended('error'));
    expect(await me.get('a')).toMatchObject({ ended_at: now(), end_reason: 'error' });
  });

  test("a failure stands if the call's worker lives, and a real end replaces the mark", async ({ site }) => {
    const me = await business(site);
    const pass = await watching(site);
    const reasons = (...calls) => Promise.all(calls.map(async (name) => (await me.get(name)).end_reason));
    await me.storeAll(['failed', 'dropped', 'unreachable', 'setting-up'].map((name) => me.update(name)));
    await me.report('away', 'unreachable');
    await pass(2, () => me.report('worker', 'failed', 'dropped'));
    await me.store('failed', ended('error'));
    await pass(2, () => me.report('worker'));
    expect(await reasons('failed', 'dropped')).toEqual(['error', null]);
    await pass(6);
    expect(await reasons('dropped', 'unreachable', 'setting-up')).toEqual(['cut_off', 'cut_off', null]);

    await me.store('dropped', ended('caller_hangup'));
    await pass(54, () => me.report('away', 'unreachable'));
    expect(await reasons('dropped', 'unreachable', 'setting-up')).toEqual(['caller_hangup', null, 'cut_off']);
  });

  test('a restart or an outage of the backend marks no live call', async ({ site }) => {
    const me = await business(site);
    await me.report('worker', 'a');
    await me.report('dead', 'b');
    await me.storeAll([me.update('a'), me.update('b')]);
    const { changes } = followHooks(site, me);
    passSeconds(60);
    const pass = await watching(site);
    await pass(4);
    passSeconds(60);
    await pass(4);
    expect(changes).toEqual([]);
    await pass(4, () => me.report('worker', 'a'));
    expect(await listed(me.api, { end_reason: 'cut_off' })).toEqual(['b']);
    expect(changes).toHaveLength(1);
  });

  test('an account ends its call, whether the record or the report comes first', async ({ site }) => {
    const [me, them] = [await business(site), await business(site)];
    await me.store('stored');
    await me.report('worker', 'reported', 'other');
    expect(await status(them.api.endCall({ id: me.call('other') }))).toBe(404);
    for (const name of ['stored', 'reported']) await me.api.endCall({ id: me.call(name) });
    const { end, revoked } = await me.report('worker', 'stored', 'reported', 'other');
    expect([end.sort(), revoked]).toEqual([[me.call('reported'), me.call('stored')], []]);
  });

  test.for([
    ['a user', ({ id }) => ['deleteHistory', { id, user_id: 'asha' }], 'ab'],
    ['a history', ({ id, persona_id }) => ['deleteHistory', { id, persona_id }], 'ac'],
    ['both', ({ id, persona_id }) => ['deleteHistory', { id, persona_id, user_id: 'asha' }], 'a'],
    ['all history', ({ id }) => ['deleteHistory', { id }], 'abcd'],
    ['a persona', ({ persona_id }) => ['deletePersona', { id: persona_id }], 'ac'],
  ])('erasing %s leaves figures, also of calls still to be stored', async ([, erasure, hit], { site }) => {
    const [me, them] = [await business(site), await business(site)];
    const { removed } = followHooks(site, me);
    const { persona_id } = me;
    const starts = Object.entries({
      a: { persona_id, user_id: 'asha' },
      b: { user_id: 'asha' },
      c: { persona_id, user_id: 'ravi' },
      d: {},
    });
    const words = { metadata: { plan: 'secret' }, analysis: { summary: 'secret' } };
    const storeEach = (suffix, fields) =>
      me.storeAll(starts.map(([name, start]) => me.update(name + suffix, { ...start, ...words, ...fields })));
    await them.store('a', { user_id: 'asha' });
    await storeEach('', { events: [said(0, 'secret', { speaker: 'secret', latency_ms: 7 })] });
    await setHasRecording(site.backend.calls.db, me.call('a'), true);
    expect((await me.get('a')).has_recording).toBe(true);

    const [route, input] = erasure(me);
    await me.api[route](input);
    expect(removed.sort()).toEqual([...hit]);
    const events = [tool(1, 'confirmed', { arguments: 'secret', result: 'secret' })];
    await storeEach('', { events });
    await storeEach('late', { events });
    await storeEach('next', { events, started_at: now(1) });
    for (const [name] of starts) {
      for (const suffix of ['', 'late', 'next']) {
        const record = await me.get(name + suffix);
        const isErased = hit.includes(name) && suffix !== 'next';
        expect([record.erased, /secret|asha|ravi/.test(JSON.stringify(record))]).toEqual([
          isErased,
          !isErased,
        ]);
      }
    }
    expect(await setHasRecording(site.backend.calls.db, me.call('a'), true)).toBe(false);
    const figures = { turns: 1, has_recording: false, events: [{ latency_ms: 7 }, { name: 'book_visit' }] };
    expect(await me.get('a')).toMatchObject(figures);
    expect(await listed(me.api, { user_id: 'asha' })).not.toContain('a');
    expect((await them.get('a')).user_id).toBe('asha');
  });

  test("deleting a transcript erases its call's record, stored yet or not", async ({ site }) => {
    const me = await business(site);
    const lines = [{ id: 'l1', kind: 'join', speaker: 'Ravi', text: '', timestamp: at }];
    const events = [said(0, 'secret')];
    await me.store('stored', { events });
    for (const id of [me.call('stored'), me.call('late')]) {
      await site.service.storeTranscript({ id, account_id: me.id, lines });
      await site.admin.deleteTranscript({ id });
    }
    await me.storeAll(['late', 'other'].map((name) => me.update(name, { events })));
    expect(await listed(me.api, { q: 'secret' })).toEqual(['other']);
  });

  test('a deleted record does not come back, and its call can still be ended', async ({ site }) => {
    const me = await business(site);
    const { removed } = followHooks(site, me);
    await me.store('stored');
    await me.report('worker', 'stored', 'late');
    for (const name of ['stored', 'late']) {
      await me.api.deleteCall({ id: me.call(name) });
      await me.store(name, { events: [said(0, 'Hello')], ...ended('idle') });
    }
    expect([await listed(me.api), removed]).toEqual([[], ['stored']]);
    await me.api.endCall({ id: me.call('stored') });
    expect((await me.report('worker', 'stored')).end).toEqual([me.call('stored')]);
  });

  test("an account's deletion removes all its records", async ({ site }) => {
    const me = await business(site);
    const { removed } = followHooks(site, me);
    await me.storeAll(Array.from({ length: 120 }, (_, n) => me.update(n)));
    await site.admin.deleteAccount({ id: me.id });
    expect(new Set(removed).size).toBe(120);
    expect(await runSql(site.settings, `select id from calls where account_id = '${me.id}'`)).toEqual([]);
  });

  test('records expire only with the setting, counted from their end, and stay away', async ({
    emptyStore,
  }) => {
    const settings = await emptyStore();
    const me = await business(await serveForTest(settings));
    const started_at = now(-40 * DAY);
    const updates = [
      me.update('old', { started_at, ...ended('idle', now(-31 * DAY)) }),
      me.update('long', { started_at, ...ended('idle', now(-29 * DAY)) }),
      me.update('open', { started_at }),
    ];
    await me.storeAll(updates);
    expect(await (await serveForTest(settings)).backend.calls.expire()).toBe(0);

    const site = await serveForTest({ ...settings, AVA_CALL_RETENTION_DAYS: 30 });
    const { removed } = followHooks(site, me);
    site.backend.startJobs(log);
    await expect.poll(() => removed).toEqual(['old']);
    await site.service.storeCalls({ updates });
    expect(await listed(me.api)).toEqual(['open', 'long']);
  });

  test('expired usage changes no sum, and is not charged again', async ({ emptyStore }) => {
    const settings = await emptyStore();
    const site = await serveForTest({ ...settings, AVA_USAGE_RETENTION_DAYS: 2 });
    const [me, gone] = [await business(site), await business(site)];
    const [old, today] = [now(-3 * DAY), now()];
    const line = (id, timestamp, owner = me) =>
      usageLine(id, { account_id: owner.id, session_id: owner.call('a'), timestamp });
    const lines = Array.from({ length: 500 }, (_, n) => line(`l${n}`, old));
    const batches = [lines, [line('more', old), line('kept', now(-2 * DAY)), line('new', today)]];
    batches.push([line('l0', old, gone)]);
    const send = () => Promise.all(batches.map((lines) => site.service.recordUsage({ lines })));
    await me.store('a');
    await send();
    await site.admin.deleteAccount({ id: gone.id });
    const sum = (by, fields) => me.api.sumUsage({ id: me.id, by, ...fields });
    const sums = () =>
      Promise.all([
        site.admin.listSpend(),
        me.get('a'),
        sum('day'),
        sum('kind'),
        site.admin.sumUsage({ id: gone.id, by: 'day' }),
      ]);
    const before = await sums();

    site.backend.startJobs(log);
    await expect.poll(async () => ids((await site.admin.listAllUsage()).lines)).toEqual(['kept', 'new']);
    const results = (await send()).flatMap((reply) => reply.results);
    expect(results.every(({ recorded }) => recorded)).toBe(true);
    expect(await sums()).toMatchObject(JSON.parse(JSON.stringify(before)));
    const expired = { through: old.slice(0, 10), cost_usd: 0.02004 };
    expect(await sum('session')).toMatchObject({ cost_usd: 0.00008, expired });
    expect(await sum('kind', { session_id: me.call('a') })).toMatchObject({ cost_usd: 0.00008, expired });
    expect(await sum('session', { from: today.slice(0, 10) })).not.toHaveProperty('expired');

    await site.service.recordUsage({ lines: [line('never-sent', old)] });
    expect((await me.get('a')).cost_usd).toBe(0.02016);
  });

  test("usage is exported across accounts, a deleted one's too", async ({ site }) => {
    const owners = [await site.customer(), await site.customer()];
    const days = ['2020-03-01', '2020-03-02', '2020-03-03', '2020-03-04'];
    for (const { id: account_id } of owners) {
      const lines = days.map((day) => usageLine(day, { account_id, timestamp: `${day}T23:59:59.000Z` }));
      await site.service.recordUsage({ lines });
    }
    await site.admin.deleteAccount({ id: owners[0].id });
    const found = await pages(site.admin.listAllUsage, { from: days[1], to: days[2], limit: 1 });
    expect(found.flatMap(({ lines }) => lines)).toMatchObject(
      days.slice(1, 3).flatMap((id) =>
        ids(owners)
          .sort()
          .map((account_id) => ({ id, account_id, cost_usd: 0.00004 })),
      ),
    );
    expect(await status(site.admin.listAllUsage({ after: '7' }))).toBe(400);
  });
});

onEachDatabase(() => {
  test("erased words leave SQLite's files, however they were mixed with what stays", async ({
    emptyStore,
  }) => {
    const settings = await emptyStore();
    const site = await serveForTest(settings);
    // Read by another process, since closing a file here would drop SQLite's locks on it.
    const options = { cwd: settings.AVA_DATA_DIR, encoding: 'latin1', maxBuffer: Infinity };
    const onDisk = (word) => execFileSync('cat', readdirSync(options.cwd), options).includes(word);
    const me = await business(site);
    const turns = fc.sample(fc.tuple(fc.nat(3), fc.nat(40), fc.oneof(fc.nat(5), fc.nat(400))), {
      seed: 1,
      numRuns: 400,
    });
    await me.storeAll(
      turns.map(([n, seq, length]) =>
        me.update(n, {
          user_id: `secret${n}`,
          metadata: { note: `secret${n}` },
          analysis: { summary: `secret${n}` },
          events: [said(seq, `secret${n} `.repeat(length + 1))],
        }),
      ),
    );
    const removals = [
      () => me.api.deleteHistory({ id: me.id, user_id: 'secret0' }),
      () => me.api.deleteCall({ id: me.call(1) }),
      () => me.api.deleteHistory({ id: me.id, user_id: 'secret2' }),
      () => site.admin.deleteAccount({ id: me.id }),
    ];
    for (const [n, remove] of removals.entries()) {
      expect(onDisk(`secret${n}`)).toBe(true);
      await remove();
      await me.store(n, { user_id: `secret${n}`, events: [said(99, `secret${n}`)] });
      expect(onDisk(`secret${n}`), `secret${n}`).toBe(false);
    }
  });
}, ['SQLite']);

test('a job outlives its failures, and stopping waits for the run under way', async () => {
  let hasFinished = false;
  const work = vi.fn(async (signal) => {
    if (work.mock.calls.length < 3) throw new Error('Down');
    await new Promise((resolve) => signal.addEventListener('abort', () => setImmediate(resolve)));
    hasFinished = true;
  });
  const warn = vi.fn();
  const jobs = new Jobs([repeating('test', 1, work)]);
  jobs.start({ warn });
  await expect.poll(() => work.mock.calls.length).toBe(3);
  await jobs.stop();
  expect([hasFinished, work.mock.calls.length, warn.mock.calls.length]).toEqual([true, 3, 1]);
});
