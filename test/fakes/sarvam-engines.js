import { randomUUID } from 'node:crypto';
import { z } from 'zod';
import { parseJson } from './recogniser.js';

const LANGUAGES = 'as bn brx doi en gu hi kn kok ks mai ml mni mr ne pa sa sat sd ta te ur'
  .split(' ')
  .map((language) => `${language}-IN`);

const flag = z.enum(['true', 'false']).optional();
const digits = z.string().regex(/^\d+$/).optional();
const mode = z.enum(['transcribe', 'translate', 'verbatim', 'translit', 'codemix']).optional();
const pcm = z.base64().refine((text) => text && Buffer.byteLength(text, 'base64') % 2 === 0);

const keyterms = z
  .string()
  .refine((json) => {
    const term = z.string().refine((text) => text && [...text].length <= 64);
    const terms = z.array(term).min(1).max(50).safeParse(parseJson(json)).data;
    return terms && new Set(terms).size === terms.length;
  })
  .optional();
const keytermsFitModel = (query) => !query.keyterms || query.model === 'saaras:v4';

const legacy = {
  name: 'legacy',
  query: z
    .strictObject({
      'language-code': z.enum([...LANGUAGES, 'od-IN', 'unknown']),
      model: z.enum(['saaras:v3', 'saaras:v4']),
      sample_rate: z.literal('16000'),
      input_audio_codec: z.literal('pcm_s16le'),
      vad_signals: z.literal('true'),
      high_vad_sensitivity: flag,
      flush_signal: flag,
      mode,
      keyterms,
    })
    .refine(keytermsFitModel),
  message: z
    .strictObject({
      audio: z.strictObject({ data: pcm, sample_rate: z.literal(16_000), encoding: z.literal('audio/wav') }),
    })
    .transform(({ audio }) => ({ audio: audio.data }))
    .or(z.strictObject({ type: z.literal('flush') })),
  start: () => ({ type: 'events', data: { signal_type: 'START_SPEECH', occured_at: Date.now() / 1000 } }),
  end: () => ({ type: 'events', data: { signal_type: 'END_SPEECH', occured_at: Date.now() / 1000 } }),
  final: ({ text, startMs, endMs }) => ({
    type: 'data',
    data: {
      request_id: randomUUID(),
      transcript: text,
      timestamps: null,
      language_code: null,
      metrics: { audio_duration: (endMs - startMs) / 1000, processing_latency: 0.1 },
    },
  }),
  error: (code, error) => ({ type: 'error', data: { code, error } }),
};

const realtime = {
  name: 'realtime',
  query: z
    .strictObject({
      language_code: z.enum([...LANGUAGES, 'or-IN', 'auto']),
      model: z.enum(['saaras:v3-realtime', 'saaras:v4']),
      encoding: z.literal('linear16'),
      sample_rate: z.literal('16000'),
      endpointing: z.literal('vad').optional(),
      stream_type: z.enum(['fast', 'balanced', 'simulated']).optional(),
      threshold: z
        .string()
        .refine((text) => text >= 0 && text <= 1)
        .optional(),
      silence_duration_ms: digits,
      prefix_padding_ms: digits,
      min_speech_duration_ms: digits,
      return_timestamps: flag,
      prompt: z.string().min(1).optional(),
      mode,
      keyterms,
    })
    .refine(keytermsFitModel),
  message: z.discriminatedUnion('event', [
    z.strictObject({ event: z.literal('audio_input'), audio: pcm }),
    z.strictObject({ event: z.literal('ping') }),
  ]),
  greeting: (config) => ({ event: 'session.begin', request_id: randomUUID(), config }),
  start: (index) => ({ event: 'vad.speech_start', utterance_idx: index, confidence: 0.9 }),
  end: (index) => ({ event: 'vad.speech_end', utterance_idx: index, confidence: 0.9 }),
  partial: (index, text) => ({ event: 'transcript.partial', utterance_idx: index, text }),
  final: ({ index, text, startMs, endMs }, query) => ({
    event: 'transcript.final',
    utterance_idx: index,
    text,
    ...(query.return_timestamps === 'true' && { start_s: startMs / 1000, end_s: endMs / 1000 }),
  }),
  error: (code, message) => ({ event: 'error', code, message, is_fatal: true, status_code: 400 }),
};

/** What each of Sarvam's endpoints takes and says, by its path. */
export const ENGINES = new Map([
  ['/speech-to-text/ws', legacy],
  ['/speech-to-text-realtime/ws', realtime],
]);
