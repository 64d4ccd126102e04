import { z } from 'zod';
import { numeric } from '../ava/values.js';
import { callEndReason, callRecord, callSummary, callUpdate } from '../calls.js';
import { userId } from '../end-user.js';
import { id, timestamp } from '../memory.js';
import { nothing, type Route } from './route.js';

/** An offset's sign may be a space, which is what an unescaped `+` in a URL becomes. */
const TYPED_TIME = /^([\d-]{10})[T ](\d\d:[\d:.]+) ?(?:Z|UTC|([ +-])(\d\d)(?::?(\d\d))?)?$/i;

/** Gives a time, as people and programs write it, its ISO 8601 form. One without an offset is in UTC. */
function toIso(text: string): string {
  const [, day, time, sign, hours, minutes = '00'] = TYPED_TIME.exec(text) ?? [];
  if (!day || !time) return text;
  return `${day}T${time}${hours ? `${sign === '-' ? '-' : '+'}${hours}:${minutes}` : 'Z'}`;
}

/** A filter that a form may send blank, which is the same as leaving it out. */
function unlessBlank<Schema extends z.ZodType>(schema: Schema, tidy: (text: string) => string) {
  const read = (value: unknown) => (typeof value === 'string' ? tidy(value.trim()) || undefined : value);
  return z.preprocess(read, schema.optional()).optional();
}

const NOT_A_MOMENT = 'expected a day or a time, such as 2026-01-31 or 2026-01-31T09:30:00Z';
const isoMinute = z.iso.datetime({ offset: true, precision: z.TimePrecision.Minute });
const isoMoment = z.union([z.iso.date(), isoMinute, z.iso.datetime({ offset: true })], NOT_A_MOMENT);
const moment = unlessBlank(isoMoment, toIso);

/** Strict, since a misspelt filter would list everyone's calls. So would a blank persona or user, which is refused. */
const callFilter = z.strictObject({
  from: moment.describe('The earliest start: a day or a time, in UTC unless it has an offset'),
  to: moment.describe('The latest start. It includes the whole of the day, minute or second that it names'),
  persona_id: id.optional(),
  user_id: userId.optional(),
  end_reason: unlessBlank(callEndReason, (text) => text.toLowerCase()),
  q: z
    .string()
    .max(200)
    .optional()
    .describe(
      "Words to find in the timeline or the analysis, or a call's id. A page may be short and have a `next`",
    ),
  after: z.string().max(300).optional().describe("The previous page's `next`"),
  limit: numeric(z.number().int().min(1).max(200)).default(50),
});
const callPage = z.object({
  calls: z.array(callSummary),
  next: z.string().optional(),
  searched_to: timestamp
    .optional()
    .describe('With `next`: the calls that are left started no later than this'),
});

export const callRoutes = {
  listCalls: {
    method: 'GET',
    path: '/api/accounts/:id/calls',
    key: 'account',
    summary: "One page of an account's calls, newest first",
    input: callFilter.extend({ id }),
    reply: callPage,
  },
  listAllCalls: {
    method: 'GET',
    path: '/api/calls',
    key: 'account',
    summary: "The same for the token's account, or for every account with the admin key",
    input: callFilter,
    reply: callPage,
  },
  getCall: {
    method: 'GET',
    path: '/api/calls/:id',
    key: 'account',
    summary: "A call's record, with its timeline. The id is `session-created`'s `clientId`",
    input: z.object({ id }),
    reply: callRecord,
  },
  endCall: {
    method: 'POST',
    path: '/api/calls/:id/end',
    key: 'account',
    summary: 'End a call within two seconds. One that is over stays as it is',
    input: z.object({ id }),
    reply: nothing,
  },
  deleteCall: {
    method: 'DELETE',
    path: '/api/calls/:id',
    key: 'account',
    summary: "Delete a call's record and recording. Its usage lines and the persona's history stay",
    input: z.object({ id }),
    reply: nothing,
  },
  storeCalls: {
    method: 'POST',
    path: '/service/calls',
    key: 'service',
    summary: "Add to calls' records. A backend that answers 404 keeps none, and calls go on",
    input: z.object({ updates: z.array(callUpdate).max(200) }),
    reply: nothing,
  },
} as const satisfies Record<string, Route>;
