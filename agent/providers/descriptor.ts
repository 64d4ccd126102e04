import { z } from 'zod';
import { url } from '../../common/settings.js';
import type { UsageKind } from '../../protocol/billing.js';
import type { Stage } from '../../protocol/metrics.js';
import {
  EFFORTS,
  type CallContext,
  type ChatModel,
  type ChatRole,
  type Embedder,
  type Endpoint,
  type ProviderOptions,
  type SpeechToText,
  type TextToSpeech,
} from './types.js';

/** All that the server knows of one provider. The built-in ones are listed in `registry.ts`. */
export interface ProviderDescriptor<Settings = SharedSettings> {
  /** The lower-case name by which settings, personas and clients choose the provider. They may write it in any case. */
  name: string;
  /** Its heading in the settings reference. */
  title?: string;
  /** Its environment variables. `<NAME>_API_KEY` and `<NAME>_BASE_URL` are its key and address, unless `access` differs. */
  settings?: z.ZodObject;
  /** Its address where none is set. A provider without this needs neither a key nor an address, and is always set up. */
  defaultUrl?(settings: Settings): string;
  access?(settings: Settings): Partial<Access>;
  /** Called at a worker's start, if the provider is set up. */
  preload?(): void;
  /** Its address may be a self-hosted server with the same API, whose usage is then marked `self_hosted`. */
  canBeSelfHosted?: boolean;
  /** It has OpenAI's `GET /models`, which the doctor reads for shutdown dates. */
  listsModels?: boolean;

  stt?: StageDescriptor<Settings, SpeechToText> & {
    /** It labels speakers, so a meeting prefers it to the default. */
    diarizes?: boolean;
    /** An engine that only a client can choose, which the doctor also tries. `failureNote` starts its note of a refusal. */
    optionalEngine?: { label: string; engine: string; shapedBy: string; failureNote: string };
  };
  llm?: StageDescriptor<Settings, ChatModel>;
  /** A speech-to-speech model. It is used only on request, and the `llm` providers are its fallbacks. */
  speechToSpeech?: StageDescriptor<Settings, ChatModel>;
  /** A list of voices is tried in order, until the provider accepts one. */
  tts?: StageDescriptor<Settings, TextToSpeech | TextToSpeech[]> & {
    /** Whether the voice id is this provider's. Such an id selects the provider. */
    ownsVoice?(id: string): boolean;
    /** The operator's voice, where that setting may name one that this provider lacks. */
    configuredVoice?(settings: Settings): string;
    /** When self-hosted, it may pause between the parts of a text. */
    mayPause?: boolean;
  };
  embedding?: StageDescriptor<Settings, Embedder>;
}

export type Capability = Stage | 'speechToSpeech';

export interface StageDescriptor<Settings, Instance> {
  /** Runs for each call, and must open no connection. */
  create(context: FactoryContext<Settings>): Instance;
  /** By default `automatic` for a provider that has credentials, else `on-request`. */
  eligibility?(settings: Settings): Eligibility;
  /** Returns another provider's name, if this name is an alias for it under these settings. */
  aliasFor?(settings: Settings): string | undefined;
  /** The models that a call could be given, for the doctor's checks of prices and shutdown dates. */
  models?(settings: Settings, isDefault: boolean): ConfiguredModel[];
  /** The settings that the doctor advises checking when a request is refused, besides the key and address. */
  shapedBy?: string;
  /** Whether the doctor checks this stage even though it is used only on request. The default is true. */
  isExpected?(settings: Settings): boolean;
}

/** An `automatic` provider can be the default or a fallback. A `last-resort` one is the default if none is automatic. */
export type Eligibility = 'automatic' | 'last-resort' | 'on-request';

export interface FactoryContext<Settings = SharedSettings> extends CallContext {
  settings: Settings;
  /** What the client and the persona asked for. */
  options: ProviderOptions;
  endpoint: Endpoint;
  /** Whether this is the stage's default provider. The `LLM_` and `EMBEDDING_` settings apply only to that. */
  isDefault: boolean;
  /** What a language model is wanted for. */
  role: ChatRole;
}

