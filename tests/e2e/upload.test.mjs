// Listing the assets folder, and uploading into it with each client.
import assert from 'node:assert/strict';
import { Blob } from 'node:buffer';
import { randomBytes } from 'node:crypto';
import fs from 'node:fs';
import path from 'node:path';
import { test } from 'node:test';

import { Daemon, startScene } from './support/daemon.mjs';
import { serveFolder } from './support/folder.mjs';
import { binFolder, run } from './support/programs.mjs';
import { times } from './support/scenes.mjs';
import { TRANSPORTS, failure, open } from './support/web_client.mjs';

const png = (size) => Buffer.concat([Buffer.from('\x89PNG', 'latin1'), randomBytes(size - 4)]);
const MODEL = JSON.stringify({ asset: { version: '2.0' }, nodes: [{ name: 'hull' }] });

/** The request for bytes `from` to `to` of a file. */
function part(file, contents, from = 0, to = contents.length) {
  const data = Buffer.from(contents).subarray(from, to).toString('base64');
  return { cmd: 'upload', file, size: Buffer.byteLength(contents), offset: from, data };
}

async function start(t, flags = [], files = {}) {
  const served = await serveFolder(t, { 'old.png': 'old', ...files }, ['--allow-upload', ...flags]);
  const onDisk = () => fs.readdirSync(served.inFolder('')).sort();
  const names = async (fields) =>
    (await served.client.call('assets', fields)).files.map(({ file }) => file);
  return { ...served, onDisk, names };
}

test('assets lists what clients can read, by name and in pages', async (t) => {
  const { client, inFolder } = await serveFolder(t, {
    'b/Tänk.GLB': 'abc',
    'b/c/wall.jpg': '',
    'b/c/mesh.bin': '',
    'a.scene.json': '',
    'notes.txt': '',
    '.env': '',
    '.git/x.png': '',
    '../secret/x.png': '',
  });
  fs.symlinkSync('b/Tänk.GLB', inFolder('alias.glb'));
  fs.symlinkSync('../secret/x.png', inFolder('out.png'));
  fs.symlinkSync('../secret', inFolder('door'));
  fs.symlinkSync('.', inFolder('loop'));
  fs.writeFileSync(Buffer.concat([Buffer.from(inFolder('latin')), Buffer.of(0xe9)]), '');
  fs.utimesSync(inFolder('b/Tänk.GLB'), 1000, 1000);

  const { files, maxUpload, more } = await client.call('assets');
  assert.deepEqual([maxUpload, more], [0, undefined]);
  assert.deepEqual(
    files.map(({ file, kind }) => `${kind} ${file}`),
    [
      'scene a.scene.json',
      'model alias.glb',
      'model b/Tänk.GLB',
      'buffer b/c/mesh.bin',
      'image b/c/wall.jpg',
      'other notes.txt',
    ],
  );
  assert.deepEqual(files[2], { file: 'b/Tänk.GLB', kind: 'model', size: 3, modified: 1000 });
  const first = await client.call('assets', { under: 'b/', limit: 2 });
  const rest = await client.call('assets', { under: 'b', after: first.files[1].file });
  assert.deepEqual([first.more, rest.more], [true, undefined]);
  assert.deepEqual([...first.files, ...rest.files], files.slice(2, 5));

  for (const under of ['..', '../secret', '.git', inFolder('../secret')]) {
    await client.refused({ cmd: 'assets', under }, 'forbidden');
  }
  for (const under of ['door', 'none', 'notes.txt']) {
    await client.refused({ cmd: 'assets', under }, 'not_found', /no folder/);
  }
  await client.refused(part('a.png', png(9)), 'forbidden', /--allow-upload/);
});

test('both need their flags', async (t) => {
  await (await startScene(t)).client.refused({ cmd: 'assets' }, 'forbidden', /--assets/);
  for (const [flag, why] of [
    ['--allow-upload', /needs --assets/],
    ['--allow-upload=no', /takes no value/],
  ]) {
    const { code, stderr } = await run('scened', ['--listen', '127.0.0.1:0', flag]);
    assert.equal(code, 2);
    assert.match(stderr, why);
  }
});

