import { setTimeout as sleep } from 'node:timers/promises';
import { blockedFrame, isEnforced, blockedChatLine } from '../billing.js';
import type { CallEnd } from '../call-records.js';
import { phrasesIn, type Phrases } from '../language/phrases.js';
import { DEFAULT_SOURCE } from '../../protocol/ava/client-sources.js';
import type { ServerFrame } from '../../protocol/ava/server-frames.js';
import type { BackendApi } from '../../protocol/backend.js';
import type { BillingPolicy } from '../../protocol/billing.js';
import type { Session } from '../../protocol/link.js';

export interface Unpaid {
  /** For an AvA client. */
  frames: ServerFrame[];
  /** For a client of any other protocol. */
  message: string;
}

const WALLET_EMPTY = "insufficient_credits: the account's wallet is empty.";
/** How such a call's record ends. A visitor is told less, but the account may know the cause. */
export const UNPAID_END: CallEnd = { reason: 'billing', detail: WALLET_EMPTY };

/** A caller waits no longer than this for each answer of the backend. The call itself reads the wallet again. */
const BACKEND_TIMEOUT_MS = 1500;

function withinTimeout<Reply>(reply: Promise<Reply>): Promise<Reply | undefined> {
  return Promise.race([reply.catch(() => undefined), sleep(BACKEND_TIMEOUT_MS, undefined, { ref: false })]);
}

/** The caller has said nothing yet, so the settings alone choose the language. */
async function phrasesFor(session: Session, backend: BackendApi): Promise<Phrases> {
  const { persona_id: id, account_id, tools_config, config } = session;
  const [persona, { declaredLanguages }] = await Promise.all([
    id ? withinTimeout(backend.call('loadPersona', { id, account_id, tools_config })) : undefined,
    // The detector's tables are large, and a bridge needs them for nothing else.
    import('../language/declared.js'),
  ]);
  return phrasesIn(declaredLanguages(config, persona), persona?.phrases);
}

/**
 * Checks the wallet at connect, and returns a refusal or the billing policy. Only a wallet that is known
 * to be empty is refused, so that a backend outage does not turn away someone who has paid.
 */
export async function checkWallet(
  session: Session,
  backend: BackendApi,
): Promise<{ refusal?: Unpaid; policy?: BillingPolicy }> {
  const wallet = await withinTimeout(backend.call('readWallet', { id: session.account_id }));
  const source = session.config.client_source || DEFAULT_SOURCE;
  if (!wallet || wallet.balance_usd > 0 || !isEnforced(wallet, source)) return { policy: wallet };

  const phrases = await phrasesFor(session, backend);
  const blocked = blockedFrame('insufficient_credits', wallet.balance_usd, session.widget, phrases);
  const hasCreditsTag = session.config.user_details?.availableActionTags?.open_credits !== undefined;
  const line = blockedChatLine(
    'insufficient_credits',
    { source, widget: session.widget, hasCreditsTag, response: 1 },
    phrases,
  );
  const message = session.widget ? blocked.message : WALLET_EMPTY;
  return { refusal: { frames: line ? [blocked, line] : [blocked], message } };
}
