// Daemons with a folder of scripts that a test can change.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';

import { startScene } from './daemon.mjs';
import { newFolder } from './storage.mjs';

/** A script whose table is `M`. The first line of `body` is line 1. */
export const script = (body) => `local M = {} ${body}\nreturn M\n`;

export function write(folder, name, text) {
  const file = path.join(folder, name.includes('.') ? name : `${name}.lua`);
  fs.mkdirSync(path.dirname(file), { recursive: true });
  fs.writeFileSync(file, text);
}

export function scriptFolder(files) {
  const folder = newFolder();
  for (const [name, text] of Object.entries(files)) write(folder, name, text);
  return folder;
}

/** Waits for the log to say something after `action`. */
export async function logged(daemon, pattern, action) {
  const before = daemon.stderr.length;
  action();
  await daemon.printed(new RegExp(`^[^]{${before}}[^]*?${pattern.source}`), 'stderr');
}

/** Like startScene(). `save` writes a file, and waits until the log matches `pattern`. */
export async function startScripted(t, files, flags = []) {
  const folder = scriptFolder(files);
  const { daemon, client } = await startScene(t, ['--scripts', folder, ...flags]);
  const save = (name, text, pattern = /reloaded /) =>
    logged(daemon, pattern, () => write(folder, name, text));
  return { daemon, client, folder, save };
}

export const attach = (client, name, fields, parameters = {}) =>
  client.add({ behaviors: { [name]: parameters }, ...fields });

/** A node's props. It fails if one of the node's scripts has. */
export async function propsOf(client, node) {
  const { props, errors } = await client.get(node);
  assert.deepEqual(errors, {});
  return props;
}

/** Runs `body` as the onReady of a new node, with helpers for checks. It fails if that does. */
export async function runLua(t, body, others = {}, flags = []) {
  const helpers = `
    local function near(a, b) assert((vec3(a) - b):length() < 1e-5, tostring(a)) end
    local function fails(text, ...)
      local ok, message = pcall(...)
      assert(not ok and message:find(text, 1, true), message or "no error")
    end`.replaceAll('\n', ' ');
  const probe = script(`${helpers} function M.onReady(node) ${body}\nnode:setProp("done", true) end`);
  const started = await startScripted(t, { probe, ...others }, flags);
  const node = await attach(started.client, 'probe', { name: 'probe' });
  const props = await propsOf(started.client, node);
  assert.equal(props.done, true);
  return { ...started, node, props };
}
