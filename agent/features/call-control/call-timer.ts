import { DEFAULT_IDLE_TIMES, type CallControlConfig } from '../../../protocol/call-control.js';
import type { HangUpReason } from '../../../protocol/end-reasons.js';

/** The server's playback clock runs ahead of the caller's ear by the network and the client's buffer. */
export const PLAYBACK_BUFFER_MS = 600;

/** What is given up at each time after the call's limit, so that nothing can hold off its end. */
const OVERTIME = [
  { afterMs: 0, effect: { kind: 'stopListening' } },
  { afterMs: 5000, effect: { kind: 'cutReplies', sparesReports: true } },
  { afterMs: 30_000, effect: { kind: 'abandonActions' } },
  { afterMs: 45_000, effect: { kind: 'abandonActions' } },
  { afterMs: 45_000, effect: { kind: 'cutReplies', sparesReports: false } },
  { afterMs: 60_000, effect: { kind: 'end', reason: 'max_duration' } },
] as const;

/** The conversation at one moment. */
export interface Activity {
  /** Ava is speaking, thinking, or waiting for a tool. */
  isAgentBusy: boolean;
  /** There is a sound that may turn out to be words. */
  mayCallerBeSpeaking: boolean;
  /** Silence is no sign that anyone has gone, as in a meeting. */
  isSilenceExpected: boolean;
  /** A plan waits for the caller's answer. */
  hasQuestions: boolean;
  /** An outcome waits for the next response. */
  hasUntold: boolean;
  /** Set while the caller's latest turn is one that called `end_call`. */
  endCall?: { isGoodbyeSaid: boolean };
}

export type TimerEffect =
  | { kind: 'prompt' }
  /** Tell the untold outcomes, and then say the goodbye for this reason, if there is one. */
  | { kind: 'farewell'; goodbye?: HangUpReason }
  | { kind: 'dropQuestions' | 'stopListening' | 'abandonActions' }
  | { kind: 'cutReplies'; sparesReports: boolean }
  | { kind: 'end'; reason: HangUpReason };

/** Decides when a silent caller is prompted and when a call ends. It takes the time, returns effects, and does no I/O. */
export class CallTimer {
  readonly #limitAt: number;
  /** How many steps of `OVERTIME` have been taken. */
  #overtimeSteps = 0;
  #agentBusyAt: number;
  /** When the caller last spoke, or was last not expected to. */
  #callerAt: number;
  #prompts = 0;
  #ending?: 'idle' | 'max_duration';
  #isGoodbyeSaid = false;

  /** `elapsedMs` of the call came before this agent. One that starts past the limit still has time for the goodbye. */
  constructor(
    private readonly config: CallControlConfig,
    now: number,
    elapsedMs = 0,
  ) {
    this.#limitAt = now + Math.max(0, (config.max_duration_seconds ?? Infinity) * 1000 - elapsedMs);
    this.#agentBusyAt = this.#callerAt = now;
  }

  /** The caller has spoken or typed words. */
  onCallerWords(now: number): void {
    this.#callerAt = now;
    this.#prompts = 0;
    if (this.#ending !== 'idle') return;
    this.#ending = undefined;
    this.#isGoodbyeSaid = false;
  }

  step(now: number, activity: Activity): TimerEffect[] {
    if (activity.isAgentBusy) this.#agentBusyAt = now;
    if (activity.isSilenceExpected) this.onCallerWords(now);
    const due = OVERTIME.slice(this.#overtimeSteps).filter(({ afterMs }) => now >= this.#limitAt + afterMs);
    if (due.length > 0) {
      this.#ending = 'max_duration';
      this.#overtimeSteps += due.length;
      return due.map(({ effect }) => effect);
    }
    if (activity.isAgentBusy || activity.mayCallerBeSpeaking) return [];

    const { idle } = this.config;
    const silentMs = now - Math.max(this.#agentBusyAt, this.#callerAt);
    if (idle && !this.#ending && !activity.endCall && silentMs >= idle.after_seconds * 1000) {
      if (this.#prompts++ < (idle.times ?? DEFAULT_IDLE_TIMES)) return this.#speak(now, { kind: 'prompt' });
      this.#ending = 'idle';
    }
    const reason = activity.endCall ? 'agent_hangup' : this.#ending;
    return reason ? this.#windUp(now, reason, activity) : [];
  }

  /** The next step towards the end, at a moment when nobody speaks and no tool runs. */
  #windUp(now: number, reason: HangUpReason, { hasQuestions, hasUntold, endCall }: Activity): TimerEffect[] {
    if (hasQuestions) return [{ kind: 'dropQuestions' }];
    const isGoodbyeSaid = endCall?.isGoodbyeSaid ?? this.#isGoodbyeSaid;
    if (isGoodbyeSaid && !hasUntold)
      return now - this.#agentBusyAt >= PLAYBACK_BUFFER_MS ? [{ kind: 'end', reason }] : [];
    if (!endCall) this.#isGoodbyeSaid = true;
    return this.#speak(now, { kind: 'farewell', goodbye: isGoodbyeSaid ? undefined : reason });
  }

  /** A response that is only text may be over before the next step. */
  #speak(now: number, effect: TimerEffect): TimerEffect[] {
    this.#agentBusyAt = now;
    return [effect];
  }
}
