import { newId } from '../../common/ids.js';
import type { Metrics } from '../../common/metrics.js';
import { clip } from '../../common/text.js';
import { DEFAULT_SOURCE, sourceDefaults } from '../../protocol/ava/client-sources.js';
import { feature } from '../../protocol/billing.js';
import type { Session } from '../../protocol/link.js';
import { MAX_SUMMARY_CHARS } from '../../protocol/memory.js';
import type { Wallets } from '../billing/wallet.js';
import { PromptTooLong, resolveAgentConfig } from '../generation/agent-config.js';
import { isFinal, type HistoryStore } from '../generation/memory/history-store.js';
import type { Hooks, Session as LibrarySession } from '../index.js';
import type { AudioModels, VoiceDetector } from '../input/audio-models.js';
import type { ProviderDescriptor } from '../providers/descriptor.js';
import type { ProviderRegistry } from '../providers/registry.js';
import type { CallSettings } from '../settings.js';
import type { Marketplace } from '../tools/plugins/marketplace.js';
import type { ConfigTool } from '../tools/tool-registry.js';

/** How long a caller waits for the backend to supply the persona and history. */
const LOAD_TIMEOUT_MS = 10_000;

/** A config file that has been checked. It is empty where there is no file. */
export interface LoadedConfig {
  path?: string;
  hooks?: Hooks;
  providers?: ProviderDescriptor[];
  createDetector?: () => VoiceDetector;
  tools?: ConfigTool[] | ((session: LibrarySession) => Promise<ConfigTool[]>);
}

/** What all the calls of a worker share. */
export interface WorkerServices {
  configFile: LoadedConfig;
  providerRegistry: ProviderRegistry;
  marketplace: Pick<Marketplace, 'forCall'>;
  historyStore: HistoryStore;
  wallets: Wallets;
  audioModels: AudioModels;
  metrics: Metrics;
  settings: CallSettings;
}

export type ResolvedSession = Awaited<ReturnType<typeof resolveSession>>;

/**
 * Fetches the persona and history that a session's settings name, and resolves every default. `isSharedRoom` is set
 * for a room that several people may join.
 */
export async function resolveSession(
  session: Session,
  { historyStore, settings }: WorkerServices,
  isSharedRoom = false,
) {
  const signal = AbortSignal.timeout(LOAD_TIMEOUT_MS);
  const { config, persona_id: id, account_id, user, tools_config } = session;
  const { user_id } = user;
  const source = config.client_source || DEFAULT_SOURCE;
  const defaults = sourceDefaults(source);
  const client = {
    source,
    widget: session.widget,
    ephemeral: config.ephemeral_session ?? (defaults.ephemeral_session && user_id === undefined),
    pluginSearch: config.plugin_search ?? defaults.plugin_search,
    multiResponse:
      config.multi_response ??
      (defaults.multi_response || settings.DETACHED_PLAN_EXECUTION_SOURCES.includes(source)),
    runsPlugins: defaults.runs_plugins,
    systems: defaults.systems,
  };
  const [persona, history] = await Promise.all([
    id ? historyStore.loadPersona({ id, account_id, tools_config }, signal) : undefined,
    id && !client.ephemeral ? historyStore.openHistory({ id, account_id, user_id }, signal) : undefined,
  ]);
  // The client's copy may be from before the erasure, and would be merged into the next stored summary.
  const kept = history?.wasErased ? [] : (config.pre_chat_context ?? []);
  return {
    accountId: account_id,
    user,
    erasures: session.erasures,
    policy: session.policy,
    /** The features that the session may be billed for. */
    features: session.widget ? (session.permitted?.session_features ?? []) : feature.options,
    config,
    client,
    persona,
    history,
    isMeeting: isSharedRoom || config.ambient_intelligence === true,
    agentConfig: resolveAgentConfig(session, persona),
    /** The summaries that the client kept from earlier sessions. */
    restored: kept.map(({ summary = '', foundation = '', turn_count }) => ({
      id: newId('restored'),
      summary: clip(summary, MAX_SUMMARY_CHARS),
      foundation: clip(foundation, MAX_SUMMARY_CHARS),
      turn_count,
      timestamp: new Date().toISOString(),
    })),
  };
}

/** What the client is told when `resolveSession` fails, and whether its own request is the cause. */
export function explainLoadFailure(error: unknown): { message: string; isRefusal: boolean } {
  if (error instanceof PromptTooLong) return { message: error.message, isRefusal: true };
  if (isFinal(error)) return { message: 'There is no such persona.', isRefusal: true };
  return { message: 'The persona could not be loaded. Try again shortly.', isRefusal: false };
}

/** What a session's settings resolved to, as a line of its debug log. */
export function describeSettings({ client, persona, agentConfig }: ResolvedSession): string {
  const { hearing, providers, builtInTools } = agentConfig;
  const tools = agentConfig.tools.map((tool) => tool.function.name);
  const settings = { ...client, persona: persona?.id, hearing, voice: providers.voice, tools, builtInTools };
  return `Session settings: ${JSON.stringify(settings)}`;
}
