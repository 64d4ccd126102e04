import express, { type ErrorRequestHandler, type RequestHandler, type Response, type Router } from 'express';
import { pipeline } from 'node:stream/promises';
import {
  backendRoutes,
  type Download,
  type Key,
  type Route,
  type RouteName,
} from '../../protocol/backend.js';
import { bearerKey, HttpError } from '../http.js';
import { UnsatisfiableRange } from '../recordings/download.js';
import type { Backend } from './backend.js';
import { runRoute } from './handlers.js';
import { openApiDocument } from './openapi.js';
import { MAX_PERSONA_BYTES } from './personas.js';
import type { Token } from './tokens.js';

/** The largest persona fits even from an encoder that escapes all but ASCII, which can triple it. */
const MAX_BODY_BYTES = 4 * MAX_PERSONA_BYTES;

const KEY_NAMES: Record<Key, string> = {
  admin: 'the admin key',
  service: 'the service key',
  account: "an account's token",
};

/** Serves every route in the table: the key is checked first, then the input, and only then is the handler run. */
export function backendRouter({ handlers, authenticate, readMetrics }: Backend): Router {
  const router = express.Router();
  // `curl -d` labels JSON as a form.
  const readJson = express.json({ limit: MAX_BODY_BYTES, type: () => true });

  let document: object | undefined;
  router.get('/openapi.json', (_request, response) => {
    response.json((document ??= openApiDocument()));
  });

  const requireKey =
    (needed: Key): RequestHandler =>
    async (request, response, next) => {
      const { key, token } = await authenticate(bearerKey(request));
      if (key !== 'admin' && key !== needed)
        throw new HttpError(403, `This call needs ${KEY_NAMES[needed]}.`);
      response.locals.caller = token;
      next();
    };

  router.get('/metrics', requireKey('admin'), async (_request, response) => {
    const registry = await readMetrics();
    response.set('content-type', registry.contentType).end(await registry.metrics());
  });

  for (const [name, route] of Object.entries<Route>(backendRoutes)) {
    router[route.method.toLowerCase() as Lowercase<Route['method']>](
      route.path,
      requireKey(route.key),
      readJson,
      async (request, response) => {
        const body: unknown = request.body;
        const fields = route.bodyField ? { [route.bodyField]: body } : (body as object);
        // A download has no validator for `If-Range` to match, so such a request gets the whole.
        const headers = route.replyType
          ? { range: request.get('if-range') ? undefined : request.get('range') }
          : {};
        const given: unknown = { ...request.query, ...fields, ...headers, ...request.params };
        const reply = await runRoute(
          handlers,
          name as RouteName,
          given,
          response.locals.caller as Token | undefined,
        );
        if (route.replyType) await sendDownload(response, route.replyType, reply as Download);
        else response.json(reply);
      },
    );
  }
  return router.use(describeRange);
}

const describeRange: ErrorRequestHandler = (error: unknown, _request, response, next) => {
  if (error instanceof UnsatisfiableRange) response.set('content-range', `bytes */${error.size}`);
  next(error);
};

async function sendDownload(response: Response, type: string, { body, bytes, contentRange }: Download) {
  response.set({
    'content-type': type,
    'accept-ranges': 'bytes',
    'cache-control': 'private, no-store',
    'x-content-type-options': 'nosniff',
  });
  if (bytes !== undefined) response.set('content-length', String(bytes));
  if (contentRange) response.status(206).set('content-range', contentRange);
  try {
    await pipeline(response.req.method === 'HEAD' ? [] : body, response);
  } catch (error) {
    // A player drops its request whenever it seeks.
    if ((error as NodeJS.ErrnoException).code !== 'ERR_STREAM_PREMATURE_CLOSE') throw error;
  }
}
