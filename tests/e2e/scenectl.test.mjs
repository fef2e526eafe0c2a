// scenectl as a user runs it: commands, values, tree, watch, top and exit codes.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import net from 'node:net';
import { test } from 'node:test';

import { startScene } from './support/daemon.mjs';
import { binFolder, Program, run } from './support/programs.mjs';
import { Replica } from './support/replica.mjs';

async function start(t, flags) {
  const { daemon, client } = await startScene(t, flags);
  const attempt = (...words) => run('scenectl', ['--server', daemon.address, ...words]);
  const scenectl = async (...words) => {
    const { code, stdout, stderr } = await attempt(...words);
    assert.deepEqual({ code, stderr }, { code: 0, stderr: '' });
    return stdout;
  };
  const launch = (...words) => {
    const program = new Program('scenectl', ['--server', daemon.address, ...words]);
    t.after(() => program.child.kill());
    return program;
  };
  return { daemon, client, attempt, scenectl, launch };
}

const jsonLines = (text) => text.trimEnd().split('\n').map(JSON.parse);

function assertFails(result, code, pattern) {
  assert.equal(result.code, code, result.stderr);
  assert.match(result.stderr, /^scenectl: .*\n$/);
  assert.match(result.stderr, pattern);
}

test('runs any command, for people or as JSON', async (t) => {
  const { scenectl } = await start(t);
  assert.equal(await scenectl('add', 'name=moon', 'position=[2,0,0]'), 'node: 2\n');
  assert.equal(await scenectl('translate', 'node=2', 'by=0,1'), 'ok\n');
  assert.equal(
    await scenectl('get', '/moon', 'fields=name,position'),
    'node: 2\nname: moon\nposition: [2,1,0]\n',
  );
  assert.equal(await scenectl('find', 'name=moon', '--json'), '{"ok":true,"nodes":[2]}\n');
  assert.match(await scenectl('help'), /^ {2}setPoses +Sets/m);
  assert.match(await scenectl('help', 'rotate'), /^ {2}angle +a number \(required\)$/m);
});

test('reads each value as its field needs', async (t) => {
  const { scenectl, client } = await start(t);
  const cases = [
    ['name=123', 'name', '123'],
    ['name=true', 'name', 'true'],
    ['name=[draft', 'name', '[draft'],
    ['name=1,2', 'name', '1,2'],
    ['name=a=é "b"', 'name', 'a=é "b"'],
    ['name="a\\tb"', 'name', 'a\tb'],
    ['name=', 'name', ''],
    ['groups=7', 'groups', ['7']],
    ['groups=a, b', 'groups', ['a', 'b']],
    ['groups=["a,b"]', 'groups', ['a,b']],
    ['groups=', 'groups', []],
    ['position=-.5,+1e3, 2', 'position', [-0.5, 1000, 2]],
    ['scale=2', 'scale', [2, 2, 2]],
    ['visible=false', 'visible', false],
    ['layer=null', 'layer', null],
    ['props={"a.b":{"c":0.1}}', 'props', { 'a.b': { c: 0.1 } }],
    ['props.zip=01234', 'props', { zip: '01234' }],
    ['props.date=2024-01-02', 'props', { date: '2024-01-02' }],
    ['props.say=nan,1', 'props', { say: 'nan,1' }],
    ['props.text="12"', 'props', { text: '12' }],
  ];
  for (const [word, field, expected] of cases) {
    const { node } = JSON.parse(await scenectl('--json', 'add', word));
    assert.deepEqual((await client.get(node))[field], expected, word);
  }
  await scenectl('set', '/', 'props.size.w=1', 'props.size.h=2', 'props.color=#fff');
  assert.deepEqual((await client.get(1)).props, { color: '#fff', size: { w: 1, h: 2 } });
});

