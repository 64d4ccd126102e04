import { once } from 'node:events';
import { expect, onTestFinished, test, vi } from 'vitest';
import { choose, listen, roundTrip, serveSocket, silence, sound, standIns } from '../rig.js';

const { deepgram, env, providers } = await standIns();

const results = (transcript, flags) => ({
  type: 'Results',
  start: 1,
  duration: 0.5,
  ...flags,
  channel: { alternatives: [{ transcript }] },
});
const piece = (transcript, flags) => results(transcript, { is_final: true, ...flags });
const endpoint = (transcript) => piece(transcript, { speech_final: true });
const utteranceEnd = { type: 'UtteranceEnd' };

/** A call to a server that says only what the test tells it to. */
async function scriptedCall() {
  const { url, accepted } = await serveSocket();
  const call = listen(providers({ DEEPGRAM_BASE_URL: url }).stt[0]);
  const { socket, controls } = await accepted;
  async function receive(...messages) {
    for (const message of messages) socket.send(JSON.stringify(message));
    await roundTrip(socket);
  }
  return { ...call, socket, controls, receive };
}

test.each([
  [
    'pieces join until an endpoint',
    [results('a'), piece('a b'), results('c'), endpoint('c d')],
    'a|a b|a b c|a b c d.',
  ],
  ['an endpoint may carry no words', [piece('a'), endpoint('')], 'a|a.'],
  ['a gap between words ends an utterance', [piece('a'), utteranceEnd, results('b')], 'a|a.|b'],
  ['a gap does not end an utterance twice', [endpoint('a'), utteranceEnd], 'a.'],
  [
    'a gap that is already over ends nothing',
    [piece('a'), results('b'), utteranceEnd, endpoint('b')],
    'a|a b|a b.',
  ],
  ['the answer to Finalize ends an utterance', [piece('a', { from_finalize: true })], 'a.'],
  ['audio that is settled without words gives an empty final', [piece(''), endpoint('')], '.|.'],
  ['an empty piece does not end pending words', [piece('a'), piece('')], 'a'],
  ['a guess that is taken back ends in an empty final', [results('a'), piece('')], 'a|.'],
  [
    'silence, repeats and other messages say nothing',
    [results(''), { type: 'New' }, results('a'), piece('a')],
    'a',
  ],
])('%s', async (_, messages, expected) => {
  const call = await scriptedCall();
  await call.receive(...messages);
  expect(call.heard.map(({ text, final }) => (final ? `${text}.` : text)).join('|')).toBe(expected);
});

test('Finalize needs no interim result first, and its answer ends the utterance even if it is not marked', async () => {
  const call = await scriptedCall();
  await call.receive(results(''));
  call.stream.write(sound(1500));
  call.stream.voiceStopped();
  await roundTrip(call.socket);
  expect(call.controls).toEqual(['Finalize']);
  await call.receive(piece('a', { start: 0, duration: 1 }), piece('b'));
  expect(call.finals()).toEqual(['a b']);
});

test('words end when the voice stops, even if the audio stops with it', async () => {
  const call = listen(providers().stt[0]);
  call.stream.write(sound(300));
  await expect.poll(() => call.heard).toEqual([{ text: 'hello', final: false }]);
  call.stream.voiceStopped();
  await expect.poll(call.finals).toEqual(['hello there']);
});

test("a muted call is kept alive within Deepgram's idle limit, and a closed one leaves no timer", async () => {
  vi.useFakeTimers({ toFake: ['setInterval', 'clearInterval'] });
  onTestFinished(() => vi.useRealTimers());
  const call = await scriptedCall();
  await roundTrip(call.socket);
  vi.advanceTimersByTime(9000);
  call.hangUp();
  await once(call.socket, 'close');
  expect(call.controls).toEqual(['KeepAlive', 'KeepAlive', 'CloseStream']);
  expect(vi.getTimerCount()).toBe(0);
});

test.each([
  ['en-IN', 'en-IN'],
  ['EN_gb', 'en-GB'],
  ['en-ZA', 'en'],
  ['nb-NO', 'no'],
  ['fil-PH', 'tl'],
  ['iw-IL', 'he'],
  ['unknown', 'multi'],
])('the language %s is sent as %s', async (language, sent) => {
  listen(providers().stt[0], { language });
  await expect.poll(() => deepgram.streams[0]?.query.language).toBe(sent);
});

test('a refused handshake is a failure, and the next stream works', async () => {
  deepgram.failNext('refuse');
  const refused = listen(providers().stt[0]);
  await expect.poll(() => refused.failures[0]?.message).toBe('deepgram answered HTTP 503');
  const reopened = listen(providers().stt[0]);
  reopened.say();
  await expect.poll(reopened.finals).toEqual(['hello there']);
  expect(deepgram.streams).toHaveLength(1);
});

