import type { RouteReply } from '../../../../../protocol/backend.js';
import { Dialog, Field, DialogButton } from '../parts/dialog.js';
import { count, usd, utcDay } from '../../format.js';
import { SLOW_MS, usePolling } from '../parts/polling.js';
import { Named, Table, type Column } from '../parts/table.js';
import { Badge, Section, Tiles, View } from '../parts/view.js';
import { parseUsd } from './amount.js';
import { ExportUsage } from './export-usage.js';
import { accountHref } from './link.js';
import { NewToken } from './tokens.js';
import { TopUp } from './top-up.js';

type Spend = RouteReply<'listSpend'>;
type Row = Spend['accounts'][number];

const isEmpty = ({ postpaid, balance_usd }: Row) => !postpaid && balance_usd <= 0;

function walletBadge(account: Row) {
  if (account.postpaid) return <Badge tone="plain">Postpaid</Badge>;
  return isEmpty(account) ? <Badge tone="bad">Empty</Badge> : <Badge tone="good">In credit</Badge>;
}

const money = <Field extends string>(title: string, field: Field): Column<Record<Field, number>> => ({
  title,
  cell: (account) => usd(account[field]),
  order: (account) => account[field],
  numeric: true,
});

const COLUMNS: Column<Row>[] = [
  {
    title: 'Account',
    cell: ({ id, name }) => <Named name={name} id={id} href={accountHref(id)} />,
    order: ({ name }) => name,
  },
  { title: 'Wallet', cell: walletBadge },
  money('Balance', 'balance_usd'),
  money('Today', 'today_usd'),
  money('30 days', 'last_30_days_usd'),
];

const DELETED_COLUMNS: Column<Spend['deleted_accounts'][number]>[] = [
  { title: 'Account', cell: ({ id }) => <code>{id}</code> },
  { title: 'Deleted', cell: ({ deleted_at }) => utcDay(deleted_at), order: ({ deleted_at }) => deleted_at },
  money('Paid', 'paid_usd'),
  money('Spent', 'cost_usd'),
  money('Balance', 'balance_usd'),
];

function Totals({ accounts, deleted }: { accounts: Row[]; deleted: Spend['deleted_accounts'] }) {
  const balances = usd(accounts.reduce((sum, { balance_usd }) => sum + balance_usd, 0));
  const total = (field: 'today_usd' | 'last_30_days_usd') =>
    usd([...accounts, ...deleted].reduce((sum, account) => sum + account[field], 0));
  return (
    <Tiles
      tiles={[
        {
          name: 'Accounts',
          figure: count(accounts.length),
          note: `${count(accounts.filter(isEmpty).length)} with an empty wallet`,
        },
        { name: 'Balances', figure: balances, note: 'Of all accounts' },
        { name: 'Spent today', figure: total('today_usd'), note: 'Since midnight UTC' },
        { name: 'Spent in 30 days', figure: total('last_30_days_usd'), note: 'Today included' },
      ]}
    />
  );
}

function CreateAccount() {
  return (
    <Dialog
      title="New account"
      verb="Create account"
      onSubmit={async (api, field) => {
        const name = field('name');
        const { token } = await api.call('createAccount', {
          name,
          balance_usd: parseUsd(field('balance') || '0'),
        });
        return [`Created ${name}.`, <NewToken owner={name} token={token} />];
      }}
    >
      <Field label="Name" name="name" required input={{ maxLength: 200 }} />
      <Field
        label="Opening balance in US dollars"
        name="balance"
        initial="10"
        input={{ inputMode: 'decimal' }}
        hint="Its calls are refused while its wallet is empty."
      />
    </Dialog>
  );
}

export function Accounts() {
  const polled = usePolling((api) => api.call('listSpend', {}), SLOW_MS);
  const actions = (
    <>
      <DialogButton verb="Export usage">
        <ExportUsage />
      </DialogButton>
      <DialogButton verb="New account" look="primary">
        <CreateAccount />
      </DialogButton>
    </>
  );
  return (
    <View title="Accounts" polled={polled} actions={actions}>
      {({ accounts, deleted_accounts: deleted }) => (
        <>
          <Totals accounts={accounts} deleted={deleted} />
          <div class="card">
            <Table
              of="accounts"
              rows={[...accounts].reverse()}
              id={({ id }) => id}
              text={({ id, name }) => `${name} ${id}`}
              columns={COLUMNS}
              actions={(account) => (
                <DialogButton verb="Top up" about={account.name}>
                  <TopUp account={account} />
                </DialogButton>
              )}
              empty="No accounts yet. An account has a wallet, personas, and the tokens that callers connect with."
            />
          </div>
          {deleted.length > 0 && (
            <Section title="Deleted accounts">
              <Table
                of="deleted accounts"
                rows={[...deleted].reverse()}
                id={({ id }) => id}
                text={({ id }) => id}
                columns={DELETED_COLUMNS}
                empty="None."
              />
            </Section>
          )}
        </>
      )}
    </View>
  );
}
