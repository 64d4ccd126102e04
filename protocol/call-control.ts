import { z } from 'zod';
import { flag, numeric, optional } from './ava/values.js';

/** A variable's `{{name}}` in a persona's text. */
export const PLACEHOLDER = /\{\{([^{}]{1,100})\}\}/g;
export const END_CALL = 'end_call';
export const DEFAULT_IDLE_TIMES = 2;

const MAX_SPOKEN_CHARS = 1000;

const spokenText = z
  .string()
  .trim()
  .min(1, 'must not be empty')
  .max(MAX_SPOKEN_CHARS, `must be at most ${MAX_SPOKEN_CHARS} characters`)
  .refine((text) => !/[{}]/.test(text.replace(PLACEHOLDER, '')), 'write a variable as {{name}}');

function seconds(least: number, most: number) {
  const expected = `expected ${least} to ${most} seconds`;
  return numeric(z.number(expected).min(least, expected).max(most, expected));
}

const TIMES = 'expected a whole number from 0 to 10';

/** The fields of a persona that open and end its calls. */
export const callControl = z.object({
  greeting: optional(spokenText).describe('Spoken word for word, with its `{{variables}}`, as a call begins'),
  idle: optional(
    z.object({
      after_seconds: seconds(0.5, 600).describe('The silence before each prompt, and before the goodbye'),
      say: optional(spokenText).describe("With `{{variables}}`. Unset: a phrase in the caller's language"),
      times: optional(numeric(z.number(TIMES).int(TIMES).min(0, TIMES).max(10, TIMES))).describe(
        `How many prompts come before the goodbye. Unset: ${DEFAULT_IDLE_TIMES}`,
      ),
    }),
  ).describe('Prompts a silent caller that many times, then ends the call'),
  max_duration_seconds: optional(seconds(1, 24 * 3600)).describe('Ends the call, after a goodbye'),
  end_call: optional(flag).describe('Offers the model the tool `end_call`'),
});
export type CallControlConfig = z.output<typeof callControl>;
