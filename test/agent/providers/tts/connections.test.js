import { generateKeyPairSync } from 'node:crypto';
import { mkdtemp, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { googleCredentials } from '../../../../agent/providers/vendors/google.js';
import { gate, meter, neverAborted, serveHttp } from '../rig.js';
import { say, soleVoiceOf, speechStandIns } from './voices.js';

const rig = await speechStandIns();
const { env, script, texts, alone } = rig;

describe.each(['google', 'cartesia', 'openai_realtime'])('the connection to %s', (name) => {
  const server = rig[name];

  test('is opened by warming, which asks for nothing, and serves every clause', async () => {
    const { tts } = alone(name);
    expect(server.sockets).toHaveLength(0);
    tts.warm();
    await expect.poll(() => server.sockets.length, { timeout: 5000 }).toBe(1);
    await say(tts, 'One');
    await say(tts, 'Two');
    expect([server.sockets.length, texts(name)]).toEqual([1, ['One', 'Two']]);
  });

  test('is opened again after it was closed idle, with no failover', async () => {
    const { tts, notes } = rig.call({ provider: name });
    await say(tts, 'One');
    server.closeIdle();
    const { byKind, onUsage } = meter();
    expect((await say(tts, 'Two', { onUsage })).ms).toBe(150);
    const speech = byKind().filter(([kind]) => !kind.startsWith('llm_'));
    expect([server.sockets.length, speech, notes]).toEqual([2, [[expect.any(String), 3, false]], []]);
  });
});

test.each(['cartesia', 'openai_realtime'])(
  'a socket to %s that has silently died is replaced',
  async (name) => {
    const { tts, notes } = rig.call({ provider: name });
    await say(tts, 'One');
    rig[name].sockets[0].pause();
    expect((await say(tts, 'Two')).ms).toBe(150);
    expect([rig[name].sockets.length, notes]).toEqual([2, []]);
  },
);

test("three clauses at once stay within Cartesia's smallest plan", async () => {
  const { tts } = alone('cartesia');
  const clauses = ['One one one.', 'Two two.', 'Three.'];
  const spoken = await Promise.all(clauses.map((text) => say(tts, text)));
  expect(spoken.map(({ ms }) => ms)).toEqual([600, 400, 300]);
  expect(texts('cartesia')).toEqual(clauses);
});

test('a busy Cartesia account is waited for, and the refused request is not counted', async () => {
  script('cartesia', { status: 429, code: 'concurrency_limited' });
  const { total, onUsage } = meter();
  expect((await say(alone('cartesia').tts, 'Hi', { onUsage })).ms).toBe(100);
  expect(total()).toBe(2);
});

test("a cancelled context's audio does not get into the next", async () => {
  const { tts } = alone('cartesia');
  const pieces = tts.synthesize({ text: 'word '.repeat(30) }, neverAborted());
  await pieces.next();
  await pieces.return();
  expect((await say(tts, 'Something else.')).ms).toBe(750);
});

test('word timings move with the silence that was trimmed', async () => {
  script('cartesia', { silenceMs: 450 });
  const { words } = await say(alone('cartesia').tts, 'One two');
  expect(words.map(({ text, startMs, endMs }) => [text, Math.round(startMs), Math.round(endMs)])).toEqual([
    ['One', 50, 200],
    ['two', 250, 400],
  ]);
});

test('less silence is kept where the caller is waiting, and the timings follow', async () => {
  script('cartesia', { silenceMs: 450 });
  const { words, ms } = await say(alone('cartesia').tts, 'One two', { bufferedMs: 0 });
  expect([Math.round(words[0].startMs), ms]).toEqual([10, 360]);
});

test("Google's SDK never asks a metadata server, whatever credentials it has or lacks", async () => {
  const asked = [];
  const { url } = await serveHttp((request, response) => {
    asked.push(request.url);
    response.writeHead(404).end();
  });
  for (const name of ['GCE_METADATA_HOST', 'GCE_METADATA_IP']) vi.stubEnv(name, url);
  onTestFinished(() => vi.unstubAllEnvs());
  const speak = (changes) => say(soleVoiceOf('google', { ...env, ...changes }), 'Hi');

  await speak();
  await expect(speak({ GOOGLE_API_KEY: '' })).rejects.toThrow('refused the credentials');
  await expect(
    speak({
      GOOGLE_API_KEY: '',
      GOOGLE_APPLICATION_CREDENTIALS: 'no-such-file.json',
      GOOGLE_BASE_URL: env.GOOGLE_BASE_URL.replace('http', 'https'),
    }),
  ).rejects.toThrow('GOOGLE_APPLICATION_CREDENTIALS');

  const folder = await mkdtemp(join(tmpdir(), 'ava-google-'));
  onTestFinished(() => rm(folder, { recursive: true }));
  const file = { GOOGLE_API_KEY: '', GOOGLE_APPLICATION_CREDENTIALS: join(folder, 'key.json') };
  const save = (json) => writeFile(file.GOOGLE_APPLICATION_CREDENTIALS, `\ufeff${JSON.stringify(json)}`);
  await save({ type: 'external_account', credential_source: { url } });
  await expect(speak(file)).rejects.toThrow('GOOGLE_APPLICATION_CREDENTIALS');
  const { privateKey } = generateKeyPairSync('ed25519');
  await save({
    client_email: 'ava@example.test',
    private_key: privateKey.export({ type: 'pkcs8', format: 'pem' }),
  });
  // The stand-in knows only keys, so its refusal shows that the file was read and the request sent.
  await expect(speak(file)).rejects.toThrow('refused the credentials');
  expect(asked).toEqual([]);
});

test("Google gets a service account before a key, and the key if the file is not a service account's", async () => {
  const folder = await mkdtemp(join(tmpdir(), 'ava-google-'));
  onTestFinished(() => rm(folder, { recursive: true }));
  const file = join(folder, 'key.json');
  const credentials = { client_email: 'ava@example.test', private_key: 'private' };
  await writeFile(file, JSON.stringify(credentials));
  expect(await googleCredentials('AIza', file)).toEqual({ credentials });
  await writeFile(file, JSON.stringify({ type: 'authorized_user' }));
  expect(await googleCredentials('AIza', file)).toEqual({ apiKey: 'AIza' });
});

test("replacing a worker's connection to Google does not cut the clauses on the old one", async () => {
  const rest = gate();
  script('google', { wait: () => rest.opened }, 'One two');
  script('google', { status: 503 }, 'Three');
  const tts = soleVoiceOf('google', env);
  const first = say(tts, 'One two');
  await expect.poll(() => texts('google')).toEqual(['One two']);
  await say(tts, 'Three');
  rest.open();
  expect((await first).ms).toBe(350);
  expect([rig.google.sockets.length, texts('google')]).toEqual([2, ['One two', 'Three', 'Three']]);
});
