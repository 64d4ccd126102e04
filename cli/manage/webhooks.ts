import type { RouteInput } from '../../protocol/backend.js';
import type { Delivery, WebhookEvent } from '../../protocol/routes/webhooks.js';
import { findAccount, named } from './lookup.js';
import { AVA, type Action } from './run.js';
import { listing, minute } from './text.js';

const create: Action<{ url: string; events?: string; account?: string }> = async ({ backend }, input) => {
  const account = await findAccount(backend, input.account);
  // The backend validates them.
  const events = input.events?.split(',').map((event) => event.trim() as WebhookEvent);
  const reply = await backend.call('createWebhook', { url: input.url, events, account_id: account.id });
  return {
    json: reply,
    lines: [
      `Created ${reply.id} for the account ${named(account)}. Its signing secret is shown only now:`,
      '',
      `    ${reply.secret}`,
    ],
  };
};

const list: Action<{ account?: string }> = async ({ backend }, { account }) => {
  const account_id = account === undefined ? undefined : (await findAccount(backend, account)).id;
  const { webhooks } = await backend.call('listWebhooks', { account_id });
  const rows = webhooks.map((each) => [
    each.id,
    each.account_id,
    each.events.join(','),
    each.url ?? '(AVA_SECRET does not open it)',
  ]);
  return { json: webhooks, lines: listing(['WEBHOOK', 'ACCOUNT', 'EVENTS', 'URL'], rows, 'No webhooks.') };
};

const remove: Action<{ webhook: string }> = async ({ backend, confirm }, { webhook: id }) => {
  await backend.call('listDeliveries', { id, limit: 1 });
  await confirm(`delete the webhook ${id} with its deliveries`);
  await backend.call('deleteWebhook', { id });
  return { json: { id }, lines: [`Deleted the webhook ${id}.`] };
};

function deliveryRow(delivery: Delivery): string[] {
  const { id, created_at, event, call_id, state, attempts, next_attempt_at, last_status } = delivery;
  const next = next_attempt_at === null ? '' : minute(next_attempt_at);
  const last = last_status === null ? (delivery.last_error ?? '') : `HTTP ${last_status}`;
  return [id, minute(created_at), event, call_id, state, String(attempts), next, last];
}

type DeliveryFlags = Pick<RouteInput<'listDeliveries'>, 'state' | 'after' | 'limit'>;

const deliveries: Action<DeliveryFlags & { webhook: string }> = async ({ backend }, input) => {
  const { webhook: id, state, after, limit } = input;
  const page = await backend.call('listDeliveries', { id, state, after, limit });
  const header = ['DELIVERY', 'CREATED', 'EVENT', 'CALL', 'STATE', 'ATTEMPTS', 'NEXT ATTEMPT', 'LAST RESULT'];
  const lines = listing(header, page.deliveries.map(deliveryRow), 'No deliveries.');
  if (page.next !== undefined) lines.push('', `For older ones, add: --after ${page.next}`);
  return { json: page, lines };
};

const resend: Action<{ webhook: string; delivery: string }> = async ({ backend }, { webhook, delivery }) => ({
  json: await backend.call('resendDelivery', { id: webhook, delivery_id: delivery }),
  lines: [
    `Queued ${delivery} again, for a running bridge to send. See: ${AVA} webhooks deliveries ${webhook}`,
  ],
});

export const actions = { create, list, delete: remove, deliveries, resend };
