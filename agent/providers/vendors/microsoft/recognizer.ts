import sdk from 'microsoft-cognitiveservices-speech-sdk';
import transport from 'microsoft-cognitiveservices-speech-sdk/distrib/lib/src/common.browser/WebsocketMessageAdapter.js';
import wire from 'microsoft-cognitiveservices-speech-sdk/distrib/lib/src/common/Exports.js';
import { LISTENING_RATE } from '../../../../common/pcm.js';
import { readCloseReason } from '../../failure.js';
import { socketUrl } from '../../socket.js';
import { MAX_BACKLOG_MS, type AudioFeed, type StreamLifecycle } from '../../stt/stream.js';
import { ProviderError, type Endpoint, type Metered } from '../../types.js';

sdk.Recognizer.enableTelemetry(false);
// Node's own WebSocket, which the SDK prefers, hides the status of a refused handshake.
transport.WebsocketMessageAdapter.forceNpmWebSocket = true;

/** Silence after which Azure ends a phrase. Every turn waits for it. */
const SEGMENTATION_MS = 300;

const TICKS_PER_MS = 10_000;
const BYTES_PER_MS = (LISTENING_RATE * 2) / 1000;

/** How Azure closes for a refused parameter, a spent quota and a rate limit alike. Its reason says which. */
const REFUSED = 1007;

/** The SDK's `Forbidden` is a free resource whose quota is spent. */
const CANCELLATION_STATUSES = new Map([
  [sdk.CancellationErrorCode.BadRequestParameters, 400],
  [sdk.CancellationErrorCode.AuthenticationFailure, 401],
  [sdk.CancellationErrorCode.Forbidden, 402],
]);

/** Sending on a socket that Azure is closing gives a `RuntimeError`. The close, which has the reason, follows within this. */
const CLOSE_WAIT_MS = 250;

/** The hosts of Azure's own service, as opposed to a container or a proxy. */
const AZURE_HOST = /\.stt\.speech\.(microsoft\.com|azure\.(us|cn))$/;

/**
 * Runs the SDK on one connection. `locales` has none for Azure's default, and several to have one detected. None of
 * the SDK's own error texts is kept, since its URL holds the key.
 */
export function recognize(
  endpoint: Endpoint,
  locales: string[],
  lifecycle: StreamLifecycle,
  feed: AudioFeed,
  { onUsage }: Metered,
): void {
  const { name } = endpoint;
  const fail = (what: string) => lifecycle.fail(new ProviderError(`${name} ${what}`));
  const audio = sdk.AudioInputStream.createPushStream(
    sdk.AudioStreamFormat.getWaveFormatPCM(LISTENING_RATE, 16, 1),
  );
  const variant = locales.length > 1 ? 'multilingual' : undefined;
  let unsentBytes = 0;
  let wordsPending = false;

  function follow(event: wire.ConnectionEvent): void {
    if (lifecycle.ended.aborted) return;
    if (event instanceof wire.ConnectionErrorEvent) {
      const status = Number(/server response: (\d+)/.exec(event.message)?.[1]);
      // The SDK drops the body. Azure answers 400 to a bad language or deployment, and Ava names no deployment.
      const code = status === 400 ? 'invalid_language' : undefined;
      if (status) lifecycle.failWith(`answered HTTP ${status}`, { status, code });
      else fail('could not be reached');
    } else if (event instanceof wire.ConnectionClosedEvent) {
      const { statusCode, reason } = event;
      const report = { ...readCloseReason(reason), status: statusCode === REFUSED ? 400 : undefined };
      lifecycle.failWith(`closed the connection with code ${statusCode}`, report);
    } else if (event instanceof wire.ConnectionMessageSentEvent) {
      const { headers, body } = event.message as { headers: Record<string, string>; body?: ArrayBuffer };
      // Only the WAV header has a content type.
      if (headers.Path !== 'audio' || headers['Content-Type'] || !body) return;
      // The SDK sends some audio again when the service starts a new turn.
      unsentBytes = Math.max(0, unsentBytes - body.byteLength);
      const quantity = body.byteLength / BYTES_PER_MS / 1000;
      onUsage?.({ kind: 'stt_seconds', provider: name, model: 'speech', variant, quantity });
    }
  }

  const recognizer = singleConnection(configure(endpoint, locales), audio, lifecycle.ended, follow);
  recognizer.sessionStarted = () =>
    feed.open({
      send(samples) {
        unsentBytes += samples.byteLength;
        audio.write(samples.buffer as ArrayBuffer);
      },
      unsentMs: () => unsentBytes / BYTES_PER_MS,
    });
  recognizer.speechStartDetected = lifecycle.hearing;
  recognizer.recognizing = (_, { result }) => {
    lifecycle.hearing();
    const text = textOf(result);
    if (!text && !wordsPending) return;
    wordsPending = true;
    lifecycle.report(feed.place({ text, final: false, throughMs: endOf(result) }));
  };
  recognizer.recognized = (_, { result }) => {
    lifecycle.hearing();
    const text = textOf(result);
    // A phrase's times end with its last word, and the silence that ended it is accounted for too.
    const throughMs = endOf(result) + (text ? SEGMENTATION_MS : 0);
    wordsPending = false;
    lifecycle.report(feed.place({ text, final: true, throughMs }));
  };
  recognizer.canceled = (_, { errorCode }) => {
    const report = () =>
      lifecycle.failWith(`ended the recognition (${sdk.CancellationErrorCode[errorCode]})`, {
        status: CANCELLATION_STATUSES.get(errorCode),
      });
    if (errorCode === sdk.CancellationErrorCode.RuntimeError) setTimeout(report, CLOSE_WAIT_MS).unref();
    else report();
  };
  recognizer.startContinuousRecognitionAsync(undefined, () => fail('could not be started'));
}

