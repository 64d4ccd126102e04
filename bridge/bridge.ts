import express from 'express';
import { createServer } from 'node:http';
import type { Socket } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { BackendClient } from '../common/backend-client.js';
import { RecordWriter } from '../common/call-records.js';
import type { Logger } from '../common/log.js';
import { Reporter } from '../common/reporter.js';
import type { Drainable } from '../common/service.js';
import { readSettings, type Environment } from '../common/settings.js';
import { Metrics } from '../common/metrics.js';
import { shouldRecycle } from '../common/recycling.js';
import { AvaSession } from './ava/session.js';
import { openBackend } from './backend/backend.js';
import { backendRouter } from './backend/router.js';
import { ConnectionHandoff } from './connection-handoff.js';
import { drainingRouter, startSecretCheck, statusRouter } from './status.js';
import { errorHandler, HttpError } from './http.js';
import { MeetingRooms, roomsRouter } from './meetings/rooms.js';
import { LiveKitApi } from './room/livekit-api.js';
import { rtviRouter, SOCKET_PATH } from './rtvi/router.js';
import { RtviSession } from './rtvi/session.js';
import { Tickets } from './rtvi/tickets.js';
import { Sessions } from './sessions.js';
import { bridgeSettings, bridgeUrl } from './settings.js';
import { siteRouter } from './site/site.js';
import { serveSockets } from './sockets/endpoint.js';

/** A worker sends a call's last usage and history within a second of its end, and may have to try twice. */
const LAST_REPORTS_MS = 3000;
const POLL_MS = 200;

export interface Bridge extends Drainable {
  /** Where this machine reaches the bridge. */
  url: string;
  /** The playground, with the first account's token. */
  link?: string;
  isDraining(): boolean;
  /** Whether a fresh process should take over. */
  shouldRecycle(): boolean;
  /** Serves a connection that another process accepted. */
  accept(socket: Socket): void;
  /** Call once another process has taken over. `route` is given each new connection to this one's port. */
  retire(route?: (socket: Socket) => void): void;
}

export async function startBridge(options: {
  env: Environment;
  log: Logger;
  withLink?: boolean;
  listens?: boolean;
}): Promise<Bridge> {
  const { log } = options;
  const settings = readSettings(bridgeSettings, options.env);
  const url = bridgeUrl(settings);
  const ownBackend = settings.AVA_BACKEND_URL ? undefined : await openBackend(settings);
  const checkSecret = ownBackend && (await startSecretCheck(ownBackend, log));
  const secretOpens = await checkSecret?.();
  // Under a wrong secret, `firstToken` would revoke the first token for good.
  const token = options.withLink && secretOpens ? await ownBackend?.firstToken() : undefined;
  const backend = new BackendClient(settings.AVA_BACKEND_URL ?? url, settings.AVA_SERVICE_KEY);
  const liveKit = new LiveKitApi(settings);
  const sessions = new Sessions(backend, settings.AVA_MAX_SESSIONS_PER_ACCOUNT);
  const metrics = new Metrics();
  const reporter = new Reporter({ backend, metrics, log });
  const records = new RecordWriter(backend, log);
  const rooms = new MeetingRooms({
    backend,
    liveKit,
    sessions,
    metrics,
    records,
    secret: settings.AVA_SECRET,
    log,
  });
  const tickets = new Tickets(backend, settings.AVA_SECRET, log);
  const context = { settings, backend, liveKit, sessions, metrics, records, log };
  let draining = false;
  const isDraining = () => draining;

  const app = express().disable('x-powered-by');
  app.use(
    statusRouter({ backend, liveKit, sessions, adminKey: settings.AVA_ADMIN_KEY, isDraining, checkSecret }),
  );
  app.use(drainingRouter(isDraining));
  app.use(roomsRouter(rooms, backend));
  app.use(rtviRouter(context, rooms, tickets));
  if (ownBackend) app.use(backendRouter(ownBackend));
  app.use(siteRouter());
  app.use(() => {
    throw new HttpError(404, 'There is nothing at this path.');
  });
  app.use(errorHandler(log));

  const server = createServer(app);
  const sockets = serveSockets(server, {
    '/': (socket) => new AvaSession(socket, context),
    [SOCKET_PATH]: (socket, query) => new RtviSession(socket, context, tickets.redeem(query.get('token'))),
  });
  const handoff = new ConnectionHandoff(server);
  if (options.listens ?? true) await handoff.listen(settings);
  ownBackend?.startJobs(log);
  let retired = false;

  return {
    url,
    link: token && `${url}/docs#playground&token=${token}`,
    isDraining,
    shouldRecycle() {
      if (draining || sockets.served() === 0) return false;
      const live = sessions.ownCount;
      // A retired process stays until its last session ends, so a busy bridge is recycled only for its memory.
      const served = live === 0 ? sockets.served() : 0;
      return shouldRecycle(settings, { served, live, rssBytes: process.memoryUsage.rss() });
    },
    accept: (socket) => handoff.accept(socket),
    retire(route) {
      retired = true;
      handoff.divert(route);
    },
    async drain() {
      rooms.drain();
      // A retired bridge serves the connections that it already has, since their clients cannot tell it from its
      // successor.
      while (retired && !handoff.isEmpty) await sleep(POLL_MS);
      draining = !retired;
      await sockets.drain();
      // Rooms do not pass through the bridge, but may need its backend.
      while (sessions.ownCount > 0) await sleep(POLL_MS);
    },
    async stop() {
      rooms.stop();
      await sockets.stop();
      await Promise.all([reporter.stop(), records.flush(LAST_REPORTS_MS)]);
      if (draining && ownBackend) await sleep(LAST_REPORTS_MS);
      handoff.close();
      await ownBackend?.stop();
    },
  };
}
