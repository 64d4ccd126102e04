import { on } from 'node:events';
import { readFile } from 'node:fs/promises';
import type { Client, ClientDuplexStream, Metadata } from '@grpc/grpc-js';
import { z } from 'zod';
import { SPEAKING_RATE } from '../../../common/pcm.js';
import { url } from '../../../common/settings.js';
import { estimateTokens } from '../chat/usage.js';
import {
  apiKey,
  modelsIn,
  perWorker,
  type FactoryContext,
  type ProviderDescriptor,
  type SettingsOf,
} from '../descriptor.js';
import { withDeadlines, withRetries } from '../request.js';
import { ConnectionLost } from '../socket.js';
import { announced, scripted, withoutDirections, withoutTags, type Repertoire } from '../tts/markup.js';
import { distinct, LIVELY, Refusal, voiceOptions, wholeSamples, type VoiceOptions } from '../tts/voice.js';
import { ProviderError, type Endpoint, type Metered, type TextToSpeech } from '../types.js';

const googleSettings = z.object({
  GOOGLE_API_KEY: apiKey.describe(
    'A key of a Cloud project that has Text-to-Speech enabled. An AI Studio key does not work',
  ),
  GOOGLE_APPLICATION_CREDENTIALS: z
    .string()
    .optional()
    .describe(
      "A service account's JSON key file, which is preferred to `GOOGLE_API_KEY`. Ava never asks a metadata server for credentials",
    ),
  GOOGLE_BASE_URL: url('http', 'https', 'grpc', 'grpcs')
    .optional()
    .describe(
      'A gRPC address. `http:` and `grpc:` have no TLS, and carry only a key. Unset: `https://texttospeech.googleapis.com`',
    ),
  GOOGLE_TTS_VOICE: z
    .string()
    .default('en-IN-Chirp3-HD-Leda')
    .describe('A Chirp 3 HD name, or a bare Gemini one'),
  GOOGLE_GEMINI_TTS_MODEL: z.string().default('gemini-2.5-flash-tts').describe('The model for Gemini voices'),
});
type Settings = SettingsOf<typeof googleSettings>;

/** Loaded on demand, since the SDK takes about a second to load. */
const loadSdk = () => Promise.all([import('@google-cloud/text-to-speech'), import('@grpc/grpc-js')]);

const isGoogleVoice = (id: string) => readName(id) !== undefined;

export const google: ProviderDescriptor<Settings> = {
  name: 'google',
  title: 'Google',
  settings: googleSettings,
  defaultUrl: () => 'https://texttospeech.googleapis.com',
  access: ({ GOOGLE_API_KEY: key, GOOGLE_APPLICATION_CREDENTIALS: file }) => ({
    hasCredentials: !!(key ?? file),
    keySetting: key && !file ? 'GOOGLE_API_KEY' : 'GOOGLE_APPLICATION_CREDENTIALS',
  }),
  // Loading blocks the event loop, which is better done before there are calls. The first request reports a failure.
  preload: () => void loadSdk().catch(() => undefined),
  tts: {
    create(context) {
      const asked = voiceOptions(context.options, isGoogleVoice);
      const voices = distinct(googleVoices(asked, context.settings));
      return voices.map((voice) => googleTts(context, voice, asked.expressive));
    },
    ownsVoice: isGoogleVoice,
    models: modelsIn(['GOOGLE_GEMINI_TTS_MODEL'], 'llm_input_tokens', 'audio_output_tokens'),
    shapedBy: 'GOOGLE_TTS_VOICE',
  },
};

/** Chirp 3 HD and Gemini have the same speakers. */
const SPEAKERS =
  `Achernar Achird Algenib Algieba Alnilam Aoede Autonoe Callirrhoe Charon Despina Enceladus Erinome
  Fenrir Gacrux Iapetus Kore Laomedeia Leda Orus Puck Pulcherrima Rasalgethi Sadachbia Sadaltager Schedar Sulafat
  Umbriel Vindemiatrix Zephyr Zubenelgenubi`.split(/\s+/);

