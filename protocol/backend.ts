import { z } from 'zod';
import { accountRoutes } from './routes/accounts.js';
import { billingRoutes } from './routes/billing.js';
import { callRoutes } from './routes/calls.js';
import { meetingRoutes } from './routes/meetings.js';
import { operationRoutes } from './routes/operations.js';
import { personaRoutes } from './routes/personas.js';
import { pluginRoutes } from './routes/plugins.js';
import { recordingRoutes } from './routes/recordings.js';
import { reportRoutes } from './routes/reports.js';
import { secretRoutes } from './routes/secret.js';
import { serviceRoutes } from './routes/service.js';
import { webhookRoutes } from './routes/webhooks.js';

export type { Download, Key, Route } from './routes/route.js';
export { uncheckedLine, type Grant } from './routes/service.js';

export const backendRoutes = {
  ...accountRoutes,
  ...personaRoutes,
  ...pluginRoutes,
  ...secretRoutes,
  ...meetingRoutes,
  ...callRoutes,
  ...recordingRoutes,
  ...webhookRoutes,
  ...billingRoutes,
  ...operationRoutes,
  ...serviceRoutes,
  ...reportRoutes,
};

export type RouteName = keyof typeof backendRoutes;
export type RouteInput<Name extends RouteName> = z.input<(typeof backendRoutes)[Name]['input']>;
export type ParsedInput<Name extends RouteName> = z.output<(typeof backendRoutes)[Name]['input']>;
export type RouteReply<Name extends RouteName> = z.output<(typeof backendRoutes)[Name]['reply']>;

/** A backend as its users see it, over HTTP or in the same process. */
export interface BackendApi {
  call<Name extends RouteName>(name: Name, input: RouteInput<Name>): Promise<RouteReply<Name>>;
}

export const errorReply = z.object({ error: z.string() });
