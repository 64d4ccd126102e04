import { JobStatus, WorkerStatus, type Job, type JobAssignment } from '@livekit/protocol';
import { setTimeout as sleep } from 'node:timers/promises';
import { compactHeap } from '../../common/heap.js';
import { newId } from '../../common/ids.js';
import { Latch } from '../../common/latch.js';
import type { Logger } from '../../common/log.js';
import type { Drainable } from '../../common/service.js';
import { readSettings, type Environment } from '../../common/settings.js';
import { shouldRecycle } from '../../common/recycling.js';
import type { TurnEndModel } from '../input/audio-models.js';
import { workerSettings } from '../settings.js';
import type { AnyJob } from '../transports/job.js';
import { Capacity } from './status.js';
import { createCallRunner } from './call-runner.js';
import { createCpuSampler, Load, thisMachine } from './load.js';
import { register, type Message } from './registration.js';

/** Text sessions cost little. Voice calls run out of processor long before this. */
const MAX_CALLS = { perCore: 128, perProcess: 256 };
const MEASURE_MS = 1000;
const RECONNECT_MS = 1000;
/** LiveKit assigns an accepted job at once, or never. */
const ASSIGNMENT_MS = 5000;

export interface WorkerOptions {
  env: Environment;
  log: Logger;
  /** An id shared with the processes that replace this one. */
  slot: string;
  /** Asks for a fresh process to take over. This one is drained once that one serves. May be called again. */
  retire: () => void;
  /** The end-of-turn model that the machine's worker processes share. */
  turnEnd: TurnEndModel;
}

/** Registers with LiveKit and hosts the calls that it dispatches, all in this process. */
export async function startWorker({ env, log, slot, retire, turnEnd }: WorkerOptions): Promise<Drainable> {
  const settings = readSettings(workerSettings, env);
  const id = newId('worker');
  const runner = await createCallRunner(env, log, id, turnEnd);
  await compactHeap();
  const ownCores = Math.max(1, thisMachine().cores / (settings.AVA_WORKER_PROCESSES ?? 1));
  const maxCalls = Math.min(MAX_CALLS.perProcess, Math.floor(MAX_CALLS.perCore * ownCores));
  const load = new Load(settings.AVA_MAX_CALLS_PER_WORKER ?? maxCalls, ownCores);
  const stopping = new AbortController();
  const accepted = new Map<string, AnyJob>();
  const running = new Map<string, AbortController>();
  const idle = new Latch(true);
  let registration: Awaited<ReturnType<typeof register>> | undefined;
  let served = 0;

  const count = () => accepted.size + running.size;
  const isRegistered = () => registration?.isOpen() === true;
  const capacity = new Capacity(settings, { id, slot, load, count, isRegistered, onChange: update, log });

  /** Tells LiveKit and the backend how full the worker is. */
  function update(): void {
    if (count() === 0) idle.open();
    else idle.close();
    const status = capacity.free > 0 ? WorkerStatus.WS_AVAILABLE : WorkerStatus.WS_FULL;
    const value = { status, load: load.reported(count()), jobCount: count() };
    registration?.send({ case: 'updateWorker', value });
    capacity.update();
  }

  function onOffer(offer: Job): Message {
    const job = capacity.accept(offer);
    if (job) {
      accepted.set(offer.id, job);
      setTimeout(() => accepted.delete(offer.id) && update(), ASSIGNMENT_MS).unref();
      update();
    }
    const participant = { participantIdentity: job?.agent_identity, participantName: 'Ava' };
    return { case: 'availability', value: { jobId: offer.id, available: job !== undefined, ...participant } };
  }

  async function onAssignment(assignment: JobAssignment): Promise<void> {
    const jobId = assignment.job?.id ?? '';
    const job = accepted.get(jobId);
    if (!job) return;
    accepted.delete(jobId);
    const ending = new AbortController();
    running.set(jobId, ending);
    await runner.run(job, assignment, ending.signal);
    running.delete(jobId);
    registration?.send({ case: 'updateJob', value: { jobId, status: JobStatus.JS_SUCCESS } });
    const usage = { served: ++served, live: count(), rssBytes: process.memoryUsage.rss() };
    if (shouldRecycle(settings, usage)) retire();
    update();
  }

  async function connect(): Promise<void> {
    registration = await register(settings, (message) => {
      if (message.case === 'availability' && message.value.job) return onOffer(message.value.job);
      if (message.case === 'assignment') void onAssignment(message.value);
      if (message.case === 'termination') running.get(message.value.jobId)?.abort();
      return undefined;
    });
    if (stopping.signal.aborted) registration.close();
  }

  /** Rejects once the worker stops. */
  async function stayRegistered({ signal } = stopping): Promise<void> {
    for (;;) {
      await registration?.closed;
      // LiveKit can be back before this worker is, and `/healthz` must not count its capacity meanwhile.
      capacity.update();
      await sleep(RECONNECT_MS, undefined, { signal });
      await connect().then(update, (error: unknown) =>
        log.warn({ reason: (error as Error).message }, 'Cannot register with LiveKit; trying again'),
      );
    }
  }

  await capacity.start(connect, 'Cannot register with LiveKit at LIVEKIT_URL');
  update();
  const sampleCpu = createCpuSampler();
  const measuring = setInterval(() => {
    load.record(sampleCpu());
    update();
  }, MEASURE_MS);
  stayRegistered().catch(() => undefined);

  return {
    drain() {
      capacity.drain();
      return idle.wait().then(runner.drain);
    },
    async stop() {
      stopping.abort();
      clearInterval(measuring);
      accepted.clear();
      for (const ending of running.values()) ending.abort();
      capacity.drain();
      await idle.wait();
      await Promise.all([runner.flush(), capacity.stop()]);
      registration?.close();
    },
  };
}
