import { z } from 'zod';

export const stage = z.enum(['stt', 'llm', 'tts', 'embedding']);
export type Stage = z.output<typeof stage>;

/** Upper bounds, closest together where answers usually fall. A longer time counts as the last. */
export const BUCKETS_MS = [
  25, 50, 100, 150, 200, 250, 300, 400, 500, 600, 700, 800, 1000, 1250, 1500, 2000, 2500, 3000, 4000, 5000,
  7500, 10_000, 20_000, 60_000,
];

export const MAX_ERROR_CHARS = 300;

export const toolOutcome = z.enum(['confirmed', 'unconfirmed', 'failed']);
export type ToolOutcome = z.output<typeof toolOutcome>;

/** How often one thing happened. Only `tool` can be of a client's choosing, and whoever keeps rows limits its values. */
export const metricRow = z.object({
  kind: z.enum([
    'call',
    'failed_call',
    'turn',
    'request',
    'failed_request',
    'hedge',
    'hedge_won',
    'tool_call',
  ]),
  stage: stage.optional().describe("A request's, or for a turn the one whose first output ended the wait"),
  provider: z
    .string()
    .regex(/^[a-z_]{1,32}$/)
    .optional(),
  executor: z.enum(['client', 'server']).optional().describe("A tool call's"),
  tool: z
    .string()
    .regex(/^[\w-]{1,64}$/)
    .optional()
    .describe('Absent from a tool call that is counted without its name'),
  outcome: toolOutcome.optional().describe("A tool call's"),
  bucket_ms: z.literal(BUCKETS_MS).optional().describe('Absent for what was not timed'),
  count: z.number().int().min(1),
  sum_ms: z.number().int().min(0),
  error: z.string().max(MAX_ERROR_CHARS).optional().describe("The latest failed request's"),
});
export type MetricRow = z.output<typeof metricRow>;
