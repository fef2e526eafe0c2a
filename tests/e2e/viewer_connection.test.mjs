// The viewer when its network, its daemon, its scene or its downloads let it down.
/* global location, window */
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { test } from 'node:test';

import draco3d from 'draco3d';

import { startGuarded } from './support/access.mjs';
import { addFlatCamera, openPage, sprite, Viewer } from './support/browser.mjs';
import { startScene } from './support/daemon.mjs';
import { serveFolder } from './support/folder.mjs';
import { Gltf } from './support/gltf.mjs';
import { startRelay } from './support/relay.mjs';

const draco = await draco3d.createEncoderModule();

const WHY = 'dialog > p:not([role])';

/** A page that may stop at a question, and so is not waited for. */
async function visit(t, { address }, tail = '') {
  return Object.assign(new Viewer(), { page: await openPage(t, `http://${address}/${tail}`) });
}

/** A daemon behind a relay. `restart` puts one in its place that knows nothing of it. */
async function startReplaceable(t, flags) {
  let current = await startGuarded(t, flags);
  const relay = await startRelay(t, current.daemon.port);
  async function restart() {
    const old = current;
    current = await startGuarded(t, flags);
    relay.port = current.daemon.port;
    await old.daemon.stop();
    return current.admin;
  }
  return { admin: current.admin, relay, restart };
}

test('a network that falls silent shows as offline, and one that recovers keeps the connection', async (t) => {
  const { daemon } = await startScene(t);
  const relay = await startRelay(t, daemon.port);
  const viewer = await visit(t, relay);
  await viewer.shows('.connection', ['Live']);
  await viewer.settled();
  const idOfPage = () => viewer.page.evaluate('scened.client.server.client');
  const id = await idOfPage();
  relay.isMute = true;
  await viewer.shows('.notices .bad', ['Nothing is arriving from the server. Waiting…']);
  await viewer.shows('.connection', ['Offline']);
  relay.isMute = false;
  await viewer.shows('.connection', ['Live']);
  assert.equal(await idOfPage(), id);
});

test('a heartbeat comes to those who ask, even while their command is under way', async (t) => {
  const { daemon, client } = await startScene(t);
  const other = await daemon.connect();
  await client.call('hello', { heartbeat: true });
  client.write('{"cmd":"step","ticks":1000000000}\n');
  while (client.events.length < 2) await once(client, 'progress');
  assert.deepEqual(client.events[0], { event: 'heartbeat' });
  assert.deepEqual(await other.takeEvents(), []);
});

test('a guest who has reloaded is let in again after a restart', async (t) => {
  const { relay, restart } = await startReplaceable(t, ['--guests', 'viewer']);
  const viewer = await visit(t, relay);
  await viewer.settled();
  await viewer.page.reload();
  await viewer.settled();
  await (await restart()).add({ name: 'after' });
  await viewer.page.getByText('Reconnected. The scene has restarted.').waitFor();
  await viewer.shows('.row .name', ['Scene', 'after']);
  await viewer.shows('dialog', []);
});

test('a token whose only scene is dropped can wait for it, or sign out', async (t) => {
  const { daemon, admin } = await startGuarded(t);
  const scene = 'match 7';
  await admin.call('createScene', { scene });
  const { token } = await admin.call('createToken', { role: 'player', scenes: [scene] });
  const viewer = await visit(t, daemon, `#token=${token}`);
  await viewer.settled();
  await admin.call('dropScene', { scene });
  await viewer.button('Sign out').waitFor();
  await admin.call('createScene', { scene });
  await viewer.shows('.choices span', [scene]);

  await admin.call('dropScene', { scene });
  await viewer.page.reload();
  await viewer.page.getByText(/^Cannot open that scene/).waitFor();
  await viewer.button('Sign out').click();
  await viewer.shows(WHY, ['This server needs a token.']);
});

test('a restart that loses the scene leads to the list of scenes', async (t) => {
  const { admin, relay, restart } = await startReplaceable(t, []);
  await admin.call('createScene', { scene: 'match 7' });
  const viewer = await visit(t, relay, '?scene=match+7#token=editor-token');
  await viewer.settled();
  await restart();
  await viewer.shows(WHY, ['Cannot open that scene: there is no scene called "match 7".']);
  await viewer.page.locator('.choices button').click();
  await viewer.shows('.scene', ['main']);
});

