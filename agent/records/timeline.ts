import { clip } from '../../common/text.js';
import { MAX_EVENT_CHARS, WORD_FIELDS, type CallEvent } from '../../protocol/calls.js';
import type { Stage } from '../../protocol/metrics.js';
import { withoutExpressions } from '../output/markup.js';
import type { ProviderObserver } from '../providers/instrumentation.js';
import { timingFields, type SessionEvent, type Timing, type TurnState } from '../session/events.js';
import type { Action } from '../tools/ledger.js';
import type { RefusedCall } from '../tools/tool-runtime.js';
import type { CallObserver } from './call-observer.js';

/** Several hours of a busy call. */
export const MAX_EVENTS = 5000;
/** Of all its events' words together. */
const MAX_CHARS = 4_000_000;
const LIMIT_REACHED = 'The record has reached its limit, so later events are missing.';
const MAX_MESSAGE_CHARS = 2000;
const MAX_NAME_CHARS = 128;
/** How long an utterance waits for a turn that would take it in, before it is stored by itself. */
const UTTERANCE_MS = 200;
/** More utterances than a meeting's gate makes into one turn. */
const MAX_OPEN_LINES = 10;
/** A picture or another file, as a tool's arguments or result may hold one. */
const ENCODED = /data:[\w/+.-]{1,100};base64,[\w+/\\=-]+|(?<![a-z\d+/\\])[a-z\d+/\\]{1000,}={0,2}/gi;

const OUTCOMES = {
  dispatched: 'running',
  dispatched_unconfirmed: 'unconfirmed',
  confirmed: 'confirmed',
  failed: 'failed',
} as const;

type EventOf<Type> = Extract<CallEvent, { type: Type }>;
type Words = Partial<Record<(typeof WORD_FIELDS)[number], string>>;

/** Something said that may yet become a turn. */
interface Line {
  text: string;
  speaker?: string;
  at: string;
  isTyped?: boolean;
  /** Set once it is stored. A turn that takes it in replaces that event. */
  seq?: number;
  /** It is stored as this turn, which was withdrawn. The turn ends so if no other takes its place. */
  withdrawn?: EventOf<'turn'>;
}

interface TimelineOptions {
  keepsWords: boolean;
  /** Only a meeting keeps what was said outside turns. */
  isMeeting: boolean;
  /** Whether `onUserTurn` is set. It may redact, so the record then holds none of the caller's words but its results. */
  rewritesTurns: boolean;
  /** Given each event when it begins, and again whenever it changes. */
  put(event: CallEvent): void;
}

const now = () => new Date().toISOString();
const oneLine = (text: string) => text.replace(/\s+/g, ' ').trim();
const withoutFiles = (text: string) => text.replace(ENCODED, '(encoded data)');

/** Turns a session's events into those of its record. It does no I/O. */
export class Timeline implements CallObserver {
  /** Turns run one at a time. */
  #turn?: { state: TurnState; event: EventOf<'turn'> };
  readonly #actions = new WeakMap<Readonly<Action>, { seq: number; at: string; durationMs?: number }>();
  /** Oldest first. */
  #lines: Line[] = [];
  #storingLines?: NodeJS.Timeout;
  readonly #lastErrors = new Map<Stage, string>();
  /** The characters of each stored event, by `seq`. */
  readonly #sizes: number[] = [];
  #chars = 0;
  #count = 0;
  #limit = Infinity;
  #isClosed = false;

  constructor(private readonly options: TimelineOptions) {}

