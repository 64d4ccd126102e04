import { Option, type Command } from 'commander';
import type { Action } from './run.js';
import { printable } from './text.js';

const ACCOUNT = ['--account <account>', 'id or name; needed only to tell several apart'] as const;
const PERSONA = ['--persona <persona>', 'only this persona, by id or name'] as const;
const USER = ['--user <id>', "only this end user's, by user_id"] as const;
const YES = ['-y, --yes', 'do not ask for confirmation'] as const;
const PROVIDER = ['--provider <name>', 'for this provider only'] as const;
const MODEL = ['--model <name>', 'for this model only'] as const;

/** An empty wallet refuses calls, and a new account should be able to make one. */
const OPENING_BALANCE_USD = '10';

/** Declares the commands that work on the backend, from `ava accounts` to `ava prices`. Each loads when it runs. */
export function addManagementCommands(program: Command): void {
  const account = group(program, 'accounts', 'manage accounts', () => import('./accounts.js'));
  account('create', '<name>', 'create an account with its first token').option(
    '--balance <usd>',
    'the opening balance in US dollars',
    OPENING_BALANCE_USD,
  );
  account('list', '', 'list the accounts').option('--deleted', 'the deleted ones, with their totals');
  account('show', '[name]', 'show an account, by name or id, with its tokens and personas').option(
    ...ACCOUNT,
  );
  account('topup', '<account> <amount>', "add US dollars, such as 10.50, to an account's wallet").option(
    '--id <id>',
    "such as a payment's reference; a repeated id counts once",
  );
  account('billing', '<account>', 'show or set which calls go on when the wallet is empty')
    .addOption(new Option('--postpaid', 'all of them').conflicts('prepaid'))
    .option('--prepaid', 'only those from exempt sources')
    .option('--exempt <sources>', 'replace the exempt client_source values; may be repeated', joined)
    .option('--no-exempt', 'exempt no source');
  account('delete', '<account>', 'delete an account and end its calls; only its totals stay').option(...YES);

  const token = group(program, 'tokens', "manage an account's tokens", () => import('./tokens.js'));
  token('create', '', 'issue a token, which is shown only once')
    .option('--name <name>', 'what the token is for')
    .option('--expires <duration>', 'such as 30d, 12h or 15m (default: never)')
    .option(...ACCOUNT);
  token('list', '', "list an account's tokens, without their secrets").option(...ACCOUNT);
  token('revoke', '<id>', 'revoke a token and the widget tokens it issued, and end their calls').option(
    ...YES,
  );
  token('widget', '<persona>', 'issue a token with which a stranger can talk to one persona')
    .option('--expires <duration>', 'up to 1d', '1h')
    .option('--user <id>', 'your id for the visitor, who is then remembered')
    .option('--variable <name=value>', 'a value for {{name}} in the prompt; may be repeated', listed)
    .option('--metadata <json>', 'an object that plugins are sent')
    .option('--features <names>', 'the session_features that the page may use: avatar,presentation', joined)
    .option('--stt-provider <name>', "who recognises the visitor's speech")
    .option('--stt-engine <name>', 'such as sarvam_realtime')
    .option('--stt-model <name>', "that provider's model")
    .option('--any-language', 'allow language detection, and languages that need another provider')
    .option(...ACCOUNT);

  const persona = group(program, 'personas', 'manage personas', () => import('./personas.js'));
  persona('create', '', 'create a persona from flags; a file can set more')
    .requiredOption('--name <name>', "the persona's name")
    .requiredOption('--prompt <text>', 'its system prompt')
    .option('--voice <id>', "a voice's id")
    .option('--tts-provider <name>', 'whose voice that is')
    .option('--language <tags>', 'such as en-IN,hi; may be repeated', joined)
    .option('--temperature <number>', 'from 0 to 2')
    .option('--max-tokens <number>', 'the length limit of an answer')
    .option('--phrase <key=text>', "rewords one of the server's own sentences; may be repeated", listed)
    .option(...ACCOUNT);
  persona('import', '<file>', 'create a persona from a YAML or JSON file; - is standard input')
    .option('--replace <persona>', 'overwrite this persona, keeping its id and history')
    .option(...ACCOUNT);
  persona('export', '<persona>', 'print a persona as a file to edit and import')
    .addOption(new Option('--format <format>', 'yaml unless given').choices(['yaml', 'json']))
    .option(...ACCOUNT);
  persona('list', '', 'list the personas').option('--account <account>', "only this account's");
  persona('show', '<persona>', 'show a persona').option(...ACCOUNT);
  persona('delete', '<persona>', 'delete a persona with its history and widget tokens')
    .option(...ACCOUNT)
    .option(...YES);
  persona('agent-data', '<persona>', "print a persona, sealed, for initial_config's agent_data").option(
    ...ACCOUNT,
  );

  const plugin = group(program, 'plugins', 'manage plugins', () => import('./plugins.js'));
  plugin('add', '<file>', 'add or replace a plugin from a YAML or JSON file; - is standard input');
  plugin('list', '', 'list the catalogue').option(
    '--account <account>',
    'with what this account has connected',
  );
  plugin('remove', '<plugin>', 'remove a plugin with its connections and their credentials').option(...YES);
  plugin(
    'connect',
    '<plugin>',
    'connect a plugin for an account; a stored credential stays unless one is given',
  )
    .addOption(
      new Option('--credential-stdin', 'read the credential from standard input').conflicts('credentialEnv'),
    )
    .option('--credential-env <variable>', 'read it from this environment variable')
    .option(...ACCOUNT);
  plugin('disconnect', '<plugin>', "disconnect a plugin and erase the account's credential").option(
    ...ACCOUNT,
  );

  const webhook = group(
    program,
    'webhooks',
    'manage webhooks and their deliveries',
    () => import('./webhooks.js'),
  );
  webhook('create', '<url>', "post an account's call events to a URL; the signing secret is shown only once")
    .option('--events <names>', 'of call.started,call.ended,call.analyzed (default: all)', joined)
    .option(...ACCOUNT);
  webhook('list', '', 'list the webhooks').option('--account <account>', "only this account's");
  webhook('delete', '<webhook>', 'delete a webhook with its deliveries, sent or not').option(...YES);
  webhook('deliveries', '<webhook>', "list a webhook's deliveries, newest first")
    .addOption(new Option('--state <state>', 'only these').choices(['pending', 'delivered', 'failed']))
    .option('--limit <count>', 'how many, up to 200', '50')
    .option('--after <cursor>', 'where the previous page ended');
  webhook('resend', '<webhook> <delivery>', 'send a delivery again, under the same webhook-id');

  const secret = group(
    program,
    'secrets',
    'recover from a change of AVA_SECRET',
    () => import('./secrets.js'),
  );
  secret(
    'reencrypt',
    '',
    'move stored values from the old secret, read from standard input, to the current one',
  ).option('--old-env <variable>', 'read the old secret from this environment variable');
  secret('discard', '', 'erase the stored values that the current secret does not open').option(...YES);

  const history = group(program, 'history', 'read or delete what was said', () => import('./history.js'));
  history('show', '', 'show the summaries and the latest turns')
    .option('--last <turns>', 'how many turns', '20')
    .option(...PERSONA)
    .option(...USER)
    .option(...ACCOUNT);
  history('export', '', 'print every turn and summary as JSON, and with --user alone their transcripts')
    .option(...PERSONA)
    .option(...USER)
    .option(...ACCOUNT);
  history('delete', '', "delete every turn and summary, and without --persona every meeting's transcript")
    .option(...PERSONA)
    .option(...USER)
    .option(...ACCOUNT)
    .option(...YES);

  const meeting = group(
    program,
    'meetings',
    "read or delete meetings' transcripts",
    () => import('./meetings.js'),
  );
  meeting('list', '', "list an account's meetings, newest first").option(...ACCOUNT);
  meeting(
    'transcript',
    '<meeting>',
    "print a meeting by its session id, or all of a room's by its name",
  ).option(...ACCOUNT);
  meeting('delete', '<session>', "delete one meeting's transcript").option(...YES);

  const call = group(program, 'calls', 'find, read, end or delete calls', () => import('./calls.js'));
  call('list', '', 'list past and live calls, newest first')
    .option('--search <words>', "only those whose timeline or analysis has every word; or a call's id")
    .option('--account <account>', "only this account's")
    .option(...PERSONA)
    .option(...USER)
    .option('--reason <reason>', 'only those that ended so, such as caller_hangup or error')
    .option('--from <time>', 'the earliest start: a day in UTC, or a time such as 2026-01-31T09:30:00Z')
    .option('--to <time>', 'the latest start')
    .option('--limit <calls>', 'how many', '50');
  call('show', '<id>', "print a call's timeline with its latencies, its analysis and its cost");
  call('recording', '<id>', "save a call's recording, as Ogg Opus").requiredOption(
    '-o, --output <file>',
    'where to save it; - is standard output',
  );
  call('end', '<id>', 'end a live call').option(...YES);
  call('delete', '<id>', "delete a call's record and recording").option(...YES);

  runs(
    topLevel(program, 'usage', "show what an account's calls cost, or export every account's usage"),
    async () => (await import('./usage.js')).usage,
  )
    .addOption(
      new Option('--by <group>', 'what a row is').choices(['session', 'kind', 'day']).default('session'),
    )
    .option('--session <id>', 'only this session')
    .option('--from <day>', 'the first day in UTC, such as 2026-01-31')
    .option('--to <day>', 'the last day in UTC')
    .addOption(new Option('--csv', 'print every usage line as CSV').conflicts(['json', 'by']))
    .addOption(
      new Option('--all', "print every account's usage lines as CSV, deleted accounts' too").conflicts([
        'json',
        'by',
        'account',
        'session',
      ]),
    )
    .option(...ACCOUNT);

  const price = group(program, 'prices', 'manage what usage costs', () => import('./prices.js'));
  price('list', '', 'show the list prices, yours, usage that has neither, and what each feature adds')
    .option('--provider <name>', "only this provider's list prices")
    .option('--model <name>', "only this model's list prices");
  price('set', '<kind> <usd>', 'set a price; `prices list` names the kinds')
    .option(...PROVIDER)
    .option(...MODEL)
    .option('--per <units>', 'how many units that buys, such as 1000000 tokens or 60 seconds', '1');
  price('remove', '<kind>', 'remove a price')
    .option(...PROVIDER)
    .option(...MODEL);
  price('feature', '<name> <percent>', 'set the percentage that avatar or presentation adds');
}

