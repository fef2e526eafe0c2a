// Each kind of bad request gets its code and its cause, and changes nothing.
import assert from 'node:assert/strict';
import { test } from 'node:test';

import { startScene } from './support/daemon.mjs';
import { IDENTITY } from './support/math.mjs';
import { Random, rounds, seeds } from './support/random.mjs';
import { addNamed, assertHarmless, snapshot } from './support/scenes.mjs';
import { assertInSync } from './support/view.mjs';

const [PARENT, NODE, STALE] = [2, 3, 4];

async function startFixture(t) {
  const { daemon, client } = await startScene(t);
  const ids = await addNamed(client, { parent: {}, node: { parent: 'parent' }, stale: {} });
  assert.deepEqual(Object.values(ids), [PARENT, NODE, STALE]);
  await client.call('remove', { node: STALE });
  return { daemon, client };
}

/** Declares a test in which each `[request, pattern]` is refused with `code`. */
function refusals(title, code, cases) {
  test(title, async (t) => {
    const { daemon, client } = await startFixture(t);
    await assertHarmless(daemon, async () => {
      for (const [request, pattern] of cases) await client.refused(request, code, pattern);
    });
  });
}

/** A good request for each command that has required fields. */
const GOOD = {
  remove: { node: NODE },
  detach: { node: NODE },
  reparent: { node: NODE, parent: 1 },
  duplicate: { node: NODE },
  setTransform: { node: NODE },
  setPoses: { nodes: [] },
  translate: { node: NODE, by: [1, 0, 0] },
  rotate: { node: NODE, axis: 'x', angle: 1 },
  lookAt: { node: NODE, target: [1, 0, 0] },
  set: { node: NODE },
  get: { node: NODE },
  setCamera: { node: NODE },
  input: { event: { type: 'jump' } },
  batch: { commands: [] },
};

/** One case for each bad value of a field, whose name the message must give. */
const badValues = (cmd, fields) =>
  Object.entries(fields).flatMap(([key, values]) =>
    values.map((value) => [{ cmd, ...GOOD[cmd], [key]: value }, new RegExp(key)]),
  );

const withName = (bytes) =>
  Buffer.concat([Buffer.from('{"cmd":"add","name":"'), Buffer.from(bytes), Buffer.from('"}')]);

refusals(
  'broken JSON',
  'parse_error',
  [
    'add',
    '{',
    '{"cmd":"add"',
    '{"cmd":"add",}',
    "{'cmd':'add'}",
    '{cmd:"add"}',
    '{"cmd":"add"} x',
    '{"cmd":"add"}{"cmd":"add"}',
    '{"cmd":"add"}\0',
    '{"cmd":"add"} // comment',
    '{"cmd":"add","name":"\\q"}',
    '{"cmd":"add","name":"\\u12"}',
    '{"cmd":"add","name":"\\uZZZZ"}',
    '{"cmd":"add","name":"\\ud800"}',
    '{"cmd":"add","name":"a\0b"}',
    '{"cmd":"add","name":"a\tb"}',
    '{"cmd":"add","visible":True}',
    ...['NaN', 'Infinity', '-', '+1', '01', '1.', '.5', '-.5', '1e', '0x10'].map(
      (number) => `{"cmd":"add","scale":${number}}`,
    ),
  ].map((text) => [text]),
);

refusals(
  'JSON that is not an object',
  'parse_error',
  ['[{"cmd":"add"}]', '"add"', '7', 'null', 'true'].map((text) => [text, /object/]),
);

refusals(
  'text that is not UTF-8',
  'parse_error',
  [
    [0xe9],
    [0x80],
    [0xff],
    [0xc0, 0xaf],
    [0xe2, 0x82],
    [0xed, 0xa0, 0x80],
    [0xf4, 0x90, 0x80, 0x80],
  ].map((bytes) => [withName(bytes), /UTF-8/]),
);

