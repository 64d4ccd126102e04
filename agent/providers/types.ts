import type { Usage } from '../../protocol/billing.js';
import type { FunctionTool } from '../../protocol/persona.js';
import type { ProviderObserver } from './instrumentation.js';

/**
 * A provider failed. The message is ours and safe to show a caller ("openai answered HTTP 401");
 * the vendor's own words, which may quote a key, stay in `cause`.
 */
export class ProviderError extends Error {
  /** Asking this provider again cannot help, as with a bad key, a spent quota or a refused language. */
  readonly isPermanent: boolean;
  /** What a permanent failure is due to, where the adapter can tell. `request` is the model or another setting. */
  readonly refused?: 'key' | 'quota' | 'language' | 'request';
  /** The vendor's explanation, for the operator only. It holds no key and none of the caller's words. */
  readonly detail?: string;

  constructor(
    message: string,
    options: ErrorOptions & Partial<Pick<ProviderError, 'isPermanent' | 'refused' | 'detail'>> = {},
  ) {
    super(message, options);
    this.isPermanent = options.isPermanent ?? options.refused !== undefined;
    this.refused = options.refused;
    this.detail = options.detail;
  }
}

/** A provider has a connection's audio, and has never shown a sign of processing it. */
export class SttHang extends ProviderError {}

/** What a log may keep of a failure. Of a vendor's words, which may also quote the caller, that is the code and `detail`. */
export function loggable(error: unknown): object {
  if (!(error instanceof ProviderError)) return { err: error };
  const { message, cause, refused, detail } = error;
  return { reason: message, code: (cause as { code?: unknown } | undefined)?.code, refused, detail };
}

export interface Endpoint {
  /** The provider's name, as errors give it. */
  name: string;
  baseUrl: string;
  /** Absent for a server that asks for none. */
  key?: string;
  /**
   * How long the provider may keep a caller waiting: for the handshake, the first token, the first audio or a
   * transcript, a retry included, and then between one token or piece of audio and the next.
   */
  deadlines: { firstMs: number; gapMs: number };
  /** A self-hosted server may be silent for long and still be healthy. */
  isSelfHosted?: boolean;
}

export interface Metered {
  /**
   * Told of what the provider was really sent and really gave, whether or not the request ran to its end.
   * The figures of a cancelled request may come up to `LATE_USAGE_MS` after its signal aborted.
   */
  onUsage?: (usage: Usage) => void;
}

export const LATE_USAGE_MS = 400;

export interface Transcript {
  /** The whole utterance so far. It replaces the previous interim text, and may be empty when final. */
  text: string;
  /** The utterance has ended; the next transcript starts a new one. */
  final: boolean;
  /**
   * If the provider gives it: how much of this stream's audio is transcribed, in ms from the first sample written.
   * Speech after that is still to be transcribed, however late this came.
   */
  throughMs?: number;
  /** On a final, from a provider that judges by meaning that the caller has finished. */
  endsTurn?: boolean;
  /** On a final, where speaker labels were asked for: its text, cut where the speaker changes. */
  speakers?: { speaker: number; text: string }[];
}

export interface ListenRequest extends Metered {
  /** A BCP 47 tag such as `en-IN`, or `unknown` to have it detected; the provider's default when absent. */
  language?: string;
  /** Called once, never synchronously, when the provider can take audio. Until then the adapter keeps the deadline. */
  onOpen?: () => void;
  /** Called on any message that shows the provider is processing the audio, even without words. A pong does not count. */
  onHearing?: () => void;
  onTranscript: (transcript: Transcript) => void;
  /** Called at most once, never synchronously and never after the signal aborts. The stream is then dead. */
  onFailure: (error: ProviderError) => void;
}

/** One STT connection. It takes all of the caller's audio, silence too, and the VAD's events. Its owner does the reconnecting. */
export interface SttStream {
  /** Samples at `LISTENING_RATE`. Audio written before the connection opens is kept. */
  write(samples: Int16Array): void;
  /** Comes up to `ONSET_MS` after the first sound of the speech. */
  voiceStarted(): void;
  /** The caller has paused and may have finished. A provider that can be asked for its final transcript is asked now. */
  voiceStopped(): void;
}

/** Audio this far back from `voiceStarted` may already be speech. */
export const ONSET_MS = 500;

