import { z } from 'zod';
import { joinSamples, LISTENING_RATE, toBytes } from '../../../common/pcm.js';
import { wholeNumber } from '../../../common/settings.js';
import {
  apiKey,
  modelsIn,
  oneOf,
  wsUrl,
  type FactoryContext,
  type ProviderDescriptor,
  type SettingsOf,
} from '../descriptor.js';
import { readError, type FailureReport } from '../failure.js';
import { readTag } from '../stt/language-tag.js';
import {
  AudioFeed,
  HEARS_WITHIN_MS,
  MAX_BACKLOG_MS,
  PHRASE_PAUSE_MS,
  streamLifecycle,
  sttSocket,
} from '../stt/stream.js';
import {
  ProviderError,
  type Endpoint,
  type ListenRequest,
  type SpeechToText,
  type SttStream,
} from '../types.js';

/** A pause or a lead-in longer than this is a mistake in the unit. */
const duration = wholeNumber(0, 10_000);

const OUT_OF_RANGE = 'must be a number from 0 to 1';

const sarvamSettings = z.object({
  SARVAM_API_KEY: apiKey.describe("Sarvam's key"),
  SARVAM_BASE_URL: wsUrl.describe('The address of both engines. Unset: `wss://api.sarvam.ai`'),
  SARVAM_MODEL: z
    .string()
    .default('saaras:v3')
    .describe("The legacy engine's model: `saaras:v3` or `saaras:v4`"),
  SARVAM_RT_MODEL: z.string().default('saaras:v4').describe('The realtime model, unless the client chooses'),
  SARVAM_RT_STREAM_TYPE: z
    .string()
    .toLowerCase()
    .pipe(oneOf('fast', 'balanced', 'simulated'))
    .default('fast')
    .describe('`balanced` gives later, better interim text, and `simulated` gives none'),
  SARVAM_RT_SILENCE_DURATION_MS: duration.default(700).describe('The silence that ends a segment'),
  SARVAM_RT_PREFIX_PADDING_MS: duration.default(400).describe('The audio kept from before a segment'),
  SARVAM_RT_MIN_SPEECH_DURATION_MS: duration
    .optional()
    .describe('The shortest sound that counts as speech. Unset: Sarvam decides'),
  SARVAM_RT_THRESHOLD: z.coerce
    .number(OUT_OF_RANGE)
    .min(0, OUT_OF_RANGE)
    .max(1, OUT_OF_RANGE)
    .optional()
    .describe("How sure Sarvam's voice detector must be. Unset: Sarvam decides"),
});
type Settings = SettingsOf<typeof sarvamSettings>;

const REALTIME_ENGINE = 'sarvam_realtime';

/** The code in the debug log's note of a fallback. Client developers know it, so it must not change. */
const FALLBACK_NOTE = 'sarvam_rt_rejected_fallback_legacy';

export const sarvam: ProviderDescriptor<Settings> = {
  name: 'sarvam',
  title: 'Sarvam',
  settings: sarvamSettings,
  defaultUrl: () => 'wss://api.sarvam.ai',
  stt: {
    create: sarvamStt,
    models: modelsIn(['SARVAM_MODEL', 'SARVAM_RT_MODEL'], 'stt_seconds'),
    shapedBy: 'SARVAM_MODEL',
    optionalEngine: {
      label: 'realtime',
      engine: REALTIME_ENGINE,
      shapedBy: "the account's access to the realtime beta, SARVAM_RT_*",
      failureNote: FALLBACK_NOTE,
    },
  },
};

/** Sarvam cuts at pauses that are shorter than a speaker's search for a word. */
const MERGE_MS = 800;

/** The legacy engine does not say how much silence ends its segments. This allows for a second. */
const LEGACY_SILENCE_MS = 1000;

/** A segment of noise may never get a transcript, and must not hold back the words before it for longer. */
const TRANSCRIPT_WAIT_MS = 2000;

