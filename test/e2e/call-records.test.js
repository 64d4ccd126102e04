import { expect, test } from 'vitest';
import { joinOwnRoom } from '../support/own-room.js';
import { heldReply, LONG_REPLY } from '../support/replies.js';
import { sideRequests } from '../support/side-jobs.js';
import { bytesOf, speak } from '../support/speech.js';
import { call, nextCalls, PHONE_TOOLS, PLAY, TEXT_SNEHA } from '../support/tools.js';
import { useStack } from '../support/use-stack.js';

const ANALYSIS = /^Analyse a finished call/;
const PATIENTLY = { timeout: 30_000, interval: 100 };

const stack = useStack({ env: { AVA_TURN_SUGGESTIONS: 'false', DEFAULT_TTS_PROVIDER: 'openai' } });

const idOf = (client) => client.all('session-created')[0].clientId;
const get = async (path, token = stack.account.token) => (await stack.http('GET', path, token)).body;

/** The call's record, once it has these fields. */
async function recordWith(id, fields, token) {
  let record;
  await expect
    .poll(async () => (record = await get(`/api/calls/${id}`, token)), PATIENTLY)
    .toMatchObject(fields);
  return record;
}

/** The one call of a new account, once it has ended. */
async function onlyCall({ token }) {
  await expect.poll(async () => (await get('/api/calls', token)).calls, PATIENTLY).toHaveLength(1);
  const [{ id }] = (await get('/api/calls', token)).calls;
  return recordWith(id, { end_reason: expect.any(String) }, token);
}

async function sendConfig(value) {
  const client = await stack.open();
  client.send({ type: 'initial_config', value });
  return client;
}

test('a call leaves its turns as they were heard, its tools, its errors, its cost and its analysis', async () => {
  const schema = { type: 'object', properties: { to: { type: 'string' }, day: { type: 'string' } } };
  const personaId = await stack.createPersona({ tools: PHONE_TOOLS, analysis: { schema } });
  const analysis = { summary: 'Sneha was texted.', success: true, fields: { to: 'Sneha' } };
  const held = heldReply(
    'Here it is:\n```json\n',
    `${JSON.stringify({ ...analysis, fields: { to: 'Sneha', day: null } })}\n\`\`\``,
  );
  stack.openai.side.on(ANALYSIS, held);
  stack.openai.chat.on('Text Sneha', { calls: [TEXT_SNEHA] }, 'Sent.');
  stack.openai.chat.on('Break', { status: 400 });
  stack.openai.chat.on('Talk', LONG_REPLY);
  stack.openai.chat.on('Play', { calls: [PLAY] });
  const user = { user_id: 'asha', metadata: { plan: 'gold' } };
  const client = await stack.connect({ personaId, receive_tts_chunks: true, ...user });

  const asked = client.ask('Text Sneha');
  (await nextCalls(client))[0].answer({ success: true });
  await asked;
  await client.ask('My pin is 8642', { exclude_from_chat_history: true });
  await client.ask('Break');
  await client.ask('Talk', { speech: true });
  await client.next('ai_speech_start');
  client.send({ type: 'stop_speech' });
  await client.next('speech_end');
  client.send({ type: 'clear_agent_chat_history' });
  client.send({ type: 'get_chat_completion', text: 'Play', speech: false });
  await nextCalls(client);
  await client.close();

  const ended = await recordWith(idOf(client), { end_reason: 'caller_hangup' });
  expect(ended).toMatchObject({
    ...user,
    persona_id: personaId,
    protocol: 'ava',
    transport: 'socket',
    turns: 5,
  });
  expect(ended.events).toMatchObject([
    {
      origin: 'text',
      user: 'Text Sneha',
      assistant: 'Sent.',
      ending: 'whole',
      latency_ms: expect.any(Number),
    },
    {
      name: 'send_message',
      arguments: '{"to":"Sneha"}',
      outcome: 'confirmed',
      duration_ms: expect.any(Number),
    },
    { excluded: true, ending: 'whole' },
    { user: 'Break', ending: 'failed' },
    { type: 'error', stage: 'llm', provider: 'openai' },
    { user: 'Talk', ending: 'interrupted', timing: { first_audio_ms: expect.any(Number) } },
    { user: 'Play', ending: 'interrupted' },
    { name: 'play_song', outcome: 'unconfirmed' },
  ]);
  expect(ended.events[5].assistant?.length ?? 0).toBeLessThan(LONG_REPLY.length / 2);
  expect(ended.analysis).toBeUndefined();

  const releasedAt = new Date().toISOString();
  held.release();
  const analysed = await recordWith(idOf(client), { analysis });
  const { lines } = await get(`/api/accounts/${stack.account.id}/usage?session_id=${ended.id}`);
  const sum = (some) => some.reduce((usd, { cost_usd }) => usd + cost_usd, 0);
  expect(ended.cost_usd).toBeCloseTo(sum(lines.filter(({ timestamp }) => timestamp < releasedAt)), 9);
  expect(analysed.cost_usd).toBeCloseTo(sum(lines), 9);
  expect(analysed.cost_usd).toBeGreaterThan(ended.cost_usd);
  expect(
    JSON.stringify([
      analysed.events.map(({ user, assistant }) => [user, assistant]),
      sideRequests(stack, ANALYSIS),
    ]),
  ).not.toContain('pin is');
});

