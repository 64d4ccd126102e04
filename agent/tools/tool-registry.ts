import { z } from 'zod';
import { abortable, TimedOut, withTimeout } from '../../common/abort.js';
import type { Logger } from '../../common/log.js';
import { describeFirstIssue } from '../../common/validation.js';
import { MAX_TOOLS, type FunctionTool } from '../../protocol/persona.js';
import type { Session, Tool as LibraryTool } from '../index.js';
import type { UserInput } from '../input/user-input.js';
import { failed, type PluginOutcome } from './plugins/outcome.js';
import { allowsStrict, portableSchema, type PortableSchema } from './portable-schema.js';

const MAX_NAME_CHARS = 64;
/** Anthropic's rule, which holds for the top level only. */
const ARGUMENT_NAME = /^[\w.-]{1,64}$/;
const NO_ROOM = `a session has room for ${MAX_TOOLS} tools`;
const SERVER_HAS_IT = 'the server has a tool of that name';

/** A tool as the config file, the client or a plugin declares it. */
export interface ToolSource {
  definition: FunctionTool;
  pluginId?: string;
  allowGuests?: boolean;
  /** The zod schema that `definition` was made from. It may take arguments that the JSON Schema refuses. */
  schema?: z.core.$ZodType;
  /** Absent where the client runs it. Sends the call at most once, and never rejects. */
  run?: (args: Record<string, unknown>, callId: string, signal: AbortSignal) => Promise<PluginOutcome>;
}

/** `definition` is what the model is offered. `declared` is the tool as its author wrote it. */
export interface Tool extends ToolSource {
  declared: FunctionTool;
  /** The author's name for each argument that is offered under another. */
  argumentNames: ReadonlyMap<string, string>;
  /** Its author declared that it changes nothing. Providers are not told. */
  isReadOnly: boolean;
}

export const nameOf = ({ definition }: ToolSource) => definition.function.name;

/** One call's tools, from the config file, the client and plugins, in a form that every provider takes. */
export class ToolRegistry {
  /** The offered name for each declared one. It holds for the whole call, since the history uses it. */
  readonly #names = new Map<string, string>();
  /** The tools that stay the same for the whole call. */
  readonly #fixed: ToolSource[];
  readonly #reported = new Set<string>();
  #gathered?: { from?: readonly ToolSource[]; tools: Tool[] };

