import { randomUUID } from 'node:crypto';
import { createServer } from 'node:http';
import { buffer } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { listenOnLoopback } from './loopback.js';
import { embeddingsOf } from './openai-embeddings.js';
import {
  chatRequest,
  embeddingRequest,
  imagesIn,
  readForm,
  readJson,
  speechRequest,
  transcriptionRequest,
} from './openai-requests.js';
import { callDeltas, executedDeltas, toolUseFailed } from './openai-tools.js';
import { Script } from './script.js';
import { textOf, turnOf } from './turn.js';
import { DEFAULT_TRANSCRIPT } from './utterances.js';

export const SIDE_MODEL = 'side-jobs';

const SPEECH_RATE = 24_000;
const SPEECH_MS_PER_CHARACTER = 50;

/** About 100 ms of speech every 10 ms. The odd size splits a sample, as a network may. */
const CHUNK_BYTES = 4801;
const CHUNK_EVERY_MS = 10;

/** Eleven cycles fill 600 samples exactly, so every chunk can be cut from one buffer at no cost to a benchmark. */
const TONE_REPEATS_BYTES = 1200;
const TONE = Int16Array.from({ length: TONE_REPEATS_BYTES + CHUNK_BYTES }, (_, index) => toneSample(index));

/**
 * OpenAI's chat, speech, transcription and embedding APIs on loopback. Each has a `Script` that answers its valid
 * requests; in any of them `{ status, headers? }` is that HTTP error.
 *
 * - `chat`, by the caller's latest words: a string, streamed word by word; `{ cutAfter: text }`, which then cuts the
 *   socket; `{ endAfter: text }`, which then ends without a finish reason; or an async generator function of the
 *   request body that yields deltas and may return a finish reason. Default: `You said: <words>`.
 *   `{ text?, calls: [{ name, arguments, id? }] }` calls tools, and a generator may yield `{ calls }` too.
 *   `{ text, usage }` states those figures in place of a count of words.
 *   As Groq: `{ text, executed: ['browser_search'], afterMs? }` runs its own tools first, and
 *   `{ text?, failedGeneration }` fails over a bad call, in the stream or, with `status: 400`, before it.
 * - `side`, by the instructions followed by the data: the same, for requests to `SIDE_MODEL`, which are recorded
 *   apart in `sideRequests`.
 * - `script` and `sideScript` may be set to `(body) => script | undefined`, for requests that those two have no reply to.
 * - `refusesImages` may be set, to answer a request that has one with HTTP 400. gpt-oss models always do.
 * - `embedding`: an async function to wait for. The vectors are bags of words.
 * - `speech`, by the text: an async generator function of the request body that yields bytes. Default: a 440 Hz tone.
 * - `transcription`: a string, or an async function of the request body that gives one. Default: `transcript`,
 *   which starts as 'hello there'.
 *
 * A script that throws cuts the socket. Requests are recorded as `{ body, aborted }`, where `aborted`
 * says that the client left before the reply was whole. `allowsEmptyTools` lets in the `tools: []` that
 * LiveKit's own plugin sends.
 */