/** Where a result's last word ends. */
const endOf = ({ offset, duration }: sdk.RecognitionResult) => (offset + duration) / TICKS_PER_MS;

/** Despite the SDK's types, a result without words has no text. */
const textOf = ({ text }: { text?: string }) => text?.trim() ?? '';

function configure({ baseUrl, key }: Endpoint, locales: string[]): sdk.SpeechConfig {
  const host = new URL(baseUrl);
  const config = sdk.SpeechConfig.fromHost(host, key);
  const { PropertyId } = sdk;
  // `fromHost` drops a path, which a proxy may need.
  config.setProperty(PropertyId.SpeechServiceConnection_Host, socketUrl(baseUrl, '').replace(/\/$/, ''));
  config.setProperty(PropertyId.Speech_SegmentationSilenceTimeoutMs, String(SEGMENTATION_MS));
  // By default all but the first 5 s go at twice real time, which would hold up a replay.
  config.setProperty('SPEECH-TransmitLengthBeforThrottleMs', String(MAX_BACKLOG_MS));
  if (locales[0]) config.speechRecognitionLanguage = locales[0];
  if (locales.length > 1) {
    config.setProperty(PropertyId.SpeechServiceConnection_AutoDetectSourceLanguages, locales.join());
    config.setProperty(PropertyId.SpeechServiceConnection_LanguageIdMode, 'Continuous');
  }
  // `fromHost` picks the v1 endpoint, the only one that containers have. Detection needs v2, the SDK's default for Azure.
  if (locales.length > 1 || AZURE_HOST.test(host.hostname))
    config.setProperty(PropertyId.SpeechServiceConnection_RecognitionEndpointVersion, '2');
  return config;
}

/**
 * A recognizer that connects once and closes when `ended` aborts. The SDK has no setting for either: it reconnects
 * after a close whatever its retry count, and waits for a handshake before it will hang up.
 */
function singleConnection(
  config: sdk.SpeechConfig,
  audio: sdk.AudioInputStream,
  ended: AbortSignal,
  onEvent: (event: wire.ConnectionEvent) => void,
): sdk.SpeechRecognizer {
  let isUsed = false;
  let connection: wire.IConnection | undefined;

  class Recognizer extends sdk.SpeechRecognizer {
    protected override createServiceRecognizer(
      ...parts: Parameters<sdk.SpeechRecognizer['createServiceRecognizer']>
    ) {
      const [authentication, factory, ...rest] = parts;
      const create: typeof factory.create = async (...request) => {
        const isFirst = !isUsed;
        isUsed = true;
        if (isFirst) connection = await factory.create(...request);
        if (!isFirst || !connection || ended.aborted) throw new Error('The stream has ended');
        connection.events.attach(onEvent);
        return connection;
      };
      return super.createServiceRecognizer(authentication, { create }, ...rest);
    }
  }

  const recognizer = new Recognizer(config, sdk.AudioConfig.fromStreamInput(audio));
  ended.addEventListener('abort', () => {
    connection?.dispose().catch(() => undefined);
    recognizer.close(undefined, () => undefined);
  });
  return recognizer;
}