  constructor(
    server: readonly ToolSource[],
    client: readonly FunctionTool[],
    private readonly onLeftOut: (tool: string, reason: string) => void,
    private readonly plugins?: { tools: readonly ToolSource[] },
    /** The plugins that the persona names. */
    private readonly listed: readonly string[] = [],
  ) {
    this.#fixed = [...server];
    // A client cannot replace one of the config file's tools, or crowd it out.
    for (const definition of client) {
      const { name } = definition.function;
      if (server.some((tool) => nameOf(tool) === name)) onLeftOut(name, SERVER_HAS_IT);
      else if (this.#fixed.length >= MAX_TOOLS) onLeftOut(name, NO_ROOM);
      else this.#fixed.push({ definition });
    }
  }

  get tools(): Tool[] {
    const from = this.plugins?.tools;
    if (!this.#gathered || this.#gathered.from !== from)
      this.#gathered = { from, tools: this.#gather([...this.#fixed, ...(from ?? [])]) };
    return this.#gathered.tools;
  }

  /** Of the server's tools, a guest in a room gets the plugins that the persona names and those that allow guests. */
  toolsFor({ byGuest }: Pick<UserInput, 'byGuest'>): Tool[] {
    if (!byGuest) return this.tools;
    return this.tools.filter(({ pluginId, allowGuests = true }) =>
      pluginId ? this.listed.includes(pluginId) : allowGuests,
    );
  }

  /** By the name that the model is offered. */
  find(name: string, asker: Pick<UserInput, 'byGuest'> = {}): Tool | undefined {
    return this.toolsFor(asker).find((tool) => nameOf(tool) === name);
  }

  #gather(sources: ToolSource[]): Tool[] {
    const taken = new Set(this.#names.values());
    const unnamed = sources.map(nameOf).filter((name) => !this.#names.has(name));
    // Names that need no change are assigned first, so a repaired name cannot take one of them.
    for (const own of new Set([...unnamed.filter((name) => freeName(name) === name), ...unnamed])) {
      const name = freeName(own, (candidate) => !taken.has(candidate));
      this.#names.set(own, name);
      taken.add(name);
    }
    return sources.flatMap((source) => {
      const own = nameOf(source);
      const offered = offer(source.definition, this.#names.get(own));
      if (offered) return { ...source, ...offered };
      if (!this.#reported.has(own)) this.onLeftOut(own, 'its parameters do not describe an object');
      this.#reported.add(own);
      return [];
    });
  }
}

/** Caches the portable schemas, since all the calls of a worker share an MCP server's. */
const repairs = new WeakMap<object, ReturnType<typeof repair>>();

/** Undefined if the tool's parameters do not describe an object. */
export function offer(declared: FunctionTool, name = declared.function.name): Tool | undefined {
  const { read_only: isReadOnly = declared.read_only ?? false, ...own } = declared.function;
  const given = own.parameters ?? {};
  if (!repairs.has(given)) repairs.set(given, repair(given));
  const repaired = repairs.get(given);
  if (!repaired) return undefined;
  const { parameters, argumentNames } = repaired;
  const strict = own.strict && (allowsStrict(parameters) || undefined);
  const definition = { type: 'function', function: { ...own, name, parameters, strict } } as const;
  return { definition, declared, argumentNames, isReadOnly };
}

function repair(given: Record<string, unknown>) {
  const schema = portableSchema(given);
  if (!schema) return undefined;
  const { properties = {}, required } = schema;
  const argumentNames = new Map<string, string>();
  const isFree = (name: string) => !Object.hasOwn(properties, name) && !argumentNames.has(name);
  const renamed = Object.entries(properties).map(([own, property]): [string, PortableSchema] => {
    if (ARGUMENT_NAME.test(own)) return [own, property];
    // Without a number, many names in another script would each search through the same few candidates.
    const name = isFree(freeName(own)) ? freeName(own) : freeName(`arg${argumentNames.size}_${own}`, isFree);
    argumentNames.set(name, own);
    return [name, { ...property, description: [own, property.description].filter(Boolean).join(': ') }];
  });
  const offeredNames = new Map([...argumentNames].map(([name, own]) => [own, name]));
  schema.properties = Object.fromEntries(renamed);
  if (required) schema.required = required.map((own) => offeredNames.get(own) ?? own);
  return { parameters: schema, argumentNames };
}

/** A name near `wanted` that every provider takes, for a tool or for an argument. Gemini wants no digit or dash first. */
export function freeName(wanted: string, isFree: (name: string) => boolean = () => true): string {
  const stem = wanted.replace(/[^\w-]/g, '_').replace(/^(?![a-z_])/i, '_');
  for (let attempt = 1; ; attempt++) {
    const suffix = attempt === 1 ? '' : `_${attempt}`;
    const name = stem.slice(0, MAX_NAME_CHARS - suffix.length) + suffix;
    if (isFree(name)) return name;
  }
}

/** `takeSelfie` and `take_selfie_v2` are both "take selfie". */
export function inWords(name: string): string {
  return name
    .replace(/([a-z\d])([A-Z])/g, '$1 $2')
    .replace(/[_-]+/g, ' ')
    .replace(/ v\d+\b/gi, '')
    .trim()
    .toLowerCase();
}

const MAKES_PICTURE =
  /\b(take|capture|snap|shoot|click|return)s? (\S+ ){0,2}(selfie|photo|picture|image|screenshot|snapshot)|\bscans? (\S+ ){0,2}document/i;
const NAMED_FOR_ONE = /\b(selfie|screenshot)$|^(open |launch )?camera( capture)?$/;
/** A picture is no evidence that one was sent, or deleted. */
const HANDLES_ONE =
  /\b(send|share|post|upload|delete|remove|print|text|message|e?mail|sms|search|set|switch|zoom|flash|wifi|bluetooth)\b/;

export function yieldsPicture({ function: { name, description = '' } }: FunctionTool): boolean {
  const words = inWords(name);
  return (
    !HANDLES_ONE.test(words) && (NAMED_FOR_ONE.test(words) || MAKES_PICTURE.test(`${words}\n${description}`))
  );
}

/** The tools that a client runs. A session's replaces the persona's of that name. Any other that is dropped is in `leftOut`. */
export function clientTools(
  persona: FunctionTool[] = [],
  session: FunctionTool[] = [],
  reserved: string[] = [],
) {
  const byName = new Map<string, FunctionTool>();
  const leftOut: { name: string; reason: string }[] = [];
  for (const list of [persona, session]) {
    const seen = new Set<string>();
    for (const tool of list) {
      const { name } = tool.function;
      if (seen.has(name)) leftOut.push({ name, reason: 'a later tool has the same name' });
      seen.add(name);
      byName.set(name, tool);
    }
  }
  for (const name of reserved) if (byName.delete(name)) leftOut.push({ name, reason: SERVER_HAS_IT });
  for (const name of [...byName.keys()].slice(0, -MAX_TOOLS)) leftOut.push({ name, reason: NO_ROOM });
  return { tools: [...byName.values()].slice(-MAX_TOOLS), leftOut };
}

/** A tool of the config file that has been checked, with its parameters as JSON Schema. */
export interface ConfigTool extends Pick<LibraryTool, 'allowGuests' | 'timeoutMs'> {
  definition: FunctionTool;
  /** Set where the parameters were given in zod, whose defaults, refinements and transforms then apply. */
  schema?: z.core.$ZodType;
  execute: (args: unknown, session: Session) => unknown;
}

/**
 * Runs a tool or hook of the config file. Rejects at the deadline, or once `cancelled` aborts, whether or not the
 * operator's code heeds its `session.signal`.
 */
export async function runBounded<Result>(
  session: Session,
  timeoutMs: number,
  cancelled: AbortSignal,
  work: (session: Session) => Result,
): Promise<Awaited<Result>> {
  cancelled.throwIfAborted();
  return await withTimeout(timeoutMs, [cancelled], (stop) => {
    const signal = AbortSignal.any([session.signal, stop]);
    return abortable(stop, Promise.resolve(work({ ...session, signal })));
  });
}

/** Binds a tool of the config file to one session. Its errors may hold secrets, so only the log gets their text. */
export function bindConfigTool(
  { definition, schema, allowGuests = false, timeoutMs, execute }: ConfigTool,
  session: Session,
  defaultTimeoutMs: number,
  log: Logger,
): ToolSource {
  const run: ToolSource['run'] = async (args, _callId, cancelled) => {
    let mayHaveRun = false;
    const failure = (message: string) => failed(message, mayHaveRun);
    try {
      return await runBounded(session, timeoutMs ?? defaultTimeoutMs, cancelled, async (session) => {
        const parsed = await z.safeParseAsync(schema ?? z.unknown(), structuredClone(args));
        if (!parsed.success) return failure(`Invalid arguments: ${describeFirstIssue(parsed.error)}`);
        session.signal.throwIfAborted();
        mayHaveRun = true;
        return { ok: true as const, result: await asJson(await execute(parsed.data, session)) };
      });
    } catch (error) {
      if (cancelled.aborted) return failure('The tool was cancelled.');
      log.error({ err: error, tool: definition.function.name }, 'A tool of the config file failed');
      return failure(error instanceof TimedOut ? `The tool ${error.message}.` : 'The tool threw an error.');
    }
  };
  return { definition, schema, allowGuests, run };
}

/** Database drivers return big integers, and `JSON.stringify` refuses those and empties maps, sets and errors. */
async function asJson(result: unknown): Promise<unknown> {
  if (result instanceof Response) {
    const { ok, status } = result;
    // As with a plugin, a server error leaves open whether the action happened.
    if (status >= 500) throw new Error(`Its response has HTTP status ${status}`);
    return { ...(status === 202 ? { status: 'queued' } : { ok }), body: await result.text() };
  }
  const json = JSON.stringify(result, (_, value: unknown) => {
    if (value instanceof Map) return Object.fromEntries(value) as unknown;
    if (value instanceof Set) return [...(value as Set<unknown>)];
    if (value instanceof Error) return value === result ? { error: value.message } : value.message;
    return typeof value === 'bigint' ? String(value) : value;
  }) as string | undefined;
  return json && JSON.parse(json);
}