test('a link with a token works in a tab that is at its address already', async (t) => {
  const { daemon } = await startGuarded(t);
  const viewer = await visit(t, daemon);
  await viewer.shows(WHY, ['This server needs a token.']);
  for (const role of ['viewer', 'editor']) {
    await viewer.page.evaluate((token) => void (location.hash = `token=${token}`), `${role}-token`);
    await viewer.shows('.role', [role]);
    assert.equal(viewer.page.url(), `http://${daemon.address}/`);
  }
});

const square = new Float32Array([-1, -1, 0, 1, -1, 0, -1, 1, 0, 1, 1, 0]);
const packed = new Gltf({ materials: [{ pbrMetallicRoughness: { baseColorFactor: [1, 0, 0, 1], metallicFactor: 0 } }] });
packed.dracoMesh(draco, [[-1, -1, 0], [2, -1, 0], [-1, 2, 0]], [0, 1, 2]);
packed.json.meshes[0].primitives[0].material = 0;
const FILES = {
  'packed.glb': packed.glb(),
  'square.bin': Buffer.from(square.buffer),
  'square.gltf': JSON.stringify({
    asset: { version: '2.0' },
    buffers: [{ uri: 'square.bin', byteLength: 48 }],
    bufferViews: [{ buffer: 0, byteLength: 48 }],
    accessors: [{ bufferView: 0, componentType: 5126, type: 'VEC3', count: 4, min: [-1, -1, 0], max: [1, 1, 0] }],
    materials: [{ pbrMetallicRoughness: { baseColorFactor: [1, 0, 0, 1], metallicFactor: 0 } }],
    meshes: [{ primitives: [{ mode: 5, attributes: { POSITION: 0 }, material: 0 }] }],
  }),
  'dot.svg': '<svg xmlns="http://www.w3.org/2000/svg" width="8" height="8"><path d="M0 0h8v8H0z" fill="red"/></svg>',
};
const MODEL = { type: 'mesh', props: { asset: 'square.gltf', mesh: 0 } };
const PACKED = { type: 'mesh', props: { asset: 'packed.glb', mesh: 0 } };

for (const [file, node, fail] of [
  ['square.gltf', MODEL, (route) => route.abort()],
  ['square.gltf', MODEL, (route) => route.fulfill({ status: 502 })],
  ['square.bin', MODEL, (route) => route.abort()],
  ['draco_decoder.wasm', PACKED, (route) => route.abort()],
  ['draco_wasm_wrapper.js', PACKED, (route) => route.fulfill({ status: 502 })],
  ['dot.svg', sprite('dot', 'white', [0, 0], { props: { image: 'dot.svg' } }), (route) => route.abort()],
]) {
  test(`a download is tried again: ${file}, ${fail}`, async (t) => {
    const served = await serveFolder(t, FILES);
    await addFlatCamera(served.client);
    const viewer = await Viewer.open(t, served);
    await viewer.page.route(`**/${file}`, fail);
    await served.client.add(node);
    await viewer.settled();
    await viewer.page.locator('.problems summary').waitFor();
    await viewer.page.unroute(`**/${file}`);
    await viewer.shows('.problems summary', []);
    await viewer.assertHues([[0, 0]], 'red');
  });
}

/** Runs in the page. The first download of the model brings one byte, and then nothing. */
function stallOnce() {
  const { fetch, setTimeout } = window;
  window.fetch = (url, options) => {
    if (!String(url).endsWith('square.gltf')) return fetch(url, options);
    window.fetch = fetch;
    const start = (body) => {
      body.enqueue(new Uint8Array(1));
      options.signal.addEventListener('abort', () => body.error(options.signal.reason));
    };
    return Promise.resolve(new Response(new ReadableStream({ start })));
  };
  // The test ends the wait for the next byte by hand.
  window.setTimeout = (act, delay) => {
    if (delay === 20_000) window.endWait = act;
    return setTimeout(act, delay);
  };
}

test('a download that stalls is given up, and tried again', async (t) => {
  const served = await serveFolder(t, FILES);
  await addFlatCamera(served.client);
  const viewer = await Viewer.open(t, served, { prepare: stallOnce });
  await served.client.add(MODEL);
  await served.client.call('step');
  await viewer.page.waitForFunction(() => 'endWait' in window);
  const again = viewer.page.waitForRequest('**/square.gltf');
  await viewer.page.evaluate(() => window.endWait());
  await again;
  await viewer.shows('.problems summary', []);
  await viewer.assertHues([[0, 0]], 'red');
});