export async function startOpenAi({ firstTokenMs = 0, firstByteMs = 0, allowsEmptyTools = false } = {}) {
  const key = `sk-${randomUUID()}`;
  const lists = {
    embeddingRequests: [],
    chatRequests: [],
    sideRequests: [],
    speechRequests: [],
    transcriptionRequests: [],
  };
  const scripts = {
    chat: new Script(),
    side: new Script(),
    embedding: new Script(),
    speech: new Script(),
    transcription: new Script(),
  };
  const routes = {
    'POST /v1/chat/completions': {
      async read(message) {
        const body = await readJson(message);
        if (allowsEmptyTools && body.tools?.length === 0) delete body.tools;
        return body;
      },
      schema: chatRequest.refine(
        (body) => !(standIn.refusesImages || body.model.includes('gpt-oss')) || imagesIn(body).length === 0,
        { path: ['messages'], error: 'image_url is only supported by certain models' },
      ),
      requests: ({ model }) => (model === SIDE_MODEL ? lists.sideRequests : lists.chatRequests),
      replyTo: (body) =>
        body.model === SIDE_MODEL
          ? (scripts.side.replyTo({ body, words: jobOf(body) }) ?? standIn.sideScript?.(body))
          : (scripts.chat.replyTo({ body, ...turnOf(body) }) ?? standIn.script?.(body)),
      answer: (response, body, script) => chat(response, body, script, firstTokenMs),
    },
    'POST /v1/embeddings': {
      read: readJson,
      schema: embeddingRequest,
      requests: () => lists.embeddingRequests,
      replyTo: (body) => scripts.embedding.replyTo({ body }),
      answer: embed,
    },
    'POST /v1/audio/speech': {
      read: readJson,
      schema: speechRequest,
      requests: () => lists.speechRequests,
      replyTo: (body) => scripts.speech.replyTo({ body, words: body.input }),
      answer: (response, body, script) => speak(response, body, script ?? tone, firstByteMs),
    },
    'POST /v1/audio/transcriptions': {
      read: readForm,
      schema: transcriptionRequest,
      requests: () => lists.transcriptionRequests,
      replyTo: (body) => scripts.transcription.replyTo({ body }) ?? standIn.transcript,
      answer: transcribe,
    },
  };

  const server = createServer((request, response) => {
    const given = request.headers.authorization?.replace(/^Bearer /, '');
    if (request.headers.authorization !== `Bearer ${key}`) {
      const message = given ? `Incorrect API key provided: ${given}.` : 'No API key was provided.';
      return sendError(response, 401, { message, code: 'invalid_api_key' });
    }
    const target = `${request.method} ${request.url}`;
    if (target === 'GET /v1/models') return sendJson(response, 200, { object: 'list', data: [] });
    if (!routes[target]) return sendError(response, 404, { message: `Invalid URL (${target})` });
    serve(routes[target], request, response).catch(() => response.destroy());
  });
  // Node would otherwise ask clients to drop idle connections after 5 s.
  server.keepAliveTimeout = 0;
  const { host, close } = await listenOnLoopback(server);

  const standIn = {
    url: `http://${host}/v1`,
    key,
    ...lists,
    ...scripts,
    transcript: DEFAULT_TRANSCRIPT,
    script: undefined,
    sideScript: undefined,
    refusesImages: false,
    reset() {
      standIn.refusesImages = false;
      standIn.script = standIn.sideScript = undefined;
      for (const list of Object.values(lists)) list.length = 0;
      for (const script of Object.values(scripts)) script.reset();
      standIn.transcript = DEFAULT_TRANSCRIPT;
    },
    close,
  };
  return standIn;
}

async function serve({ read, schema, requests, replyTo, answer }, request, response) {
  const record = { body: undefined, aborted: false };
  let cut = false;
  response.on('close', () => (record.aborted = !response.writableEnded && !cut));

  const message = new Response(await buffer(request), { headers: request.headers });
  try {
    record.body = await read(message);
  } catch {
    return sendError(response, 400, { message: 'The body of the request could not be parsed.' });
  }
  requests(record.body).push(record);
  const [issue] = schema.safeParse(record.body).error?.issues ?? [];
  if (issue) {
    const param = (issue.keys ?? issue.path).join('.');
    return sendError(response, 400, { message: `Invalid '${param}': ${issue.message}`, param });
  }

  const script = await replyTo(record.body);
  if (script?.status && 'failedGeneration' in script) {
    return sendError(response, script.status, toolUseFailed(script.failedGeneration));
  }
  if (script?.status) {
    // Real errors quote the key or the input often enough.
    const message = `The request failed: ${request.headers.authorization} ${JSON.stringify(record.body.messages)}`;
    return sendError(response, script.status, { message }, script.headers);
  }
  try {
    await answer(response, record.body, script);
  } catch {
    cut = true;
    // Unlike destroy(), this lets what was written go out first.
    response.socket?.destroySoon();
  }
}

