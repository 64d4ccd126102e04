// Long numbers, spellings and dates of birth are given in groups, with long pauses and falling intonation between them.
import { isAcknowledgement, plainAnswer } from '../../common/language/keywords.js';
import { wordsOf } from '../../common/words.js';

const anyOf = (words: string) => words.trim().split(/\s+/).join('|');
/** Matches these alternatives at the start of a word, or anywhere in a script without spaces. */
const stems = (words: string) => new RegExp(`(?<![\\p{sc=Latin}\\p{sc=Cyrillic}])(?:${anyOf(words)})`, 'u');

const ABOUT_PHONE = stems(`
  (?:tele|cell)?phone mobile cell\\b whatsapp callback t[eé]l[eé](?:f|ph) m[oó]vil celular cellulare handy телефон फ़?ोन मोबाइल
  電話 电话 手机 전화 هاتف`);
const ABOUT_NUMBER = stems(`
  number digit code pin\\b otp zip postcode iban cvv n[uú]m[eé]r \\p{L}*nummer nomor d[ií]gito chiffre c[oó]digo codice
  номер код नंबर नम्बर कोड নম্বর எண் నంబర్ 番号 号码 號碼 手机号 번호 رقم`);
const ABOUT_SPELLING = stems(`
  spell spelt letter.by.letter deletre soletr [eé]p[eè]l buchstabier по.буквам स्पेलिंग वर्तनी スペル 綴り 철자`);
const ABOUT_EMAIL = stems('(?:your|my|tu|su|votre|ihre).e-?mail e-?mail.?ad+res+ adresse.e-?mail correo ईमेल');
const ABOUT_ACCOUNT = stems('card account tarjeta cuenta carte compte karte konto कार्ड खात');
const ABOUT_BIRTH = stems(`
  date.of.birth birth.?date d\\.?o\\.?b\\b when.(?:were|was).[^.?]*born fecha.de.nacimiento dat[ae].d[ei].na[is]
  geburtsdatum geboortedatum дат..рождения जन्म.?(?:तिथि|की.तारी) 生年月日 出生日期 생년월일 تاريخ.(?:ال)?ميلاد`);
/** A thing that is known by a short number, as in "room 214" or "flight number 370". */
const LABEL = `(?<![\\p{L}\\p{M}])(?:${anyOf(`
  room suite apartment flat floor table extension ext flight gate terminal seat row platform bus route highway page channel
  habitaci[oó]n vuelo puerta chambre vol porte zimmer flug gleis quarto voo volo kamer vlucht कमरा रूम फ़?्लाइट गेट सीट`)})(?: (?:number|n[uú]m[eé]ro|nummer|नंबर))?`;
const LABELS = new RegExp(LABEL, 'gu');
const ENDS_IN_LABEL = new RegExp(`${LABEL}(?: is)?$`, 'u');
const LABEL_DIGITS = 4;
/** A question that is answered with yes or no, such as "Is this the right number?" */
const YES_OR_NO = /^(?:is|are|was|do|does|did|shall|should)\b[^?]*\?/;
/** A question whose answer is an amount. */
const ABOUT_AMOUNT = stems(
  'how.(?:many|much|old|long) what.(?:year|time) the.number.of.(?:people|\\p{L}+s\\b)',
);

/** Each language's words for 0 to 9. Recognisers mostly write digits, but not all do. */
const DIGIT_WORDS = [
  'zero|oh one two three four five six seven eight nine',
  'शून्य|ज़ीरो|जीरो एक दो तीन चार पाँच|पांच छह|छः|छे सात आठ नौ',
  'shunya ek do teen char|chaar paanch|panch chhe|chheh saat aath nau',
  'cero uno dos tres cuatro cinco seis siete ocho nueve',
  'zéro un deux trois quatre cinq six sept huit neuf',
  'null eins zwei|zwo drei vier fünf sechs sieben acht neun',
  'zero um dois três quatro cinco seis|meia sete oito nove',
  'zero uno due tre quattro cinque sei sette otto nove',
  'nul een twee drie vier vijf zes zeven acht negen',
  'ноль один два три четыре пять шесть семь восемь девять',
  '〇|零 一|幺 二 三 四 五 六 七 八 九',
];
const DIGIT_OF = new Map(
  DIGIT_WORDS.flatMap((words) =>
    words.split(' ').flatMap((forms, digit) => forms.split('|').map((word) => [word, digit] as const)),
  ),
);
/** These belong to a number, but do not say what its digits are. */
const NUMBER_WORD = new RegExp(
  `^(?:${anyOf(`
    ten eleven twelve \\w+teen (?:twen|thir|for|fif|six|seven|eigh|nine)ty hundred thousand dash hyphen slash plus`)})$`,
);
const REPEATS = new Map(Object.entries({ double: 2, triple: 3, डबल: 2, ट्रिपल: 3 }));
const ALPHABET_WORD = new RegExp(
  `^(?:${anyOf(`
    alpha alfa bravo charlie delta echo foxtrot golf hotel india juliett? kilo lima mike november oscar papa quebec romeo
    sierra tango uniform victor whiske?y xray yankee zulu`)})$`,
);

