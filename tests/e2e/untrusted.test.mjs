// The limits on clients that are not trusted.
import assert from 'node:assert/strict';
import { test } from 'node:test';

import { logIn, startGuarded, untilDismissed } from './support/access.mjs';
import { times } from './support/scenes.mjs';

test('a client that floods is slowed, loses nothing, and delays nobody', async (t) => {
  const { daemon, admin } = await startGuarded(t, ['--max-command-rate', '200']);
  const [flooder, other] = [await logIn(daemon, 'player-token'), await logIn(daemon, 'viewer-token')];
  let answered = 0;
  const start = performance.now();
  const flood = times(500, (id) => flooder.call('get', { id, node: 1 }, () => answered++));
  await daemon.printed(/slowed.*--max-command-rate/, 'stderr');
  await Promise.all([other.call('status'), ...times(1000, () => admin.call('status'))]);
  assert.ok(answered < 500, 'the others waited for the flood');
  assert.deepEqual((await Promise.all(flood)).map(({ id }) => id), times(500, (id) => id));
  assert.ok(performance.now() - start > 1400, 'it got more than its burst and its rate');
  assert.equal(daemon.stderr.match(/slowed/g).length, 1);
});

test('the commands of a batch count one by one, and editors can be given a rate', async (t) => {
  const { daemon, admin } = await startGuarded(t, ['--max-editor-rate', '100']);
  await Promise.all([admin.call('batch', { commands: times(120, () => ({ cmd: 'get', node: 1 })) }), admin.call('status')]);
  await daemon.printed(/slowed.*--max-editor-rate/, 'stderr');
});

test('a connection that does not log in is ended, whatever else it sends', async (t) => {
  const { daemon, admin } = await startGuarded(t, ['--hello-timeout', '1']);
  const [silent, chatty] = [await daemon.connect(), await daemon.connect()];
  await chatty.refused({ cmd: 'hello', token: 'wrong' }, 'unauthorized');
  for (const client of [silent, chatty]) assert.equal((await untilDismissed(client)).reason, 'timeout');
  await admin.call('status');
});

test('a request is held to the size for its role', async (t) => {
  const { daemon, admin } = await startGuarded(t, ['--max-player-line', '32KiB']);
  const status = (size) => ({ cmd: 'status', id: 'x'.repeat(size) });
  const stranger = await daemon.connect();
  await stranger.refused(status(17000), 'limit', /before "hello"/);
  await stranger.untilClosed();

  const player = await daemon.connect();
  const [, reply] = await Promise.all([player.call('hello', { token: 'player-token' }), player.request(status(30000))]);
  assert.ok(reply.ok);
  await player.refused(status(33000), 'limit', /--max-player-line/);
  assert.ok((await admin.request(status(100000))).ok);
});

test('guessing is slowed for all connections from an address, but not locked out', async (t) => {
  const { daemon, admin } = await startGuarded(t, ['--max-failed-logins', '10']);
  const guessers = await Promise.all(times(30, () => daemon.connect()));
  const start = performance.now();
  const guesses = guessers.map((client) => client.refused({ cmd: 'hello', token: 'guess' }, 'unauthorized'));
  await admin.call('status');
  await Promise.all(guesses);
  assert.ok(performance.now() - start > 800);
  await logIn(daemon, 'player-token');
  const { stderr } = await daemon.stop();
  assert.match(stderr, /--max-failed-logins/);
  assert.doesNotMatch(stderr, /guess/);
});

test('a player cannot drown the others in large signals', async (t) => {
  const { daemon } = await startGuarded(t);
  const player = await logIn(daemon, 'player-token');
  const data = 'x'.repeat(16000);
  await Promise.all(times(44, () => player.call('emit', { name: 'noise', data })));
  await daemon.printed(/slowed/, 'stderr');
});
