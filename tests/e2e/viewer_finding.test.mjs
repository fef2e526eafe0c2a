// Getting at a node: by search, by clicks on a model, by following it, and on a phone held
// sideways. The tests share one page.
/* global document, window */
import assert from 'node:assert/strict';
import { test } from 'node:test';

import { box, Viewer } from './support/browser.mjs';
import { serveFolder } from './support/folder.mjs';
import { Gltf } from './support/gltf_file.mjs';

const SELECTED = '.row[aria-selected=true] .name';

/** Two triangles that face the camera, from x = -3 and from x = 1. */
function robot() {
  const gltf = new Gltf();
  const mesh = gltf.triangle(2);
  gltf.add('nodes', { name: 'left', mesh, translation: [-3, 0, 0] });
  gltf.add('nodes', { name: 'right', mesh, translation: [1, 0, 0] });
  return gltf.glb();
}

test('finding nodes', async (t) => {
  const files = { 'robot.glb': robot(), 'big robot.glb': robot() };
  const viewer = await Viewer.open(t, await serveFolder(t, files));
  const { page, client } = viewer;
  const search = (text) => page.getByRole('searchbox').fill(text);

  await t.test('Enter in a search takes the exact match', async () => {
    await viewer.reset(
      ['lamp post', 'lamp 21', 'Lamp', 'lamp', 'lamp 2'].map((name) => ({ name })),
    );
    for (const [text, name] of [
      ['lamp', 'lamp'],
      ['LAMP', 'Lamp'],
      ['lamp 2 type:node', 'lamp 2'],
    ]) {
      await search(text);
      await page.keyboard.press('Enter');
      await viewer.shows(SELECTED, [name]);
    }
    await search('');

    await viewer.button('Add', true).click();
    await viewer.choose('Model or image…');
    await page.getByLabel('Search files').fill('robot');
    await viewer.press('Enter');
    await viewer.shows(SELECTED, ['robot']);
  });

  await t.test('equal names show where they are, and their ids', async () => {
    const body = { name: 'body', children: [{ name: 'arm', children: [{ name: 'hand' }] }] };
    const rigs = ['Ada', 'Ben'].map((name) => ({ name, children: [body] }));
    await viewer.reset([...rigs, { name: 'rock' }, { name: 'rock' }]);
    const idsOf = async (name) => (await client.call('find', { name })).nodes;
    const [hands, rocks] = [await idsOf('hand'), await idsOf('rock')];
    await viewer.shows('.row[aria-label=rock] .detail', [`#${rocks[0]}`, `#${rocks[1]}`]);
    await search('hand');
    await viewer.shows('.row .detail', [`Ada/…/arm #${hands[0]}`, `Ben/…/arm #${hands[1]}`]);
    await search('');
  });

  await t.test('a click selects a whole model, and a further click its part', async () => {
    await viewer.reset();
    await viewer.button('Only select').click();
    await client.call('load', { file: 'robot.glb' });
    await client.call('load', { file: 'robot.glb', name: 'twin' });
    await client.call('setTransform', { node: '/twin', position: [0, -3, 0] });
    await client.add(box('hat', 'red', [0, 3], { parent: '/robot' }));
    await client.add({ name: 'pole', position: [-4, 3], children: [box('flag', 'red', [0, 0])] });
    await client.add({ name: 'mast', position: [4, 3], instanceOf: '/pole' });
    for (const [place, names, key] of [
      [[-2.5, 0.5], ['robot']],
      [[-2.5, -2.5], ['robot', 'twin'], 'Control'],
      [[1.5, 0.5], ['robot']],
      [[-2.5, 0.5], ['left']],
      [[1.5, 0.5], ['right']],
      [[1.5, -2.5], ['twin']],
      [[0, 3], ['hat']],
      [[4, 3], ['mast']],
      [[4, 3], ['flag']],
    ]) {
      if (key) await page.keyboard.down(key);
      await viewer.click(...place);
      if (key) await page.keyboard.up(key);
      await viewer.shows(SELECTED, names);
    }
  });

  await t.test('the camera follows a node until it is told to stop, or the node goes', async () => {
    await viewer.reset([box('car', 'red', [3, 0]), box('tree', 'blue', [3, 3])]);
    const drive = (x) => client.call('setTransform', { node: '/car', position: [x, 0, 0] });
    const places = [
      [0.2, -0.2],
      [-2, 3],
      [2, 0],
    ];
    await viewer.select('car');
    await page.keyboard.press('v');
    await page.keyboard.press('Escape');
    await viewer.shows('.following span', ['Following “car”']);
    await drive(5);
    await viewer.assertHues(places, 'red blue dark');
    await viewer.button('Stop following').click();
    await drive(7);
    await viewer.assertHues(places, 'dark blue red');

    await viewer.select('car');
    await viewer.button('Follow the selected node').click();
    await viewer.shows('.following span', ['Following “car”']);
    await client.call('remove', { node: '/car' });
    await viewer.settled();
    await viewer.shows('.following span', []);
  });

  await t.test('a phone held sideways has the panels beside the picture', async () => {
    await viewer.reset([box('car', 'red', [0, 0])]);
    for (const size of [
      { width: 844, height: 390 },
      { width: 667, height: 340 },
    ]) {
      await page.setViewportSize(size);
      await viewer.button('Tree', true).click();
      await viewer.select('car');
      await viewer.button('Inspector').click();
      await viewer.shows('.inspector h2', ['car']);
      const { width, height } = await page.locator('canvas').boundingBox();
      assert.ok(width > 0.6 * size.width && height > 0.75 * size.height, `${width} by ${height}`);
      const outside = await page.evaluate(() =>
        [...document.querySelectorAll(':is(.bar, .tools, .status) button')]
          .map((it) => [it.title, it.getBoundingClientRect()])
          .filter(
            ([, { right, bottom }]) => right > window.innerWidth || bottom > window.innerHeight,
          ),
      );
      assert.deepEqual(outside, []);
    }
  });
});
