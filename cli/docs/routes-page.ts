import { openApiDocument } from '../../bridge/backend/openapi.js';
import type { Shape } from '../../bridge/site/frame-schemas.js';
import { code, fieldTable, sentences, table } from './field-table.js';

type Content = { content: Partial<Record<string, { schema?: Shape }>> };

interface Operation {
  summary: string;
  tags: [key: string];
  parameters: { name: string; in: string; required: boolean; schema: Shape }[];
  requestBody?: Content;
  responses: { 200: Content };
}

interface Document {
  paths: Record<string, Record<string, Operation>>;
  components: Record<'securitySchemes' | 'responses', Record<string, { description: string }>>;
}

/** The routes that have no schema, with the key that each needs. All are read with `GET`. */
const PLAIN_ROUTES: [path: string, key: string, reply: string][] = [
  ['/', '', 'A WebSocket here speaks [the AvA protocol](client-guide.md). A browser is sent on to `/docs`'],
  ['/rtvi', 'From `POST /start`', 'A WebSocket that speaks [RTVI](rtvi-transports.md)'],
  [
    '/healthz',
    '',
    '200 if a call could be served now, else 503. The body shows `backend`, `livekit` and `worker`, and `secret: false` after [a change of `AVA_SECRET`](deployment.md#changing-the-secret)',
  ],
  ['/livez', '', '200 if the bridge and its backend are up'],
  ['/status', '', '`{version, uptime, active_sessions}`, with the uptime in seconds'],
  [
    '/sessions',
    'Account',
    "`{sessions}` of the token's account on any bridge, or all of them for the admin key",
  ],
  ['/metrics', 'Admin', "The cluster's [figures for Prometheus](monitoring.md#prometheus)"],
  ['/docs', '', 'These pages, and the playground'],
  ['/console', '', "The [operator's console](console.md), which asks for the admin key"],
  ['/meeting', '', 'A page for [meetings in a room](rooms.md)'],
  [
    '/client_guide',
    '',
    'The client guide with the reference of frames and configuration, as `text/markdown`',
  ],
  ['/asyncapi.json', '', 'The frames, as AsyncAPI 3'],
  ['/openapi.json', '', 'The routes below, as OpenAPI 3.1'],
];

const schemaOf = (part?: Content) => part?.content['application/json']?.schema ?? {};

function entry(title: string, { summary, parameters, requestBody, responses }: Operation): string[] {
  const inQuery = parameters.filter((parameter) => parameter.in === 'query');
  const query = {
    properties: Object.fromEntries(inQuery.map(({ name, schema }) => [name, schema])),
    required: inQuery.filter(({ required }) => required).map(({ name }) => name),
  };
  const body = schemaOf(requestBody);
  const fileType = Object.keys(responses[200].content).find((type) => type !== 'application/json');
  return [
    `### ${code(title)}`,
    sentences(
      summary,
      fileType && `The reply is ${code(fileType)}, and a \`Range\` header gets a part of it`,
    ),
    fieldTable(query, 'Query'),
    fieldTable(body, body.items ? 'Body, a list of' : 'Body'),
    fieldTable(schemaOf(responses[200]), schemaOf(responses[200]).items ? 'Reply, a list of' : 'Reply'),
  ];
}

export function routesPage(): string[] {
  const { paths, components } = openApiDocument() as Document;
  const operations = Object.entries(paths).flatMap(([path, methods]) =>
    Object.entries(methods).map(([method, operation]) => ({
      title: `${method.toUpperCase()} ${path}`,
      operation,
    })),
  );
  return [
    '# HTTP routes',
    'Bodies and replies are JSON unless a route says otherwise, and a key goes in `Authorization: Bearer <key>`. A field marked `?` may be absent. [The backend](backend.md) explains keys and storage.',
    '## Pages, sockets and health',
    table(
      ['GET', 'Key', 'Reply'],
      PLAIN_ROUTES.map(([path, key, reply]) => [code(path), key, sentences(reply)]),
    ),
    ...['account', 'admin', 'service'].flatMap((key) => [
      `## With the ${key} key`,
      sentences(components.securitySchemes[key]?.description),
      ...operations
        .filter(({ operation }) => operation.tags[0] === key)
        .flatMap(({ title, operation }) => entry(title, operation)),
    ]),
    '## Errors',
    'The body of an error is `{"error": "…"}`.',
    table(
      ['Status', 'Cause'],
      Object.entries(components.responses).map(([status, { description }]) => [
        status,
        sentences(description),
      ]),
    ),
  ];
}
