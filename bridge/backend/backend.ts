import type { Registry } from 'prom-client';
import type { Logger } from '../../common/log.js';
import type { Service } from '../../common/service.js';
import type { BackendApi, Key, RouteInput, RouteName, RouteReply } from '../../protocol/backend.js';
import { Calls } from '../calls/calls.js';
import { CutOffWatch, WATCH_MS } from '../calls/cut-off.js';
import { HttpError, sameKey, unauthorized } from '../http.js';
import { Recordings } from '../recordings/recordings.js';
import { Stores } from '../recordings/stores.js';
import type { BackendSettings } from '../settings.js';
import { Webhooks } from '../webhooks/webhooks.js';
import { Accounts } from './accounts.js';
import { Catalogue } from './catalogue.js';
import { describeFailure, openDatabase } from './database.js';
import { createHandlers, runRoute, type Handlers } from './handlers.js';
import { Jobs, repeating } from './jobs.js';
import { SealedValues } from './sealed-values.js';
import { Tokens, type Token } from './tokens.js';
import { expireUsage } from './usage-expiry.js';

const EXPIRY_MS = 600_000;

interface Principal {
  key: Key | 'widget';
  token?: Token;
}

/** The built-in backend. `backendRouter` serves it over HTTP, which the management commands do not load. */
export interface Backend extends Service {
  handlers: Handlers;
  calls: Calls;
  recordings: Recordings;
  authenticate: (key: string) => Promise<Principal>;
  readMetrics: () => Promise<Registry>;
  /** Runs a route in this process, as the admin key would. Whatever fails throws an `HttpError`. */
  admin: BackendApi;
  /** The same at every start, until it is revoked. */
  firstToken(): Promise<string>;
  /** Records `AVA_SECRET` as current, unless a stored value needs another. True if it replaced an earlier one. */
  recordSecret(): Promise<boolean>;
  /** Starts the background work, which `stop` ends. A management command does not call this. */
  startJobs(log: Logger): void;
}

export async function openBackend(settings: BackendSettings): Promise<Backend> {
  const recordingStores = await Stores.open(settings);
  const engine = settings.DATABASE_URL
    ? (await import('./postgres.js')).postgres(settings.DATABASE_URL)
    : (await import('./sqlite.js')).sqlite(settings.AVA_DATA_DIR);
  const db = await openDatabase(engine);
  await new Catalogue(db, settings.AVA_SECRET).classifyOlder();
  const sealedValues = new SealedValues(db, settings.AVA_SECRET);
  const erase = async () => engine.erase?.(db);
  const calls = new Calls(db, settings.AVA_CALL_RETENTION_DAYS);
  const recordings = new Recordings(db, calls, recordingStores, settings.AVA_RECORDING_RETENTION_DAYS);
  const webhooks = new Webhooks(db, settings, calls.hooks);
  const handlers = createHandlers(db, settings.AVA_SECRET, erase, calls, recordings, webhooks);
  const cutOffWatch = new CutOffWatch(db, calls.transact);
  const jobs = new Jobs([
    ...webhooks.jobs,
    repeating('cut-off calls', WATCH_MS, () => cutOffWatch.check()),
    repeating('call retention', EXPIRY_MS, async (signal) => {
      if (await calls.expire(signal)) await erase();
    }),
    repeating('usage retention', EXPIRY_MS, async (signal) => {
      if (settings.AVA_USAGE_RETENTION_DAYS) await expireUsage(db, settings.AVA_USAGE_RETENTION_DAYS, signal);
    }),
    ...recordings.jobs,
  ]);

  async function authenticate(key: string): Promise<Principal> {
    if (sameKey(key, settings.AVA_ADMIN_KEY)) return { key: 'admin' };
    if (sameKey(key, settings.AVA_SERVICE_KEY)) return { key: 'service' };
    const token = await new Tokens(db).identify(key);
    if (!token) throw unauthorized();
    return { key: token.kind === 'widget' ? 'widget' : 'account', token };
  }

  async function call<Name extends RouteName>(name: Name, input: RouteInput<Name>) {
    try {
      return (await runRoute(handlers, name, input)) as RouteReply<Name>;
    } catch (error) {
      if (error instanceof HttpError) throw error;
      throw new HttpError(500, `The database ${engine.name} failed: ${describeFailure(error)}`);
    }
  }

  return {
    handlers,
    calls,
    recordings,
    authenticate,
    async readMetrics() {
      const { readMetrics } = await import('../operations/metrics.js');
      return readMetrics(db, (await sealedValues.unreadable()).length);
    },
    admin: { call },
    firstToken: () => new Accounts(db).firstToken(settings.AVA_SECRET),
    recordSecret: () => sealedValues.recordSecret(),
    startJobs: (log) => jobs.start(log),
    async stop() {
      await jobs.stop();
      await db.destroy();
    },
  };
}
