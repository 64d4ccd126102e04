import { z } from 'zod';
import { usageKind } from '../billing.js';
import { frame } from './values.js';

const ms = (moment: string) => z.number().optional().describe(moment);

/** In milliseconds since the caller's last sound, or since a typed turn came. */
export const turnTiming = z.object({
  spoken: z.boolean().describe('Whether the caller spoke the turn, or typed it'),
  ahead: z.boolean().describe('Whether the answer was begun before the turn had ended'),
  stt_ms: ms('The final transcript came'),
  end_of_turn_ms: ms('The caller was judged to have finished'),
  model_start_ms: ms('The turn asked the model'),
  first_token_ms: ms("The answer's first text came"),
  tts_start_ms: ms('The first clause went to TTS'),
  tts_audio_ms: ms('Its first audio came'),
  first_audio_ms: ms('The first audio left the worker'),
});

/** Sent only to a session that asked with `turn_metrics`. */
export const turnFiguresOut = [
  frame('turn-metrics', {
    response_id: z.string().describe("The turn's response"),
    ...turnTiming.shape,
  }).describe(
    "With `turn_metrics`: when each stage of a turn was reached, in milliseconds since the caller's last sound or the typed turn, as the worker saw them",
  ),
  frame('turn-cost', {
    response_id: z.string().describe("The turn's response"),
    cost_usd: z.number().describe('The sum of `usage`'),
    usage: z
      .array(
        z.object({
          kind: usageKind,
          provider: z.string(),
          model: z.string(),
          quantity: z.number(),
          cost_usd: z.number(),
        }),
      )
      .describe('What was used, and what each part cost'),
  }).describe(
    'With `turn_metrics`: what the wallet was charged for this response, and for all else since the last such frame',
  ),
] as const;
