// `scenectl run`: scripts, their expectations, and files as people save them.
import assert from 'node:assert/strict';
import { mkdtemp, rm, writeFile } from 'node:fs/promises';
import os from 'node:os';
import path from 'node:path';
import { test } from 'node:test';

import { startScene } from './support/daemon.mjs';
import { run } from './support/programs.mjs';

async function start(t) {
  const { daemon, client } = await startScene(t);
  const cwd = await mkdtemp(path.join(os.tmpdir(), 'scenectl-'));
  t.after(() => rm(cwd, { recursive: true }));
  const scenectl = (words, input) =>
    run('scenectl', ['--server', daemon.address, ...words], { cwd, input });
  const play = async (contents, ...flags) => {
    await writeFile(path.join(cwd, 'scène.JSONL'), contents);
    return scenectl([...flags, 'run', 'scène.JSONL']);
  };
  const nodeCount = async () => (await client.call('status')).nodes;
  return { client, scenectl, play, nodeCount };
}

const script = (...commands) => commands.map((command) => JSON.stringify(command)).join('\n');

test('a script passes when each reply holds what it expects', async (t) => {
  const { play } = await start(t);
  const result = await play(
    script(
      { cmd: 'add', name: 'a', position: [1, 0, 0], expect: { node: 2 } },
      { cmd: 'subscribe', encoding: 'binary' },
      { cmd: 'rotate', node: '/', axis: 'y', angle: Math.PI / 2, quiet: true },
      { cmd: 'step', ticks: 3, expect: { tick: 3 } },
      { cmd: 'get', node: 1, expect: { parent: null, rotation: [0, 0.7071, 0, 0.7071] } },
      { cmd: 'get', node: 2, expect: { position: [1.04, 0, 0] }, tolerance: 0.05 },
      { cmd: 'tree', expect: { nodes: [{}, { name: 'a', visible: true }] } },
      { cmd: 'remove', node: 9, expect: { error: { code: 'not_found' } } },
      { cmd: 'nonsense', expect: { ok: false } },
    ),
  );
  assert.deepEqual([result.code, result.stderr], [0, '']);
  assert.equal(result.stdout, 'ok: 9 commands, 7 with an expect\n');
});

test('a mismatch names the line, what was expected and what came, and stops', async (t) => {
  const { play, client, nodeCount } = await start(t);
  await client.add({ name: 'a', position: [1, 2, 3] });
  const cases = [
    [{ position: [1, 2.001, 3] }, 'position[1]: expected 2.001 (within 0.0001), but got 2'],
    [{ position: [1, 2] }, 'position: expected [1,2], but got [1,2,3]'],
    [{ name: 'A' }, 'name: expected "A", but got "a"'],
    [{ node: '2' }, 'node: expected "2", but got 2'],
    [{ visible: false }, 'visible: expected false, but got true'],
    [{ Name: 'a' }, 'Name: expected "a", but got nothing'],
    [{ name: 'a', props: { hp: null } }, 'props.hp: expected null, but got nothing'],
    [{ ok: false }, 'ok: expected false, but got true'],
  ];
  for (const [expect, message] of cases) {
    const result = await play(`# x\n\n${script({ cmd: 'get', node: 2, expect }, { cmd: 'add' })}`);
    assert.equal(result.code, 1);
    assert.equal(result.stderr.split('\n')[0], `scenectl: scène.JSONL:3: ${message}`);
  }
  assert.equal(await nodeCount(), 2);
  const rough = script({ cmd: 'get', node: 2, expect: cases[0][0] });
  assert.equal((await play(rough, '--tolerance=0.01')).code, 0);
});

