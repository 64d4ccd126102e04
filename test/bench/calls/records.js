// What a business line adds to a call: its record and recording, and its greeting.
import { setTimeout as sleep } from 'node:timers/promises';
import { startProxy } from '../../support/proxy.js';
import { withConversation } from './conversation.js';
import { median } from './statistics.js';
import { timeTalk } from './voice.js';

const GREETING = 'Hello, this is the appointment line. How can I help?';
/** A recording's last part has been stored by then. */
const SETTLE_MS = 2000;

/**
 * Calls to a persona, each with a history of its own. With `keeps` they are recorded. Without, the worker's backend
 * refuses records, as one that keeps none does.
 */
export async function measureRecords(rig, { keeps, ...options }) {
  const { stack } = rig;
  const proxy = await startProxy(stack.url);
  if (!keeps)
    proxy.intercept = ({ url }, forward) =>
      url === '/service/calls' ? new Response('{}', { status: 404 }) : forward();
  try {
    return await withConversation(
      rig,
      'ava',
      { env: { AVA_BACKEND_URL: proxy.url } },
      async (conversation) => {
        const personaId = await stack.createPersona({ record_audio: keeps });
        const configOf = (index) => ({ personaId, user_id: `caller-${index}` });
        const result = await timeTalk(rig, conversation, { ...options, configOf });
        await sleep(SETTLE_MS);
        const { calls } = (await stack.http('GET', `/api/calls?persona_id=${personaId}`, stack.adminKey))
          .body;
        const kept = calls.filter(({ turns, has_recording }) => turns > 0 && has_recording).length;
        if (kept !== (keeps ? options.calls : 0)) throw new Error(`${kept} calls were recorded`);
        return result;
      },
    );
  } finally {
    proxy.close();
  }
}

/** By way in: from a caller's audio connecting to the greeting's first sound, uncached and then cached. */
export function measureGreeting(rig, { ways, calls }) {
  return withConversation(rig, 'ava', {}, async (conversation) => {
    const results = {};
    for (const way of ways) {
      const config = { personaId: await rig.stack.createPersona({ greeting: `${way}. ${GREETING}` }) };
      const times = [];
      while (times.length <= calls) {
        times.push(await conversation.firstSound(await conversation.join({ way, config })));
        await conversation.hangUp();
      }
      const [first, ...cached] = times;
      results[way] = { first, median: median(cached), slowest: Math.max(...cached) };
    }
    return results;
  });
}
