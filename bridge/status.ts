import express, { type RequestHandler, type Router } from 'express';
import type { BackendClient } from '../common/backend-client.js';
import type { Logger } from '../common/log.js';
import { version } from '../common/version.js';
import { joinRoomRoute } from '../protocol/rooms.js';
import { REENCRYPT_ADVICE, unreadablePlugins } from '../protocol/routes/secret.js';
import { startRoute } from '../protocol/rtvi/start.js';
import type { Backend } from './backend/backend.js';
import { anyOrigin, bearerKey, sameKey, unauthorized } from './http.js';
import type { LiveKitApi } from './room/livekit-api.js';
import type { Sessions } from './sessions.js';

const passes = (check: Promise<unknown>) =>
  check.then(
    () => true,
    () => false,
  );

/** Answers 503 if any check gives false, else 200. A check that gives nothing is left out of the body. */
function health(checks: Record<string, () => Promise<boolean | undefined>>): RequestHandler {
  return async (_request, response) => {
    const verdicts = await Promise.all(
      Object.entries(checks).map(async ([name, check]) => [name, await check()] as const),
    );
    const healthy = verdicts.every(([, passed]) => passed !== false);
    response
      .status(healthy ? 200 : 503)
      .json({ status: healthy ? 'ok' : 'unavailable', ...Object.fromEntries(verdicts) });
  };
}

export function statusRouter(parts: {
  backend: BackendClient;
  liveKit: LiveKitApi;
  sessions: Sessions;
  adminKey: string;
  isDraining: () => boolean;
  /** Absent when the bridge uses an external backend. */
  checkSecret?: SecretCheck;
}): Router {
  const { backend, liveKit, sessions } = parts;
  const capacity = () => backend.call('getCapacity', {});
  const backendAnswers = () => passes(capacity());
  const livekit = () => passes(liveKit.check());
  const worker = () =>
    capacity().then(
      ({ free_calls }) => free_calls > 0,
      () => false,
    );
  async function secret() {
    // A database that is down is reported by the `backend` check.
    const opens = await parts.checkSecret?.().catch(() => undefined);
    return opens === false ? false : undefined;
  }

  async function sessionsFor(key: string) {
    if (sameKey(key, parts.adminKey)) return sessions.list();
    const verdict = await backend.call('admit', { token: key });
    if (!('grant' in verdict) || verdict.grant.widget) throw unauthorized();
    return sessions.list(verdict.grant.account_id);
  }

  return express
    .Router()
    .get('/livez', health({ backend: backendAnswers }))
    .get('/healthz', (_request, response, next) => {
      if (parts.isDraining()) response.status(503).json({ status: 'draining' });
      else next();
    })
    .get('/healthz', health({ backend: backendAnswers, livekit, worker, secret }))
    .get('/status', async (_request, response) => {
      response.json({
        version,
        uptime: Math.floor(process.uptime()),
        active_sessions: await sessions.count(),
      });
    })
    .get('/sessions', async (request, response) => {
      response.json({ sessions: await sessionsFor(bearerKey(request)) });
    });
}

const DRAINING = 'This server is shutting down and takes no new calls. Try again shortly.';

/** Turns away the requests that would begin a call, once the bridge drains. */
export function drainingRouter(isDraining: () => boolean): Router {
  const router = express
    .Router()
    .use((_request, _response, next) => next(isDraining() ? undefined : 'router'));
  const refuse = (path: string, reply: object) =>
    router.post(path, anyOrigin, (_request, response) => {
      response.status(503).set('retry-after', '1').json(reply);
    });
  refuse(joinRoomRoute.path, { error: DRAINING });
  refuse(startRoute.path, { error: DRAINING, info: DRAINING, detail: DRAINING });
  return router;
}

/** Returns whether `AVA_SECRET` decrypts the backend's stored values, and logs each change. */
export type SecretCheck = () => Promise<boolean>;

export async function startSecretCheck(backend: Backend, log: Logger): Promise<SecretCheck> {
  if (await backend.recordSecret()) {
    log.warn(
      'AVA_SECRET has changed. No plugin or webhook depended on the old one, but every tools_config that was issued under it is void.',
    );
  }
  let opens = true;
  return async () => {
    const { unreadable_plugins: ids } = await backend.admin.call('reviewSecret', {});
    if (opens && ids.length > 0) log.error(`${unreadablePlugins(ids)} ${REENCRYPT_ADVICE}`);
    if (!opens && ids.length === 0) log.info('AVA_SECRET opens every stored value again');
    return (opens = ids.length === 0);
  };
}
