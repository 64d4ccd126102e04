import {
  defaultResource,
  detectResources,
  envDetector,
  resourceFromAttributes,
} from '@opentelemetry/resources';
import { BasicTracerProvider, BatchSpanProcessor, type SpanExporter } from '@opentelemetry/sdk-trace-base';
import { abortable, withTimeout } from '../../../common/abort.js';
import type { Logger } from '../../../common/log.js';
import { version } from '../../../common/version.js';
import type { TracingSettings } from '../../settings.js';
import { traceCall } from './call-trace.js';
import type { Tracing } from './tracing.js';

/** How long a process that is ending waits for the collector. */
const FLUSH_MS = 2000;

const OTLP_EXPORTERS = {
  'http/protobuf': () => import('@opentelemetry/exporter-trace-otlp-proto'),
  'http/json': () => import('@opentelemetry/exporter-trace-otlp-http'),
  grpc: () => import('@opentelemetry/exporter-trace-otlp-grpc'),
};

/**
 * The SDK reads its endpoint, headers, sampler and limits from `process.env`, which in a worker process holds `.env` too.
 * The provider is never made the global one: LiveKit's framework would then export its own spans, which hold words.
 */
export async function startSdk(settings: TracingSettings, workerId: string, log: Logger): Promise<Tracing> {
  const protocol = settings.OTEL_EXPORTER_OTLP_TRACES_PROTOCOL ?? settings.OTEL_EXPORTER_OTLP_PROTOCOL;
  const exporter =
    settings.OTEL_TRACES_EXPORTER === 'console'
      ? logExporter(log)
      : new (await OTLP_EXPORTERS[protocol]()).OTLPTraceExporter();

  let isFailing = false;
  function onResult(error?: NodeJS.ErrnoException): void {
    // A failure at every address of a host has a code and no message.
    if (error && !isFailing) log.warn({ reason: error.message, code: error.code }, 'Cannot export traces');
    if (!error && isFailing) log.info('Traces are exported again');
    isFailing = error !== undefined;
  }
  const processor = new BatchSpanProcessor({
    export: (spans, done) =>
      exporter.export(spans, (result) => {
        onResult(result.error);
        done(result);
      }),
    shutdown: () => exporter.shutdown(),
  });

  const service = { 'service.name': 'ava', 'service.version': version, 'service.instance.id': workerId };
  const resource = defaultResource()
    .merge(resourceFromAttributes(service))
    .merge(detectResources({ detectors: [envDetector] }));
  const provider = new BasicTracerProvider({ resource, spanProcessors: [processor] });
  const tracer = provider.getTracer('ava', version);

  const unfinished = new Set<Promise<void>>();
  function waitAtExit(work: Promise<void>): void {
    unfinished.add(work);
    void work.finally(() => unfinished.delete(work));
  }
  const capturesContent = settings.OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT;

  return {
    observe: (call, listing) => traceCall(call, listing, { tracer, capturesContent, waitAtExit }),
    async stop() {
      await Promise.allSettled(unfinished);
      await withTimeout(FLUSH_MS, [], (signal) => abortable(signal, provider.shutdown())).catch(
        (error: unknown) => onResult(error as Error),
      );
    },
  };
}

/** The SDK's console exporter prints many lines a span, and standard output holds only JSON lines. */
function logExporter(log: Logger): SpanExporter {
  const toMs = ([seconds, nanoseconds]: [number, number]) => seconds * 1000 + nanoseconds / 1e6;
  return {
    export(spans, done) {
      for (const span of spans) {
        const { name, attributes, status } = span;
        const { traceId, spanId } = span.spanContext();
        const ids = { trace_id: traceId, span_id: spanId, parent_id: span.parentSpanContext?.spanId };
        const times = { start: toMs(span.startTime), duration_ms: toMs(span.duration) };
        log.info({ span: { name, ...ids, ...times, status, attributes } }, 'A span ended');
      }
      done({ code: 0 });
    },
    shutdown: () => Promise.resolve(),
  };
}
