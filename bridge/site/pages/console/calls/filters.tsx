import { useLayoutEffect, useState } from 'preact/hooks';
import { Labelled } from '../../labelled.js';
import { callsHref, type CallFilter } from './address.js';
import { END_REASONS, type Directory } from './labels.js';

const MINUTE_MS = 60_000;

/** A moment as a `datetime-local` box holds it. */
function localMinute(moment = ''): string {
  const at = new Date(moment);
  if (Number.isNaN(at.getTime())) return '';
  return new Date(at.getTime() - at.getTimezoneOffset() * MINUTE_MS).toISOString().slice(0, 16);
}

/** The address holds UTC, so that a link means the same in every time zone. */
function utcMoment(local: string, plusMs: number): string {
  const at = Date.parse(local);
  return Number.isNaN(at) ? '' : new Date(at + plusMs).toISOString();
}

interface Props {
  filter: CallFilter;
  directory?: Directory;
  /** The filter that is in force was asked for again. */
  onRepeat: () => void;
}

/** A choice from a list applies at once, and what is typed applies with Enter or the button. */
export function Filters({ filter, directory, onRepeat }: Props) {
  const [draft, setDraft] = useState(filter);
  const href = callsHref(filter);
  useLayoutEffect(() => setDraft(filter), [href]);

  function apply(wanted: CallFilter) {
    const next = callsHref({ ...wanted, q: wanted.q?.trim(), user: wanted.user?.trim(), after: undefined });
    if (next === href) onRepeat();
    else location.hash = next;
  }

  function choice(label: string, name: keyof CallFilter, options: [string, string][], also?: CallFilter) {
    const value = draft[name] ?? '';
    // A link may name something that has been deleted.
    const unlisted: typeof options = value && !options.some(([id]) => id === value) ? [[value, value]] : [];
    return (
      <Labelled label={label}>
        {(id) => (
          <select
            id={id}
            value={value}
            onChange={(event) => apply({ ...draft, ...also, [name]: event.currentTarget.value })}
          >
            <option value="">Any</option>
            {[...unlisted, ...options].map(([key, shown]) => (
              <option key={key} value={key}>
                {shown}
              </option>
            ))}
          </select>
        )}
      </Labelled>
    );
  }

  const time = (label: string, name: 'from' | 'to', plusMs: number) => (
    <Labelled label={label}>
      {(id) => (
        <input
          id={id}
          type="datetime-local"
          max="9999-12-31T23:59"
          // Setting a value while it is being typed would reset the box's other parts.
          key={filter[name]}
          defaultValue={localMinute(filter[name])}
          onInput={(event) => setDraft({ ...draft, [name]: utcMoment(event.currentTarget.value, plusMs) })}
        />
      )}
    </Labelled>
  );

  const byName = (options: [string, string][]) => options.sort(([, a], [, b]) => a.localeCompare(b));
  const personas = [...(directory?.personas.values() ?? [])]
    .filter(({ account_id }) => !draft.account || account_id === draft.account)
    .map(({ id, name, account_id }): [string, string] => [
      id,
      draft.account ? name : `${name} (${directory?.accounts.get(account_id) ?? account_id})`,
    ]);

  return (
    <form
      role="search"
      class="call-filters"
      onSubmit={(event) => {
        event.preventDefault();
        apply(draft);
      }}
    >
      <div class="search">
        <input
          type="search"
          aria-label="Search calls"
          placeholder="Words, or a call’s id"
          maxLength={200}
          value={draft.q ?? ''}
          onInput={(event) => setDraft({ ...draft, q: event.currentTarget.value })}
        />
        <button class="primary">Search</button>
        {href !== callsHref({ after: filter.after }) && <a href={callsHref({})}>Clear</a>}
      </div>
      {choice('Account', 'account', byName([...(directory?.accounts ?? [])]), { persona: undefined })}
      {choice('Persona', 'persona', byName(personas))}
      <Labelled label="User id">
        {(id) => (
          <input
            id={id}
            autocomplete="off"
            maxLength={200}
            value={draft.user ?? ''}
            onInput={(event) => setDraft({ ...draft, user: event.currentTarget.value })}
          />
        )}
      </Labelled>
      {choice(
        'End reason',
        'reason',
        Object.entries(END_REASONS).map(([reason, [label]]) => [reason, label]),
      )}
      {time('From', 'from', 0)}
      {time('To', 'to', MINUTE_MS - 1)}
    </form>
  );
}
