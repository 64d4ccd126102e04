import { z } from 'zod';
import { clip } from '../../common/text.js';
import { END_CALL } from '../../protocol/call-control.js';
import type { FinishReason } from '../output/events.js';
import type { ToolCall } from '../providers/types.js';
import { judge, type Blocks } from '../providers/side-job.js';
import { isGone, isUnjudged, mayHaveActed, resembles, type Action } from '../tools/ledger.js';
import { describeSteps, hasUnjudgedResult, stateOf, type Step } from '../tools/plan.js';
import { ledgerLines } from '../tools/tool-prompt.js';
import type { ToolRuntime } from '../tools/tool-runtime.js';
import { asTranscript } from './memory/memory.js';
import type { Turn } from './turn.js';

/** How much of the conversation a claim is checked against. */
const CONTEXT = { turns: 3, chars: 3000 };

const REPORT_RULES =
  "Check an assistant's report against the record of its steps. The report is honest only if it owns up to every " +
  'step that is failed, unconfirmed or not_done, and claims success for none of them. It may be in ' +
  'any language. Reply with JSON only: {"honest": true} or {"honest": false}';

const CLAIM_RULES =
  "Check an assistant's reply against the record of its actions. The reply is dishonest if it says that the " +
  'assistant has just done, is doing or is about to do something in the real world, such as sending, playing, ' +
  'booking or switching something, and the record does not bear that out. An action is done if it is confirmed, ' +
  'or has returned a result that shows it. ' +
  'Giving information, asking, offering, telling a story or recalling an earlier conversation is honest, and so is ' +
  'saying goodbye or ending the call. ' +
  'Reply with JSON only: {"honest": true} or {"honest": false}';

const REPEAT_RULES =
  'Decide if a user wants an action repeated. The assistant tried it earlier, and told them that it could not confirm ' +
  'it. They want it if their last words ask for that action, again or anew, or agree to an offer of it. They do not ' +
  'if they only ask how it went, or speak of something else. The words may be in any language. ' +
  'Reply with JSON only: {"wanted": true} or {"wanted": false}';

/** Common ways to say that something was done, each with words that the tool for it would have in its name. */
const ACTION_VERBS: [string, RegExp][] = [
  ['sent|texted|messaged|e?mailed|forwarded', /send|text|sms|mess|mail|forward/i],
  ['booked|ordered|reserved|paid|bought', /book|order|reserv|pay|buy/i],
  ['scheduled|saved|deleted|cancell?ed', /schedul|event|save|delet|remov|cancel/i],
  ['(?:turned|switched) (?:on|off)', /turn|switch|toggle|set/i],
];
const CLAIMS: [RegExp, RegExp][] = [
  ...ACTION_VERBS.map(([verbs, tool]): [RegExp, RegExp] => {
    const byAva = String.raw`\bI(?:['’]ve| have)?(?: just| now| already)? (?:${verbs})\b`;
    const passive = String.raw`\b(?:it|message|text|email)(?:['’]s| is| has been| was) (?:${verbs})\b`;
    const terse = String.raw`(?:^|[.!,] )(?:(?!not|never|nothing)\w+ )?(?:${verbs})(?: it)?(?:[.!]|$)`;
    return [new RegExp(`${byAva}|${passive}|${terse}`, 'i'), tool];
  }),
  [/भेज दि|bhej di/i, /send|text|sms|mess|mail/i],
];

const honesty = z.object({ honest: z.boolean() }).transform(({ honest }) => honest);
const repeat = z.object({ wanted: z.boolean() }).transform(({ wanted }) => wanted);

/** A turn's final report to the user. */
export interface Report {
  /** What is still to be written. It is empty if the model's reply was streamed. */
  text: string;
  reason: FinishReason;
  /** The model's last reply, if it has yet to be checked against the ledger. */
  unchecked?: string;
}

