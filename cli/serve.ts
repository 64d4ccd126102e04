import { Console } from 'node:console';
import { setTimeout as sleep } from 'node:timers/promises';
import { styleText } from 'node:util';
import { z } from 'zod';
import { withSmallYoungGeneration } from '../common/heap.js';
import { captureConsole, createLogger, type Logger } from '../common/log.js';
import type { Drainable, Service } from '../common/service.js';
import { milliseconds, readSettings, StartError, type Environment } from '../common/settings.js';
import { loadEnvironment } from './env-file.js';
import { isForked, sendToParent, type Ready } from './fork.js';
import type { WorkerPlan } from './worker-plan.js';

/** What a command is given. */
export interface Run {
  env: Environment;
  log: Logger;
  /** Prints a line for the person at the terminal. Where a service has none, it is a line of its log. */
  report: (line: string) => void;
  /** Aborts when the process is asked to stop or to drain. */
  signal: AbortSignal;
  /** Registers a service for shutdown. Services drain together, and stop in reverse order. */
  own: <Started extends Service>(service: Started) => Started;
}

/** Longer than all the launcher's grace periods together, so it ends only a shutdown that hangs. */
const SHUTDOWN_MS = 30_000;

const PARENT_POLL_MS = 500;

export const drainSettings = z.object({
  AVA_DRAIN_MS: milliseconds.default(10 * 60_000).describe('How long live calls may go on after `SIGTERM`'),
});

/** Runs a command for the life of this process: start, wait for a signal, drain on SIGTERM, stop, exit. */
export async function serve(name: string, command: (run: Run) => Promise<Ready>): Promise<never> {
  const { signal, atOnce } = stopSignals();
  const terminal = new Console(process.stdout, process.stderr);
  const services: (Service | Drainable)[] = [];
  const drain = () =>
    Promise.all(services.filter((service) => 'drain' in service).map((service) => service.drain()));
  let failure: unknown;
  try {
    const env = loadEnvironment();
    const log = createLogger(name, env);
    captureConsole(log);
    const hasTerminal = process.stdout.isTTY || name === 'launcher';
    const notices = log.child({}, { level: 'info' });
    const { AVA_DRAIN_MS } = readSettings(drainSettings, env);
    process.on('unhandledRejection', (error) => log.error({ err: error }, 'unhandled rejection'));
    const run: Run = {
      env,
      log,
      signal,
      report: (line) =>
        hasTerminal ? terminal.log(line) : notices.info(line.trim().replace(/\s*\n\s*/g, ' ')),
      own(service) {
        services.unshift(service);
        return service;
      },
    };
    const ready = await withSmallYoungGeneration(() => command(run));
    process.on('message', (message) => {
      if (isForked && message === 'drain') void drain().then(() => sendToParent('drained'));
    });
    await sendToParent({ ready });
    await aborted(signal);
    if (!atOnce.aborted) {
      log.info(`Draining: live calls have ${AVA_DRAIN_MS / 1000} s to finish. SIGINT stops at once`);
      await Promise.race([drain(), aborted(atOnce), sleep(AVA_DRAIN_MS)]);
    }
  } catch (error) {
    if (!signal.aborted) failure = error;
  }

  setTimeout(() => {
    terminal.error(`The ${name} did not stop within ${SHUTDOWN_MS / 1000} s`);
    process.exit(1);
  }, SHUTDOWN_MS);
  for (const service of services) await service.stop().catch((error: unknown) => (failure ??= error));

  if (failure instanceof StartError && isForked) await sendToParent({ refused: failure.message });
  else if (failure) terminal.error(failure instanceof StartError ? failure.message : failure);
  // Native libraries keep threads that would hold the process open.
  process.exit(failure ? 1 : 0);
}

/** Gives up waiting for a start that cannot be cancelled. The exit that follows releases what it holds. */
export function unlessStopped<Started>(starting: Promise<Started>, signal: AbortSignal): Promise<Started> {
  return Promise.race([starting, aborted(signal).then(() => Promise.reject(signal.reason as Error))]);
}

function aborted(signal: AbortSignal): Promise<void> {
  return new Promise((resolve) => {
    if (signal.aborted) resolve();
    else signal.addEventListener('abort', () => resolve());
  });
}

function stopSignals(): { signal: AbortSignal; atOnce: AbortSignal } {
  const [leaving, stopping] = [new AbortController(), new AbortController()];
  stopping.signal.addEventListener('abort', () => leaving.abort());
  // A second SIGTERM does not force a stop: a signal to the process group arrives twice, once more from npm.
  process.on('SIGTERM', () => leaving.abort());
  for (const name of ['SIGINT', 'SIGHUP']) process.on(name, () => stopping.abort());
  // A terminal or pipe that has closed must not cut the shutdown short.
  for (const stream of [process.stdout, process.stderr]) stream.on('error', () => undefined);

  // npm forwards only SIGINT and SIGTERM. If it dies of another signal, this process must notice and stop.
  if (['start', 'ava'].includes(process.env.npm_lifecycle_event ?? '') && !isForked) {
    const npm = process.ppid;
    setInterval(() => {
      if (process.ppid !== npm) stopping.abort();
    }, PARENT_POLL_MS);
  }
  return { signal: leaving.signal, atOnce: stopping.signal };
}

export function describeProviders({ stt, llm, tts }: WorkerPlan['providers']): string {
  return `Speech recognition: ${stt}. Language model: ${llm}. Voice: ${tts}.`;
}

/** The last thing a start prints, set apart from the lines around it. */
export function startBanner({ url = '', link }: Ready): string {
  if (!link) return `\nAva is listening on ${url}\n`;
  const shown = process.stdout.isTTY && process.stdout.hasColors() ? styleText(['bold', 'cyan'], link) : link;
  return `\nOpen this link to talk to Ava. It holds a token, so keep it to yourself.\n\n    ${shown}\n`;
}
