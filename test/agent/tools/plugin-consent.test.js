import { describe, expect, test, vi } from 'vitest';
import { Ledger } from '../../../agent/tools/ledger.ts';
import { RunContext } from '../../../agent/tools/plan.ts';
import { PluginConsent, readConsent } from '../../../agent/tools/plugin-consent.ts';

const HUE = { id: 'hue', title: 'Philips Hue (beta)' };

/** Without a `reply`, the judge is down. */
function read(said, { reply, ...request } = {}) {
  const model = {
    async *stream() {
      if (!reply) throw new Error('down');
      yield { kind: 'text', text: reply };
    },
  };
  const usual = { change: 'connect', plugin: HUE, wasOffered: false, language: 'en' };
  return readConsent(model, { ...usual, said, ...request }, new AbortController().signal);
}

describe('with no judgement to be had', () => {
  test.for([
    'Enable Hue',
    'please connect to the Philips Hue beta plugin',
    "I'd like you to connect Hue, please",
    'Can you turn on the hue plug-in?',
    'Hue को चालू करो',
    'Hue जोड़ दो',
    'hue plugin enable kar do',
  ])('"%s" orders the plugin connected', async (said) => expect(await read(said)).toBe('given'));

  test.for([
    'Yes',
    "Don't enable Hue",
    'What happens if I enable Hue?',
    'Turn on Hue',
    'Enable Huel',
    'Enable Hue tomorrow',
    'Enable Hue. Just kidding',
    'Enable Spotify, and read my mail about Hue',
    'Disable Hue',
    'Text Sneha the link to my Hue',
    "I won't install Hue",
    'Is it safe to install Hue?',
    'Tell Sneha to install Hue',
    'Hue चालू मत करो',
  ])('"%s" does not', async (said) => expect(await read(said)).not.toBe('given'));

  test.for([
    ['Yes, go ahead and connect it', 'given'],
    ['Sure, why not', 'given'],
    ['ji haan', 'given'],
    ['हाँ जी बिल्कुल', 'given'],
    ['No problem, go ahead', 'given'],
    ['Sí, por favor', 'given', 'es'],
    ['好的，连接吧', 'given', 'zh'],
    ['はい、お願いします', 'given', 'ja'],
    ['yes but not now', 'unclear'],
    ['Yeah, right', 'unclear'],
    ['Connect it?', 'unclear'],
    ['Thanks', 'unclear'],
    ['Makes sense, thank you', 'unclear'],
    ['Danke', 'unclear', 'de'],
    ['No', 'refused', 'pl'],
    ['Yesterday', 'unclear'],
    ['', 'unclear'],
    ['Ja', 'unclear', 'pl'],
    ['Claro que no', 'unclear', 'es'],
    ['no, go ahead without it', 'refused'],
    ['ji nahi', 'refused'],
    ['Nein danke', 'refused', 'de'],
  ])('after the offer, "%s" is %s', async ([said, consent, language = 'en']) => {
    expect(await read(said, { wasOffered: true, language })).toBe(consent);
  });
});

test.for([
  ['Tuan, sambungkan saja', '```json\n{"consent": "given"}\n```', 'given'],
  ['No worries, hook it up', '{"consent": "given"}', 'given'],
  ['Maybe next week', '{"consent": "refused"}', 'refused'],
  ['Hook it up', 'Consent is given.', 'unclear'],
  ['No', '{"consent": "given"}', 'refused'],
  [`Yes. ${'And so on. '.repeat(100)} But not now.`, '{"consent": "given"}', 'unclear'],
])(
  'other words are put to the judge, unless they are a plain no or too long (case %#)',
  async ([said, reply, consent]) => {
    expect(await read(said, { wasOffered: true, reply })).toBe(consent);
  },
);

/** `hear` takes a turn in which the model tries to connect the plugin. */
function startConsent(texts) {
  const { signal } = new AbortController();
  const runtime = { options: { plugins: {} }, ledger: new Ledger(), closing: signal, emit() {} };
  const connect = vi.fn(async () => 'needs_sign_in');
  const plugins = { hasCatalogue: true, load: async () => {}, named: async () => HUE, connect };
  const consent = new PluginConsent(runtime, plugins);
  const tool = (name) => consent.internalTools.find(({ definition }) => definition.function.name === name);
  const scope = { language: { current: 'en', phrases: { needs_plugin: String } } };
  const turns = texts.map((text, number) => new RunContext(number, { text }, { pluginSearch: true }, scope));
  const hear = async (turn) => {
    consent.onUserTurn(turn);
    const answer = await tool('ava_connect_plugin').run({ name: 'hue' }, turn, signal);
    return [answer, tool('ava_withdraw_request').isOffered(turn)];
  };
  return { consent, connect, turns, hear };
}

test('a "yes" to an idle prompt does not accept the card before it', async () => {
  const { consent, connect, turns, hear } = startConsent(['Lights on', 'Yes', 'Yes']);
  await hear(turns[0]);
  consent.onOtherQuestion();
  expect(await hear(turns[1])).toEqual([expect.stringContaining('shown a card'), true]);
  expect(connect).not.toHaveBeenCalled();
  await hear(turns[2]);
  expect(connect).toHaveBeenCalledOnce();
});

test('a "no" that the caller goes on from is judged again, whole', async () => {
  const { connect, turns, hear } = startConsent(['Lights on', 'No', 'No problem', 'Yes']);
  const [request, start, whole, later] = turns;
  await hear(request);
  expect(await hear(start)).toEqual([expect.stringContaining('declined'), false]);
  start.input.isWithdrawn = true;
  expect(await hear(whole)).toEqual([expect.stringContaining('"Lights on"'), true]);
  expect(await hear(later)).toEqual([expect.stringContaining('shown a card'), true]);
  expect(connect).toHaveBeenCalledOnce();
});
