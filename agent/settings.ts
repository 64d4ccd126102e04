import { z } from 'zod';
import { liveKitSettings, milliseconds, requiredText, url, wholeNumber } from '../common/settings.js';
import { recycleSettings } from '../common/recycling.js';
import { oneOf } from './providers/descriptor.js';

const usd = z.coerce
  .number({ error: 'must be a number of dollars' })
  .min(0, { error: 'must not be negative' });

const onOrOff = z.stringbool({ error: 'must be true or false' });
const score = z.coerce.number({ error: 'must be a number' }).refine((value) => value >= 0 && value <= 1, {
  error: 'must be from 0 to 1',
});

export const callSettings = z.object({
  BILLING_LOW_BALANCE_USD: usd
    .default(0.5)
    .describe('The balance below which a session gets `billing-warning`'),
  BILLING_MAX_UNREPORTED_USD: usd
    .default(0.25)
    .describe('The work that a session may do unrecorded once reports keep failing'),
  BILLING_BLOCK_CLOSE_MS: wholeNumber(0, 60_000)
    .default(2000)
    .describe('The time from `billing-blocked` to the close'),
  AVA_SPECULATION: onOrOff
    .default(true)
    .describe("Whether Ava starts her answer before the caller's turn has ended"),
  AVA_TURN_SUGGESTIONS: onOrOff
    .default(true)
    .describe('Whether to send `turn_suggestions`, at the cost of one small model request a turn'),
  AVA_LOG_TURNS: onOrOff.default(false).describe('Whether to log what the caller and Ava said in each turn'),
  MAX_ADDITIONAL_CURRENT_CONTEXT_CHARS: wholeNumber(1, 1_000_000)
    .default(8000)
    .describe("Where a client's context is cut"),
  SESSION_ABANDON_MS: wholeNumber(100, 24 * 3_600_000)
    .default(15 * 60_000)
    .describe('Time without conversation that ends a session'),
  AVA_HOOK_TIMEOUT_MS: wholeNumber(1, 60_000)
    .default(5000)
    .describe('The wait for a hook of the config file'),
  TOOL_TIMEOUT_MS: wholeNumber(1, 3_600_000)
    .default(30_000)
    .describe("The wait for a client's `tool-result`, or for a tool of the config file"),
  AMBIENT_SILENCE_GAP_MS: wholeNumber(0, 60_000)
    .default(400)
    .describe('In a meeting, the silence after a statement before Ava decides whether to answer'),
  AMBIENT_QUESTION_GAP_MS: wholeNumber(0, 60_000).default(150).describe('The same after a question'),
  AMBIENT_CONTEXT_WINDOW_TURNS: wholeNumber(1, 200)
    .default(8)
    .describe('The lines of a meeting that the engagement gate sees'),
  AMBIENT_MAX_TOKENS: wholeNumber(1, 4000).default(150).describe('The tokens that the gate may write'),
  TTS_END_IDLE_MS: wholeNumber(0, 10_000)
    .default(120)
    .describe("The wait between Ava's last audio and `speech_end`"),
  DETACHED_PLAN_EXECUTION_SOURCES: z
    .string()
    .transform((list) => list.split(/[\s,]+/).filter(Boolean))
    .default([])
    .describe(
      'The `client_source` values, besides `ava_android` and `ava_desktop`, that have `multi_response` on by default',
    ),
});
export type CallSettings = z.output<typeof callSettings>;

const otlpProtocol = oneOf('http/protobuf', 'http/json', 'grpc');
const positive = wholeNumber(1, 2 ** 31 - 1);

