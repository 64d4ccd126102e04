import { createReadStream } from 'node:fs';
import { getSystemErrorMap } from 'node:util';
import {
  isMap,
  isNode,
  isPair,
  isScalar,
  LineCounter,
  parseDocument,
  visit,
  type Document,
  type ErrorCode,
  type Pair,
  type Scalar,
  type YAMLError,
} from 'yaml';
import type { z } from 'zod';
import { describeIssue } from '../../common/validation.js';
import { isRecord } from '../../protocol/ava/values.js';
import { CREDENTIAL } from '../../protocol/plugin.js';
import { unknownField } from '../../protocol/unknown-fields.js';

/** Holds the longest prompt with every character escaped, and a long list of tools besides. */
const MAX_MEGABYTES = 2;

/** The persona or plugin in a YAML or JSON file. The path `-` is standard input. */
export async function readDefinitionFile<Definition>(
  path: string,
  kind: DefinitionKind<Definition>,
): Promise<Definition> {
  try {
    const text = decode(await readBytes(path));
    const isJson = /\.json$/i.test(path) || (!/\.ya?ml$/i.test(path) && /^\s*\{\s*"/.test(text));
    return parseDefinition(text, isJson ? 'JSON' : 'YAML', kind);
  } catch (error) {
    const { errno = 0, message } = error as NodeJS.ErrnoException;
    const line = error instanceof DefinitionError && error.line ? `, line ${error.line}` : '';
    const reason = getSystemErrorMap().get(errno)?.[1] ?? message;
    throw new Error(`${path === '-' ? 'Standard input' : path}${line}: ${reason}`, { cause: error });
  }
}

async function readBytes(path: string): Promise<Buffer> {
  const chunks: Buffer[] = [];
  let size = 0;
  for await (const chunk of (path === '-'
    ? process.stdin
    : createReadStream(path)) as AsyncIterable<Buffer>) {
    size += chunk.length;
    if (size > MAX_MEGABYTES * 2 ** 20) throw new Error(`the file may be at most ${MAX_MEGABYTES} MB`);
    chunks.push(chunk);
  }
  return Buffer.concat(chunks);
}

function decode(bytes: Buffer): string {
  try {
    return new TextDecoder('utf-8', { fatal: true }).decode(bytes);
  } catch {
    throw new Error('this is not UTF-8 text; save it as UTF-8');
  }
}

type Path = PropertyKey[];

/** What a file defines: a persona or a plugin. */
export interface DefinitionKind<Definition> {
  noun: string;
  /** The fields that it cannot do without, as a phrase. */
  needs: string;
  schema: z.ZodType<Definition>;
}

class DefinitionError extends Error {
  constructor(
    message: string,
    readonly line?: number,
  ) {
    super(message);
  }
}

/** Outside a JSON Schema, every other value is text, however much it looks like a number. */
const NUMBERS = new Set([
  'temperature',
  'max_completion_tokens',
  'timeout_ms',
  'after_seconds',
  'times',
  'max_duration_seconds',
]);
const FLAGS = new Set([
  'is_expressive_persona',
  'strict',
  'additionalProperties',
  'uniqueItems',
  'nullable',
  'raw_text',
  'raw_vad',
  'audio_levels',
  'public',
  'end_call',
  'record_audio',
]);

/** Enough of a line to recognise it by. */
const QUOTED_CHARS = 40;

const NEEDS_QUOTES = 'check the indentation, and put text that holds ": " in quotes or in a | block';
const YAML_ADVICE: Partial<Record<ErrorCode, string>> = {
  BLOCK_AS_IMPLICIT_KEY: NEEDS_QUOTES,
  MULTILINE_IMPLICIT_KEY: 'expected "field: value"; indent every line of a text that spans several',
  TAB_AS_INDENT: 'indent with spaces, not tabs',
  MULTIPLE_DOCS: 'a second document starts here, and a file holds only one',
};

/** Reads what a person wrote, and refuses whatever would otherwise be dropped or changed. */
function parseDefinition<Definition>(
  source: string,
  format: 'YAML' | 'JSON',
  { noun, needs, schema }: DefinitionKind<Definition>,
): Definition {
  if (source.includes('\0')) throw new DefinitionError('this holds NUL bytes; save it as UTF-8 text');
  const written = source.replace(/\r\n?/g, '\n');
  const text = format === 'YAML' ? withStarKeysQuoted(written) : written;
  const lines = new LineCounter();
  const fault = (message: string, offset?: number) =>
    new DefinitionError(message, offset === undefined ? undefined : lines.linePos(offset).line);

  // JSON goes through this parser too, since `JSON.parse` knows no lines and hides a repeated key.
  const document = parseDocument(text, {
    schema: format === 'JSON' ? 'json' : 'core',
    merge: format === 'YAML',
    resolveKnownTags: false,
    lineCounter: lines,
    prettyErrors: false,
    logLevel: 'error',
  });
  const [problem] = [...document.errors, ...document.warnings];
  if (problem) {
    const [at] = problem.pos;
    throw fault(explain(problem, text.split('\n')[lines.linePos(at).line - 1] ?? '', format), at);
  }

  visit(document, {
    Scalar(role, scalar, ancestors) {
      const [start, end] = scalar.range ?? [];
      if (format === 'JSON' && text.slice(start, end).includes('\n')) {
        throw fault('a JSON string cannot span lines; write \\n', start);
      }
      const keys = ancestors.filter(isPair).map(keyOf);
      const problem = scalar.type === 'PLAIN' && coerceScalar(scalar, role === 'key', keys);
      if (problem) throw fault(problem, start);
    },
    Pair(_, pair) {
      // In `{ description: Find it, fast }` the comma ends the text, and `fast` becomes a field.
      if (pair.value !== null || !isNode(pair.key)) return;
      const advice =
        `{${keyOf(pair)}}` === CREDENTIAL ? `put ${CREDENTIAL} in quotes` : 'quote text that holds a comma';
      throw fault(`"${keyOf(pair)}" has no value; ${advice}`, pair.key.range?.[0]);
    },
    Alias(_, alias, ancestors) {
      const target = alias.resolve(document);
      if (!target) throw fault(`*${alias.source} names no anchor; if it is text, quote it`, alias.range?.[0]);
      if (ancestors.includes(target))
        throw fault(`the alias *${alias.source} holds itself`, alias.range?.[0]);
    },
  });

  const value: unknown = document.toJS();
  if (value === null) throw fault(`this is empty; a ${noun} needs ${needs}`);
  if (!isRecord(value)) throw fault(`expected one ${noun}, with ${needs}`);

  // An exported persona has an id, which importing ignores.
  const { id, ...fields } = value;
  const unknown = unknownField(schema, fields);
  if (unknown) throw fault(unknown.message, offsetOf(document, unknown.path));
  const { data, error } = schema.safeParse(value, {
    error: ({ input }) => (input === undefined || input === null ? 'must be given' : undefined),
  });
  if (!error) return data;
  throw fault(error.issues.map(describeIssue)[0] ?? '', offsetOf(document, error.issues[0]?.path ?? []));
}

/** Quotes each key that is a bare `*`, which YAML reads as an alias with no name. */
function withStarKeysQuoted(text: string): string {
  let quoted: string | undefined;
  visit(parseDocument(text, { logLevel: 'silent' }), {
    Alias(_, { range }) {
      const [at = 0] = range ?? [];
      if (!/^\* ?:/.test(text.slice(at, at + 3))) return undefined;
      quoted = `${text.slice(0, at)}"*"${text.slice(at + 1)}`;
      return visit.BREAK;
    },
  });
  // The parser may have misread what follows such a key, so the text is parsed again.
  return quoted === undefined ? text : withStarKeysQuoted(quoted);
}

/** The cause in the writer's terms, judged from the line at which the parser gave up. */
function explain({ code, message }: YAMLError, line: string, format: 'YAML' | 'JSON'): string {
  if (line.startsWith('```')) return "remove Markdown's ``` lines from around the text";
  if (/(^ *|:)\u00a0/.test(line)) return 'this line has a no-break space where a plain one is needed';
  if (code === 'DUPLICATE_KEY') return `a field is given twice: ${line.trim().slice(0, QUOTED_CHARS)}`;
  if (format === 'YAML' && /^\s*\w+: +\{\{/.test(line)) return 'put text that starts with {{ in quotes';
  if (format === 'YAML') return YAML_ADVICE[code] ?? `not valid YAML: ${message}`;
  return /(^|\s)\/[/*]/.test(line) ? 'JSON cannot hold comments; YAML can' : `not valid JSON: ${message}`;
}

function keyOf({ key }: Pair): string {
  return String(isScalar(key) ? key.value : key);
}

/** Gives an unquoted value the type that its field expects. Returns an error message if that is ambiguous. */
function coerceScalar(scalar: Scalar, isKey: boolean, keys: string[]): string | undefined {
  const { value, source = '' } = scalar;
  const field = isKey ? '' : (keys.at(-1) ?? '');
  const isFreeForm =
    !isKey && (keys.includes('parameters') || (keys[0] === 'analysis' && keys[1] === 'schema'));

  if (FLAGS.has(field)) {
    if (/^(yes|no|on|off)$/i.test(source)) scalar.value = /^(yes|on)$/i.test(source);
  } else if (isFreeForm) {
    if (typeof value === 'number' && (!Number.isFinite(value) || /^(\+|0\d)/.test(source))) {
      return `${source} would not be kept as written; put it in quotes, or write a plain number`;
    }
  } else if (!NUMBERS.has(field) && (typeof value === 'number' || typeof value === 'boolean')) {
    scalar.value = source;
  }
  return undefined;
}

/** Where a field is written, or else the nearest thing that holds it. */
function offsetOf(document: Document, path: Path): number | undefined {
  if (path.length === 0) return undefined;
  const parent = document.getIn(path.slice(0, -1), true);
  const node = isMap(parent)
    ? parent.items.find((pair) => keyOf(pair) === path.at(-1))?.key
    : document.getIn(path, true);
  return isNode(node) ? node.range?.[0] : offsetOf(document, path.slice(0, -1));
}
