/* global document */
import { once } from 'node:events';
import { readFile } from 'node:fs/promises';
import { createServer } from 'node:http';
import { beforeEach, expect, onTestFinished, test } from 'vitest';
import { violations } from '../support/accessibility.js';
import { openPage, requireBrowser } from '../support/browser.js';
import { billCall, sampleCall, storeCalls } from '../support/call-records.js';
import { Participant } from '../support/participant.js';
import { useStack } from '../support/use-stack.js';

const MARKUP = '<img src=x onerror=alert(1)><b>Acme</b>';

const stack = useStack({ env: { AVA_WEBHOOK_ALLOW_PRIVATE: 'true' } });
beforeEach((context) => requireBrowser(context));

const admin = async (path) => (await stack.http('GET', path, stack.adminKey)).body;

async function openConsole(view = '', { signedIn = true } = {}) {
  const { page } = await openPage(`${stack.url}/console#${view}`);
  const dialog = page.getByRole('dialog');
  const button = (name, within = page) => within.getByRole('button', { name, exact: true });
  const desk = {
    page,
    dialog,
    button,
    go: (name) => page.getByRole('link', { name, exact: true }).click(),
    rows: (name) => page.getByRole('table', { name, exact: true }).locator('tbody tr'),
    sees: (text, within = page) => within.getByText(text).first().waitFor(),
    focused: () =>
      page.evaluate(() => document.activeElement.ariaLabel ?? document.activeElement.textContent),
    async signIn(key) {
      await page.getByLabel('Admin key').fill(key);
      await page.keyboard.press('Enter');
    },
    async submit(verb, fields = {}) {
      for (const [label, text] of Object.entries(fields))
        await dialog.getByLabel(label, { exact: true }).fill(text);
      await button(verb, dialog).click();
    },
    async expectAccessible(schemes = ['light', 'dark']) {
      for (const colorScheme of schemes) {
        await page.emulateMedia({ colorScheme });
        expect(await violations(page)).toEqual([]);
      }
      expect(await page.locator('main img, main b, dialog img, dialog b').count()).toBe(0);
    },
  };
  if (signedIn) await desk.signIn(stack.adminKey);
  return desk;
}

