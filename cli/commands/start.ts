import { networkInterfaces } from 'node:os';
import pRetry from 'p-retry';
import { loadConfig } from '../../agent/worker/config-file.js';
import { thisMachine } from '../../agent/worker/load.js';
import { bridgeSettings } from '../../bridge/settings.js';
import { liveKitSettings, readSettings, StartError } from '../../common/settings.js';
import { checkRequirements } from '../../local-models/requirements.js';
import { REENCRYPT_ADVICE } from '../../protocol/routes/secret.js';
import { forkCommand, type Ready } from '../fork.js';
import { describeProviders, startBanner, unlessStopped, type Run } from '../serve.js';
import { checkLiveKit } from '../livekit/check.js';
import { startLiveKit } from '../livekit/server.js';
import { requirePort } from '../ports.js';
import { adminKeyNote, bridgeEnvironment, isSet, withSecrets } from '../secrets.js';
import { planWorker, PLACEHOLDER_URL } from '../worker-plan.js';

/** Time to end every call, report it to the backend and stop the local models. */
const AGENT_GRACE_MS = 16_000;
const BRIDGE_GRACE_MS = 12_000;

/** `ava start` is for one machine, whose other cores must run LiveKit, the bridge and the local models. */
const MOST_PROCESSES = 4;

/** Every part has said that it is ready by then, so a longer wait means a fault. */
const HEALTHY_MS = 30_000;
const POLL_MS = 100;

export async function start(run: Run): Promise<Ready> {
  const { log, report, signal, own } = run;
  const runsLiveKit = !isSet(run.env.LIVEKIT_URL);
  const env = bridgeEnvironment(
    runsLiveKit
      ? withSecrets({ ...run.env, LIVEKIT_URL: PLACEHOLDER_URL }, ['LIVEKIT_API_KEY', 'LIVEKIT_API_SECRET'])
      : run.env,
  );

  // Whatever can be refused at once is refused before anything is downloaded.
  const { HOST, PORT } = readSettings(bridgeSettings, env);
  const config = await unlessStopped(loadConfig(env), signal);
  const { providers, modelsToRun, processes } = planWorker(env, config.providers);
  checkRequirements(modelsToRun, thisMachine().bytes);
  if (!isSet(env.AVA_WORKER_PROCESSES))
    env.AVA_WORKER_PROCESSES = String(Math.min(processes, MOST_PROCESSES));
  await requirePort('PORT', HOST, PORT);

  if (runsLiveKit) env.LIVEKIT_URL = own(await startLiveKit({ env, log, report, signal })).url;
  else await unlessStopped(checkLiveKit(readSettings(liveKitSettings, env)), signal);

  const { url = '', link } = own(
    await forkCommand(
      { name: 'The bridge', args: ['bridge', '--link'], env, stopGraceMs: BRIDGE_GRACE_MS },
      run,
    ),
  );
  own(
    await forkCommand({ name: 'The agent worker', args: ['agent'], env, stopGraceMs: AGENT_GRACE_MS }, run),
  );
  const { secret } = await waitUntilServing(url, signal);

  if (Object.values(networkInterfaces()).every((addresses) => addresses?.every(({ internal }) => internal))) {
    report('Calls will fail until this machine joins a network: WebRTC needs an interface besides loopback.');
  }
  report(['', describeProviders(providers), adminKeyNote(run.env), startBanner({ url, link })].join('\n'));
  if (secret === false)
    report(`AVA_SECRET has changed, so plugins that run on the server are off. ${REENCRYPT_ADVICE}`);
  return { url, link };
}

type Health = Partial<Record<'backend' | 'livekit' | 'worker' | 'secret', boolean>>;

/** A changed secret fails the health check, but calls are served, and the operator can mend it meanwhile. */
async function waitUntilServing(url: string, signal: AbortSignal): Promise<Health> {
  const deadline = AbortSignal.timeout(HEALTHY_MS);
  let reply = 'nothing';
  async function check(): Promise<Health> {
    const response = await fetch(`${url}/healthz`, { signal: AbortSignal.any([signal, deadline]) });
    const text = await response.text();
    reply = `${response.status} ${text}`;
    const health = JSON.parse(text) as Health;
    if (health.backend && health.livekit && health.worker) return health;
    throw new Error(reply);
  }
  const polling = { retries: Infinity, factor: 1, minTimeout: POLL_MS, maxRetryTime: HEALTHY_MS, signal };
  return pRetry(check, polling).catch(() => {
    signal.throwIfAborted();
    throw new StartError(`Ava started but cannot serve a call: ${url}/healthz answers ${reply}`);
  });
}
