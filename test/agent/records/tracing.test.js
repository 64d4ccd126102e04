import { trace } from '@opentelemetry/api';
import { expect, onTestFinished, test, vi } from 'vitest';
import { ProviderError } from '../../../agent/providers/types.js';
import { loadTracing } from '../../../agent/records/tracing/tracing.js';
import { tracingSettings } from '../../../agent/settings.js';
import { Ledger } from '../../../agent/tools/ledger.js';
import { readSettings } from '../../../common/settings.js';
import { startOtlp } from '../../fakes/otlp.js';

const WORDS = { OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT: 'true' };

async function start(own, resolved) {
  const otlp = await startOtlp();
  const env = { OTEL_EXPORTER_OTLP_ENDPOINT: otlp.url, OTEL_EXPORTER_OTLP_PROTOCOL: 'http/json', ...own };
  for (const [name, value] of Object.entries(env)) vi.stubEnv(name, value);
  onTestFinished(() => (vi.unstubAllEnvs(), otlp.close()));
  const log = { info: vi.fn(), warn: vi.fn() };
  const tracing = await loadTracing(readSettings(tracingSettings, env), 'worker_a', log);
  const observe = () =>
    tracing?.observe({
      id: 'call_a',
      resolved: { accountId: 'acct_a', client: { ephemeral: false }, isMeeting: false, ...resolved },
    });
  const call = observe();
  const emit = (kind, fields) => call.onEvent({ kind, ...fields });
  return {
    ...{ otlp, log, tracing, observe, call, emit },
    say(text, speaker) {
      emit('callerStarted', { speaker });
      emit('callerFinished', { text, speaker });
    },
    /** Starts a turn, and returns what ends it. */
    turn(origin, text = '') {
      const turn = { origin, input: { text } };
      emit('turnChanged', { turn });
      return (answer = '') =>
        emit('turnChanged', { turn: Object.assign(turn, { outcome: { text: answer, ending: 'whole' } }) });
    },
    chat: (provider, request = { live: 'speech' }) =>
      call.onRequest({ stage: 'llm', role: 'chat', provider, request }),
    async end() {
      call.close('caller_hangup');
      await tracing.stop();
      return otlp.named('call')[0];
    },
  };
}

const providersOf = (spans) => spans.map(({ attributes }) => attributes['gen_ai.provider.name']).sort();

test.for([
  { OTEL_EXPORTER_OTLP_ENDPOINT: '' },
  { OTEL_SDK_DISABLED: 'true' },
  { OTEL_TRACES_EXPORTER: 'none' },
])('with %o there is no tracing', async (env) => {
  expect((await start(env)).tracing).toBeUndefined();
});

test('a call that the sampler leaves out is not followed, and a bad setting is named', async () => {
  const { tracing, call } = await start({
    OTEL_TRACES_SAMPLER: 'traceidratio',
    OTEL_TRACES_SAMPLER_ARG: '0',
  });
  expect([typeof tracing, call]).toEqual(['object', undefined]);
  expect(() => readSettings(tracingSettings, { OTEL_EXPORTER_OTLP_ENDPOINT: '127.0.0.1:4318' })).toThrow(
    'OTEL_EXPORTER_OTLP_ENDPOINT must be a URL',
  );
});

test('the console exporter logs each span, and other libraries get no provider', async () => {
  const { otlp, log, end } = await start({ OTEL_TRACES_EXPORTER: 'console' });
  expect(trace.getTracer('livekit-agents').startSpan('llm_request').isRecording()).toBe(false);
  await end();
  expect(log.info.mock.calls).toMatchObject([[{ span: { name: 'call' } }, 'A span ended']]);
  expect(otlp.exports).toEqual([]);
});

test('a preemptive request and its hedge go under their turn, with figures that come late', async () => {
  const { otlp, emit, turn, chat, end } = await start();
  emit('callerStarted');
  const [late, hedge] = [chat('openai'), chat('groq')];
  hedge({ kind: 'output', output: { kind: 'finish', reason: 'stop' }, ttfbMs: 120 });
  for (const request of [hedge, late]) request({ kind: 'end' });
  late({ kind: 'usage', usage: { kind: 'llm_input_tokens', model: 'm', quantity: 7, estimated: true } });
  late({ kind: 'usage', usage: { kind: 'llm_cached_input_tokens', model: 'm', quantity: 30 } });
  emit('callerFinished', { text: 'Hello' });
  turn('speech', 'Hello');
  chat('unended');
  await end();

  const [span] = otlp.named('turn');
  expect(providersOf(otlp.childrenOf(span, 'chat'))).toEqual(['groq', 'openai', 'unended']);
  expect(otlp.named('chat m')[0].attributes).toMatchObject({
    'gen_ai.usage.input_tokens': 37,
    'gen_ai.usage.cache_read.input_tokens': 30,
    'ava.usage.estimated': true,
    'ava.request.cancelled': true,
    'ava.request.preemptive': true,
  });
});

