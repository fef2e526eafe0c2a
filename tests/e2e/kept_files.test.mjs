// A node shows, collides, animates and exports as its file was, whatever becomes of that file.
import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import fs from 'node:fs';
import path from 'node:path';
import { test } from 'node:test';

import { logIn, writeTokens } from './support/access.mjs';
import { Daemon, startScene } from './support/daemon.mjs';
import { makeFolder, PNG, startWithFiles } from './support/gltf.mjs';
import { fetchKept, keptBytes, slabs, solidHeight, untilEqual } from './support/kept.mjs';
import { bearer } from './support/metrics.mjs';
import { times } from './support/scenes.mjs';
import { script, scriptFolder } from './support/scripts.mjs';

const OLD = { floor: 1, roof: 2 };
/** An artist has added an object in front of the others, and raised them. */
const NEW = { crate: 7, floor: 3, roof: 4 };
const OTHER_PNG = Buffer.concat([PNG, Buffer.from('other')]);

const contentOf = async (client, node) => (await client.get(node)).content;

async function exportedHeight(client, node) {
  const { document } = await client.call('export', { node, format: 'gltf' });
  return document.accessors[document.meshes[0].primitives[0].attributes.POSITION].max[1];
}

async function clipHeight(client, top) {
  await client.call('set', { node: top, behaviors: { animation: {} } });
  await client.call('step');
  return (await client.get(`${top}/hook`)).position[1];
}

test('two generations of a file are in a scene together, and outlast the file', async (t) => {
  const { daemon, client, folder, load } = await startWithFiles(t);
  await load('a.glb', slabs(OLD), { name: 'old' });
  await load('a.glb', slabs(NEW), { name: 'new' });
  fs.rmSync(path.join(folder, 'a.glb'));
  for (const [top, heights] of Object.entries({ '/old': OLD, '/new': NEW })) {
    assert.equal((await client.get(top)).props.asset, 'a.glb');
    assert.equal(await solidHeight(client, `${top}/floor`), heights.floor);
    assert.equal(await exportedHeight(client, `${top}/floor`), heights.floor);
    assert.equal(await clipHeight(client, top), Object.values(heights)[0]);
    assert.deepEqual((await fetchKept(daemon, client, top, 'a.glb')).body, slabs(heights).glb());
  }
  const { document } = await client.call('export', { format: 'gltf' });
  assert.deepEqual([document.meshes.length, document.animations.length], [5, 2]);
});

test('the buffers and images of a model are kept with it, and lie where its URIs lead', async (t) => {
  const { daemon, client, folder, write, load } = await startWithFiles(t);
  const file = slabs(OLD);
  file.json.images = ['../art/a%20b.png', '../art/./a b.png', 'missing.png'].map((uri) => ({ uri }));
  write('art/a b.png', PNG);
  write('maps/a.bin', file.binary);
  const first = await load('maps/a.gltf', file.document('a.bin'));
  write('art/a b.png', OTHER_PNG);
  const before = await keptBytes(daemon);
  const second = (await client.call('load', { file: 'maps/a.gltf' })).node;
  assert.ok((await keptBytes(daemon)) - before < 300, 'only the image and an index are new');
  fs.rmSync(path.join(folder, 'maps'), { recursive: true });

  assert.equal(await solidHeight(client, first), OLD.roof);
  assert.deepEqual((await fetchKept(daemon, client, first, 'maps/a.bin')).body, file.binary);
  assert.deepEqual((await fetchKept(daemon, client, second, 'art/a%20b.png')).body, OTHER_PNG);
  const { body, headers } = await fetchKept(daemon, client, first, 'art/a%20b.png');
  assert.deepEqual([body, headers['content-type']], [PNG, 'image/png']);
  assert.match(headers['cache-control'], /^private, max-age=\d{8}, immutable$/);
  assert.match(headers['content-security-policy'], /^sandbox/);
  const again = await fetchKept(daemon, client, first, 'art//a%20b.png', { headers: { 'If-None-Match': headers.etag } });
  assert.equal(again.status, 304);

  write('other.png', PNG);
  for (const name of ['maps/missing.png', 'other.png', '', '../../assets/other.png', 'x'.repeat(5000)]) {
    assert.equal((await fetchKept(daemon, client, first, name)).status, 404, name);
  }
  for (const rest of ['', 'abc/a.glb', `${'0'.repeat(64)}/a.glb`, await contentOf(client, first)]) {
    assert.equal((await daemon.fetch(`/content/${rest}`)).status, 404, rest);
  }
});

