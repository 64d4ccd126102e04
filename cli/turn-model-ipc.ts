// One process holds the end-of-turn model for all the worker processes of `ava agent`. Their requests pass through
// their common parent, on the IPC channels that it has to each, so the model needs no port and no key.
import type { TurnEndModel } from '../agent/input/audio-models.js';

type Message =
  | { kind: 'predict'; id: number; samples: Int16Array; language?: string }
  | { kind: 'prediction'; id: number; likelihood?: number };

/** Either end of an IPC channel: a child process, or in the child `process`. */
interface Peer {
  send?(message: Message, onSent: (error: Error | null) => void): unknown;
  on(event: 'message', listener: (message: Message | string) => void): unknown;
  on(event: 'disconnect', listener: () => void): unknown;
}

/** A model that leaves a request unanswered for this long has hung. */
const HUNG_MS = 10_000;

/** Answers the peer's requests with the model. */
export function serveTurnModel(peer: Peer, model: TurnEndModel): void {
  peer.on('message', (message) => {
    if (typeof message === 'string' || message.kind !== 'predict') return;
    void model
      .predict(message.samples, message.language)
      .then((likelihood) => peer.send?.({ kind: 'prediction', id: message.id, likelihood }, () => undefined));
  });
}

/** The model that the peer serves. Once the peer has gone, there are no predictions. */
export function remoteTurnModel(peer: Peer): TurnEndModel {
  const waiting = new Map<number, (likelihood?: number) => void>();
  let lastId = 0;

  function settle(id: number, likelihood?: number): void {
    waiting.get(id)?.(likelihood);
    waiting.delete(id);
  }

  peer.on('message', (message) => {
    if (typeof message !== 'string' && message.kind === 'prediction') settle(message.id, message.likelihood);
  });
  peer.on('disconnect', () => waiting.forEach((_, id) => settle(id)));
  return {
    predict: (samples, language) =>
      new Promise((resolve) => {
        const id = ++lastId;
        waiting.set(id, resolve);
        if (!peer.send) settle(id);
        peer.send?.({ kind: 'predict', id, samples, language }, (error) => error && settle(id));
      }),
  };
}

/** The parent's part. It kills a model process that has hung, so that it is restarted. */
export class TurnModelRelay implements TurnEndModel {
  #current?: { model: TurnEndModel; kill: () => void };

  readonly setModel = (child: Peer & { kill(signal: 'SIGKILL'): unknown }): void => {
    this.#current = { model: remoteTurnModel(child), kill: () => void child.kill('SIGKILL') };
  };

  readonly addWorker = (child: Peer): void => serveTurnModel(child, this);

  async predict(samples: Int16Array, language?: string): Promise<number | undefined> {
    if (!this.#current) return undefined;
    const hung = setTimeout(this.#current.kill, HUNG_MS);
    return this.#current.model.predict(samples, language).finally(() => clearTimeout(hung));
  }
}
