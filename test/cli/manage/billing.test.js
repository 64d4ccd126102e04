import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { billCall, sampleCall, storeCalls } from '../../support/call-records.js';
import { startProxy } from '../../support/proxy.js';
import { useStack } from '../../support/use-stack.js';
import { shell } from './shell.js';

const stack = useStack({ withWorker: false });
const remote = () => shell({ AVA_BACKEND_URL: stack.url, AVA_ADMIN_KEY: stack.adminKey });

test('a new account opens with $10, a top-up counts once, and a policy changes only where told', async () => {
  const ava = remote();
  expect(await ava.text('accounts create Acme')).toContain('with $10.00');
  await ava.text('accounts topup Acme $2.50 --id payment_1');
  expect(await ava.text('accounts topup Acme 2.50 --id payment_1')).toContain('balance is $12.50');
  await ava.text('accounts billing Acme --postpaid --exempt kiosk,tv');
  expect(await ava.json('accounts billing Acme --prepaid')).toEqual({
    balance_usd: 12.5,
    postpaid: false,
    exempt_sources: ['kiosk', 'tv'],
  });
});

test("a deleted account's totals are listed, summed and exported by its id", async () => {
  const ava = remote();
  const { id } = await stack.createAccount('Asha Rao', 5);
  const used = { kind: 'tts_characters', provider: 'local', model: 'piper', quantity: 12 };
  const lines = [
    { ...used, id: 'a', account_id: id, session_id: 's', timestamp: '2026-01-31T10:00:00Z' },
    {
      ...used,
      id: 'b',
      account_id: id,
      session_id: 's',
      timestamp: '2026-01-31T10:00:00Z',
      provider: 'acme',
    },
  ];
  await stack.http('POST', '/billing/usage/batch', stack.env.AVA_SERVICE_KEY, { lines });
  expect(await ava.text('accounts delete --yes', 'Asha Rao')).toContain(`usage --account ${id}`);

  expect(await ava.text('accounts list --deleted')).toMatch(
    new RegExp(`${id} .* UTC +\\$5\\.00 +\\$0\\.00048 +\\$4\\.99952\n`),
  );
  expect(await ava.text('usage --by day --account', id)).toMatch(
    /2026-01-31 +24 +\$0\.00048\n.*deleted account .* \$4\.99952/s,
  );
  expect(await ava.text('usage --csv --account', id)).toContain(`"${id}","","s"`);
  expect(await ava.refusal('usage --account', 'Asha Rao')).toContain('There is no account');
  expect((await stack.disk()).includes('Asha Rao')).toBe(false);
});

test('a widget token carries the priced options that it was issued with, and a misspelt feature is refused', async () => {
  const ava = remote();
  const issue = `tokens widget ${await stack.createPersona()}`;
  const { token } = await ava.json(
    `${issue} --features avatar,Presentation --stt-provider sarvam --any-language`,
  );
  expect(
    (await stack.http('POST', '/service/admissions', stack.adminKey, { token })).body.grant,
  ).toMatchObject({
    session_features: ['avatar', 'presentation'],
    stt_provider: 'sarvam',
    any_language: true,
  });
  expect(await ava.refusal(`${issue} --features avtar`)).toMatch(/session_features.*avatar.*presentation/);
});

test('a top-up whose reply is lost says how to repeat it without paying twice', async () => {
  const { id } = await stack.createAccount('Lossy', 1);
  const proxy = await startProxy(stack.url);
  onTestFinished(proxy.close);
  proxy.intercept = ({ body }, forward) =>
    body.includes('amount_usd') ? forward().then(() => Promise.reject(new Error('Lost'))) : forward();
  const lossy = shell({ AVA_BACKEND_URL: proxy.url, AVA_ADMIN_KEY: stack.adminKey });
  const [flag] = /--id \S+/.exec(await lossy.refusal(`accounts topup ${id} 5`));
  expect(await remote().text(`accounts topup ${id} 5 ${flag}`)).toContain('balance is $6.00');
});

