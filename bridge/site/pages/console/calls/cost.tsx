import { readCallUsage, usageByModel, type BilledLine } from '../../../../../common/usage-lines.js';
import type { CallRecord } from '../../../../../protocol/calls.js';
import { clock, count, counted, usd } from '../../format.js';
import { explain } from '../failure.js';
import { KINDS } from '../kinds.js';
import { SLOW_MS, usePolling } from '../parts/polling.js';
import { Table, type Column } from '../parts/table.js';
import { Section } from '../parts/view.js';

type Row = ReturnType<typeof usageByModel>[number];

const COLUMNS: Column<Omit<Row, 'key'>>[] = [
  { title: 'Kind', cell: ({ kind }) => KINDS[kind][0] },
  { title: 'Provider', cell: ({ provider }) => <bdi>{provider}</bdi> },
  { title: 'Model', cell: ({ model }) => <bdi>{model}</bdi> },
  { title: 'Used', cell: ({ kind, quantity }) => `${count(quantity)} ${KINDS[kind][1]}`, numeric: true },
  { title: 'Cost', cell: ({ cost_usd }) => usd(cost_usd), order: ({ cost_usd }) => cost_usd, numeric: true },
];

const TIME: Column<BilledLine> = {
  title: 'Time',
  cell: ({ timestamp }) => clock(Date.parse(timestamp), true),
};

export function Cost({ call }: { call: CallRecord }) {
  const { value: lines, error } = usePolling((api) => readCallUsage(api, call), SLOW_MS, '', call.cost_usd);
  return (
    <Section title="Cost">
      {lines ? (
        <Table
          of="cost by model"
          rows={usageByModel(lines)}
          id={({ key }) => key}
          columns={COLUMNS}
          empty={call.cost_usd > 0 ? 'Its usage lines have expired.' : 'No usage.'}
        />
      ) : (
        <p class="empty">{error ? explain(error) : 'Loading…'}</p>
      )}
      {lines && lines.length > 0 && (
        <details class="more">
          <summary>{counted(lines.length, 'usage line')}</summary>
          <Table<BilledLine>
            of="usage lines"
            rows={lines}
            id={({ id }) => id}
            columns={[TIME, ...COLUMNS]}
            empty="None."
          />
        </details>
      )}
    </Section>
  );
}
