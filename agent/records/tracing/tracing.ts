import type { Logger } from '../../../common/log.js';
import type { ReportedSession } from '../../../protocol/routes/reports.js';
import type { TracingSettings } from '../../settings.js';
import type { CallObserver } from '../call-observer.js';
import type { ObservedCall } from '../observers.js';

/** A process's export of OpenTelemetry traces. */
export interface Tracing {
  /** Undefined for a call that the sampler leaves out. */
  observe(call: ObservedCall, listing?: ReportedSession): CallObserver | undefined;
  /** After the last call: sends the spans that are waiting. It gives up soon, and never rejects. */
  stop(): Promise<void>;
}

/** Undefined unless the settings ask for traces. Only then is the SDK loaded. */
export async function loadTracing(
  settings: TracingSettings,
  workerId: string,
  log: Logger,
): Promise<Tracing | undefined> {
  const endpoint = settings.OTEL_EXPORTER_OTLP_TRACES_ENDPOINT ?? settings.OTEL_EXPORTER_OTLP_ENDPOINT;
  const exporter = settings.OTEL_TRACES_EXPORTER ?? (endpoint ? 'otlp' : 'none');
  if (settings.OTEL_SDK_DISABLED || exporter === 'none') return undefined;
  return (await import('./sdk.js')).startSdk(settings, workerId, log);
}
