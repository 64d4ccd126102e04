import { z } from 'zod';
import { optional, shallow } from './ava/values.js';

/** A persona's `analysis`. */
export const analysisOptions = z.object({
  schema: optional(shallow(z.record(z.string(), z.unknown()))).describe(
    'A JSON Schema of the fields to fill',
  ),
});
