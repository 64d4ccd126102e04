import { sql, type ColumnDefinitionBuilder } from 'kysely';
import { addCallRecords } from '../calls/schema.js';
import { addToolTallies } from '../operations/tool-tallies.js';
import { addRecordings } from '../recordings/schema.js';
import { addWebhooks } from '../webhooks/schema.js';
import { cascadesFrom, key, ownedBy, required } from './columns.js';
import type { Database } from './tables.js';

async function createTables({ schema }: Database, padding: string): Promise<void> {
  const padded = (column: ColumnDefinitionBuilder) => column.defaultTo(padding);
  const steps = [
    schema
      .createTable('accounts')
      .addColumn('id', 'text', key)
      .addColumn('name', 'text', required)
      .addColumn('created_at', 'bigint', required)
      .addColumn('last_position', 'bigint', required)
      .addColumn('nano_usd', 'bigint', required)
      .addColumn('last_line', 'bigint', required)
      .addColumn('postpaid', 'integer', required)
      .addColumn('exempt_sources', 'text', required),
    schema
      .createTable('topups')
      .addColumn('account_id', 'text', ownedBy('accounts'))
      .addColumn('id', 'text', required)
      .addColumn('nano_usd', 'bigint', required)
      .addColumn('created_at', 'bigint', required)
      .addPrimaryKeyConstraint('topups_key', ['account_id', 'id']),
    schema
      .createTable('usage_lines')
      .addColumn('account_id', 'text', ownedBy('accounts'))
      .addColumn('id', 'text', required)
      .addColumn('position', 'bigint', required)
      .addColumn('session_id', 'text', required)
      .addColumn('kind', 'text', required)
      .addColumn('provider', 'text', required)
      .addColumn('model', 'text', required)
      .addColumn('quantity', 'double precision', required)
      .addColumn('estimated', 'integer', required)
      .addColumn('features', 'text', required)
      .addColumn('timestamp', 'text', required)
      .addColumn('day', 'integer', required)
      .addColumn('nano_usd', 'bigint', required)
      .addPrimaryKeyConstraint('usage_lines_key', ['account_id', 'id']),
    schema.createIndex('usage_order').on('usage_lines').columns(['account_id', 'position']),
    schema
      .createIndex('usage_of_session')
      .on('usage_lines')
      .columns(['account_id', 'session_id', 'position']),
    schema.createIndex('usage_of_day').on('usage_lines').columns(['account_id', 'day']),
    schema.createTable('tariff').addColumn('id', 'text', key).addColumn('body', 'text', required),
    schema
      .createTable('personas')
      .addColumn('id', 'text', key)
      .addColumn('account_id', 'text', ownedBy('accounts'))
      .addColumn('position', 'bigint', required)
      .addColumn('last_position', 'bigint', required)
      .addColumn('epoch', 'bigint', required)
      .addColumn('name', 'text', required)
      .addUniqueConstraint('personas_order', ['account_id', 'position']),
    schema
      .createTable('definitions')
      .addColumn('persona_id', 'text', (column) => ownedBy('personas')(column).primaryKey())
      .addColumn('padding', 'text', padded)
      .addColumn('body', 'text', required),
    schema
      .createTable('tokens')
      .addColumn('id', 'text', key)
      .addColumn('account_id', 'text', ownedBy('accounts'))
      .addColumn('kind', 'text', required)
      .addColumn('name', 'text', required)
      .addColumn('hash', 'text', (column) => column.notNull().unique())
      .addColumn('created_at', 'bigint', required)
      .addColumn('expires_at', 'bigint')
      .addColumn('persona_id', 'text', cascadesFrom('personas'))
      .addColumn('issuer_id', 'text', cascadesFrom('tokens')),
    schema.createIndex('tokens_of_account').on('tokens').column('account_id'),
    schema.createIndex('tokens_of_persona').on('tokens').column('persona_id'),
    schema.createIndex('tokens_of_issuer').on('tokens').column('issuer_id'),
    schema.createIndex('tokens_expiry').on('tokens').columns(['kind', 'expires_at']),
    schema
      .createTable('turns')
      .addColumn('persona_id', 'text', ownedBy('personas'))
      .addColumn('id', 'text', required)
      .addColumn('position', 'bigint', required)
      .addColumn('covered', 'integer', required)
      .addColumn('padding', 'text', padded)
      .addColumn('body', 'text', required)
      .addPrimaryKeyConstraint('turns_key', ['persona_id', 'id']),
    schema.createIndex('turns_order').on('turns').columns(['persona_id', 'position']),
    schema.createIndex('turns_uncovered').on('turns').columns(['persona_id', 'covered', 'position']),
    schema
      .createTable('summaries')
      .addColumn('persona_id', 'text', ownedBy('personas'))
      .addColumn('id', 'text', required)
      .addColumn('position', 'bigint', required)
      .addColumn('padding', 'text', padded)
      .addColumn('body', 'text')
      .addPrimaryKeyConstraint('summaries_key', ['persona_id', 'id']),
    schema
      .createIndex('summaries_current')
      .on('summaries')
      .columns(['persona_id', 'position'])
      .where(sql.ref('body'), 'is not', null),
    schema
      .createTable('plugins')
      .addColumn('id', 'text', key)
      .addColumn('padding', 'text', padded)
      .addColumn('body', 'text', required)
      .addColumn('server', 'text'),
    schema
      .createTable('connections')
      .addColumn('account_id', 'text', ownedBy('accounts'))
      .addColumn('plugin_id', 'text', ownedBy('plugins'))
      .addColumn('connected', 'integer', required)
      .addColumn('padding', 'text', padded)
      .addColumn('credential', 'text')
      .addPrimaryKeyConstraint('connections_key', ['account_id', 'plugin_id']),
    schema.createIndex('connections_of_plugin').on('connections').column('plugin_id'),
    schema
      .createTable('meetings')
      .addColumn('id', 'text', key)
      .addColumn('account_id', 'text', ownedBy('accounts'))
      .addColumn('position', 'bigint', required)
      .addColumn('room', 'text')
      .addColumn('started_at', 'bigint', required)
      .addColumn('last_line_at', 'bigint', required),
    schema.createIndex('meetings_order').on('meetings').columns(['account_id', 'started_at', 'position']),
    schema.createIndex('meetings_of_room').on('meetings').columns(['account_id', 'room']),
    schema
      .createTable('transcript_lines')
      .addColumn('meeting_id', 'text', ownedBy('meetings'))
      .addColumn('id', 'text', required)
      .addColumn('at', 'bigint', required)
      .addColumn('position', 'bigint', required)
      .addColumn('padding', 'text', padded)
      .addColumn('body', 'text', required)
      .addPrimaryKeyConstraint('transcript_lines_key', ['meeting_id', 'id']),
    schema.createIndex('transcript_order').on('transcript_lines').columns(['meeting_id', 'at', 'position']),
    schema
      .createTable('room_claims')
      .addColumn('room', 'text', key)
      .addColumn('account_id', 'text', ownedBy('accounts'))
      .addColumn('id', 'text', required)
      .addColumn('claimed_at', 'bigint', required)
      .addColumn('settled', 'integer', required)
      .addColumn('lease', 'text', required)
      .addColumn('lapses_at', 'bigint')
      .addColumn('body', 'text', required)
      .addColumn('state', 'text'),
    schema.createIndex('room_claims_lapse').on('room_claims').column('lapses_at'),
    schema.createIndex('room_claims_age').on('room_claims').column('claimed_at'),
    schema
      .createTable('workers')
      .addColumn('id', 'text', key)
      .addColumn('free_calls', 'bigint', required)
      .addColumn('dispatches', 'text', required)
      .addColumn('reported_at', 'bigint', required),
  ];
  for (const step of steps) await step.execute();
}