/** The SDK reads most of these itself, and would take a bad value for its default without a word. */
export const tracingSettings = z.object({
  OTEL_EXPORTER_OTLP_ENDPOINT: url('http', 'https')
    .optional()
    .describe('The collector that [traces](monitoring.md#traces) go to. Over HTTP, `/v1/traces` is added'),
  OTEL_EXPORTER_OTLP_TRACES_ENDPOINT: url('http', 'https')
    .optional()
    .describe('The same, with its whole path. It overrides the other'),
  OTEL_EXPORTER_OTLP_PROTOCOL: otlpProtocol.default('http/protobuf').describe('How spans are sent'),
  OTEL_EXPORTER_OTLP_TRACES_PROTOCOL: otlpProtocol.optional().describe('The same. It overrides the other'),
  OTEL_EXPORTER_OTLP_HEADERS: z
    .string()
    .optional()
    .describe('Sent with each export, as `name=value,name=value`'),
  OTEL_EXPORTER_OTLP_TIMEOUT: positive
    .default(10_000)
    .describe('The wait in milliseconds for an export, with its retries'),
  OTEL_EXPORTER_OTLP_COMPRESSION: oneOf('none', 'gzip')
    .default('none')
    .describe('How exports are compressed'),
  OTEL_TRACES_EXPORTER: oneOf('otlp', 'console', 'none')
    .optional()
    .describe('`console` logs each span. Unset: `otlp` if an endpoint is set, else `none`'),
  OTEL_SDK_DISABLED: onOrOff.default(false).describe('Turns traces off, whatever else is set'),
  OTEL_SERVICE_NAME: z.string().optional().describe("The traces' `service.name`. Unset: `ava`"),
  OTEL_RESOURCE_ATTRIBUTES: z
    .string()
    .optional()
    .describe('Added to the resource, as `name=value,name=value`'),
  OTEL_TRACES_SAMPLER: oneOf(
    ...['always_on', 'always_off', 'traceidratio'].flatMap((name) => [name, `parentbased_${name}`]),
  )
    .default('parentbased_always_on')
    .describe('Which calls are traced'),
  OTEL_TRACES_SAMPLER_ARG: score
    .default(1)
    .describe('The share of calls that `traceidratio` traces, from 0 to 1'),
  OTEL_BSP_SCHEDULE_DELAY: milliseconds
    .default(5000)
    .describe('The milliseconds for which spans are gathered into a batch'),
  OTEL_BSP_EXPORT_TIMEOUT: positive
    .default(30_000)
    .describe('The milliseconds after which a batch no longer holds up the next'),
  OTEL_BSP_MAX_QUEUE_SIZE: positive
    .default(2048)
    .describe('The spans that may wait in a process. More are dropped'),
  OTEL_BSP_MAX_EXPORT_BATCH_SIZE: positive.default(512).describe('The most spans in one export'),
  OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT: z
    .string()
    .default('false')
    .transform((value) => value.toLowerCase() === 'true')
    .describe(
      '`true` puts [words](monitoring.md#words-in-traces) in traces. Any other value leaves them out',
    ),
});
export type TracingSettings = z.output<typeof tracingSettings>;

export const workerSettings = liveKitSettings.extend({
  ...callSettings.shape,
  ...tracingSettings.shape,
  AVA_BACKEND_URL: url('http', 'https').describe(
    'Where the backend is. The `ava` command defaults it to the bridge at `HOST` and `PORT`',
  ),
  AVA_SERVICE_KEY: requiredText.describe("The bridge's `AVA_SERVICE_KEY`"),
  AVA_DATA_DIR: requiredText.describe(
    'Undelivered usage waits in `usage/` here. The `ava` command defaults it to `./data`',
  ),
  AVA_CONFIG: z
    .string()
    .optional()
    .describe('The config file. Unset: `ava.config.ts`, `.js` or `.mjs` in the working directory, if any'),
  BILLING_MAX_FAILED_REPORTS: wholeNumber(1, 1_000_000)
    .default(3)
    .describe('Usage reports that must fail in a row before a session can be stopped for it'),
  AVA_TURN_MODEL: onOrOff
    .default(true)
    .describe('Whether to load the end-of-turn model. Without it Ava cuts callers off more often'),
  AVA_ALLOW_PLUGIN_COMMANDS: onOrOff.default(false).describe('Whether plugins may start programs'),
  PLUGIN_TIMEOUT_MS: wholeNumber(100, 300_000)
    .default(30_000)
    .describe('The wait for a plugin that sets no `timeout_ms`'),
  PLUGIN_SEARCH_MIN_SCORE: score
    .optional()
    .describe('How near, from 0 to 1, a plugin must be to be offered. Unset: 0.3'),
  AVA_ROOM_GRACE_MS: wholeNumber(0, 3_600_000)
    .default(15_000)
    .describe('How long Ava stays in a room after the last person has left'),
  AVA_ROOM_FLOOD_RATE: wholeNumber(1, 100_000)
    .default(500)
    .describe('Messages a second, after a burst of 1,000, past which a participant may send no more data'),
  AVA_MAX_CALLS_PER_WORKER: wholeNumber(1, 10_000)
    .optional()
    .describe(
      'The most calls in one process, or in one isolated worker. Unset: 128 for each of its cores and at most 256, or if isolated six a core and one for each 400 MB of memory',
    ),
  AVA_WORKER_MODE: z
    .enum(['shared', 'isolated'], { error: 'must be shared or isolated' })
    .default('shared')
    .describe('`shared`: many calls in a process. `isolated`: a process for each call'),
  LIVEKIT_WORKER_TOKEN: z
    .string()
    .optional()
    .describe('LiveKit Cloud sets this for the agents that it hosts'),
  AVA_WORKER_PROCESSES: wholeNumber(1, 256)
    .optional()
    .describe('How many processes share the calls. Isolated mode ignores it. Unset: one for every two cores'),
  AVA_HEALTH_FILE: z
    .string()
    .optional()
    .describe('A file that a worker rewrites every two seconds while it reaches LiveKit and the backend.'),
  ...recycleSettings.shape,
});
export type WorkerSettings = z.output<typeof workerSettings>;