test('the list names sources, flags a price that matches nothing, and shows usage with no price', async () => {
  const ava = remote();
  expect(await ava.text('prices list --model gpt-6-luna')).toMatch(
    /^LIST PRICES\nFrom https:\/\/developers.openai.com\S+, read in .* on 20\d\d-\d\d-\d\d\.\n +openai +gpt-6-luna +llm_input_tokens +\$0\.10 a million\n/,
  );
  const flags = 'llm_input_tokens --model gpt6-luna';
  expect(await ava.text(`prices set ${flags} 0.2 --per 1000000`)).toMatch(/Warning: .*mean "gpt-6-luna"/);

  const { id: account_id } = await stack.createAccount();
  const line = { id: 'l', account_id, session_id: 's', quantity: 1, timestamp: new Date().toISOString() };
  const lines = [{ ...line, kind: 'llm_output_tokens', provider: 'openai', model: 'mistral-small' }];
  await stack.http('POST', '/billing/usage/batch', stack.env.AVA_SERVICE_KEY, { lines });
  expect(await ava.text('prices list')).toMatch(
    /Warning: .*gpt6-luna.*NO PRICE.*mistral-small.*the fallback/s,
  );
  await ava.text(`prices remove ${flags}`);
});

test('usage is priced as set, summed, and exported past its first page', async () => {
  const ava = remote();
  const { id: account_id } = await stack.createAccount('=Sum');
  await ava.text('prices set llm_input_tokens 0.4 --per 1000000 --provider Acme');
  await ava.text('prices feature avatar 50%');
  expect(await ava.text('prices list')).toMatch(/acme .* \$0\.0000004 +\$0\.40 a million.*avatar +50%/s);

  const line = {
    account_id,
    session_id: 'call',
    kind: 'llm_input_tokens',
    provider: 'acme',
    model: 'a "b"',
    features: ['avatar'],
    quantity: 1,
    estimated: true,
    timestamp: '2026-01-31T23:59:00.000Z',
  };
  for (const batch of [0, 1, 2]) {
    const lines = Array.from({ length: 334 }, (_, n) => ({ ...line, id: `line_${batch}_${n}` }));
    await stack.http('POST', '/billing/usage/batch', stack.env.AVA_SERVICE_KEY, { lines });
  }

  expect(await ava.text('usage --by day --to 2026-01-31 --account', account_id)).toMatch(
    /2026-01-31 +1002 +\$0\.0006012\nTotal +1002 +\$0\.0006012\n/,
  );
  const records = (await ava.text('usage --csv --account', account_id)).trimEnd().split('\r\n');
  expect(records).toHaveLength(1 + 1002);
  expect(records.at(-1)).toBe(
    `"line_2_333","${line.timestamp}","${account_id}","'=Sum","call","llm_input_tokens","acme","a ""b""","avatar",1,true,0.0000006,"","operator"`,
  );

  await ava.text('prices remove llm_input_tokens --provider acme');
  expect((await stack.http('GET', '/api/prices', stack.adminKey)).body).toEqual([]);
});

test("every account's usage is exported past its first page, deleted accounts' too", async () => {
  const ava = remote();
  const [kept, gone] = [await stack.createAccount('@Kept'), await stack.createAccount('Gone')];
  const used = { session_id: 's', kind: 'tts_characters', provider: 'acme', model: '=1', quantity: 1 };
  for (const [batch, { id: account_id }] of [kept, gone, kept].entries()) {
    const line = { ...used, account_id, timestamp: '2026-02-10T10:00:00Z' };
    const lines = Array.from({ length: 400 }, (_, n) => ({ ...line, id: `all_${batch}_${n}` }));
    await stack.http('POST', '/billing/usage/batch', stack.env.AVA_SERVICE_KEY, { lines });
  }
  await stack.http('DELETE', `/api/accounts/${gone.id}`, stack.adminKey);

  const csv = await ava.text('usage --all --from 2026-02-10 --to 2026-02-10');
  const [header, ...records] = csv.trimEnd().split('\r\n');
  expect(header).toMatch(/^id,timestamp,account_id,account_name,session_id,/);
  expect(new Set(records).size).toBe(1200);
  expect(records.filter((record) => record.includes(`"${kept.id}","'@Kept"`))).toHaveLength(800);
  expect(records.filter((record) => record.includes(`"${gone.id}",""`))).toHaveLength(400);
  expect(records[0]).toContain(`"'=1"`);
  expect(await ava.text('usage --csv --from 2026-02-10 --to 2026-02-10')).toBe(csv);
});

