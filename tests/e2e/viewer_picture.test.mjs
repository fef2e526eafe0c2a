// What the viewer draws as a TCP client edits the scene, judged by screenshots.
/* global window */
import assert from 'node:assert/strict';
import { describe, test } from 'node:test';

import { box, sprite, Viewer } from './support/browser.mjs';
import { repository, run } from './support/programs.mjs';

const [LEFT, MIDDLE, RIGHT] = [
  [-2, 0],
  [0, 0],
  [2, 0],
];
const ROW = [LEFT, MIDDLE, RIGHT];

function svg(shapes) {
  const head =
    '<svg xmlns="http://www.w3.org/2000/svg" width="128" height="128" viewBox="0 0 2 2">';
  return `data:image/svg+xml,${encodeURIComponent(`${head}${shapes}</svg>`)}`;
}

function startExample(t, name) {
  const file = `${repository}/examples/${name}.jsonl`;
  const setUp = (_, daemon) => run('scenectl', ['--server', daemon.address, 'run', file]);
  return Viewer.start(t, { setUp });
}

describe('meshes', () => {
  test('edits over TCP change the page and the picture', async (t) => {
    const viewer = await Viewer.startFlat(t);
    const { client } = viewer;
    await viewer.assertHues(ROW, 'dark dark dark');

    const parent = await client.add({ name: 'cart', children: [box('crate', '#ff0000', LEFT)] });
    await viewer.assertHues(ROW, 'red dark dark');
    await viewer.shows('.row .name', ['Scene', 'camera', 'cart', 'crate']);
    await viewer.shows('[data-figure=nodes]', ['4 nodes']);

    await client.call('translate', { node: parent, by: [2, 0, 0] });
    await viewer.assertHues(ROW, 'dark red dark');
    await client.call('set', { node: '/cart/crate', name: 'chest', props: { color: [0, 1, 0] } });
    await viewer.assertHues(ROW, 'dark green dark');
    await viewer.shows('.row .name', ['Scene', 'camera', 'cart', 'chest']);

    await client.call('set', { node: parent, visible: false });
    await viewer.assertHues(ROW, 'dark dark dark');
    await viewer.shows('.row[data-hidden=true] .name', ['cart', 'chest']);
    await client.call('reparent', { node: '/cart/chest', parent: null });
    await viewer.assertHues(ROW, 'green dark dark');
    await client.call('remove', { node: '/chest' });
    await viewer.assertHues(ROW, 'dark dark dark');
    await viewer.shows('.row .name', ['Scene', 'camera', 'cart']);
  });

  test('shapes fill their bounds', async (t) => {
    const viewer = await Viewer.startFlat(t, [box('it', 'red', MIDDLE)]);
    // The middle, near the right side, near two corners, and just outside.
    const places = [
      [1, 0],
      [2.8, 0],
      [2.8, 1.8],
      [2.8, -1.85],
      [3.2, 0],
    ];
    for (const [shape, expected] of [
      ['box', 'red red red red dark'],
      ['sphere', 'red red dark dark dark'],
      ['plane', 'red red red red dark'],
      ['cylinder', 'red red red red dark'],
      ['cone', 'red dark dark red dark'],
      ['ring', 'dark red dark dark dark'],
    ]) {
      const bounds = [-1, -2, -1, 3, 2, 1];
      await viewer.client.call('set', { node: '/it', bounds, props: { shape } });
      await viewer.assertHues(places, expected);
    }
  });

  test('shear, mirrors and far places survive every encoding', async (t) => {
    const far = 1e8;
    const viewer = await Viewer.startFlat(t, [
      box('plain', 'red', [far - 2, 0]),
      box('mirrored', 'red', [far + 2, 0], { scale: [-1, 1, 1] }),
      box('sheared', 'blue', undefined, {
        matrix: [1, 0, 0, 0, 2, 2, 0, 0, 0, 0, 1, 0, far, -3, 0, 1],
      }),
    ]);
    await viewer.client.call('translate', { node: '/camera', by: [far, 0, 0] });
    for (const encoding of ['JSON', 'Binary', 'Packed']) {
      await viewer.page.getByLabel('Encoding').selectOption(encoding);
      const picture = await viewer.picture();
      assert.equal(
        picture.hues(LEFT, [0.8, -2.2], [-0.8, -2.2], [-0.8, -3.8]),
        'red blue dark blue',
      );
      assert.deepEqual(picture.colorAt(...RIGHT), picture.colorAt(...LEFT));
    }
  });

  test('copies share a draw call, and keep their colors as others go', async (t) => {
    const colors = ['red', 'lime', 'blue'];
    const viewer = await Viewer.startFlat(
      t,
      colors.map((it, i) => box(it, it, ROW[i])),
    );
    const children = Array.from({ length: 500 }, (_, i) => box('', 'yellow', [i / 500, -3]));
    const crowd = await viewer.client.add({ children });
    await viewer.client.call('remove', { node: '/red' });
    await viewer.assertHues([...ROW, [0, -3]], 'dark green blue yellow');
    const drawn = () => viewer.page.evaluate(() => window.scened.viewport.renderer.info.render);
    assert.equal((await drawn()).calls, 1);
    await viewer.client.call('remove', { node: crowd });
    await viewer.assertHues([...ROW, [0, -3]], 'dark green blue dark');
    assert.equal((await drawn()).triangles, 24);
  });

  test('bad props are named, and spoil nothing else', async (t) => {
    const viewer = await Viewer.startFlat(t, [
      box('good', 'lime', LEFT),
      box('odd', { r: 1 }, MIDDLE),
      { name: 'pot', type: 'mesh', position: [0, -3], props: { shape: 'teapot' } },
      sprite('torn', undefined, RIGHT, { props: { image: 'data:image/png,nothing' } }),
    ]);
    await viewer.client.call('set', { node: '/camera', props: { height: 0 } });
    await viewer.settled();
    await viewer.shows('.problems b', ['odd', 'pot', 'torn', 'camera']);
    const text = await viewer.page.locator('.problems').textContent();
    assert.match(text, /color must be .*shape must be one of box.*not an image.*height must be/);

    await viewer.client.call('set', { node: '/camera', props: { height: 10 } });
    await viewer.client.call('set', { node: '/odd', props: { color: 'blue' } });
    await viewer.client.call('remove', { node: '/pot' });
    await viewer.assertHues(ROW, 'green blue magenta');
    await viewer.shows('.problems b', ['torn']);
  });
});

