// The inspector with several nodes, and how it reads what is typed. The tests share one page.
import assert from 'node:assert/strict';
import { test } from 'node:test';

import { box, Viewer } from './support/browser.mjs';

const REFUSAL = '.notices .bad';

test('the inspector', async (t) => {
  const viewer = await Viewer.start(t);
  const { page, client } = viewer;
  const read = (field, ...names) =>
    Promise.all(names.map(async (name) => (await client.get(`/${name}`))[field]));
  const lastRefusal = () => page.locator(REFUSAL).textContent();

  await t.test('edits all that is selected in one step, and shows what differs', async () => {
    await viewer.reset([
      box('a', 'red', [1, 2, 3], { visible: false, processMode: 'always' }),
      box('b', 'blue', [4, 2, 6]),
      { name: 'c', position: [7, 2, 9], props: { hp: 1 } },
    ]);
    await viewer.select('a', 'b', 'c');
    await viewer.shows('.inspector h2', ['3 nodes']);
    await viewer.shows('[data-field=Position] .cell', ['', '2', '']);
    assert.equal(await page.locator('[data-field=Position] [data-hint=mixed]').count(), 2);
    await viewer.shows('[data-field=color] .share', ['2 of 3']);
    const visible = page.getByLabel('Visible', { exact: true });
    assert.equal(await visible.evaluate((it) => it.indeterminate), true);
    assert.equal(await page.getByLabel('Process', { exact: true }).inputValue(), '');

    // Passing through a mixed value writes nothing.
    await viewer.type('Position X', '');
    await page.keyboard.press('Tab');
    await viewer.enter('Position Z', '5');
    await viewer.type('Position X', '');
    await viewer.press('Shift+ArrowUp');
    await page.keyboard.press('Enter');
    const places = async () => (await read('position', 'a', 'b', 'c')).join(' ');
    assert.equal(await places(), '2,2,5 5,2,5 8,2,5');
    await viewer.press('Control+z');
    await viewer.press('Control+z');
    assert.equal(await places(), '1,2,3 4,2,6 7,2,9');

    await viewer.enter('color', 'green');
    await viewer.edit(() => viewer.button('Remove shape').click());
    await page.getByLabel('New prop', { exact: true }).fill('hp');
    await page.getByLabel('Value of the new prop').fill('9');
    await viewer.press('Enter');
    const both = { color: 'green', hp: 9 };
    assert.deepEqual(await read('props', 'a', 'b', 'c'), [both, both, { hp: 1 }]);
    await viewer.edit(() => visible.click());
    assert.deepEqual(await read('visible', 'a', 'b', 'c'), [true, true, true]);
  });

  await t.test('writes to none if one has been changed meanwhile, or is locked', async () => {
    await viewer.reset([{ name: 'a' }, { name: 'b' }]);
    await viewer.select('a', 'b');
    await viewer.type('Position X', '5');
    await client.call('setTransform', { node: '/b', position: [1, 0, 0] });
    await viewer.press('Enter');
    assert.equal(
      await lastRefusal(),
      'Cannot change position of 2 nodes: someone else has changed “b” meanwhile.',
    );
    assert.equal((await read('position', 'a', 'b')).join(' '), '0,0,0 1,0,0');

    await client.call('lock', { node: '/a' });
    await page.locator('.locked', { hasText: '“a” is locked by' }).waitFor();
    assert.equal(await page.locator('.inspector [contenteditable]').count(), 0);
    await client.call('unlock', { node: '/a' });
  });

  await t.test('edits a source together with its instance', async () => {
    await viewer.reset([{ name: 'a', props: { hp: 1 } }]);
    await client.add({ name: 'b', instanceOf: '/a' });
    await viewer.settled();
    await viewer.select('a', 'b');
    await viewer.enter('hp', '2');
    assert.deepEqual(await read('props', 'a', 'b'), [{ hp: 2 }, { hp: 2 }]);
  });

  await t.test('takes a comma only where it can mean one thing', async () => {
    await viewer.reset([{ name: 'a', props: { hp: 1, size: [1, 1], note: '1,5' } }]);
    await viewer.select('a');
    const values = {
      'Position X': ({ position }) => position[0],
      Box: ({ bounds }) => bounds,
      hp: ({ props }) => props.hp,
      size: ({ props }) => props.size,
      note: ({ props }) => props.note,
    };
    for (const [name, text, expected] of [
      ['Position X', '1,000', /“1,000” could be 1 or 1000/],
      ['Position X', '0x10', /not a number/],
      ['Position X', '0,125', 0.125],
      ['Position X', '-1,000.5', -1000.5],
      ['Position X', '2.000,5', 2000.5],
      ['hp', '2,500', /could be 2.5 or 2500/],
      ['hp', '1,000,000', 1e6],
      ['hp', '2,5', 2.5],
      ['size', '2,3', [2, 3]],
      ['size', '1,000,2', /not 2 numbers/],
      ['note', '2,5', /unclear/],
      ['Box', '0,0 1,5 2,5', /not 6 numbers/],
      ['Box', '0 0 0 0,5 1, 2', [0, 0, 0, 0.5, 1, 2]],
    ]) {
      const before = values[name](await client.get('/a'));
      await viewer.enter(name, text);
      const isRefused = expected instanceof RegExp;
      assert.deepEqual(values[name](await client.get('/a')), isRefused ? before : expected, text);
      if (isRefused) assert.match(await lastRefusal(), expected);
    }
  });

  await t.test('takes its complaint away once the retry has succeeded', async () => {
    await viewer.reset([{ name: 'a' }]);
    await viewer.select('a');
    await viewer.enter('Scale X', 'big');
    assert.equal(await page.locator(REFUSAL).count(), 1);
    await viewer.enter('Scale X', '2');
    assert.equal(await page.locator(REFUSAL).count(), 0);
  });

  await t.test('reads the digits of a color as hexadecimal', async () => {
    await viewer.reset([box('a', 0x00ff80, [0, 0])]);
    await viewer.select('a');
    await viewer.shows('[data-field=color] .cell', ['#00ff80']);
    for (const [text, color] of [
      ['112233', '#112233'],
      ['123E45', '#123e45'],
      ['255,0,0', '#123e45'],
      ['[1,0,0]', [1, 0, 0]],
    ]) {
      await viewer.enter('color', text);
      assert.deepEqual((await client.get('/a')).props.color, color);
    }
  });
});