test.each([
  ['closed the connection with code 1000', (socket) => socket.close(1000)],
  ['sent a malformed message', (socket) => socket.send('{')],
  ['sent a malformed message', (socket) => socket.send('{"type":"Results"}')],
])('it is a failure that deepgram %s', async (what, misbehave) => {
  const call = await scriptedCall();
  misbehave(call.socket);
  await expect.poll(() => call.failures.map(({ message }) => message)).toEqual([`deepgram ${what}`]);
});

test('audio does not pile up behind a server that stopped reading', async () => {
  const call = await scriptedCall();
  await roundTrip(call.socket);
  call.socket.pause();
  // Far more than the kernel's buffers hold.
  for (let count = 0; count < 200; count++) call.stream.write(silence(10_000));
  await expect.poll(() => call.failures[0]?.message).toBe('deepgram is not taking audio');
});

test('speaker labels cut an utterance where the speaker changes', async () => {
  const said = (flags, ...words) => ({
    ...piece('', flags),
    channel: {
      alternatives: [
        {
          transcript: words.map(([text]) => text).join(' '),
          words: words.map(([text, speaker]) => ({ word: 'bare', punctuated_word: text, speaker })),
        },
      ],
    },
  });
  const call = await scriptedCall();
  await call.receive(
    said({}, ['Shall', 0]),
    said({ speech_final: true }, ['we?', 0], ['Yes.', 1]),
    endpoint('So'),
  );
  expect(call.heard.filter(({ final }) => final).map(({ speakers }) => speakers)).toEqual([
    [
      { speaker: 0, text: 'Shall we?' },
      { speaker: 1, text: 'Yes.' },
    ],
    undefined,
  ]);
});

const FLUX = { DEEPGRAM_MODEL: 'flux-general-en' };
const ALLOWED = { AVA_CLIENT_MODELS: 'flux-general-en' };

test.each([
  [FLUX, {}, 'en-IN', { model: 'flux-general-en' }, 0],
  [FLUX, {}, 'hi-IN', { model: 'flux-general-multi', language_hint: 'hi' }, 0],
  [FLUX, {}, 'Unknown', { model: 'flux-general-multi' }, 0],
  [FLUX, {}, 'ta-IN', { model: 'nova-3', language: 'ta' }, 0],
  [FLUX, { diarize: true }, undefined, { model: 'nova-3', diarize: 'latest' }, 0],
  [
    { DEEPGRAM_MODEL: 'flux-general-multi' },
    {},
    'en',
    { model: 'flux-general-multi', language_hint: 'en' },
    0,
  ],
  [ALLOWED, { model: 'Flux-General-EN' }, undefined, { model: 'flux-general-en' }, 0],
  [
    ALLOWED,
    { model: 'flux-general-en', diarize: true },
    undefined,
    { model: 'nova-3', diarize: 'latest' },
    1,
  ],
  [{}, { model: 'flux-general-en' }, undefined, { model: 'nova-3' }, 1],
  [{ AVA_CLIENT_MODELS: 'saaras:v4' }, { model: 'saaras:v4' }, undefined, { model: 'nova-3' }, 0],
])(
  'with %j, the wish %j and the language %s, Deepgram is asked for %j',
  async (settings, stt, tag, asked, noted) => {
    const chosen = choose({ ...env, ...settings }, { stt });
    const call = listen(chosen.stt[0], { language: tag });
    call.say();
    await expect.poll(call.finals).toEqual(['hello there']);
    const { model, language, language_hint, diarize_model: diarize } = deepgram.streams[0].query;
    expect({ model, language, language_hint, diarize }).toEqual(asked);
    expect(call.heard.at(-1).speakers).toEqual(diarize && [{ speaker: 0, text: 'hello there' }]);
    expect(chosen.notes).toHaveLength(noted);
  },
);

test('Flux ends the turn only when it is sure, not when it has merely timed out', async () => {
  deepgram.transcript = 'I want to go to…';
  const call = listen(providers(FLUX).stt[0]);
  call.say();
  await expect.poll(() => deepgram.utterances).toBe(1);
  deepgram.transcript = 'Delhi.';
  call.say();
  await expect.poll(() => call.heard.flatMap(({ endsTurn }) => endsTurn ?? [])).toEqual([false, true]);
});

test('an error from Flux is a failure even while its socket stays open', async () => {
  const { url, accepted } = await serveSocket();
  const call = listen(providers({ ...FLUX, DEEPGRAM_BASE_URL: url }).stt[0]);
  (await accepted).socket.send('{"type":"Error","code":"INTERNAL_SERVER_ERROR"}');
  await expect.poll(() => call.failures[0]?.message).toBe('deepgram reported an error');
});