test('a tool call that was refused is in the timeline, with the cause', async () => {
  const personaId = await stack.createPersona({ tools: PHONE_TOOLS });
  stack.openai.chat.on('Send it', { calls: [call('send_message', { too: 'Sneha' })] }, 'To whom?');
  const client = await stack.connect({ personaId });
  await client.ask('Send it');
  await client.close();

  const { events } = await recordWith(idOf(client), { end_reason: 'caller_hangup' });
  expect(events[1]).toMatchObject({
    name: 'send_message',
    arguments: '{"too":"Sneha"}',
    outcome: 'failed',
    result: expect.stringContaining('Not run, because of its arguments'),
  });
});

test('an ephemeral call leaves figures, no words and no analysis', async () => {
  const personaId = await stack.createPersona({ analysis: {} });
  const client = await stack.connect({ personaId, ephemeral_session: true });
  await client.ask('Marmalade');
  client.send({ type: 'manual_disconnect' });
  const record = await recordWith(idOf(client), {
    end_reason: 'caller_hangup',
    events: [{ ending: 'whole' }],
  });
  expect(JSON.stringify(record)).not.toContain('Marmalade');
  expect((await stack.disk()).includes('Marmalade')).toBe(false);
  expect(sideRequests(stack, ANALYSIS)).toEqual([]);
});

test('a meeting keeps what was not put to Ava, and the turn that was', async () => {
  stack.openai.sideScript = ({ messages }) =>
    JSON.stringify({ respond: /Ava, hello/.test(messages.at(-1).content) });
  const client = await stack.connect({ ambient_intelligence: true, modalities: ['text'] });
  for (const [name, words] of [
    ['Ravi', 'Numbers are up.'],
    ['Tom', 'Ava, hello?'],
  ]) {
    client.send({ type: 'speaker_context', speaker_name: name });
    stack.deepgram.transcript = words;
    const pcm = Buffer.concat([bytesOf(speak('Let us get started', 16_000)), Buffer.alloc(2 * 16 * 2200)]);
    client.sendBinary({ type: 'mic_audio', sampleRate: 16_000 }, pcm);
    await client.next('user_speech_end');
  }
  await client.response();
  await client.close();
  const { events } = await recordWith(idOf(client), { end_reason: 'caller_hangup' });
  expect(events).toMatchObject([
    { type: 'utterance', speaker: 'Ravi', user: 'Numbers are up.' },
    { type: 'turn', origin: 'speech', speaker: 'Tom', user: 'Ava, hello?', ending: 'whole' },
  ]);
});

test("a room's call is recorded under its room, with its chat", async () => {
  const host = await joinOwnRoom(stack, 'own-room', 'asha', {});
  const { clientId } = await host.first('session-created');
  await host.sendText('lk.chat', 'Hello there');
  await recordWith(clientId, {
    events: [{ type: 'turn', speaker: 'asha', user: 'Hello there', ending: 'whole' }],
  });
  await stack.http('POST', `/api/calls/${clientId}/end`, stack.account.token);
  await recordWith(clientId, { end_reason: 'operator', transport: 'room', room: 'own-room' });
});

const UNPAID = { end_reason: 'billing', end_detail: expect.stringContaining('wallet is empty') };
const NO_PERSONA = { end_reason: 'refused', end_detail: 'There is no such persona in this account.' };
const post = (path, body) => (token) => stack.http('POST', path, token, body);

test.each([
  [
    'a socket with an empty wallet',
    0,
    (token) => sendConfig({ curr_user_token: token, user_id: 'asha' }),
    { ...UNPAID, user_id: 'asha' },
  ],
  [
    'a socket with an unknown persona',
    1,
    (token) => sendConfig({ curr_user_token: token, personaId: 'nobody' }),
    NO_PERSONA,
  ],
  [
    'a socket with a bad setting',
    1,
    (token) => sendConfig({ curr_user_token: token, user_id: ' ' }),
    { end_reason: 'refused', end_detail: expect.stringMatching(/^user_id/) },
  ],
  ['POST /start', 0, post('/start', {}), { ...UNPAID, protocol: 'rtvi', transport: 'socket' }],
  [
    'the rooms API',
    1,
    post('/api/rooms', { identity: 'asha', config: { personaId: 'nobody' } }),
    { ...NO_PERSONA, transport: 'room' },
  ],
  [
    'a direct dispatch',
    0,
    (token) => joinOwnRoom(stack, 'unpaid', 'asha', { curr_user_token: token }),
    { ...UNPAID, room: 'unpaid' },
  ],
  [
    'a client that leaves during set-up',
    1,
    async (token) => (await sendConfig({ curr_user_token: token })).socket.close(),
    { end_reason: 'caller_hangup' },
  ],
])('a call that never began has a record: %s', async (_, balance, attempt, expected) => {
  const account = await stack.createAccount('Refused', balance);
  await attempt(account.token);
  const record = await onlyCall(account);
  expect(record).toMatchObject({ ...expected, events: [], cost_usd: 0 });
  expect(JSON.stringify(record)).not.toContain(account.token);
});

test('a killed worker leaves what had happened, marked as cut off, and a call with no worker is refused', async () => {
  const client = await stack.connect({ personaId: await stack.createPersona() });
  await client.ask('First');
  stack.openai.chat.on('Second', heldReply('Half '));
  client.send({ type: 'get_chat_completion', text: 'Second', speech: false });
  const events = [{ user: 'First', assistant: 'You said: First' }, { user: 'Second' }];
  await recordWith(idOf(client), { events, ended_at: null });
  stack.worker.child.kill('SIGKILL');
  await recordWith(idOf(client), { events, end_reason: 'cut_off' });

  const account = await stack.createAccount();
  const { message } = await (await sendConfig({ curr_user_token: account.token })).next('session-error');
  expect(await onlyCall(account)).toMatchObject({ end_reason: 'refused', end_detail: message });
});
