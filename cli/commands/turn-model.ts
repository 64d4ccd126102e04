import { requireTurnDetector } from '../../agent/framework.js';
import { createTurnEndModel } from '../../agent/input/audio-models.js';
import { compactHeap } from '../../common/heap.js';
import type { Ready } from '../fork.js';
import type { Run } from '../serve.js';
import { serveTurnModel } from '../turn-model-ipc.js';

/** The process of `ava agent` that holds the end-of-turn model. It runs a prediction on each of libuv's threads. */
export async function turnModel({ env }: Run): Promise<Ready> {
  const threads = Number(env.UV_THREADPOOL_SIZE ?? 1);
  serveTurnModel(process, createTurnEndModel(requireTurnDetector(), { threads }));
  await compactHeap();
  return {};
}
