import fc from 'fast-check';
import { expect, test } from 'vitest';
import { endpointingDelayMs, finalizeDelayMs, readText } from '../../../agent/input/end-of-turn.js';

const QUICK = 150;
const HESITANT = 1100;
const PATIENT = 2000;

const DICTATING = 1700;

const FINISHED = { likelihood: 0.95, fadeDb: 12, dropDb: 40 };
const BROKEN_OFF = { likelihood: 0.05, fadeDb: 0, dropDb: 40 };

const delay = ({ text, language, reply = '', endsTurn, ...sound }) =>
  endpointingDelayMs(readText(text, language, reply), sound, endsTurn);

/** As recognisers write it: bare, and with a capital and a full stop whatever was said. */
const spellings = (text) => [text, `${text[0].toUpperCase()}${text.slice(1)}.`];

test.each(
  [
    'I want to go to',
    'I want to go to…',
    'I want to go...',
    'book a table and',
    'can you call the',
    'what is the weather in the',
    'what is the price of',
    'how do I get to',
    'it was, um',
    'I think I’m',
    'मुझे दिल्ली जाना है और',
    'मैं दिल्ली से',
    'मैं सोच रहा था कि।',
    'mujhe Delhi jaana hai lekin',
    'mujhe kal Mumbai me',
  ].flatMap(spellings),
)('"%s" is waited for, even if it sounds finished', (text) => {
  expect(delay({ text, ...FINISHED })).toBe(PATIENT);
});

test.each(
  [
    'yes',
    'no',
    'stop',
    'thank you',
    'no, thank you',
    'yes please',
    'yes it is',
    'I think so',
    'okay, bye',
    'all right, thanks, goodbye',
    'yeah, sure',
    'nope',
    'cancel',
    'dhanyavaad',
    'shukriya',
    'धन्यवाद',
    'शुक्रिया',
    'हाँ',
    'जी नहीं',
    'theek hai',
  ]
    .flatMap(spellings)
    .concat('ठीक है।'),
)('"%s" is answered quickly, however it sounds', (text) => {
  expect(delay({ text, ...BROKEN_OFF })).toBe(QUICK);
});

test.each(
  [
    'I want to go to Paris',
    'what is it for',
    'where are you from',
    'okay, what are you talking about',
    'मुझे दिल्ली जाना है',
    'mujhe Delhi jaana hai',
  ]
    .flatMap(spellings)
    .concat('What time is it?'),
)('"%s" is quick unless it sounds broken off', (text) => {
  expect(delay({ text })).toBeLessThan(350);
  expect(delay({ text, likelihood: 0.8, fadeDb: 5 })).toBe(QUICK);
  expect(delay({ text, ...BROKEN_OFF })).toBeGreaterThanOrEqual(HESITANT);
});

test.each(
  ['the weather is', 'I would like a large', 'can you give me your new', 'it has been'].flatMap(spellings),
)('"%s" is quick only if it sounds clearly finished', (text) => {
  expect(delay({ text, ...FINISHED })).toBeLessThan(350);
  expect(delay({ text, likelihood: 0.6, fadeDb: 2 })).toBeGreaterThanOrEqual(HESITANT);
  expect(delay({ text })).toBeGreaterThan(900);
});

test.each(['aap kahan the', 'take plan A', 'Which folder should I save the file to.'])(
  '"%s" may be whole',
  (text) => {
    expect(delay({ text, ...FINISHED })).toBe(QUICK);
  },
);

test('the wait is graded, not stepped', () => {
  const waits = [0.5, 0.55, 0.6, 0.65, 0.7].map((likelihood) =>
    delay({ text: 'I want to go to Paris', likelihood, fadeDb: 0 }),
  );
  expect(new Set(waits).size).toBe(waits.length);
});

test('a trailing comma lengthens the wait, and after a short answer the sound decides', () => {
  const sound = { likelihood: 0.6, fadeDb: 2 };
  const text = 'When you get to the station';
  expect(delay({ text: `${text}, `, ...sound })).toBeGreaterThan(delay({ text, ...sound }));
  expect(delay({ text: 'No,', ...FINISHED })).toBe(QUICK);
  expect(delay({ text: 'No,', likelihood: 0.3 })).toBeGreaterThanOrEqual(HESITANT);
});

