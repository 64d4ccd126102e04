import { afterAll, describe, expect, test } from 'vitest';
import { startSarvam } from '../fakes/sarvam.js';
import { contextOf, wordsOf } from '../support/history.js';
import { clipsFor } from '../support/marked-speech.js';
import { heldReply, LONG_REPLY } from '../support/replies.js';
import { GATE, sideRequests } from '../support/side-jobs.js';
import { bytesOf, speak } from '../support/speech.js';
import { handled, systemPrompt } from '../support/tools.js';
import { useStack } from '../support/use-stack.js';

const LABELS = { Numbers: 0, are: 0, 'up.': 0, 'Great.': 1, 'Ava,': 2, 'time?': 2 };
const sarvam = await startSarvam();
afterAll(() => sarvam.close());
const stack = useStack({
  delays: { speakerOf: (word) => LABELS[word] ?? 0 },
  env: {
    DEFAULT_STT_PROVIDER: 'sarvam',
    SARVAM_BASE_URL: sarvam.url,
    SARVAM_API_KEY: sarvam.key,
  },
});

/** Sends speech, and enough silence after it to end it at once. */
function send(client, clip) {
  client.sendBinary(
    { type: 'mic_audio', sampleRate: 16_000 },
    Buffer.concat([bytesOf(clip), Buffer.alloc(2 * 16 * 2200)]),
  );
}
function say(client, words) {
  stack.deepgram.transcript = words;
  send(client, speak('Let us get started', 16_000));
}
async function said(client, words) {
  say(client, words);
  await client.next('user_speech_end', ({ text }) => words.endsWith(text));
}
const hint = (client, speaker_name) => client.send({ type: 'speaker_context', speaker_name });
const gateData = () => sideRequests(stack, GATE).map(({ body }) => body.messages.at(-1).content);
const lastQuestion = () => wordsOf(stack.openai.chatRequests.at(-1));

function meeting(config) {
  stack.openai.sideScript = ({ messages }) =>
    JSON.stringify({ respond: /: Ava\b[^\n]*\n<\/data>$/.test(messages.at(-1).content) });
  return stack.connect({ ambient_intelligence: true, modalities: ['text'], ...config });
}

test('someone far from a shared microphone is heard, however loud the speaker before', async () => {
  const client = await meeting();
  await said(client, 'Numbers are up.');
  stack.deepgram.transcript = 'Great.';
  const far = speak('I can hardly be heard from the far end of this table', 16_000).map((x) => x / 9);
  send(client, far);
  expect(await client.next('user_speech_end')).toMatchObject({ text: 'Great.' });
});

test("Deepgram's labels become the roster's names, and only what is meant for Ava is answered", async () => {
  const personaId = await stack.createPersona();
  const client = await meeting({
    personaId,
    ambient_meeting_context: 'weekly sales standup',
    capability_notes: 'You can share a screen.',
    ambient_trigger_names: ['Great'],
    meeting_participants: [
      { name: 'Ravi', designation: 'CTO' },
      { name: 'Tom', speakerId: 'speaker_2' },
      { name: 'Priya' },
    ],
  });
  await said(client, 'Numbers are up. Great.');
  await expect.poll(gateData).toHaveLength(1);
  expect(gateData()[0]).toMatch(
    /Mira.*share a screen.*sales standup.*Ravi \(CTO\).*Ravi: Numbers are up\.\nPriya: Great\./s,
  );
  expect(client.all('speaker_identified')).toEqual([
    { type: 'speaker_identified', speakerId: 'speaker_0', name: 'Ravi', designation: 'CTO' },
    { type: 'speaker_identified', speakerId: 'speaker_1', name: 'Priya', designation: null },
  ]);

  const update = (fields) => client.send({ type: 'update_meeting_participants', ...fields });
  update({ action: 'leave', speakerId: 'speaker_1' });
  update({ action: 'join', participant: { name: 'Asha' } });
  update({ action: 'sync', participants: [{ name: 'Ravi' }, { name: 'Tom' }] });
  stack.openai.chat.on(/Ava, time/, 'Noon.');
  await said(client, 'Ava, time?');
  expect((await client.response()).text).toBe('Noon.');
  expect(stack.openai.chatRequests).toHaveLength(1);
  expect(lastQuestion()).toMatch(/Tom: Ava, time\?$/);
  expect(contextOf(stack.openai.chatRequests[0])).toContain('Priya: Great.\n');
  expect(stack.deepgram.streams[0].query.diarize_model).toBe('latest');

  const path = `/api/sessions/${client.all('session-created')[0].clientId}/transcript`;
  const lines = async () =>
    (await stack.http('GET', path, stack.account.token)).body.lines?.map(({ kind, speaker, text }) =>
      `${kind} ${speaker} ${text}`.trim(),
    );
  await expect
    .poll(async () => (await lines())?.toSorted())
    .toEqual([
      'answer Mira Noon.',
      'join Asha',
      'leave Asha',
      'leave Priya',
      'speech Priya Great.',
      'speech Ravi Numbers are up.',
      'speech Tom Ava, time?',
    ]);
});