test('a plan in the background stays under its turn, and an announcement has its early speech', async () => {
  const { otlp, call, emit, turn, chat, end } = await start();
  const ledger = new Ledger([], (action) => emit('actionChanged', { action }));
  const toolCall = { id: 'c1', name: 'book', arguments: '{}' };
  const endFirst = turn('text');
  chat('first')({ kind: 'output', output: { kind: 'finish', calls: [toolCall] }, ttfbMs: 1 });
  const action = ledger.open({ call: toolCall, executor: 'server' });
  endFirst();
  const endSecond = turn('speech');
  ledger.settle(action, { state: 'confirmed', output: '' });
  chat('background', { messages: [{ role: 'tool', callId: 'c1' }] });
  endSecond();
  call.onRequest({ stage: 'tts', provider: 'cartesia', request: { text: 'Booked.' } });
  turn('server')();
  await end();

  const under = (origin, name) =>
    otlp.childrenOf(
      otlp.spans.find(({ attributes }) => attributes['ava.turn.origin'] === origin),
      name,
    );
  expect(providersOf(under('text', 'chat'))).toEqual(['background', 'first']);
  expect(under('text', 'execute_tool book')).toHaveLength(1);
  expect([under('speech'), providersOf(under('server'))]).toEqual([[], ['cartesia']]);
});

test('in a meeting, speech that gets no turn goes under the call, and does not pile up', async () => {
  const { otlp, call, say, emit, turn, end } = await start(
    { OTEL_BSP_SCHEDULE_DELAY: '1' },
    { isMeeting: true },
  );
  const stream = call.onRequest({ stage: 'stt', provider: 'deepgram', request: {} });
  for (let line = 0; line < 100; line++) say(`Line ${line}.`, { identity: `person ${line}` });
  await expect.poll(() => otlp.named('stt').length).toBeGreaterThan(60);
  emit('callerStarted', { speaker: { identity: 'mei' } });
  stream({ kind: 'end', error: new ProviderError('deepgram closed the connection') });
  say('Yes, do tell.', { identity: 'ravi' });
  emit('callerFinished', { text: 'Ava, what now?', speaker: { identity: 'mei' } });
  turn('speech', 'Mei: Ava, what now?')();
  const root = await end();

  expect(otlp.childrenOf(root, 'stt')).toHaveLength(101);
  const codes = otlp.childrenOf(otlp.named('turn')[0], 'stt').map(({ status }) => status.code);
  expect(codes.sort()).toEqual([0, 2]);
});

test.for([
  ['a stored history', { history: {} }, true],
  ['a meeting', { isMeeting: true }, true],
  ['no persona', {}, false],
  ['an ephemeral meeting', { isMeeting: true, client: { ephemeral: true } }, false],
])('with the opt-in, a call with %s has words only if its record does', async ([, resolved, hasWords]) => {
  const { otlp, emit, turn, end } = await start(WORDS, resolved);
  const endTurn = turn('text', 'Xanadu');
  const ledger = new Ledger([], (action) => emit('actionChanged', { action }));
  const action = ledger.open({ call: { id: 'c1', name: 'book', arguments: '"plover"' }, executor: 'server' });
  ledger.settle(action, { state: 'failed', output: 'narwhal' });
  endTurn('Zanzibar');
  await end();
  const found = ['Xanadu', 'Zanzibar', 'plover', 'narwhal'].map((word) => otlp.text().includes(word));
  expect(found).toEqual(Array(4).fill(hasWords));
});

test('a collector that refuses and then hangs is logged once, and does not hold up the exit', async () => {
  const { otlp, log, tracing, observe } = await start({
    OTEL_BSP_SCHEDULE_DELAY: '1',
    OTEL_EXPORTER_OTLP_TIMEOUT: '600000',
  });
  for (const [at, status] of [401, 401, undefined].entries()) {
    otlp.status = status;
    observe().close('caller_hangup');
    await expect.poll(() => otlp.exports).toHaveLength(at + 1);
  }
  await tracing.stop();
  expect(log.warn.mock.calls).toMatchObject([[{ code: 401 }, 'Cannot export traces']]);
});