test('an operator signs in, watches a call, ends it and drains the worker', async () => {
  const desk = await openConsole('', { signedIn: false });
  const { page, dialog, button, sees, rows } = desk;
  await desk.signIn('not the key');
  await sees('not this server’s admin key');
  await desk.signIn(stack.account.token);
  await sees('an account’s token');
  await desk.expectAccessible(['light']);
  await desk.signIn(` AVA_ADMIN_KEY=${stack.adminKey} `);
  await sees('Ready for calls.');
  expect(await page.evaluate(() => [Object.values(sessionStorage), localStorage.length])).toEqual([
    [stack.adminKey],
    0,
  ]);

  const { token } = await stack.createAccount(MARKUP);
  const caller = await stack.connect({ curr_user_token: token });
  stack.openai.chat.on('Hello', 'Hello there.');
  await caller.ask('Hello', { speech: true });
  await page.getByRole('img', { name: /^Calls, .* highest 1 at/ }).waitFor();
  await page.getByRole('img', { name: /^Latency, .* Median: latest \d/ }).waitFor();
  await sees('Healthy', rows('providers').filter({ hasText: 'openai' }));
  await sees(/^1 of \d+$/, rows('workers'));
  await desk.expectAccessible();

  await desk.go('Calls');
  await sees(MARKUP, rows('sessions'));
  const end = rows('sessions').getByRole('button');
  await end.focus();
  for (let reads = 0; reads < 2; reads++) await page.waitForResponse('**/api/sessions');
  expect(await desk.focused()).toMatch(/^End /);
  await page.keyboard.press('Enter');
  await sees(`End this call of ${MARKUP}?`, dialog);
  expect(await desk.focused()).toBe('Cancel');
  await desk.expectAccessible();
  await page.keyboard.press('Escape');
  await expect.poll(desk.focused).toMatch(/^End /);
  expect((await admin('/api/sessions')).sessions).toMatchObject([{ ending: false }]);

  await page.keyboard.press('Enter');
  await dialog.waitFor();
  await page.keyboard.press('Tab');
  await page.keyboard.press('Enter');
  await caller.closed;
  await sees('Nobody is connected');

  const { body: ticket } = await stack.http('POST', '/api/rooms', token, { identity: 'asha', name: MARKUP });
  const host = await Participant.join(ticket);
  await sees(MARKUP, rows('rooms').locator('[data-title=People]'));
  await button(`End ${ticket.room}`).click();
  await desk.submit('End call');
  await sees('Ava is in no room');
  await expect.poll(() => host.agents).toEqual([]);

  await desk.go('Overview');
  await rows('workers')
    .getByRole('button', { name: /^Drain/ })
    .click();
  await sees('new callers will be turned away', dialog);
  await desk.submit('Drain worker');
  await sees('Not taking calls: every worker is drained');
  await expect.poll(async () => (await stack.http('GET', '/healthz')).status).toBe(503);
  expect(await desk.focused()).toMatch(/^Resume /);
  await page.keyboard.press('Enter');
  await desk.submit('Resume worker');
  await sees('Ready for calls.');

  await desk.go('Accounts');
  await desk.go(MARKUP);
  await sees('Model output', rows('spend by kind'));
  await page.getByRole('img', { name: /^By day, .* highest \$0\.0*[1-9]/ }).waitFor();
  await desk.expectAccessible();

  await button('Sign out').click();
  await page.getByLabel('Admin key').waitFor();
  expect(await page.evaluate(() => sessionStorage.length)).toBe(0);
});

test('a new account gets a working link, and a top-up counts once though it is sent again', async () => {
  for (let number = 1; number <= 30; number++) await stack.createAccount(`Customer ${number}`);
  const desk = await openConsole('accounts');
  const { page, dialog, button, sees, rows } = desk;
  await button('New account').click();
  await desk.submit('Create account', { Name: 'Zenith' });
  const link = await dialog.getByLabel('Playground link', { exact: true }).inputValue();
  const [start, token] = link.split('&token=');
  expect(start).toBe(`${stack.url}/docs#playground`);
  const own = async () => (await stack.http('GET', '/api/accounts', token)).body.accounts;
  expect(await own()).toMatchObject([{ name: 'Zenith', balance_usd: 10 }]);
  await desk.submit('Close');

  await sees('Zenith', rows('accounts'));
  expect(await rows('accounts').count()).toBe(25);
  await button('Next accounts').click();
  await sees(/^Customer 1$/, rows('accounts'));
  await page.getByLabel('Search accounts').fill('zen');
  await expect.poll(() => rows('accounts').count()).toBe(1);

  await button('Top up Zenith').click();
  await desk.submit('Top up', { 'Amount in US dollars': '1,50' });
  await sees('such as 25', dialog);
  await dialog.getByLabel('Amount').fill('$1,000.50');
  await button('Top up', dialog).evaluate((pressed) => [1, 2, 3].forEach(() => pressed.click()));
  await sees('The balance is $1,010.50.', page.getByRole('status'));

  // The server takes this one, and its answer is lost.
  await page.route('**/topups', (route) => route.fetch().then(() => route.abort()), { times: 1 });
  await button('Top up Zenith').click();
  await desk.submit('Top up', { 'Amount in US dollars': '5' });
  await sees('It is safe to send again.', dialog);
  await desk.expectAccessible(['dark']);
  await page.reload();
  await button('Top up Zenith').click();
  await desk.submit('Send again');
  await sees('The balance is $1,015.50.', page.getByRole('status'));
  expect(await own()).toMatchObject([{ balance_usd: 1015.5 }]);

  await desk.go('Zenith');
  await button('Issue a token').click();
  await desk.submit('Issue token', { Name: 'kiosk' });
  const issued = await dialog.getByLabel('Token', { exact: true }).inputValue();
  await desk.submit('Close');
  await button('Revoke first token').click();
  await desk.submit('Revoke token');
  await sees('Revoked');
  expect(await own()).toBeUndefined();
  expect((await stack.http('GET', '/api/accounts', issued)).status).toBe(200);

  await button('Delete account').click();
  await desk.submit('Delete account', { 'Type its name to confirm': 'Zenit' });
  await sees('not this account’s name', dialog);
  await desk.submit('Delete account', { 'Type its name to confirm': 'Zenith' });
  await sees('Deleted Zenith.');
  await sees('$1,015.50', page.getByRole('region', { name: 'Deleted accounts' }));
  expect((await stack.http('GET', '/api/accounts', issued)).status).toBe(401);
});

