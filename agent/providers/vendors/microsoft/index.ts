import { z } from 'zod';
import { StartError } from '../../../../common/settings.js';
import { apiKey, commaList, wsUrl, type ProviderDescriptor, type SettingsOf } from '../../descriptor.js';
import { asksForDetection, readTag } from '../../stt/language-tag.js';
import { AudioFeed, HEARS_WITHIN_MS, streamLifecycle } from '../../stt/stream.js';
import { ProviderError, type Endpoint, type SpeechToText } from '../../types.js';

const microsoftSettings = z.object({
  MICROSOFT_API_KEY: apiKey.describe('The key of an Azure Speech resource'),
  MICROSOFT_BASE_URL: wsUrl.describe('An address in place of `wss://<region>.stt.speech.microsoft.com`'),
  MICROSOFT_REGION: z.string().optional().describe("The resource's region, such as `centralindia`"),
  MICROSOFT_LANGUAGES: commaList
    .refine(({ length }) => length >= 1 && length <= 10, { error: 'must list 1 to 10 languages' })
    .default(['en-IN', 'hi-IN'])
    .describe('Up to 10 languages, comma-separated, among which `unknown` is detected'),
});

export const microsoft: ProviderDescriptor<SettingsOf<typeof microsoftSettings>> = {
  name: 'microsoft',
  title: 'Microsoft',
  settings: microsoftSettings,
  defaultUrl({ MICROSOFT_REGION: region }) {
    if (!region) throw new StartError('MICROSOFT_REGION must be set, as MICROSOFT_API_KEY is');
    return `wss://${region.toLowerCase().replace(/\W/g, '')}.stt.speech.microsoft.com`;
  },
  access: () => ({ keyDependsOn: 'MICROSOFT_REGION' }),
  stt: {
    create: ({ endpoint, settings }) => microsoftStt(endpoint, settings.MICROSOFT_LANGUAGES),
    shapedBy: 'MICROSOFT_REGION',
  },
};

/** Azure's silence at the end of a phrase, and its slower round trips. */
const SETTLE_MS = 2500;

/** Where Azure lacks the locale in which the language is most spoken. */
const LOCALES = new Map([
  ['bn', 'bn-IN'],
  ['no', 'nb-NO'],
  ['tl', 'fil-PH'],
  ['ur', 'ur-IN'],
]);

/** Azure Speech. It detects a language only among `candidates`. */
function microsoftStt(endpoint: Endpoint, candidates: readonly string[]): SpeechToText {
  const { name } = endpoint;
  return {
    name,
    settleMs: SETTLE_MS,
    hearsWithinMs: HEARS_WITHIN_MS,
    listen(request, signal) {
      const life = streamLifecycle(endpoint, request, signal);
      const feed = new AudioFeed(endpoint, life);
      const wanted = asksForDetection(request.language) ? candidates : [request.language];
      const locales = [...new Set(wanted.flatMap((tag) => toLocale(tag) ?? []))];
      // The SDK is large, and most workers never need it.
      import('./recognizer.js')
        .then(({ recognize }) => {
          if (!life.ended.aborted) recognize(endpoint, locales, life, feed, request);
        })
        .catch((cause: unknown) => life.fail(new ProviderError(`${name} could not be started`, { cause })));
      // Azure cannot be asked to finish a phrase.
      return feed;
    },
  };
}

/** Azure refuses a language without a region. */
function toLocale(wanted?: string): string | undefined {
  const tag = readTag(wanted);
  if (!tag) return undefined;
  const { language } = tag;
  const likely = /^[a-z]{2,3}$/.test(language) ? new Intl.Locale(language).maximize().region : undefined;
  // It has no locale for a group of countries, such as `419`.
  const region = /^\d/.test(tag.region ?? '') ? likely : (tag.region ?? likely);
  return LOCALES.get(language) ?? (region ? `${language}-${region}` : language);
}
