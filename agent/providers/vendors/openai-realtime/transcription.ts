import { AudioFrame, AudioResampler, AudioResamplerQuality } from '@livekit/rtc-node';
import { z } from 'zod';
import { durationMs, joinSamples, LISTENING_RATE, toBytes } from '../../../../common/pcm.js';
import { MAX_QUANTITY } from '../../../../protocol/billing.js';
import { readError } from '../../failure.js';
import { readTag } from '../../stt/language-tag.js';
import { AudioFeed, PHRASE_PAUSE_MS, streamLifecycle, sttSocket } from '../../stt/stream.js';
import type { Endpoint, ListenRequest, SpeechToText, SttStream } from '../../types.js';

/** The only rate at which the API takes PCM. */
const RATE = 24_000;

/** Two bytes a sample, in base64. */
const WIRE_BYTES_PER_MS = (RATE * 2 * (4 / 3)) / 1000;

/** Silence after which OpenAI ends an utterance. Each is transcribed alone, so shorter ones come out worse. */
const SILENCE_MS = 300;

/** The API refuses to commit under 100 ms. */
const MIN_COMMIT_MS = 100;

/** Words come at most 0.5 s apart during speech, so after this long without one it has ended. */
const WORD_GAP_MS = 800;

/** These models transcribe all audio as it arrives. They cannot find the end of speech, so Ava's voice detector tells them. */
const STREAMING = /gpt-(realtime-whisper|live-transcribe)/;

/** These models take a list of languages in place of one. */
const WITH_LANGUAGE_LIST = /gpt-(live-)?transcribe/;

/** The regions that the list takes. It takes them only for Chinese. */
const CHINESE_REGIONS = ['CN', 'HK', 'TW'];

const CLOSE_STATUSES: Partial<Record<number, number>> = { 3000: 401, 3003: 403, 4000: 400, 4004: 404 };

const anyEvent = z.looseObject({ type: z.string() });
const aboutItem = z.object({ item_id: z.string() });
const started = aboutItem.extend({ audio_start_ms: z.number().optional() });
const stopped = aboutItem.extend({ audio_end_ms: z.number() });
const delta = aboutItem.extend({ delta: z.string().default('') });
const completed = aboutItem.extend({
  transcript: z.string(),
  // Models that are billed in tokens give no seconds.
  usage: z
    .object({ seconds: z.number().max(MAX_QUANTITY.stt_seconds) })
    .optional()
    .catch(undefined),
});

interface Item {
  /** Its audio, on OpenAI's clock. */
  fromMs?: number;
  throughMs?: number;
  text: string;
  isComplete?: boolean;
}

const lengthOf = ({ fromMs = 0, throughMs = fromMs }: Item) => throughMs - fromMs;

/** A transcription session of OpenAI's realtime API. */
export function realtimeStt(endpoint: Endpoint, model: string): SpeechToText {
  return {
    name: endpoint.name,
    // A model that does not stream only begins to transcribe once the speech has ended.
    settleMs: endpoint.deadlines.gapMs,
    finalizesAfterMs: STREAMING.test(model) ? PHRASE_PAUSE_MS : undefined,
    listen: (request, signal) => openSession(endpoint, model, request, signal),
  };
}

function languageHint(model: string, wanted?: string): object {
  const { language, region = '' } = readTag(wanted) ?? {};
  if (!language || !WITH_LANGUAGE_LIST.test(model)) return { language };
  const hasRegion = language === 'zh' && CHINESE_REGIONS.includes(region);
  return { languages: [hasRegion ? `zh-${region.toLowerCase()}` : language] };
}

function sessionUpdate(model: string, language?: string): object {
  const input = {
    format: { type: 'audio/pcm', rate: RATE },
    transcription: { model, ...languageHint(model, language) },
    turn_detection: STREAMING.test(model) ? null : { type: 'server_vad', silence_duration_ms: SILENCE_MS },
  };
  return { type: 'session.update', session: { type: 'transcription', audio: { input } } };
}

