import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import express, { type Router } from 'express';
import { CallEntry, type RecordWriter } from '../../common/call-records.js';
import { newId } from '../../common/ids.js';
import type { Logger } from '../../common/log.js';
import type { Metrics } from '../../common/metrics.js';
import { describeFirstIssue } from '../../common/validation.js';
import { configFields } from '../../protocol/ava/config.js';
import type { BackendApi } from '../../protocol/backend.js';
import { userId } from '../../protocol/end-user.js';
import { RTVI_ROOM } from '../../protocol/link.js';
import { joinRoomRoute, type RoomRequest, type RoomTicket } from '../../protocol/rooms.js';
import { anyOrigin, bearerKey, HttpError, notFound } from '../http.js';
import type { LiveKitApi } from '../room/livekit-api.js';
import type { Sessions } from '../sessions.js';
import { identify, recordingRefusal, type Caller } from './admission.js';
import { noWorker, AgentDispatcher, type DispatchRequest } from './agent-dispatcher.js';
import { OpenRooms } from './open-rooms.js';
import { Redispatch, watchOrphans } from './redispatch.js';
import { roomName, rtviRoomName } from './room-name.js';

const MAX_ROOM_BYTES = 256;
const POLL_MS = 100;
/** Long enough to outlast the claim of a bridge that died. */
const JOIN_TIMEOUT_MS = 35_000;

const userOf = ({ config }: DispatchRequest['setup']) => userId.safeParse(config.user_id).data;

/** Rooms that people join with LiveKit's SDKs. The bridge creates them and dispatches the agent, but does not join. */
export class MeetingRooms {
  readonly #open: OpenRooms;
  readonly #dispatcher: AgentDispatcher;
  readonly #watchingOrphans = new AbortController();
  #isDraining = false;

  constructor(
    private readonly parts: {
      backend: BackendApi;
      liveKit: LiveKitApi;
      sessions: Sessions;
      metrics: Metrics;
      records: RecordWriter;
      secret: string;
      log: Logger;
    },
  ) {
    this.#open = new OpenRooms(parts);
    this.#dispatcher = new AgentDispatcher(parts, this.#open);
    const redispatch = new Redispatch(parts, this.#dispatcher);
    const replaceAgent = async (room: string) => {
      if (!this.#isDraining || this.#open.has(room)) await redispatch.replaceAgent(room);
    };
    void watchOrphans(parts, replaceAgent, this.#watchingOrphans.signal);
  }

  /** Resolves once the agent is in the room. */
  async join(caller: Caller, request: RoomRequest): Promise<RoomTicket> {
    const room = roomName(caller.grant.account_id, request.room || randomUUID());
    if (!room) throw notFound('room');
    if (Buffer.byteLength(room) > MAX_ROOM_BYTES) throw new HttpError(400, 'room: the name is too long');
    return this.#enter(caller, room, request);
  }

  /** A new room for one RTVI client, to which nobody can be added. */
  openForRtvi(caller: Caller, config: Record<string, unknown>): Promise<RoomTicket> {
    const room = rtviRoomName(caller.grant.account_id, newId('sess'));
    return this.#enter(caller, room, { identity: 'client', config });
  }

  /**
   * While draining, it replaces agents only in its own rooms. Taking on another would delay its exit until that
   * meeting ends.
   */
  drain(): void {
    this.#isDraining = true;
  }

  stop(): void {
    this.#watchingOrphans.abort();
    this.#open.stop();
  }

  async #enter(caller: Caller, room: string, request: RoomRequest): Promise<RoomTicket> {
    const { liveKit, metrics, records, log } = this.parts;
    // The config is stored with the room's claim, so every field that can hold a token is removed.
    const config = {
      ...configFields.parse(request.config),
      curr_user_token: undefined,
      api_key: undefined,
      agent_data: undefined,
    };
    const deadline = Date.now() + JOIN_TIMEOUT_MS;
    const rtviSession = RTVI_ROOM.exec(room)?.[1];
    const record = new CallEntry(records, rtviSession ?? newId('sess'));
    const call = { caller, config, protocol: rtviSession ? 'rtvi' : 'ava', transport: 'room', room } as const;
    try {
      await recordingRefusal(record, call, async (caller) => {
        while (!(await this.#ensureAgent(caller, room, { host_identity: request.identity, config }))) {
          if (Date.now() > deadline) throw noWorker();
          await sleep(POLL_MS);
        }
      });
      // Its agent may die before it writes anything. In any other room, one with a record of its own then takes over.
      if (rtviSession) record.open();
    } catch (error) {
      if (!(error instanceof HttpError) || error.status >= 500) metrics.add({ kind: 'failed_call' });
      if (error instanceof HttpError) throw error;
      // An upstream error's status concerns the server's keys, not the caller's, so it is not passed on.
      log.error({ err: error, room }, 'A room could not be opened');
      throw new HttpError(503, 'The room could not be opened. Try again shortly.');
    }
    const token = await liveKit.meetingToken(room, request.identity, request.name || request.identity);
    return { url: liveKit.publicUrl, token, room };
  }

  /** Resolves to true once an agent is in the room, or to false if another request holds the claim. */
  async #ensureAgent(caller: Caller, room: string, ifNew: DispatchRequest['setup']): Promise<boolean> {
    const { backend, liveKit } = this.parts;
    const { claim: current } = await backend.call('readRoomClaim', { room });
    if (current?.pending) return false;
    const roomExists = (await liveKit.existingRooms([room])).size > 0;
    const asked = userOf(ifNew);
    if (roomExists && current && asked !== undefined && asked !== userOf(current))
      throw new HttpError(
        409,
        'config.user_id: the room is open for another user. A guest sends no user_id.',
      );
    if (roomExists && (await liveKit.hasAgent(room))) return true;

    return this.#dispatcher.dispatch(caller, {
      room,
      roomExists,
      current,
      setup: roomExists && current ? current : ifNew,
    });
  }
}

/** `config` travels as dispatch metadata, which LiveKit limits. */
const MAX_BODY_BYTES = 60_000;

export function roomsRouter(rooms: MeetingRooms, backend: BackendApi): Router {
  const { path, input } = joinRoomRoute;
  return express
    .Router()
    .all([path, `${path}/:room/transcript`], anyOrigin)
    .post(
      path,
      async (request, response, next) => {
        response.locals.caller = await identify(bearerKey(request), backend);
        next();
      },
      // `curl -d` labels JSON as a form.
      express.json({ limit: MAX_BODY_BYTES, type: () => true }),
      async (request, response) => {
        const parsed = input.safeParse(request.body ?? {});
        if (!parsed.success) throw new HttpError(400, describeFirstIssue(parsed.error));
        response.json(await rooms.join(response.locals.caller as Caller, parsed.data));
      },
    );
}
