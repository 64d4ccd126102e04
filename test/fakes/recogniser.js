import { createServer, STATUS_CODES } from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';
import { WebSocketServer } from 'ws';
import { listenOnLoopback } from './loopback.js';
import { DEFAULT_TRANSCRIPT, toSamples } from './utterances.js';

/**
 * What the stand-ins for streaming speech recognition share. They find utterances by their energy. An utterance's
 * words are what `transcript` holds when it begins: 'hello there' until it is set, and '' for noise. `utterances`
 * counts those that have begun. A busy machine leaves gaps in WebRTC audio, so sound that resumes within `dropoutMs`
 * does not repeat the words that a test has set.
 *
 * `recognise(samples, rate)`, given as an option or set later, decides the words from the audio. It gets the
 * utterance's sound so far for each interim result, and all of it for the final one.
 *
 * `lifelike` may be set to the `{ callers, timing, silenceMs? }` of a `TimedRecognition`, which then decides the words
 * and their timing on new streams of Deepgram's nova, Azure and Sarvam. `isHung` may be set, to leave every new stream silent.
 *
 * `beforeSending(message)` may be set. It may change the message, which waits for it, as do those behind.
 *
 * `failNext('refuse')` answers the next handshake with 503. `failNext('drop')` cuts the socket 200 ms into the next
 * utterance. `failNext('mute')` leaves the open connections, or else the next one, open and silent. `drop()` cuts the
 * open connections now.
 *
 * A vendor gives `refusal(request, key)`, which may give `[status, body, headers?]`, and `serve(line)`, which gives the
 * listener for a connection's messages.
 */
export async function startRecogniser({
  key,
  refusal,
  serve,
  basePath = '',
  handshakeDelayMs = 0,
  dropoutMs = 0,
  recognise,
}) {
  const initial = {
    handshakes: 0,
    utterances: 0,
    transcript: DEFAULT_TRANSCRIPT,
    recognise,
    beforeSending: undefined,
    lifelike: undefined,
    isHung: false,
  };
  const streams = [];
  const failures = { refuse: 0, drop: 0, mute: 0 };
  const failsNow = (how) => failures[how] > 0 && failures[how]-- > 0;

  function accept(socket, { path, query }) {
    const audio = [];
    const stream = {
      path,
      query,
      open: true,
      muted: standIn.isHung || failsNow('mute'),
      samples: () => toSamples(Buffer.concat(audio)),
    };
    streams.push(stream);
    let latest;
    let sent = Promise.resolve();
    const onMessage = serve({
      socket,
      stream,
      lifelike: standIn.lifelike,
      send(message) {
        const write = () =>
          stream.muted || socket.send(typeof message === 'string' ? message : JSON.stringify(message));
        const { beforeSending } = standIn;
        if (beforeSending) sent = sent.then(() => beforeSending(message)).then(write);
        else write();
      },
      keep: (bytes) => audio.push(bytes),
      nextUtterance(quietMs) {
        const { transcript } = standIn;
        const isResumed = quietMs < dropoutMs && transcript === latest && transcript !== DEFAULT_TRANSCRIPT;
        latest = transcript;
        standIn.utterances += 1;
        return {
          recognise: standIn.recognise,
          transcript: standIn.recognise || stream.muted || isResumed ? '' : transcript,
          cut: failsNow('drop') ? () => socket.terminate() : undefined,
        };
      },
    });
    socket.on('message', (data, isBinary) => socket.readyState === socket.OPEN && onMessage(data, isBinary));
    socket.on('error', () => socket.terminate());
    socket.on('close', () => (stream.open = false));
  }

  const sockets = new WebSocketServer({ noServer: true });
  const server = createServer((_, response) => response.writeHead(404).end());
  server.on('upgrade', async (request, connection, head) => {
    connection.on('error', () => connection.destroy());
    standIn.handshakes += 1;
    if (handshakeDelayMs) await sleep(handshakeDelayMs, undefined, { ref: false });
    const { pathname, searchParams } = new URL(request.url, 'ws://stand-in');
    const asked = { path: pathname, query: toQuery(searchParams), headers: request.headers };
    const refused = refusal(asked, key) ?? (failsNow('refuse') && [503, 'Please try again later.']);
    if (refused) connection.end(httpError(...refused));
    else sockets.handleUpgrade(request, connection, head, (socket) => accept(socket, asked));
  });
  const { host, close } = await listenOnLoopback(server);

  const standIn = {
    url: `ws://${host}${basePath}`,
    key,
    streams,
    ...initial,
    failNext(how) {
      if (!Object.hasOwn(failures, how)) throw new Error(`Unknown failure: ${how}`);
      const muted = how === 'mute' ? streams.filter(({ open, muted }) => open && !muted) : [];
      for (const stream of muted) stream.muted = true;
      if (muted.length === 0) failures[how] += 1;
    },
    drop() {
      for (const socket of sockets.clients) socket.terminate();
    },
    reset() {
      streams.length = failures.refuse = failures.drop = failures.mute = 0;
      Object.assign(standIn, initial);
    },
    close,
  };
  return standIn;
}

export function parseJson(text) {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

/** A repeated parameter becomes an array. */
function toQuery(searchParams) {
  const values = (name) => searchParams.getAll(name);
  return Object.fromEntries(
    [...searchParams].map(([name, value]) => [name, values(name).length > 1 ? values(name) : value]),
  );
}

function httpError(status, body, headers) {
  const all = { Connection: 'close', 'Content-Length': Buffer.byteLength(body), ...headers };
  const lines = Object.entries(all).map(([name, value]) => `${name}: ${value}\r\n`);
  return `HTTP/1.1 ${status} ${STATUS_CODES[status]}\r\n${lines.join('')}\r\n${body}`;
}