test('a question mark counts in any script, but only on the last sentence', () => {
  const wording = (text, language) => readText(text, language, '').wording;
  expect(wording('Τι ώρα είναι τώρα;', 'el')).toBe(wording('Wie spät ist es?', 'de'));
  expect(wording('Что? Я хочу заказать билет', 'ru')).toBe(wording('Я хочу заказать билет', 'ru'));
});

test('a word or two is taken for the whole turn sooner when she has asked a question', () => {
  const answer = { text: 'Lisbon.', likelihood: 0.55, fadeDb: 0 };
  expect(delay({ ...answer, reply: 'I can book that. Where are you going? Take your time.' })).toBeLessThan(
    350,
  );
  expect(delay({ ...answer, reply: 'It is booked.' })).toBe(HESITANT);
});

test("the provider's judgement outweighs the sound, but only shortens the wait after a dangling word", () => {
  expect(delay({ text: 'turn it on', likelihood: 0.4, endsTurn: true })).toBe(QUICK);
  expect(delay({ text: 'I want to go to', endsTurn: true })).toBe(HESITANT);
});

test('English words mean nothing in German, but count in the languages of India', () => {
  expect(delay({ text: 'Mach das Licht an.', language: 'de-DE', ...FINISHED })).toBe(QUICK);
  for (const language of ['en_GB', 'hi', 'ta-IN', 'multi'])
    expect(delay({ text: 'I need an', language })).toBe(PATIENT);
});

const PHONE = 'Thanks. What is your phone number?';
const CARD = 'Please read me the number on your card.';
const SPELL = 'Could you spell that?';
const BORN = 'Thank you. And your date of birth?';

test.each([
  ['415.', ''],
  ['415. 555.', ''],
  ['Call me on 98765.', ''],
  ['Four one five.', ''],
  ['My card number is 2024.', ''],
  ['My number is 4.', ''],
  ['06.', ''],
  ['J O H.', ''],
  ['It is K-O-W.', ''],
  ['B as in boy.', ''],
  ['Kilo Oscar.', ''],
  ['नौ आठ सात।', ''],
  ['Mi número es seis uno.', ''],
  ['一三八。', ''],
  ['41.', PHONE],
  ['Double four.', PHONE],
  ['Ninety eight, seventy.', PHONE],
  ['(415) 555-01.', PHONE],
  ['+44 7700 9001.', PHONE],
  ['07700 90012.', PHONE],
  ['4242.', CARD],
  ['4242. 4242. 4242.', CARD],
  ['4242 4242 4242 4243.', CARD],
  ['2000.', CARD],
  ['12.', 'What are the last four digits?'],
  ['S.', SPELL],
  ['A.', SPELL],
  ['KOW.', SPELL],
  ['J, dot.', 'What is your email?'],
  ['12 34.', 'Wie lautet Ihre Kundennummer?'],
  ['415.', 'Can I have the phone number of the account holder?'],
  ['Fifty dollars, on card 4111 1111.', 'How much would you like to pay?'],
  ['john.smith.', 'What is your email?'],
  ['john.smith@gmail', ''],
  ['Zéro six. Douze.', ''],
  ['Soixante et onze.', 'Quel est votre numéro ?'],
  ['공일공', '전화번호가 뭐예요?'],
  ['482. Aid,', ''],
  ['Four one five?', ''],
  ['91 98765 432.', PHONE],
  ['D comme Daniel.', ''],
  ['Bee.', SPELL],
  ['090。', '電話番号を教えてください。'],
  ['The third.', BORN],
  ['The third. Of March.', BORN],
  ['Of course I can, it is March the twenty first.', BORN],
  ['The 3rd of March. Nineteen.', BORN],
  ['03/03.', BORN],
  ['3. 3. 19.', BORN],
  ['March 31.', 'When were you born?'],
  ['El tres. De marzo.', '¿Cuál es su fecha de nacimiento?'],
  ['1984年。3月。', '生年月日を教えてください。'],
  ['March 3rd, 1984. 415.', 'What are your date of birth and phone number?'],
  ['Extension 500.', PHONE],
  ['My account number is under room 214.', ''],
  ['Room 214. 555.', ''],
  ['Call my room on 415.', ''],
  ['Order 214.', ''],
])('"%s" after "%s" may go on after a pause of 1.5 s', (text, reply) => {
  expect(delay({ text, reply, ...FINISHED, endsTurn: true })).toBeGreaterThanOrEqual(DICTATING);
});

