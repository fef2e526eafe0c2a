// Editing in one page: the gizmo, the menus, the tree, the inspector and dropped files.
/* global window */
import assert from 'node:assert/strict';
import fs from 'node:fs';
import { describe, test } from 'node:test';

import { writeTokens } from './support/access.mjs';
import { addFlatCamera, box, Viewer } from './support/browser.mjs';
import { serveFolder } from './support/folder.mjs';
import { assertClose } from './support/math.mjs';
import { run } from './support/programs.mjs';
import { assertHas } from './support/scenes.mjs';

const SELECTED = '.row[aria-selected=true] .name';
const REFUSAL = '.notices .bad';

const paths = async ({ client }) =>
  (await client.tree({ fields: ['path'] })).slice(2).map(({ path }) => path);
const worldOf = async ({ client }, node) => (await client.get(node)).world;

describe('the gizmo', () => {
  test('moves, turns and scales, and each drag is one step', async (t) => {
    const viewer = await Viewer.startFlat(t, [box('it', 'red', [0, 0.123456789])]);
    const { page, client } = viewer;
    await viewer.row('it').click();
    await page.keyboard.press('s');
    await viewer.drag([1, 0.1], [2, 1], [-1.1, 0.3]);
    assert.deepEqual((await client.get('/it')).position, [-2, 0.123456789, 0]);
    await page.keyboard.press('e');
    await viewer.drag([-2 + 0.88, 1], [-2, 2], [-2 - 0.88, 1]);
    assertClose((await client.get('/it')).euler, [0, 0, Math.PI / 2], 1e-5);
    await page.keyboard.press('r');
    await viewer.drag([-2, 1.123], [-2, 3.123]);
    assertClose((await client.get('/it')).scale, [3, 1, 1], 1e-5);
    assert.deepEqual((await client.call('locks')).locks, []);
    assert.equal(await viewer.button('Camera').getAttribute('aria-pressed'), 'true');

    await viewer.button('History').click();
    await viewer.shows('.menu button', ['Scale “it”', 'Turn “it”', 'Move “it”']);
    await viewer.edit(() => viewer.choose('Move “it”'));
    const first = { position: [0, 0.123456789, 0], euler: [0, 0, 0], scale: [1, 1, 1] };
    assertHas(await client.get('/it'), first);
  });

  test('acts on several nodes as it looks, whatever their parents, and Escape cancels', async (t) => {
    const mirror = {
      name: 'mirror',
      scale: [-2, 2, 2],
      euler: [0, 0, 1],
      children: [{ name: 'a' }],
    };
    const viewer = await Viewer.startFlat(t, [mirror, box('b', 'red', [2, 0])]);
    const { page } = viewer;
    const before = await worldOf(viewer, '/mirror/a');
    await viewer.row('a').click();
    await viewer.row('b').click({ modifiers: ['Control'] });
    await page.keyboard.press('e');
    await page.keyboard.down('Control');
    await viewer.drag([2.88, 0.88], [2, 2], [1.12, 0.88]);
    await page.keyboard.up('Control');
    const turned = await worldOf(viewer, '/mirror/a');
    assertClose(
      [turned[0], turned[1], turned[12], turned[13]],
      [-before[1], before[0], 2, -2],
      1e-4,
    );

    await page.keyboard.press('w');
    await viewer.hold([3, 0], [4, 0]);
    await page.waitForFunction(() => window.scened.selection.node.world[12] > 2.9);
    await viewer.press('Escape');
    await page.mouse.up();
    assert.deepEqual(await worldOf(viewer, '/mirror/a'), turned);
    await viewer.shows(SELECTED, ['a', 'b']);
    await viewer.press('Control+z');
    assert.deepEqual(await worldOf(viewer, '/mirror/a'), before);
  });
});

