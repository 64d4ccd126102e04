import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { setImmediate } from 'node:timers/promises';
import { pino } from 'pino';
import { Webhook } from 'standardwebhooks';
import { expect, test } from 'vitest';
import {
  callUpdate,
  ids,
  KEYS,
  onEachDatabase,
  outcome,
  passSeconds,
  runSql,
  serveForTest,
  status,
  usageLine,
} from '../backend/fixture.js';
import { answering, hanging, startReceiver } from './receiver.js';

const AT = '2026-01-02T03:04:06.000Z';
const END = { at: AT, reason: 'caller_hangup' };
const TURN = { type: 'turn', seq: 0, at: AT, origin: 'text', user: 'Zoë is ill', ending: 'whole' };
const DAY_S = 86_400;
/** Never looked up: only a backend that runs no jobs is given it. */
const UNUSED_URL = 'https://crm.invalid/ava';

async function bridge(settings) {
  const site = await serveForTest(settings);
  site.backend.startJobs(pino({ level: 'silent' }));
  return site;
}

async function customerOf(site) {
  const me = await site.customer();
  return {
    ...me,
    store: (...updates) =>
      site.service.storeCalls({
        updates: updates.map(({ id, ...fields }) => callUpdate(`${id}_${me.id}`, me.id, fields)),
      }),
    async subscribe(url, events = ['call.ended']) {
      const hook = await me.api.createWebhook({ url, events });
      const deliveries = async (query) => (await me.api.listDeliveries({ id: hook.id, ...query })).deliveries;
      return {
        ...hook,
        deliveries,
        latest: async () => (await deliveries())[0],
        verify: ({ body, headers }) => new Webhook(hook.secret).verify(body, headers),
      };
    },
  };
}

/** A database of its own that allows loopback. `site` sends nothing, as in a management command. */
async function setUp(emptyStore) {
  const settings = { ...(await emptyStore()), AVA_WEBHOOK_ALLOW_PRIVATE: true };
  const site = await serveForTest(settings);
  return { settings, site, me: await customerOf(site) };
}

const endedCalls = (count) => Array.from({ length: count }, (_, at) => ({ id: `call${at}`, end: END }));
const idOf = ({ headers }) => headers['webhook-id'];

