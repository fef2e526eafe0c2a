// The terminal renderer example, judged by the pictures that it prints.
import assert from 'node:assert/strict';
import { readFile } from 'node:fs/promises';
import { test } from 'node:test';

import { startScene } from './support/daemon.mjs';
import { Program, repository, run } from './support/programs.mjs';

const HOME = '\x1b[H';
const cube = (half) => [-half, -half, -half, half, half, half];

function lastPicture(output) {
  return output.split(HOME).at(-1).split('\n').slice(0, 22);
}

/** The middle of the cells that hold `letter`, as [column, row]. */
function middleOf(picture, letter) {
  const cells = picture.flatMap((text, row) =>
    [...text].flatMap((cell, column) => (cell === letter ? [[column + 0.5, row + 0.5]] : [])),
  );
  return [0, 1].map((i) => Math.round(cells.reduce((sum, at) => sum + at[i], 0) / cells.length));
}

test('draws what the camera sees, nearest in front', async (t) => {
  const { daemon, client } = await startScene(t);
  // At a distance of 11, one unit is one row and two columns.
  const camera = await client.add({ position: [0, 0, 11], props: { fov: Math.PI / 2 } });
  await client.call('setCamera', { node: camera });
  await client.add({ name: 'moon', position: [0, 0, 2], bounds: cube(1) });
  await client.add({ name: 'sun', bounds: cube(4) });
  await client.add({ name: '\x1b[2J', position: [10, 5, 0], bounds: cube(1) });
  await client.add({ name: 'hidden', position: [-10, 0, 0], bounds: cube(1), visible: false });
  await client.add({ name: 'behind', position: [0, 0, 20], bounds: cube(1) });

  const { code, stdout } = await run('terminal_renderer', [daemon.address, 1]);
  assert.equal(code, 0);
  const picture = lastPicture(stdout);
  assert.match(picture[11], /^ +s+m+s+ +$/);
  assert.deepEqual(middleOf(picture, 's'), [39, 11]);
  assert.deepEqual(middleOf(picture, '#'), [59, 6]);
  assert.match(picture.join(''), /^[ sm#]+$/);
});

test('shows the solar system in motion, and says when the server goes', async (t) => {
  const { daemon, client } = await startScene(t);
  const renderer = new Program('terminal_renderer', [daemon.address]);
  t.after(() => renderer.child.kill());
  await renderer.printed(/no active camera/);
  const example = `${repository}/examples/solar_system.jsonl`;
  assert.equal((await run('scenectl', ['--server', daemon.address, 'run', example])).code, 0);
  // At this size the moon fills as many cells as the earth, and hides it whenever it is in front.
  await client.call('set', { node: '/system/earthOrbit/earthSystem/moonOrbit', visible: false });

  const places = [];
  for (const seconds of [2, 4]) {
    await client.call('step', { ticks: 120 });
    const whole = new RegExp(`((?:.{78}\\n){22})${seconds}\\.0 s`);
    const [, picture] = await renderer.printed(whole);
    places.push(middleOf(picture.split('\n'), 'e'));
  }
  assert.ok(places[0][0] > 39 && places[1][0] < 39, `the earth was at ${places.join(' and ')}`);

  await daemon.stop();
  const { code, stderr } = await renderer.ended();
  assert.equal(code, 1);
  assert.match(stderr, /connection lost/);
});

test('is under 100 lines', async () => {
  const source = await readFile(`${repository}/examples/terminal_renderer.c`, 'utf8');
  assert.ok(source.split('\n').length <= 100);
});