export interface SpeechToText {
  readonly name: string;
  /** How long after `voiceStopped` a final transcript may still come. */
  readonly settleMs: number;
  /** For a provider that splits speech at short pauses: the least silence before its final transcript may end a turn. */
  readonly mergeMs?: number;
  /**
   * The shortest pause at which `voiceStopped` may be called. A provider that transcribes each piece without the
   * audio before it needs a longer one. If absent, it is called only once the voice has surely stopped.
   */
  readonly finalizesAfterMs?: number;
  /** For a provider that reports while the caller speaks: how soon after an utterance starts it has done so. A later one is hedged. */
  readonly hearsWithinMs?: number;
  /** It may report only when its own VAD starts, which noise can keep on. It is hedged only until its first report. */
  readonly reportsSeldom?: boolean;
  listen(request: ListenRequest, signal: AbortSignal): SttStream;
}

export interface ToolCall {
  /** As the model gave it: it may be empty, or have been used before. */
  id: string;
  name: string;
  /** As the model wrote them: meant to be a JSON object, and not always one. */
  arguments: string;
  opaque?: OpaqueFields;
}

/** Fields that a vendor needs sent back with a tool call, such as a thought signature. Only the same model gets them. */
export interface OpaqueFields {
  model: string;
  callFields?: object;
  /** Fields of the message that held the call. */
  messageFields?: object;
  /** That message as the Responses API gave it. */
  items?: object[];
}

/** A JPEG of a size that models take, as base64. */
export type Picture = string;

export type ChatMessage =
  | { role: 'system'; content: string }
  | {
      role: 'user';
      content: string;
      /** What changes from turn to turn, such as the time. Only the latest question has it, and it is read first. */
      context?: string;
      /** The speech that `content` is a transcript of, at `LISTENING_RATE`, for a model that can hear. */
      audio?: Int16Array;
      images?: readonly Picture[];
    }
  /** Straight after its calls comes one `tool` message for each. */
  | { role: 'assistant'; content: string; calls?: readonly ToolCall[] }
  | { role: 'tool'; content: string; callId: string };

/** Tools that the model's provider runs itself. */
export type BuiltInTool = 'browser_search' | 'code_interpreter';

export interface ChatRequest extends Metered {
  messages: readonly ChatMessage[];
  temperature?: number;
  maxTokens?: number;
  /**
   * Set where the reply goes straight to the caller, as one request of a call does at a time. With `speech`,
   * a model that has a voice uses it.
   */
  live?: 'text' | 'speech';
  /** Absent in a side job. If present, even empty, tool calls written as text are removed from the reply. */
  tools?: readonly FunctionTool[];
  /** Only ones that the model has, and never together with `tools`. */
  builtInTools?: readonly BuiltInTool[];
  /** Called on work that yields no event, such as reasoning or writing a tool call. */
  onActivity?: () => void;
  /** Called while the model writes a tool call, which arrives only with `finish`. */
  onCalling?: () => void;
  /** Called when a socket is ready. The wait for an answer then starts again. */
  onConnected?: () => void;
}

export interface BuiltInUse {
  tools: BuiltInTool[];
  /** The first few pages that a search found. */
  evidence: { title: string; url: string }[];
  /** How many citation marks were taken out of the text. */
  citations: number;
}

export type ChatEvent =
  /** Text that is `voiced` is the transcript of the model's own audio. */
  | { kind: 'text'; text: string; voiced?: boolean }
  /** Samples at `SPEAKING_RATE`. If playback stops early, `onCut` is told how much of this reply's audio was heard. */
  | { kind: 'audio'; samples: Int16Array; onCut: (heardMs: number) => void }
  | {
      kind: 'finish';
      reason: 'stop' | 'length' | 'content_filter';
      /** Tool calls arrive only here, so a reply that fails, is cancelled or is cut short has none. */
      calls?: ToolCall[];
      /** The model meant to call a tool, and no call came of it: it was written as text, or cut short. */
      lostCall?: boolean;
      builtIn?: BuiltInUse;
    };

/** A model either holds the conversation (`chat`) or does side jobs (`utility`). */
export type ChatRole = 'chat' | 'utility';

/** Reasoning efforts, from the least to the most. */
export const EFFORTS = ['none', 'minimal', 'low', 'medium', 'high', 'xhigh', 'max'] as const;
export type Effort = (typeof EFFORTS)[number];

