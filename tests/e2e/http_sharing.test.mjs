// Which files of a folder each kind of client can get.
import assert from 'node:assert/strict';
import { symlinkSync } from 'node:fs';
import path from 'node:path';
import { test } from 'node:test';

import { Daemon, startDaemon } from './support/daemon.mjs';
import { Gltf, makeFolder, PNG } from './support/gltf.mjs';
import { bearer } from './support/metrics.mjs';

const ROLES = ['viewer', 'player', 'editor', 'admin'];
const tokenOf = (role) => `${role}-0123456789abcdef`;

const MODELS = ['level.gltf', 'data/level.dat', 'a.GLB'];
const LOOSE = ['a.bin', 'art/a.png', 'a.svg', 'a.lua.png'];
const OTHERS = ['notes.txt', 'data/atlas.json', 'data/other.dat', 'Makefile'];
const PRIVATE = [
  ...['game.lua', 'scripts/A.LUA', 'game.lua~', 'game.lua.bak', 'a.scene.json'],
  ...['a.scene.json.12.tmp', 'saved.json', 'game.lua/.', 'game.lua/a.png/..', 'game.%6cua'],
];

function modelWith(uri) {
  const file = new Gltf({ nodes: [{ mesh: 0 }] });
  file.triangle();
  return file.document(uri);
}

function fillFolder(t) {
  const { folder, write } = makeFolder(t);
  for (const name of [...MODELS, ...LOOSE, ...OTHERS, ...PRIVATE.slice(0, 6)])
    write(`in/${name}`, name.endsWith('.png') ? PNG : 'x'.repeat(36));
  write('in/level.gltf', modelWith('data/level.dat'));
  write('in/start.gltf', new Gltf());
  write('in/saved.json', { nodes: [{ depth: 0, name: 'x'.repeat(99_000) }], format: 'scened' });
  write('tokens', ROLES.map((role) => `${tokenOf(role)} ${role}\n`).join(''));
  return { assets: path.join(folder, 'in'), tokens: path.join(folder, 'tokens') };
}

async function assertStatuses(daemon, names, expected, options) {
  for (const name of names) {
    for (const method of ['GET', 'HEAD']) {
      const { status } = await daemon.fetch(`/assets/${name}`, { ...options, method });
      assert.equal(status, expected, name);
    }
  }
}

const startFrom = (t, file, ...flags) =>
  Daemon.start(t, 'scened', [file, '--listen', '127.0.0.1:0', ...flags]);

test('a folder that is only implied gives models, their buffers and images', async (t) => {
  const daemon = await startFrom(t, path.join(fillFolder(t).assets, 'level.gltf'));
  await assertStatuses(daemon, MODELS, 200);
  await assertStatuses(daemon, [...LOOSE, ...OTHERS, ...PRIVATE, 'absent.txt', 'absent.png'], 403);
  await assertStatuses(daemon, ['absent.glb'], 404);

  const client = await daemon.connect();
  const { files } = await client.call('assets');
  assert.deepEqual(files.filter(({ kind }) => kind !== 'model' && kind !== 'scene'), []);
  assert.ok(files.some(({ file }) => file === 'a.scene.json'));
  for (const name of ['notes.txt', 'a.bin'])
    await client.refused({ cmd: 'load', document: modelWith(name) }, 'forbidden', /--assets/);
});

