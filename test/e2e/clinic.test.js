import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { createInterface } from 'node:readline';
import { fileURLToPath } from 'node:url';
import { afterEach, beforeEach, expect, onTestFinished, test } from 'vitest';
import { violations } from '../support/accessibility.js';
import { freePort, machineEnv } from '../support/ava-process.js';
import { closePages, openPage, recording, requireBrowser, silence } from '../support/browser.js';
import { call } from '../support/tools.js';
import { useStack } from '../support/use-stack.js';

const path = (name) => fileURLToPath(new URL(`../../examples/clinic/${name}`, import.meta.url));

beforeEach((context) => requireBrowser(context));
const stack = useStack({ env: { AVA_CONFIG: path('ava.config.ts'), AVA_WEBHOOK_ALLOW_PRIVATE: 'true' } });
// Runs before the stack's own clean-up, which waits for every call to end.
afterEach(closePages);

/** `received` holds the webhooks that the example has verified and printed. */
async function startExample() {
  const CLINIC_PORT = `${await freePort()}`;
  const env = { ...machineEnv, AVA_URL: stack.url, AVA_TOKEN: stack.account.token, CLINIC_PORT };
  const server = spawn(process.execPath, [path('server.js')], { env, stdio: ['ignore', 'pipe', 'inherit'] });
  onTestFinished(() => server.kill());
  const lines = createInterface(server.stdout);
  const [ready] = await once(lines, 'line');
  const received = [];
  lines.on('line', (line) => received.push(JSON.parse(line)));
  return { url: /http\S+/.exec(ready)[0], received };
}

test('a patient is greeted, books a time and is hung up on, and the clinic gets the signed record', async () => {
  const { url, received } = await startExample();
  const [greeting, booked, goodbye] = [
    "Hello Sam, this is the clinic's appointment line. This call is recorded. How can I help?",
    'You are booked for Monday.',
    'Goodbye, Sam.',
  ];
  const fields = { booked: true, needs_call_back: false };
  stack.deepgram.transcript = 'book me in for Monday';
  stack.openai.chat.on(/Monday/, { calls: [call('book_appointment', { time: 'Monday 09:30' })] }, booked);
  stack.openai.chat.on('that is all', { text: goodbye, calls: [call('end_call')] });
  stack.openai.side.on(/needs_call_back/, JSON.stringify({ summary: 'Sam booked.', success: true, fields }));

  const microphone = [silence(8), recording('0880'), silence(5), recording('0930'), silence(1)];
  const { page, press, textsOf, status, loudMs } = await openPage(url, { microphone });
  await press('Call');
  await expect.poll(() => textsOf('li.response')).toEqual([greeting]);
  await expect.poll(loudMs).toBeGreaterThan(500);
  expect(stack.openai.chatRequests).toEqual([]);
  await expect.poll(() => textsOf('li.response')).toContain(booked);
  stack.deepgram.transcript = 'that is all';
  await expect.poll(() => textsOf('button')).toEqual(['Call']);
  expect(await textsOf('li')).toEqual([greeting, 'book me in for Monday', booked, 'that is all', goodbye]);
  expect(await status()).toMatch(/ended/);
  expect(await violations(page)).toEqual([]);

  await expect.poll(() => received.map(({ type }) => type).sort()).toEqual(['call.analyzed', 'call.ended']);
  const [ended, analyzed] = ['call.ended', 'call.analyzed'].map(
    (type) => received.find((event) => event.type === type).data,
  );
  expect(ended).toMatchObject({ user_id: 'patient-1042', end_reason: 'agent_hangup', has_recording: true });
  expect(ended.cost_usd).toBeGreaterThan(0);
  expect(ended.events.filter(({ type }) => type === 'turn')).toMatchObject([
    { origin: 'server', assistant: greeting },
    { user: 'book me in for Monday', assistant: booked, ending: 'whole' },
    { user: 'that is all', assistant: goodbye, ending: 'whole' },
  ]);
  expect(ended.events).toContainEqual(
    expect.objectContaining({ name: 'book_appointment', executor: 'server', outcome: 'confirmed' }),
  );
  expect(analyzed.analysis).toEqual({ summary: 'Sam booked.', success: true, fields });

  const forged = { 'webhook-id': 'a', 'webhook-timestamp': `${Math.floor(Date.now() / 1000)}` };
  const headers = { ...forged, 'webhook-signature': 'v1,AAAA', 'content-type': 'application/json' };
  expect((await fetch(`${url}/webhook`, { method: 'POST', headers, body: '{}' })).status).toBe(401);
  const { token } = await (await fetch(`${url}/token`, { method: 'POST' })).json();
  expect((await stack.http('GET', `/api/calls/${ended.id}`, token)).status).toBe(403);
  expect((await stack.http('GET', '/api/calls', stack.account.token)).body.calls).toHaveLength(1);
});
