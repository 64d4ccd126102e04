// The callers. They have a process of their own, so that the stand-ins' work never delays a frame or a timestamp.
import { monitorEventLoopDelay } from 'node:perf_hooks';
import { setTimeout as sleep } from 'node:timers/promises';
import { durationMs, LISTENING_RATE } from '../../../dist/common/pcm.js';
import { resample } from '../../support/speech.js';
import { call, rateOf } from './connect.js';
import { now, OTHER_PITCH, pitchOf } from './marks.js';

/** A sound ends at a gap this long. */
const GAP_MS = 100;
/** An answer lasts this long. An agent can play a scrap of one that it then takes back. */
const SUSTAINED_MS = 400;
/** A tone's first and last frames have no clear pitch, so a sound counts once it is longer than they are. */
const UNCLEAR_MS = 30;
const LOOK_EVERY_MS = 50;
const LATENESS_STEP_MS = 5;

const lines = new Map();
const clips = new Map();
const lateness = monitorEventLoopDelay({ resolution: LATENESS_STEP_MS });

/** Gathers a line's audible frames into sounds, each `{ pitch, from, to, frames }`. */
function listen() {
  const sounds = [];
  let [audibleFrom, audibleTo] = [0, -Infinity];
  function onFrame(at, samples, rate) {
    if (at - audibleTo > GAP_MS) audibleFrom = at;
    audibleTo = at;
    const pitch = pitchOf(samples, rate);
    const sound = sounds.findLast((one) => one.pitch === pitch);
    if (sound && at - sound.to <= GAP_MS) Object.assign(sound, { to: at, frames: sound.frames + 1 });
    else sounds.push({ pitch, from: at - audibleFrom <= UNCLEAR_MS ? audibleFrom : at, to: at, frames: 1 });
  }
  return { onFrame, sounds: () => sounds.filter(({ frames }) => frames > UNCLEAR_MS / 10) };
}

const commands = {
  /** Resampling would hold up the frames of a call, so it is done before any. */
  load({ utterances, way }) {
    for (const { key, samples } of utterances)
      clips.set(`${way} ${key}`, resample(samples, LISTENING_RATE, rateOf(way)));
  },

  async join({ index, ...options }) {
    const askedAt = now();
    const { onFrame, sounds } = listen();
    lines.set(index, { ...(await call({ ...options, onFrame })), way: options.way, sounds, joinedAt: now() });
    return now() - askedAt;
  },

  /** Says a clip whose speech lies between `fromMs` and `toMs`, and waits for an answer in one of `pitches`. */
  async turn({ index, key, fromMs, toMs, pitches, patienceMs }) {
    const { say, way, sounds } = lines.get(index);
    const clip = clips.get(`${way} ${key}`);
    await say(clip);
    const clipAt = now() - durationMs(clip, rateOf(way));
    const [startedAt, endedAt] = [clipAt + fromMs, clipAt + toMs];
    const isAnswer = ({ pitch, from, to }) =>
      pitches.includes(pitch) && from > endedAt && to - from >= SUSTAINED_MS;
    while (!sounds().some(isAnswer) && now() < endedAt + patienceMs) await sleep(LOOK_EVERY_MS);

    const isNew = ({ pitch, from }) => from > startedAt && (pitches.includes(pitch) || pitch === OTHER_PITCH);
    const answer = sounds().find(isAnswer);
    const earlier = sounds().filter((sound) => !isNew(sound) && sound.to > startedAt && sound.from < endedAt);
    return {
      startedAt,
      endedAt,
      answeredAt: answer?.from,
      pitch: answer?.pitch,
      firstSoundAt: sounds().find(isNew)?.from,
      silencedAt: earlier.length > 0 ? Math.max(...earlier.map(({ to }) => to)) : undefined,
    };
  },

  async firstSound({ index, patienceMs }) {
    const { sounds, joinedAt } = lines.get(index);
    while (sounds().length === 0 && now() < joinedAt + patienceMs) await sleep(LOOK_EVERY_MS);
    return Math.max(0, (sounds()[0]?.from ?? Infinity) - joinedAt);
  },

  watchLateness() {
    lateness.reset();
    lateness.enable();
  },

  lateness: () => Math.max(0, lateness.percentile(99) / 1e6 - LATENESS_STEP_MS),

  async hangUp() {
    await Promise.allSettled([...lines.values()].map((line) => line.hangUp()));
    lines.clear();
  },
};

process.on('message', async ({ id, command, fields }) => {
  try {
    process.send({ id, result: await commands[command](fields) });
  } catch (error) {
    process.send({ id, error });
  }
});
// libwebrtc's threads can hold up an ordinary exit.
process.on('disconnect', () => process.kill(process.pid, 'SIGKILL'));
process.send({ id: 0 });
