import { describe, expect, test } from 'vitest';
import { isBackchannel } from '../../../agent/input/false-interruptions.ts';
import { keywords, plainAnswer } from '../../../common/language/keywords.ts';
import { SHORT_REPLIES } from '../../../common/language/locales/short-replies.ts';
import { languageOf, withoutScript } from '../../../common/language/tags.ts';

const goesOn = (text, language, context) =>
  isBackchannel(text, { final: true, wasAsked: false, language, ...context });
const interim = (text, language) => goesOn(text, language, { final: false });
/** The expressions in these columns of a row that can stand alone. */
const listed = (language, ...columns) =>
  columns
    .flatMap((column) => SHORT_REPLIES[language].split('|')[column]?.split(',') ?? [])
    .map((expression) => expression.replace('*', '').trim())
    .filter((expression) => expression && !/[+>]/.test(expression));

const OFFERED = {
  Sarvam: 'as bn brx doi en gu hi kn kok ks mai ml mni mr ne od pa sa sat sd ta te ur',
  Azure: `af am ar as az bg bn bs ca cs cy da de el en es et eu fa fi fil fr ga gl gu he hi hr hu hy id is it ja jv ka kk
    km kn ko lo lt lv mk ml mn mr ms mt my nb ne nl or pa pl ps pt ro ru si sk sl so sq sr sv sw ta te th tr uk ur uz vi
    wuu yue zh zu`,
  'Whisper, beyond those': 'ba be bo br fo ha haw ht jw la lb ln mg mi nn oc sn su tg tk tt yi yo',
};

test.for(Object.entries(OFFERED))('each language of %s has a yes, thanks and a no', ([, codes]) => {
  for (const code of codes.split(/\s+/)) {
    const language = withoutScript(languageOf(code));
    const noes = [...listed(language, 3), ...keywords(['no'], [language]).map((words) => words.join(' '))];
    const answers = [listed(language, 0), listed(language, 2), noes].map(([first]) =>
      plainAnswer(first, code),
    );
    expect(answers, code).toEqual(['yes', 'thanks', 'no']);
  }
});

test('in its own language, each agreement lets her go on: alone, repeated and as it grows', () => {
  const stopping = Object.keys(SHORT_REPLIES).flatMap((language) =>
    listed(language, 0, 1, 2).filter((text) => {
      const starts = text.split(' ').map((_, at, words) => words.slice(0, at + 1).join(' '));
      const isWhole = goesOn(text, language) && goesOn(`${text}, ${text}.`, language);
      // An interim "no" cannot wait for "problem".
      const startsWithNo = language === 'en' && /^not? /.test(text);
      return !isWhole || !(startsWithNo || starts.every((start) => interim(start, language)));
    }),
  );
  expect(stopping).toEqual([]);
});

test('each no and wait stops her at once, in its own language and when the language is unknown', () => {
  const ignored = Object.keys(SHORT_REPLIES).flatMap((language) =>
    [
      ...listed(language, 3, 4),
      ...keywords(['no', 'stop'], [language]).map((words) => words.join(' ')),
    ].filter((text) => [language, 'multi'].some((tag) => goesOn(text, tag) || interim(text, tag))),
  );
  expect(ignored).toEqual([]);
});

describe.for([undefined, 'en-US'])('with the language %s', (language) => {
  test.for([
    'Thank you.',
    'Thankyou',
    'Makes sense.',
    'Oh, okay, yeah, that makes sense. Thank you so much!',
    'Yes sir',
    'Thanks for your help',
    'Thank you so much for letting me know',
    "That's awesome",
    "That's amazing",
    "That's really helpful",
    'Oh, that sounds so good',
    'That would be great',
    'Well, thank you',
    'No problem',
    'No worries',
    'Yes please',
    'Mmmm',
    'Mm-hmm',
    'Cooool',
    'Jaja, genau. Danke schön.',
    'Merci beaucoup',
    'はいはい、なるほどですね。ありがとうございます',
    '对对对，明白了，谢谢你',
    'ครับๆ เข้าใจแล้วครับ',
    '네네 알겠습니다',
    'حسناً، شكراً جزيلاً',
    'हां जी, समझ गया। थैंक यू',
    'Ναι, ευχαριστώ πολύ',
    'Tack så mycket',
    'Takk',
  ])('"%s" lets her go on', (text) => expect(goesOn(text, language)).toBe(true));

  test.for([
    'No thank you',
    'Thanks, but',
    'Thanks, bye',
    'That makes no sense',
    "That doesn't make sense",
    'Okay stop',
    'Okay, wait',
    'Yes, and the other one',
    'Yes 2',
    'Nooo',
    'Uh-uh',
    'Mm-mm',
    'Uh oh',
    "That's wrong",
    "That's not great",
    "That's really",
    'That would be',
    'Thanks for nothing',
    'Thanks for nothing, cancel it',
    'Well, no',
    'Well',
    'Please',
    'No, please',
    'Sir?',
    'Ava',
    'Hello?',
    'Hi',
    'What?',
    'Just',
    'That',
    'Nein danke',
    'ううん',
    '好，不对',
    'ไม่ใช่ครับ',
    'yes '.repeat(40),
  ])('"%s" stops her', (text) => expect(goesOn(text, language)).toBe(false));

  test('an interim stops her at the first word that cannot be agreement', () => {
    const grows = (...texts) => texts.map((text) => interim(text, language));
    expect(grows('That', 'That ma', 'That makes', 'That makes no')).toEqual([true, true, true, false]);
    expect(grows('Thanks a', 'Thanks but', 'No', 'Wait', 'Okay no')).toEqual([
      true,
      false,
      false,
      false,
      false,
    ]);
  });
});

test.for([
  ['Ne.', ['el', 'ko-KR'], ['cs', 'hr']],
  ['No.', ['pl', 'cs-CZ'], ['es']],
  ['Tak.', ['pl-PL', 'da'], ['id', 'ms']],
  ['Jo.', ['sv', 'cs'], ['sq']],
  ['No tak, dziękuję', ['pl'], []],
  ['No, thank you', [], ['pl']],
])('"%s" agrees in %j, and stops her in %j and in any other call', ([text, agreeing, refusing]) => {
  for (const language of agreeing) expect(goesOn(text, language), language).toBe(true);
  for (const language of [...refusing, 'en', 'multi', 'unknown', undefined])
    expect([goesOn(text, language), interim(text, language)], language).toEqual([false, false]);
});

test('over her closing question, all but a filler is the answer', () => {
  const isAnswer = (text, language) => !goesOn(text, language, { wasAsked: true });
  for (const text of ['Yes.', 'Mm-hmm', 'Uh-huh', 'Thank you', 'Hmm, ja'])
    expect(isAnswer(text), text).toBe(true);
  for (const text of ['Hmm.', 'Um, er', 'Haha']) expect(isAnswer(text), text).toBe(false);
  expect([isAnswer('Ha.', 'uz'), isAnswer('Ha.', 'en')]).toEqual([true, false]);
});

test.for([
  ['Um, yeah.', 'en', 'yes'],
  ['No, thank you.', 'en', 'no'],
  ['Thanks a lot', undefined, 'thanks'],
  ['Tak', 'pl', 'yes'],
  ['Tak', 'da', 'thanks'],
  ['Tak', 'id', 'no'],
  ['No, wait', 'en', undefined],
  ['Yes, and', 'en', undefined],
  ['Hindi', 'en', undefined],
  ['Hmm', 'en', undefined],
  ['', 'en', undefined],
])('%j in %s is a plain %s', ([text, language, answer]) => expect(plainAnswer(text, language)).toBe(answer));
