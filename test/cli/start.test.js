import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, readFileSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { parseEnv } from 'node:util';
import { pino } from 'pino';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { startLiveKit } from '../../cli/livekit/server.js';
import { startDeepgram } from '../fakes/deepgram.js';
import { startOpenAi } from '../fakes/openai.js';
import { freePort, machineEnv, runAva } from '../support/ava-process.js';
import { Client } from '../support/client.js';
import { descendants, listeners, survivors } from './processes.js';
import { scratchFolder } from './scratch.js';

const LINK = /(http:\S+)\/docs#playground&token=\S+(?=\n)/;

/** Where `ss` can list a process's sockets. */
const onLinux = process.platform === 'linux';

let deepgram, openAi;

beforeAll(async () => {
  [deepgram, openAi] = await Promise.all([startDeepgram(), startOpenAi()]);
});

afterAll(() => Promise.all([deepgram?.close(), openAi?.close()]));

async function settings(env) {
  return {
    PORT: String(await freePort()),
    LIVEKIT_PORT: String(await freePort()),
    DEEPGRAM_BASE_URL: deepgram.url,
    DEEPGRAM_API_KEY: deepgram.key,
    OPENAI_BASE_URL: openAi.url,
    OPENAI_API_KEY: openAi.key,
    AVA_WORKER_PROCESSES: '1',
    ...env,
  };
}

function run(args, env, options) {
  const ava = runAva(args, env, options);
  onTestFinished(() => ava.stop());
  return ava;
}

async function serving(ava) {
  const [link, url] = await ava.waitFor(LINK);
  return { ...ava, link, url, children: () => descendants(ava.child.pid) };
}

const started = async (env, options) => serving(run(['start'], await settings(env), options));

/** A session of the account in the start's link. */
async function call({ url, link }) {
  const client = await Client.open(url);
  client.send({ type: 'initial_config', value: { api_key: link.split('=')[1] } });
  await client.next('session-created');
  return client;
}

const health = (url) => fetch(`${url}/healthz`).then((response) => response.status);
const preload = (code) => `--import=data:text/javascript,${encodeURIComponent(code)}`;
const running = (processes, pattern) => processes.filter(({ command }) => pattern.test(command));

/** A machine with no LiveKit, whose Go never finishes building it. */
async function slowMachine() {
  return {
    PATH: scratchFolder({ go: '#!/bin/sh\n/bin/sleep 600 &\nwait\n' }),
    AVA_CACHE_DIR: scratchFolder(),
    LIVEKIT_RELEASE_URL: `http://127.0.0.1:${await freePort()}`,
  };
}

async function takenPort() {
  const holder = createServer().listen(0, '127.0.0.1');
  await once(holder, 'listening');
  onTestFinished(() => void holder.close());
  return String(holder.address().port);
}

async function expectRefusal(ava, line) {
  expect(await ava.exited).toMatchObject({ code: 1, stderr: expect.stringMatching(line) });
  expect(ava.output()).toMatch(/^.+\n$/);
}

