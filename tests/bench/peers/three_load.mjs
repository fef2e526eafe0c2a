// Loads a .glb with three.js's GLTFLoader, and brings its world matrices up to date.
import { readFile } from 'node:fs/promises';
import { GLTFLoader } from 'three/addons/loaders/GLTFLoader.js';
import { rowFromMatrix } from '../harness/results.mjs';
import { sampledNodes } from '../scenes/tree.mjs';
import { cpuSeconds, serve } from './side.mjs';

const [file, count] = process.argv.slice(2);
let scene;

await serve(
  {},
  {
    async run() {
      scene = undefined;
      globalThis.gc();
      const [start, startCpu] = [performance.now(), cpuSeconds()];
      ({ scene } = await new GLTFLoader().parseAsync((await readFile(file)).buffer, ''));
      scene.updateMatrixWorld();
      return { wall: (performance.now() - start) / 1000, cpu: cpuSeconds() - startCpu };
    },
    result() {
      const objects = new Map();
      scene.traverse((object) => objects.set(object.name, object));
      return sampledNodes(Number(count)).map((i) =>
        rowFromMatrix(i, objects.get(`n${i}`).matrixWorld.elements),
      );
    },
  },
);