test('a file appears with its last byte, and can then be loaded and fetched', async (t) => {
  const { daemon, client, names, onDisk } = await start(t);
  const file = 'ships/é 1/Boat.GLTF';
  const text = `\ufeff\r\n${MODEL}`;
  const size = Buffer.byteLength(text);
  for (let at = 0; at < size - 7; at += 1) {
    const reply = await client.request(part(file, text, at, at + 1));
    assert.deepEqual(reply, { ok: true, received: at + 1, done: false });
  }
  assert.deepEqual(await names(), ['old.png']);
  await client.refused({ cmd: 'load', file }, 'not_found');
  assert.equal((await client.request(part(file, text, size - 7, size))).done, true);
  assert.deepEqual(onDisk(), ['old.png', 'ships']);
  await client.call('load', { file });
  assert.equal((await client.get('/Boat/hull')).name, 'hull');
  assert.equal((await daemon.fetch(`/assets/${encodeURI(file)}`)).status, 200);
  for (const size of [7, 8, 9]) {
    const data = png(size).toString('base64');
    assert.equal((await client.call('upload', { file: `${size}.jpg`, data })).done, true);
  }
});

test('only a model or an image gets in, and only inside the folder', async (t) => {
  const { client, inFolder, onDisk } = await start(t, [], { '../outside/keep': '' });
  fs.symlinkSync('../outside', inFolder('door'));
  fs.symlinkSync('../outside/new.png', inFolder('dangling.png'));
  const image = png(100);
  const cutGlb = Buffer.from('glTF\x02\0\0\0\xe8\x03\0\0 and no more', 'latin1');
  const before = onDisk();
  for (const [file, contents, code, why] of [
    ['../a.png', image, 'forbidden', /dot/],
    ['a/../../a.png', image, 'forbidden', /dot/],
    ['.hidden.png', image, 'forbidden', /dot/],
    [inFolder('../outside/a.png'), image, 'forbidden', /no \/ in front/],
    ['door/a.png', image, 'forbidden', /link/],
    ['old.png/a.png', image, 'forbidden', /link or a file/],
    ['page.html', image, 'forbidden', /neither a model/],
    ['logo.svg', '<svg/>', 'forbidden', /neither a model/],
    ['old.png', image, 'conflict', /exists/],
    ['dangling.png', image, 'conflict', /exists/],
    ['a//b.png', image, 'invalid_argument', /empty/],
    ['a\\b.png', image, 'invalid_argument', /backslash/],
    ['a\nb.png', image, 'invalid_argument', /control/],
    ['a.png', '', 'invalid_argument', /empty/],
    ['sub/a.png', '<script>'.repeat(20), 'invalid_argument', /does not hold an image/],
    ['a.glb', 'version https://git-lfs', 'invalid_argument', /does not hold glTF/],
    ['a.glb', cutGlb, 'invalid_argument', /cut short at byte 24 of 1000/],
    [`${'n'.repeat(252)}.png`, image, 'limit', /255 bytes/],
    [`${'a/'.repeat(9)}a.png`, image, 'limit', /8 folders deep/],
  ]) {
    await client.refused(part(file, contents), code, why);
  }
  assert.deepEqual(onDisk(), before);
  assert.deepEqual(fs.readdirSync(inFolder('../outside')), ['keep']);
  assert.equal(fs.readFileSync(inFolder('old.png'), 'utf8'), 'old');
  const longest = `${`${'d'.repeat(255)}/`.repeat(8)}${'n'.repeat(251)}.png`;
  assert.equal((await client.request(part(longest, image))).done, true);
});

test('a wrong part, a new file and a lost connection each leave nothing', async (t) => {
  const { daemon, client, onDisk } = await start(t);
  const image = png(300);
  const second = part('a.png', image, 100, 200);
  for (const [wrong, code, why] of [
    [{ ...second, offset: 101 }, 'invalid_argument', /next byte .* is 100/],
    [{ ...second, size: 301 }, 'invalid_argument', /"size" differs/],
    [{ ...second, data: '!!!!' }, 'invalid_argument', /base64/],
    [{ ...second, data: image.toString('base64') }, 'invalid_argument', /past the "size"/],
    [{ ...second, file: 'b.png' }, 'not_found', /no upload/],
  ]) {
    await client.request(part('a.png', image, 0, 100));
    await client.refused(wrong, code, why);
    await client.refused(second, 'not_found', /no upload/);
  }
  await client.request(part('a.png', image, 0, 100));
  await client.request(part('b.png', image));
  const [leaver, stayer] = [await daemon.connect(), await daemon.connect()];
  await leaver.request(part('c.png', image, 0, 100));
  await stayer.request(part('d.png', image, 0, 100));
  leaver.write(`${JSON.stringify(part('c.png', image, 100, 200))}\n`);
  leaver.destroy();
  await daemon.stop();
  assert.deepEqual(onDisk(), ['b.png', 'old.png']);
});

