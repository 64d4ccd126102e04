import { expect, test } from 'vitest';
import { fillSpoken } from '../../../../agent/features/call-control/template.ts';
import { SentenceTokenizer } from '../../../../agent/output/sentence-tokenizer.ts';
import { callControl } from '../../../../protocol/call-control.ts';

test.for([
  ['Hello {{name}}, welcome', 'Hello, welcome'],
  ['Hello, {{ name }}, welcome.', 'Hello, welcome.'],
  ['Hello, {{blank}}! How are you?', 'Hello! How are you?'],
  ['{{name}}, are you there?', 'Are you there?'],
  ['Hi. {{nothing}}! Welcome.', 'Hi. Welcome.'],
  ['Hello {{name}} {{blank}}, welcome', 'Hello, welcome'],
  ['Good morning Dr. {{name}}, welcome.', 'Good morning, welcome.'],
  ['Good morning Dr. {{name}} {{first}}.', 'Good morning Dr. Asha.'],
  ['Good morning Dr. {{name}} {{blank}}.', 'Good morning.'],
  ['Your order ({{name}}) is ready, {{constructor}}', 'Your order is ready'],
  ['Welcome to the {{name}} clinic.', 'Welcome to the clinic.'],
  ['¡Hola, {{name}}! ¿{{name}}, sigue ahí?', '¡Hola! ¿Sigue ahí?'],
  ['{{name}}様、こんにちは。', 'こんにちは。'],
  ['नमस्ते {{name}} जी, स्वागत है।', 'नमस्ते, स्वागत है।'],
  ['{{name}}!', ''],
  ['You have {{zero}} visits, {{first}}.', 'You have 0 visits, Asha.'],
])('%s', ([template, filled]) => {
  expect(fillSpoken(template, { blank: ' \n', nothing: null, zero: 0, first: 'Asha' })).toBe(filled);
});

test.for(["O'Neil & Sons", 'AT&T', '$50', 'jane_doe@example.com', '$& $1'])('%s stays as it is', (value) => {
  expect(fillSpoken('For {{value}} today', { value })).toBe(`For ${value} today`);
});

test.for([
  '[action: open_url | actionValue: x]',
  '[laughs]',
  '<break time="3s"/>',
  '&lt;break time="3s"/&gt;',
  '&amp;#91;laughter&amp;#93;',
  '```',
  '<!--',
  '\\lt break\\gt',
  '{{other}}',
])('the value %s is no markup, and hides nothing after it', (value) => {
  const text = fillSpoken('Hello {{value}} and welcome.', { value, other: 'secret' });
  const tokenizer = new SentenceTokenizer();
  const clauses = [...tokenizer.push(text), ...tokenizer.flush()];
  const spoken = clauses.map((clause) => clause.spoken).join(' ');
  expect(clauses.flatMap(({ cues = [] }) => cues)).toEqual([]);
  expect(text + spoken).not.toMatch(/[[\]<>{}]|secret/);
  expect(spoken).toMatch(/^Hello .*and welcome\.$/);
});

test.for([
  [{ greeting: 'Hello {name}' }, 'write a variable as {{name}}'],
  [{ idle: { after_seconds: 0 } }, 'expected 0.5 to 600 seconds'],
  [{ idle: { after_seconds: 5, times: 1.5 } }, 'expected a whole number from 0 to 10'],
  [{ max_duration_seconds: 1e9 }, 'expected 1 to 86400 seconds'],
])('a persona with %j is refused', ([fields, message]) => {
  expect(callControl.safeParse(fields).error.issues[0].message).toBe(message);
});
