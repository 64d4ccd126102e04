import { z } from 'zod';
import { flag, looseTypes, numeric, optional, shallow } from './ava/values.js';
import { analysisOptions } from './analysis.js';
import { KINDS_BY_PROVIDER } from './billing.js';
import { callControl } from './call-control.js';
import { personaPhrases } from './phrases.js';
import { personaRtviOptions } from './rtvi/options.js';

export const MAX_PROMPT_CHARS = 100_000;
/** OpenAI takes no more in a request. */
export const MAX_TOOLS = 128;

const word = z.string().trim().max(200);

/** `en_in` and `en-IN` are one language. */
export const languageTag = z
  .string()
  .trim()
  .regex(/^[a-z]{2,3}([-_][a-z\d]{2,8}){0,3}$/i, 'expected a language tag such as en-IN')
  .overwrite((tag) =>
    tag
      .toLowerCase()
      .replaceAll('_', '-')
      .replace(/-[a-z]{2}\b/, (region) => region.toUpperCase()),
  );

/** ICU also takes abbreviations, and reads them as few people mean them: BST is Bangladesh, and EST has no summer. */
function isTimeZone(name: string): boolean {
  if (/^[a-z]{3}$/i.test(name)) return /^(utc|gmt)$/i.test(name);
  try {
    new Intl.DateTimeFormat('en', { timeZone: name });
    return true;
  } catch {
    return false;
  }
}

export const timeZone = z
  .string()
  .trim()
  .overwrite((name) => name.replaceAll(' ', '_'))
  .refine(isTimeZone, 'expected an IANA time zone such as Asia/Kolkata');

/** A list, also when it is written as one comma-separated string. */
export function listOf<Item extends z.ZodType>(item: Item) {
  return z
    .preprocess(
      (value) => (typeof value === 'string' ? value.split(',').filter((part) => part.trim()) : value),
      z.array(item).max(20),
    )
    .register(looseTypes, { also: ['string'] });
}

export const pluginId = z
  .string()
  .trim()
  .regex(/^[\w-]{1,40}$/, 'expected up to 40 letters, digits, _ or -');

const readOnly = optional(flag).describe('The tool changes nothing. One that does not say so is an action');

export const toolFunction = z.object({
  /** A model is offered it under another name where providers would refuse this one. */
  name: z.string().regex(/^[^\s\p{C}]{1,128}$/u, 'expected up to 128 characters, without spaces'),
  description: optional(z.string().max(4000)),
  strict: optional(flag),
  read_only: readOnly,
  parameters: optional(shallow(z.record(z.string(), z.unknown()))),
});

/** OpenAI's function format. The function may also be given without its wrapper. */
export const functionTools = z
  .array(
    z
      .preprocess(
        (tool) => (tool instanceof Object && 'name' in tool ? { type: 'function', function: tool } : tool),
        z.object({
          type: z.literal('function').default('function'),
          function: toolFunction,
          read_only: readOnly,
        }),
      )
      .register(looseTypes, { also: ['object'] }),
  )
  .max(MAX_TOOLS);
export type FunctionTool = z.output<typeof functionTools>[number];

/** Settings that a persona gives defaults for, and that a session may set for itself. */
export const personaDefaults = z.object({
  voice_id: optional(word).describe(
    "A voice of the provider's, such as `en-IN-Chirp3-HD-Leda`, `marin` or a Cartesia UUID",
  ),
  voice_type: optional(z.enum(['custom', 'non-custom'])).describe('`custom` chooses Cartesia'),
  tts_provider: optional(word).describe(
    '`google`, `cartesia`, `openai` or a name from `ava.config.ts`. One that is not set up is replaced by the default',
  ),
  tts_lang: optional(languageTag).describe("The voice's language tag; `en-IN` unless given"),
  tts_style_prompt: optional(z.string().trim().max(1000)).describe(
    'How the voice should sound, for Google and OpenAI. It is cut to 100 bytes, at a word',
  ),
  is_expressive_persona: optional(flag).describe(
    'Let the voice perform expressions, such as a laugh, where it can',
  ),
  llm_provider: optional(word).describe(
    '`openai`, `groq` or a name from `ava.config.ts`. One that is not set up is replaced by the default',
  ),
  temperature: optional(numeric(z.number().min(0).max(2))).describe('Passed to the model'),
  max_completion_tokens: optional(numeric(z.number().int().positive())).describe(
    'The length limit of an answer',
  ),
  legacy_tools: optional(listOf(word)).describe(
    "Groq's built-in tools: `browser_search`, `code_interpreter`",
  ),
});

/** Whether one character added, dropped or changed, or two swapped, turns one name into the other. */
function isOneEditApart(one: string, other: string): boolean {
  let at = 0;
  while (at < one.length && one[at] === other[at]) at++;
  const [a, b] = [one.slice(at), other.slice(at)];
  const swapped = a.charAt(1) + a.charAt(0) + a.slice(2);
  return a !== b && (a.slice(1) === b.slice(1) || a.slice(1) === b || a === b.slice(1) || swapped === b);
}

const BUILT_IN_PROVIDERS = [...KINDS_BY_PROVIDER.keys()];

/**
 * A built-in provider, or one from the workers' config file, which the backend does not read. A name that looks like a
 * misspelling of a built-in one is refused, here and in that file.
 */
export const providerName = word
  .toLowerCase()
  .refine(
    (name) =>
      /^[a-z][a-z\d_-]{0,39}$/.test(name) && !BUILT_IN_PROVIDERS.some((known) => isOneEditApart(name, known)),
    `expected one of ${BUILT_IN_PROVIDERS.join(', ')}, or a name from ava.config.ts`,
  );

/** What an operator writes. Its output is valid input. */
export const personaDefinition = z.object({
  name: word.min(1, 'must not be empty'),
  system_prompt: z.string().trim().min(1, 'must not be empty').max(MAX_PROMPT_CHARS),
  /** The first is the one that speech is recognised in. */
  languages: optional(listOf(languageTag)),
  /** For a caller who gives none. */
  timezone: optional(timeZone),
  tools: optional(functionTools),
  /** Of the account's connected plugins, those that its sessions start with. Absent: all, but none for a widget. */
  plugins: optional(listOf(pluginId)),
  stt_provider: optional(word).describe('For a session that gives no `stt_provider`'),
  allowed_providers: optional(
    listOf(providerName).refine(
      ({ length }) => length > 0,
      'name at least one, or leave this out to allow all',
    ),
  ).describe('The only providers that its calls may use or fall back to, at any stage. Absent: all'),
  phrases: optional(personaPhrases(languageTag)).describe(
    "Rewords the server's own sentences. By key: one text, or a text for each language tag",
  ),
  rtvi: optional(personaRtviOptions),
  ...callControl.shape,
  record_audio: optional(flag).describe('Keep a stereo recording of each call that keeps words'),
  analysis: optional(analysisOptions).describe(
    'After each call: a summary, success or not, and your own fields',
  ),
  ...personaDefaults.shape,
});
export type PersonaDefinition = z.output<typeof personaDefinition>;

export const persona = z.object({ id: z.string(), ...personaDefinition.shape });
export type Persona = z.output<typeof persona>;
