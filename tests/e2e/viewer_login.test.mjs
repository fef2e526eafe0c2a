// The viewer under tokens and roles, and with several scenes.
import assert from 'node:assert/strict';
import { test } from 'node:test';

import { startGuarded } from './support/access.mjs';
import { addFlatCamera, box, openPage, Viewer } from './support/browser.mjs';
import { startScene } from './support/daemon.mjs';

const NAMES = '.row .name';
const WHY = 'dialog > p:not([role])';

/** A page that may stop at a question, and so is not waited for. */
async function visit(t, daemon, tail = '') {
  const page = await openPage(t, `http://${daemon.address}/${tail}`);
  return Object.assign(new Viewer(), { daemon, page });
}

async function signIn({ page }, token) {
  await page.getByLabel('Token').fill(token);
  await page.keyboard.press('Enter');
}

test('it asks for a token until one is right, and keeps it until signing out', async (t) => {
  const { daemon, admin } = await startGuarded(t);
  await admin.add({ name: 'crate' });
  const viewer = await visit(t, daemon);
  const { page } = viewer;
  const asked = [];
  page.on('request', (request) => asked.push(request.url()));
  await viewer.shows(WHY, ['This server needs a token.']);
  for (let i = 0; i < 3; i++) await page.keyboard.press('Escape');
  await signIn(viewer, 'guess');
  await viewer.shows('[role=alert]', ['That token is unknown, revoked or expired.']);
  await signIn(viewer, ' editor-token ');
  await viewer.shows('.role', ['editor']);

  await page.reload();
  await viewer.row('crate').click();
  await viewer.press('Delete');
  assert.equal((await admin.call('status')).nodes, 1);
  await viewer.button('Account').click();
  await viewer.choose('Sign out');
  await viewer.shows(WHY, ['This server needs a token.']);
  assert.ok(asked.length > 0 && !asked.some((url) => url.includes('editor-token')));
});

test('a guest only looks, stays itself after a reload, and can sign in', async (t) => {
  const { daemon, admin } = await startGuarded(t, ['--guests', 'viewer']);
  await addFlatCamera(admin);
  await admin.add(box('crate', 'red', [0, 0]));
  const viewer = await Viewer.open(t, { daemon });
  const { page } = viewer;
  const idOfPage = () => page.evaluate('scened.client.server.client');
  const id = await idOfPage();
  await page.reload();
  await viewer.click(0, 0);
  assert.equal(await idOfPage(), id);
  await viewer.shows('.inspector h2', ['crate']);
  await viewer.row('crate').click({ button: 'right' });
  for (const key of ['Delete', 'a', 'p', 'F2', 'Control+z']) await page.keyboard.press(key);
  await viewer.settled();
  const means = '.for-editors, .menu, .rename, [contenteditable], .notices p';
  await viewer.shows(means, []);
  assert.ok(await viewer.button('Pause').isDisabled());
  assert.equal(await page.evaluate('scened.viewport.gizmo.isShown'), false);

  await viewer.button('Account').click();
  await viewer.choose('Sign in…');
  await signIn(viewer, 'editor-token');
  await viewer.shows('.role', ['editor']);
  await viewer.click(0, 0);
  await viewer.press('Delete');
  await viewer.shows(NAMES, ['Scene', 'camera']);
});

test("a link's token leads to its one scene, and its end is explained", async (t) => {
  const { daemon, admin } = await startGuarded(t);
  await admin.call('createScene', { scene: 'match 7' });
  const { token, client } = await admin.call('createToken', {
    role: 'player',
    scenes: ['match 7'],
  });
  const viewer = await visit(t, daemon, `#token=${token}`);
  await viewer.shows('.scene', ['match 7']);
  assert.equal(viewer.page.url(), `http://${daemon.address}/?scene=match+7`);

  await admin.call('kick', { client, message: 'the match is over' });
  await viewer.shows('.notices .bad', [
    'Disconnected: the match is over. Reload the page to come back.',
  ]);
  await viewer.page.goto(`http://${daemon.address}/?scene=main`);
  await viewer.shows(WHY, ['Cannot open that scene: this token is not for the scene "main".']);
  await viewer.button('match 7').click();
  await viewer.shows('.role', ['player']);
  await admin.call('revokeToken', { token });
  await viewer.shows(WHY, ['Your token was revoked.']);
});

test('scenes are made, searched and opened, and a dropped one is never swapped unasked', async (t) => {
  const { daemon, client } = await startScene(t);
  const odd = '<b class=planted> é&scene=x#?';
  await client.add({ name: 'of main' });
  const viewer = await Viewer.open(t, { daemon });
  const { page } = viewer;
  assert.ok(await viewer.button('Account').isHidden());
  await viewer.button('Scene: main').click();
  await page.getByLabel('New scene').fill('main');
  await page.keyboard.press('Enter');
  await page.getByText(/^Cannot create “main”/).waitFor();
  await page.getByLabel('New scene').fill(odd);
  await page.keyboard.press('Enter');
  await viewer.shows('.scene', [odd]);
  await viewer.shows(NAMES, ['Scene']);

  await page.keyboard.press('o');
  await viewer.shows('.choices span', ['main', odd]);
  assert.equal(await page.locator('.planted').count(), 0);
  await page.keyboard.type('MAI\n');
  await viewer.shows(NAMES, ['Scene', 'of main']);
  await page.goBack();
  await viewer.shows('.scene', [odd]);
  await viewer.settled();

  await client.call('dropScene', { scene: odd });
  await viewer.shows(WHY, [`The scene “${odd}” was dropped.`]);
  await page.reload();
  await page.getByText(/^Cannot open that scene: there is no scene/).waitFor();
  await viewer.shows('.choices span', ['main']);
});
