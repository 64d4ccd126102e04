import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { configPage } from './config-page.js';
import { framesPage } from './frames-page.js';
import { render } from './render.js';
import { routesPage } from './routes-page.js';
import { settingsPage } from './settings-page.js';

/** Every page's Markdown by its name. The reference comes from the schemas, whatever its copies in the folder say. */
export function readManual(folder: string): Record<string, string> {
  const written = readdirSync(folder)
    .filter((file) => /^[\w-]+\.md$/.test(file))
    .map((file): [string, string] => [file.slice(0, -3), readFileSync(join(folder, file), 'utf8')]);
  return { ...Object.fromEntries(written), ...referencePages() };
}

export function sitePages(manual: Record<string, string>) {
  return arrange(Object.entries(manual).map(([name, markdown]) => ({ name, ...render(name, markdown) })));
}

/** All that a client's author needs in one file, whose other links lead to the site. */
export function clientGuide(manual: Record<string, string>): string {
  const [guide, ...reference] = ['client-guide', 'config', 'frames'].map((name) => manual[name] ?? '');
  const appendices = reference.map((page) => page.replace(/^<!--.*\n+/, '').replace(/^#/gm, '##'));
  return [guide, ...appendices]
    .join('\n')
    .replace(
      /\]\(([\w-]+)\.md(?:#([^)]+))?\)/g,
      (_link, page: string, anchor?: string) => `](/docs#/${page}${anchor ? `/${anchor}` : ''})`,
    );
}

/** The side bar: each group's pages by their names in docs/, with a label where the title is too long for it. */
const GROUPS: Record<string, string[]> = {
  Start: ['quick-start', 'playground', 'personas:Personas'],
  Clients: [
    'client-guide',
    'client:Browser client',
    'end-users',
    'rtvi',
    'rtvi-transports',
    'rooms:LiveKit rooms',
    'rooms-api',
    'compatibility:Compatibility',
  ],
  Reference: ['frames', 'config', 'http', 'settings'],
  Conversation: [
    'turn-taking',
    'memory',
    'tools',
    'plugins',
    'extending',
    'meetings',
    'vision',
    'audio-cleanup',
  ],
  'A business line': ['clinic', 'call-control', 'calls', 'recordings', 'analysis', 'webhooks'],
  Providers: ['providers', 'speech-recognition', 'sarvam:Sarvam', 'voices', 'realtime', 'local-models'],
  Operations: [
    'running',
    'deployment',
    'console',
    'monitoring',
    'backend',
    'billing',
    'workers',
    'scaling',
    'failures',
  ],
  Project: ['architecture', 'performance', 'licences'],
};

/** Puts pages in the side bar's order. One that is in no group comes last. */
function arrange<Page extends { name: string; title: string }>(pages: Page[]) {
  const places = Object.entries(GROUPS).flatMap(([group, entries]) =>
    entries.map((entry) => entry.split(':')).map(([name, label]) => ({ group, name, label })),
  );
  return pages
    .map((page) => {
      const at = places.findIndex(({ name }) => name === page.name);
      const { group = 'More', label = page.title } = places[at] ?? {};
      return { page: { ...page, group, label }, rank: at < 0 ? places.length : at };
    })
    .sort((a, b) => a.rank - b.rank)
    .map(({ page }) => page);
}

const NOTICE = '<!-- Generated from the schemas. Edit their descriptions, then run `npm run docs`. -->';

/** The Markdown of the generated pages, by their names in docs/. */
export function referencePages(): Record<string, string> {
  const pages = { frames: framesPage, config: configPage, http: routesPage, settings: settingsPage };
  return Object.fromEntries(
    Object.entries(pages).map(([name, blocks]) => [
      name,
      `${[NOTICE, ...blocks()].filter(Boolean).join('\n\n')}\n`,
    ]),
  );
}
