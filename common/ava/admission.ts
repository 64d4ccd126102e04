import type { CallClient } from '../call-records.js';
import { describeFirstIssue } from '../validation.js';
import { DEFAULT_SOURCE, WIDGET_SOURCE } from '../../protocol/ava/client-sources.js';
import { credentials, sessionConfig, visitorConfig } from '../../protocol/ava/config.js';
import type { BackendApi, Grant } from '../../protocol/backend.js';
import { endUser, userId, type WidgetClaims } from '../../protocol/end-user.js';
import type { Session } from '../../protocol/link.js';
import { decodeConfig } from './decode.js';
import { CloseCode, SessionRefusal, type FrameRefusal } from './refusal.js';

const REFUSALS = {
  token: 'Authentication failed. Invalid or missing token.',
  persona: 'There is no such persona in this account.',
  tools_config:
    'tools_config cannot be opened: this server did not issue it to this account. Send a personaId, or get a new one.',
};

/** Authenticates an `initial_config` and builds its session, or throws a `SessionRefusal`. */
export async function admit(
  fields: Record<string, unknown>,
  backend: BackendApi,
): Promise<{ grant: Grant; session: Session; refusals: FrameRefusal[] }> {
  const parsed = credentials.safeParse(fields);
  if (!parsed.success) {
    throw new SessionRefusal(CloseCode.policy, `Authentication failed. ${describeFirstIssue(parsed.error)}`);
  }
  const { curr_user_token: token, personaId: persona_id, tools_config } = parsed.data;
  if (!token) throw new SessionRefusal(CloseCode.policy, REFUSALS.token);
  const user_id = userId.safeParse(fields.user_id).data;
  const verdict = await backend
    .call('admit', { token, persona_id, tools_config, user_id })
    .catch((cause: unknown) => {
      throw new SessionRefusal(CloseCode.tryLater, 'The token could not be checked. Try again shortly.', {
        cause,
      });
    });
  if ('refusal' in verdict) {
    const { refusal, account_id, token_id } = verdict;
    const client =
      account_id && token_id ? { account_id, token_id, client_source: sourceIn(fields) } : undefined;
    throw new SessionRefusal(CloseCode.policy, REFUSALS[refusal], { client });
  }

  const { grant } = verdict;
  const { data: user, error } = endUser.safeParse(grant.widget ? grant : fields);
  if (error)
    throw new SessionRefusal(CloseCode.policy, describeFirstIssue(error), {
      client: clientOfGrant(grant, fields),
    });
  const { config, refusals } = decodeConfig(grant.widget ? widgetFields(fields, grant) : fields);
  const session = {
    account_id: grant.account_id,
    token_id: grant.token_id,
    persona_id: grant.persona_id,
    tools_config: grant.widget ? undefined : tools_config,
    widget: grant.widget,
    permitted: { session_features: grant.session_features, any_language: grant.any_language },
    user,
    erasures: grant.erasures,
    config,
  };
  return { grant, session, refusals };
}

/** Whose call an admitted session is. */
export function clientOf({ account_id, token_id, persona_id, user, config }: Session): CallClient {
  const { user_id, metadata } = user;
  return {
    account_id,
    token_id,
    persona_id,
    user_id,
    metadata,
    client_source: config.client_source || DEFAULT_SOURCE,
  };
}

/** The same for a session that was not admitted, as far as its token and settings say. */
export function clientOfGrant(grant: Grant, fields: Record<string, unknown>): CallClient {
  const { account_id, token_id, persona_id, widget } = grant;
  const { user_id, metadata } = endUser.safeParse(widget ? grant : fields).data ?? {};
  return {
    account_id,
    token_id,
    persona_id,
    user_id,
    metadata,
    client_source: widget ? WIDGET_SOURCE : sourceIn(fields),
  };
}

function sourceIn({ client_source }: Record<string, unknown>): string {
  return sessionConfig.shape.client_source.safeParse(client_source).data || DEFAULT_SOURCE;
}

/** The settings that a widget token's holder may choose, with those that the token fixes. */
export function widgetFields(fields: Record<string, unknown>, claims: WidgetClaims): Record<string, unknown> {
  const open = Object.keys(visitorConfig.shape).map((name): [string, unknown] => [name, fields[name]]);
  // Without a user, the history would be the account holder's.
  const ephemeral_session = claims.user_id === undefined || fields.ephemeral_session;
  const { stt_provider, stt_engine, stt_model } = claims;
  // Keyterms would replace the model.
  const stt = { stt_provider, stt_engine, stt_model, ...(stt_model && { stt_keyterms: undefined }) };
  return { ...Object.fromEntries(open), ...stt, client_source: WIDGET_SOURCE, ephemeral_session };
}