test('usage with no price is pointed out and priced, and a misspelt price is flagged', async () => {
  const line = {
    id: 'l',
    account_id: stack.account.id,
    session_id: 's',
    timestamp: new Date().toISOString(),
  };
  const lines = [{ ...line, kind: 'llm_output_tokens', provider: 'openai', model: MARKUP, quantity: 1 }];
  await stack.http('POST', '/billing/usage/batch', stack.env.AVA_SERVICE_KEY, { lines });
  const desk = await openConsole();
  const { page, button, sees, rows } = desk;
  await desk.go('Review the prices');
  await sees('Fallback: $15.00 a million', rows('unpriced models').filter({ hasText: MARKUP }));
  await page.getByLabel('Search list prices').fill('gpt-6-luna written');
  await sees('$0.125 a million', rows('list prices'));
  expect(await rows('list prices').first().innerText()).toMatch(/developers\.openai\.com.*20\d\d-\d\d-\d\d/s);

  await button(`Set price Model output (openai, ${MARKUP})`).click();
  await desk.submit('Set price', { 'US dollars': '0.40' });
  await sees('Applies', rows('your prices'));
  expect(await admin('/api/prices')).toEqual([
    { kind: 'llm_output_tokens', provider: 'openai', model: MARKUP, usd_per_unit: 4e-7 },
  ]);
  expect(await rows('unpriced models').filter({ hasText: MARKUP }).count()).toBe(0);

  await button('New price').click();
  await desk.submit('Set price', { Model: 'Nova3', 'US dollars': '0.0048' });
  await sees('Did you mean "nova-3"?', rows('your prices'));
  await desk.expectAccessible();
  await button('Remove Speech recognition (any hosted provider, Nova3)').click();
  await desk.submit('Remove price');
  await expect.poll(() => rows('your prices').count()).toBe(1);
});

