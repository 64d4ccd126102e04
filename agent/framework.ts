import { createRequire } from 'node:module';
import type * as Framework from '@livekit/agents';

type Logging = Pick<typeof Framework, 'initializeLogger' | 'loggerOptions'>;

function startLogger({ initializeLogger, loggerOptions }: Logging): void {
  if (!loggerOptions()) initializeLogger({ pretty: false, level: 'error' });
}

/** LiveKit's agents framework, ready for use. It takes 50 MB and half a second, so only what needs it loads it. */
export async function loadFramework() {
  const framework = await import('@livekit/agents');
  startLogger(framework);
  return framework;
}

/**
 * The framework's `TurnDetector`, for a process that needs no other part of it. These files of @livekit/agents 1.9.0
 * take half the time and memory of its index.
 */
export function requireTurnDetector(): typeof Framework.inference.TurnDetector {
  const require = createRequire(createRequire(import.meta.url).resolve('@livekit/agents'));
  startLogger(require('./log.cjs') as Logging);
  return (require('./inference/eot/detector.cjs') as typeof Framework.inference).TurnDetector;
}
