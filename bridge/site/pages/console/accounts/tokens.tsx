import type { RouteReply } from '../../../../../protocol/backend.js';
import { Copyable, Dialog, Field, DialogButton } from '../parts/dialog.js';
import { DAY_MS, utcDay } from '../../format.js';
import { Named, Table } from '../parts/table.js';
import { Badge, Section } from '../parts/view.js';

type Account = RouteReply<'getAccount'>;
type Token = RouteReply<'listTokens'>['tokens'][number];

const LIFETIMES: [days: string, string][] = [
  ['', 'Never'],
  ['1', 'In a day'],
  ['30', 'In 30 days'],
  ['365', 'In a year'],
];

export function NewToken({ owner, token }: { owner: string; token: string }) {
  const link = `${location.origin}/docs#playground&token=${encodeURIComponent(token)}`;
  return (
    <Dialog title={`A token for ${owner}`}>
      <p>
        Copy it now: it is shown only once. Whoever has it, or the link, can spend this account’s balance.
      </p>
      <Copyable label="Token" text={token} />
      <Copyable label="Playground link" text={link} />
      <p>
        <a href={link} target="_blank" rel="noreferrer">
          Open the playground in a new tab
        </a>
      </p>
    </Dialog>
  );
}

function IssueToken({ account }: { account: Account }) {
  return (
    <Dialog
      title={`Issue a token for ${account.name}`}
      verb="Issue token"
      onSubmit={async (api, field) => {
        const { token } = await api.call('createToken', {
          id: account.id,
          name: field('name') || undefined,
          ttl_seconds: (Number(field('days')) * DAY_MS) / 1000 || undefined,
        });
        return [`Issued a token for ${account.name}.`, <NewToken owner={account.name} token={token} />];
      }}
    >
      <Field label="Name" name="name" hint="What it is for, such as “iOS app”." input={{ maxLength: 200 }} />
      <Field label="Expires" name="days" options={LIFETIMES} />
    </Dialog>
  );
}

function expiry({ expires_at }: Token) {
  if (!expires_at) return 'Never';
  return Date.parse(expires_at) < Date.now() ? <Badge tone="warn">Expired</Badge> : utcDay(expires_at);
}

export function Tokens({ account, tokens }: { account: Account; tokens: Token[] }) {
  const issue = (
    <DialogButton verb="Issue a token">
      <IssueToken account={account} />
    </DialogButton>
  );
  return (
    <Section title="Tokens" actions={issue}>
      <Table
        of="tokens"
        rows={tokens}
        id={({ id }) => id}
        columns={[
          { title: 'Token', cell: ({ id, name }) => <Named name={name} id={id} /> },
          { title: 'Issued', cell: ({ created_at }) => utcDay(created_at) },
          { title: 'Expires', cell: expiry },
        ]}
        actions={({ id, name }) => (
          <DialogButton verb="Revoke" about={name} look="danger">
            <Dialog
              title={`Revoke “${name}”?`}
              verb="Revoke token"
              destructive
              onSubmit={(api) => api.call('revokeToken', { id }).then(() => `Revoked “${name}”.`)}
            >
              <p>It and the widget tokens that it issued will stop working, and their calls will end.</p>
            </Dialog>
          </DialogButton>
        )}
        empty="This account has no token, so nobody can call on it. Issue one to get a playground link."
      />
    </Section>
  );
}
