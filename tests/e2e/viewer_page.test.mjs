// The viewer's tree, inspector, buttons and connection, used with a mouse and a keyboard.
/* global document, window, HTMLCanvasElement */
import assert from 'node:assert/strict';
import { describe, test } from 'node:test';

import { addFlatCamera, box, Viewer } from './support/browser.mjs';
import { startDaemon } from './support/daemon.mjs';
import { untilStatus } from './support/scenes.mjs';

const NAMES = '.row .name';
const SELECTED = '.row[aria-selected=true] .name';
const cells = (label) => `.field[data-field="${label}"] .cell`;

const TOWN = {
  name: 'town',
  children: [
    { name: 'Café', children: [{ name: 'table', children: [box('cup', 'red', [2, 0])] }] },
    box('guard', 'blue', [-2, 0], { groups: ['enemies'] }),
  ],
};

async function search(viewer, text) {
  await viewer.page.keyboard.press('Escape');
  await viewer.page.keyboard.press('/');
  await viewer.page.keyboard.type(text);
}

describe('the tree', () => {
  test('folds and is walked with the keys', async (t) => {
    const viewer = await Viewer.startFlat(t, [TOWN]);
    await viewer.shows(NAMES, ['Scene', 'camera', 'town', 'Café', 'table', 'guard']);
    await viewer.row('Café').click();
    for (const [key, selected] of [
      ['ArrowDown', 'table'],
      ['ArrowRight', 'table'],
      ['ArrowRight', 'cup'],
      ['ArrowLeft', 'table'],
      ['End', 'guard'],
      ['Home', 'Scene'],
    ]) {
      await viewer.page.keyboard.press(key);
      await viewer.shows(SELECTED, [selected]);
    }
    await viewer.row('town').locator('.twisty').click();
    await viewer.shows(NAMES, ['Scene', 'camera', 'town']);
    await viewer.page.keyboard.press('Tab');
    assert.ok(await viewer.page.evaluate(() => !document.activeElement.matches('.list')));
  });

  test('is searched by name, id, type and group, and the matches stay live', async (t) => {
    const viewer = await Viewer.startFlat(t, [TOWN]);
    const { node } = await viewer.client.get('/town/Café/table');
    for (const [text, expected] of [
      ['CAFE', ['Café']],
      [`#${node}`, ['table']],
      ['type:mesh', ['cup', 'guard']],
      ['type:mesh p', ['cup']],
      ['(.*', []],
      ['group:enemies', ['guard']],
    ]) {
      await search(viewer, text);
      await viewer.shows(NAMES, expected);
    }
    await viewer.client.add({ name: 'wolf', groups: ['enemies'] });
    await viewer.settled();
    await viewer.shows(NAMES, ['guard', 'wolf']);
    await viewer.page.keyboard.press('Enter');
    await viewer.shows('.inspector h2', ['guard']);
    assert.equal((await viewer.client.call('status')).paused, false, 'typing P must not pause');
  });

  test('holds 100,000 nodes in a screenful of elements', async (t) => {
    const children = Array.from({ length: 100_000 }, (_, i) => ({ name: `n${i}` }));
    const viewer = await Viewer.startFlat(t, [{ name: 'crowd', children }]);
    await viewer.shows('[data-figure=nodes]', ['100,003 nodes']);
    await viewer.row('n0').click();
    await viewer.page.keyboard.press('End');
    await viewer.shows(SELECTED, ['n99999']);
    assert.ok((await viewer.page.locator('.row').count()) < 30);

    await viewer.page.locator('.list').evaluate((list) => (list.scrollTop = list.scrollHeight / 2));
    await viewer.row('n50005').waitFor();
    await search(viewer, 'n7654');
    await viewer.shows('.search output', ['11']);
    await viewer.row('n76543').click();
    await viewer.page.getByRole('searchbox').clear();
    await viewer.row('n76544').waitFor();
    await viewer.shows(SELECTED, ['n76543']);
  });
});

describe('the inspector', () => {
  test('a click selects the nearest mesh, and the inspector follows it', async (t) => {
    const viewer = await Viewer.startFlat(t, [TOWN, box('behind', 'lime', [2, 0, -3])]);
    const { client } = viewer;
    const node = '/town/Café/table/cup';
    await viewer.click(2, 0);
    await viewer.shows(SELECTED, ['cup']);
    await viewer.shows('.inspector .path', [node]);
    await viewer.shows(cells('Position'), ['2', '0', '0']);

    await client.call('translate', { node: '/town', by: [0, 1.5, 0] });
    await client.call('setTransform', { node, euler: [0, 0, Math.PI / 2], scale: [1, -2, 1] });
    await client.call('set', { node, props: { hp: 7 }, behaviors: { spin: { speed: 2 } } });
    await viewer.settled();
    await viewer.shows(cells('Rotation'), ['0°', '0°', '90°']);
    await viewer.shows(cells('Scale'), ['1', '-2', '1']);
    await viewer.shows(cells('In the world'), ['2', '1.5', '0']);
    await viewer.shows(cells('hp'), ['7']);
    await viewer.shows(cells('spin'), ['{"speed":2}']);

    await client.call('remove', { node });
    await viewer.settled();
    await viewer.shows('.inspector h2', []);
    await viewer.click(2, 0);
    await viewer.shows(SELECTED, ['behind']);
    await viewer.click(0, -3);
    await viewer.shows(SELECTED, []);
  });

  test('names and props appear as text', async (t) => {
    const text = '<img src=x class=planted>&amp;"\'';
    const props = { [text]: text, color: text };
    const viewer = await Viewer.startFlat(t, [{ name: text, type: 'mesh', groups: [text], props }]);
    await viewer.row(text).click();
    for (const place of [
      SELECTED,
      '.inspector h2',
      '.problems b',
      cells('Groups'),
      cells('color'),
    ]) {
      await viewer.shows(place, [text]);
    }
    assert.equal(await viewer.page.getByRole('term').getByText(text).count(), 1);
    assert.equal(await viewer.page.locator('.planted').count(), 0);
  });
});

