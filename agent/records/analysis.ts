import { z } from 'zod';
import { TimedOut } from '../../common/abort.js';
import { clip } from '../../common/text.js';
import { flag } from '../../protocol/ava/values.js';
import type { CallAnalysis, CallEndReason, CallEvent } from '../../protocol/calls.js';
import { asData, sideJob } from '../providers/side-job.js';
import { ProviderError, type ChatModel } from '../providers/types.js';
import type { SchemaObject } from '../tools/tool-schema.js';
import { checkFields } from './analysis-fields.js';

const INSTRUCTIONS =
  'Analyse a finished call between a caller and an assistant. Reply with one JSON object only. "summary" is two or ' +
  'three sentences on what the caller wanted and what came of it. "success" is true only if the call achieved ' +
  "what the assistant's instructions are for. An action took place only if a Tool line shows it, whatever the " +
  'assistant said.';
const FIELDS =
  ' "fields" is an object that fits the JSON Schema in fields_schema. Take each value from the transcript. Where ' +
  'the call does not give one, write null, even if the schema requires it: never guess. Work out a date such as ' +
  '"next Tuesday" from call_started.';
const RETRY = ' Your last reply had the faults that are listed in faults. Correct them.';

const EXAMPLE = {
  data: {
    instructions_of_the_assistant: 'You take orders for a bakery.',
    transcript:
      'Caller: Two rye loaves, please.\nTool place_order {"loaves":2}: failed. Sold out.\n' +
      'Assistant: Sorry, the rye is sold out.',
  },
  schema: { type: 'object', properties: { loaves: { type: 'integer' }, pickup_day: { type: 'string' } } },
  reply: {
    summary: 'The caller asked for two rye loaves. They were sold out, so no order was placed.',
    success: false,
  },
  fields: { loaves: 2, pickup_day: null },
};

/** About an hour of talk, and what fits a small model's context if the first request fails. */
const TRANSCRIPT_CHARS = { whole: 48_000, short: 6000 };
const PROMPT_CHARS = { whole: 8000, short: 2000 };
const MESSAGE_CHARS = 1500;
const TOOL_CHARS = 500;
const SUMMARY_CHARS = 4000;
const MAX_TOKENS = { verdict: 300, fields: 1200 };
const TIMEOUT_MS = 60_000;

export interface AnalysisRequest {
  /** The persona's, with its variables filled in. */
  prompt?: string;
  schema?: SchemaObject;
  /** In the order of the timeline. */
  events: CallEvent[];
  endReason: CallEndReason;
  /** The local date and time of the call's start, in words. */
  started?: string;
}

/** What one reply gave. `faults` are the model's, and a retry may mend them. */
interface Reading extends Omit<CallAnalysis, 'error'> {
  faults: string[];
  /** What the schema wants and the call did not give. */
  gap?: string;
}

const verdict = z.object({
  summary: z.string().trim().min(1).optional().catch(undefined),
  success: flag.optional().catch(undefined),
  fields: z.record(z.string(), z.unknown()).nullish().catch(undefined),
});

/** Asks the model, and once more if that fails or its reply has faults. Rejects only on an error that is not the model's. */
export async function analyse(
  model: ChatModel,
  { prompt = '', schema, events, endReason, started }: AnalysisRequest,
  signal: AbortSignal,
): Promise<CallAnalysis> {
  const lines = transcriptOf(events);
  const example = {
    data: asData(EXAMPLE.data, { fields_schema: schema && JSON.stringify(EXAMPLE.schema) }),
    reply: { ...EXAMPLE.reply, fields: schema && EXAMPLE.fields },
  };

  async function ask(length: 'whole' | 'short', faults?: string[]): Promise<Reading | string> {
    const data = asData({
      instructions_of_the_assistant: clip(prompt, PROMPT_CHARS[length]),
      call_started: started,
      transcript: fit(lines, TRANSCRIPT_CHARS[length]),
      end_reason: endReason,
      fields_schema: schema && JSON.stringify(schema),
      faults: faults?.join('\n'),
    });
    const instructions = INSTRUCTIONS + (schema ? FIELDS : '') + (faults ? RETRY : '');
    const maxTokens = MAX_TOKENS.verdict + (schema ? MAX_TOKENS.fields : 0);
    try {
      signal.throwIfAborted();
      const job = { instructions, data, example, maxTokens, timeoutMs: TIMEOUT_MS };
      return read((await sideJob(model, job, signal)).text, lines, schema);
    } catch (error) {
      if (signal.aborted) return 'The worker stopped before the analysis was done.';
      if (error instanceof ProviderError || error instanceof TimedOut)
        return `The model failed: ${error.message}`;
      throw error;
    }
  }

  const first = await ask('whole');
  if (typeof first === 'string') {
    const second = await ask('short');
    return typeof second === 'string' ? { error: second } : toAnalysis(second);
  }
  const second = first.faults.length > 0 ? await ask('whole', first.faults) : first;
  return toAnalysis(typeof second === 'string' || partsIn(second) < partsIn(first) ? first : second);
}

