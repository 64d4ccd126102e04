import { once } from 'node:events';
import { createServer } from 'node:http';
import { buffer } from 'node:stream/consumers';

/** Stands between a worker and its backend. `intercept(request, forward)` may hold, refuse or lose any request. */
export async function startProxy(target) {
  const proxy = { intercept: (request, forward) => forward() };
  const server = createServer(async (request, response) => {
    const body = await buffer(request);
    const { method, headers } = request;
    const forward = () =>
      fetch(target + request.url, {
        method,
        headers: { authorization: headers.authorization, 'content-type': headers['content-type'] },
        body: body.length > 0 ? body : undefined,
      });
    try {
      const reply = await proxy.intercept({ url: request.url, body: body.toString() }, forward);
      response.writeHead(reply.status).end(await reply.text());
    } catch {
      response.destroy();
    }
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return Object.assign(proxy, {
    url: `http://127.0.0.1:${server.address().port}`,
    close: () => server.close().closeAllConnections(),
  });
}
