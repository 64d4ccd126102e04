/** All audio inside Ava is signed 16-bit mono, at one of these two rates. */
export const LISTENING_RATE = 16_000;
export const SPEAKING_RATE = 24_000;

export function durationMs(samples: Int16Array, rate: number): number {
  return (samples.length / rate) * 1000;
}

/** A view of the samples as little-endian bytes. */
export function toBytes(samples: Int16Array): Buffer {
  return Buffer.from(samples.buffer, samples.byteOffset, samples.byteLength);
}

/** Copies, because network buffers may be unaligned and rtc-node ignores a view's offset. */
export function toSamples(bytes: Uint8Array): Int16Array {
  return new Int16Array(new Uint8Array(bytes).buffer);
}

export function joinSamples(pieces: readonly Int16Array[]): Int16Array {
  const joined = new Int16Array(pieces.reduce((length, piece) => length + piece.length, 0));
  let at = 0;
  for (const piece of pieces) {
    joined.set(piece, at);
    at += piece.length;
  }
  return joined;
}

export function energy(samples: Iterable<number>): number {
  let sum = 0;
  for (const sample of samples) sum += sample * sample;
  return sum;
}

/** Mixes in `wet` with a share that ramps from `from` to `to`, since a sudden change clicks. */
export function crossfade(dry: Int16Array, wet: ArrayLike<number>, from: number, to: number): Int16Array {
  return dry.map((sample, at) => {
    const share = from + ((to - from) * (at + 1)) / dry.length;
    // An Int16Array would wrap a sample that is too loud.
    return Math.max(-32_768, Math.min(32_767, Math.round(sample + share * ((wet[at] ?? 0) - sample))));
  });
}

/** The level in dBFS, without the DC offset that cheap microphones add. Digital silence is at -90. */
export function levelDb(samples: Int16Array): number {
  let [sum, squares] = [0, 0];
  for (const sample of samples) {
    sum += sample;
    squares += sample * sample;
  }
  const count = Math.max(1, samples.length);
  return 10 * Math.log10(Math.max(1, squares / count - (sum / count) ** 2) / 32_768 ** 2);
}
