import { sql } from 'kysely';
import { setImmediate as yieldToOthers } from 'node:timers/promises';
import { fold, searchWords } from '../../common/call-text.js';
import type { Database } from '../backend/tables.js';
import { USER_SEQ } from './schema.js';

/** A request stops after the call with which it has read this much. Each row counts for more than its text. */
const MAX_BYTES = 4_000_000;
const BYTES_PER_ROW = 500;
const ROW_BATCH = 250;

const TABLES = ['call_words', 'call_events'] as const;
type Table = (typeof TABLES)[number];

/** The strings and numbers of a value, at any depth. */
function textsIn(value: unknown): string[] {
  if (typeof value === 'string' || typeof value === 'number') return [String(value)];
  return typeof value === 'object' && value !== null ? Object.values(value).flatMap(textsIn) : [];
}

/** A tool's arguments and result are JSON, in which any letter may be written as an escape. */
const unescape = (text: string) =>
  text.replace(/\\u([\da-f]{4})/gi, (_, code: string) => String.fromCharCode(parseInt(code, 16)));

function wordsIn(body: string): string[] {
  return textsIn(JSON.parse(body)).flatMap((text) => (text.includes('\\u') ? [text, unescape(text)] : text));
}

/** A tool's name, and an error's provider and message. */
function labelsIn(body: string): string[] {
  const { name, provider, message } = JSON.parse(body) as Record<string, unknown>;
  return textsIn([name, provider, message]);
}

/** One request's search for the calls that hold every word of a query. It uses no index, so an erasure misses none. */
export class WordSearch {
  readonly #words: string[];
  #spentBytes = 0;

  constructor(
    private readonly db: Database,
    query: string,
  ) {
    this.#words = searchWords(query);
  }

  get isSpent(): boolean {
    return this.#spentBytes >= MAX_BYTES;
  }

  /** Searches calls in order until the request's bound is reached. `stoppedAt` is then the last one searched. */
  async among<Call extends { id: string }>(calls: Call[]): Promise<{ found: Call[]; stoppedAt?: Call }> {
    if (calls.length === 0) return { found: [] };
    const sizes = await this.#sizes(calls.map(({ id }) => id));
    const missing = new Map<string, string[]>();
    let stoppedAt: Call | undefined;
    for (const call of calls) {
      missing.set(call.id, this.#words);
      this.#spentBytes += sizes.get(call.id) ?? 0;
      if (!this.isSpent) continue;
      stoppedAt = call;
      break;
    }
    for (const table of TABLES) await this.#strikeOff(missing, table);
    return { found: calls.filter(({ id }) => missing.get(id)?.length === 0), stoppedAt };
  }

  #searched(table: Table, ids: string[]) {
    const rows = this.db.selectFrom(table).where('call_id', 'in', ids);
    return table === 'call_words'
      ? rows.where('seq', '!=', USER_SEQ)
      : rows.where('type', 'in', ['tool_call', 'error']);
  }

  /** Both databases know a text's length in bytes without reading it. */
  async #sizes(ids: string[]): Promise<Map<string, number>> {
    const sizes = new Map<string, number>();
    for (const table of TABLES) {
      const rows = await this.#searched(table, ids)
        .select(['call_id', sql<number>`sum(octet_length(body) + ${sql.lit(BYTES_PER_ROW)})`.as('bytes')])
        .groupBy('call_id')
        .execute();
      for (const { call_id, bytes } of rows) sizes.set(call_id, bytes + (sizes.get(call_id) ?? 0));
    }
    return sizes;
  }

  /** Removes from each call's missing words those that its rows in a table hold. */
  async #strikeOff(missing: Map<string, string[]>, table: Table): Promise<void> {
    const first = this.#searched(table, [...missing.keys()])
      .select(['call_id', 'seq', 'body'])
      .orderBy('call_id')
      .orderBy('seq')
      .limit(ROW_BATCH);
    for (let query = first; ;) {
      if (query !== first) await yieldToOthers();
      const rows = await query.execute();
      for (const { call_id, body } of rows) {
        const text = fold((table === 'call_words' ? wordsIn(body) : labelsIn(body)).join('\n'));
        missing.set(call_id, missing.get(call_id)?.filter((word) => !text.includes(word)) ?? []);
      }
      const last = rows.at(ROW_BATCH - 1);
      if (!last) return;
      query = first.where((row) =>
        row(row.refTuple('call_id', 'seq'), '>', row.tuple(last.call_id, last.seq)),
      );
    }
  }
}
