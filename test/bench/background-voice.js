// What a second voice in the room costs a caller, with and without BackgroundVoiceGate, on recorded speech.
// After `--`: `--words` also counts Moonshine's errors, and `--cache FILE` keeps the models' answers between runs.
import { execFileSync } from 'node:child_process';
import { readdirSync, statSync } from 'node:fs';
import { parseArgs } from 'node:util';
import { BackgroundVoiceGate } from '../../dist/agent/input/background-voice.js';
import { TurnTaking } from '../../dist/agent/input/turn-taking.js';
import { DEFAULT_VAD } from '../../dist/agent/input/voice-activity.js';
import { energy, joinSamples, levelDb, LISTENING_RATE, toSamples } from '../../dist/common/pcm.js';
import { loadModels, WINDOW_SAMPLES } from './turns/models.js';

const SPHINX = '/usr/share/pocketsphinx/test/data';
const CODEC2 = '/usr/share/codec2/wav';
const PROMPTS = '/usr/share/asterisk/sounds/en_US_f_Allison';
const WINDOW_MS = (WINDOW_SAMPLES * 1000) / LISTENING_RATE;
const windowsIn = (ms) => Math.round(ms / WINDOW_MS);
const TURNS = 3;
/** After each of the caller's turns: a wait, Ava's reply, and another wait. */
const [REPLY_FROM, REPLY_TO, GAP] = [1000, 4000, 5000].map(windowsIn);
const LEAD = windowsIn(3000);
/** The shortest pause that turn-taking acts on. */
const PAUSE = 3;

function decode(path) {
  const input = path.endsWith('.raw') ? ['-f', 's16le', '-ar', '16000'] : [];
  const output = ['-f', 's16le', '-ac', '1', '-ar', `${LISTENING_RATE}`, '-'];
  return toSamples(execFileSync('ffmpeg', ['-loglevel', 'error', ...input, '-i', path, ...output]));
}

const filesIn = (folder, ending) =>
  readdirSync(folder).flatMap((name) => (name.endsWith(ending) ? `${folder}/${name}` : []));
const isSentence = (path) => statSync(path).size > 16_000 && statSync(path).size < 32_000;
const windowOf = (samples, at, to = at + 1) => samples.subarray(at * WINDOW_SAMPLES, to * WINDOW_SAMPLES);
const silence = (windows) => new Int16Array(windows * WINDOW_SAMPLES);
const quantile = (values, share) => values.toSorted((a, b) => a - b)[Math.floor(share * (values.length - 1))];

const { values: flags } = parseArgs({ options: { words: { type: 'boolean' }, cache: { type: 'string' } } });
const models = await loadModels(flags.cache);

/** A speaker's recordings in whole windows, all at the mean power that the first has while its voice sounds. */
async function speaker(paths) {
  const clips = [];
  for (const recorded of paths.slice(0, TURNS).map(decode)) {
    const offset = recorded.reduce((sum, sample) => sum + sample) / recorded.length;
    const samples = windowOf(recorded, 0, Math.floor(recorded.length / WINDOW_SAMPLES)).map(
      (x) => x - offset,
    );
    const voiced = (await models.detect(samples)).flatMap((probability, at) => (probability > 0.5 ? at : []));
    const power = voiced.reduce((sum, at) => sum + energy(windowOf(samples, at)), 0) / voiced.length;
    const gain = Math.min(Math.sqrt((clips[0]?.power ?? power) / power), 2);
    clips.push({ samples: samples.map((x) => Math.max(-32_768, Math.min(32_767, x * gain))), power });
  }
  return { clips: clips.map(({ samples }) => samples), power: clips[0].power };
}

const speakers = [];
for (const paths of [
  filesIn(`${SPHINX}/librivox`, '.wav').slice(1),
  filesIn(PROMPTS, '.g722')
    .filter(isSentence)
    .filter((_, at) => at % 20 === 0),
  filesIn(`${SPHINX}/cards`, '.wav').slice(1),
  filesIn(SPHINX, '.raw'),
  ['hts1a', 'morig', 'big_dog'].map((name) => `${CODEC2}/${name}.wav`),
  ['hts2a', 'forig', 'cross'].map((name) => `${CODEC2}/${name}.wav`),
])
  speakers.push(await speaker(paths));

