import { mkdirSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { dirname } from 'node:path';

/**
 * An empty file that tells a machine's other worker processes that a provider hangs, so that none of their callers has to
 * find that out. It is only a hint, which each process checks with a probe, so a failure of the disk is ignored.
 */
export class HangMarker {
  #seenAt?: number;

  constructor(private readonly path: string) {}

  set(): void {
    quietly(() => {
      mkdirSync(dirname(this.path), { recursive: true });
      writeFileSync(this.path, '');
    });
    this.isNew();
  }

  clear(): void {
    quietly(() => rmSync(this.path, { force: true }));
  }

  /** Whether another process has set it since this one last looked. */
  isNew(): boolean {
    const before = this.#seenAt;
    this.#seenAt = quietly(() => statSync(this.path, { throwIfNoEntry: false })?.mtimeMs);
    return this.#seenAt !== undefined && this.#seenAt !== before;
  }
}

function quietly<Result>(work: () => Result): Result | undefined {
  try {
    return work();
  } catch {
    return undefined;
  }
}
