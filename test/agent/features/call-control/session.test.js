import { pino } from 'pino';
import { expect, onTestFinished, test, vi } from 'vitest';
import { ProviderError } from '../../../../agent/providers/types.ts';
import { resolveSession } from '../../../../agent/session/config.ts';
import { SessionHooks } from '../../../../agent/session/hooks.ts';
import { VoiceSession } from '../../../../agent/session/voice-session.ts';
import { callSettings } from '../../../../agent/settings.ts';
import { plainAudioModels } from '../../../support/plain-audio-models.js';
import { tool } from '../../../support/tools.js';

const call = (name) => ({ id: name, name, arguments: '{}' });
const [END, BOOK] = [call('end_call'), call('book')];
const TIME_UP = "We've reached the time limit for this call, so I have to end it. Goodbye.";

/** A session on a fake clock, whose model gives `replies` in order. It is text alone unless `config` says otherwise. */
async function start(persona, { replies = [], config, hooks, ...options } = {}) {
  vi.useFakeTimers({ toFake: ['setInterval', 'clearInterval', 'setTimeout', 'clearTimeout', 'performance'] });
  const seen = { said: [], requests: [], turns: [], spoken: [] };
  let stt;
  const providers = {
    chat: {
      builtInTools: [],
      async *stream(request) {
        seen.requests.push(request);
        const [text, ...calls] = replies.shift();
        if (text) yield { kind: 'text', text };
        yield { kind: 'finish', reason: 'stop', calls };
      },
    },
    utility: {
      async *stream() {
        yield { kind: 'text', text: '{"honest": true}' };
      },
    },
    tts: {
      name: 'voice',
      async *synthesize({ text }) {
        seen.spoken.push(text);
        yield new Int16Array(24);
      },
    },
    stt: [
      {
        settleMs: 50,
        listen: (request) => ((stt = request), { write() {}, voiceStarted() {}, voiceStopped() {} }),
      },
    ],
  };
  const log = pino({ level: 'silent' });
  const services = {
    configFile: { hooks },
    providerRegistry: { choose: () => providers, hosted: () => [], descriptor() {} },
    marketplace: { forCall: () => ({ tools: [], load: async () => {}, close() {} }) },
    wallets: { of: () => ({ join() {}, leave() {}, report() {} }) },
    historyStore: {
      loadPersona: async () => ({ tools: [tool('book')], ...persona }),
      openHistory() {},
      storeLine() {},
    },
    audioModels: plainAudioModels(),
    metrics: { add() {} },
    settings: callSettings.parse({ AVA_TURN_SUGGESTIONS: 'false', TOOL_TIMEOUT_MS: 3_600_000 }),
  };
  const resolved = await resolveSession(
    { account_id: 'a', persona_id: 'p', user: {}, config: { modalities: ['text'], ...config } },
    services,
  );
  const session = new VoiceSession(resolved, services, {
    ...options,
    sessionId: 's',
    output: { write() {} },
    log,
    hooks: hooks && new SessionHooks('s', resolved, services, log),
    emit(event) {
      if (event.kind === 'responseEnded') seen.said.push(event.text);
      if (event.kind === 'turnChanged') seen.turns.push(structuredClone(event.turn));
    },
    end: (reason) => (seen.end = reason),
    onCrash: (error) => (seen.end = error),
  });
  onTestFinished(() => session.close().finally(() => vi.useRealTimers()));
  session.start();
  const wait = (ms) => vi.advanceTimersByTimeAsync(ms);
  const type = (text, from) => (session.sendText({ text }, from), wait(0));
  const offered = () => seen.requests.at(-1).tools.map((one) => one.function.name);
  await wait(0);
  return Object.assign(seen, { session, wait, type, offered, stt: () => stt });
}

test.for([
  ['with text', [['Bye now.', END]], 'Bye now.'],
  ['with no text', [['', END]], 'Goodbye.'],
  ['twice', [['', END, END]], 'Goodbye.'],
])('end_call %s makes one request and one goodbye', async ([, replies, goodbye]) => {
  const line = await start({ end_call: true }, { replies });
  await line.type('That is all');
  await line.wait(1000);
  expect([line.said, line.requests.length, line.end]).toEqual([[goodbye], 1, 'agent_hangup']);
});

test.for([
  [false, ['It is booked.'], ['It is booked. Goodbye.']],
  [false, ['It is booked. Bye now.', END], ['It is booked. Bye now.']],
  [false, ['', END], ['Done: Book. Goodbye.']],
  [true, ['It is booked.'], ["On it. I'll let you know how it goes.", 'It is booked.', 'Goodbye.']],
])(
  'end_call beside an action waits for its report (multi_response %s, %j)',
  async ([multi_response, report, said]) => {
    const line = await start(
      { end_call: true },
      { replies: [['', END, BOOK], report], config: { multi_response } },
    );
    await line.type('Book it, bye');
    await line.wait(10_000);
    expect(line.end).toBeUndefined();
    line.session.submitToolResult('book', { ok: true });
    await line.wait(1500);
    expect([line.said, line.end]).toEqual([said, 'agent_hangup']);
  },
);