async function chat(response, body, script, firstTokenMs) {
  const header = {
    id: `chatcmpl-${randomUUID()}`,
    created: Math.floor(Date.now() / 1000),
    model: body.model,
  };
  const send = (fields) =>
    response.write(`data: ${JSON.stringify({ ...header, object: 'chat.completion.chunk', ...fields })}\n\n`);
  const sendDelta = (delta, reason = null) => send({ choices: [{ index: 0, delta, finish_reason: reason }] });

  if (firstTokenMs) await sleep(firstTokenMs, undefined, { ref: false });
  response.writeHead(200, { 'content-type': 'text/event-stream; charset=utf-8' });
  sendDelta({ role: 'assistant', content: '' });
  if (body.model.includes('gpt-oss')) sendDelta({ reasoning: 'Thinking it over.', channel: 'analysis' });

  for (const [index, tool] of (script?.executed ?? []).entries()) {
    for (const delta of executedDeltas(tool, index)) sendDelta(delta);
  }
  if (script?.afterMs) await sleep(script.afterMs, undefined, { ref: false });

  const limit = body.max_completion_tokens ?? body.max_tokens ?? Infinity;
  const deltas = typeof script === 'function' ? script(body) : scriptedDeltas(script ?? echo(body));
  let text = '';
  let calls = 0;
  let reason;
  while (!reason && !response.destroyed) {
    const { done, value } = await deltas.next();
    if (done) {
      reason = value ?? (calls > 0 ? 'tool_calls' : 'stop');
      break;
    }
    if (value.calls) {
      for (const delta of callDeltas(value.calls, calls)) sendDelta(delta);
      calls += value.calls.length;
      continue;
    }
    const words = toWords(text + value);
    if (words.length > limit) reason = 'length';
    const content = reason ? words.slice(0, limit).join('').slice(text.length) : value;
    if (content) sendDelta({ content });
    text += content;
  }
  await deltas.return();
  if (response.destroyed || script?.endAfter !== undefined) return response.end();
  if (script?.failedGeneration !== undefined) {
    const error = { ...toolUseFailed(script.failedGeneration), status_code: 400 };
    return response.end(`event: error\ndata: ${JSON.stringify({ error })}\n\n`);
  }

  sendDelta({}, reason);
  if (body.stream_options?.include_usage) send({ choices: [], usage: script?.usage ?? usage(body, text) });
  response.end('data: [DONE]\n\n');
}

function* scriptedDeltas(script) {
  yield* toWords(
    typeof script === 'string' ? script : (script.cutAfter ?? script.endAfter ?? script.text ?? ''),
  );
  if (script.calls) yield { calls: script.calls };
  if (script.cutAfter !== undefined) throw new Error('Cut');
}

function echo(body) {
  return `You said: ${turnOf(body).words}`;
}

function jobOf({ messages }) {
  return `${textOf(messages[0].content)}\n${textOf(messages.at(-1).content)}`;
}

/** As with real tokens, a word carries the space before it. */
function toWords(text) {
  return text.match(/\s*\S+(\s+$)?/g) ?? [];
}

function usage({ messages }, reply) {
  const prompt = messages.flatMap(({ content }) => toWords(textOf(content ?? ''))).length;
  const completion = toWords(reply).length;
  return { prompt_tokens: prompt, completion_tokens: completion, total_tokens: prompt + completion };
}

async function speak(response, body, script, firstByteMs) {
  if (firstByteMs) await sleep(firstByteMs, undefined, { ref: false });
  response.writeHead(200, { 'content-type': 'audio/pcm' });
  for await (const bytes of script(body)) {
    if (response.destroyed) return;
    response.write(bytes);
  }
  response.end();
}

async function* tone({ input }) {
  const totalBytes = (2 * input.length * SPEECH_MS_PER_CHARACTER * SPEECH_RATE) / 1000;
  for (let start = 0; start < totalBytes; start += CHUNK_BYTES) {
    if (start) await sleep(CHUNK_EVERY_MS);
    yield Buffer.from(TONE.buffer, start % TONE_REPEATS_BYTES, Math.min(CHUNK_BYTES, totalBytes - start));
  }
}

/** A sample of the speech that the stand-in makes by default. */
export function toneSample(index) {
  return Math.round(12_000 * Math.sin((2 * Math.PI * 440 * index) / SPEECH_RATE));
}

async function transcribe(response, body, script) {
  sendJson(response, 200, { text: typeof script === 'function' ? await script(body) : script });
}

async function embed(response, body, script) {
  await script?.(body);
  sendJson(response, 200, embeddingsOf(body));
}

function sendError(response, status, fields, headers) {
  const type = status >= 500 ? 'server_error' : 'invalid_request_error';
  sendJson(response, status, { error: { type, param: null, code: null, ...fields } }, headers);
}

function sendJson(response, status, body, headers) {
  response.writeHead(status, { 'content-type': 'application/json', ...headers }).end(JSON.stringify(body));
}