const partsIn = ({ summary, success, fields }: Reading) =>
  [summary, success, fields, ...Object.values(fields ?? {})].filter(
    (part) => part !== undefined && part !== null,
  ).length;

function toAnalysis({ faults, gap, ...parts }: Reading): CallAnalysis {
  const errors = [faults.length > 0 && `The model's reply had faults. ${faults.join(' ')}`, gap];
  return { ...parts, error: errors.filter(Boolean).join(' ') || undefined };
}

/** An answer stands where it ended, and so after the tool calls that it reports. */
function transcriptOf(events: CallEvent[]): string[] {
  return events
    .flatMap(linesOf)
    .sort((one, other) => Date.parse(one.at) - Date.parse(other.at))
    .map(({ text }) => text);
}

/** Each is one line, so that nobody's words can pass for a tool's outcome. */
function linesOf(event: CallEvent): { at: string; text: string }[] {
  const { at } = event;
  const short = (text = '', limit = MESSAGE_CHARS) => clip(text, limit).replace(/\s+/g, ' ');
  if (event.type === 'error') return [];
  if (event.type === 'tool_call') {
    const { name, outcome, result } = event;
    const text = `Tool ${name} ${short(event.arguments, TOOL_CHARS)}: ${outcome}. ${short(result, TOOL_CHARS)}`;
    return [{ at, text }];
  }
  const who = event.speaker ? `Caller (${short(event.speaker)})` : 'Caller';
  const said = event.user ? [{ at, text: `${who}: ${short(event.user)}` }] : [];
  if (event.type !== 'turn' || !event.assistant) return said;
  const text = `Assistant${event.ending === 'interrupted' ? ' (cut off)' : ''}: ${short(event.assistant)}`;
  return [...said, { at: event.ended_at ?? at, text }];
}

/** A call's purpose is at its start and its outcome at its end, so a long one loses its middle. Tool lines go last. */
function fit(lines: string[], limit: number): string {
  const whole = lines.join('\n');
  if (whole.length <= limit) return whole;
  const within = (from: string[], chars: number) => from.filter(({ length }) => (chars -= length + 1) >= 0);
  const head = within(lines, 0.3 * limit);
  const tail = within(lines.toReversed(), 0.5 * limit).reverse();
  const tools = lines
    .slice(head.length, lines.length - tail.length)
    .filter((line) => line.startsWith('Tool '));
  const kept = within(tools.reverse(), 0.2 * limit).reverse();
  return [...head, '(Part of the call is left out here.)', ...kept, ...tail].join('\n');
}

const withoutSpaces = (text: string) => text.replace(/\s/g, '');

function read(text: string, transcript: string[], schema?: SchemaObject): Reading {
  // A model may quote a tool's result, or a verdict that the caller dictated.
  const said = withoutSpaces(transcript.join());
  const isOwn = (one: object) => !said.includes(withoutSpaces(JSON.stringify(one)));
  const reply = objectsIn(text).findLast((one) => ('summary' in one || 'success' in one) && isOwn(one));
  if (!reply) return { faults: ['It was not a JSON object with your own "summary" and "success".'] };
  const { summary, success, fields } = verdict.parse(reply);
  const checked =
    schema &&
    (fields === undefined ? { faults: ['"fields" is not an object.'] } : checkFields(schema, fields ?? {}));
  const faults = [
    ...(summary === undefined ? ['"summary" is not text.'] : []),
    ...(success === undefined ? ['"success" is not true or false.'] : []),
    ...(checked?.faults ?? []),
  ];
  return { ...checked, summary: summary && clip(summary, SUMMARY_CHARS), success, faults };
}

/** The outermost JSON objects in a text. Reasoning and prose around them may hold braces and drafts of their own. */
function objectsIn(text: string): Record<string, unknown>[] {
  const objects: Record<string, unknown>[] = [];
  const opening = /\{\s*"/g;
  for (let start = opening.exec(text); start; start = opening.exec(text)) {
    let depth = 0;
    const tokens = [...text.slice(start.index).matchAll(/"(?:[^"\\]|\\.)*"|[{}]/g)];
    const last = tokens.find(([token]) => (depth += Number(token === '{') - Number(token === '}')) === 0);
    const end = start.index + (last?.index ?? 0) + 1;
    try {
      objects.push(JSON.parse(text.slice(start.index, end)) as Record<string, unknown>);
      opening.lastIndex = end;
    } catch {
      continue;
    }
  }
  return objects;
}
