import { AudioFrame } from '@livekit/rtc-node';
import { z } from 'zod';
import { durationMs, LISTENING_RATE } from '../../../common/pcm.js';
import { StartError } from '../../../common/settings.js';
import { BACKGROUND_MODEL } from '../../../local-models/settings.js';
import { LOCAL_PROVIDER } from '../../../protocol/billing.js';
import { loadFramework } from '../../framework.js';
import { apiKey, httpUrl, type ProviderDescriptor } from '../descriptor.js';
import { withDeadlines } from '../request.js';
import { readTag } from '../stt/language-tag.js';
import { segmentedStream } from '../stt/segmented-stream.js';
import { streamLifecycle } from '../stt/stream.js';
import type { Endpoint, SpeechToText } from '../types.js';
import { chatStage } from './openai/chat.js';
import { openAiClient } from './openai/client.js';
import { embeddingStage } from './openai/embeddings.js';
import { openAiSpeech } from './openai/speech.js';

const accessSettings = z.object({
  LOCAL_API_KEY: apiKey.describe('The key that a worker sends to the local models. `npm start` sets it'),
  LOCAL_BASE_URL: httpUrl.describe("The local models' address, ending in `/v1`. `npm start` sets it"),
});

const llm = chatStage({ model: 'local', server: () => 'local', utilityModel: () => BACKGROUND_MODEL });

/** The local models' server, which has OpenAI's API. */
export const local: ProviderDescriptor = {
  name: LOCAL_PROVIDER,
  settings: accessSettings,
  defaultUrl() {
    throw new StartError('LOCAL_BASE_URL must be set, or a key for a hosted provider of each stage');
  },
  access: () => ({ isSelfHosted: true }),
  stt: { create: ({ endpoint }) => openAiTranscription(endpoint, 'local') },
  // The background model is the usual one under another name.
  llm: {
    ...llm,
    models: (...given) => llm.models(...given).filter(({ model }) => model !== BACKGROUND_MODEL),
  },
  tts: {
    create: ({ endpoint }) => openAiSpeech(endpoint, { model: 'local', voice: 'local' }),
    ownsVoice: () => false,
    mayPause: true,
  },
  // Ollama's name for the model that the server runs.
  embedding: embeddingStage('all-minilm'),
};

/** The API refuses anything shorter, and it could not hold a word. */
const MIN_SEGMENT_MS = 100;

const loadPlugin = () => loadFramework().then(() => import('@livekit/agents-plugin-openai'));

/** Transcribes each stretch of speech once it ends, on any server that has OpenAI's `/audio/transcriptions`. */
export function openAiTranscription(endpoint: Endpoint, model: string): SpeechToText {
  // A worker makes its default providers as it starts, so no call waits for this. A failed load fails the first segment.
  const loading = loadPlugin();
  loading.catch(() => undefined);
  return {
    name: endpoint.name,
    // Segments are sent without waiting for each other, so by then each has an answer or has failed.
    settleMs: endpoint.deadlines.firstMs,
    listen(request, signal) {
      const life = streamLifecycle(endpoint, request, signal);
      const language = readTag(request.language)?.language;

      async function transcribe(samples: Int16Array): Promise<string> {
        if (durationMs(samples, LISTENING_RATE) < MIN_SEGMENT_MS) return '';
        const { STT } = await loading;
        const quantity = samples.length / LISTENING_RATE;
        const client = openAiClient(endpoint, () =>
          request.onUsage?.({ kind: 'stt_seconds', provider: endpoint.name, model, quantity }),
        );
        const plugin = new STT({
          client,
          // The plugin insists on a key, though it uses the client's.
          apiKey: 'none',
          model,
          useRealtime: false,
          language: language ?? '',
          detectLanguage: !language,
        });
        const frame = new AudioFrame(samples, LISTENING_RATE, 1, samples.length);
        let text = '';
        for await (const answer of withDeadlines(endpoint, life.ended, async function* (signal) {
          const { alternatives } = await plugin.recognize(frame, signal);
          yield alternatives?.[0].text.trim() ?? '';
        })) {
          life.hearing();
          text = answer;
        }
        return text;
      }

      // There is no connection to wait for.
      queueMicrotask(life.opened);
      return segmentedStream(transcribe, life);
    },
  };
}
