/** What the list of calls is narrowed by. Each is a parameter of the address's fragment. */
const PARAMETERS = ['q', 'account', 'persona', 'user', 'reason', 'from', 'to', 'after'] as const;
export type CallFilter = Partial<Record<(typeof PARAMETERS)[number], string>>;

export function readFilter(parameters: URLSearchParams): CallFilter {
  return Object.fromEntries(
    PARAMETERS.flatMap((name) => {
      const value = parameters.get(name);
      return value ? [[name, value]] : [];
    }),
  );
}

function query(filter: CallFilter): string {
  return PARAMETERS.map((name) => (filter[name] ? `&${name}=${encodeURIComponent(filter[name])}` : '')).join(
    '',
  );
}

export const callsHref = (filter: CallFilter) => `#calls${query(filter)}`;

/** The filter goes along, so that the call's page leads back to the same list. */
export const callHref = (id: string, filter: CallFilter = {}) =>
  `#calls=${encodeURIComponent(id)}${query(filter)}`;
