import parseRange from 'range-parser';
import type { Download } from '../../protocol/backend.js';
import { HttpError } from '../http.js';
import type { RecordingFile } from './schema.js';
import { storeFailure, type Store } from './stores.js';

/** A reader holds at most `READ_AHEAD` pieces, and no connection to the store while its client is slow. */
const PIECE_BYTES = 512 * 1024;
const READ_AHEAD = 8;
const READ_MS = 30_000;

export class UnsatisfiableRange extends HttpError {
  constructor(readonly size: number) {
    super(416, `The recording has ${size} bytes.`);
  }
}

export const sizeOf = (files: RecordingFile[]) => files.reduce((size, { bytes }) => size + bytes, 0);

/** The reads that cover the recording's bytes from `from` up to `to`. */
function* piecesOf(files: RecordingFile[], from: number, to: number) {
  for (const file of files) {
    const end = Math.min(to, file.start + file.bytes);
    for (let at = Math.max(from, file.start); at < end; at += PIECE_BYTES)
      yield { file, start: at - file.start, bytes: Math.min(PIECE_BYTES, end - at) };
  }
}

/** A recording's bytes from `from` up to `to`. `files` are in order. A failure is an `HttpError`. */
export async function* readFiles(
  stores: Map<string, Store>,
  files: RecordingFile[],
  from = 0,
  to = sizeOf(files),
): AsyncGenerator<Buffer, void> {
  async function read(file: RecordingFile, start: number, bytes: number): Promise<Buffer> {
    const store = stores.get(file.store);
    if (!store) {
      const place = file.store === 's3' ? 'in S3, which is not set up here' : 'in another data folder';
      throw new HttpError(503, `The recording is ${place}.`);
    }
    const piece = await store.read(file.name, start, bytes, AbortSignal.timeout(READ_MS));
    if (piece.length !== bytes) throw new Error('a file has the wrong length');
    return piece;
  }

  const reads: Promise<Buffer>[] = [];
  try {
    for (const { file, start, bytes } of piecesOf(files, from, to)) {
      const piece = read(file, start, bytes);
      // It may fail before its turn, or after the reader has left.
      piece.catch(() => undefined);
      if (reads.push(piece) < READ_AHEAD) continue;
      for (const first of reads.splice(0, 1)) yield await first;
    }
    for (const piece of reads) yield await piece;
  } catch (error) {
    throw storeFailure(error);
  }
}

/** As HTTP allows, a `range` that is malformed, in another unit or in several pieces gets the whole. */
export async function download(
  stores: Map<string, Store>,
  files: RecordingFile[],
  range?: string,
): Promise<Download> {
  const size = sizeOf(files);
  const ranges = range?.startsWith('bytes=') ? parseRange(size, range, { combine: true }) : undefined;
  if (ranges === -1) throw new UnsatisfiableRange(size);
  const asked = Array.isArray(ranges) && ranges.length === 1 ? ranges[0] : undefined;
  const { start, end } = asked ?? { start: 0, end: size - 1 };

  const pieces = readFiles(stores, files, start, end + 1);
  // Read before replying, so that a store that is down gives an error status.
  const first = await pieces.next();
  async function* body() {
    if (!first.done) yield first.value;
    yield* pieces;
  }
  return { body: body(), bytes: end + 1 - start, contentRange: asked && `bytes ${start}-${end}/${size}` };
}