describe('sprites', () => {
  test('are painted by layer, then depth, then tree order', async (t) => {
    const viewer = await Viewer.startFlat(t, [
      sprite('red', '#ff0000', [0, 0, 1]),
      sprite('blue', '#0000ff', [0, 0, -1]),
      { name: 'group' },
    ]);
    const { client } = viewer;
    await viewer.assertHues([MIDDLE], 'blue');
    for (const [command, fields, expected] of [
      ['reparent', { node: '/blue', parent: '/', index: 0 }, 'red'],
      ['reparent', { node: '/blue', parent: '/group' }, 'blue'],
      ['set', { node: '/red', layer: 1 }, 'red'],
      ['set', { node: '/group', layer: 2 }, 'blue'],
      ['set', { node: '/group', visible: false }, 'red'],
    ]) {
      await client.call(command, fields);
      await viewer.assertHues([MIDDLE], expected);
      await viewer.click(...MIDDLE);
      await viewer.shows('.inspector h2', [expected]);
      await viewer.page.keyboard.press('Escape');
    }
  });

  test('show their image upright, in its true colors and with no fringe', async (t) => {
    const image = svg(
      '<path fill="#c86432" d="M0 0h1v1H0z"/><circle cx="1.5" cy="1.5" r=".4" fill="#3264c8"/>',
    );
    const viewer = await Viewer.startFlat(t, [
      sprite('back', '#3264c8', MIDDLE, { props: { size: [8, 8] } }),
      sprite('front', undefined, MIDDLE, { props: { image, size: [3, 3] } }),
    ]);
    const picture = await viewer.picture();
    assert.deepEqual(picture.colorAt(-1, 1), [0xc8, 0x64, 0x32]);
    // The disc has the color of what is behind it, so its edge must not show.
    for (let x = 0.05; x < 2; x += 0.01) {
      const color = picture.colorAt(x, -0.5);
      assert.ok(
        [0x32, 0x64, 0xc8].every((it, i) => Math.abs(it - color[i]) <= 3),
        `${color} at ${x}`,
      );
    }
    await viewer.click(-1, 1);
    await viewer.shows('.inspector h2', ['front']);
    await viewer.click(1, 1);
    await viewer.shows('.inspector h2', ['back']);
  });

  test('the 2D example shows its level, and then its panel on top', async (t) => {
    const viewer = await startExample(t, 'layers_2d');
    const [sky, hero, grass, sun, button] = [
      [0, 4],
      [-2.9, -2.3],
      [-2.5, -2.93],
      [3.3, 2.9],
      [1, -1.1],
    ];
    await viewer.assertHues([hero, grass, sun], 'red green yellow');
    await viewer.client.call('set', { node: '/interface/panel', visible: true });
    const picture = await viewer.picture();
    assert.deepEqual(picture.colorAt(...button), [0x06, 0xd6, 0xa0]);
    assert.match(picture.hues(sky), /blue|cyan/);
    await viewer.shows('.problems b', []);
  });
});

