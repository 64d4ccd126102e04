import type { Phrases } from '../../common/language/phrases.js';
import type { Latch } from '../../common/latch.js';
import { ExpressionFilter, withoutExpressions } from './markup.js';
import { Speech, type ModelAudio, type Voice } from './speech.js';
import type { FinishReason, ResponseEvent, Stage } from './events.js';

const APOLOGIES = { llm: 'model_failed', tts: 'cannot_speak' } as const;

/** How a response is written. Once the response is cancelled, the signal aborts and every promise rejects. */
export type ResponseWriter = ReturnType<Response['writer']>;
type Source = (writer: ResponseWriter) => Promise<FinishReason>;
type Store = (answer: string) => Promise<void> | undefined;

export interface Outcome {
  /** As much of the model's answer as reached the caller. */
  text: string;
  /** The part that the caller heard as speech, even if the client showed more. */
  heard: string;
  ending: 'whole' | 'interrupted' | 'failed';
}

export interface ResponseContext {
  /** Open while the caller is not speaking. */
  floor: Latch;
  /** The text may hold expressions such as `[laughs]`, which are performed and not shown. */
  isExpressive: boolean;
  phrases(): Phrases;
  nextId(): number;
  emit(event: ResponseEvent): void;
  fail(stage: Stage, error: unknown): void;
}

/** One response: a text stream that ends exactly once, and its speech if it is spoken. */
export class Response {
  /** Assigned when it first shows text or ends. A withdrawn response gets none. */
  id?: number;
  /** Whether the text has ended, so that only speech is left. */
  isWritten = false;
  readonly #cancelling = new AbortController();
  readonly #expressions = new ExpressionFilter();
  #speech?: Speech;
  #text = '';
  /** The model's part of the text, without any apology. */
  #answer = '';
  #heard?: string;
  #wasRead = false;
  #committed = false;
  #isWaiting = false;
  #modelFailed = false;
  #speechFailed = false;

  /**
   * A `tentative` response answers an utterance that the caller may yet continue. It shows nothing while the caller
   * is speaking, and emits no text or ending if it is cancelled before it has shown any.
   */
  constructor(
    private readonly context: ResponseContext,
    readonly tentative: boolean,
  ) {}

  get isAudible(): boolean {
    return this.#speech?.isAudible === true && !(this.#isWaiting && this.#speech.isCaughtUp);
  }

  /** Whether its speech has started (or its text, if it is not spoken), or its turn has been committed. */
  get hasBegun(): boolean {
    return this.#committed || (this.#speech?.hasStarted ?? this.id !== undefined);
  }