test('content goes only to those who could have had the file', async (t) => {
  const { daemon, folder, write } = await startWithFiles(t, ['--tokens', writeTokens()]);
  const editor = await logIn(daemon, 'editor-token');
  const file = slabs(OLD);
  const names = ['a.png', 'game.lua', 'link.png', '.env'];
  file.json.images = names.map((uri) => ({ uri }));
  for (const name of ['a.png', 'game.lua', '.env']) write(name, PNG);
  fs.symlinkSync('game.lua', path.join(folder, 'link.png'));
  const { node } = await editor.call('load', { file: write('a.glb', file) });
  const hidden = (await editor.call('load', { file: write('.cache/a.glb', file) })).node;
  fs.rmSync(folder, { recursive: true });

  const status = async (name, role, of = node) =>
    (await fetchKept(daemon, editor, of, name, role && bearer(`${role}-token`))).status;
  const statuses = (role) => Promise.all(['a.glb', ...names].map((name) => status(name, role)));
  assert.deepEqual(await statuses(), [401, 401, 401, 401, 401]);
  assert.deepEqual(await statuses('viewer'), [200, 200, 403, 403, 403]);
  assert.deepEqual(await statuses('editor'), [200, 200, 200, 200, 403]);
  assert.equal(await status('.cache/a.glb', 'editor', hidden), 403);
});

test('the folder of `scened FILE` keeps that file, but no image that it does not share', async (t) => {
  const { folder, write } = makeFolder(t);
  write('private.png', PNG);
  const args = ['--listen', '127.0.0.1:0', path.join(folder, write('a.glb', slabs(OLD)))];
  const daemon = await Daemon.start(t, 'scened', args);
  const client = await daemon.connect();
  write('a.glb', slabs(NEW));
  assert.deepEqual((await fetchKept(daemon, client, '/a/floor', 'a.glb')).body, slabs(OLD).glb());
  assert.equal(await contentOf(client, await client.add({ type: 'sprite', props: { image: 'private.png' } })), null);
});

for (const clock of ['manual', 'real']) {
  test(`a prop that names a file keeps it by the time of the reply, on the ${clock} clock`, async (t) => {
    const { daemon, client, write } = await startWithFiles(t, ['--clock', clock]);
    const nodes = [];
    for (const height of times(20, (i) => i)) {
      write('a.glb', slabs({ floor: height }));
      write('a.png', Buffer.concat([PNG, Buffer.of(height)]));
      const children = [{ type: 'sprite', props: { image: './a.png' } }];
      nodes.push(await client.add({ type: 'mesh', props: { asset: 'a.glb' }, children }));
    }
    for (const [height, node] of nodes.entries()) {
      assert.equal(await solidHeight(client, node), height);
      const [sprite] = (await client.get(node)).children;
      assert.equal((await fetchKept(daemon, client, sprite, 'a.png')).body.at(-1), height);
    }
  });
}

test('content follows its prop through frames, rollback, undo and copies', async (t) => {
  const { client, write, load } = await startWithFiles(t);
  await client.call('hello', { history: true });
  await load('a.glb', slabs(OLD));
  write('a.glb', slabs(NEW));
  write('b.glb', slabs({ floor: 9 }));
  const node = '/a/floor';
  const old = await client.get(node);
  await client.subscribe();
  await client.sync();
  const changes = async () => (await client.sync()).flatMap(({ changed = [] }) => changed.map((each) => each.content));

  await client.call('set', { node, props: old.props });
  const toOther = { cmd: 'set', node, props: { asset: 'b.glb' } };
  await client.refused({ cmd: 'batch', commands: [toOther, { cmd: 'remove', node: 999 }] }, 'not_found');
  assert.equal(await contentOf(client, node), old.content);
  await client.sync();

  await client.request(toOther);
  const other = await contentOf(client, node);
  assert.deepEqual(await changes(), [other]);
  write('b.glb', slabs({ floor: 8 }));
  for (const [cmd, content] of [['undo', old.content], ['redo', other], ['undo', old.content]]) {
    await client.call(cmd);
    assert.deepEqual(await changes(), [content]);
  }

  const { node: copy } = await client.call('duplicate', { node, name: 'copy' });
  const given = await client.add({ type: 'mesh', props: old.props, content: old.content });
  for (const each of [copy, given]) assert.equal(await solidHeight(client, each), OLD.floor);
  await client.call('set', { node: copy, content: null });
  assert.equal(await solidHeight(client, copy), NEW.crate);
  const [now] = (await client.call('assets', { file: 'a.glb' })).files;
  assert.equal(now.content, await contentOf(client, copy));
  await client.call('set', { node: copy, props: { asset: null, gltfNode: null } });
  assert.equal(await contentOf(client, copy), null);

  await client.refused({ cmd: 'set', node, content: other }, 'not_found', /no such content/);
  await client.refused({ cmd: 'set', node, content: '0'.repeat(64) }, 'not_found', /no such content/);
  await client.refused({ cmd: 'set', node, content: 'abc' }, 'invalid_argument', /64 hexadecimal/);
  await client.refused({ cmd: 'assets', file: 'none.glb' }, 'not_found');

  await client.call('createScene', { scene: 'copy', from: 'main' });
  await client.call('use', { scene: 'copy' });
  assert.equal(await solidHeight(client, given), OLD.floor);
});

