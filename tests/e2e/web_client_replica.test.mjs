// The TypeScript replica on its own. web_client_twin.test.mjs compares it with the C one.
import assert from 'node:assert/strict';
import { test } from 'node:test';

import { Matrix4, WebGPUCoordinateSystem } from 'three';

import { IDENTITY, assertClose, compose, originOf, turn, twelveOf } from './support/math.mjs';
import { recordRandomEdits } from './support/recording.mjs';
import { times } from './support/scenes.mjs';
import {
  Replica,
  STREAMS,
  failure,
  lensOf,
  projectionMatrix,
  viewMatrix,
} from './support/web_client.mjs';

const ids = (nodes) => nodes.map((node) => node.id);
const pose = (id, parts = {}) => [id, ...twelveOf(compose(parts))];
const at = (id, x) => [id, 1, 0, 0, 0, 1, 0, 0, 0, 1, x, 0, 0];

/** Applies a frame that follows the replica's last, `seconds` later. */
function send(replica, content, seconds = 0) {
  const heading = { seq: replica.seq + 1, tick: 0, time: replica.time + seconds, paused: false };
  return replica.apply({ event: 'frame', ...heading, ...content });
}

/** A replica with a root and `nodes`, which are numbered from 2 and go under the root by default. */
function replicaOf(nodes, { space = 'world', ...options } = {}) {
  const replica = new Replica(options);
  const added = [{ parent: null }, ...nodes].map((n, i) => ({
    node: i + 1,
    parent: 1,
    order: i,
    ...n,
  }));
  send(replica, { reset: true, added, [space]: added.map(({ node }) => at(node, 0)) });
  return replica;
}

test('nodes keep their identity, and tell their place in the tree', () => {
  const replica = replicaOf([{ name: 'tank' }, { name: 'gun', parent: 2 }, { name: 'a/b' }]);
  const [tank, gun, odd] = [2, 3, 4].map((id) => replica.get(id));
  assert.deepEqual([replica.root.path, gun.path, odd.path], ['/', '/tank/gun', null]);
  const { world } = gun;
  const { children } = replica.root;

  send(replica, { changed: [{ node: 3, parent: 1, order: -1 }], world: [at(3, 7)] });
  assert.deepEqual(ids(children), [2, 4]);
  assert.deepEqual(replica.root.children, [gun, tank, odd]);
  assert.deepEqual([gun.path, gun.depth, gun.local, world[12]], ['/gun', 1, null, 7]);

  assert.deepEqual(send(replica, { removed: [3] }).removed, [gun]);
  assert.deepEqual(
    [gun.name, gun.parent, gun.path, replica.get(3)],
    ['gun', null, null, undefined],
  );
});

test('listeners hear of frames, of motion and of a failure, until they stop', () => {
  const replica = replicaOf([{}], { delay: 0.1 });
  const heard = [];
  const stop = replica.on('change', ({ reset, moved }) => heard.push([reset, ids(moved)]));
  send(replica, { world: [at(2, 1)] }, 0.1);
  replica.advance(1);
  replica.advance(1);
  assert.throws(() => replica.apply('{'), failure('bad_message'));
  stop();
  replica.clear();
  assert.deepEqual(heard, [
    [false, []],
    [false, [2]],
    [true, []],
  ]);
});

test('a change that one listener sets off reaches the next in order', () => {
  const replica = replicaOf([]);
  const heard = [];
  replica.on('change', ({ reset }) => reset || replica.clear());
  replica.on('change', ({ reset }) => heard.push(reset));
  send(replica, {});
  assert.deepEqual(heard, [false, true]);
});

test('keys such as __proto__ stay data', () => {
  const replica = replicaOf([{}]);
  const entry = '{"node":2,"__proto__":{"a":1},"props":{"__proto__":{"b":2}}}';
  replica.apply(`{"event":"frame","seq":2,"tick":0,"time":0,"changed":[${entry}]}`);
  const { fields, props } = replica.get(2);
  assert.deepEqual([fields.a, props.b], [undefined, undefined]);
  assert.equal(JSON.stringify([fields, props]), '[{"__proto__":{"a":1}},{"__proto__":{"b":2}}]');
});

