import { randomUUID } from 'node:crypto';
import { afterEach, expect, test, vi } from 'vitest';
import { GreetingCache } from '../../../../agent/features/call-control/greeting-cache.ts';
import { ProviderRegistry } from '../../../../agent/providers/registry.ts';
import { ProviderError } from '../../../../agent/providers/types.ts';

const ENV = { OPENAI_API_KEY: 'key', OPENAI_BASE_URL: 'http://127.0.0.1:1/v1' };
const WORDS = [{ text: 'Hello', startMs: 0, endMs: 1 }];
afterEach(() => vi.restoreAllMocks());

/** One call's greeting. `midway` runs between its two pieces of audio. */
async function greet(
  account,
  { voice = {}, text = 'Hello', midway, atEnd, registry = new ProviderRegistry(ENV) } = {},
) {
  const cache = new GreetingCache(registry, account, { voice });
  const result = { isBilled: false, samples: [], words: [] };
  const tts = cache.wrap({
    name: 'openai',
    async *synthesize({ onWords }) {
      result.isBilled = true;
      onWords(WORDS);
      yield Int16Array.of(1);
      midway?.(cache);
      yield Int16Array.of(2);
      atEnd?.();
    },
  });
  const request = { text, onWords: (words) => result.words.push(...words) };
  for await (const samples of tts.synthesize(request, new AbortController().signal))
    result.samples.push(...samples);
  return result;
}

test('a later call gets the audio and its timings, unless the account, text or voice differs', async () => {
  const account = randomUUID();
  await greet(account);
  expect(await greet(account)).toEqual({ isBilled: false, samples: [1, 2], words: WORDS });
  expect((await greet(randomUUID())).isBilled).toBe(true);
  for (const other of [
    { text: 'Hi' },
    { voice: { id: 'ash' } },
    { voice: { style: 'calm' } },
    { voice: { language: 'hi' } },
  ])
    expect((await greet(account, other)).isBilled).toBe(true);
});

const attempt = (provider, event) => (cache) => cache.observer({ stage: 'tts', provider })(event);

function withOpenCircuit() {
  const registry = new ProviderRegistry(ENV);
  for (let call = 0; call < 3; call++)
    registry
      .breaker('tts', 'cartesia')
      .forCall(() => {})
      .recordFailure(new ProviderError('down'));
  return registry;
}

test.for([
  [
    'fails',
    {
      midway: () => {
        throw new ProviderError('down');
      },
    },
  ],
  ['is retried', { midway: attempt('openai', { kind: 'end', error: new ProviderError('cut') }) }],
  ['a fallback finishes', { midway: attempt('cartesia', { kind: 'output' }) }],
  ['is in a default voice', { midway: (cache) => cache.onProviderNote() }],
  ['stalls', { atEnd: () => vi.spyOn(performance, 'now').mockReturnValue(performance.now() + 1000) }],
  ['begins during an outage', { registry: withOpenCircuit() }],
])('a synthesis that %s is not kept', async ([, options]) => {
  const account = randomUUID();
  await greet(account, options).catch((error) => expect(error).toBeInstanceOf(ProviderError));
  expect((await greet(account)).isBilled).toBe(true);
});
