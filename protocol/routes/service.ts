import { z } from 'zod';
import { MAX_BATCH_LINES, wallet } from '../billing.js';
import { userId, widgetClaims } from '../end-user.js';
import { id, summary, turn } from '../memory.js';
import { persona } from '../persona.js';
import { workerProcess } from './reports.js';
import { nothing, type Route } from './route.js';

/** What a token lets a session be. A widget token's persona and claims are its own, whatever was asked for. */
const grant = z.object({
  account_id: id,
  token_id: id,
  widget: z.boolean(),
  persona_id: id.optional(),
  ...widgetClaims.shape,
  erasures: z
    .number()
    .int()
    .optional()
    .describe("How often all of the session's user's data has been erased. 0 unless given"),
});
export type Grant = z.output<typeof grant>;

/** One history: a persona's with one user. */
const historyOf = {
  id,
  account_id: id,
  user_id: userId.optional().describe("Absent for the account holder's history"),
};

/** Meant to be a `usageLine`. Each is checked alone, so that a bad one does not spoil its batch. */
export const uncheckedLine = z.unknown();

/** All that bridges and workers ask of a backend, and so all that an operator's own has to implement. */
export const serviceRoutes = {
  admit: {
    method: 'POST',
    path: '/service/admissions',
    key: 'service',
    summary: 'Decide whether a token may hold a session, and with which persona',
    input: z.object({
      token: z.string(),
      persona_id: z.string().optional(),
      tools_config: z.string().optional(),
      user_id: userId.optional().describe("The user that the session names. A widget token's is its own"),
    }),
    reply: z.union([
      z.object({ grant }),
      z.object({
        refusal: z.enum(['token', 'persona', 'tools_config']),
        account_id: id
          .optional()
          .describe('With `token_id`, if the token is valid. The refusal then gets a call record'),
        token_id: id.optional(),
      }),
    ]),
  },
  loadPersona: {
    method: 'POST',
    path: '/service/personas/:id/load',
    key: 'service',
    summary:
      "The persona sealed in `tools_config` if that opens and is this one, else the stored one; 404 if it is not the account's",
    input: z.object({ id, account_id: id, tools_config: z.string().optional() }),
    reply: persona,
  },
  loadMemory: {
    method: 'GET',
    path: '/service/personas/:id/memory',
    key: 'service',
    summary:
      'The latest 50 summaries that no other replaces, and the earliest 50 and latest 50 turns that none covers, oldest first',
    input: z.object(historyOf),
    reply: z.object({
      user_id: z.string().optional().describe('As it was asked for'),
      epoch: z.number().describe('Rises whenever the history is deleted'),
      summaries: z.array(summary),
      turns: z.array(turn),
      live_sessions: z
        .array(z.object({ id, reported_at: z.number() }))
        .optional()
        .describe('Of the sessions whose turns have `actions`, those reported in the last five seconds'),
    }),
  },
  storeTurn: {
    method: 'POST',
    path: '/service/personas/:id/turns',
    key: 'service',
    summary:
      'Append a turn, durably. A repeated turn id replaces that turn, in its place. One from an earlier epoch is dropped',
    input: z.object({ ...historyOf, epoch: z.number().int().optional(), turn }),
    reply: nothing,
  },
  dropTurn: {
    method: 'DELETE',
    path: '/service/personas/:id/turns',
    key: 'service',
    summary: 'Delete one turn, if it is there',
    input: z.object({ ...historyOf, turn_id: id }),
    reply: nothing,
  },
  storeSummary: {
    method: 'POST',
    path: '/service/personas/:id/summaries',
    key: 'service',
    summary:
      'Store a summary in place of the turns it covers and the summaries it replaces. One from an earlier epoch is dropped',
    input: z.object({
      ...historyOf,
      epoch: z.number().int(),
      summary,
      covers: z.array(id).max(500),
      replaces: z.array(id).max(100),
    }),
    reply: nothing,
  },
  readWallet: {
    method: 'GET',
    path: '/billing/wallets/:id',
    key: 'service',
    summary: "An account's balance, and which of its sessions go on when that is gone",
    input: z.object({ id }),
    reply: wallet,
  },
  recordUsage: {
    method: 'POST',
    path: '/billing/usage/batch',
    key: 'service',
    summary:
      "Price and debit each of one account's lines alone. A repeated id counts once, and is `recorded` again",
    input: z.object({
      lines: z.array(uncheckedLine).max(MAX_BATCH_LINES),
      with_costs: z.boolean().optional().describe('Also give each recorded line its `cost_usd`'),
    }),
    reply: z.object({
      results: z.array(
        z.object({
          id: z.string().nullable(),
          recorded: z.boolean(),
          reason: z.string().optional(),
          cost_usd: z.number().optional(),
        }),
      ),
      balance_usd: z.number().nullable().describe('Null if no line names an account that exists'),
    }),
  },
  reportWorker: {
    method: 'PUT',
    path: '/service/workers/:id',
    key: 'service',
    summary: 'Say how many more calls a worker can take, and which dispatches it has just taken',
    input: z.object({
      id,
      free_calls: z.number().int().min(0),
      dispatches: z.array(id).default([]),
      process: workerProcess.optional(),
    }),
    reply: z.object({ draining: z.boolean().optional().describe('Whether it is to take no more calls') }),
  },
  getCapacity: {
    method: 'GET',
    path: '/service/capacity',
    key: 'service',
    summary: 'Sum the free calls of the workers that reported in the last five seconds',
    input: z.object({ dispatch: id.optional() }),
    reply: z.object({
      free_calls: z.number(),
      taken: z
        .boolean()
        .optional()
        .describe('Whether one of them reported `dispatch` in the last four seconds, if that was given'),
    }),
  },
} as const satisfies Record<string, Route>;