test('a turn takes the short way round and keeps its scale', () => {
  const facing = (degrees) => ({
    rotation: turn('y', (degrees * Math.PI) / 180),
    scale: [-2, 3, 4],
  });
  const replica = replicaOf([{}]);
  send(replica, { world: [pose(2, facing(170))] });
  replica.delay = 1;
  replica.advance(1);
  send(replica, { world: [pose(2, { ...facing(-170), position: [8, 0, 0] })] }, 1);
  for (const quarter of [1, 2, 3, 4]) {
    assert.ok(replica.isMoving);
    replica.advance(0.25);
    const wanted = compose({ ...facing(170 + 5 * quarter), position: [2 * quarter, 0, 0] });
    assertClose(replica.get(2).world, wanted, 1e-9);
  }
  assert.ok(!replica.isMoving);
});

test('axes that are sheared into a line are mixed without a turn', () => {
  const replica = replicaOf([{}]);
  send(replica, { world: [[2, 2, 0, 0, 2, 1e-15, 0, 2, 0, 1e-15, 0, 0, 0]] });
  replica.delay = 1;
  replica.advance(1);
  send(replica, { world: [[2, 0, 2, 0, 0, 2, 1e-15, 1e-15, 2, 0, 0, 0, 0]] }, 1);
  replica.advance(0.5);
  assertClose(twelveOf(replica.get(2).world), [1, 1, 0, 1, 1, 0, 1, 1, 0, 0, 0, 0], 1e-9);
});

test('a teleported node waits, and then jumps', () => {
  const replica = replicaOf([{}, {}], { delay: 1 });
  replica.advance(1);
  send(replica, { world: [at(2, 8), at(3, 8)], teleported: [3] }, 1);
  const places = times(4, () => {
    replica.advance(0.25);
    return [2, 3].map((id) => replica.get(id).world[12]);
  });
  assert.deepEqual(places, [
    [2, 0],
    [4, 0],
    [6, 0],
    [8, 8],
  ]);
});

test('taking the delay away in mid-move ends at the latest pose', () => {
  const replica = replicaOf([{}, {}], { delay: 1 });
  send(replica, { world: [at(2, 8), at(3, 8)] }, 1);
  replica.delay = 0;
  send(replica, { world: [at(2, 9)] }, 0.1);
  assert.equal(replica.get(2).world[12], 9);
  replica.advance(0);
  assert.deepEqual([replica.get(2).world[12], replica.get(3).world[12]], [9, 8]);
  assert.ok(!replica.isMoving);
});

test('a new node is there at once, and is shown when its moment comes', () => {
  const replica = replicaOf([], { delay: 1 });
  replica.advance(1);
  const [node] = send(replica, { added: [{ node: 2, parent: 1 }], world: [at(2, 8)] }, 1).added;
  const heard = [];
  replica.on('change', ({ changed }) => heard.push(ids(changed)));
  replica.advance(0.5);
  assert.deepEqual([replica.get(2), node.isVisible, node.isShown], [node, true, false]);
  assert.deepEqual([ids(replica.drawOrder()), replica.isMoving], [[1], true]);
  replica.advance(0.5);
  assert.deepEqual([ids(replica.drawOrder()), replica.isMoving, heard], [[1, 2], false, [[2]]]);
});

test('up to 10,000 nodes that have gone are drawn until their moment, apart from the tree', () => {
  const replica = replicaOf(
    times(10_001, () => ({})),
    { delay: 1 },
  );
  replica.advance(1);
  const { removed } = send(replica, { removed: times(10_001, (i) => i + 2) }, 1);
  const { changed, moved } = replica.advance(0.5);
  assert.deepEqual([replica.size, ids(replica.drawOrder()), changed, moved], [1, [1], [], []]);
  assert.deepEqual(ids(replica.departing()), ids(removed.slice(0, -1)));
  replica.advance(0.5);
  assert.ok(!replica.isMoving && removed.every((node) => !node.isShown));
});

test('all the parts of a reset make the first picture', () => {
  const replica = replicaOf([], { delay: 1 });
  send(replica, { reset: true, more: true, added: [{ node: 1 }], world: [at(1, 0)] }, 5);
  send(replica, { added: [{ node: 2, parent: 1 }], world: [at(1, 3), at(2, 8)] }, 0.5);
  assert.deepEqual([replica.shownTime, replica.root.world[12]], [5.5, 3]);
  assert.deepEqual([ids(replica.drawOrder()), replica.isMoving], [[1, 2], false]);
});

test('a node that blinks while nothing is drawn ends as the last frame left it', () => {
  const replica = replicaOf([{}], { delay: 1 });
  times(101, (i) => send(replica, { changed: [{ node: 2, visible: i % 2 === 1 }] }, 0.01));
  replica.advance(5);
  assert.deepEqual([replica.get(2).isShown, replica.isMoving], [false, false]);
});

