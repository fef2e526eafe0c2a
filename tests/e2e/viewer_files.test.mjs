// Files leave the viewer by an export, and come again by a reimport. The tests share one page.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import path from 'node:path';
import { test } from 'node:test';

import { box, Viewer } from './support/browser.mjs';
import { assertValid, loadInThree, startWithFiles } from './support/gltf.mjs';
import { run } from './support/programs.mjs';

const PLANTED = '<img src=x class=planted>';

test('files in the viewer', async (t) => {
  const served = await startWithFiles(t, ['--allow-upload']);
  const viewer = await Viewer.open(t, served);
  const { page, daemon } = viewer;
  async function exportAs(...choices) {
    await page.keyboard.press('Control+e');
    for (const name of choices) await page.getByRole('radio', { name }).check();
    const [download] = await Promise.all([page.waitForEvent('download'), viewer.answer('Export')]);
    return { name: download.suggestedFilename(), bytes: readFileSync(await download.path()) };
  }

  await t.test('the scene is exported as `scenectl save` writes it, with its warnings', async () => {
    const props = { color: 'red', buyer: 'é' };
    await viewer.reset([box(PLANTED, 'red', [1, 2], { props, groups: ['loot'], children: [{}] })]);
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
  });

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
});
