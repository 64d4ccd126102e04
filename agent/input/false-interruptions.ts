import { isAcknowledgement, isFiller, keywords } from '../../common/language/keywords.js';
import { wordsOf } from '../../common/words.js';

interface BackchannelContext {
  final: boolean;
  /** The agent had just asked a question. */
  wasAsked: boolean;
  /** The call's language tag, if it has one. */
  language?: string;
}

/** Whether the text is only a backchannel, such as "uh-huh". For an interim text, whether it may become one. */
export function isBackchannel(text: string, { final, wasAsked, language }: BackchannelContext): boolean {
  // After a question, "yes" and "thank you" are its answer.
  return wasAsked ? isFiller(text, language) : isAcknowledgement(text, language, !final);
}

/** Words that interrupt the agent, even in the middle of an echo. */
const STOPS = new Set(keywords(['stop', 'no']).flatMap((words) => (words.length === 1 ? words : [])));
/** STT mishears an echo more than a caller. Up to this share of its words may be wrong. */
const WRONG_SHARE = 1 / 3;
/** This many of the agent's words, repeated exactly while it speaks, are always an echo. */
const VERBATIM_WORDS = 5;
/** A new echo pauses the agent's speech within this many words. */
const OPENING_WORDS = 3;

/** How likely an echo is, judged from the audio. It is `known` once the call has had one. */
type Echo = 'known' | 'likely' | 'unlikely';

/** Marks the heard words that repeat the agent's in order: two in a row, or two with a misheard one between. */
function echoed(heard: string[], said: string[], final: boolean): boolean[] {
  const places = new Map<string, number[]>();
  said.forEach((word, at) => places.get(word)?.push(at) ?? places.set(word, [at]));
  const marks = heard.map((word) => heard.length === 1 && places.has(word));
  const agrees = (at: number, saidAt: number) => {
    const [word, own] = [heard[at], said[saidAt]];
    const isPartial = !final && at === heard.length - 1;
    return word !== undefined && (isPartial ? own?.startsWith(word) : own === word);
  };
  heard.forEach((word, at) => {
    for (const step of [1, 2])
      if (places.get(word)?.some((saidAt) => agrees(at + step, saidAt + step)))
        marks.fill(true, at, at + step + 1);
  });
  return marks;
}

/**
 * Whether the words could be the reply's first words misheard, as "Parents" for "Paris is". Most of their letters must
 * occur there in order.
 */
function resemblesOpening(heard: string[], said: string[]): boolean {
  const letters = heard.join('');
  const opening = said
    .slice(0, OPENING_WORDS)
    .join('')
    .slice(0, letters.length + 1);
  if (heard.length > OPENING_WORDS || letters.slice(0, 2) !== opening.slice(0, 2)) return false;
  let at = 0;
  const found = Array.from(letters).filter(
    (letter) => opening.includes(letter, at) && (at = opening.indexOf(letter, at) + 1),
  );
  return found.length > letters.length / 2;
}

/** One word out of a longer reply does not prove an echo, since a caller may begin with the same word by chance. */
export function isWeakEcho(text: string, said: string[]): boolean {
  return wordsOf(text).length === 1 && wordsOf(said.at(-1) ?? '').length > 1;
}

/** Removes the echo of the agent's latest replies, oldest first. Returns the whole text, its end, or an empty string. */
export function withoutEcho(text: string, said: string[], echo: Echo, final: boolean): string {
  const words = wordsOf(text);
  const heard = words.map((word) => word.text);
  const speeches = said.map((speech) => wordsOf(speech).map((word) => word.text));
  const isStop = (word: string) => STOPS.has(word);
  const own = ` ${speeches.flat().join(' ')} `;
  const isVerbatim = own.includes(` ${heard.join(' ')}${final ? ' ' : ''}`);
  if (isVerbatim && heard.length >= VERBATIM_WORDS) return '';
  // An interim match may still grow to `VERBATIM_WORDS`, so it is treated as echo until it is final.
  if (echo === 'unlikely') return isVerbatim && !final && !heard.some(isStop) ? '' : text;
  if (resemblesOpening(heard, speeches.at(-1) ?? []) && (isVerbatim || !heard.some(isStop))) return '';
  if (echo === 'likely' && heard.length === 1 && heard.some(isStop)) return text;

  const marks = echoed(heard, speeches.flat(), final);
  const others = heard.filter((_, at) => !marks[at]);
  const tail = words.slice(marks.lastIndexOf(true) + 1);
  if (others.length === heard.length)
    return echo === 'known' && heard.length === 1 && !final && !others.some(isStop) ? '' : text;
  if (tail.length <= 1 && others.length <= heard.length * WRONG_SHARE && !others.some(isStop)) return '';
  if (echo === 'likely') return text;
  const first = words.find((word, at) => (!marks[at] && isStop(word.text)) || word === tail[0]);
  return first && (isStop(first.text) || tail.length > 1) ? text.slice(first.index) : '';
}
