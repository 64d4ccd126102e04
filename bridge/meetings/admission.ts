import { admit, clientOf, clientOfGrant } from '../../common/ava/admission.js';
import { checkWallet, UNPAID_END } from '../../common/ava/wallet-check.js';
import { CloseCode, EntryRefusal, SessionRefusal } from '../../common/ava/refusal.js';
import type { CallEnd, CallEntry } from '../../common/call-records.js';
import type { BackendApi, Grant } from '../../protocol/backend.js';
import type { CallStart } from '../../protocol/calls.js';
import type { Session } from '../../protocol/link.js';
import { HttpError, unauthorized } from '../http.js';

/** The authenticated sender of a request. */
export interface Caller {
  token: string;
  grant: Grant;
  /** Told of the session that the request stands for, once its token and persona have been accepted. */
  onAdmitted?(session: Session): void;
}

class WalletRefusal extends HttpError {}

/** Authenticates an account's token or a widget token. */
export async function identifyAnyone(token: string, backend: BackendApi): Promise<Caller> {
  const verdict = await backend.call('admit', { token }).catch(() => {
    throw new HttpError(503, 'The token could not be checked. Try again shortly.');
  });
  if (!('grant' in verdict)) throw unauthorized();
  return { token, grant: verdict.grant };
}

export async function identify(token: string, backend: BackendApi): Promise<Caller> {
  const caller = await identifyAnyone(token, backend);
  if (caller.grant.widget) throw new HttpError(403, "This call needs an account's token.");
  return caller;
}

/** Runs the worker's admission checks up front, while the reason for a refusal can still be returned. */
export async function admitMeeting(
  caller: Omit<Caller, 'grant'>,
  config: Record<string, unknown>,
  backend: BackendApi,
): Promise<{ grant: Grant; session: Session }> {
  const { grant, session, refusals } = await admit(
    { ...config, curr_user_token: caller.token },
    backend,
  ).catch((error: unknown) => {
    if (!(error instanceof SessionRefusal)) throw error;
    throw new HttpError(error.closeCode === CloseCode.tryLater ? 503 : 400, error.message);
  });
  caller.onAdmitted?.(session);
  // A bad entry does not prevent the session, whose client is told of it.
  const badSetting = refusals.find((refusal) => !(refusal instanceof EntryRefusal));
  if (badSetting) throw new HttpError(400, badSetting.message);
  const { refusal } = await checkWallet(session, backend);
  // 402 would tell a visitor that money is the cause.
  if (refusal) throw new WalletRefusal(grant.widget ? 503 : 402, refusal.message);
  return { grant, session };
}

/** Runs a request to start a call. If it fails, the call gets a record that says why. */
export async function recordingRefusal<Reply>(
  record: CallEntry,
  {
    caller,
    config,
    ...connection
  }: { caller: Caller; config: Record<string, unknown> } & Pick<CallStart, 'protocol' | 'transport' | 'room'>,
  start: (caller: Caller) => Promise<Reply>,
): Promise<Reply> {
  record.identify(clientOfGrant(caller.grant, config), connection);
  try {
    return await start({
      ...caller,
      onAdmitted: (session) => record.identify(clientOf(session), connection),
    });
  } catch (error) {
    // A conflict concerns a call that goes on.
    if (!(error instanceof HttpError && error.status === 409)) record.end(endFor(error));
    throw error;
  }
}

function endFor(error: unknown): CallEnd {
  if (error instanceof WalletRefusal) return UNPAID_END;
  if (error instanceof HttpError) return { reason: 'refused', detail: error.message };
  return { reason: 'error', detail: 'The call could not be set up.' };
}