refusals('a NUL in a string', 'invalid_argument', [
  [{ cmd: 'add', name: 'a\0b' }, /NUL|u0000/],
  [{ cmd: 'add\0x' }, /NUL|u0000/],
  [{ cmd: 'add', 'name\0x': 'a' }, /NUL|u0000/],
  [{ cmd: 'remove', node: '/parent\0/other' }, /NUL|u0000/],
  [{ cmd: 'add', props: { deep: ['\0'] } }, /NUL|u0000/],
]);

refusals('unknown commands', 'unknown_command', [
  [{ cmd: 'fly' }, /"fly"/],
  [{ cmd: 'ADD' }, /"ADD".*"add"/],
  [{ cmd: 'setTransfrom' }, /"setTransform"/],
  [{ cmd: '' }],
  [{ cmd: `a${'é'.repeat(5000)}` }],
]);

refusals('unknown and read-only fields', 'invalid_argument', [
  [{ cmd: 'add', Name: 'a' }, /"Name".*"name"/],
  [{ cmd: 'add', [`a${'😀'.repeat(500)}`]: 1 }, /unknown field/],
  [{ cmd: 'add', children: [{}, { children: [{ postion: [0, 0] }] }] }, /"postion"/],
  [{ cmd: 'add', children: [{ parent: 1 }] }, /"parent"/],
  [{ cmd: 'add', behaviors: { spin: { sped: 1 } } }, /sped/],
  [{ cmd: 'setTransform', node: NODE, name: 'a' }, /"name"/],
  [{ cmd: 'tree', fields: ['nmae'] }, /nmae/],
  ...['isVisible', 'effectiveLayer', 'isProcessed', 'worldBounds', 'world', 'path'].map((key) => [
    { cmd: 'set', node: NODE, [key]: null },
    new RegExp(key),
  ]),
]);

refusals('repeated fields', 'invalid_argument', [
  ['{"cmd":"add","name":"a","name":"b"}', /"name"/],
  ['{"cmd":"add","name":"a","n\\u0061me":"a"}', /"name"/],
  ['{"cmd":"status","cmd":"add"}', /"cmd"/],
  ['{"cmd":"add","children":[{"layer":1,"layer":2}]}', /"layer"/],
  ['{"cmd":"add","props":{"key":1,"key":2}}', /"key"/],
  ['{"cmd":"add","behaviors":{"spin":{},"spin":{}}}', /"spin"/],
  ['{"cmd":"add","behaviors":{"spin":{"speed":1,"speed":2}}}', /"speed"/],
  ['{"cmd":"batch","commands":[{"cmd":"add","type":"a","type":"b"}]}', /"type"/],
]);

refusals('missing fields', 'invalid_argument', [
  [{}, /"cmd"/],
  [{ cmd: 'input', event: {} }, /type/],
  ...Object.entries(GOOD).flatMap(([cmd, fields]) =>
    Object.keys(fields).map((key) => [{ cmd, ...fields, [key]: undefined }, new RegExp(key)]),
  ),
]);

const BAD_VECTORS = [null, 1, 'x', [], [1], [1, 2, 3, 4], [1, '2', 3], [1, null, 3], { x: 1 }];
const BAD_COUNTS = [-1, 0.5, '1', true];
const BAD_NODES = [true, 2.5, -1, [NODE], {}, '', 'parent', '3'];
const BAD_NODE_FIELDS = {
  name: [7, null, ['a']],
  type: [7, null],
  visible: [0, 'false', null],
  layer: [-1, 256, 0.5, '1', true],
  processMode: ['Always', 1, null],
  groups: ['a', [1], [null], {}],
  props: [[], 'a', 7],
  behaviors: [['spin'], 'spin'],
  bounds: [[0, 0, 0], [0, 0, 0, 1, 1, '1'], [2, 0, 0, 1, 1, 1], 1],
};
const BAD_TRANSFORMS = {
  position: BAD_VECTORS,
  rotation: [[0, 0, 0, 0], [0, 0, 1], [0, 0, 0, '1'], 1],
  euler: [...BAD_VECTORS, [1, 2]],
  scale: ['2', [1], [1, 2, 3, 4], null],
  matrix: [
    IDENTITY.slice(1),
    [...IDENTITY, 0],
    [...IDENTITY.slice(0, 11), 1, 0, 0, 0, 1],
    Array(16).fill(0),
  ],
};

