import type { ComponentChildren } from 'preact';
import { useEffect, useState } from 'preact/hooks';
import { CUT_OFF_NOTICE, ERASED_NOTICE, lengthMs, whyEnded } from '../../../../../common/call-text.js';
import type { CallAnalysis, CallRecord } from '../../../../../protocol/calls.js';
import { count, counted, dayAndTime, duration, milliseconds, usd } from '../../format.js';
import { AccountLink } from '../accounts/link.js';
import { refusedWith } from '../failure.js';
import { EndWarning } from '../operations/live-sessions.js';
import { Dialog, DialogButton } from '../parts/dialog.js';
import { download } from '../parts/download.js';
import { LIVE_MS, SLOW_MS, usePolling } from '../parts/polling.js';
import { Badge, Section, Tiles, View } from '../parts/view.js';
import { callsHref, type CallFilter } from './address.js';
import { Cost } from './cost.js';
import { PROTOCOLS, readDirectory, Status } from './labels.js';
import { Timeline } from './timeline.js';

/** A call's last usage, its recording and its analysis come after its end. */
const SETTLING_MS = 60_000;

const NO_RECORD =
  'This call has no record. It may have been deleted, or have expired, or be older than call records.';

function Facts({ facts }: { facts: [string, ComponentChildren][] }) {
  return (
    <dl class="facts">
      {facts
        .filter(([, value]) => value !== undefined)
        .map(([name, value], at) => (
          <div key={at}>
            <dt>{name}</dt>
            <dd>{value}</dd>
          </div>
        ))}
    </dl>
  );
}

function Details({ call }: { call: CallRecord }) {
  const { account_id, persona_id, user_id, token_id, end_reason, metadata } = call;
  const directory = usePolling(readDirectory, SLOW_MS).value;
  const tokens = usePolling((api) => api.call('listTokens', { id: account_id }), SLOW_MS).value?.tokens;
  const others = (filter: CallFilter, name: string) => (
    <bdi>
      <a href={callsHref({ account: account_id, ...filter })}>{name}</a>
    </bdi>
  );
  return (
    <Section title="Details">
      <Facts
        facts={[
          [
            'Status',
            <>
              <Status call={call} />
              {end_reason && <p>{whyEnded(end_reason)}.</p>}
              {call.end_detail && <p class="quiet">{call.end_detail}</p>}
            </>,
          ],
          ['Account', <AccountLink id={account_id} name={directory?.accounts.get(account_id)} />],
          ['User', user_id && others({ user: user_id }, user_id)],
          [
            'Persona',
            persona_id &&
              others({ persona: persona_id }, directory?.personas.get(persona_id)?.name ?? persona_id),
          ],
          [
            'Token',
            <>
              <bdi>{tokens?.find(({ id }) => id === token_id)?.name}</bdi> <code>{token_id}</code>
            </>,
          ],
          ['Client', `${PROTOCOLS[call.protocol]} · ${call.client_source}`],
          ['Room', call.room],
          ['Started', dayAndTime(call.started_at)],
          ['Ended', call.ended_at ? dayAndTime(call.ended_at) : undefined],
          ['Metadata', metadata && <code>{JSON.stringify(metadata)}</code>],
        ]}
      />
    </Section>
  );
}

function Analysis({ analysis: { summary, success, fields = {}, error } }: { analysis: CallAnalysis }) {
  const verdict = success !== undefined && (
    <Badge tone={success ? 'good' : 'bad'}>{success ? 'Successful' : 'Not successful'}</Badge>
  );
  return (
    <Section title="Analysis" actions={verdict}>
      <div class="figures">
        {summary && (
          <p class="words" dir="auto">
            {summary}
          </p>
        )}
        {error && <p class="notice warn">{error}</p>}
        {Object.keys(fields).length > 0 && (
          <Facts
            facts={Object.entries(fields).map(([name, value]) => [
              name,
              typeof value === 'string' ? <bdi>{value}</bdi> : <code>{JSON.stringify(value)}</code>,
            ])}
          />
        )}
      </div>
    </Section>
  );
}

