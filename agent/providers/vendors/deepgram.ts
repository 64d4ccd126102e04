import { z } from 'zod';
import { LISTENING_RATE, toBytes } from '../../../common/pcm.js';
import {
  apiKey,
  modelsIn,
  wsUrl,
  type FactoryContext,
  type ProviderDescriptor,
  type SettingsOf,
} from '../descriptor.js';
import { readError } from '../failure.js';
import { asksForDetection, readTag } from '../stt/language-tag.js';
import { AudioFeed, HEARS_WITHIN_MS, streamLifecycle, sttSocket } from '../stt/stream.js';
import type { Endpoint, ListenRequest, SpeechToText, SttStream, Transcript } from '../types.js';

const deepgramSettings = z.object({
  DEEPGRAM_API_KEY: apiKey.describe("Deepgram's key"),
  DEEPGRAM_BASE_URL: wsUrl.describe('Its address, without `/v1`. Unset: `wss://api.deepgram.com`'),
  DEEPGRAM_MODEL: z
    .string()
    .default('nova-3')
    .describe('A model of `/v1/listen`, or one that starts with `flux`'),
});
type Settings = SettingsOf<typeof deepgramSettings>;

export const deepgram: ProviderDescriptor<Settings> = {
  name: 'deepgram',
  title: 'Deepgram',
  settings: deepgramSettings,
  defaultUrl: () => 'wss://api.deepgram.com',
  stt: {
    create: deepgramStt,
    diarizes: true,
    models: modelsIn(['DEEPGRAM_MODEL'], 'stt_seconds'),
    shapedBy: 'DEEPGRAM_MODEL',
  },
};

/** Used in place of Flux for speaker labels, and for languages other than Flux's ten. */
const GENERAL_MODEL = 'nova-3';

/** Tells Deepgram's models from other vendors' in `stt_model` and `AVA_CLIENT_MODELS`. */
export const DEEPGRAM_MODEL_NAME = /^(flux|nova)/;

const isFlux = (model: string) => model.startsWith('flux');

function deepgramStt({ endpoint, settings, options, note }: FactoryContext<Settings>): SpeechToText {
  const { DEEPGRAM_MODEL: usual, AVA_CLIENT_MODELS: allowed } = settings;
  const { diarize = false } = options.stt ?? {};
  const asked = options.stt?.model?.trim().toLowerCase() ?? '';
  const isAllowed = asked === usual || allowed.includes(asked);
  const model = DEEPGRAM_MODEL_NAME.test(asked) && isAllowed ? asked : usual;
  if (DEEPGRAM_MODEL_NAME.test(asked) && !isAllowed)
    note(`The STT model ${JSON.stringify(asked)} is not allowed on this server, so ${usual} is used.`);
  if (isFlux(model) && diarize && model === asked)
    note(`${model} has no speaker labels, so Deepgram's nova is used.`);
  const prefersFlux = isFlux(model) && !diarize;
  const general = [model, usual].find((one) => !isFlux(one)) ?? GENERAL_MODEL;
  return {
    name: endpoint.name,
    settleMs: (prefersFlux ? FLUX_TIMEOUT_MS : UTTERANCE_END_MS) + SLOW_ROUND_TRIP_MS,
    finalizesAfterMs: 0,
    hearsWithinMs: HEARS_WITHIN_MS,
    listen(request, signal) {
      // The language can change in mid-call.
      const { language } = request;
      const usesFlux = prefersFlux && FLUX_LANGUAGES.includes(readTag(language)?.language ?? 'en');
      return connect(
        endpoint,
        usesFlux ? flux(model, language) : nova(general, language, diarize),
        request,
        signal,
      );
    },
  };
}

const SLOW_ROUND_TRIP_MS = 500;
const BYTES_PER_MS = (LISTENING_RATE * 2) / 1000;

/** One stream on either of Deepgram's APIs. */
interface Api {
  path: string;
  query: { model: string } & Record<string, string | undefined>;
  /** It takes the messages `KeepAlive` and `Finalize`. */
  takesControls: boolean;
  /** The message types that show Deepgram is processing the audio. */
  hearing: string[];
  /**
   * Reads a message of a `hearing` type, and throws if it is malformed. `finalizedMs` is where the audio stood at the
   * latest `Finalize`. It and `throughMs` are on Deepgram's clock.
   */
  read(message: { type: string }, finalizedMs: number): Transcript | undefined;
}

