import { readFile } from 'node:fs/promises';
import type { eld as published } from 'eld/extrasmall';

/** What eld 2.1.1 does not export. A test compares the result with its published detector. */
interface EldInternals {
  createEld: () => { instance: typeof published; loadData: (data: object) => void };
}

const ENTRY = import.meta.resolve('eld/extrasmall');
/** An n-gram, which may be quoted, and its score in each language. */
const ROW = /(?:'((?:\\'|[^'])+)'|([^',:]+)):\{([\d:,]+)\},?/y;
/** The index has this many lists, each of about a dozen rows. */
const BUCKETS = 4096;

const { createEld } = (await import(new URL('../languageDetector.js', ENTRY).href)) as EldInternals;
const table = await readFile(new URL('../ngrams/extrasmall.js', ENTRY), 'utf8');

function rowAt(position: number) {
  ROW.lastIndex = position;
  const [whole, quoted, bare = '', scores = ''] = ROW.exec(table) ?? [];
  if (!whole) return undefined;
  return { ngram: quoted?.replaceAll("\\'", "'") ?? bare, scores, end: position + whole.length };
}

function bucketOf(ngram: string): number {
  let hash = 0;
  for (let at = 0; at < ngram.length; at++) hash = (hash * 31 + ngram.charCodeAt(at)) % BUCKETS;
  return hash;
}

/** The rows' positions in the table, by bucket. */
const index = Array.from({ length: BUCKETS }, (): number[] => []);
let position = table.indexOf('{', table.indexOf('ngrams:')) + 1;
for (let row = rowAt(position); row; position = row.end, row = rowAt(position))
  index[bucketOf(row.ngram)]?.push(position);

/** Reads the inside of a flat object literal whose keys are numbers. */
function parseFields(fields: string): Record<string, unknown> {
  return JSON.parse(`{${fields.replace(/(\d+):/g, '"$1":').replaceAll("'", '"')}}`) as Record<
    string,
    unknown
  >;
}

function scoresOf(ngram: string) {
  const row = index[bucketOf(ngram)]?.map(rowAt).find((one) => one?.ngram === ngram);
  return row && parseFields(row.scores);
}

const { instance, loadData } = createEld();
loadData({
  type: 'extrasmall',
  languages: parseFields(/languages:\{(.*?)\}/.exec(table)?.[1] ?? ''),
  ngrams: new Proxy({}, { get: (_, ngram: string) => scoresOf(ngram) }),
});

/**
 * eld's detector, with its table of n-grams kept as text and read on demand. Imported as a module, the table would
 * take about 40 MB in every worker process.
 */
export const eld = instance;
