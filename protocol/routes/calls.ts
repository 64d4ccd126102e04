import { z } from 'zod';
import { numeric } from '../ava/values.js';
import { callEndReason, callRecord, callSummary, callUpdate } from '../calls.js';
import { userId } from '../end-user.js';
import { id } from '../memory.js';
import { nothing, type Route } from './route.js';

const moment = z.union([z.iso.date(), z.iso.datetime({ offset: true })], 'expected an ISO 8601 day or time');

/** Strict, since a misspelt filter would list everyone's calls. */
const callFilter = z.strictObject({
  from: moment.optional().describe('The earliest start: a time, or a day in UTC'),
  to: moment.optional().describe('The latest start: a time, or the whole of a day in UTC'),
  persona_id: id.optional(),
  user_id: userId.optional(),
  end_reason: callEndReason.optional(),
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
const callPage = z.object({ calls: z.array(callSummary), next: z.string().optional() });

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
