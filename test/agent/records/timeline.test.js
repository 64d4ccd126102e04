import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { ProviderError } from '../../../agent/providers/types.ts';
import { MAX_EVENTS, Timeline } from '../../../agent/records/timeline.ts';
import { Ledger } from '../../../agent/tools/ledger.ts';
import { callEvent } from '../../../protocol/calls.ts';

beforeEach(() => vi.useFakeTimers());
afterEach(() => vi.useRealTimers());

function rig(options) {
  const events = [];
  const sent = [];
  const put = (event) => sent.push((events[event.seq] = callEvent.parse(event)));
  const timeline = new Timeline({
    keepsWords: true,
    isMeeting: false,
    rewritesTurns: false,
    put,
    ...options,
  });
  const onAction = (action) => timeline.onEvent({ kind: 'actionChanged', action });

  /** Starts a turn, and returns the function that ends it. */
  function start(text, input, origin = 'speech') {
    const turn = { origin, input: { text, ...input }, timing: { spoken: true, ahead: false } };
    timeline.onEvent({ kind: 'turnChanged', turn });
    return (answer, ending = 'whole', changes) => {
      Object.assign(turn.input, changes);
      Object.assign(turn.timing, { firstTokenMs: 200, firstAudioMs: 350 });
      turn.outcome = { text: answer, heard: answer, ending };
      timeline.onEvent({ kind: 'turnChanged', turn });
    };
  }
  const withdraw = (end) => end('', 'interrupted', { isWithdrawn: true, excluded: true });
  const say = (name, text) => timeline.onEvent({ kind: 'callerFinished', text, speaker: { name } });
  const lines = () => events.map(({ type, speaker, user, ending }) => [type, speaker, user, ending]);
  return { timeline, events, sent, start, withdraw, say, lines, onAction, ledger: new Ledger([], onAction) };
}

const call = (name, args = '{}') => ({ call: { id: name, name, arguments: args }, executor: 'client' });

test('a turn is stored as it starts, and one that was withdrawn gives way to the turn that has its words', () => {
  const { timeline, events, start, withdraw, say } = rig();
  say(undefined, 'A table');
  const first = start('A table');
  expect(events).toMatchObject([{ user: 'A table' }]);
  withdraw(first);
  withdraw(start('A table for', { isWithdrawn: true, excluded: true }));
  start('A table for two')('Of course, I', 'interrupted');
  timeline.close();
  expect(events).toMatchObject([
    { user: 'A table for two', assistant: 'Of course, I', ending: 'interrupted', latency_ms: 350 },
  ]);
});

test("a meeting's utterances keep their speakers, and none is doubled by its turn", () => {
  const { timeline, start, withdraw, say, lines } = rig({ isMeeting: true });
  say('Ravi', 'Numbers are up.');
  say('Tom', 'Ava, by how much?');
  vi.advanceTimersByTime(1000);
  expect(lines().map(([type]) => type)).toEqual(['utterance', 'utterance']);
  start('Ravi: Numbers are up.\nTom: Ava, by how much?')('Ten percent.');

  say('Ravi', 'Ava, book');
  const begun = start('Ravi: Ava, book');
  say('Ravi', 'a room.');
  withdraw(begun);
  start('Ravi: Ava, book Ravi: a room.')('Done.');

  say('Tom', 'Ava?');
  const unwanted = start('Tom: Ava?');
  say('Ravi', 'Never mind.');
  withdraw(unwanted);
  timeline.close();
  expect(lines()).toEqual([
    ['utterance', 'Ravi', 'Numbers are up.', undefined],
    ['turn', 'Tom', 'Ava, by how much?', 'whole'],
    ['turn', 'Ravi', 'Ava, book a room.', 'whole'],
    ['turn', 'Tom', 'Ava?', 'interrupted'],
    ['utterance', 'Ravi', 'Never mind.', undefined],
  ]);
});

test('a turn that a hook rewrote replaces its utterance', () => {
  const { timeline, start, say, sent, lines } = rig({ isMeeting: true, rewritesTurns: true });
  say('Ravi', 'My card is 4111.');
  start('My card is ####.')('Thanks.');
  timeline.close();
  expect(lines()).toEqual([['turn', 'Ravi', 'My card is ####.', 'whole']]);
  expect(JSON.stringify(sent)).not.toContain('card is 4111');
});

test("with a hook, a meeting's words are kept only as the hook passed them", () => {
  const { timeline, start, say, sent, lines } = rig({ isMeeting: true, rewritesTurns: true });
  timeline.onUtterance('Pin 4111.', 'Ravi');
  start('Pin ####.', {}, 'text')('Thanks.');
  say('Ravi', 'Card 4111.');
  say('Tom', 'Ava, note that.');
  vi.advanceTimersByTime(1000);
  start('Ravi: Card ####.\nTom: Ava, note that.')('Noted.');
  say('Tom', 'Ava, also 4111.');
  start('Tom: Ava, also ####.')('Noted.');
  timeline.close();
  expect(lines().map(([, speaker, user]) => [speaker, user])).toEqual([
    [undefined, 'Pin ####.'],
    ['Tom', 'Ravi: Card ####.\nTom: Ava, note that.'],
    ['Tom', 'Ava, also ####.'],
  ]);
  expect(JSON.stringify(sent.map(({ user }) => user))).not.toContain('4111');
});

