// Compiles the predictor and the server's own mover to WebAssembly, as src/prediction/mover.js. The
// bytes are in a module, so that every bundler takes them along with no setting of its own.
import { execFileSync } from 'node:child_process';
import { mkdirSync, readFileSync, readdirSync, rmSync, statSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { fileURLToPath } from 'node:url';

const here = path.dirname(fileURLToPath(import.meta.url));
const root = path.join(here, '../..');
const outputs = ['src', 'dist'].map((folder) => path.join(here, folder, 'prediction/mover.js'));

const filesIn = (folder) => readdirSync(path.join(root, folder)).map((it) => `${folder}/${it}`);
const sources = [
  ...filesIn('collision').filter((file) => file.endsWith('.c')),
  'client/prediction/predictor.c',
  'client/prediction/surroundings.c',
  'protocol/support/buffer.c',
  'protocol/support/math3d.c',
];
const calls = ['version', 'create', 'forecast', 'hear', 'advance'].map((it) => `predictor_${it}`);

const timeOf = (file) => statSync(path.resolve(root, file), { throwIfNoEntry: false })?.mtimeMs ?? 0;
const inputs = ['collision', 'client/prediction', 'protocol/support'].flatMap(filesIn);
const newest = Math.max(...inputs.map(timeOf), timeOf('client/web/build_mover.mjs'));

if (outputs.some((file) => timeOf(file) <= newest)) {
  for (const file of outputs) mkdirSync(path.dirname(file), { recursive: true });
  const binary = `${outputs[1]}.wasm`;
  const flags = [
    ...['--target=wasm32-wasi', '-std=c11', '-O2', '-DNDEBUG', '-D_GNU_SOURCE', '-I.', '-Iinclude'],
    // Without fused multiply-add, it gives the server's own bits.
    ...['-ffp-contract=off', '-fno-math-errno'],
    ...['-nostartfiles', '-Wl,--no-entry,--strip-all,--stack-first,-z,stack-size=524288'],
    ...['malloc', 'free', ...calls].map((name) => `-Wl,--export=${name}`),
  ];
  execFileSync('clang', [...flags, ...sources, '-o', binary], { cwd: root, stdio: 'inherit' });
  const text = `export default '${readFileSync(binary, 'base64')}';\n`;
  rmSync(binary);
  for (const file of outputs) writeFileSync(file, text);
}
