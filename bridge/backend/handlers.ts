import { describeFirstIssue } from '../../common/validation.js';
import {
  backendRoutes,
  type ParsedInput,
  type Route,
  type RouteName,
  type RouteReply,
} from '../../protocol/backend.js';
import { id as wellFormedId } from '../../protocol/memory.js';
import { persona } from '../../protocol/persona.js';
import { unknownField } from '../../protocol/unknown-fields.js';
import type { Calls } from '../calls/calls.js';
import { HttpError, notFound } from '../http.js';
import { LiveSessions } from '../operations/live-sessions.js';
import { listProviders, readSeries } from '../operations/metric-store.js';
import { Reports } from '../operations/reports.js';
import type { Recordings } from '../recordings/recordings.js';
import type { Webhooks } from '../webhooks/webhooks.js';
import { Accounts, deleteAccount } from './accounts.js';
import { Catalogue } from './catalogue.js';
import { Connections } from './connections.js';
import { snapshot } from './database.js';
import { countErasures } from './end-users.js';
import { History } from './history.js';
import { Personas } from './personas.js';
import { RoomClaims } from './room-claims.js';
import { Seal } from './seal.js';
import { SealedValues } from './sealed-values.js';
import { reviewPrices } from './price-review.js';
import { listAllUsage, listSpend, listUsage, sumUsage } from './usage.js';
import type { Database } from './tables.js';
import { listPrices, readTariff, refuseRepeatedPrices, writeTariff } from './tariff.js';
import { claimsOf, Tokens, type Token } from './tokens.js';
import { Transcripts } from './transcripts.js';
import { Wallets } from './wallets.js';
import { Workers } from './workers.js';

/** `caller` is the token of an account, which confines the call to it. The admin and service keys have none. */
export type Handlers = {
  [Name in RouteName]: (input: ParsedInput<Name>, caller?: Token) => Promise<RouteReply<Name>>;
};

/** Validates a route's input, runs its handler and validates the reply. */
export async function runRoute(
  handlers: Handlers,
  name: RouteName,
  given: unknown,
  caller?: Token,
): Promise<unknown> {
  const route: Route = backendRoutes[name];
  const handle = handlers[name] as (input: unknown, caller?: Token) => Promise<unknown>;
  const unknown = route.strict && unknownField(route.input, given);
  if (unknown) throw new HttpError(400, unknown.message);
  const input = route.input.safeParse(given);
  if (!input.success) throw new HttpError(400, describeFirstIssue(input.error));
  return route.reply.parse(await handle(input.data, caller));
}

