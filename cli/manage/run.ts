import { resolve } from 'node:path';
import { createInterface } from 'node:readline/promises';
import { Readable } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import { bridgeSettings, bridgeUrl } from '../../bridge/settings.js';
import { readSettings } from '../../common/settings.js';
import type { BackendApi } from '../../protocol/backend.js';
import { loadEnvironment } from '../env-file.js';
import { connect } from './connect.js';
import { printable, toJson } from './text.js';

/** What an action is given. */
export interface Context {
  backend: BackendApi;
  /** The playground's address for a token. */
  link: (token: string, personaId?: string) => string;
  /** Asks for confirmation of an action such as "delete X". Throws if it is not given. */
  confirm: (what: string) => Promise<void>;
}

/** One answer for programs and one for people, or a document that is the same for both. */
type Result =
  { json: unknown; lines: string[] } | { document: Iterable<string> | AsyncIterable<string | Uint8Array> };

/** `input` holds the command's arguments and flags, by name. */
export type Action<Input> = (context: Context, input: Input) => Promise<Result>;

const isRunByNpm = process.env.npm_lifecycle_event === 'ava';

/** The command as this person types it, for advice that can be pasted. */
export const AVA = isRunByNpm ? 'npm run -s ava --' : 'ava';

/** npm runs a script in the package's folder, and the path was typed where npm was called. */
export function typedPath(file: string): string {
  return file === '-' ? file : resolve((isRunByNpm && process.env.INIT_CWD) || '.', file);
}

/** Runs an action and prints its result. The process is left to end by itself, so no output is cut off. */
export async function run<Input>(action: Action<Input>, input: Input & { json?: true; yes?: true }) {
  try {
    const env = loadEnvironment();
    const page = bridgeUrl(readSettings(bridgeSettings.pick({ HOST: true, PORT: true }), env));
    const backend = await connect(env);
    try {
      const context: Context = {
        backend: backend.admin,
        link: (token, personaId) =>
          `${page}/docs#playground&token=${token}${personaId ? `&persona=${personaId}` : ''}`,
        confirm: (what) => (input.yes ? Promise.resolve() : ask(what)),
      };
      const output = render(await action(context, input), input.json);
      await pipeline(Readable.from(output), process.stdout);
    } finally {
      await backend.stop();
    }
  } catch (error) {
    // The reader, such as `head`, has closed the pipe.
    if ((error as NodeJS.ErrnoException).code === 'EPIPE') return;
    console.error(printable((error as Error).message));
    process.exitCode = 1;
  }
}

function render(result: Result, asJson = false) {
  if ('document' in result) return result.document;
  return [`${asJson ? toJson(result.json) : result.lines.map(printable).join('\n')}\n`];
}

async function ask(what: string): Promise<void> {
  if (!process.stdin.isTTY) throw new Error(`Add --yes to ${what}.`);
  const terminal = createInterface({ input: process.stdin, output: process.stderr, terminal: false });
  process.stderr.write(printable(`This will ${what}, for good. Go ahead? [y/N] `));
  const answer = await terminal[Symbol.asyncIterator]().next();
  terminal.close();
  if (answer.done || !/^y(es)?$/i.test(answer.value.trim())) throw new Error('Nothing was changed.');
}