/** Google's older voices cannot be streamed. */
const CHIRP = /^([a-z]{2,3})-([a-z]{2})-Chirp3-HD-([a-z]+)$/i;

const DEFAULT_LOCALE = 'en-IN';

/** Languages with several accents. Any other region gets the first. */
const REGIONS: Partial<Record<string, string[]>> = {
  en: ['US', 'IN', 'GB', 'AU'],
  es: ['US', 'ES'],
  fr: ['FR', 'CA'],
  nl: ['NL', 'BE'],
};

/** Where Google's code is not the language with its likeliest region. */
const CODES: Record<'chirp' | 'gemini', Partial<Record<string, string>>> = {
  chirp: { zh: 'cmn-CN', no: 'nb-NO', ar: 'ar-XA', bn: 'bn-IN', ur: 'ur-IN' },
  gemini: { zh: 'cmn-CN', no: 'nb-NO' },
};

interface GoogleVoice {
  languageCode: string;
  name: string;
  /** Only Gemini has these. */
  modelName?: string;
  prompt?: string;
}

/** The requested voice, then the default speaker in its language, then the default voice as it is set. */
function googleVoices(options: VoiceOptions, settings: Settings): GoogleVoice[] {
  const usual = readName(settings.GOOGLE_TTS_VOICE);
  const asked = readName(options.id ?? '');

  function voice({ speaker, locale }: Name, wanted: VoiceOptions['locale'], style?: string): GoogleVoice {
    if (locale && !style) {
      const languageCode = codeOf(wanted ?? locale, 'chirp');
      return { languageCode, name: `${languageCode}-Chirp3-HD-${speaker}` };
    }
    return {
      languageCode: codeOf(wanted ?? locale, 'gemini'),
      name: speaker,
      modelName: settings.GOOGLE_GEMINI_TTS_MODEL,
      prompt: style ?? (options.expressive ? LIVELY : undefined),
    };
  }

  const locale = asked?.locale ?? options.locale;
  const name = settings.GOOGLE_TTS_VOICE;
  return [
    ...(asked ? [voice(asked, locale, options.style)] : []),
    ...(usual
      ? [voice(usual, locale, options.style), voice(usual, locale), voice(usual, undefined)]
      : [{ name, languageCode: /^[a-z]{2,3}-[a-z]{2}(?=-)/i.exec(name)?.[0] ?? DEFAULT_LOCALE }]),
  ];
}

interface Name {
  speaker: string;
  /** A bare name, which is Gemini's, has none. */
  locale?: VoiceOptions['locale'];
}

function readName(id: string): Name | undefined {
  const [, code, region, given = id] = CHIRP.exec(id) ?? [];
  const known = SPEAKERS.find((speaker) => speaker.toLowerCase() === given.toLowerCase());
  if (!code) return known ? { speaker: known } : undefined;
  return {
    speaker: known ?? given,
    locale: { language: new Intl.Locale(code).language || 'en', region: region?.toUpperCase() },
  };
}

function codeOf(locale: VoiceOptions['locale'], family: keyof typeof CODES): string {
  if (!locale || (locale.language === 'en' && !locale.region)) return DEFAULT_LOCALE;
  const { language } = locale;
  const likeliest = new Intl.Locale(language).maximize().region;
  const regions = REGIONS[language] ?? [likeliest];
  const region = regions.find((known) => known === (locale.region ?? likeliest)) ?? regions[0];
  return CODES[family][language] ?? (region ? `${language}-${region}` : DEFAULT_LOCALE);
}

/** Gemini takes at most 4,000 bytes. Longer text is cut at a space if there is one. */
const REQUEST_TEXT = /.{1,1000}(?=\s|$)|.{1,1000}/gsu;

/** Google counts 25 tokens in a second of audio. */
const GEMINI_BYTES_PER_TOKEN = (2 * SPEAKING_RATE) / 25;

const GEMINI_SOUNDS: Partial<Record<string, string>> = { laugh: '[laughing]', sigh: '[sigh]', uhm: '[uhm]' };