test("a chat line that passed a meeting's gate is a typed turn", () => {
  const { timeline, events, start } = rig({ isMeeting: true });
  timeline.onUtterance('Ava, hello', 'Mei');
  start('Mei: Ava, hello')('Hello.');
  timeline.close();
  expect(events).toMatchObject([{ origin: 'text', speaker: 'Mei', user: 'Ava, hello' }]);
});

test('a turn that becomes excluded says so, and loses its words', () => {
  const { events, start } = rig();
  start('Yes, send it')('Sent.', 'whole', { excluded: true });
  expect(events).toMatchObject([{ excluded: true, user: undefined, assistant: undefined }]);
});

test.each([
  ['a call that keeps no words', { keepsWords: false, isMeeting: true }, false],
  ['an excluded turn', {}, true],
])('%s leaves figures alone', (_, options, excluded) => {
  const { timeline, events, sent, start, say, ledger } = rig(options);
  say('secret', 'secret');
  const end = start('secret', { excluded });
  const action = ledger.open({ ...call('pay', '{"to":"secret"}'), isPrivate: excluded });
  ledger.settle(action, { state: 'confirmed', output: 'secret' });
  end('secret');
  timeline.close();
  expect(JSON.stringify(sent)).not.toContain('secret');
  expect(events).toMatchObject([{ latency_ms: 350 }, { name: 'pay', outcome: 'confirmed' }]);
});

test("a tool call follows the ledger, without pictures and without an earlier call's actions", () => {
  const { events, ledger, onAction } = rig();
  new Ledger([{ id: 'old', name: 'old', executor: 'client', state: 'confirmed' }], onAction);
  const action = ledger.open(call('scan'));
  expect(events).toMatchObject([{ name: 'scan', outcome: 'running' }]);
  vi.advanceTimersByTime(120);
  const output = `{"a":"data:image/png;base64,iVBORw0=","b":"${'/9j/4AAQ'.repeat(200)}"}`;
  ledger.settle(action, { state: 'dispatched_unconfirmed', output, judgement: 'pending' });
  vi.advanceTimersByTime(500);
  ledger.enterJudgement(action, 'failed');
  const result = '{"a":"(encoded data)","b":"(encoded data)"}';
  expect(events).toMatchObject([{ outcome: 'failed', duration_ms: 120, result }]);
});

test('an error names its provider, whether or not a fallback hid it, and is stored once', () => {
  const { timeline, events } = rig();
  const fail = (provider) =>
    timeline.onRequest({ stage: 'llm', provider })({
      kind: 'end',
      error: new ProviderError(`${provider} is down`),
    });
  fail('groq');
  fail('openai');
  timeline.onEvent({ kind: 'failure', stage: 'llm', message: 'openai is down' });
  timeline.onEvent({ kind: 'failure', stage: 'tts', message: 'an internal error' });
  expect(events.map(({ stage, provider }) => [stage, provider])).toEqual([
    ['llm', 'groq'],
    ['llm', 'openai'],
    ['tts', undefined],
  ]);
});

test.each([
  ['Hi', MAX_EVENTS],
  ['x'.repeat(40_000), 127],
])('a record is bounded, says so last, and still ends what it holds (%#)', (text, length) => {
  const { events, start, ledger } = rig();
  const action = ledger.open(call('slow'));
  for (let turn = 0; turn < length + 10; turn++) start(text)('');
  ledger.settle(action, { state: 'confirmed', output: 'ok' });
  expect(events).toHaveLength(length);
  expect(events.at(-1).message).toMatch(/limit/);
  expect(events[0].outcome).toBe('confirmed');
});

test.each([
  ['server', 'Hello, this', 'Hello, this'],
  ['speech', 'Hello, this', 'Hello, this'],
  ['server', '', 'Hello, this is the clinic.'],
  ['text', 'Hello, this', 'Hello, this is the clinic.'],
])('a %s turn that was shown whole and heard as far as %j is stored as %j', (origin, heard, assistant) => {
  const { timeline, events } = rig();
  const turn = { origin, input: { text: '' } };
  timeline.onEvent({ kind: 'turnChanged', turn });
  turn.outcome = { text: 'Hello, this is the clinic.', heard, ending: 'interrupted' };
  timeline.onEvent({ kind: 'turnChanged', turn });
  expect(events).toMatchObject([{ assistant }]);
});
