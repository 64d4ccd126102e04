import { pino } from 'pino';
import { Webhook } from 'standardwebhooks';
import { expect, test } from 'vitest';
import { callUpdate, KEYS, serveForTest } from '../../bridge/backend/fixture.js';
import { answering, startReceiver } from '../../bridge/webhooks/receiver.js';
import { scratchFolder } from '../scratch.js';
import { shell } from './shell.js';

test("a webhook is managed on a running backend's database, which does the sending", async () => {
  const settings = { ...KEYS, AVA_DATA_DIR: scratchFolder() };
  const site = await serveForTest({ ...settings, AVA_WEBHOOK_ALLOW_PRIVATE: true });
  site.backend.startJobs(pino({ level: 'silent' }));
  const [account, receiver] = [await site.customer(), await startReceiver(answering(410))];
  expect(await shell(settings).refusal('webhooks create', receiver.url)).toContain(
    'AVA_WEBHOOK_ALLOW_PRIVATE',
  );

  const ava = shell({ ...settings, AVA_WEBHOOK_ALLOW_PRIVATE: 'true' });
  const created = await ava.text('webhooks create', receiver.url, '--events', 'call.ended,call.analyzed');
  const [, id, secret] = /(wh_\w+).*(whsec_\S+)/s.exec(created);
  expect(await ava.text('webhooks list')).toContain(
    `${account.id}  call.ended,call.analyzed  ${receiver.url}`,
  );

  const end = { at: new Date().toISOString(), reason: 'idle' };
  await site.service.storeCalls({ updates: ['a', 'b'].map((call) => callUpdate(call, account.id, { end })) });
  const inState = async (state) => (await account.api.listDeliveries({ id, state })).deliveries;
  await expect.poll(() => inState('failed')).toHaveLength(2);
  const page = await ava.text(`webhooks deliveries ${id} --state failed --limit 1`);
  expect(page).toMatch(/call\.ended +b +failed +1 +HTTP 410\n\n.*--after 2\n$/);

  receiver.answer = answering(200);
  await ava.text('webhooks resend', id, /msg_\w+/.exec(page)[0]);
  await expect.poll(() => inState('delivered')).toHaveLength(1);
  const { body, headers } = receiver.requests[2];
  expect(new Webhook(secret).verify(body, headers).data.id).toBe('b');

  await ava.text(`webhooks delete ${id} --yes`);
  expect(await account.api.listWebhooks()).toEqual({ webhooks: [] });
});
