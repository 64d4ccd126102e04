import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync } from 'node:fs';
import { mkdir, mkdtemp, rm } from 'node:fs/promises';
import { homedir, tmpdir } from 'node:os';
import { delimiter, join } from 'node:path';
import { freePort } from './ava-process.js';

const INSTALLED_BY_CI = join(process.env.XDG_CACHE_HOME ?? join(homedir(), '.cache'), 'ava-ci/rclone/bin');
const rclone = [INSTALLED_BY_CI, ...process.env.PATH.split(delimiter)]
  .map((folder) => join(folder, 'rclone'))
  .find(existsSync);

/** Skips a test that lacks an S3 server. In CI, fails it. */
export function requireS3({ skip }) {
  if (rclone) return;
  const missing = 'No S3 server: put rclone 1.65 or later on PATH';
  if (process.env.CI === 'true') throw new Error(missing);
  skip(missing);
}

/** rclone's S3 server on loopback, which checks signatures. The bucket's objects are the files in `folder`. */
export async function startS3() {
  const root = await mkdtemp(join(tmpdir(), 'ava-s3-'));
  const folder = join(root, 'calls');
  await mkdir(folder);
  const address = `127.0.0.1:${await freePort()}`;
  const settings = {
    AVA_S3_BUCKET: 'calls',
    AVA_S3_ENDPOINT: `http://${address}`,
    AVA_S3_ACCESS_KEY_ID: 'ava',
    AVA_S3_SECRET_ACCESS_KEY: 'a/secret+key',
  };
  const key = `${settings.AVA_S3_ACCESS_KEY_ID},${settings.AVA_S3_SECRET_ACCESS_KEY}`;
  let halt;

  async function start() {
    const args = ['serve', 's3', root, '--addr', address, '--auth-key', key, '--config', '', '--no-cleanup'];
    const server = spawn(rclone, args, { env: { HOME: root }, stdio: ['ignore', 'ignore', 'pipe'] });
    const kill = () => server.kill('SIGKILL');
    process.once('exit', kill);
    const exited = once(server, 'close').then(() => process.off('exit', kill));
    halt = () => (kill(), exited);
    let log = '';
    await new Promise((resolve, reject) => {
      server.stderr.on('data', (text) => (log += text).includes(`//${address}`) && resolve());
      exited.then(() => reject(new Error(`rclone ended:\n${log}`)), reject);
    });
  }

  await start();
  return {
    settings,
    folder,
    /** Runs `work` while the server is down. */
    async outage(work) {
      await halt();
      try {
        await work();
      } finally {
        await start();
      }
    },
    async stop() {
      await halt();
      await rm(root, { recursive: true });
    },
  };
}
