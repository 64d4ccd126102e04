import { decimal } from '../../common/decimal.js';
import { usageCsv } from '../../common/usage-csv.js';
import { backendRoutes, type BackendApi, type RouteInput } from '../../protocol/backend.js';
import { usageKind } from '../../protocol/billing.js';
import { findAccount, named } from './lookup.js';
import { dollars } from './money.js';
import { AVA, type Action } from './run.js';
import { table } from './text.js';

interface Flags {
  account?: string;
  by: RouteInput<'sumUsage'>['by'];
  session?: string;
  from?: string;
  to?: string;
  csv?: true;
  all?: true;
}

/** Sums of seconds carry floating-point noise. The CSV and JSON keep every digit. */
const quantity = (sum: number) => decimal(Number(sum.toFixed(3)));

function checkFilter({ session, from, to }: Flags): void {
  const { shape } = backendRoutes.sumUsage.input;
  if (!shape.session_id.safeParse(session).success) throw new Error("--session must be a session's id");
  if (!shape.from.safeParse(from).success) throw new Error('--from must be a day, such as 2026-01-31');
  if (!shape.to.safeParse(to).success) throw new Error('--to must be a day, such as 2026-01-31');
  if (from && to && from > to) throw new Error('--from must not be after --to');
}

/** A deleted account has no name, so only its id finds it. */
async function findLedger(backend: BackendApi, wanted: string | undefined) {
  try {
    const account = await findAccount(backend, wanted);
    return { ...account, title: `account ${named(account)}` };
  } catch (error) {
    // An operator's own backend may lack the route.
    const spend = await backend.call('listSpend', {}).catch(() => undefined);
    const deleted = spend?.deleted_accounts.find(({ id }) => id === wanted);
    if (!deleted) throw error;
    return { ...deleted, name: '', title: `deleted account ${deleted.id}` };
  }
}

async function* asCsv(...wanted: Parameters<typeof usageCsv>): AsyncGenerator<string> {
  for await (const { csv } of usageCsv(...wanted)) yield csv;
}

/** `--csv` alone exports the only account, or every account where there are several. */
async function isOfEveryAccount(
  backend: BackendApi,
  { all, csv, account, session }: Flags,
): Promise<boolean> {
  if (all) return true;
  if (!csv || account !== undefined || session !== undefined) return false;
  return (await backend.call('listAccounts', {})).accounts.length > 1;
}

export const usage: Action<Flags> = async ({ backend }, flags) => {
  checkFilter(flags);
  const { by, session, from, to } = flags;
  if (await isOfEveryAccount(backend, flags)) return { document: asCsv(backend, { from, to }) };
  const account = await findLedger(backend, flags.account);
  const filter = { session_id: session, from, to };
  if (flags.csv) return { document: asCsv(backend, filter, account) };

  const { totals, cost_usd, expired } = await backend.call('sumUsage', { ...filter, id: account.id, by });
  const kinds = usageKind.options.filter((kind) => totals.some(({ quantities }) => kind in quantities));
  const quantitiesOf = (rows: typeof totals) =>
    kinds.map((kind) => rows.reduce((sum, { quantities }) => sum + (quantities[kind] ?? 0), 0));
  const rows =
    by === 'kind'
      ? [
          ['KIND', 'QUANTITY', 'COST'],
          ...totals.map((row) => [
            row.key,
            quantity(Object.values(row.quantities)[0] ?? 0),
            dollars(row.cost_usd),
          ]),
          ['Total', '', dollars(cost_usd)],
        ]
      : [
          [by === 'day' ? 'day (UTC)' : by, ...kinds, 'cost'].map((title) => title.toUpperCase()),
          ...totals.map((row) => [row.key, ...quantitiesOf([row]).map(quantity), dollars(row.cost_usd)]),
          ['Total', ...quantitiesOf(totals).map(quantity), dollars(cost_usd)],
        ];
  return {
    json: { account_id: account.id, by, totals, cost_usd, expired, balance_usd: account.balance_usd },
    lines: [
      ...(totals.length > 0 ? table(rows) : [(session ?? from ?? to) ? 'No usage matches.' : 'No usage.']),
      '',
      ...(expired && (by === 'session' || session)
        ? [`Lines up to ${expired.through} have expired, and their ${dollars(expired.cost_usd)} is left out.`]
        : []),
      ...(by === 'session' && totals.length > 0
        ? [`For what happened in one: ${AVA} calls show <session>`]
        : []),
      `The ${account.title} has a balance of ${dollars(account.balance_usd)}.`,
    ],
  };
};
