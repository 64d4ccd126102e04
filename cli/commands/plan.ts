import { loadConfig } from '../../agent/worker/config-file.js';
import { thisMachine } from '../../agent/worker/load.js';
import { liveKitSettings, readSettings } from '../../common/settings.js';
import { checkRequirements } from '../../local-models/requirements.js';
import type { Ready } from '../fork.js';
import { checkLiveKit } from '../livekit/check.js';
import { unlessStopped, type Run } from '../serve.js';
import { planWorker } from '../worker-plan.js';

/** The process behind `forkPlan`. */
export async function plan({ env, signal }: Run): Promise<Ready> {
  const liveKit = readSettings(liveKitSettings, env);
  const config = await unlessStopped(loadConfig(env), signal);
  const plan = planWorker(env, config.providers);
  checkRequirements(plan.modelsToRun, thisMachine().bytes);
  await unlessStopped(checkLiveKit(liveKit), signal);
  return { plan };
}
