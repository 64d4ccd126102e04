import { useState } from 'preact/hooks';
import {
  DELIVERY_STATES,
  WEBHOOK_EVENTS,
  type Delivery,
  type Webhook,
} from '../../../../../protocol/routes/webhooks.js';
import { count, dayAndTime, utcDay } from '../../format.js';
import { callHref } from '../calls/address.js';
import { explain, InputError } from '../failure.js';
import { Checkbox, Copyable, Dialog, DialogButton, Field } from '../parts/dialog.js';
import { LIVE_MS, SLOW_MS, usePolling } from '../parts/polling.js';
import { CursorPages, Named, PAGE_ROWS, Table, type Column } from '../parts/table.js';
import { Badge, Section, type Tone } from '../parts/view.js';

const STATES: Record<Delivery['state'], [string, Tone]> = {
  pending: ['Pending', 'warn'],
  delivered: ['Delivered', 'good'],
  failed: ['Failed', 'bad'],
};

const addressOf = ({ url }: Webhook) => url ?? 'A URL that AVA_SECRET does not open';

function CreateWebhook({ accountId }: { accountId: string }) {
  return (
    <Dialog
      title="New webhook"
      verb="Create webhook"
      onSubmit={async (api, field) => {
        const events = WEBHOOK_EVENTS.filter((event) => field(event));
        if (events.length === 0) throw new InputError('Choose at least one event.');
        const { secret } = await api.call('createWebhook', {
          account_id: accountId,
          url: field('url'),
          events,
        });
        return [
          'Created the webhook.',
          <Dialog title="The webhook’s secret">
            <p>
              Copy it now: it is shown only once. The receiver verifies each delivery’s signature with it.
            </p>
            <Copyable label="Secret" text={secret} />
          </Dialog>,
        ];
      }}
    >
      <Field
        label="URL"
        name="url"
        required
        code
        input={{ inputMode: 'url', maxLength: 2000 }}
        hint="Each event is posted to it as JSON."
      />
      <div role="group" aria-label="Events">
        {WEBHOOK_EVENTS.map((event) => (
          <Checkbox key={event} label={event} name={event} initial />
        ))}
      </div>
    </Dialog>
  );
}

const DELIVERY_COLUMNS: Column<Delivery>[] = [
  {
    title: 'Event',
    cell: ({ id, event, call_id }) => <Named name={event} id={id} href={callHref(call_id)} />,
  },
  { title: 'Created', cell: ({ created_at }) => dayAndTime(created_at) },
  {
    title: 'State',
    cell: ({ state, next_attempt_at }) => (
      <>
        <Badge tone={STATES[state][1]}>{STATES[state][0]}</Badge>
        {next_attempt_at && <span class="id">Next {dayAndTime(next_attempt_at)}</span>}
      </>
    ),
  },
  { title: 'Attempts', cell: ({ attempts }) => count(attempts), numeric: true },
  {
    title: 'Last answer',
    cell: ({ last_status, last_error }) => (
      <span class="detail">{last_error ?? (last_status ? `HTTP ${last_status}` : 'None yet')}</span>
    ),
  },
];

function Deliveries({ webhook }: { webhook: Webhook }) {
  const { id } = webhook;
  const [state, setState] = useState<Delivery['state']>();
  const [cursors, setCursors] = useState<string[]>([]);
  const after = cursors.at(-1);
  const { value: page, error } = usePolling(
    (api) => api.call('listDeliveries', { id, state, after, limit: PAGE_ROWS }),
    LIVE_MS,
    [state, after].join(),
  );
  const next = page?.next;
  const choice = (
    <select
      aria-label="Deliveries to show"
      onChange={(event) => {
        setState(DELIVERY_STATES.find((one) => one === event.currentTarget.value));
        setCursors([]);
      }}
    >
      <option value="">All</option>
      {DELIVERY_STATES.map((one) => (
        <option key={one} value={one}>
          {STATES[one][0]}
        </option>
      ))}
    </select>
  );
  return (
    <Section title={`Deliveries to ${addressOf(webhook)}`} actions={choice}>
      {page ? (
        <Table
          of="deliveries"
          rows={page.deliveries}
          id={(delivery) => delivery.id}
          columns={DELIVERY_COLUMNS}
          actions={({ id: delivery_id, event }) => (
            <DialogButton verb="Resend" about={delivery_id}>
              <Dialog
                title={`Resend this ${event}?`}
                verb="Resend"
                onSubmit={(api) =>
                  api.call('resendDelivery', { id, delivery_id }).then(() => `Resending ${delivery_id}.`)
                }
              >
                <p>It is sent now under the same id, and retried for a day if that fails.</p>
              </Dialog>
            </DialogButton>
          )}
          empty={
            state ? `No deliveries are ${state}.` : 'No deliveries yet. The account’s next call makes one.'
          }
        />
      ) : (
        <p class="empty">{error ? explain(error) : 'Loading…'}</p>
      )}
      <CursorPages
        of="deliveries"
        onNewer={after ? () => setCursors(cursors.slice(0, -1)) : undefined}
        onOlder={next ? () => setCursors([...cursors, next]) : undefined}
      />
    </Section>
  );
}

export function Webhooks({ accountId }: { accountId: string }) {
  const polled = usePolling((api) => api.call('listWebhooks', { account_id: accountId }), SLOW_MS);
  const [openId, setOpenId] = useState<string>();
  const webhooks = polled.value?.webhooks ?? [];
  const open = webhooks.find(({ id }) => id === openId);
  const create = (
    <DialogButton verb="New webhook">
      <CreateWebhook accountId={accountId} />
    </DialogButton>
  );
  return (
    <>
      <Section title="Webhooks" polled={polled} actions={create}>
        <Table
          of="webhooks"
          rows={webhooks}
          id={({ id }) => id}
          columns={[
            { title: 'Webhook', cell: (webhook) => <Named name={addressOf(webhook)} id={webhook.id} /> },
            { title: 'Events', cell: ({ events }) => <span class="detail">{events.join(', ')}</span> },
            { title: 'Created', cell: ({ created_at }) => utcDay(created_at) },
          ]}
          actions={(webhook) => (
            <>
              <button
                aria-label={`Deliveries to ${addressOf(webhook)}`}
                aria-pressed={webhook === open}
                onClick={() => setOpenId(webhook === open ? undefined : webhook.id)}
              >
                Deliveries
              </button>
              <DialogButton verb="Delete" about={addressOf(webhook)} look="danger">
                <Dialog
                  title="Delete this webhook?"
                  verb="Delete webhook"
                  destructive
                  onSubmit={(api) =>
                    api.call('deleteWebhook', { id: webhook.id }).then(() => 'Deleted the webhook.')
                  }
                >
                  <p>Its deliveries are deleted with it, and those that are pending are never sent.</p>
                  <code class="id">{addressOf(webhook)}</code>
                </Dialog>
              </DialogButton>
            </>
          )}
          empty="No webhooks. One tells the account’s own systems when a call starts, ends or has been analysed."
        />
      </Section>
      {open && <Deliveries key={open.id} webhook={open} />}
    </>
  );
}
