import { plainAnswer } from '../../common/language/keywords.js';
import { UNSPACED } from '../../common/words.js';
import { QUESTION } from '../output/speech.js';
import { ENGLISH_ENDINGS } from './english-endings.js';

/** Evidence that a turn is over, in log-odds. Zero is wording that could as well end a sentence as not. */
const EVIDENCE = { answer: 9, question: 1.5, stranded: 4, comma: -1.5, doubtful: -1.5, dangling: -15 };
/** For each step of the table of English endings. */
const PER_STEP = 0.75;
/** One or two words are more often a sentence's start than all of it, unless they answer a question. */
const FEW_WORDS = { most: 2, asked: 2, unasked: -0.75 };

/** Only an utterance's end matters. */
const TAIL_CHARACTERS = 200;

const ENDINGS = new Map(
  ENGLISH_ENDINGS.flatMap(([score, endings]) => [...set(endings)].map((ending) => [ending, score] as const)),
);

/**
 * How strongly an utterance's last words say that it is finished, in log-odds. A full stop is ignored, since some STT
 * models always add one.
 */
export function wordingEvidence(text: string, language: string | undefined, wasAsked: boolean): number {
  const tail = text.trimEnd().slice(-TAIL_CHARACTERS).normalize('NFC').replaceAll('’', "'");
  const written = tail.match(/[\p{L}\p{M}\p{N}]+(?:'\p{L}+)?/gu) ?? [];
  const words = written.map((word) => word.toLowerCase());
  const asks = QUESTION.test(tail.split(/(?<=\p{Sentence_Terminal})\s*(?=[\p{L}\p{N}])/u).at(-1) ?? '');
  const hasComma = !asks && /[,;:，、،]$/u.test(tail);
  // The "A" that answers "A or B?" is not an article.
  if (wasAsked && written.join() === 'A') return FEW_WORDS.asked;
  if (/(?:[…—–-]|\.\.)$/u.test(tail)) return EVIDENCE.dangling;
  // "No," may be the whole answer, or the start of a longer one.
  if (plainAnswer(tail, language) ?? isSetPhrase(words, language)) return hasComma ? 0 : EVIDENCE.answer;

  const lastWords = hasWordLists(language) ? lastWordsEvidence(tail, written, words, asks) : 0;
  if (lastWords === EVIDENCE.dangling) return lastWords;
  const isShort = words.length <= FEW_WORDS.most && !UNSPACED.test(tail);
  const length = isShort ? FEW_WORDS[wasAsked ? 'asked' : 'unasked'] : 0;
  return lastWords + length + (asks ? EVIDENCE.question : 0) + (hasComma ? EVIDENCE.comma : 0);
}

/** Whether the words are set phrases, alone or with a plain answer, as in "okay, bye". */
function isSetPhrase(words: string[], language: string | undefined): boolean {
  const said = words.join(' ');
  const rest = said.replace(SET_PHRASES, '').trim();
  return rest !== said && (rest === '' || plainAnswer(rest, language) !== undefined);
}

function lastWordsEvidence(tail: string, written: string[], words: string[], asks: boolean): number {
  const [last = '', before = ''] = words.toReversed();
  const amongHindi = words.some((word) => HINDI_MARKERS.has(word));
  // The last word of "Aap kahan the" or "plan A" is not an article.
  if ((amongHindi && last === 'the') || (written.at(-1) === 'A' && words.length > 1)) return 0;
  if (asks && last === 'i' && INVERTED.test(`${before} i`)) return 0;
  if (DANGLING.has(last) || (amongHindi && DANGLING_AMONG_HINDI.has(last) && !asks)) return EVIDENCE.dangling;
  if (DOUBTFUL_HINDI.has(last)) return EVIDENCE.doubtful;
  if (PREPOSITIONS.has(last)) {
    const isStranded = BEFORE_STRANDED.has(before) || before.endsWith('ing');
    const sentence = tail.split(/[.?!]\s+/).at(-1) ?? '';
    const opening = sentence.toLowerCase().split(/[\s,]+/, 2);
    const opensQuestion = opening.some((word) => QUESTION_WORDS.has(word));
    if (isStranded && opensQuestion) return EVIDENCE.stranded;
    // "Which folder should I save it to" may be whole. "What is the price of" is not.
    if (!asks) return opensQuestion && INVERTED.test(sentence) ? EVIDENCE.doubtful : EVIDENCE.dangling;
  }
  const usual = PER_STEP * (ENDINGS.get(`${before}_${last}`) ?? ENDINGS.get(last) ?? 0);
  // A question often ends on a word that a statement would not: "Do you know where it is?"
  return asks ? Math.max(usual, EVIDENCE.doubtful) : usual;
}

/**
 * The lists cover English, India's languages (often mixed with English) and `multi`. They would misread others: German
 * ends sentences on "an".
 */
function hasWordLists(language = 'en'): boolean {
  return /^(?:en|hi)\b|[-_]in$/i.test(language.replace('_', '-')) || !/^[a-z]{2,3}(?:[-_]|$)/i.test(language);
}

function set(words: string): ReadonlySet<string> {
  return new Set(words.normalize('NFC').trim().split(/\s+/));
}

/** A sentence ends on one of these only if it is a question, such as "what is it for?". */
const PREPOSITIONS = set(`
  to of for from with at into onto than as toward towards between among upon via during until till
  about without within against`);

/** Words that a sentence hardly ever ends on. */
const DANGLING = set(`
  a an the my your our their every and or but because if unless although whether whereas nor
  i i'm i'll i'd i've we're we'll we've you're you'll they're they'll it's that's there's what's let's
  wanna gonna um umm uh uhh uhm er erm
  और लेकिन मगर या कि क्योंकि अगर जब जो यानी मतलब का के को से में ने उम उम्म अं
  aur lekin magar ki kyunki kyonki kyuki agar jab yaani yani matlab ka ke ko se mein ne`);

/** Words that can end a sentence, but more often come in the middle of one. */
const DOUBTFUL_HINDI = set(`
  की पर तक तो फिर लिए साथ मैं मुझे मेरा मेरी मेरे हम हमें आपका आपकी एक वो यह ये इस उस
  par tak toh phir liye saath mujhe mera meri mere hum humein aapka aapki ek woh wo yeh`);

/** Romanised Hindi that is also English, and so counts only among other Hindi words. */
const DANGLING_AMONG_HINDI = set('me main ya pe');
const HINDI_MARKERS = set(`
  hai hain tha thi kya kahan kaha kab kaise kyun mujhe mera meri mere aap hum tum nahi nahin ghar kal aaj
  ka ke ki ko se mein aur gaye rahe woh yeh`);

/** A question's order of words. */
const INVERTED =
  /\b(?:am|are|was|were|do|does|did|have|has|can|could|may|shall|should|will|would) (?:i|you|we|they|he|she|it)\b/i;
const QUESTION_WORDS = set("what what's who who's whom where where's which");
/** What comes before a preposition that ends a question. Words in -ing do too. */
const BEFORE_STRANDED = set(`
  it this that these those you he she they we i one made come came talk speak belong look wait good used`);

/** Besides a plain yes, no or thanks: whole utterances that need nothing after them, however they sound. */
const SET_PHRASES = new RegExp(
  `(?<=^| )(?:${[
    '(?:all )?right|correct|fine|stop|(?<= )please|hello|hi|bye|goodbye',
    "(?:i (?:don't )?(?:think|hope|guess) so)|i'd love to|of course|go on|go ahead|not really|that's (?:it|all|right)",
    '(?<=(?:yes|yeah|no) )(?:i|it|we|they|he|she) (?:am|is|are|was|do|does|did|have|has|can|will)',
    'जी|अच्छा|बस|रुको|नमस्ते',
    'ji|accha|achha|bas|ruko|namaste',
  ].join('|')})(?= |$)`,
  'gu',
);
