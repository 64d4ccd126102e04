import type { z } from 'zod';
import { localSettings } from '../../local-models/settings.js';
import { allDescriptors, providerSettings } from '../../agent/providers/registry.js';
import { workerSettings } from '../../agent/settings.js';
import { bridgeSettings } from '../../bridge/settings.js';
import { shapeOf, type Shape } from '../../bridge/site/frame-schemas.js';
import { cacheSettings } from '../../common/cache.js';
import { logSettings } from '../../common/log.js';
import { liveKitSettings } from '../../common/settings.js';
import { recycleSettings } from '../../common/recycling.js';
import { binarySettings } from '../livekit/binary.js';
import { networkSettings } from '../livekit/config.js';
import { drainSettings } from '../serve.js';
import { code, sentences, table, typeOf } from './field-table.js';

type Setting = [name: string, schema: z.ZodType];

const of = (...schemas: { shape: Record<string, z.ZodType> }[]): Setting[] =>
  schemas.flatMap(({ shape }) => Object.entries(shape));
const named = (pattern: RegExp, settings: Setting[]) => settings.filter(([name]) => pattern.test(name));

function providerTopics(): Record<string, Setting[]> {
  const topics: Record<string, Setting[]> = {};
  for (const { title, settings } of allDescriptors())
    if (title && settings) (topics[title] ??= []).push(...of(settings));
  return topics;
}

/** A setting is listed under the first topic that has it, and again only where it means something else. */
export function settingsByTopic(): [topic: string, settings: Setting[]][] {
  const topics = {
    'Bridge and worker': [
      ...of(liveKitSettings, logSettings, drainSettings),
      ...named(/_MB$/, of(recycleSettings)),
    ],
    Bridge: of(bridgeSettings),
    Billing: named(/^BILLING_/, of(workerSettings)),
    Meetings: named(/^AMBIENT_/, of(workerSettings)),
    Traces: named(/^OTEL_/, of(workerSettings)),
    Worker: of(workerSettings),
    ...providerTopics(),
    'Choosing providers': of(providerSettings()),
    Launcher: of(networkSettings.omit({ HOST: true }), binarySettings, cacheSettings),
    'Local models': of(localSettings),
  };
  const listed = new Set<z.ZodType>();
  return Object.entries(topics).map(([topic, settings]) => [
    topic,
    settings.filter(([, schema]) => !listed.has(schema) && listed.add(schema)),
  ]);
}

const sentenceCase = (text: string) => text.replace(/^./, (first) => first.toUpperCase());

function row([name, schema]: Setting): string[] {
  // The output schema describes a setting better than its text input does, unless a transform hides it.
  const shape: Shape & { shownDefault?: string } = {
    ...shapeOf(schema, 'input'),
    ...shapeOf(schema, 'output'),
  };
  const unset = (schema as z.ZodType<string | number | boolean | string[] | undefined>).safeParse(undefined);
  const value = String(unset.data ?? '') && code(unset.data);
  const range = typeOf(shape);
  return [
    code(name),
    shape.shownDefault ?? (unset.success ? value : 'Required'),
    sentences(shape.description, range !== 'string' && sentenceCase(shape.enum ? `one of ${range}` : range)),
  ];
}

export function settingsPage(): string[] {
  return [
    '# Settings',
    'Set these in the environment or in `.env`. The environment wins, a blank value counts as unset, and a bad one stops the start with a line that names it. `npm start` [needs none of them](running.md): it supplies those marked as required. Workers read the settings of [providers](providers.md).',
    ...settingsByTopic().flatMap(([topic, settings]) => [
      `## ${topic}`,
      table(['Setting', 'Default', 'Meaning'], settings.map(row)),
    ]),
  ];
}
