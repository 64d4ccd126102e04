import type { CallEndReason } from '../../protocol/calls.js';
import type { Person } from '../input/user-input.js';
import type { AudioOutput } from '../output/speech-output.js';
import type { ProviderObserver } from '../providers/instrumentation.js';
import type { ResolvedSession } from '../session/config.js';
import type { SessionEvent } from '../session/events.js';

/** Follows one call and takes no part in it. Only `close` may wait for anything. */
export interface CallObserver {
  onEvent?(event: SessionEvent): void;
  /** Sees every request to a provider, hedges and side jobs included. */
  onRequest?: ProviderObserver;
  /** At `LISTENING_RATE`, as it arrived. `from` is set in a room. */
  onCallerAudio?(samples: Int16Array, from?: Person): void;
  /** At `SPEAKING_RATE`. It plays after what was written before it, or at once if that is over. */
  onAgentAudio?(samples: Int16Array): void;
  /** The agent's audio that has not played yet never will. */
  onAgentAudioCleared?(): void;
  /** The session has closed, and its last event has been emitted. */
  close(reason: CallEndReason): Promise<void> | void;
}

/** Whether a call's words may be stored: it has a stored history, or is a meeting that is not ephemeral. */
export function keepsWords({ history, isMeeting, client }: ResolvedSession): boolean {
  return history !== undefined || (isMeeting && !client.ephemeral);
}

/** The same output, with its audio shown to the observers whenever it `isConnected`. */
export function observedOutput(
  output: AudioOutput,
  observers: CallObserver[],
  isConnected: () => boolean,
): AudioOutput {
  function clear(): void {
    for (const observer of observers) observer.onAgentAudioCleared?.();
    output.clear?.();
  }
  return {
    write(samples) {
      const written = output.write(samples);
      if (isConnected()) for (const observer of observers) observer.onAgentAudio?.(samples);
      return written;
    },
    clear: output.clear && clear,
  };
}
