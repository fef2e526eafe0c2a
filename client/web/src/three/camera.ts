// three.js cameras: one that follows a camera node, and one that is aimed at a box.
import {
  type Box3,
  MathUtils,
  Matrix4,
  OrthographicCamera,
  PerspectiveCamera,
  Vector3,
} from 'three';

import { lensOf, viewMatrix } from '../replica/camera.js';
import type { Lens, ReplicaNode } from '../replica/types.js';
import { worldOf } from './visual.js';

export type Camera = PerspectiveCamera | OrthographicCamera;

/** From a little above and to the right, as modeling tools start. */
export const OVERVIEW_DIRECTION = new Vector3(0.55, 0.45, 1).normalize();

export function cameraWith(lens: Lens): Camera {
  const { near, far } = lens;
  if (lens.projection === 'perspective') {
    // three.js needs a finite plane. In the floats of a GPU, this one is the same as none.
    const reach = Math.min(far, near * 2 ** 40);
    return new PerspectiveCamera(MathUtils.radToDeg(lens.fov), 1, near, reach);
  }
  const half = lens.height / 2;
  return new OrthographicCamera(-half, half, half, -half, near, far);
}

/** Keeps the height of the view, and makes its width `aspect` times that. */
export function setAspect(camera: Camera, aspect: number): void {
  if (camera instanceof PerspectiveCamera) camera.aspect = aspect;
  else camera.left = -(camera.right = camera.top * aspect);
  camera.updateProjectionMatrix();
}

/** Puts a camera where a node is. As in glTF, the node's scale does not affect the view. */
export function placeCamera(camera: Camera, node: ReplicaNode): void {
  const world = worldOf(node);
  const [up, back] = [1, 2].map((axis) => new Vector3().setFromMatrixColumn(world, axis));
  const turn = new Matrix4().lookAt(back.normalize(), new Vector3(), up.normalize());
  camera.quaternion.setFromRotationMatrix(turn);
  camera.position.setFromMatrixPosition(world);
  camera.updateMatrixWorld();
}

/** Throws a `ScenedError` if the node's props or its world matrix make no camera. */
export function checkedLens(node: ReplicaNode): Lens {
  viewMatrix(node);
  return lensOf(node);
}

/** Moves a camera along its own axes until a box fills its view, and gives the box's center. */
export function frameBox(camera: Camera, box: Box3): Vector3 {
  const MARGIN = 1.25;
  const center = box.getCenter(new Vector3());
  const half = box.getSize(new Vector3()).multiplyScalar(0.5);
  if (half.length() === 0) half.setScalar(0.5);
  const toView = camera.quaternion.clone().invert();
  const isPerspective = camera instanceof PerspectiveCamera;
  const aspect = isPerspective ? camera.aspect : camera.right / camera.top;
  const slope = isPerspective ? Math.tan(MathUtils.degToRad(camera.fov / 2)) : 1;

  let reach = 0;
  let distance = half.length() * (isPerspective ? 1.1 : 4);
  for (let corner = 0; corner < 8; corner++) {
    const signs = new Vector3(corner & 1 ? 1 : -1, corner & 2 ? 1 : -1, corner & 4 ? 1 : -1);
    const { x, y, z } = signs.multiply(half).applyQuaternion(toView);
    const needed = Math.max(Math.abs(x) / aspect, Math.abs(y)) * MARGIN;
    reach = Math.max(reach, needed);
    distance = Math.max(distance, z + needed / slope);
  }
  if (!isPerspective) camera.zoom = camera.top / (reach || 1);
  camera.position.set(0, 0, distance).applyQuaternion(camera.quaternion).add(center);
  setDepthRange(camera, distance);
  return center;
}

/** Chooses clipping planes that suit a subject at that distance. */
export function setDepthRange(camera: Camera, distance: number): void {
  const isPerspective = camera instanceof PerspectiveCamera;
  camera.far = distance * (isPerspective ? 10_000 : 100);
  // A 2D scene often has its camera among its sprites, and looks both ways.
  camera.near = isPerspective ? distance / 100 : -camera.far;
  camera.updateProjectionMatrix();
  camera.updateMatrixWorld();
}
