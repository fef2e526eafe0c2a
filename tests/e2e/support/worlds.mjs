// Scenes with bodies in them. It needs no daemon of its own, so the benchmarks use it too.
import { Gltf } from './gltf_file.mjs';

export const G = 9.81;
export const TICK = 1 / 60;
export const CUBE = { box: [1, 1, 1] };
export const BALL = { sphere: 0.5 };
export const PERSON = { capsule: { radius: 0.4, height: 1.8 } };

/** Short ways to say what tests of bodies say all the time. */
export function physicsOf(client) {
  const add = (body, position = [0, 0, 0], fields = {}) =>
    client.add({ position, ...fields, behaviors: { body, ...fields.behaviors } });
  const block = (box, position, fields, body) =>
    add({ kind: 'static', shape: { box }, ...body }, position, fields);
  return {
    client,
    add,
    block,
    /** Its top is at y = 0. */
    floor: (body) => block([200, 1, 200], [0, -0.5, 0], {}, body),
    /** Its top passes through the origin, and rises along x. */
    slope: (angle, body) =>
      block(
        [200, 1, 200],
        [0.5 * Math.sin(angle), -0.5 * Math.cos(angle), 0],
        { euler: [0, 0, angle] },
        body,
      ),
    /** Its node is at its feet. */
    person: (position, body, fields) =>
      add({ kind: 'character', shape: PERSON, offset: [0, 0.9, 0], ...body }, position, fields),
    step: (ticks = 1) => client.call('step', { ticks }),
    body: (node) => client.call('getBody', { node }),
    at: async (node) => (await client.get(node)).world.slice(12, 15),
    cast: async (from, to, fields) => (await client.call('raycast', { from, to, ...fields })).hit,
  };
}

/** Adds a mesh of four-cornered faces to a file, and gives its index. */
export function addQuads(file, quads) {
  const indices = quads.flatMap((_, i) => [0, 1, 2, 0, 2, 3].map((corner) => 4 * i + corner));
  return file.add('meshes', {
    primitives: [
      {
        attributes: { POSITION: file.accessor(quads.flat()) },
        indices: file.accessor(indices, { Type: Uint32Array }),
      },
    ],
  });
}

/** The faces of a strip from z = -2 to 2, whose side is a path of [x, y]. */
export const strip = (path) =>
  path.slice(1).map(([x, y], i) => [
    [...path[i], 2],
    [x, y, 2],
    [x, y, -2],
    [...path[i], -2],
  ]);

/** A file with one mesh: a strip along `path`. */
export function level(path) {
  const file = new Gltf();
  file.add('nodes', { name: 'ground', mesh: addQuads(file, strip(path)) });
  return file;
}

/** Adds short ways to make and read joints to what `physicsOf()` gives. */
export function withJoints(physics) {
  const { client, add, body } = physics;
  const joined = (settings, joint, position, fields = {}) =>
    add(settings, position, { ...fields, behaviors: { ...fields.behaviors, joint } });
  const pointOf = async (node, [x, y, z]) => {
    const { world } = await client.get(node);
    return [0, 1, 2].map((i) => world[i] * x + world[4 + i] * y + world[8 + i] * z + world[12 + i]);
  };
  return {
    ...physics,
    joined,
    pointOf,
    joint: async (node) => (await body(node)).joint,
    /** It is 1 m wide, and its hinge is the upright line through `position`. */
    door: (joint, [x, y, z] = [0, 0, 0], fields = {}) =>
      joined(
        { shape: { box: [1, 2, 0.05] }, mass: 20 },
        { kind: 'hinge', anchor: [-0.5, 0, 0], ...joint },
        [x + 0.5, y + 1.02, z],
        fields,
      ),
    /** Changes some of a joint's parameters, and leaves the rest. */
    tune: (node, changes) =>
      client.call('set', {
        node,
        patch: Object.entries(changes).map(([key, value]) => ({ path: ['behaviors', 'joint', key], value })),
      }),
  };
}
