// Behaviors in the viewer: colliders, problems and forms. The tests share one page.
import assert from 'node:assert/strict';
import { test } from 'node:test';

import { box, Viewer } from './support/browser.mjs';
import { Gltf, startWithFiles } from './support/gltf.mjs';
import { assertClose } from './support/math.mjs';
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

test('behaviors in the viewer', async (t) => {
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
    await client.call('setTransform', {
      node: '/it',
      position: [-2, 0],
      euler: [0, 0, Math.PI / 2],
    });
    await viewer.settled();
    await untilOutlined(viewer, [-4, 0, 0, 4]);

    // A character stays upright however its node turns.
    await setBody('/it', { kind: 'character', shape: { box: [1, 1, 1] } });
    await viewer.settled();
    await untilOutlined(viewer, [-3, -2, -1, 2]);

    await client.call('setTransform', {
      node: '/it',
      position: [0, 0],
      euler: [0, 0, 0],
      scale: 1,
    });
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
    const inactive =
      'The body is inactive: neither its node nor a descendant has a mesh with triangles';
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

  const behaviorsOf = async (node) => (await client.get(node)).behaviors;
  const pick = (name, choice) =>
    viewer.edit(() => page.getByRole('combobox', { name, exact: true }).selectOption(choice));
  const click = (name) => viewer.edit(() => viewer.button(name, true).click());

  await t.test('a body has a form, whose shapes fit what is drawn', async () => {
    await viewer.reset([box('crate', 'red', [3, 0], { bounds: [-1, 0, -1, 1, 4, 1], scale: 2 })]);
    await viewer.select('crate');
    await click('Add a body');
    const offset = [0, 2, 0];
    assert.deepEqual(await behaviorsOf('/crate'), {
      body: { kind: 'static', shape: { box: [2, 4, 2] }, offset },
    });
    await viewer.shows('[data-field=body], [data-field=Mass]', []);
    await pick('Shape', 'mesh');
    await pick('Kind', 'dynamic');
    assert.deepEqual(await behaviorsOf('/crate'), {
      body: { kind: 'dynamic', shape: { hull: true } },
    });

    await pick('Shape', 'capsule');
    await viewer.enter('Radius', '0,5');
    await viewer.enter('Mass', '80');
    await viewer.enter('Friction', '1');
    await viewer.enter('Friction', '');
    await page.getByText('Body details').click();
    await viewer.enter('Mask', '1, 2');
    await viewer.enter('Velocity Y', '3');
    await pick('Lock rotation', 'xz');
    await viewer.edit(() => page.getByLabel('Can sleep', { exact: true }).click());
    const body = {
      ...{ kind: 'dynamic', shape: { capsule: { radius: 0.5, height: 4 } }, offset, mass: 80 },
      ...{ mask: [1, 2], velocity: [0, 3, 0], lockRotation: 'xz', canSleep: false },
    };
    assert.deepEqual(await behaviorsOf('/crate'), { body });

    await viewer.enter('Bounce', '2');
    await page.getByText(/^Cannot change bounce of “crate”.*from 0 to 1/).waitFor();
    await click('Remove the body');
    assert.deepEqual(await behaviorsOf('/crate'), {});
    await viewer.press('Control+z');
    assert.deepEqual(await behaviorsOf('/crate'), { body });
  });

  await t.test("the form edits several bodies, and keeps another's change to one", async () => {
    const ball = (name, sphere) => ({ name, behaviors: { body: { shape: { sphere } } } });
    await viewer.reset([ball('small', 1), ball('large', 2)]);
    await viewer.select('small', 'large');
    await viewer.type('Mass', '5');
    await setBody('/large', { shape: { sphere: 3 } });
    await viewer.press('Enter');
    assert.deepEqual((await behaviorsOf('/small')).body, { shape: { sphere: 1 }, mass: 5 });
    assert.deepEqual((await behaviorsOf('/large')).body, { shape: { sphere: 3 }, mass: 5 });
  });

  await t.test('a clip has a form, and a scrub of it is one step', async () => {
    const file = new Gltf({ nodes: [{ name: 'hand', translation: [7, 0, 0] }] });
    const slide = (to) => [
      { node: 0, path: 'translation', times: [0, 2], values: [[0, 0, 0], to] },
    ];
    file.clip('slide', slide([2, 0, 0]));
    file.clip(PLANTED, slide([0, 2, 0]));
    await viewer.reset();
    await client.call('pause');
    await served.load('toy.gltf', file);
    const placeOfHand = async () => (await client.get('/toy/hand')).position;
    await viewer.settled();
    await viewer.select('toy');
    await click('Add a clip');
    await pick('Clip', PLANTED);
    await viewer.enter('Speed', '0');
    await viewer.enter('Time', '0.5');
    assert.deepEqual(await behaviorsOf('/toy'), {
      animation: { clip: PLANTED, speed: 0, time: 0.5 },
    });
    await viewer.shows('.scrubber output', ['0.50 / 2.00 s']);

    await page.getByLabel('Scrub').hover();
    const { x, y, width, height } = await page.getByLabel('Scrub').boundingBox();
    await page.mouse.down();
    await page.mouse.move(x + width, y + height / 2, { steps: 4 });
    await viewer.edit(() => page.mouse.up());
    await viewer.shows('.scrubber output', ['2.00 / 2.00 s']);
    assertClose(await placeOfHand(), [0, 2, 0], 0.01);
    await viewer.press('Control+z');
    assertClose(await placeOfHand(), [0, 0.5, 0], 1e-6);

    const blend = { slide: 0.25, [PLANTED]: 0.5 };
    await client.call('set', { node: '/toy', behaviors: { animation: { blend, fade: 0.2 } } });
    await viewer.settled();
    await page.getByLabel('Weight of slide', { exact: true }).waitFor();
    assert.equal(await page.getByLabel('Clip', { exact: true }).inputValue(), '(blend)');
    await viewer.enter('Weight of slide', '0.75');
    await viewer.enter('Fade', '0.4');
    assert.deepEqual(await behaviorsOf('/toy'), {
      animation: { blend: { ...blend, slide: 0.75 }, fade: 0.4 },
    });
    await pick('Clip', 'slide');
    assert.deepEqual(await behaviorsOf('/toy'), { animation: { clip: 'slide', fade: 0.4 } });
    assert.equal(await page.locator('.planted').count(), 0);
  });
});
