import { setImmediate as yieldToOthers } from 'node:timers/promises';
import type { Database } from '../backend/tables.js';
import { USER_SEQ } from './schema.js';

/** A request stops at the end of the batch of calls in which it has read this much. */
const MAX_ROWS = 5000;
const MAX_CHARS = 2_000_000;
const ROW_BATCH = 250;

/** Gives text that differs only in case or Unicode form one spelling. Turkish İ becomes I, as ı and i do. */
function fold(text: string): string {
  return text.normalize('NFKC').toLowerCase().toUpperCase().replaceAll('I\u0307', 'I');
}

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
  #rows = 0;
  #chars = 0;

  constructor(
    private readonly db: Database,
    query: string,
  ) {
    this.#words = fold(query).split(/\s+/);
  }

  get isSpent(): boolean {
    return this.#rows >= MAX_ROWS || this.#chars >= MAX_CHARS;
  }

  async among<Call extends { id: string }>(calls: Call[]): Promise<Call[]> {
    if (calls.length === 0) return [];
    const missing = new Map(calls.map(({ id }) => [id, this.#words]));
    await this.#strikeOff(missing, 'call_words');
    await this.#strikeOff(missing, 'call_events');
    return calls.filter(({ id }) => missing.get(id)?.length === 0);
  }

  /** Removes from each call's missing words those that its rows in a table hold. */
  async #strikeOff(missing: Map<string, string[]>, table: 'call_words' | 'call_events'): Promise<void> {
    const all = this.db.selectFrom(table).select(['call_id', 'seq', 'body']);
    const searched =
      table === 'call_words'
        ? all.where('seq', '!=', USER_SEQ)
        : all.where('type', 'in', ['tool_call', 'error']);
    const first = searched
      .where('call_id', 'in', [...missing.keys()])
      .orderBy('call_id')
      .orderBy('seq')
      .limit(ROW_BATCH);
    for (let query = first; ; await yieldToOthers()) {
      const rows = await query.execute();
      for (const { call_id, body } of rows) {
        const text = fold((table === 'call_words' ? wordsIn(body) : labelsIn(body)).join('\n'));
        missing.set(call_id, missing.get(call_id)?.filter((word) => !text.includes(word)) ?? []);
        this.#rows++;
        this.#chars += body.length;
      }
      const last = rows.at(ROW_BATCH - 1);
      if (!last) return;
      query = first.where((row) =>
        row(row.refTuple('call_id', 'seq'), '>', row.tuple(last.call_id, last.seq)),
      );
    }
  }
}
