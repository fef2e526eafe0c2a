// The schema that `help` gives, and the check of every message against it.
import assert from 'node:assert/strict';
import { test } from 'node:test';

import Ajv from 'ajv/dist/2020.js';

import { startScene } from './support/daemon.mjs';
import { Conversation, faultOf, help } from './support/schema.mjs';

test('the schema is valid, and has each command with the fields that help lists', async (t) => {
  const ajv = new Ajv({ strict: true }).addSchema(help.schema, 'scened');
  const { $defs } = help.schema;
  for (const name of Object.keys($defs)) assert.ok(ajv.getSchema(`scened#/$defs/${name}`), name);
  for (const { name, fields } of help.commands) {
    const names = ['id', 'cmd', 'quiet', ...fields.map((field) => field.name)];
    assert.deepEqual(Object.keys($defs[`${name}Request`].properties), names);
    assert.ok($defs[`${name}Reply`], name);
  }
  const { client } = await startScene(t);
  assert.deepEqual(await client.call('help'), { ok: true, commands: help.commands });
});

test('the schema refuses what the server refuses', async (t) => {
  const { client } = await startScene(t);
  for (const request of [
    { cmd: 'add', nmae: 'a' },
    { cmd: 'add', children: [{ children: [{ layer: 256 }] }] },
    { cmd: 'translate', node: 1 },
    { cmd: 'translate', node: 1, by: [1] },
    { cmd: 'get', node: 1, fields: ['colour'] },
    { cmd: 'subscribe', near: { node: 1 } },
    { cmd: 'batch', commands: [{ cmd: 'step' }] },
  ]) {
    await client.refused(request, 'invalid_argument');
    assert.ok(faultOf(`${request.cmd}Request`, request), JSON.stringify(request));
  }
});

test('the test client notices a message that breaks the schema', () => {
  const hear = (requests, ...messages) => {
    const conversation = new Conversation();
    conversation.sent(requests.map((request) => `${JSON.stringify(request)}\n`).join(''));
    for (const message of messages) conversation.received(message);
  };
  const failure = { ok: false, error: { code: 'not_found', message: 'no' } };
  const [add, step] = [{ cmd: 'add' }, { cmd: 'step' }];
  hear([{ ...add, quiet: true }, step], failure, { ok: true, tick: 1 });
  assert.throws(() => hear([add, step], failure, { ok: true, node: 2 }), /stepReply/);
  assert.throws(() => hear([add], { ok: true, node: 2, extra: 1 }), /additionalProperties/);
  assert.throws(() => hear([{ cmd: 'batch', commands: [add] }], { ok: true, results: [{ ok: true }] }), /addReply/);
  assert.ok(faultOf('Failure', { ...failure, ok: true }));
  assert.throws(() => hear([], { event: 'missed', count: 'many' }), /missedEvent/);
  assert.throws(() => hear([], { event: 'news' }), /no newsEvent/);
});