const GEMINI_REPERTOIRE: Repertoire = {
  directions:
    'Your voice performs these marks, which you may write sparingly, between sentences: [laughing], [sigh], [uhm], ' +
    '[short pause], [medium pause] and [long pause]. Write no other stage directions.',
  write(cue) {
    if (cue.kind === 'pause') {
      const [length, ms] = cue.ms < 375 ? ['short', 250] : cue.ms < 750 ? ['medium', 500] : ['long', 1000];
      return { markup: `[${length} pause]`, as: { kind: 'pause', ms } };
    }
    const markup = cue.kind === 'sound' && GEMINI_SOUNDS[cue.name];
    return markup ? { markup } : undefined;
  },
};

const onceIfLost = (error: Error, attempt: number) =>
  attempt === 1 && error instanceof ConnectionLost ? 0 : undefined;

/** A stream for each request, since Google aborts one that has had no text for 5 s. */
function googleTts(
  context: FactoryContext<Settings>,
  { prompt, ...voice }: GoogleVoice,
  expressive: boolean,
): TextToSpeech {
  const { endpoint } = context;
  const { name } = endpoint;
  const open = sharedConnection(context);
  const isGemini = !!voice.modelName;
  const repertoire = isGemini && expressive ? GEMINI_REPERTOIRE : undefined;
  // Gemini's voices are billed in tokens, and the stream gives no count of them.
  const source = {
    provider: name,
    model: voice.modelName ?? 'chirp-3-hd',
    ...(isGemini && { estimated: true }),
  };

  async function* speak(text: string, { onUsage }: Metered, signal: AbortSignal): AsyncGenerator<Uint8Array> {
    const connection = await open();
    signal.throwIfAborted();
    // Cancelling raises an error after the reader has left.
    const stream = connection.call().on('error', () => undefined);
    let isBilled = false;
    function bill(): void {
      if (isBilled) return;
      isBilled = true;
      if (isGemini)
        onUsage?.({ ...source, kind: 'llm_input_tokens', quantity: estimateTokens(text + (prompt ?? '')) });
      else onUsage?.({ ...source, kind: 'tts_characters', quantity: Array.from(text).length });
    }
    try {
      const replies = on(stream, 'data', { signal, close: ['end'] });
      const streamingAudioConfig = { audioEncoding: 'PCM', sampleRateHertz: SPEAKING_RATE };
      stream.write({ streamingConfig: { voice, streamingAudioConfig } });
      stream.end({ input: { text, prompt } });
      for await (const [{ audioContent }] of replies as AsyncIterable<[{ audioContent: Uint8Array }]>) {
        bill();
        const quantity = audioContent.length / GEMINI_BYTES_PER_TOKEN;
        if (isGemini) onUsage?.({ ...source, kind: 'audio_output_tokens', quantity });
        yield audioContent;
      }
    } catch (error) {
      if (signal.aborted && connection.isReady()) bill();
      const failure = failureOf(name, connection.statusOf(error), error);
      // A connection that let a deadline pass may have died silently.
      if (failure instanceof ConnectionLost || signal.reason instanceof ProviderError) connection.close();
      signal.throwIfAborted();
      throw failure;
    } finally {
      stream.cancel();
    }
  }

  return {
    name,
    model: source.model,
    directions: repertoire?.directions,
    warm: () =>
      void open().then(
        ({ isReady }) => isReady(),
        () => undefined,
      ),
    async *synthesize(request, signal) {
      // The SDK loads before the deadlines start, so that its load time does not count against Google.
      await open();
      const script = scripted(request, repertoire);
      const spoken = (isGemini && !expressive ? withoutDirections : withoutTags)(script.text);
      for (const [text] of spoken.matchAll(REQUEST_TEXT)) {
        if (!text.trim()) continue;
        const audio = withDeadlines(endpoint, signal, (signal) => {
          const chunks = withRetries(() => speak(text, request, signal), signal, onceIfLost);
          return wholeSamples(name, chunks);
        });
        yield* announced(audio, script.performed, request);
      }
    },
  };
}

