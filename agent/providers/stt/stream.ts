import { setMaxListeners } from 'node:events';
import { durationMs, LISTENING_RATE } from '../../../common/pcm.js';
import { ProviderSocket, type SocketOptions } from '../socket.js';
import { ProviderError, type Endpoint, type ListenRequest, type Transcript } from '../types.js';
import { toSttError, type FailureReport } from '../failure.js';

export type StreamLifecycle = ReturnType<typeof streamLifecycle>;

/** Runs the callbacks of a `ListenRequest` only when its contract allows. */
export function streamLifecycle({ name, key }: Endpoint, request: ListenRequest, signal: AbortSignal) {
  const failed = new AbortController();
  /** Aborts once the stream has failed or its owner has cancelled it. */
  const ended = AbortSignal.any([signal, failed.signal]);
  let hasHeard = false;
  // Every request in flight listens to it.
  setMaxListeners(0, ended);

  function fail(error: ProviderError): void {
    if (ended.aborted) return;
    failed.abort();
    queueMicrotask(() => {
      if (!signal.aborted) request.onFailure(error);
    });
  }

  const toError = (message: string, report: FailureReport) => toSttError(message, report, { key, hasHeard });

  function notify(listener: () => void): void {
    try {
      if (!ended.aborted) listener();
    } catch (cause) {
      // An error thrown into a socket's listener would end every call in the process.
      fail(new ProviderError(`a transcript from ${name} could not be handled`, { cause }));
    }
  }

  return {
    ended,
    fail,
    toError,
    /** Fails with what the vendor reported. `what` follows the provider's name in the message. */
    failWith: (what: string, report: FailureReport) => fail(toError(`${name} ${what}`, report)),
    report: (transcript: Transcript) => notify(() => request.onTranscript(transcript)),
    opened: () => notify(() => request.onOpen?.()),
    hearing: () => {
      hasHeard = true;
      notify(() => request.onHearing?.());
    },
  };
}

interface SttSocketOptions<Message> extends Omit<SocketOptions<Message>, 'refusalError' | 'closeError'> {
  /** Adds what the vendor's close code means to what the close frame says. */
  explainClose?: (report: FailureReport, code: number) => FailureReport;
  /** Sent last, if the socket is still open. */
  closeMessage?: object;
}

/** A socket that lasts as long as the stream, and whose end is the stream's failure. */
export function sttSocket<Message>(
  endpoint: Endpoint,
  lifecycle: StreamLifecycle,
  { explainClose, closeMessage, ...options }: SttSocketOptions<Message>,
): ProviderSocket<Message> {
  const socket = new ProviderSocket(endpoint, {
    ...options,
    refusalError: lifecycle.toError,
    closeError: (message, report, code) => lifecycle.toError(message, explainClose?.(report, code) ?? report),
  });
  function close(): void {
    if (closeMessage) socket.send(closeMessage);
    socket.close();
  }
  if (lifecycle.ended.aborted) close();
  else lifecycle.ended.addEventListener('abort', close);
  return socket.on('error', lifecycle.fail);
}

/** Any further behind, the transcripts are of no use to a conversation. */
export const MAX_BACKLOG_MS = 30_000;

/** A streaming provider reports at least once a second during speech, or signals its start. This adds a round trip. */
export const HEARS_WITHIN_MS = 1300;

/** A shorter pause is seldom the end of a phrase. */
export const PHRASE_PAUSE_MS = 192;

/** The shortest idle timeout among the providers is 10 s. */
const KEEP_ALIVE_MS = 4000;

const TICK_MS = 250;

/** A shorter gap in the audio is more likely the network's than a muted microphone's. */
const GAP_MS = 500;

/** Providers end an utterance only on hearing silence, so this much of a gap is filled in real time. */
const FILLED_MS = 3000;