/** What a new connection can take at once, leaving room for the audio of its own handshake. */
const MAX_REPLAY_SAMPLES = ((MAX_BACKLOG_MS - 5000) * LISTENING_RATE) / 1000;

/** Sarvam refuses a request as it was configured with close code 4000, or a 4xx at the handshake. */
const REFUSAL = /(code 4000|HTTP 4\d\d)$/;

/** Made once for each call, since a refusal of the realtime engine holds for the rest of the call. */
function sarvamStt(context: FactoryContext<Settings>): SpeechToText {
  const { endpoint, settings, options, note } = context;
  const { engine: wanted, provider, keyterms, prompt, model } = options.stt ?? {};
  const legacy = legacyEngine(settings.SARVAM_MODEL);
  let engine = wanted?.trim().toLowerCase() === REALTIME_ENGINE ? realtimeEngine(context) : legacy;
  if (
    engine === legacy &&
    provider?.trim().toLowerCase() === 'sarvam' &&
    (keyterms?.length || prompt || model)
  )
    note(`stt_keyterms, stt_prompt and stt_model are ignored unless stt_engine is "${REALTIME_ENGINE}".`);

  /** A stream on the realtime engine. If that refuses, the legacy one gets the audio that no final accounts for. */
  function connectWithFallback(request: ListenRequest, signal: AbortSignal): SttStream {
    /** Positions are in samples from the stream's first. */
    const kept: { samples: Int16Array; end: number }[] = [];
    let [replayFrom, written] = [0, 0];
    let onOpen = request.onOpen;
    let fallback: SttStream | undefined;
    const listener: ListenRequest = {
      ...request,
      onOpen() {
        onOpen?.();
        onOpen = undefined;
      },
      onTranscript(transcript) {
        const { final, text, throughMs } = transcript;
        // Without a time, a final is taken to cover all that was written.
        const through = Math.min(written, Math.round(((throughMs ?? Infinity) * LISTENING_RATE) / 1000));
        if (final && (text || throughMs)) replayFrom = Math.max(replayFrom, through);
        request.onTranscript(transcript);
      },
      onFailure(error) {
        if (!REFUSAL.test(error.message)) {
          request.onFailure(error);
          return;
        }
        const { code } = error.cause as { code?: string };
        if (engine !== legacy)
          note(
            `${FALLBACK_NOTE}: ${error.message}${code ? ` (${code})` : ''}, so its legacy engine is used.`,
          );
        engine = legacy;
        fallback = connect(endpoint, legacy, { ...request, onOpen }, signal);
        const audio = joinSamples(kept.splice(0).map(({ samples }) => samples));
        fallback.write(audio.subarray(audio.length - (written - replayFrom)));
      },
    };
    const realtime = connect(endpoint, engine, listener, signal);
    const write = (samples: Int16Array) => {
      if (fallback) {
        fallback.write(samples);
        return;
      }
      written += samples.length;
      kept.push({ samples: samples.slice(), end: written });
      replayFrom = Math.max(replayFrom, written - MAX_REPLAY_SAMPLES);
      while (kept[0] && kept[0].end <= replayFrom) kept.shift();
      realtime.write(samples);
    };
    return { ...realtime, write, voiceStopped: () => fallback?.voiceStopped() };
  }

  return {
    name: endpoint.name,
    settleMs: Math.max(LEGACY_SILENCE_MS, settings.SARVAM_RT_SILENCE_DURATION_MS) + TRANSCRIPT_WAIT_MS,
    mergeMs: MERGE_MS,
    finalizesAfterMs: PHRASE_PAUSE_MS,
    hearsWithinMs: HEARS_WITHIN_MS,
    reportsSeldom: true,
    listen: (request, signal) =>
      engine === legacy ? connect(endpoint, legacy, request, signal) : connectWithFallback(request, signal),
  };
}

/** Sarvam does not publish its largest frame, so replayed audio goes in pieces of 100 ms. */
const FRAME_SAMPLES = LISTENING_RATE / 10;

/** Two bytes a sample, as base64. */
const WIRE_BYTES_PER_MS = (LISTENING_RATE / 1000) * 2 * (4 / 3);

