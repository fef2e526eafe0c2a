import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import path from 'node:path';
import test from 'node:test';

import { repository, run } from './support/programs.mjs';

const read = (file) => readFileSync(path.join(repository, file), 'utf8');

test('the generated files are up to date', async () => {
  const script = path.join(repository, 'scripts/generate.mjs');
  const { code, stderr } = await run(process.execPath, [script, '--check']);
  assert.equal(code, 0, stderr);
});

test('the manual has every flag, with its default', async () => {
  const { stdout } = await run('scened', ['--help']);
  const flags = [...stdout.matchAll(/^ {2}(--\S+ \S+) .*\((.*)\)$/gm)];
  assert.ok(flags.length > 10, stdout);
  const manual = read('docs/server.md') + read('docs/limits.md');
  for (const [, flag, fallback] of flags) {
    const start = `| \`${flag}\` | \`${fallback}\` |`;
    assert.ok(manual.includes(start), `no row starts with ${start}`);
  }
});