test('editing a persona or a plugin loses none of its fields, and a lost server makes them stale', async () => {
  const desk = await openConsole('personas');
  const { page, dialog, button, sees, rows } = desk;
  await sees('No personas yet.');
  await button('New persona').click();
  await dialog.getByLabel('Account').selectOption(stack.account.id);
  await desk.submit('Create persona', {
    Name: 'Mira',
    'System prompt': 'Be brief.',
    'Other fields': 'voise: x',
  });
  await sees('voise', dialog.getByRole('alert'));
  await desk.expectAccessible(['light']);
  await desk.submit('Create persona', { 'Other fields': 'languages: [en-IN, hi]\ntemperature: 0.3' });
  await button('Edit Mira').click();
  await desk.submit('Save persona', { Name: MARKUP });
  await sees(MARKUP, rows('personas'));
  const [{ id }] = (await admin('/api/personas')).personas;
  expect(await admin(`/api/personas/${id}`)).toEqual({
    id,
    name: MARKUP,
    system_prompt: 'Be brief.',
    languages: ['en-IN', 'hi'],
    temperature: 0.3,
  });
  await button(`Delete ${MARKUP}`).click();
  await desk.submit('Delete persona');
  await sees('No personas yet.');

  const file = `id: clock\ntitle: Clock\ndescription: ${MARKUP}\ntools: [{name: now}]\nserver: {http: 'http://127.0.0.1:9/'}`;
  await desk.go('Plugins');
  await button('New plugin').click();
  await desk.submit('Add plugin', { 'Plugin file': file });
  await sees(MARKUP, rows('plugins'));
  await button('New plugin').click();
  await desk.submit('Add plugin', { 'Plugin file': file });
  await sees('already a plugin with the id clock', dialog);
  await desk.submit('Cancel');
  const [added] = (await admin('/api/plugins')).plugins;
  await button('Edit Clock').click();
  await desk.submit('Save plugin', { Server: 'http: http://127.0.0.1:19/' });
  await sees('http://127.0.0.1:19', rows('plugins'));
  expect((await admin('/api/plugins')).plugins).toEqual([{ ...added, runs_at: 'http://127.0.0.1:19' }]);
  await button('Delete Clock').click();
  await desk.submit('Delete plugin');
  await sees('No plugins yet.');

  await desk.go('Overview');
  await sees('Ready for calls.');
  await stack.bridge.stop();
  await sees(/cannot be reached.*These figures are stale/, page.getByRole('alert'));
  expect(await rows('workers').count()).toBe(1);
  expect(await page.getByText('Ready for calls.').isVisible()).toBe(false);
  await desk.expectAccessible(['light']);
  await stack.startBridge();
  await sees('Ready for calls.');
  expect(await page.getByRole('alert').count()).toBe(0);
});

async function downloaded(page, press) {
  const [download] = await Promise.all([page.waitForEvent('download'), press()]);
  return readFile(await download.path());
}

