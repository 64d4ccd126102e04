import { Channel } from '../../common/channel.js';
import { withoutClock } from './chat-context.js';
import {
  withSynthesis,
  type ChatEvent,
  type ChatRequest,
  type Providers,
  type SpeechRequest,
} from '../providers/types.js';
import { SentenceTokenizer, type Clause } from '../output/sentence-tokenizer.js';

/** A preemptive request costs one credit, which a hit refunds. In the long run, that allows one miss in two turns. */
const CREDIT = { most: 3, forTurn: 0.5, forHit: 1.5 };
/** An unused request is dropped after this long, which exceeds the longest endpointing delay. */
const STALE_MS = 5000;

/** A buffered stream item, or a provider callback to replay on the turn's own request. */
type Buffered<Request, Item> = Item | ((request: Request) => void);

/** A final transcript often differs from the interim one only in case and in the marks between words. */
function normalised(text: string): string {
  return text
    .toLowerCase()
    .replace(/[.,!?…।。，？！]+(?=\s|$)/gu, '')
    .trim();
}

function chatKey({ messages, temperature, maxTokens, live, tools, builtInTools }: ChatRequest): string {
  const alike = messages.map((one) =>
    one === messages.at(-1) && one.role === 'user'
      ? { ...one, content: normalised(one.content), context: withoutClock(one.context ?? '') }
      : one,
  );
  return JSON.stringify([alike, temperature, maxTokens, live, tools, builtInTools]);
}

const speechKey = ({ text, cues }: SpeechRequest) => JSON.stringify([text, cues]);

/**
 * Starts the model request, and TTS for its first clause, before the turn has ended. The results are used only if the
 * turn then makes the same requests, so a miss emits nothing and runs no tool.
 */
export class PreemptiveGeneration {
  /** Wraps the providers, and replays the preemptive result for a matching request. */
  readonly providers: Providers;
  /** Whether the latest turn used a preemptive reply. */
  wasUsed = false;
  #credit = CREDIT.most;
  #text = '';
  #reply?: BufferedStream<ChatRequest, ChatEvent>;
  #speech?: BufferedStream<SpeechRequest, Int16Array>;
  #stale?: NodeJS.Timeout;

  constructor(private readonly metered: Providers) {
    const { chat, tts } = metered;
    this.providers = {
      ...metered,
      chat: { ...chat, stream: (request, signal) => this.#stream(request, signal) },
      tts: withSynthesis(tts, (request, signal) => this.#synthesize(request, signal)),
    };
  }

  /** `request` is what would be asked if the turn ended now. */
  start(request: ChatRequest): void {
    const key = chatKey(request);
    if (key === this.#reply?.key) return;
    this.drop();
    // A provider's own tools would run, and a model that takes audio needs the whole of the audio.
    if (this.#credit < 1 || request.builtInTools?.length || this.metered.chat.hasVoice) return;
    this.#credit--;
    this.#text = normalised(request.messages.at(-1)?.content ?? '');
    this.#stale = setTimeout(() => this.drop(), STALE_MS);
    this.#reply = new BufferedStream<ChatRequest, ChatEvent>(key, async (keep, signal) => {
      const clauses = new SentenceTokenizer();
      const preemptive: ChatRequest = {
        ...request,
        onCalling: () => keep(({ onCalling }) => onCalling?.()),
        onUsage: (usage) => keep(({ onUsage }) => onUsage?.(usage)),
      };
      for await (const event of this.metered.chat.stream(preemptive, signal)) {
        keep(event);
        if (request.live !== 'speech' || this.#speech || this.#reply?.key !== key) continue;
        const written = event.kind === 'text' ? clauses.push(event.text) : clauses.flush();
        const first = written.find(({ spoken }) => spoken);
        if (first) this.#synthesizeFirst(first);
      }
    });
  }

  /** Takes the transcript so far, and drops a preemptive request made for different words. */
  onTranscript(text: string): void {
    if (this.#reply && normalised(text) !== this.#text) this.drop();
  }

  drop(): void {
    clearTimeout(this.#stale);
    this.#reply?.stop();
    this.#speech?.stop();
    this.#reply = this.#speech = undefined;
  }

  #synthesizeFirst({ spoken: text, cues }: Clause): void {
    this.#speech = new BufferedStream<SpeechRequest, Int16Array>(
      speechKey({ text, cues }),
      async (keep, signal) => {
        const request: SpeechRequest = {
          text,
          cues,
          bufferedMs: 0,
          onPerformed: (performed) => keep(({ onPerformed }) => onPerformed?.(performed)),
          onWords: (words) => keep(({ onWords }) => onWords?.(words)),
          onUsage: (usage) => keep(({ onUsage }) => onUsage?.(usage)),
        };
        for await (const samples of this.metered.tts.synthesize(request, signal)) keep(samples);
      },
    );
  }

  async *#stream(request: ChatRequest, signal: AbortSignal): AsyncIterable<ChatEvent> {
    const reply = request.live && this.#takeReply(request);
    yield* reply ? reply.replay(request, signal) : this.metered.chat.stream(request, signal);
  }

  #takeReply(request: ChatRequest) {
    const reply = this.#reply?.answers(chatKey(request)) ? this.#reply : undefined;
    this.#credit = Math.min(CREDIT.most, this.#credit + (reply ? CREDIT.forHit : CREDIT.forTurn));
    this.wasUsed = reply !== undefined;
    if (reply) this.#reply = undefined;
    else this.drop();
    return reply;
  }

  async *#synthesize(request: SpeechRequest, signal: AbortSignal): AsyncIterable<Int16Array> {
    const speech = this.#speech?.answers(speechKey(request)) ? this.#speech : undefined;
    if (speech) this.#speech = undefined;
    yield* speech ? speech.replay(request, signal) : this.metered.tts.synthesize(request, signal);
  }
}

/** Buffers a provider's stream until it is replayed or stopped. */
class BufferedStream<Request, Item extends ChatEvent | Int16Array> {
  readonly #stopping = new AbortController();
  readonly #items = new Channel<Buffered<Request, Item>>();
  #failure?: { error: unknown };

  constructor(
    readonly key: string,
    record: (keep: (item: Buffered<Request, Item>) => void, signal: AbortSignal) => Promise<void>,
  ) {
    record((item) => this.#items.push(item), this.#stopping.signal)
      .catch((error: unknown) => (this.#failure = { error }))
      .finally(() => this.#items.end());
  }

  answers(key: string): boolean {
    return key === this.key && !this.#failure;
  }

  /** Yields the buffered items, then the live ones. The provider's request is aborted when the reader stops. */
  async *replay(request: Request, signal: AbortSignal): AsyncIterable<Item> {
    signal.addEventListener('abort', this.stop);
    try {
      for await (const item of this.#items.read(signal)) {
        signal.throwIfAborted();
        if (typeof item === 'function') item(request);
        else yield item;
      }
      signal.throwIfAborted();
      if (this.#failure) throw this.#failure.error;
    } finally {
      signal.removeEventListener('abort', this.stop);
      this.stop();
    }
  }

  readonly stop = (): void => this.#stopping.abort();
}
