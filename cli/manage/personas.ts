import { describeIssue } from '../../common/validation.js';
import { isRecord } from '../../protocol/ava/values.js';
import { personaDefinition, type PersonaDefinition } from '../../protocol/persona.js';
import { findAccount, findPersona, named, personasOf } from './lookup.js';
import { readPersonaFile, toYaml } from './persona-file.js';
import { AVA, typedPath, type Action, type Context } from './run.js';
import { listing, readPairs, table, toJson } from './text.js';

interface Selection {
  persona: string;
  account?: string;
}

/** The flag of `create` that sets each field. */
const FLAGS = new Map<PropertyKey | undefined, string>([
  ['name', '--name'],
  ['system_prompt', '--prompt'],
  ['voice_id', '--voice'],
  ['tts_provider', '--tts-provider'],
  ['languages', '--language'],
  ['temperature', '--temperature'],
  ['max_completion_tokens', '--max-tokens'],
  ['phrases', '--phrase'],
]);

async function add({ backend, link }: Context, definition: PersonaDefinition, owner: string | undefined) {
  const account = await findAccount(backend, owner);
  const { id } = await backend.call('createPersona', { ...definition, account_id: account.id });
  return {
    json: { id, account_id: account.id, name: definition.name },
    lines: [
      `Created the persona ${named({ id, name: definition.name })} in the account ${named(account)}.`,
      '',
      "Choose it in the playground, or open this link with one of the account's tokens in it:",
      '',
      `    ${link('TOKEN', id)}`,
      '',
      'For a new token:',
      '',
      `    ${AVA} tokens create --account ${account.id}`,
    ],
  };
}

type CreateFlag =
  'name' | 'prompt' | 'voice' | 'ttsProvider' | 'language' | 'temperature' | 'maxTokens' | 'account';

const create: Action<Partial<Record<CreateFlag, string>> & { phrase?: string[] }> = (context, flags) => {
  const { data, error } = personaDefinition.safeParse({
    name: flags.name,
    system_prompt: flags.prompt,
    voice_id: flags.voice,
    tts_provider: flags.ttsProvider,
    languages: flags.language,
    temperature: flags.temperature,
    max_completion_tokens: flags.maxTokens,
    phrases: flags.phrase && readPairs(flags.phrase, '--phrase must be key=text'),
  });
  if (data) return add(context, data, flags.account);
  const faults = error.issues.map((issue) => {
    const [field, key] = issue.path;
    const flag = FLAGS.get(field) ?? '';
    return { ...issue, path: [field === 'phrases' ? `${flag} ${String(key)}` : flag] };
  });
  throw new Error(faults.map(describeIssue)[0]);
};

const importFile: Action<{ file: string; replace?: string; account?: string }> = async (
  context,
  { file, replace, account },
) => {
  const definition = await readPersonaFile(typedPath(file));
  if (replace === undefined) return add(context, definition, account);

  const persona = await findPersona(context.backend, { persona: replace, account });
  await context.backend.call('replacePersona', { ...definition, id: persona.id });
  return {
    json: { ...persona, name: definition.name },
    lines: [`Replaced the persona ${named(persona)}. Calls that start from now on use it.`],
  };
};

const exportFile: Action<Selection & { format?: string; json?: true }> = async ({ backend }, input) => {
  if (input.json && input.format === 'yaml') throw new Error('Choose one of --json and --format yaml.');
  const { id } = await findPersona(backend, input);
  const persona = await backend.call('getPersona', { id });
  return { document: [input.json || input.format === 'json' ? `${toJson(persona)}\n` : toYaml(persona)] };
};

const list: Action<{ account?: string }> = async ({ backend }, { account }) => {
  const personas = await personasOf(backend, account);
  const { accounts } = await backend.call('listAccounts', {});
  const owners = new Map(accounts.map(({ id, name }) => [id, name]));
  const rows = personas.map(({ id, account_id, name }) => [id, owners.get(account_id) ?? account_id, name]);
  return { json: personas, lines: listing(['ID', 'ACCOUNT', 'NAME'], rows, 'No personas.') };
};

const show: Action<Selection> = async ({ backend }, input) => {
  const { id } = await findPersona(backend, input);
  const persona = await backend.call('getPersona', { id });
  const { system_prompt, tools, phrases = {}, ...settings } = persona;
  // An empty list means none, where an absent one means all.
  const plugins = settings.plugins?.length === 0 ? '(none)' : settings.plugins;
  const names = tools?.map((tool) => tool.function.name);
  const rows = Object.entries({ ...settings, plugins, tools: names })
    .map(([field, value]) => [field, isRecord(value) ? JSON.stringify(value) : [value].flat().join(', ')])
    .filter(([, value]) => value);
  for (const [key, wording] of Object.entries(phrases))
    rows.push([`phrases.${key}`, typeof wording === 'string' ? wording : JSON.stringify(wording)]);
  const prompt = system_prompt.split(/\r?\n/).map((line) => line && `    ${line}`);
  return { json: persona, lines: [...table(rows), '', ...prompt] };
};

const remove: Action<Selection> = async ({ backend, confirm }, input) => {
  const persona = await findPersona(backend, input);
  await confirm(`delete the persona ${named(persona)} with its history and widget tokens`);
  await backend.call('deletePersona', { id: persona.id });
  return { json: { id: persona.id }, lines: [`Deleted the persona ${named(persona)}.`] };
};

const agentData: Action<Selection> = async ({ backend }, input) => {
  const { id } = await findPersona(backend, input);
  return { document: [`${toJson(await backend.call('getAgentData', { id }))}\n`] };
};

export const actions = {
  create,
  import: importFile,
  export: exportFile,
  list,
  show,
  delete: remove,
  'agent-data': agentData,
};
