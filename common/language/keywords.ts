import { UNSPACED, wordsOf } from '../words.js';
import type { Locale } from './locale.js';
import { LOCALES } from './locales/index.js';
import { FILLERS, SHORT_REPLIES } from './locales/short-replies.js';
import { languageOf, withoutScript } from './tags.js';

/** The built-in keywords of these kinds, each as its words. Without `languages`, those of every language. */
export function keywords(kinds: (keyof Locale['words'])[], languages = [...LOCALES.keys()]): string[][] {
  return languages
    .flatMap((language) => LOCALES.get(language)?.words ?? [])
    .flatMap((words) => kinds.flatMap((kind) => words[kind].split(',')))
    .map((keyword) => wordsOf(keyword).map(({ text }) => text));
}

/**
 * What the whole utterance is, if it is only a yes, a no or thanks. "No, thank you" is a no, and so is a word that may be
 * one when the language is unknown. It is for turn-taking, and too loose to be read as consent.
 */
export function plainAnswer(text: string, language?: string): 'yes' | 'no' | 'thanks' | undefined {
  const kinds = read(text, language);
  if (!kinds || kinds.includes('stop')) return undefined;
  return (['no', 'yes', 'thanks'] as const).find((kind) => kinds.includes(kind));
}

/** Whether the text only agrees, thanks or shows attention. A partial text may end part of the way into that. */
export function isAcknowledgement(text: string, language?: string, isPartial = false): boolean {
  return read(text, language, isPartial)?.every((kind) => !objects(kind)) ?? false;
}

/** Whether the text is only sounds such as "hmm", which answer no question. "Mm-hmm" does. */
export function isFiller(text: string, language?: string): boolean {
  return read(text, language)?.every((kind) => kind === 'filler') ?? false;
}

const COLUMNS = ['yes', 'listening', 'thanks', 'no', 'stop'] as const;
type Kind = (typeof COLUMNS)[number] | 'filler';
const objects = (kind: Kind) => kind === 'no' || kind === 'stop';

/** One meaning of an expression. A filler has no language. */
interface Sense {
  language?: string;
  kind: Kind;
  /** It counts only in a call in its language. */
  isLocal: boolean;
  /** It counts only after another expression. */
  follows: boolean;
  /** It counts only before another expression. */
  leads: boolean;
}

/** Anything longer is more than a short reply. */
const MAX_CHARACTERS = 100;
const MAX_EXPRESSIONS = 8;