test.each([
  ['A table for 4.', ''],
  ['Wake me at 7:30.', ''],
  ['Wake me at 7 a.m.', ''],
  ['It costs $250.', ''],
  ['I was born in 1985.', ''],
  ['Send her 500.', ''],
  ['I need vitamin C.', ''],
  ['Give me the red one.', ''],
  ['Who am I?', ''],
  ["I'd like coffee.", ''],
  ['Book me a hotel.', ''],
  ['I forgot my PIN.', ''],
  ['Send an email to Mike.', ''],
  ['My account is overdrawn by $50.', ''],
  ['Yes, I do.', 'Do you have an account with us?'],
  ['The first one.', 'Which card would you like to use?'],
  ['OK.', 'Is this the right number?'],
  ['A.', 'Plan A or plan B?'],
  ['4.', 'And the number of guests?'],
  ['250.', 'How many guests are coming?'],
  ['12.', 'Your order number is 5521. It has shipped. Which day suits you?'],
  ['415. 555. 0132.', PHONE],
  ['Four one five, five five five, oh one three two.', PHONE],
  ['It is 415 555 0132, thanks.', PHONE],
  ['I would rather not give you that today.', PHONE],
  ['4242. 4242. 4242. 4242.', CARD],
  ['12 34.', 'What are the last four digits?'],
  ['123. 456.', 'Tell me the 6-digit code.'],
  ['j@example.com.', 'What is your email?'],
  ['The third. Of March. 1984.', BORN],
  ['The third of March, nineteen eighty four.', BORN],
  ['March third, two thousand five.', BORN],
  ['The 3rd of March 84.', BORN],
  ['03/03/05.', BORN],
  ['03031984.', BORN],
  ['3 मार्च 1984।', 'आपकी जन्म तिथि क्या है?'],
  ['1984年3月3日。', '生年月日を教えてください。'],
  ['I would rather not give you that today.', BORN],
  ['The third of March.', 'Which day suits you?'],
  ['Send some towels to room 214.', ''],
  ['I am in room number 214.', ''],
  ['Room two one four.', ''],
  ['I am on flight 370.', ''],
  ['I am on flight BA 370.', ''],
  ['Put me through to extension 501.', ''],
  ['It leaves from gate B12.', ''],
  ['Room 214.', 'What is your room number?'],
])('"%s" after "%s" is whole', (text, reply) => {
  expect(delay({ text, reply, ...FINISHED })).toBe(QUICK);
});

test('STT is asked to finalize at once only where the speech sounds finished and has really stopped', () => {
  expect(finalizeDelayMs(readText('', 'en', ''), FINISHED)).toBe(0);
  expect(finalizeDelayMs(readText('', 'en', ''), { ...FINISHED, likelihood: undefined })).toBe(0);
  expect(finalizeDelayMs(readText('', 'en', ''), BROKEN_OFF)).toBeGreaterThan(100);
  expect(finalizeDelayMs(readText('', 'en', ''), { ...BROKEN_OFF, likelihood: undefined })).toBeGreaterThan(
    100,
  );
  expect(finalizeDelayMs(readText('', 'en', ''), { ...FINISHED, dropDb: 15 })).toBeGreaterThan(64);
});

test('sounding more finished never lengthens the wait', () => {
  const chance = fc.double({ min: 0, max: 1, noNaN: true });
  const ending = fc.constantFrom('', ' to', ' on', '?', ',', ' yes', ' 415');
  fc.assert(
    fc.property(fc.string({ unit: 'grapheme' }), ending, chance, chance, (start, end, a, b) => {
      const wait = (likelihood) => delay({ text: start + end, likelihood, fadeDb: 10 * likelihood });
      expect(wait(Math.max(a, b))).toBeLessThanOrEqual(wait(Math.min(a, b)));
      expect(wait(a)).toBeGreaterThanOrEqual(QUICK);
      expect(wait(a)).toBeLessThanOrEqual(PATIENT);
    }),
    { seed: 1 },
  );
});
