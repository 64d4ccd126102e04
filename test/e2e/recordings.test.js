/* global Audio */
import { readdir } from 'node:fs/promises';
import { setTimeout as sleep } from 'node:timers/promises';
import { buffer } from 'node:stream/consumers';
import { expect, test } from 'vitest';
import { openPage, requireBrowser } from '../support/browser.js';
import { Caller, CALLER_RATE } from '../support/caller.js';
import { decode, sounds } from '../support/recordings.js';
import { LONG_REPLY } from '../support/replies.js';
import { speak } from '../support/speech.js';
import { useStack } from '../support/use-stack.js';

const stack = useStack();

const idOf = (client) => client.all('session-created')[0].clientId;
const recordOf = async (client) =>
  (await stack.http('GET', `/api/calls/${idOf(client)}`, stack.account.token)).body;
const download = (client) =>
  fetch(`${stack.url}/api/calls/${idOf(client)}/recording`, {
    headers: { authorization: `Bearer ${stack.account.token}` },
  });
const filesOf = async (client) =>
  (await readdir(stack.dataDir, { recursive: true })).filter((name) => name.includes(`${idOf(client)}.`));

/** Runs in the page. Plays the file from a time, and returns its duration and where it then is. */
async function play([base64, seconds]) {
  const bytes = Uint8Array.from(atob(base64), (letter) => letter.charCodeAt(0));
  const audio = new Audio(URL.createObjectURL(new Blob([bytes], { type: 'audio/ogg' })));
  const next = (name) =>
    new Promise((resolve, reject) => {
      audio.addEventListener(name, resolve, { once: true });
      audio.onerror = () => reject(new Error(audio.error.message));
    });
  await next('loadedmetadata');
  const { duration } = audio;
  audio.currentTime = duration - seconds;
  await next('seeked');
  const soughtTo = audio.currentTime;
  await Promise.all([audio.play(), next('ended')]);
  return { duration, soughtTo };
}

test('a call is recorded as it was heard, and a killed worker leaves what came before', async (context) => {
  requireBrowser(context);
  const persona_id = await stack.createPersona({ record_audio: true });
  const chunks = { receive_tts_chunks: true };
  const cutOff = await stack.connect({ persona_id, ...chunks });
  await cutOff.ask('Say this', { speech: true });
  const unrecorded = [
    await stack.connect({ persona_id, ephemeral_session: true, ...chunks }),
    await stack.connect({ persona_id: await stack.createPersona(), ...chunks }),
    // It has no audio connection, so it hears nothing.
    await stack.connect({ persona_id }),
  ];
  for (const client of unrecorded) await client.ask('Say that', { speech: true });
  unrecorded.push(await stack.connect({ persona_id, modalities: ['text'] }));
  await unrecorded.at(-1).ask('Write this', { speech: false });

  // The record begins with the socket, well before the worker has the call.
  const client = await stack.open();
  await sleep(1000);
  client.send({ type: 'initial_config', value: { curr_user_token: stack.account.token, persona_id } });
  await client.next('session-created');
  const caller = await new Caller(client).offer();
  await client.ask('Hush', { speech: true, exclude_from_chat_history: true });
  await client.next('speech_end');
  expect(caller.heardMs).toBeGreaterThan(300);
  await sleep(500);
  stack.openai.chat.on('Talk', LONG_REPLY);
  const firstHeard = caller.waitForAudio().then(() => Date.now());
  await client.ask('Talk', { speech: true });
  await caller.waitForAudio(1000);
  const words = speak('Stop there, I have a question', CALLER_RATE);
  stack.deepgram.transcript = 'Stop there, I have a question';
  const spokeAt = Date.now();
  await caller.say(words);
  const lastHeardAt = Date.now() - (performance.now() - caller.lastHeardAt);
  await caller.waitForAudio(300);
  await Promise.all([client, ...unrecorded].map((one) => one.close()));

  await expect.poll(() => filesOf(client)).toContainEqual(expect.stringMatching(/\.ogg$/));
  await expect.poll(async () => (await recordOf(client)).end_reason).toBe('caller_hangup');
  const record = await recordOf(client);
  const file = await buffer((await download(client)).body);
  const { left, right, ms } = decode(file);
  const zero = Date.parse(record.started_at);
  const [[said, ...saidElse], [reply, answer, ...others]] = [sounds(left, 600), sounds(right, 600)];
  expect([record.has_recording, saidElse, others]).toEqual([true, [], []]);
  // The caller's clock is a network and a jitter buffer away from the worker's.
  const marks = [
    [said[0], spokeAt],
    [said[1], spokeAt + (1000 * words.length) / CALLER_RATE],
    [reply[0], await firstHeard],
    [reply[1], lastHeardAt],
    [ms, Date.parse(record.ended_at)],
  ];
  for (const [recorded, heard] of marks)
    expect(Math.abs(zero + recorded - heard), `${marks}`).toBeLessThan(600);
  expect(answer[0]).toBeGreaterThan(said[1]);
  for (const one of unrecorded) expect([(await download(one)).status, await filesOf(one)]).toEqual([404, []]);

  await expect.poll(async () => (await recordOf(cutOff)).has_recording).toBe(true);
  process.kill(-stack.worker.child.pid, 'SIGKILL');
  await stack.worker.exited;
  const partial = await buffer((await download(cutOff)).body);
  const rest = decode(partial);
  expect([sounds(rest.left), sounds(rest.right, 600).length]).toEqual([[], 1]);

  const { page } = await openPage('about:blank');
  for (const [bytes, length] of [
    [file, ms],
    [partial, rest.ms],
  ]) {
    const { duration, soughtTo } = await page.evaluate(play, [bytes.toString('base64'), 0.3]);
    expect(duration).toBeCloseTo(length / 1000, 1);
    expect(soughtTo).toBeCloseTo(duration - 0.3, 1);
  }

  await stack.http('DELETE', `/api/calls/${idOf(client)}`, stack.account.token);
  expect([(await download(client)).status, await filesOf(client)]).toEqual([404, []]);
});
