import type { EventEmitter } from 'node:events';
import { createRequire } from 'node:module';

/** What rtc-node 0.13.35 does not export. */
interface Internals {
  './ffi_client.cjs': { FfiClient: { instance: EventEmitter } };
  './version.cjs': { SDK_VERSION: string };
  '@livekit/rtc-ffi-bindings': {
    FfiEvent: { fromBinary(bytes: Uint8Array): unknown };
    livekitInitialize(onEvent: (bytes: Uint8Array) => void, capturesLogs: boolean, sdkVersion: string): void;
  };
}

let isStopped = false;

/**
 * Stops rtc-node's native core from sending its log to JavaScript, where nothing reads it. It sends every line,
 * however trivial, as an event, and a call has more of those than of audio frames. `RUST_LOG` prints the log instead.
 * Call it before joining a room. It may be called again.
 */
export function stopNativeLogEvents(): void {
  if (isStopped) return;
  isStopped = true;
  process.env.RUST_LOG ??= 'off';
  const require: <Name extends keyof Internals>(name: Name) => Internals[Name] = createRequire(
    createRequire(import.meta.url).resolve('@livekit/rtc-node'),
  );
  const client = require('./ffi_client.cjs').FfiClient.instance;
  const bindings = require('@livekit/rtc-ffi-bindings');
  const onEvent = (bytes: Uint8Array) => client.emit('ffi_event', bindings.FfiEvent.fromBinary(bytes));
  bindings.livekitInitialize(onEvent, false, require('./version.cjs').SDK_VERSION);
}
