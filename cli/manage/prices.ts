import { decimal } from '../../common/decimal.js';
import { backendRoutes, type RouteReply } from '../../protocol/backend.js';
import {
  feature,
  LOCAL_PROVIDER,
  price,
  priceKey,
  quoted,
  usageKind,
  type Price,
} from '../../protocol/billing.js';
import { baseName } from '../../protocol/list-prices.js';
import { dollars, parseDollars } from './money.js';
import { AVA, type Action } from './run.js';
import { listing, printable, table } from './text.js';

type Scope = Omit<Price, 'usd_per_unit'>;
interface ScopeFlags {
  kind: string;
  provider?: string;
  model?: string;
}

function parseScope({ kind, provider, model }: ScopeFlags): Scope {
  const { data: known } = usageKind.safeParse(kind);
  if (!known) throw new Error(`There is no kind "${kind}". Choose from: ${usageKind.options.join(', ')}`);
  const { data: scope } = price.omit({ usd_per_unit: true }).safeParse({ kind, provider, model });
  if (!scope) throw new Error('--provider and --model must be 1 to 200 characters');
  return scope;
}

function isFor(scope: Scope, row: Price): boolean {
  return priceKey(row) === priceKey(scope);
}

function described({ kind, provider, model }: Scope): string {
  return `${kind} (${provider ?? 'any hosted provider'}, ${model ?? 'any model'})`;
}

type ListPrice = RouteReply<'getListPrices'>['list_prices'][number];

/** A table for each source, under a line that names it. */
function bySource(rows: ListPrice[]): string[] {
  const tables = new Map<string, string[][]>();
  for (const row of rows) {
    const heading = `From ${row.source}, read in ${row.via} on ${row.date}. ${row.note ?? ''}`.trim();
    const cells = tables.get(heading) ?? [];
    cells.push([`  ${row.provider}`, row.model, row.kind, row.variant ?? '', quoted(row)]);
    tables.set(heading, cells);
  }
  return [...tables].flatMap(([heading, cells]) => [printable(heading), ...table(cells), '']);
}

function unpricedTable(unpriced: RouteReply<'reviewPrices'>['unpriced']): string[] {
  if (unpriced.length === 0) return [];
  const rows = unpriced.map((row) => [
    row.kind,
    row.provider,
    row.model,
    row.last_used,
    row.priced_by === 'fallback' ? 'the fallback' : 'nothing, as the server is self-hosted',
  ]);
  return [
    ...table([['NO PRICE', 'PROVIDER', 'MODEL', 'LAST USED', 'COSTS'], ...rows]),
    `Price each with: ${AVA} prices set <kind> <usd> --per <units> --model <model>`,
    '',
  ];
}

const warningLines = ({ warning, ...row }: RouteReply<'setPrices'>[number]) =>
  warning ? [printable(`Warning: the price of ${described(row)} matches no usage. ${warning}`)] : [];

const list: Action<Omit<ScopeFlags, 'kind'>> = async ({ backend }, { provider, model }) => {
  const { prices, unpriced } = await backend.call('reviewPrices', {});
  const { list_prices: all, fallbacks } = await backend.call('getListPrices', {});
  const features = await backend.call('getFeatureRates', {});
  const list_prices = all.filter(
    (row) =>
      (!provider || row.provider === provider.toLowerCase()) &&
      (!model || baseName(row.model) === baseName(model)),
  );
  const cost = (row: Price) => [dollars(row.usd_per_unit), quoted(row)];
  return {
    json: { prices, unpriced, list_prices, fallbacks, features },
    lines: [
      ...(list_prices.length > 0
        ? ['LIST PRICES', ...bySource(list_prices)]
        : ['No list price matches.', '']),
      ...table([['FALLBACK', 'PER UNIT', 'THAT IS'], ...fallbacks.map((row) => [row.kind, ...cost(row)])]),
      `These apply where no price does. The provider "${LOCAL_PROVIDER}" is free unless a price names it.`,
      '',
      ...listing(
        ['YOUR PRICES', 'PROVIDER', 'MODEL', 'PER UNIT', 'THAT IS'],
        prices.map((row) => [row.kind, row.provider ?? '(any)', row.model ?? '(any)', ...cost(row)]),
        `You have set no prices. To override a list price: ${AVA} prices set <kind> <usd>`,
      ),
      ...prices.flatMap(warningLines),
      '',
      ...unpricedTable(unpriced),
      ...table([
        ['FEATURE', 'ADDS'],
        ...feature.options.map((name) => [name, `${decimal(features[name])}%`]),
      ]),
    ],
  };
};

const set: Action<ScopeFlags & { usd: string; per: string }> = async ({ backend }, input) => {
  const scope = parseScope(input);
  if (!/^[1-9]\d{0,11}$/.test(input.per)) throw new Error('--per must be a whole number, such as 1000000');
  const row = { ...scope, usd_per_unit: parseDollars('The price', input.usd, BigInt(input.per)) };
  if (!price.safeParse(row).success) throw new Error('The price must be at most $1000 a unit. See --per');

  const others = (await backend.call('getPrices', {})).filter((each) => !isFor(scope, each));
  const stored = (await backend.call('setPrices', { prices: [...others, row] })).at(-1) ?? row;
  return {
    json: stored,
    lines: [
      `From now on, ${described(scope)} costs ${dollars(row.usd_per_unit)} a unit: ${quoted(row)}.`,
      ...warningLines(stored),
    ],
  };
};

const remove: Action<ScopeFlags> = async ({ backend }, input) => {
  const scope = parseScope(input);
  const prices = await backend.call('getPrices', {});
  const row = prices.find((each) => isFor(scope, each));
  if (!row) throw new Error(`No price is set for ${described(scope)}. See: ${AVA} prices list`);
  await backend.call('setPrices', { prices: prices.filter((each) => !isFor(scope, each)) });
  return { json: row, lines: [`Removed the price of ${described(scope)}, which was ${quoted(row)}.`] };
};

const setFeature: Action<{ name: string; percent: string }> = async ({ backend }, input) => {
  const { data: name } = feature.safeParse(input.name);
  if (!name)
    throw new Error(`There is no feature "${input.name}". Choose from: ${feature.options.join(', ')}`);
  const percent = /^\d*\.?\d+%?$/.test(input.percent) ? parseFloat(input.percent) : NaN;
  if (!backendRoutes.setFeatureRates.input.shape[name].safeParse(percent).success) {
    throw new Error('The percentage must be from 0 to 1000, such as 25 or 12.5');
  }
  const before = await backend.call('getFeatureRates', {});
  return {
    json: await backend.call('setFeatureRates', { ...before, [name]: percent }),
    lines: [
      `From now on, ${name} adds ${decimal(percent)}% to the cost of a session's usage while it is on.`,
    ],
  };
};

export const actions = { list, set, remove, feature: setFeature };