async function addMonitoring(db: Database): Promise<void> {
  const { schema } = db;
  const steps = [
    schema.alterTable('workers').addColumn('slot', 'text', (column) => column.notNull().defaultTo('')),
    schema.alterTable('workers').addColumn('process', 'text'),
    schema.createTable('drains').addColumn('slot', 'text', key).addColumn('ordered_at', 'bigint', required),
    schema
      .createTable('reporters')
      .addColumn('id', 'text', key)
      .addColumn('worker_id', 'text', required)
      .addColumn('memory_mb', 'bigint', required)
      .addColumn('serial', 'bigint', required)
      .addColumn('reported_at', 'bigint', required),
    schema
      .createTable('live_sessions')
      .addColumn('reporter_id', 'text', ownedBy('reporters'))
      .addColumn('id', 'text', required)
      .addColumn('account_id', 'text', required)
      .addColumn('token_id', 'text', required)
      .addColumn('listed_as', 'text', required)
      .addColumn('ending', 'integer', required)
      .addColumn('body', 'text', required)
      .addPrimaryKeyConstraint('live_sessions_key', ['reporter_id', 'id']),
    schema.createIndex('live_sessions_of_account').on('live_sessions').column('account_id'),
    schema
      .createTable('tallies')
      .addColumn('minute', 'integer', required)
      .addColumn('kind', 'text', required)
      .addColumn('stage', 'text', required)
      .addColumn('provider', 'text', required)
      .addColumn('bucket_ms', 'integer', required)
      .addColumn('count', 'bigint', required)
      .addColumn('sum_ms', 'bigint', required)
      .addColumn('error', 'text')
      .addColumn('failed_at', 'bigint')
      .addPrimaryKeyConstraint('tallies_key', ['minute', 'kind', 'stage', 'provider', 'bucket_ms']),
    schema
      .createTable('daily_spend')
      .addColumn('account_id', 'text', ownedBy('accounts'))
      .addColumn('day', 'integer', required)
      .addColumn('nano_usd', 'bigint', required)
      .addPrimaryKeyConstraint('daily_spend_key', ['account_id', 'day']),
    db
      .insertInto('daily_spend')
      .columns(['account_id', 'day', 'nano_usd'])
      .expression(
        db
          .selectFrom('usage_lines')
          .select(({ fn }) => ['account_id', 'day', fn.sum('nano_usd').as('nano_usd')])
          .groupBy(['account_id', 'day']),
      ),
  ];
  for (const step of steps) await step.execute();
}

