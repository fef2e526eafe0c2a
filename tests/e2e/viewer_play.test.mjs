// The page leaves its level and comes back: by a lost connection, a reload, Play or a preview.
// The tests share one page, which is behind a relay.
/* global window */
import assert from 'node:assert/strict';
import { test } from 'node:test';

import { startGuarded } from './support/access.mjs';
import { box, openPage, Viewer } from './support/browser.mjs';
import { startScene } from './support/daemon.mjs';
import { assertClose } from './support/math.mjs';
import { startRelay } from './support/relay.mjs';

const PLANTED = '<img src=x class=planted>';
const BAD = '.notices .bad';
const FALLS = { behaviors: { body: { shape: { box: [1, 1, 1] } } } };

/** Runs in the page. Drawing in software is most of what a page costs. */
function withoutPicture() {
  window.HTMLCanvasElement.prototype.getContext = () => null;
}

test('leaving the level and coming back', async (t) => {
  const { daemon, client } = await startScene(t);
  const relay = await startRelay(t, daemon.port);
  const viewer = await Viewer.open(t, { daemon: relay, client });
  const { page } = viewer;
  await client.call('hello', { name: PLANTED });
  await client.call('pause');
  await page.getByLabel('Your name').fill('Ada');
  await viewer.press('Enter');

  const placeOf = async (node, through = client) => (await through.get(node)).position;
  const lockedNames = async () => {
    const { locks } = await client.call('locks');
    return (await Promise.all(locks.map(({ node }) => client.get(node))))
      .map(({ name }) => name)
      .sort();
  };
  const copies = async () =>
    (await client.call('scenes', { detail: true })).details.filter(({ temporary }) => temporary);
  const eye = () => page.evaluate(() => window.scened.viewport.navigator.camera.position.toArray());
  const click = (name) => viewer.edit(() => viewer.button(name, true).click());
  const orbit = async () => {
    await page.locator('canvas').focus();
    await page.keyboard.press('ArrowLeft');
  };
  /** Leaves the selection locked and moved to x = 3, and the user's own camera turned. */
  async function work(nodes, ...selected) {
    await viewer.reset(nodes);
    await viewer.select(...selected);
    await viewer.enter('Position X', '3');
    await viewer.press('k');
    await orbit();
    return eye();
  }
  async function assertIsBack(view) {
    await viewer.shows('.banner', []);
    await viewer.shows('.inspector h2', ['crate']);
    assertClose(await eye(), view, 1e-6);
    assert.deepEqual(await lockedNames(), ['crate']);
    await click('Undo');
    assert.deepEqual(await placeOf('/crate'), [0, 2, 0]);
    await viewer.press('k');
  }

  await t.test('a reload keeps the undo, the locks, the selection and the view', async () => {
    const view = await work([box('crate', 'red', [0, 2])], 'crate');
    await page.reload();
    await viewer.settled();
    await viewer.shows(BAD, []);
    // An edit that is the page's first again is no part of the last one.
    await viewer.enter('Position Y', '5');
    await click('Undo');
    assert.deepEqual(await placeOf('/crate'), [3, 2, 0]);
    await assertIsBack(view);
  });

  await t.test('a reconnection takes the locks again, and says which are lost', async () => {
    const nodes = ['crate', 'taken', 'gone'].map((name) => box(name, 'red', [0, 2]));
    await work(nodes, 'crate', 'taken', 'gone');
    const watcher = await daemon.subscribe({ events: ['lock'] });
    relay.isDown = true;
    relay.cut();
    await viewer.shows('.connection', ['Offline']);
    while ((await watcher.call('locks')).locks.length) await watcher.takeEvents();
    await client.call('lock', { node: '/taken' });
    await client.call('remove', { node: '/gone' });
    relay.isDown = false;
    await viewer.shows(BAD, [
      `You lost your locks on “taken” (now locked by ${PLANTED}), “gone” (deleted meanwhile).`,
    ]);
    assert.deepEqual(await lockedNames(), ['crate', 'taken']);
    assert.equal(
      await viewer.button('Undo', true).getAttribute('title'),
      'Undo: Change position of 3 nodes (Ctrl+Z)',
    );

    await client.call('unlock', { node: '/crate' });
    await viewer.shows(BAD, [`${PLANTED} broke your lock on “crate”.`]);
    assert.deepEqual(await page.evaluate('scened.locks.kept'), [], 'it is not to be taken again');
    watcher.destroy();
  });

  await t.test('Play runs a copy, and Stop returns to the untouched level', async () => {
    const view = await work(
      [box('crate', 'red', [0, 2], FALLS), box('wall', 'red', [-3, 0])],
      'crate',
    );
    await click('Play');
    await viewer.shows('.banner p', ['Playing a copy. Edits here are not kept.']);
    await viewer.shows('.inspector h2', ['crate']);
    assert.deepEqual(await lockedNames(), ['crate']);
    const [{ scene }] = await copies();
    const inside = await daemon.connect();
    await inside.call('use', { scene });
    await inside.call('step', { ticks: 30 });
    assert.ok((await placeOf('/crate', inside))[1] < 1);

    await page.reload();
    await viewer.settled();
    await viewer.shows('.banner b', ['Playing a copy.']);
    await viewer.select('wall');
    await orbit();
    // What is still being typed goes to the copy too.
    await viewer.type('Position Y', '9');
    await viewer.button('Stop', true).click();
    await viewer.shows('.play:enabled', ['Play']);
    await viewer.settled();
    assert.deepEqual(await placeOf('/wall', inside), [-3, 9, 0]);
    assert.deepEqual(
      [await placeOf('/crate'), await placeOf('/wall')],
      [
        [3, 2, 0],
        [-3, 0, 0],
      ],
    );
    await assertIsBack(view);
    assert.equal((await copies()).length, 1, 'it goes on for whoever is in it');
    await client.call('dropScene', { scene });

    await click('Play');
    await click('Stop');
    assert.deepEqual(await copies(), []);
  });

  await t.test('others see who is playing, and can join', async () => {
    await viewer.reset([box('crate', 'red', [0, 2])]);
    const other = await Viewer.open(t, { daemon, client }, { prepare: withoutPicture });
    await click('Play');
    await other.shows('.invitations span', ['Ada is playing']);
    await other.edit(() => other.button('Join').click());
    await other.select('crate');
    await other.press('Delete');
    await viewer.shows('.row .name', ['Scene', 'camera']);

    // A plain link to the copy leads through the level too.
    const [{ scene }] = await copies();
    await other.page.goto(`http://${daemon.address}/?${new URLSearchParams({ scene })}`);
    await other.shows('.banner b', ['Playing a copy.']);
    await client.call('dropScene', { scene });
    for (const each of [viewer, other]) {
      await each.shows('.banner', []);
      await each.shows('.row .name', ['Scene', 'camera', 'crate']);
    }
    await other.page.close();
  });

  await t.test('a version is saved, previewed and restored, and changes are listed', async () => {
    await viewer.reset([box('crate', 'red', [0, 2]), box('wall', 'red', [-3, 0])]);
    await viewer.select('crate');
    await page.keyboard.press('Control+s');
    await page.keyboard.insertText(PLANTED);
    await viewer.press('Enter');
    await viewer.press('Delete');
    await client.call('set', { node: '/wall', visible: false, label: PLANTED });
    const entry = page.locator('.entry', { hasText: PLANTED }).first();
    assert.match(await entry.textContent(), / · Ada · 4 nodes$/);

    await viewer.edit(() => entry.click());
    await viewer.shows('.banner p', [`Previewing “${PLANTED}”. Edits here are not kept.`]);
    await viewer.shows('.row .name', ['Scene', 'camera', 'crate', 'wall']);
    assert.deepEqual(
      (await copies()).map(({ paused }) => paused),
      [true],
    );
    await click('Back to the level');
    await viewer.shows('.row .name', ['Scene', 'camera', 'wall']);

    await viewer.edit(() => entry.click());
    await viewer.button('Restore', true).click();
    await viewer.answer('Restore');
    await page.getByText(`Restored “${PLANTED}”.`).waitFor();
    assert.deepEqual([await placeOf('/crate'), await copies()], [[0, 2, 0], []]);
    await page.locator('.entry', { hasText: 'Before a restore' }).waitFor();
    await click('Undo');
    await viewer.shows('.row .name', ['Scene', 'camera', 'wall']);

    await viewer.button('Changes', true).click();
    await viewer.shows('.entries li:nth-child(-n+4) b', [
      `Undid: Restore “${PLANTED}”`,
      `Restore “${PLANTED}”`,
      PLANTED,
      'Delete “crate”',
    ]);
    await page
      .locator('.entry', { hasText: `${PLANTED} · wall` })
      .first()
      .click();
    await page.getByLabel('Only of the selected node').check();
    await page.locator('.entry', { hasText: 'Delete' }).first().waitFor({ state: 'detached' });
    assert.equal(await page.locator('.planted').count(), 0);
  });

  await t.test('a scene that the page creates starts paused', async () => {
    await viewer.button('Scene: main').click();
    await page.getByLabel('New scene').fill('cave');
    await page.keyboard.press('Enter');
    await viewer.shows('.scene', ['cave']);
    await viewer.shows('.pause', ['Resume']);
  });
});

test('an editor of one scene plays it, and a guest watches by its link', async (t) => {
  const { daemon, admin } = await startGuarded(t, ['--guests', 'viewer']);
  await admin.call('createScene', { scene: 'cave', guests: true });
  const { token } = await admin.call('createToken', { role: 'editor', scenes: ['cave'] });
  const visit = async (url) =>
    Object.assign(new Viewer(), { page: await openPage(t, url, { prepare: withoutPicture }) });
  const editor = await visit(`http://${daemon.address}/#token=${token}`);
  await editor.settled();
  await editor.edit(() => editor.page.keyboard.press('Control+p'));

  const guest = await visit(editor.page.url());
  await guest.shows('.banner b', ['Playing a copy.']);
  await guest.button('Stop', true).click();
  await guest.shows('.banner, .play', []);
  assert.equal(guest.page.url(), `http://${daemon.address}/?scene=cave`);
  await editor.edit(() => editor.button('Stop', true).click());
  assert.deepEqual((await admin.call('scenes')).scenes, ['main', 'cave']);
});
