import { pino } from 'pino';
import { AudioInput } from '../../../agent/input/audio-input.js';
import { DEFAULT_VAD } from '../../../agent/input/voice-activity.js';
import { Latch } from '../../../common/latch.js';
import { plainAudioModels } from '../../support/plain-audio-models.js';

const ignore = () => {};

/** An `AudioInput` on these STT providers, with the turns, STT failures and other notes that it has given so far. */
export function openInput(providers, language) {
  const [turns, failures, notes] = [[], [], []];
  const stt = providers.map((provider) => ({
    ...provider,
    listen(request, signal) {
      const onFailure = (error) => (failures.push(error), request.onFailure(error));
      return provider.listen({ ...request, onFailure }, signal);
    },
  }));
  const input = new AudioInput({
    audioModels: plainAudioModels(),
    stt,
    hearing: { vad: DEFAULT_VAD, language },
    speechOutput: { floor: new Latch(true), yieldFloor: ignore },
    log: pino({ level: 'silent' }),
    emit({ kind, message, text }) {
      if (kind === 'note' && !message.startsWith('STT stream lost')) notes.push(message);
      if (kind === 'callerFinished' || (kind === 'callerWords' && !text)) turns.push(text);
    },
    ownVoice: ignore,
    lastReply: () => '',
    onSpeechStart: ignore,
    onTranscript: ignore,
    onLikelyEnd: ignore,
    onEndOfTurn: ignore,
    onUtteranceLost: () => turns.splice(-1, 1, 'utteranceLost'),
    onCrash: (error) => turns.push(error),
  });
  return { input, turns, failures, notes };
}
