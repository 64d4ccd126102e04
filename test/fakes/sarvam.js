import { randomUUID } from 'node:crypto';
import { parseJson, startRecogniser } from './recogniser.js';
import { ENGINES } from './sarvam-engines.js';
import { TimedRecognition } from './timed-recognition.js';
import { Utterances } from './utterances.js';

/** Sarvam publishes neither limit. Node itself answers 431 to a URL of twice this length. */
const MAX_URL_BYTES = 8192;
const MAX_FRAME_BYTES = 64 * 1024;

/**
 * Both of Sarvam's streaming engines, as a `startRecogniser` stand-in. A stream also has its `engine`, its count of
 * `flushes`, and `close(code, reason)`. While `refuseRealtime` is an HTTP status or 4000, the realtime engine refuses so.
 */
export async function startSarvam({ finalDelayMs = 0, ...options } = {}) {
  const standIn = await startRecogniser({
    key: `sk_${randomUUID()}`,
    refusal: (request, key) => refusal(request, key, standIn),
    serve: (line) => serve(line, finalDelayMs, standIn),
    ...options,
  });
  const { reset } = standIn;
  return Object.assign(standIn, {
    reset() {
      reset();
      standIn.refuseRealtime = undefined;
    },
  });
}

function refusal({ path, query, headers }, key, { refuseRealtime }) {
  const engine = ENGINES.get(path);
  if (!engine) return [404, 'No such path.'];
  if (String(new URLSearchParams(query)).length > MAX_URL_BYTES) return [414, 'The URL is too long.'];
  if (headers['api-subscription-key'] !== key)
    return [403, JSON.stringify({ error: { code: 'invalid_api_key_error', message: 'Invalid key.' } })];
  if (engine.name === 'realtime' && refuseRealtime < 600) return [refuseRealtime, 'Refused.'];
}

function serve({ socket, stream, send, keep, nextUtterance, lifelike }, finalDelayMs, { refuseRealtime }) {
  const { path, query } = stream;
  const engine = ENGINES.get(path);
  Object.assign(stream, {
    engine: engine.name,
    flushes: 0,
    close: (code, reason) => socket.close(code, reason),
  });

  function reject(code) {
    send(engine.error(code, 'The request was refused.'));
    socket.close(4000, code);
  }

  if (engine.name === 'realtime' && refuseRealtime) reject('beta_access_required');
  else if (!engine.query.safeParse(query).success) reject('invalid_query');
  else if (engine.greeting) socket.send(JSON.stringify(engine.greeting(query)));

  let index = -1;
  const hasPartials = engine.partial && query.stream_type !== 'simulated';
  const onStart = () => send(engine.start(++index));
  const onInterim = ({ text }) => hasPartials && text && send(engine.partial(index, text));
  const onSilence = () => send(engine.end(index));
  const onFinal = (utterance) => send(engine.final({ index, ...utterance }, query));
  function onEnd(utterance) {
    onSilence();
    onFinal(utterance);
  }
  const utterances = lifelike
    ? new TimedRecognition({
        rate: 16_000,
        ...lifelike,
        onStart,
        onInterim,
        onSilence,
        onFinal: (utterance) => utterance.text && onFinal(utterance),
      })
    : new Utterances({
        rate: 16_000,
        hangoverMs: Math.max(finalDelayMs, Number(query.silence_duration_ms ?? 0)),
        nextUtterance,
        onStart,
        onInterim,
        onEnd,
      });

  function flush() {
    stream.flushes += 1;
    if (lifelike) return utterances.flush();
    const utterance = utterances.end();
    if (utterance) onEnd(utterance);
  }

  return (data, isBinary) => {
    const isFrame = !isBinary && data.length <= MAX_FRAME_BYTES;
    const message = engine.message.safeParse(isFrame ? parseJson(data) : undefined).data;
    if (!message) return reject('invalid_message');
    if (message.type === 'flush') return query.flush_signal === 'true' ? flush() : reject('invalid_message');
    if (!message.audio) return send({ event: 'pong' });
    const bytes = Buffer.from(message.audio, 'base64');
    keep(bytes);
    utterances.pushAudio(bytes);
  };
}