refusals('values of the wrong type or out of range', 'invalid_argument', [
  ...badValues('status', { cmd: [7, null], quiet: [1, 'true'] }),
  ...badValues('hello', { name: [7], token: [7] }),
  ...badValues('add', { ...BAD_NODE_FIELDS, ...BAD_TRANSFORMS }),
  ...badValues('add', { parent: BAD_NODES, index: BAD_COUNTS, children: [{}, [1], [[]], [null]] }),
  ...badValues('set', { ...BAD_NODE_FIELDS, node: [null, ...BAD_NODES] }),
  ...badValues('setTransform', { ...BAD_TRANSFORMS, space: ['parent', 1], teleport: [1] }),
  ...badValues('reparent', { parent: BAD_NODES, index: BAD_COUNTS, keep: ['World', true] }),
  ...badValues('translate', { by: BAD_VECTORS, space: ['global'] }),
  ...badValues('rotate', { axis: ['w', [0, 0, 0], 1], angle: ['1', null], space: ['own'] }),
  ...badValues('lookAt', { target: BAD_VECTORS, up: [[0, 0, 0], 'y'] }),
  ...badValues('tree', { depth: BAD_COUNTS, limit: BAD_COUNTS, fields: ['name', [1]] }),
  ...badValues('find', { name: [1], type: [1], group: [['a']], first: [1], detached: [1] }),
  ...badValues('pause', { paused: [1, 'false'] }),
  ...badValues('step', { ticks: [...BAD_COUNTS, 1e18] }),
  ...badValues('input', { event: ['jump', [], { type: 7 }] }),
  ...badValues('batch', { commands: [{}, 'add'] }),
]);

refusals('bad parameters of a behavior', 'invalid_argument', [
  [{ cmd: 'add', behaviors: { spin: true } }, /spin/],
  [{ cmd: 'add', behaviors: { spin: { speed: 'fast' } } }, /speed/],
  [{ cmd: 'add', behaviors: { spin: { axis: [0, 0, 0] } } }, /axis/],
  [{ cmd: 'add', behaviors: { spin: { phase: 'later' } } }, /phase/],
  [
    { cmd: 'set', node: NODE, name: 'x', behaviors: { spin: {}, move: { velocity: 1 } } },
    /velocity/,
  ],
]);

refusals('fields that cannot go together', 'invalid_argument', [
  ...Object.entries({ position: [0, 0], rotation: [0, 0, 0, 1], euler: [0, 0, 0], scale: 1 }).map(
    ([key, value]) => [
      { cmd: 'setTransform', node: NODE, matrix: IDENTITY, [key]: value },
      /matrix/,
    ],
  ),
  [{ cmd: 'setTransform', node: NODE, position: [1, 1], scale: 2, space: 'world' }, /scale/],
  [{ cmd: 'tree', node: NODE, after: PARENT }, /after/],
]);

refusals('numbers that are not finite as they would be stored', 'invalid_argument', [
  ['{"cmd":"add","position":[1e999,0,0]}', /position/],
  ['{"cmd":"add","rotation":[1e999,0,0,1]}', /rotation/],
  ['{"cmd":"add","euler":[0,-1e999,0]}', /euler/],
  ['{"cmd":"add","props":{"deep":[1e999]}}', /props/],
  ['{"cmd":"add","layer":1e999}', /layer/],
  ['{"cmd":"add","index":1e999}', /index/],
  ['{"cmd":"add","behaviors":{"spin":{"speed":1e999}}}', /speed|behaviors/],
  ['{"cmd":"rotate","node":3,"axis":"x","angle":1e999}', /angle/],
  ['{"cmd":"translate","node":3,"by":[0,1e999]}', /by/],
  ['{"cmd":"lookAt","node":3,"target":[0,1e999,0]}', /target/],
  ['{"cmd":"input","event":{"type":"look","yaw":1e999}}', /event/],
  ['{"cmd":"get","node":1e999}', /node/],
  ['{"cmd":"status","id":1e999}', /id/],
  [{ cmd: 'setTransform', node: NODE, position: [1, 1, 1], scale: 1e39 }, /scale/],
  [{ cmd: 'setTransform', node: NODE, matrix: [1e39, ...IDENTITY.slice(1)] }, /matrix/],
]);

