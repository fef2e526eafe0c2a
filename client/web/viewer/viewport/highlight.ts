import {
  AxesHelper,
  type Box3,
  BufferGeometry,
  Group,
  LineBasicMaterial,
  LineSegments,
  Matrix4,
  PerspectiveCamera,
  Vector3,
} from 'three';

import type { Camera } from '../../src/three/index.js';
import { setMatrix, worldOf } from '../../src/three/visual.js';
import type { Context } from '../context.js';
import { throttled } from '../ui/throttle.js';

/** Above every layer. */
export const OVERLAY_ORDER = 1000;
/** As a part of the picture's height. */
const AXIS_LENGTH = 0.05;

/** The corners of a unit cube. */
function makeBrackets(): BufferGeometry {
  const points = [];
  for (let corner = 0; corner < 8; corner++) {
    const at = new Vector3(corner & 1, (corner >> 1) & 1, corner >> 2).subScalar(0.5);
    for (const axis of [0, 1, 2]) {
      points.push(at, at.clone().setComponent(axis, at.getComponent(axis) / 2));
    }
  }
  return new BufferGeometry().setFromPoints(points);
}

/** How high the picture is at a point, in the scene's units. */
export function viewHeightAt(camera: Camera, point: Vector3): number {
  const depth = -point.clone().applyMatrix4(camera.matrixWorldInverse).z;
  return (
    (2 * (camera instanceof PerspectiveCamera ? depth : 1)) / camera.projectionMatrix.elements[5]
  );
}

/** Marks the selected node: brackets around its subtree, and its axes. */
export class Highlight {
  readonly #brackets = new LineSegments(makeBrackets(), new LineBasicMaterial({ color: 0xffb454 }));
  readonly #axes = new AxesHelper().setColors(0xff7b86, 0x7fd98a, 0x6ea1ff);
  readonly object = new Group().add(this.#brackets, this.#axes);
  readonly #context: Context;
  readonly #onChange: () => void;
  /** In the node's own space, so it moves with the node between measurements. */
  #box: Box3 | undefined;
  #drawnAt = new Matrix4();

  /** Measures the subtree again before long. A large or skinned one takes a while. */
  readonly remeasure = throttled(() => this.#measure(), 30);

  constructor(context: Context, onChange: () => void) {
    this.#context = context;
    this.#onChange = onChange;
    for (const lines of [this.#brackets, this.#axes]) {
      Object.assign(lines.material, { depthTest: false, transparent: true, toneMapped: false });
      lines.renderOrder = OVERLAY_ORDER;
    }
    context.selection.on('change', () => {
      this.#measure();
      onChange();
    });
  }

  /** The selected node has moved or gone since the last picture, though it may draw nothing. */
  get isBehind(): boolean {
    const { node } = this.#context.selection;
    return (
      this.object.visible !== Boolean(node) || (!!node && !worldOf(node).equals(this.#drawnAt))
    );
  }

  follow(camera: Camera): void {
    const { node } = this.#context.selection;
    this.object.visible = node !== undefined;
    if (!node) return;
    const world = this.#drawnAt.copy(worldOf(node));
    const origin = new Vector3().setFromMatrixPosition(world);
    const length = new Vector3().setScalar(AXIS_LENGTH * viewHeightAt(camera, origin));
    setMatrix(this.#axes, new Matrix4().extractRotation(world).scale(length).setPosition(origin));

    const box = this.#box;
    this.#brackets.visible = box?.isEmpty() === false;
    if (!box) return;
    const fit = new Matrix4().scale(box.getSize(new Vector3())).setPosition(box.getCenter(origin));
    setMatrix(this.#brackets, fit.premultiply(world));
  }

  #measure(): void {
    const { binding, selection } = this.#context;
    const { node } = selection;
    const before = this.#box;
    this.#box = node && binding.bounds(node, worldOf(node).clone().invert());
    if (this.#box && !before?.equals(this.#box)) this.#onChange();
  }
}
