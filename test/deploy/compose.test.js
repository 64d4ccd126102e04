import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { expect, test } from 'vitest';
import { parse } from 'yaml';
import { scratchFolder } from '../cli/scratch.js';

const path = (name) => fileURLToPath(new URL(`../../${name}`, import.meta.url));
const read = (name) => readFileSync(path(name), 'utf8');
const { services } = parse(read('docker-compose.yml'), { merge: true });
const { redis, postgres, livekit, bridge, agent } = services;

const mounting = (volume) =>
  Object.keys(services).filter((name) =>
    services[name].volumes.some((mount) => mount.startsWith(`${volume}:`)),
  );

test('every secret must be given, and the docs generate each one', () => {
  const secrets = Object.values(services)
    .flatMap(({ environment = {} }) => Object.entries(environment))
    .filter(([name, value]) => /KEY|SECRET|PASSWORD/.test(name) && value !== '');
  const required = /\$\{(\w+):\?[^}]*\}/g;
  expect(secrets.filter(([, value]) => /\w/.test(value.replace(required, '')))).toEqual([]);

  const names = secrets.flatMap(([, value]) => [...value.matchAll(required)].map(([, name]) => name));
  const [, generated] = /for name in (.*); do/.exec(read('docs/deployment.md'));
  expect(new Set(generated.split(' '))).toEqual(new Set(names));
});

test('Redis and PostgreSQL are reached only by their one client, and workers get no key to the data', () => {
  expect([redis.network_mode, postgres.network_mode]).toEqual(['none', 'none']);
  expect(mounting('redis-socket')).toEqual(['redis', 'livekit']);
  expect(mounting('postgres-socket')).toEqual(['postgres', 'bridge']);
  expect(agent.environment).toMatchObject({ AVA_ADMIN_KEY: '', AVA_SECRET: '', POSTGRES_PASSWORD: '' });
  expect([mounting('recordings'), agent.environment.AVA_S3_SECRET_ACCESS_KEY]).toEqual([['bridge'], '']);
});

test('each service waits for the health of those it needs, and calls have time to drain', () => {
  for (const { healthcheck, depends_on = {} } of Object.values(services)) {
    expect(healthcheck.test).toBeDefined();
    for (const { condition } of Object.values(depends_on)) expect(condition).toBe('service_healthy');
  }
  for (const { stop_grace_period, environment } of [bridge, agent])
    expect(stop_grace_period).toBe(`${environment.AVA_DRAIN_MS}ms35s`);
});

test('nothing ties a worker to one name or port', () => {
  expect([agent.container_name, agent.ports, agent.environment.LOCAL_PORT]).toEqual([
    undefined,
    undefined,
    '',
  ]);
});

test('the image is built from every source folder, and does not run as root', () => {
  const [ignored, ...allowed] = read('.dockerignore').match(/^[^#\n].*/gm);
  const folders = /SOURCE_FOLDERS = \[(.*?)\]/s.exec(read('cli/set-up.js'))[1].match(/(?<=')\w[\w-]*/g);
  expect(ignored).toBe('*');
  expect(allowed).toEqual(expect.arrayContaining(folders.map((folder) => `!${folder}`)));
  expect(read('Dockerfile').match(/^USER .*/gm)).toEqual(['USER 1000:1000']);
});

test.each([
  ['127.0.0.1', '127.0.0.1', 'local 127.0.0.1 dev lo src 127.0.0.1'],
  ['10.0.0.6', '10.0.0.6', 'local 10.0.0.6 dev lo src 10.0.0.5'],
  ['203.0.113.7', '10.0.0.5', '203.0.113.7 via 10.0.0.1 dev eth0  src 10.0.0.5 '],
])('LiveKit announces %s and receives media at %s', (ANNOUNCED, own, route) => {
  const programs = scratchFolder({ ip: `#!/bin/sh\necho '${route}'\n` });
  const [shell, flags, script] = livekit.entrypoint;
  const printing = script
    .replaceAll('$$', () => '$')
    .replace('/etc/livekit.yaml', '"$FILE"')
    .replace('/livekit-server', 'printenv LIVEKIT_CONFIG');
  const env = { PATH: `${programs}:${process.env.PATH}`, ANNOUNCED, FILE: path('livekit.yaml') };

  const shipped = parse(read('livekit.yaml'));
  expect(parse(execFileSync(shell, [flags, printing], { env, encoding: 'utf8' }))).toEqual({
    ...shipped,
    rtc: { ...shipped.rtc, node_ip: ANNOUNCED, ips: { includes: [`${own}/32`] } },
  });
});