export interface ChatModel {
  readonly name: string;
  /** Tells apart the provider's models, whose usual times differ. */
  readonly model?: string;
  readonly builtInTools: readonly BuiltInTool[];
  /** The model is known to take no images. Each image is replaced by a note that the model cannot see it. */
  readonly isBlind?: boolean;
  /** Whether a long silence is normal, as from a self-hosted server or a model that reasons at length. It is never hedged. */
  readonly mayBeSlow?: boolean;
  /** Whether it is a speech-to-speech model. */
  readonly hasVoice?: boolean;
  /** A request is likely soon, so a connection may be opened. It bills nothing and never throws. */
  warm?(): void;
  /** How long its first output has lately taken. */
  usualMs?(): number;
  /** Ends with exactly one `finish`, or throws: `ProviderError`, or the signal's reason once it aborts. */
  stream(request: ChatRequest, signal: AbortSignal): AsyncIterable<ChatEvent>;
}

/** Something for a voice to perform besides words. */
export type Cue =
  | { kind: 'sound'; name: string }
  | { kind: 'pause'; ms: number }
  /** Empty for the voice's baseline. */
  | { kind: 'delivery'; styles: string[] }
  /** A Cartesia tag for speed, volume or spelling. */
  | { kind: 'tag'; tag: string };

/** `beforeWord` is an index into the text's whitespace-separated words. */
export type PlacedCue = Cue & { beforeWord: number };

export interface SpeechRequest extends Metered {
  /** May be empty where a cue is a sound. */
  text: string;
  /** How much speech is still to be played before this. With 0, the caller is waiting in silence. */
  bufferedMs?: number;
  /** In order. A voice leaves out those that it does not perform. */
  cues?: readonly PlacedCue[];
  /** Given all the cues that are performed, before their audio. Told again if a failover changes those still to come. */
  onPerformed?: (cues: PlacedCue[]) => void;
  /** Given the next words of the text as their timings become known, in ms from this request's first sample. */
  onWords?: (words: { text: string; startMs: number; endMs: number }[]) => void;
}

export interface TextToSpeech {
  readonly name: string;
  /** Tells apart the provider's models, whose usual times differ. */
  readonly model?: string;
  /** For the system prompt: what the voice now in use performs. Only an expressive one has any. */
  readonly directions?: string;
  /** Speech is likely soon, so a connection may be opened. It bills nothing and never throws. */
  warm?(): void;
  /** Samples at `SPEAKING_RATE`, as they arrive. Throws as `ChatModel.stream` does. */
  synthesize(request: SpeechRequest, signal: AbortSignal): AsyncIterable<Int16Array>;
}

/** The same voice with another `synthesize`. Its name and directions follow the original's, which change at a failover. */
export function withSynthesis(tts: TextToSpeech, synthesize: TextToSpeech['synthesize']): TextToSpeech {
  return {
    get name() {
      return tts.name;
    },
    get directions() {
      return tts.directions;
    },
    warm: () => tts.warm?.(),
    synthesize,
  };
}

export interface EmbeddingRequest extends Metered {
  texts: readonly string[];
}

export interface Embedder {
  /** Names the provider and the model. Vectors of different names cannot be compared. */
  readonly name: string;
  /** One vector of length 1 for each text, in order. Throws as `ChatModel.stream` does. */
  embed(request: EmbeddingRequest, signal: AbortSignal): Promise<Float32Array[]>;
}

/** The client's requested options. Each applies only if the operator has set it up and allows it. */
export interface ProviderOptions {
  /** The persona's `allowed_providers`, which overrides all the other options. */
  allowed?: readonly string[];
  llm?: { provider: string; model?: string };
  /** Names are as the client wrote them. `engine`, `keyterms`, `prompt` and `model` are Sarvam's. */
  stt?: {
    provider?: string;
    engine?: string;
    keyterms?: string[];
    prompt?: string;
    model?: string;
    diarize?: boolean;
    /** The call is a meeting, so a provider that labels speakers is the default where one is set up. */
    isAmbient?: boolean;
  };
  voice?: { provider?: string; id?: string; language?: string; style?: string; expressive?: boolean };
}

/** The call that providers are chosen for. */
export interface CallContext {
  /** Aborts when the call ends. */
  signal: AbortSignal;
  /** Tells the client's developer of an option that was not granted, or later of a failover. It holds no secret. */
  note: (message: string) => void;
  /** Is told of every request to a provider, including each attempt of a failover. */
  observer?: ProviderObserver;
}

export interface Providers {
  /** The first is used, and the others take over in this order. */
  stt: [SpeechToText, ...SpeechToText[]];
  chat: ChatModel;
  /** For side jobs, which no caller is waiting on. */
  utility: ChatModel;
  tts: TextToSpeech;
  embedder: Embedder;
}
