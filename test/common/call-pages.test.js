import { expect, test } from 'vitest';
import { readCallPage } from '../../common/call-pages.js';

/** Answers with these pages in turn, each but the last with a `next`. */
function paged(pages) {
  const requests = [];
  function call(route, input) {
    const at = requests.push({ route, ...input });
    const more = { next: `call_${at}`, searched_to: `2026-01-${31 - at}T00:00:00.000Z` };
    return Promise.resolve({ calls: pages[at - 1], ...(at < pages.length && more) });
  }
  return { call, requests };
}

test('short and empty pages are followed until the limit is reached', async () => {
  const api = paged([['a'], [], ['b', 'c'], ['d']]);
  const page = await readCallPage(api, { q: 'x' }, { account: 'acct', limit: 3 });
  expect(page.calls).toEqual(['a', 'b', 'c']);
  expect(api.requests).toMatchObject([
    { route: 'listCalls', id: 'acct', q: 'x', limit: 3, after: undefined },
    { limit: 2, after: expect.stringContaining('call_1') },
    { limit: 2, after: expect.stringContaining('call_2') },
  ]);
});

test('a search stops after its last allowed request, and says how far it got', async () => {
  const api = paged([[], [], ['a']]);
  const page = await readCallPage(api, { q: 'x' }, { limit: 25, maxRequests: 2 });
  expect(page).toMatchObject({ calls: [], searched_to: '2026-01-29T00:00:00.000Z' });
  expect(await readCallPage(api, { q: 'x', after: page.next }, { limit: 25 })).toEqual({ calls: ['a'] });
});

test('a search that nobody waits for makes no further request', async () => {
  const api = paged([[], []]);
  const left = new AbortController();
  const reading = readCallPage(api, {}, { limit: 25, signal: left.signal });
  left.abort();
  await expect(reading).rejects.toThrow(/abort/);
  expect(api.requests).toHaveLength(1);
});
