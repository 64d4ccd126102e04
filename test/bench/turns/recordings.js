// Recorded sentences from Debian's packages, with the time of every word.
import { execFileSync } from 'node:child_process';
import { existsSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { gunzipSync } from 'node:zlib';
import { LISTENING_RATE, toBytes, toSamples } from '../../../dist/common/pcm.js';

const PROMPTS = '/usr/share/asterisk/sounds/en_US_f_Allison';
const SCRIPT = '/usr/share/doc/asterisk-core-sounds-en/core-sounds-en.txt.gz';
const SPHINX_DATA = '/usr/share/pocketsphinx/test/data';
const SPHINX_MODEL = '/usr/share/pocketsphinx/model/en-us';
const CODEC2 = '/usr/share/codec2/wav';
const CODEC2_RAW = '/usr/share/codec2/raw';
const NEEDS = {
  'asterisk-core-sounds-en': SCRIPT,
  'asterisk-core-sounds-en-g722': `${PROMPTS}/vm-sorry.g722`,
  'codec2-examples': CODEC2,
  ffmpeg: '/usr/bin/ffmpeg',
  pocketsphinx: '/usr/bin/pocketsphinx_batch',
  'pocketsphinx-en-us': SPHINX_MODEL,
  'pocketsphinx-testdata': SPHINX_DATA,
};
const DIGITS = 'zero one two three four five six seven eight nine'.split(' ');
const MIN_WORDS = 3;
/** The aligner counts in frames of this length. */
const FRAME_MS = 10;

/**
 * The part `more speakers`: a file, the stretch of it in milliseconds, and the sentences said there. The texts are
 * model-labelled. A file without a header has a `rate`.
 */
const HTS = { path: `${CODEC2_RAW}/hts.raw`, rate: 8000 };
const PASSAGES = [
  { ...HTS, from: 3000, to: 6000, text: 'The hat brim was wide and too droopy.' },
  { ...HTS, from: 9000, to: 12_000, text: 'The juice of lemons makes fine punch.' },
  { ...HTS, from: 12_000, to: 15_000, text: 'The wagon moved on well oiled wheels.' },
  { ...HTS, from: 15_000, to: 18_000, text: 'March the soldiers past the next hill.' },
  { ...HTS, from: 18_000, to: 21_000, text: 'Her purse was full of useless trash.' },
  { ...HTS, from: 21_000, text: 'Kick the ball straight and follow through.' },
  {
    path: `${CODEC2_RAW}/speech_orig_16k.wav`,
    text: `The birch canoe slid on the smooth planks. Glue the sheet to the dark blue background.
      It's easy to tell the depth of a well. Four hours of steady work faced us.`,
  },
  {
    path: `${CODEC2}/ve9qrp.wav`,
    from: 500,
    to: 12_700,
    text: `W five A B C here is victor echo nine quebec romeo papa.
      My name is Bruce, bravo romeo uniform charlie echo. I'm located in Sackville, New Brunswick.`,
  },
  { path: `${CODEC2}/vk5qi.wav`, from: 10_000, text: 'Five four three two one.' },
  { path: `${SPHINX_DATA}/goforward.raw`, rate: 16_000, text: 'Go forward ten meters.' },
  { path: `${SPHINX_DATA}/numbers.raw`, rate: 16_000, text: 'Thirty three four or six ninety two.' },
  { path: `${SPHINX_DATA}/something.raw`, rate: 16_000, text: 'Go somewhere and do something.' },
  { path: `${SPHINX_DATA}/tidigits/dhd.2934z.raw`, rate: 16_000, text: 'Two nine three four zero.' },
];

export const missingPackages = () => Object.keys(NEEDS).filter((name) => !existsSync(NEEDS[name]));

const wordsOf = (text) =>
  text
    .toLowerCase()
    .replace(/\b\d\b/g, (digit) => DIGITS[digit])
    .match(/[\w']+/g) ?? [];

function decode(path, rate) {
  const input = [...(rate ? ['-f', 's16le', '-ar', `${rate}`] : []), '-i', path];
  const output = ['-f', 's16le', '-ac', '1', '-ar', `${LISTENING_RATE}`, '-'];
  return toSamples(
    execFileSync('ffmpeg', ['-loglevel', 'error', ...input, ...output], { maxBuffer: Infinity }),
  );
}

const excerpt = (samples, fromMs, toMs) =>
  samples.slice((fromMs * LISTENING_RATE) / 1000, (toMs * LISTENING_RATE) / 1000);

/** Every prompt that is one whole sentence. Alphabetical neighbours are alike, so they stay in the same part. */
function prompts() {
  const sentences = new Map();
  const script = gunzipSync(readFileSync(SCRIPT)).toString();
  for (const [, name, text] of script.matchAll(/^([\w/-]+): +([A-Z][\w ,'-]+[.?!])\s*$/gm)) {
    const path = `${PROMPTS}/${name}.g722`;
    const words = wordsOf(text);
    if (words.length >= MIN_WORDS && existsSync(path)) sentences.set(words.join(' '), { path, words });
  }
  return [...sentences.keys()]
    .sort()
    .map((key, at) => ({ ...sentences.get(key), part: Math.floor(at / 5) % 2 ? 'held out' : 'tuning' }));
}

async function otherSpeakers(transcribe) {
  const listed = ['librivox/transcription', 'cards/cards.transcription'].flatMap((list) =>
    [...readFileSync(`${SPHINX_DATA}/${list}`, 'utf8').matchAll(/<s>(.*)<\/s> \((.*)\)/g)].map(
      ([, text, name]) => ({ path: join(SPHINX_DATA, list, '..', `${name}.wav`), words: wordsOf(text) }),
    ),
  );
  // These come without transcripts.
  for (const name of ['big_dog', 'cross', 'forig', 'morig', 'hts1a', 'hts2a']) {
    const path = `${CODEC2}/${name}.wav`;
    listed.push({ path, words: wordsOf(await transcribe(decode(path))) });
  }
  return listed
    .filter(({ words }) => words.length >= MIN_WORDS)
    .map((recording) => ({ ...recording, part: 'other speakers' }));
}

/** Forced alignment: PocketSphinx is given a grammar of the one sentence. Gives nothing where it fails. */
function align(samples, words, dictionary) {
  const entries = [...new Set(words)].map((word) => dictionary.get(word));
  if (entries.includes(undefined)) return [];
  const cwd = mkdtempSync(join(tmpdir(), 'ava-align-'));
  try {
    writeFileSync(join(cwd, 'clip.raw'), toBytes(samples));
    writeFileSync(join(cwd, 'list'), 'clip\n');
    writeFileSync(join(cwd, 'dict'), `${entries.flat().join('\n')}\n`);
    writeFileSync(join(cwd, 'gram'), `#JSGF V1.0;\ngrammar g;\npublic <s> = ${words.join(' ')};\n`);
    const options = `-hmm ${SPHINX_MODEL}/en-us -dict dict -jsgf gram -ctl list -ctm times -adcin yes -cepdir .
      -cepext .raw -remove_silence no -bestpath no -frate ${1000 / FRAME_MS}`;
    execFileSync('pocketsphinx_batch', options.split(/\s+/), { cwd, stdio: 'ignore' });
    return [
      ...readFileSync(join(cwd, 'times'), 'utf8').matchAll(/ ([\d.]+) ([\d.]+) ([a-z']+)\S* [\d.]+$/gm),
    ].map(([, start, length, word]) => ({
      word,
      from: Math.round(start * 1000),
      to: Math.round(start * 1000 + length * 1000) + FRAME_MS,
    }));
  } finally {
    rmSync(cwd, { recursive: true });
  }
}

/** Aligns a passage as a whole, and cuts it halfway between its sentences. Gives nothing where alignment fails. */
async function sentencesIn({ path, rate, from = 0, to = Infinity, text }, timeWords) {
  const samples = excerpt(decode(path, rate), from, to);
  const rest = [...(await timeWords(samples, wordsOf(text)))];
  if (rest.length !== wordsOf(text).length) return [];
  let end = 0;
  return text.match(/[^.]+/g).map((sentence) => {
    const start = end;
    const words = rest.splice(0, wordsOf(sentence).length);
    end = (words.at(-1).to + (rest[0]?.from ?? Infinity)) / 2;
    return {
      path: `${path}#${from + start}`,
      part: 'more speakers',
      samples: excerpt(samples, start, end),
      words: words.map((word) => ({ ...word, from: word.from - start, to: word.to - start })),
    };
  });
}

/** `words` are `{ word, from, to }`, in milliseconds. */
export async function loadRecordings({ transcribe, remember }) {
  const dictionary = new Map();
  for (const line of readFileSync(`${SPHINX_MODEL}/cmudict-en-us.dict`, 'utf8').split('\n')) {
    const [word] = line.split(/[ (]/);
    dictionary.set(word, [...(dictionary.get(word) ?? []), line]);
  }
  const timeWords = (samples, words) => remember('words', samples, () => align(samples, words, dictionary));
  const recordings = [];
  const found = [...prompts(), ...(await otherSpeakers(transcribe))];
  for (const { path, words, part } of found) {
    const samples = decode(path);
    const timed = await timeWords(samples, words);
    if (timed.length === words.length) recordings.push({ path, part, samples, words: timed });
  }
  let unaligned = found.length - recordings.length;
  for (const passage of PASSAGES) {
    const sentences = await sentencesIn(passage, timeWords);
    recordings.push(...sentences);
    if (sentences.length === 0) unaligned++;
  }
  return { recordings, unaligned };
}
