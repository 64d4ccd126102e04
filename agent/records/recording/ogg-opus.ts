import { randomInt } from 'node:crypto';
import type { OpusEncoderHandle } from 'libopus-wasm';
import { LISTENING_RATE, SPEAKING_RATE, toBytes } from '../../../common/pcm.js';

export const FRAME_MS = 20;
/** Ogg Opus counts in samples of this rate, whatever was encoded. */
const GRANULE_RATE = 48_000;
/** The encoder's delay in its low-delay mode, which a player skips. */
const PRE_SKIP = 120;
/** Keeps a frame's length within one byte. It is four times the usual length. */
const MAX_FRAME_BYTES = 251;
/** The length of the packet with which CELT codes digital silence. */
const SILENT_PACKET_BYTES = 3;
const BITRATES = { [LISTENING_RATE]: 24_000, [SPEAKING_RATE]: 32_000 };

const [FIRST_PAGE, LAST_PAGE] = [2, 4];
const PAGE_HEADER_BYTES = 27;
const SEGMENT_BYTES = 255;

/** Ogg's CRC is not reflected, so zlib's does not serve. */
const CRC_TABLE = Int32Array.from({ length: 256 }, (_, byte) => {
  let crc = byte << 24;
  for (let bit = 0; bit < 8; bit++) crc = (crc << 1) ^ (crc < 0 ? 0x04c11db7 : 0);
  return crc;
});

function checksum(page: Buffer): number {
  let crc = 0;
  for (const byte of page) crc = (crc << 8) ^ (CRC_TABLE[(crc >>> 24) ^ byte] ?? 0);
  return crc;
}

/** One side's mono Opus stream. */
class Channel {
  /** The packet for silence, while the encoder has nothing left to flush. */
  #silence?: Uint8Array;

  private constructor(private readonly encoder: OpusEncoderHandle) {}

  /** CELT at its lowest complexity costs less than half as much CPU as SILK at its lowest. */
  static async open(sampleRate: keyof typeof BITRATES): Promise<Channel> {
    const { createEncoder, Application } = await import('libopus-wasm');
    const settings = {
      application: Application.RestrictedLowDelay,
      complexity: 0,
      bitrate: BITRATES[sampleRate],
    };
    const frameSize = (sampleRate * FRAME_MS) / 1000;
    return new Channel(await createEncoder({ ...settings, sampleRate, frameSize, channels: 1 }));
  }

  /** Encodes the frame at this index of `samples`. */
  encode(samples: Int16Array, index: number): Uint8Array {
    const { frameSize } = this.encoder;
    const frame = samples.subarray(index * frameSize, (index + 1) * frameSize);
    if (this.#silence && isSilence(frame)) return this.#silence;
    const packet = this.encoder.encode(frame, { maxPacketBytes: MAX_FRAME_BYTES });
    this.#silence = packet.length === SILENT_PACKET_BYTES && isSilence(frame) ? packet : undefined;
    return packet;
  }

  close(): void {
    this.encoder.free();
  }
}

const ZEROS = Buffer.alloc((2 * SPEAKING_RATE * FRAME_MS) / 1000);
const isSilence = (frame: Int16Array) =>
  ZEROS.compare(toBytes(frame), 0, frame.byteLength, 0, frame.byteLength) === 0;

/** All but the last stream of a packet carry their length after their first byte (RFC 6716, appendix B). */
function multistreamPacket(left: Uint8Array, right: Uint8Array): Uint8Array {
  const packet = Buffer.allocUnsafe(1 + left.length + right.length);
  packet.set(left, 1);
  packet[0] = left[0] ?? 0;
  packet[1] = left.length - 1;
  packet.set(right, 1 + left.length);
  return packet;
}

/**
 * Writes stereo Ogg Opus (RFC 7845) a page at a time. Any run of pages from the first is a playable file. The sides
 * are two uncoupled streams, so neither leaks into the other, each keeps its own sample rate, and a silent one costs
 * no encoding.
 */
export class OggOpusWriter {
  readonly #serial = randomInt(2 ** 31);
  #pages = 0;
  #granule = 0;

  private constructor(
    private readonly left: Channel,
    private readonly right: Channel,
  ) {}

  /** Loads the encoder. */
  static async open(): Promise<OggOpusWriter> {
    return new OggOpusWriter(await Channel.open(LISTENING_RATE), await Channel.open(SPEAKING_RATE));
  }

  /** The two pages that a file begins with. */
  header(): Buffer {
    const head = Buffer.alloc(23);
    head.write('OpusHead');
    head.set([1, 2], 8); // Version, channels
    head.writeUInt16LE(PRE_SKIP, 10);
    head.writeUInt32LE(SPEAKING_RATE, 12);
    head.set([1, 2, 0, 0, 1], 18); // Mapping family, streams, coupled streams, and the stream of each channel
    const tags = Buffer.from('OpusTags\x03\0\0\0Ava\0\0\0\0');
    return Buffer.concat([this.#page([head], FIRST_PAGE), this.#page([tags], 0)]);
  }

  /** `left` is at `LISTENING_RATE` and `right` at `SPEAKING_RATE`. Each has `frames` frames, at most 127. */
  encode(left: Int16Array, right: Int16Array, frames: number, isLast: boolean): Buffer {
    const packetsOf = (channel: Channel, samples: Int16Array) =>
      Array.from({ length: frames }, (_, index) => channel.encode(samples, index));
    const rights = packetsOf(this.right, right);
    const packets = packetsOf(this.left, left).map((packet, index) =>
      multistreamPacket(packet, rights[index] ?? new Uint8Array()),
    );
    this.#granule += (frames * FRAME_MS * GRANULE_RATE) / 1000;
    return this.#page(packets, isLast ? LAST_PAGE : 0);
  }

  close(): void {
    this.left.close();
    this.right.close();
  }

  #page(packets: Uint8Array[], flags: number): Buffer {
    const segments: number[] = [];
    for (const { length } of packets)
      for (let left = length; left >= 0; left -= SEGMENT_BYTES) segments.push(Math.min(left, SEGMENT_BYTES));
    const page = Buffer.concat([Buffer.alloc(PAGE_HEADER_BYTES), Buffer.from(segments), ...packets]);
    page.write('OggS');
    page.writeUInt8(flags, 5);
    page.writeBigUInt64LE(BigInt(this.#granule), 6);
    page.writeUInt32LE(this.#serial, 14);
    page.writeUInt32LE(this.#pages++, 18);
    page.writeUInt8(segments.length, 26);
    page.writeInt32LE(checksum(page), 22);
    return page;
  }
}
