import pLimit from 'p-limit';
import type { Sharp } from 'sharp';

/** Enough for a model to read a slide or a receipt. Providers scale anything larger down themselves. */
const LONG_SIDE = 1280;
const MAX_JPEG_BYTES = 400_000;
/** JPEG qualities to try in order. Nearly every picture fits at the first; noisy ones need the others. */
const QUALITIES = [80, 55, 30, 10];
/** Admits the 50 and 64 megapixel modes of phone cameras. */
const MAX_PIXELS = 65_000_000;
const TIMEOUT_SECONDS = 10;
/** Images converted at once. Each holds one of libuv's four threads, which DNS and files need too. */
const CONCURRENCY = 2;

/** The image cannot be used. The message gives the reason, and may be shown to the client. */
export class BadImage extends Error {}

/** The signatures of JPEG, PNG and WebP. Nothing else reaches sharp, which would also open SVG, TIFF and more. */
// eslint-disable-next-line no-control-regex
const SUPPORTED = /^(\xff\xd8\xff|\x89PNG\r\n\x1a\n|RIFF.{4}WEBP)/s;
const UNSUPPORTED = {
  GIF: /^GIF8/,
  AVIF: /^.{4}ftypavi/s,
  HEIC: /^.{4}ftyp(hei|hev|mif|msf)/s,
  SVG: /^\s*<(svg|\?xml)/,
  PDF: /^%PDF/,
};

function checkFormat(file: Uint8Array): void {
  const head = Buffer.from(file.subarray(0, 16)).toString('latin1');
  if (SUPPORTED.test(head)) return;
  const format = Object.entries(UNSUPPORTED).find(([, opening]) => opening.test(head))?.[0];
  throw new BadImage(`The image is ${format ? `${format}, ` : ''}not JPEG, PNG or WebP.`);
}

const withSlot = pLimit(CONCURRENCY);

async function loadSharp() {
  const { default: sharp } = await import('sharp');
  // No image is opened twice, and the cache would hold on to callers' photos.
  sharp.cache(false);
  return sharp;
}

async function toJpeg(image: Sharp): Promise<string> {
  const sharp = await loadSharp();
  const { data, info } = await image
    .resize(LONG_SIDE, LONG_SIDE, { fit: 'inside', withoutEnlargement: true })
    .flatten({ background: 'white' })
    .timeout({ seconds: TIMEOUT_SECONDS })
    .raw()
    .toBuffer({ resolveWithObject: true });
  const raw = { width: info.width, height: info.height, channels: info.channels };
  let jpeg = data;
  for (const quality of QUALITIES) {
    jpeg = await sharp(data, { raw }).jpeg({ quality }).toBuffer();
    if (jpeg.length <= MAX_JPEG_BYTES) break;
  }
  return jpeg.toString('base64');
}

/** A client's file as a small, upright JPEG without metadata, in base64. It may throw a `BadImage`. */
export async function shrinkImage(file: Uint8Array, signal?: AbortSignal): Promise<string> {
  checkFormat(file);
  const sharp = await loadSharp();
  return withSlot(async () => {
    signal?.throwIfAborted();
    try {
      // Some phones write files that draw warnings and show perfectly well.
      const image = sharp(file, { autoOrient: true, failOn: 'error', limitInputPixels: false });
      const { width, height } = await image.metadata();
      if (width * height <= MAX_PIXELS) return await toJpeg(image);
      throw new BadImage(`The image is ${width} by ${height}: over ${MAX_PIXELS / 1e6} megapixels.`);
    } catch (error) {
      if (error instanceof BadImage) throw error;
      const isSlow = (error as Error).message.includes('timeout');
      const why = isSlow ? `took over ${TIMEOUT_SECONDS} seconds to read` : 'is damaged or cut short';
      throw new BadImage(`The image ${why}.`, { cause: error });
    }
  });
}

/** An RGBA video frame as a small JPEG in base64, rotated clockwise by `degrees`. */
export async function shrinkFrame(
  rgba: Uint8Array,
  { width, height, degrees }: { width: number; height: number; degrees: number },
): Promise<string> {
  const sharp = await loadSharp();
  return withSlot(() => toJpeg(sharp(rgba, { raw: { width, height, channels: 4 } }).rotate(degrees)));
}
