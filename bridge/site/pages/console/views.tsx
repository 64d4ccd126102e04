import type { VNode } from 'preact';
import { useEffect, useRef, useState } from 'preact/hooks';
import { Account } from './accounts/account.js';
import { Accounts } from './accounts/accounts.js';
import { readFilter } from './calls/address.js';
import { Call } from './calls/call.js';
import { Calls } from './calls/calls.js';
import { Personas } from './catalogue/personas.js';
import { Plugins } from './catalogue/plugins.js';
import { Overview } from './operations/overview.js';
import { Prices } from './prices/prices.js';

/** `id` names one of the view's items, or is empty. */
type Draw = (id: string, parameters: URLSearchParams) => VNode;

const VIEWS = [
  { name: 'overview', title: 'Overview', draw: () => <Overview /> },
  {
    name: 'calls',
    title: 'Calls',
    draw: (id, parameters) =>
      id ? (
        <Call key={id} id={id} filter={readFilter(parameters)} />
      ) : (
        <Calls filter={readFilter(parameters)} />
      ),
  },
  { name: 'accounts', title: 'Accounts', draw: (id) => (id ? <Account key={id} id={id} /> : <Accounts />) },
  { name: 'personas', title: 'Personas', draw: () => <Personas /> },
  { name: 'plugins', title: 'Plugins', draw: () => <Plugins /> },
  { name: 'prices', title: 'Prices', draw: () => <Prices /> },
] as const satisfies { name: string; title: string; draw: Draw }[];

function placeOf(fragment: string) {
  const parameters = new URLSearchParams(fragment.slice(1));
  const view = VIEWS.find(({ name }) => parameters.has(name)) ?? VIEWS[0];
  return { ...view, id: parameters.get(view.name) ?? '', parameters };
}

interface Props {
  outcome: string;
  onLeave: () => void;
  onSignOut: () => void;
}

/** The view that the address's fragment names: `#accounts`, or `#accounts=<id>` for one account. */
export function Views({ outcome, onLeave, onSignOut }: Props) {
  const [fragment, setFragment] = useState(location.hash);
  const main = useRef<HTMLElement>(null);
  const { name, title, draw, id, parameters } = placeOf(fragment);

  useEffect(() => {
    function follow({ oldURL }: HashChangeEvent) {
      setFragment(location.hash);
      onLeave();
      scrollTo(0, 0);
      const [before, now] = [placeOf(new URL(oldURL).hash), placeOf(location.hash)];
      // Only a filter or the page of a list has changed.
      if (before.name === now.name && before.id === now.id) return;
      // A link inside the view goes with it, and would leave the keyboard nowhere.
      if (!document.activeElement?.closest('.tabs')) main.current?.focus({ preventScroll: true });
    }
    addEventListener('hashchange', follow);
    return () => removeEventListener('hashchange', follow);
  }, []);

  useEffect(() => {
    document.title = `${title} · Ava console`;
  }, [title]);

  return (
    <>
      <nav class="tabs" aria-label="Console">
        {VIEWS.map((view) => (
          <a key={view.name} href={`#${view.name}`} aria-current={view.name === name ? 'page' : undefined}>
            {view.title}
          </a>
        ))}
        <button onClick={onSignOut}>Sign out</button>
      </nav>
      <main ref={main} tabIndex={-1}>
        <div role="status" class="outcome">
          {outcome && <p class="notice good">{outcome}</p>}
        </div>
        {draw(id, parameters)}
      </main>
    </>
  );
}
