// The clinic's own web server. It serves the page, gives it a token for one patient, and receives each call's record.
import express from 'express';
import { once } from 'node:events';
import { readFile } from 'node:fs/promises';
import { fileURLToPath } from 'node:url';
import { Webhook } from 'standardwebhooks';
import { parse } from 'yaml';

const { AVA_URL = 'http://127.0.0.1:8080', AVA_TOKEN, CLINIC_PORT = '3000' } = process.env;
if (!AVA_TOKEN) {
  console.error("Set AVA_TOKEN to an account's token, such as the one that `npm start` prints.");
  process.exit(1);
}

/** A real site takes the patient from its own sign-in. */
const PATIENT = { user_id: 'patient-1042', variables: { first_name: 'Sam' } };

async function ava(method, path, body) {
  const headers = { authorization: `Bearer ${AVA_TOKEN}` };
  const response = await fetch(AVA_URL + path, { method, headers, body: JSON.stringify(body) });
  const reply = await response.json();
  if (!response.ok) throw new Error(`${method} ${path}: ${reply.error}`);
  return reply;
}

/** Keeps the persona's id from one start to the next, and with it each patient's history. */
async function savePersona() {
  const definition = parse(await readFile(new URL('persona.yaml', import.meta.url), 'utf8'));
  const { personas } = await ava('GET', '/api/personas');
  const saved = personas.find(({ name }) => name === definition.name);
  const [method, path] = saved ? ['PUT', `/api/personas/${saved.id}`] : ['POST', '/api/personas'];
  return (await ava(method, path, definition)).id;
}

/** A secret is shown only once. A real site stores it, where this one subscribes again at each start. */
async function subscribe(url) {
  const { webhooks } = await ava('GET', '/api/webhooks');
  for (const { id } of webhooks.filter((one) => one.url === url)) await ava('DELETE', `/api/webhooks/${id}`);
  const { secret } = await ava('POST', '/api/webhooks', { url, events: ['call.ended', 'call.analyzed'] });
  return new Webhook(secret);
}

const site = `http://127.0.0.1:${CLINIC_PORT}`;
const persona_id = await savePersona();
const webhook = await subscribe(`${site}/webhook`);
const app = express();

app.use(express.static(fileURLToPath(new URL('page', import.meta.url))));
app.use('/ava', express.static(fileURLToPath(new URL('.', import.meta.resolve('ava/client')))));

app.post('/token', async (_request, response) => {
  const { token } = await ava('POST', '/api/widget-tokens', { persona_id, ttl_seconds: 900, ...PATIENT });
  response.json({ url: AVA_URL, token });
});

// The signature covers the body's exact bytes, so it is not parsed first.
app.post('/webhook', express.raw({ type: 'application/json', limit: '20mb' }), (request, response) => {
  let event;
  try {
    event = webhook.verify(request.body, request.headers);
  } catch {
    return response.sendStatus(401);
  }
  // A delivery may come twice, with the same `webhook-id`.
  console.log(JSON.stringify({ delivery: request.get('webhook-id'), ...event }));
  response.sendStatus(204);
});

await once(app.listen(CLINIC_PORT, '127.0.0.1'), 'listening');
console.log(`The clinic is at ${site}`);
