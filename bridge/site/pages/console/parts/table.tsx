import type { ComponentChildren } from 'preact';
import { useLayoutEffect, useMemo, useState } from 'preact/hooks';
import { count } from '../../format.js';

export const PAGE_ROWS = 25;
/** Fewer rows are searched faster by eye. */
const SEARCHED_FROM = 6;
const alphabet = new Intl.Collator(undefined, { numeric: true });

export interface Column<Row> {
  title: string;
  cell: (row: Row) => ComponentChildren;
  /** Makes the column sortable. */
  order?: (row: Row) => string | number;
  numeric?: boolean;
}

interface Props<Row> {
  /** What the rows are, in the plural. */
  of: string;
  rows: Row[];
  id: (row: Row) => string;
  columns: Column<Row>[];
  actions?: (row: Row) => ComponentChildren;
  /** The text that a search looks in. Without it there is no search. */
  text?: (row: Row) => string;
  empty: ComponentChildren;
}

function compare(a: string | number, b: string | number): number {
  return typeof a === 'number' && typeof b === 'number' ? a - b : alphabet.compare(String(a), String(b));
}

/** In a browser without `moveBefore`, a row that a refresh moves up or down loses its focus. */
function useKeptFocus() {
  const focused = document.activeElement;
  useLayoutEffect(() => {
    const dropped = focused !== document.body && document.activeElement === document.body;
    if (dropped && focused instanceof HTMLElement) focused.focus({ preventScroll: true });
  });
}

/** Draws one page of however many rows. On a narrow screen each row of a wide table is a card. */
export function Table<Row>({ of, rows, id, columns, actions, text, empty }: Props<Row>) {
  const [search, setSearch] = useState('');
  // Once it has had the focus, the search box stays however few rows are left.
  const [searched, setSearched] = useState(false);
  const [sort, setSort] = useState<{ by: string; sign: number }>();
  const [wantedPage, setPage] = useState(0);
  useKeptFocus();

  const found = useMemo(() => {
    const words = search.toLowerCase().split(/\s+/).filter(Boolean);
    const matches = rows.filter((row) => words.every((word) => text?.(row).toLowerCase().includes(word)));
    const order = columns.find(({ title }) => title === sort?.by)?.order;
    return sort && order ? matches.sort((a, b) => sort.sign * compare(order(a), order(b))) : matches;
  }, [rows, search, sort]);

  const lastPage = Math.max(0, Math.ceil(found.length / PAGE_ROWS) - 1);
  const page = Math.min(wantedPage, lastPage);
  const first = page * PAGE_ROWS;
  const shown = found.slice(first, first + PAGE_ROWS);

  function heading({ title, order, numeric }: Column<Row>) {
    const sign = sort?.by === title ? sort.sign : 0;
    const resort = () => {
      setSort({ by: title, sign: -sign || 1 });
      setPage(0);
    };
    return (
      <th
        key={title}
        scope="col"
        class={numeric ? 'numeric' : undefined}
        aria-sort={sign === 0 ? undefined : sign > 0 ? 'ascending' : 'descending'}
      >
        {order ? <button onClick={resort}>{title}</button> : title}
      </th>
    );
  }

  return (
    <div class={actions || columns.length > 3 ? 'table wide' : 'table'}>
      {text && (searched || rows.length >= SEARCHED_FROM) && (
        <input
          type="search"
          aria-label={`Search ${of}`}
          placeholder={`Search ${of}`}
          value={search}
          onFocus={() => setSearched(true)}
          onInput={(event) => {
            setSearch(event.currentTarget.value);
            setPage(0);
          }}
        />
      )}
      {shown.length === 0 ? (
        <p class="empty">{rows.length === 0 ? empty : `No ${of} match “${search}”.`}</p>
      ) : (
        <table aria-label={of}>
          <thead>
            <tr>
              {columns.map(heading)}
              {actions && (
                <th scope="col">
                  <span class="unseen">Actions</span>
                </th>
              )}
            </tr>
          </thead>
          <tbody>
            {shown.map((row) => (
              <tr key={id(row)}>
                {columns.map(({ title, cell, numeric }) => (
                  <td key={title} class={numeric ? 'numeric' : undefined} data-title={title}>
                    <div>{cell(row)}</div>
                  </td>
                ))}
                {actions && (
                  <td>
                    <div class="actions">{actions(row)}</div>
                  </td>
                )}
              </tr>
            ))}
          </tbody>
        </table>
      )}
      <Pages of={of} total={found.length} size={PAGE_ROWS} page={page} onTurn={setPage} />
    </div>
  );
}

/** Without `onClick` it is marked as off. A disabled button would drop the keyboard's place. */
function PageButton({ verb, of, onClick }: { verb: string; of: string; onClick?: () => void }) {
  return (
    <button aria-label={`${verb} ${of}`} aria-disabled={!onClick} onClick={onClick}>
      {verb}
    </button>
  );
}

interface PagesProps {
  of: string;
  total: number;
  size: number;
  page: number;
  onTurn: (page: number) => void;
  /** Adds buttons for the first and the last page. */
  withEnds?: boolean;
}

/** Turns the pages of a list that the browser holds whole. */
export function Pages({ of, total, size, page, onTurn, withEnds }: PagesProps) {
  const last = Math.ceil(total / size) - 1;
  if (last < 1) return null;
  const turn = (verb: string, to: number) => (
    <PageButton
      verb={verb}
      of={of}
      onClick={to < 0 || to > last || to === page ? undefined : () => onTurn(to)}
    />
  );
  return (
    <div class="pages">
      <span class="quiet">
        {count(page * size + 1)}–{count(Math.min(total, (page + 1) * size))} of {count(total)}
      </span>
      {withEnds && turn('First', 0)}
      {turn('Previous', page - 1)}
      {turn('Next', page + 1)}
      {withEnds && turn('Last', last)}
    </div>
  );
}

interface CursorPagesProps {
  of: string;
  note?: string;
  olderVerb?: string;
  onNewer?: () => void;
  onOlder?: () => void;
}

/** Turns the pages of a list that the API gives a page at a time, newest first. */
export function CursorPages({ of, note, olderVerb = 'Older', onNewer, onOlder }: CursorPagesProps) {
  // Once they have had the focus, the buttons stay while the next page loads.
  const [used, setUsed] = useState(false);
  if (!used && !note && !onNewer && !onOlder) return null;
  return (
    <div class="pages" onFocusIn={() => setUsed(true)}>
      <span class="quiet" aria-live="polite">
        {note}
      </span>
      <PageButton verb="Newer" of={of} onClick={onNewer} />
      <PageButton verb={olderVerb} of={of} onClick={onOlder} />
    </div>
  );
}

/** A name over the id that tells it from others of that name. */
export function Named({ name, id, href }: { name: string; id: string; href?: string }) {
  return (
    <>
      <bdi class="name">{href ? <a href={href}>{name}</a> : name}</bdi>
      <code class="id">{id}</code>
    </>
  );
}
