import type { BackendApi, RouteReply } from '../../../../../protocol/backend.js';
import { callsHref } from '../calls/address.js';
import { InputError } from '../failure.js';
import { Dialog, Field, DialogButton } from '../parts/dialog.js';
import { usd } from '../../format.js';
import { SLOW_MS, usePolling } from '../parts/polling.js';
import { Tiles, View } from '../parts/view.js';
import { ExportUsage } from './export-usage.js';
import { readSpend, Spend, SpendByCall, SPEND_DAYS } from './spend.js';
import { Tokens } from './tokens.js';
import { TopUp } from './top-up.js';
import { Webhooks } from './webhooks.js';

async function readAccount(api: BackendApi, id: string) {
  const [account, wallet, { tokens }, spend] = await Promise.all([
    api.call('getAccount', { id }),
    api.call('readWallet', { id }),
    api.call('listTokens', { id }),
    readSpend(api, id),
  ]);
  return { account, wallet, tokens, spend };
}

function DeleteAccount({ account: { id, name, balance_usd } }: { account: RouteReply<'getAccount'> }) {
  return (
    <Dialog
      title={`Delete ${name}?`}
      verb="Delete account"
      destructive
      onSubmit={async (api, field) => {
        if (field('name') !== name) throw new InputError('That is not this account’s name.');
        await api.call('deleteAccount', { id });
        location.replace('#accounts');
        return `Deleted ${name}.`;
      }}
    >
      <p>
        This ends its calls and deletes its name, tokens, personas and history. It cannot be undone. Its usage
        and its balance of {usd(balance_usd)} stay on record.
      </p>
      <Field label="Type its name to confirm" name="name" required />
    </Dialog>
  );
}

function balanceTile({ balance_usd, postpaid }: RouteReply<'readWallet'>) {
  const tile = { name: 'Balance', figure: usd(balance_usd) };
  if (postpaid) return { ...tile, note: 'Postpaid: calls go on below zero' };
  if (balance_usd > 0) return { ...tile, note: 'Prepaid: calls stop at zero' };
  return { ...tile, note: 'Empty: calls are refused', tone: 'bad' as const };
}

export function Account({ id }: { id: string }) {
  const polled = usePolling((api) => readAccount(api, id), SLOW_MS);
  const account = polled.value?.account;
  const actions = account && (
    <>
      <DialogButton verb="Export usage">
        <ExportUsage account={account} />
      </DialogButton>
      <DialogButton verb="Top up" look="primary">
        <TopUp account={account} />
      </DialogButton>
      <DialogButton verb="Delete" about="account" look="danger">
        <DeleteAccount account={account} />
      </DialogButton>
    </>
  );
  return (
    <>
      <p class="trail">
        <a href="#accounts">All accounts</a> / <code>{id}</code> ·{' '}
        <a href={callsHref({ account: id })}>Its calls</a>
      </p>
      <View title={account?.name ?? 'Account'} polled={polled} actions={actions}>
        {({ account, wallet, tokens, spend }) => (
          <>
            <Tiles
              tiles={[
                balanceTile(wallet),
                {
                  name: 'Spent today',
                  figure: usd(spend.days.at(-1)?.cost ?? 0),
                  note: 'Since midnight UTC',
                },
                { name: `Spent in ${SPEND_DAYS} days`, figure: usd(spend.total), note: 'Today included' },
              ]}
            />
            <Spend spend={spend} />
            <Tokens account={account} tokens={tokens} />
            <Webhooks accountId={id} />
            <SpendByCall accountId={id} />
          </>
        )}
      </View>
    </>
  );
}
