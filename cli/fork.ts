import type { ChildProcess } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import type { Logger } from '../common/log.js';
import type { Drainable } from '../common/service.js';
import { StartError, type Environment } from '../common/settings.js';
import { spawnChild } from './child.js';
import { keepRunning, type Running } from './keep-running.js';
import type { WorkerPlan } from './worker-plan.js';

/** What a command reports once it is serving. */
export interface Ready {
  url?: string;
  link?: string;
  plan?: WorkerPlan;
}

type Outcome = { ready: Ready } | { refused: string };

/** A child's later messages: it is due for recycling, or it has finished draining. */
type ChildEvent = 'recycle' | 'drained';

interface Fork {
  name: string;
  args: string[];
  nodeFlags?: string[];
  env: Environment;
  /** Settings that make a replacement take the first one's place. */
  envOnRestart?: (ready: Ready) => Environment;
  stopGraceMs: number;
  /** Given the first process, and each replacement, once it serves. */
  onReady?: (child: ChildProcess) => void;
}

const MAIN = fileURLToPath(new URL('main.js', import.meta.url));

/** A command that is still starting has no calls to end. */
const ABANDON_GRACE_MS = 1000;

/** Whether another `ava` command started this process. Process supervisors open an IPC channel too. */
export const isForked = process.env.AVA_FORKED === '1' && process.send !== undefined;

export function sendToParent(message: Outcome | ChildEvent): Promise<void> {
  return new Promise((resolve) => {
    if (isForked) process.send?.(message, undefined, {}, () => resolve());
    else resolve();
  });
}

/** Runs another `ava` command until stopped. Resolves once it serves, or throws its reason for not starting. */
export async function forkCommand(
  fork: Fork,
  { log, signal }: { log: Logger; signal: AbortSignal },
): Promise<Drainable & Ready> {
  const first = await launch(fork, signal);
  const again = { ...fork, env: { ...fork.env, ...fork.envOnRestart?.(first.ready) } };
  const restart = (signal: AbortSignal) => launch(again, signal);
  return { ...first.ready, ...keepRunning({ name: fork.name, first, restart, log }) };
}

/**
 * Checks the config file, the settings, the machine and LiveKit, and works out what the worker processes run with.
 * That loads the providers' libraries and the operator's code, so a process does it and then exits.
 */
export async function forkPlan(env: Environment, signal: AbortSignal): Promise<WorkerPlan> {
  const fork = { name: 'The check of the settings', args: ['plan'], env, stopGraceMs: ABANDON_GRACE_MS };
  const running = await launch(fork, signal);
  await running.stop();
  if (!running.ready.plan) throw new Error(`${fork.name} gave no plan`);
  return running.ready.plan;
}

async function launch(fork: Fork, signal: AbortSignal): Promise<Running & { ready: Ready }> {
  signal.throwIfAborted();
  const child = spawnChild(process.execPath, [...(fork.nodeFlags ?? []), MAIN, ...fork.args], {
    env: { ...fork.env, AVA_FORKED: '1' },
    stdio: ['ignore', 'inherit', 'inherit', 'ipc'],
    // Audio for the end-of-turn model crosses as bytes.
    serialization: 'advanced',
  });

  const received = (event: ChildEvent) =>
    new Promise<void>((resolve) => child.process.on('message', (message) => message === event && resolve()));
  const [recycleRequested, drained] = [received('recycle'), received('drained')];

  const abandon = () => child.stop(ABANDON_GRACE_MS);
  const onAbort = () => void abandon();
  signal.addEventListener('abort', onAbort);
  const outcome = await new Promise<Outcome>((resolve) => {
    child.process.on('message', (message) => typeof message === 'object' && resolve(message as Outcome));
    void child.ended.then((how) => resolve({ refused: `${fork.name} ended while starting (${how})` }));
  });
  signal.removeEventListener('abort', onAbort);

  if ('refused' in outcome || signal.aborted) {
    await abandon();
    throw 'refused' in outcome ? new StartError(outcome.refused) : (signal.reason as Error);
  }
  fork.onReady?.(child.process);
  return {
    ready: outcome.ready,
    ended: child.ended,
    recycleRequested,
    // Drains by message. After SIGTERM the child would also exit, and the parent must choose the order of stopping.
    async drain() {
      child.process.send('drain', () => undefined);
      await Promise.race([drained, child.ended]);
    },
    stop: () => child.stop(fork.stopGraceMs, 'SIGINT'),
  };
}