describe('the menus and keys', () => {
  test('add, rename, duplicate, hide and delete, and undo it all', async (t) => {
    const viewer = await Viewer.startFlat(t);
    const { page, client } = viewer;
    await viewer.button('Add', true).click();
    await viewer.edit(() => viewer.choose('Box'));
    await viewer.shows(SELECTED, ['box']);
    await page.keyboard.press('F2');
    // Long enough for a label to cut it, in the middle of a character.
    const name = `k${'😀'.repeat(30)}`;
    await page.keyboard.insertText(name);
    await viewer.press('Enter');
    await viewer.press('Control+d');
    await viewer.row(`${name} 2`).click({ button: 'right' });
    await viewer.choose('Add inside…');
    await viewer.edit(() => viewer.choose('Sun'));
    await viewer.press('h');
    assert.deepEqual(await paths(viewer), [`/${name}`, `/${name} 2`, `/${name} 2/sun`]);
    assertHas(await client.get(`/${name} 2/sun`), { type: 'light', visible: false });

    await viewer.row(name).click();
    await viewer.row('sun').click({ modifiers: ['Shift'] });
    await viewer.press('Delete');
    assert.deepEqual(await paths(viewer), []);
    await viewer.press('Control+z');
    await viewer.shows(SELECTED, [name, `${name} 2`, 'sun']);
    for (let i = 0; i < 5; i++) await viewer.press('Control+z');
    assert.deepEqual(await paths(viewer), []);
    await viewer.press('Control+y');
    assert.deepEqual(await paths(viewer), ['/box']);
  });

  test("copy, cut and paste subtrees, into another server's page too", async (t) => {
    const tank = { name: 'tank', children: [{ name: 'gun', props: { ammo: 3 } }] };
    const options = { permissions: ['clipboard-read', 'clipboard-write'] };
    const viewer = await Viewer.startFlat(t, [tank, { name: 'shed' }], options);
    await viewer.row('tank').click();
    await viewer.press('Control+c');
    await viewer.press('Control+v');
    await viewer.shows(SELECTED, ['tank 2']);
    await viewer.press('Control+x');
    await viewer.shows(SELECTED, []);
    await viewer.row('shed').click({ button: 'right' });
    await viewer.edit(() => viewer.choose('Paste inside'));
    const expected = ['/tank', '/tank/gun', '/shed', '/shed/tank 2', '/shed/tank 2/gun'];
    assert.deepEqual(await paths(viewer), expected);

    const elsewhere = await Viewer.startFlat(t, [], options);
    await elsewhere.press('Control+v');
    assert.deepEqual((await elsewhere.client.get('/tank 2/gun')).props, { ammo: 3 });
  });
});

test('rows are dragged into and between others, and stay where they are seen', async (t) => {
  const nodes = [...'abcd'].map((name, i) => ({ name, position: [i, 0], euler: [0, 0, i] }));
  const viewer = await Viewer.startFlat(t, nodes);
  const drop = (from, to, y) =>
    viewer.row(from).dragTo(viewer.row(to), { targetPosition: { x: 90, y } });
  const before = await worldOf(viewer, '/d');
  await viewer.edit(() => drop('d', 'b', 13));
  assertClose(await worldOf(viewer, '/b/d'), before, 1e-5);
  await viewer.edit(() => drop('a', 'c', 2));
  assert.deepEqual(await paths(viewer), ['/b', '/b/d', '/a', '/c']);
  await drop('b', 'd', 13);
  await viewer.row('c').click();
  await viewer.row('b').click({ modifiers: ['Control'] });
  await viewer.edit(() => drop('c', 'a', 2));
  assert.deepEqual(await paths(viewer), ['/b', '/b/d', '/c', '/a']);
  await viewer.edit(() => drop('d', 'a', 24));
  assert.deepEqual(await paths(viewer), ['/b', '/c', '/a', '/d']);
  await viewer.shows(REFUSAL, []);
});