function openSession(
  endpoint: Endpoint,
  model: string,
  request: ListenRequest,
  signal: AbortSignal,
): SttStream {
  const { name, key } = endpoint;
  const life = streamLifecycle(endpoint, request, signal);
  const feed = new AudioFeed(endpoint, life);
  const isStreaming = STREAMING.test(model);
  /** In the order spoken, though OpenAI may complete a later one first. */
  const items = new Map<string, Item>();
  /** Where the audio ended for each commit of ours that is yet to be confirmed. */
  const commits: number[] = [];
  let resampler: AudioResampler | undefined;
  let sentMs = 0;
  let committedMs = 0;
  let confirmedMs = 0;
  let interim = '';
  let lastEventMs = 0;
  let hasVoice = false;
  let isCommitPending = false;
  life.ended.addEventListener('abort', () => resampler?.close());

  /** A streaming model's audio is counted as it is sent, and another's as it is committed. */
  function count(ms: number): void {
    if (ms > 0) request.onUsage?.({ kind: 'stt_seconds', provider: name, model, quantity: ms / 1000 });
  }

  function send(samples: Int16Array): void {
    if (life.ended.aborted) return;
    // "Low" is still 16-bit precision, and holds back the least audio.
    resampler ??= new AudioResampler(LISTENING_RATE, RATE, 1, AudioResamplerQuality.LOW);
    const frames = resampler.push(new AudioFrame(samples, LISTENING_RATE, 1, samples.length));
    const resampled = joinSamples(frames.map(({ data }) => data));
    const audio = toBytes(resampled).toString('base64');
    if (!audio || !socket.send({ type: 'input_audio_buffer.append', audio })) return;
    const ms = durationMs(resampled, RATE);
    sentMs += ms;
    if (!isStreaming) return;
    count(ms);
    // Words that the voice detector missed get no `voiceStopped`.
    const hasWords = [...items.values()].some(({ text, throughMs }) => text && throughMs === undefined);
    if (!hasVoice && hasWords && commits.length === 0 && sentMs - lastEventMs >= WORD_GAP_MS) commit();
  }

  function commitIfPending(): void {
    if (!isCommitPending || !feed.isOpen) return;
    isCommitPending = false;
    commit();
  }

  function commit(): void {
    if (sentMs - committedMs <= MIN_COMMIT_MS) return;
    committedMs = sentMs;
    commits.push(sentMs);
    socket.send({ type: 'input_audio_buffer.commit' });
  }

  function itemOf(event: object): Item {
    const { item_id: id } = aboutItem.parse(event);
    const item = items.get(id) ?? { text: '' };
    items.set(id, item);
    return item;
  }

  /** Throws if the event is malformed. */
  function record(event: { type: string }): void {
    const type = event.type.replace(
      /^(input_audio_buffer|conversation\.item\.input_audio_transcription)\./,
      '',
    );
    if (type === 'speech_started') itemOf(event).fromMs = started.parse(event).audio_start_ms;
    if (type === 'speech_stopped') itemOf(event).throughMs = stopped.parse(event).audio_end_ms;
    if (type === 'delta') itemOf(event).text += delta.parse(event).delta;
    if (type === 'failed') itemOf(event).isComplete = true;
    if (type === 'committed') {
      const item = itemOf(event);
      item.fromMs ??= confirmedMs;
      item.throughMs ??= commits.shift();
      confirmedMs = item.throughMs ?? confirmedMs;
      if (!isStreaming) count(lengthOf(item));
    }
    if (type === 'completed') {
      const { transcript, usage } = completed.parse(event);
      const item = Object.assign(itemOf(event), { text: transcript, isComplete: true });
      // OpenAI rounds each item up.
      if (usage) count(usage.seconds * 1000 - lengthOf(item));
    }
  }

  function reportDue(): void {
    for (const [id, { text: written, isComplete, throughMs }] of items) {
      const text = written.trim();
      if (isComplete) life.report(feed.place({ text, final: true, throughMs }));
      else if (text !== interim) life.report({ text, final: false });
      interim = isComplete ? '' : text;
      if (!isComplete) return;
      items.delete(id);
    }
  }

  const socket = sttSocket(endpoint, life, {
    path: '/realtime',
    query: { intent: 'transcription' },
    headers: key ? { Authorization: `Bearer ${key}` } : {},
    parse: (json) => anyEvent.parse(json),
    explainClose: (report, code) => ({ ...report, status: CLOSE_STATUSES[code] }),
  });
  socket.on('open', () => socket.send(sessionUpdate(model, request.language)));
  socket.on('message', (event) => {
    const report = event.error ? readError(event) : undefined;
    // Unintelligible audio would fail again on a replay. Any other error fails the stream, since a replay may succeed.
    if (report && report.code !== 'audio_unintelligible') {
      const isRefusedSetUp = !feed.isOpen && report.type === 'invalid_request_error';
      life.failWith('reported an error', { ...report, status: isRefusedSetUp ? 400 : undefined });
      return;
    }
    if (event.type === 'session.updated') {
      feed.open({ send, unsentMs: () => socket.unsentBytes / WIRE_BYTES_PER_MS });
      commitIfPending();
    }
    if ('item_id' in event) {
      lastEventMs = sentMs;
      life.hearing();
    }
    record(event);
    reportDue();
  });

  return {
    write: (samples) => feed.write(samples),
    voiceStarted() {
      hasVoice = true;
      // A commit that is still waiting for the handshake would now fall in the middle of this speech.
      isCommitPending = false;
    },
    voiceStopped() {
      hasVoice = false;
      isCommitPending = isStreaming;
      commitIfPending();
    },
  };
}