test('a refusal exits with 1, and bad usage with 2', async (t) => {
  const { attempt, client } = await start(t);
  assertFails(await attempt('get', 'node=9'), 1, /not_found: /);
  assertFails(await attempt('add', 'postion=1,2'), 1, /did you mean "position"/);
  assertFails(await attempt('remve', 'node=1'), 1, /unknown_command: .*"remove"/);
  assertFails(await attempt('tree', 'limit=0'), 1, /"limit"/);
  assertFails(await attempt('tree', 'fields=[1]'), 1, /"fields"/);
  assertFails(await attempt('watch', 'rate=0'), 1, /rate/);
  const refused = await attempt('--json', 'get', 'node=9');
  assert.deepEqual([refused.code, JSON.parse(refused.stdout).error.code], [1, 'not_found']);

  const misuses = [
    [[], /give a command/],
    [['add', 'moon'], /moon: write it as FIELD=VALUE/],
    [['add', 'name=a', 'name=b'], /"name" already has a value/],
    [['add', 'props=1', 'props.a=2'], /"props" already has a value/],
    [['add', 'props..a=2'], /name is empty/],
    [['add', 'position=[1,2'], /position=\[1,2: not valid JSON/],
    [['add', `props${'.a'.repeat(5000)}=1`], /nests deeper/],
    [['--frobnicate', 'status'], /unknown flag "--frobnicate"/],
    [['-xy', 'status'], /unknown flag "-x"/],
    [['status', '--timeout'], /--timeout needs a value/],
    [['--count=1.5', 'top'], /--count must be a whole number/],
    [['--server', 'nonsense', 'status'], /HOST:PORT/],
  ];
  for (const [words, pattern] of misuses) assertFails(await attempt(...words), 2, pattern);
  assert.equal((await client.call('status')).nodes, 1);
});

test('a server that is silent or gone exits with 3', async (t) => {
  const silent = net.createServer((socket) => socket.resume()).listen(0, '127.0.0.1');
  t.after(() => silent.close());
  await once(silent, 'listening');
  const address = `127.0.0.1:${silent.address().port}`;
  const ask = () => run('scenectl', ['--server', address, '--timeout', '0.1', 'status']);
  assertFails(await ask(), 3, /did not answer within 0.1 s/);
  await once(silent.close(), 'close');
  assertFails(await ask(), 3, /cannot connect to 127.0.0.1:\d+/);
});

test('needs no server for --help, and finds one in SCENED_SERVER', async (t) => {
  assert.match((await run('scenectl', ['--help'])).stdout, /^Usage: scenectl/);
  assert.match((await run('scenectl', ['--version'])).stdout, /^scenectl \d+\.\d+\.\d+\n$/);
  const { daemon } = await start(t);
  const env = { ...process.env, SCENED_SERVER: daemon.address };
  assert.match((await run('scenectl', ['status'], { env })).stdout, /^nodes: 1$/m);
  const onFullDisk = ['-c', '"$0" status >/dev/full', `${binFolder}/scenectl`];
  assertFails(await run('/bin/sh', onFullDisk, { env }), 2, /cannot write the output/);
});

test('tree draws the tree', async (t) => {
  const { scenectl, client } = await start(t);
  await client.add({
    name: 'planet',
    type: 'mesh',
    children: [{ name: 'moon', position: [2, 0, 0], children: [{}] }, { name: 'ring' }],
  });
  await client.add({ name: 'panel', visible: false, children: [{ name: 'button' }] });
  const lines = async (...words) => (await scenectl('tree', ...words)).trimEnd().split('\n');
  assert.deepEqual(await lines(), [
    '/ #1',
    '├── planet #2  type=mesh',
    '│   ├── moon #3  position=[2,0,0]',
    '│   │   └── (unnamed) #4',
    '│   └── ring #5',
    '└── panel #6  visible=false',
    '    └── button #7',
  ]);
  assert.deepEqual(await lines('/planet', 'depth=1', 'fields=path'), [
    'planet #2  path=/planet',
    '├── moon #3  path=/planet/moon  (1 child)',
    '└── ring #5  path=/planet/ring',
  ]);
  assert.equal((await lines('limit=2')).at(-1), '… and more: after=2 goes on');
  assert.deepEqual(JSON.parse(await scenectl('--json', 'tree')).nodes, await client.tree());
});

test('tree draws a scene that is too large for one reply', async (t) => {
  const { scenectl, client } = await start(t, ['--max-reply', '16KiB']);
  await client.add({ children: Array(500).fill({ name: 'a', children: [{ name: 'b' }] }) });
  await client.refused({ cmd: 'tree', fields: ['name', 'parent'] }, 'limit');
  const lines = (await scenectl('tree')).trimEnd().split('\n');
  assert.equal(lines.length, 1002);
  assert.equal(lines.filter((line) => line.startsWith('    │   └── b #')).length, 499);
});

test("other clients' text cannot steer the terminal", async (t) => {
  const { scenectl, attempt, daemon, client } = await start(t);
  const name = 'a\x1b[2J\x9b\x7f\n\u202eb';
  await client.add({ name, groups: [name], props: { [name]: name } });
  await (await daemon.subscribe()).call('hello', { name });
  const outputs = [
    await scenectl('tree'),
    await scenectl('get', '2'),
    await scenectl('watch', '--count=1'),
    await scenectl('top', '--count=1'),
    await scenectl('--json', 'get', '2'),
  ];
  assert.equal(JSON.parse(outputs.at(-1)).name, name);
  for (const output of outputs) assert.match(output, /a\\u001b\[2J\\u009b\\u007f.*\\u202eb/);
  outputs.push((await attempt('get', `/${name}x`)).stderr);
  for (const output of outputs) {
    for (const character of '\x1b\x9b\x7f\u202e') assert.ok(!output.includes(character), output);
  }
});

test('listen prints each signal with its scene', async (t) => {
  const { client, launch } = await start(t);
  const listen = launch('--count=1', 'listen', 'signals=result');
  // It prints nothing until a signal comes, so none can wait for it to be ready.
  while (!listen.stdout && listen.child.exitCode === null) await client.call('emit', { name: 'result', data: [3], to: [] });
  const { code, stdout } = await listen.ended();
  assert.deepEqual([code, stdout], [0, 'main  result  [3]\n']);
});

test('watch tells what happens, and ends with the server', async (t) => {
  const { daemon, client, launch } = await start(t);
  const ship = await client.add({ name: 'ship', children: [{ name: 'mast' }, { name: 'flag' }] });
  const watch = launch('watch', 'visibleOnly=true');
  await watch.printed(/^tick 0 .* 4 nodes .* reset\n[^]*added +#3 mast {2}parent=2\n/);
  await client.call('setTransform', { node: ship, position: [1, 2, 3], teleport: true });
  await client.call('set', { node: ship, layer: 4 });
  await client.call('set', { node: '/ship/mast', visible: false });
  await client.call('remove', { node: '/ship/flag' });
  await client.call('setCamera', { node: ship });
  await client.add({ children: Array(29).fill({}) });
  await client.call('step');
  await watch.printed(/camera +#2 ship\n/);
  for (const line of [
    /added +10 more/,
    /changed +#2 ship .* layer=4/,
    /removed +#4/,
    /left +#3/,
    /teleported #2 ship/,
  ]) {
    assert.match(watch.stdout, line);
  }
  await client.call('translate', { node: ship, by: [1, 0, 0] });
  await client.call('step');
  await watch.printed(/moved +#2 ship {2}at 2.000 2.000 3.000\n/);
  await daemon.stop();
  assertFails(await watch.ended(), 3, /connection lost/);
});

for (const encoding of ['json', 'binary', 'packed']) {
  test(`watch --json takes every option, and prints ${encoding} frames as JSON`, async (t) => {
    const { client, launch } = await start(t);
    const behaviors = { move: { velocity: [6, 0, 0] } };
    const zone = await client.add({
      name: 'zone',
      position: [0, 1, 0],
      children: [
        { name: 'near', groups: ['unit'], layer: 2, bounds: [0, 0, 0, 1, 1, 1], behaviors },
        { name: 'far', groups: ['unit'], position: [99, 0, 0] },
        { name: 'hidden', visible: false },
        { name: 'gizmo', groups: ['editor'] },
      ],
    });
    await client.add({ name: 'elsewhere' });
    const watch = launch(
      ...'--json --count 3 watch rate=10 under=/zone without=editor,debug'.split(' '),
      ...'visibleOnly=true near.position=0,0,0 near.radius=20 near.group=unit'.split(' '),
      ...['space=local', 'fields=behaviors', `encoding=${encoding}`],
      ...(encoding === 'json' ? [] : ['precision=0.01']),
    );
    await watch.printed(/\n/);
    await client.call('set', { node: '/zone/near', layer: null, props: { hp: 3 } });
    await client.call('step', { ticks: 18 });
    const { code, stdout } = await watch.ended();
    assert.equal(code, 0);

    const frames = jsonLines(stdout);
    const space = encoding === 'json' ? 'local' : 'world';
    const replica = new Replica({ space, fields: ['behaviors'] });
    for (const frame of frames) replica.receive(frame); // It checks each against the protocol.
    assert.equal(frames.length, 3);
    assert.equal(frames[2].tick - frames[1].tick, 6);
    assert.deepEqual(
      frames[0].added.map(({ node }) => node),
      [1, zone, 3],
    );
    const { name, layer, groups, bounds, behaviors: carried } = frames[0].added[2];
    assert.deepEqual([name, layer, groups, bounds], ['near', 2, ['unit'], [0, 0, 0, 1, 1, 1]]);
    assert.deepEqual(carried.move.velocity, [6, 0, 0]);
    assert.deepEqual([frames[1].changed[0].layer, frames[1].changed[0].props], [null, { hp: 3 }]);
    const [x, y] = frames[2][space][0].slice(10);
    assert.ok(Math.abs(x - frames[2].tick / 10) < 0.006, `x is ${x}`);
    assert.equal(y, space === 'world' ? 1 : 0);
  });
}

test('top shows the clock and each subscriber', async (t) => {
  const { scenectl, daemon, client, launch } = await start(t);
  assert.match(await scenectl('top', '--count=1'), /^no subscribers$/m);
  await launch('watch').printed(/reset/);
  await (await daemon.subscribe()).call('hello', { name: 'renderer' });
  await client.call('step', { ticks: 30 });

  const report = await scenectl('top', '--count=1');
  assert.match(report, /^tick 30 {2}time 0.5 s {2}60 Hz {2}manual clock$/m);
  assert.match(report, /^late ticks 0 {2}dropped ticks 0$/m);
  assert.match(report, /over 30 ticks\ntick time( +\d+\.\d{3}){3}\n/);
  assert.match(report, /^ +\d+ +\d+ B +[1-9]\d+ B +0 B +0 {2}renderer$/m);
  assert.match(report, / scenectl watch$/m);
  const reports = jsonLines(await scenectl('--json', 'top', '--count=3', '--interval=0.01'));
  assert.deepEqual(
    reports.map(({ subscribers }) => subscribers.length),
    [2, 2, 2],
  );
});

test('top shows where the time goes, in this scene and among the scenes', async (t) => {
  const { scenectl, client } = await start(t);
  assert.doesNotMatch(await scenectl('top', '--count=1'), /BUSIEST SCENES/);
  await client.call('createScene', { scene: 'match\x1b[2J' });
  await client.call('step', { ticks: 30 });
  const [, first, second] = (await scenectl('top', '--count=2', '--interval=0.01')).split(/^tick \d/m);
  assert.match(first, /^nodes 1 {2}clients \d {2}threads [1-9]/m);
  assert.match(first, /IN THIS SCENE\n +- +\d\.\d{3} {2}total\n/);
  assert.match(second, /^ +0\.0 +0\.000 {2}physics$/m);
  assert.match(second, /BUSIEST SCENES\n +\d+\.\d +\d\.\d{3} {2}main\n +0\.0 +0\.000 {2}match\\u001b\[2J\n/);
});

test('a signal does not cut short the interval of top', async (t) => {
  const { client, launch } = await start(t);
  await client.call('createScene', { scene: 'match' });
  await client.call('use', { scene: 'match' });
  const top = launch('--json', '--scene=match', '--name=top', '--interval=1000', 'top');
  await top.printed(/\n/);
  const { clients } = await client.call('clients');
  const to = clients.find(({ name }) => name === 'top').client;
  await client.call('emit', { name: 'ping', to });
  await client.call('status');
  await client.call('dropScene', { scene: 'match' });
  const { code, stdout, stderr } = await top.ended();
  assert.equal(code, 1);
  assert.match(stderr, /the scene "match" was dropped/);
  assert.equal(jsonLines(stdout).length, 1);
});
