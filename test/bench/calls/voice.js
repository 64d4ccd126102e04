// The measurements that take callers. Each result has its figures, and the `turns` that they came from.
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { withConversation } from './conversation.js';
import { medianStages, RECOGNISERS } from './providers.js';
import { PARTS } from './speech.js';
import { mean, median, percentile, stratified } from './statistics.js';
import { memoryOf, watchCpu } from './usage.js';

const MEMORY_SAMPLES = 3;
const MEMORY_EVERY_MS = 500;
const NEVER = new Promise(() => {});

const shareOf = (turns, isCounted) => (100 * turns.filter(isCounted).length) / turns.length;

/** The mean leaves out failed turns, which are counted beside it. */
function waitsOf(turns) {
  const waits = turns.flatMap(({ wait }) => wait ?? []);
  return {
    count: turns.length,
    median: median(waits),
    mean: mean(waits.filter(Number.isFinite)),
    p90: percentile(waits, 0.9),
    p95: percentile(waits, 0.95),
    failed: waits.filter((wait) => wait === Infinity).length,
  };
}

function summarise(turns) {
  const answered = turns.filter(({ wait }) => Number.isFinite(wait));
  const parts = PARTS.map((name) => [name, turns.filter(({ part }) => part === name)]);
  return {
    ...waitsOf(turns),
    parts: Object.fromEntries(
      parts.filter(([, own]) => own.length > 0).map(([name, own]) => [name, waitsOf(own)]),
    ),
    cutOff: shareOf(turns, ({ isCutOff }) => isCutOff),
    partial: shareOf(answered, ({ isWhole }) => !isWhole),
    bargeIn: median(turns.flatMap(({ bargeIn }) => bargeIn ?? [])),
    requests: mean(turns.map(({ requests }) => requests)),
    stages: medianStages(answered),
    turns,
  };
}

export async function timeTalk(rig, conversation, options) {
  const { pids, idleMb, output } = conversation.system;
  const { calls } = options;
  let readCpu;
  const onSteady = () =>
    (readCpu = watchCpu({ system: pids, liveKit: rig.liveKit, callers: [conversation.callersPid] }));
  const { turns, lateMs } = await conversation.talk({ ...options, onSteady });
  const cpu = readCpu();

  // Reading a process's memory map stalls it, so this waits until the timing is over. The calls go on.
  const samples = [];
  while (idleMb && samples.push(await memoryOf(pids)) < MEMORY_SAMPLES) await sleep(MEMORY_EVERY_MS);
  if (turns.some(({ wait }) => wait === Infinity))
    console.error(`\nA turn had no answer. The system's last output:\n${output().slice(-3000)}`);
  await conversation.hangUp();
  return {
    ...summarise(turns),
    calls,
    cpu: cpu.system / calls,
    memory: idleMb && (median(samples) - idleMb) / calls,
    idle: idleMb,
    liveKitCpu: cpu.liveKit,
    callersCpu: cpu.callers,
    standInsCpu: cpu.self,
    otherCpu: Math.max(0, cpu.machine - cpu.system - cpu.liveKit - cpu.callers - cpu.self),
    lateMs,
  };
}

/** Takes the options of `withConversation` and of `Conversation.talk`. */
export const measureTalk = (rig, name, options) =>
  withConversation(rig, name, options, (conversation) => timeTalk(rig, conversation, options));

/** Ava with each of several sets of `talk` options in turn, on one server. `onBegin` gets each one's name. */
export const measureEach = (rig, optionsByName, onBegin) =>
  withConversation(rig, 'ava', {}, async (conversation) => {
    const results = {};
    for (const [name, options] of Object.entries(optionsByName)) {
      onBegin(name);
      results[name] = await timeTalk(rig, conversation, options);
    }
    return results;
  });

export const measureJoins = (rig, name, { calls }) =>
  withConversation(rig, name, {}, async (conversation) => {
    const callers = await Promise.all(Array.from({ length: calls }, () => conversation.join()));
    const times = callers.map(({ joinMs }) => joinMs);
    return { fastest: Math.min(...times), slowest: Math.max(...times) };
  });

/** New calls that each say one of the utterances, a little apart. */
async function firstTurns(conversation, utterances, config) {
  const share = stratified(utterances.map(({ id }) => id));
  const callers = await conversation.joinInTurn(utterances.length, { config });
  const turns = await Promise.all(
    callers.map((caller, at) => sleep(at * 300).then(() => conversation.turn(caller, utterances[at], share))),
  );
  await conversation.hangUp();
  return turns;
}

/** By stage: the provider that Ava gains, how the first one hangs, and the config that asks for the second. */
const HANGS = {
  chat: {
    provider: 'groq',
    second: { use_groq: true },
    hang({ openai, groq }, script) {
      groq.script = openai.script;
      openai.script = (body) => script.chat(body, true);
    },
  },
  voice: {
    provider: 'cartesia',
    second: { tts_provider: 'openai' },
    hang: ({ cartesia }) => cartesia.speech.always({ wait: () => NEVER }),
  },
  recogniser: {
    provider: 'microsoft',
    second: { stt_provider: 'microsoft' },
    // The second is as quick as the first should be, so that the wait is the failover's own.
    hang({ deepgram, microsoft }, { callers }) {
      microsoft.lifelike = { timing: RECOGNISERS.deepgram.timing, callers };
      Object.assign(deepgram, { isHung: true, lifelike: undefined });
    },
  },
};

export const HUNG_STAGES = Object.keys(HANGS);

/** The first caller's first turn and later ones, then later callers, then callers who ask for the second provider. */
export function measureHung(rig, stage, { utterances: [opening, ...utterances] }) {
  const { provider, second, hang } = HANGS[stage];
  return withConversation(rig, 'ava', { providers: [provider] }, async (conversation, script) => {
    hang(rig.standIns, script);
    await conversation.load([opening, ...utterances]);
    const caller = await conversation.join();
    const first = await conversation.turn(caller, opening, () => 0.5);
    const share = stratified(utterances.map(({ id }) => id));
    const laterTurns = [];
    for (const utterance of utterances) laterTurns.push(await conversation.turn(caller, utterance, share));
    await conversation.hangUp();
    const groups = {
      first: [first],
      laterTurns,
      laterCallers: await firstTurns(conversation, utterances),
      usual: await firstTurns(conversation, utterances, second),
    };
    const entries = Object.entries(groups);
    return {
      ...Object.fromEntries(
        entries.map(([name, turns]) => [name, mean(turns.map(({ wait }) => wait ?? Infinity))]),
      ),
      turns: entries.flatMap(([group, turns]) => turns.map((turn) => ({ group, ...turn }))),
    };
  });
}

export function measureTool(rig, { calls, utterances }) {
  const env = { AVA_CONFIG: fileURLToPath(new URL('slow-tool.config.js', import.meta.url)) };
  return withConversation(rig, 'ava', { callsTool: true, env }, async (conversation) => {
    const { turns } = await conversation.talk({ calls, utterances });
    // A sound that cuts the caller off says nothing of the wait.
    const sounds = turns.map(({ firstSound, isCutOff }) => (isCutOff ? Infinity : firstSound));
    return { ...waitsOf(turns), firstSound: median(sounds), slowestSound: Math.max(...sounds), turns };
  });
}