test('an empty object, an id and a count match only themselves', async (t) => {
  const { play, client } = await start(t);
  await client.add({ name: 'sound' });
  const broken = { body: { kind: 'static', shape: { mesh: true } } };
  await client.add({ position: [1, 2, 3], props: { hp: 9, speed: 1.5 }, behaviors: broken });
  await client.call('step');
  for (const [request, expect, message] of [
    [{ node: 2 }, { errors: {}, props: {} }],
    [{ node: 3 }, { errors: {} }, /errors: expected \{\}, but got \{"body"/],
    [{ node: 3 }, { props: {} }, /props: expected \{\}/],
    [{ cmd: 'tree' }, { nodes: [{}, {}, { errors: {} }] }, /nodes\[2\]\.errors: expected/],
    [{ node: 9 }, { error: {} }],
    [{ node: 3 }, { position: [2, 2.5, 3], props: { speed: 1, hp: 9.5 } }],
    [{ node: 3 }, { node: 2 }, /node: expected 2, but got 3/],
    [{ node: 3 }, { props: { hp: 10 } }, /hp: expected 10, but got 9/],
    [{ node: 1 }, { children: [2, 2] }, /children\[1\]: expected 2, but got 3/],
    [{ cmd: 'status' }, { nodes: 4 }, /nodes: expected 4, but got 3/],
  ]) {
    const { code, stderr } = await play(script({ cmd: 'get', ...request, expect, tolerance: 1 }));
    assert.equal(code, message ? 1 : 0, stderr);
    assert.match(stderr, message ?? /^$/);
  }
});

test("whole numbers in a user's data are exact, whatever their keys", async (t) => {
  const { play } = await start(t);
  const props = '{"time":1767000000000000001,"world":{"ids":[3]},"scale":1e18,"distance":1.5}';
  assert.equal((await play(`{"cmd":"add","props":${props}}`)).code, 0);
  for (const [expected, code] of [
    [props, 0],
    ['{"scale":1000000000000000000,"distance":1}', 0],
    ['{"time":1767000000000000100}', 1],
    ['{"time":1.767e18}', 1],
    ['{"scale":1000000000000000001}', 1],
    ['{"world":{"ids":[2]}}', 1],
  ]) {
    const result = await play(`{"cmd":"get","node":2,"tolerance":1,"expect":{"props":${expected}}}`);
    assert.equal(result.code, code, expected);
  }
  const signal = (time) => script(
    { cmd: 'subscribe' },
    { cmd: 'emit', name: 'bell', data: { time: 3 }, tolerance: 1, expect: { events: [{ data: { time } }] } },
  );
  assert.equal((await play(signal(3))).code, 0);
  assert.match((await play(signal(2))).stderr, /data\.time: expected 2, but got 3/);
});

test('children may have any field of a node, and a script may expect them to be refused', async (t) => {
  const { play } = await start(t);
  const result = await play(
    script(
      { cmd: 'add', label: 'a', children: [{ index: 0, euler: [0, 1, 0], children: [{ props: { nme: 1 } }] }] },
      { cmd: 'add', children: [{ nme: 1 }], expect: { error: { code: 'invalid_argument' } } },
    ),
  );
  assert.equal(result.code, 0, result.stderr);
});

test('a refusal that was not expected fails the script', async (t) => {
  const { play } = await start(t);
  for (const expect of [undefined, {}, { id: 1 }]) {
    const result = await play(script({ cmd: 'status' }, { id: 1, cmd: 'get', node: 9, expect }));
    assert.equal(result.code, 1);
    assert.match(result.stderr, /^scenectl: scène.JSONL:2: not_found: /);
  }
});

test('line ends, marks, comments and blank lines change nothing', async (t) => {
  const { play, scenectl } = await start(t);
  const lines = [
    '# "a comment"',
    '{"cmd":"set","node":1,"name":"é # //"}',
    ' \t',
    '  // another',
    '\t{"cmd":"get","node":1,"fields":["name"]}  ',
    '{"cmd":"get","node":1,"fields":[],"expect":{"node":2}}',
  ];
  const clean = await play(lines.join('\n'), '--json');
  assert.equal(clean.stdout.split('\n')[1], '{"ok":true,"node":1,"name":"é # //"}');
  assert.match(clean.stderr, /JSONL:6: node: expected 2/);
  for (const end of ['\n', '\r\n', '\r']) {
    for (const mark of ['', '\ufeff']) {
      assert.deepEqual(await play(mark + lines.join(end) + end + end, '--json'), clean);
    }
  }
  assert.equal((await scenectl(['--json', 'run', '-'], lines.join('\n'))).stdout, clean.stdout);
});

test('a file with a fault runs nothing, and the message names the cause', async (t) => {
  const { play, scenectl, nodeCount } = await start(t);
  const add = '{"cmd":"add"}\n';
  const cases = [
    [`${add}{"cmd":"add",}`, /:2: not valid JSON at byte/],
    [`${add}{\n  "cmd": "add"\n}`, /:2: a line is one whole JSON object/],
    [`${add}[${add}]`, /:2: a line is one whole JSON object/],
    [`${add}{"cmd":"add"} {"cmd":"add"}`, /:2: .*more text at byte 15/],
    [`${add}{"cmd":"add","expect":true}`, /:2: "expect" must be an object/],
    [`${add}{"cmd":"add","expect":{},"expect":{}}`, /:2: "expect" is repeated/],
    [`${add}{"cmd":"add","tolerance":"1"}`, /:2: "tolerance" must be a number/],
    [`${add}{"cmd":"add","name":"a\\u0000"}`, /:2: .*NUL/],
    ['', /it has no command/],
    ['\ufeff# only this\n\n', /it has no command/],
    [`${add}{"cmd":"remvoe","node":2}`, /:2: unknown command "remvoe".*"remove"/],
    [`${add}{"cmd":"gte","expect":{"error":{"code":"not_found"}}}`, /:2: unknown command "gte"/],
    [`${add}{"cmd":"batch","commands":[{"cmd":"ad"}]}`, /:2: commands\[0\]: unknown command/],
    [`${add}{"cmd":"get","node":2,"expcet":{}}`, /:2: unknown field "expcet"/],
    [`${add}{"cmd":"add","children":[{"nme":1}]}`, /:2: children\[0\]: unknown field "nme".*"name"/],
    [`${add}{"cmd":"add","children":[{"parent":1}]}`, /:2: children\[0\]: a child takes no "parent"/],
    [
      `${add}{"cmd":"batch","commands":[{"cmd":"add","children":[{},{"children":[{"cmd":"add"}]}]}]}`,
      /:2: commands\[0\]: children\[1\]: children\[0\]: unknown field "cmd"/,
    ],
    [`${add}{"node":2}`, /:2: it needs a "cmd"/],
    [Buffer.from(`${add}{"cmd":"add","name":"é"}`, 'latin1'), /:2: not valid UTF-8/],
    [Buffer.from(`\ufeff${add}`, 'utf16le'), /UTF-16.*save it as UTF-8/],
  ];
  for (const [contents, pattern] of cases) {
    const result = await play(contents);
    assert.equal(result.code, 2, result.stderr);
    assert.match(result.stderr, pattern);
  }
  for (const words of [['run', 'missing.jsonl'], ['run', '.'], ['run']]) {
    assert.equal((await scenectl(words)).code, 2);
  }
  assert.equal(await nodeCount(), 1);
});
