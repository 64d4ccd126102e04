import { setImmediate as yieldToOthers } from 'node:timers/promises';
import type { ParsedInput, RouteReply } from '../../protocol/backend.js';
import type { Database } from '../backend/tables.js';
import { DAY_MS } from '../backend/usage.js';
import { HttpError } from '../http.js';
import { findCall, readSummaries } from './records.js';
import { matches, scan, type CallFilter, type Position } from './scan.js';
import { callUserKey, usingIndex } from './schema.js';
import { WordSearch } from './search.js';

/** One request looks at no more calls than this, and leaves the rest to the next page. */
const MAX_SCANNED_CALLS = 2000;
const SEARCH_BATCH = 50;
const SCAN_BATCH = 250;

type Query = ParsedInput<'listAllCalls'>;

function readCursor(cursor: string): Position {
  const [, time, id] = /^(-?\d{1,15})\.([\w.:-]+)$/.exec(cursor) ?? [];
  if (!id) throw new HttpError(400, "after: expected the previous page's `next`");
  return { started_at: Number(time), id };
}

/** The last millisecond of the day, minute or second that a moment names. */
function endOf(moment: string): number {
  const time = /T([\d:.]+)/.exec(moment)?.[1];
  const spanMs = !time ? DAY_MS : time.includes('.') ? 1 : time.length > 'hh:mm'.length ? 1000 : 60_000;
  return Date.parse(moment) + spanMs - 1;
}

/** Read from its calls, since the persona may have been deleted. */
async function ownerOf(db: Database, personaId: string): Promise<string | undefined> {
  const call = await db
    .selectFrom('calls')
    .select('account_id')
    .where(usingIndex('calls_of_persona'))
    .where('persona_id', '=', personaId)
    .orderBy('account_id')
    .limit(1)
    .executeTakeFirst();
  return call?.account_id;
}

/** Without an account, every account's calls. */
export async function listCalls(
  db: Database,
  { from, to, persona_id, user_id, end_reason, q = '', after, limit }: Query,
  accountId?: string,
): Promise<RouteReply<'listAllCalls'>> {
  let position = after ? readCursor(after) : undefined;
  const filter: CallFilter = {
    account_id: accountId ?? (persona_id && (await ownerOf(db, persona_id))),
    persona_id,
    user_key: user_id && callUserKey(user_id),
    end_reason,
    from: from === undefined ? undefined : Date.parse(from),
    to: to === undefined ? undefined : endOf(to),
  };
  if ((filter.from ?? -Infinity) > (filter.to ?? Infinity))
    throw new HttpError(400, 'from: must not be after `to`');
  if (persona_id && !filter.account_id) return { calls: [] };

  const text = q.trim();
  const named = /^[\w.:-]+$/.test(text) && !after ? await findCall(db, text) : undefined;
  if (named && matches(named, filter)) return { calls: await readSummaries(db, [named.id]) };
  const search = text ? new WordSearch(db, text) : undefined;

  // One call more than the page holds shows whether another page follows.
  const found: Position[] = [];
  let scanned = 0;
  do {
    if (scanned > 0) await yieldToOthers();
    const size = search ? SEARCH_BATCH : scanned > 0 ? SCAN_BATCH : limit + 1;
    const batch = await scan(db, filter, size, position);
    const matching = batch.filter((call) => matches(call, filter));
    const searched = await search?.among(matching);
    found.push(...(searched?.found ?? matching));
    scanned += size;
    position = searched?.stoppedAt ?? batch.at(size - 1);
  } while (position && found.length <= limit && scanned < MAX_SCANNED_CALLS && !search?.isSpent);

  const last = found.length > limit ? found[limit - 1] : position;
  const ids = found.slice(0, limit).map(({ id }) => id);
  return {
    calls: await readSummaries(db, ids),
    next: last && `${last.started_at}.${last.id}`,
    searched_to: last && new Date(last.started_at).toISOString(),
  };
}
