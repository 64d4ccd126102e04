import { expect, test, vi } from 'vitest';
import { Metrics } from '../../../common/metrics.js';
import {
  ids,
  KEYS,
  MIRA,
  onEachDatabase,
  passSeconds,
  runSql,
  serveForTest,
  status,
  usageLine,
} from './fixture.js';

const started_at = '2026-01-02T03:04:05.000Z';
const worker = (id, fields) => ({
  id,
  free_calls: 3,
  process: {
    ...{ slot: id, host: 'one', pid: 1, mode: 'shared', calls: 1, max_calls: 4, load: 0.25 },
    ...{ memory_mb: 100, exiting: false, started_at, ...fields },
  },
});
const session = (id, fields) => ({
  ...{ id, account_id: 'acct_a', token_id: 'tok_a', protocol: 'ava', transport: 'socket' },
  ...{ client_source: 'web', started_at, room: `ava-${id}`, people: [], ...fields },
});

function rowsOf(...events) {
  const metrics = new Metrics();
  for (const event of events) metrics.add(event);
  return metrics.take();
}

async function scrape({ url }, key = KEYS.AVA_ADMIN_KEY) {
  const response = await fetch(`${url}/metrics`, { headers: { authorization: `Bearer ${key}` } });
  return response.ok ? (await response.text()).split('\n') : response.status;
}

