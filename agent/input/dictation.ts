// Phone numbers, card numbers and spellings are given in groups, with long pauses and falling intonation between them.

const anyOf = (words: string) => words.trim().split(/\s+/).join('|');
/** Matches these alternatives at the start of a word, or anywhere in a script without spaces. */
const stems = (words: string) => new RegExp(`(?<![\\p{sc=Latin}\\p{sc=Cyrillic}])(?:${anyOf(words)})`, 'u');

const PHONE = `
  (?:tele|cell)?phone mobile cell\\b whatsapp callback t[eé]l[eé](?:f|ph) m[oó]vil celular cellulare handy телефон फ़?ोन मोबाइल
  電話 电话 手机 전화 هاتف`;
const ABOUT_PHONE = stems(PHONE);
const ABOUT_NUMBER = stems(`
  ${PHONE} number digit card account code pin\\b otp zip postcode reference iban id\\b
  n[uú]m[eé]r \\p{L}*nummer nomor d[ií]gito chiffre c[oó]digo codice tarjeta carte\\b cart[aã]o \\p{L}*karte номер код карт
  नंबर नम्बर कार्ड कोड নম্বর எண் నంబర్ 番号 号码 號碼 번호 رقم`);
const ABOUT_SPELLING = stems(`
  spell spelt letter.by.letter e-?mail deletre soletr [eé]p[eè]l buchstabier по.буквам स्पेलिंग वर्तनी スペル 綴り 철자`);
/** A question whose answer is an amount, although it may mention a number or a card. */
const ABOUT_AMOUNT = stems('how.(?:many|much|old|long) number.of what.(?:year|time)');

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
  '〇|零 一 二 三 四 五 六 七 八 九',
];
const DIGIT_OF = new Map(
  DIGIT_WORDS.flatMap((words) =>
    words.split(' ').flatMap((forms, digit) => forms.split('|').map((word) => [word, digit] as const)),
  ),
);
/** Their place in a group's digits is unknown, but they show that it is being given. */
const NUMBER_WORD = new RegExp(
  `^(?:${anyOf('ten eleven twelve \\w+teen (?:twen|thir|for|fif|six|seven|eigh|nine)ty hundred thousand')})$`,
);
const REPEATS = new Map(Object.entries({ double: 2, triple: 3, डबल: 2, ट्रिपल: 3 }));
const SEPARATORS = new Set('dash hyphen slash dot underscore plus'.split(' '));
const ALPHABET_WORD = new RegExp(
  `^(?:${anyOf(`
    alpha alfa bravo charlie delta echo foxtrot golf hotel india juliett? kilo lima mike november oscar papa quebec romeo
    sierra tango uniform victor whiske?y xray yankee zulu`)})$`,
);

/** Amounts, times, decimals and dates, none of which goes on after a pause. */
const QUANTITY = /(?:\p{Sc}\s*\d[\d,.]*|\d(?:[:.,/]\d+)+|\d\s*[%\p{Sc}]|\b[ap]\.? ?m)[.?!]?$/iu;
const YEAR = /^(?:19|20)\d\d$/;
const TOKEN = /[〇零一二三四五六七八九]|\p{Nd}+|[\p{L}\p{M}]+(?:['’]\p{L}+)?/gu;
/** Enough for a card number in words, with what introduces it. */
const TAIL_CHARACTERS = 300;

/**
 * Whether the utterance ends in the middle of a number or a spelling. `request` is what the agent last asked for, which
 * may say that one is coming, and how long it is.
 */
export function isDictating(text: string, request: string): boolean {
  const written = text.trimEnd().slice(-TAIL_CHARACTERS).normalize('NFC');
  const [said, asked] = [written.toLowerCase(), request.normalize('NFC').toLowerCase()];
  const cue = `${asked} ${said}`;
  // Recognisers write the rising tone of an unfinished number as a question.
  if (ABOUT_AMOUNT.test(asked) || /\p{L}{2}\?$/u.test(said)) return false;
  // An address that has reached its domain is whole.
  if (/(?:@|\bat\b).*(?:\w\.| dot )(?:com|org|net|edu|gov|io|in|uk|de)\.?$/.test(said)) return false;
  if (/\b\p{L}\.? (?:as in|for|like) \p{L}+\W*$/u.test(said.replace(/\b[ai] (?:for|like)\b/g, '')))
    return true;

  const isCued = ABOUT_NUMBER.test(cue) || ABOUT_SPELLING.test(cue);
  if (!isCued && QUANTITY.test(said)) return false;
  const { digits, groups, letters, isExact } = trailingRun(written.match(TOKEN) ?? [], isCued);
  if (letters === 0 && isExact && isWhole(digits, said, cue)) return false;
  if (isCued) return groups + letters > 0;
  if (letters > 0) return letters + groups > 1;
  if (groups === 1 && (YEAR.test(digits) || digits.endsWith('00'))) return false;
  return digits.length >= 3 || (digits.length === 2 && digits.startsWith('0'));
}

/** The digits and letters that end the text. `isExact` is false if a number among them could not be read as digits. */
function trailingRun(tokens: string[], isCued: boolean) {
  const run = { digits: '', groups: 0, letters: 0, isExact: true };
  for (const token of tokens.toReversed()) {
    const word = token.toLowerCase();
    const digits = /^\p{Nd}/u.test(word) ? word : DIGIT_OF.get(word)?.toString();
    const repeats = REPEATS.get(word);
    if (digits !== undefined) {
      run.digits = digits + run.digits;
      run.groups++;
    } else if (repeats) {
      run.digits = run.digits.slice(0, 1).repeat(repeats - 1) + run.digits;
      run.groups++;
    } else if (isCued && NUMBER_WORD.test(word)) {
      run.groups++;
      run.isExact = false;
    } else if (
      /^\p{sc=Latin}$/u.test(word) ||
      ALPHABET_WORD.test(word) ||
      (isCued && /^\p{Lu}+$/u.test(token))
    ) {
      // "A" and "I" are words, unless letters follow them or were asked for.
      if (!isCued && /^[aI]$/.test(token) && run.letters === 0) break;
      run.letters++;
    } else if (!SEPARATORS.has(word)) break;
    else if (isCued) run.groups++;
  }
  return run;
}

function isWhole(digits: string, said: string, cue: string): boolean {
  const [, count = ''] = /(\d+|\p{L}+)[ -](?:digits?|d[ií]gitos|chiffres|अंक)/u.exec(cue) ?? [];
  const length = DIGIT_OF.get(count) ?? { ten: 10, twelve: 12, sixteen: 16 }[count] ?? Number(count);
  if (length > 0) return digits.length >= length;
  if (digits.length === (/^3[47]/.test(digits) ? 15 : 16)) return passesLuhn(digits);
  // Ten digits are a whole number in North America and India. With a prefix, the length varies.
  return ABOUT_PHONE.test(cue) && /^[2-9]\d{9}$/.test(digits) && !/\+|\bplus\b/.test(said);
}

/** The checksum of payment cards. */
function passesLuhn(digits: string): boolean {
  const doubled = [0, 2, 4, 6, 8, 1, 3, 5, 7, 9];
  const values = Array.from(digits, Number).reverse();
  return values.reduce((sum, digit, at) => sum + (at % 2 ? (doubled[digit] ?? 0) : digit), 0) % 10 === 0;
}
