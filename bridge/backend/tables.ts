import type { Kysely } from 'kysely';
import type { PricedBy, UsageKind, Variant } from '../../protocol/billing.js';
import type { MetricRow } from '../../protocol/metrics.js';
import type { CallTables } from '../calls/schema.js';
import type { ToolTallyTables } from '../operations/tool-tallies.js';
import type { RecordingTables } from '../recordings/schema.js';
import type { WebhookTables } from '../webhooks/schema.js';

/**
 * Free text is stored as JSON, which escapes what a database would refuse or change: NUL and lone surrogates.
 * Rows are ordered by numbers alone, because the order of text depends on the database's collation.
 */
export type Json = string;

/** From `userKey`. The `user_id` itself is only in a row's `body`, which deletion overwrites. */
type UserKey = string;

/** Times are milliseconds since the epoch. Money is whole billionths of a US dollar. */
export interface Tables extends CallTables, RecordingTables, WebhookTables, ToolTallyTables {
  migrations: { version: number };
  accounts: {
    id: string;
    name: Json;
    created_at: number;
    last_position: number;
    /** The balance: `topups` less all usage, expired or not. Each is added in a transaction that also sets this. */
    nano_usd: number;
    /** The `position` of the latest usage line. */
    last_line: number;
    postpaid: 0 | 1;
    exempt_sources: Json;
  };
  topups: { account_id: string; id: string; nano_usd: number; created_at: number };
  /** What is left of an account, beside its `usage_lines` and `daily_spend`. Late lines are still debited. */
  deleted_accounts: Pick<Tables['accounts'], 'id' | 'created_at' | 'nano_usd' | 'last_line'> & {
    deleted_at: number;
    /** The sum of its `topups`. */
    paid_nano_usd: number;
  };
  usage_lines: {
    account_id: string;
    id: string;
    position: number;
    session_id: string;
    kind: UsageKind;
    provider: Json;
    model: Json;
    variant: Variant | null;
    self_hosted: 0 | 1;
    quantity: number;
    estimated: 0 | 1;
    features: Json;
    timestamp: string;
    /** Of the timestamp, in UTC days since the epoch. */
    day: number;
    nano_usd: number;
    priced_by: PricedBy | null;
  };
  /** The price table is one row and the feature rates another, so that each is replaced at once. */
  tariff: { id: string; body: Json };
  tokens: {
    id: string;
    account_id: string;
    kind: 'account' | 'first' | 'widget';
    name: Json;
    hash: string;
    created_at: number;
    expires_at: number | null;
    /** A widget token's persona, and the token that issued it unless the admin key did. */
    persona_id: string | null;
    issuer_id: string | null;
    /** What a widget token's issuer bound into it, sealed under the token. */
    claims: string | null;
  };
  /** A row's `position` comes from the counter `last_position` of its owner: an account or a persona. */
  personas: {
    id: string;
    account_id: string;
    position: number;
    last_position: number;
    epoch: number;
    name: Json;
  };
  /** Separate from `personas`, whose row is updated at every turn. SQLite would rewrite the prompt each time. */
  definitions: { persona_id: string; body: Json };
  turns: { persona_id: string; user_key: UserKey; id: string; position: number; covered: 0 | 1; body: Json };
  /** A replaced summary keeps its row without a body, so that a late repeat cannot bring it back. */
  summaries: { persona_id: string; user_key: UserKey; id: string; position: number; body: Json | null };
  /** How often a user's data was erased. `*` stands for every user, or every persona. */
  erasures: { account_id: string; user_key: UserKey; persona_id: string; times: number };
  /** `body` is the definition without its server, which is sealed. `is_public` is null until `classifyOlder` sets it. */
  plugins: { id: string; body: Json; server: string | null; is_public: 0 | 1 | null };
  /** A plugin's `accounts`. */
  plugin_accounts: { plugin_id: string; account_id: string };
  /** At most one row, sealed under the secret that a bridge last started with. */
  secret_check: { sealed: string };
  /** A plugin that is switched off in a call keeps its row, so that its credential is not lost. */
  connections: { account_id: string; plugin_id: string; connected: 0 | 1; credential: string | null };
  /** `id` is the session's. Positions, here and in its lines, come from the account's `last_position`. */
  meetings: {
    id: string;
    account_id: string;
    user_key: UserKey;
    position: number;
    room: Json | null;
    started_at: number;
    last_line_at: number;
  };
  transcript_lines: { meeting_id: string; id: string; at: number; position: number; body: Json };
  /** `body` and `state` are sealed. */
  room_claims: {
    room: Json;
    account_id: string;
    id: string;
    claimed_at: number;
    settled: 0 | 1;
    lease: 'unused' | 'held' | 'lost' | 'vacant' | 'left';
    /** When the room will need a new agent. Null if it never will. */
    lapses_at: number | null;
    body: string;
    state: string | null;
  };
  workers: {
    id: string;
    slot: string;
    free_calls: number;
    dispatches: Json;
    process: Json | null;
    reported_at: number;
  };
  drains: { slot: string; ordered_at: number };
  /** The processes that report calls. `serial` is that of the last metrics report counted. */
  reporters: { id: string; worker_id: string; memory_mb: number; serial: number; reported_at: number };
  live_sessions: {
    reporter_id: string;
    id: string;
    account_id: string;
    token_id: string;
    listed_as: Json;
    ending: 0 | 1;
    body: Json;
  };
  /** Metrics by minute since the epoch. A key column that does not apply is empty, or 0. */
  tallies: {
    minute: number;
    kind: MetricRow['kind'];
    stage: string;
    provider: string;
    bucket_ms: number;
    count: number;
    sum_ms: number;
    error: Json | null;
    failed_at: number | null;
  };
  /** The sum of each day's `usage_lines`, set in the transaction that adds them. */
  daily_spend: { account_id: string; day: number; nano_usd: number };
  /** The latest `day` of each model's `usage_lines`, set in the transaction that adds them. */
  models_used: Pick<Tables['usage_lines'], 'account_id' | 'kind' | 'provider' | 'model' | 'self_hosted'> & {
    last_day: number;
  };
}

export type Database = Kysely<Tables>;
