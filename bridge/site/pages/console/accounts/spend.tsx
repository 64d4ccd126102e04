import { useState } from 'preact/hooks';
import type { BackendApi } from '../../../../../protocol/backend.js';
import type { UsageKind } from '../../../../../protocol/billing.js';
import { count, DAY_MS, usd, utcDay } from '../../format.js';
import { callHref } from '../calls/address.js';
import { KINDS } from '../kinds.js';
import { Plot } from '../parts/plot.js';
import { ONCE, usePolling } from '../parts/polling.js';
import { Table } from '../parts/table.js';
import { Section } from '../parts/view.js';

export const SPEND_DAYS = 30;

export async function readSpend(api: BackendApi, id: string) {
  const from = utcDay(Date.now() - (SPEND_DAYS - 1) * DAY_MS);
  const [byDay, byKind] = await Promise.all([
    api.call('sumUsage', { id, from, by: 'day' }),
    api.call('sumUsage', { id, from, by: 'kind' }),
  ]);
  const costs = new Map(byDay.totals.map(({ key, cost_usd }) => [key, cost_usd]));
  return {
    total: byDay.cost_usd,
    days: Array.from({ length: SPEND_DAYS }, (_, at) => {
      const day = utcDay(Date.parse(from) + at * DAY_MS);
      return { day, cost: costs.get(day) ?? 0 };
    }),
    kinds: byKind.totals.map(({ key, quantities, cost_usd }) => {
      const [name, unit] = KINDS[key as UsageKind];
      return { name, used: `${count(quantities[key as UsageKind] ?? 0)} ${unit}`, cost: cost_usd };
    }),
  };
}

const shortDay = new Intl.DateTimeFormat('en-US', { month: 'short', day: 'numeric', timeZone: 'UTC' });

export function Spend({ spend: { days, kinds } }: { spend: Awaited<ReturnType<typeof readSpend>> }) {
  return (
    <Section title={`Spend in the last ${SPEND_DAYS} days`}>
      <div class="halves">
        <Plot
          title="By day"
          unit="US dollars"
          across="Day (UTC)"
          moments={days.map(({ day }) => shortDay.format(new Date(day)))}
          series={[{ name: 'Spend', look: 'first', values: days.map(({ cost }) => cost) }]}
          bars
          format={usd}
          finest={0.001}
          empty="Nothing spent."
        />
        <Table
          of="spend by kind"
          rows={kinds}
          id={({ name }) => name}
          columns={[
            { title: 'Kind', cell: ({ name }) => name },
            { title: 'Used', cell: ({ used }) => used, numeric: true },
            { title: 'Cost', cell: ({ cost }) => usd(cost), order: ({ cost }) => cost, numeric: true },
          ]}
          empty="No usage yet. It shows here, by kind, after the first turn of a call."
        />
      </div>
    </Section>
  );
}

/** One day at a time, and read once, since a busy account has many thousands of calls a day. */
export function SpendByCall({ accountId: id }: { accountId: string }) {
  const today = utcDay(Date.now());
  const [day, setDay] = useState(today);
  const polled = usePolling(
    (api) => api.call('sumUsage', { id, from: day, to: day, by: 'session' }),
    ONCE,
    day,
  );
  const choice = (
    <input
      type="date"
      aria-label="Day (UTC)"
      max={today}
      defaultValue={today}
      onChange={({ currentTarget: { value, validity } }) => value && validity.valid && setDay(value)}
    />
  );
  return (
    <Section title="Spend by call" polled={polled} actions={choice}>
      <Table
        of="spend by call"
        rows={polled.value?.totals ?? []}
        id={({ key }) => key}
        text={({ key }) => key}
        columns={[
          {
            title: 'Call',
            cell: ({ key }) => (
              <bdi>
                <a href={callHref(key)}>{key}</a>
              </bdi>
            ),
          },
          {
            title: 'Cost',
            cell: ({ cost_usd }) => usd(cost_usd),
            order: ({ cost_usd }) => cost_usd,
            numeric: true,
          },
        ]}
        empty="Nothing was spent on that day."
      />
    </Section>
  );
}
