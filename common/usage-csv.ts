import type { BackendApi, RouteInput } from '../protocol/backend.js';
import { decimal } from './decimal.js';

const CSV_COLUMNS = [
  'id',
  'timestamp',
  'account_id',
  'account_name',
  'session_id',
  'kind',
  'provider',
  'model',
  'features',
  'quantity',
  'estimated',
  'cost_usd',
  'variant',
  'priced_by',
] as const;

type Filter = Pick<RouteInput<'listUsage'>, 'from' | 'to' | 'session_id'>;

/**
 * The usage lines of one account, or of every account, as CSV. It holds one page at a time, and yields nothing unless the
 * first one arrives. `session_id` needs an account.
 */
export async function* usageCsv(
  api: BackendApi,
  { session_id, ...days }: Filter,
  account?: { id: string; name: string },
): AsyncGenerator<{ csv: string; lines: number }> {
  const accounts = account ? [account] : (await api.call('listAccounts', {})).accounts;
  const names = new Map(accounts.map(({ id, name }) => [id, name]));

  async function read(after?: string) {
    if (!account) return api.call('listAllUsage', { ...days, after });
    const { lines, next } = await api.call('listUsage', { ...days, id: account.id, session_id, after });
    return { lines: lines.map((line) => ({ ...line, account_id: account.id })), next };
  }

  let after: string | undefined;
  do {
    const { lines, next } = await read(after);
    const records = lines
      .map((line) => ({
        ...line,
        account_name: names.get(line.account_id),
        features: line.features.join(' '),
      }))
      .map((row) => csvRecord(CSV_COLUMNS.map((column) => row[column] ?? '')));
    const header = after === undefined ? `${CSV_COLUMNS.join(',')}\r\n` : '';
    yield { csv: header + records.join(''), lines: lines.length };
    after = next;
  } while (after !== undefined);
}

/** What a spreadsheet takes for the start of a formula, also after spaces that it may trim. */
const FORMULA = /^(?:[\t\r\n]|\s*[=+\-@])/;

type Cell = string | number | boolean;

/** One RFC 4180 record. Text is always quoted, since some spreadsheets split at semicolons too. */
export function csvRecord(cells: Cell[]): string {
  return `${cells.map(field).join(',')}\r\n`;
}

function field(cell: Cell): string {
  if (typeof cell === 'number') return decimal(cell);
  if (typeof cell === 'boolean') return String(cell);
  return `"${FORMULA.test(cell) ? "'" : ''}${cell.replaceAll('"', '""')}"`;
}