test('of several who race for one name, one wins with its own bytes', async (t) => {
  const { daemon, inFolder, onDisk } = await start(t);
  const racers = await Promise.all(times(8, () => daemon.connect()));
  const images = racers.map(() => png(5000));
  await Promise.all(racers.map((each, i) => each.request(part('a.png', images[i], 0, 100))));
  const ends = await Promise.all(
    racers.map((each, i) => each.request(part('a.png', images[i], 100))),
  );
  const codes = ends.map(({ error }) => error?.code ?? 'won');
  assert.deepEqual([...codes].sort(), [...times(7, () => 'conflict'), 'won']);
  assert.deepEqual(fs.readFileSync(inFolder('a.png')), images[codes.indexOf('won')]);
  assert.deepEqual(onDisk(), ['a.png', 'old.png']);
});

test('the limits count the files that are there and those on their way', async (t) => {
  const { daemon, client, inFolder } = await start(t, ['--max-upload=1000', '--max-assets=1503']);
  assert.equal((await client.call('assets')).maxUpload, 1000);
  await client.refused(part('a.png', png(1001), 0, 10), 'limit', /--max-upload/);
  await client.refused({ ...part('a.png', png(9)), size: 1e300 }, 'limit', /--max-upload/);
  const [other, image] = [await daemon.connect(), png(1000)];
  await other.request(part('a.png', image, 0, 10));
  await client.refused(part('b.png', png(501)), 'limit', /1003 of --max-assets/);
  await other.request(part('a.png', image, 10));
  await client.refused(part('b.png', png(501)), 'limit', /1003 of --max-assets/);
  assert.equal((await client.request(part('b.png', png(500)))).done, true);
  await client.refused(part('c.bin', 'x'), 'limit', /--max-assets/);
  fs.rmSync(inFolder('a.png'));
  assert.equal((await client.request(part('c.png', image))).done, true);
});

test('a disk that refuses gives io_error, and leaves nothing', async (t) => {
  const { inFolder, onDisk } = await start(t);
  const flags = ['--listen', '127.0.0.1:0', '--assets', inFolder(''), '--allow-upload'];
  const limited = ['-c', 'ulimit -f 8 && exec "$0" "$@"', path.join(binFolder, 'scened'), ...flags];
  const client = await (await Daemon.start(t, '/bin/sh', limited)).connect();
  await client.refused(part('a.png', png(50_000)), 'io_error', /cannot write "a.png"/);
  assert.equal((await client.request(part('b.png', png(500)))).done, true);
  assert.deepEqual(onDisk(), ['b.png', 'old.png']);
});

test('an upload removes the drafts that a crash left long ago, and no others', async (t) => {
  const marks = ['0'.repeat(16), 'f'.repeat(16), 'mine'];
  const [stale, fresh, foreign] = marks.map((mark) => `.upload-${mark}`);
  const files = { [stale]: '', [fresh]: '', [foreign]: '' };
  const { client, inFolder, onDisk } = await start(t, [], files);
  for (const name of [stale, foreign]) fs.utimesSync(inFolder(name), 1000, 1000);
  await client.request(part('a.png', png(9)));
  assert.deepEqual(onDisk(), [fresh, foreign, 'a.png', 'old.png']);
});

