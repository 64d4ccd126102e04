import { mkdir, open, readdir, rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { newId } from '../../common/ids.js';
import { HttpError } from '../http.js';
import { bucketOf, type S3Settings } from './s3-settings.js';

export type Content = Uint8Array | AsyncIterable<Uint8Array>;

/** Where files are kept. A file is written once, under a name that is never used again. */
export interface Store {
  readonly id: string;
  write(name: string, content: Content, bytes: number, signal: AbortSignal): Promise<void>;
  read(name: string, start: number, bytes: number, signal: AbortSignal): Promise<Buffer>;
  /** Also resolves if there is no such file. */
  delete(name: string, signal: AbortSignal): Promise<void>;
}

const DISK = 'disk';

/**
 * A folder whose random name is its id. A process with another data folder therefore knows that it lacks these
 * files, and does not take them for deleted.
 */
class DiskStore implements Store {
  readonly #folder: string;

  constructor(
    root: string,
    readonly id: string,
  ) {
    this.#folder = join(root, id);
  }

  async write(name: string, content: Content, _bytes: number, signal: AbortSignal): Promise<void> {
    await writeFile(join(this.#folder, name), content, { flag: 'wx', mode: 0o600, flush: true, signal });
  }

  async read(name: string, start: number, bytes: number): Promise<Buffer> {
    const file = await open(join(this.#folder, name));
    try {
      const { buffer, bytesRead } = await file.read(Buffer.allocUnsafe(bytes), 0, bytes, start);
      return buffer.subarray(0, bytesRead);
    } finally {
      await file.close();
    }
  }

  delete(name: string): Promise<void> {
    return rm(join(this.#folder, name), { force: true });
  }
}

/** The stores that this process can reach. */
export class Stores {
  private constructor(
    private readonly root: string,
    private readonly s3?: Store,
  ) {}

  /** Touches neither the disk nor the network. Throws a `StartError` for incomplete S3 settings. */
  static async open(settings: S3Settings & { AVA_DATA_DIR: string }): Promise<Stores> {
    const bucket = bucketOf(settings);
    const s3 = bucket && new (await import('./s3-store.js')).S3Store(bucket);
    return new Stores(join(settings.AVA_DATA_DIR, 'recordings'), s3);
  }

  /** By their ids. */
  async reachable(): Promise<Map<string, Store>> {
    const stores = [...(await this.#disks()), ...(this.s3 ? [this.s3] : [])];
    return new Map(stores.map((store) => [store.id, store]));
  }

  /** The store for new files. */
  async current(): Promise<Store> {
    const store = this.s3 ?? (await this.#disks())[0];
    if (store) return store;
    const id = newId(DISK);
    await mkdir(join(this.root, id), { recursive: true, mode: 0o700 });
    return new DiskStore(this.root, id);
  }

  async #disks(): Promise<Store[]> {
    const names = await readdir(this.root).catch((error: unknown) => {
      if ((error as NodeJS.ErrnoException).code === 'ENOENT') return [];
      throw error;
    });
    return names.filter((name) => name.startsWith(`${DISK}_`)).map((id) => new DiskStore(this.root, id));
  }
}

/** Says what went wrong, but not at which path or address. */
export function storeFailure(error: unknown): HttpError {
  if (error instanceof HttpError) return error;
  const { code, message } = error as NodeJS.ErrnoException;
  return new HttpError(503, `The store of recordings failed: ${typeof code === 'string' ? code : message}`);
}