function failureOf(name: string, status: string, cause: unknown): ProviderError {
  if (status === 'UNAVAILABLE') return new ConnectionLost(`${name} could not be reached`, { cause });
  // A bad key is an invalid argument to Google.
  if (status === 'UNAUTHENTICATED' || /API key (not valid|expired)/i.test(String(cause)))
    return new ProviderError(`${name} refused the credentials`, { cause, isPermanent: true });
  const message = status === 'UNKNOWN' ? `${name} failed while answering` : `${name} answered ${status}`;
  // gRPC gives these statuses for a lost connection.
  if (status === 'CANCELLED' || status === 'INTERNAL') return new ConnectionLost(message, { cause });
  // Gemini needs a permission that Chirp does not.
  const isPermanent = status === 'PERMISSION_DENIED';
  const isRefusal = isPermanent || status === 'INVALID_ARGUMENT' || status === 'NOT_FOUND';
  return new (isRefusal ? Refusal : ProviderError)(message, { cause, isPermanent });
}

/** Only these fields are passed on: other kinds of file can send the SDK to a metadata server. */
const serviceAccount = z.object({ client_email: z.string(), private_key: z.string() });

/**
 * A service account comes before a key, which may be AI Studio's: other programs read that from `GOOGLE_API_KEY` too,
 * and Cloud Text-to-Speech refuses it. The key is used if the file is of another kind.
 */
export async function googleCredentials(key?: string, keyFilename?: string) {
  if (!keyFilename) return { apiKey: key ?? 'none' };
  try {
    return { credentials: serviceAccount.parse(JSON.parse((await readFile(keyFilename, 'utf8')).trim())) };
  } catch (error) {
    if (key) return { apiKey: key };
    throw error;
  }
}

/** One connection for all of a worker's calls. Opening it waits only for the disk, and it keeps no process alive. */
const sharedConnection = perWorker(({ endpoint, settings }: FactoryContext<Settings>) => {
  let connection: ReturnType<typeof connect> | undefined;
  const forget = () => (connection = undefined);
  function fail(cause: unknown): never {
    forget();
    const message = `${endpoint.name} could not be set up: GOOGLE_APPLICATION_CREDENTIALS must name a service account's JSON key file`;
    throw new ProviderError(message, { cause, isPermanent: true });
  }
  return () =>
    (connection ??= connect(endpoint, settings.GOOGLE_APPLICATION_CREDENTIALS, forget).catch(fail));
});

async function connect({ baseUrl, key }: Endpoint, keyFilename: string | undefined, onClose: () => void) {
  const [{ TextToSpeechClient }, grpc] = await loadSdk();
  const { protocol, hostname, port } = new URL(baseUrl);
  const isPlain = !protocol.endsWith('s:');
  const client = new TextToSpeechClient({
    apiEndpoint: hostname,
    port: Number(port || (isPlain ? 80 : 443)),
    // Lacking either credentials or a project, the SDK asks the cloud's metadata server for them.
    ...(await googleCredentials(key, keyFilename)),
    projectId: 'unused',
    ...(isPlain && { sslCreds: grpc.credentials.createInsecure() }),
    // From the shared pool, a new client would get the dead connection back.
    'grpc.use_local_subchannel_pool': 1,
  });
  // The SDK's own stream cannot be cancelled until some time after it is made.
  const stub = (await client.initialize()) as unknown as Client & {
    streamingSynthesize(metadata: Metadata): ClientDuplexStream<object, unknown>;
  };
  let isClosed = false;
  return {
    call() {
      const metadata = new grpc.Metadata();
      // The SDK adds credentials only over TLS.
      if (isPlain && key) metadata.set('x-goog-api-key', key);
      return stub.streamingSynthesize(metadata);
    },
    statusOf: (error: unknown) => grpc.status[Number((error as { code?: unknown }).code)] ?? 'UNKNOWN',
    /** Whether a request goes out at once. If there is no connection, asking starts one. */
    isReady: () => !isClosed && stub.getChannel().getConnectivityState(true) === grpc.connectivityState.READY,
    /** Streams that are under way run to their end. */
    close() {
      if (isClosed) return;
      isClosed = true;
      onClose();
      stub.close();
    },
  };
}