/** A call with a turn for each clip. The other speaker talks from window `from` on. */
function record(caller, { other, belowDb, from = 0, gap = GAP } = {}) {
  const samples = joinSamples([silence(LEAD), ...caller.clips.flatMap((clip) => [clip, silence(gap)])]);
  let next = LEAD;
  const turns = caller.clips.map(({ length }) => {
    const turn = { from: next, to: next + length / WINDOW_SAMPLES };
    next = turn.to + gap;
    return turn;
  });
  if (!other) return { samples, turns };
  const talk = joinSamples(other.clips);
  const gain = Math.sqrt(caller.power / other.power) * 10 ** (-belowDb / 20);
  const start = from * WINDOW_SAMPLES;
  for (let at = start; at < samples.length; at++)
    samples[at] = Math.max(-32_768, Math.min(32_767, samples[at] + gain * talk[(at - start) % talk.length]));
  return { samples, turns };
}

/** The call's windows as turn-taking gets them, each with the number of the window that brought it out. */
async function hear({ samples, turns }, isGated, replies = TURNS) {
  const gate = new BackgroundVoiceGate();
  return (await models.detect(samples)).flatMap((speechProbability, at) => {
    const window = {
      samples: windowOf(samples, at),
      speechProbability,
      levelDb: levelDb(windowOf(samples, at)),
    };
    const replied = turns.slice(0, replies).findLast(({ to }) => at >= to + REPLY_FROM);
    const agent = replied && {
      endsAt: Math.min(at + 1, replied.to + REPLY_TO) * WINDOW_MS,
    };
    return (isGated ? gate.push(window, at * WINDOW_MS, agent) : [window]).map((one) => ({ ...one, at }));
  });
}

const isVoice = ({ speechProbability }) => speechProbability > 0.35;
const lastVoice = (windows, { to }) =>
  windows.findLastIndex((window, at) => at < to + PAUSE * 3 && isVoice(window));
const audioOf = (windows, { from, to }) =>
  joinSamples(windows.slice(from - 10, to + REPLY_FROM).map(({ samples }) => samples));