test('a node that a script adds has its content in its first frame', async (t) => {
  const spawner = script(`function M.onPhysicsProcess(node)
    node:add { type = "mesh", props = { asset = "a.glb" } }
  end`);
  const { client, write } = await startWithFiles(t, ['--scripts', scriptFolder({ spawner })]);
  await client.add({ behaviors: { spawner: {} } });
  await client.subscribe();
  await client.sync();
  for (const heights of [OLD, OLD, NEW]) {
    write('a.glb', slabs(heights));
    await client.call('step');
    const [added] = (await client.sync()).flatMap((frame) => frame.added ?? []);
    assert.match(added.content, /^[0-9a-f]{64}$/);
    assert.equal(await solidHeight(client, added.node), Object.values(heights)[0]);
  }
});

test('a file that is missing is logged once, and kept when it comes', async (t) => {
  const { daemon, client, write } = await startWithFiles(t);
  const nodes = await Promise.all(times(3, () => client.add({ type: 'mesh', props: { asset: 'late.glb' } })));
  await client.add({ props: { asset: 'oak', image: 'data:image/svg+xml,a.png' } });
  await client.call('step', { ticks: 130 });
  await daemon.printed(/node \d+ has no content: there is no file "late\.glb"/, 'stderr');
  assert.equal(daemon.stderr.match(/no content/g).length, 1);
  write('late.glb', slabs(OLD));
  await client.call('step', { ticks: 61 });
  write('late.glb', slabs(NEW));
  for (const node of nodes) assert.equal(await solidHeight(client, node), OLD.floor);
});

test('content is freed once no node or step of undo has it, and has a limit', async (t) => {
  const { daemon, client, write, load } = await startWithFiles(t, ['--max-content=150000', '--max-history=2', '--version-interval=0']);
  await client.call('hello', { history: true });
  const large = () => Object.assign(slabs(OLD), { binary: Buffer.concat([slabs(OLD).binary, randomBytes(100_000)]) });
  const node = await load('a.glb', large());
  const [content, size] = [await contentOf(client, node), await keptBytes(daemon)];
  assert.ok(size > 100_000);
  await client.call('remove', { node: (await client.call('load', { file: 'a.glb' })).node });
  await client.refused({ cmd: 'load', file: write('b.glb', large()) }, 'limit', /b\.glb.*--max-content \(150000\)/);
  const waiting = await client.add({ type: 'mesh', props: { asset: 'b.glb' } });
  await client.call('remove', { node });
  assert.equal(await keptBytes(daemon), size);

  await client.call('hello', { history: false });
  await untilEqual(() => keptBytes(daemon), 0);
  assert.equal((await daemon.fetch(`/content/${content}/a.glb`)).status, 404);
  await client.call('step', { ticks: 61 });
  assert.notEqual(await contentOf(client, waiting), null);
  await client.call('remove', { node: waiting });
  await client.call('step', { ticks: 11 * 60 });
  assert.equal(await keptBytes(daemon), 0);
});