async function addListPrices(db: Database): Promise<void> {
  const { schema } = db;
  const product = ['account_id', 'kind', 'provider', 'model', 'self_hosted'] as const;
  const steps = [
    schema.alterTable('usage_lines').addColumn('variant', 'text'),
    schema
      .alterTable('usage_lines')
      .addColumn('self_hosted', 'integer', (column) => column.notNull().defaultTo(0)),
    schema.alterTable('usage_lines').addColumn('priced_by', 'text'),
    schema
      .createTable('models_used')
      .addColumn('account_id', 'text', ownedBy('accounts'))
      .addColumn('kind', 'text', required)
      .addColumn('provider', 'text', required)
      .addColumn('model', 'text', required)
      .addColumn('self_hosted', 'integer', required)
      .addColumn('last_day', 'integer', required)
      .addPrimaryKeyConstraint('models_used_key', [...product]),
    db
      .insertInto('models_used')
      .columns([...product, 'last_day'])
      .expression(
        db
          .selectFrom('usage_lines')
          .select(({ fn }) => [...product, fn.max('day').as('last_day')])
          .groupBy(product),
      ),
  ];
  for (const step of steps) await step.execute();
}

/** Lets an account's ledger outlive it. SQLite cannot drop a foreign key, so the two tables are made anew. */
async function keepLedgers(db: Database): Promise<void> {
  const { schema } = db;
  const rebuilt = ['usage_lines', 'daily_spend'];
  const steps = [
    schema
      .createTable('deleted_accounts')
      .addColumn('id', 'text', key)
      .addColumn('created_at', 'bigint', required)
      .addColumn('deleted_at', 'bigint', required)
      .addColumn('paid_nano_usd', 'bigint', required)
      .addColumn('nano_usd', 'bigint', required)
      .addColumn('last_line', 'bigint', required),
    ...rebuilt.map((table) => schema.alterTable(table).renameTo(`old_${table}`)),
    schema
      .createTable('usage_lines')
      .addColumn('account_id', 'text', required)
      .addColumn('id', 'text', required)
      .addColumn('position', 'bigint', required)
      .addColumn('session_id', 'text', required)
      .addColumn('kind', 'text', required)
      .addColumn('provider', 'text', required)
      .addColumn('model', 'text', required)
      .addColumn('quantity', 'double precision', required)
      .addColumn('estimated', 'integer', required)
      .addColumn('features', 'text', required)
      .addColumn('timestamp', 'text', required)
      .addColumn('day', 'integer', required)
      .addColumn('nano_usd', 'bigint', required)
      .addColumn('variant', 'text')
      .addColumn('self_hosted', 'integer', (column) => column.notNull().defaultTo(0))
      .addColumn('priced_by', 'text')
      .addPrimaryKeyConstraint('usage_line_key', ['account_id', 'id']),
    schema
      .createTable('daily_spend')
      .addColumn('account_id', 'text', required)
      .addColumn('day', 'integer', required)
      .addColumn('nano_usd', 'bigint', required)
      .addPrimaryKeyConstraint('spend_day_key', ['account_id', 'day']),
  ];
  for (const step of steps) await step.execute();
  for (const table of rebuilt) {
    await sql`insert into ${sql.table(table)} select * from ${sql.table(`old_${table}`)}`.execute(db);
    await schema.dropTable(`old_${table}`).execute();
  }
  const indexes = {
    usage_order: ['account_id', 'position'],
    usage_of_session: ['account_id', 'session_id', 'position'],
    usage_of_day: ['account_id', 'day'],
  };
  for (const [name, columns] of Object.entries(indexes))
    await schema.createIndex(name).on('usage_lines').columns(columns).execute();
}