test('a turn after the goodbye keeps the call', async () => {
  const line = await start({ end_call: true }, { replies: [['Bye now.', END], ['Go on.']] });
  await line.type('That is all');
  await line.wait(200);
  await line.type('One more thing');
  await line.wait(10_000);
  expect([line.said, line.end]).toEqual([['Bye now.', 'Go on.'], undefined]);
});

test("a client's own end_call runs on the client, unless the persona offers the server's", async () => {
  for (const end_call of [undefined, true]) {
    const config = { main_agent_tools: [tool('end_call')] };
    const line = await start({ end_call }, { replies: [['', END], ['Done.']], config });
    await line.type('Hang up');
    expect(line.offered().filter((name) => name === 'end_call')).toHaveLength(1);
    expect(line.session.submitToolResult('end_call', { ok: true })).toBe(!end_call);
    await line.wait(1000);
    expect(line.end).toBe(end_call && 'agent_hangup');
  }
});

test.for([
  [true, undefined],
  [false, 'agent_hangup'],
])('a lone guest ends the call only if the room has no host (%s)', async ([hasHost, end]) => {
  const guest = { identity: 'guest', name: 'Ravi', isHost: false };
  const line = await start(
    { end_call: true },
    { replies: [['Bye.', END], ['I cannot.']], room: 'room', hasHost },
  );
  line.session.addParticipant(guest);
  await line.type('Hang up', guest);
  await line.wait(2000);
  expect([line.offered().includes('end_call'), line.end]).toEqual([!hasHost, end]);
});

test.for([false, true])(
  'at the limit a hung tool is reported, whatever the caller sends (multi_response %s)',
  async (multi_response) => {
    const line = await start(
      { max_duration_seconds: 2 },
      { replies: [['', BOOK]], config: { multi_response } },
    );
    await line.type('Book it');
    await line.wait(3000);
    line.session.interrupt();
    await line.type('Wait');
    await line.wait(28_000);
    expect(line.end).toBeUndefined();
    await line.wait(3000);
    expect(line.said.slice(-2)).toEqual(["I tried, but couldn't confirm: Book.", TIME_UP]);
    expect([line.requests.length, line.end]).toEqual([1, 'max_duration']);
  },
);

test('an outcome that waited for the next turn is told before the goodbye', async () => {
  const line = await start({ idle: { after_seconds: 1, times: 0 } }, { replies: [['', BOOK]] });
  await line.type('Book it');
  line.session.interrupt();
  await line.wait(5000);
  line.session.submitToolResult('book', { ok: true });
  await line.wait(2000);
  expect(line.said.at(-1)).toMatch(/^About your earlier request. Done: Book. I haven't heard .* Goodbye.$/);
  expect(line.end).toBe('idle');
});

test("the greeting and prompts are the server's turns, in the persona's words or the caller's language", async () => {
  const persona = { greeting: 'Hola {{name}}.', languages: ['es'], idle: { after_seconds: 1, times: 1 } };
  const line = await start({ ...persona, phrases: { idle_goodbye: 'Adiós.' } });
  await line.wait(3500);
  const ended = line.turns.filter(({ outcome }) => outcome);
  expect(ended.map(({ origin, outcome }) => `${origin} ${outcome.text}`)).toEqual([
    'server Hola.',
    'server ¿Sigue ahí?',
    'server Adiós.',
  ]);
  expect([line.requests, line.spoken, line.end]).toEqual([[], [], 'idle']);
});

test.for([
  ['start_prompt follows the greeting', { config: { start_prompt: 'Offer tea' } }, ['Hello.', 'Tea?']],
  [
    'the greeting replaces the welcome back',
    { config: { pre_chat_context: [{ summary: 'Tea' }] } },
    ['Hello.'],
  ],
  ['an agent that takes over does not greet', { succession: { isResumed: true } }, []],
])('%s', async ([, options, said]) => {
  const line = await start({ greeting: 'Hello.' }, { replies: [['Tea?']], ...options });
  expect(line.said).toEqual(said);
});

test('beforeSpeech changes the greeting, and a caller without audio is not kept waiting by it', async () => {
  const hooks = { beforeSpeech: (text) => text.replace('Hello', 'Howdy') };
  const line = await start(
    { greeting: 'Hello.' },
    { replies: [['Yes.']], config: { modalities: undefined }, hooks },
  );
  expect(line.spoken).toEqual(['Howdy.']);
  await line.type('Are you open?');
  expect(line.said).toEqual(['Hello.', 'Yes.']);
});

test('turnChanged has no words that onUserTurn rejected', async () => {
  const line = await start({}, { hooks: { onUserTurn: () => Promise.reject(new Error('no')) } });
  await line.type('My card is 4242');
  expect(line.turns.map(({ input }) => input.text)).toEqual(['', '']);
});

test("an apology is a turn of the server's", async () => {
  const line = await start({});
  for (let second = 0; second < 30 && line.said.length === 0; second++) {
    line.session.pushAudio(new Int16Array(16_000).fill(second < 2 ? 5000 : 0));
    await line.wait(0);
    line.stt().onFailure(new ProviderError('down', { isPermanent: true }));
    await line.wait(1000);
  }
  expect(line.turns.at(-1)).toMatchObject({
    origin: 'server',
    outcome: { text: expect.stringMatching(/^Sorry/) },
  });
});
