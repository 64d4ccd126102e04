import { localSettings } from '../local-models/settings.js';
import { ProviderRegistry } from '../agent/providers/registry.js';
import type { ProviderDescriptor } from '../agent/providers/descriptor.js';
import { workerSettings } from '../agent/settings.js';
import { processesFor, thisMachine } from '../agent/worker/load.js';
import { bridgeSettings, bridgeUrl } from '../bridge/settings.js';
import { readSettings, type Environment } from '../common/settings.js';
import { dataDir, isSet, newSecret, withSecrets } from './secrets.js';
import { STAGES } from './stages.js';

/** Stands in for a URL that will be known only once its server has started. */
export const PLACEHOLDER_URL = 'http://127.0.0.1';

export type WorkerPlan = ReturnType<typeof planWorker>;

/** What a worker on this machine would run with. Throws a `StartError` if it could not start. */
export function planWorker(given: Environment, extra?: ProviderDescriptor[]) {
  const providers = new ProviderRegistry(given, extra).defaults;
  const modelsToRun = isSet(given.LOCAL_BASE_URL)
    ? []
    : STAGES.filter((stage) => providers[stage] === 'local');

  const env = { ...withSecrets({ ...given, AVA_DATA_DIR: dataDir(given) }, ['AVA_SERVICE_KEY']) };
  if (!isSet(env.AVA_BACKEND_URL)) {
    env.AVA_BACKEND_URL = bridgeUrl(readSettings(bridgeSettings.pick({ HOST: true, PORT: true }), env));
  }
  if (modelsToRun.length > 0) {
    env.LOCAL_BASE_URL = PLACEHOLDER_URL;
    if (!isSet(env.LOCAL_API_KEY)) env.LOCAL_API_KEY = newSecret();
    readSettings(localSettings, env);
  }
  const { AVA_WORKER_MODE, AVA_WORKER_PROCESSES, AVA_TURN_MODEL } = readSettings(workerSettings, env);
  const processes =
    AVA_WORKER_MODE === 'isolated' ? 1 : (AVA_WORKER_PROCESSES ?? processesFor(thisMachine()));
  env.AVA_WORKER_PROCESSES = String(processes);
  // In isolated mode the framework runs the model in a process of its own.
  const runsTurnModel = AVA_TURN_MODEL && AVA_WORKER_MODE === 'shared';
  return { env, providers, modelsToRun, processes, runsTurnModel };
}
