import { z } from 'zod';
import { flag, numeric, optional } from './ava/values.js';

const spokenText = z.string().trim().min(1, 'must not be empty').max(1000);

/** The fields of a persona that open and end its calls. */
export const callControl = z.object({
  greeting: optional(spokenText).describe('Spoken word for word, with its `{{variables}}`, as a call begins'),
  idle: optional(
    z.object({
      after_seconds: numeric(z.number().positive()),
      say: optional(spokenText),
      times: optional(numeric(z.number().int().min(0))),
    }),
  ).describe('Prompts a silent caller that many times, then ends the call'),
  max_duration_seconds: optional(numeric(z.number().positive())).describe('Ends the call, after a goodbye'),
  end_call: optional(flag).describe('Offers the model the tool `end_call`'),
});