test('calls are found, shown with their cost and no terminal escape, and deleted', async () => {
  const ava = remote();
  const { id: account_id, token } = await stack.createAccount('Clinic');
  const persona_id = await stack.createPersona({ name: 'Desk' }, token);
  const words = 'Refund \x1b]0;title\x07\x9b2J\u202e now\nplease';
  const call = sampleCall(account_id, { id: 'call_a', persona_id, user_id: 'asha', words });
  const end = { at: '2026-03-03T09:00:05Z', reason: 'cut_off' };
  await storeCalls(stack, [
    call,
    sampleCall(account_id, { id: 'call_b', started_at: '2026-03-03T09:00:00Z', end }),
  ]);
  await billCall(stack, call);

  expect(await ava.text('calls list --account Clinic')).toMatch(
    /call_b .* 0:05 +cut_off .*\ncall_a +2026-03-02 09:00 UTC +1:15 +caller_hangup +3 +1 +\$0\.00096 +Clinic +Desk +asha\n$/,
  );
  const found = await ava.json(
    'calls list --search REFUND --persona Desk --user asha --reason caller_hangup --to 2026-03-02',
  );
  expect(found).toMatchObject([{ id: 'call_a' }]);
  expect(await ava.refusal('calls list --reason hangup')).toContain('one of caller_hangup');

  const shown = await ava.text('calls show call_a');
  expect(shown).toMatch(/0:04 +caller +Refund \\u001b.* now\\nplease\n +ava \(interrupted\) +Of course/);
  expect(shown).toContain('620 ms: End of turn 200 ms, STT 150 ms, Model 300 ms, TTS 100 ms');
  expect(shown).toMatch(
    /move_appointment, on the server: confirmed in 240 ms\n.*Friday.*\n.*B-17.*\n.*tts cartesia: It/,
  );
  expect(shown).toMatch(/success +yes.*tts_characters +voxco +alto +24 +\$0\.00096\n$/s);
  const json = await ava.text('calls show call_a --json');
  expect(JSON.parse(json)).toMatchObject({ events: { 1: { user: words } }, usage: { length: 2 } });
  expect((shown + json).replaceAll('\n', '')).not.toMatch(/[\p{Cc}\u202e]/u);

  expect(await ava.refusal('calls recording call_a --output a.ogg')).toMatch(/recording/);
  expect(readdirSync(ava.cwd)).toEqual([]);
  const audio = Buffer.from('OggS\0\xff', 'latin1');
  const part = { account_id, offset: 0, audio: audio.toString('base64'), last: true };
  await stack.http('POST', '/service/calls/call_a/recording', stack.env.AVA_SERVICE_KEY, part);
  await shell({ AVA_DATA_DIR: stack.dataDir }).text(
    'calls recording call_a --output',
    join(ava.cwd, 'a.ogg'),
  );
  await ava.text('calls recording call_a --output b.ogg');
  expect(readdirSync(ava.cwd).map((name) => readFileSync(join(ava.cwd, name)))).toEqual([audio, audio]);

  expect(await ava.text('calls end call_a')).toContain('has already ended');
  expect(await ava.refusal('calls delete call_a')).toContain('--yes');
  await ava.text('calls delete call_a --yes');
  expect((await stack.http('GET', '/api/calls/call_a', token)).status).toBe(404);

  // Both still go on: one has lost its record, and the other's worker was out of reach.
  expect(await ava.text('calls end call_b --yes')).toContain('is cut off');
  const token_id = (await stack.http('GET', `/api/accounts/${account_id}/tokens`, token)).body.tokens[0].id;
  const sessions = ['call_a', 'call_b'].map((id) => ({ ...call, id, token_id, room: id, people: [] }));
  const report = { sessions, serial: 0, tally: [] };
  const orders = async () =>
    (await stack.http('PUT', '/service/reports/worker', stack.env.AVA_SERVICE_KEY, report)).body.end;
  expect(await orders()).toEqual(['call_b']);
  await ava.text('calls end call_a --yes');
  expect((await orders()).sort()).toEqual(['call_a', 'call_b']);
});
