import type { CallControlConfig } from '../../../protocol/call-control.js';
import type { HangUpReason } from '../../../protocol/end-reasons.js';
import type { Variables } from '../../../protocol/end-user.js';
import type { ChatContext } from '../../generation/chat-context.js';
import type { GenerationLoop } from '../../generation/generation-loop.js';
import { ActionTagFilter } from '../../output/action-tags.js';
import { CallTimer, type TimerEffect } from './call-timer.js';
import { fillSpoken } from './template.js';

const STEP_MS = 100;
const GOODBYES = { agent_hangup: 'goodbye', idle: 'idle_goodbye', max_duration: 'time_up' } as const;

/** A prompt or a goodbye, after any outcomes that were waiting for a response. */
export interface ControlLine {
  text: string;
  excluded?: boolean;
  isGoodbye: boolean;
  hasOutcomes: boolean;
}

/** What call control sees of a conversation, and does to it. */
interface CallControlOptions {
  config: CallControlConfig;
  variables?: Variables;
  chatContext: ChatContext;
  generationLoop: GenerationLoop;
  /** Set in a room where one agent may replace another. */
  elapsedMs?: () => number;
  /** A response is being written or spoken, or waits to be. */
  isResponding(): boolean;
  mayCallerBeSpeaking(): boolean;
  isSilenceExpected(): boolean;
  say(line: ControlLine): void;
  stopListening(): void;
  cutReplies(sparesReports: boolean): void;
  end(reason: HangUpReason): void;
}

/** A persona's greeting, idle prompts and hang-ups in one call. It runs a `CallTimer`, and words what Ava says. */
export class CallControl {
  readonly #timer: CallTimer;
  readonly #interval?: NodeJS.Timeout;

  constructor(private readonly options: CallControlOptions) {
    const { config } = options;
    const elapsedMs = config.max_duration_seconds ? options.elapsedMs?.() : 0;
    this.#timer = new CallTimer(config, performance.now(), elapsedMs);
    if (config.idle || config.max_duration_seconds || config.end_call)
      this.#interval = setInterval(() => this.#step(), STEP_MS);
  }

  /** Empty if there is none. */
  get greeting(): string {
    return this.#fill(this.options.config.greeting);
  }

  onCallerWords(): void {
    this.#timer.onCallerWords(performance.now());
  }

  /** The caller is trying to take a turn, so the call goes on as if they had. */
  keepCall(): void {
    this.onCallerWords();
    this.options.generationLoop.cancelEndCall();
  }

  close(): void {
    clearInterval(this.#interval);
  }

  #step(): void {
    const { options } = this;
    const { generationLoop } = options;
    try {
      const effects = this.#timer.step(performance.now(), {
        isAgentBusy: options.isResponding() || generationLoop.isWorking,
        mayCallerBeSpeaking: options.mayCallerBeSpeaking(),
        isSilenceExpected: options.isSilenceExpected(),
        hasQuestions: generationLoop.turnsWithQuestions.length > 0,
        hasUntold: generationLoop.hasUntold,
        endCall: generationLoop.endCall,
      });
      for (const effect of effects) this.#apply(effect);
    } catch (error) {
      options.chatContext.scope.onCrash(error);
    }
  }

  #apply(effect: TimerEffect): void {
    const { options } = this;
    const { generationLoop, chatContext, config } = options;
    switch (effect.kind) {
      case 'prompt':
        return this.#say(this.#fill(config.idle?.say) || chatContext.language.phrases.still_there, false);
      case 'farewell': {
        const { endCall } = generationLoop;
        if (endCall) endCall.isGoodbyeSaid = true;
        return this.#say(effect.goodbye ? chatContext.language.phrases[GOODBYES[effect.goodbye]] : '', true);
      }
      case 'dropQuestions':
        return generationLoop.turnsWithQuestions.forEach((turn) => turn.finishEarly());
      case 'abandonActions':
        return generationLoop.abandonActions();
      case 'stopListening':
        return options.stopListening();
      case 'cutReplies':
        return options.cutReplies(effect.sparesReports);
      case 'end':
        this.close();
        return options.end(effect.reason);
    }
  }

  /** Outcomes that were waiting for a response come first. */
  #say(words: string, isGoodbye: boolean): void {
    const { options } = this;
    const { text, isPrivate: excluded } = options.generationLoop.takeUntold();
    options.generationLoop.toolRuntime.pluginConsent?.onOtherQuestion();
    options.say({ text: `${text} ${words}`.trim(), excluded, isGoodbye, hasOutcomes: text !== '' });
  }

  /** As in the model's replies, only the action tags that the client has declared are kept. */
  #fill(template?: string): string {
    const { chatContext, variables } = this.options;
    const tags = new ActionTagFilter(chatContext.clientContext.actionTags);
    return (tags.push(fillSpoken(template, variables)) + tags.flush()).trim();
  }
}
