// Flags, output and signals.
import assert from 'node:assert/strict';
import { test } from 'node:test';

import { startDaemon, startScene } from './support/daemon.mjs';
import { run } from './support/programs.mjs';
import { addCarousel, untilStatus } from './support/scenes.mjs';

function assertOneLineFailure({ code, stdout, stderr }, pattern) {
  assert.ok(code > 0, `exit code ${code}`);
  assert.equal(stdout, '');
  assert.match(stderr, /^scened: [^\n]+\n$/);
  assert.match(stderr, pattern);
}

test('standard output holds one line, whatever is logged', async (t) => {
  const { daemon, client } = await startScene(t, ['--log-level', 'debug']);
  await client.refused('nonsense', 'parse_error');
  const { stdout, stderr } = await daemon.stop();
  assert.equal(stdout, `scened listening on 127.0.0.1:${daemon.port}\n`);
  assert.match(stderr, /client 1 connected/);
});

test('the log level decides what is logged', async (t) => {
  const logAt = async (level) => {
    const { daemon, client } = await startScene(t, [`--log-level=${level}`, '--max-nodes=1']);
    await client.refused({ cmd: 'add' }, 'limit');
    return (await daemon.stop()).stderr;
  };
  assert.match(await logAt('warn'), /^[^\n]*--max-nodes[^\n]*\n$/);
  assert.equal(await logAt('error'), '');
  assert.equal(await logAt('off'), '');
});

test("a client's text cannot forge a log line or steer a terminal", async (t) => {
  const { daemon, client } = await startScene(t, ['--log-level', 'debug']);
  await client.refused({ cmd: 'x\nforged\x1b[2J\u009b%n' }, 'unknown_command');
  const { stderr } = await daemon.stop();
  assert.match(stderr, /forged/);
  for (const text of ['\nforged', '\x1b', '\u009b']) assert.ok(!stderr.includes(text), stderr);
});

test('--help names every flag, and --version agrees with hello', async (t) => {
  const help = await run('scened', ['--help']);
  assert.equal(help.code, 0);
  const limits = ['line', 'depth', 'nodes', 'name', 'props', 'batch', 'reply', 'clients'];
  const flags = ['listen', 'clock', 'tick-rate', 'frame-rate', 'log-level', 'version'];
  for (const flag of [...flags, ...limits.map((limit) => `max-${limit}`)]) {
    assert.match(help.stdout, new RegExp(`--${flag} `));
  }
  assert.match(help.stdout, /127\.0\.0\.1:7470/);
  const { client } = await startScene(t);
  const { version } = await client.call('hello');
  assert.equal((await run('scened', ['--version'])).stdout, `scened ${version}\n`);
});

test('a bad flag gives one line that names it', async () => {
  for (const [args, pattern = new RegExp(args[0])] of [
    [['--lissen']],
    [['--tick-rate']],
    [['--tick-rate', '0']],
    [['--tick-rate', 'nan']],
    [['--frame-rate', '60fps']],
    [['--clock', 'fast']],
    [['--log-level', 'loud']],
    [['--max-nodes', '-1']],
    [['--max-nodes', '99999999999999999999']],
    [['--max-depth', '1.5']],
    [['--max-line', '']],
    [['--allow-origin', 'localhost:5173']],
    [['--allow-origin', 'https://game.test/play']],
    [['--allow-origin', '*']],
    [['--allow-host', 'https://game.test']],
    [['--allow-host', '*.game.test']],
    [['--listen', '127.0.0.1:70000'], /70000/],
    [['--listen', '127.0.0.1:port'], /port/],
  ]) {
    assertOneLineFailure(await run('scened', ['--listen', '127.0.0.1:0', ...args]), pattern);
  }
});

test('a taken port gives one line that names it', async (t) => {
  const { address } = await startDaemon(t);
  const result = await run('scened', ['--listen', address]);
  assertOneLineFailure(result, new RegExp(`${address}.*in use`));
});

test('SIGHUP with nothing to reload does not stop it', async (t) => {
  const { daemon, client } = await startScene(t);
  daemon.child.kill('SIGHUP');
  await daemon.printed(/nothing to reload/, 'stderr');
  await client.call('status');
});

for (const signal of ['SIGINT', 'SIGTERM']) {
  test(`${signal} stops it cleanly, with clients in the middle of everything`, async (t) => {
    const { daemon, client } = await startScene(t);
    await addCarousel(client, 3000);
    (await daemon.subscribe()).stopReading();
    (await daemon.connect()).write('{"cmd":"add",');
    (await daemon.connect()).write('{"cmd":"step","ticks":1000000000}\n');
    await untilStatus(client, (status) => status.tick > 20);
    assert.equal((await daemon.stop(signal)).code, 0);
  });
}

test('a signal that follows the first line at once is a clean stop too', async (t) => {
  for (let i = 0; i < 5; i++) assert.equal((await (await startDaemon(t)).stop()).code, 0);
});

test('its port can be used again as soon as it has stopped', async (t) => {
  const { daemon, client } = await startScene(t);
  await client.call('hello');
  await daemon.stop();
  assert.equal((await startDaemon(t, ['--listen', daemon.address])).port, daemon.port);
});

test('it lives on when nobody reads its log any more', async (t) => {
  const { daemon, client } = await startScene(t, ['--log-level', 'debug']);
  daemon.child.stderr.destroy();
  for (let i = 0; i < 20; i++) await client.refused('nonsense', 'parse_error');
});
