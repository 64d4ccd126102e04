import { once } from 'node:events';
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
async function start(persona, { replies = [], config, hooks, isTtsSlow, ...options } = {}) {
  vi.useFakeTimers({ toFake: ['setInterval', 'clearInterval', 'setTimeout', 'clearTimeout', 'performance'] });
  const seen = { said: [], requests: [], turns: [], spoken: [], events: [] };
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
      async *synthesize({ text }, signal) {
        seen.spoken.push(text);
        if (isTtsSlow) await once(signal, 'abort');
        yield new Int16Array(24);
      },
    },
    stt: [
      {
        settleMs: 1000,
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
      seen.events.push(event);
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
  const sound = async (ms, level) => {
    for (let at = 0; at < ms; at += 50) {
      session.pushAudio(new Int16Array(800).fill(level));
      await wait(50);
    }
  };
  /** The words are transcribed as the pause begins. */
  const speak = async (text, pauseMs) => {
    await sound(400, 5000);
    await sound(50, 0);
    stt.onOpen();
    stt.onTranscript({ text, final: true });
    await sound(pauseMs, 0);
  };
  const endings = () =>
    seen.turns.flatMap(({ origin, outcome }) => (outcome ? `${origin} ${outcome.ending}` : []));
  await wait(0);
  return Object.assign(seen, { session, wait, type, sound, speak, offered, endings, stt: () => stt });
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

test.for([
  ['alone', false, [['Anything else?', END]]],
  ['after a failed action', false, [['', END, BOOK], ['That failed. Shall I try Friday?']]],
  ['after a failed action in the background', true, [['', END, BOOK], ['That failed. Shall I try Friday?']]],
])('end_call %s keeps the call if the reply ends in a question', async ([, multi_response, replies]) => {
  const [question] = replies.at(-1);
  const line = await start({ end_call: true }, { replies, config: { multi_response } });
  await line.type('Book it, bye');
  await line.wait(1000);
  line.session.submitToolResult('book', { error: 'Not free' });
  await line.wait(5000);
  expect([line.said.at(-1), line.end]).toEqual([question, undefined]);
});

test('a caller who goes on before the goodbye of end_call begins has one turn, and no goodbye', async () => {
  const replies = [['Bye now.', END], ['Go on.']];
  const options = { replies, config: { modalities: undefined }, isTtsSlow: true };
  const line = await start({ end_call: true }, options);
  await line.speak('That is all.', 2100);
  await line.speak('No, wait.', 2100);
  expect(line.endings()).toEqual(['speech interrupted']);
  expect(line.turns.at(-1).input.text).toBe('That is all. No, wait.');
});

test('a caller whose words over the goodbye were not recognised gets to repeat them', async () => {
  const line = await start({ end_call: true }, { replies: [['Bye now.', END]] });
  await line.type('That is all');
  for (let second = 0; second < 15; second++) {
    await line.sound(1000, second < 2 ? 5000 : 0);
    line.stt().onFailure(new ProviderError('down', { isPermanent: true }));
  }
  expect([line.said, line.end]).toEqual([['Bye now.', expect.stringMatching(/^Sorry/)], undefined]);
});

test.for([1, 0])(
  'an idle line that has not begun is dropped if the caller speaks (times %i)',
  async (times) => {
    const options = { replies: [['Good.']], config: { modalities: undefined }, isTtsSlow: true };
    const line = await start({ idle: { after_seconds: 1, times } }, options);
    await line.wait(1100);
    await line.speak('Sorry, I am back.', 2100);
    expect(line.endings()).toEqual(['server interrupted']);
    expect(line.turns.at(-1).input.text).toBe('Sorry, I am back.');
  },
);

test('a date of birth in groups is one turn after an idle prompt too', async () => {
  const greeting = 'What is your date of birth?';
  const line = await start({ greeting, idle: { after_seconds: 3 } }, { replies: Array(3).fill(['Thanks.']) });
  await line.wait(3100);
  await line.speak('March 4th.', 1400);
  await line.speak('1985.', 2100);
  expect(line.said).toEqual([greeting, 'Are you still there?', 'Thanks.']);
  expect(line.turns.at(-1).input.text).toBe('March 4th. 1985.');
});

test('an utterance that the limit cuts off is ended for clients', async () => {
  const line = await start({ max_duration_seconds: 1 });
  await line.sound(2000, 5000);
  const ofCaller = line.events.filter(({ kind }) => kind.startsWith('caller'));
  expect(ofCaller).toMatchObject([{ kind: 'callerStarted' }, { kind: 'callerWords', text: '' }]);
  expect([line.said, line.end]).toEqual([[TIME_UP], 'max_duration']);
});

test.for([
  [58_000, 2000],
  [3_600_000, 0],
])(
  'an agent that takes over %i ms into a call of a minute has %i ms, and says goodbye',
  async ([ms, leftMs]) => {
    const succession = { isResumed: true, elapsedMs: () => ms };
    const line = await start({ max_duration_seconds: 60 }, { succession });
    await line.wait(leftMs);
    expect(line.said).toEqual([]);
    await line.wait(1000);
    expect([line.said, line.end]).toEqual([[TIME_UP], 'max_duration']);
  },
);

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
