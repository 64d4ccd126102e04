import { thisMachine } from '../../agent/worker/load.js';
import { compactHeap } from '../../common/heap.js';
import { newId } from '../../common/ids.js';
import { unmetRequirements } from '../../local-models/requirements.js';
import { forkCommand, forkPlan, isForked, type Ready } from '../fork.js';
import { describeProviders, type Run } from '../serve.js';
import { TurnModelRelay } from '../turn-model-ipc.js';

/** Time to end every call and report it to the backend. */
const WORKER_GRACE_MS = 12_000;
/** The models stop after the workers, so only abandoned inferences are still running. */
const MODELS_GRACE_MS = 3000;
/** glibc's own threshold, which it would raise as it goes. Large blocks that are freed then return to the system. */
const MALLOC_SETTINGS = { MALLOC_MMAP_THRESHOLD_: String(128 * 1024) };
/**
 * V8's young generation would grow to 32 MB under any steady load. What calls allocate is too short-lived to need it.
 * Its limit for the old generation would sit just above a small heap, and bring a full collection every few seconds.
 */
const WORKER_FLAGS = ['--max-semi-space-size=4', '--initial-old-space-size=80'];

export async function agent(run: Run): Promise<Ready> {
  const { report, own } = run;
  const { env, providers, modelsToRun, processes, runsTurnModel } = await forkPlan(run.env, run.signal);
  // Calls work without plugin search, so its model does not stop the start.
  const noSearch = modelsToRun.includes('embedding') && unmetRequirements(['embedding'], thisMachine().bytes);
  if (noSearch) report(noSearch);

  if (modelsToRun.length > 0) {
    const models = await forkCommand(
      {
        name: 'The local models process',
        args: ['models', ...modelsToRun],
        env,
        envOnRestart: ({ url = '' }) => ({ LOCAL_PORT: new URL(url).port }),
        stopGraceMs: MODELS_GRACE_MS,
      },
      run,
    );
    env.LOCAL_BASE_URL = own(models).url;
  }

  const relay = new TurnModelRelay();
  const turnModel = {
    name: 'The end-of-turn model process',
    args: ['turn-model'],
    // One prediction runs at a time for each worker process, and spreads over several cores.
    env: { ...env, UV_THREADPOOL_SIZE: String(processes) },
    stopGraceMs: MODELS_GRACE_MS,
    onReady: relay.setModel,
  };
  const fork = {
    name: 'A worker process',
    nodeFlags: WORKER_FLAGS,
    env: { ...MALLOC_SETTINGS, ...env },
    stopGraceMs: WORKER_GRACE_MS,
    onReady: relay.addWorker,
  };
  const start = () => forkCommand({ ...fork, args: ['worker', newId('slot')] }, run);
  const [modelStarts, starts] = await Promise.all([
    Promise.allSettled(runsTurnModel ? [forkCommand(turnModel, run).then(own)] : []),
    Promise.allSettled(Array.from({ length: processes }, start)),
  ]);
  const workers = starts.filter((start) => start.status === 'fulfilled').map(({ value }) => value);
  own({
    async drain() {
      await Promise.all(workers.map((worker) => worker.drain()));
    },
    async stop() {
      await Promise.all(workers.map((worker) => worker.stop()));
    },
  });
  for (const start of [...starts, ...modelStarts]) if (start.status === 'rejected') throw start.reason;
  await compactHeap();

  if (!isForked) report(`${describeProviders(providers)}\nThe agent worker is ready for calls.`);
  return {};
}
