import {
  backendRoutes,
  errorReply,
  type BackendApi,
  type Download,
  type Route,
  type RouteInput,
  type RouteName,
  type RouteReply,
} from '../protocol/backend.js';

/** A caller is waiting on most requests, and the backend answers from one or two indexed rows. */
const DEADLINE_MS = 5000;

/** The backend answered with an error status. Any other error means that it could not be reached. */
export class BackendRefusal extends Error {
  constructor(
    readonly status: number,
    message: string,
  ) {
    super(message);
  }
}

/** The HTTP client for the backend, whether built in or an operator's own. */
export class BackendClient implements BackendApi {
  constructor(
    readonly url: string,
    private readonly key: string,
  ) {}

  async call<Name extends RouteName>(name: Name, input: RouteInput<Name>): Promise<RouteReply<Name>> {
    const route: Route = backendRoutes[name];
    const fields = new Map(Object.entries<unknown>(input).filter(([, value]) => value !== undefined));
    const path = route.path.replace(/:(\w+)/g, (_, parameter: string) => {
      const value = encodeURIComponent(String(fields.get(parameter)));
      fields.delete(parameter);
      return value;
    });
    const url = new URL(this.url + path);
    const headers = new Headers({ authorization: `Bearer ${this.key}`, 'content-type': 'application/json' });
    if (route.replyType && fields.has('range')) {
      headers.set('range', String(fields.get('range')));
      fields.delete('range');
    }
    const hasBody = route.method !== 'GET' && route.method !== 'DELETE';
    if (!hasBody) for (const [field, value] of fields) url.searchParams.set(field, String(value));
    const body = route.bodyField ? fields.get(route.bodyField) : Object.fromEntries(fields);

    const deadline = new AbortController();
    const timeOut = () =>
      deadline.abort(new DOMException('The backend did not answer in time.', 'TimeoutError'));
    const timer = setTimeout(timeOut, DEADLINE_MS);
    try {
      const response = await fetch(url, {
        method: route.method,
        headers,
        body: hasBody ? JSON.stringify(body) : undefined,
        redirect: 'error',
        signal: deadline.signal,
      });
      if (!response.ok) throw await refusalOf(response);
      // A download's body is read after the deadline has been lifted.
      const reply = route.replyType ? downloadOf(response) : await response.json();
      return route.reply.parse(reply) as RouteReply<Name>;
    } finally {
      clearTimeout(timer);
    }
  }
}

async function refusalOf(response: Response): Promise<BackendRefusal> {
  const said = errorReply.safeParse(await response.json().catch(() => undefined)).data?.error;
  return new BackendRefusal(response.status, said ?? `The backend answered HTTP ${response.status}.`);
}

function downloadOf({ body, headers }: Response): Download {
  return {
    body: body ?? new Blob([]).stream(),
    bytes: headers.has('content-length') ? Number(headers.get('content-length')) : undefined,
    contentRange: headers.get('content-range') ?? undefined,
  };
}
