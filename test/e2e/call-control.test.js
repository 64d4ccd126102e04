import { setTimeout as sleep } from 'node:timers/promises';
import { afterEach, expect, test, vi } from 'vitest';
import { WebSocket } from 'ws';
import { AvaClient } from '../../client/index.js';
import { Caller } from '../support/caller.js';
import { leaveAll, Participant } from '../support/participant.js';
import { closeSockets, overLiveKit, overSocket } from '../support/rtvi-peer.js';
import { call } from '../support/tools.js';
import { useStack } from '../support/use-stack.js';

const stack = useStack();
afterEach(async () => {
  closeSockets();
  vi.unstubAllGlobals();
  await leaveAll();
});

/** The stand-in's voice takes 50 ms a character. */
const mostOf = (text) => text.length * 50 * 0.8;
const hungUp = (end_reason) => ({ type: 'self_disconnect', reason: 'abandoned', end_reason });
const post = async (path, body) => (await stack.http('POST', path, stack.account.token, body)).body;

test('a late caller hears the whole greeting, keeps the call by cutting into a goodbye, and hears the next', async () => {
  const [greeting, goodbye] = ['Hello Asha, welcome.', 'Goodbye now.'];
  const personaId = await stack.createPersona({
    greeting: 'Hello {{name}} {{surname}}, welcome.',
    end_call: true,
  });
  const config = { personaId, variables: { name: 'Asha' } };
  const client = await stack.connect(config);
  expect((await client.response()).text).toBe(greeting);
  // Longer than any other opening waits.
  await sleep(3200);
  const caller = await new Caller(client).offer();
  await client.next('speech_end');
  await expect.poll(() => caller.heardMs).toBeGreaterThan(mostOf(greeting));
  expect(stack.openai.chatRequests).toEqual([]);

  const second = await stack.connect({ ...config, receive_tts_chunks: true });
  await second.next('speech_chunk');
  expect(stack.openai.speechRequests.map(({ body }) => body.input)).toEqual([greeting]);

  const long = 'It was a pleasure to talk to you today, and I wish you a very good evening.';
  stack.openai.chat.on('That is all', { text: long, calls: [call('end_call')] });
  stack.openai.chat.on('Wait, my address.', { text: goodbye, calls: [call('end_call')] });
  await client.ask('That is all', { speech: true });
  expect(stack.openai.chatRequests[0].body.messages[1]).toEqual({ role: 'assistant', content: greeting });
  await caller.waitForAudio(200);
  stack.deepgram.transcript = 'Wait, my address.';
  await caller.say('Wait, my address');
  await client.next('user_speech_end');
  const before = caller.heardMs;
  expect(await client.closed).toBe(1000);
  expect(caller.heardMs - before).toBeGreaterThan(mostOf(goodbye));
  expect(client.frames.at(-1)).toEqual(hungUp('agent_hangup'));
});

test("a call ends without an error in rooms, over RTVI's transports and in the browser client", async () => {
  const [greeting, goodbye] = ['Welcome.', 'Goodbye.'];
  const phrases = { idle_goodbye: goodbye, time_up: goodbye };
  const idle = { after_seconds: 0.5, times: 1, say: 'Hello?' };
  const persona_id = await stack.createPersona({ greeting, idle, phrases });
  const said = [greeting, idle.say, goodbye];

  async function inRoom() {
    const host = await Participant.join(
      await post('/api/rooms', { identity: 'asha', config: { persona_id } }),
    );
    expect(await host.first('self_disconnect')).toEqual(hungUp('idle'));
    expect([host.frames[0].type, host.answers]).toEqual(['session-created', said]);
    expect(host.loudMs).toBeGreaterThan(mostOf(said.join('')));
    await expect.poll(() => host.agents).toEqual([]);
  }

  async function overRtvi(transport, connect) {
    const peer = await connect(await post('/start', { transport, body: { persona_id } }));
    if (peer.participant) await expect.poll(() => peer.participant.agents[0]?.trackPublications.size).toBe(1);
    await peer.ready();
    await expect.poll(() => peer.all('server-message')).toContainEqual(hungUp('idle'));
    if (peer.closed) expect(await peer.closed).toBe(1000);
    else await expect.poll(() => peer.participant.agents).toEqual([]);
    expect([peer.all('bot-tts-text').map(({ text }) => text), peer.all('error')]).toEqual([said, []]);
  }

  async function inOurClient() {
    vi.stubGlobal('WebSocket', WebSocket);
    const persona = await stack.createPersona({ greeting, max_duration_seconds: 1, phrases });
    const ava = new AvaClient({ url: stack.url, token: stack.account.token, persona, speaker: false });
    ava.connect();
    await expect.poll(() => ava.state.ending?.code).toBe('hung_up');
    expect(ava.state.entries.map(({ text }) => text)).toEqual([greeting, goodbye]);
  }

  await Promise.all([
    inRoom(),
    overRtvi('websocket', overSocket),
    overRtvi('livekit', overLiveKit),
    inOurClient(),
  ]);
  expect(stack.openai.chatRequests).toEqual([]);
});

test('a caller on the keypad is not silent', async () => {
  const persona_id = await stack.createPersona({ idle: { after_seconds: 1.5, times: 0 } });
  const body = { persona_id, modalities: ['text'] };
  const peer = await overSocket(await post('/start', { transport: 'websocket', body }));
  await peer.ready();
  for (const key of '1234567#') {
    await peer.send('dtmf', { buttons: [key] });
    await sleep(300);
  }
  await peer.expectReply('You said: DTMF: 1234567#');
  expect(peer.all('bot-llm-text')[0].text).toMatch(/^You/);
});
