import type { BackendApi } from '../../../../../protocol/backend.js';
import type { LiveSession } from '../../../../../protocol/routes/operations.js';
import { AccountLink } from '../accounts/link.js';
import { callHref } from '../calls/address.js';
import { PROTOCOLS, readDirectory } from '../calls/labels.js';
import { Dialog, DialogButton } from '../parts/dialog.js';
import { count, duration } from '../../format.js';
import { SLOW_MS, usePolling } from '../parts/polling.js';
import { Named, Table, type Column } from '../parts/table.js';
import { Badge, Section } from '../parts/view.js';
import { nameOf } from './workers.js';

/** A session with the names that its ids stand for. An id stands in until the name has been read. */
type Call = LiveSession & { account: string; persona?: string; worker: string };

const PEOPLE_NAMED = 4;

async function readLabels(api: BackendApi): Promise<Map<string, string>> {
  const [{ accounts: names, personas }, { workers }] = await Promise.all([
    readDirectory(api),
    api.call('listWorkers', {}),
  ]);
  for (const worker of workers) names.set(worker.id, nameOf(worker));
  for (const { id, name } of personas.values()) names.set(id, name);
  return names;
}

const peopleIn = ({ people }: Call) => people.map(({ name, identity }) => name || identity);

function people(call: Call) {
  const names = peopleIn(call);
  const more = names.length - PEOPLE_NAMED;
  if (names.length === 0) return <span class="quiet">Nobody</span>;
  return (
    <bdi class="detail">{`${names.slice(0, PEOPLE_NAMED).join(', ')}${more > 0 ? ` and ${more} more` : ''}`}</bdi>
  );
}

const SHARED: Column<Call>[] = [
  {
    title: 'Account',
    cell: ({ account_id, account }) => <AccountLink id={account_id} name={account} />,
    order: ({ account }) => account,
  },
  {
    title: 'Persona',
    cell: ({ persona }) => (persona ? <bdi>{persona}</bdi> : <span class="quiet">None</span>),
  },
  {
    title: 'Worker',
    cell: ({ worker }) => <bdi>{worker}</bdi>,
    order: ({ worker }) => worker,
  },
  {
    title: 'Length',
    cell: ({ started_at }) => duration(Date.now() - Date.parse(started_at)),
    order: ({ started_at }) => -Date.parse(started_at),
    numeric: true,
  },
];

export function EndWarning({ inRoom }: { inRoom: boolean }) {
  return (
    <p>
      {inRoom
        ? 'Ava leaves the room within two seconds, and the people in it stay.'
        : 'The caller is cut off within two seconds.'}{' '}
      Its token still works, so revoke that to keep the caller out.
    </p>
  );
}

function end({ id, account, transport, room, ending }: Call) {
  if (ending) return <Badge tone="warn">Ending</Badge>;
  const inRoom = transport === 'room';
  return (
    <DialogButton verb="End" about={inRoom ? room : id} look="danger">
      <Dialog
        title={`End this call of ${account}?`}
        verb="End call"
        destructive
        onSubmit={(api) => api.call('endSession', { id }).then(() => `Ending the call ${id}.`)}
      >
        <EndWarning inRoom={inRoom} />
        <code class="id">{inRoom ? room : id}</code>
      </Dialog>
    </DialogButton>
  );
}

function searched(call: Call): string {
  const { id, room, account, account_id, persona, worker, protocol, client_source } = call;
  return [id, room, account, account_id, persona, worker, protocol, client_source, ...peopleIn(call)].join(
    ' ',
  );
}

export function LiveSessions({ sessions }: { sessions: LiveSession[] }) {
  const labels = usePolling(readLabels, SLOW_MS).value;
  const label = (id: string) => labels?.get(id) ?? id;
  const calls = sessions.map((session): Call => ({
    ...session,
    worker: label(session.worker_id),
    account: label(session.account_id),
    persona: session.persona_id && label(session.persona_id),
  }));
  const sockets = calls.filter(({ transport }) => transport === 'socket');
  const rooms = calls.filter(({ transport }) => transport === 'room');
  const shared = { id: ({ id }: Call) => id, text: searched, actions: end };
  return (
    <>
      <Section title={`Live sessions (${count(sockets.length)})`}>
        <Table
          {...shared}
          of="sessions"
          rows={sockets}
          columns={[
            {
              title: 'Session',
              cell: (call) => (
                <Named
                  name={`${PROTOCOLS[call.protocol]} · ${call.client_source}`}
                  id={call.id}
                  href={callHref(call.id)}
                />
              ),
            },
            ...SHARED,
          ]}
          empty={
            <>
              Nobody is connected through a bridge. A call from the <a href="/docs#playground">playground</a>{' '}
              shows here within seconds.
            </>
          }
        />
      </Section>
      <Section title={`Live rooms (${count(rooms.length)})`}>
        <Table
          {...shared}
          of="rooms"
          rows={rooms}
          columns={[
            {
              title: 'Room',
              cell: ({ room, id }) => <Named name={room} id={id} href={callHref(id)} />,
              order: ({ room }) => room,
            },
            { title: 'People', cell: people },
            ...SHARED,
          ]}
          empty="Ava is in no room that people join directly, such as a meeting."
        />
      </Section>
    </>
  );
}
