import js from '@eslint/js';
import { defineConfig } from 'eslint/config';
import globals from 'globals';
import tseslint from 'typescript-eslint';

/** The folders of `agent/`. Each imports only from those after it, so there is no cycle between them. */
const AGENT_LAYERS = [
  'worker',
  'transports',
  'protocols',
  'records',
  'session',
  'features',
  'generation',
  'tools',
  'input',
  'output',
  'billing',
  'providers',
];

/** Refuses a relative import, static or dynamic, whose path passes through one of the `others` folders. */
const neverImports = (files, others, message = 'Share code through common/ or protocol/.') => ({
  files: [files],
  rules: {
    'no-restricted-syntax': [
      'error',
      { selector: `[source.value=/^\\.(.*\\x2f)?(${others})\\x2f/]`, message },
    ],
  },
});

export default defineConfig(
  { ignores: ['dist', 'data'] },
  js.configs.recommended,
  { languageOptions: { globals: globals.node } },
  {
    files: ['**/*.ts', '**/*.tsx'],
    extends: [tseslint.configs.strictTypeChecked],
    languageOptions: { parserOptions: { projectService: true } },
    rules: {
      '@typescript-eslint/no-confusing-void-expression': [
        'error',
        { ignoreArrowShorthand: true, ignoreVoidReturningFunctions: true },
      ],
      // The source declares no enums, and this one rule takes a third of the run.
      '@typescript-eslint/no-unsafe-enum-assignment': 'off',
      '@typescript-eslint/restrict-template-expressions': ['error', { allowNumber: true }],
      '@typescript-eslint/no-unused-vars': ['error', { ignoreRestSiblings: true }],
    },
  },
  neverImports(
    'agent/*',
    ['bridge', 'cli', ...AGENT_LAYERS.slice(0, -1)].join('|'),
    'Every layer may import the files directly in agent/, so they import only from agent/providers.',
  ),
  AGENT_LAYERS.map((layer, at) =>
    neverImports(
      `agent/${layer}/**`,
      ['bridge', 'cli', ...AGENT_LAYERS.slice(0, at)].join('|'),
      `agent/${layer} imports only from the layers below it, common/ and protocol/.`,
    ),
  ),
  neverImports('bridge/**', 'agent|cli'),
  neverImports('local-models/**', 'agent|bridge|cli'),
  neverImports('common/**', 'agent|bridge|cli|local-models'),
  neverImports('protocol/**', 'agent|bridge|cli|common|local-models'),
);
