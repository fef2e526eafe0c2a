// The npm package as its users get it: packed, put into a project, and used as its README shows.
/* global window, requestAnimationFrame */
import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';
import http from 'node:http';
import { createRequire } from 'node:module';
import os from 'node:os';
import path from 'node:path';
import { after, before, test } from 'node:test';
import { promisify } from 'node:util';

import { Picture, addFlatCamera, box, openPage } from './support/browser.mjs';
import { startDaemon, startScene } from './support/daemon.mjs';
import { TRANSPORTS, packageFolder } from './support/web_client.mjs';

const esbuild = createRequire(path.join(packageFolder, 'package.json'))('esbuild');
const top = fs.mkdtempSync(path.join(os.tmpdir(), 'scened-'));
const installed = path.join(top, 'package');

const readme = fs.readFileSync(path.join(packageFolder, 'README.md'), 'utf8');
const blocks = [...readme.matchAll(/^```(\w*)\n(.*?)^```/gms)];
const blocksIn = (language) => blocks.filter((it) => it[1] === language).map((it) => it[2]);
const [drawing, editing, sharing, following] = blocksIn('ts');
const pointedAt = (address, example) => example.replaceAll('127.0.0.1:7470', address);

async function runIn(cwd, program, ...args) {
  const { stdout } = await promisify(execFile)(program, args, { cwd, timeout: 120_000 }).catch(
    (error) => assert.fail(error.message + error.stdout),
  );
  return stdout;
}

// Packing rebuilds dist, which other tests are reading, so it is done in a copy.
before(async () => {
  const copy = path.join(top, 'source/client/web');
  for (const folder of ['client/prediction', 'collision', 'include', 'protocol']) {
    fs.cpSync(path.join(packageFolder, '../..', folder), path.join(top, 'source', folder), { recursive: true });
  }
  const filter = (file) => !['node_modules', 'dist'].includes(path.relative(packageFolder, file));
  fs.cpSync(packageFolder, copy, { recursive: true, filter });
  fs.symlinkSync(path.join(packageFolder, 'node_modules'), path.join(copy, 'node_modules'));
  const name = await runIn(copy, 'npm', 'pack', '--silent', '--offline');
  await runIn(top, 'tar', '-xf', path.join(copy, name.trim()));
});
after(() => fs.rmSync(top, { recursive: true }));

const manifest = () => JSON.parse(fs.readFileSync(path.join(installed, 'package.json')));

/** A folder with these files, the package, the dependencies that it declares, and `extras`. */
function makeProject(files, extras = []) {
  const project = fs.mkdtempSync(path.join(top, 'project-'));
  fs.cpSync(installed, path.join(project, 'node_modules/scened'), { recursive: true });
  fs.mkdirSync(path.join(project, 'node_modules/@types'));
  for (const name of [...Object.keys(manifest().dependencies), ...extras]) {
    const place = path.join('node_modules', name);
    fs.symlinkSync(path.join(packageFolder, place), path.join(project, place));
  }
  for (const name in files) fs.writeFileSync(path.join(project, name), files[name]);
  return project;
}

function checkTypes(project, compilerOptions) {
  const common = { strict: true, noEmit: true, target: 'ES2022' };
  const config = { compilerOptions: { ...common, ...compilerOptions } };
  fs.writeFileSync(path.join(project, 'tsconfig.json'), JSON.stringify(config));
  return runIn(project, path.join(packageFolder, 'node_modules/.bin/tsc'));
}

async function bundle(text, extras) {
  const { outputFiles } = await esbuild.build({
    entryPoints: [path.join(makeProject({ 'main.ts': text }, extras), 'main.ts')],
    bundle: true,
    format: 'esm',
    write: false,
  });
  return outputFiles[0].text;
}

/** A site of the user's own. Set its `script` before opening it. */
async function startSite(t) {
  const site = http.createServer(({ url }, response) => {
    const isScript = url === '/main.js';
    response.setHeader('content-type', isScript ? 'text/javascript' : 'text/html');
    response.end(isScript ? site.script : '<script type="module" src="/main.js"></script>');
  });
  await once(site.listen(0, '127.0.0.1'), 'listening');
  t.after(() => {
    site.close();
    site.closeAllConnections();
  });
  return Object.assign(site, { origin: `http://127.0.0.1:${site.address().port}` });
}

test("the package holds only what is built, and has the daemon's version", async (t) => {
  assert.deepEqual(fs.readdirSync(installed).sort(), ['README.md', 'dist', 'package.json']);
  const { client } = await startScene(t);
  assert.equal(manifest().version, (await client.call('hello')).version);
});

