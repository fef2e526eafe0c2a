// View and projection matrices, for a renderer that has no cameras of its own.
import { inverse } from '../math/affine.js';
import { ScenedError } from '../support/error.js';
import type { DepthRange, Lens, ReplicaNode } from './types.js';

const DEFAULTS = { near: 0.1, far: 2000, fov: (50 * Math.PI) / 180, height: 2 };

/** The depths of the near and the far plane. */
const DEPTHS = { minusOneToOne: [-1, 1], zeroToOne: [0, 1], reversed: [1, 0] };

function refuse(camera: ReplicaNode, fault: string): never {
  throw new ScenedError('invalid_argument', `the props of camera ${camera.id}: ${fault}`);
}

/** Reads a camera's props. Values that make no projection throw `invalid_argument`. */
export function lensOf(camera: ReplicaNode): Lens {
  const { projection = 'perspective' } = camera.props;
  // As in glTF, a loaded camera sees without end unless it says otherwise.
  const isEndless = projection === 'perspective' && camera.props.gltfNode !== undefined;
  const defaults = isEndless ? { ...DEFAULTS, far: Infinity } : DEFAULTS;
  const [near, far, fov, height] = Object.entries(defaults).map(([key, otherwise]) => {
    const value = camera.props[key] ?? otherwise;
    return typeof value === 'number' ? value : NaN;
  });
  if (projection !== 'perspective' && projection !== 'orthographic') {
    refuse(camera, 'projection must be "perspective" or "orthographic"');
  }
  if (!(near < far)) refuse(camera, 'near and far must be numbers, and near the smaller');
  if (projection === 'orthographic') {
    if (!(height > 0)) refuse(camera, 'height must be a number above 0');
    return { projection, near, far, height };
  }
  if (!(near > 0)) refuse(camera, 'near must be above 0');
  if (!(fov > 0 && fov < Math.PI)) refuse(camera, 'fov must be radians between 0 and pi');
  return { projection, near, far, fov };
}

/** The inverse of a camera's world matrix. Throws `singular` if it has none. */
export function viewMatrix(camera: ReplicaNode): number[] {
  const view = inverse(camera.world);
  if (view) return view;
  throw new ScenedError('singular', `the world matrix of camera ${camera.id} cannot be inverted`);
}

/** The projection of `lensOf(camera)`, with Y up. `aspect` is width over height. */
export function projectionMatrix(
  camera: ReplicaNode,
  aspect: number,
  range: DepthRange = 'minusOneToOne',
): number[] {
  if (!(aspect > 0 && aspect < Infinity)) {
    throw new ScenedError('invalid_argument', 'aspect must be finite and above 0');
  }
  const lens = lensOf(camera);
  const { near, far } = lens;
  const [atNear, atFar] = DEPTHS[range];
  const matrix = new Array<number>(16).fill(0);
  if (lens.projection === 'perspective') {
    matrix[5] = 1 / Math.tan(lens.fov / 2);
    matrix[10] = ((atNear * near) / far - atFar) / (1 - near / far);
    matrix[11] = -1;
    matrix[14] = ((atNear - atFar) * near) / (1 - near / far);
  } else {
    matrix[5] = 2 / lens.height;
    matrix[10] = (atNear - atFar) / (far - near);
    matrix[14] = (atNear * far - atFar * near) / (far - near);
    matrix[15] = 1;
  }
  matrix[0] = matrix[5] / aspect;
  return matrix.every(Number.isFinite) ? matrix : refuse(camera, 'the projection overflows');
}