export function createHandlers(
  db: Database,
  secret: string,
  erase: () => Promise<void>,
  calls: Calls,
  recordings: Recordings,
  webhooks: Webhooks,
): Handlers {
  const accounts = new Accounts(db);
  const tokens = new Tokens(db);
  const personas = new Personas(db);
  const history = new History(db);
  const transcripts = new Transcripts(db);
  const roomClaims = new RoomClaims(db, secret);
  const wallets = new Wallets(db, calls.hooks);
  const workers = new Workers(db);
  const reports = new Reports(db);
  const liveSessions = new LiveSessions(db);
  const catalogue = new Catalogue(db, secret);
  const connections = new Connections(db, secret);
  const sealedValues = new SealedValues(db, secret);
  /** `tools_config` is a persona that a client carries but can neither read nor change. */
  const seal = new Seal(secret, 'tools_config', persona);

  async function ownAccount(id: string, caller?: Token) {
    const [account] = !caller || caller.account_id === id ? await accounts.list(id) : [];
    if (!account) throw notFound('account');
    return account;
  }

  /** Checks access to an account's ledger. Only the admin key may read that of a deleted account. */
  async function ownLedger(id: string, caller?: Token) {
    if (caller || !(await accounts.isDeleted(id))) await ownAccount(id, caller);
  }

  async function namedOrOwn(accountId: string | undefined, caller?: Token) {
    const owner = accountId ?? caller?.account_id;
    if (!owner) throw new HttpError(400, 'account_id: needed with the admin key');
    return (await ownAccount(owner, caller)).id;
  }

  const ownPersona = (id: string, caller?: Token) => personas.get(id, caller?.account_id);

  async function ownHistory({ id, persona_id }: ParsedInput<'deleteHistory'>, caller?: Token) {
    await ownAccount(id, caller);
    if (persona_id) await personas.get(persona_id, id);
  }

  async function pluginsOf({ id }: { id: string }, caller?: Token) {
    await ownAccount(id, caller);
    return { plugins: await connections.list(id) };
  }

  return {
    createAccount: ({ name, balance_usd }) => accounts.create(name, balance_usd),
    listAccounts: async (_, caller) => ({ accounts: await accounts.list(caller?.account_id) }),
    getAccount: ({ id }, caller) => ownAccount(id, caller),
    async deleteAccount({ id }, caller) {
      await ownAccount(id, caller);
      // Tokens go first, so that the account's calls end while a long history is still being deleted.
      await tokens.revokeAll(id);
      await history.delete({ id });
      await transcripts.deleteAll(id);
      await calls.erasure.deleteAll(id, (db) => deleteAccount(db, id));
      await erase();
      return {};
    },

    async createToken({ id, name, ttl_seconds }, caller) {
      await ownAccount(id, caller);
      return tokens.issue(id, name, ttl_seconds);
    },
    async listTokens({ id }, caller) {
      await ownAccount(id, caller);
      return { tokens: await tokens.list(id) };
    },
    async revokeToken({ id }, caller) {
      await tokens.revoke(id, caller?.account_id);
      return {};
    },
    createWidgetToken: async ({ persona_id, ttl_seconds, ...claims }, caller) =>
      tokens.issueWidget(await ownPersona(persona_id, caller), ttl_seconds, claims, caller),

    async createPersona({ account_id, id, ...definition }, caller) {
      const accountId = await namedOrOwn(account_id, caller);
      await connections.refuseUnknown({ accountId, isOperator: !caller }, definition.plugins);
      return { id: await personas.create(accountId, definition) };
    },
    async listPersonas({ account_id }, caller) {
      if (account_id) await ownAccount(account_id, caller);
      return { personas: await personas.list(account_id ?? caller?.account_id) };
    },
    getPersona: async ({ id }, caller) => personas.read(await ownPersona(id, caller)),
    async replacePersona({ id, account_id, ...definition }, caller) {
      const row = await ownPersona(id, caller);
      if (account_id && account_id !== row.account_id)
        throw new HttpError(400, 'account_id: a persona cannot move to another account');
      await connections.refuseUnknown({ accountId: row.account_id, isOperator: !caller }, definition.plugins);
      await personas.replace(row, definition);
      return { id };
    },
    async deletePersona({ id }, caller) {
      const row = await ownPersona(id, caller);
      await history.delete({ id: row.account_id, persona_id: id });
      await calls.erasure.erase({ account_id: row.account_id, persona_id: id });
      await personas.delete(row);
      // A call may have begun while the others were being erased.
      await calls.erasure.erase({ account_id: row.account_id, persona_id: id });
      await erase();
      return {};
    },
    async getAgentData({ id }, caller) {
      const row = await ownPersona(id, caller);
      return { persona_id: id, tools_config: await seal.encrypt(row.account_id, await personas.read(row)) };
    },

    async exportHistory(input, caller) {
      await ownHistory(input, caller);
      return history.export(input);
    },
    async deleteHistory(input, caller) {
      await ownHistory(input, caller);
      const deleted_turns = await history.delete(input);
      if (!input.persona_id) await transcripts.deleteAll(input.id, input.user_id);
      await calls.erasure.erase({ ...input, account_id: input.id });
      await erase();
      return { deleted_turns };
    },

    async listMeetings(input, caller) {
      await ownAccount(input.id, caller);
      return transcripts.list(input);
    },
    getTranscript: ({ id, ...paging }, caller) => transcripts.ofSession(id, paging, caller?.account_id),
    getRoomTranscript: async ({ room, account_id, ...paging }, caller) =>
      transcripts.ofRoom(room, paging, await namedOrOwn(account_id, caller)),
    async deleteTranscript({ id }, caller) {
      await calls.erasure.eraseCall(await transcripts.ownerOf(id, caller?.account_id), id);
      await transcripts.delete(id);
      await erase();
      return {};
    },
    async storeTranscript(input) {
      await transcripts.store(input);
      return {};
    },
    readRoomClaim: ({ room }) => roomClaims.read(room),
    async claimRoom(input) {
      await ownAccount(input.account_id);
      return { won: await roomClaims.claim(input) };
    },
    async settleRoomClaim(input) {
      await roomClaims.settle(input);
      return {};
    },
    renewRoomLease: async (input) => ({ held: await roomClaims.renew(input) }),
    listOrphanedRooms: async () => ({ rooms: await roomClaims.orphans() }),
    async releaseRoomClaim(input) {
      await roomClaims.release(input);
      return {};
    },

    async listCalls(input, caller) {
      await ownAccount(input.id, caller);
      return calls.list(input, input.id);
    },
    listAllCalls: (input, caller) => calls.list(input, caller?.account_id),
    getCall: ({ id }, caller) => calls.get(id, caller?.account_id),
    async endCall({ id }, caller) {
      await calls.end(id, caller?.account_id);
      return {};
    },
    async deleteCall({ id }, caller) {
      await calls.delete(id, caller?.account_id);
      await erase();
      return {};
    },
    async storeCalls(input) {
      await calls.store(input);
      return {};
    },

    getRecording: (input, caller) => recordings.download(input, caller?.account_id),
    getRecordingStart: (input) => recordings.startOf(input),
    async storeRecordingPart(input) {
      await recordings.append(input);
      if (input.offset === 0) await calls.announceRecording(input.id, input.account_id);
      return {};
    },

    createWebhook: async (input, caller) =>
      webhooks.create(await namedOrOwn(input.account_id, caller), input),
    async listWebhooks({ account_id }, caller) {
      if (account_id) await ownAccount(account_id, caller);
      return { webhooks: await webhooks.list(account_id ?? caller?.account_id) };
    },
    async deleteWebhook({ id }, caller) {
      await webhooks.delete(id, caller?.account_id);
      await erase();
      return {};
    },
    listDeliveries: (input, caller) => webhooks.listDeliveries(input, caller?.account_id),
    resendDelivery: (input, caller) => webhooks.resend(input, caller?.account_id),

    async putPlugin(definition) {
      const outcome = await catalogue.put(definition);
      if (outcome.replaced) await erase();
      return outcome;
    },
    listPlugins: async () => ({ plugins: await catalogue.list() }),
    async deletePlugin({ id }) {
      await catalogue.delete(id);
      await erase();
      return {};
    },
    listAccountPlugins: pluginsOf,
    async connectPlugin({ id, plugin_id, credential }, caller) {
      await ownAccount(id, caller);
      return connections.set({ accountId: id, isOperator: !caller }, plugin_id, true, credential);
    },
    async disconnectPlugin({ id, plugin_id }, caller) {
      await ownAccount(id, caller);
      await connections.delete({ accountId: id, isOperator: !caller }, plugin_id);
      await erase();
      return {};
    },
    async loadPlugins({ id }) {
      await ownAccount(id);
      return { plugins: await connections.load(id), catalogue_size: await connections.count(id) };
    },
    loadCatalogue: pluginsOf,
    async switchPlugin({ id, plugin_id, connected }) {
      await ownAccount(id);
      await connections.set({ accountId: id }, plugin_id, connected);
      return {};
    },

    reviewSecret: async () => ({ unreadable_plugins: await sealedValues.unreadable() }),
    async reencrypt({ old_secret }) {
      const outcome = await sealedValues.reencrypt(old_secret);
      await catalogue.classifyOlder();
      await erase();
      return outcome;
    },
    async discardUnreadable() {
      const outcome = await sealedValues.discard();
      await erase();
      return outcome;
    },

    topUp: (input) => wallets.topUp(input),
    setBillingPolicy: (input) => wallets.setPolicy(input),
    async listUsage(input, caller) {
      await ownLedger(input.id, caller);
      return listUsage(db, input);
    },
    listAllUsage: (input) => listAllUsage(db, input),
    async sumUsage(input, caller) {
      await ownLedger(input.id, caller);
      return snapshot(db, (db) => sumUsage(db, input));
    },
    getPrices: async () => (await readTariff(db)).prices,
    async setPrices(input) {
      const prices = input.prices.map(({ warning, ...row }) => row);
      refuseRepeatedPrices(prices, (await readTariff(db)).prices);
      return (await reviewPrices(db, await writeTariff(db, 'prices', prices))).prices;
    },
    getListPrices: () => Promise.resolve(listPrices()),
    reviewPrices: async () => reviewPrices(db, (await readTariff(db)).prices),
    getFeatureRates: async () => (await readTariff(db)).feature_rates,
    setFeatureRates: (rates) => writeTariff(db, 'feature_rates', rates),

    listWorkers: () => workers.list(),
    async drainWorker({ id }) {
      await workers.drain(id);
      return {};
    },
    async resumeWorker({ id }) {
      await workers.resume(id);
      return {};
    },
    listSessions: async () => ({ sessions: await liveSessions.list() }),
    async endSession({ id }) {
      await liveSessions.end(id);
      return {};
    },
    getSeries: (input) => readSeries(db, input),
    listProviders: async () => ({ providers: await listProviders(db) }),
    listSpend: () => listSpend(db),

    async admit({ token, persona_id, tools_config, user_id }) {
      const held = await tokens.identify(token);
      if (!held) return { refusal: 'token' };
      const [account_id, widget] = [held.account_id, held.kind === 'widget'];
      const claims = await claimsOf(token, held);
      if (widget) user_id = claims.user_id;
      const erasures = user_id ? await countErasures(db, { account_id, user_id }) : undefined;
      const holder = { account_id, token_id: held.id };
      const grant = { ...holder, widget, ...claims, erasures };
      if (held.persona_id) return { grant: { ...grant, persona_id: held.persona_id } };

      if (!persona_id && tools_config) {
        persona_id = (await seal.decrypt(held.account_id, tools_config))?.id;
        if (!persona_id) return { refusal: 'tools_config', ...holder };
      }
      if (!persona_id) return { grant };
      const known =
        wellFormedId.safeParse(persona_id).success && (await personas.find(persona_id, held.account_id));
      return known ? { grant: { ...grant, persona_id } } : { refusal: 'persona', ...holder };
    },
    async loadPersona({ id, account_id, tools_config }) {
      const row = await personas.get(id, account_id);
      const sealed = tools_config ? await seal.decrypt(account_id, tools_config) : undefined;
      const stored = await personas.read(row);
      // A client that kept an older copy must not escape a later restriction.
      return sealed?.id === id ? { ...sealed, allowed_providers: stored.allowed_providers } : stored;
    },
    loadMemory: (input) => history.load(input),
    async storeTurn(input) {
      await history.storeTurn(input);
      return {};
    },
    async dropTurn(input) {
      await history.dropTurn(input);
      return {};
    },
    async storeSummary(input) {
      await history.storeSummary(input);
      return {};
    },
    readWallet: ({ id }) => wallets.read(id),
    recordUsage: ({ lines, with_costs }) => wallets.record(lines, with_costs),
    reportWorker: (input) => workers.report(input),
    getCapacity: ({ dispatch }) => workers.capacity(dispatch),
    reportCalls: (input) => reports.take(input),
    loadSessions: async ({ account_id }) => ({ sessions: await liveSessions.summarise(account_id) }),
    countSessions: (input) => liveSessions.count(input),
  };
}
