// Files leave the viewer by an export, and come again by a reimport. The tests share one page.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import path from 'node:path';
import { test } from 'node:test';

import { box, Viewer } from './support/browser.mjs';
import { assertValid, Gltf, loadInThree, startWithFiles } from './support/gltf.mjs';
import { run } from './support/programs.mjs';

const PLANTED = '<img src=x class=planted>';

test('files in the viewer', async (t) => {
  const served = await startWithFiles(t, ['--allow-upload']);
  const viewer = await Viewer.open(t, served);
  const { page, client, daemon } = viewer;
  async function exportAs(...choices) {
    await page.keyboard.press('Control+e');
    for (const name of choices) await page.getByRole('radio', { name }).check();
    const [download] = await Promise.all([page.waitForEvent('download'), viewer.answer('Export')]);
    return { name: download.suggestedFilename(), bytes: readFileSync(await download.path()) };
  }

  await t.test(
    'the scene is exported as `scenectl save` writes it, with its warnings',
    async () => {
      const props = { color: 'red', buyer: 'é' };
      await viewer.reset([
        box(PLANTED, 'red', [1, 2], { props, groups: ['loot'], children: [{}] }),
      ]);
      const saved = path.join(served.folder, 'saved.scene.json');
      await run('scenectl', ['--server', daemon.address, 'save', saved]);
      const plain = await exportAs('.scene.json');
      assert.equal(plain.name, 'main.scene.json');
      assert.equal(String(plain.bytes), readFileSync(saved, 'utf8'));
      await viewer.shows('dialog', []);

      const packed = await exportAs('.glb');
      assert.equal(packed.name, 'main.glb');
      await assertValid(packed.bytes);
      await viewer.shows('[aria-label=Warnings] li', [
        'which camera is active was left out',
        `left out of 1 node, "${PLANTED}": groups`,
      ]);
      assert.equal(await page.locator('.planted').count(), 0);
      await viewer.answer('Done');
    },
  );

  await t.test('the selection is exported, be it one node or several', async () => {
    await viewer.reset([box('a', 'red', [1, 0]), box('b', 'red', [2, 0]), { name: 'empty' }]);
    const namesIn = async ({ bytes }) => {
      await assertValid(bytes);
      return (await loadInThree(bytes)).scene.children.map(({ name }) => name);
    };
    await viewer.select('empty');
    const one = await exportAs();
    assert.deepEqual([one.name, await namesIn(one)], ['empty.glb', ['empty']]);
    await viewer.select('b', 'empty');
    assert.deepEqual(await namesIn(await exportAs()), ['b', 'empty']);
    const { nodes } = JSON.parse((await exportAs('Whole scene', '.scene.json')).bytes);
    assert.equal(nodes.length, 5);
  });

  const hut = (height, extra) =>
    new Gltf({
      nodes: [
        ...['roof', 'door'].map((name) => ({ name, translation: [0, height, 0] })),
        { name: extra, translation: [extra.length, 0, 0], extras: { [extra]: 1 } },
      ],
    });
  const partsOfHut = async () =>
    (await client.tree({ node: '/hut' }))
      .slice(1)
      .map(({ name, position }) => `${name} ${position[1]}`);
  const listed = (title, lines) => viewer.shows(`[aria-label^=${title}] li`, lines);

  await t.test('a changed file shows, and its reimport is a dry run first', async () => {
    await viewer.reset();
    await served.load('models/hut.glb', hut(1, 'well'));
    await client.call('setTransform', { node: '/hut/door', position: [0, 5, 0] });
    await viewer.settled();
    await viewer.select('hut');
    await viewer.shows('.origin.file span', ['From “models/hut.glb”']);
    served.write('models/hut.glb', hut(2, PLANTED));
    await viewer.shows('.origin.file span', ['“models/hut.glb” has changed']);

    await viewer.button('Reimport…').click();
    await listed('Added', [`/hut/${PLANTED}`]);
    await listed('Removed', ['/hut/well']);
    await listed('Changed', ['/hut/roof']);
    await listed('Conflicts', ['/hut/door: position changed on both sides']);
    assert.equal(await page.locator('.planted').count(), 0);
    await viewer.answer('Cancel');
    assert.deepEqual(await partsOfHut(), ['roof 1', 'door 5', 'well 0']);

    await viewer.select('roof');
    await viewer.button('Edit', true).click();
    await viewer.edit(() => viewer.choose('Reimport…'));
    await viewer.edit(() => viewer.answer('Reimport'));
    assert.deepEqual(await partsOfHut(), ['roof 2', 'door 5', `${PLANTED} 0`]);
    await viewer.press('Control+z');
    assert.deepEqual(await partsOfHut(), ['roof 1', 'door 5', 'well 0']);
  });

  await t.test('a newer file of the same name replaces the old one only if asked to', async () => {
    const [stored, newer] = [path.join(served.folder, 'models/hut.glb'), hut(3, 'well').glb()];
    const before = readFileSync(stored);
    await viewer.drop({ 'hut.glb': newer });
    await viewer.answer('Cancel');
    assert.deepEqual(readFileSync(stored), before);

    await viewer.drop({ 'hut.glb': newer });
    await viewer.answer('Replace and reimport');
    await listed('Changed', ['/hut/roof']);
    await viewer.edit(() => viewer.answer('Reimport'));
    assert.deepEqual(readFileSync(stored), newer);
    assert.deepEqual(await partsOfHut(), ['roof 3', 'door 5', 'well 0']);
    assert.equal((await client.tree({ depth: 1 })).length, 3, 'no second hut was added');
  });
});
