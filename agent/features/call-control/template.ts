import { decodeHTMLStrict } from 'entities/decode';
import { clip } from '../../../common/text.js';
import { PLACEHOLDER } from '../../../protocol/call-control.js';
import type { Variables } from '../../../protocol/end-user.js';
import { hasWords } from '../../output/markup.js';

const MAX_VALUE_CHARS = 300;
const MAX_FILLED_CHARS = 3000;

/** Marks where a placeholder had no value. No value can hold it, since it is a noncharacter. */
const GAP = '\uffff';
const SEPARATORS = String.raw`\s,;:、，：،—–-`;
const pattern = (source: string) => new RegExp(source, 'gu');

/** A gap with what belongs only to the missing value: a title that no other name follows, a suffix, or marks around it. */
const WITH_AFFIXES = pattern(
  String.raw`(?:\b(?:Mr|Mrs|Ms|Dr|Prof|Herr|Frau|Sra?)\.? (?!${GAP}[ ${GAP}]+\p{Lu}))?#?${GAP}(?:['’]s\b|様|さん|님| ?जी(?![\p{L}\p{M}])| ji\b)?`,
);
const ENCLOSED = pattern(String.raw`[\p{Ps}\p{Pi}"¡¿]${GAP}[\p{Pe}\p{Pf}"!?]`);
const ADJACENT = pattern(`${GAP}(?:[${SEPARATORS}]*${GAP})+`);
const OPENS_SENTENCE = pattern(
  String.raw`(?<=(?:^|[\p{Sentence_Terminal}¡¿\n]) *)${GAP}[\p{Sentence_Terminal}${SEPARATORS}]*(.?)`,
);
const ENDS_CLAUSE = pattern(
  String.raw`[${SEPARATORS}]*${GAP}(?= *(?:$|[\p{Terminal_Punctuation}\p{Pe}…—–\n]))`,
);

/** These characters open or close a tag, an expression, an entity or a placeholder. */
const LOOKALIKES: Record<string, string> = {
  '[': '(',
  ']': ')',
  '{': '(',
  '}': ')',
  '<': '‹',
  '>': '›',
  ';': ',',
};

/** One line in which nothing is markup, for the voice or for a client. */
function asText(value: Variables[string] | undefined): string {
  const text = decodeHTMLStrict(String(value ?? ''))
    .replace(/[[\]{}<>;]/g, (mark) => LOOKALIKES[mark] ?? '')
    .replace(/(?:[\s\\`~*]|\$(?=\$)|(?![\u200c\u200d])\p{C})+/gu, ' ');
  return clip(text.trim(), MAX_VALUE_CHARS);
}

/**
 * Puts the variables into a text that is spoken word for word. A placeholder with no value goes, with the punctuation
 * that set it off. The result is empty if no words are left.
 */
export function fillSpoken(template = '', variables: Variables = {}): string {
  const filled = template.replace(PLACEHOLDER, (_, written: string) => {
    const name = written.trim();
    return (Object.hasOwn(variables, name) && asText(variables[name])) || GAP;
  });
  const text = filled
    .replace(WITH_AFFIXES, GAP)
    .replace(ADJACENT, GAP)
    .replace(ENCLOSED, GAP)
    .replace(ADJACENT, GAP)
    .replace(OPENS_SENTENCE, (_, first: string) => (first === GAP ? '' : first.toUpperCase()))
    .replace(ENDS_CLAUSE, '')
    .replace(pattern(`(?<= )${GAP} +|${GAP}`), '');
  return hasWords(text) ? clip(text.trim(), MAX_FILLED_CHARS) : '';
}