function Figures({ call }: { call: CallRecord }) {
  const waits = call.events
    .flatMap((event) => (event.type === 'turn' && event.origin !== 'server' ? (event.latency_ms ?? []) : []))
    .sort((a, b) => a - b);
  const tools = call.events.filter(({ type }) => type === 'tool_call').length;
  return (
    <Tiles
      tiles={[
        {
          name: 'Length',
          figure: duration(lengthMs(call)),
          note: call.ended_at ? 'From start to end' : 'So far',
        },
        { name: 'Turns', figure: count(call.turns), note: `With ${counted(tools, 'tool call')}` },
        {
          name: 'Median latency',
          figure: milliseconds(waits[Math.floor((waits.length - 1) / 2)] ?? null),
          note: waits.length > 0 ? `Longest ${milliseconds(waits.at(-1) ?? null)}` : 'No answer was timed',
        },
        {
          name: 'Errors',
          figure: count(call.errors),
          note: 'Of providers and the server',
          tone: call.errors > 0 ? 'bad' : 'plain',
        },
        { name: 'Cost', figure: usd(call.cost_usd), note: 'Charged to the account' },
      ]}
    />
  );
}

function Actions({ call, listHref }: { call: CallRecord; listHref: string }) {
  const { id } = call;
  const save = () =>
    download(`${id}.json`, new Blob([JSON.stringify(call, null, 2)], { type: 'application/json' }));
  return (
    <>
      <button onClick={save}>Download record</button>
      {!call.ended_at && (
        <DialogButton verb="End" about="call" look="danger">
          <Dialog
            title="End this call?"
            verb="End call"
            destructive
            onSubmit={(api) => api.call('endCall', { id }).then(() => `Ending the call ${id}.`)}
          >
            <EndWarning inRoom={call.transport === 'room'} />
          </Dialog>
        </DialogButton>
      )}
      <DialogButton verb="Delete" about="call" look="danger">
        <Dialog
          title="Delete this call’s record?"
          verb="Delete record"
          destructive
          onSubmit={async (api) => {
            await api.call('deleteCall', { id });
            location.replace(listHref);
            return `Deleted the record of ${id}.`;
          }}
        >
          <p>
            Its timeline, analysis and recording are deleted, which cannot be undone. Its usage lines and the
            persona’s history stay.
          </p>
        </Dialog>
      </DialogButton>
    </>
  );
}

export function Call({ id, filter }: { id: string; filter: CallFilter }) {
  const [everyMs, setEveryMs] = useState(LIVE_MS);
  const polled = usePolling(
    (api) =>
      api.call('getCall', { id }).catch((error: unknown) => {
        if (refusedWith(error, 404)) return null;
        throw error;
      }),
    everyMs,
  );
  const call = polled.value;
  useEffect(() => {
    if (call?.ended_at && Date.now() - Date.parse(call.ended_at) > SETTLING_MS) setEveryMs(SLOW_MS);
  }, [call]);

  return (
    <>
      <p class="trail">
        <a href={callsHref(filter)}>All calls</a> / <code>{id}</code>
      </p>
      <View
        title={call ? `Call of ${dayAndTime(call.started_at)}` : 'Call'}
        polled={polled}
        actions={call && <Actions call={call} listHref={callsHref(filter)} />}
      >
        {(call) =>
          call ? (
            <>
              {call.end_reason === 'cut_off' && <p class="notice bad">{CUT_OFF_NOTICE}</p>}
              {call.erased && <p class="notice warn">{ERASED_NOTICE}</p>}
              <Figures call={call} />
              <div class="call">
                <div class="figures">
                  <Details call={call} />
                  {call.analysis && <Analysis analysis={call.analysis} />}
                </div>
                <Timeline call={call} />
              </div>
              <Cost call={call} />
            </>
          ) : (
            <p class="empty">{NO_RECORD}</p>
          )
        }
      </View>
    </>
  );
}
