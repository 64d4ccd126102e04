import { expect, test } from 'vitest';
import { backendRoutes } from '../../../protocol/backend.js';
import {
  callUpdate,
  ids,
  KEYS,
  MIRA,
  onEachDatabase,
  outcome,
  passSeconds,
  runSql,
  serveForTest,
  status,
  summary,
  TORCH,
  turn,
} from './fixture.js';

const ROUTES = Object.entries(backendRoutes);
/** Never looked up, since no sender runs here. */
const HOOK_URL = 'https://crm.invalid/ava';

/** For each route, inputs with which the account `me` reaches for what belongs to `them`. */
const reaches = (me, them) => {
  const persona = { id: them.persona_id };
  const history = [
    { id: them.id },
    { id: them.id, persona_id: me.persona_id },
    { id: me.id, persona_id: them.persona_id },
  ];
  const at = { ...persona, account_id: me.id };
  return {
    getAccount: [{ id: them.id }],
    deleteAccount: [{ id: them.id }],
    createToken: [{ id: them.id }],
    listTokens: [{ id: them.id }],
    revokeToken: [{ id: them.token_id }, { id: them.widget_id }],
    createWidgetToken: [{ persona_id: them.persona_id }],
    createPersona: [{ ...MIRA, account_id: them.id }],
    listPersonas: [{ account_id: them.id }],
    getPersona: [persona],
    replacePersona: [{ ...MIRA, ...persona, name: 'Changed' }],
    deletePersona: [persona],
    getAgentData: [persona],
    exportHistory: history,
    deleteHistory: history,
    listMeetings: [{ id: them.id }],
    getTranscript: [{ id: them.session_id }],
    deleteTranscript: [{ id: them.session_id }],
    getRoomTranscript: [{ room: them.session_id }, { room: them.session_id, account_id: them.id }],
    listCalls: [{ id: them.id }],
    getCall: [{ id: them.session_id }],
    getRecording: [{ id: them.session_id }],
    endCall: [{ id: them.session_id }],
    deleteCall: [{ id: them.session_id }],
    createWebhook: [{ url: HOOK_URL, account_id: them.id }],
    listWebhooks: [{ account_id: them.id }],
    deleteWebhook: [{ id: them.webhook_id }],
    listDeliveries: [{ id: them.webhook_id }],
    resendDelivery: [
      { id: them.webhook_id, delivery_id: them.delivery_id },
      { id: me.webhook_id, delivery_id: them.delivery_id },
    ],
    topUp: [{ account_id: them.id, id: 'gift', amount_usd: 1 }],
    setBillingPolicy: [{ id: them.id, postpaid: true, exempt_sources: [] }],
    listUsage: [{ id: them.id }],
    sumUsage: [{ id: them.id, by: 'kind' }],
    listAccountPlugins: [{ id: them.id }],
    connectPlugin: [{ id: them.id, plugin_id: 'torch' }],
    disconnectPlugin: [{ id: them.id, plugin_id: 'torch' }],
    loadPersona: [at, { ...at, tools_config: them.tools_config }],
    loadMemory: [at],
    storeTurn: [{ ...at, turn: turn('planted') }],
    dropTurn: [{ ...at, turn_id: 't1' }],
    storeSummary: [{ ...at, epoch: 0, summary: summary('planted'), covers: ['t1'], replaces: [] }],
  };
};
/** These name nothing of an account's, answer with a refusal or serve every account, and have tests of their own. */
const NAME_NOTHING = [
  'createAccount',
  'listAccounts',
  'admit',
  'reportWorker',
  'getCapacity',
  'reportCalls',
  'loadSessions',
  'countSessions',
  'listWorkers',
  'drainWorker',
  'resumeWorker',
  'listSessions',
  'endSession',
  'getSeries',
  'listProviders',
  'listSpend',
  'listAllUsage',
  'listAllCalls',
  'storeCalls',
  'getRecordingStart',
  'storeRecordingPart',
  'getPrices',
  'setPrices',
  'getListPrices',
  'reviewPrices',
  'getFeatureRates',
  'setFeatureRates',
  'readWallet',
  'recordUsage',
  'putPlugin',
  'listPlugins',
  'deletePlugin',
  'loadPlugins',
  'loadCatalogue',
  'switchPlugin',
  'reviewSecret',
  'reencrypt',
  'discardUnreadable',
  'storeTranscript',
  'readRoomClaim',
  'claimRoom',
  'settleRoomClaim',
  'releaseRoomClaim',
  'renewRoomLease',
  'listOrphanedRooms',
];
const NOBODY = {
  id: 'acct_x',
  persona_id: 'persona_x',
  session_id: 'sess_x',
  token_id: 'tok_x',
  widget_id: 'tok_y',
  webhook_id: 'wh_x',
  delivery_id: 'msg_x',
  tools_config: 'x',
};
const refusalOf = (account_id, refusal) => ({
  refusal,
  account_id,
  token_id: expect.stringMatching(/^tok_/),
});

