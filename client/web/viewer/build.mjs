// Bundles the viewer into one flat folder:  node viewer/build.mjs OUT_DIR
import { copyFile, mkdir } from 'node:fs/promises';
import { createRequire } from 'node:module';
import path from 'node:path';
import { fileURLToPath } from 'node:url';

import { build } from 'esbuild';

if (process.argv.length !== 3) {
  console.error('usage: node viewer/build.mjs OUT_DIR');
  process.exit(2);
}
const out = path.resolve(process.argv[2]);
const here = path.dirname(fileURLToPath(import.meta.url));
const ofThree = (file) => createRequire(import.meta.url).resolve(`three/addons/libs/${file}`);

await mkdir(out, { recursive: true });
await build({
  absWorkingDir: here,
  entryPoints: [
    { in: 'main.ts', out: 'viewer' },
    { in: 'styles/viewer.css', out: 'viewer' },
    { in: 'viewport/ktx2_worker.ts', out: 'ktx2_worker' },
  ],
  outdir: out,
  bundle: true,
  // The viewer predicts nothing, so building the server needs no WebAssembly compiler.
  external: ['./mover.js'],
  minify: true,
  format: 'esm',
  target: 'es2022',
  logLevel: 'warning',
});

const copied = [
  path.join(here, 'index.html'),
  path.join(here, 'icon.svg'),
  ofThree('draco/gltf/draco_wasm_wrapper.js'),
  ofThree('draco/gltf/draco_decoder.wasm'),
  ofThree('basis/basis_transcoder.js'),
  ofThree('basis/basis_transcoder.wasm'),
];
await Promise.all(copied.map((file) => copyFile(file, path.join(out, path.basename(file)))));
