import { randomUUID } from 'node:crypto';
import { parseJson, startRecogniser } from './recogniser.js';
import { TimedRecognition } from './timed-recognition.js';
import { Utterances } from './utterances.js';

const UNIVERSAL = '/stt/speech/universal/v2';
const PATHS = ['/speech/recognition/conversation/cognitiveservices/v1', UNIVERSAL];

/** A sample of Azure's locales. It takes no bare language. */
const LOCALES = 'bn-IN de-DE en-GB en-IN en-US es-ES fil-PH hi-IN nb-NO or-IN ta-IN ur-IN zh-CN zh-TW'.split(
  ' ',
);

const TICKS_PER_MS = 10_000;

/**
 * Azure Speech's continuous recognition, as a `startRecogniser` stand-in. A stream also has the `context` that it was
 * sent, the `paths` of its messages, and `endTurn()`, which ends the service's turn as Azure does after long silence.
 * `close(code, reason)` and `sendStatus(status)` are the two ways in which Azure refuses an open stream.
 */
export function startMicrosoft({ finalDelayMs = 0, ...options } = {}) {
  return startRecogniser({
    key: randomUUID(),
    refusal,
    serve: (line) => serve(line, finalDelayMs),
    ...options,
  });
}

function refusal({ path, query, headers }, key) {
  const given = headers['ocp-apim-subscription-key'] ?? query['Ocp-Apim-Subscription-Key'];
  if (!PATHS.includes(path)) return [404, 'No such path.'];
  if (given !== key) return [401, 'Access denied.'];
  if (!LOCALES.includes(query.language)) return [400, 'Invalid language.'];
}

function serve({ socket, stream, send, keep, nextUtterance, lifelike }, finalDelayMs) {
  let turn;
  const say = (path, body) =>
    send(
      `X-RequestId:${turn.id}\r\nContent-Type:application/json\r\nPath:${path}\r\n\r\n${JSON.stringify(body)}`,
    );
  const refuse = (reason) => socket.close(1007, reason);
  const span = ({ startMs, endMs }) => ({
    Offset: startMs * TICKS_PER_MS,
    Duration: (endMs - startMs) * TICKS_PER_MS,
  });
  stream.paths = [];
  stream.close = (code, reason) => socket.close(code, reason);
  stream.sendStatus = (RecognitionStatus) =>
    say('speech.phrase', { RecognitionStatus, Offset: 0, Duration: 0 });
  stream.endTurn = () => say('turn.end', {});

  function startTurn(id, wav) {
    if (!stream.paths.includes('speech.config')) return refuse('speech.config must come first.');
    if (wav.length !== 44 || wav.toString('latin1', 0, 4) !== 'RIFF') return refuse('Invalid WAV header.');
    const { segmentationSilenceTimeoutMs = 500 } =
      stream.context?.phraseDetection?.conversation?.segmentation ?? {};
    const rate = wav.readUInt32LE(24);
    const sendHypothesis = (Text, heard) => Text && say('speech.hypothesis', { Text, ...span(heard) });
    function sendPhrase(heard) {
      const words = heard.text
        ? { RecognitionStatus: 'Success', DisplayText: heard.text }
        : { RecognitionStatus: 'NoMatch' };
      say('speech.phrase', { ...words, ...span(heard) });
    }
    const utterances = lifelike
      ? new TimedRecognition({
          rate,
          silenceMs: segmentationSilenceTimeoutMs,
          ...lifelike,
          onInterim: (heard) => sendHypothesis(heard.text.toLowerCase(), heard),
          onFinal: sendPhrase,
        })
      : new Utterances({
          rate,
          hangoverMs: Math.max(finalDelayMs, segmentationSilenceTimeoutMs),
          nextUtterance,
          onInterim: (heard) => sendHypothesis(heard.text, heard),
          onEnd: sendPhrase,
        });
    turn = { id, utterances };
    say('turn.start', { context: { serviceTag: randomUUID() } });
  }

  function takeContext(context) {
    stream.context = context;
    const { languages = [], mode } = context?.languageId ?? {};
    const isContinuous = mode === 'DetectContinuous';
    if (isContinuous && stream.path !== UNIVERSAL) refuse('Continuous detection needs the v2 endpoint.');
    if (languages.length > (isContinuous ? 10 : 4)) refuse('Too many candidates.');
    if (languages.some((locale) => !LOCALES.includes(locale)))
      refuse("Invalid 'language' query parameter or unknown custom deployment.");
  }

  return (data, isBinary) => {
    const { headers, body } = unframe(data, isBinary);
    const { path, 'x-requestid': id } = headers;
    if (!path || !id) return socket.close(1002, 'Missing header.');
    stream.paths.push(path);
    if (path === 'speech.context') takeContext(parseJson(body));
    if (path !== 'audio') return;
    if (turn?.id !== id) return startTurn(id, body);
    if (body.length === 0) return stream.endTurn();
    keep(body);
    turn.utterances.pushAudio(body);
  };
}

function unframe(data, isBinary) {
  const [from, to] = isBinary ? [2, 2 + data.readUInt16BE(0)] : [0, data.indexOf('\r\n\r\n') + 4];
  const lines = data.toString('utf8', from, to).matchAll(/^([\w-]+): *(.*)$/gm);
  const headers = Object.fromEntries([...lines].map(([, name, value]) => [name.toLowerCase(), value]));
  return { headers, body: data.subarray(to) };
}