describe('lights and cameras', () => {
  test('each kind of light shines from its node', async (t) => {
    const wall = box('wall', 'white', [0, 0, -0.5], { scale: [9, 9, 1] });
    const viewer = await Viewer.startFlat(t, [wall]);
    const { client } = viewer;
    assert.match((await viewer.picture()).hues(MIDDLE), /white|gray/);

    const node = await client.add({ type: 'light', position: [-2, 0, 1] });
    for (const [props, expected] of [
      [{ kind: 'ambient', color: 'blue', intensity: 3 }, 'blue blue'],
      [{ kind: 'point', color: 'red', range: 2 }, 'red dark'],
      [{ kind: 'spot', color: 'lime', range: null, outerConeAngle: 0.5 }, 'green dark'],
      [{ kind: 'directional', color: 'yellow' }, 'yellow yellow'],
    ]) {
      await client.call('set', { node, props });
      await viewer.assertHues([LEFT, RIGHT], expected);
    }
    await client.call('rotate', { node, axis: 'y', angle: Math.PI });
    await viewer.assertHues([MIDDLE], 'dark');
    await viewer.button('Use studio lights').click();
    assert.match((await viewer.picture()).hues(MIDDLE), /white|gray/);
  });

  test('metal reflects a studio that is brighter above', async (t) => {
    const ball = (roughness, position) => ({
      type: 'mesh',
      position,
      scale: 3,
      props: { shape: 'sphere', color: 'white', metalness: 1, roughness },
    });
    const viewer = await Viewer.startFlat(t, [ball(0, LEFT), ball(1, RIGHT)]);
    const picture = await viewer.picture();
    for (const x of [-2, 2]) {
      const [[above], [below]] = [picture.colorAt(x, 1), picture.colorAt(x, -1)];
      assert.ok(below > 50 && above > below + 30, `${above} above and ${below} below`);
    }
  });

  test("it looks through the scene's camera until the user drags", async (t) => {
    const viewer = await Viewer.startFlat(t, [box('it', 'red', MIDDLE)]);
    const { client, page } = viewer;
    await client.call('translate', { node: '/camera', by: [2, 0, 0] });
    await viewer.assertHues(ROW, 'red dark dark');
    await viewer.shows('.tools [aria-pressed=true] span', ['Camera']);

    await page.mouse.move(...(await viewer.pointAt(...LEFT)));
    await page.mouse.down();
    await page.mouse.move(...(await viewer.pointAt(...RIGHT)), { steps: 3 });
    await page.mouse.up();
    await viewer.shows('.tools [aria-pressed=true] span', ['Orbit']);
    await viewer.shows('.inspector h2', []);
    await client.call('translate', { node: '/camera', by: [-4, 0, 0] });
    await viewer.assertHues([LEFT, RIGHT], 'dark red');
    await viewer.click(...MIDDLE);
    await viewer.shows('.inspector h2', ['camera']);

    await page.keyboard.press('c');
    await client.call('translate', { node: '/camera', by: [2, 0, 0] });
    await page.keyboard.press('Escape');
    await viewer.assertHues(ROW, 'dark red dark');
    // The near face is 2.5 away, so it spans a fifth of a right angle's view.
    const props = { fov: Math.PI / 2 };
    const node = await client.add({ type: 'camera', position: [0, 0, 3], props });
    await client.call('setCamera', { node });
    await viewer.assertHues(
      [
        [0.9, 0.9],
        [1.1, 0.9],
      ],
      'red dark',
    );
  });

  test('a camera among its sprites shows and picks those behind it, zoomed or not', async (t) => {
    const viewer = await Viewer.startFlat(t, [
      sprite('level', 'red', [-2, 0, 20]),
      sprite('behind', 'blue', [2, 0, 20.5]),
    ]);
    await viewer.client.call('set', { node: '/camera', props: { near: -1, far: 1 } });
    await viewer.click(...RIGHT);
    await viewer.shows('.inspector h2', ['behind']);
    await viewer.page.keyboard.press('Escape');
    await viewer.assertHues([LEFT, RIGHT, [2.8, 0]], 'red blue dark');
    await viewer.page.keyboard.press('+');
    await viewer.assertHues([LEFT, RIGHT, [2.8, 0]], 'red blue blue');
  });

  test('without a camera it finds the scene, and frames the selection', async (t) => {
    const viewer = await Viewer.start(t);
    await viewer.shows('.viewport .note h2', ['The scene is empty']);
    const children = [box('big', 'red', [0, 0], { scale: 40 }), box('small', 'yellow', [60, 0])];
    await viewer.client.add({ position: [5000, 300, 0], children });
    const whole = await viewer.picture();
    assert.ok(whole.count('red') > 5000 && whole.count('yellow') < 500);
    await viewer.shows('.viewport .note h2', []);

    await viewer.row('small').dblclick();
    assert.ok((await viewer.picture()).count('yellow') > 20_000);
  });

  test('the solar system turns, and a still scene is not drawn again', async (t) => {
    const viewer = await startExample(t, 'solar_system');
    const before = await viewer.picture();
    assert.equal(before.hues(MIDDLE), 'yellow');
    const drawings = () =>
      viewer.page.evaluate(() => window.scened.viewport.renderer.info.render.frame);
    const count = await drawings();
    assert.ok((await viewer.picture()).pixels.equals(before.pixels));
    assert.equal(await drawings(), count);

    await viewer.client.call('step', { ticks: 60 });
    assert.ok(!(await viewer.picture()).pixels.equals(before.pixels));
    await viewer.shows('.problems b', []);
  });
});
