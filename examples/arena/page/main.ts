// The page only draws the scene and says which keys are down. The server decides everything else.
import { connect, type ReplicaNode } from 'scened';
import { SceneBinding } from 'scened/three';
import { Color, PerspectiveCamera, Vector3, WebGLRenderer } from 'three';

import { listenToKeys } from './keys.js';
import { showScores } from './scores.js';

/** The daemon's address, which serve.mjs fills in. */
declare const SERVER: string;

const HINT = 'WASD or arrows to walk, Space to jump. Collect the gold.';
const CAMERA_OFFSET = new Vector3(0, 11, 12);

const status = document.querySelector('#status')!;
const report = (error: Error) => (status.textContent = error.message);
addEventListener('error', (event) => report(event.error as Error));

const name = new URLSearchParams(location.search).get('name') || 'Guest';
// Frames come 30 times a second. Trailing them by three leaves two to interpolate between.
const client = await connect(SERVER, { name, delay: 0.1, reconnect: true });
await client.subscribe({ encoding: 'packed', space: 'local', rate: 30 });
status.textContent = HINT;
client.on('state', () => (status.textContent = client.state === 'open' ? HINT : 'Reconnecting…'));

const child = (parent: ReplicaNode | null | undefined, name: string) =>
  parent?.children.find((node) => node.name === name);
const roster = () => child(child(client.replica.root, 'arena'), 'players');
const players = () => roster()?.children ?? [];
const me = () => child(roster(), String(client.server.client));

listenToKeys((event) => {
  const node = me()?.id;
  if (node && client.state === 'open') client.input({ node, event }).catch(report);
});

client.replica.on('change', ({ added, changed, removed }) => {
  if (added.length || changed.length || removed.length) showScores(players(), me());
});
showScores(players(), me());

const binding = new SceneBinding(client);
binding.scene.background = new Color('#10141c');
const camera = new PerspectiveCamera(50);
const renderer = new WebGLRenderer({ canvas: document.querySelector('canvas')!, antialias: true });

function fitWindow() {
  renderer.setSize(innerWidth, innerHeight);
  camera.aspect = innerWidth / innerHeight;
  camera.updateProjectionMatrix();
}
addEventListener('resize', fitWindow);
fitWindow();

const focus = new Vector3();
renderer.setAnimationLoop(() => {
  binding.update();
  const world = me()?.world;
  if (world) focus.set(world[12], 1, world[14]);
  camera.position.addVectors(focus, CAMERA_OFFSET);
  camera.lookAt(focus);
  renderer.render(binding.scene, camera);
});

// For the browser's console.
Object.assign(window, { arena: { client, binding } });