const NODE_FIELDS = [
  ...Object.keys(GOOD)
    .filter((cmd) => GOOD[cmd].node)
    .map((cmd) => [cmd, 'node']),
  ...['add', 'reparent', 'duplicate'].map((cmd) => [cmd, 'parent']),
  ['tree', 'node'],
  ['tree', 'after'],
  ['find', 'under'],
  ['input', 'node'],
  ['subscribe', 'under'],
];

refusals('stale ids, unknown paths and unknown behaviors', 'not_found', [
  ...[STALE, 1e15 - 1, 2 ** 32 + NODE, '/stale', '/parent/node/more'].flatMap((node) =>
    NODE_FIELDS.map(([cmd, key]) => [{ cmd, ...GOOD[cmd], [key]: node }, new RegExp(node)]),
  ),
  [{ cmd: 'add', children: [{}, { behaviors: { wobble: {} } }] }, /wobble/],
  [{ cmd: 'set', node: NODE, name: 'x', behaviors: { spin: {}, wobble: {} } }, /wobble/],
]);

refusals('cycles', 'cycle', [
  [{ cmd: 'reparent', node: NODE, parent: NODE }, /3/],
  [{ cmd: 'reparent', node: PARENT, parent: NODE, keep: 'world' }, /2/],
]);

refusals(
  'the root cannot be removed, detached, copied or moved',
  'invalid_argument',
  ['remove', 'detach', 'duplicate', 'reparent'].map((cmd) => [
    { cmd, ...GOOD[cmd], node: '/' },
    /root/,
  ]),
);

test('every command refuses a field that it does not know', async (t) => {
  const { daemon, client } = await startFixture(t);
  await assertHarmless(daemon, async () => {
    for (const { name: cmd } of (await client.call('help')).commands) {
      await client.refused({ cmd, ...GOOD[cmd], surprise: 1 }, 'invalid_argument', /"surprise"/);
    }
  });
});

test('a move past the largest double is refused', async (t) => {
  const { daemon, client } = await startScene(t);
  const node = await client.add({ position: [1e308, 0, 0] });
  await assertHarmless(daemon, () =>
    client.refused({ cmd: 'translate', node, by: [1e308, 0, 0] }, 'invalid_argument'),
  );
});

for (const seed of seeds(1)) {
  test(`each damaged request gets one reply, and a refusal changes nothing, seed ${seed}`, async (t) => {
    const { daemon, client } = await startFixture(t);
    const subscriber = await daemon.subscribe();
    const random = new Random(seed);
    const samples = [
      { cmd: 'set', node: NODE, name: 'é', props: { a: [1e3, null] }, behaviors: { spin: {} } },
      { cmd: 'setTransform', node: '/parent', position: [1.5, 2, 3], rotation: [0, 1, 0, 1] },
      {
        cmd: 'batch',
        commands: [
          { cmd: 'add', as: 'a' },
          { cmd: 'remove', node: '$a' },
        ],
      },
    ];
    const spareBytes = Buffer.from('{}[]",:\\-.e09 \0\r\x80\xff', 'latin1');
    let before = await snapshot(client);
    for (let i = 0; i < 20 * rounds(40); i++) {
      const bytes = [...Buffer.from(JSON.stringify(random.pick(samples)))];
      const inserted = random.some([random.pick(spareBytes)], 0.8);
      bytes.splice(random.below(bytes.length), random.below(3), ...inserted);
      const reply = await client.request(Buffer.from(bytes));
      const after = await snapshot(client);
      if (!reply.ok) assert.deepEqual(after, before, Buffer.from(bytes).toString());
      before = after;
    }
    await assertInSync(subscriber);
  });
}