/** "B as in boy", whole or not. */
const LETTER_WITH_WORD =
  /(?:^|\s)(?!I )\p{Lu}\.?,? (?:as in|for|like|comme|wie|como|come|de|di)(?: \p{L}+){0,2}\W*$/u;
const ADDRESS_MARK = /\w@|\w (?:dot|underscore|arroba) ?\w*\W*$/;
const DOMAIN =
  /(?:@|\bat\b|arroba).*(?:\w\.| (?:dot|punto|point|punkt) )(?:com|org|net|edu|gov|info|(?!co)[a-z]{2})\.?$/;

/** Prices, times and dates, none of which goes on after a pause. */
const QUANTITY = /(?:\p{Sc}\s*\d[\d,.]*|\d[:/]\d+|\d[.,]\d\d?|\d,\d{3}|\d\s*[%\p{Sc}]|\b[ap]\.? ?m)[.?!]?$/u;
const YEAR = /^(?:19|20)\d\d$/;
/** The last part of a date: a year in four digits, in two that cannot be a day or that follow a day and month, or in words. */
const YEAR_LAST = new RegExp(
  `(?:${anyOf(String.raw`
    (?:19|20)\d\d(?!\d) \b(?:3[2-9]|[4-9]\d)\b \b\d\d?\D{1,3}\d\d?\D{1,3}(?!19|20)\d\d\b \btwo.thousand
    \b(?:for|fif|six|seven|eigh|nine)ty\b \b(?:nineteen|twenty).(?:oh.\w|ten|eleven|twelve|\w+teen\b|twenty|thirty)`)})`,
  'u',
);
/** A date that begins with its year, as in East Asia, is whole once it has a month and a day. */
const YEAR_FIRST = /^\W*(?:19|20)\d\d(?:\D+\d\d?\D+\d|\W+\p{L}+\W+(?:the )?\d|\d{4})/u;
const DATE_PART = new RegExp(
  `(?:\\d\\p{L}{0,2}|\\b(?:${anyOf(`
    january february march april may june july august september october november december first second third
    (?:four|fif|six|seven|eigh|nin|ten|eleven|twelf|\\w+teen|\\w+tie)th`)}))[.,]?$`,
  'u',
);
const TOKEN = /[〇零一幺二三四五六七八九]|\p{Nd}+|[\p{L}\p{M}]+(?:['’]\p{L}+)?/gu;
/** Enough for a card number in words, with what introduces it. */
const TAIL_CHARACTERS = 300;
/** The most words of a group in any language, such as "beş yüz otuz iki". */
const GROUP_WORDS = { asked: 5, unasked: 3 };
/** The caller's own mention of a number counts within this many words of its start. */
const INTRODUCTION_WORDS = 3;

/** Whether the agent's words ask for a number, a spelling or an email address. */
export function asksForDictation(request: string): boolean {
  return asksFor(request.normalize('NFC').toLowerCase(), ABOUT_NUMBER, ABOUT_SPELLING, ABOUT_EMAIL);
}

function asksFor(asked: string, ...cues: RegExp[]): boolean {
  return !ABOUT_AMOUNT.test(asked) && !YES_OR_NO.test(asked) && cues.some((cue) => cue.test(asked));
}

/** Whether the utterance ends in the middle of a number, a spelling or a date of birth. `request` is the agent's last. */
export function isDictating(text: string, request: string, language?: string): boolean {
  const written = text.trimEnd().slice(-TAIL_CHARACTERS).normalize('NFC');
  const [said, asked] = [written.toLowerCase(), request.normalize('NFC').toLowerCase()];
  const awaitsDate = asksFor(asked, ABOUT_BIRTH);
  const lacksYear = awaitsDate && !hasYear(said);
  if (lacksYear && DATE_PART.test(said)) return true;
  const wasAsked = lacksYear || asksForDictation(request);
  if (awaitsDate && !wasAsked) return false;
  if (DOMAIN.test(said) || (!wasAsked && QUANTITY.test(said))) return false;
  if (LETTER_WITH_WORD.test(written) || ADDRESS_MARK.test(said)) return true;

  const run = trailingRun(written.match(TOKEN) ?? []);
  const { digits, numerals, words, letters } = run;
  if (isWhole(run, `${asked} ${said}`) || isLabel(run, wasAsked ? `${asked} ${said}` : said)) return false;
  const isIntroduced = [ABOUT_NUMBER, ABOUT_SPELLING, /\bcard is$/].some((cue) => cue.test(run.introduction));
  // A lone word such as "one", "do" or "Mike" has other meanings.
  if (letters > 0 && (letters + numerals > 1 || (wasAsked && /(?:^|\s)\p{L}\W*$/u.test(said)))) return true;
  if ((wasAsked || isIntroduced) && (numerals > 0 || words > 1)) return true;
  if (isIntroduced && /\b(?:is|it's|spel\w+)$/.test(run.introduction) && words + letters > 0) return true;
  const isAmount = numerals === 1 && (ABOUT_AMOUNT.test(asked) || YEAR.test(digits) || digits.endsWith('00'));
  if (!isAmount && (digits.length >= 3 || /^0\d/.test(digits))) return true;

  // A short piece may be a group in any language, or a misheard one.
  const [, earlier = '', piece = ''] = /^(.*[\p{Sentence_Terminal},]\s+)?(.*)$/su.exec(written) ?? [];
  const isReply = plainAnswer(piece, language) !== undefined || isAcknowledgement(piece, language);
  if (
    isReply ||
    /\p{L}\?$/u.test(piece) ||
    wordsOf(piece).length > GROUP_WORDS[wasAsked ? 'asked' : 'unasked']
  )
    return false;
  return wasAsked || (earlier !== '' && isDictating(earlier, request, language));
}

/** The digits and letters that end the text, with counts of how they were written, and the words before them. */
function trailingRun(tokens: string[]) {
  const run = {
    digits: '',
    firstGroup: '',
    lastGroup: '',
    numerals: 0,
    words: 0,
    letters: 0,
    isExact: true,
    introduction: '',
  };
  while (tokens.length > 0) {
    const token = tokens.at(-1) ?? '';
    const word = token.toLowerCase();
    const [digit, repeats] = [DIGIT_OF.get(word), REPEATS.get(word)];
    if (/^\p{Nd}/u.test(word)) {
      run.digits = word + run.digits;
      run.lastGroup ||= word;
      run.firstGroup = word;
      run.numerals++;
    } else if (digit !== undefined || repeats || NUMBER_WORD.test(word)) {
      run.digits = (digit?.toString() ?? run.digits.slice(0, 1).repeat((repeats ?? 1) - 1)) + run.digits;
      run.isExact &&= !NUMBER_WORD.test(word);
      run.words++;
    } else if (/^\p{Ll}$/u.test(word) || ALPHABET_WORD.test(word)) {
      // "A" and "I" are words, unless a letter comes before them or they begin the text.
      const isWord = /^[aI]$/.test(token) && !/^\p{L}?$/u.test(tokens.at(-2) ?? '');
      if (isWord) break;
      run.letters++;
    } else break;
    tokens.pop();
  }
  const before = tokens.slice(-INTRODUCTION_WORDS).join(' ');
  // An airline's code may come between, as in "flight BA 370".
  const followsLabel = ENDS_IN_LABEL.test(before.replace(/ \p{Lu}{2}$/u, '').toLowerCase());
  return { ...run, introduction: before.toLowerCase(), followsLabel };
}

function hasYear(said: string): boolean {
  return (/^(?:19|20)\d\d/.test(said.trimStart()) ? YEAR_FIRST : YEAR_LAST).test(said);
}

/** Whether the run is all of a label's short number, and `context` speaks of no longer number or code. */
function isLabel(run: ReturnType<typeof trailingRun>, context: string): boolean {
  const { followsLabel, digits, numerals, words, letters } = run;
  const isOneGroup = numerals === 1 ? words === 0 : numerals === 0 && words > 0;
  if (!followsLabel || !isOneGroup || letters > 1 || digits.length > LABEL_DIGITS) return false;
  const rest = context.replace(LABELS, '');
  return ![ABOUT_PHONE, ABOUT_NUMBER, ABOUT_ACCOUNT, ABOUT_SPELLING].some((cue) => cue.test(rest));
}

function isWhole(run: ReturnType<typeof trailingRun>, context: string): boolean {
  const { digits, firstGroup, lastGroup, numerals, letters, isExact } = run;
  if (letters > 0 || !isExact || !digits) return false;
  const [, count = ''] = /(\d+|\p{L}+)[ -](?:digits?|d[ií]gitos|chiffres|अंक)/u.exec(context) ?? [];
  const length = DIGIT_OF.get(count) ?? { ten: 10, twelve: 12, sixteen: 16 }[count] ?? Number(count);
  if (length > 0) return digits.length === length;
  if (digits.length === (/^3[47]/.test(digits) ? 15 : 16)) return passesLuhn(digits);
  // North America and India have ten digits, in groups such as 3-3-4 or 5-5. With a prefix, the length varies.
  const isUsual =
    numerals === 0 || numerals === digits.length || (firstGroup.length >= 3 && lastGroup.length >= 4);
  return ABOUT_PHONE.test(context) && /^[2-9]\d{9}$/.test(digits) && isUsual && !context.includes('+');
}

/** The checksum of payment cards. */
function passesLuhn(digits: string): boolean {
  const doubled = [0, 2, 4, 6, 8, 1, 3, 5, 7, 9];
  const values = Array.from(digits, Number).reverse();
  return values.reduce((sum, digit, at) => sum + (at % 2 ? (doubled[digit] ?? 0) : digit), 0) % 10 === 0;
}