  /** A tentative response that has shown nothing, and can still be withdrawn. */
  get #isWithdrawable(): boolean {
    return this.tentative && this.id === undefined && !this.#committed;
  }

  get #activeSpeech(): Speech | undefined {
    return this.#speech?.over.isOpen ? undefined : this.#speech;
  }

  /** Resolves once playback is over. The text is stored before `responseEnded`, so a finished answer survives a crash. */
  async answer(source: Source, voice?: Voice, store?: Store): Promise<Outcome> {
    await this.#deliver(source, voice, store);
    const heard = this.#heard?.slice(0, this.#answer.length) ?? this.#answer;
    const ending = this.#cancelling.signal.aborted ? 'interrupted' : 'whole';
    return {
      text: this.#wasRead ? this.#answer : heard,
      heard,
      ending: this.#modelFailed ? 'failed' : ending,
    };
  }

  /** Stops the speech and lets the text go on. */
  silence(): void {
    this.#emitSilenced();
    this.#speech?.stop();
    this.#speech = undefined;
  }

  /** With `reading`, all the text so far counts as delivered, however little of it was heard. */
  cancel({ reading = false } = {}): void {
    const speech = this.#activeSpeech;
    if (speech) {
      this.#heard = speech.heardText();
      this.#wasRead = reading;
    }
    const isUnderWay = this.#speech?.hasStarted
      ? speech
      : this.id !== undefined && (!this.isWritten || speech);
    if (isUnderWay && !this.#cancelling.signal.aborted) this.context.emit({ kind: 'interrupted' });
    this.#cancelling.abort();
    this.#speech?.stop();
    if (this.#isWithdrawable) this.isWritten = true;
    this.#end('interrupted');
  }

  writer() {
    const { floor } = this.context;
    const { signal } = this.#cancelling;
    return {
      signal,
      speaks: this.#speech !== undefined,
      play: (audio: ModelAudio) => this.#speech?.play(audio),
      /** Text that is `voiced` is not synthesised: its audio comes through `play`. */
      write: async (text: string, voiced?: boolean) => {
        if (this.#isWithdrawable) await floor.wait(signal);
        signal.throwIfAborted();
        this.#answer += text;
        this.#say(text, voiced);
      },
      sayFiller: (words: string, inMs?: number) => this.#speech?.sayFiller(words, inMs),
      /** Says what has been written without waiting for its clause to end. */
      flush: () => this.#speech?.flush(),
      /** Resolves once the turn can no longer be merged into the caller's next words, so that it is safe to act on. */
      commit: async () => {
        if (this.tentative && !this.hasBegun) await floor.wait(signal);
        signal.throwIfAborted();
        this.#committed = true;
        this.#speech?.flush();
      },
      /** Keeps the response open while it waits. Speech from the caller during the wait is no interruption. */
      waitFor: async <Value>(until: Promise<Value>) => {
        this.#speech?.flush();
        this.#isWaiting = true;
        const value = await until;
        if (this.#speech?.isAudible) await floor.wait(signal);
        this.#isWaiting = false;
        return value;
      },
    };
  }

  async #deliver(source: Source, voice?: Voice, store?: Store): Promise<void> {
    if (this.#cancelling.signal.aborted) return;
    if (voice) {
      this.#speech = new Speech(voice, (error) => {
        this.#speechFailed = true;
        this.#emitSilenced();
        this.context.fail('tts', error);
      });
    }
    this.context.emit({ kind: 'writing', isOn: true });
    const reason = await this.#write(source);
    this.#finishText(reason);
    this.context.emit({ kind: 'writing', isOn: false });
    this.#speech?.end();
    if (this.#answer && !this.isWritten) await store?.(this.#answer);
    // The end waits for the first audio, so that a response that cannot be spoken can say so.
    await this.#speech?.ready.wait();
    this.#end(this.#speechFailed && reason !== 'error' ? this.#apologise('tts') : reason);
    await this.#speech?.over.wait();
  }

  async #write(source: Source): Promise<FinishReason> {
    try {
      return await source(this.writer());
    } catch (error) {
      if (this.#cancelling.signal.aborted) return 'interrupted';
      this.#modelFailed = true;
      this.context.fail('llm', error);
      return this.#apologise('llm');
    }
  }

  #emitSilenced(): void {
    if (this.id === undefined || !this.#activeSpeech) return;
    const rest = withoutExpressions(this.#answer.trimStart().slice(this.#activeSpeech.heardText().length));
    this.context.emit({ kind: 'silenced', response: this.id, rest });
  }

  #apologise(stage: keyof typeof APOLOGIES): FinishReason {
    this.#say((this.#text ? '\n\n' : '') + this.context.phrases()[APOLOGIES[stage]]);
    return 'error';
  }

  #say(chunk: string, voiced?: boolean): void {
    if (this.isWritten || !chunk) return;
    this.#show(this.context.isExpressive ? this.#expressions.push(chunk) : chunk);
    this.#speech?.write(chunk, voiced);
  }

  #show(chunk: string): void {
    if (this.isWritten || !chunk) return;
    this.#text += chunk;
    const response = (this.id ??= this.context.nextId());
    this.context.emit({ kind: 'responseText', response, chunk, isSpoken: this.#activeSpeech !== undefined });
  }

  #finishText(reason: FinishReason): void {
    this.#show(this.#expressions.flush());
    if (this.id !== undefined)
      this.context.emit({ kind: 'responseWritten', response: this.id, wasCut: reason === 'interrupted' });
  }

  #end(reason: FinishReason): void {
    if (this.isWritten) return;
    if (this.#speechFailed) this.#finishText(reason);
    this.isWritten = true;
    const response = (this.id ??= this.context.nextId());
    this.context.emit({ kind: 'responseEnded', response, text: this.#text, reason });
  }
}
