import express, { type RequestHandler, type Router } from 'express';
import helmet from 'helmet';
import { fileURLToPath } from 'node:url';
import { asyncApiDocument } from './asyncapi.js';

/** Vite leaves each page at its source's path, under here. */
const PAGES = fileURLToPath(new URL('../../pages/', import.meta.url));

function policy(...alsoReaches: string[]): RequestHandler {
  const directives = {
    defaultSrc: ["'self'"],
    connectSrc: ["'self'", ...alsoReaches],
    // The console plays a recording that it has fetched with its key.
    mediaSrc: ["'self'", 'blob:'],
    baseUri: ["'none'"],
    formAction: ["'none'"],
    frameAncestors: ["'none'"],
    objectSrc: ["'none'"],
  };
  return helmet({
    contentSecurityPolicy: { useDefaults: false, directives },
    strictTransportSecurity: false,
  });
}

function page(folder: string): RequestHandler {
  return (_request, response) => response.sendFile(`${folder}/index.html`, { root: PAGES });
}

/** The pages may load and reach nothing but this server, except that the meeting page also reaches LiveKit. */
export function siteRouter(): Router {
  let asyncApi: object | undefined;
  return express
    .Router()
    .get('/meeting', policy('ws:', 'wss:'), page('examples/meeting'))
    .use(policy())
    .get('/', (_request, response) => response.redirect('/docs'))
    .get('/docs', page('bridge/site/pages/docs'))
    .get('/console', page('bridge/site/pages/console'))
    .get('/client_guide', (_request, response) => response.sendFile('client-guide.md', { root: PAGES }))
    .get('/asyncapi.json', (_request, response) => response.json((asyncApi ??= asyncApiDocument())))
    .use('/assets', express.static(`${PAGES}assets`));
}
