import type { Logger } from '../../common/log.js';
import type { BackendApi } from '../../protocol/backend.js';
import type { ResolvedSession, WorkerServices } from '../session/config.js';
import type { CallObserver } from './call-observer.js';

/** A call that has been admitted, with what its worker's calls share. */
export interface ObservedCall extends WorkerServices {
  id: string;
  resolved: ResolvedSession;
  backend: BackendApi;
  log: Logger;
}

const FACTORIES: ((call: ObservedCall) => CallObserver | undefined)[] = [];

export function observersFor(call: ObservedCall): CallObserver[] {
  return FACTORIES.flatMap((create) => create(call) ?? []);
}
