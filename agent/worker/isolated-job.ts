import { defineAgent, type JobContext } from '@livekit/agents';
import { captureConsole, createLogger } from '../../common/log.js';
import { readSettings } from '../../common/settings.js';
import { loadTurnEndModel } from '../input/audio-models.js';
import { workerSettings } from '../settings.js';
import { readJob } from '../transports/job.js';
import { createCallRunner, type CallRunner } from './call-runner.js';

const log = createLogger('call', process.env);
const { AVA_SERVICE_KEY } = readSettings(workerSettings, process.env);
let runner: CallRunner;
let inference: JobContext['inferenceExecutor'];

/** The framework loads this in a process of its own for each call. */
export default defineAgent({
  async prewarm() {
    // The framework logs unhandled rejections only at debug level.
    process.on('unhandledRejection', (error) => log.error({ err: error }, 'unhandled rejection'));
    // A throw from a timer in the operator's code must not end the call.
    process.on('uncaughtException', (error) => log.error({ err: error }, 'An exception escaped a call'));
    captureConsole(log);
    const turnEnd = await loadTurnEndModel({
      doInference: (method, data) => inference.doInference(method, data),
    });
    runner = await createCallRunner(process.env, log, process.env.AVA_WORKER_ID ?? '', turnEnd);
  },

  // It returns at once, since the framework waits for it before it runs the shutdown callbacks.
  entry(context: JobContext) {
    const { job, acceptArguments, url, token } = context.info;
    inference = context.inferenceExecutor;
    const ending = new AbortController();
    const accepted = { ...readJob(job, AVA_SERVICE_KEY), agent_identity: acceptArguments.identity };
    // The call joins its own `Room`, because the context's cannot be given a limit on the size of data streams.
    const running = runner.run(accepted, { url, token }, ending.signal).then(() => context.shutdown());
    context.addShutdownCallback(async () => {
      ending.abort();
      await running;
      await runner.flush();
    });
    return Promise.resolve();
  },
});