onEachDatabase(() => {
  test('a webhook is created within its limits, listed without secrets, and sealed', async ({ site }) => {
    const { id: account_id, api } = await site.customer();
    const url = 'https://ava:hunter2@crm.invalid/private-path';
    const { id, secret } = await site.admin.createWebhook({ url, account_id });
    expect(secret).toMatch(/^whsec_[\w+/]{43}=$/);
    expect((await api.listWebhooks()).webhooks).toEqual([
      {
        id,
        account_id,
        url: 'https://ava@crm.invalid/private-path',
        events: ['call.started', 'call.ended', 'call.analyzed'],
        created_at: expect.any(String),
      },
    ]);
    const stored = JSON.stringify(await runSql(site.settings, 'select * from webhooks'));
    expect([secret.slice(6), 'private-path', 'hunter2'].filter((text) => stored.includes(text))).toEqual([]);

    for (const [input, message] of [
      [{ url: 'http://0x7f.1/' }, 'AVA_WEBHOOK_ALLOW_PRIVATE=true'],
      [{ url: 'http://localhost/' }, 'AVA_WEBHOOK_ALLOW_PRIVATE=true'],
      [{ url: 'file:///etc/hosts' }, 'url:'],
      [{ url: 'https://a:100%@crm.invalid/' }, 'percent-encoded'],
      [{ url, events: [] }, 'events:'],
      [{ url, events: ['call.finished'] }, 'events'],
      [{ url, event: ['call.ended'] }, 'event'],
    ])
      expect(await outcome(api.createWebhook(input))).toEqual({
        status: 400,
        message: expect.stringContaining(message),
      });
    expect((await outcome(site.admin.createWebhook({ url }))).message).toContain('account_id');

    const rush = await Promise.all(Array.from({ length: 11 }, () => status(api.createWebhook({ url }))));
    expect(rush.sort()).toEqual([...Array(9).fill(200), 409, 409]);
    await api.deleteWebhook({ id });
    expect([await status(api.listDeliveries({ id })), await status(api.createWebhook({ url }))]).toEqual([
      404, 200,
    ]);
  });

  test('each event is queued once, a refused call only ends, and deliveries are paged', async ({ site }) => {
    const me = await customerOf(site);
    const all = await me.subscribe(UNUSED_URL, ['call.analyzed', 'call.ended', 'call.started', 'call.ended']);
    const ends = await me.subscribe(UNUSED_URL);
    const cutOff = { id: 'a', end: { ...END, reason: 'cut_off' } };
    const analysed = { id: 'a', end: END, analysis: { summary: 'Booked.' } };
    await me.store({ id: 'a' }, { id: 'a' }, cutOff);
    await Promise.all([me.store(analysed), me.store(analysed)]);
    await me.store({ id: 'b', end: { ...END, reason: 'refused' } });
    await (await customerOf(site)).store({ id: 'c', end: END });

    const named = (deliveries) => deliveries.map(({ call_id, event }) => `${call_id[0]} ${event}`);
    const queued = await all.deliveries();
    expect(named(queued)).toEqual(['b call.ended', 'a call.analyzed', 'a call.ended', 'a call.started']);
    expect(named(await ends.deliveries())).toEqual(['b call.ended', 'a call.ended']);
    const first = await me.api.listDeliveries({ id: all.id, limit: 2 });
    const second = await me.api.listDeliveries({ id: all.id, limit: 2, after: first.next });
    expect([[...first.deliveries, ...second.deliveries], second.next]).toEqual([queued, undefined]);
    expect(await all.deliveries({ state: 'failed' })).toEqual([]);
    expect(await status(all.deliveries({ after: 'x' }))).toBe(400);

    await me.api.deleteCall({ id: queued[1].call_id });
    expect(named(await all.deliveries())).toEqual(['b call.ended']);
    await site.admin.deleteAccount({ id: me.id });
    expect(
      await runSql(site.settings, `select id from webhook_deliveries where call_id like '%${me.id}'`),
    ).toEqual([]);
    expect(ids((await site.admin.listWebhooks()).webhooks)).not.toContain(all.id);
  });

  test('a receiver gets the record, signed, and a resend after an erasure has no words', async ({
    emptyStore,
  }) => {
    const site = await bridge({ ...(await emptyStore()), AVA_WEBHOOK_ALLOW_PRIVATE: true });
    const [me, receiver] = [await customerOf(site), await startReceiver()];
    const hook = await me.subscribe(`${receiver.url.replace('//', '//ava:p%40ss@')}?key=1`);
    await me.store({ id: 'a', user_id: 'zoe', events: [TURN], end: END });
    await expect.poll(hook.latest).toMatchObject({ state: 'delivered' });
    const delivery = await hook.latest();
    expect(delivery).toMatchObject({
      attempts: 1,
      last_status: 200,
      last_error: null,
      next_attempt_at: null,
    });
    const [request] = receiver.requests;
    const record = await me.api.getCall({ id: delivery.call_id });
    expect(record.events).toEqual([TURN]);
    expect(hook.verify(request)).toEqual({
      type: 'call.ended',
      timestamp: delivery.created_at,
      data: record,
    });
    expect(request).toMatchObject({
      url: '/hook?key=1',
      headers: {
        'webhook-id': delivery.id,
        'content-type': 'application/json',
        authorization: `Basic ${btoa('ava:p@ss')}`,
      },
    });

    await me.api.deleteHistory({ id: me.id, user_id: 'zoe' });
    passSeconds(600);
    await me.api.resendDelivery({ id: hook.id, delivery_id: delivery.id });
    await expect.poll(hook.latest).toMatchObject({ state: 'delivered', attempts: 2 });
    expect(receiver.requests.map(idOf)).toEqual([delivery.id, delivery.id]);
    expect(hook.verify(receiver.requests[1])).toMatchObject({ data: { erased: true } });
    expect(receiver.requests[1].body).not.toMatch(/zo[eë]/i);
  });

  test('an end is sent again, under a new id, for each thing that an outage held up', async ({
    emptyStore,
  }) => {
    const site = await bridge({ ...(await emptyStore()), AVA_WEBHOOK_ALLOW_PRIVATE: true });
    const [me, receiver] = [await customerOf(site), await startReceiver()];
    const hook = await me.subscribe(receiver.url);
    const use = (id, timestamp) =>
      site.service.recordUsage({
        lines: [usageLine(id, { account_id: me.id, session_id: `a_${me.id}`, timestamp })],
      });
    const delivered = (count) =>
      expect.poll(() => hook.deliveries({ state: 'delivered' })).toHaveLength(count);
    await me.store({ id: 'a', end: { ...END, reason: 'cut_off' } });
    await delivered(1);
    await me.store({ id: 'a', events: [TURN], end: END });
    await delivered(2);
    await use('held-up', AT);
    await delivered(3);
    await site.service.storeRecordingPart({
      id: `a_${me.id}`,
      account_id: me.id,
      offset: 0,
      audio: btoa('OggS'),
    });
    await delivered(4);
    await use('held-up', AT);
    await use('analysis', new Date().toISOString());
    await me.store({ id: 'a', events: [TURN], end: END });

    expect(await hook.deliveries()).toHaveLength(4);
    expect(new Set(receiver.requests.map(idOf)).size).toBe(4);
    expect(receiver.requests.map((request) => hook.verify(request).data)).toMatchObject([
      { end_reason: 'cut_off', turns: 0 },
      { end_reason: 'caller_hangup', turns: 1, cost_usd: 0 },
      { cost_usd: 0.00004, has_recording: false },
      { has_recording: true },
    ]);
  });

  test('a delivery is retried for a day, can then be resent, and is pruned', async ({ emptyStore }) => {
    const { settings, me } = await setUp(emptyStore);
    const receiver = await startReceiver(answering(503, { 'retry-after': '600' }));
    const hook = await me.subscribe(receiver.url);
    passSeconds(0);
    await me.store({ id: 'a', end: END });
    await bridge(settings);
    await expect.poll(hook.latest).toMatchObject({ attempts: 1 });
    const next_attempt_at = new Date(Date.now() + 600_000).toISOString();
    expect(await hook.latest()).toMatchObject({ state: 'pending', last_status: 503, next_attempt_at });
    const stored = await runSql(settings, 'select * from webhook_deliveries');
    expect(JSON.stringify(stored)).not.toContain('words of the receiver');

    receiver.answer = (response) => response.destroy();
    passSeconds(DAY_S);
    await expect.poll(hook.latest).toMatchObject({ state: 'failed', attempts: 2, next_attempt_at: null });
    const { id: delivery_id, ...failed } = await hook.latest();
    expect(failed).toMatchObject({ last_status: null, last_error: 'The connection failed (ECONNRESET).' });

    await me.api.resendDelivery({ id: hook.id, delivery_id });
    await expect.poll(hook.latest).toMatchObject({ state: 'pending', attempts: 3 });
    expect(Date.parse((await hook.latest()).next_attempt_at) - Date.now()).toBeLessThan(3000);
    receiver.answer = answering(204);
    passSeconds(29 * DAY_S);
    await me.store({ id: 'b', end: END });
    await expect.poll(() => hook.deliveries({ state: 'delivered' })).toHaveLength(2);
    expect(receiver.requests.filter((request) => idOf(request) === delivery_id)).toHaveLength(4);

    passSeconds(2 * DAY_S);
    await bridge(settings);
    await expect.poll(hook.deliveries).toMatchObject([{ call_id: `b_${me.id}` }]);
  });

  test('what a bridge was sending is sent by the next, whether it stopped or fell silent', async ({
    emptyStore,
  }) => {
    const { settings, me } = await setUp(emptyStore);
    const receiver = await startReceiver(hanging);
    const hook = await me.subscribe(receiver.url);
    await me.store({ id: 'a', end: END });
    const stopping = await bridge(settings);
    await expect.poll(() => receiver.requests).toHaveLength(1);
    await stopping.stop();
    const released = await hook.latest();
    expect([released.attempts, Date.parse(released.next_attempt_at) <= Date.now()]).toEqual([0, true]);

    const silent = await bridge(settings);
    await expect.poll(() => receiver.requests).toHaveLength(2);
    receiver.answer = answering(200);
    passSeconds(26);
    await bridge(settings);
    await expect.poll(hook.latest).toMatchObject({ state: 'delivered' });
    answering(500)(receiver.requests[1].response);
    await silent.stop();
    expect(await hook.latest()).toMatchObject({ state: 'delivered', last_status: 200 });
    expect(receiver.requests.map(idOf)).toEqual(Array(3).fill(released.id));
  });

  test('three bridges send each delivery once', async ({ emptyStore }) => {
    const { settings, me } = await setUp(emptyStore);
    const receiver = await startReceiver();
    const hook = await me.subscribe(receiver.url);
    await me.store(...endedCalls(60));
    const bridges = [
      await serveForTest(settings),
      await serveForTest(settings),
      await serveForTest(settings),
    ];
    for (const { backend } of bridges) {
      backend.startJobs(pino({ level: 'silent' }));
      // In one process, SQLite connections that begin to write together wait out the busy timeout.
      await setImmediate();
    }
    await expect.poll(() => hook.deliveries({ state: 'pending' })).toEqual([]);
    await Promise.all(bridges.map((each) => each.stop()));
    expect(receiver.requests.map(idOf).sort()).toEqual(ids(await hook.deliveries({ limit: 200 })).sort());
    expect(receiver.requests).toHaveLength(60);
  });

  test("hanging receivers with backlogs hold up neither their account's other webhook nor another's", async ({
    emptyStore,
  }) => {
    const { settings, site, me } = await setUp(emptyStore);
    const [stuck, quick] = [await startReceiver(hanging), await startReceiver()];
    const hooks = [];
    while (hooks.length < 9) hooks.push(await me.subscribe(stuck.url, ['call.started', 'call.ended']));
    await me.store(...endedCalls(110));
    await bridge(settings);
    await expect.poll(() => stuck.requests.length).toBe(45);

    for (const one of [me, await customerOf(site)]) {
      const hook = await one.subscribe(quick.url);
      await one.store({ id: 'late', end: END });
      await expect.poll(hook.latest).toMatchObject({ state: 'delivered' });
    }
    expect(stuck.requests.map(({ response }) => response.destroyed)).toEqual(Array(45).fill(false));
    await me.api.deleteWebhook({ id: hooks[0].id });
    expect(
      await runSql(settings, `select id from webhook_deliveries where webhook_id = '${hooks[0].id}'`),
    ).toEqual([]);
  });

  test('a private webhook is no longer sent to once the setting is off', async ({ emptyStore }) => {
    const { settings, me } = await setUp(emptyStore);
    const receiver = await startReceiver();
    const hook = await me.subscribe(receiver.url);
    await me.store({ id: 'a', end: END });
    await bridge({ ...settings, AVA_WEBHOOK_ALLOW_PRIVATE: false });
    await expect.poll(hook.latest).toMatchObject({ last_error: expect.stringContaining('ALLOW_PRIVATE') });
    expect(receiver.connections).toBe(0);
  });

  test('webhooks follow a change of AVA_SECRET, or are discarded', async ({ emptyStore }) => {
    const { settings, me } = await setUp(emptyStore);
    const receiver = await startReceiver();
    const hook = await me.subscribe(receiver.url);
    const [{ endpoint }] = await runSql(settings, 'select endpoint from webhooks');
    await me.store({ id: 'a', end: END });
    const { admin, backend, stop } = await bridge({ ...settings, AVA_SECRET: 'new' });
    expect(await backend.recordSecret()).toBe(false);
    expect(await admin.reviewSecret()).toEqual({ unreadable_plugins: [hook.id] });
    expect((await admin.listWebhooks()).webhooks).toMatchObject([{ url: null }]);
    expect(await status(admin.createWebhook({ url: receiver.url, account_id: me.id }))).toBe(409);
    expect(await status(admin.reencrypt({ old_secret: 'wrong' }))).toBe(400);
    await expect.poll(hook.latest).toMatchObject({ last_error: expect.stringContaining('AVA_SECRET') });

    expect(await admin.reencrypt({ old_secret: KEYS.AVA_SECRET })).toMatchObject({ unreadable_plugins: [] });
    passSeconds(10);
    await expect.poll(hook.latest).toMatchObject({ state: 'delivered' });
    expect(hook.verify(receiver.requests[0]).type).toBe('call.ended');
    const holds = (file) => readFileSync(join(settings.AVA_DATA_DIR, file)).includes(endpoint.slice(-20));
    expect(readdirSync(settings.AVA_DATA_DIR).filter(holds)).toEqual([]);
    expect(await admin.discardUnreadable()).toEqual({ plugins: [], webhooks: [] });
    await stop();

    const lost = (await serveForTest({ ...settings, AVA_SECRET: 'newer' })).admin;
    expect(await lost.discardUnreadable()).toEqual({ plugins: [], webhooks: [hook.id] });
    expect(await lost.listWebhooks()).toEqual({ webhooks: [] });
    expect(await status(lost.createWebhook({ url: receiver.url, account_id: me.id }))).toBe(200);
  });
});
