import type { Delivery, WebhookEvent } from '../../protocol/routes/webhooks.js';
import { key, ownedBy, required } from '../backend/columns.js';
import type { Database, Json } from '../backend/tables.js';

/** Whoever changes a webhook's rows locks its account first. Pruning alone does not. */
export interface WebhookTables {
  /** `endpoint` is the URL and the signing secret, sealed. */
  webhooks: { id: string; account_id: string; events: Json; created_at: number; endpoint: string };
  /** Holds nothing of the call but its id. Each attempt reads the record, so what has been erased is not sent. */
  webhook_deliveries: {
    id: string;
    webhook_id: string;
    /** Its place among the webhook's deliveries. */
    position: number;
    call_id: string;
    event: WebhookEvent;
    created_at: number;
    /** When it was created or last resent. Retries and pruning count from here. */
    queued_at: number;
    state: Delivery['state'];
    /** Null unless it is pending. During an attempt, the end of the sender's lease. */
    next_attempt_at: number | null;
    attempts: number;
    /** The attempts that have failed since `queued_at`. */
    failures: number;
    last_attempt_at: number | null;
    last_status: number | null;
    last_error: string | null;
  };
}
export type DeliveryRow = WebhookTables['webhook_deliveries'];

export async function addWebhooks({ schema }: Database, padding: string): Promise<void> {
  const index = (name: string, ...columns: string[]) =>
    schema.createIndex(name).on('webhook_deliveries').columns(columns);
  const steps = [
    schema
      .createTable('webhooks')
      .addColumn('id', 'text', key)
      .addColumn('account_id', 'text', ownedBy('accounts'))
      .addColumn('events', 'text', required)
      .addColumn('created_at', 'bigint', required)
      .addColumn('padding', 'text', (column) => column.defaultTo(padding))
      .addColumn('endpoint', 'text', required),
    schema.createIndex('webhooks_of_account').on('webhooks').column('account_id'),
    schema
      .createTable('webhook_deliveries')
      .addColumn('id', 'text', key)
      .addColumn('webhook_id', 'text', ownedBy('webhooks'))
      .addColumn('position', 'bigint', required)
      .addColumn('call_id', 'text', ownedBy('calls'))
      .addColumn('event', 'text', required)
      .addColumn('created_at', 'bigint', required)
      .addColumn('queued_at', 'bigint', required)
      .addColumn('state', 'text', required)
      .addColumn('next_attempt_at', 'bigint')
      .addColumn('attempts', 'integer', required)
      .addColumn('failures', 'integer', required)
      .addColumn('last_attempt_at', 'bigint')
      .addColumn('last_status', 'integer')
      .addColumn('last_error', 'text'),
    index('deliveries_of_call', 'call_id'),
    index('deliveries_order', 'webhook_id', 'position'),
    index('deliveries_of_state', 'webhook_id', 'state', 'position'),
    index('deliveries_pending', 'webhook_id', 'next_attempt_at').where('next_attempt_at', 'is not', null),
    index('deliveries_age', 'queued_at'),
  ];
  for (const step of steps) await step.execute();
}
