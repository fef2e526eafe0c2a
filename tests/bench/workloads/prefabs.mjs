// A lamp of three nodes has 10,000 instances, and an editor who keeps a history edits the lamp.
import { addNodes, cpuSecondsOf, idOf, startDaemon } from '../harness/daemon.mjs';

const TICK = 1 / 60;
const [LAMP, BULB] = [idOf(0), idOf(2)];

const edits = (count) => async (lab) => {
  const { pid, client } = await startDaemon(lab, '--clock', 'manual');
  const bulb = { name: 'bulb', type: 'light', props: { color: '#ffffff', intensity: 2, range: 0 } };
  await client.add({ name: 'lamp', children: [{ name: 'pole', type: 'mesh' }, bulb] });
  await addNodes(client, count, (i) => ({ instanceOf: LAMP, position: [i % 100, 0, i / 100] }));
  // Every tenth has a color of its own, so its props must be merged.
  for (let i = 10; i <= count; i += 10) {
    client.write(`${JSON.stringify({ cmd: 'set', quiet: true, node: BULB + 3 * i, props: { color: `#${i}` } })}\n`);
  }
  await client.call('hello', { history: true });
  const [last, lastBulb] = [LAMP + 3 * count, BULB + 3 * count];
  let range = 0;

  /** The server's time for a command, and for the frame that follows it. */
  async function time(cmd, fields) {
    const before = cpuSecondsOf(pid);
    await client.call(cmd, fields);
    await client.call('step');
    return cpuSecondsOf(pid) - before;
  }

  async function expect(node, test) {
    if (!test(await client.get(node))) throw new Error(`node ${node} has not followed its source`);
  }

  async function run() {
    const prop = await time('set', { node: BULB, props: { range: ++range } });
    await expect(lastBulb, ({ props }) => props.range === range && props.color === `#${count}`);
    const propUndo = await time('undo');
    await expect(lastBulb, ({ props }) => props.range === 0);
    const move = await time('setTransform', { node: BULB, position: [0, range, 0] });
    await expect(lastBulb, ({ position }) => position[1] === range);
    const child = await time('add', { parent: LAMP, name: 'shade', type: 'mesh' });
    await expect(last, ({ children }) => children.length === 3);
    const childUndo = await time('undo');
    await expect(last, ({ children }) => children.length === 2);
    await client.call('set', { node: LAMP }); // This ends the redo, outside the figures.
    return { prop, propUndo, move, child, childUndo };
  }
  return { pid, run };
};

export default {
  ticks: 1,
  rounds: 9,
  warmUps: 1,
  agree: [],
  sides: { scened: edits(10_000), '100,000': edits(100_000) },
  figures: [
    { what: '10,000 instances: a prop', key: 'prop', peer: '100,000', atMost: TICK },
    { what: 'Its undo', key: 'propUndo', peer: '100,000', atMost: TICK },
    { what: 'A move', key: 'move', peer: '100,000', atMost: TICK },
    { what: 'A new child', key: 'child', peer: '100,000', atMost: TICK },
    { what: 'The undo of that', key: 'childUndo', peer: '100,000' },
  ],
};
