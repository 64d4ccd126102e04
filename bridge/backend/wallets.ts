import { z } from 'zod';
import { describeFirstIssue } from '../../common/validation.js';
import type { ParsedInput, RouteReply } from '../../protocol/backend.js';
import { plausibleLine, usageLine, type UsageLine } from '../../protocol/billing.js';
import { addToCalls } from '../calls/cost.js';
import type { CallHooks } from '../calls/hooks.js';
import { HttpError, notFound } from '../http.js';
import { lock, lockLedger, type Ledger } from './ledger-lock.js';
import { decimal, toNano, toUsd } from './money.js';
import { noteModelsUsed } from './price-review.js';
import { expiredAmong } from './usage-expiry.js';
import { addToSpend, usageRow } from './usage.js';
import type { Database, Tables } from './tables.js';
import { pricing, readTariff } from './tariff.js';

type Account = Tables['accounts'];

const OUT_OF_RANGE = 'more than a wallet can count exactly';

/** The ids of a line, which can be read even if the line is invalid. */
const labels = z
  .object({ id: z.string().nullable().catch(null), account_id: usageLine.shape.account_id.catch('') })
  .catch({ id: null, account_id: '' });

function describe(account: Account): RouteReply<'readWallet'> {
  return {
    balance_usd: toUsd(account.nano_usd),
    postpaid: account.postpaid === 1,
    exempt_sources: JSON.parse(account.exempt_sources) as string[],
  };
}

const update = (db: Database, id: string) => db.updateTable('accounts').where('id', '=', id).returningAll();

/**
 * Records a locked account's new usage lines. Returns the balance, each line's cost, and the lines that would
 * overflow.
 */
async function debit(db: Database, calls: CallHooks, account: Ledger, lines: UsageLine[]) {
  let { nano_usd, last_line } = account;
  const overflowing = new Set<UsageLine>();
  if (lines.length === 0) return { nano_usd, overflowing, counted: new Map<string, number>() };

  const ids = lines.map(({ id }) => id);
  const earlier = await db
    .selectFrom('usage_lines')
    .select(['id', 'nano_usd'])
    .where('account_id', '=', account.id)
    .where('id', 'in', ids)
    .execute();
  const counted = new Map(earlier.map((line) => [line.id, line.nano_usd]));
  if (ids.every((id) => counted.has(id))) return { nano_usd, overflowing, counted };

  const expired = await expiredAmong(db, account.id, lines);
  const costOf = pricing(await readTariff(db));
  const rows = [];
  for (const line of lines) {
    if (counted.has(line.id) || expired.has(line.id)) continue;
    const priced = costOf(line);
    const cost = priced.nano_usd;
    if (Number.isSafeInteger(cost) && Number.isSafeInteger(nano_usd - cost)) {
      counted.set(line.id, cost);
      nano_usd -= cost;
      rows.push(usageRow(line, ++last_line, priced));
    } else overflowing.add(line);
  }
  if (rows.length > 0) {
    await db.insertInto('usage_lines').values(rows).execute();
    await addToSpend(db, rows);
    await addToCalls(db, calls, account.id, rows);
    if (account.table === 'accounts') await noteModelsUsed(db, rows);
    await db.updateTable(account.table).set({ nano_usd, last_line }).where('id', '=', account.id).execute();
  }
  return { nano_usd, overflowing, counted };
}

export class Wallets {
  constructor(
    private readonly db: Database,
    private readonly calls: CallHooks,
  ) {}

  async read(id: string): Promise<RouteReply<'readWallet'>> {
    const account = this.db.selectFrom('accounts').selectAll().where('id', '=', id);
    return describe(await account.executeTakeFirstOrThrow(() => notFound('account')));
  }

  async setPolicy({ id, postpaid, exempt_sources }: ParsedInput<'setBillingPolicy'>) {
    const account = await update(this.db, id)
      .set({ postpaid: postpaid ? 1 : 0, exempt_sources: JSON.stringify(exempt_sources) })
      .executeTakeFirstOrThrow(() => notFound('account'));
    return describe(account);
  }

  topUp({ account_id, id, amount_usd }: ParsedInput<'topUp'>): Promise<RouteReply<'topUp'>> {
    const amount = toNano(decimal(amount_usd));
    if (amount === 0) throw new HttpError(400, 'amount_usd: less than a billionth of a dollar');
    return this.db.transaction().execute(async (db) => {
      const account = await lock(db, account_id);
      if (!account) throw notFound('account');
      const earlier = await db
        .selectFrom('topups')
        .select('nano_usd')
        .where('account_id', '=', account_id)
        .where('id', '=', id)
        .executeTakeFirst();
      if (earlier?.nano_usd === amount) return { balance_usd: toUsd(account.nano_usd) };
      if (earlier) throw new HttpError(409, 'A top-up with this id was made for another amount.');

      const nano_usd = account.nano_usd + amount;
      if (!Number.isSafeInteger(nano_usd)) throw new HttpError(400, `amount_usd: ${OUT_OF_RANGE}`);
      await db
        .insertInto('topups')
        .values({ account_id, id, nano_usd: amount, created_at: Date.now() })
        .execute();
      await update(db, account_id).set({ nano_usd }).execute();
      return { balance_usd: toUsd(nano_usd) };
    });
  }

  /** The batch belongs to the first account that has a ledger, looking first at the valid lines. */
  async record(given: unknown[], withCosts = false): Promise<RouteReply<'recordUsage'>> {
    const entries = given.map((line) => ({ ...labels.parse(line), parsed: plausibleLine.safeParse(line) }));
    const valid = entries.flatMap(({ parsed }) => parsed.data ?? []);
    const named = new Set([...valid, ...entries].map(({ account_id }) => account_id));

    const debited = await this.db.transaction().execute(async (db) => {
      for (const id of named) {
        const account = await lockLedger(db, id);
        const own = (line: UsageLine) => line.account_id === id;
        if (account) return { id, ...(await debit(db, this.calls, account, valid.filter(own))) };
      }
      return undefined;
    });

    function refusal({ success, data, error }: z.ZodSafeParseResult<UsageLine>): string | undefined {
      if (!success) return describeFirstIssue(error);
      if (!debited) return 'account_id: no such account';
      if (data.account_id !== debited.id) return "account_id: unknown, or not the batch's one account";
      return debited.overflowing.has(data) ? `quantity: costs ${OUT_OF_RANGE}` : undefined;
    }
    return {
      results: entries.map(({ id, parsed }) => {
        const reason = refusal(parsed);
        if (reason !== undefined) return { id, recorded: false, reason };
        const cost = withCosts ? debited?.counted.get(parsed.data?.id ?? '') : undefined;
        return { id, recorded: true, cost_usd: cost === undefined ? undefined : toUsd(cost) };
      }),
      balance_usd: debited ? toUsd(debited.nano_usd) : null,
    };
  }
}
