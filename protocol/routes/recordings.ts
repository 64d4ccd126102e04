import { z } from 'zod';
import { id, timestamp } from '../memory.js';
import { byteRange, download, nothing, type Route } from './route.js';

export const MAX_PART_BYTES = 256 * 1024;

export const recordingRoutes = {
  /**
   * `backend.call('getRecording', { id })` resolves with a `Download`, over HTTP and in a management command alike:
   * `pipeline(download.body, createWriteStream(path))` saves it.
   */
  getRecording: {
    method: 'GET',
    path: '/api/calls/:id/recording',
    key: 'account',
    summary:
      "A call's audio as Ogg Opus, caller left and Ava right, from its `started_at`. Of a live call, what is stored so far",
    input: z.object({ id, range: byteRange }),
    replyType: 'audio/ogg',
    reply: download,
  },
  getRecordingStart: {
    method: 'GET',
    path: '/service/calls/:id/recording-start',
    key: 'service',
    summary:
      "The record's `started_at`, which is its recording's time zero. 409 means that the call has no record yet. After 404 or 410 the call goes on unrecorded",
    input: z.object({ id, account_id: id }),
    reply: z.object({ started_at: timestamp }),
  },
  storeRecordingPart: {
    method: 'POST',
    path: '/service/calls/:id/recording',
    key: 'service',
    summary:
      "Append to a call's recording. Sending a part again changes nothing. After 404 or 410 the worker stops recording, and the call goes on",
    input: z.object({
      id,
      account_id: id,
      offset: z.number().int().min(0).describe('The bytes of all earlier parts'),
      audio: z
        .base64()
        .min(1)
        .max(4 * Math.ceil(MAX_PART_BYTES / 3))
        .describe('Whole Ogg pages, in base64'),
      last: z.boolean().default(false),
    }),
    reply: nothing,
  },
} as const satisfies Record<string, Route>;
