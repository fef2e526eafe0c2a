// 20 rigs of 60 joints, each of which walks its own way while it plays a clip.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Gltf } from '../../e2e/support/gltf_file.mjs';
import { turn } from '../../e2e/support/math.mjs';
import { sizes } from '../harness/sizes.mjs';
import { randomNumbers } from '../scenes/random.mjs';

const [RIGS, KEYS, WALKING_SPEED] = [20, 24, 1.4];

/** A person of 1.8 m, with a clip of one second in which every joint swings. */
function walker() {
  const [file, tracks, random] = [new Gltf(), [], randomNumbers()];
  const times = Array.from({ length: KEYS + 1 }, (_, key) => key / KEYS);
  const wave = (time, phase) => Math.sin(2 * Math.PI * (time + phase));

  /** Adds a joint for each swing, in radians, and gives the last. */
  function addChain(parent, start, bone, swings, phase) {
    return swings.reduce((above, swing, i) => {
      const node = file.add('nodes', { translation: i ? bone : start });
      if (above !== null) (file.json.nodes[above].children ??= []).push(node);
      const axis = [1, random() - 0.5, random() - 0.5];
      const values = times.map((time) => turn(axis, swing * wave(time, phase - 0.1 * i)));
      tracks.push({ node, path: 'rotation', times, values });
      return node;
    }, parent);
  }

  const hips = addChain(null, [0, 1, 0], null, [0.08], 0);
  const bob = times.map((time) => [0.02 * wave(time, 0), 1 + 0.03 * wave(2 * time, 0), 0]);
  tracks.push({ node: hips, path: 'translation', times, values: bob });
  const chest = addChain(hips, [0, 0.12, 0], [0, 0.12, 0], [0.04, 0.04, 0.04, 0.04], 0.5);
  addChain(chest, [0, 0.08, 0], [0, 0.08, 0], [0.05, 0.05, 0.02], 0.2);
  for (const [side, phase] of [[-1, 0], [1, 0.5]]) {
    addChain(hips, [0.1 * side, 0, 0], [0, -0.2, 0], [0.5, 0.05, 0.6, 0.05, 0.3, 0.2], phase);
    const swings = [0.08, 0.45, 0.05, 0.3, 0.15];
    const hand = addChain(chest, [0.2 * side, 0, 0], [0, -0.15, 0], swings, phase + 0.5);
    for (let finger = -2; finger <= 2; finger++) {
      addChain(hand, [0, -0.08, 0.02 * finger], [0, -0.03, 0], [0.1, 0.1, 0.1], phase);
    }
  }
  file.clip('walk', tracks);
  return file.glb();
}

async function addWalkers(client, lab) {
  writeFileSync(join(lab.folder, 'walker.glb'), walker());
  for (let i = 0; i < RIGS; i++) {
    const heading = (2 * Math.PI * i) / RIGS;
    const velocity = [Math.sin(heading), 0, Math.cos(heading)].map((part) => WALKING_SPEED * part);
    const parent = await client.add({ behaviors: { move: { velocity } } });
    const { node } = await client.call('load', { file: 'walker.glb', parent });
    await client.call('setTransform', { node, rotation: turn([0, 1, 0], heading) });
    await client.call('set', { node, behaviors: { animation: { speed: 0.9 + i / 100 } } });
  }
}

export default sizes(addWalkers, 120, { 60: 2.6 });
