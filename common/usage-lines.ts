import type { BackendApi, RouteReply } from '../protocol/backend.js';
import type { CallSummary } from '../protocol/calls.js';

export type BilledLine = RouteReply<'listUsage'>['lines'][number];

export async function readCallUsage(api: BackendApi, { id, account_id }: CallSummary): Promise<BilledLine[]> {
  const lines: BilledLine[] = [];
  let after: string | undefined;
  do {
    const page = await api.call('listUsage', { id: account_id, session_id: id, after });
    lines.push(...page.lines);
    after = page.next;
  } while (after !== undefined);
  return lines;
}

/** The ledger counts billionths of a dollar, so this hides only the noise of adding binary fractions. */
const add = (one: number, other: number) => Number((one + other).toFixed(9));

/** The sums of each kind, provider and model, dearest first. */
export function usageByModel(lines: BilledLine[]) {
  const sums = new Map<string, Pick<BilledLine, 'kind' | 'provider' | 'model' | 'quantity' | 'cost_usd'>>();
  for (const { kind, provider, model, quantity, cost_usd } of lines) {
    const key = JSON.stringify([kind, provider, model]);
    const sum = sums.get(key);
    sums.set(key, {
      kind,
      provider,
      model,
      quantity: add(sum?.quantity ?? 0, quantity),
      cost_usd: add(sum?.cost_usd ?? 0, cost_usd),
    });
  }
  return [...sums].map(([key, sum]) => ({ key, ...sum })).sort((a, b) => b.cost_usd - a.cost_usd);
}
