import { withDeadline } from '../../agent/input/audio-models.js';
import { workerSettings } from '../../agent/settings.js';
import { readSettings } from '../../common/settings.js';
import { sendToParent, type Ready } from '../fork.js';
import { unlessStopped, type Run } from '../serve.js';
import { remoteTurnModel } from '../turn-model-ipc.js';

/** One of the processes of `ava agent`, which has checked and completed its settings. */
export async function worker({ env, log, signal, own }: Run, slot: string): Promise<Ready> {
  const start =
    readSettings(workerSettings, env).AVA_WORKER_MODE === 'isolated'
      ? (await import('../../agent/worker/isolated.js')).startIsolatedWorker
      : (await import('../../agent/worker/worker.js')).startWorker;
  const retire = () => void sendToParent('recycle');
  const turnEnd = withDeadline(remoteTurnModel(process));
  own(await unlessStopped(start({ env, log, slot, retire, turnEnd }), signal));
  // A throw from one call's timer or listener must not end the others. The process may be in a bad state, so its
  // calls finish here and new ones go to a fresh process.
  process.on('uncaughtException', (error) => {
    log.error({ err: error }, 'An exception escaped a call');
    retire();
  });
  return {};
}
