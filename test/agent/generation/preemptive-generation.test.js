import { setImmediate as settle } from 'node:timers/promises';
import { expect, onTestFinished, test } from 'vitest';
import { PreemptiveGeneration } from '../../../agent/generation/preemptive-generation.ts';

const request = (content, more) => ({ messages: [{ role: 'user', content }], live: 'text', ...more });

function setUp({ failures = 0, ...traits } = {}) {
  const asked = [];
  const chat = {
    ...traits,
    async *stream({ messages }) {
      asked.push(messages.at(-1).content);
      if (asked.length <= failures) throw new Error('down');
      yield { kind: 'text', text: `To ${messages.at(-1).content}` };
      yield { kind: 'finish', reason: 'stop' };
    },
  };
  const preemptive = new PreemptiveGeneration({ chat, tts: {} });
  onTestFinished(() => preemptive.drop());
  async function answer(...wanted) {
    await settle();
    const { signal } = new AbortController();
    for await (const { text } of preemptive.providers.chat.stream(request(...wanted), signal)) return text;
  }
  return { preemptive, asked, answer };
}

test.each([
  ['is it noon', 'Is it noon?', 1],
  ['add 1.5', 'add 15', 2],
  ['add 5', 'add -5', 2],
  ['send it', 'send it later', 2],
])('after a preemptive request for %j, %j takes %i requests in all', async (interim, final, requests) => {
  const { preemptive, asked, answer } = setUp();
  preemptive.start(request(interim));
  await answer(final);
  expect(asked).toHaveLength(requests);
});

test('a preemptive request is not used once anything else in the request has changed', async () => {
  const { preemptive, asked, answer } = setUp();
  preemptive.start(request('hello'));
  await answer('hello', { tools: [{ function: { name: 'wave' } }] });
  expect(asked).toHaveLength(2);
});

test('a preemptive request that failed costs the turn nothing', async () => {
  const { preemptive, answer } = setUp({ failures: 1 });
  preemptive.start(request('hello'));
  expect(await answer('hello')).toBe('To hello');
});

test("no preemptive request is made with a provider's own tools, or by a model that hears", () => {
  const searching = setUp();
  searching.preemptive.start(request('news', { builtInTools: ['browser_search'] }));
  const hearing = setUp({ hasVoice: true });
  hearing.preemptive.start(request('news'));
  expect([...searching.asked, ...hearing.asked]).toEqual([]);
});

test('preemptive requests that keep missing fall to one in two turns, and hits bring them back', async () => {
  const { preemptive, asked, answer } = setUp();
  const turn = (interim, final) => {
    preemptive.start(request(interim));
    return answer(final);
  };
  const count = (text) => asked.filter((one) => one === text).length;
  for (let turns = 0; turns < 40; turns++) await turn('wrong', 'right');
  expect(count('wrong')).toBeLessThanOrEqual(3 + 40 / 2);

  for (let turns = 0; turns < 18; turns++) await turn('same', 'Same.');
  expect(count('same')).toBeGreaterThanOrEqual(10);
});
