import { afterAll, expect, test } from 'vitest';
import { startCartesia } from '../fakes/cartesia.js';
import { Caller } from '../support/caller.js';
import { Microphone } from '../support/microphone.js';
import { LONG_REPLY } from '../support/replies.js';
import { bytesOf, speak } from '../support/speech.js';
import { useStack } from '../support/use-stack.js';

const cartesia = await startCartesia({ maxContexts: 15 });
afterAll(() => cartesia.close());
const stack = useStack({
  env: { DEFAULT_TTS_PROVIDER: 'openai', CARTESIA_BASE_URL: cartesia.url, CARTESIA_API_KEY: cartesia.key },
});

const chunkMs = (client) =>
  client.all('speech_chunk').reduce((bytes, { data }) => bytes + Buffer.from(data, 'base64').length, 0) / 48;
const callerFrames = (client) => client.frames.filter(({ type }) => /^(stt|user_speech)/.test(type));
const history = () =>
  stack.openai.chatRequests
    .at(-1)
    .body.messages.slice(1)
    .map(({ content }) => content);

/** A session in which Ava has begun to say `reply`. */
async function talking(reply, config) {
  const client = await stack.connect({ receive_tts_chunks: true, ...config });
  const microphone = new Microphone(client);
  stack.openai.chat.on('Talk', reply);
  await client.ask('Talk', { speech: true });
  await client.next('ai_speech_start');
  return { client, microphone };
}

test('backchannels and a cough only pause a reply, which is then heard whole, once', async () => {
  const reply = LONG_REPLY.split(/(?<=\.) /)
    .slice(0, 2)
    .join(' ');
  const client = await stack.connect();
  const caller = await new Caller(client).offer();
  stack.openai.chat.on('Talk', reply);
  await client.ask('Talk', { speech: true });
  let longestGapMs = 0;
  await caller.waitForAudio(300);
  let heardAt = performance.now();
  caller.on('sound', () => {
    longestGapMs = Math.max(longestGapMs, performance.now() - heardAt);
    heardAt = performance.now();
  });
  for (const words of ['Okay.', 'हाँ', '']) {
    const { utterances } = stack.deepgram;
    stack.deepgram.transcript = words;
    await caller.say('Okay then');
    await expect.poll(() => stack.deepgram.utterances).toBeGreaterThan(utterances);
    await caller.waitForAudio(400);
  }
  await client.next('speech_end');
  expect(longestGapMs).toBeGreaterThan(300);
  // Starting again, or skipping what the pauses lasted, would be out by a quarter or more.
  expect(Math.abs(caller.heardMs / (50 * reply.length) - 1)).toBeLessThan(0.15);
  expect(callerFrames(client)).toEqual([]);
  expect([stack.openai.chatRequests.length, client.all('ai_speech_start').length]).toEqual([1, 1]);
  await client.ask('And?');
  expect(history()[1]).toBe(reply);
});

test('"wait" stops her, the client hears of it only then, and history holds what was heard to the word', async () => {
  const { client, microphone } = await talking(LONG_REPLY, { tts_provider: 'cartesia' });
  await expect.poll(() => chunkMs(client)).toBeGreaterThan(3600);
  stack.deepgram.transcript = 'Wait.';
  await microphone.say('Wait there');
  expect((await client.response()).text).toBe('You said: Wait.');
  const start = client.all('user_speech_start')[0];
  expect(start).toMatchObject({ reason: 'silero_vad', interrupted: true });
  const at = client.frames.indexOf(start);
  expect(client.frames.slice(at + 1, at + 3).map(({ type }) => type)).toEqual(['speech_end', 'stt']);

  const heard = history()[1];
  const sentMs = chunkMs({
    all: (type) => client.frames.slice(0, at).filter((frame) => frame.type === type),
  });
  expect(LONG_REPLY.startsWith(`${heard} `)).toBe(true);
  expect(heard).toContain('answer. This');
  // The stand-in takes 50 ms a character, and the last 300 ms sent may not have been played.
  expect(sentMs / 50 - heard.length).toBeGreaterThan(-6);
  expect(sentMs / 50 - heard.length).toBeLessThan(13);
});