onEachDatabase(() => {
  test('a drain reaches its worker and whatever replaces it, and leaves it out of the load', async ({
    site: { admin, service },
  }) => {
    passSeconds(60);
    expect(await admin.listWorkers()).toEqual({ workers: [], load: 1 });
    await service.reportWorker(worker('a'));
    await service.reportWorker(worker('b', { load: 0.75 }));
    await service.reportCalls({
      id: 'call',
      worker_id: 'b',
      memory_mb: 50,
      sessions: [session('s')],
      serial: 0,
      tally: [],
    });
    expect(await admin.listWorkers()).toMatchObject({
      workers: [{ memory_mb: 100 }, { memory_mb: 150 }],
      load: 0.5,
    });

    await admin.drainWorker({ id: 'a' });
    expect(await admin.listWorkers()).toMatchObject({
      workers: [{ draining: true }, { draining: false }],
      load: 0.75,
    });
    passSeconds(60);
    expect(await status(admin.drainWorker({ id: 'b' }))).toBe(404);
    const heir = worker('heir', { slot: 'a' });
    expect(await service.reportWorker(heir)).toEqual({ draining: true });
    await admin.resumeWorker({ id: 'heir' });
    expect(await service.reportWorker(heir)).toEqual({ draining: false });
  });

  test('sessions last as long as they are reported, and a room counts once', async ({
    site: { admin, service },
  }) => {
    passSeconds(600);
    const report = (id, sessions) =>
      service.reportCalls({ id, worker_id: id, sessions, serial: 0, tally: [] });
    const { id: token_id } = await admin.createToken(await admin.createAccount({ name: 'Host' }));
    const room = { transport: 'room', room: 'Café\0', token_id };
    await report('one', [session('s1'), session('s2', room), session('s3', { account_id: 'acct_b' })]);
    await report('two', [session('s4', room)]);
    const count = (except) => service.countSessions({ account_id: 'acct_a', token_id: 'tok_a', except });
    expect(await count([])).toEqual({ sessions: 2, of_token: 1 });
    expect(await count(['s1'])).toEqual({ sessions: 1, of_token: 0 });
    expect(await count([room.room])).toEqual({ sessions: 1, of_token: 1 });
    expect(ids((await service.loadSessions({ account_id: 'acct_a' })).sessions)).toEqual(['s1', room.room]);

    await admin.endSession({ id: 's2' });
    const people = [{ identity: 'ravi', name: 'Ravi' }];
    expect(await report('one', [session('s2', { ...room, people })])).toEqual({ end: ['s2'], revoked: [] });
    const { sessions } = await admin.listSessions();
    expect(sessions).toMatchObject([
      { id: 's2', worker_id: 'one', people, ending: true },
      { id: 's4', worker_id: 'two', ending: false },
    ]);
    passSeconds(6);
    expect(await admin.listSessions()).toEqual({ sessions: [] });
    expect(await status(admin.endSession({ id: 's4' }))).toBe(404);
  });

  test('a session is ordered to end when its token, issuer, persona or account goes, and not at expiry', async ({
    site,
  }) => {
    const { admin, service } = site;
    const { id, api, persona_id } = await site.customer();
    const issuer = await admin.createToken({ id, ttl_seconds: 60 });
    const widget = (by, fields) => by.createWidgetToken({ persona_id, ...fields });
    const other = await api.createPersona(MIRA);
    const tokens = {
      issuer,
      issued: await widget(site.as(issuer.token)),
      single: await widget(api),
      ofPersona: await widget(api, { persona_id: other.id }),
      last: await widget(admin),
    };
    const sessions = Object.entries(tokens).map(([name, token]) =>
      session(name, { account_id: id, token_id: token.id }),
    );
    async function revoked() {
      const reply = await service.reportCalls({ id: 'holder', sessions, serial: 0, tally: [] });
      expect(reply.end).toEqual(reply.revoked);
      return reply.revoked.sort();
    }

    // Each new widget token purges the expired ones: first before any report, then long after.
    for (const seconds of [3601, 2 * 86_400]) {
      passSeconds(seconds);
      await widget(api);
      expect(await revoked()).toEqual([]);
    }
    await api.revokeToken(tokens.single);
    expect(await revoked()).toEqual(['single']);
    await api.revokeToken(issuer);
    expect(await revoked()).toEqual(['issued', 'issuer', 'single']);
    await api.deletePersona(other);
    expect(await revoked()).toEqual(['issued', 'issuer', 'ofPersona', 'single']);

    await runSql(site.settings, 'alter table tokens rename to hidden');
    const duringOutage = await status(revoked());
    await runSql(site.settings, 'alter table hidden rename to tokens');
    expect(duringOutage).toBe(500);
    await admin.deleteAccount({ id });
    expect(await revoked()).toHaveLength(5);
  });

  test('a report counts once, is plotted for a day, and stays in every bridge’s metrics', async ({
    emptyStore,
  }) => {
    const settings = await emptyStore();
    const [site, other] = [await serveForTest(settings), await serveForTest(settings)];
    const { admin, service } = site;
    vi.setSystemTime('2030-01-01T10:01:00Z');
    const turns = Array.from({ length: 100 }, (_, at) => ({
      kind: 'turn',
      stage: 'tts',
      ms: at < 90 ? 420 : 2200,
    }));
    const groq = { stage: 'llm', provider: 'groq' };
    const failure = { kind: 'failed_request', ...groq, error: 'groq answered HTTP 500' };
    const first = {
      id: 'p',
      serial: 1,
      tally: rowsOf({ kind: 'call' }, { kind: 'failed_call' }, failure, ...turns),
    };
    await Promise.all([service.reportCalls(first), other.service.reportCalls(first)]);
    const groqNow = async () => (await admin.listProviders()).providers[0];
    expect(await groqNow()).toMatchObject({ status: 'failing', latency_p50_ms: null });

    const served = { kind: 'request', ...groq, ms: 180 };
    passSeconds(120);
    await service.reportCalls({ id: 'p', serial: 2, tally: rowsOf(served, served) });
    expect((await groqNow()).status).toBe('degraded');
    passSeconds(300);
    await service.reportCalls({ id: 'p', serial: 3, tally: rowsOf(served, { kind: 'call' }) });
    expect(await groqNow()).toEqual({
      ...{ ...groq, status: 'ok', requests: 4, failures: 1, latency_p50_ms: 180, latency_p95_ms: 180 },
      last_error: { message: failure.error, at: '2030-01-01T10:01:00.000Z' },
    });

    const busy = { turns: 100, errors: 2, latency_p50_ms: 420, latency_p95_ms: 2200 };
    const [hour, day] = [await admin.getSeries(), await admin.getSeries({ range: 'day' })];
    expect([hour.points.length, day.points.length]).toEqual([60, 96]);
    expect(hour.points.at(-8)).toEqual({ at: '2030-01-01T10:01:00.000Z', calls: 1, ...busy });
    expect(hour.points.at(-1)).toMatchObject({ calls: 1, turns: 0, latency_p50_ms: null });
    expect(day.points.at(-1)).toEqual({ at: '2030-01-01T10:00:00.000Z', calls: 2, ...busy });

    passSeconds(26 * 3600);
    await service.reportCalls({ id: 'q', serial: 1, tally: [] });
    expect(await runSql(settings, 'select * from tallies where minute > 0')).toEqual([]);
    expect(await runSql(settings, 'select id from reporters')).toEqual([{ id: 'q' }]);
    expect(await scrape(other)).toEqual(await scrape(site));
    expect(await scrape(site)).toEqual(
      expect.arrayContaining([
        'ava_calls_total 2',
        'ava_answer_seconds_bucket{answer="voice",le="0.5"} 90',
        'ava_answer_seconds_bucket{answer="voice",le="+Inf"} 100',
        'ava_answer_seconds_sum{answer="voice"} 59.8',
        'ava_provider_requests_total{stage="llm",provider="groq"} 4',
        'ava_provider_failures_total{stage="llm",provider="groq"} 1',
      ]),
    );
    expect([await scrape(site, 'wrong'), await scrape(site, KEYS.AVA_SERVICE_KEY)]).toEqual([401, 403]);
  });

  test('tool calls are counted under a limited number of names, and are no provider’s requests', async ({
    emptyStore,
  }) => {
    const site = await serveForTest(await emptyStore());
    const { admin, service } = site;
    const called = (executor, tool, outcome = 'failed') => ({
      kind: 'tool_call',
      executor,
      tool,
      outcome,
      ms: 180,
    });
    let serial = 0;
    const report = (...events) =>
      service.reportCalls({ id: 'p', serial: ++serial, tally: rowsOf(...events) });
    const counters = async () =>
      (await scrape(site)).filter((line) => line.startsWith('ava_tool_calls_total'));

    await report(...Array.from({ length: 103 }, (_, at) => called('client', `t${at}`)));
    await report(
      called('client', 'late'),
      called('client'),
      called('client', 't0'),
      called('server', 'book'),
    );
    expect(await counters()).toHaveLength(102);
    expect(await scrape(site)).toEqual(
      expect.arrayContaining([
        'ava_tool_calls_total{executor="client",tool="(other)",outcome="failed"} 5',
        'ava_tool_calls_total{executor="client",tool="t0",outcome="failed"} 2',
        'ava_tool_seconds_bucket{executor="server",tool="book",le="0.2"} 1',
        'ava_tool_seconds_sum{executor="server",tool="book"} 0.18',
      ]),
    );
    expect((await admin.listProviders()).providers).toEqual([]);
    expect((await admin.getSeries()).points.filter(({ errors }) => errors > 0)).toEqual([]);

    passSeconds(20 * 86_400);
    await report(called('client', 't0', 'confirmed'));
    passSeconds(11 * 86_400);
    await report(called('client', 'late'));
    expect((await counters()).sort()).toEqual([
      'ava_tool_calls_total{executor="client",tool="(other)",outcome="failed"} 5',
      'ava_tool_calls_total{executor="client",tool="late",outcome="failed"} 1',
      'ava_tool_calls_total{executor="client",tool="t0",outcome="confirmed"} 1',
      'ava_tool_calls_total{executor="client",tool="t0",outcome="failed"} 2',
    ]);
  });

  test('spend is summed for today and thirty days, with a repeated line counted once', async ({ site }) => {
    const [{ id }, idle] = [await site.customer(), await site.customer()];
    await site.admin.setPrices({ prices: [{ kind: 'tts_characters', usd_per_unit: 0.1 }] });
    vi.setSystemTime('2030-03-01T00:00:01Z');
    const lines = [0, 0, 1, 29, 30].map((days, at) =>
      usageLine(`l${at}`, {
        account_id: id,
        timestamp: new Date(Date.now() - days * 86_400_000).toISOString(),
      }),
    );
    await site.service.recordUsage({ lines: lines.slice(0, 1) });
    await site.service.recordUsage({ lines });
    const { accounts } = await site.admin.listSpend();
    expect(Object.fromEntries(accounts.map((account) => [account.id, account]))).toMatchObject({
      [id]: { balance_usd: -0.5, today_usd: 0.2, last_30_days_usd: 0.4 },
      [idle.id]: { today_usd: 0, last_30_days_usd: 0 },
    });
    expect((await site.admin.listPersonas()).personas).toHaveLength(2);
  });
});
