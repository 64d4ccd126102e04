/* global document, window, MediaStreamTrackProcessor */
import { existsSync, readFileSync } from 'node:fs';
import { mkdtemp, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { delimiter, join } from 'node:path';
import { chromium } from 'playwright-core';
import { afterAll, expect, onTestFinished } from 'vitest';
import { joinSamples, toBytes, toSamples } from '../../common/pcm.js';

const RECORDINGS = '/usr/share/pocketsphinx/test/data/librivox';
const RECORDING_RATE = 16_000;
const WAV_HEADER_BYTES = 44;
/** WebRTC decodes Opus at this rate. */
const HEARD_RATE = 48_000;

const executablePath = (
  process.env.CHROMIUM
    ? [process.env.CHROMIUM]
    : ['chromium', 'chromium-browser', 'google-chrome'].flatMap((name) =>
        process.env.PATH.split(delimiter).map((folder) => join(folder, name)),
      )
).find(existsSync);

/** A name for this machine that browsers do not trust as they trust localhost. */
export const INSECURE_HOST = 'ava.test';

const OFFLINE_FLAGS = [
  '--disable-gpu',
  '--disable-quic',
  '--no-first-run',
  '--disable-background-networking',
  '--disable-component-update',
  '--disable-sync',
  `--host-resolver-rules=MAP ${INSECURE_HOST} 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1`,
];

/** Skips a test that lacks the browser or the recordings. In CI, fails it. */
export function requireBrowser({ skip }) {
  const missing =
    (!executablePath && 'No browser: put chromium on PATH, or its full path in CHROMIUM') ||
    (!existsSync(RECORDINGS) && 'No recordings: install the pocketsphinx-testdata package');
  if (missing && process.env.CI === 'true') throw new Error(missing);
  if (missing) skip(missing);
}

/** A person reading a line of Sense and Sensibility. */
export function recording(number) {
  const file = readFileSync(join(RECORDINGS, `sense_and_sensibility_01_austen_64kb-${number}.wav`));
  return toSamples(file.subarray(WAV_HEADER_BYTES));
}

export const silence = (seconds) => new Int16Array(seconds * RECORDING_RATE);

function toWav(bytes, rate) {
  const header = Buffer.alloc(WAV_HEADER_BYTES);
  header.write('RIFF');
  header.writeUInt32LE(WAV_HEADER_BYTES - 8 + bytes.length, 4);
  header.write('WAVEfmt ', 8);
  header.writeUInt32LE(16, 16);
  header.writeUInt16LE(1, 20); // PCM
  header.writeUInt16LE(1, 22); // mono
  header.writeUInt32LE(rate, 24);
  header.writeUInt32LE(rate * 2, 28);
  header.writeUInt16LE(2, 32);
  header.writeUInt16LE(16, 34);
  header.write('data', 36);
  header.writeUInt32LE(bytes.length, 40);
  return Buffer.concat([header, bytes]);
}

/** Runs in the page. Keeps what its media element plays aloud, every text that it shows, and which meters move. */
function observe() {
  const observed = (window.observed = {
    samples: [],
    loudMs: 0,
    quietMs: 0,
    texts: new Set(),
    moved: new Set(),
    statuses: [],
  });

  async function record({ target: element }) {
    const [track] = element.srcObject?.getAudioTracks() ?? [];
    if (!track) return;
    for await (const data of new MediaStreamTrackProcessor({ track, maxBufferSize: 1000 }).readable) {
      const frame = new Float32Array(data.numberOfFrames);
      if (!element.paused && !element.muted) data.copyTo(frame, { planeIndex: 0, format: 'f32-planar' });
      const ms = (1000 * frame.length) / data.sampleRate;
      data.close();
      const loud = Math.hypot(...frame) / Math.sqrt(frame.length) > 0.01;
      observed.loudMs += loud ? ms : 0;
      observed.quietMs = loud ? 0 : observed.quietMs + ms;
      if (observed.loudMs) observed.samples.push(...frame.map((sample) => sample * element.volume * 32_767));
    }
  }
  document.addEventListener('playing', record, { capture: true });

  new window.MutationObserver((changes) => {
    for (const { target } of changes) if (target.ariaValueNow > 0) observed.moved.add(target.ariaLabel);
  }).observe(document, { subtree: true, attributeFilter: ['aria-valuenow'] });
  new window.MutationObserver(() => {
    for (const { textContent } of document.querySelectorAll('p')) observed.texts.add(textContent);
    const status = document.querySelector('[role=status]')?.textContent;
    if (status !== observed.statuses.at(-1)) observed.statuses.push(status);
  }).observe(document, { subtree: true, childList: true, characterData: true });
}

async function launch() {
  const folder = await mkdtemp(join(tmpdir(), 'ava-microphone-'));
  // Chromium reads the file anew whenever a page opens the microphone.
  const microphoneFile = join(folder, 'microphone.wav');
  const args = [
    ...OFFLINE_FLAGS,
    '--use-fake-device-for-media-stream',
    `--use-file-for-fake-audio-capture=${microphoneFile}%noloop`,
  ];
  return { folder, microphoneFile, browser: await chromium.launch({ executablePath, args }) };
}

let launched;
const pages = [];

afterAll(async () => {
  if (!launched) return;
  const { browser, folder } = await launched;
  await browser.close();
  await rm(folder, { recursive: true });
});

export const closePages = () => Promise.all(pages.splice(0).map((page) => page.close()));

/**
 * A page, with storage and permissions of its own, until the test ends. `microphone` lists the clips
 * that play, once, from when the page opens the microphone; pages that are open together share the last one's.
 * A script error or a breach of the content security policy fails the test.
 */
export async function openPage(url, { microphone = [silence(1)], allowed = true } = {}) {
  const { browser, microphoneFile } = await (launched ??= launch());
  await writeFile(microphoneFile, toWav(toBytes(joinSamples(microphone)), RECORDING_RATE));
  const page = await browser.newPage({
    permissions: allowed ? ['microphone', 'camera'] : [],
    // Without a GPU, animation is most of what a page costs.
    reducedMotion: 'reduce',
  });
  const faults = [];
  pages.push(page);
  onTestFinished(async () => {
    await closePages();
    expect(faults).toEqual([]);
  });

  page.on('pageerror', (error) => faults.push(error.message));
  page.on('console', (line) => line.text().includes('Content Security Policy') && faults.push(line.text()));
  await page.addInitScript(observe);
  await page.goto(url);

  // These are polled, and a look-up by role would cost several times as much.
  const textsOf = (selector) =>
    page.evaluate((all) => [...document.querySelectorAll(all)].map((one) => one.textContent), selector);
  const texts = (name) => textsOf(`article[aria-label=${JSON.stringify(name)}] p`);
  return {
    page,
    press: (name) => page.getByRole('button', { name, exact: true }).click(),
    async enter(label, text) {
      await page.getByLabel(label, { exact: true }).fill(text);
      await page.keyboard.press('Enter');
    },
    status: () => textsOf('[role=status]').then((all) => all.join('')),
    notice: async () => (await textsOf('[role=alert]')).join(''),
    turns: () => texts('You'),
    answers: (name = 'Ava') => texts(name),
    textsOf,
    everShown: () => page.evaluate(() => [...window.observed.texts]),
    statuses: () => page.evaluate(() => window.observed.statuses.join(', ')),
    metersMoved: () => page.evaluate(() => [...window.observed.moved].sort()),
    /** How much sound the page has played, and how much silence since. */
    loudMs: () => page.evaluate(() => window.observed.loudMs),
    quietMs: () => page.evaluate(() => window.observed.quietMs),
    /** A WAV file of what the page has played, from its first sound. */
    async heard() {
      const base64 = await page.evaluate(() => {
        const bytes = new Uint8Array(Int16Array.from(window.observed.samples).buffer);
        return btoa(Array.from(bytes, (byte) => String.fromCharCode(byte)).join(''));
      });
      return toWav(Buffer.from(base64, 'base64'), HEARD_RATE);
    },
  };
}