describe('the inspector', () => {
  test('shows and keeps the digits of a large integer', async (t) => {
    const viewer = await Viewer.startFlat(t, [box('it', 'red', [0, 0])]);
    const ask = (...words) => run('scenectl', ['--server', viewer.daemon.address, '--json', ...words]);
    await viewer.client.request('{"cmd":"set","node":"/it","props":{"buyer":{"id":76561198012345679}}}');
    await viewer.settled();
    await viewer.row('it').click();
    assert.equal(await viewer.page.getByRole('textbox', { name: 'buyer', exact: true }).textContent(), '{"id":76561198012345679}');
    await viewer.enter('buyer', '{"id":76561198012345679,"level":2}');
    assert.match((await ask('get', '/it')).stdout, /"buyer":{"id":76561198012345679,"level":2}/);
  });

  test('writes fields, props and behaviors', async (t) => {
    const props = { color: 'red', hp: 1, zip: '007', old: [1], alive: true };
    const viewer = await Viewer.startFlat(t, [box('it', 'red', [0.123456789, 0], { props })]);
    const { page, client } = viewer;
    await viewer.row('it').click();
    await viewer.type('Position Y', '1,5');
    await viewer.press('Tab');
    await viewer.press('ArrowUp');
    await viewer.enter('Rotation Z', '90°');
    await viewer.enter('Layer', '3');
    await viewer.enter('Groups', 'a, b');
    await viewer.enter('hp', '{"max":9}');
    await viewer.enter('zip', '"12"');
    await viewer.enter('Box', '0 0 0 1 1 1');
    await viewer.enter('Max Y', '2');
    await viewer.edit(() => page.getByLabel('Process', { exact: true }).selectOption('always'));
    await viewer.edit(() => page.getByLabel('Pick a color').fill('#00ff00'));
    await viewer.edit(() => page.getByLabel('alive', { exact: true }).click());
    await viewer.edit(() => viewer.button('Remove old').click());
    await page.getByLabel('New prop', { exact: true }).fill('constructor');
    await page.getByLabel('Value of the new prop').fill('plain text');
    await viewer.press('Enter');
    await page.getByLabel('New behavior', { exact: true }).fill('spin');
    await viewer.press('Enter');
    await page.locator('.inspector h2').click();
    await page.keyboard.type('hop');
    await viewer.press('Enter');

    const node = await client.get('/hop');
    assertClose(node.euler, [0, 0, Math.PI / 2], 1e-6);
    assertHas(node, {
      position: [0.123456789, 1.5, 0.1],
      visible: true,
      layer: 3,
      groups: ['a', 'b'],
      processMode: 'always',
      bounds: [0, 0, 0, 1, 2, 1],
      behaviors: { spin: {} },
    });
    assert.deepEqual(node.props, {
      color: '#00ff00',
      hp: { max: 9 },
      zip: '12',
      alive: false,
      constructor: 'plain text',
    });
  });

  test('says what is wrong with a value, and writes to the node that was shown', async (t) => {
    const viewer = await Viewer.startFlat(t, [{ name: 'a', props: { hp: 1 } }, { name: 'b' }]);
    const { page, client } = viewer;
    await viewer.row('a').click();
    for (const [name, text, why] of [
      ['Scale X', 'big', /^Cannot change scale of “a”: “big” is not a number\.$/],
      ['hp', '[1,', /not valid JSON/],
      ['Layer', '300', /0 to 255/],
    ]) {
      await viewer.enter(name, text);
      assert.match(await page.locator(REFUSAL).textContent(), why);
    }
    await viewer.shows('[data-field=hp] .cell', ['1']);
    await viewer.type('hp', '2');
    await page.keyboard.press('Escape');
    await viewer.shows('[data-field=hp] .cell', ['1']);
    assert.equal((await client.get('/a')).revision, 1);

    await viewer.type('Position X', '4');
    await viewer.edit(() => viewer.row('b').click());
    await viewer.shows('[data-field=Position] .cell', ['0', '0', '0']);
    assert.deepEqual((await client.get('/a')).position, [4, 0, 0]);
  });
});