/** Code 1003 is also for a spent quota and a rate limit, which its reason or an error event then names. */
const CLOSE_STATUSES: Partial<Record<number, number>> = { 1003: 403, 4000: 400 };

/** Sarvam names each of these with the region `IN`, whatever the speaker's. */
const LANGUAGES = 'as bn brx doi en gu hi kn kok ks mai ml mni mr ne pa sa sat sd ta te ur'.split(' ');

/** What Sarvam hears between two pauses. Only the realtime engine gives an `id`. */
interface Segment {
  id?: number;
  state: 'spoken' | 'ended' | 'transcribed';
  text?: string;
  throughMs?: number;
}

/** One socket to one of Sarvam's engines. */
function connect(endpoint: Endpoint, engine: Engine, request: ListenRequest, signal: AbortSignal): SttStream {
  const { name, key } = endpoint;
  const life = streamLifecycle(endpoint, request, signal);
  const feed = new AudioFeed(endpoint, life);
  const code = readTag(request.language)?.language ?? 'auto';
  const language = LANGUAGES.includes(code) ? `${code}-IN` : engine.otherLanguages.get(code);
  if (!language) life.fail(new ProviderError(`${name} does not have that language`, { refused: 'language' }));
  if (!language || life.ended.aborted) return feed;

  /** One utterance: segments are joined for as long as the next begins before the last is transcribed. */
  let segments: Segment[] = [];
  const utterance = () => segments.flatMap(({ text }) => text || []).join(' ');
  /** The last segment whose words are in a final. More events about it would repeat them. */
  let lastFinalId = -1;
  let fault: FailureReport | undefined;
  let overdue: NodeJS.Timeout | undefined;
  life.ended.addEventListener('abort', () => clearTimeout(overdue));

  const socket = sttSocket(endpoint, life, {
    path: engine.path,
    query: engine.query(language),
    headers: key ? { 'Api-Subscription-Key': key } : {},
    parse: (json) => engine.read(json),
    explainClose(said, code) {
      const report = fault ?? said;
      return { ...report, status: report.status ?? CLOSE_STATUSES[code] };
    },
  });
  socket.on('open', () => engine.greets || begin());
  socket.on('message', (message) => {
    if (!message) return;
    if (message === 'greeting') return begin();
    if ('report' in message) {
      fault = message.report;
      if (!message.closes) life.failWith('reported an error', fault);
      return;
    }
    const before = utterance();
    record(message);
    clearTimeout(overdue);
    const hasStopped = segments.length > 0 && segments.every(({ state }) => state !== 'spoken');
    const isWhole = hasStopped && segments.every(({ state }) => state === 'transcribed');
    if (hasStopped && !isWhole) overdue = setTimeout(endUtterance, TRANSCRIPT_WAIT_MS);
    life.hearing();
    if (isWhole) endUtterance();
    else if (utterance() !== before) life.report({ text: utterance(), final: false });
  });

  // Silence keeps both engines alive. A ping would not end the words of a caller who mutes the microphone.
  function begin(): void {
    feed.open({ send, unsentMs: () => socket.unsentBytes / WIRE_BYTES_PER_MS });
  }

  function send(samples: Int16Array): void {
    for (let start = 0; start < samples.length; start += FRAME_SAMPLES) {
      const frame = samples.subarray(start, start + FRAME_SAMPLES);
      if (!socket.send(engine.audio(toBytes(frame).toString('base64')))) return;
      const quantity = frame.length / LISTENING_RATE;
      request.onUsage?.({ kind: 'stt_seconds', provider: name, model: engine.model, quantity });
    }
  }

  function record(news: Segment): void {
    const { id, state } = news;
    if (id !== undefined && id <= lastFinalId) return;
    // Without an id, a transcript belongs to the first untranscribed segment, and a VAD signal to the one being spoken.
    const isOpen = (one: Segment) => (state === 'transcribed' ? one.state !== state : one.state === 'spoken');
    const known = segments.find((one) => (id === undefined ? isOpen(one) : one.id === id));
    if (!known && state !== 'ended') segments.push(news);
    if (!known || known.state === 'transcribed') return;
    // An interim text may come after the end of its segment.
    Object.assign(known, news, state === 'spoken' && { state: known.state });
  }

  /** Gives the words known so far as a final. */
  function endUtterance(): void {
    const text = utterance();
    const throughMs = segments.findLast((segment) => segment.throughMs !== undefined)?.throughMs;
    const hasInterim = segments.some(({ text, state }) => text && state !== 'transcribed');
    lastFinalId = segments.findLast(({ text }) => text)?.id ?? lastFinalId;
    segments = [];
    life.report(feed.place({ text, final: true, ...(throughMs && !hasInterim ? { throughMs } : {}) }));
  }

  /** Sarvam would otherwise wait for its own end of speech. */
  function voiceStopped(): void {
    if (!engine.flush || !feed.isOpen || !socket.send(engine.flush)) return;
    const open = segments.find(({ state }) => state === 'spoken');
    if (open) open.throughMs ??= feed.sentMs;
  }

  return { write: (samples) => feed.write(samples), voiceStarted: feed.voiceStarted, voiceStopped };
}

