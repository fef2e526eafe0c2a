// Paints sprites in draw order. Neighbors in that order with one picture share a draw call.
import {
  Color,
  DoubleSide,
  Group,
  Matrix4,
  MeshBasicMaterial,
  PlaneGeometry,
  type Raycaster,
} from 'three';

import type { ReplicaNode } from '../replica/types.js';
import { Batch, type PickHit, type Member } from './batch.js';
import type { Picture } from './picture.js';
import { type Blueprint, LOADING, PLACEHOLDER_COLOR, type Visual, worldOf } from './visual.js';

interface Sprite extends Member {
  readonly picture: Picture | undefined;
  readonly opacity: number;
  /** Equal for sprites that can share a batch. */
  readonly key: string;
  batch?: Batch<Sprite>;
}

function materialFor({ picture, opacity }: Sprite): MeshBasicMaterial {
  const material = new MeshBasicMaterial({
    opacity,
    transparent: true,
    depthWrite: false,
    polygonOffset: true, // It wins against a mesh in its own plane.
    polygonOffsetFactor: -1,
    polygonOffsetUnits: -1,
    side: DoubleSide,
    forceSinglePass: true,
    toneMapped: false,
  });
  picture?.applyTo(material);
  return material;
}

export class Sprites {
  readonly group = new Group();
  readonly #quad = new PlaneGeometry();
  readonly #sprites = new Map<ReplicaNode, Sprite>();
  #runs: { key: string; batch: Batch<Sprite> }[] = [];
  #order: readonly ReplicaNode[] = [];
  #isSorted = true;

  build(blueprint: Blueprint): Visual[] {
    const { node, props } = blueprint;
    const image = props.file('image');
    const picture = image === undefined ? undefined : blueprint.picture(image);
    if (picture === LOADING) return [];

    const isBroken = props.has('image') && !picture;
    const [width, height] = props.size('size') ?? [picture?.aspect ?? 1, 1];
    const opacity = props.number('opacity', 1) ?? 1;
    const sprite: Sprite = {
      node,
      picture,
      opacity,
      color: props.color('color') ?? new Color(isBroken ? PLACEHOLDER_COLOR : 0xffffff),
      offset: new Matrix4().makeScale(width, height, 1),
      key: [picture?.texture.id, opacity, node.effectiveLayer].join(),
      slot: 0,
    };
    this.#sprites.set(node, sprite);
    this.#isSorted = false;
    return [
      {
        place: () => sprite.batch?.place(sprite),
        measure: (extent) => extent.addGeometry(this.#quad, worldOf(node, sprite.offset)),
        dispose: () => {
          if (this.#sprites.get(node) === sprite) this.#sprites.delete(node);
          this.#isSorted = false;
        },
      },
    ];
  }

  /** Call this when a node may have a new place in the tree. */
  checkOrder(drawOrder: () => readonly ReplicaNode[]): void {
    if (this.#sprites.size && drawOrder() !== this.#order) this.#isSorted = false;
  }

  /** Makes the batches again if need be, and says whether it did. */
  sort(drawOrder: () => readonly ReplicaNode[]): boolean {
    if (this.#isSorted) return false;
    this.#isSorted = true;
    const spare = new Map<string, Batch<Sprite>[]>();
    for (const { key, batch } of this.#runs.reverse()) {
      batch.clear();
      if (!spare.get(key)?.push(batch)) spare.set(key, [batch]);
    }

    const runs = (this.#runs = [] as { key: string; batch: Batch<Sprite> }[]);
    this.#order = this.#sprites.size ? drawOrder() : [];
    for (const node of this.#order) {
      const sprite = this.#sprites.get(node);
      if (!sprite) continue;
      const { key } = sprite;
      if (runs.at(-1)?.key !== key) {
        runs.push({ key, batch: spare.get(key)?.pop() ?? this.#makeBatch(sprite) });
      }
      sprite.batch = runs[runs.length - 1].batch;
      sprite.batch.add(sprite);
    }
    // Meshes take the whole number of their layer, and its sprites follow them.
    runs.forEach(({ batch }, i) => {
      batch.renderOrder = batch.members[0].node.effectiveLayer + (i + 1) / (runs.length + 1);
    });
    for (const batch of [...spare.values()].flat()) batch.dispose();
    return true;
  }

  /** The sprite painted last where the ray passes, among those no farther than `limit`. */
  pick(raycaster: Raycaster, limit: number): PickHit | undefined {
    for (const { batch } of [...this.#runs].reverse()) {
      const hit = batch
        .raycast(raycaster)
        .sort((a, b) => b.member.slot - a.member.slot)
        .find(
          ({ distance, member, uv }) => distance <= limit && !(uv && member.picture?.isClearAt(uv)),
        );
      if (hit) return hit;
    }
    return undefined;
  }

  dispose(): void {
    for (const { batch } of this.#runs.splice(0)) batch.dispose();
    this.#quad.dispose();
  }

  #makeBatch(sprite: Sprite): Batch<Sprite> {
    const material = materialFor(sprite);
    const style = { material, geometry: () => this.#quad, dispose: () => material.dispose() };
    return new Batch(this.group, style);
  }
}
