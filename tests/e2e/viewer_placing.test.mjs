// Edits that must keep a node's shape and its place in the world. The tests share one page.
/* global window */
import assert from 'node:assert/strict';
import fs from 'node:fs';
import { test } from 'node:test';

import { box, Viewer } from './support/browser.mjs';
import { serveFolder } from './support/folder.mjs';
import { Gltf } from './support/gltf_file.mjs';
import { assertClose } from './support/math.mjs';

const DEGREE = Math.PI / 180;
const FLOOR = box('floor', 'gray', [0, -3], { scale: [10, 0.2, 4] });

function shard(size) {
  const gltf = new Gltf();
  gltf.add('nodes', { name: 'tip', mesh: gltf.triangle(size) });
  return gltf.glb();
}

test('placing nodes', async (t) => {
  const served = await serveFolder(t, { 'shard.glb': shard(1) });
  const viewer = await Viewer.open(t, served, {
    permissions: ['clipboard-read', 'clipboard-write'],
  });
  const { page, client } = viewer;
  const worldOf = async (node) => (await client.get(node)).world;

  /** Checks a node against one that is given these fields under the root. */
  async function assertPlaced(node, fields) {
    const model = await client.add(fields);
    assertClose(await worldOf(node), await worldOf(model), 1e-3);
    await client.call('remove', { node: model });
  }

  async function putUnderFloor(fields, floor = FLOOR) {
    await viewer.reset([floor, box('it', 'red', [0, 0], fields)]);
    await client.call('reparent', { node: '/it', parent: '/floor', keep: 'world' });
    await viewer.settled();
    await viewer.select('it');
  }

  await t.test('typed angles and scales keep the shape under a stretched parent', async () => {
    await putUnderFloor({ euler: [0, 0, 30 * DEGREE] });
    await viewer.shows('[data-field=Rotation] .cell', ['0°', '0°', '30°']);
    await viewer.enter('Rotation Z', '31');
    await assertPlaced('/floor/it', { euler: [0, 0, 31 * DEGREE] });
    await viewer.enter('Rotation Z', '0');
    await viewer.enter('Rotation Y', '100');
    await viewer.shows('[data-field=Rotation] .cell', ['0°', '100°', '0°']);
    await viewer.enter('Scale X', String(2 * (await client.get('/floor/it')).scale[0]));
    await assertPlaced('/floor/it', { euler: [0, 100 * DEGREE, 0], scale: [2, 1, 1] });
    for (let i = 0; i < 4; i++) await viewer.press('Control+z');
    await assertPlaced('/floor/it', { euler: [0, 0, 30 * DEGREE] });

    const mirrored = { ...FLOOR, scale: [10, -0.2, 4], euler: [0, 0.5, 0] };
    await putUnderFloor({ euler: [0, 0.5, 30 * DEGREE] }, mirrored);
    await viewer.enter('Rotation Z', '100');
    await viewer.shows('[aria-label="Rotation Z"]', ['100°']);
    const world = await worldOf('/floor/it');
    const lengths = [0, 4, 8].map((at) => Math.hypot(...world.slice(at, at + 3)));
    assertClose(lengths, [1, 1, 1], 1e-4);
  });

  await t.test('so do the handles', async () => {
    await putUnderFloor({ euler: [0, 0, 30 * DEGREE] });
    await page.keyboard.press('e');
    await page.keyboard.down('Control');
    await viewer.drag([0.88, 0.88], [0, 2], [-0.32, 1.2]);
    await page.keyboard.up('Control');
    await assertPlaced('/floor/it', { euler: [0, 0, 90 * DEGREE] });
    await viewer.press('Control+z');
    await page.keyboard.press('r');
    await page.keyboard.down('Control');
    await viewer.drag([0.866, 0.5], [1.732, 1]);
    await page.keyboard.up('Control');
    await assertPlaced('/floor/it', { euler: [0, 0, 30 * DEGREE], scale: [2, 1, 1] });
    await page.keyboard.press('w');
  });

  await t.test('Escape in a drag leaves undo and redo as they were', async () => {
    await viewer.reset([box('it', 'red', [0, 0])]);
    await viewer.select('it');
    await viewer.enter('Scale Z', '2');
    await viewer.press('Control+z');
    const history = () => page.evaluate(() => window.scened.client.history());
    const before = await history();
    await viewer.hold([1, 0], [3, 0]);
    await viewer.shows('[aria-label="Position X"]', ['2']);
    await viewer.press('Escape');
    await page.mouse.up();
    assert.deepEqual(await history(), before);
    await viewer.press('Control+y');
    await assertPlaced('/it', { scale: [1, 1, 2] });
  });

  const eye = { name: 'eye', type: 'camera', position: [0, 0, 9] };
  const crane = {
    name: 'crane',
    position: [3, 1],
    euler: [0, 0, 1],
    scale: [2, 3, 1],
    children: [{ name: 'hook', position: [1, 1], euler: [0, 0, 0.5], children: [eye] }],
  };

  async function cutHook() {
    await viewer.reset([crane, FLOOR]);
    await client.call('setCamera', { node: '/crane/hook/eye' });
    await viewer.settled();
    const before = await client.get('/crane/hook/eye');
    await viewer.select('hook');
    await viewer.press('Control+x');
    assert.deepEqual((await client.get('/crane')).children, []);
    return before;
  }

  const activeCamera = () => page.evaluate(() => window.scened.replica.camera?.path);

  await t.test('cut and paste moves the nodes themselves, and they stay in place', async () => {
    const before = await cutHook();
    await viewer.press('Control+v');
    const after = await client.get('/hook/eye');
    assert.equal(after.node, before.node);
    assertClose(after.world, before.world, 1e-4);
    assert.equal(await activeCamera(), '/hook/eye');

    await viewer.press('Control+v');
    assertClose(await worldOf('/hook 2/eye'), before.world, 1e-4);
    assert.equal(await activeCamera(), '/hook/eye');
    for (let i = 0; i < 2; i++) await viewer.press('Control+z');
    assert.equal(await activeCamera(), '/crane/hook/eye');
  });

  await t.test('after another edit, the copy has the place and the camera', async () => {
    const before = await cutHook();
    await viewer.select('floor');
    await viewer.enter('Position X', '2');
    await viewer.row('floor').click({ button: 'right' });
    await viewer.edit(() => viewer.choose('Paste inside'));
    assertClose(await worldOf('/floor/hook/eye'), before.world, 1e-3);
    assert.equal(await activeCamera(), '/floor/hook/eye');
  });

  await t.test('a refused paste leaves the cut as it was', async () => {
    const before = await cutHook();
    await client.call('lock', { node: '/floor' });
    await viewer.row('floor').click({ button: 'right' });
    await viewer.edit(() => viewer.choose('Paste inside'));
    assert.deepEqual((await client.get('/crane')).children, []);
    await client.call('unlock', { node: '/floor' });
    await viewer.press('Control+v');
    assert.equal((await client.get('/hook/eye')).node, before.node);
  });

  await t.test("the system's clipboard has the place in the world", async () => {
    await viewer.reset([crane]);
    await viewer.select('hook');
    await viewer.press('Control+c');
    const document = JSON.parse(await page.evaluate(() => navigator.clipboard.readText()));
    const { node } = await client.call('load', { document });
    assertClose(await worldOf(node), await worldOf('/crane/hook'), 1e-4);
  });

  await t.test('a paste keeps the links of instances, or says that it could not', async () => {
    await viewer.reset([crane, { name: 'lamp', children: [box('bulb', 'red', [0, 0])] }]);
    const lamp = (await client.get('/lamp')).node;
    await client.add({ name: 'twin', parent: '/crane', instanceOf: lamp, position: [1, 0] });
    await client.call('set', { node: '/crane/twin/bulb', props: { color: 'blue' } });
    const linksOf = async (path) => [
      (await client.get(path)).instanceOf,
      (await client.get(`${path}/bulb`)).overrides,
    ];
    await viewer.settled();
    await viewer.select('twin');
    await viewer.press('Control+c');
    await viewer.select('lamp');
    await viewer.press('Control+v');
    assert.deepEqual(await linksOf('/twin'), [lamp, ['props.color']]);
    assertClose(await worldOf('/twin'), await worldOf('/crane/twin'), 1e-4);

    await client.call('set', { node: '/crane/twin/bulb', props: { color: 'green' } });
    await viewer.press('Control+v');
    assert.deepEqual(await linksOf('/twin 2'), [null, []]);
    assert.equal((await client.get('/twin 2/bulb')).props.color, 'blue');
    assert.match(await page.locator('.notices .bad').textContent(), /became ordinary nodes/);

    await viewer.select('lamp');
    await viewer.press('Control+x');
    await viewer.press('Control+v');
    assert.deepEqual(await linksOf('/twin'), [lamp, ['props.color']]);
  });

  await t.test('a pasted model has the content that was copied, not the newer file', async () => {
    await viewer.reset();
    await client.call('load', { file: 'shard.glb' });
    const { content } = await client.get('/shard/tip');
    await viewer.settled();
    await viewer.select('shard');
    await viewer.press('Control+c');
    await viewer.press('Delete');
    fs.writeFileSync(served.inFolder('shard.glb'), shard(2));
    await viewer.press('Control+v');
    assert.equal((await client.get('/shard/tip')).content, content);

    // A page of another server copies content that this one has never had.
    const copied = await page.evaluate(() => navigator.clipboard.readText());
    const foreign = copied.replaceAll(content, '0'.repeat(content.length));
    await page.evaluate((text) => navigator.clipboard.writeText(text), foreign);
    await viewer.press('Control+v');
    assert.match(await page.locator('.notices .bad').textContent(), /"shard.glb" has changed/);
    assert.deepEqual((await client.get('/shard 2/tip')).bounds, [0, 0, 0, 2, 2, 2]);
  });

  await t.test('a paste that fails half way adds nothing', async () => {
    await viewer.reset();
    const documents = [{ name: 'good' }, { name: 'bad', layer: 300 }].map((node) => ({
      format: 'scened',
      version: 1,
      nodes: [{ depth: 0, ...node }],
    }));
    await page.evaluate((text) => navigator.clipboard.writeText(text), JSON.stringify(documents));
    await viewer.press('Control+v');
    assert.match(await page.locator('.notices .bad').textContent(), /^Cannot paste: .*255/);
    await viewer.shows('.row .name', ['Scene', 'camera']);
  });

  await t.test('new things stand on what is in the middle of the picture', async () => {
    await viewer.reset([box('floor', 'gray', [0, 1], { scale: [10, 0.2, 10] })]);
    const props = { fov: 1, near: 0.1, far: 100 };
    const node = await client.add({ type: 'camera', position: [0, 8, 8], props });
    await client.call('lookAt', { node, target: [0, 1.1, 0] });
    await client.call('setCamera', { node });
    // The side of the box hides that spot, so the sphere goes on the floor before it.
    for (const [title, position] of [
      ['Point light', [0, 3.1, 0]],
      ['Box', [0, 1.6, 0]],
      ['Sphere', [0, 1.6, 1.1]],
    ]) {
      await viewer.settled();
      await viewer.button('Add', true).click();
      await viewer.edit(() => viewer.choose(title));
      assertClose((await client.get(`/${title.toLowerCase()}`)).position, position, 0.05);
    }
    await viewer.row('floor').click({ button: 'right' });
    await viewer.choose('Add inside…');
    await viewer.edit(() => viewer.choose('Spot light'));
    assertClose((await worldOf('/floor/spot light')).slice(12, 15), [0, 3.1, 0], 0.01);
  });
});