const wordsOf = async (samples) => (await models.transcribe(samples)).toLowerCase().match(/[\w']+/g) ?? [];

/** The length of the longest common subsequence. */
function shared(said, heard) {
  let row = heard.map(() => 0);
  for (const word of said) {
    let left = 0;
    row = row.map(
      (above, at) => (left = word === heard[at] ? (row[at - 1] ?? 0) + 1 : Math.max(above, left)),
    );
  }
  return row.at(-1) ?? 0;
}

/** Whether the sound during a reply pauses it before any transcript, given the caller's turn before it. */
function pausesReply(said, reply) {
  const turns = new TurnTaking({ settleMs: Infinity }, { vad: DEFAULT_VAD });
  const play = (windows, agent) =>
    windows.flatMap((window) =>
      turns.handle({ kind: 'window', ms: WINDOW_MS, ...window }, turns.voice.clockMs, agent),
    );
  play(said);
  turns.handle({ kind: 'transcript', text: 'Yes.', final: true }, turns.voice.clockMs);
  play(Array(REPLY_FROM).fill({ speechProbability: 0, levelDb: -90 }));
  const agent = { isAudible: true, startedAt: turns.voice.clockMs, endsAt: Infinity };
  return play(reply, agent).some(({ kind }) => kind === 'floorTaken');
}

/** Compares each turn with the same turn in a quiet room. */
async function measure(cases, isGated, countsWords) {
  const [delays, words] = [[], { said: 0, lost: 0, added: 0 }];
  let [passed, paused] = [0, 0];
  for (const { caller, ...room } of cases) {
    const call = record(caller, room);
    const [alone, heard] = [await hear(record(caller), false), await hear(call, isGated)];
    for (const turn of call.turns) {
      const end = lastVoice(alone, turn);
      // The pause that counts is the one that lasts until Ava could have begun her reply.
      const quiet = (at) => !heard.slice(at, at + windowsIn(640)).some(isVoice);
      let pause = end - PAUSE * 2;
      while (pause < turn.to + GAP - PAUSE * 3 && !quiet(pause)) pause++;
      delays.push((heard[pause + PAUSE - 1].at - end - PAUSE) * WINDOW_MS);
      const reply = heard.slice(turn.to + REPLY_FROM, turn.to + REPLY_TO);
      paused += pausesReply(heard.slice(turn.from, turn.to), reply);
      passed += reply.some((_, at) => at >= 7 && reply.slice(at - 7, at).every(isVoice));
      if (!countsWords) continue;
      const [said, got] = [await wordsOf(audioOf(alone, turn)), await wordsOf(audioOf(heard, turn))];
      words.said += said.length;
      words.lost += said.length - shared(said, got);
      words.added += got.length - shared(said, got);
    }
  }
  return {
    'delay, median': quantile(delays, 0.5),
    'delay, p90': quantile(delays, 0.9),
    'first turn, median': quantile(
      delays.filter((_, at) => at % TURNS === 0),
      0.5,
    ),
    'replies not muted': passed,
    'replies paused': `${paused} of ${delays.length}`,
    ...(countsWords && { 'words lost': `${words.lost} of ${words.said}`, 'words added': words.added }),
  };
}

const noisy = {};
for (const belowDb of [15, 20, 25]) {
  const rooms = (step, startOf) =>
    speakers.map((caller, at) => {
      const other = speakers[(at + step) % speakers.length];
      return { caller, other, belowDb, from: startOf(record(caller).turns[0]) };
    });
  // By when the other voice starts.
  const starts = {
    'before the caller': rooms(1, () => 0),
    'in turn 1': rooms(3, ({ from }) => from + windowsIn(600)),
    'in reply 1': rooms(2, ({ to }) => to + REPLY_FROM + windowsIn(1600)),
    // No rule was tuned on these pairs and offsets.
    'in turn 1, held out': rooms(4, ({ from }) => from + windowsIn(900)),
    'in reply 1, held out': rooms(5, ({ to }) => to + REPLY_FROM + windowsIn(700)),
  };
  for (const [when, cases] of Object.entries(starts))
    for (const isGated of [false, true]) {
      const name = `${belowDb} dB, ${when}, gate ${isGated ? 'on' : 'off'}`;
      noisy[name] = await measure(cases, isGated, flags.words && when === 'in turn 1');
    }
}
console.table(noisy);

const softer = (clip, db) => clip.map((x) => x * 10 ** (-db / 20));
/** A caller alone: a first turn, then later ones that are each `gapMs` after the last. */
const ALONE = {
  'after her reply': ([first, ...later]) => ({ first, later, gapMs: 5000 }),
  'over her reply': ([first, ...later]) => ({ first, later, gapMs: 2000 }),
  'one word, over her reply': ([first]) => ({ first, later: [NO, NO], gapMs: 2000 }),
  'five times, 1.2 s apart': ([first, a, b]) => ({ first, later: [a, b, a, b, a], gapMs: 1200, replies: 0 }),
  'after a turn that fell by 10 dB': ([first, a, b]) => ({
    first: joinSamples([first, silence(windowsIn(150)), softer(a, 10)]),
    later: [b],
    gapMs: 1200,
    replies: 0,
  }),
};
const [NO] = (await speaker([`${PROMPTS}/vm-no.g722`])).clips;

const quietRoom = {};
for (const [when, script] of Object.entries(ALONE))
  for (const softerDb of [0, 14, 20]) {
    const row = (quietRoom[`${softerDb} dB softer, ${when}`] = {
      turns: 0,
      lost: 0,
      cut: 0,
      'ends found later': 0,
    });
    for (const { first, later, gapMs, replies } of speakers.map(({ clips }) => script(clips))) {
      const clips = [first, ...later.map((clip) => softer(clip, softerDb))];
      const call = record({ clips }, { gap: windowsIn(gapMs) });
      const [plain, gated] = [await hear(call, false), await hear(call, true, replies)];
      for (const turn of call.turns.slice(1)) {
        const [said, heard] = [plain, gated].map(
          (all) => all.slice(turn.from, turn.to).filter(isVoice).length,
        );
        const after = lastVoice(plain, turn) + 1;
        row.turns++;
        if (heard < said) row[heard < said / 2 ? 'lost' : 'cut']++;
        row['ends found later'] += gated[after].at > after;
      }
    }
  }
console.table(quietRoom);
await models.close();