test('hints name a mixed track by when the words were spoken, and an ephemeral meeting stores nothing', async () => {
  const client = await meeting({ ephemeral: true });
  const [first, second] = clipsFor(stack.deepgram, 'First point.', 'Second point.');
  hint(client, 'Ravi');
  send(client, first);
  hint(client, 'Priya');
  send(client, second);
  hint(client, 'Tom');
  await expect
    .poll(() => client.all('user_speech_end'))
    .toMatchObject([
      { speaker_name: 'Ravi', text: 'First point.' },
      { speaker_name: 'Priya', text: 'Second point.' },
    ]);
  expect((await client.ask('Who spoke?')).text).toBe('You said: Someone: Who spoke?');
  const path = `/api/sessions/${client.all('session-created')[0].clientId}/transcript`;
  expect((await stack.http('GET', path, stack.account.token)).body.lines ?? []).toEqual([]);
});

test('a decision that later speech outdated is dropped, and a gate that fails keeps Ava quiet', async () => {
  const client = await meeting({ ambient_mode_config: { context_window_turns: 1, silence_gap_ms: 0 } });
  const outdated = heldReply('', '{"respond": true}');
  stack.openai.side.on(/what is it/, outdated);
  stack.openai.side.on(/Never mind/, 'Perhaps');
  client.send({ type: 'start_dev_log' });
  await said(client, 'Ava, what is it?');
  await expect.poll(gateData).toHaveLength(1);
  await said(client, 'Never mind.');
  outdated.release();
  await client.next('dev_log', ({ message }) => message.includes('gate failed'));
  expect(gateData()[1]).not.toContain('what is it');
  expect([stack.openai.chatRequests, client.all('text-stream')]).toEqual([[], []]);
});

test('outside ambient mode the roster is ignored, and a hint still names the speaker', async () => {
  const client = await stack.connect({ stt_provider: 'deepgram', modalities: ['text'] });
  client.send({ type: 'update_meeting_participants', action: 'join', participant: { name: 'Asha' } });
  hint(client, 'Ravi');
  say(client, 'Hello there.');
  expect((await client.response()).text).toBe('You said: Ravi: Hello there.');
  expect(JSON.stringify(stack.openai.chatRequests)).not.toContain('Asha');
  expect([client.all('error'), stack.deepgram.streams[0].query.diarize_model]).toEqual([[], undefined]);
});

describe('a presentation', () => {
  const slides = ['Welcome', { text: 'Sales rose', notes: 'Thank the team' }, 'Questions'];
  const showing = () =>
    /slide_now_showing">\n([^<]*)\n/.exec(contextOf(stack.openai.chatRequests.at(-1)))?.[1];

  async function presenting() {
    const client = await stack.connect({ stt_provider: 'deepgram', receive_tts_chunks: true });
    client.send({ type: 'presentation_started', title: 'Q3', slides, audience: 'the board' });
    await handled(client);
    expect(stack.openai.chatRequests).toEqual([]);
    client.send({ type: 'presentation_ready', page: 1, total_pages: '3' });
    expect(await client.next('ack_presentation_ready')).toEqual({
      type: 'ack_presentation_ready',
      status: 'ok',
    });
    return client;
  }

  test('is narrated once it is ready, slide by slide, and no further than it goes', async () => {
    const unfinished = heldReply('Welcome, all. ');
    stack.openai.script = (body) => (contextOf({ body }).includes('Slide 1 of') ? unfinished : LONG_REPLY);
    const client = await presenting();
    await client.next('ai_speech_start');
    expect(systemPrompt(stack.openai.chatRequests[0])).toMatch(/Q3\naudience: the board/);
    expect(showing()).toBe('Slide 1 of 3\ntext: Welcome');

    for (let twice = 0; twice < 2; twice++) client.send({ type: 'presentation_page_changed', page: 2 });
    expect((await client.response()).finish_reason).toBe('interrupted');
    expect((await client.response()).text).toBe(LONG_REPLY);
    expect(showing()).toBe('Slide 2 of 3\ntext: Sales rose\nnotes: Thank the team');
    await client.next('ai_speech_start');
    client.send({ type: 'presentation_ended' });
    await expect.poll(() => client.all('speech_end')).toHaveLength(2);
    await client.ask('Thanks');
    expect([stack.openai.chatRequests.length, showing()]).toEqual([3, undefined]);
  });

  test('takes a question and resumes from what was heard, but not after stop_speech', async () => {
    stack.openai.chat.always(LONG_REPLY);
    stack.openai.chat.on('Is that net?', 'Yes.');
    const client = await presenting();
    await client.response();
    await expect.poll(() => client.all('speech_chunk').length).toBeGreaterThan(12);
    say(client, 'Is that net?');
    expect((await client.response()).text).toBe('Yes.');
    expect((await client.response()).text).toBe(LONG_REPLY);
    expect(lastQuestion()).toMatch(/^Go on presenting.*"This is[^"]{0,60}"$/);

    client.send({ type: 'stop_speech' });
    await client.ask('Well');
    await client.ask('Then');
    expect(stack.openai.chatRequests).toHaveLength(5);
  });
});
