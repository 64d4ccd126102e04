import { availableParallelism } from 'node:os';
import { expect, test } from 'vitest';
import { Load, processesFor, thisMachine } from '../../../agent/worker/load.js';
import { shouldRecycle } from '../../../common/recycling.js';

const GB = 2 ** 30;

function work(load, seconds, cores, loop = cores) {
  for (let second = 0; second < seconds; second++) load.record({ ms: 1000, cores, loop });
  return load;
}

test('a process that stays out of CPU stops admitting, until it is well clear', () => {
  const load = new Load(100, 1);
  expect(work(load, 4, 1).free(10)).toBe(90);
  expect(work(load, 10, 1).free(10)).toBe(0);
  expect(work(load, 60, 0.75).free(9)).toBe(0);
  expect(work(load, 10, 0.6).free(7)).toBe(93);
  expect(work(load, 60, 0.8).free(9)).toBe(91);
});

test('a busy event loop fills a process however many cores it has, unless it was only waiting for them', () => {
  expect(work(new Load(100, 8), 60, 1.2, 0.95).free(10)).toBe(0);
  expect(work(new Load(100, 8), 60, 1.2, 0.5).free(10)).toBe(90);
  expect(work(new Load(100, 2), 60, 0.3, 1).free(10)).toBe(90);
});

test("the reported load rises with calls or with CPU, and stays under LiveKit's target", () => {
  const idle = new Load(10, 1);
  expect(idle.reported(5)).toBeGreaterThan(idle.reported(1));
  expect(work(new Load(10, 1), 60, 0.6).reported(1)).toBeGreaterThan(idle.reported(5));
  expect(work(new Load(10, 1), 60, 2).reported(10)).toBeLessThan(0.7);
});

test.each([
  [{ 'cpu.max': '50000 100000\n' }, 0.5],
  [{ 'cpu/cpu.cfs_quota_us': '50000\n', 'cpu/cpu.cfs_period_us': '100000\n' }, 0.5],
  [{ 'cpu.max': 'max 100000\n' }, availableParallelism()],
  [{ 'cpu/cpu.cfs_quota_us': '-1\n', 'cpu/cpu.cfs_period_us': '100000\n' }, availableParallelism()],
  [{}, availableParallelism()],
])('a container with %j has %d cores', (files, cores) => {
  expect(thisMachine((file) => files[file] ?? '').cores).toBe(cores);
});

test.each([
  [2, 3.8, 1],
  [6, 32, 3],
  [16, 8, 4],
  [0.25, 0.5, 1],
])('%d cores and %d GB get %d processes', (cores, gb, processes) => {
  expect(processesFor({ cores, bytes: gb * GB })).toBe(processes);
});

test('memory wears a process out only where its live calls do not explain it', () => {
  const limits = { AVA_RECYCLE_CALLS: 1000, AVA_RECYCLE_MB: 1024 };
  expect(shouldRecycle(limits, { served: 5, live: 50, rssBytes: 1.2 * GB })).toBe(false);
  expect(shouldRecycle(limits, { served: 5, live: 2, rssBytes: 1.2 * GB })).toBe(true);
});
