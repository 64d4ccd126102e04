import { fileURLToPath } from 'node:url';
import { defineConfig } from 'vite';
import { manual } from './cli/docs/vite-plugin.ts';

const path = (relative) => fileURLToPath(new URL(relative, import.meta.url));

export default defineConfig({
  root: path('.'),
  plugins: [manual(path('docs'))],
  build: {
    outDir: 'dist/pages',
    // The pages' content security policy refuses data: URLs.
    assetsInlineLimit: 0,
    // The manual, and livekit-client. Each is loaded only by the page that needs it.
    chunkSizeWarningLimit: 1000,
    rolldownOptions: {
      // On a slow machine it would warn, at a user's first start, that rendering the docs takes time.
      checks: { bundlerTimings: false },
      input: {
        console: path('bridge/site/pages/console/index.html'),
        docs: path('bridge/site/pages/docs/index.html'),
        meeting: path('examples/meeting/index.html'),
      },
    },
  },
});