/** Each of these letters is a token. Korean has spaces, but recognisers do not put them in the same places. */
const LONE = `(?:${UNSPACED.source}|\\p{sc=Hangul})`;
const TOKEN = new RegExp(`(?=\\p{L})${LONE}\\p{M}*|(?:(?!${LONE})[\\p{L}\\p{M}\\p{N}])+`, 'gu');
/** What recognisers write in one transcript and not in the next: apostrophes, joiners, vowel points, nuktas, length marks. */
const OPTIONAL =
  /['’‘ʻʼ\u055b-\u055e\u0640ーๆໆ]|\p{Cf}|\u0307|[\u05b0-\u05c7]|[\u064b-\u0652]|\u093c|\u0a3c/gu;
/** "Mm-mm" is a no, but with its tokens joined it would be a drawn-out "mm". */
const HUMMED_NO = /\bm+[- ]m+\b/g;

function tokensOf(text: string): string[] {
  const plain = text.normalize().toLowerCase().replace(OPTIONAL, '').replace(HUMMED_NO, 'uh uh');
  // Arabic's alef and Devanagari's nasal sign are each written in several ways.
  return plain.replace(/[أإ]/g, 'ا').replaceAll('\u0901', '\u0902').match(TOKEN) ?? [];
}

/** Every short reply, by its tokens joined without spaces. */
class Lexicon {
  readonly #senses = new Map<string, Sense[]>();
  /** The first tokens of expressions that have several. */
  readonly #openings = new Set<string>();

  constructor() {
    for (const [language, row] of Object.entries(SHORT_REPLIES))
      for (const [at, kind] of COLUMNS.entries()) this.#add(row.split('|')[at] ?? '', kind, language);
    for (const [language, { words }] of LOCALES)
      for (const kind of COLUMNS)
        if (kind !== 'thanks') this.#add(words[kind], kind, withoutScript(language));
    this.#add(FILLERS, 'filler');
  }

  /** A word may be drawn out or repeated, as in "hmmm", "cooool" and "jaja". */
  sensesOf(key: string): Sense[] {
    const find = (pattern: RegExp, by: string) => this.#senses.get(key.replace(pattern, by));
    return (
      this.#senses.get(key) ??
      find(/(\p{L})(्?\1)+/gu, '$1') ??
      find(/(\p{L})(्?\1){2,}/gu, '$1$2') ??
      find(/^(.{2,}?)\1+$/u, '$1') ??
      []
    );
  }

  /** Whether more tokens could make an expression of it, or more letters one in English or the call's language. */
  opens(key: string, language?: string): boolean {
    if (!language && this.#senses.get(key)?.some(({ kind }) => objects(kind))) return false;
    if (this.#openings.has(key)) return true;
    for (const [whole, senses] of this.#senses)
      if (whole.startsWith(key) && senses.some((sense) => isExpected(sense, language))) return true;
    return false;
  }

  #add(list: string, kind: Kind, language?: string): void {
    for (const expression of list.split(',')) {
      const tokens = tokensOf(expression);
      if (tokens.length === 0) continue;
      const key = tokens.join('');
      const sense = {
        language,
        kind,
        isLocal: expression.includes('*'),
        follows: expression.includes('+'),
        leads: expression.includes('>'),
      };
      this.#senses.set(key, (this.#senses.get(key) ?? []).concat(sense));
      if (objects(kind)) continue;
      for (let end = 1; end < tokens.length; end++) this.#openings.add(tokens.slice(0, end).join(''));
    }
  }
}

const isExpected = (sense: Sense, language?: string) =>
  !objects(sense.kind) && [language, 'en'].includes(sense.language);

/** Built when first needed, so that an idle process does not hold it. */
let lexicon: Lexicon | undefined;

/** Resolving a tag is slow, and turn-taking asks with the same few again and again. */
const resolvedTags = new Map<string | undefined, string | undefined>();
const MAX_RESOLVED_TAGS = 200;

function resolve(tag?: string): string | undefined {
  if (resolvedTags.size > MAX_RESOLVED_TAGS) resolvedTags.clear();
  if (!resolvedTags.has(tag)) resolvedTags.set(tag, withoutScript(languageOf(tag) ?? '') || undefined);
  return resolvedTags.get(tag);
}

/** The call's language decides. Failing that, a word that objects in any language is never taken for agreement. */
function choose(senses: Sense[], language: string | undefined, isFirst: boolean): Sense | undefined {
  const own = senses.filter((sense) => language && sense.language === language);
  const possible = own.length > 0 ? own : senses;
  const objections = possible.filter(({ kind }) => objects(kind));
  const usable = (objections.length > 0 ? objections : possible).filter(
    ({ isLocal, follows }) => (!isLocal || own.length > 0) && !(follows && isFirst),
  );
  return usable.find(({ kind }) => kind === 'filler') ?? usable[0];
}

/** The kinds of the expressions that make up the whole text, taking the longest each time. Undefined if it has other words. */
function read(text: string, tag: string | undefined, isPartial = false): Kind[] | undefined {
  if (text.length > MAX_CHARACTERS) return undefined;
  const known = (lexicon ??= new Lexicon());
  const language = resolve(tag);
  const rest = tokensOf(text);
  const found: { sense: Sense; senses: Sense[] }[] = [];
  let mayGrow = false;
  while (rest.length > 0 && found.length < MAX_EXPRESSIONS) {
    mayGrow ||= isPartial && known.opens(rest.join(''), language);
    let match: (typeof found)[number] | undefined;
    for (let end = rest.length; end > 0 && !match; end--) {
      const senses = known.sensesOf(rest.slice(0, end).join(''));
      const sense = choose(senses, language, found.length === 0);
      if (!sense) continue;
      match = { sense, senses };
      rest.splice(0, end);
    }
    if (!match) break;
    found.push(match);
  }
  // "No" agrees in a Polish call, but not beside English words, as in "no, thank you".
  const spoken = new Set(found.map(({ sense }) => sense.language));
  const kinds = found.map(
    ({ sense, senses }) =>
      (senses.find((other) => objects(other.kind) && spoken.has(other.language)) ?? sense).kind,
  );
  const isWhole = rest.length === 0 && found.at(-1)?.sense.leads === false;
  return isWhole || mayGrow ? kinds : undefined;
}
