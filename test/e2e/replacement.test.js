import { RoomEvent } from '@livekit/rtc-node';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { setPrices } from '../support/billing.js';
import { lastPrompt } from '../support/history.js';
import { Participant } from '../support/participant.js';
import { startProxy } from '../support/proxy.js';
import { PHONE_TOOLS, TEXT_SNEHA } from '../support/tools.js';
import { useStack } from '../support/use-stack.js';

const QUIET = { modalities: ['text'] };
const stack = useStack({ withWorker: false });
let proxy, opener, secondBridge;

beforeAll(async () => {
  proxy = await startProxy(stack.url);
  [opener, secondBridge] = await Promise.all([startOtherBridge(), startOtherBridge(), startWorker()]);
});

afterAll(() => proxy?.close());

const startOtherBridge = () => stack.startSecondBridge({ AVA_BACKEND_URL: stack.url });
const startWorker = () => stack.startWorker({ AVA_BACKEND_URL: proxy.url, AVA_DRAIN_MS: '100' });
const responseNumbers = (host) => host.all('text-stream').map(({ response_id }) => +response_id.slice(5));
const backend = async (path) => (await stack.http('GET', path, stack.env.AVA_SERVICE_KEY)).body;

async function host(config, { token } = stack.account, url = stack.url) {
  const body = JSON.stringify({ identity: 'ravi', config: { ...QUIET, ...config } });
  const headers = { authorization: `Bearer ${token}` };
  const ticket = await (await fetch(`${url}/api/rooms`, { method: 'POST', headers, body })).json();
  expect(ticket.error).toBeUndefined();
  const participant = await Participant.join(ticket);
  // Without a track, LiveKit takes three seconds to announce someone.
  await participant.openMicrophone();
  await participant.first('session-created');
  return Object.assign(participant, { name: ticket.room });
}

async function ask(participant, text) {
  const { length } = participant.answers;
  await participant.send({ type: 'get_chat_completion', text });
  await expect.poll(() => participant.answers).toHaveLength(length + 1);
  return participant.answers.at(-1);
}

async function beginAction(participant) {
  stack.openai.chat.on(/Text Sneha$/, { calls: [TEXT_SNEHA] });
  await participant.send({ type: 'get_chat_completion', text: 'Text Sneha' });
  await participant.first('tool-calls');
}

async function emptyWallet({ id: account_id }) {
  await setPrices(stack, { tts_characters: 1 });
  const used = { kind: 'tts_characters', provider: 'openai', model: 'tts', quantity: 10, estimated: false };
  const line = { id: 'x', account_id, session_id: 'x', features: [], timestamp: new Date(), ...used };
  await stack.http('POST', '/billing/usage/batch', stack.env.AVA_SERVICE_KEY, { lines: [line] });
}

async function expectNewAva(participant) {
  const sessions = () => participant.all('session-created').map(({ clientId }) => clientId);
  await expect.poll(sessions).toEqual([expect.any(String), expect.any(String)]);
  await expect.poll(() => participant.agents).toHaveLength(1);
}

async function expectNoRepeat(participant, title) {
  stack.openai.chat.on(/Text Sneha$/, { calls: [TEXT_SNEHA] }, 'One moment.');
  expect(await ask(participant, 'Text Sneha')).toContain(`couldn't confirm: ${title}.`);
  expect(participant.all('tool-calls')).toHaveLength(1);
}

