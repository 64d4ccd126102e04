import type { ErrorCode, ServerFrame } from '../../protocol/ava/server-frames.js';
import type { CallClient } from '../call-records.js';

/** One frame is refused, with an `error`. The session goes on. */
export class FrameRefusal extends Error {
  constructor(
    readonly code: ErrorCode,
    message: string,
  ) {
    super(message);
  }

  get frame(): ServerFrame {
    return { type: 'error', code: this.code, message: this.message };
  }
}

/** One entry of a list or map is refused. The other entries count. */
export class EntryRefusal extends FrameRefusal {
  constructor(message: string) {
    super('bad_field', message);
  }
}

export const CloseCode = {
  normal: 1000,
  goingAway: 1001,
  policy: 1008,
  restart: 1012,
  tryLater: 1013,
} as const;

/** There will be no session: the client gets a `session-error`, then the close. */
export class SessionRefusal extends Error {
  /** Set if the token names an account, which then gets a record of the call. */
  readonly client?: CallClient;

  constructor(
    readonly closeCode: number,
    message: string,
    options?: ErrorOptions & { client?: CallClient },
  ) {
    super(message, options);
    this.client = options?.client;
  }
}