describe('the bar', () => {
  test('pauses and resumes for everyone, and shows who else does', async (t) => {
    const viewer = await Viewer.startFlat(t, [
      box('it', 'red', [-2, 0], { behaviors: { move: { velocity: [2, 0, 0] } } }),
    ]);
    const { client } = viewer;
    const places = [
      [-2, 0],
      [0, 0],
    ];
    await viewer.button('Pause').click();
    await viewer.shows('.pause', ['Resume']);
    await client.call('step', { ticks: 60 });
    await viewer.assertHues(places, 'red dark');
    await viewer.page.keyboard.press('p');
    await viewer.shows('.pause', ['Pause']);
    await client.call('step', { ticks: 60 });
    await viewer.assertHues(places, 'dark red');
    await viewer.shows('[data-figure=tick]', ['120 ticks']);
    await client.call('pause');
    await viewer.settled();
    await viewer.shows('.pause', ['Resume']);
  });

  test("shows the stream's rate, and lowers it", async (t) => {
    const spinning = { behaviors: { spin: {} } };
    const viewer = await Viewer.startFlat(t, [spinning]);
    const { client, page } = viewer;
    await page.getByLabel('Stream rate').selectOption('2 a second');
    await viewer.settled();
    await page.evaluate(() => {
      window.ticks = [];
      window.scened.client.on('frame', () => window.ticks.push(window.scened.replica.tick));
    });
    const counted = page.waitForFunction(() =>
      ['frames', 'bytes'].every(
        (it) => parseFloat(document.querySelector(`[data-figure=${it}]`).textContent) > 0,
      ),
    );
    await client.call('step', { ticks: 600 });
    await counted;
    await viewer.settled();
    const ticks = await page.evaluate(() => window.ticks);
    assert.deepEqual(
      ticks,
      Array.from({ length: 20 }, (_, i) => 30 * (i + 1)),
    );
    await viewer.shows('[data-figure=frames]', ['0 frames/s']);
  });

  test('on a real clock, edits and motion arrive unasked', async (t) => {
    const viewer = await Viewer.startFlat(t, [], { flags: ['--clock', 'real'] });
    await viewer.client.add({ name: 'runner', behaviors: { move: { velocity: [1, 0, 0] } } });
    await viewer.row('runner').click();
    await viewer.page.waitForFunction(
      (it) => document.querySelector(it).textContent > 0.5,
      cells('In the world'),
    );
    await viewer.button('Pause').click();
    await untilStatus(viewer.client, (status) => status.paused);
  });
});

describe('the page', () => {
  test('says when the connection is lost, and shows the server that comes back', async (t) => {
    const viewer = await Viewer.startFlat(t, [box('old', 'red', [0, 0])]);
    await viewer.row('old').click();
    await viewer.shows('.connection', ['Live']);
    await viewer.daemon.stop();
    await viewer.shows('.notices p', ['Connection lost. Reconnecting…']);
    await viewer.shows('.connection', ['Offline']);
    await viewer.shows(SELECTED, ['old']);
    assert.ok(await viewer.button('Pause').isDisabled());

    const client = await (await startDaemon(t, ['--listen', viewer.daemon.address])).connect();
    await viewer.shows('.notices p', ['Reconnected. The scene has restarted.']);
    await addFlatCamera(client);
    await client.add(box('new', 'blue', [2, 0]));
    await viewer.assertHues(
      [
        [0, 0],
        [2, 0],
      ],
      'dark blue',
    );
    await viewer.shows('.connection', ['Live']);
    await viewer.shows(NAMES, ['Scene', 'camera', 'new']);
    await viewer.shows(SELECTED, []);
  });

  test('waits for room on a full server', async (t) => {
    const viewer = await Viewer.startFlat(t, [], { flags: ['--max-clients', '2'] });
    const { daemon, page } = viewer;
    await page.goto(`http://${daemon.address}/icon.svg`);
    await untilStatus(viewer.client, (status) => status.clients === 1);
    const other = await daemon.connect();
    await other.call('status');
    await page.goto(`http://${daemon.address}/`);
    await page.getByText(/Cannot connect: .*--max-clients/).waitFor();
    other.destroy();
    await viewer.shows(NAMES, ['Scene', 'camera']);
    await viewer.shows('.notices p', []);
  });

  test('works without WebGL, but for the picture', async (t) => {
    const prepare = () => (HTMLCanvasElement.prototype.getContext = () => null);
    const viewer = await Viewer.startFlat(t, [TOWN], { prepare });
    await viewer.page.getByText('no WebGL').waitFor();
    await viewer.row('guard').click();
    await viewer.shows(cells('Groups'), ['enemies']);
  });

  test('fits a phone, and follows a resize', async (t) => {
    const viewer = await Viewer.startFlat(t, [TOWN], { viewport: { width: 375, height: 700 } });
    assert.equal(await viewer.page.evaluate(() => document.body.scrollWidth), 375);
    await viewer.assertHues([[2, 0]], 'red');
    await viewer.row('guard').click();
    await viewer.button('Inspector').click();
    await viewer.shows('.inspector h2', ['guard']);
    await viewer.shows(NAMES, []);
    await viewer.page.setViewportSize({ width: 1300, height: 500 });
    await viewer.assertHues(
      [
        [2.4, 0.4],
        [2.6, 0.4],
      ],
      'red dark',
    );
  });
});
