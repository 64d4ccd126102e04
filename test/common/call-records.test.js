import { pino } from 'pino';
import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { BackendRefusal } from '../../common/backend-client.ts';
import { CallEntry, RecordWriter } from '../../common/call-records.ts';
import { callRoutes } from '../../protocol/routes/calls.ts';

beforeEach(() => vi.useFakeTimers());
afterEach(() => vi.useRealTimers());

const CONNECTION = { protocol: 'ava', transport: 'socket' };
const client = (token_id = 'tok') => ({ account_id: 'acct', token_id, client_source: 'web' });
const said = (seq, user = 'Hello') => ({ type: 'utterance', seq, at: new Date().toISOString(), user });

/** A writer whose backend checks each request as the real one does. */
function rig() {
  const backend = {
    attempts: 0,
    requests: [],
    async call(_, input) {
      backend.attempts++;
      if (backend.failure) throw backend.failure;
      if (JSON.stringify(input).length > 2 * 1024 * 1024) throw new BackendRefusal(413, 'too large');
      const { data } = callRoutes.storeCalls.input.safeParse(input);
      if (!data) throw new BackendRefusal(400, 'bad');
      backend.requests.push(data.updates);
    },
  };
  const writer = new RecordWriter(backend, pino({ level: 'silent' }));
  function open(id) {
    const entry = new CallEntry(writer, id);
    entry.identify(client(), CONNECTION);
    entry.open();
    return entry;
  }
  return { backend, writer, open, updates: () => backend.requests.flat() };
}

test("a start and an end go at once, and a second's events of all calls in one request", async () => {
  const { backend, open } = rig();
  const [one, other] = [open('a'), open('b')];
  await vi.advanceTimersByTimeAsync(0);
  expect(backend.requests.splice(0).flat()).toMatchObject([{ id: 'a' }, { id: 'b' }]);

  one.put(said(0, 'Draft'));
  other.put(said(0));
  one.put(said(0, 'Final'));
  await vi.advanceTimersByTimeAsync(900);
  expect(backend.requests).toEqual([]);
  await vi.advanceTimersByTimeAsync(60_000);
  expect(backend.requests).toMatchObject([[{ id: 'a', events: [{ user: 'Final' }] }, { id: 'b' }]]);

  one.end({ reason: 'idle' });
  one.end({ reason: 'error' });
  await vi.advanceTimersByTimeAsync(0);
  expect(backend.requests.slice(1)).toMatchObject([[{ id: 'a', end: { reason: 'idle' } }]]);
});

test('an outage keeps the order, and past the bound loses events but not the end', async () => {
  const { backend, open, updates } = rig();
  backend.failure = new BackendRefusal(503, 'away');
  const entry = open('a');
  for (let seq = 0; seq < 1000; seq++) entry.put(said(seq, 'x'.repeat(30_000)));
  entry.end({ reason: 'caller_hangup' });
  await vi.advanceTimersByTimeAsync(3500);
  expect(backend.attempts).toBe(4);

  backend.failure = undefined;
  await vi.advanceTimersByTimeAsync(1000);
  const stored = updates().flatMap(({ events }) => events.map(({ seq }) => seq));
  expect(stored).toEqual([...stored.keys()]);
  expect(stored.length).toBeGreaterThan(500);
  expect(stored.length).toBeLessThan(600);
  expect(updates().findIndex(({ end }) => end)).toBe(updates().length - 1);
  expect(backend.attempts).toBe(4 + backend.requests.length);
});

test('a change that the backend refuses loses nothing else', async () => {
  const { open, updates } = rig();
  const [one, other] = [open('a'), open('b')];
  one.put(said(0));
  one.put({ ...said(1), at: 'yesterday' });
  other.put(said(2));
  one.end({ reason: 'idle' });
  await vi.advanceTimersByTimeAsync(5000);
  expect(
    updates()
      .flatMap(({ events }) => events.map(({ seq }) => seq))
      .sort(),
  ).toEqual([0, 2]);
  expect(updates().filter(({ end }) => end)).toHaveLength(1);
});

test('a backend without the route is left alone', async () => {
  const { backend, writer, open } = rig();
  backend.failure = new BackendRefusal(404, 'no such route');
  open('a').put(said(0));
  await vi.advanceTimersByTimeAsync(2000);
  open('b').end({ reason: 'idle' });
  await writer.flush(1000);
  await vi.advanceTimersByTimeAsync(60_000);
  expect([backend.attempts, writer.isSupported]).toEqual([1, false]);
});

test('a 404 from a backend that has stored records is an outage, and loses nothing', async () => {
  const { backend, open, updates } = rig();
  const entry = open('a');
  await vi.advanceTimersByTimeAsync(0);
  backend.failure = new BackendRefusal(404, 'The backend answered HTTP 404.');
  entry.end({ reason: 'idle' });
  await vi.advanceTimersByTimeAsync(3000);
  backend.failure = undefined;
  await vi.advanceTimersByTimeAsync(1000);
  expect(updates().at(-1).end).toMatchObject({ reason: 'idle' });
});

test('a flush sends what would have waited', async () => {
  const { writer, open, updates } = rig();
  const entry = open('a');
  await vi.advanceTimersByTimeAsync(0);
  entry.put(said(0));
  await writer.flush(1000);
  expect(updates().at(-1).events).toHaveLength(1);
});

test('calls that were never served are recorded once they have a token, and only so many for each', async () => {
  const { writer, updates } = rig();
  for (const [index, token] of [...Array(300).fill('looping'), 'other', undefined].entries()) {
    const entry = new CallEntry(writer, `sess_${index}`);
    entry.end({ reason: 'refused' });
    if (token) entry.identify(client(token), CONNECTION);
  }
  await vi.advanceTimersByTimeAsync(0);
  expect(updates().map(({ token_id }) => token_id)).toEqual([...Array(100).fill('looping'), 'other']);
});