describe('files', () => {
  /** Starts a page whose daemon has `red.glb` and `blue.glb` beside its assets. */
  async function start(t, flags, files) {
    const served = await serveFolder(t, { 'notes.txt': '', ...files }, flags);
    const { daemon, client, inFolder } = served;
    const models = {};
    for (const [color, hex] of Object.entries({ red: '#ff0000', blue: '#0000ff' })) {
      const node = await client.add(box('hull', hex, [0, 0], { scale: 2 }));
      const file = inFolder(`../${color}.glb`);
      await run('scenectl', ['--server', daemon.address, 'save', file, `node=${node}`]);
      await client.call('remove', { node });
      models[color] = fs.readFileSync(file);
    }
    await addFlatCamera(client);
    const viewer = await Viewer.open(t, served);
    const drop = (contents, place) => viewer.edit(() => viewer.drop(contents, place));
    const stored = async () => (await client.call('assets')).files.map(({ file }) => file);
    return { viewer, models, drop, stored, inFolder };
  }

  test('a dropped .glb is uploaded and added there, and replaces no other', async (t) => {
    const flags = ['--allow-upload', '--tokens', writeTokens(), '--guests', 'editor'];
    const { viewer, models, drop, stored } = await start(t, flags);
    await viewer.page.keyboard.press('q');
    await drop({ 'Ship é.GLB': models.red }, [-2, 2]);
    await viewer.drop({ 'Ship é.GLB': models.blue }, [2, 2]);
    await viewer.edit(() => viewer.answer('Add as a new model'));
    await drop({ 'Ship é.GLB': models.red }, [2, -2]);
    assert.deepEqual(await stored(), ['Ship é 2.GLB', 'Ship é.GLB', 'notes.txt']);
    await viewer.shows(SELECTED, ['Ship é 3']);
    const places = [
      [-2.3, 1.7],
      [1.7, 1.7],
      [1.7, -2.3],
    ];
    await viewer.assertHues(places, 'red blue red');
    await viewer.press('Control+z');
    await viewer.assertHues(places, 'red blue dark');

    await drop({ 'a.zip': 'PK' });
    await viewer.shows(REFUSAL, [
      'Cannot add “a.zip”: it is not a .glb, a .gltf, a .scene.json or an image.',
    ]);
    await drop({ 'cut.glb': models.red.subarray(0, 100) });
    assert.match(await viewer.page.locator(REFUSAL).textContent(), /cut short/);
  });

  test('a .gltf comes with the files that it names', async (t) => {
    const { viewer, drop, stored } = await start(t, ['--allow-upload']);
    const buffers = [{ uri: 'data/my%20mesh.bin', byteLength: 4 }];
    const model = JSON.stringify({ asset: { version: '2.0' }, buffers, nodes: [{ name: 'a' }] });
    await drop({ 'hut.gltf': model });
    assert.match(await viewer.page.locator(REFUSAL).textContent(), /needs “my mesh.bin”/);
    await drop({ 'my mesh.bin': 'abcd', 'hut.gltf': model });
    assert.deepEqual(await stored(), ['hut/data/my mesh.bin', 'hut/hut.gltf', 'notes.txt']);
    assert.deepEqual(await paths(viewer), ['/hut', '/hut/a']);
  });

  test('without --allow-upload, a drop says so, and the assets can still be added', async (t) => {
    const { viewer, models, drop, inFolder } = await start(t, []);
    await drop({ 'ship.glb': models.red });
    await viewer.shows(REFUSAL, [
      'Cannot add “ship.glb”: the server was started without --allow-upload.',
    ]);
    for (const color of ['red', 'blue']) fs.writeFileSync(inFolder(`${color}.glb`), models[color]);
    await viewer.page.keyboard.press('a');
    await viewer.choose('Model or image…');
    await viewer.shows('dialog button span', ['blue.glb', 'red.glb']);
    await viewer.page.keyboard.type('BL');
    await viewer.shows('dialog button span', ['blue.glb']);
    await viewer.edit(() => viewer.button('blue.glb').click());
    await viewer.assertHues([[-0.7, -0.7]], 'blue');
  });
});
