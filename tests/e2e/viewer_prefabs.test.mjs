// Prefabs in the viewer. The tests share one page, and each goes on from the last.
import assert from 'node:assert/strict';
import { test } from 'node:test';

import { box, Viewer } from './support/browser.mjs';

const PLANTED = '<img src=x class=planted>';
const ORIGIN = '.origin.prefab p span';
const OVERRIDDEN = '.field[data-overridden=true] dt';

test('prefabs in the viewer', async (t) => {
  const children = [box('bulb', 'red', [0, 1])];
  const viewer = await Viewer.startFlat(t, [{ name: 'lamp', children }]);
  const { page, client } = viewer;
  const BULB = '/lamp 2/bulb';
  const click = (name) => viewer.edit(() => viewer.button(name, true).click());
  const fromMenu = async (name) => {
    await viewer.button('Edit', true).click();
    await viewer.choose(name);
  };
  const selectBulb = async () => {
    const { node } = await client.get(BULB);
    await page.evaluate((id) => globalThis.scened.selection.selectIds([id]), node);
  };

  await t.test('an instance is made, and leads to its source and back', async () => {
    await viewer.select('lamp');
    await viewer.edit(() => fromMenu('Make an instance'));
    await viewer.shows(ORIGIN, ['Instance of “lamp”']);
    await viewer.row('lamp 2').locator('[data-icon=instance]').waitFor();
    await viewer.enter('Position X', '3');
    await viewer.shows(OVERRIDDEN, []);

    await selectBulb();
    await viewer.shows(ORIGIN, ['Part of an instance of “lamp”']);
    await fromMenu('Go to the source');
    await viewer.shows('.inspector .path', ['/lamp/bulb']);
    await viewer.shows(ORIGIN, ['Edits reach 1 instance']);
    await viewer.enter('color', 'blue');
    await viewer.assertHues([[3.3, 0.7]], 'blue');
    await viewer.button('Select', true).click();
    await viewer.shows('.inspector .path', [BULB]);
  });

  await t.test('overrides show, and each can be reverted', async () => {
    await viewer.enter('color', 'lime');
    await viewer.enter('Rotation Z', '45');
    await client.call('set', { node: BULB, props: { [PLANTED]: 1, shape: null } });
    await viewer.settled();
    await viewer.shows('.overrides li', [PLANTED, 'color', 'shape', 'rotation']);
    await viewer.shows(OVERRIDDEN, ['Rotation', PLANTED, 'color']);
    assert.equal(await page.locator('.planted').count(), 0);

    await click('Revert “props.color”');
    assert.deepEqual((await client.get(BULB)).props, { [PLANTED]: 1, color: 'blue' });
    await viewer.select('lamp 2');
    await click('Revert all');
    assert.deepEqual((await client.get(BULB)).overrides, []);
    assert.deepEqual((await client.get('/lamp 2')).position, [3, 0, 0]);
    await viewer.press('Control+z');
    assert.equal((await client.get(BULB)).overrides.length, 3);
  });

  await t.test('a part unlinks its whole instance', async () => {
    await selectBulb();
    await viewer.edit(() => fromMenu('Unlink the instance'));
    await viewer.shows(ORIGIN, []);
    assert.equal((await client.get('/lamp 2')).instanceOf, null);
    await viewer.select('lamp');
    await viewer.shows('.inspector h2', ['lamp']);
    await viewer.shows(ORIGIN, []);
  });
});
