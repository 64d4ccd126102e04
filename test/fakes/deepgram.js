import { randomUUID } from 'node:crypto';
import { z } from 'zod';
import { fluxQuery, serveFlux } from './deepgram-flux.js';
import { lifelikeRecognition, Recognition } from './deepgram-recognition.js';
import { parseJson, startRecogniser } from './recogniser.js';

const flag = z.enum(['true', 'false']).optional();
const digits = z.string().regex(/^\d+$/);
const terms = z.union([z.string(), z.array(z.string())]).optional();

/** A sample of what nova-3 lists: bare languages, and regions for only a few. */
const LANGUAGE =
  /^(multi|de|en|es|fr|he|hi|ja|no|pt|ta|tl|zh|en-(US|AU|GB|IN|NZ)|es-419|fr-CA|pt-(BR|PT)|zh-(HK|TW))$/;

const listenQuery = z
  .strictObject({
    model: z.string().regex(/^nova-[23](-[a-z]+)?$/),
    language: z.string().regex(LANGUAGE).optional(),
    encoding: z.literal('linear16'),
    sample_rate: z.enum(['8000', '16000', '24000', '32000', '44100', '48000']),
    channels: z.literal('1').optional(),
    endpointing: digits.or(z.literal('false')).optional(),
    utterance_end_ms: digits.refine((ms) => Number(ms) >= 1000, 'must be at least 1000').optional(),
    keyterm: terms,
    // `diarize` is deprecated but still taken, and LiveKit's plugin sends it. Streams have no `v2`.
    diarize: flag,
    diarize_model: z.enum(['latest', 'v1']).optional(),
    dictation: flag,
    filler_words: flag,
    interim_results: flag,
    mip_opt_out: flag,
    no_delay: flag,
    numerals: flag,
    profanity_filter: flag,
    punctuate: flag,
    smart_format: flag,
    vad_events: flag,
  })
  .refine(
    (query) => !query.utterance_end_ms || query.interim_results === 'true',
    'utterance_end_ms needs interim_results',
  );

const refuse = (status, err_code, err_msg) => [
  status,
  JSON.stringify({ err_code, err_msg }),
  { 'dg-error': err_msg },
];

const QUERIES = { '/v1/listen': listenQuery, '/v2/listen': fluxQuery };

/**
 * Deepgram's streaming APIs, nova and Flux, as a `startRecogniser` stand-in. Where labels were asked for,
 * `speakerOf(word)` gives each word's. Handshakes get 402 unless `hasCredit()`.
 */
export function startDeepgram({
  finalDelayMs = 0,
  idleMs = 10_000,
  speakerOf = () => 0,
  hasCredit = () => true,
  ...options
} = {}) {
  function refusal({ path, query, headers }, key) {
    if (!QUERIES[path]) return [404, 'No such path.'];
    if (headers.authorization !== `Token ${key}`) return refuse(401, 'INVALID_AUTH', 'Invalid credentials.');
    if (!hasCredit()) return refuse(402, 'ASR_PAYMENT_REQUIRED', 'Project does not have enough credits.');
    const [issue] = QUERIES[path].safeParse(query).error?.issues ?? [];
    if (issue?.path[0] === 'model')
      return refuse(403, 'INSUFFICIENT_PERMISSIONS', 'Project does not have access to the requested model.');
    if (issue?.path[0] === 'language')
      return refuse(400, 'Bad Request', 'No such model/language/tier combination found.');
    if (issue) return refuse(400, 'Bad Request', `${issue.path.join('.')}: ${issue.message}`);
  }

  function serveNova({ socket, stream, send, keep, nextUtterance, lifelike }) {
    const idle = setTimeout(() => socket.close(1011, 'NET-0001'), idleMs);
    socket.on('close', () => clearTimeout(idle));
    const { query } = stream;
    const recognition = lifelike
      ? lifelikeRecognition({ query, send, lifelike })
      : new Recognition({ query, finalDelayMs, send, nextUtterance, speakerOf });
    const controls = new Map([
      ['KeepAlive', () => idle.refresh()],
      ['Finalize', () => recognition.finalize()],
      ['CloseStream', finish],
    ]);

    function finish() {
      recognition.finish();
      socket.close(1000);
    }

    function refuseMessage() {
      socket.close(1008, 'DATA-0000');
    }

    return (data, isBinary) => {
      if (!isBinary) return (controls.get(parseJson(data)?.type) ?? refuseMessage)();
      // An empty frame is the older spelling of CloseStream.
      if (data.length === 0) return finish();
      idle.refresh();
      keep(data);
      recognition.pushAudio(data);
    };
  }

  const serve = (line) =>
    line.stream.path === '/v1/listen' ? serveNova(line) : serveFlux(line, finalDelayMs);
  return startRecogniser({ key: `dg-${randomUUID()}`, refusal, serve, ...options });
}
