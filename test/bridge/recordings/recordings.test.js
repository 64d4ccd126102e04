import { randomBytes } from 'node:crypto';
import { readdir, stat } from 'node:fs/promises';
import { join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { afterAll, describe, expect, onTestFinished, test, vi } from 'vitest';
import { openBackend } from '../../../bridge/backend/backend.js';
import { S3Store } from '../../../bridge/recordings/s3-store.js';
import { bucketOf } from '../../../bridge/recordings/s3-settings.js';
import { requireS3, startS3 } from '../../support/s3.js';
import {
  callUpdate,
  KEYS,
  onEachDatabase,
  outcome,
  passSeconds,
  runSql,
  serveForTest,
  status,
} from '../backend/fixture.js';

let starting;
afterAll(async () => (await starting)?.stop());
function s3For(context) {
  requireS3(context);
  return (starting ??= startS3());
}

/** A stored call of a new account. Its `append` sends the next part. */
async function newCall(site, fields) {
  const customer = await site.customer();
  const id = `sess:${randomBytes(6).toString('hex')}`;
  const { id: account_id, persona_id } = customer;
  const started_at = new Date(Date.now() - 1000).toISOString();
  await site.service.storeCalls({
    updates: [callUpdate(id, account_id, { persona_id, user_id: 'ravi', started_at, ...fields })],
  });
  const call = {
    ...customer,
    id,
    account_id,
    audio: Buffer.alloc(0),
    send: (offset, bytes, last, via = site) =>
      via.service.storeRecordingPart({ id, account_id, offset, audio: bytes.toString('base64'), last }),
    async append({ length = 1000, last, via } = {}) {
      const bytes = randomBytes(length);
      await call.send(call.audio.length, bytes, last, via);
      call.audio = Buffer.concat([call.audio, bytes]);
    },
    isWhole: async (via = site) =>
      call.audio.equals(await buffer((await via.admin.getRecording({ id })).body)),
    filesIn: async (folder) =>
      (await readdir(folder, { recursive: true })).filter((name) => name.includes(id)),
    rows: () => runSql(site.settings, `select * from recording_files where call_id = '${id}'`),
  };
  return call;
}

const serveWith = async (settings) => ({ ...(await serveForTest(settings)), settings });

/** Runs what the background jobs would have run by then. */
async function upkeep({ backend: { recordings } }, seconds = 0) {
  passSeconds(seconds);
  await recordings.join();
  await recordings.expire();
  await recordings.files.purge();
}

onEachDatabase(() => {
  describe.each(['disk', 'S3'])('in %s', (kind) => {
    async function setUp(context, more) {
      const s3 = kind === 'S3' ? await s3For(context) : undefined;
      const site = await serveWith({ ...context.site.settings, ...s3?.settings, ...more });
      return { site, folder: s3?.folder ?? site.settings.AVA_DATA_DIR };
    }

    test('parts are kept once, in order, served by range, and joined at the end', async (context) => {
      const { site, folder } = await setUp(context);
      const call = await newCall(site);
      const { id } = call;
      expect(await status(call.api.getRecording({ id }))).toBe(404);
      expect((await call.api.getCall({ id })).has_recording).toBe(false);
      call.audio = randomBytes(500);
      await Promise.all([call.send(0, call.audio), call.send(0, call.audio)]);
      await call.send(0, call.audio);
      expect(await status(call.send(501, call.audio))).toBe(400);
      for (let part = 0; part < 9; part++) await call.append({ length: 70_000 });
      expect((await call.api.getCall({ id })).has_recording).toBe(true);

      async function expectServed() {
        const size = call.audio.length;
        const get = (range, headers) =>
          fetch(`${site.url}/api/calls/${id}/recording`, {
            headers: { authorization: `Bearer ${call.token}`, range, ...headers },
          });
        for (const [range, from, to] of [
          ['bytes=0-', 0, size],
          ['bytes=499-600000', 499, 600_001],
          ['bytes=-10', size - 10, size],
          ['bytes=500-99999999', 500, size],
        ]) {
          const response = await get(range);
          expect(response.status).toBe(206);
          expect(Object.fromEntries(response.headers)).toMatchObject({
            'content-type': 'audio/ogg',
            'content-range': `bytes ${from}-${to - 1}/${size}`,
            'content-length': `${to - from}`,
            'accept-ranges': 'bytes',
            'cache-control': 'private, no-store',
          });
          expect(call.audio.subarray(from, to).equals(await buffer(response.body))).toBe(true);
        }
        for (const request of [['lines=1-2'], ['bytes=0-1,5-6'], ['bytes=0-1', { 'if-range': '"x"' }]]) {
          const response = await get(...request);
          expect([response.status, (await buffer(response.body)).length]).toEqual([200, size]);
        }
        const beyond = await get(`bytes=${size}-`);
        expect([beyond.status, beyond.headers.get('content-range')]).toEqual([416, `bytes */${size}`]);
        for (const get of [
          call.api.getRecording,
          (input) => site.backend.admin.call('getRecording', input),
        ]) {
          const { body, ...described } = await get({ id, range: 'bytes=2-5' });
          expect(described).toEqual({ bytes: 4, contentRange: `bytes 2-5/${size}` });
          expect(await buffer(body)).toEqual(call.audio.subarray(2, 6));
        }
      }
      await expectServed();
      await call.append({ last: true });
      const other = await serveWith(site.settings);
      await Promise.all([upkeep(site), upkeep(other)]);
      await expectServed();
      await upkeep(site, 301);
      expect(await call.filesIn(folder)).toEqual([expect.stringMatching(/\.ogg$/)]);
      expect(await call.rows()).toHaveLength(1);
      expect(await call.isWhole()).toBe(true);
    });

    test('a recording whose worker has gone quiet is joined, and can still go on', async (context) => {
      const { site, folder } = await setUp(context);
      const call = await newCall(site);
      const kept = async () => (await call.rows()).filter(({ state }) => state === 'kept');
      await call.append();
      await call.append();
      await upkeep(site, 30);
      expect(await kept()).toHaveLength(2);
      await upkeep(site, 31);
      expect(await kept()).toHaveLength(1);
      await call.append({ last: true });
      expect(await call.isWhole()).toBe(true);
      await upkeep(site);
      await upkeep(site, 301);
      expect(await call.filesIn(folder)).toHaveLength(1);
      expect(await call.isWhole()).toBe(true);
    });

    test('every deletion and erasure takes the audio at once, and no later part is kept', async (context) => {
      const { site, folder } = await setUp(context);
      const bystander = await newCall(site);
      await bystander.append();
      for (const remove of [
        ({ api, id }) => api.deleteCall({ id }),
        ({ api, account_id }) => api.deleteHistory({ id: account_id, user_id: 'ravi' }),
        ({ api, persona_id }) => api.deletePersona({ id: persona_id }),
        ({ account_id }) => site.admin.deleteAccount({ id: account_id }),
      ]) {
        const call = await newCall(site);
        await call.append({ last: true });
        await upkeep(site);
        await call.append();
        expect(await call.filesIn(folder)).toHaveLength(3);
        await remove(call);
        expect([await status(call.append()), await status(call.send(0, call.audio))]).toEqual([410, 410]);
        expect(await status(call.isWhole())).toBe(404);
        expect([await call.filesIn(folder), await call.rows()]).toEqual([[], []]);
      }
      expect(await bystander.isWhole()).toBe(true);
    });
  });

  test('a part waits for its record, and is not added to the call of another account', async ({ site }) => {
    const [call, other] = [await newCall(site), await site.customer()];
    for (const id of ['sess_unknown', call.id]) {
      const part = { id, account_id: other.id, offset: 0, audio: 'T2dnUw==' };
      expect(await status(site.service.storeRecordingPart(part))).toBe(409);
      expect(await status(site.service.getRecordingStart({ id, account_id: other.id }))).toBe(409);
    }
    const { id, account_id } = call;
    const { started_at } = await call.api.getCall({ id });
    expect(await site.service.getRecordingStart({ id, account_id })).toEqual({ started_at });
    expect(await status(call.isWhole())).toBe(404);
  });

  test('recordings stay unless a retention is set, and go with an expired record', async ({ emptyStore }) => {
    const site = await serveWith(await emptyStore());
    const folder = site.settings.AVA_DATA_DIR;
    const ended = () => ({ end: { at: new Date().toISOString(), reason: 'caller_hangup' } });
    const old = await newCall(site, ended());
    await old.append({ last: true });
    await upkeep(site, 3 * 86_400);
    const recent = await newCall(site, ended());
    await recent.append({ last: true });
    await upkeep(site, 86_400);
    expect(await old.isWhole()).toBe(true);

    await upkeep(await serveWith({ ...site.settings, AVA_RECORDING_RETENTION_DAYS: 2 }));
    expect(await old.api.getCall({ id: old.id })).toMatchObject({ has_recording: false, erased: false });
    expect(await old.filesIn(folder)).toEqual([]);
    expect(await recent.isWhole()).toBe(true);

    passSeconds(60);
    await (await serveWith({ ...site.settings, AVA_CALL_RETENTION_DAYS: 1 })).backend.calls.expire();
    expect(await recent.filesIn(folder)).toEqual([]);
  });

  test.for(['part', 'joined file', 'part of a bridge that dies'])(
    'a call deleted during the write of a %s leaves nothing',
    async (file, context) => {
      const s3 = await s3For(context);
      const site = await serveWith({ ...(await context.emptyStore()), ...s3.settings });
      const call = await newCall(site);
      await call.append({ last: true });
      const { write } = S3Store.prototype;
      const spy = vi.spyOn(S3Store.prototype, 'write').mockImplementationOnce(async function (
        name,
        content,
        ...rest
      ) {
        if (file === 'joined file') content = await buffer(content);
        await call.api.deleteCall({ id: call.id });
        await write.call(this, name, content, ...rest);
        if (file.endsWith('dies')) throw new Error('killed');
      });
      onTestFinished(() => spy.mockRestore());
      if (file === 'joined file') await upkeep(site);
      else expect(await status(call.append())).toBe(file === 'part' ? 410 : 503);
      if (file.endsWith('dies')) {
        expect(await call.filesIn(s3.folder)).toHaveLength(1);
        await upkeep(site, 601);
      }
      expect([await call.filesIn(s3.folder), await call.rows()]).toEqual([[], []]);
    },
  );
});

onEachDatabase(() => {
  test('nobody else can read the files', async ({ site }) => {
    const call = await newCall(site);
    await call.append();
    const [name] = await call.filesIn(site.settings.AVA_DATA_DIR);
    const mode = async (...path) => (await stat(join(site.settings.AVA_DATA_DIR, ...path))).mode & 0o777;
    expect([await mode(name), await mode(name, '..'), await mode('recordings')]).toEqual([
      0o600, 0o700, 0o700,
    ]);
  });

  test('a call deleted while S3 is down loses its audio when S3 is back, after a restart too', async (context) => {
    const s3 = await s3For(context);
    const site = await serveWith({ ...(await context.emptyStore()), ...s3.settings });
    const call = await newCall(site);
    await call.append();
    await s3.outage(async () => {
      expect([await status(call.append()), await status(call.isWhole())]).toEqual([503, 503]);
      await call.api.deleteCall({ id: call.id });
      await expect(upkeep(site, 61)).rejects.toThrow('The store of recordings failed: ECONNREFUSED');
    });
    expect(await call.filesIn(s3.folder)).toHaveLength(1);
    await upkeep(await serveWith(site.settings), 540);
    expect([await call.filesIn(s3.folder), await call.rows()]).toEqual([[], []]);
  });

  test('a wrong key is named as the cause', async (context) => {
    const { settings } = await s3For(context);
    const site = await serveWith({
      ...(await context.emptyStore()),
      ...settings,
      AVA_S3_SECRET_ACCESS_KEY: 'wrong',
    });
    expect(await outcome((await newCall(site)).append())).toEqual({
      status: 503,
      message: 'The store of recordings failed: S3 answered HTTP 403 SignatureDoesNotMatch',
    });
  });

  test('after a switch to S3, recordings on disk open, go on and can be deleted', async (context) => {
    const s3 = await s3For(context);
    const site = await serveWith(await context.emptyStore());
    const [over, live] = [await newCall(site), await newCall(site)];
    await over.append({ last: true });
    await upkeep(site);
    await live.append();
    const switched = await serveWith({ ...site.settings, ...s3.settings });
    await live.append({ last: true, via: switched });
    await upkeep(switched);
    await upkeep(switched, 301);
    expect([await over.isWhole(switched), await live.isWhole(switched)]).toEqual([true, true]);
    expect(await live.filesIn(s3.folder)).toHaveLength(1);
    expect((await outcome(live.isWhole())).message).toBe('The recording is in S3, which is not set up here.');
    await switched.admin.deleteCall({ id: over.id });
    for (const call of [over, live]) expect(await call.filesIn(site.settings.AVA_DATA_DIR)).toEqual([]);
  });
}, ['SQLite']);

onEachDatabase(() => {
  test('a bridge with another data folder leaves the deletion to one that has the files', async (context) => {
    const site = await serveWith(await context.emptyStore());
    const { AVA_DATA_DIR } = await context.emptyStore();
    const other = await serveWith({ ...site.settings, AVA_DATA_DIR });
    await (await newCall(other)).append();
    const call = await newCall(site);
    await call.append();
    expect((await outcome(call.isWhole(other))).message).toBe('The recording is in another data folder.');
    await other.admin.deleteCall({ id: call.id });
    await upkeep(other);
    expect(await call.filesIn(site.settings.AVA_DATA_DIR)).toHaveLength(1);
    await site.backend.recordings.files.purge();
    expect(await call.filesIn(site.settings.AVA_DATA_DIR)).toEqual([]);
  });
}, ['PostgreSQL']);

describe('the S3 settings', () => {
  const keys = { AVA_S3_BUCKET: 'calls', AVA_S3_ACCESS_KEY_ID: 'id', AVA_S3_SECRET_ACCESS_KEY: 'secret' };
  const AVA_S3_ENDPOINT = 'http://127.0.0.1:9';

  test.for([
    [{ AVA_S3_ENDPOINT }, 'AVA_S3_BUCKET must be set, since AVA_S3_ENDPOINT is'],
    [{ AVA_S3_BUCKET: 'calls' }, 'AVA_S3_ACCESS_KEY_ID must be set, since AVA_S3_BUCKET is'],
    [{ ...keys, AVA_S3_SECRET_ACCESS_KEY: undefined }, 'AVA_S3_SECRET_ACCESS_KEY must be set'],
    [keys, 'AVA_S3_REGION or AVA_S3_ENDPOINT must be set'],
    [{ ...keys, AVA_S3_ENDPOINT, AVA_S3_PATH_STYLE: false }, 'AVA_S3_PATH_STYLE must be true'],
  ])('stop the start if incomplete: %#', async ([settings, cause]) => {
    await expect(openBackend({ ...KEYS, AVA_DATA_DIR: '/nonexistent', ...settings })).rejects.toThrow(cause);
  });

  test.for([
    [{ AVA_S3_REGION: 'eu-west-1' }, 'https://calls.s3.eu-west-1.amazonaws.com/'],
    [{ AVA_S3_REGION: 'eu-west-1', AVA_S3_BUCKET: 'a.b' }, 'https://s3.eu-west-1.amazonaws.com/a.b/'],
    [{ AVA_S3_ENDPOINT: 'https://store.test/v1/s3' }, 'https://store.test/v1/s3/calls/'],
    [{ AVA_S3_ENDPOINT: 'https://store.test', AVA_S3_PATH_STYLE: false }, 'https://calls.store.test/'],
  ])("give the bucket's address: %#", ([settings, url]) => {
    expect(bucketOf({ ...keys, ...settings }).url.href).toBe(url);
  });
});