/** What differs between Sarvam's two endpoints. */
interface Engine {
  path: string;
  model: string;
  /** Its codes for detection and for Odia. */
  otherLanguages: Map<string, string>;
  /** Whether audio must wait for a greeting, which says that the configuration was accepted. */
  greets: boolean;
  /** The message that ends a segment at once. The realtime engine takes none while it finds the pauses itself. */
  flush?: object;
  query(language: string): Record<string, string | undefined>;
  audio(base64: string): object;
  /** Throws if the message is malformed. An error that `closes` is followed by a close code that tells its kind. */
  read(message: unknown): Segment | 'greeting' | { report: FailureReport; closes: boolean } | undefined;
}

const legacyEnvelope = z.object({ type: z.string(), data: z.unknown().optional() });
const vadSignal = z.object({ signal_type: z.string().nullish() });
const legacyTranscript = z.object({ transcript: z.string().trim().nullable() });

/** It has text only once a segment has ended, and does not number its segments. */
const legacyEngine = (model: string): Engine => ({
  path: '/speech-to-text/ws',
  model,
  otherLanguages: new Map(Object.entries({ auto: 'unknown', or: 'od-IN' })),
  greets: false,
  flush: { type: 'flush' },
  query: (language) => ({
    'language-code': language,
    model,
    mode: 'transcribe',
    sample_rate: String(LISTENING_RATE),
    input_audio_codec: 'pcm_s16le',
    vad_signals: 'true',
    flush_signal: 'true',
    // Segments end sooner. Those that end too soon are joined again.
    high_vad_sensitivity: 'true',
  }),
  // Sarvam wants this encoding named even for samples without a header.
  audio: (data) => ({ audio: { data, sample_rate: LISTENING_RATE, encoding: 'audio/wav' } }),
  read(message) {
    const { type, data } = legacyEnvelope.parse(message);
    if (type === 'data') return { state: 'transcribed', text: legacyTranscript.parse(data).transcript ?? '' };
    if (type === 'error') return { closes: false, report: readError(data) };
    if (type !== 'events') return undefined;
    const { signal_type } = vadSignal.parse(data);
    if (signal_type === 'START_SPEECH') return { state: 'spoken' };
    return signal_type === 'END_SPEECH' ? { state: 'ended' } : undefined;
  },
});

const realtimeEnvelope = z.object({ event: z.string(), is_fatal: z.boolean().nullish() });
const mark = z.object({ utterance_idx: z.number() });
const realtimeTranscript = mark.extend({ text: z.string().trim(), end_s: z.number().nullish() });

