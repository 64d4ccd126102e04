import { useMemo, useRef, useState } from 'preact/hooks';
import { fold, offsetMs, playerTime, searchWords } from '../../../../../common/call-text.js';
import type { CallEvent, CallRecord } from '../../../../../protocol/calls.js';
import { count } from '../../format.js';
import { Pages } from '../parts/table.js';
import { Section } from '../parts/view.js';
import { EventBody } from './event.js';
import { Player, usePlayer } from './player.js';

/** Only one page is drawn, so a call of thousands of events is as quick as a short one. */
const PAGE_EVENTS = 100;
/** Fewer events are searched faster by eye. */
const SEARCHED_FROM = 10;

const END_OF_TURN_MS = 1500;
const SPOKEN_CHAR_MS = 70;

const SHOWN: Record<string, (event: CallEvent) => boolean> = {
  Everything: () => true,
  'Tool calls': ({ type }) => type === 'tool_call',
  Interruptions: (event) => event.type === 'turn' && event.ending === 'interrupted',
  Failures: (event) =>
    event.type === 'error' ||
    (event.type === 'turn' && event.ending === 'failed') ||
    (event.type === 'tool_call' && ['failed', 'unconfirmed'].includes(event.outcome)),
};

function textOf(event: CallEvent): string {
  if (event.type === 'error') return [event.provider, event.message].join(' ');
  if (event.type === 'tool_call') return [event.name, event.arguments, event.result].join(' ');
  return [event.speaker, event.user, event.type === 'turn' ? event.assistant : ''].join(' ');
}

/** A spoken turn is timed from when its words were over. Playing starts about as long before as they take to say. */
function audioMs(call: CallRecord, event: CallEvent): number {
  const isSpoken = event.type === 'utterance' || (event.type === 'turn' && event.origin === 'speech');
  const leadMs = isSpoken ? END_OF_TURN_MS + (event.user?.length ?? 0) * SPOKEN_CHAR_MS : 0;
  return Math.max(0, offsetMs(call, event) - leadMs);
}

export function Timeline({ call }: { call: CallRecord }) {
  const live = !call.ended_at;
  const [search, setSearch] = useState('');
  const [shown, setShown] = useState('Everything');
  // `Infinity` is the last page, however the call grows.
  const [wantedPage, setPage] = useState(live ? Infinity : 0);
  const [playing, setPlaying] = useState<number>();
  const player = usePlayer(call);
  const top = useRef<HTMLDivElement>(null);

  const found = useMemo(() => {
    const words = searchWords(search);
    return call.events.filter(
      (event) => SHOWN[shown]?.(event) && words.every((word) => fold(textOf(event)).includes(word)),
    );
  }, [call.events, search, shown]);
  const lastPage = Math.max(0, Math.ceil(found.length / PAGE_EVENTS) - 1);
  const page = Math.min(wantedPage, lastPage);

  function turnTo(next: number) {
    setPage(next === lastPage ? Infinity : next);
    top.current?.scrollIntoView({ block: 'nearest' });
  }

  function row(event: CallEvent) {
    const ms = audioMs(call, event);
    const time = playerTime(offsetMs(call, event));
    // A click that selects words or unfolds a result is not one to play from.
    const onClick = ({ target }: MouseEvent) =>
      !(target as Element).closest('button, details') && getSelection()?.isCollapsed && player.playFrom(ms);
    return (
      <li
        key={event.seq}
        aria-current={event.seq === playing || undefined}
        onClick={player.url ? onClick : undefined}
      >
        {player.url ? (
          <button class="when" aria-label={`Play from ${time}`} onClick={() => player.playFrom(ms)}>
            {time}
          </button>
        ) : (
          <span class="when">{time}</span>
        )}
        <EventBody event={event} live={live} />
      </li>
    );
  }

  return (
    <Section title={`Timeline (${count(call.events.length)})`}>
      <div ref={top} />
      {call.has_recording && (
        <Player
          player={player}
          onTime={(ms) => setPlaying(call.events.findLast((event) => audioMs(call, event) <= ms)?.seq)}
        />
      )}
      {call.events.length >= SEARCHED_FROM && (
        <div class="search">
          <input
            type="search"
            aria-label="Find in this call"
            placeholder="Find in this call"
            value={search}
            onInput={(event) => {
              setSearch(event.currentTarget.value);
              setPage(0);
            }}
          />
          <select
            aria-label="Events to show"
            value={shown}
            onChange={(event) => {
              setShown(event.currentTarget.value);
              setPage(0);
            }}
          >
            {Object.keys(SHOWN).map((name) => (
              <option key={name}>{name}</option>
            ))}
          </select>
        </div>
      )}
      {found.length > 0 ? (
        <ol class="timeline" aria-label="Events">
          {found.slice(page * PAGE_EVENTS, (page + 1) * PAGE_EVENTS).map(row)}
        </ol>
      ) : (
        <p class="empty">
          {call.events.length > 0
            ? 'No events match.'
            : live
              ? 'Nothing has happened yet.'
              : 'It has no events.'}
        </p>
      )}
      <Pages of="events" total={found.length} size={PAGE_EVENTS} page={page} onTurn={turnTo} withEnds />
    </Section>
  );
}