for (const [transport, addressOf] of Object.entries(TRANSPORTS)) {
  test(`the README's edits print what it says, without three.js, over ${transport}`, async (t) => {
    const address = addressOf(await startDaemon(t));
    const project = makeProject({ 'main.mjs': pointedAt(address, editing) });
    assert.equal(await runIn(project, process.execPath, 'main.mjs'), blocksIn('')[0]);
  });
}

test("the README's two editors print what it says", async (t) => {
  const project = makeProject({ 'main.mjs': pointedAt((await startDaemon(t)).address, sharing) });
  assert.equal(await runIn(project, process.execPath, 'main.mjs'), blocksIn('')[1]);
});

test('the types need no DOM in Node, and catch mistakes', async () => {
  const mistakes = `import { connect } from 'scened';
    const client = await connect();
    // @ts-expect-error
    await client.setTransform({ node: 2, postion: [1, 0, 0] });
    // @ts-expect-error
    await client.subscribe({ encoding: 'bson' });
    const { results } = await client.batch({ commands: [{ cmd: 'add' }, { cmd: 'find' }] });
    results[0].node satisfies number;
    results[1].nodes satisfies number[];
    // @ts-expect-error
    (await client.get({ node: 2, fields: ['name'] })).position;`;
  const files = { 'a.mts': editing, 'b.mts': following, 'c.mts': mistakes, 'd.mts': sharing };
  await checkTypes(makeProject(files, ['@types/node']), { module: 'NodeNext', lib: ['ES2022'] });
});

test('the types need nothing of Node in a browser', async () => {
  const options = { module: 'ESNext', moduleResolution: 'Bundler', types: [] };
  await checkTypes(makeProject({ 'a.ts': editing, 'b.ts': following }), options);
  // The types of three.js name WebGPU's, which this TypeScript lacks.
  const withThree = makeProject({ 'a.ts': drawing }, ['three', '@types/three']);
  await checkTypes(withThree, { ...options, skipLibCheck: true });
});

test("the README's page draws the scene from another origin, and follows edits", async (t) => {
  assert.ok(drawing.split('\n').filter(Boolean).length <= 10);
  const site = await startSite(t);
  const flags = ['--clock', 'real', '--allow-origin', site.origin];
  const { daemon, client } = await startScene(t, flags);
  await addFlatCamera(client);
  await client.add(box('crate', '#ff0000', [-2, 0, 0]));
  const exposed = `${drawing}Object.assign(window, { client, binding });`;
  site.script = await bundle(pointedAt(daemon.address, exposed), ['three']);

  const page = await openPage(t, site.origin);
  await page.waitForFunction(() => window.binding);
  const hues = async () => {
    await page.evaluate(async () => {
      await window.client.sync();
      do await new Promise(requestAnimationFrame);
      while (!window.binding.isComplete || window.client.replica.isMoving);
    });
    return (await Picture.of(page)).hues([-2, 0], [2, 0]);
  };
  assert.equal(await hues(), 'red dark');
  await client.call('translate', { node: '/crate', by: [4, 0, 0] });
  assert.equal(await hues(), 'dark red');
});

test('in a browser, large poses pass, and connections that cannot work say why', async (t) => {
  const site = await startSite(t);
  site.script = await bundle("import { connect } from 'scened'; window.connect = connect;");
  const { daemon, client } = await startScene(t, ['--allow-origin', site.origin]);
  const stranger = await startDaemon(t);
  const page = await openPage(t, site.origin);
  await page.waitForFunction(() => window.connect);

  const last = await page.evaluate(async (address) => {
    const own = await window.connect(address);
    await own.add({ children: Array(20_000).fill({}) });
    const { nodes } = await own.find();
    await own.setPoses({ nodes, positions: nodes.flatMap((node) => [node, 0.1, -1]) });
    return nodes.at(-1);
  }, daemon.address);
  assert.deepEqual((await client.get(last)).position, [last, 0.1, -1]);

  const failureOf = (address) =>
    page.evaluate((to) => window.connect(to).catch((it) => `${it.code}: ${it.message}`), address);
  assert.match(await failureOf(stranger.address), /^disconnected: .*origin/);
  await stranger.printed(/--allow-origin/, 'stderr');
  assert.match(await failureOf(`tcp://${daemon.address}`), /^invalid_argument: .*no TCP/);
});
