import { z } from 'zod';

/** Whose bearer key opens a route. The admin key opens all of them, and a widget token none. */
export type Key = 'admin' | 'account' | 'service';

export interface Route {
  method: 'GET' | 'POST' | 'PUT' | 'PATCH' | 'DELETE';
  path: string;
  key: Key;
  summary: string;
  /** The path's parameters together with the JSON body, or with the query where the method has no body. */
  input: z.ZodObject;
  /** The one field of the input that is the whole body, where the body is not an object. */
  bodyField?: string;
  /** The input is a definition that a person wrote: an unknown field is refused, at any depth. */
  strict?: true;
  /** The media type of a reply that is not JSON. `reply` is then `download`, and the input's `range` is a header. */
  replyType?: string;
  reply: z.ZodType;
}

/** A file, or the range of it that was asked for. */
export interface Download {
  /** Read it once. Stopping early releases it. */
  body: AsyncIterable<Uint8Array>;
  /** The length of `body`, if known. */
  bytes?: number;
  /** HTTP's `Content-Range`, if `body` is a range. */
  contentRange?: string;
}

export const download = z.custom<Download>();
export const byteRange = z.string().optional().describe('One range of bytes, such as `bytes=0-1023`');

export const nothing = z.object({});