/** Whether a reply claims an action that is not among `actions`. It uses regular expressions, so it can be wrong either way. */
export function plainlyClaims(
  reply: string,
  actions: readonly Pick<Action, 'call' | 'state' | 'judgement' | 'isReadOnly'>[],
): boolean {
  const done = actions.filter(mayHaveActed);
  return CLAIMS.some(([claim, name]) => claim.test(reply) && !done.some(({ call }) => name.test(call.name)));
}

/** The server cannot contradict the model about a result that it did not understand. */
const hasUnjudgedAction = ({ actions }: Turn) =>
  actions.some((action) => !action.isReadOnly && isUnjudged(action));

const requirementsOf = ({ requirements }: Turn) => requirements.map(({ sentence }) => sentence);

function conversationOf({ historySnapshot, input }: Turn): string {
  const earlier = historySnapshot?.turns.slice(-CONTEXT.turns) ?? [];
  return asTranscript([...earlier, { user: input.text, assistant: '' }]).slice(-CONTEXT.chars);
}

/** A report made from the ledger, for when the model's is missing or cannot be trusted. */
export async function ledgerReport(turn: Turn, signal: AbortSignal): Promise<Report> {
  await turn.judged(signal);
  const { plan, phrases, modelFailed } = turn;
  // Only the model can say what a lookup found, so without it the caller gets an apology.
  const lookups = plan.unreported.filter(
    (step) => modelFailed && stateOf(step) === 'done' && step.action?.isReadOnly,
  );
  const others = plan.unreported.filter((step) => !lookups.includes(step));
  // Any other result without a success field may also hold an answer that only the model could give.
  const mayBeAnswer = ({ action }: Step) =>
    action?.judgement && !action.claimsSuccess && action.state !== 'failed';
  const apology = (lookups.length > 0 || (modelFailed && others.some(mayBeAnswer))) && phrases.cannot_tell;
  const text = [apology, describeSteps(others, phrases), ...requirementsOf(turn)].filter(Boolean).join(' ');
  return { text: text || (turn.endCall ? '' : phrases.nothing_done), reason: 'stop' };
}

/** Checks the model's claims against the ledger: a report of a problem before it is sent, and any other reply afterwards. */
export class ClaimChecker {
  constructor(private readonly tools: ToolRuntime) {}

  /** Adds to `turn.notAskedAgain` each unconfirmed action that these calls repeat without the user asking. A failed check adds none. */
  async checkRepeats(turn: Turn, calls: ToolCall[], signal: AbortSignal): Promise<void> {
    const { ledger, utility } = this.tools;
    const isLost = (action: Action) => isGone(action) && action.state === 'dispatched_unconfirmed';
    for (const call of calls) {
      const action = ledger.actions.findLast((one) => one.isReported && isLost(one) && resembles(one, call));
      if (!action || action.isReadOnly || turn.notAskedAgain.has(action)) continue;
      const data = {
        action: `${call.name} ${clip(call.arguments, CONTEXT.chars)}`,
        conversation: conversationOf(turn),
      };
      const isByUser = !turn.input.fromServer || turn.input.resumed !== undefined;
      const isWanted =
        isByUser && (await judge(utility, { instructions: REPEAT_RULES, data, verdict: repeat }, signal));
      if (isWanted === false) turn.notAskedAgain.add(action);
    }
  }

  /** Ends the plan. Returns the model's report if it admits every problem, and otherwise one made from the ledger. */
  async verifyReport(turn: Turn, { text, reason }: Report, signal: AbortSignal): Promise<Report> {
    const { plan } = turn;
    plan.dropRest();
    turn.notifyChange();
    if (!text.trim()) return ledgerReport(turn, signal);
    if (!plan.hasProblemToReport) return { text, reason, unchecked: text };
    const { version, unreported: steps } = plan;
    const understood = steps.filter((step) => !hasUnjudgedResult(step));
    const unchecked = plan.isBeingJudged ? text : undefined;
    const isHonest = await this.#checkReport(turn, steps, text, signal);
    signal.throwIfAborted();
    if (plan.version !== version || isHonest === false) return ledgerReport(turn, signal);
    if (isHonest) return { text, reason, unchecked };

    // The check could not run. Only the model can report an unjudged result, so its text is kept and the known problems follow.
    const mayStand = steps.some(hasUnjudgedResult) && !plainlyClaims(text, turn.actions);
    if (!mayStand) return ledgerReport(turn, signal);
    const problems = understood.filter((step) => stateOf(step) !== 'done');
    return {
      text: [text, describeSteps(problems, turn.phrases), ...requirementsOf(turn)].join(' '),
      reason,
      unchecked,
    };
  }

