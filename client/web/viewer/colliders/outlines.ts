// The lines that stand for a convex collider, as pairs of points in the shape's own space.
import { BoxGeometry, BufferAttribute, BufferGeometry, EdgesGeometry } from 'three';

import type { Collider, Vec3 } from '../../src/index.js';

const CIRCLE_STEPS = 24;

function edgesOf(geometry: BufferGeometry): Float32Array {
  return new EdgesGeometry(geometry, 0.1).attributes.position.array as Float32Array;
}

const UNIT_BOX = edgesOf(new BoxGeometry());

/** A sphere is a capsule with no straight part. */
function capsuleOutline([width, height]: Vec3): Float32Array {
  const [radius, half] = [width / 2, (height - width) / 2];
  const points: number[] = [];
  const onCircle = (step: number) => {
    const angle = (2 * Math.PI * step) / CIRCLE_STEPS;
    return [radius * Math.cos(angle), radius * Math.sin(angle)];
  };
  for (let step = 0; step < CIRCLE_STEPS; step++) {
    const [[a, b], [c, d]] = [onCircle(step), onCircle(step + 1)];
    const end = step < CIRCLE_STEPS / 2 ? half : -half;
    points.push(a, b + end, 0, c, d + end, 0);
    points.push(0, b + end, a, 0, d + end, c);
    points.push(a, half, b, c, half, d);
    if (!half) continue;
    points.push(a, -half, b, c, -half, d);
    if (step % (CIRCLE_STEPS / 4) === 0) points.push(a, -half, b, a, half, b);
  }
  return new Float32Array(points);
}

export function trianglesOf({ triangles = '' }: Collider): BufferGeometry {
  const text = atob(triangles);
  const bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  const corners = new BufferAttribute(new Float32Array(bytes.buffer), 3);
  return new BufferGeometry().setAttribute('position', corners);
}

export function outlineOf(collider: Collider): Float32Array {
  const { shape, size } = collider;
  if (!size) return edgesOf(trianglesOf(collider));
  return shape === 'box' ? UNIT_BOX.map((it, i) => it * size[i % 3]) : capsuleOutline(size);
}
