import { useState } from 'preact/hooks';
import { readCallPage } from '../../../../../common/call-pages.js';
import { lengthMs } from '../../../../../common/call-text.js';
import type { BackendApi } from '../../../../../protocol/backend.js';
import type { CallSummary } from '../../../../../protocol/calls.js';
import { count, counted, dayAndTime, duration, usd } from '../../format.js';
import { AccountLink } from '../accounts/link.js';
import { explain } from '../failure.js';
import { LiveSessions } from '../operations/live-sessions.js';
import { LIVE_MS, ONCE, SLOW_MS, usePolling } from '../parts/polling.js';
import { CursorPages, Named, PAGE_ROWS, Table, type Column } from '../parts/table.js';
import { Section, View } from '../parts/view.js';
import { callHref, callsHref, type CallFilter } from './address.js';
import { Filters } from './filters.js';
import { readDirectory, Status, type Directory } from './labels.js';

/** How many requests one page may take, before the operator is asked whether to search further. */
const MAX_REQUESTS = 10;

/** By a page's address, that of the page before it. The API's cursors lead only to older calls. */
const newerPages = new Map<string, string>();

function readPage(api: BackendApi, filter: CallFilter, signal: AbortSignal) {
  const { account, persona, user, reason, ...rest } = filter;
  return readCallPage(
    api,
    { ...rest, persona_id: persona, user_id: user, end_reason: reason },
    { account, limit: PAGE_ROWS, maxRequests: MAX_REQUESTS, signal },
  );
}
type Page = Awaited<ReturnType<typeof readPage>>;

function columns(filter: CallFilter, directory?: Directory): Column<CallSummary>[] {
  const none = <span class="quiet">None</span>;
  return [
    {
      title: 'Call',
      cell: ({ id, started_at }) => (
        <Named name={dayAndTime(started_at)} id={id} href={callHref(id, filter)} />
      ),
    },
    {
      title: 'Account',
      cell: ({ account_id }) => <AccountLink id={account_id} name={directory?.accounts.get(account_id)} />,
    },
    {
      title: 'Persona',
      cell: ({ persona_id: id }) => (id ? <bdi>{directory?.personas.get(id)?.name ?? id}</bdi> : none),
    },
    { title: 'User', cell: ({ user_id }) => (user_id ? <bdi>{user_id}</bdi> : none) },
    {
      title: 'Status',
      cell: (call) => (
        <>
          <Status call={call} />
          {call.errors > 0 && <small class="faults">{counted(call.errors, 'error')}</small>}
        </>
      ),
    },
    { title: 'Turns', cell: ({ turns }) => count(turns), numeric: true },
    { title: 'Length', cell: (call) => duration(lengthMs(call)), numeric: true },
    { title: 'Cost', cell: ({ cost_usd }) => usd(cost_usd), numeric: true },
  ];
}

function progress({ calls, next, searched_to }: Page): string {
  const found = `Found ${counted(calls.length, 'call')}.`;
  if (next === undefined) return `${found} The search has reached the oldest call.`;
  return `${found} Calls ${searched_to ? `before ${dayAndTime(searched_to)}` : 'older than these'} have not been searched yet.`;
}

function Records({ filter }: { filter: CallFilter }) {
  const [repeats, setRepeats] = useState(0);
  const href = callsHref(filter);
  const directory = usePolling(readDirectory, SLOW_MS).value;
  const { value: page, error } = usePolling(
    (api, signal) => readPage(api, filter, signal),
    filter.q ? ONCE : href === callsHref({}) ? LIVE_MS : SLOW_MS,
    `${href} ${repeats}`,
  );

  function older() {
    const next = callsHref({ ...filter, after: page?.next });
    newerPages.set(next, href);
    location.hash = next;
  }

  function newer() {
    location.hash = newerPages.get(href) ?? callsHref({ ...filter, after: undefined });
  }

  return (
    <Section title="Past and live calls">
      <Filters filter={filter} directory={directory} onRepeat={() => setRepeats(repeats + 1)} />
      {error !== undefined && <p class="notice warn">{explain(error)}</p>}
      {page ? (
        <Table
          of="calls"
          rows={page.calls}
          id={({ id }) => id}
          columns={columns(filter, directory)}
          empty={
            href === callsHref({})
              ? 'No calls yet. Each is listed here from the moment that it starts.'
              : `No calls match${page.next ? ' so far' : ''}.`
          }
        />
      ) : (
        !error && <p class="empty">{filter.q ? 'Searching…' : 'Loading…'}</p>
      )}
      <CursorPages
        of="calls"
        note={page && filter.q && progress(page)}
        olderVerb={filter.q && 'Search older'}
        onNewer={filter.after ? newer : undefined}
        onOlder={page?.next ? older : undefined}
      />
    </Section>
  );
}

export function Calls({ filter }: { filter: CallFilter }) {
  const polled = usePolling((api) => api.call('listSessions', {}), LIVE_MS);
  return (
    <View title="Calls" polled={polled}>
      {({ sessions }) => (
        <>
          <Records filter={filter} />
          <LiveSessions sessions={sessions} />
        </>
      )}
    </View>
  );
}