async function addEndUsers({ schema }: Database): Promise<void> {
  // What is stored already is the account holder's.
  const addUserKey = (table: string) =>
    schema.alterTable(table).addColumn('user_key', 'text', (column) => column.notNull().defaultTo(''));
  const steps = [
    schema.alterTable('tokens').addColumn('claims', 'text'),
    ...['turns', 'summaries', 'meetings'].map(addUserKey),
    schema.dropIndex('turns_uncovered'),
    schema
      .createIndex('turns_uncovered')
      .on('turns')
      .columns(['persona_id', 'user_key', 'covered', 'position']),
    schema.createIndex('turns_of_user').on('turns').columns(['persona_id', 'user_key', 'position']),
    schema.createIndex('summaries_of_user').on('summaries').columns(['persona_id', 'user_key', 'position']),
    schema.createIndex('meetings_of_user').on('meetings').columns(['account_id', 'user_key']),
    schema
      .createTable('erasures')
      .addColumn('account_id', 'text', ownedBy('accounts'))
      .addColumn('user_key', 'text', required)
      .addColumn('persona_id', 'text', required)
      .addColumn('times', 'integer', required)
      .addPrimaryKeyConstraint('erasures_key', ['account_id', 'user_key', 'persona_id']),
  ];
  for (const step of steps) await step.execute();
}

async function addPluginAccess(db: Database): Promise<void> {
  const { schema } = db;
  const steps = [
    schema.alterTable('plugins').addColumn('is_public', 'integer'),
    db.updateTable('plugins').set({ is_public: 1 }).where('server', 'is', null),
    schema
      .createTable('plugin_accounts')
      .addColumn('account_id', 'text', ownedBy('accounts'))
      .addColumn('plugin_id', 'text', ownedBy('plugins'))
      .addPrimaryKeyConstraint('plugin_accounts_key', ['account_id', 'plugin_id']),
    schema.createIndex('plugin_accounts_of_plugin').on('plugin_accounts').column('plugin_id'),
    schema.createTable('secret_check').addColumn('sealed', 'text', required),
  ];
  for (const step of steps) await step.execute();
}

/** A migration's version is its place here, from 1. A released one never changes: add another. */
const migrations = [
  createTables,
  addMonitoring,
  addListPrices,
  keepLedgers,
  addEndUsers,
  addPluginAccess,
  addCallRecords,
  addRecordings,
  addWebhooks,
  addToolTallies,
];

/**
 * To be run in one transaction that keeps other processes out. Kysely's own migrator gives SQLite neither
 * the transaction nor the lock.
 */
export async function migrate(db: Database, padding = ''): Promise<void> {
  await db.schema.createTable('migrations').ifNotExists().addColumn('version', 'integer', key).execute();
  let version = (await db.selectFrom('migrations').select('version').execute()).length;
  if (version > migrations.length) throw new Error('it was written by a newer release of Ava');
  for (const migration of migrations.slice(version)) {
    await migration(db, padding);
    await db.insertInto('migrations').values({ version: ++version }).execute();
  }
}
