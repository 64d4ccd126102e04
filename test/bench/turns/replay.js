// Plays a trial on a simulated clock. Each detector gives the times at which it ended a turn.
import { MODEL_WINDOW_MS } from '../../../dist/agent/input/end-of-turn.js';
import { TurnTaking } from '../../../dist/agent/input/turn-taking.js';
import { DEFAULT_VAD, VoiceActivity } from '../../../dist/agent/input/voice-activity.js';
import { levelDb, LISTENING_RATE } from '../../../dist/common/pcm.js';
import { WINDOW_SAMPLES } from './models.js';
import { samplesIn } from './trials.js';

export const WINDOW_MS = (WINDOW_SAMPLES * 1000) / LISTENING_RATE;
/** Deepgram's published median. A shorter pause brings no transcript. */
const FINAL_MS = 250;
const PREDICTION_MS = 40;
const STT_SETTLE_MS = 1500;
const NEUTRAL_TEXT = 'xx yy zz';

/** What Silero and Moonshine make of a trial. Each transcript has the audio since the one before. */
export async function analyse(trial, models) {
  const finals = [];
  let since = 0;
  for (const { from } of trial.gaps.filter(({ ms }) => ms > FINAL_MS)) {
    const at = from + FINAL_MS;
    const text = await models.transcribe(trial.samples.subarray(samplesIn(since), samplesIn(at)));
    finals.push({ at, text });
    since = at;
  }
  return { ...trial, finals, voice: await models.detect(trial.samples) };
}

/** Ends a turn after `waitMs` without a voice, as Ava hears voices. It does not wait for a transcript. */
export function silenceTimer({ voice }, waitMs) {
  const activity = new VoiceActivity(DEFAULT_VAD.threshold);
  const ends = [];
  let isSpeaking = false;
  for (const probability of voice) {
    activity.push(probability, WINDOW_MS);
    isSpeaking ||= activity.isSounding;
    if (!isSpeaking || activity.quietMs < waitMs) continue;
    isSpeaking = false;
    ends.push(activity.clockMs);
  }
  return ends;
}

/**
 * Without `words` every transcript is the same neutral one, and without `predict` the model never answers. `onFinalize`
 * gets each time at which STT would be asked to finalize. The transcripts come no sooner for it.
 */
export async function ava({ samples, voice, finals }, { predict, words = true, onFinalize }) {
  const turns = new TurnTaking(
    { settleMs: STT_SETTLE_MS, finalizesAfterMs: 0 },
    { vad: DEFAULT_VAD, language: 'en' },
  );
  const windowAt = (index) => samples.subarray(index * WINDOW_SAMPLES, (index + 1) * WINDOW_SAMPLES);
  const ends = [];
  const inputs = [
    ...voice.map((speechProbability, index) => ({
      at: (index + 1) * WINDOW_MS,
      input: { kind: 'window', speechProbability, levelDb: levelDb(windowAt(index)), ms: WINDOW_MS },
    })),
    ...finals.map(({ at, text }) => ({
      at,
      input: { kind: 'transcript', text: words ? text : NEUTRAL_TEXT, final: true, throughMs: at },
    })),
  ];
  while (inputs.length > 0) {
    const { at, input } = inputs.sort((a, b) => a.at - b.at).shift();
    const hadOpenVoice = turns.hasOpenVoice;
    const effects = turns.handle(input, at);
    if (hadOpenVoice && !turns.hasOpenVoice) onFinalize?.(turns.voice.clockMs);
    for (const effect of effects) {
      if (effect.kind === 'utteranceEnded') ends.push(at);
      if (effect.kind !== 'predict') continue;
      const likelihood = await predict?.(
        samples.subarray(samplesIn(Math.max(0, effect.atMs - MODEL_WINDOW_MS)), samplesIn(effect.atMs)),
      );
      inputs.push({ at: at + PREDICTION_MS, input: { kind: 'prediction', atMs: effect.atMs, likelihood } });
    }
  }
  return ends;
}
