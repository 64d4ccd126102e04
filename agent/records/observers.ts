import type { Logger } from '../../common/log.js';
import type { BackendApi } from '../../protocol/backend.js';
import type { ResolvedSession, WorkerServices } from '../session/config.js';
import type { CallObserver } from './call-observer.js';
import { recordAudio } from './recording/audio-recorder.js';
import { countToolCalls } from './tool-metrics.js';

/** A call that has been admitted, with what its worker's calls share. */
export interface ObservedCall extends WorkerServices {
  id: string;
  resolved: ResolvedSession;
  backend: BackendApi;
  log: Logger;
  /** Starts the call's trace, if traces are on. */
  trace?: (call: ObservedCall) => CallObserver | undefined;
}

const FACTORIES: ((call: ObservedCall) => CallObserver | undefined)[] = [
  countToolCalls,
  recordAudio,
  (call) => call.trace?.(call),
];

export function observersFor(call: ObservedCall): CallObserver[] {
  return FACTORIES.flatMap((create) => create(call) ?? []);
}
