// Calls to one running system: joining, taking turns, and what each turn shows.
import { setTimeout as sleep } from 'node:timers/promises';
import { withCallers } from './callers.js';
import { now } from './marks.js';
import { step } from './progress.js';
import { RECOGNISERS, Script, sideJob, stagesOf } from './providers.js';
import { stratified } from './statistics.js';

/** A caller speaks again this long into an answer, unless the case says otherwise. */
const LISTEN_MS = 500;
/** The calls' first turns start evenly spread over this time. */
const STAGGER_MS = 2000;
/** A turn without an answer by then has failed. */
const PATIENCE_MS = 12_000;

const keyOf = ({ id, samples }) => `${id} ${samples.length}`;

class Conversation {
  #rig;
  #callers;
  #script;
  #config;

  constructor({ rig, callers, system, script, config }) {
    [this.#rig, this.#callers, this.#script, this.#config] = [rig, callers, script, config];
    this.system = system;
    this.callersPid = callers.pid;
  }

  /** Gives the callers all that they will say over this way in. */
  load(utterances, way = 'webrtc') {
    const clips = utterances.map((utterance) => ({ key: keyOf(utterance), samples: utterance.samples }));
    return this.#callers.ask('load', { utterances: clips, way });
  }

  /** Resolves to a caller, with the `joinMs` that it took. */
  async join({ way = 'webrtc', config } = {}) {
    const caller = this.#script.addCaller();
    const { index, prompt } = caller;
    const { endpoint } = this.system;
    const options = { index, prompt, endpoint, way, config: { ...this.#config, ...config } };
    caller.joinMs = await this.#callers.ask('join', options);
    return caller;
  }

  /** `configOf` gives each call a config of its own, by its number. */
  async joinInTurn(calls, { configOf, ...options }) {
    const callers = [];
    while (callers.length < calls)
      callers.push(await this.join({ config: configOf?.(callers.length), ...options }));
    return callers;
  }

  /** How long after its audio connected a caller first heard a sound. */
  firstSound({ index }) {
    return this.#callers.ask('firstSound', { index, patienceMs: PATIENCE_MS });
  }

  async hangUp() {
    await this.#callers.ask('hangUp');
    for (const caller of this.#script.callers) caller.turn = undefined;
  }

  /** Says one utterance, and resolves when the caller has listened to the answer for `listenMs`. */
  async turn(caller, utterance, shareOf, { listenMs = LISTEN_MS, patienceMs = PATIENCE_MS } = {}) {
    const turn = this.#script.beginTurn(caller, utterance, shareOf);
    const { words } = utterance;
    const heard = await this.#callers.ask('turn', {
      index: caller.index,
      key: keyOf(utterance),
      fromMs: words[0].from,
      toMs: words.at(-1).to,
      pitches: turn.pitches,
      patienceMs,
    });
    if (heard.answeredAt) await sleep(Math.max(0, heard.answeredAt + listenMs - now()));
    return recordOf(turn, heard, caller.index);
  }

  /**
   * After a warm-up turn each, the calls take the utterances in order, and go on talking until all have been timed.
   * `onSteady` is called as the last warm-up ends. Resolves to the turns, and how late the callers' process ran.
   */
  async talk({ calls, utterances, way, configOf, listenMs, patienceMs, onSteady }) {
    const warmUps = this.#rig.speech.warmUps.slice(0, calls);
    await this.load([...new Set([...warmUps, ...utterances])], way);
    step('joining');
    const callers = await this.joinInTurn(calls, { way, configOf });
    const [warmUpShare, shareOf] = [warmUps, utterances].map((list) => stratified(list.map(({ id }) => id)));
    const waiting = [...utterances];
    const turns = [];
    let warm = 0;

    await new Promise((resolve, reject) => {
      const converse = async (caller, at) => {
        await sleep((at * STAGGER_MS) / calls);
        await this.turn(caller, warmUps[at], warmUpShare, { listenMs });
        if (++warm === calls) {
          onSteady?.();
          await this.#callers.ask('watchLateness');
        }
        while (waiting.length > 0) {
          turns.push(await this.turn(caller, waiting.shift(), shareOf, { listenMs, patienceMs }));
          step(`turn ${turns.length} of ${utterances.length}`);
        }
        if (turns.length === utterances.length) resolve();
        while (caller.turn) await this.turn(caller, warmUps[at], warmUpShare);
      };
      callers.forEach((caller, at) => converse(caller, at).catch(reject));
    });
    return { turns, lateMs: await this.#callers.ask('lateness') };
  }
}

/**
 * Times are from the end of the speech. A turn with no answer waits for ever, so that a failure cannot improve a
 * percentile. One whose only answer began before the caller had finished was cut off, and has no wait.
 */
function recordOf(turn, { startedAt, endedAt, answeredAt, pitch, firstSoundAt, silencedAt }, call) {
  const { id, part, words } = turn.utterance;
  const answer = turn.answers.findLastIndex((one) => one.pitch === pitch);
  const isCutOff = firstSoundAt <= endedAt;
  return {
    utterance: id,
    part,
    text: words.map(({ word }) => word).join(' '),
    call,
    speechMs: endedAt - startedAt,
    wait: answeredAt ? answeredAt - endedAt : isCutOff ? undefined : Infinity,
    firstSound: (firstSoundAt ?? Infinity) - endedAt,
    isCutOff,
    isWhole: turn.answers[answer]?.isWhole,
    bargeIn: silencedAt && silencedAt - startedAt,
    requests: turn.answers.length,
    stages: stagesOf(turn, answer, endedAt),
    events: turn.events.map((event) => ({ ...event, at: event.at - endedAt })),
  };
}

/**
 * Starts a system on lifelike stand-ins, and lends `use` a `Conversation` with it and the `Script` that they follow.
 * Other options go to `rig.run`.
 */
export function withConversation(rig, name, options, use) {
  const { model = 'quick', recogniser = 'deepgram', callsTool, providers = [] } = options;
  const { provider, ...lifelike } = RECOGNISERS[recogniser];
  return withCallers((callers) =>
    rig.run(name, { ...options, providers: [provider, ...providers] }, async (system) => {
      const { openai, ...standIns } = rig.standIns;
      const script = new Script({ model, callsTool });
      openai.script = (body) => script.chat(body);
      openai.sideScript = () => sideJob(model);
      openai.speech.always((body) => script.speak(body));
      // Only Ava has an adapter for each recogniser.
      standIns[name === 'ava' ? provider : 'deepgram'].lifelike = { ...lifelike, callers: script.callers };
      const config = recogniser === 'deepgram' ? {} : { stt_provider: provider };

      await callers.ready;
      const conversation = new Conversation({ rig, callers, system, script, config });
      const result = await use(conversation, script);
      await conversation.hangUp();
      return result;
    }),
  );
}
