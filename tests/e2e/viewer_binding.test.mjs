// `scened/three` in a page of the user's own: the package manual's first example, as it is written.
/* global window */
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { readFile } from 'node:fs/promises';
import { createServer } from 'node:http';
import { createRequire } from 'node:module';
import { test } from 'node:test';

import { addFlatCamera, box, openPage, Picture, settle, sprite } from './support/browser.mjs';
import { startScene } from './support/daemon.mjs';
import { repository } from './support/programs.mjs';

const PACKAGE = `${repository}client/web`;
const { build } = createRequire(`${PACKAGE}/`)('esbuild');

async function openExample(t, setUp) {
  const files = { '/': '<body style="margin:0"><script type="module" src="app.js"></script>' };
  const site = createServer(({ url }, response) => {
    response.setHeader('Content-Type', url === '/' ? 'text/html' : 'text/javascript');
    response.end(files[url]);
  });
  await once(site.listen(0, '127.0.0.1'), 'listening');
  t.after(() => {
    site.close();
    site.closeAllConnections();
  });
  const origin = `http://127.0.0.1:${site.address().port}`;
  const { daemon, client } = await startScene(t, ['--allow-origin', origin]);
  await setUp(client);

  const [, example] = (await readFile(`${PACKAGE}/README.md`, 'utf8')).match(/```ts\n(.*?)```/s);
  const contents = `${example.replace('127.0.0.1:7470', daemon.address)}
    window.app = { client, binding, renderer };`;
  const { outputFiles } = await build({
    stdin: { contents, loader: 'ts', resolveDir: PACKAGE },
    alias: { scened: `${PACKAGE}/src/index.ts`, 'scened/three': `${PACKAGE}/src/three/index.ts` },
    bundle: true,
    format: 'esm',
    write: false,
  });
  files['/app.js'] = outputFiles[0].text;

  const page = await openPage(t, origin);
  await page.waitForFunction(() => window.app);
  const picture = async () => {
    await settle(page, 'app');
    return Picture.of(page);
  };
  const held = () => page.evaluate(() => window.app.renderer.info.memory);
  return { client, page, picture, held };
}

test('the ten lines find a scene without a camera, and follow edits', async (t) => {
  const { client, picture } = await openExample(t, (it) => it.add(box('it', 'red', [900, 50])));
  assert.equal((await picture()).hues([0, 0], [-7, 0]), 'red dark');
  await addFlatCamera(client);
  await client.call('setTransform', { node: '/it', position: [3, 0] });
  assert.equal((await picture()).hues([0, 0], [3, 0]), 'dark red');
});

test('what leaves the scene leaves the GPU, and dispose frees the rest', async (t) => {
  const { client, page, picture, held } = await openExample(t, async (it) => {
    await addFlatCamera(it);
    await it.add(box('stays', 'red', [0, 0]));
  });
  await picture();
  const before = await held();
  const image = "data:image/svg+xml,<svg xmlns='http://www.w3.org/2000/svg' width='4' height='4'/>";
  const ring = (i) => ({ type: 'mesh', props: { shape: 'ring', hole: i / 10 } });
  const node = await client.add({ children: [1, 2, 2, 2, 3].map(ring) });
  await picture();
  assert.equal((await held()).geometries, before.geometries + 3);
  await client.call('remove', { node });
  await picture();
  assert.deepEqual(await held(), before);

  await client.add(sprite('', 'blue', [0, 0], { props: { image } }));
  await picture();
  assert.equal((await held()).textures, before.textures + 1);
  await page.evaluate(() => {
    window.app.renderer.setAnimationLoop(null);
    window.app.binding.dispose();
  });
  const after = await held();
  assert.ok(after.geometries < before.geometries && after.textures < before.textures);
});
