import { ReadableStream } from 'node:stream/web';
import { setImmediate as nextTick, setTimeout as sleep } from 'node:timers/promises';
import type { inference, VAD } from '@livekit/agents';
import builtIn from '@livekit/local-inference';
import { AudioFrame } from '@livekit/rtc-node';
import pLimit from 'p-limit';
import { z } from 'zod';
import { Channel } from '../../common/channel.js';
import { joinSamples, LISTENING_RATE, toSamples } from '../../common/pcm.js';
import { StartError } from '../../common/settings.js';
import { loadFramework } from '../framework.js';
import { isSilent } from './audio-input.js';
import type { loadCleanup } from './cleanup/cleanup.js';

/** The audio models that a worker's calls share. */
export interface AudioModels {
  createDetector: () => VoiceDetector;
  createCleanup: Awaited<ReturnType<typeof loadCleanup>>;
  turnEnd?: TurnEndModel;
}

export interface TurnEndModel {
  /** The chance that the caller has finished, or nothing if the model cannot say. It never rejects. */
  predict(samples: Int16Array, language?: string): Promise<number | undefined>;
}

const WINDOW_SAMPLES = 512;
/** After half a second of silence Silero's output no longer changes, so further silence is not scored. */
const SETTLED_WINDOWS = 16;
/** Silero's plugin keeps every stream that it has made, with 2 MB of buffer each, so its instance is replaced. */
const STREAMS_PER_INSTANCE = 20;

/** Scores windows in the order given, and stops when `signal` aborts. */
type Scorer = (
  windows: AsyncIterable<Int16Array>,
  signal: AbortSignal,
) => AsyncIterable<{ samples: Int16Array; speechProbability: number }>;

export type VoiceDetector = ReturnType<typeof createDetector>;

/** Audio goes in, and comes out again in `windows`, each with the chance that it is speech. */
function createDetector(score: Scorer) {
  const unscored = new Channel<Int16Array>();
  const closing = new AbortController();
  let rest: Int16Array = new Int16Array();
  return {
    write(samples: Int16Array) {
      if (closing.signal.aborted) return;
      rest = joinSamples([rest, samples]);
      for (; rest.length >= WINDOW_SAMPLES; rest = rest.subarray(WINDOW_SAMPLES))
        unscored.push(rest.slice(0, WINDOW_SAMPLES));
    },
    windows: score(unscored.read(), closing.signal),
    close() {
      closing.abort();
      unscored.end();
    },
  };
}

/**
 * Loads the framework's own build of Silero, which takes under a third of the CPU of the plugin's, and returns a
 * way to make a detector for each call.
 */
export function loadSilero(): () => VoiceDetector {
  builtIn.initVad();
  return () =>
    createDetector(async function* (windows, signal) {
      const silero = builtIn.createVad();
      let silentWindows = 0;
      for await (const samples of windows) {
        if (signal.aborted) return;
        silentWindows = isSilent(samples) ? silentWindows + 1 : 0;
        const speechProbability = silentWindows > SETTLED_WINDOWS ? 0 : await silero.predict(samples);
        yield { samples, speechProbability };
      }
    });
}

/**
 * Loads a LiveKit Agents VAD plugin, and returns a way to make a detector for each call. Only its probabilities are
 * used: thresholds and durations are the session's. Throws a `StartError` if it cannot be loaded.
 */