test("thanks and agreement in the call's language do not stop her, and a refusal with thanks does", async () => {
  const { client, microphone } = await talking(LONG_REPLY, { lang: 'de' });
  for (const words of ['Thank you.', 'Ja, das macht Sinn.']) {
    stack.deepgram.transcript = words;
    await microphone.say('That makes sense to me');
    const sentMs = chunkMs(client);
    await expect.poll(() => chunkMs(client), { timeout: 5000 }).toBeGreaterThan(sentMs + 600);
  }
  expect(callerFrames(client)).toEqual([]);
  stack.deepgram.transcript = 'Nein, danke.';
  await microphone.say('No thank you');
  expect((await client.response()).text).toBe('You said: Nein, danke.');
  expect(client.all('user_speech_start')).toMatchObject([{ interrupted: true }]);
});

test('a voice 20 dB below the caller does not hold the floor, interrupt her or reach STT', async () => {
  const client = await stack.connect({ receive_tts_chunks: true });
  const microphone = new Microphone(client);
  stack.openai.chat.on('Talk to me.', LONG_REPLY);
  stack.deepgram.transcript = 'Talk to me.';
  const background = speak(`${LONG_REPLY} ${LONG_REPLY}`.replace(/[.,]/g, ''), 16_000).map((x) => x / 10);
  let isOver = false;
  const asking = microphone.say('Could you tell me all about the morning train?');
  await microphone.wait(500);
  void microphone.say(background).then(() => (isOver = true));
  await asking;
  await client.next('ai_speech_start');
  const [stream] = stack.deepgram.streams.slice(-1);
  const from = stream.samples().length;
  await expect.poll(() => chunkMs(client), { timeout: 8000 }).toBeGreaterThan(3000);
  const sent = stream.samples().subarray(from);
  expect([isOver, sent.length > 16_000, sent.some(Boolean)]).toEqual([false, true, false]);
  expect(client.all('user_speech_start')).toHaveLength(1);

  stack.deepgram.transcript = 'Wait.';
  await microphone.say(speak('Wait there', 16_000).map((x) => x / 2));
  await client.next('user_speech_end', ({ text }) => text === 'Wait.');
  expect(client.all('user_speech_start')).toMatchObject([{ interrupted: false }, { interrupted: true }]);
});

test('"yes" after a finished question is answered, and interrupts nothing', async () => {
  const { client, microphone } = await talking('Shall I?');
  await client.next('speech_end');
  stack.deepgram.transcript = 'Yes.';
  await microphone.say('Yes please');
  expect((await client.response()).text).toBe('You said: Yes.');
  expect(client.all('user_speech_start')).toMatchObject([{ interrupted: false }]);
});

test('her own voice coming back starts no turn, and other words still interrupt', async () => {
  const reply = 'The morning train leaves from the second platform at nine.';
  const client = await stack.connect({ receive_tts_chunks: true });
  const microphone = new Microphone(client);
  microphone.echo({ delayMs: 200, gain: 0.4 });
  const voice = async function* ({ input }) {
    yield bytesOf(speak(input, 24_000));
  };
  stack.openai.speech.always(voice);
  stack.openai.chat.on(/^(Talk|Again)$/, reply);
  stack.deepgram.transcript = 'The morning train leaves from a second platform at nine';
  await client.ask('Talk', { speech: true });
  await client.next('speech_end');
  await microphone.wait(1500);
  expect(stack.deepgram.utterances).toBeGreaterThan(0);
  expect(chunkMs(client)).toBeGreaterThan(0.95 * (speak(reply, 24_000).length / 24));
  expect(callerFrames(client)).toEqual([]);

  stack.deepgram.transcript = 'The morning train. What about tomorrow?';
  await client.ask('Again', { speech: true });
  await microphone.say('And what about the day after tomorrow');
  expect((await client.response()).text).toBe('You said: What about tomorrow?');
  expect(client.all('user_speech_start')).toMatchObject([{ reason: 'stt_interim', interrupted: true }]);
});

test('without use_vad only words interrupt, and vad_config is clamped', async () => {
  const vad_config = { threshold: '0.6', minSpeechDuration: 0.01, minSilenceDuration: 9 };
  const { client, microphone } = await talking(LONG_REPLY, {
    use_vad: false,
    vad_config,
    noise_suppression: true,
    echo_cancellation: 'on',
  });
  client.send({ type: 'start_dev_log' });
  const { hearing } = JSON.parse(/{.*/.exec((await client.next('dev_log')).message));
  expect(hearing).toEqual({
    vad: { isOn: false, threshold: 0.6, minSpeechMs: 120, minSilenceMs: 3000 },
    denoise: true,
    cancelEcho: true,
  });
  await microphone.say('I have a question');
  expect(await client.next('user_speech_start')).toMatchObject({ reason: 'stt_interim', interrupted: true });
  expect((await client.response()).text).toBe('You said: hello there');
});
