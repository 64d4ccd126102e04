import { wordsOf } from '../words.js';
import { LOCALES } from './locales/index.js';
import { eld } from './ngram-detector.js';
import { isRomanisedHindi } from './romanised-hindi.js';
import { withoutScript } from './tags.js';

/** The detector reads no further than this. */
const SAMPLE_CHARS = 400;
/** The bonus for a likely language, in the detector's points. One typical word scores about 100. */
const BONUS = { current: 100, expected: 50, builtIn: 50 };
/** People of every language say "OK", "thank you" and product names, and the detector misreads one or two words. */
const MIN_LATIN_WORDS = 3;
const PARTICLE_CHARS = 3;
/** Speech in another script often has English nouns in it, so this share of its own words is enough. */
const OTHER_SCRIPT_SHARE = 1 / 4;

const DETECTABLE = new Set(Object.values(eld.info().Languages));
/** Frequent characters that simplified Chinese writes differently. */
const TRADITIONAL = /[這們說嗎麼為請個開關幫還對沒燈]/u;

const CAPITALISED = /^\p{Lu}\p{Ll}/u;
const COMBINED_SCRIPTS: Record<string, RegExp> = {
  Hans: /\p{sc=Han}/u,
  Hant: /\p{sc=Han}/u,
  Jpan: /[\p{sc=Han}\p{sc=Hira}\p{sc=Kana}]/u,
  Kore: /\p{sc=Hang}/u,
};

const isLatin = (word: string) => /^[\p{sc=Latin}\p{M}]+$/u.test(word);
const scriptOf = (language: string) => new Intl.Locale(language).maximize().script;

/**
 * The language of a text, given the one in use so far and others that would be no surprise. A few words seldom
 * settle it, so it is `current` unless the text shows otherwise.
 */
export function detectLanguage(text: string, current: string, expected: string[] = []): string {
  const sample = text.slice(0, SAMPLE_CHARS).replace(/\S*[@/]\S*/g, ' ');
  const words = wordsOf(sample).filter((word) => /^[\p{L}\p{M}]+$/u.test(word.text));
  const others = words.flatMap((word) => (isLatin(word.text) ? [] : word.text));
  if (others.length > 0 && others.length >= words.length * OTHER_SCRIPT_SHARE) {
    const language = likeliest(others, current, [...expected, 'hi']);
    return language ?? byScript(others.join(''), [current, ...expected]) ?? current;
  }
  if (isRomanisedHindi(words.map((word) => word.text))) return 'hi-Latn';
  const latin = words.filter((word) => isLatin(word.text));
  // A name says nothing of the language in which it is given.
  const common = latin.filter(
    ({ index }, at) => at === 0 || !CAPITALISED.test(sample.slice(index, index + 2)),
  );
  if (latin.length < MIN_LATIN_WORDS || common.length < 2) return current;
  // Short words inside a name are no evidence either, as in "Avenida de los Insurgentes Sur".
  const isMostlyName = 2 * (latin.length - common.length) >= latin.length - 1;
  if (isMostlyName && common.slice(1).every((word) => word.text.length <= PARTICLE_CHARS)) return current;
  const favoured = scriptOf(current) === 'Latn' && current !== 'hi-Latn' ? current : 'en';
  return (
    likeliest(
      common.map((word) => word.text),
      favoured,
      [...expected, 'en'],
    ) ?? current
  );
}

/** The best-scoring language. Undefined if the detector knows too few of the words. */
function likeliest(words: string[], current: string, expected: string[]): string | undefined {
  const sample = words.join(
    /^[\p{sc=Han}\p{sc=Hira}\p{sc=Kana}\p{sc=Thai}]/u.test(words[0] ?? '') ? '' : ' ',
  );
  const known = [current, ...expected];
  let best: { language?: string; points: number } = { points: BONUS.current };
  for (const [code, score] of Object.entries(eld.detect(sample).getScores())) {
    const language = variantOf(code, sample, known);
    const bonus =
      (language === current ? BONUS.current : 0) +
      (known.includes(language) ? BONUS.expected : 0) +
      (known.includes(language) || LOCALES.has(language) ? BONUS.builtIn : 0);
    // A score is the mean points of the text's n-grams, p, given as p / (p + 25).
    const points = ((25 * score) / (1 - score)) * words.length + bonus;
    if (points > best.points) best = { language, points };
  }
  if (!best.language) return undefined;
  // The detector takes a language that it lacks for some other of the same script.
  const isMistaken =
    !DETECTABLE.has(withoutScript(current)) &&
    scriptOf(best.language) === scriptOf(current) &&
    (best.language !== 'en' || words.length < MIN_LATIN_WORDS);
  return isMistaken ? current : best.language;
}

/** The first of the known languages, or else of the built-in ones, that is written in the text's script. */
function byScript(text: string, known: string[]): string | undefined {
  return [...known, 'zh', ...LOCALES.keys()].find((language) => {
    const script = scriptOf(language) ?? 'Zzzz';
    try {
      return (COMBINED_SCRIPTS[script] ?? new RegExp(`\\p{sc=${script}}`, 'u')).test(text);
    } catch {
      // ISO 15924 names some scripts that Unicode does not.
      return false;
    }
  });
}

/** The detector has one code for Malay and Indonesian, and one for both ways of writing Chinese. */
function variantOf(code: string, sample: string, known: string[]): string {
  if (code === 'ms') return known.includes('ms') ? code : 'id';
  return code === 'zh' && (known.includes('zh-Hant') || TRADITIONAL.test(sample)) ? 'zh-Hant' : code;
}
