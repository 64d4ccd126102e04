import { isIP } from 'node:net';
import { z } from 'zod';
import { StartError, url } from '../../common/settings.js';

export const s3Settings = z.object({
  AVA_S3_BUCKET: z
    .string()
    .regex(/^[\w][\w.-]*$/, "must be a bucket's name alone")
    .optional()
    .describe('The bucket for [recordings](recordings.md). Unset: they are kept in `AVA_DATA_DIR`'),
  AVA_S3_ENDPOINT: url('http', 'https')
    .optional()
    .describe("An S3-compatible store's address, without the bucket. Unset: Amazon S3 in `AVA_S3_REGION`"),
  AVA_S3_REGION: z
    .string()
    .regex(/^[\w-]+$/, "must be a region's name")
    .optional()
    .describe("The bucket's region. Unset, with an endpoint: `us-east-1`"),
  AVA_S3_ACCESS_KEY_ID: z
    .string()
    .optional()
    .describe("A key that may put, get and delete the bucket's objects"),
  AVA_S3_SECRET_ACCESS_KEY: z.string().optional().describe("That key's secret"),
  AVA_S3_PATH_STYLE: z
    .stringbool({ error: 'must be true or false' })
    .optional()
    .describe(
      "Whether the bucket goes in the path rather than the host name. Unset: yes with an endpoint, or with a dot in the bucket's name",
    ),
});
export type S3Settings = z.output<typeof s3Settings>;

export interface Bucket {
  /** Ends in a slash. */
  url: URL;
  region: string;
  accessKeyId: string;
  secretAccessKey: string;
}

/** Undefined if none of the settings is set. Throws a `StartError` if they are incomplete. */
export function bucketOf(settings: S3Settings): Bucket | undefined {
  const given = s3Settings.keyof().options.find((name) => settings[name] !== undefined);
  if (!given) return undefined;
  const missing = (names: string) => new StartError(`${names} must be set, since ${given} is`);
  const { AVA_S3_BUCKET: name, AVA_S3_ENDPOINT: endpoint, AVA_S3_REGION: region = 'us-east-1' } = settings;
  const { AVA_S3_ACCESS_KEY_ID: accessKeyId, AVA_S3_SECRET_ACCESS_KEY: secretAccessKey } = settings;
  if (!name) throw missing('AVA_S3_BUCKET');
  if (!accessKeyId) throw missing('AVA_S3_ACCESS_KEY_ID');
  if (!secretAccessKey) throw missing('AVA_S3_SECRET_ACCESS_KEY');
  if (!endpoint && !settings.AVA_S3_REGION) throw missing('AVA_S3_REGION or AVA_S3_ENDPOINT');

  const url = new URL(`${endpoint ?? `https://s3.${region}.amazonaws.com`}/`);
  // A wildcard certificate does not cover a host name with more dots.
  if (settings.AVA_S3_PATH_STYLE ?? (endpoint !== undefined || name.includes('.')))
    url.pathname += `${name}/`;
  else if (isIP(url.hostname.replace(/^\[|\]$/g, '')))
    throw new StartError('AVA_S3_PATH_STYLE must be true, since AVA_S3_ENDPOINT is an IP address');
  else url.hostname = `${name}.${url.hostname}`;
  return { url, region, accessKeyId, secretAccessKey };
}
