import fc from 'fast-check';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { readPersonaFile, toYaml } from '../../../cli/manage/persona-file.js';
import { toJson } from '../../../cli/manage/text.js';
import { personaDefinition } from '../../../protocol/persona.js';
import { scratchFolder } from '../scratch.js';

function read(content, name = 'p.yaml', folder = scratchFolder()) {
  writeFileSync(join(folder, name), content);
  return readPersonaFile(join(folder, name));
}

const BASE = 'name: A\nsystem_prompt: Hi\n';
const withParameters = (yaml) => `${BASE}tools:\n  - name: f\n    parameters: ${yaml}\n`;

test.each([
  ['name: 007\nsystem_prompt: 1.50', { name: '007', system_prompt: '1.50' }],
  ['name: True\nsystem_prompt: Be #1', { name: 'True', system_prompt: 'Be' }],
  ['name: "*: a"\nsystem_prompt: |\n  *: b\n  c', { name: '*: a', system_prompt: '*: b\nc' }],
  [`%YAML 1.1\n---\n${BASE}languages: [no]`, { languages: ['no'] }],
  [`${BASE}voice_id: 12345678901234567890123`, { voice_id: '12345678901234567890123' }],
  [`${BASE}voice_id: 12e4\ntemperature: 1e-1`, { voice_id: '12e4', temperature: 0.1 }],
  [
    `${BASE}phrases:\n  done:\n    no: Ferdig med {steps}.`,
    { phrases: { done: { no: 'Ferdig med {steps}.' } } },
  ],
  [`${BASE}is_expressive_persona: Yes`, { is_expressive_persona: true }],
  [`${BASE}is_expressive_persona: no`, { is_expressive_persona: false }],
  [
    `${BASE}greeting: 007\nidle: { after_seconds: 7.5, say: no, times: 0 }\nmax_duration_seconds: 6e2`,
    { greeting: '007', idle: { after_seconds: 7.5, say: 'no', times: 0 }, max_duration_seconds: 600 },
  ],
  [`${BASE}end_call: yes\nrecord_audio: off`, { end_call: true, record_audio: false }],
  [
    `${BASE}analysis:\n  schema: { type: object, properties: { n: { maximum: 5, enum: [1, true] } } }`,
    { analysis: { schema: { properties: { n: { maximum: 5, enum: [1, true] } } } } },
  ],
  ['\ufeff---\r\nid: x\r\nname: A\r\nsystem_prompt: |\r\n  a\r\n  b\r\n...\r\n', { system_prompt: 'a\nb' }],
  [
    withParameters('{ additionalProperties: no, enum: [no, 1] }'),
    { tools: [{ function: { parameters: { additionalProperties: false, enum: ['no', 1] } } }] },
  ],
])('%j is read as it was meant', async (text, expected) => {
  expect(await read(text)).toMatchObject(expected);
});

test.each([
  'rtvi:\n  raw_text: yes\n  raw_vad: No\n  report_levels:\n    find: full\n    *: name\n',
  'rtvi:\n  raw_text: on\n  raw_vad: false\n  report_levels:\n    find: full\n    "*": name\n',
  'rtvi:\n  report_levels:\n    *: name\n    find: full\n  raw_text: yes\n  raw_vad: no\n',
  'rtvi: { raw_text: yes, raw_vad: no, report_levels: { *: name, find: full } }',
  'rtvi: { raw_text: yes, raw_vad: no, report_levels: { find: full, * : name } }',
])('the RTVI options in %j are read, and exported again', async (text) => {
  const rtvi = { raw_text: true, raw_vad: false, report_levels: { '*': 'name', find: 'full' } };
  const persona = await read(BASE + text);
  expect(persona.rtvi).toEqual(rtvi);
  expect((await read(toYaml(persona))).rtvi).toEqual(rtvi);
});

const bomb = Array.from({ length: 12 }, (_, n) => `a${n + 1}: &a${n + 1} [${`*a${n}, `.repeat(9)}]`);

