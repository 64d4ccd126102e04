import type { ComponentChildren } from 'preact';
import type { CallEvent } from '../../../../../protocol/calls.js';
import { milliseconds } from '../../format.js';
import { Stages } from '../../stages.js';
import { Badge, type Tone } from '../parts/view.js';

type EventOf<Type> = Extract<CallEvent, { type: Type }>;

/** A longer argument or result is folded. */
const UNFOLDED_CHARS = 300;

const OUTCOMES: Record<EventOf<'tool_call'>['outcome'], [string, Tone]> = {
  running: ['Running', 'plain'],
  confirmed: ['Confirmed', 'good'],
  unconfirmed: ['Unconfirmed', 'warn'],
  failed: ['Failed', 'bad'],
};

function Said({ who, words, children }: { who: string; words?: string; children?: ComponentChildren }) {
  return (
    <div>
      <p class="who">
        <bdi>{who}</bdi> {children}
      </p>
      {words ? (
        <p class="words" dir="auto">
          {words}
        </p>
      ) : (
        <p class="quiet">{words === undefined ? 'No words kept' : 'Nothing reached the caller'}</p>
      )}
    </div>
  );
}

function Turn({ turn, live }: { turn: EventOf<'turn'>; live: boolean }) {
  const { origin, speaker = 'Caller', user, assistant, ending, excluded, latency_ms, timing } = turn;
  const isAnswering = live && !ending;
  const marks = (
    <>
      {ending === 'interrupted' && <Badge tone="warn">Interrupted</Badge>}
      {ending === 'failed' && <Badge tone="bad">Failed</Badge>}
      {!ending && <Badge tone={live ? 'good' : 'warn'}>{live ? 'Answering' : 'Unfinished'}</Badge>}
    </>
  );
  return (
    <div class="turn">
      <div class="exchange">
        {origin !== 'server' && (
          <Said who={speaker} words={user || undefined}>
            {origin === 'text' && <span class="quiet">typed</span>}{' '}
            {excluded && <Badge tone="plain">Excluded</Badge>}
          </Said>
        )}
        <div class="answer">
          {isAnswering && !assistant ? (
            <p class="who">Ava {marks}</p>
          ) : (
            <Said who="Ava" words={assistant ?? (user ? '' : undefined)}>
              {marks}
            </Said>
          )}
        </div>
      </div>
      {(timing ?? latency_ms !== undefined) && (
        <div class="latency">
          {latency_ms !== undefined && (
            <p class="quiet">
              <strong>{milliseconds(latency_ms)}</strong> to answer{timing?.ahead && ', begun ahead'}
            </p>
          )}
          {timing && <Stages timing={timing} />}
        </div>
      )}
    </div>
  );
}

function Payload({ name, text }: { name: string; text?: string }) {
  if (text === undefined) return null;
  return text.length > UNFOLDED_CHARS ? (
    <details class="payload">
      <summary>
        {name}: <code>{text.slice(0, UNFOLDED_CHARS / 3)}…</code>
      </summary>
      <pre>{text}</pre>
    </details>
  ) : (
    <p class="payload">
      {name}: <code>{text}</code>
    </p>
  );
}

function ToolCall({ call, live }: { call: EventOf<'tool_call'>; live: boolean }) {
  const [outcome, tone] =
    call.outcome === 'running' && !live ? (['No outcome', 'warn'] as const) : OUTCOMES[call.outcome];
  return (
    <div class="tool">
      <p class="who">
        Tool <code>{call.name}</code> <Badge tone={tone}>{outcome}</Badge>{' '}
        <span class="quiet">
          on the {call.executor}
          {call.duration_ms !== undefined && `, ${milliseconds(call.duration_ms)}`}
        </span>
      </p>
      <Payload name="Arguments" text={call.arguments} />
      <Payload name="Result" text={call.result} />
    </div>
  );
}

/** What one event of a timeline holds. `live` is whether its call goes on. */
export function EventBody({ event, live }: { event: CallEvent; live: boolean }) {
  switch (event.type) {
    case 'turn':
      return <Turn turn={event} live={live} />;
    case 'utterance':
      return <Said who={event.speaker ?? 'Caller'} words={event.user || undefined} />;
    case 'tool_call':
      return <ToolCall call={event} live={live} />;
    case 'error':
      return (
        <div class="notice bad">
          <p class="who">
            {['Error', event.stage?.toUpperCase(), event.provider].filter(Boolean).join(' · ')}
          </p>
          <p class="words">{event.message}</p>
        </div>
      );
  }
}
