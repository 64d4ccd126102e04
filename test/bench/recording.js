// The CPU that recording adds to a call, in the worker and the backend together, on real speech.
// Usage: node test/bench/recording.js [calls] [share of the time that Ava speaks]
// The calls run in real time against a backend on SQLite, over HTTP. Set AVA_S3_* to store them in a bucket.
import express from 'express';
import { once } from 'node:events';
import { mkdtempSync, readdirSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { monitorEventLoopDelay } from 'node:perf_hooks';
import { setTimeout as sleep } from 'node:timers/promises';
import { pino } from 'pino';
import { recordAudio } from '../../dist/agent/records/recording/audio-recorder.js';
import { OggOpusWriter } from '../../dist/agent/records/recording/ogg-opus.js';
import { openBackend } from '../../dist/bridge/backend/backend.js';
import { backendRouter } from '../../dist/bridge/backend/router.js';
import { backendSettings } from '../../dist/bridge/settings.js';
import { BackendClient } from '../../dist/common/backend-client.js';
import { toSamples } from '../../dist/common/pcm.js';
import { resample } from '../../dist/common/resample.js';
import { readSettings } from '../../dist/common/settings.js';

const [calls = 20, share = 0.5] = process.argv.slice(2).map(Number);
const SPEECH = '/usr/share/pocketsphinx/test/data/librivox';
const [TICK_MS, CYCLE_MS, WARM_UP_MS, MEASURED_MS] = [32, 10_000, 22_000, 20_000];

const files = readdirSync(SPEECH).filter((name) => name.endsWith('.wav'));
const speech = toSamples(Buffer.concat(files.map((name) => readFileSync(join(SPEECH, name)).subarray(44))));
const voice = Int16Array.from(resample(Float32Array.from(speech), 16_000, 24_000));
function chunk(samples, rate, tick) {
  const length = (rate * TICK_MS) / 1000;
  const at = (tick % Math.floor(samples.length / length)) * length;
  return samples.subarray(at, at + length);
}

const AVA_DATA_DIR = mkdtempSync(join(tmpdir(), 'ava-bench-'));
const keys = { AVA_ADMIN_KEY: 'admin', AVA_SERVICE_KEY: 'service', AVA_SECRET: 'secret' };
const env = { ...process.env, ...keys, AVA_DATA_DIR, DATABASE_URL: undefined };
const own = await openBackend(readSettings(backendSettings, env));
const server = express().use(backendRouter(own)).listen(0, '127.0.0.1');
await once(server, 'listening');
const backend = new BackendClient(`http://127.0.0.1:${server.address().port}`, keys.AVA_SERVICE_KEY);
const account = await own.admin.call('createAccount', { name: 'Bench' });
const resolved = { persona: { record_audio: true }, history: {}, client: {}, accountId: account.id };

const cpuMs = (since) => Object.values(process.cpuUsage(since)).reduce((sum, us) => sum + us) / 1000;
async function measure(work) {
  const delay = monitorEventLoopDelay({ resolution: 10 });
  const before = process.cpuUsage();
  delay.enable();
  await work();
  delay.disable();
  return { cpu: cpuMs(before), p99: delay.percentile(99) / 1e6 - 10, max: delay.max / 1e6 - 10 };
}

const loading = await measure(async () => {
  await sleep(30);
  (await OggOpusWriter.open()).close();
  await sleep(30);
});

const live = [];
const clock = setInterval(() => {
  for (const call of live) {
    for (; (call.ticks + 1) * TICK_MS <= performance.now() - call.zero; call.ticks++) {
      call.recorder.onCallerAudio(chunk(speech, 16_000, call.ticks));
      const isSpeaking = (call.ticks * TICK_MS) % CYCLE_MS < share * CYCLE_MS;
      // Ava's audio is written ahead of its playback.
      for (; isSpeaking && call.written < call.ticks + 3; call.written++)
        call.recorder.onAgentAudio(chunk(voice, 24_000, call.written));
      call.written = Math.max(call.written, call.ticks + 1);
    }
  }
}, TICK_MS);
const idle = await measure(() => sleep(4000));

for (let index = 0; index < calls; index++) {
  const [id, startedAt] = [`sess_${index}`, new Date()];
  const start = { id, account_id: account.id, token_id: 'tok', started_at: startedAt.toISOString() };
  const updates = [{ ...start, protocol: 'ava', transport: 'socket', client_source: 'web' }];
  await backend.call('storeCalls', { updates });
  const recorder = recordAudio({ id, resolved, backend, log: pino() });
  live.push({ id, recorder, zero: performance.now(), ticks: 0, written: 0 });
  await sleep(CYCLE_MS / calls + 7);
}
await sleep(WARM_UP_MS - CYCLE_MS);
const busy = await measure(() => sleep(MEASURED_MS));
clearInterval(clock);

let [bytes, ms] = [0, 0];
for (const { recorder, zero } of live) {
  ms += performance.now() - zero;
  await recorder.close();
}
const joining = await measure(() => own.recordings.join());
for (const { id } of live) bytes += (await own.admin.call('getRecording', { id })).bytes;
const percent = (100 * (busy.cpu / MEASURED_MS - idle.cpu / 4000)) / calls;
console.log(`${calls} calls, Ava speaking ${100 * share}% of the time`);
console.log(
  `Recording: ${percent.toFixed(3)}% of a core a call, and ${((100 * joining.cpu) / ms).toFixed(3)}% to join`,
);
console.log(`Event loop delay: p99 ${busy.p99.toFixed(1)} ms, most ${busy.max.toFixed(1)} ms`);
console.log(`Loading the encoder: ${loading.cpu.toFixed(0)} ms of CPU, delay ${loading.max.toFixed(1)} ms`);
console.log(`Size: ${((60 * bytes) / ms).toFixed(0)} kB a minute`);

await own.admin.call('deleteAccount', { id: account.id });
server.close();
server.closeAllConnections();
await own.stop();
rmSync(AVA_DATA_DIR, { recursive: true });
