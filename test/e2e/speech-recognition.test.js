import { afterAll, afterEach, describe, expect, test } from 'vitest';
import { joinSamples } from '../../dist/common/pcm.js';
import { startMicrosoft } from '../fakes/microsoft.js';
import { startSarvam } from '../fakes/sarvam.js';
import { clipsFor } from '../support/marked-speech.js';
import { Microphone } from '../support/microphone.js';
import { heldReply, LONG_REPLY } from '../support/replies.js';
import { bytesOf, speak } from '../support/speech.js';
import { useStack } from '../support/use-stack.js';

const microsoft = await startMicrosoft({ handshakeDelayMs: 1000 });
const sarvam = await startSarvam();
afterAll(() => Promise.all([microsoft.close(), sarvam.close()]));
const stack = useStack({
  env: {
    MICROSOFT_BASE_URL: microsoft.url,
    MICROSOFT_API_KEY: microsoft.key,
    SARVAM_BASE_URL: sarvam.url,
    SARVAM_API_KEY: sarvam.key,
  },
});
afterEach(() => [microsoft, sarvam].forEach((standIn) => standIn.reset()));

const CLIP = speak('What is the weather like', 16_000);
const sendClip = (client) => client.sendBinary({ type: 'mic_audio', sampleRate: 16_000 }, bytesOf(CLIP));
const holdsClip = (stream) => bytesOf(stream.samples()).includes(bytesOf(CLIP));

async function listening(config) {
  const client = await stack.connect({ modalities: ['text'], ...config });
  client.send({ type: 'start_dev_log' });
  return client;
}

test('a pause in mid-thought makes one turn', async () => {
  const client = await listening();
  const [start, end] = clipsFor(stack.deepgram, 'I want to go to', 'Paris today.');
  const pause = new Int16Array(0.7 * 16_000);
  await new Microphone(client).say(joinSamples([start, pause, end]));
  expect((await client.response()).text).toBe('You said: I want to go to Paris today.');
  expect([client.all('user_speech_start').length, client.all('user_speech_end').length]).toEqual([1, 1]);
  expect(stack.openai.chatRequests).toHaveLength(1);
});

test('a number that she asked for is one turn, though each group ends with a full stop and a pause of 1.5 s', async () => {
  const client = await listening();
  stack.openai.chat.on('Call me back', 'What is your phone number?');
  await client.ask('Call me back');
  const groups = clipsFor(stack.deepgram, 'Forty one.', 'Fifty five.', 'Thirty two.');
  const pause = new Int16Array(1.5 * 16_000);
  await new Microphone(client).say(joinSamples(groups.flatMap((group) => [group, pause])));
  expect((await client.response()).text).toBe('You said: Forty one. Fifty five. Thirty two.');
  expect(client.all('user_speech_end')).toHaveLength(1);
});

test('if it was taken for the end, a slow answer to the first half is neither shown nor heard', async () => {
  const client = await stack.connect();
  const microphone = new Microphone(client);
  const early = heldReply('', 'Where to?');
  const [start, end] = clipsFor(stack.deepgram, 'Book a table.', 'For two people.');
  stack.openai.chat.on('Book a table.', early);
  await microphone.say(start);
  await client.next('user_speech_start');
  await client.next('user_speech_end');
  const rest = microphone.say(end);
  await client.next('user_speech_start');
  early.release();
  await rest;
  expect((await client.response()).text).toBe('You said: Book a table. For two people.');
  expect(JSON.stringify([client.frames, stack.openai.speechRequests])).not.toContain('Where');
});

test('STT gets every sample of a clip: in silence, over Ava, and during a slow handshake', async () => {
  for (const [config, standIn, isOverAva] of [
    [{}, stack.deepgram, false],
    [{}, stack.deepgram, true],
    [{ stt_provider: 'microsoft', lang: 'en-IN' }, microsoft, false],
  ]) {
    const client = await listening(config);
    if (isOverAva) {
      stack.openai.chat.on('Talk', LONG_REPLY);
      await client.ask('Talk', { speech: true });
      await client.next('ai_speech_start');
    }
    sendClip(client);
    expect((await client.response()).text).toBe('You said: hello there');
    expect(holdsClip(standIn.streams.at(-1))).toBe(true);
  }
});