// One death serves every case, since each takes seconds to be noticed.
test('when a worker is killed, each room that should get a new Ava gets one, and the others learn why not', async () => {
  const personaId = await stack.createPersona({ tools: PHONE_TOOLS });
  const [revoker, pauper] = await Promise.all([stack.createAccount(), stack.createAccount('Pauper', 5)]);
  const second = (
    await stack.http('POST', `/api/accounts/${revoker.id}/tokens`, stack.adminKey, { name: 'x' })
  ).body;
  const ticket = (await stack.http('POST', '/start', stack.account.token, { transport: 'livekit' })).body;
  const [meeting, secret, revoked, unpaid, dismissed, poisoned, rtvi] = await Promise.all([
    host({ personaId, start_prompt: 'Greet them' }, stack.account, opener.url),
    host({ personaId, ephemeral_session: true }),
    host({}, second),
    host({}, pauper),
    host(),
    host(),
    Participant.join(ticket),
  ]);
  const rtviMessages = [];
  rtvi.room.on(RoomEvent.DataReceived, (packet) => rtviMessages.push(JSON.parse(Buffer.from(packet))));

  await expect.poll(() => meeting.answers).toHaveLength(1);
  await meeting.send({ type: 'update_additional_current_context', additional_current_context: 'On page 7' });
  await meeting.send({ type: 'update_user_details', user_details: { city: 'Pune' } });
  await meeting.send({ type: 'update_sys_prompt', prompt: 'Speak like a pirate' });
  await ask(meeting, 'My cat is Miso');
  await beginAction(meeting);
  await ask(secret, 'The password is swordfish');
  await beginAction(secret);
  await dismissed.send({ type: 'manual_disconnect' });
  await expect.poll(() => dismissed.agents).toEqual([]);
  // Each new agent in this room fails as she takes over.
  proxy.intercept = ({ url }, forward) =>
    url.includes(`${poisoned.name}/claim`) ? new Response('', { status: 500 }) : forward();
  const { claim } = await backend(`/service/rooms/${secret.name}/claim`);
  expect(claim.state.actions).toMatchObject([{ name: 'send_message' }]);
  expect(JSON.stringify(claim)).not.toMatch(new RegExp(`swordfish|Sneha|${stack.account.token}`));

  const [dead] = meeting.agents;
  const before = responseNumbers(meeting);
  opener.child.kill('SIGKILL');
  stack.worker.child.kill('SIGKILL');
  await stack.http('DELETE', `/api/tokens/${second.id}`, stack.adminKey);
  await emptyWallet(pauper);
  await startWorker();

  await expectNewAva(meeting);
  expect(meeting.agents[0].identity).not.toBe(dead.identity);
  await expectNoRepeat(meeting, 'Send message (Sneha)');
  expect(meeting.answers).toHaveLength(3);
  expect(Math.min(...responseNumbers(meeting).slice(before.length))).toBeGreaterThan(Math.max(...before));
  const { system, context, turns } = lastPrompt(stack);
  for (const setting of ['librarian', 'On page 7', 'Pune', 'like a pirate'])
    expect(system + context).toContain(setting);
  expect(turns.join()).toContain('My cat is Miso');
  expect(meeting.all('ack_user_details')).toHaveLength(1);
  expect(stack.logs().split(`"room":"${meeting.name}","msg":"Ava was replaced`)).toHaveLength(2);

  await expectNewAva(secret);
  await expectNoRepeat(secret, 'Send message');
  const disk = await stack.disk();
  for (const words of ['swordfish', 'like a pirate', stack.account.token])
    expect(disk.includes(words)).toBe(false);

  expect((await revoked.first('session-error')).message).toMatch(/Authentication failed/);
  expect((await unpaid.first('session-error')).message).toMatch(/insufficient_credits/);
  expect((await poisoned.first('session-error')).message).toMatch(/cut off 3 times/);
  await expect.poll(() => rtviMessages.at(-1)).toMatchObject({ type: 'error', data: { fatal: true } });
  for (const { name } of [revoked, unpaid, poisoned, dismissed]) {
    await expect
      .poll(async () => (await stack.participants(name)).map(({ identity }) => identity))
      .toEqual(['ravi']);
    expect((await backend(`/service/rooms/${name}/claim`)).claim.lease).toBe('left');
  }
});

test("a room that the end of a worker's drain cuts off gets a new Ava, and its host is not sent away", async () => {
  const meeting = await host({ personaId: await stack.createPersona({ max_duration_seconds: 600 }) });
  const startedAt = async () =>
    (await backend(`/service/rooms/${meeting.name}/claim`)).claim.state?.started_at;
  await expect.poll(startedAt).toBeGreaterThan(0);
  const before = await startedAt();
  const draining = stack.worker;
  await Promise.all([draining.stop(), startWorker()]);
  await expectNewAva(meeting);
  expect(await ask(meeting, 'Hello')).toContain('Hello');
  // The time limit counts from here.
  expect(await startedAt()).toBe(before);
  expect(meeting.all('self_disconnect')).toEqual([]);
});

// Last, because it leaves the bridge draining.
test("a draining bridge gives its own room a new Ava, and leaves another bridge's to the others", async () => {
  const other = await startOtherBridge();
  const [own, foreign] = await Promise.all([host(), host({}, stack.account, other.url)]);
  const leaving = stack.worker;
  await Promise.all([opener.stop(), secondBridge.stop(), other.stop(), startWorker()]);
  stack.bridge.child.kill('SIGTERM');
  await stack.bridge.waitFor(/Draining/);
  await leaving.stop();

  await expectNewAva(own);
  await ask(own, 'Hello');
  expect((await backend(`/service/rooms/${foreign.name}/claim`)).claim.lease).toBe('vacant');
  await startOtherBridge();
  await expectNewAva(foreign);
});