/** Deepgram charges more for these. Multilingual Flux is a model of its own. */
function variantOf({ language, diarize_model }: Api['query']) {
  if (language === 'multi') return diarize_model ? 'multilingual_diarized' : 'multilingual';
  return diarize_model ? 'diarized' : undefined;
}

const anyMessage = z.looseObject({ type: z.string() });

function connect(endpoint: Endpoint, api: Api, request: ListenRequest, signal: AbortSignal): SttStream {
  const { name, key } = endpoint;
  const life = streamLifecycle(endpoint, request, signal);
  const feed = new AudioFeed(endpoint, life);
  const usage = {
    kind: 'stt_seconds',
    provider: name,
    model: api.query.model,
    variant: variantOf(api.query),
  } as const;
  let interim = '';
  let finalizedMs = -Infinity;

  const socket = sttSocket(endpoint, life, {
    path: api.path,
    query: { ...api.query, encoding: 'linear16', sample_rate: String(LISTENING_RATE) },
    headers: key ? { Authorization: `Token ${key}` } : {},
    parse: (json) => anyMessage.parse(json),
    closeMessage: { type: 'CloseStream' },
  });
  socket.on('open', () =>
    feed.open({
      send(samples) {
        if (socket.send(toBytes(samples)))
          request.onUsage?.({ ...usage, quantity: samples.length / LISTENING_RATE });
      },
      unsentMs: () => socket.unsentBytes / BYTES_PER_MS,
      keepAlive: api.takesControls ? () => socket.send({ type: 'KeepAlive' }) : undefined,
    }),
  );
  socket.on('message', (message) => {
    if (message.type === 'Error') return life.failWith('reported an error', readError(message));
    if (!api.hearing.includes(message.type)) return;
    const transcript = api.read(message, finalizedMs);
    life.hearing();
    if (!transcript || (!transcript.final && transcript.text === interim)) return;
    interim = transcript.final ? '' : transcript.text;
    life.report(feed.place(transcript));
  });
  return {
    write: (samples) => feed.write(samples),
    voiceStarted: feed.voiceStarted,
    voiceStopped() {
      if (api.takesControls && socket.send({ type: 'Finalize' })) finalizedMs = feed.sentMs;
    },
  };
}

/** Silence after which Deepgram ends an utterance, unless it was asked to finalize sooner. */
const ENDPOINTING_MS = 200;

/** In noise there is no silence, so a gap between words ends the utterance. Deepgram allows no less. */
const UTTERANCE_END_MS = 1000;

const FINALIZED_WITHIN_MS = 20;

/** Tags that Deepgram knows with their region. Any other region is dropped. */
const REGIONAL = 'de-CH en-AU en-GB en-IN en-NZ en-US es-419 fr-CA nl-BE pt-BR pt-PT zh-HK zh-TW'.split(' ');

function toNovaLanguage(wanted?: string): string | undefined {
  if (asksForDetection(wanted)) return 'multi';
  const { language, region } = readTag(wanted) ?? {};
  return REGIONAL.find((known) => known === [language, region].join('-')) ?? language;
}

const word = z.object({
  word: z.string(),
  punctuated_word: z.string().optional(),
  speaker: z.number().optional(),
});

const results = z.object({
  start: z.number(),
  duration: z.number(),
  is_final: z.boolean().optional(),
  speech_final: z.boolean().optional(),
  from_finalize: z.boolean().optional(),
  channel: z.object({
    alternatives: z.array(z.object({ transcript: z.string(), words: z.array(word).optional() })),
  }),
});