export interface AudioSink {
  /** The samples fill a buffer that nothing else uses. */
  send(samples: Int16Array): void;
  /** How much of what was sent has yet to leave. */
  unsentMs(): number;
  /** For a provider that has a message for it. The others get silence. */
  keepAlive?: () => void;
}

/** Carries a caller's audio to one connection: holds it through the handshake, and keeps an idle connection open. */
export class AudioFeed {
  readonly #handshake?: NodeJS.Timeout;
  #ticks?: NodeJS.Timeout;
  #sentMs = 0;
  #sink?: AudioSink;
  #early: Int16Array[] = [];
  #writtenMs = 0;
  #idleMs = 0;
  /** The length of each inserted silence, by its position in the written audio. */
  readonly #fills = new Map<number, number>();

  constructor(
    private readonly endpoint: Endpoint,
    private readonly lifecycle: StreamLifecycle,
  ) {
    if (lifecycle.ended.aborted) return;
    const { firstMs } = endpoint.deadlines;
    this.#handshake = setTimeout(() => this.#fail(`did not answer within ${firstMs / 1000} s`), firstMs);
    lifecycle.ended.addEventListener('abort', () => {
      clearTimeout(this.#handshake);
      clearInterval(this.#ticks);
      this.#early = [];
    });
  }

  get isOpen(): boolean {
    return this.#sink !== undefined;
  }

  /** Where the audio stands on the provider's clock, which includes inserted silence. */
  get sentMs(): number {
    return this.#sentMs;
  }

  open(sink: AudioSink): void {
    if (this.lifecycle.ended.aborted || this.#sink) return;
    clearTimeout(this.#handshake);
    this.#sink = sink;
    this.#ticks = setInterval(() => this.#tick(sink), TICK_MS);
    for (const samples of this.#early.splice(0)) this.#send(sink, samples);
    this.lifecycle.opened();
  }

  write(samples: Int16Array): void {
    // Providers take an empty frame as the end of the stream.
    if (this.lifecycle.ended.aborted || samples.length === 0) return;
    this.#writtenMs += durationMs(samples, LISTENING_RATE);
    this.#idleMs = 0;
    if (this.#sink) this.#send(this.#sink, samples.slice());
    else this.#early.push(samples.slice());
    if ((this.#sink?.unsentMs() ?? this.#writtenMs) > MAX_BACKLOG_MS) this.#fail('is not taking audio');
  }

  // Most providers find the start and the end of speech by themselves.
  readonly voiceStarted = () => undefined;
  readonly voiceStopped = () => undefined;

  /** Converts `throughMs` from the provider's clock, which includes inserted silence, to the clock of the written audio. */
  place(transcript: Transcript): Transcript {
    let ms = transcript.throughMs;
    if (ms === undefined) return transcript;
    for (const [atMs, lengthMs] of this.#fills) if (ms > atMs) ms = Math.max(atMs, ms - lengthMs);
    return { ...transcript, throughMs: Math.round(Math.min(ms, this.#writtenMs)) };
  }

  #tick(sink: AudioSink): void {
    this.#idleMs += TICK_MS;
    const isDue = this.#idleMs % KEEP_ALIVE_MS === 0;
    const mayEndWords = this.#writtenMs > 0 && this.#idleMs > GAP_MS && this.#idleMs <= GAP_MS + FILLED_MS;
    if (sink.keepAlive) {
      if (isDue) sink.keepAlive();
    } else if (isDue || mayEndWords) {
      this.#fills.set(this.#writtenMs, (this.#fills.get(this.#writtenMs) ?? 0) + TICK_MS);
      this.#send(sink, new Int16Array((TICK_MS * LISTENING_RATE) / 1000));
    }
  }

  #send(sink: AudioSink, samples: Int16Array): void {
    this.#sentMs += durationMs(samples, LISTENING_RATE);
    sink.send(samples);
  }

  #fail(what: string): void {
    this.lifecycle.fail(new ProviderError(`${this.endpoint.name} ${what}`));
  }
}