test('local leads from the new parent to where the node is shown, whichever part moves it', () => {
  const replica = replicaOf([{}, {}], { space: 'local', delay: 1 });
  const { local, world } = replica.get(3);
  replica.advance(1);
  send(replica, { more: true, changed: [{ node: 3, parent: 2 }], local: [at(3, -4)] }, 0.5);
  send(replica, { local: [at(2, 8)] }, 0.5);
  const places = times(2, () => {
    replica.advance(0.5);
    return [replica.get(2).world[12] + local[12], world[12]];
  });
  assertClose([places[0][0], ...places[1]], [places[0][1], 4, 4], 1e-12);
  assert.deepEqual([local[12], replica.isMoving], [-4, false]);
});

test('what a predicted node picks up is in its hand at once, and goes from there at once', () => {
  const replica = replicaOf([{}, {}], { space: 'local', delay: 1 });
  replica.displace(2, { position: [10, 0, 0] });
  send(replica, { changed: [{ node: 3, parent: 2 }], local: [at(3, 1)] }, 1);
  assert.deepEqual([replica.get(3).world[12], replica.isMoving], [11, false]);
  send(replica, { removed: [3] }, 1);
  assert.deepEqual(replica.departing(), []);
});

test('a chain of 20,000 can be turned round while it is shown late', () => {
  const length = 20_000;
  const chain = times(length, (i) => ({ parent: i + 1 }));
  const replica = replicaOf(chain, { space: 'local', delay: 1 });
  const changed = times(length, (i) => ({ node: i + 2, parent: i + 1 < length ? i + 3 : 1 }));
  send(replica, { changed, local: times(length, (i) => at(i + 2, 1)) }, 1);
  replica.advance(2);
  assert.deepEqual([replica.get(2).world[12], replica.isMoving], [length, false]);
});

test('a frame at odds with the copy names the cause, and empties the replica until a reset', () => {
  const faults = [
    [{ seq: 1 }, /seq 1 follows 1/],
    [{ time: -1 }, /negative/],
    [{ more: 1 }, /more is not a boolean/],
    [{ added: {} }, /added is not a list/],
    [{ added: [null] }, /not an object/],
    [{ added: [{ node: 2, parent: 1 }] }, /node 2 is added twice/],
    [{ added: [{ node: 9, parent: 8 }] }, /node 8 is unknown/],
    [{ added: [{ node: 9, parent: 1 }] }, /node 9 is added without a transform/],
    [{ added: [{ node: 9 }] }, /node 9 has no parent/],
    [{ changed: [{ node: 2, parent: 3 }] }, /its own ancestor/],
    [{ changed: [{ node: 2, parent: 2 }] }, /its own ancestor/],
    [{ changed: [{ node: 2, order: 0.5 }] }, /order/],
    [{ changed: [{ node: 2, layer: 256 }] }, /"layer" of node 2/],
    [{ removed: [2] }, /node 2 goes, but its child 3 stays/],
    [{ removed: [3, 2, 1] }, /no root/],
    [{ world: [at(2, Infinity)] }, /finite/],
    [{ local: [at(2, 0)] }, /space changes/],
    [{ camera: 9 }, /node 9 is unknown/],
  ];
  for (const [content, pattern] of faults) {
    const replica = replicaOf([{}, { parent: 2 }]);
    assert.throws(() => send(replica, content), failure('bad_message', pattern));
    assert.deepEqual([replica.size, replica.root, replica.drawOrder()], [0, null, []]);
    assert.throws(() => send(replica, {}), failure('conflict'));
    send(replica, { reset: true, added: [{ node: 1 }], world: [at(1, 0)] });
    assert.equal(replica.size, 1);
  }
});

test('replies and other events do no harm, and limits are named', () => {
  const replica = replicaOf([{}], { maxNodes: 2 });
  for (const message of ['{"ok":true}', '{"event":"signal"}']) {
    assert.throws(() => replica.apply(message), failure('invalid_argument'));
  }
  assert.throws(() => replica.advance(NaN), failure('invalid_argument', /seconds/));
  assert.throws(() => (replica.delay = 11), failure('invalid_argument', /delay .* 0 to 10/));
  assert.equal(replica.size, 2);
  const added = [{ node: 3, parent: 1 }];
  assert.throws(() => send(replica, { added }), failure('limit', /maxNodes/));
});