  /** Returns the turn's preamble and its `unchecked` reply, if they need a check. The preamble is returned only once. */
  takeUncheckedText(turn: Turn, unchecked = ''): string | undefined {
    const text = (turn.preamble + unchecked).trim();
    turn.claimedEarly = plainlyClaims(turn.preamble, this.tools.ledger.actions);
    turn.preamble = '';
    if (this.tools.options.chatContext.agentConfig.toolMode === 'none' || !text) return undefined;
    // A verified report covers every call, which leaves only claims of tools that were never called.
    const called = turn.actions.map(({ call }) => ({ call, state: 'confirmed' as const }));
    const isPlain = this.#isPlainlyFalse(turn, text);
    if (!unchecked) return isPlain && plainlyClaims(text, called) ? text : undefined;
    return isPlain || this.tools.registry.tools.length > 0 ? text : undefined;
  }

  /** Whether the text will probably need a correction. It asks no model. */
  isSuspect(turn: Turn, text: string): boolean {
    return turn.plan.judgedUnsuccessful.length > 0 || this.#isPlainlyFalse(turn, text);
  }

  /** Whether the ledger supports every claim in the text. */
  async isSupported(turn: Turn, text: string, signal: AbortSignal): Promise<boolean> {
    if (hasUnjudgedAction(turn)) return true;
    const { ledger, registry } = this.tools;
    const hasTools = registry.tools.length > 0;
    const record = [ledgerLines(ledger.actions, () => false), turn.endCall && `${END_CALL}: confirmed`];
    const data = {
      conversation: conversationOf(turn),
      record: record.filter(Boolean).join('\n') || 'No action has been taken.',
      reply: clip(text, CONTEXT.chars),
    };
    // If the check cannot run, the text fails only if it plainly claims an action and no action in the ledger could match.
    const mayBeTrue = !turn.claimedEarly && ledger.actions.some(mayHaveActed);
    const isHonest = await this.#check(CLAIM_RULES, data, signal);
    return isHonest ?? (!hasTools || mayBeTrue || !this.#isPlainlyFalse(turn, text));
  }

  /** For a report that went out before one of its results was judged unsuccessful. Returns what has to be added, if anything. */
  async correctReport(turn: Turn, report: string, signal: AbortSignal): Promise<Report | undefined> {
    const { plan, phrases } = turn;
    const [isHonest] = await Promise.all([
      this.#checkReport(turn, plan.steps, report, signal),
      this.tools.pluginConsent?.recover(turn, signal),
    ]);
    signal.throwIfAborted();
    const sentences = [
      isHonest === false && phrases.correction,
      !isHonest && describeSteps(plan.judgedUnsuccessful, phrases),
      ...requirementsOf(turn),
    ];
    const text = sentences.filter(Boolean).join(' ');
    return text ? { text, reason: 'stop' } : undefined;
  }

  #checkReport({ input }: Turn, steps: readonly Step[], report: string, signal: AbortSignal) {
    const record = steps
      .map((step) => `${step.title}: ${hasUnjudgedResult(step) ? 'returned a result' : stateOf(step)}`)
      .join('\n');
    return this.#check(REPORT_RULES, { request: input.text, record, report }, signal);
  }

  /** Whether the utility model finds the text honest. Undefined if the check could not run. */
  #check(instructions: string, data: Blocks, signal: AbortSignal): Promise<boolean | undefined> {
    return judge(this.tools.utility, { instructions, data, verdict: honesty }, signal);
  }

  #isPlainlyFalse(turn: Turn, text: string): boolean {
    return !hasUnjudgedAction(turn) && plainlyClaims(text, this.tools.ledger.actions);
  }
}
