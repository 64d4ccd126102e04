// Compares Ava with a stock agents-js worker, and with itself under load. The method is in docs/performance.md.
import { Argument, Command, InvalidArgumentError, Option } from 'commander';
import { writeFile } from 'node:fs/promises';
import { enterNamespace } from '../support/namespace.js';
import { CASES } from './calls/cases.js';
import { finish } from './calls/progress.js';
import { publish, tidy, toJson } from './calls/publish.js';
import { startRig } from './calls/rig.js';
import { cachedRecordings, chooseSpeech, PARTS } from './calls/speech.js';
import { SYSTEMS } from './calls/systems.js';
import { tables } from './calls/tables.js';

function turnCount(text) {
  if (!/^\d+$/.test(text) || text < 1 || text > 1000) throw new InvalidArgumentError('Give 1 to 1000.');
  return Number(text);
}

function setting(text, others) {
  const [, name, value] = /^(\w+)=(.*)$/s.exec(text) ?? [];
  if (!name) throw new InvalidArgumentError('Give NAME=value.');
  return { ...others, [name]: value };
}

function systemNames(text) {
  const names = text.split(',');
  if (names.every((name) => Object.hasOwn(SYSTEMS, name))) return names;
  throw new InvalidArgumentError(`Give some of ${Object.keys(SYSTEMS)}.`);
}

const command = new Command('npm run bench --')
  .description('With no arguments, runs every case and writes docs/performance.md. Otherwise it only prints.')
  .addArgument(new Argument('[cases...]', 'the cases to run').choices(Object.keys(CASES)))
  .option('--turns <count>', 'timed turns for each voice call', turnCount)
  .option('--systems <a,b>', `the systems to compare, of ${Object.keys(SYSTEMS)}`, systemNames)
  .addOption(new Option('--ava', 'leave the peers out').implies({ systems: ['ava'] }))
  .addOption(new Option('--part <part>', 'say only the utterances of this part').choices(PARTS))
  .option('--env <NAME=value>', "a setting for Ava's bridge and worker; may be repeated", setting)
  .option('--json <file>', 'write every turn, with the moments of its stages')
  .addOption(
    new Option('--publish', "rewrite these cases' figures in docs/performance.md").conflicts([
      'turns',
      'systems',
      'ava',
      'part',
      'env',
    ]),
  )
  .parse();
const { turns, systems, part, env, json, publish: isPublished = process.argv.length === 2 } = command.opts();

if (process.platform !== 'linux') command.error('This benchmark reads /proc, so it needs Linux.');
// The first time, this may download a model, which nothing can from inside the namespace.
const recordings = await cachedRecordings();
if (!(await enterNamespace()))
  console.error("No network namespace could be made, so this runs on the machine's own network.");
// Ava's processes are stopped on exit, which a signal would skip.
for (const signal of ['SIGINT', 'SIGTERM']) process.on(signal, () => process.exit(1));

const names = command.args.length > 0 ? command.args : Object.keys(CASES);
const results = {};
const rig = await startRig(env, chooseSpeech(recordings, part));
for (const name of names) {
  try {
    results[name] = await CASES[name](rig, { systems, turns });
  } catch (error) {
    finish();
    console.error(`The case "${name}" failed:`, error);
    process.exitCode = 1;
  }
}
finish();
console.log(`\n${await tidy(tables(results))}`);
if (json) await writeFile(json, toJson(results));
await rig.stop();

if (isPublished && Object.keys(results).length > 0) {
  await publish(results);
  console.log(`Wrote the figures of ${Object.keys(results).join(', ')} to docs/performance.md.`);
}
process.exit();
