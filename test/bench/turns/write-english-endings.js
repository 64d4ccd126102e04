// Writes agent/input/english-endings.ts from CMU Sphinx's US English trigram model.
// It needs Debian's pocketsphinx-en-us and sphinxbase-utils.
import { execFileSync } from 'node:child_process';
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';

const MODEL = '/usr/share/pocketsphinx/model/en-us';
const TABLE = new URL('../../../agent/input/english-endings.ts', import.meta.url);
const WORDS = 8000;
const PAIRS = 4000;
/** Pairs are chosen among this many of the commonest first and second words. */
const [FIRSTS, SECONDS] = [300, 1500];
/** The natural logarithm of the chance that a sentence ends after a word that is not in the table, and of one's start. */
const [USUAL_END, START] = [-2, -2.5];
const LEAST_SCORE = -6;

/** The natural logarithm of each n-gram's last word's chance, given the words before it. */
function logChances(ngrams) {
  const folder = mkdtempSync(join(tmpdir(), 'ava-endings-'));
  writeFileSync(join(folder, 'text'), `${ngrams.join('\n')}\n`);
  const options = ['-lm', `${MODEL}/en-us.lm.bin`, '-lsn', join(folder, 'text'), '-verbose', 'yes'];
  const output = execFileSync('sphinx_lm_eval', options, { maxBuffer: 2 ** 30, stdio: 'pipe' }).toString();
  rmSync(folder, { recursive: true });
  const lines = output.matchAll(/^log P\((\S+)\|(.*)\) = (-?\d+)$/gm);
  return new Map(Array.from(lines, ([, word, before, units]) => [before + word, units * Math.log(1.0001)]));
}

const toScore = (logChance) => Math.max(LEAST_SCORE, Math.round(2 * (logChance - USUAL_END)));

const known = [...new Set(readFileSync(`${MODEL}/cmudict-en-us.dict`, 'utf8').match(/^[a-z][a-z']*(?= )/gm))];
const frequency = logChances(known).set('<s>', START);
const words = known
  .filter((word) => frequency.has(word))
  .sort((a, b) => frequency.get(b) - frequency.get(a))
  .slice(0, WORDS);
const candidates = ['<s>', ...words.slice(0, FIRSTS)].flatMap((first) =>
  words.slice(0, SECONDS).map((second) => `${first} ${second}`),
);
const chances = logChances([...words, ...candidates].map((ending) => `${ending} </s>`));
const scoreOf = (ending) => toScore(chances.get(`${ending} </s>`));

/** A pair is worth keeping if it is common, and ends sentences more or less often than its last word does. */
function worth(pair) {
  const [first, second] = pair.split(' ');
  return Math.exp(frequency.get(first) + chances.get(pair)) * (scoreOf(pair) - scoreOf(second)) ** 2;
}
const pairs = candidates
  .map((pair) => [pair, worth(pair)])
  .sort(([, a], [, b]) => b - a)
  .slice(0, PAIRS)
  .map(([pair]) => pair);

const rows = new Map();
for (const ending of [...words.filter(scoreOf), ...pairs].sort()) {
  const score = scoreOf(ending) + 0;
  rows.set(score, `${rows.get(score) ?? ''} ${ending.replace('<s>', '').replace(' ', '_')}`);
}
const entries = [...rows]
  .sort(([a], [b]) => a - b)
  .map(([score, endings]) => `  [${score}, \`${endings.replace(/ (.{1,105})(?= |$)/g, '\n    $1')}\`],`);
writeFileSync(
  TABLE,
  `// Written by test/bench/turns/write-english-endings.js from CMU Sphinx's US English language model. Its notice is in
// docs/licences.md.

/**
 * How much more or less often than usual an English sentence ends on a word, in steps of a factor of √e. "a_large" is a
 * pair of words, and "_yes" is a sentence's first word.
 */
export const ENGLISH_ENDINGS: [score: number, endings: string][] = [
${entries.join('\n')}
];
`,
);
