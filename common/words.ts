const segmenter = new Intl.Segmenter(undefined, { granularity: 'word' });

/** Matches a letter of a script that is written without spaces between words. */
export const UNSPACED =
  /[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}\p{sc=Thai}\p{sc=Lao}\p{sc=Khmer}\p{sc=Myanmar}\p{sc=Tibetan}]/u;

export interface Word {
  /** In lower case, without apostrophes. */
  text: string;
  /** Where it starts in the text that it came from. */
  index: number;
}

export function wordsOf(text: string): Word[] {
  return [...segmenter.segment(text)]
    .filter(({ isWordLike }) => isWordLike)
    .map(({ segment, index }) => ({ text: segment.normalize().toLowerCase().replace(/['’]/g, ''), index }));
}
