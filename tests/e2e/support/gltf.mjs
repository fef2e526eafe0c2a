// Giving files to a daemon, and asking three.js and the Khronos validator about them.
import assert from 'node:assert/strict';
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import path from 'node:path';

import validator from 'gltf-validator';
import { Texture } from 'three';
import { MeshoptDecoder } from 'three/addons/libs/meshopt_decoder.module.js';
import { GLTFLoader } from 'three/addons/loaders/GLTFLoader.js';

import { startScene } from './daemon.mjs';
import { Gltf } from './gltf_file.mjs';
import { assertClose } from './math.mjs';

export * from './gltf_file.mjs';

/** A new folder, and a function that writes bytes, text, JSON or a Gltf into it. */
export function makeFolder(t) {
  const folder = mkdtempSync(path.join(tmpdir(), 'scened-files-'));
  t.after(() => rmSync(folder, { recursive: true }));
  const write = (name, contents) => {
    if (contents instanceof Gltf)
      contents = /\.glb$/i.test(name) ? contents.glb() : contents.document();
    const isRaw = typeof contents === 'string' || Buffer.isBuffer(contents);
    mkdirSync(path.dirname(path.join(folder, name)), { recursive: true });
    writeFileSync(path.join(folder, name), isRaw ? contents : JSON.stringify(contents));
    return name;
  };
  return { folder, write };
}

/** Starts scened on an empty --assets folder. `load` writes a file there and loads it. */
export async function startWithFiles(t, flags = []) {
  const { folder: above, write: writeAbove } = makeFolder(t);
  const folder = path.join(above, 'assets');
  mkdirSync(folder);
  const write = (name, contents) => writeAbove(`assets/${name}`, contents) && name;
  const { daemon, client } = await startScene(t, ['--assets', folder, ...flags]);
  const load = async (name, contents, fields) =>
    (await client.call('load', { file: write(name, contents), ...fields })).node;
  return { daemon, client, folder, write, load };
}

/** Loads a document, or the bytes of a .glb. Pictures are not decoded. */
export async function loadInThree(file) {
  globalThis.ProgressEvent ??= class {};
  const loaded = await new GLTFLoader()
    .setMeshoptDecoder(MeshoptDecoder)
    .register(() => ({ name: 'blank', loadTexture: async () => new Texture() }))
    .parseAsync(Buffer.isBuffer(file) ? Uint8Array.from(file).buffer : JSON.stringify(file), '');
  loaded.scene.updateMatrixWorld(true);
  return loaded;
}

/** Checks every node under `top` against the object of its name. */
export async function assertSameWorlds(client, top, { scene }, tolerance = 1e-4) {
  scene.updateMatrixWorld(true);
  const nodes = (await client.tree({ node: top })).slice(1);
  assert.ok(nodes.length > 0);
  for (const { name, world } of nodes) {
    const reach = Math.max(1, ...world.map(Math.abs));
    assertClose(world, scene.getObjectByName(name).matrixWorld.elements, tolerance * reach, name);
  }
}

export async function assertValid(file) {
  const { issues } = await (Buffer.isBuffer(file)
    ? validator.validateBytes(Uint8Array.from(file))
    : validator.validateString(JSON.stringify(file)));
  assert.deepEqual(
    issues.messages.filter((issue) => issue.severity === 0),
    [],
  );
  assert.equal(issues.numErrors, 0);
}
