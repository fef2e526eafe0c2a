// Starts scened with the arena's rules, and serves the page beside it.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { createRequire } from 'node:module';
import path from 'node:path';
import { createInterface } from 'node:readline';
import { fileURLToPath } from 'node:url';
import { parseArgs } from 'node:util';

const USAGE = 'Usage: examples/arena/run [--host HOST] [--port PORT] [-- SCENED_FLAG...]';

const here = (file) => fileURLToPath(new URL(file, import.meta.url));
const esbuild = createRequire(here('../../client/web/'))('esbuild');

/** The daemon takes any free port, and lets in only this page's browsers, as players. */
async function startDaemon(page, flags) {
  const daemon = spawn(
    path.resolve(process.env.SCENED_BIN ?? here('../../build/bin'), 'scened'),
    [
      here('arena.scene.json'),
      ...['--scripts', here('scripts'), '--guests', 'player'],
      ...['--listen', `${page.hostname}:0`, '--allow-origin', page.origin, ...flags],
    ],
    { stdio: ['ignore', 'pipe', 'inherit'] },
  );
  daemon.on('exit', (status) => process.exit(status ?? 1));
  process.on('exit', () => daemon.kill());
  for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP']) process.on(signal, () => daemon.kill());
  await once(daemon, 'spawn');
  const [greeting] = await once(createInterface({ input: daemon.stdout }), 'line');
  console.log(greeting);
  return `${page.hostname}:${greeting.split(':').at(-1)}`;
}

/** Made afresh for each request, so a reload shows your edits. */
async function bundle(server) {
  const { outputFiles } = await esbuild.build({
    entryPoints: [here('page/main.ts')],
    define: { SERVER: JSON.stringify(server) },
    bundle: true,
    format: 'esm',
    write: false,
  });
  return outputFiles[0].text;
}

async function main() {
  const { values, positionals } = parseArgs({
    options: { host: { type: 'string' }, port: { type: 'string' } },
    allowPositionals: true,
  });
  const { host = '127.0.0.1', port = 7480 } = values;
  const site = createServer().listen(Number(port), host);
  await once(site, 'listening');
  const page = new URL(`http://${host.includes(':') ? `[${host}]` : host}:${site.address().port}`);
  const server = await startDaemon(page, positionals);

  const files = new Map([
    ['/', ['text/html', () => readFileSync(here('page/index.html'))]],
    ['/main.js', ['text/javascript', () => bundle(server)]],
  ]);
  site.on('request', async ({ url, headers }, response) => {
    // Under another name, such as localhost, the daemon would refuse the page's origin.
    if (headers.host !== page.host) return response.writeHead(302, { Location: page.href }).end();
    const [type, read] = files.get(url.split('?')[0]) ?? [];
    if (!type) return response.writeHead(404).end();
    try {
      const body = await read();
      response.writeHead(200, { 'Content-Type': `${type}; charset=utf-8` }).end(body);
    } catch (error) {
      response.writeHead(500, { 'Content-Type': 'text/plain' }).end(error.message);
    }
  });
  console.log(`\nOpen this in two windows, and play. Ctrl-C stops it.\n\n    ${page.href}`);
}

await main().catch((error) => {
  console.error(`${error.message}\n${USAGE}`);
  process.exit(2);
});
