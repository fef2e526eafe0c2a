// Bodies and scripts in the viewer: colliders, problems and forms. The tests share one page.
import assert from 'node:assert/strict';
import { test } from 'node:test';

import { box, Viewer } from './support/browser.mjs';
import { startWithFiles } from './support/gltf.mjs';
import { script, scriptFolder } from './support/scripts.mjs';

const PLANTED = '<img src=x class=planted>';

/** Waits until the lines of the convex colliders fill this box, as [left, bottom, right, top]. */
async function untilOutlined({ page }, wanted) {
  await page.waitForFunction((expected) => {
    const { geometry } = globalThis.scened.viewport.colliders.object.children[0];
    geometry.computeBoundingBox();
    const { min, max } = geometry.boundingBox;
    if (!expected) return geometry.boundingBox.isEmpty();
    return [min.x, min.y, max.x, max.y].every((it, i) => Math.abs(it - expected[i]) < 0.01);
  }, wanted);
}

test('bodies and scripts in the viewer', async (t) => {
  const scripts = scriptFolder({ door: script(`function M.onReady() error("${PLANTED}") end`) });
  const served = await startWithFiles(t, ['--scripts', scripts]);
  const viewer = await Viewer.open(t, served);
  const { page, client } = viewer;
  const setBody = (node, body) => client.call('set', { node, behaviors: { body } });

  await t.test('colliders are drawn as the server has them, and follow their nodes', async () => {
    const behaviors = { body: { shape: { sphere: 0.5 }, offset: [1, 0, 0] } };
    await viewer.reset([{ name: 'it', scale: [2, 4, 1], behaviors }]);
    await viewer.button('Show the colliders').click();
    await untilOutlined(viewer, [0, -2, 4, 2]);
    assert.ok((await viewer.picture()).count('green') > 100);
    await client.call('setTransform', { node: '/it', position: [-2, 0], euler: [0, 0, Math.PI / 2] });
    await viewer.settled();
    await untilOutlined(viewer, [-4, 0, 0, 4]);

    // A character stays upright however its node turns.
    await setBody('/it', { kind: 'character', shape: { box: [1, 1, 1] } });
    await viewer.settled();
    await untilOutlined(viewer, [-3, -2, -1, 2]);

    await client.call('setTransform', { node: '/it', position: [0, 0], euler: [0, 0, 0], scale: 1 });
    await client.add(box('part', 'black', [2, 1], { parent: '/it' }));
    await setBody('/it', { shape: { hull: true } });
    await viewer.settled();
    await untilOutlined(viewer, [1.5, 0.5, 2.5, 1.5]);
    await setBody('/it', { kind: 'static', shape: { mesh: true } });
    await viewer.settled();
    await untilOutlined(viewer, null);
    assert.ok((await viewer.picture()).count('cyan') > 100);
    await setBody('/it', null);
    assert.equal((await viewer.picture()).count('cyan'), 0);
    await page.keyboard.press('b');
  });

  await t.test('an inactive body and a failed script show their problems', async () => {
    await viewer.reset([
      { name: 'ghost', behaviors: { body: { shape: { hull: true } } } },
      { name: 'gate', behaviors: { door: {} } },
    ]);
    const inactive = 'The body is inactive: neither its node nor a descendant has a mesh with triangles';
    const failed = `The script “door” has failed: door.lua:1: ${PLANTED}`;
    await viewer.shows('.problems button', [`ghost ${inactive}`, `gate ${failed}`]);
    await viewer.row('gate').locator('[data-icon=warning]').waitFor();
    await page.locator('.problems button').last().click();
    await viewer.shows('.inspector .problem', [failed]);
    assert.equal(await page.locator('.planted').count(), 0);

    await client.call('remove', { node: '/gate' });
    await client.add(box('part', 'red', [0, 0], { parent: '/ghost' }));
    await client.call('step');
    await viewer.settled();
    await viewer.shows('.problems summary', []);
  });
});
