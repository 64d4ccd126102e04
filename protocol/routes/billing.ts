import { z } from 'zod';
import { numeric } from '../ava/values.js';
import {
  billingPolicy,
  feature,
  price,
  pricedBy,
  usageKind,
  usageLine,
  variant,
  wallet,
} from '../billing.js';
import { id } from '../memory.js';
import { nothing, type Route } from './route.js';

const percentages = z.record(feature, z.number().min(0).max(1000));
const reviewedPrice = price.extend({
  warning: z.string().optional().describe('Why the row matches no usage. Ignored in a request'),
});
const product = { kind: usageKind, provider: z.string(), model: z.string() };
const days = {
  from: z.iso.date().optional().describe('The first day, in UTC'),
  to: z.iso.date().optional().describe('The last day, in UTC'),
};
const usageFilter = z.object({ id, session_id: id.optional(), ...days });
const paging = {
  after: z.string().max(300).optional().describe("The previous page's `next`"),
  limit: numeric(z.number().int().min(1).max(1000)).default(1000),
};
const recordedLine = usageLine.extend({
  cost_usd: z.number(),
  priced_by: pricedBy.optional().describe('Absent from lines recorded before there were list prices'),
});

export const billingRoutes = {
  topUp: {
    method: 'POST',
    path: '/api/accounts/:account_id/topups',
    key: 'admin',
    summary: 'Add to a wallet. A repeated `id` counts once',
    input: z.object({ account_id: id, id, amount_usd: z.number().positive().max(1_000_000) }),
    reply: z.object({ balance_usd: z.number() }),
  },
  setBillingPolicy: {
    method: 'PUT',
    path: '/api/accounts/:id/billing',
    key: 'admin',
    summary: "Say which of an account's sessions go on when its wallet is empty",
    input: billingPolicy.extend({ id }),
    reply: wallet,
  },
  listUsage: {
    method: 'GET',
    path: '/api/accounts/:id/usage',
    key: 'account',
    summary:
      "One page of an account's usage lines, as they were recorded. The admin key also reads a deleted account's",
    input: usageFilter.extend(paging),
    reply: z.object({ lines: z.array(recordedLine.omit({ account_id: true })), next: z.string().optional() }),
  },
  listAllUsage: {
    method: 'GET',
    path: '/api/usage',
    key: 'admin',
    summary: "One page of every account's usage lines, deleted accounts included, by day and then by account",
    input: z.strictObject({ ...days, ...paging }),
    reply: z.object({ lines: z.array(recordedLine), next: z.string().optional() }),
  },
  sumUsage: {
    method: 'GET',
    path: '/api/accounts/:id/usage/totals',
    key: 'account',
    summary: "An account's cost by session, kind or day. The admin key also reads a deleted account's",
    input: usageFilter.extend({ by: z.enum(['session', 'kind', 'day']) }),
    reply: z.object({
      totals: z.array(
        z.object({
          key: z.string(),
          quantities: z.partialRecord(usageKind, z.number()),
          cost_usd: z.number(),
        }),
      ),
      cost_usd: z.number(),
      expired: z
        .object({ through: z.iso.date().describe('Their last day'), cost_usd: z.number() })
        .optional()
        .describe(
          "All of the account's expired lines of these days. Totals by session or of one session leave them out",
        ),
    }),
  },
  getPrices: {
    method: 'GET',
    path: '/api/prices',
    key: 'account',
    summary: "Read the operator's prices, which come before the list prices",
    input: nothing,
    reply: z.array(price),
  },
  setPrices: {
    method: 'PUT',
    path: '/api/prices',
    key: 'admin',
    summary: "Replace the operator's prices. Lines already recorded keep their cost",
    input: z.object({ prices: z.array(reviewedPrice).max(1000) }),
    bodyField: 'prices',
    reply: z.array(reviewedPrice),
  },
  getListPrices: {
    method: 'GET',
    path: '/api/prices/list',
    key: 'account',
    summary: "Read the vendors' list prices, and the fallbacks for models that have none",
    input: nothing,
    reply: z.object({
      list_prices: z.array(
        z.object({
          ...product,
          variant: variant.optional(),
          usd_per_unit: z.number(),
          source: z.string().describe("The vendor's page"),
          via: z.string().describe("The copy of that page's figures that the price was read from"),
          date: z.iso.date().describe('When it was read'),
          note: z.string().optional(),
        }),
      ),
      fallbacks: z.array(z.object({ kind: usageKind, usd_per_unit: z.number() })),
    }),
  },
  reviewPrices: {
    method: 'GET',
    path: '/api/prices/review',
    key: 'admin',
    summary: 'Find prices that match no usage, and usage of the last 30 days that has no price',
    input: nothing,
    reply: z.object({
      prices: z.array(reviewedPrice),
      unpriced: z.array(
        z.object({
          ...product,
          priced_by: pricedBy.extract(['self_hosted', 'fallback']),
          last_used: z.iso.date(),
        }),
      ),
    }),
  },
  getFeatureRates: {
    method: 'GET',
    path: '/api/feature-rates',
    key: 'account',
    summary: 'Read the percentage that each session feature adds',
    input: nothing,
    reply: percentages,
  },
  setFeatureRates: {
    method: 'PUT',
    path: '/api/feature-rates',
    key: 'admin',
    summary: 'Set the percentage that each session feature adds',
    input: z.object({ avatar: percentages.valueType, presentation: percentages.valueType }),
    reply: percentages,
  },
} as const satisfies Record<string, Route>;
