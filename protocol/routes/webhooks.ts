import { z } from 'zod';
import { numeric } from '../ava/values.js';
import { id, timestamp } from '../memory.js';
import { nothing, type Route } from './route.js';

export const MAX_WEBHOOKS_PER_ACCOUNT = 10;

export const WEBHOOK_EVENTS = ['call.started', 'call.ended', 'call.analyzed'] as const;
const webhookEvent = z.enum(WEBHOOK_EVENTS);
export type WebhookEvent = z.output<typeof webhookEvent>;

export const DELIVERY_STATES = ['pending', 'delivered', 'failed'] as const;
const deliveryState = z.enum(DELIVERY_STATES);

const webhook = z.object({
  id,
  account_id: id,
  url: z.string().nullable().describe('Without its password. Null if `AVA_SECRET` does not open it'),
  events: z.array(webhookEvent),
  created_at: timestamp,
});
export type Webhook = z.output<typeof webhook>;

const delivery = z.object({
  id: id.describe('The `webhook-id` header of every attempt'),
  event: webhookEvent,
  call_id: id,
  created_at: timestamp,
  state: deliveryState.describe('A `failed` one is not tried again unless it is resent'),
  attempts: z.number().int(),
  last_attempt_at: timestamp.nullable(),
  last_status: z.number().int().nullable().describe("The HTTP status of the receiver's last answer"),
  last_error: z.string().nullable().describe('Why the last attempt got no answer'),
  next_attempt_at: timestamp.nullable().describe('Null unless it is `pending`'),
});
export type Delivery = z.output<typeof delivery>;

export const webhookRoutes = {
  createWebhook: {
    method: 'POST',
    path: '/api/webhooks',
    key: 'account',
    summary: `Have an account's call events posted to a URL. An account may have ${MAX_WEBHOOKS_PER_ACCOUNT} webhooks`,
    // Strict, since a misspelt `events` would subscribe to every event.
    input: z.strictObject({
      url: z.url({ protocol: /^https?$/, error: 'expected an http:// or https:// URL' }).max(2000),
      events: z
        .array(webhookEvent)
        .min(1, 'name at least one event')
        .optional()
        .describe('Absent: all of them'),
      account_id: id.optional().describe("Needed with the admin key; an account's token implies it"),
    }),
    reply: z.object({ id, secret: z.string().describe('Verifies the signatures. It is shown only here') }),
  },
  listWebhooks: {
    method: 'GET',
    path: '/api/webhooks',
    key: 'account',
    summary: "List an account's webhooks without their secrets, or every account's for the admin key",
    input: z.object({ account_id: id.optional() }),
    reply: z.object({ webhooks: z.array(webhook) }),
  },
  deleteWebhook: {
    method: 'DELETE',
    path: '/api/webhooks/:id',
    key: 'account',
    summary: 'Delete a webhook with its deliveries, sent or not',
    input: z.object({ id }),
    reply: nothing,
  },
  listDeliveries: {
    method: 'GET',
    path: '/api/webhooks/:id/deliveries',
    key: 'account',
    summary: "One page of a webhook's deliveries, newest first",
    input: z.strictObject({
      id,
      state: deliveryState.optional(),
      after: z.string().max(300).optional().describe("The previous page's `next`"),
      limit: numeric(z.number().int().min(1).max(200)).default(50),
    }),
    reply: z.object({ deliveries: z.array(delivery), next: z.string().optional() }),
  },
  resendDelivery: {
    method: 'POST',
    path: '/api/webhooks/:id/deliveries/:delivery_id/resend',
    key: 'account',
    summary: 'Send a delivery again now, under the same `webhook-id`, with a new day of retries',
    input: z.object({ id, delivery_id: id }),
    reply: delivery,
  },
} as const satisfies Record<string, Route>;
