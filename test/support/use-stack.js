import { afterAll, afterEach, beforeAll } from 'vitest';
import { startStack } from './stack.js';

const warningsIn = (logs) =>
  logs
    .split('\n')
    .filter((line) => line && !line.startsWith('{"level":30'))
    .slice(-10)
    .map((line) => line.slice(0, 500))
    .join('\n');

/**
 * One stack for all the tests of a file or group. Its members can be read once they run. Hedging is off unless `env` or
 * a worker's own settings say otherwise, since a reply that a test holds back would be requested twice.
 */
export function useStack(options) {
  let stack;
  beforeAll(async () => {
    stack = await startStack({ ...options, env: { AVA_HEDGING: 'false', ...options?.env } });
  });
  afterEach(async ({ task }) => {
    const [error] = task.result?.errors ?? [];
    if (error) error.message += `\n\nThe servers' last warnings:\n${warningsIn(stack.logs())}`;
    await stack.reset();
  });
  afterAll(() => stack?.stop());
  return new Proxy({}, { get: (_, member) => stack[member] });
}
