import { APIError } from 'openai';
import { withDeadlines } from '../../request.js';
import { withoutTags } from '../../tts/markup.js';
import { httpFailure, wholeSamples } from '../../tts/voice.js';
import { ProviderError, type Endpoint, type Metered, type TextToSpeech } from '../../types.js';
import { openAiClient, preconnect } from './client.js';

/** A request takes at most 4,096 characters. Longer text is cut at a space if there is one. */
const REQUEST_TEXT = /.{1,4096}(?=\s|$)|.{1,4095}(?![\udc00-\udfff])|./gs;

/** What a proxy or a server that ignores `response_format` sends. Played as PCM, it is loud noise. */
const NOT_PCM = /^(text\/|application\/json|audio\/(mpeg|mp3|ogg|opus|aac|flac))/;

/** Streaming speech from any server that has OpenAI's `/audio/speech`, whose PCM is at `SPEAKING_RATE`. */
export function openAiSpeech(
  endpoint: Endpoint,
  options: { model: string; voice: string; instructions?: string },
): TextToSpeech {
  const { name } = endpoint;

  async function* speak(input: string, { onUsage }: Metered, signal: AbortSignal) {
    const quantity = Array.from(input).length;
    const client = openAiClient(endpoint, () =>
      onUsage?.({ kind: 'tts_characters', provider: name, model: options.model, quantity }),
    );
    const asked = { ...options, input, response_format: 'pcm' } as const;
    const { headers, body } = await client.audio.speech.create(asked, { signal });
    if (NOT_PCM.test(headers.get('content-type') ?? '')) throw new ProviderError(`${name} did not send PCM`);
    if (!body) throw new ProviderError(`${name} sent no audio`);
    yield* wholeSamples(name, body as AsyncIterable<Uint8Array>);
  }

  return {
    name,
    warm: () => preconnect(endpoint),
    async *synthesize(request, signal) {
      signal.throwIfAborted();
      try {
        for (const [input] of withoutTags(request.text).matchAll(REQUEST_TEXT)) {
          if (input.trim()) yield* withDeadlines(endpoint, signal, (signal) => speak(input, request, signal));
        }
      } catch (error) {
        if (!(error instanceof ProviderError) || error.isPermanent) throw error;
        const status: unknown = error.cause instanceof APIError && error.cause.status;
        throw typeof status === 'number' ? httpFailure(name, status, error.cause) : error;
      }
    },
  };
}
