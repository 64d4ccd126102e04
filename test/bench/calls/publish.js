import { existsSync } from 'node:fs';
import { readFile, writeFile } from 'node:fs/promises';
import { availableParallelism, cpus } from 'node:os';
import { fileURLToPath } from 'node:url';
import { format, resolveConfig } from 'prettier';
import { chart } from './chart.js';
import { tables } from './tables.js';

const pathOf = (relative) => fileURLToPath(new URL(relative, import.meta.url));
const PAGE = pathOf('../../../docs/performance.md');
const CHART = 'performance.svg';
/** The figures behind the page, so that one case can be measured again without the others. */
const PUBLISHED = pathOf('published.json');
const MARKED = /(<!-- bench:start -->).*(<!-- bench:end -->)/s;

export const tidy = async (text, filepath = PAGE) =>
  format(text, { ...(await resolveConfig(filepath)), filepath });

/** JSON has no Infinity or NaN, so they are written as strings. */
export function toJson(value, without = []) {
  const plain = (key, one) => {
    if (without.includes(key)) return undefined;
    if (typeof one !== 'number') return one;
    return Number.isFinite(one) ? Number(one.toFixed(2)) : `${one}`;
  };
  return JSON.stringify(value, plain, 1);
}

const fromJson = (json) =>
  JSON.parse(json, (_, one) => (['Infinity', 'NaN'].includes(one) ? Number(one) : one));

/** Replaces the figures of these cases in the docs, and the chart. */
export async function publish(measured) {
  const page = await readFile(PAGE, 'utf8');
  if (!MARKED.test(page)) throw new Error(`${PAGE} has lost its bench:start or bench:end comment.`);
  const machine = `${availableParallelism()} cores (${cpus()[0].model.trim()}) with Node ${parseInt(process.versions.node)}`;
  const before = existsSync(PUBLISHED) ? fromJson(await readFile(PUBLISHED, 'utf8')) : {};
  const results = { ...before.results, ...measured };
  const machines = {
    ...before.machines,
    ...Object.fromEntries(Object.keys(measured).map((name) => [name, machine])),
  };
  await writeFile(PUBLISHED, await tidy(toJson({ machines, results }, ['turns']), PUBLISHED));

  const hasChart = results.quick && results.cutoffs;
  if (hasChart) await writeFile(pathOf(`../../../docs/${CHART}`), chart(results));
  const figures = [
    ...(hasChart ? [`![Each system's wait against the share of callers that it cuts off](${CHART})`] : []),
    tables(results),
    `Measured with \`npm run bench\` on ${[...new Set(Object.values(machines))].join(' and on ')}, which also ran LiveKit, the stand-ins and the callers.`,
  ];
  await writeFile(
    PAGE,
    await tidy(page.replace(MARKED, (_, start, end) => [start, ...figures, end].join('\n\n'))),
  );
}