for (const format of ['scene', 'gltf']) {
  test(`an export as "${format}" finds its content, an equal file, or its nodes in a changed one`, async (t) => {
    const home = await startWithFiles(t);
    const node = await home.load('a.glb', slabs({ ...OLD, shed: 5, fence: 6 }));
    await home.client.call('set', { node: '/a/fence', name: 'wall' });
    const { document } = await home.client.call('export', { node, format });
    const open = async ({ client }) => {
      const { node: top, warnings = [] } = await client.call('load', { document });
      const nodes = await client.tree({ node: top });
      const heights = [];
      for (const name of ['floor', 'roof', 'shed', 'wall']) {
        heights.push(await solidHeight(client, nodes.find((each) => each.name === name).node));
      }
      await client.call('remove', { node: top });
      return { heights, warnings: warnings.filter((line) => !/clips/.test(line)) };
    };

    const away = await startWithFiles(t);
    const missing = await open(away);
    assert.match(missing.warnings.join(), /no file "a\.glb".*show nothing/);
    assert.match(missing.heights[0], /missing or has changed/);
    fs.copyFileSync(path.join(home.folder, 'a.glb'), path.join(away.folder, 'a.glb'));
    for (const server of [home, away]) assert.deepEqual(await open(server), { heights: [1, 2, 5, 6], warnings: [] });

    const later = await startWithFiles(t);
    for (const server of [home, later]) server.write('a.glb', slabs({ fence: 6, ...NEW }));
    assert.deepEqual(await open(home), { heights: [1, 2, 5, 6], warnings: [] });
    const { heights, warnings } = await open(later);
    assert.deepEqual(heights.filter(Number.isFinite), [NEW.floor, NEW.roof, 6]);
    assert.match(heights[2], /missing or has changed/);
    assert.match(warnings.join(), /"a\.glb" has changed.*no match for 1 mesh, "shed"/);
  });
}

test('a whole scene keeps its clips in a changed model, and one without hashes takes its files', async (t) => {
  const { client, folder, write, load } = await startWithFiles(t);
  await load('a.glb', slabs(OLD));
  const { document } = await client.call('export');
  const bare = JSON.parse(JSON.stringify(document, (key, value) => (key === 'content' ? undefined : value)));
  await client.call('createScene', { scene: 'bare', file: write('bare.scene.json', bare) });
  write('a.glb', slabs(NEW));
  await client.call('use', { scene: 'bare' });
  assert.deepEqual((await client.call('export')).document, document);

  const other = (await startScene(t, ['--assets', folder, path.join(folder, write('a.scene.json', document))])).client;
  assert.equal(await clipHeight(other, '/a'), NEW.crate);
  assert.equal(await solidHeight(other, '/a/roof'), NEW.roof);
});

test('a mesh whose file was missing comes back with that file, and with no other', async (t) => {
  const home = await startWithFiles(t);
  const node = await home.load('a.glb', slabs(OLD));
  const { document } = await home.client.call('export', { node });
  const { daemon, client, write } = await startWithFiles(t);
  await client.call('load', { document });
  write('a.glb', slabs(NEW));
  await client.call('step', { ticks: 61 });
  assert.match(await solidHeight(client, '/a/floor'), /missing or has changed/);
  await daemon.printed(/has no content/, 'stderr');
  assert.match((await client.call('export', { format: 'gltf' })).warnings.join(), /"floor": its mesh was left out/);
  write('a.glb', slabs(OLD));
  await client.call('step', { ticks: 61 });
  assert.equal(await solidHeight(client, '/a/floor'), OLD.floor);
  assert.equal(await clipHeight(client, '/a'), OLD.floor);
});

test('an export has the image of a shape as it was', async (t) => {
  const { client, write } = await startWithFiles(t);
  for (const bytes of [PNG, OTHER_PNG]) await client.add({ type: 'mesh', props: { image: write('a.png', bytes) } });
  write('a.png', 'no image');
  const { document } = await client.call('export', { format: 'gltf' });
  const sizes = document.images.map(({ bufferView }) => document.bufferViews[bufferView].byteLength);
  assert.deepEqual(sizes.sort(), [PNG.length, OTHER_PNG.length]);
});

test('a scene may be dropped, and the server stopped, while a file is being kept', async (t) => {
  const { daemon, client, write } = await startWithFiles(t, ['--clock', 'real']);
  const file = slabs(OLD);
  file.view(Buffer.alloc(30_000_000));
  const add = { cmd: 'add', type: 'mesh', props: { asset: write('a.glb', file) } };
  const [inMain, inAnnex] = [await daemon.connect(), await daemon.connect()];
  await client.call('createScene', { scene: 'annex' });
  await inAnnex.call('use', { scene: 'annex' });
  const reply = inAnnex.request(add);
  await client.call('dropScene', { scene: 'annex' });
  await reply;
  await untilEqual(() => keptBytes(daemon), 0);

  const unanswered = inMain.request(add).catch(() => null);
  await client.call('status');
  await daemon.stop();
  await unanswered;
});
