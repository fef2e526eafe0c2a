// Meshes from glTF files. What can be is instanced, and the rest gets an object of its own.
import {
  Color,
  Group,
  type Material,
  Matrix4,
  Mesh,
  type Object3D,
  type Raycaster,
  type Skeleton,
  SkinnedMesh,
} from 'three';

import type { ReplicaNode } from '../replica/types.js';
import { EVERYWHERE, type PickHit } from './batch.js';
import type { Instances } from './instances.js';
import type { Primitive } from './model.js';
import { quote } from './props.js';
import type { Rigs } from './rigs.js';
import { buildPlaceholder } from './shapes.js';
import { type Blueprint, type Extent, LOADING, setMatrix, type Visual, worldOf } from './visual.js';

const WHITE = new Color();

/** Transparent meshes are left out because three.js sorts objects by depth, but not instances. */
function canInstance(primitive: Primitive): boolean {
  const { transparent } = primitive.material as Material;
  return primitive instanceof Mesh && !primitive.morphTargetInfluences && !transparent;
}

function copyOf(primitive: Primitive, skeleton: Skeleton | undefined): Primitive {
  if (!(primitive instanceof SkinnedMesh)) return primitive.clone();
  if (!skeleton) return new Mesh().copy(primitive);
  const mesh = primitive.clone();
  mesh.bind(skeleton, new Matrix4());
  mesh.boundingSphere = EVERYWHERE; // Its joints may take it anywhere.
  return mesh;
}

function measureObject(extent: Extent, object: Primitive): void {
  if (!(object instanceof SkinnedMesh))
    return extent.addGeometry(object.geometry, object.matrixWorld);
  object.computeBoundingBox();
  extent.addBox(object.boundingBox, object.matrixWorld);
  object.boundingBox = null; // It holds for this pose only.
}

export class Meshes {
  readonly group = new Group();
  readonly #nodes = new Map<Object3D, ReplicaNode>();
  readonly #instances: Instances;
  readonly #rigs: Rigs;

  constructor(instances: Instances, rigs: Rigs) {
    this.#instances = instances;
    this.#rigs = rigs;
  }

  build(blueprint: Blueprint): Visual[] {
    const { node, props } = blueprint;
    const file = props.file('asset');
    const index = props.has('mesh') ? props.index('mesh') : 0;
    const model = file === undefined ? undefined : blueprint.model(file);
    if (model === LOADING) return [];
    if (!model || !file || index === undefined) return buildPlaceholder(blueprint, this.#instances);

    for (const name of model.missing) blueprint.complain(`${quote(file)} lacks ${quote(name)}`);
    const primitives = model.meshes.at(index) ?? `the file has ${model.meshes.length}`;
    if (typeof primitives === 'string') {
      blueprint.complain(`cannot show mesh ${index} of ${quote(file)}: ${primitives}`);
      return buildPlaceholder(blueprint, this.#instances);
    }

    const skinIndex = props.index('skin');
    const skin = skinIndex === undefined ? undefined : model.skins.at(skinIndex);
    if (skinIndex !== undefined && !skin)
      blueprint.complain(`${quote(file)} has no skin ${skinIndex}`);
    const rig = skin && this.#rigs.build(blueprint, skin);
    const source = model.nodes.at(props.index('gltfNode') ?? Infinity);
    const { weights, copies = [undefined] } = source?.mesh === index ? source : {};
    const tint = props.color('color');

    const visuals: Visual[] = rig ? [rig] : [];
    for (const primitive of primitives) {
      const style = {
        geometry: () => primitive.geometry,
        material: primitive.material as Material,
      };
      const look = { key: primitive.uuid, makeStyle: () => style };
      for (const offset of copies) {
        if (!rig && canInstance(primitive)) {
          visuals.push(this.#instances.add(node, look, tint ?? WHITE, offset));
          continue;
        }
        const object = copyOf(primitive, rig?.skeleton);
        if (weights && object.morphTargetInfluences) object.morphTargetInfluences = weights;
        visuals.push(this.#addObject(node, object, tint, offset));
      }
    }
    return visuals;
  }

  /** Lines and points have no surface to hit. */
  raycast(raycaster: Raycaster): PickHit[] {
    return [...this.#nodes]
      .filter(([object]) => object instanceof Mesh)
      .flatMap(([object, node]) =>
        raycaster.intersectObject(object).map(({ distance, point }) => ({ node, distance, point })),
      );
  }

  #addObject(node: ReplicaNode, object: Primitive, tint?: Color, offset?: Matrix4): Visual {
    const tinted = tint && (object.material as Material & { color: Color }).clone();
    if (tinted) {
      tinted.color.multiply(tint);
      object.material = tinted;
    }
    object.renderOrder = node.effectiveLayer;
    this.group.add(object);
    this.#nodes.set(object, node);
    const place = () => setMatrix(object, worldOf(node, offset));
    place();
    return {
      place,
      measure: (extent) => measureObject(extent, object),
      dispose: () => {
        this.#nodes.delete(object.removeFromParent());
        tinted?.dispose();
      },
    };
  }
}
