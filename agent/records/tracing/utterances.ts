import type { Span, Tracer } from '@opentelemetry/api';
import type { Speaker } from '../../input/user-input.js';
import type { RequestListener } from '../../providers/instrumentation.js';
import { MAX_WAITING_TURNS } from '../../session/conversation.js';
import { Parent, providerError, providerSpan, type Server, type SpanError } from './spans.js';

export interface Utterance {
  /** Holds its STT span and its preemptive requests. */
  parent: Parent;
  speaker?: Speaker;
  /** Only to find its turn by. Set once it has ended with words. */
  text?: string;
  /** When it ended, and what had transcribed it. */
  end?: { at: number; server: Server };
  error?: SpanError;
  hasPreemptiveRequest?: boolean;
}

/** Makes an STT span of each utterance, and keeps it until a turn takes it. One that no turn takes goes under the call. */
export class Utterances {
  /** Oldest first. */
  readonly #waiting: Utterance[] = [];
  /** The stream that last gave a transcript, or else the first. */
  #server?: Server;
  #lastFinalAt = 0;

  constructor(
    private readonly tracer: Tracer,
    private readonly callSpan: Span,
    private readonly isMeeting: boolean,
  ) {}

  /** The latest one that is still being spoken. */
  get open(): Utterance | undefined {
    return this.#waiting.findLast(({ end }) => !end);
  }

  /** Follows an STT stream. Its failure is a span of its own, since another stream may yet get the words. */
  onStream(provider: string, underCall: Parent): RequestListener {
    const server: Server = { provider };
    const openedAt = Date.now();
    this.#server ??= server;
    return (event) => {
      if (event.kind === 'usage') server.model = event.usage.model;
      if (event.kind === 'transcript') {
        this.#server = server;
        if (event.transcript.final && event.transcript.text) this.#lastFinalAt = Date.now();
      }
      if (event.kind !== 'end' || !event.error) return;
      const parent = this.open?.parent;
      const endedAt = Date.now();
      const startedAt = Math.max(openedAt, parent?.since ?? endedAt);
      const failure = { startedAt, endedAt, attributes: {}, error: providerError(event.error) };
      (parent ?? underCall).add(providerSpan('stt', server, failure));
    };
  }

  onStarted(speaker?: Speaker): void {
    const isOver = (one: Utterance) => !one.text && one.speaker?.identity === speaker?.identity;
    const overflow = this.#waiting.slice(0, -MAX_WAITING_TURNS);
    for (const one of new Set([...overflow, ...this.#waiting.filter(isOver)])) this.#release(one);
    this.#waiting.push({ parent: new Parent(this.tracer), speaker });
  }

  /** The text is empty for noise. In a track that mixes several speakers, `speaker` is not the track's owner. */
  onEnded(text: string, speaker?: Speaker): void {
    const open = this.#waiting.filter(({ end }) => !end);
    const utterance =
      open.find((one) => one.speaker?.identity === speaker?.identity) ??
      open.find((one) => text && (one.speaker?.isHost ?? true));
    if (!utterance) return;
    const at = text && this.#lastFinalAt > utterance.parent.since ? this.#lastFinalAt : Date.now();
    Object.assign(utterance, { text, end: { at, server: this.#server ?? {} } });
  }

  /** The utterance that has just ended without words had some, and they were lost. */
  onLost(): void {
    const utterance = this.#waiting.findLast(({ text }) => text === '');
    if (utterance) utterance.error = { type: 'utterance_lost' };
  }

  /**
   * The utterance that a spoken turn answers. Turns run in order, so it is the oldest, but in a meeting most utterances
   * get no turn. A hook may have changed the text.
   */
  take(turnText: string): Parent | undefined {
    const spoken = this.#waiting.filter(({ text }) => text);
    const candidates = this.isMeeting ? spoken.toReversed() : spoken;
    const utterance = candidates.find(({ text = '' }) => turnText.includes(text)) ?? candidates[0];
    if (!utterance) return undefined;
    const earlier = this.#waiting.slice(0, this.#waiting.indexOf(utterance));
    for (const one of earlier) if (one.end) this.#release(one);
    return this.#remove(utterance);
  }

  close(): void {
    for (const utterance of [...this.#waiting]) this.#release(utterance);
  }

  #release(utterance: Utterance): void {
    this.#remove(utterance).attachTo(this.callSpan);
  }

  #remove(utterance: Utterance): Parent {
    const { parent, end, error } = utterance;
    this.#waiting.splice(this.#waiting.indexOf(utterance), 1);
    const data = { startedAt: parent.since, endedAt: end?.at ?? Date.now(), attributes: {}, error };
    parent.add(providerSpan('stt', end?.server ?? this.#server ?? {}, data));
    return parent;
  }
}
