import { z } from 'zod';
import { pluginId } from '../persona.js';
import { nothing, type Route } from './route.js';

const MAX_NAMED = 5;

export function unreadablePlugins(ids: string[]): string {
  const more = ids.length > MAX_NAMED ? ` and ${ids.length - MAX_NAMED} more` : '';
  return `AVA_SECRET has changed, and these plugins or webhooks cannot be decrypted: ${ids.slice(0, MAX_NAMED).join(', ')}${more}.`;
}

export const REENCRYPT_ADVICE =
  'Set the old secret again, or run "ava secrets reencrypt". If it is lost, run "ava secrets discard".';

const unreadable_plugins = z
  .array(pluginId)
  .describe('The plugins, and then the webhooks, sealed under another secret');

export const secretRoutes = {
  reviewSecret: {
    method: 'GET',
    path: '/api/secret',
    key: 'admin',
    summary: 'Name the plugins and webhooks that `AVA_SECRET` does not open',
    input: nothing,
    reply: z.object({ unreadable_plugins }),
  },
  reencrypt: {
    method: 'POST',
    path: '/api/secret/reencrypt',
    key: 'admin',
    summary: 'Move every stored value from an old secret to the current one, in one transaction',
    input: z.object({ old_secret: z.string().trim().min(1, 'must not be empty') }),
    reply: z.object({
      plugins: z.number(),
      credentials: z.number(),
      webhooks: z.number(),
      rooms: z.number(),
      unreadable_plugins,
    }),
  },
  discardUnreadable: {
    method: 'POST',
    path: '/api/secret/discard',
    key: 'admin',
    summary: "Erase the plugins' servers and credentials, and the webhooks, that `AVA_SECRET` does not open",
    input: nothing,
    reply: z.object({ plugins: z.array(pluginId), webhooks: z.array(z.string()) }),
  },
} as const satisfies Record<string, Route>;
