import type { Latch } from '../../common/latch.js';
import type { ControlLine } from '../features/call-control/call-control.js';
import type { Meeting } from '../features/meetings/meeting.js';
import type { ChatContext } from '../generation/chat-context.js';
import type { Announcement } from '../generation/generation-loop.js';
import type { Draft } from '../generation/memory/history-store.js';
import type { FinishReason } from '../output/events.js';
import { withoutExpressions } from '../output/markup.js';
import type { Outcome, Response } from '../output/response.js';
import type { SpeechOutput } from '../output/speech-output.js';
import type { Voice } from '../output/speech.js';
import type { TextToSpeech } from '../providers/types.js';
import type { TurnState } from './events.js';
import type { TurnQueue } from './turn-queue.js';

/** If the caller's audio has not connected by then, the greeting stays text. */
const GREETING_WAIT_MS = 30_000;

interface AnnouncerOptions {
  chatContext: ChatContext;
  speechOutput: SpeechOutput;
  queue: TurnQueue;
  outputConnected: Latch;
  /** Resolves once the caller's audio has connected, or has had time to since the session began. */
  whenConnected(): Promise<unknown>;
  meeting?: Meeting;
  newResponse(): Response;
  /** Calls `begin` at a moment when there is no turn and nobody speaks. */
  whenIdle(signal: AbortSignal, begin: () => void): Promise<void>;
  emitTurn(turn: TurnState, outcome?: Outcome): void;
  onEnded(response: Response, outcome: Outcome, isAside?: boolean): void;
  onReported(outcome: Outcome): void;
}

/** A response whose words are known before it starts. */
interface Line {
  response: Response;
  draft: Draft;
  excluded?: boolean;
  /** The caller's next words may still answer the reply before it. */
  isAside?: boolean;
}

/** Makes the responses that ask no model: reports of background work, the greeting, prompts, goodbyes and apologies. */
export class Announcer {
  /** Announcements whose text is out and whose speech waits for silence, each with the function that queues it. */
  readonly #waiting = new Map<Response, () => void>();

  constructor(private readonly options: AnnouncerOptions) {}

  get waiting(): Response[] {
    return [...this.#waiting.keys()];
  }

  /**
   * Sends a response outside any turn. Its text goes out at once, even beside another response. Its speech is
   * queued only once the conversation is idle, so it delays no answer.
   */
  readonly announce = ({ text, speak, excluded, isFinal }: Announcement): void => {
    const { options } = this;
    const line = this.#newLine(excluded);
    const { response } = line;
    const enqueue = () => {
      if (this.#waiting.delete(response)) options.queue.add({ response, run, holds: () => 'report' });
    };
    const run = async () => {
      const result = await this.#runTurn(line, () => outcome);
      if (isFinal && !excluded) options.onReported(result);
    };
    this.#waiting.set(response, enqueue);
    const voice = options.speechOutput.voice(speak, (signal) => options.whenIdle(signal, enqueue));
    const outcome = this.#answer(line, text, voice);
    outcome.then(enqueue, options.chatContext.scope.onCrash);
  };

  /**
   * The text goes out and is synthesised at once, and the speech waits for the caller's audio to connect. A caller who
   * takes a turn before that gets only the text.
   */
  greet(text: string, tts: TextToSpeech, onOutcome: (outcome: Outcome) => void): void {
    const { speechOutput, outputConnected, queue } = this.options;
    const line = this.#newLine();
    const { response } = line;
    const giveUpWaiting = () => {
      if (!outputConnected.isOpen) response.silence();
    };
    const voice = speechOutput.voice(undefined, async (signal) => {
      await outputConnected.within(GREETING_WAIT_MS);
      giveUpWaiting();
      await speechOutput.floor.wait(signal);
    });
    const run = async () =>
      onOutcome(await this.#runTurn(line, () => this.#answer(line, text, voice && { ...voice, tts })));
    queue.add({ response, run, onWaitedFor: giveUpWaiting });
  }

  /** Says a prompt or a goodbye. It is dropped if the caller takes a turn before it begins, unless it has outcomes. */
  say({ text, excluded, isGoodbye, hasOutcomes }: ControlLine): void {
    const { options } = this;
    const { queue, speechOutput } = options;
    const line = { ...this.#newLine(excluded), isAside: true };
    const { response } = line;
    const voice = speechOutput.voice(undefined, async (signal) => {
      await options.whenConnected();
      await speechOutput.floor.wait(signal);
    });
    const run = async () => {
      await this.#runTurn(line, () => this.#answer(line, text, voice));
    };
    const onWaitedFor = () => {
      if (!hasOutcomes && !response.hasBegun) response.cancel();
    };
    queue.add({ response, run, onWaitedFor, holds: () => (isGoodbye ? 'goodbye' : 'report') });
  }

  /** Asks the caller to repeat what was not recognised. The history does not get it. */
  apologise(): void {
    const { options } = this;
    const response = options.newResponse();
    const run = async () => {
      const state: TurnState = { origin: 'server', input: { text: '' } };
      const text = options.chatContext.language.phrases.not_heard;
      options.emitTurn(state);
      options.emitTurn(state, await response.answer(writing(text, 'error'), options.speechOutput.voice()));
    };
    options.queue.add({ response, run });
  }

  /** Cancels the speech of the announcements that wait. Their text counts as delivered. */
  cancelWaiting(): void {
    for (const [response, enqueue] of this.#waiting) {
      response.cancel({ reading: true });
      enqueue();
    }
  }

  #newLine(excluded?: boolean): Line {
    return { response: this.options.newResponse(), draft: this.options.chatContext.draft(), excluded };
  }

  #answer({ response, draft, excluded }: Line, text: string, voice?: Voice): Promise<Outcome> {
    const store = (answer: string) => (excluded ? undefined : draft.write('', answer));
    return response.answer(writing(text, 'stop'), voice, store);
  }

  /** Reports the line as a turn, and stores what reached the caller as Ava's words. */
  async #runTurn(
    { response, draft, excluded, isAside }: Line,
    deliver: () => Promise<Outcome>,
  ): Promise<Outcome> {
    const { options } = this;
    const at = new Date();
    const state: TurnState = { origin: 'server', input: { text: '', excluded } };
    options.emitTurn(state);
    const outcome = await deliver();
    options.emitTurn(state, outcome);
    options.onEnded(response, outcome, isAside);
    if (excluded) return outcome;
    options.meeting?.recordAnswer(withoutExpressions(outcome.text), at);
    options.chatContext.remember('', outcome.text, draft);
    return outcome;
  }
}

/** A response's source for a fixed text. It writes after the current task, in which a room's host gets `session-created`. */
function writing(text: string, reason: FinishReason): Parameters<Response['answer']>[0] {
  return async (writer) => {
    await Promise.resolve();
    await writer.write(text);
    return reason;
  };
}
