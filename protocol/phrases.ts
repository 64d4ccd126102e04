import { z } from 'zod';

/** Every sentence that the server says by itself, with the placeholder that it takes, if any. */
export const PHRASES = {
  on_it: undefined,
  carrying_on: undefined,
  stopping: undefined,
  cannot_recall: undefined,
  looking_up: undefined,
  working_out: undefined,
  correction: undefined,
  nothing_done: undefined,
  cannot_tell: undefined,
  cannot_see: undefined,
  earlier: undefined,
  or: undefined,
  done: 'steps',
  unconfirmed: 'steps',
  failed: 'steps',
  not_done: 'steps',
  needs_permission: 'permission',
  needs_plugin: 'plugin',
  not_heard: undefined,
  model_failed: undefined,
  cannot_speak: undefined,
  still_there: undefined,
  goodbye: undefined,
  idle_goodbye: undefined,
  time_up: undefined,
  balance_empty: undefined,
  balance_exhausted: undefined,
  billing_unreachable: undefined,
  unavailable: undefined,
  dashboard_thought: undefined,
  suggest_abilities: undefined,
  suggest_planning: undefined,
  suggest_fact: undefined,
} as const;
export type PhraseKey = keyof typeof PHRASES;
export const PHRASE_KEYS = Object.keys(PHRASES) as PhraseKey[];

const MAX_PHRASE_CHARS = 500;
const MAX_LANGUAGES = 40;

/** Why this text cannot stand for the phrase, if it cannot. */
export function faultInPhrase(key: PhraseKey, text: string): string | undefined {
  if (!text) return 'must not be empty';
  if (text.length > MAX_PHRASE_CHARS) return `expected up to ${MAX_PHRASE_CHARS} characters`;
  const allowed = PHRASES[key] && `{${PHRASES[key]}}`;
  const stray = text.match(/\{+[^{}]*\}+|[{}]/g)?.find((placeholder) => placeholder !== allowed);
  return stray && `unknown placeholder ${stray}; this phrase takes ${allowed ? `only ${allowed}` : 'none'}`;
}

const text = z.string().trim();
const wording = z.union([text, z.record(z.string(), text)], {
  error: 'expected a text, or a text for each language tag',
});

/** A persona's own wording: for each phrase, one text for every caller, or a text for each language. */
export function personaPhrases(languageTag: z.ZodType) {
  return z.record(z.string(), wording).superRefine((phrases, context) => {
    const refuse = (message: string | undefined, ...path: string[]) =>
      message && context.addIssue({ code: 'custom', message, path });
    for (const [name, given] of Object.entries(phrases)) {
      const key = PHRASE_KEYS.find((known) => known === name);
      if (!key) refuse(`unknown phrase; the phrases are ${PHRASE_KEYS.join(', ')}`, name);
      else if (typeof given === 'string') refuse(faultInPhrase(key, given), key);
      else if (Object.keys(given).length > MAX_LANGUAGES)
        refuse(`expected up to ${MAX_LANGUAGES} languages`, key);
      else
        for (const [tag, one] of Object.entries(given))
          refuse(languageTag.safeParse(tag).error?.issues[0]?.message ?? faultInPhrase(key, one), key, tag);
    }
  });
}
export type PersonaPhrases = z.output<ReturnType<typeof personaPhrases>>;
