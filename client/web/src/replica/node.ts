import type { Box, JsonObject, NodeId, ProcessMode } from '../commands/types.js';
import { type Affine, identity, transformBox } from '../math/affine.js';
import type { QuantizedPose } from './binary_pose.js';
import type { Detour } from './detour.js';
import type { Track } from './track.js';
import type { ReplicaNode } from './types.js';

export const ROOT = 1;
export const NO_ITEMS: readonly never[] = Object.freeze([]);
export const NO_KEYS: Readonly<JsonObject> = Object.freeze({});

export class Node implements ReplicaNode {
  readonly id: NodeId;
  parent: Node | null = null;
  order = 0;
  depth = 0;

  name = '';
  type = 'node';
  visible = true;
  isVisible = true;
  isShown = false;
  layer: number | null = null;
  effectiveLayer = 0;
  processMode: ProcessMode = 'inherit';
  groups: readonly string[] = NO_ITEMS;
  props = NO_KEYS;
  content: string | null = null;
  bounds: Readonly<Box> | null = null;
  fields = NO_KEYS;

  readonly world = identity();
  local: Affine | null = null;
  hasPose = false;
  /** It has gone from the tree, but not yet from the moment shown. It is in no list of changes. */
  isDeparting = false;
  quantized: QuantizedPose | null = null;
  /** Null while it is shown at the latest pose that the server sent. */
  track: Track | null = null;
  /** Null unless it is shown at a moment before it got its parent. */
  detour: Detour | null = null;

  /** See `Turn`. */
  marks = 0;
  markedIn = 0;

  /** Its children in any order. A set, so that one among very many can leave at once. */
  childSet: Set<Node> | null = null;
  /** Sorted when someone looks, which a frame that shuffles many siblings never does. */
  #children: readonly Node[] | null = NO_ITEMS;

  constructor(id: NodeId) {
    this.id = id;
  }

  get children(): readonly Node[] {
    return (this.#children ??= [...(this.childSet ?? [])].sort((a, b) => a.order - b.order));
  }

  get childCount(): number {
    return this.childSet?.size ?? 0;
  }

  get path(): string | null {
    return pathOf(this);
  }

  get worldBounds(): Box | null {
    return this.bounds && transformBox(this.world, this.bounds);
  }

  /** Its pose at the moment shown, in the stream's space. A detour overrules it. */
  get shown(): Affine {
    return this.detour?.local ?? this.local ?? this.world;
  }

  place(parent: Node | null, order: number): void {
    if (this.parent) {
      this.parent.childSet?.delete(this);
      this.parent.#children = null;
    }
    this.parent = parent;
    this.order = order;
    if (parent) {
      (parent.childSet ??= new Set()).add(this);
      parent.#children = null;
    }
  }
}

function pathOf(node: Node): string | null {
  const names = [];
  for (; node.parent; node = node.parent) {
    if (node.name === '' || node.name.includes('/')) return null;
    names.push(node.name);
  }
  return node.id === ROOT ? `/${names.reverse().join('/')}` : null;
}
