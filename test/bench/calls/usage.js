// CPU and memory of whole process trees, from Linux's /proc.
import { readdirSync, readFileSync } from 'node:fs';
import { readFile } from 'node:fs/promises';
import { setTimeout as sleep } from 'node:timers/promises';

/** /proc counts in hundredths of a second on every platform that Node supports. */
const TICK_MS = 10;
const IDLE_PERCENT = 8;
const IDLE_WITHIN_SECONDS = 30;

function processes() {
  return readdirSync('/proc')
    .filter((name) => /^\d+$/.test(name))
    .flatMap((pid) => {
      try {
        const [, name, rest] = /\((.*)\) (.*)/s.exec(readFileSync(`/proc/${pid}/stat`, 'utf8'));
        const fields = rest.split(' ').map(Number);
        // Its own user and system time, and those of its children that have ended.
        const ticks = fields[11] + fields[12] + fields[13] + fields[14];
        return [{ pid: Number(pid), name, parent: fields[1], ticks }];
      } catch {
        return [];
      }
    });
}

function trees(roots, all = processes()) {
  const found = all.filter(({ pid }) => roots.includes(pid));
  for (const { pid } of found) found.push(...all.filter(({ parent }) => parent === pid));
  return found;
}

export const childrenNamed = (pattern) =>
  processes()
    .filter(({ parent, name }) => parent === process.pid && pattern.test(name))
    .map(({ pid }) => pid);

/** The ticks in which any core ran user or system code. */
function machineTicks() {
  const [user, nice, system] = readFileSync('/proc/stat', 'utf8').match(/\d+/g).map(Number);
  return user + nice + system;
}

/**
 * Takes the roots of each group, by name. Gives a function for each group's percent of a core since now, with that of
 * this process as `self`, and that of all processes as `machine`.
 */
export function watchCpu(groups) {
  function read() {
    const all = processes();
    const ticksOf = (roots) => trees(roots, all).reduce((sum, { ticks }) => sum + ticks, 0);
    const { user, system } = process.cpuUsage();
    const spent = Object.entries(groups).map(([name, roots]) => [name, ticksOf(roots) * TICK_MS]);
    return {
      at: performance.now(),
      ms: { self: (user + system) / 1000, machine: machineTicks() * TICK_MS, ...Object.fromEntries(spent) },
    };
  }
  const before = read();
  return () => {
    const { at, ms } = read();
    const percent = (name) => (100 * (ms[name] - before.ms[name])) / (at - before.at);
    return Object.fromEntries(Object.keys(ms).map((name) => [name, percent(name)]));
  };
}

/** Proportional set size in MB, in which a shared page is split between its processes. */
export async function memoryOf(roots) {
  let kilobytes = 0;
  for (const { pid } of trees(roots)) {
    const rollup = await readFile(`/proc/${pid}/smaps_rollup`, 'utf8').catch(() => '');
    kilobytes += Number(/^Pss:\s+(\d+)/m.exec(rollup)?.[1] ?? 0);
  }
  return kilobytes / 1024;
}

/** Waits for spare processes to start and models to load. */
export async function untilIdle(roots) {
  for (let second = 0; second < IDLE_WITHIN_SECONDS; second++) {
    const cpu = watchCpu({ roots });
    await sleep(1000);
    if (cpu().roots < IDLE_PERCENT) return;
  }
  throw new Error(`The server was still busy after ${IDLE_WITHIN_SECONDS} seconds without a call.`);
}
