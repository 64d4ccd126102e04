import type { Metrics } from '../../common/metrics.js';
import type { Usage } from '../../protocol/billing.js';
import {
  ProviderError,
  withSynthesis,
  type ChatEvent,
  type ChatModel,
  type ChatRequest,
  type ChatRole,
  type Embedder,
  type Metered,
  type Providers,
  type SpeechRequest,
  type SpeechToText,
  type TextToSpeech,
  type Transcript,
} from './types.js';

/** A request to a provider. For STT it is a whole stream, whose model is known only from its usage. */
type ObservedRequest = { provider: string; model?: string } & (
  | { stage: 'stt' | 'embedding'; request: Metered }
  | { stage: 'llm'; role: ChatRole; request: ChatRequest }
  | { stage: 'tts'; request: SpeechRequest }
);

type RequestEvent =
  /** May come after `end`, for a request that was cancelled. */
  | { kind: 'usage'; usage: Usage }
  /** An STT stream can take audio. */
  | { kind: 'open' }
  /** `latencyMs` counts from the end of the speech, where that came first. */
  | { kind: 'transcript'; transcript: Transcript; latencyMs?: number }
  /** A piece of a reply or of speech, before its consumer gets it. */
  | { kind: 'output'; output: ChatEvent | Int16Array; ttfbMs: number; elapsedMs: number }
  /** `error` is absent for a cancelled request, and `ttfbMs` for one without output. An STT stream reports only a failure. */
  | { kind: 'end'; ttfbMs?: number; error?: ProviderError };

export type RequestListener = (event: RequestEvent) => void;

/** Called as each request starts. It returns a listener for that request's events, if it wants them. */
export type ProviderObserver = (request: ObservedRequest) => RequestListener | undefined;

type Observers = (ProviderObserver | undefined)[];

/** One observer that does the work of several. */
export function observeWith(...observers: Observers) {
  return (request: ObservedRequest): RequestListener => {
    const listeners = observers.map((observer) => observer?.(request));
    return (event) => listeners.forEach((listener) => listener?.(event));
  };
}

/** Tells the observers that a request starts, and gives the means to report its events. */
function startRequest(observers: Observers, observed: ObservedRequest, signal: AbortSignal) {
  const emit = observeWith(...observers)(observed);
  const startedAt = performance.now();
  const elapsedMs = () => performance.now() - startedAt;

  function onUsage(usage: Usage): void {
    emit({ kind: 'usage', usage });
    observed.request.onUsage?.(usage);
  }

  function end(thrown: unknown, ttfbMs?: number): void {
    // A request that was aborted with a `ProviderError` missed a deadline. Any other abort is the caller's.
    const isCancelled = signal.aborted && !(signal.reason instanceof ProviderError);
    const error = thrown instanceof ProviderError && !isCancelled ? thrown : undefined;
    emit({ kind: 'end', ttfbMs, error });
  }

  async function* relay<Output extends ChatEvent | Int16Array>(start: () => AsyncIterable<Output>) {
    let ttfbMs: number | undefined;
    let thrown: unknown;
    try {
      for await (const output of start()) {
        emit({ kind: 'output', output, ttfbMs: (ttfbMs ??= elapsedMs()), elapsedMs: elapsedMs() });
        yield output;
      }
    } catch (error) {
      thrown = error;
      throw error;
    } finally {
      end(thrown, ttfbMs);
    }
  }

  return { emit, elapsedMs, onUsage, end, relay };
}

/** The same providers, with the conversation's requests reported to the observer. */
export function instrument(providers: Providers, observer: ProviderObserver): Providers {
  const [first, ...fallbacks] = providers.stt;
  return {
    ...providers,
    stt: [instrumentStt(first, observer), ...fallbacks.map((stt) => instrumentStt(stt, observer))],
    chat: instrumentChat(providers.chat, 'chat', observer),
    tts: instrumentTts(providers.tts, observer),
  };
}

export function instrumentChat(model: ChatModel, role: ChatRole, ...observers: Observers): ChatModel {
  return {
    ...model,
    warm: () => model.warm?.(),
    async *stream(request, signal) {
      const observed = { stage: 'llm', provider: model.name, model: model.model, role, request } as const;
      const report = startRequest(observers, observed, signal);
      yield* report.relay(() => model.stream({ ...request, onUsage: report.onUsage }, signal));
    },
  };
}

export function instrumentTts(tts: TextToSpeech, ...observers: Observers): TextToSpeech {
  return withSynthesis(tts, async function* (request, signal) {
    const observed = { stage: 'tts', provider: tts.name, model: tts.model, request } as const;
    const report = startRequest(observers, observed, signal);
    yield* report.relay(() => tts.synthesize({ ...request, onUsage: report.onUsage }, signal));
  });
}

export function instrumentEmbedder(embedder: Embedder, ...observers: Observers): Embedder {
  const [provider = '', model] = embedder.name.split(/\/(.*)/);
  return {
    name: embedder.name,
    async embed(request, signal) {
      const report = startRequest(observers, { stage: 'embedding', provider, model, request }, signal);
      const vectors = embedder.embed({ ...request, onUsage: report.onUsage }, signal);
      await vectors.then(() => report.end(undefined, report.elapsedMs()), report.end);
      return vectors;
    },
  };
}

export function instrumentStt(stt: SpeechToText, ...observers: Observers): SpeechToText {
  return {
    ...stt,
    listen(request, signal) {
      const report = startRequest(observers, { stage: 'stt', provider: stt.name, request }, signal);
      let stoppedAt: number | undefined;
      const onAbort = () => signal.reason instanceof ProviderError && report.end(signal.reason);
      const reported: typeof request = {
        ...request,
        onUsage: report.onUsage,
        onOpen() {
          report.emit({ kind: 'open' });
          request.onOpen?.();
        },
        onTranscript(transcript) {
          const latencyMs = stoppedAt && performance.now() - stoppedAt;
          report.emit({ kind: 'transcript', transcript, latencyMs });
          if (transcript.final) stoppedAt = undefined;
          request.onTranscript(transcript);
        },
        onFailure(error) {
          signal.removeEventListener('abort', onAbort);
          report.end(error);
          request.onFailure(error);
        },
      };
      signal.addEventListener('abort', onAbort);
      const stream = stt.listen(reported, signal);
      return {
        write: (samples) => stream.write(samples),
        voiceStarted() {
          stoppedAt = undefined;
          stream.voiceStarted();
        },
        voiceStopped() {
          stoppedAt = performance.now();
          stream.voiceStopped();
        },
      };
    },
  };
}

/** Counts each provider's requests and failures. An STT stream counts when it opens, and for each utterance. */
export function metricsObserver(metrics: Metrics): ProviderObserver {
  return ({ stage, provider }) => {
    const served = (ms?: number) => metrics.add({ kind: 'request', stage, provider, ms });
    return (event) => {
      if (event.kind === 'open') served();
      if (event.kind === 'transcript' && event.transcript.final && event.transcript.text)
        served(event.latencyMs);
      if (event.kind !== 'end') return;
      if (event.error) metrics.add({ kind: 'failed_request', stage, provider, error: event.error.message });
      else if (event.ttfbMs !== undefined) served(event.ttfbMs);
    };
  };
}