/** Gathers a repeated flag into one list with commas. */
function joined(value: string, earlier?: string | false): string {
  return typeof earlier === 'string' ? `${earlier},${value}` : value;
}

function listed(value: string, earlier: string[] = []): string[] {
  return [...earlier, value];
}

/** Adds a command, and returns the function that adds its subcommands. */
function group<Verb extends string>(
  program: Command,
  noun: string,
  description: string,
  load: () => Promise<{ actions: Record<Verb, Action<never>> }>,
) {
  const parent = topLevel(program, noun, description);
  return (verb: NoInfer<Verb>, argument: string, summary: string): Command =>
    runs(
      parent.command(`${verb} ${argument}`.trim()).description(summary),
      async () => (await load()).actions[verb],
    );
}

/** Adds a command whose errors take one line. */
function topLevel(program: Command, name: string, description: string): Command {
  return program
    .command(name)
    .description(description)
    .showHelpAfterError(false)
    .configureOutput({
      outputError: (message, write) => write(`${printable(message.trim().replaceAll('\n', ' '))}\n`),
    });
}

function runs(command: Command, load: () => Promise<Action<never>>): Command {
  return command.option('--json', 'print JSON and nothing else').action(async () => {
    const [{ run }, action] = await Promise.all([import('./run.js'), load()]);
    const given = command.registeredArguments.map((each, at) => [each.name(), command.args[at]] as const);
    await run(action, { ...command.opts<Record<string, unknown>>(), ...Object.fromEntries(given) } as never);
  });
}
