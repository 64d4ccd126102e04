import { once } from 'node:events';
import { createServer } from 'node:http';
import { text } from 'node:stream/consumers';
import { onTestFinished } from 'vitest';

/** A loopback server until the test ends. `answer` gets each response once its request is read, and may be replaced. */
export async function startReceiver(answer = (response) => response.end()) {
  const receiver = { answer, requests: [], connections: 0 };
  const server = createServer(async (request, response) => {
    const body = await text(request).catch(() => undefined);
    if (body === undefined) return;
    receiver.requests.push({ url: request.url, headers: request.headers, body, response });
    receiver.answer(response);
  });
  server.on('connection', () => receiver.connections++).listen(0, '127.0.0.1');
  await once(server, 'listening');
  onTestFinished(() => void server.close().closeAllConnections());
  const { port } = server.address();
  return Object.assign(receiver, { server, port, url: `http://127.0.0.1:${port}/hook` });
}

export const answering = (status, headers) => (response) =>
  response.writeHead(status, headers).end('the words of the receiver');
export const hanging = () => undefined;
