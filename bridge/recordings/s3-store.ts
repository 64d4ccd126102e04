import { AwsV4Signer } from 'aws4fetch';
import { Readable } from 'node:stream';
import { request } from 'undici';
import type { Bucket } from './s3-settings.js';
import type { Content, Store } from './stores.js';

const PREFIX = 'recordings/';

interface S3Request {
  method: 'GET' | 'PUT' | 'DELETE';
  headers?: Record<string, string>;
  body?: Uint8Array | Readable;
  signal: AbortSignal;
}

/** Objects in an S3-compatible bucket. It uses only the key that it is given, and follows no redirect. */
export class S3Store implements Store {
  readonly id = 's3';
  readonly #signingKeys = new Map<string, ArrayBuffer>();

  constructor(private readonly bucket: Bucket) {}

  async write(name: string, content: Content, bytes: number, signal: AbortSignal): Promise<void> {
    const headers = { 'content-type': 'audio/ogg', 'content-length': String(bytes) };
    const body = content instanceof Uint8Array ? content : Readable.from(content, { objectMode: false });
    await this.#send(name, { method: 'PUT', headers, body, signal });
  }

  read(name: string, start: number, bytes: number, signal: AbortSignal): Promise<Buffer> {
    return this.#send(name, {
      method: 'GET',
      headers: { range: `bytes=${start}-${start + bytes - 1}` },
      signal,
    });
  }

  async delete(name: string, signal: AbortSignal): Promise<void> {
    await this.#send(name, { method: 'DELETE', signal });
  }

  async #send(name: string, { method, headers, body, signal }: S3Request): Promise<Buffer> {
    const url = new URL(PREFIX + encodeURIComponent(name), this.bucket.url).href;
    const signer = new AwsV4Signer({
      ...this.bucket,
      url,
      method,
      headers,
      service: 's3',
      cache: this.#signingKeys,
    });
    const signed = Object.fromEntries((await signer.sign()).headers);
    const response = await request(url, { method, headers: signed, body, signal });
    const reply = Buffer.from(await response.body.arrayBuffer());
    if (response.statusCode < 300) return reply;
    const code = /<Code>(\w+)<\/Code>/.exec(reply.toString())?.[1] ?? '';
    // Amazon reports success for an object that is already gone, and some other stores this error.
    if (method === 'DELETE' && code === 'NoSuchKey') return reply;
    throw new Error(`S3 answered HTTP ${response.statusCode} ${code}`.trim());
  }
}
