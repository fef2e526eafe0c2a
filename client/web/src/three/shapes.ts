// Meshes that need no file: the primitive shapes, and the box that stands in for a broken mesh.
import {
  BoxGeometry,
  type BufferGeometry,
  Color,
  ConeGeometry,
  CylinderGeometry,
  DoubleSide,
  FrontSide,
  type Material,
  Matrix4,
  MeshBasicMaterial,
  MeshStandardMaterial,
  PlaneGeometry,
  RingGeometry,
  SphereGeometry,
  Vector3,
} from 'three';

import type { Box } from '../commands/types.js';
import type { Style } from './batch.js';
import type { Instances, Look } from './instances.js';
import { type Blueprint, LOADING, PLACEHOLDER_COLOR, type Visual } from './visual.js';

/** Each fills a unit cube. `sides` is how many stand for a circle. */
const SHAPES = {
  box: () => new BoxGeometry(),
  sphere: (sides: number) => new SphereGeometry(0.5, sides, sides / 2),
  plane: () => new PlaneGeometry(),
  cylinder: (sides: number) => new CylinderGeometry(0.5, 0.5, 1, sides),
  cone: (sides: number) => new ConeGeometry(0.5, 1, sides),
  ring: (sides: number, hole: number) => new RingGeometry(hole / 2, 0.5, sides * 3),
};
const SHAPE_NAMES = Object.keys(SHAPES) as (keyof typeof SHAPES)[];

const DEFAULT_COLOR = new Color(0xc9ced8);
const WHITE = new Color();
const FACING_X = new Matrix4().makeRotationY(Math.PI / 2);
const FACING_Y = new Matrix4().makeRotationX(-Math.PI / 2);

/** The more copies of a round shape there are, the fewer triangles each one gets. */
function sidesFor(capacity: number): number {
  if (capacity <= 256) return 48;
  return capacity <= 8192 ? 16 : 8;
}

function styleOf(material: Material, makeGeometry: (sides: number) => BufferGeometry): Style {
  let latest: BufferGeometry | undefined;
  return {
    material,
    geometry(capacity) {
      latest?.dispose();
      return (latest = makeGeometry(sidesFor(capacity)));
    },
    dispose() {
      latest?.dispose();
      material.dispose();
    },
  };
}

/** From the unit cube to `bounds`. A flat shape is turned to lie across their thinnest side. */
function fill(bounds: Readonly<Box> | null, isFlat: boolean): Matrix4 | undefined {
  if (!bounds) return undefined;
  const min = new Vector3().fromArray(bounds);
  const size = new Vector3().fromArray(bounds, 3).sub(min);
  const center = min.addScaledVector(size, 0.5);
  // A side of no length would leave the shape without normals.
  const least = Math.max(size.x, size.y, size.z) * 1e-5;
  const matrix = new Matrix4().scale(size.clampScalar(least, Infinity)).setPosition(center);
  if (!isFlat || size.z <= Math.min(size.x, size.y)) return matrix;
  return matrix.multiply(size.y <= size.x ? FACING_Y : FACING_X);
}

const PLACEHOLDER: Look = {
  key: 'placeholder',
  makeStyle: () =>
    styleOf(new MeshBasicMaterial({ wireframe: true }), () => new BoxGeometry(1, 1, 1, 2, 2, 2)),
};

export function buildPlaceholder({ node }: Blueprint, instances: Instances): Visual[] {
  return [instances.add(node, PLACEHOLDER, new Color(PLACEHOLDER_COLOR), fill(node.bounds, false))];
}

export function buildShape(blueprint: Blueprint, instances: Instances): Visual[] {
  const { node, props } = blueprint;
  const shape = props.has('shape') ? props.oneOf('shape', SHAPE_NAMES) : 'box';
  if (!shape) return buildPlaceholder(blueprint, instances);

  const image = props.file('image');
  const asked = image === undefined ? undefined : blueprint.picture(image);
  const picture = asked === LOADING ? undefined : asked;
  const color = props.color('color') ?? (picture ? WHITE : DEFAULT_COLOR);
  const isFlat = shape === 'plane' || shape === 'ring';
  const isUnlit = props.flag('unlit') ?? false;
  const hole = props.number('hole', 1) ?? 0.5;
  const opacity = props.number('opacity', 1) ?? 1;
  const roughness = props.number('roughness', 1) ?? 0.65;
  const metalness = props.number('metalness', 1) ?? 0;

  const makeStyle = () => {
    const common = {
      alphaTest: picture ? opacity / 2 : 0,
      opacity,
      transparent: opacity < 1,
      depthWrite: opacity === 1,
      side: isFlat ? DoubleSide : FrontSide,
    };
    const material = isUnlit
      ? new MeshBasicMaterial({ ...common, toneMapped: false })
      : new MeshStandardMaterial({ ...common, roughness, metalness });
    picture?.applyTo(material);
    return styleOf(material, (sides) => SHAPES[shape](sides, hole));
  };
  const key = [shape, picture?.texture.id, isUnlit, hole, opacity, roughness, metalness].join();
  return [instances.add(node, { key, makeStyle }, color, fill(node.bounds, isFlat))];
}