  onEvent(event: SessionEvent): void {
    switch (event.kind) {
      case 'turnChanged':
        return this.#onTurn(event.turn);
      case 'turnTimed':
        return this.#turn && this.#put({ ...this.#turn.event, ...figuresOf(event.timing) });
      case 'callerFinished':
        return this.#addLine({ text: event.text, speaker: event.speaker?.name });
      case 'actionChanged':
        return this.#onAction(event.action);
      case 'toolCallRefused':
        return this.#onRefusal(event);
      case 'tools':
        // The model's provider ran these itself, and gives neither arguments nor results.
        for (const name of event.event.kind === 'builtInUsed' ? event.event.tools : [])
          this.#put({ type: 'tool_call', ...this.#next(), name, executor: 'server', outcome: 'confirmed' });
        return;
      case 'failure':
        // A provider's own failure is in the timeline already, with its name.
        if (this.#lastErrors.get(event.stage) !== event.message) this.#error(event.stage, event.message);
        this.#lastErrors.delete(event.stage);
    }
  }

  readonly onRequest: ProviderObserver =
    ({ stage, provider }) =>
    (event) => {
      if (event.kind !== 'end' || !event.error) return;
      this.#lastErrors.set(stage, event.error.message);
      this.#error(stage, event.error.message, provider);
    };

  /** A line of a room's chat. */
  onUtterance(text: string, speaker?: string): void {
    this.#addLine({ text, speaker, isTyped: true });
  }

  #addLine(line: Omit<Line, 'at'>): void {
    if (!this.options.isMeeting || this.#isClosed) return;
    this.#lines.push({ ...line, at: now() });
    this.#storingLines ??= setTimeout(() => {
      this.#storingLines = undefined;
      this.#settle(this.#lines.splice(0, this.#lines.length - MAX_OPEN_LINES));
      this.#store(this.#lines);
    }, UTTERANCE_MS);
  }

  close(): void {
    clearTimeout(this.#storingLines);
    this.#settle(this.#lines.splice(0));
    // A turn that crashed has no outcome.
    if (this.#turn)
      this.#endTurn(this.#turn.state, { ...this.#turn.event, ending: 'failed', ended_at: now() });
    this.#isClosed = true;
  }

  #onTurn(state: TurnState): void {
    const { input, outcome, timing } = state;
    // One that is withdrawn before it starts is never stored.
    if (!outcome) return input.isWithdrawn ? undefined : this.#startTurn(state);
    if (this.#turn?.state !== state) return;
    const ended = { ...this.#turn.event, ending: outcome.ending, ended_at: now() };
    this.#turn = undefined;
    if (input.isWithdrawn) {
      const { user: text = '', speaker, at, seq } = ended;
      this.#lines.unshift({ text, speaker, at, seq, withdrawn: ended });
      return;
    }
    const figures = timing && state.origin !== 'server' ? figuresOf(timing) : {};
    // The answer to a typed turn may have been read, and so may one that never began to play.
    const reached = state.origin === 'text' ? outcome.text : outcome.heard || outcome.text;
    const assistant = withoutExpressions(reached).trim();
    this.#endTurn(state, { ...ended, ...figures, assistant });
  }

  /** A turn may have become excluded since its start. */
  #endTurn({ input: { excluded } }: TurnState, event: EventOf<'turn'>): void {
    this.#put(excluded ? { ...event, excluded } : event, excluded);
  }

  #startTurn(state: TurnState): void {
    const { origin, input } = state;
    const line = origin === 'server' ? undefined : this.#takeLines(state);
    const event: EventOf<'turn'> = {
      type: 'turn',
      seq: line?.seq ?? this.#count++,
      at: line?.at ?? now(),
      // A meeting's gate passes a chat line on as if it had been spoken.
      origin: line?.isTyped ? 'text' : origin,
      ...(input.excluded ? { excluded: true } : { speaker: line?.speaker, user: line?.text ?? input.text }),
    };
    this.#turn = { state, event };
    this.#put(event);
  }

  /**
   * Removes the lines that a turn answers, and returns what it stands for: the last of them, joined with those just
   * before it by the same speaker. A stored event cannot be taken back, so any others keep their own.
   */
  #takeLines({ origin, input }: TurnState): Line | undefined {
    const { isMeeting, rewritesTurns } = this.options;
    const asked = oneLine(input.text);
    let at = isMeeting ? this.#lines.findLastIndex(({ text }) => asked.endsWith(oneLine(text))) : -1;
    const isVerbatim = at >= 0;
    if (!isVerbatim && origin === 'speech' && (!isMeeting || rewritesTurns)) at = this.#lines.length - 1;
    const earlier = this.#lines.splice(0, at + 1);
    let line = earlier.pop();
    for (let before = earlier.at(-1); line && before; before = earlier.at(-1)) {
      const isPart = isVerbatim ? asked.includes(oneLine(before.text)) : before.withdrawn !== undefined;
      if (line.seq !== undefined || before.speaker !== line.speaker || !isPart) break;
      line = { ...before, text: `${before.text} ${line.text}` };
      earlier.pop();
    }
    this.#settle(earlier);
    if (!line || (isVerbatim && !rewritesTurns)) return line;
    const label = `${line.speaker ?? ''}: `;
    const isLabelled = isMeeting && input.text.startsWith(label) && !input.text.includes('\n');
    return { ...line, text: isLabelled ? input.text.slice(label.length) : input.text };
  }

  #store(lines: Line[]): void {
    if (this.options.rewritesTurns) return;
    for (const line of lines.filter(({ seq }) => seq === undefined)) {
      line.seq = this.#count++;
      this.#put({ type: 'utterance', seq: line.seq, at: line.at, speaker: line.speaker, user: line.text });
    }
  }

  /** These lines can no longer become a turn. */
  #settle(lines: Line[]): void {
    this.#store(lines);
    for (const { withdrawn } of lines) if (withdrawn) this.#put(withdrawn);
  }

  #onAction(action: Readonly<Action>): void {
    // It is in the record of the call that made it.
    if (action.isInherited) return;
    const run: { seq: number; at: string; durationMs?: number } = this.#actions.get(action) ?? this.#next();
    this.#actions.set(action, run);
    if (action.state !== 'dispatched') run.durationMs ??= Math.max(0, Date.now() - Date.parse(run.at));
    const event = {
      type: 'tool_call',
      seq: run.seq,
      at: run.at,
      name: action.call.name,
      executor: action.executor,
      arguments: withoutFiles(action.call.arguments),
      result: withoutFiles(action.output),
      outcome: OUTCOMES[action.state],
      duration_ms: run.durationMs,
    } as const;
    this.#put(event, action.isPrivate);
  }

  #onRefusal({ call, answer, isPrivate }: RefusedCall): void {
    const figures = { name: clip(call.name, MAX_NAME_CHARS), executor: 'server', outcome: 'failed' } as const;
    const words = { arguments: withoutFiles(call.arguments), result: answer };
    this.#put({ type: 'tool_call', ...this.#next(), ...figures, ...words }, isPrivate);
  }

  #error(stage: Stage, message: string, provider?: string): void {
    this.#put({ type: 'error', ...this.#next(), stage, provider, message: clip(message, MAX_MESSAGE_CHARS) });
  }

  #next(): { seq: number; at: string } {
    return { seq: this.#count++, at: now() };
  }

  /** Every event leaves through here. Past the limit, only those that are stored already are still changed. */
  #put(given: CallEvent, isPrivate = false): void {
    const { seq } = given;
    if (this.#isClosed || seq >= this.#limit) return;
    if (seq >= this.#sizes.length && (seq >= MAX_EVENTS - 1 || this.#chars > MAX_CHARS)) {
      this.#limit = seq;
      return this.options.put({ type: 'error', seq, at: now(), message: LIMIT_REACHED });
    }
    const event: CallEvent & Words = { ...given };
    let size = 0;
    for (const field of WORD_FIELDS) {
      const text = this.options.keepsWords && !isPrivate && event[field];
      if (field in event) event[field] = text ? clip(text, MAX_EVENT_CHARS) : undefined;
      size += event[field]?.length ?? 0;
    }
    this.#chars += size - (this.#sizes[seq] ?? 0);
    this.#sizes[seq] = size;
    this.options.put(event);
  }
}

function figuresOf(timing: Timing): Pick<EventOf<'turn'>, 'latency_ms' | 'timing'> {
  return {
    latency_ms: timing.firstAudioMs ?? timing.firstTokenMs,
    timing: timingFields(timing),
  };
}