function realtimeEngine(context: FactoryContext<Settings>): Engine {
  const { settings } = context;
  const { model, keyterms, prompt } = vocabularyOf(context);
  return {
    path: '/speech-to-text-realtime/ws',
    model,
    otherLanguages: new Map(Object.entries({ auto: 'auto', or: 'or-IN' })),
    greets: true,
    query: (language) => ({
      language_code: language,
      model,
      mode: 'transcribe',
      encoding: 'linear16',
      sample_rate: String(LISTENING_RATE),
      endpointing: 'vad',
      return_timestamps: 'true',
      stream_type: settings.SARVAM_RT_STREAM_TYPE,
      silence_duration_ms: String(settings.SARVAM_RT_SILENCE_DURATION_MS),
      prefix_padding_ms: String(settings.SARVAM_RT_PREFIX_PADDING_MS),
      min_speech_duration_ms: settings.SARVAM_RT_MIN_SPEECH_DURATION_MS?.toString(),
      threshold: settings.SARVAM_RT_THRESHOLD?.toString(),
      prompt,
      keyterms: keyterms.length > 0 ? JSON.stringify(keyterms) : undefined,
    }),
    audio: (audio) => ({ event: 'audio_input', audio }),
    read(message) {
      const { event, is_fatal } = realtimeEnvelope.parse(message);
      if (event === 'session.begin') return 'greeting';
      if (event === 'error' && is_fatal) return { closes: true, report: readError(message) };
      if (event === 'vad.speech_start') return { state: 'spoken', id: mark.parse(message).utterance_idx };
      if (event === 'vad.speech_end') return { state: 'ended', id: mark.parse(message).utterance_idx };
      if (event !== 'transcript.partial' && event !== 'transcript.final') return undefined;
      const { utterance_idx: id, text, end_s: end } = realtimeTranscript.parse(message);
      if (event === 'transcript.partial') return { state: 'spoken', id, text };
      return { state: 'transcribed', id, text, throughMs: end ? Math.round(end * 1000) : undefined };
    },
  };
}

const MAX_TERMS = 50;
const MAX_TERM_CHARS = 64;
const MAX_PROMPT_CHARS = 600;

/** The only model that takes keyterms. */
const KEYTERM_MODEL = 'saaras:v4';
const CLIENT_MODELS = [KEYTERM_MODEL, 'saaras:v3-realtime'];

/** What the realtime engine is given of a client's options. The client is told of whatever is left out. */
function vocabularyOf({ options: { stt = {} }, settings, note }: FactoryContext<Settings>) {
  const terms = (stt.keyterms ?? []).map((term) => term.trim().replace(/\s+/g, ' ')).filter(Boolean);
  const fitting = terms.filter((term) => Array.from(term).length <= MAX_TERM_CHARS);
  if (fitting.length < terms.length)
    note(`stt_keyterms: dropped ${terms.length - fitting.length} of over ${MAX_TERM_CHARS} characters.`);
  const distinct = new Map<string, string>();
  for (const term of fitting) {
    // Keyboards differ in whether a Devanagari letter and its nukta are one code point or two.
    const key = term.normalize().toLowerCase();
    if (!distinct.has(key)) distinct.set(key, term);
  }
  if (distinct.size > MAX_TERMS) note(`stt_keyterms: only the first ${MAX_TERMS} are used.`);
  const keyterms = [...distinct.values()].slice(0, MAX_TERMS);

  // In code points, so that a cut never leaves half of a surrogate pair.
  const prompt = Array.from(stt.prompt?.trim() ?? '');
  if (prompt.length > MAX_PROMPT_CHARS) note(`stt_prompt was cut to ${MAX_PROMPT_CHARS} characters.`);

  const usual = settings.SARVAM_RT_MODEL;
  const wanted = keyterms.length > 0 ? KEYTERM_MODEL : stt.model?.trim().toLowerCase() || usual;
  const model = CLIENT_MODELS.includes(wanted) ? wanted : usual;
  if (model !== wanted)
    note(`That stt_model is not offered, so ${usual} is used. Offered: ${CLIENT_MODELS.join(', ')}.`);
  return { model, keyterms, prompt: prompt.slice(0, MAX_PROMPT_CHARS).join('') };
}
