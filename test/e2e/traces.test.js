import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { startOtlp } from '../fakes/otlp.js';
import { runAva } from '../support/ava-process.js';
import { Microphone } from '../support/microphone.js';
import { call, nextCalls, tool } from '../support/tools.js';
import { useStack } from '../support/use-stack.js';

const stack = useStack({ withWorker: false, delays: { finalDelayMs: 600 } });
const SEND = tool('send_message', { to: { type: 'string' } });
const operations = (spans) => spans.map(({ attributes }) => attributes['gen_ai.operation.name']);

async function receiver() {
  const otlp = await startOtlp();
  onTestFinished(otlp.close);
  return otlp;
}

/** A typed turn in which the model sends a message to `to`, and the client answers with `result`. */
async function sendMessage(client, to, result, fields) {
  stack.openai.chat.on(`Text ${to}`, { calls: [call('send_message', { to })] }, `Tried ${to}.`);
  const answer = client.ask(`Text ${to}`, fields);
  (await nextCalls(client))[0].answer(result);
  await answer;
}

test('a call is one trace without words, whose turns go out as it goes on, and its tools are counted', async () => {
  const otlp = await receiver();
  const worker = await stack.startWorker({
    OTEL_EXPORTER_OTLP_ENDPOINT: otlp.url,
    OTEL_EXPORTER_OTLP_PROTOCOL: 'http/json',
    OTEL_BSP_SCHEDULE_DELAY: '50',
    OTEL_RESOURCE_ATTRIBUTES: 'deployment.environment.name=staging',
  });
  onTestFinished(() => worker.stop());
  const persona_id = await stack.createPersona({ tools: [SEND] });
  const client = await stack.connect({ persona_id, user_id: 'user-quokka', metadata: { plan: 'narwhal' } });
  stack.deepgram.recognise = () => 'Where is Xanadu?';
  stack.openai.chat.on('Where is Xanadu?', 'Beyond Zanzibar.');
  void new Microphone(client).say('What is the time over there');
  await client.next('speech_end');
  await sendMessage(client, 'Ozymandias', { error: 'No such plover' });
  stack.openai.chat.on('Say Rumpelstiltskin', { status: 400 });
  await client.ask('Say Rumpelstiltskin');

  await expect.poll(() => otlp.named('turn')).toHaveLength(3);
  expect(otlp.named('call')).toEqual([]);
  await client.close();
  await expect.poll(() => otlp.named('call')).toHaveLength(1);
  await worker.stop();

  const [root] = otlp.named('call');
  expect(root.resource).toMatchObject({ 'service.name': 'ava', 'deployment.environment.name': 'staging' });
  expect(root.attributes).toMatchObject({
    'ava.call.id': client.frames[0].clientId,
    'ava.account.id': stack.account.id,
    'ava.persona.id': persona_id,
    'ava.call.protocol': 'ava',
    'ava.call.end_reason': 'caller_hangup',
  });
  const ids = otlp.spans.map(({ spanId }) => spanId);
  expect(otlp.spans.filter(({ parentSpanId }) => !ids.includes(parentSpanId))).toEqual([root]);
  expect(new Set(otlp.spans.map(({ traceId }) => traceId)).size).toBe(1);

  const [spoken, acted, failed] = otlp.childrenOf(root, 'turn');
  const [stt, chat, tts] = otlp.childrenOf(spoken);
  expect(operations(otlp.childrenOf(spoken))).toEqual(['stt', 'chat', 'tts']);
  expect(spoken.attributes).toMatchObject({
    'ava.turn.origin': 'speech',
    'ava.turn.ending': 'whole',
    'ava.turn.latency_ms': spoken.attributes['ava.turn.first_audio_ms'],
    'ava.turn.end_of_turn_ms': expect.any(Number),
  });
  expect([stt.start, stt.attributes['gen_ai.provider.name']]).toEqual([spoken.start, 'deepgram']);
  expect(chat.attributes).toMatchObject({
    'gen_ai.provider.name': 'openai',
    'gen_ai.request.model': stack.openai.chatRequests[0].body.model,
    'gen_ai.usage.input_tokens': expect.any(Number),
    'gen_ai.usage.output_tokens': expect.any(Number),
    'ava.request.preemptive': true,
  });
  expect(tts.attributes['ava.tts.characters']).toBe('Beyond Zanzibar.'.length);

  expect(operations(otlp.childrenOf(acted)).sort()).toEqual(['chat', 'chat', 'execute_tool']);
  expect(otlp.childrenOf(acted, 'execute_tool send_message')).toMatchObject([
    { status: { code: 2 }, attributes: { 'ava.tool.outcome': 'failed', 'error.type': 'tool_error' } },
  ]);
  expect(failed).toMatchObject({ status: { code: 2 }, attributes: { 'error.type': 'llm_failed' } });
  expect(otlp.childrenOf(failed)[0].status).toEqual({ code: 2, message: expect.stringContaining('400') });
  expect(otlp.childrenOf(failed)[0].name).toBe(chat.name);
  const sideJobs = otlp.spans.filter(({ attributes }) => attributes['ava.request.side_job']);
  expect(sideJobs.length).toBeGreaterThan(0);
  expect(otlp.childrenOf(root, 'chat')).toHaveLength(sideJobs.length);

  expect(otlp.text()).not.toMatch(
    /Xanadu|Zanzibar|Ozymandias|plover|Rumpelstiltskin|librarian|quokka|narwhal/i,
  );
  const headers = { authorization: `Bearer ${stack.adminKey}` };
  expect(await (await fetch(`${stack.url}/metrics`, { headers })).text()).toContain(
    'ava_tool_calls_total{executor="client",tool="send_message",outcome="failed"} 1\n',
  );
});

test('an isolated worker takes its settings from .env, flushes at exit, and exports only the words that are kept', async () => {
  const otlp = await receiver();
  const settings = [
    `OTEL_EXPORTER_OTLP_TRACES_ENDPOINT=${otlp.url}/v1/traces`,
    'OTEL_EXPORTER_OTLP_HEADERS=x-team=voice',
    'OTEL_EXPORTER_OTLP_COMPRESSION=gzip',
    'OTEL_SERVICE_NAME=front-desk',
    'OTEL_BSP_SCHEDULE_DELAY=600000',
    'OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=true',
  ];
  await writeFile(join(stack.dataDir, '.env'), settings.join('\n'));
  const env = { ...stack.env, AVA_WORKER_MODE: 'isolated', AVA_TURN_MODEL: 'false' };
  const worker = runAva(['agent'], env, { cwd: stack.dataDir });
  onTestFinished(() => worker.stop());
  await worker.waitFor(/ready for calls/);

  const client = await stack.connect({ persona_id: await stack.createPersona({ tools: [SEND] }) });
  await sendMessage(client, 'Ozymandias', { error: 'No such plover' });
  await sendMessage(client, 'Zanzibar', { error: 'No such narwhal' }, { exclude_from_chat_history: true });
  expect(otlp.exports).toEqual([]);
  await worker.stop();

  expect(otlp.exports.map(({ headers }) => headers)).toMatchObject([
    { 'content-type': 'application/x-protobuf', 'content-encoding': 'gzip', 'x-team': 'voice' },
  ]);
  for (const text of ['front-desk', 'shutdown', 'Text Ozymandias', '{"to":"Ozymandias"}', 'No such plover'])
    expect(otlp.text()).toContain(text);
  expect(otlp.text().match(/execute_tool send_message/g)).toHaveLength(2);
  expect(otlp.text()).not.toMatch(/Zanzibar|narwhal|livekit/i);
});
