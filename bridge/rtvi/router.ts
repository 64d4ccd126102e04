import express, { type Request, type RequestHandler, type Router } from 'express';
import type { z } from 'zod';
import { CallEntry } from '../../common/call-records.js';
import { newId } from '../../common/ids.js';
import { describeFirstIssue } from '../../common/validation.js';
import { configFields } from '../../protocol/ava/config.js';
import { PUSH_TOPIC, RTVI_ROOM } from '../../protocol/link.js';
import { MAX_PUSH_BYTES, pushRoute, startRoute, type StartReply } from '../../protocol/rtvi/start.js';
import { Capacity, NO_WORKER } from '../capacity.js';
import { errorHandler, anyOrigin, bearerKey, HttpError, notFound } from '../http.js';
import {
  admitMeeting,
  identify,
  identifyAnyone,
  recordingRefusal,
  type Caller,
} from '../meetings/admission.js';
import { rtviRoomName } from '../meetings/room-name.js';
import type { MeetingRooms } from '../meetings/rooms.js';
import type { SessionContext } from '../sockets/session.js';
import type { Tickets } from './tickets.js';

export const SOCKET_PATH = '/rtvi';

/** `body` may travel as dispatch metadata, which LiveKit limits. */
const MAX_BODY_BYTES = 60_000;
/** Not strict, because a client may send `null`. Of any type, because `curl -d` labels JSON as a form. */
const readJson = express.json({ limit: MAX_BODY_BYTES, strict: false, type: () => true });

function parse<Input>(schema: z.ZodType<Input>, value: unknown): Input {
  const parsed = schema.safeParse(value);
  if (!parsed.success) throw new HttpError(400, describeFirstIssue(parsed.error));
  return parsed.data;
}

/** A forged header misleads only its sender, so no proxy needs to be trusted. */
function socketUrl(request: Request, publicUrl?: string): string {
  const isSecure = /^(https|wss)\b/i.test(request.get('x-forwarded-proto') ?? '');
  const base = publicUrl ?? `${isSecure ? 'wss' : 'ws'}://${request.host}`;
  return base.replace(/^http/i, 'ws').replace(/\/+$/, '') + SOCKET_PATH;
}

export function rtviRouter(context: SessionContext, rooms: MeetingRooms, tickets: Tickets): Router {
  const { backend, liveKit, sessions, settings, metrics, records, log } = context;
  const capacity = new Capacity(backend, liveKit);

  const callerBy =
    (check: typeof identify): RequestHandler =>
    async (request, response, next) => {
      response.locals.caller = await check(bearerKey(request), backend);
      next();
    };

  async function start(request: Request, caller: Caller): Promise<StartReply> {
    const { transport, body } = parse(startRoute.input, request.body ?? {});
    const config = configFields.parse(body);
    if (transport === 'livekit') {
      const { url, token } = await rooms.openForRtvi(caller, config);
      return { url, token };
    }
    const call = { caller, config, protocol: 'rtvi', transport: 'socket' } as const;
    const token = await recordingRefusal(new CallEntry(records, newId('sess')), call, (caller) =>
      issueTicket(caller, config),
    );
    return { wsUrl: socketUrl(request, settings.AVA_PUBLIC_URL), token };
  }

  async function issueTicket(caller: Caller, config: Record<string, unknown>): Promise<string> {
    const { grant } = await admitMeeting(caller, config, backend);
    const [checkLimit, hasFreeSlot] = await Promise.all([sessions.limitFor(grant), capacity.hasFreeSlot()]);
    const limit = checkLimit();
    if (limit) throw new HttpError(429, `Too many sessions: ${limit}.`);
    if (!hasFreeSlot) {
      metrics.add({ kind: 'failed_call' });
      throw new HttpError(503, NO_WORKER);
    }
    return tickets.issue(grant.account_id, { ...config, curr_user_token: caller.token });
  }

  async function push(request: Request, { grant }: Caller): Promise<void> {
    const { id, data } = parse(pushRoute.input, { ...(request.body as object), id: request.params.id });
    const bytes = Buffer.from(JSON.stringify(data));
    if (bytes.length > MAX_PUSH_BYTES)
      throw new HttpError(413, `data: the limit is ${MAX_PUSH_BYTES} bytes of JSON`);
    const room = rtviRoomName(grant.account_id, id);
    if (!RTVI_ROOM.test(room) || !(await liveKit.sendToAgent(room, PUSH_TOPIC, bytes)))
      throw notFound('live RTVI session');
  }

  /** An upstream error's status concerns the server's keys, not the caller's, so it is not passed on. */
  function unavailable(error: unknown): never {
    if (error instanceof HttpError) throw error;
    log.error({ err: error }, 'An RTVI request failed');
    throw new HttpError(503, 'The request could not be served. Try again shortly.');
  }

  return express
    .Router()
    .all([startRoute.path, pushRoute.path], anyOrigin)
    .post(startRoute.path, callerBy(identifyAnyone), readJson, async (request, response) => {
      response.json(await start(request, response.locals.caller as Caller).catch(unavailable));
    })
    .post(pushRoute.path, callerBy(identify), readJson, async (request, response) => {
      await push(request, response.locals.caller as Caller).catch(unavailable);
      response.json({});
    })
    .use(
      startRoute.path,
      errorHandler(log, (error) => ({ error, info: error, detail: error })),
    );
}
