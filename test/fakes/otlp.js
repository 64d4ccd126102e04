import { createServer } from 'node:http';
import { buffer } from 'node:stream/consumers';
import { gunzipSync } from 'node:zlib';
import { listenOnLoopback } from './loopback.js';

const valueOf = ({ arrayValue, ...plain }) => arrayValue?.values.map(valueOf) ?? Object.values(plain)[0];
const fieldsOf = (attributes) =>
  Object.fromEntries(attributes.map(({ key, value }) => [key, valueOf(value)]));

/** Receives OTLP over HTTP. It answers with `status`, or never if that is unset. Only JSON is decoded into `spans`. */
export async function startOtlp() {
  const server = createServer(async (request, response) => {
    const { url, headers } = request;
    if (url !== '/v1/traces') return void response.writeHead(404).end();
    const sent = await buffer(request);
    const body = (headers['content-encoding'] === 'gzip' ? gunzipSync(sent) : sent).toString();
    otlp.exports.push({ headers, body });
    const isJson = headers['content-type'] === 'application/json';
    for (const { resource, scopeSpans } of isJson ? JSON.parse(body).resourceSpans : []) {
      for (const span of scopeSpans.flatMap(({ spans }) => spans)) {
        const [start, end] = [span.startTimeUnixNano, span.endTimeUnixNano].map((ns) => Number(ns) / 1e6);
        const fields = { attributes: fieldsOf(span.attributes), resource: fieldsOf(resource.attributes) };
        otlp.spans.push({ ...span, ...fields, start, end });
      }
    }
    if (otlp.status) response.writeHead(otlp.status).end(isJson ? '{}' : '');
  });
  const { host, close } = await listenOnLoopback(server);
  const otlp = {
    url: `http://${host}`,
    close,
    status: 200,
    exports: [],
    spans: [],
    /** All that was received, in any encoding. */
    text: () => otlp.exports.map(({ body }) => body).join(),
    named: (name) =>
      otlp.spans.filter((span) => span.name.startsWith(name)).sort((a, b) => a.start - b.start),
    childrenOf: ({ spanId }, name = '') => otlp.named(name).filter((span) => span.parentSpanId === spanId),
  };
  return otlp;
}