describe('speech is still transcribed after a socket that', () => {
  test.for([
    ['drops in mid-sentence', () => stack.deepgram.failNext('drop')],
    ['closes while idle', () => stack.deepgram.drop()],
    ['stays open and mute', () => stack.deepgram.failNext('mute')],
  ])('%s', async ([, fault]) => {
    const client = await listening();
    client.sendBinary({ type: 'mic_audio', sampleRate: 16_000 }, Buffer.alloc(3200));
    await expect.poll(() => stack.deepgram.streams).toHaveLength(1);
    fault();
    sendClip(client);
    expect((await client.response()).text).toBe('You said: hello there');
    expect(stack.deepgram.streams).toHaveLength(2);
    expect(holdsClip(stack.deepgram.streams[1])).toBe(true);
    expect(client.all('error')).toEqual([]);
  });

  test('is refused: another provider hears the same speech', async () => {
    const client = await listening({ stt_provider: 'sarvam' });
    sarvam.failNext('refuse');
    sendClip(client);
    expect((await client.response()).text).toBe('You said: hello there');
    await client.next('dev_log', ({ message }) => message.includes('from sarvam to deepgram'));
    expect(holdsClip(stack.deepgram.streams[0])).toBe(true);
  });
});

test('a provider that is not set up is replaced, and dev_log says so', async () => {
  const client = await listening({ stt_provider: 'whisperer', voice_type: 'custom' });
  await client.next('dev_log', ({ message }) => /"whisperer" is not set up.*deepgram/.test(message));
  await client.next('dev_log', ({ message }) => /"cartesia" is not set up.*openai/.test(message));
  sendClip(client);
  expect((await client.response()).text).toBe('You said: hello there');
});

test("Sarvam detects the language until it is told one, and gets the client's vocabulary", async () => {
  const personaId = await stack.createPersona({ languages: ['ta-IN'] });
  const client = await listening({
    personaId,
    stt_provider: 'sarvam',
    stt_engine: 'sarvam_realtime',
    stt_keyterms: ['गोंडा', 'PNR', 'pnr', 7],
  });
  for (const change of [undefined, { language: 'hi-IN' }, { lang: 'unknown' }]) {
    if (change) client.send({ type: 'update_stt_language', ...change });
    sendClip(client);
    expect((await client.response()).text).toBe('You said: hello there');
  }
  expect(sarvam.streams.map(({ query }) => query.language_code)).toEqual(['auto', 'hi-IN', 'auto']);
  expect(JSON.parse(sarvam.streams[0].query.keyterms)).toEqual(['गोंडा', 'PNR']);
});

describe("a widget's visitor", () => {
  /** The STT streams that were opened, as `provider language`, when the page asks for each language in turn. */
  async function heardBy(claims, config, languages) {
    const persona_id = await stack.createPersona({ languages: ['en-IN', 'kn'] });
    const issued = await stack.http('POST', '/api/widget-tokens', stack.account.token, {
      persona_id,
      ...claims,
    });
    const client = await listening({ curr_user_token: issued.body.token, ...config });
    const latest = [];
    for (const lang of [undefined, ...languages]) {
      if (lang) client.send({ type: 'update_stt_language', lang });
      sendClip(client);
      expect((await client.response()).text).toBe('You said: hello there');
      const open = () =>
        Object.entries({ deepgram: stack.deepgram, microsoft, sarvam }).flatMap(([name, { streams }]) =>
          streams
            .filter(({ open }) => open)
            .map(({ query }) => `${name} ${query.language ?? query.language_code ?? query['language-code']}`),
        );
      await expect.poll(open).toHaveLength(1);
      latest.push(...open());
    }
    return latest;
  }

  test("chooses a language, but no provider, model or detection beyond the persona's needs", async () => {
    const dear = { stt_provider: 'microsoft', stt_model: 'nova-3-medical', lang: 'auto' };
    expect(await heardBy({}, dear, ['hi', 'multi', 'es', 'bn', 'kn-IN'])).toEqual([
      'deepgram en-IN',
      'deepgram hi',
      'deepgram en-IN',
      'deepgram es',
      'deepgram en-IN',
      'sarvam kn-IN',
    ]);
  });

  test('has detection where its token allows any language', async () => {
    expect(await heardBy({ any_language: true }, { lang: 'auto' }, [])).toEqual(['deepgram multi']);
  });

  test('is heard by the provider and model that its token names', async () => {
    const claims = { stt_provider: 'sarvam', stt_engine: 'sarvam_realtime', stt_model: 'saaras:v3-realtime' };
    const config = { stt_provider: 'deepgram', stt_model: 'saaras:v4', stt_keyterms: ['PNR'] };
    expect(await heardBy(claims, config, ['hi'])).toEqual(['sarvam auto', 'sarvam hi-IN']);
    expect(sarvam.streams.map(({ query }) => query.model)).toEqual([claims.stt_model, claims.stt_model]);
  });
});