onEachDatabase(() => {
  test.for(ROUTES.filter(([name]) => !NAME_NOTHING.includes(name)).map(([name]) => name))(
    "%s treats what is another account's as if it did not exist",
    async (name, { site }) => {
      const [me, them] = [await site.customer(), await site.customer()];
      them.token_id = (await them.api.listTokens({ id: them.id })).tokens[0].id;
      them.widget_id = (await them.api.createWidgetToken({ persona_id: them.persona_id })).id;
      them.tools_config = (await them.api.getAgentData(them.at)).tools_config;
      await site.service.storeTurn({ ...them.at, turn: turn('t1') });
      const id = (them.session_id = `sess_${them.id}`);
      const lines = [{ id: 'l1', kind: 'join', speaker: 'Ravi', text: '', timestamp: turn('t1').timestamp }];
      await site.service.storeTranscript({ id, account_id: them.id, room: id, lines });
      for (const one of [me, them]) one.webhook_id = (await one.api.createWebhook({ url: HOOK_URL })).id;
      await site.service.storeCalls({ updates: [callUpdate(id, them.id, { user_id: 'ravi' })] });
      await site.service.storeRecordingPart({ id, account_id: them.id, offset: 0, audio: 'T2dnUw==' });
      them.delivery_id = (await them.api.listDeliveries({ id: them.webhook_id })).deliveries[0].id;
      await site.admin.putPlugin(TORCH);
      await them.api.connectPlugin({ id: them.id, plugin_id: 'torch' });
      const holdings = () =>
        Promise.all([
          them.api.listTokens({ id: them.id }),
          them.api.listPersonas(),
          them.api.getTranscript({ id }),
          them.api.getCall({ id }),
          them.api.listAllCalls(),
          them.api.listWebhooks(),
          them.api.listDeliveries({ id: them.webhook_id }),
          them.api.listAccountPlugins({ id: them.id }),
          site.service.loadMemory(them.at),
          site.service.readWallet({ id: them.id }),
        ]);
      const before = await holdings();

      const { key } = backendRoutes[name];
      const call = (key === 'service' ? site.service : me.api)[name];
      const attempt = (target) => Promise.all(reaches(me, target)[name].map((input) => outcome(call(input))));
      const answers = await attempt(them);
      expect(answers).toEqual(await attempt(NOBODY));
      expect(new Set(answers.map((answer) => answer.status))).toEqual(new Set([key === 'admin' ? 403 : 404]));
      expect(await holdings()).toEqual(before);
    },
  );

  test("lists hold only the caller's own, and everything for the admin", async ({ site }) => {
    const [me, them] = [await site.customer(), await site.customer()];
    expect(ids((await me.api.listAccounts()).accounts)).toEqual([me.id]);
    expect((await me.api.listPersonas()).personas).toEqual([{ ...me.at, name: 'Mira' }]);
    expect(ids((await site.admin.listAccounts()).accounts)).toEqual(expect.arrayContaining([me.id, them.id]));
    expect((await site.admin.listPersonas()).personas).toContainEqual({ ...them.at, name: 'Mira' });
  });

  test('every route opens to its own key and the admin key, and to no other', async ({ site }) => {
    const { token, api, persona_id } = await site.customer();
    const widget = (await api.createWidgetToken({ persona_id })).token;
    const keys = { admin: KEYS.AVA_ADMIN_KEY, service: KEYS.AVA_SERVICE_KEY, account: token, widget };
    for (const [name, route] of ROUTES) {
      const answer = (key) => status(site.as(key)[name](route.path.includes(':id') ? { id: 'x' } : {}));
      expect([await answer(''), await answer('ava_unknown')], name).toEqual([401, 401]);
      for (const [kind, key] of Object.entries(keys)) {
        expect(kind === 'admin' || kind === route.key ? [200, 400, 404] : [403], name).toContain(
          await answer(key),
        );
      }
    }
  });

  test('an account has several tokens, which expire and are revoked one by one', async ({ site }) => {
    const { id, token, api } = await site.customer();
    const brief = await site.admin.createToken({ id, name: 'brief', ttl_seconds: 60 });
    const extra = await site.admin.createToken({ id });
    const works = (key) => status(site.as(key).getAccount({ id }));
    expect(await Promise.all([token, brief.token, extra.token].map(works))).toEqual([200, 200, 200]);
    expect((await api.listTokens({ id })).tokens).toContainEqual({ ...brief, token: undefined });
    expect(JSON.stringify(await runSql(site.settings, 'select * from tokens'))).not.toContain(token.slice(4));

    await api.revokeToken({ id: extra.id });
    passSeconds(60);
    expect(await Promise.all([token, brief.token, extra.token].map(works))).toEqual([200, 401, 401]);
    for (const { token } of [brief, extra, { token: '\0\ud800' }]) {
      expect(await site.service.admit({ token })).toEqual({ refusal: 'token' });
    }
  });

  test('a widget token gets its own persona whatever it asks for, and is not listed', async ({ site }) => {
    const { id, api, persona_id } = await site.customer();
    const other = await api.createPersona(MIRA);
    const widget = await api.createWidgetToken({ persona_id });
    expect(widget.token).toMatch(/^ava_wgt_/);
    expect(
      await site.service.admit({ token: widget.token, persona_id: other.id, tools_config: 'x' }),
    ).toEqual({
      grant: { account_id: id, token_id: widget.id, widget: true, persona_id },
    });
    expect((await api.listTokens({ id })).tokens).toHaveLength(1);
  });

  test('a widget token expires no later than its issuer, and is purged a day later', async ({ site }) => {
    const { id, api, persona_id } = await site.customer();
    const issuer = await site.admin.createToken({ id, ttl_seconds: 60 });
    const widget = await site.as(issuer.token).createWidgetToken({ persona_id });
    expect(widget.expires_at).toBe(issuer.expires_at);
    passSeconds(60);
    expect(await site.service.admit(widget)).toEqual({ refusal: 'token' });
    passSeconds(86_400);
    await api.createWidgetToken({ persona_id });
    expect(await runSql(site.settings, `select id from tokens where id = '${widget.id}'`)).toEqual([]);
  });

  test('a widget token dies with its issuer and with its persona', async ({ site }) => {
    const { id, api, persona_id } = await site.customer();
    const issuer = await site.admin.createToken({ id });
    const issued = await site.as(issuer.token).createWidgetToken({ persona_id });
    const byAdmin = await site.admin.createWidgetToken({ persona_id });
    await api.revokeToken(issuer);
    expect(await site.service.admit(issued)).toEqual({ refusal: 'token' });
    expect(await site.service.admit(byAdmin)).toHaveProperty('grant');
    await api.deletePersona({ id: persona_id });
    expect(await site.service.admit(byAdmin)).toEqual({ refusal: 'token' });
  });

  test('the first token is the same at each start, and once revoked never returns', async ({ site }) => {
    const start = async (changes) =>
      (await serveForTest({ ...site.settings, ...changes })).backend.firstToken();
    const first = await start();
    expect(await start()).toBe(first);
    const { grant } = await site.service.admit({ token: first });
    await site.admin.revokeToken({ id: grant.token_id });
    const second = await start();
    await site.admin.deleteAccount({ id: grant.account_id });
    const third = await start();
    const fourth = await start({ AVA_SECRET: 'rotated' });
    const answers = [first, second, third, fourth].map((token) => status(site.as(token).listAccounts()));
    expect(await Promise.all(answers)).toEqual([401, 401, 401, 200]);
  });

  test("admission refuses alike a persona that is unknown, malformed or another account's", async ({
    site,
  }) => {
    const [me, them] = [await site.customer(), await site.customer()];
    const admit = (persona_id) => site.service.admit({ token: me.token, persona_id });
    const grant = { account_id: me.id, token_id: expect.any(String), widget: false };
    expect(await admit()).toEqual({ grant });
    expect(await admit(me.persona_id)).toEqual({ grant: { ...grant, persona_id: me.persona_id } });
    for (const id of [them.persona_id, me.persona_id.toUpperCase(), 'x', '\0', '\ud800', 'x'.repeat(9000)]) {
      expect(await admit(id)).toEqual(refusalOf(me.id, 'persona'));
    }
  });

  test('tools_config opens only whole, for its account and under its secret', async ({ site }) => {
    const [me, them] = [await site.customer(), await site.customer()];
    const seal = async (api, { at }) => (await api.getAgentData(at)).tools_config;
    const elsewhere = await serveForTest({ ...site.settings, AVA_SECRET: 'another' });
    const mine = await seal(me.api, me);
    const admit = (fields) => site.service.admit({ token: me.token, ...fields });
    expect((await admit({ tools_config: mine })).grant.persona_id).toBe(me.persona_id);

    const cut = mine.replace(/\.[\w-]{4}([\w-]{30,}\.)/, '.$1');
    for (const tools_config of [
      await seal(them.api, them),
      await seal(elsewhere.admin, me),
      cut,
      '\0',
      '....',
    ]) {
      expect(await admit({ tools_config })).toEqual(refusalOf(me.id, 'tools_config'));
      expect(await admit({ tools_config, persona_id: me.persona_id })).toHaveProperty('grant');
      expect(await site.service.loadPersona({ ...me.at, tools_config })).toEqual({
        id: me.persona_id,
        ...MIRA,
      });
    }
  });

  test('a sealed persona is used as it was sealed, for its own id and while it exists', async ({ site }) => {
    const { token, api, at } = await site.customer();
    const { tools_config } = await api.getAgentData(at);
    const other = await api.createPersona({ ...MIRA, name: 'Other' });
    await api.replacePersona({ ...MIRA, id: at.id, name: 'Renamed' });
    const name = async (fields) => (await site.service.loadPersona({ ...at, ...fields })).name;
    expect(await name({ tools_config })).toBe('Mira');
    expect(await name({})).toBe('Renamed');
    expect(await name({ tools_config, ...other })).toBe('Other');

    await api.deletePersona(at);
    expect(await site.service.admit({ token, tools_config })).toEqual(refusalOf(at.account_id, 'persona'));
    expect(await status(name({ tools_config }))).toBe(404);
  });
});
