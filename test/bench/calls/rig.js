// One LiveKit server and one set of stand-ins, on which the systems take turns.
import { setTimeout as sleep } from 'node:timers/promises';
import { startCartesia } from '../../fakes/cartesia.js';
import { startMicrosoft } from '../../fakes/microsoft.js';
import { startOpenAi } from '../../fakes/openai.js';
import { startSarvam } from '../../fakes/sarvam.js';
import { startStack } from '../../support/stack.js';
import { SYSTEMS } from './systems.js';
import { childrenNamed, memoryOf, untilIdle } from './usage.js';

/** V8 takes this long to give back the garbage of a process's start, which would hide what calls add. */
const SHRINK_MS = 20_000;

/** `speech` is what the callers can say. */
export async function startRig(env, speech) {
  const stack = await startStack({
    // An empty setting is its default, where the tests' stack would choose another.
    env: { AVA_WORKER_PROCESSES: '', ...env },
    delays: { allowsEmptyTools: true },
    withWorker: false,
  });
  await stack.bridge.stop();
  const others = {
    microsoft: await startMicrosoft(),
    sarvam: await startSarvam(),
    groq: await startOpenAi(),
    cartesia: await startCartesia({ maxContexts: Infinity }),
  };
  const standIns = { deepgram: stack.deepgram, openai: stack.openai, ...others };

  /** The settings that give Ava one of the other providers. */
  const settingsFor = (name) => [
    [`${name.toUpperCase()}_BASE_URL`, others[name].url],
    [`${name.toUpperCase()}_API_KEY`, others[name].key],
  ];

  return {
    stack,
    standIns,
    speech,
    liveKit: childrenNamed(/livekit|^server$/),
    stop: () => Promise.all([stack.stop(), ...Object.values(others).map((standIn) => standIn.close())]),

    /**
     * Lends `use` the system, newly started and idle. Ava has Deepgram, OpenAI, and any further `providers` and `env`.
     * With `weighs`, its memory is given time to settle.
     */
    async run(name, { providers = [], env: own, weighs }, use) {
      for (const standIn of Object.values(standIns)) standIn.reset();

      const settings = Object.fromEntries(providers.filter((one) => one in others).flatMap(settingsFor));
      const system = await SYSTEMS[name].start(stack, { ...settings, ...own });
      try {
        await Promise.all([untilIdle(system.pids), sleep(weighs ? SHRINK_MS : 0)]);
        return await use({ ...system, idleMb: weighs ? await memoryOf(system.pids) : undefined });
      } catch (error) {
        console.error(`\nThe last output of ${SYSTEMS[name].title}:\n${system.output().slice(-3000)}`);
        throw error;
      } finally {
        await system.stop();
      }
    },
  };
}