test('any model or scene file there can name a file, wherever it lies', async (t) => {
  const { folder, write } = makeFolder(t);
  const named = ['art/wall é.png', 'art/hero.png', 'kit/99.bin'];
  for (const name of [...named, 'art/holiday.png', 'notes.txt']) write(name, PNG);
  for (let i = 0; i < 100; i++) write(`kit/${i}.gltf`, modelWith(`${i}.bin`));
  const wall = new Gltf({ nodes: [{ mesh: 0 }], images: [{ uri: '../art/wall%20%C3%A9.png' }] });
  wall.triangle();
  write('models/wall.glb', wall.glb());
  const sprites = ['art/hero.png', 'notes.txt'].map((image) => ({ depth: 1, props: { image } }));
  write('a.scene.json', { format: 'scened', version: 1, nodes: [{ depth: 0 }, ...sprites] });
  const daemon = await startFrom(t, path.join(folder, 'a.scene.json'));
  await assertStatuses(daemon, named.map(encodeURI), 200);
  await assertStatuses(daemon, ['art/holiday.png', 'notes.txt'], 403);

  const client = await daemon.connect();
  for (const [image, count] of [['art/hero.png', 1], ['art/holiday.png', 0]]) {
    const node = await client.add({ type: 'mesh', props: { shape: 'box', image } });
    const { document } = await client.call('export', { node, format: 'gltf' });
    assert.equal(document.images?.length ?? 0, count);
  }
});

test('a model that is uploaded there cannot claim another file', async (t) => {
  const daemon = await startFrom(t, path.join(fillFolder(t).assets, 'start.gltf'), '--allow-upload');
  const client = await daemon.connect();
  const data = Buffer.from(JSON.stringify(modelWith('notes.txt'))).toString('base64');
  await client.call('upload', { file: 'mine.gltf', data });
  await assertStatuses(daemon, ['notes.txt'], 403);
  await assertStatuses(daemon, LOOSE, 200);
  await client.refused({ cmd: 'load', file: 'mine.gltf' }, 'forbidden');
});

test('viewers and players never get scripts or scene files', async (t) => {
  const { assets, tokens } = fillFolder(t);
  const withTokens = await startDaemon(t, ['--assets', assets, '--tokens', tokens]);
  for (const [rank, role] of ROLES.entries()) {
    const withGuests = await startDaemon(t, ['--assets', assets, '--guests', role]);
    for (const [daemon, options] of [[withTokens, bearer(tokenOf(role))], [withGuests]]) {
      await assertStatuses(daemon, [...MODELS, ...LOOSE, ...OTHERS], 200, options);
      await assertStatuses(daemon, PRIVATE, rank < 2 ? 403 : 200, options);
      await assertStatuses(daemon, ['absent.lua'], rank < 2 ? 403 : 404, options);
    }
  }
  await assertStatuses(await startDaemon(t, ['--assets', assets]), PRIVATE, 200);
});

test('a link is judged by the file that it opens', async (t) => {
  const { folder, write } = makeFolder(t);
  for (const name of ['.env', '.git/a.bin', 'notes.txt', 'game.lua', 'v2/real.bin']) write(name, 'x'.repeat(36));
  const links = {
    'env.glb': '.env', 'git.bin': '.git/a.bin', repo: '.git',
    'notes.glb': 'notes.txt', 'game.bin': 'game.lua', 'same.bin': 'v2/real.bin',
  };
  for (const [link, target] of Object.entries(links)) symlinkSync(target, path.join(folder, link));
  for (const name of ['git', 'game', 'same']) write(`${name}.gltf`, modelWith(`${name}.bin`));
  write('start.gltf', new Gltf());
  const [hidden, disguised] = [['env.glb', 'git.bin', 'repo/a.bin'], ['notes.glb', 'game.bin']];

  const implied = await startFrom(t, path.join(folder, 'start.gltf'));
  const given = await startDaemon(t, ['--assets', folder]);
  for (const [daemon, refused] of [[implied, [...hidden, ...disguised]], [given, hidden]]) {
    await assertStatuses(daemon, refused, 403);
    await assertStatuses(daemon, ['same.bin'], 200);
    const client = await daemon.connect();
    assert.deepEqual((await client.call('assets')).files.filter(({ file }) => refused.includes(file)), []);
    for (const name of [...refused, '.env'])
      await client.refused({ cmd: 'load', document: modelWith(name) }, 'forbidden');
  }
  await assertStatuses(given, disguised, 200);
});
