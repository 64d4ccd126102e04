import { createWriteStream } from 'node:fs';
import { rename, rm, stat } from 'node:fs/promises';
import { pipeline } from 'node:stream/promises';
import { readCallPage } from '../../common/call-pages.js';
import { lengthMs, playerTime } from '../../common/call-text.js';
import { readCallUsage } from '../../common/usage-lines.js';
import { backendRoutes, type BackendApi } from '../../protocol/backend.js';
import { callEndReason } from '../../protocol/calls.js';
import { describeCall, statusOf } from './call-report.js';
import { findAccount, findPersona } from './lookup.js';
import { dollars } from './money.js';
import { typedPath, type Action } from './run.js';
import { listing, minute } from './text.js';

type ListFlags = Partial<
  Record<'account' | 'persona' | 'user' | 'reason' | 'from' | 'to' | 'search', string>
> & {
  limit: string;
};

function checkFlags({ from, to, reason, limit }: ListFlags) {
  const { shape } = backendRoutes.listAllCalls.input;
  for (const [flag, moment] of Object.entries({ from, to })) {
    if (shape.from.safeParse(moment).success) continue;
    throw new Error(`--${flag} must be a day or a time, such as 2026-01-31 or 2026-01-31T09:30:00Z`);
  }
  if (!/^[1-9]\d*$/.test(limit)) throw new Error('--limit must be a whole number, 1 or more');
  const end_reason = shape.end_reason.safeParse(reason);
  if (!end_reason.success) throw new Error(`--reason must be one of ${callEndReason.options.join(', ')}`);
  return { from, to, end_reason: end_reason.data };
}

/** A deleted persona's calls are still listed, by its id. */
async function findPersonaId(backend: BackendApi, persona: string, account?: string): Promise<string> {
  try {
    return (await findPersona(backend, { persona, account })).id;
  } catch (error) {
    const page = await backend.call('listAllCalls', { persona_id: persona, limit: 1 }).catch(() => undefined);
    if (!page?.calls.length) throw error;
    return persona;
  }
}

/** The name of each account and persona, by its id. */
async function readNames(backend: BackendApi): Promise<Map<string, string>> {
  const { accounts } = await backend.call('listAccounts', {});
  const { personas } = await backend.call('listPersonas', {});
  return new Map([...accounts, ...personas].map(({ id, name }) => [id, name]));
}

const list: Action<ListFlags> = async ({ backend }, flags) => {
  const checked = checkFlags(flags);
  const account = flags.account === undefined ? undefined : (await findAccount(backend, flags.account)).id;
  const persona_id =
    flags.persona === undefined ? undefined : await findPersonaId(backend, flags.persona, account);
  const filter = { ...checked, persona_id, user_id: flags.user, q: flags.search };
  const { calls, next } = await readCallPage(backend, filter, { account, limit: Number(flags.limit) });

  const names = await readNames(backend);
  const name = (id = '') => names.get(id) ?? id;
  const lines = listing(
    ['ID', 'STARTED', 'LENGTH', 'STATUS', 'TURNS', 'ERRORS', 'COST', 'ACCOUNT', 'PERSONA', 'USER'],
    calls.map((call) => [
      call.id,
      minute(call.started_at),
      playerTime(lengthMs(call)),
      statusOf(call),
      String(call.turns),
      String(call.errors),
      dollars(call.cost_usd),
      name(call.account_id),
      name(call.persona_id),
      call.user_id ?? '',
    ]),
    Object.values(filter).some(Boolean) ? 'No calls match.' : 'No calls.',
  );
  if (next !== undefined) lines.push('', `The newest ${calls.length}. --limit looks further back.`);
  return { json: calls, lines };
};

const show: Action<{ id: string }> = async ({ backend }, { id }) => {
  const call = await backend.call('getCall', { id });
  const usage = await readCallUsage(backend, call);
  return { json: { ...call, usage }, lines: describeCall(call, usage, await readNames(backend)) };
};

/** A file is replaced only once the whole of its content has come. A pipe or a device is written in place. */
async function save(path: string, content: AsyncIterable<Uint8Array>): Promise<number> {
  const inPlace = (await stat(path).catch(() => undefined))?.isFile() === false;
  const written = inPlace ? path : `${path}.${process.pid}.part`;
  const file = createWriteStream(written, { mode: 0o600 });
  try {
    await pipeline(content, file);
    if (!inPlace) await rename(written, path);
    return file.bytesWritten;
  } catch (error) {
    if (!inPlace) await rm(written, { force: true });
    throw new Error(`The recording was not saved: ${(error as Error).message.replace(written, path)}`, {
      cause: error,
    });
  }
}

const recording: Action<{ id: string; output: string; json?: true }> = async (
  { backend },
  { id, output, json },
) => {
  if (output === '-' && (json ?? process.stdout.isTTY)) {
    throw new Error(
      '--output - writes audio to standard output. Pipe it to a program, and leave out --json.',
    );
  }
  const { body } = await backend.call('getRecording', { id });
  if (output === '-') return { document: body };
  const file = typedPath(output);
  const bytes = await save(file, body);
  return { json: { id, file, bytes }, lines: [`Saved ${bytes} bytes of Ogg Opus to ${file}.`] };
};

/** Null for a live call, which has no record if that has been deleted. */
async function endReasonOf(backend: BackendApi, id: string) {
  try {
    return (await backend.call('getCall', { id })).end_reason;
  } catch (error) {
    const { sessions } = await backend.call('listSessions', {});
    if (!sessions.some((session) => session.id === id)) throw error;
    return null;
  }
}

const end: Action<{ id: string }> = async ({ backend, confirm }, { id }) => {
  const reason = await endReasonOf(backend, id);
  if (reason && reason !== 'cut_off') return { json: { id }, lines: [`The call ${id} has already ended.`] };
  await confirm(`end the call ${id}`);
  await backend.call('endCall', { id });
  const outcome = reason
    ? 'is cut off. If its worker reports it again, it is ended'
    : 'ends within two seconds';
  return { json: { id }, lines: [`The call ${id} ${outcome}.`] };
};

const remove: Action<{ id: string }> = async ({ backend, confirm }, { id }) => {
  await backend.call('getCall', { id });
  await confirm(`delete the record and recording of the call ${id}`);
  await backend.call('deleteCall', { id });
  return { json: { id }, lines: [`Deleted the record of the call ${id}.`] };
};

export const actions = { list, show, recording, end, delete: remove };