for (const [transport, addressOf] of Object.entries(TRANSPORTS)) {
  test(`uploadFile sends files one after another, over ${transport}`, async (t) => {
    const { daemon, inFolder } = await start(t);
    const client = await open(t, addressOf(daemon));
    const [large, even] = [png(3_000_001), png(256 << 10)];
    const progress = [];
    await Promise.all([
      client.uploadFile('large.png', large),
      assert.rejects(client.uploadFile('old.png', large), failure('conflict', /exists/)),
      assert.rejects(client.uploadFile('none.png', new Blob([])), failure('invalid_argument')),
      client.uploadFile('even.png', new Blob([even]), { onProgress: (n) => progress.push(n) }),
    ]);
    assert.ok(fs.readFileSync(inFolder('large.png')).equals(large));
    assert.ok(fs.readFileSync(inFolder('even.png')).equals(even));
    assert.deepEqual(progress, [128 << 10, 256 << 10]);
  });
}

test('scenectl uploads under the name given, or the own one, and lists', async (t) => {
  const image = png(400_000);
  const { daemon, inFolder, names } = await start(t, [], {
    '../é=1.PNG': image,
    '../none.png': '',
  });
  const scenectl = (...words) => run('scenectl', ['--server', daemon.address, ...words]);
  const source = inFolder('../é=1.PNG');
  assert.equal((await scenectl('upload', source)).stdout, 'file: é=1.PNG\nsize: 400000\n');
  await scenectl('upload', source, 'walls/');
  const { stdout } = await scenectl('--json', 'upload', source, 'walls/b.png');
  assert.deepEqual(JSON.parse(stdout), { ok: true, file: 'walls/b.png', size: 400_000 });
  assert.deepEqual(await names(), ['old.png', 'walls/b.png', 'walls/é=1.PNG', 'é=1.PNG']);
  assert.ok(fs.readFileSync(inFolder('walls/b.png')).equals(image));
  assert.match((await scenectl('assets', 'under=walls')).stdout, /"file":"walls\/b.png"/);

  for (const [words, code, why] of [
    [[source], 1, /conflict: .* exists/],
    [[inFolder('../none.png')], 2, /it is empty/],
    [[inFolder('')], 2, /not a regular file/],
    [[inFolder('missing.png')], 2, /No such file/],
    [[], 2, /one FILE/],
  ]) {
    const result = await scenectl('upload', ...words);
    assert.equal(result.code, code, result.stderr);
    assert.match(result.stderr, why);
  }
});

test('with `replace`, each client puts a file in the place of another, and nodes keep the old', async (t) => {
  const { daemon, client, inFolder, onDisk } = await start(t, ['--max-assets=500000'], { 'a.gltf': MODEL });
  const { content } = await client.get((await client.call('load', { file: 'a.gltf' })).node);
  const renamed = MODEL.replace('hull', 'keel');
  await client.refused(part('a.gltf', renamed), 'conflict', /"replace"/);
  await client.call('upload', { ...part('a.gltf', renamed, 0, 9), replace: true });
  assert.equal(fs.readFileSync(inFolder('a.gltf'), 'utf8'), MODEL);
  await client.call('upload', part('a.gltf', renamed, 9));
  assert.equal(fs.readFileSync(inFolder('a.gltf'), 'utf8'), renamed);
  assert.equal((await daemon.fetch(`/content/${content}/a.gltf`)).text, MODEL);
  await client.refused({ ...part('a.gltf', 'no model'), replace: true }, 'invalid_argument');
  assert.equal(fs.readFileSync(inFolder('a.gltf'), 'utf8'), renamed);

  fs.symlinkSync('old.png', inFolder('link.png'));
  fs.mkdirSync(inFolder('folder.png'));
  for (const name of ['link.png', 'folder.png']) {
    await client.refused({ ...part(name, png(9)), replace: true }, 'forbidden', /link or a folder/);
  }

  // The file that goes leaves its room to the one that comes.
  const [first, second] = [png(300_000), png(300_000)];
  await (await open(t, `127.0.0.1:${daemon.port}`)).uploadFile('new.png', first, { replace: true });
  const local = inFolder('../local.png');
  fs.writeFileSync(local, second);
  const send = (...flags) => run('scenectl', ['--server', `127.0.0.1:${daemon.port}`, ...flags, 'upload', local, 'new.png']);
  assert.equal((await send()).code, 1);
  assert.deepEqual(fs.readFileSync(inFolder('new.png')), first);
  assert.equal((await send('--replace')).code, 0);
  assert.deepEqual(fs.readFileSync(inFolder('new.png')), second);
  assert.deepEqual(onDisk(), ['a.gltf', 'folder.png', 'link.png', 'new.png', 'old.png']);
});
