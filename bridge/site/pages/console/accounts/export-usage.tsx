import { useEffect, useRef, useState } from 'preact/hooks';
import { usageCsv } from '../../../../../common/usage-csv.js';
import type { BackendApi } from '../../../../../protocol/backend.js';
import { counted, utcDay } from '../../format.js';
import { InputError } from '../failure.js';
import { Dialog, Field, type FieldReader } from '../parts/dialog.js';
import { download } from '../parts/download.js';

/** Saves one account's usage lines, or every account's, once the last page has come. */
export function ExportUsage({ account }: { account?: { id: string; name: string } }) {
  const [read, setRead] = useState<number>();
  const stopped = useRef(false);
  useEffect(() => () => void (stopped.current = true), []);
  const today = utcDay(Date.now());

  async function save(api: BackendApi, field: FieldReader) {
    const [from, to] = [field('from') || undefined, field('to') || undefined];
    if (from && to && from > to) throw new InputError('The first day must not be after the last.');
    const parts: Blob[] = [];
    let lines = 0;
    const isStopped = () => stopped.current;
    stopped.current = false;
    try {
      for await (const page of usageCsv(api, { from, to }, account)) {
        if (isStopped()) throw new InputError('Stopped. Nothing was saved.');
        parts.push(new Blob([page.csv]));
        setRead((lines += page.lines));
      }
    } finally {
      setRead(undefined);
    }
    download(
      `${['usage', account?.id, from, to].filter(Boolean).join('-')}.csv`,
      new Blob(parts, { type: 'text/csv' }),
    );
    return `Exported ${counted(lines, 'usage line')}.`;
  }

  return (
    <Dialog
      title={`Export the usage of ${account?.name ?? 'every account'}`}
      verb="Export CSV"
      onSubmit={save}
      inDoubt="Nothing was saved."
    >
      <p>
        A row for each usage line, with its account, call and cost{!account && ', deleted accounts’ included'}
        .
      </p>
      <div class="side-by-side">
        <Field label="First day (UTC)" name="from" initial={`${today.slice(0, 8)}01`} date />
        <Field label="Last day (UTC)" name="to" initial={today} date />
      </div>
      {read !== undefined && (
        <p>
          Read {counted(read, 'line')}…{' '}
          <button type="button" onClick={() => (stopped.current = true)}>
            Stop
          </button>
        </p>
      )}
    </Dialog>
  );
}
