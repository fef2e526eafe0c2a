// Models that are dropped with their textures and folders, and what the page says about bad files.
// The drops are the browser's own, of real files. The tests share one page.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';
import { test } from 'node:test';

import { Viewer } from './support/browser.mjs';
import { serveFolder } from './support/folder.mjs';
import { Gltf } from './support/gltf_file.mjs';

const REFUSAL = '.notices .bad';
/** A picture of one red pixel. */
const RED = Buffer.from(
  'iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAIAAACQd1PeAAAADElEQVR4nGP4z8AAAAMBAQDJ/pLvAAAAAElFTkSuQmCC',
  'base64',
);

/** A triangle that is white but for its texture. */
function textured(uri) {
  const gltf = new Gltf({ images: [{ uri }], textures: [{ source: 0 }] });
  const material = gltf.add('materials', {
    pbrMetallicRoughness: { baseColorTexture: { index: 0 }, metallicFactor: 0 },
  });
  const TEXCOORD_0 = gltf.accessor([0, 1, 2].map(() => [0.5, 0.5]));
  gltf.add('nodes', {
    name: 'skin',
    mesh: gltf.triangle(4, { material, attributes: { TEXCOORD_0 } }),
  });
  return gltf.glb();
}

test('dropping files', async (t) => {
  const disk = {
    'kit/hero.glb': textured('Textures/color%20map.png'),
    'kit/Textures/color map.png': RED,
    'kit/Textures/unused.png': RED,
    'kit/License.txt': 'Free',
    'pack/models/ogre.glb': textured('../skins/Ogre.PNG'),
    'pack/skins/ogre.png': RED,
    'pack/previews/ogre.png': 'another file of that name',
    'ghost.glb': textured('sheet.png'),
    'sheet.png': RED,
    'papers/notes.txt': 'Nothing to add',
    'a.zip': 'PK',
    'b.scene.json': '{',
  };
  const beside = Object.entries(disk).map(([name, contents]) => [`../disk/${name}`, contents]);
  const served = await serveFolder(t, { '.keep': '', ...Object.fromEntries(beside) }, [
    '--allow-upload',
  ]);
  const viewer = await Viewer.open(t, served);
  const { page, client } = viewer;
  const browser = await page.context().newCDPSession(page);
  await page.keyboard.press('q');

  async function drop(...names) {
    await viewer.reset();
    const files = names.map((name) => path.resolve(served.inFolder(`../disk/${name}`)));
    const [x, y] = await viewer.pointAt(0, 0);
    const data = { items: [], files, dragOperationsMask: 1 };
    for (const type of ['dragEnter', 'dragOver', 'drop']) {
      await browser.send('Input.dispatchDragEvent', { type, x, y, data });
    }
  }

  async function assertAdded(name, hue) {
    await viewer.shows('.row[aria-selected=true] .name', [name]);
    await viewer.assertHues([[1.2, 1.2]], hue);
    await viewer.shows('.row .name', ['Scene', 'camera', name, 'skin']);
  }

  await t.test('a .glb comes with its texture, or the folder of that, or its own', async () => {
    for (const names of [
      ['kit/Textures/color map.png', 'kit/hero.glb'],
      ['kit/hero.glb', 'kit/Textures'],
      ['kit'],
    ]) {
      await drop(...names);
      await assertAdded('hero', 'red');
      await viewer.shows(REFUSAL, []);
    }
    const stored = (await client.call('assets')).files.map(({ file }) => file);
    assert.deepEqual(stored, ['hero/Textures/color map.png', 'hero/hero.glb']);
  });

  await t.test('a texture may lie beside the folder of the model, in another case', async () => {
    await drop('pack');
    await assertAdded('ogre', 'red');
    assert.deepEqual(fs.readFileSync(served.inFolder('ogre/skins/Ogre.PNG')), RED);
  });

  await t.test('a missing texture is named, until the retry', async () => {
    await drop('ghost.glb');
    await viewer.shows(REFUSAL, [
      '“ghost.glb” was added with a warning: it needs “sheet.png”, so bring them together.',
    ]);
    await drop('ghost.glb', 'sheet.png');
    await assertAdded('ghost', 'red');
    assert.equal(await page.locator(REFUSAL).count(), 0);
  });

  await t.test('each bad file is reported, also if a good one follows', async () => {
    await drop('a.zip', 'b.scene.json', 'sheet.png');
    await viewer.shows('.row[aria-selected=true] .name', ['sheet']);
    await viewer.shows(REFUSAL, [
      '• Cannot add “a.zip”: it is not a .glb, a .gltf, a .scene.json or an image.\n' +
        '• Cannot add “b.scene.json”: it does not hold a JSON object.',
    ]);
    await drop('papers');
    await viewer.shows(REFUSAL, ['Cannot add that: “papers” has no model, scene file or image.']);
  });
});
