import type { z } from 'zod';
import type { turnTiming } from '../protocol/ava/turn-figures.js';

export type TurnTiming = z.output<typeof turnTiming>;

/** The stages that a turn reached, each with when the caller began and ceased to wait for it. */
export function turnStages(timing: TurnTiming) {
  const stages = [
    { name: 'end-of-turn', label: 'End of turn', from: 0, to: timing.end_of_turn_ms },
    { name: 'stt', label: 'STT', from: 0, to: timing.stt_ms },
    { name: 'model', label: 'Model', from: timing.model_start_ms, to: timing.first_token_ms },
    { name: 'tts', label: 'TTS', from: timing.tts_start_ms, to: timing.tts_audio_ms },
    { name: 'first-audio', label: 'First audio', from: 0, to: timing.first_audio_ms },
  ];
  // What was done ahead of the caller's last sound cost them no wait.
  return stages.flatMap(({ from = 0, to, ...stage }) =>
    to === undefined ? [] : { ...stage, from: Math.max(0, Math.min(from, to)), to: Math.max(0, to) },
  );
}