describe('a start', () => {
  const PROBES = `
    process.on('SIGINT', () => console.log('stopping', process.argv[2]));
    process.on('SIGUSR2', () => Promise.reject(new Error('stray')));
    process.on('SIGWINCH', () => { throw new Error('escaped'); });`;
  let cwd, port, env, launcher, ava;

  beforeAll(async () => {
    cwd = mkdtempSync(join(tmpdir(), 'ava-'));
    port = await freePort();
    writeFileSync(join(cwd, '.env'), `\uFEFFPORT=${port}\r\nLOG_LEVEL=nonsense\r\n`);
    env = await settings({ PORT: undefined, LOG_LEVEL: 'info', NODE_OPTIONS: preload(PROBES) });
    launcher = runAva(['start'], env, { cwd });
    ava = await serving(launcher);
  });

  afterAll(async () => {
    await launcher?.stop();
    rmSync(cwd, { recursive: true });
  });

  test('names its providers and keeps its secrets to itself', async () => {
    expect(await health(ava.url)).toBe(200);
    expect(ava.output()).toContain('Speech recognition: deepgram. Language model: openai. Voice: openai.');
    expect(running(ava.children(), /main\.js models/)).toEqual([]);

    const secrets = parseEnv(readFileSync(join(cwd, 'data/secrets.env'), 'utf8'));
    const visible = ava.output() + JSON.stringify(ava.children());
    expect(visible).toMatch(/AVA_ADMIN_KEY in \S+data\/secrets\.env/);
    expect(Object.keys(secrets)).toHaveLength(5);
    for (const secret of Object.values(secrets)) expect(visible).not.toContain(secret);
  });

  test('takes settings from .env, unless the environment has them', () => {
    expect(ava.url).toBe(`http://127.0.0.1:${port}`);
  });

  test.runIf(onLinux)("listens on loopback only, and so do LiveKit's media ports in a call", async () => {
    const { children } = ava;
    const addresses = (owners) => listeners(owners).map((address) => address.replace(/:\d+$/, ''));
    expect(addresses(children())).toEqual(['tcp 127.0.0.1', 'tcp 127.0.0.1']);

    const client = await call(ava);
    const liveKit = addresses(running(children(), /livekit-server/));
    expect([...new Set(liveKit)]).toEqual(['tcp 127.0.0.1', 'udp 127.0.0.1']);
    await client.close();
  });

  test('logs an unhandled rejection, which ends neither the bridge nor the worker', async () => {
    const services = running(ava.children(), /main\.js (bridge|worker)/);
    for (const { pid } of services) process.kill(pid, 'SIGUSR2');
    await ava.waitFor(/"name":"bridge".*stray/);
    await ava.waitFor(/"name":"worker".*stray/);
    expect(await health(ava.url)).toBe(200);
    expect(survivors(services)).toHaveLength(2);
  });

  test('logs an exception that escapes in the bridge, whose sessions go on', async () => {
    const client = await call(ava);
    process.kill(running(ava.children(), /main\.js bridge/)[0].pid, 'SIGWINCH');
    await ava.waitFor(/escaped/);
    expect((await client.ask('Hello')).text).toBe('You said: Hello');
    await client.close();
  });

  test.each([
    ['A worker process', /main\.js worker/],
    ['The agent worker', /main\.js agent/],
    ['The bridge', /main\.js bridge/],
    ['LiveKit', /livekit-server$/],
  ])(
    '%s comes back after being killed, and a call is taken as soon as /healthz says so',
    async (name, command) => {
      process.kill(running(ava.children(), command)[0].pid, 'SIGKILL');
      await ava.waitFor(new RegExp(`${name} is running again`));
      await expect.poll(() => health(ava.url)).toBe(200);
      await (await call(ava)).close();
      expect(running(ava.children(), command)).toHaveLength(1);
    },
  );

  // From here on the shared start is stopped.
  test('on SIGTERM lets a call finish, then stops the workers before the bridge that they report to', async () => {
    const client = await call(ava);
    ava.child.kill('SIGTERM');
    await expect.poll(() => health(ava.url)).toBe(503);
    expect((await client.ask('Hello')).text).toBe('You said: Hello');
    await client.close();
    await ava.exited;
    // The agent passes the signal on before its own line is written. Each `plan` process ended as an agent started.
    const [first, second, ...rest] = ava.output().match(/(?<="msg":"stopping )(?!plan)[\w-]+/g);
    expect([[first, second].sort(), rest]).toEqual([
      ['agent', 'worker'],
      ['turn-model', 'bridge'],
    ]);
  });

  test('prints the same link next time', async () => {
    await ava.stop();
    expect((await started(env, { cwd })).link).toBe(ava.link);
  });
});

describe('one line, before any download, refuses', () => {
  test.each([
    [{ PORT: 'eighty' }, /^PORT must be a whole number/],
    [{ LOG_LEVEL: 'loud' }, /^LOG_LEVEL must be one of/],
    [{ DEFAULT_STT_PROVIDER: 'parrot' }, /^DEFAULT_STT_PROVIDER /],
    [{ DEFAULT_LLM_PROVIDER: 'local', LLM_THREADS: '0' }, /^LLM_THREADS /],
    [{ LIVEKIT_NODE_IP: 'example' }, /^LIVEKIT_NODE_IP must be an IPv4 address/],
    [{ LIVEKIT_URL: 'ws://127.0.0.1:7880' }, /^LIVEKIT_API_KEY must be set/],
    [{ AVA_DATA_DIR: '/dev/null/data' }, /^AVA_DATA_DIR must be a folder/],
  ])('%o', async (env, line) => {
    await expectRefusal(run(['start'], await settings({ ...(await slowMachine()), ...env })), line);
  });

  test.each(['start', 'models'])('local models that do not fit in memory, in ava %s', async (command) => {
    const env = {
      ...(await slowMachine()),
      DEFAULT_LLM_PROVIDER: 'local',
      HF_ENDPOINT: `http://127.0.0.1:${await freePort()}`,
      NODE_OPTIONS: preload('process.constrainedMemory = () => 512 * 2 ** 20'),
    };
    await expectRefusal(
      run([command], await settings(env)),
      /^The local models .+ cannot run here: .+ 512 MB/,
    );
  });

  test.each(['PORT', 'LIVEKIT_PORT'])('a taken %s', async (name) => {
    const port = await takenPort();
    const ava = run(['start'], await settings({ ...(await slowMachine()), [name]: port }));
    await expectRefusal(ava, new RegExp(`^${name} ${port} is already in use`));
  });
});

test("a child's reason for not starting is the one line shown", async () => {
  const env = await settings({
    DEFAULT_TTS_PROVIDER: 'local',
    LOCAL_PORT: await takenPort(),
    LOG_LEVEL: 'warn',
  });
  await expectRefusal(run(['start'], env), /^LOCAL_PORT \d+ is already in use/);
});

describe("with the operator's own LiveKit server", () => {
  const keys = {
    LIVEKIT_API_KEY: 'theirs',
    LIVEKIT_API_SECRET: 'a-secret-of-more-than-thirty-two-characters',
  };
  let liveKit;
  beforeAll(async () => {
    const log = pino({ level: 'silent' });
    liveKit = await startLiveKit({ env: { ...machineEnv, ...keys }, log, report: () => {} });
  });
  afterAll(() => liveKit?.stop());

  test('a start runs no other', async () => {
    const { url, children } = await started({ ...keys, LIVEKIT_URL: liveKit.url });
    expect(await health(url)).toBe(200);
    expect(running(children(), /livekit-server/)).toEqual([]);
  });

  test('a bridge and an agent started apart find each other', async () => {
    const env = await settings({ ...keys, LIVEKIT_URL: liveKit.url });
    const cwd = scratchFolder();
    const [bridge, agent] = [run(['bridge'], env, { cwd }), run(['agent'], env, { cwd })];
    const [, url] = await bridge.waitFor(/listening on ([^"]+)"/);
    await expect.poll(() => health(url)).toBe(200);
    expect(bridge.output()).not.toMatch(LINK);
    expect([(await agent.stop()).code, (await bridge.stop()).code]).toEqual([0, 0]);
  });

  test.each(['start', 'bridge', 'agent'])('ava %s says when the keys are refused', async (command) => {
    const env = await settings({ ...keys, LIVEKIT_URL: liveKit.url, LIVEKIT_API_SECRET: 'wrong' });
    await expectRefusal(run([command], env), /refuses LIVEKIT_API_KEY and LIVEKIT_API_SECRET/);
  });

  test('a start says when nothing answers', async () => {
    const env = await settings({ ...keys, LIVEKIT_URL: `ws://127.0.0.1:${await freePort()}` });
    await expectRefusal(run(['start'], env), /^No LiveKit server answers.*ECONNREFUSED.*LIVEKIT_URL/);
  });
});

describe('no process is left by', () => {
  test.each(['SIGINT', 'SIGTERM', 'SIGHUP'])(
    '%s, sent to the group and again to the launcher',
    async (signal) => {
      const ava = await started();
      const children = ava.children();
      expect(running(children, /livekit-server$|main\.js (bridge|agent)/)).toHaveLength(3);
      process.kill(-ava.child.pid, signal);
      ava.child.kill(signal);
      expect(await ava.exited).toEqual({ code: 0, signal: null, stderr: '' });
      expect(survivors(children)).toEqual([]);
    },
  );

  test('SIGKILL of the launcher', async () => {
    const ava = await started();
    const children = ava.children();
    ava.child.kill('SIGKILL');
    await expect.poll(() => survivors(children)).toEqual([]);
  });

  test.each([
    ['Go builds LiveKit', slowMachine, /sleep 600/],
    ['the worker starts', () => ({}), /main\.js agent/],
  ])('Ctrl-C while %s', async (_, machine, midway) => {
    const ava = run(['start'], await settings(await machine()));
    await expect.poll(() => running(descendants(ava.child.pid), midway)).toHaveLength(1);
    const children = descendants(ava.child.pid);
    process.kill(-ava.child.pid, 'SIGINT');
    expect(await ava.exited).toEqual({ code: 0, signal: null, stderr: '' });
    await expect.poll(() => survivors(children)).toEqual([]);
  });

  test.each(['SIGINT', 'SIGKILL'])('%s, sent to npm alone', async (signal) => {
    const { scripts } = JSON.parse(readFileSync(new URL('../../package.json', import.meta.url), 'utf8'));
    const cwd = scratchFolder({ 'package.json': JSON.stringify({ scripts: { start: scripts.start } }) });
    symlinkSync(fileURLToPath(new URL('../../dist', import.meta.url)), join(cwd, 'dist'));
    const env = await settings({ ...machineEnv, npm_config_update_notifier: 'false' });
    const npm = spawn('npm', ['start'], { cwd, env, stdio: 'ignore' });
    onTestFinished(() => void npm.kill());
    await expect.poll(() => health(`http://127.0.0.1:${env.PORT}`)).toBe(200);
    const children = descendants(npm.pid);
    npm.kill(signal);
    await expect.poll(() => survivors(children)).toEqual([]);
  });
});

test.runIf(onLinux)(
  'killed local models come back where the worker expects them',
  { timeout: 600_000 },
  async () => {
    const ava = await started({ DEFAULT_TTS_PROVIDER: 'local' });
    const models = () => running(ava.children(), /main\.js models tts$/);
    const [before] = models();
    const address = listeners([before]);
    process.kill(before.pid, 'SIGKILL');
    await ava.waitFor(/The local models process is running again/);
    expect(address).toHaveLength(1);
    expect(listeners(models())).toEqual(address);

    const children = ava.children();
    await ava.stop();
    expect(survivors(children)).toEqual([]);
  },
);
