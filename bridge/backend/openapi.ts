import { z } from 'zod';
import { version } from '../../common/version.js';
import { backendRoutes, errorReply, uncheckedLine, type Key, type Route } from '../../protocol/backend.js';
import { usageLine } from '../../protocol/billing.js';
import { joinRoomRoute } from '../../protocol/rooms.js';
import { pushRoute, startError, startRoute } from '../../protocol/rtvi/start.js';

const KEYS: Record<Key, string> = {
  admin: 'AVA_ADMIN_KEY, which opens every route',
  account: "An account's token. A widget token opens only /start",
  service: 'AVA_SERVICE_KEY, held by bridges and workers',
};

const ERRORS = {
  400: 'The input is not valid',
  401: 'The key is missing, unknown, expired or revoked',
  403: 'The key is not of the kind that this route needs',
  404: "What the input names does not exist, or is another account's",
  409: 'The id was used before with other input, the catalogue is full, or AVA_SECRET has changed',
  410: 'The call has been deleted or erased, and takes no more audio',
  413: 'The body, the persona or the plugin is too large',
  '5XX': 'The backend, its database or the store of recordings failed',
};

const ADMISSION_ERRORS = {
  402: 'The wallet is empty',
  429: 'The account has as many sessions and rooms as it may',
  503: 'No worker can take the call',
};

function jsonSchema(schema: z.ZodType, io: 'input' | 'output'): z.core.JSONSchema.BaseSchema {
  const converted = z.toJSONSchema(schema, {
    io,
    override({ zodSchema, jsonSchema: shown }) {
      if (zodSchema === uncheckedLine) Object.assign(shown, jsonSchema(usageLine, io));
      // JSON Schema's patterns have no flags, so one that ignores case would refuse what the route takes.
      const { checks = [] } = zodSchema._zod.def;
      const patterns = checks.map((check) => (check._zod.def as { pattern?: RegExp }).pattern);
      if (patterns.some((pattern) => pattern?.ignoreCase)) delete shown.pattern;
    },
  });
  delete converted.$schema;
  return converted;
}

const json = (schema: unknown) => ({ 'application/json': { schema } });

function successes({ reply, replyType }: Route) {
  if (!replyType) return { 200: { description: 'Done', content: json(jsonSchema(reply, 'output')) } };
  const content = { [replyType]: {} };
  return {
    200: { description: 'The whole file', content },
    206: { description: 'The range that was asked for', content },
    416: { description: 'The range lies outside the file', content: json(jsonSchema(errorReply, 'output')) },
  };
}

function operation(name: string, route: Route) {
  const { properties = {}, required = [] } = jsonSchema(route.input, 'input');
  const inPath = (field: string) => route.path.split('/').includes(`:${field}`);
  const inBody = (field: string) => route.method !== 'GET' && route.method !== 'DELETE' && !inPath(field);
  const fields = Object.entries(properties);
  const body = fields.filter(([field]) => inBody(field));
  const bodySchema = route.bodyField
    ? properties[route.bodyField]
    : {
        type: 'object',
        properties: Object.fromEntries(body),
        required: required.filter(inBody),
      };
  return {
    operationId: name,
    summary: route.summary,
    tags: [route.key],
    security: [...new Set([route.key, 'admin'])].map((key) => ({ [key]: [] })),
    parameters: fields
      .filter(([field]) => !inBody(field))
      .map(([field, schema]) => ({
        name: field,
        in: inPath(field) ? 'path' : route.replyType && field === 'range' ? 'header' : 'query',
        required: required.includes(field),
        schema,
      })),
    requestBody: body.length > 0 ? { required: required.some(inBody), content: json(bodySchema) } : undefined,
    responses: {
      ...successes(route),
      ...Object.fromEntries(
        Object.keys(ERRORS).map((status) => [status, { $ref: `#/components/responses/${status}` }]),
      ),
    },
  };
}

/** A session is some account's, so the admin key does not open the routes that the bridge serves itself. */
function accountOperation(name: string, route: Route, ownErrors = {}, reply: z.ZodType = errorReply) {
  const common = operation(name, route);
  const content = json(jsonSchema(reply, 'output'));
  const errors = Object.entries<string>({ ...ERRORS, ...ownErrors }).map(
    ([status, description]) => [status, { description, content }] as const,
  );
  return {
    ...common,
    security: [{ account: [] }],
    responses: { ...common.responses, ...Object.fromEntries(errors) },
  };
}

const template = (path: string) => path.replace(/:(\w+)/g, '{$1}');

export function openApiDocument(): object {
  const paths: Record<string, Record<string, object>> = {
    [joinRoomRoute.path]: { post: accountOperation('joinRoom', joinRoomRoute, ADMISSION_ERRORS) },
    [startRoute.path]: { post: accountOperation('startRtvi', startRoute, ADMISSION_ERRORS, startError) },
    [template(pushRoute.path)]: { post: accountOperation('pushMessage', pushRoute) },
  };
  for (const [name, route] of Object.entries<Route>(backendRoutes)) {
    (paths[template(route.path)] ??= {})[route.method.toLowerCase()] = operation(name, route);
  }
  const content = json(jsonSchema(errorReply, 'output'));
  return {
    openapi: '3.1.0',
    info: { title: 'Ava backend', version },
    servers: [{ url: '/' }],
    paths,
    components: {
      securitySchemes: Object.fromEntries(
        Object.entries(KEYS).map(([key, description]) => [
          key,
          { type: 'http', scheme: 'bearer', description },
        ]),
      ),
      responses: Object.fromEntries(
        Object.entries(ERRORS).map(([status, description]) => [status, { description, content }]),
      ),
    },
  };
}
