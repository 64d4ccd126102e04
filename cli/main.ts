#!/usr/bin/env node
import { Argument, program } from 'commander';
import { newId } from '../common/ids.js';
import { addManagementCommands } from './manage/commands.js';
import { serve } from './serve.js';
import { STAGES, type Stage } from './stages.js';

// Each command is imported only when it runs: the others' libraries are large, and some read the
// environment as they load.
program
  .name('ava')
  .description('A realtime voice-agent server. Settings come from the environment and from ./.env.')
  .showHelpAfterError();

program
  .command('start')
  .description('run LiveKit, the bridge and an agent worker, and print a link to talk through')
  .action(() => serve('launcher', async (run) => (await import('./commands/start.js')).start(run)));

program
  .command('bridge')
  .description('run the bridge, which clients connect to')
  .option('--link', "print a link that holds the first account's token, creating the account if need be")
  .action(({ link = false }: { link?: boolean }) =>
    serve('bridge', async (run) => (await import('./commands/bridge.js')).bridge(run, link)),
  );

program
  .command('successor', { hidden: true })
  .action(() => serve('bridge', async (run) => (await import('./bridge-recycling.js')).successor(run)));

program
  .command('agent')
  .description('run a worker process for every two cores, with the local models if they need them')
  .action(() => serve('agent', async (run) => (await import('./commands/agent.js')).agent(run)));

program
  .command('worker', { hidden: true })
  .argument('[slot]', 'shared with the processes that replace this one', newId('slot'))
  .action((slot: string) =>
    serve('worker', async (run) => (await import('./commands/worker.js')).worker(run, slot)),
  );

program
  .command('plan', { hidden: true })
  .action(() => serve('agent', async (run) => (await import('./commands/plan.js')).plan(run)));

program
  .command('turn-model', { hidden: true })
  .action(() =>
    serve('turn-model', async (run) => (await import('./commands/turn-model.js')).turnModel(run)),
  );

program
  .command('models')
  .description("serve the local models behind OpenAI's HTTP API")
  .addArgument(
    new Argument('[preload...]', 'the models to load at once').choices(STAGES).default(STAGES, 'all'),
  )
  .action((preload: Stage[]) =>
    serve('models', async (run) => (await import('./commands/models.js')).models(run, preload)),
  );

program
  .command('doctor')
  .description('check the settings, LiveKit, the backend and each provider, with one small request each')
  .option('--json', 'print JSON')
  .action(async ({ json = false }: { json?: boolean }) => (await import('./doctor/doctor.js')).doctor(json));

addManagementCommands(program);

await program.parseAsync();