test('a past call is found by its words, read from a shared link, exported and deleted', async () => {
  const { id: account_id, token } = await stack.createAccount('Clinic');
  const persona_id = await stack.createPersona({ name: 'Desk' }, token);
  const call = sampleCall(account_id, {
    id: 'call_first',
    persona_id,
    user_id: 'asha & co',
    words: `Refund ${MARKUP}`,
  });
  const later = Array.from({ length: 30 }, (_, n) =>
    sampleCall(account_id, {
      id: `call_${n}`,
      started_at: new Date(Date.UTC(2026, 2, 3, 9, n)).toISOString(),
    }),
  );
  later[0].end = { ...later[0].end, reason: 'cut_off', detail: MARKUP };
  await storeCalls(stack, [call, ...later]);
  await billCall(stack, call);

  const desk = await openConsole('calls');
  const { page, button, sees, rows } = desk;
  const listed = () => rows('calls').locator('code').allTextContents();
  await page.getByLabel('Account', { exact: true }).selectOption({ label: 'Clinic' });
  await expect.poll(async () => (await listed())[0]).toBe('call_29');
  await button('Older calls').click();
  await expect.poll(listed).toEqual(['call_4', 'call_3', 'call_2', 'call_1', 'call_0', 'call_first']);
  await desk.expectAccessible();
  await page.getByLabel('End reason').selectOption('cut_off');
  await expect.poll(listed).toEqual(['call_0']);
  await rows('calls').getByRole('link').first().click();
  await sees('Cut off: its worker died');
  await sees(MARKUP, page.getByRole('region', { name: 'Details' }));
  await desk.go('All calls');
  expect(await page.getByLabel('End reason').inputValue()).toBe('cut_off');

  await desk.go('Clear');
  await page.getByLabel('Persona', { exact: true }).selectOption(persona_id);
  await expect.poll(listed).toEqual(['call_first']);
  await page.getByLabel('User id').fill('asha & co');
  await page.getByLabel('From', { exact: true }).fill('2026-03-01T00:00');
  await page.getByLabel('Search calls').fill('REFUND');
  await page.keyboard.press('Enter');
  await sees('Found 1 call. The search has reached the oldest call.');
  expect(await desk.focused()).toBe('Search calls');
  await page.reload();
  expect(await page.getByLabel('User id').inputValue()).toBe('asha & co');
  expect(await page.getByLabel('From', { exact: true }).inputValue()).toBe('2026-03-01T00:00');
  await rows('calls').getByRole('link').first().click();

  const events = page.getByRole('list', { name: 'Events' }).getByRole('listitem');
  await sees(`Refund ${MARKUP}`, events);
  const texts = await events.allInnerTexts();
  expect(texts[1]).toMatch(/0:04.*Interrupted.*620 ms.*Model\s+300 ms/s);
  expect(texts[3]).toMatch(/move_appointment Confirmed.*"Friday".*B-17/s);
  expect(texts[4]).toMatch(/TTS · cartesia.*HTTP 503/s);
  await sees('The caller moved an appointment.');
  await sees('$0.00096', rows('cost by model').filter({ hasText: 'voxco' }));
  await sees('2 usage lines');
  await desk.expectAccessible();
  await page.setViewportSize({ width: 360, height: 740 });
  expect(await page.evaluate(() => document.documentElement.scrollWidth)).toBe(360);
  await page.setViewportSize({ width: 1280, height: 720 });

  await desk.go('Clinic');
  await page.getByLabel('Day (UTC)', { exact: true }).fill('2026-03-02');
  await desk.go('call_first');
  await sees('Successful');
  await stack.http('DELETE', `/api/accounts/${account_id}/history?user_id=asha%20%26%20co`, token);
  await page.reload();
  await sees('Erased: its words');
  expect(await page.getByText('Refund').count()).toBe(0);
  await button('Delete call').click();
  await desk.submit('Delete record');
  await sees('Deleted the record of call_first.');
  expect((await stack.http('GET', '/api/calls/call_first', token)).status).toBe(404);

  await desk.go('Accounts');
  await button('Export usage').click();
  const csv = await downloaded(page, () => desk.submit('Export CSV', { 'First day (UTC)': '2026-03-01' }));
  expect(String(csv)).toContain(`"${account_id}","Clinic","call_first"`);
  expect(String(csv)).toContain(`"${stack.account.id}","Test","s"`);
});

test('a long live call is followed on its last page, and searched', async () => {
  const call = sampleCall(stack.account.id, {
    id: 'call_long',
    started_at: new Date().toISOString(),
    end: undefined,
  });
  const said = (seq) => ({
    type: 'utterance',
    seq,
    at: call.started_at,
    speaker: 'Asha',
    user: `Line ${seq}.`,
  });
  const part = (from, length) => ({ ...call, events: Array.from({ length }, (_, n) => said(from + n)) });
  await storeCalls(
    stack,
    [0, 500, 1000, 1500].map((from) => part(from, 500)),
  );
  const { page, sees } = await openConsole('calls=call_long');
  await sees('Line 1999.');
  expect(await page.locator('.timeline li').count()).toBe(100);
  await storeCalls(stack, [part(2000, 1)]);
  await sees('Line 2000.');
  await page.getByLabel('Find in this call').fill('line 1234');
  await expect.poll(() => page.locator('.timeline .words').allTextContents()).toEqual(['Line 1234.']);
});