/** Any model of `/v1/listen`. Its pieces of text are joined into whole utterances. */
function nova(model: string, language: string | undefined, diarize: boolean): Api {
  /** The finalised pieces of the utterance, and the interim text that follows them. */
  let settled: string[] = [];
  let interim = '';
  let throughMs = 0;
  const speakers: NonNullable<Transcript['speakers']> = [];
  const utterance = () => [...settled, interim].join(' ').trim();

  function end(): Transcript {
    const text = utterance();
    [settled, interim] = [[], ''];
    return { text, final: true, throughMs, ...(speakers.length > 0 && { speakers: speakers.splice(0) }) };
  }

  function read(message: { type: string }, finalizedMs: number): Transcript | undefined {
    const hadWords = utterance() !== '';
    // Pending interim text means that speech has resumed. Ending now would repeat those words in the next piece.
    if (message.type === 'UtteranceEnd') return hadWords && !interim ? end() : undefined;

    const { start, duration, is_final, speech_final, from_finalize, channel } = results.parse(message);
    const { transcript = '', words = [] } = channel.alternatives[0] ?? {};
    interim = is_final ? '' : transcript.trim();
    if (is_final) {
      if (transcript.trim()) settled.push(transcript.trim());
      throughMs = Math.round((start + duration) * 1000);
      for (const { word, punctuated_word: text = word, speaker } of words) {
        const last = speakers.at(-1);
        if (last && last.speaker === speaker) last.text += ` ${text}`;
        else if (speaker !== undefined) speakers.push({ speaker, text });
      }
    }
    const text = utterance();
    // Deepgram may send no endpoint after a final without words, or after it retracts interim text.
    const isWordless = !text && (is_final === true || hadWords);
    // Deepgram does not promise to mark its answer to `Finalize`.
    const isFinalized =
      from_finalize || (is_final && Math.abs(throughMs - finalizedMs) < FINALIZED_WITHIN_MS);
    return speech_final || isFinalized || isWordless ? end() : { text, final: false };
  }

  const query = {
    model,
    language: toNovaLanguage(language),
    channels: '1',
    interim_results: 'true',
    endpointing: String(ENDPOINTING_MS),
    utterance_end_ms: String(UTTERANCE_END_MS),
    smart_format: 'true',
    // Smart formatting otherwise holds back a final that ends in a number, in case more digits follow.
    no_delay: 'true',
    diarize_model: diarize ? 'latest' : undefined,
  };
  return { path: '/v1/listen', query, takesControls: true, hearing: ['Results', 'UtteranceEnd'], read };
}

const MULTILINGUAL_MODEL = 'flux-general-multi';
const FLUX_LANGUAGES = 'de en es fr hi it ja nl pt ru'.split(' ');

/** How sure Flux must be that the caller has finished. This is its default. */
const FLUX_THRESHOLD = 0.7;

/** Silence after which Flux ends a turn however unsure it is. Its default of 5 s sounds like a dead line. */
const FLUX_TIMEOUT_MS = 2000;

/** Flux finalises no audio between turns. Audio this old that has started no turn is treated as having no words. */
const WORDLESS_AFTER_MS = 1000;

const turnInfo = z.object({
  event: z.string(),
  transcript: z.string(),
  audio_window_end: z.number(),
  end_of_turn_confidence: z.number(),
});

/** `/v2/listen`, whose models judge for themselves when a turn ends. */
function flux(model: string, wanted?: string): Api {
  let inTurn = false;
  let throughMs = 0;

  function read(message: { type: string }): Transcript {
    const { event, transcript, audio_window_end, end_of_turn_confidence } = turnInfo.parse(message);
    const text = transcript.trim();
    const heardMs = audio_window_end * 1000;
    if (event === 'EndOfTurn') {
      [inTurn, throughMs] = [false, heardMs];
      const endsTurn = text !== '' && end_of_turn_confidence >= FLUX_THRESHOLD;
      return { text, final: true, throughMs, endsTurn };
    }
    inTurn ||= event === 'StartOfTurn' || text !== '';
    if (inTurn || heardMs - WORDLESS_AFTER_MS <= throughMs) return { text, final: false };
    throughMs = heardMs - WORDLESS_AFTER_MS;
    return { text, final: true, throughMs };
  }

  const limits = { eot_threshold: String(FLUX_THRESHOLD), eot_timeout_ms: String(FLUX_TIMEOUT_MS) };
  const query = { ...modelFor(model, wanted), ...limits };
  return { path: '/v2/listen', query, takesControls: false, hearing: ['TurnInfo'], read };
}

/** Only the multilingual model takes a hint, and without one it detects the language. */
function modelFor(model: string, wanted?: string): { model: string; language_hint?: string } {
  const language = readTag(wanted)?.language;
  const isEnglish = !asksForDetection(wanted) && (language ?? 'en') === 'en';
  if (model.endsWith('-en') && isEnglish) return { model };
  return { model: model.endsWith('-en') ? MULTILINGUAL_MODEL : model, language_hint: language };
}