/** How a provider is reached under the operator's settings. */
export interface Access {
  key?: string;
  baseUrl?: string;
  hasCredentials: boolean;
  isSelfHosted: boolean;
  /** The address is another provider's, and may not have this API. */
  isUnconfirmed?: boolean;
  /** A provider whose name in `allowed_providers` also allows this one. */
  partOf?: string;
  /** The setting that holds the credentials, and one that must match them. The doctor names these. */
  keySetting: string;
  keyDependsOn?: string;
}

export interface ConfiguredModel {
  model: string;
  setting: string;
  /** The kinds of usage that every request to it is billed in. */
  kinds: UsageKind[];
}

/** Builds `models` from the settings that hold model names. */
export function modelsIn<Name extends string>(names: Name[], ...kinds: UsageKind[]) {
  return (settings: Record<Name, string>): ConfiguredModel[] =>
    names.map((setting) => ({ model: settings[setting], setting, kinds }));
}

/** Makes a value on first use, and shares it among a worker's calls. A worker has one settings object. */
export function perWorker<Context extends { settings: object }, Value>(make: (context: Context) => Value) {
  const values = new WeakMap<object, Value>();
  return (context: Context): Value => {
    const value = values.get(context.settings) ?? make(context);
    values.set(context.settings, value);
    return value;
  };
}

export function oneOf<const Names extends readonly string[]>(...names: Names) {
  return z.enum(names, { error: `must be one of ${names.join(', ')}` });
}

/** A key travels in an HTTP header, where a stray character would fail every request. */
export const apiKey = z
  .string()
  .regex(/^[ -~]+$/, { error: 'must be plain ASCII on one line' })
  .optional();

export const httpUrl = url('http', 'https').optional();
export const wsUrl = url('ws', 'wss', 'http', 'https').optional();
export const commaList = z.string().transform((list) => list.split(/[\s,]+/).filter(Boolean));

/** The settings that belong to no one provider. */
export const sharedSettings = z.object({
  LLM_MODEL: z
    .string()
    .optional()
    .describe(
      "The default provider's model that converses. Unset: `gpt-6-luna`, or on Groq `openai/gpt-oss-120b`",
    ),
  LLM_REASONING_EFFORT: oneOf(...EFFORTS)
    .optional()
    .describe(
      'How much that model reasons before it answers, while the caller waits. Unset: the least that it takes, as in side jobs',
    ),
  LLM_VISION: z
    .stringbool({ error: 'must be true or false' })
    .optional()
    .describe('Whether the default model takes images. Unset: judged by its name'),
  LLM_UTILITY_MODEL: z
    .string()
    .optional()
    .describe(
      "The default provider's model for summaries, suggestions and the dashboard. Its failure never fails a turn. Unset: `LLM_MODEL`, else the provider's default, or on Groq `openai/gpt-oss-20b`",
    ),
  EMBEDDING_MODEL: z
    .string()
    .optional()
    .describe(
      "The embedding provider's model, which Ava's own local server ignores. Unset: `text-embedding-3-small`, or locally `all-minilm`",
    ),
  AVA_HEDGING: z
    .stringbool({ error: 'must be true or false' })
    .default(true)
    .describe('Whether a late request to a provider is [sent again](providers.md#hedged-requests)'),
  AVA_CLIENT_MODELS: commaList
    .default(['openai/gpt-oss-120b', 'openai/gpt-oss-20b'])
    .describe('The Groq models that a client may pick, comma-separated'),
});
export type SharedSettings = z.output<typeof sharedSettings> &
  Partial<Record<`DEFAULT_${Uppercase<Stage>}_PROVIDER`, string>>;

/** The settings that a provider with this schema is given. */
export type SettingsOf<Schema extends z.ZodObject> = z.output<Schema> & SharedSettings;