test.each([
  ['a misspelt field', 'name: A\nsystem_promt: Hi', /line 2: unknown field "system_promt".*system_prompt/],
  ['a misspelt tool field', `${BASE}tools:\n  - name: f\n    params: {}`, /line 5: .*"tools.0.params"/],
  ['a misspelt RTVI option', `${BASE}rtvi:\n  raw_txt: yes`, /line 4: .*"rtvi.raw_txt"/],
  [
    'a misspelt phrase',
    `${BASE}phrases:\n  on_it: Wait.\n  onit: Wait.`,
    /line 5: phrases.onit: unknown phrase/,
  ],
  ['a missing field', 'name: A', /system_prompt: must be given/],
  ['a bad value', `${BASE}temperature: 0,7`, /line 3: temperature: expected number/],
  ['a repeated field', `${BASE}name: B`, /line 3: .*given twice: name/],
  ['a tab', `${BASE}languages:\n\t- en`, /line 4: .*tabs/],
  ['a colon in unquoted text', 'name: A\nsystem_prompt: Rule: be kind', /line 2: .*quotes/],
  ['a comma in unquoted text', withParameters('{ description: Find it, fast }'), /line 5: "fast" has no/],
  ['a number that loses its zeros', withParameters('{ enum: [007] }'), /line 5: 007 .*quotes/],
  ['a greeting that starts with a variable', `${BASE}greeting: {{name}}, hello`, /line 3: .*\{\{ in quotes/],
  ['a misspelt idle option', `${BASE}idle:\n  after: 5`, /line 4: .*"idle.after"/],
  ['a tag', 'name: !Hello there\nsystem_prompt: Hi', /line 1: .*tag/],
  ['a Markdown fence', '```yaml\n' + BASE + '```', /line 1: .*Markdown/],
  ['a no-break space', 'name:\u00a0A\nsystem_prompt: Hi', /line 1: .*no-break space/],
  ['two documents', `${BASE}---\n${BASE}`, /line 3: a second document/],
  ['a list', '- name: A', /expected one persona/],
  ['nothing', '# soon\n', /empty/],
  ['too much', BASE + '#'.repeat(3e6), /at most 2 MB/],
  ['an alias bomb', ['a0: &a0 x', ...bomb].join('\n'), /alias/],
  ['an endless alias', withParameters('&p { a: *p }'), /line 5: .*holds itself/],
  ['Latin-1', Buffer.from('name: Zoë\nsystem_prompt: Hi', 'latin1'), /save it as UTF-8/],
  ['UTF-16', Buffer.from(BASE, 'utf16le'), /save it as UTF-8/],
])('a file with %s is refused with the cause', async (_, content, message) => {
  await expect(read(content)).rejects.toThrow(message);
});

test('JSON may have tabs, a trailing comma and a long numeric voice', async () => {
  const text = '{\n\t"name": "A",\n\t"system_prompt": "Hi",\n\t"voice_id": 12345678901234567890,\n}';
  expect(await read(text, 'p.json')).toMatchObject({ name: 'A', voice_id: '12345678901234567890' });
});

test.each([
  ['{"name": "A",\n"name": "B"}', /line 2: .*given twice: "name"/],
  ['{\n// hers\n"name": "A"}', /line 2: .*comments/],
  ['{"name": "A", "system_prompt": "a\n b"}', /line 1: .*cannot span lines/],
  ['{"name": "A", "system_prompt": "Hi"', /not valid JSON/],
])('the JSON %j is refused with the cause', async (text, message) => {
  await expect(read(text, 'p.json')).rejects.toThrow(message);
});

test('any persona survives export and import, in both formats', async () => {
  const awkward = [
    ...' \n\t\r#:-"\'\\|>*&\0\x1b\x7f\x85\xa0\u2028\ufeffé😀a',
    '---',
    'no',
    '007',
    'null',
    '<<',
  ];
  const text = fc.string({ unit: fc.constantFrom(...awkward), maxLength: 30 });
  const short = fc.oneof(fc.constantFrom(...awkward), text);
  const parameters = fc.dictionary(short, fc.oneof(short, fc.jsonValue({ maxDepth: 2 })), { maxKeys: 3 });
  const personas = fc.record({
    name: short,
    system_prompt: text,
    voice_id: short,
    greeting: text.map((words) => `{{name}}${words}`),
    idle: fc.record({
      after_seconds: fc.constantFrom(7.5, 30),
      say: text.map((words) => `${words}?`),
      times: fc.nat(3),
    }),
    max_duration_seconds: fc.integer({ min: 60, max: 3600 }),
    end_call: fc.boolean(),
    record_audio: fc.boolean(),
    analysis: fc.oneof(
      fc.constant({}),
      fc
        .record({ description: text, maximum: fc.integer(), default: fc.boolean() })
        .map((score) => ({ schema: { type: 'object', properties: { score } } })),
    ),
    plugins: fc.subarray(['clock', '007', 'no', 'null', '-']),
    tools: fc.tuple(fc.record({ name: fc.constantFrom('f', '1', 'true'), description: text, parameters })),
  });
  const folder = scratchFolder();
  await fc.assert(
    fc.asyncProperty(personas, async (given) => {
      const { data } = personaDefinition.safeParse(JSON.parse(JSON.stringify(given)));
      fc.pre(data !== undefined);
      expect(await read(toYaml({ id: 'x', ...data }), 'p.yaml', folder)).toEqual(data);
      expect(await read(toJson({ id: 'x', ...data }), 'p.json', folder)).toEqual(data);
    }),
    { seed: 1, numRuns: 300 },
  );
});
