// The manual's links lead somewhere, and its conversations are the daemon's.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';
import { test } from 'node:test';

import { startScene } from './support/daemon.mjs';
import { repository, run } from './support/programs.mjs';

const CODE_BLOCK = /^ *```.*?\n(.*?)^ *```/gms;

const read = (file) => fs.readFileSync(path.join(repository, file), 'utf8');
const prose = (file) => read(file).replace(CODE_BLOCK, '');
const codeBlocks = (file) => [...read(file).matchAll(CODE_BLOCK)].map(([, code]) => code);

const pagesIn = (folder) =>
  fs
    .readdirSync(path.join(repository, folder))
    .filter((name) => name.endsWith('.md'))
    .map((name) => `${folder}/${name}`);
const pages = ['docs/guides', 'docs', 'client/web', 'tests'].flatMap(pagesIn);

function anchorsOf(file) {
  return [...prose(file).matchAll(/^#+ (.*)/gm)].map(([, heading]) =>
    heading
      .toLowerCase()
      .replace(/[^\w -]/g, '')
      .replaceAll(' ', '-'),
  );
}

test('the README lists every page', () => {
  const readme = read('README.md');
  const unlisted = pages.filter((page) => !readme.includes(`](${page}) |`));
  assert.deepEqual(unlisted, []);
});

test('every link leads to a file, and to a heading in it', () => {
  const broken = [];
  for (const page of ['README.md', 'CHANGELOG.md', ...pages]) {
    for (const [link, target, anchor] of prose(page).matchAll(/\]\((?!http)([^#)]*)#?([^)]*)\)/g)) {
      const file = target ? path.join(path.dirname(page), target) : page;
      const exists = fs.existsSync(path.join(repository, file));
      if (!exists || (anchor && !anchorsOf(file).includes(anchor))) broken.push(page + link);
    }
  }
  assert.deepEqual(broken, []);
});

test("the protocol's conversations go as it says", async (t) => {
  const { client } = await startScene(t);
  const exchanges = [...read('docs/protocol.md').matchAll(/^> (.*)\n< (.*)/gm)];
  assert.ok(exchanges.length > 4);
  for (const [, request, reply] of exchanges) {
    assert.deepEqual(await client.request(request), JSON.parse(reply));
  }
});

test("scenectl's sample script passes", async (t) => {
  const { daemon } = await startScene(t);
  const input = codeBlocks('docs/clients.md').find((code) => code.includes('"expect"'));
  const words = ['--server', daemon.address, 'run', '-'];
  const { stdout, stderr } = await run('scenectl', words, { input });
  assert.equal(stdout + stderr, 'ok: 6 commands, 4 with an expect\n');
});
