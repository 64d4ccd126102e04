import { isIPv6 } from 'node:net';
import { z } from 'zod';
import { liveKitSettings, port, requiredText, url, wholeNumber } from '../common/settings.js';
import { recycleSettings } from '../common/recycling.js';
import { s3Settings } from './recordings/s3-settings.js';

const duration = wholeNumber(100, 24 * 3_600_000);
const retentionDays = wholeNumber(1, 36_500).optional();

export const backendSettings = z.object({
  AVA_DATA_DIR: requiredText.describe(
    'The SQLite database, recordings and generated secrets. The `ava` command defaults it to `./data`',
  ),
  // Not checked as a URL: `postgres://ava@/ava?host=/run/postgresql` is none, and pg takes it.
  DATABASE_URL: z
    .string()
    .regex(/^postgres(ql)?:\/\//, 'must be a URL starting with postgres:// or postgresql://')
    .optional()
    .describe('A `postgres://` URL for the backend. Unset: SQLite, in `AVA_DATA_DIR`'),
  AVA_ADMIN_KEY: requiredText.describe(
    "The operator's bearer key, which opens every backend route and the console. `npm start` generates it",
  ),
  AVA_SERVICE_KEY: requiredText.describe(
    'The key with which bridges and workers call the backend. `npm start` generates it',
  ),
  AVA_SECRET: requiredText.describe(
    'The key for sealed data, the same on every bridge. Keep it with your backups. `npm start` generates it',
  ),
  AVA_CALL_RETENTION_DAYS: retentionDays.describe(
    "Days after its end at which a call's record is deleted. Unset: never",
  ),
  AVA_USAGE_RETENTION_DAYS: retentionDays.describe(
    'Days after which usage lines are replaced by their daily sums. Unset: never',
  ),
  AVA_RECORDING_RETENTION_DAYS: retentionDays.describe(
    "Days after its end at which a call's recording is deleted. Unset: it stays as long as the record",
  ),
  ...s3Settings.shape,
  AVA_WEBHOOK_ALLOW_PRIVATE: z
    .stringbool({ error: 'must be true or false' })
    .default(false)
    .describe('Lets every account aim [webhooks](webhooks.md#addresses) at private and loopback addresses'),
});
export type BackendSettings = z.output<typeof backendSettings>;

export const bridgeSettings = liveKitSettings.extend({
  HOST: z.string().default('127.0.0.1').describe('The address that the bridge listens on'),
  PORT: port.default(8080).describe('Its port'),
  ...backendSettings.shape,
  ...recycleSettings.shape,
  /** Lower than a worker's: a bridge restarts cheaply, and its first process never frees its memory. */
  AVA_RECYCLE_CALLS: recycleSettings.shape.AVA_RECYCLE_CALLS.unwrap()
    .default(50)
    .describe('An idle bridge is replaced once it has served this many sockets'),
  AVA_BACKEND_URL: url('http', 'https')
    .optional()
    .describe('A backend elsewhere. Unset: the bridge hosts its own'),
  AVA_PUBLIC_URL: url('http', 'https', 'ws', 'wss')
    .optional()
    .describe('Where RTVI clients reach the bridge. Unset: the host that their request names'),
  LIVEKIT_PUBLIC_URL: url('ws', 'wss', 'http', 'https')
    .optional()
    .describe('Where the participants of a room reach LiveKit. Unset: `LIVEKIT_URL`'),
  AVA_MAX_SESSIONS_PER_ACCOUNT: wholeNumber(1, 1_000_000)
    .default(100)
    .describe('Sessions that one account may hold, over all bridges'),
  /** Leaves room for a client that opens its socket before it has the user's token. */
  AVA_CONFIG_TIMEOUT_MS: duration
    .default(10_000)
    .describe('The time allowed from connecting to `initial_config`'),
  SESSION_TIMEOUT_MS: duration.default(60_000).describe('Transport silence that ends a session'),
});
export type BridgeSettings = z.output<typeof bridgeSettings>;

/** Where this machine reaches the bridge. */
export function bridgeUrl({ HOST, PORT }: Pick<BridgeSettings, 'HOST' | 'PORT'>): string {
  const host = HOST === '0.0.0.0' || HOST === '::' ? '127.0.0.1' : HOST;
  return `http://${isIPv6(host) ? `[${host}]` : host}:${PORT}`;
}
