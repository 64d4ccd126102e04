import { readFileSync } from 'node:fs';
import { availableParallelism, totalmem } from 'node:os';

/** Smooths over a burst of joins, which keeps a process busy for a few seconds. */
const SMOOTHING_MS = 5000;
/** The CPU use above which audio starts to lag, and no more calls are taken. */
const FULL_AT = 0.85;
/** The CPU use below which calls are taken again. The gap to `FULL_AT` prevents flapping. */
const OPEN_AT = 0.7;
/** LiveKit offers nothing to a node whose workers all report its target load of 0.7. */
const MAX_REPORTED_LOAD = 0.69;

/** How full a process is, by its own use of the processor and not the machine's. */
export class Load {
  #use = 0;
  #isOverloaded = false;

  constructor(
    readonly maxCalls: number,
    private readonly ownCores: number,
  ) {}

  /** For `ms`, all threads kept `cores` busy, and the event loop had work for the share `loop` of the time. */
  record({ ms, cores, loop }: { ms: number; cores: number; loop: number }): void {
    // The event loop also looks busy while other programs hold the cores, so its share is capped by the CPU time.
    const use = Math.min(1, Math.max(cores / this.ownCores, Math.min(loop, cores)));
    this.#use += (use - this.#use) * (1 - Math.exp(-ms / SMOOTHING_MS));
    this.#isOverloaded = this.#use >= (this.#isOverloaded ? OPEN_AT : FULL_AT);
  }

  free(calls: number): number {
    return this.#isOverloaded && calls > 0 ? 0 : Math.max(0, this.maxCalls - calls);
  }

  /** From 0 to 1, which is full. */
  fullness(calls: number): number {
    return this.free(calls) === 0 ? 1 : Math.round((1000 * this.reported(calls)) / MAX_REPORTED_LOAD) / 1000;
  }

  /** The load reported to LiveKit, which picks a worker at random, weighted by one minus this. */
  reported(calls: number): number {
    return MAX_REPORTED_LOAD * Math.min(1, Math.max(calls / this.maxCalls, this.#use / FULL_AT));
  }
}

/** Returns a function that measures this process's CPU use since its previous call. */
export function createCpuSampler() {
  const read = () => ({
    at: performance.now(),
    cpu: process.cpuUsage(),
    loop: performance.eventLoopUtilization(),
  });
  let last = read();
  return () => {
    const [from, to] = [last, (last = read())];
    const ms = to.at - from.at;
    const cpuMs = (to.cpu.user + to.cpu.system - from.cpu.user - from.cpu.system) / 1000;
    return { ms, cores: cpuMs / ms, loop: performance.eventLoopUtilization(to.loop, from.loop).utilization };
  };
}

/** Under a third of a call's CPU time is on the event loop, so one loop keeps this many cores busy with room to spare. */
const CORES_PER_PROCESS = 2;
/** A process may grow to half of this before it is recycled, which leaves the rest to calls and other programs. */
const BYTES_PER_PROCESS = 2 * 2 ** 30;
const BYTES_PER_ISOLATED_CALL = 400 * 2 ** 20;
const ISOLATED_CALLS_PER_CORE = 6;

/** What this process may use: the machine, or its container's part of it. */
export interface Machine {
  cores: number;
  bytes: number;
}

function readCgroup(file: string): string {
  try {
    return readFileSync(`/sys/fs/cgroup/${file}`, 'utf8');
  } catch {
    return '';
  }
}

export function thisMachine(read = readCgroup): Machine {
  // Node 20 counts the host's cores whatever the container's quota. No quota reads "max", or -1.
  const limit = read('cpu.max') || `${read('cpu/cpu.cfs_quota_us')} ${read('cpu/cpu.cfs_period_us')}`;
  const [quota = 0, period = 0] = limit.trim().split(/\s+/).map(Number);
  return {
    cores: Math.min(availableParallelism(), quota > 0 && period > 0 ? quota / period : Infinity),
    bytes: Math.min(totalmem(), process.constrainedMemory() || Infinity),
  };
}

export function memoryMb(): number {
  return Math.round(process.memoryUsage.rss() / 2 ** 20);
}

export function processesFor({ cores, bytes }: Machine): number {
  return Math.max(1, Math.round(Math.min(cores / CORES_PER_PROCESS, bytes / BYTES_PER_PROCESS)));
}

export function isolatedCallsFor({ cores, bytes }: Machine): number {
  return Math.max(1, Math.floor(Math.min(cores * ISOLATED_CALLS_PER_CORE, bytes / BYTES_PER_ISOLATED_CALL)));
}