test("a persona's call settings are kept, and its real call is followed, ended and sent to a webhook", async () => {
  const received = [];
  const receiver = createServer((request, response) => {
    received.push(request.headers['webhook-id']);
    response.end();
  });
  await once(receiver.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => receiver.close().closeAllConnections());
  const url = `http://127.0.0.1:${receiver.address().port}/calls`;
  const { id: account_id, token } = await stack.createAccount('Surgery');
  const kept = {
    idle: { after_seconds: 60, say: 'Are you\nthere?', times: 0 },
    end_call: false,
    analysis: { schema: { type: 'object', properties: { score: { type: 'number', maximum: 5 } } } },
  };
  const persona_id = await stack.createPersona({ name: 'Nurse', ...kept }, token);

  const desk = await openConsole('personas');
  const { page, dialog, button, sees, rows } = desk;
  await button('Edit Nurse').click();
  await dialog.getByLabel('Record the audio').check();
  await desk.submit('Save persona', { Greeting: 'Good day.', 'Longest call (seconds)': '600' });
  await sees('Saved Nurse.');
  expect(await admin(`/api/personas/${persona_id}`)).toMatchObject({
    ...kept,
    greeting: 'Good day.',
    max_duration_seconds: 600,
    record_audio: true,
  });
  await button('Edit Nurse').click();
  await dialog.getByLabel('Analyse each call').uncheck();
  await desk.submit('Save persona', { Greeting: '' });
  await sees('Saved Nurse.');
  expect(Object.keys(await admin(`/api/personas/${persona_id}`)).sort()).toEqual([
    'end_call',
    'id',
    'idle',
    'max_duration_seconds',
    'name',
    'record_audio',
    'system_prompt',
  ]);

  await desk.go('Surgery');
  await button('New webhook').click();
  await dialog.getByLabel('call.started').uncheck();
  await desk.submit('Create webhook', { URL: url });
  expect(await dialog.getByLabel('Secret', { exact: true }).inputValue()).toMatch(/^whsec_/);
  await desk.submit('Close');

  const caller = await stack.connect({ curr_user_token: token, persona_id, receive_tts_chunks: true });
  const [{ clientId: callId }] = caller.all('session-created');
  await desk.go('Its calls');
  await rows('sessions').getByRole('link').first().click();
  await sees('Nothing has happened yet.');
  stack.openai.chat.on('Hello', 'Hello there.');
  await caller.ask('Hello', { speech: true });
  await sees('Hello there.', page.getByRole('list', { name: 'Events' }));
  await sees('Model output', rows('cost by model'));
  await button('End call').click();
  await desk.submit('End call');
  await caller.closed;
  await sees('Ended by operator');

  await expect.poll(async () => (await admin(`/api/calls/${callId}`)).has_recording).toBe(true);
  const { started_at, events } = await admin(`/api/calls/${callId}`);
  await page.reload();
  const audio = page.locator('audio');
  await expect.poll(() => audio.evaluate(({ duration }) => duration)).toBeGreaterThan(0);
  await audio.evaluate((element) => (element.playbackRate = 0));
  await page.getByText('Hello there.').click();
  expect(await audio.evaluate(({ currentTime }) => currentTime)).toBeCloseTo(
    (Date.parse(events[0].at) - Date.parse(started_at)) / 1000,
    1,
  );
  expect(await audio.getAttribute('src')).toMatch(/^blob:/);
  const saved = await downloaded(page, () => desk.go('Download audio'));
  expect(saved.subarray(0, 4).toString()).toBe('OggS');
  await desk.expectAccessible(['dark']);

  await desk.go('Surgery');
  await button(`Deliveries to ${url}`).click();
  await sees('Delivered', rows('deliveries'));
  await page.setViewportSize({ width: 390, height: 740 });
  expect(await rows('webhooks').evaluate((row) => row.scrollWidth - row.clientWidth)).toBe(0);
  await page.setViewportSize({ width: 1280, height: 720 });
  await desk.expectAccessible(['light']);
  await button(`Resend ${received[0]}`).click();
  await desk.submit('Resend');
  await expect.poll(() => received).toEqual([received[0], received[0]]);
  await button(`Delete ${url}`).click();
  await desk.submit('Delete webhook');
  await sees('No webhooks.');
  expect((await admin(`/api/webhooks?account_id=${account_id}`)).webhooks).toEqual([]);
});
