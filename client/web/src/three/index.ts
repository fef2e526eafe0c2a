// `scened/three`: shows a replica with three.js.
export type { PickHit } from './batch.js';
export { type BindingOptions, type Problem, SceneBinding, type SceneSource } from './binding.js';
export { type Camera, frameBox, setAspect } from './camera.js';
