import { unreadablePlugins } from '../../protocol/routes/secret.js';
import { readSecret } from './credential.js';
import { AVA, type Action } from './run.js';
import { counted } from './text.js';

const reencrypt: Action<{ oldEnv?: string }> = async ({ backend }, { oldEnv }) => {
  const old_secret = await readSecret('old secret', '--old-env', oldEnv);
  if (!old_secret.trim())
    throw new Error('Give the old secret on standard input, or name its variable with --old-env.');
  const outcome = await backend.call('reencrypt', { old_secret });
  const { plugins, credentials, webhooks, rooms, unreadable_plugins: left } = outcome;
  const lines = [
    plugins + webhooks + rooms === 0
      ? 'Nothing is stored under that secret, and the current one opens every stored value.'
      : `Re-encrypted ${counted(plugins, 'plugin')}, ${counted(credentials, 'credential')}, ${counted(webhooks, 'webhook')} and ${counted(rooms, 'room')}. Clients that hold a tools_config need a new one.`,
  ];
  if (left.length > 0) {
    lines.push(`${unreadablePlugins(left)} Run this again with their secret, or: ${AVA} secrets discard`);
    process.exitCode = 1;
  }
  return { json: outcome, lines };
};

const discard: Action<object> = async ({ backend, confirm }) => {
  const { unreadable_plugins: ids } = await backend.call('reviewSecret', {});
  if (ids.length === 0)
    return {
      json: { plugins: [], webhooks: [] },
      lines: ['AVA_SECRET opens every stored value, so nothing was erased.'],
    };
  await confirm(
    `erase the servers and credentials of the plugins, and delete the webhooks, among ${ids.join(', ')}`,
  );
  const outcome = await backend.call('discardUnreadable', {});
  const [plugins, webhooks] = [outcome.plugins.join(', '), outcome.webhooks.join(', ')];
  const lines = [
    plugins && `Erased the servers and credentials of ${plugins}. Add each again: ${AVA} plugins add <file>`,
    webhooks && `Deleted the webhooks ${webhooks}. Their accounts must create them again.`,
  ];
  return { json: outcome, lines: lines.filter(Boolean) };
};

export const actions = { reencrypt, discard };
