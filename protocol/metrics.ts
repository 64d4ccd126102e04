import { z } from 'zod';

export const stage = z.enum(['stt', 'llm', 'tts', 'embedding']);
export type Stage = z.output<typeof stage>;

/** Upper bounds, closest together where answers usually fall. A longer time counts as the last. */
export const BUCKETS_MS = [
  25, 50, 100, 150, 200, 250, 300, 400, 500, 600, 700, 800, 1000, 1250, 1500, 2000, 2500, 3000, 4000, 5000,
  7500, 10_000, 20_000, 60_000,
];

export const MAX_ERROR_CHARS = 300;

/** How often one thing happened. No field is of a client's choosing, so there are only so many of these. */
export const metricRow = z.object({
  kind: z.enum(['call', 'failed_call', 'turn', 'request', 'failed_request', 'hedge', 'hedge_won']),
  stage: stage.optional().describe("A request's, or for a turn the one whose first output ended the wait"),
  provider: z
    .string()
    .regex(/^[a-z_]{1,32}$/)
    .optional(),
  bucket_ms: z.literal(BUCKETS_MS).optional().describe('Absent for what was not timed'),
  count: z.number().int().min(1),
  sum_ms: z.number().int().min(0),
  error: z.string().max(MAX_ERROR_CHARS).optional().describe("The latest failed request's"),
});
export type MetricRow = z.output<typeof metricRow>;
