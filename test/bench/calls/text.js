// The measurements of typed turns, each timed to its last frame.
import { setTimeout as sleep } from 'node:timers/promises';
import { step } from './progress.js';
import { MODELS, sideJob } from './providers.js';
import { openSession } from './session.js';
import { median, percentile } from './statistics.js';
import { memoryOf } from './usage.js';

const REPLY = 'That is a fair question, and the answer is in the second chapter.';
const OPENED_TOGETHER = 10;
const ROUNDS = 5;
/** A single turn's time is mostly noise, so this many around it are taken. */
const TURNS_AROUND = 7;

/** These cases compare Ava with itself over a few turns, so the model always takes the quick one's median. */
function answerTyped({ stack }, isTimed = () => true) {
  stack.openai.script = () => (isTimed() ? sleep(MODELS.quick.median, REPLY) : REPLY);
  stack.openai.sideScript = () => sideJob('quick');
}

/** A turn that fails took for ever. */
async function timeTurn(client, turn) {
  client.frames.length = 0;
  const askedAt = performance.now();
  const response = await client.ask(`What happens on page ${turn} of the novel?`).catch(() => undefined);
  return response?.text === REPLY ? performance.now() - askedAt : Infinity;
}

/** In each round every session asks at the same instant. The first is a warm-up. */
async function timeRounds(clients) {
  const rounds = [];
  for (let round = 0; round <= ROUNDS; round++) {
    step(`round ${round} of ${ROUNDS}`);
    rounds.push(await Promise.all(clients.map((client) => timeTurn(client, round))));
  }
  const answered = clients.filter((_, at) => rounds.every((times) => times[at] < Infinity)).length;
  return { answered, times: rounds.slice(1).flat() };
}

export function measureSessions(rig, { sessions }) {
  return rig.run('ava', { weighs: true }, async ({ endpoint, pids, idleMb }) => {
    answerTyped(rig);
    const clients = [await openSession(endpoint)];
    const alone = await timeRounds(clients);
    for (let opened = 1; opened < sessions; opened += OPENED_TOGETHER) {
      step(`${clients.length} open`);
      const length = Math.min(OPENED_TOGETHER, sessions - opened);
      const tries = await Promise.allSettled(Array.from({ length }, () => openSession(endpoint)));
      clients.push(...tries.flatMap(({ value }) => value ?? []));
    }
    const { answered, times } = await timeRounds(clients);
    const memory = ((await memoryOf(pids)) - idleMb) / clients.length;
    await Promise.all(clients.map((client) => client.close()));
    return {
      sessions,
      answered,
      alone: median(alone.times),
      median: median(times),
      p95: percentile(times, 0.95),
      memory,
    };
  });
}

export function measureLongSession(rig, { early, late }) {
  return rig.run('ava', {}, async ({ endpoint }) => {
    const times = [];
    // The model answers at once in the turns between, which only build up the history.
    answerTyped(rig, () => times.length <= early + TURNS_AROUND || times.length > late - 3 * TURNS_AROUND);
    // Another session warms the code, or the early turns would be slow and flatter the late ones.
    const warmUp = await openSession(endpoint);
    for (let turn = 1; turn <= 20; turn++) await timeTurn(warmUp, turn);
    await warmUp.close();

    const client = await openSession(endpoint, { persona_id: await rig.stack.createPersona() });
    const half = TURNS_AROUND >> 1;
    for (let turn = 1; turn <= late + half; turn++) {
      step(`turn ${turn}`);
      times[turn] = await timeTurn(client, turn);
      if (times[turn] === Infinity) throw new Error(`Turn ${turn} failed: ${JSON.stringify(client.frames)}`);
    }
    await client.close();
    const around = (turn) => median(times.slice(turn - half, turn + half + 1));
    return { earlyTurn: early, lateTurn: late, early: around(early), late: around(late) };
  });
}
