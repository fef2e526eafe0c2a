// Two pages edit one scene.
import assert from 'node:assert/strict';
import { test } from 'node:test';

import { box, Viewer } from './support/browser.mjs';
import { assertClose } from './support/math.mjs';

const [CRATE, BARREL] = ['/crate', '/barrel'];
const REFUSAL = '.notices .bad';

async function startPair(t) {
  const nodes = [box('crate', 'red', [-2, 2]), box('barrel', 'lime', [-2, -2])];
  const left = await Viewer.startFlat(t, nodes);
  const right = await Viewer.open(t, left);
  for (const [name, viewer] of Object.entries({ left, right })) {
    await viewer.page.getByLabel('Your name').fill(name);
    await viewer.press('Enter');
  }
  const placeOf = async (node) => (await left.client.get(node)).position;
  return { left, right, client: left.client, placeOf };
}

test('a selection and a drag show in the other page, and the drag holds a lock', async (t) => {
  const { left, right, placeOf } = await startPair(t);
  await left.click(-2, 2);
  await right.shows('.tag', ['left']);
  await right.row('crate').getByTitle('Selected by left').waitFor();
  await right.button('left').click();
  await right.shows('.inspector .others', ['Also selected by left.']);
  await left.shows('.tag', ['right']);

  await left.hold([-1, 2], [2, 2]);
  await right.shows('.locked span', ['Locked by left']);
  await right.shows('[data-field=Position] .cell', ['1', '2', '0']);
  await right.assertHues(
    [
      [-1.8, 1.8],
      [1.2, 1.8],
    ],
    'dark red',
  );
  await right.press('Delete');
  await right.shows(REFUSAL, ['Cannot delete “crate”: it is locked by left.']);

  await left.edit(() => left.page.mouse.up());
  await right.shows('.locked span', []);
  await right.drag([1, 3], [1, 4]);
  assertClose(await placeOf(CRATE), [1, 3, 0], 0.01);
});

test('a lock holds until it is ended, or its page is left', async (t) => {
  const { left, right, client, placeOf } = await startPair(t);
  await left.row('crate').click();
  await left.press('k');
  await right.row('crate').getByTitle('Locked by left').waitFor();
  await right.edit(() => right.row('barrel').dragTo(right.row('crate')));
  await right.shows(REFUSAL, ['Cannot put “barrel” under “crate”: it is locked by left.']);
  await right.row('crate').click();
  assert.equal(await right.page.locator('.inspector [contenteditable]').count(), 0);
  await right.hold([-1, 2], [2, 2]);
  await right.page.mouse.up();
  await right.settled();
  assert.deepEqual(await placeOf(CRATE), [-2, 2, 0]);

  await left.drag([-1, 2], [0, 2]);
  assertClose(await placeOf(CRATE), [-1, 2, 0], 0.01);
  assert.equal((await client.call('locks')).locks.length, 1, 'a drag keeps the lock it found');
  await right.edit(() => right.button('Break the lock').click());
  await left.shows('.locked span', []);

  await left.press('k');
  await right.shows('.locked span', ['Locked by left']);
  await left.page.goto(`http://${left.daemon.address}/icon.svg`);
  await right.shows('.locked span', []);
  await right.shows('.tag', []);
});

test("undo takes back only one's own step, and never another's later one", async (t) => {
  const { left, right, placeOf } = await startPair(t);
  const assertPlaces = async (crate, barrel) =>
    assertClose([(await placeOf(CRATE))[0], (await placeOf(BARREL))[0]], [crate, barrel], 0.01);
  await left.click(-2, 2);
  await left.drag([-1, 2], [0, 2], [1, 2]);
  await right.click(-2, -2);
  await right.drag([-1, -2], [2, -2]);
  await assertPlaces(0, 1);

  await left.press('Control+z');
  await assertPlaces(-2, 1);
  await left.press('Control+z');
  await left.shows('.notices p', ['There is nothing to undo.']);
  await assertPlaces(-2, 1);
  await left.press('Control+Shift+z');
  await right.press('Control+z');
  await assertPlaces(0, -2);

  await right.row('crate').click();
  await right.enter('Position X', '3');
  await left.press('Control+z');
  assert.match(await left.page.locator(REFUSAL).textContent(), /^Cannot undo: .*“crate”.*dropped/);
  await assertPlaces(3, -2);
});

test('typing does not overwrite what the other has changed meanwhile', async (t) => {
  const { left, right, placeOf } = await startPair(t);
  for (const viewer of [left, right]) await viewer.row('crate').click();
  await left.type('Position X', '5');
  await right.enter('Position Y', '1');
  await left.press('Enter');
  assert.deepEqual(await placeOf(CRATE), [5, 1, 0]);

  await left.type('Position X', '6');
  await right.shows('[data-field=Position] .cell', ['5', '1', '0']);
  await right.enter('Position X', '7');
  await left.press('Enter');
  await left.shows(REFUSAL, [
    'Cannot change position of “crate”: someone else has changed it meanwhile.',
  ]);
  await left.shows('[data-field=Position] .cell', ['7', '1', '0']);
});

test("another client's name and state stay harmless", async (t) => {
  const viewer = await Viewer.startFlat(t, [box('crate', 'red', [0, 0])]);
  const name = '<img src=x class=planted>';
  await viewer.client.call('hello', { name });
  for (const selection of ['all', { length: 1e9 }, [null, {}, '3', 99, 3, 3]]) {
    await viewer.client.call('setPresence', { state: { selection } });
    await viewer.settled();
  }
  await viewer.shows('.tag', [name]);
  assert.equal(await viewer.page.locator('.planted').count(), 0);
});
