// Each case gives its results by row. `systems` are those that the run includes, and `turns` may override a case's own.
import { begin } from './progress.js';
import { measureGreeting, measureRecords } from './records.js';
import { isShort } from './speech.js';
import { SYSTEMS } from './systems.js';
import { measureLongSession, measureSessions } from './text.js';
import { HUNG_STAGES, measureEach, measureHung, measureJoins, measureTalk, measureTool } from './voice.js';

const CALLS = 4;
const WAYS = ['webrtc', 'mic_audio', 'rtvi', 'room'];
const ALL = Object.keys(SYSTEMS);
const PAIR = ['ava', 'tuned'];

/** The first `count` of a list, starting again where it is too short. */
const take = (list, count) => Array.from({ length: count }, (_, at) => list[at % list.length]);

async function forEach(names, titleOf, measure) {
  const results = {};
  for (const name of names) {
    begin(titleOf(name));
    results[name] = await measure(name);
  }
  return results;
}

/** Four calls to each system. `usual` are those that it has unless the run names its own. */
const talk =
  (title, usual, usualTurns, { speech = 'whole', ...options }) =>
  (rig, { systems = usual, turns = usualTurns }) => {
    const utterances = take(rig.speech[speech], CALLS * turns);
    return forEach(
      systems,
      (name) => `${title}, ${SYSTEMS[name].title}`,
      (name) => measureTalk(rig, name, { ...options, calls: CALLS, utterances }),
    );
  };

export const CASES = {
  quick: talk('Quick model', ALL, 18, { weighs: true, listenMs: 1000 }),
  slow: talk('Slow model', PAIR, 14, { model: 'slow' }),
  azure: talk("Azure's delay", PAIR, 5, { model: 'slow', recogniser: 'azure' }),
  sarvam: talk("Sarvam's delay", PAIR, 3, { model: 'slow', recogniser: 'sarvam' }),
  cutoffs: talk('Cut-offs', ALL, 9, { speech: 'paused', patienceMs: 5000 }),

  ways(rig, { turns = 3 }) {
    const utterances = take(rig.speech.whole, CALLS * turns);
    const options = WAYS.map((way) => [way, { way, calls: CALLS, utterances }]);
    return measureEach(rig, Object.fromEntries(options), (way) => begin(`Ava by ${way}`));
  },

  hung: (rig, { turns = 3 }) =>
    forEach(
      HUNG_STAGES,
      (stage) => `A hung ${stage} provider, Ava`,
      // A long sentence would give a failover time to finish before the caller does.
      (stage) => measureHung(rig, stage, { utterances: take(rig.speech.whole.filter(isShort), 1 + turns) }),
    ),

  async tool(rig, { turns = 1 }) {
    begin('A slow tool, Ava');
    return {
      ava: await measureTool(rig, { calls: CALLS, utterances: take(rig.speech.whole, CALLS * turns) }),
    };
  },

  records(rig, { turns = 14 }) {
    const options = { calls: CALLS, utterances: take(rig.speech.whole, CALLS * turns), listenMs: 1000 };
    return forEach(
      ['without', 'with'],
      (name) => `Ava, ${name} records and recording`,
      (name) => measureRecords(rig, { ...options, keeps: name === 'with' }),
    );
  },

  greeting(rig, { turns = 5 }) {
    begin('The greeting, Ava');
    return measureGreeting(rig, { ways: WAYS, calls: turns });
  },

  joins: (rig, { systems = PAIR }) =>
    forEach(
      systems,
      (name) => `Eight joins, ${SYSTEMS[name].title}`,
      (name) => measureJoins(rig, name, { calls: 8 }),
    ),

  sixteen(rig, { turns = 3 }) {
    // The first long sentence ends in a spelling, whose wait would hide what load adds to the p95.
    const utterances = take(rig.speech.whole.filter(isShort), turns);
    const options = {
      one: { calls: 1, utterances },
      many: { calls: 16, utterances: take(utterances, 16 * turns) },
    };
    return measureEach(rig, options, (name) => begin(`Ava, ${options[name].calls} at once`));
  },

  async text(rig) {
    begin('A hundred text sessions, Ava');
    return { ava: await measureSessions(rig, { sessions: 100 }) };
  },

  async long(rig) {
    begin('A long session, Ava');
    return { ava: await measureLongSession(rig, { early: 5, late: 500 }) };
  },
};
