import { Session } from 'node:inspector/promises';
import { setFlagsFromString } from 'node:v8';

/**
 * Holds V8's young generation at its size while `start` runs. Nearly all that a start allocates survives, which V8
 * would answer with 32 MB that an idle process never gives back. It can grow afterwards, when calls need it.
 */
export function withSmallYoungGeneration<Result>(start: () => Promise<Result>): Promise<Result> {
  setFlagsFromString('--semi-space-growth-factor=1');
  return start().finally(() => setFlagsFromString('--semi-space-growth-factor=2'));
}

/** Returns the garbage of a start to the system, about 10 MB. It blocks for about 100 ms, so call it before serving. */
export async function compactHeap(): Promise<void> {
  // The session is inside this process, and opens no port.
  const session = new Session();
  session.connect();
  await session.post('HeapProfiler.collectGarbage');
  session.disconnect();
}