export async function loadPluginVad(load: () => VAD | Promise<VAD>): Promise<() => VoiceDetector> {
  const { VADEventType } = await loadFramework();
  let vad: VAD;
  try {
    vad = await load();
    if (!(vad as Partial<VAD> | undefined)?.capabilities?.updateInterval)
      throw new Error('it must return a LiveKit Agents VAD, as in `vad: () => silero.VAD.load()`');
  } catch (cause) {
    throw new StartError(`vad: ${cause instanceof Error ? cause.message : String(cause)}`, { cause });
  }
  let streams = 0;
  const reload = async () => (vad = await load());

  return () =>
    createDetector(async function* (windows, signal) {
      if (signal.aborted) return;
      // If this fails, the instance in use stays until the next attempt.
      if (++streams % STREAMS_PER_INSTANCE === 0) reload().catch(() => undefined);
      const stream = vad.stream();
      async function* audioFrames() {
        for await (const samples of windows) yield new AudioFrame(samples, LISTENING_RATE, 1, samples.length);
      }
      stream.updateInputStream(ReadableStream.from(audioFrames()));
      // A stream that has ended is closed already, and closing it again leaves a rejection unhandled.
      const close = () => stream.close();
      signal.addEventListener('abort', close);
      for await (const { type, frames, probability } of stream) {
        if (type !== VADEventType.INFERENCE_DONE) continue;
        yield { samples: joinSamples(frames.map(({ data }) => data)), speechProbability: probability };
      }
      signal.removeEventListener('abort', close);
    });
}

/** A prediction's deadline. By then the transcript has arrived, and the turn is decided without the model. */
const LATE_MS = 250;
/** For each thread. A prediction takes over 40 ms, so any more than these would be late. */
const MAX_WAITING = 8;

export type Executor = NonNullable<inference.TurnDetectorOptions['executor']>;

/** Takes about 250 MB for the life of the process, and blocks for most of a second. */
function loadWeights(): Executor {
  builtIn.initEot();
  const request = z.object({ pcm: z.string() });
  return {
    async doInference(_method, data) {
      return {
        probability: await builtIn.predict(toSamples(Buffer.from(request.parse(data).pcm, 'base64'))),
      };
    },
  };
}

/** LiveKit's local end-of-turn model, on weights of its own unless it is given an executor. */
export async function loadTurnEndModel(weights?: Executor): Promise<TurnEndModel> {
  const { TurnDetector } = (await loadFramework()).inference;
  return withDeadline(createTurnEndModel(TurnDetector, { weights }));
}

/** The same model, which gives no prediction in place of a late one. */
export function withDeadline(model: TurnEndModel): TurnEndModel {
  return {
    predict: (samples, language) =>
      Promise.race([model.predict(samples, language), sleep(LATE_MS, undefined)]),
  };
}

/**
 * The model without a deadline for its answers. Its licence allows its use only with the framework, so it is called
 * through `TurnDetector`. `threads` predictions run at once, and one that has waited until it is late is not run.
 */
export function createTurnEndModel(
  TurnDetector: typeof inference.TurnDetector,
  { weights = loadWeights(), threads = 1 }: { weights?: Executor; threads?: number },
): TurnEndModel {
  const executor: Executor = {
    // The detector would turn an error into a confident 0.
    doInference: (method, data) => weights.doInference(method, data).catch(() => ({ probability: NaN })),
  };
  // Without a version it chooses LiveKit Cloud in some environments.
  const detector = new TurnDetector({ version: 'v1-mini', executor });
  const limit = pLimit(threads);

  async function run(samples: Int16Array, threshold: number) {
    const stream = detector.stream();
    try {
      stream.pushAudio(new AudioFrame(samples, LISTENING_RATE, 1, samples.length));
      // Audio reaches the detector's buffer through a stream, and `predict` does not wait for it.
      await nextTick();
      const { endOfTurnProbability: probability } = await stream.predict().await;
      // Moves the language's threshold to one half, so that a likelihood means the same in all of them.
      const finished = probability * (1 - threshold);
      return Number.isNaN(probability) ? undefined : finished / (finished + (1 - probability) * threshold);
    } finally {
      await stream.aclose();
    }
  }

  return {
    async predict(samples, language = 'en') {
      // The detector's own look-up answers for every language, with the threshold for English.
      const threshold = detector.thresholds[language.toLowerCase().replace(/[-_].*/, '')];
      const isFlooded = limit.activeCount + limit.pendingCount >= MAX_WAITING * threads;
      if (typeof threshold !== 'number' || samples.length === 0 || isFlooded) return undefined;
      const [audio, deadline] = [samples.slice(), performance.now() + LATE_MS];
      return limit(() => (performance.now() < deadline ? run(audio, threshold) : undefined)).catch(
        () => undefined,
      );
    },
  };
}