test('a real frame that is cut at any byte is refused', async (t) => {
  const recordings = await recordRandomEdits(t, 1, STREAMS, { size: 8, actionCount: 0 });
  for (const [frame] of recordings) {
    const replica = new Replica();
    // A line is whole without its line feed.
    for (let size = 0; size < frame.length - (frame[0] === 0xff ? 0 : 1); size++) {
      assert.throws(() => replica.apply(frame.subarray(0, size)), failure('bad_message'));
    }
    replica.apply(Uint8Array.from(frame).buffer);
    assert.equal(replica.size, 9);
  }
});

test('in 100,000 nodes, a frame touches only what it names', () => {
  for (const space of ['world', 'local']) {
    const replica = replicaOf(
      times(100_000, () => ({})),
      { space, delay: 0.1 },
    );
    const order = replica.drawOrder();
    for (let id = 2; id < 20_000; id++) {
      send(replica, { [space]: [at(id, 1)] }, 1);
      assert.deepEqual(ids(replica.advance(1).moved), [id]);
    }
    assert.equal(replica.drawOrder(), order);
    for (let id = 2; id < 20_000; id += 2) {
      const changes = send(replica, { changed: [{ node: id, order: -id }], removed: [id + 1] });
      assert.deepEqual([changes.changed.length, changes.removed.length, changes.moved], [1, 1, []]);
    }
    assert.deepEqual(ids(replica.drawOrder().slice(0, 3)), [1, 19_998, 19_996]);
  }
});

test('a chain of 100,000 named from its far end is settled once, without recursion', () => {
  const length = 100_000;
  const replica = replicaOf(
    times(length, (i) => ({ name: 'n', parent: i + 1 })),
    { space: 'local' },
  );
  const local = times(length, (i) => at(length + 1 - i, 1));
  const { moved, changed } = send(replica, { local, changed: [{ node: 2, visible: false }] });
  const tip = replica.get(length + 1);
  assert.deepEqual(
    [moved.length, changed.length, [...replica.walk()].length - 1],
    [length, length, length],
  );
  assert.deepEqual(
    [tip.world[12], tip.local[12], tip.depth, tip.isVisible],
    [length, 1, length, false],
  );
  assert.equal(tip.path.length, 2 * length);
});

test('a glTF camera without a far plane is infinite', () => {
  const camera = replicaOf([{ props: { gltfNode: 0, fov: 1, near: 2 } }]).get(2);
  assert.equal(lensOf(camera).far, Infinity);
  const depths = { minusOneToOne: [-1, -4], zeroToOne: [-1, -2], reversed: [0, 2] };
  for (const [range, expected] of Object.entries(depths)) {
    const matrix = projectionMatrix(camera, 2, range);
    assertClose([matrix[10], matrix[14]], expected, 1e-12);
  }
});

test('cameras give the matrices of three.js', () => {
  const lenses = [
    { fov: 1, near: 2, far: 50 },
    { projection: 'orthographic', height: 6, near: -1 },
  ];
  const replica = replicaOf(lenses.map((props) => ({ props })));
  const top = 2 * Math.tan(0.5);
  const ranges = {
    minusOneToOne: [],
    zeroToOne: [WebGPUCoordinateSystem],
    reversed: [WebGPUCoordinateSystem, true],
  };
  for (const [range, how] of Object.entries(ranges)) {
    const perspective = new Matrix4().makePerspective(-2 * top, 2 * top, top, -top, 2, 50, ...how);
    const orthographic = new Matrix4().makeOrthographic(-6, 6, 3, -3, -1, 2000, ...how);
    assertClose(projectionMatrix(replica.get(2), 2, range), perspective.toArray(), 1e-12);
    assertClose(projectionMatrix(replica.get(3), 2, range), orthographic.toArray(), 1e-12);
  }

  const place = { position: [1, 2, 3], rotation: turn([1, 2, 3], 1), scale: [1, 2, -3] };
  send(replica, { world: [pose(2, place), pose(3, { scale: [1, 0, 1] })], camera: 2 });
  const view = new Matrix4().fromArray(viewMatrix(replica.camera));
  assertClose(view.multiply(new Matrix4().fromArray(replica.camera.world)).toArray(), IDENTITY);
  assert.deepEqual(originOf(replica.camera.world), [1, 2, 3]);
  assert.throws(() => viewMatrix(replica.get(3)), failure('singular'));

  for (const props of [{ fov: 50 }, { near: '1' }, { near: 0 }, { projection: 'fish' }]) {
    send(replica, { changed: [{ node: 2, props }] });
    const [key] = Object.keys(props);
    assert.throws(() => lensOf(replica.camera), failure('invalid_argument', new RegExp(key)));
  }
});
