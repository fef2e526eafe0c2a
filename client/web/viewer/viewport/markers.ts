import {
  CanvasTexture,
  Group,
  Sprite,
  SpriteMaterial,
  SRGBColorSpace,
  type Vector2,
  Vector3,
} from 'three';

import type { Replica, ReplicaNode } from '../../src/index.js';
import type { Camera } from '../../src/three/index.js';
import { iconPath } from '../ui/icons.js';
import { OVERLAY_ORDER, viewHeightAt } from './highlight.js';

const COLORS = { light: '#f5bd5b', camera: '#62d5c4' };
const SIZE = 26;
const MAX_MARKERS = 256;

function materialFor(type: keyof typeof COLORS): SpriteMaterial {
  const canvas = new OffscreenCanvas(64, 64);
  const pen = canvas.getContext('2d');
  if (pen) {
    Object.assign(pen, { fillStyle: '#151922cc', strokeStyle: COLORS[type], lineWidth: 1.4 });
    pen.arc(32, 32, 31, 0, 2 * Math.PI);
    pen.fill();
    pen.setTransform(2.5, 0, 0, 2.5, 12, 12);
    pen.stroke(new Path2D(iconPath(type)));
  }
  const map = new CanvasTexture(canvas);
  map.colorSpace = SRGBColorSpace;
  return new SpriteMaterial({ map, depthTest: false, toneMapped: false });
}

/** Icons for lights and cameras, which have nothing of their own to see or to click. */
export class Markers {
  readonly object = new Group();
  readonly #materials = new Map([
    ['light', materialFor('light')],
    ['camera', materialFor('camera')],
  ]);
  readonly #sprites = new Map<ReplicaNode, Sprite>();

  constructor(replica: Replica, onChange: () => void) {
    replica.on('change', ({ reset, added, changed, removed, left, moved }) => {
      const gone = reset ? [...this.#sprites.keys()] : [...removed, ...left];
      let isDifferent = moved.some((node) => this.#sprites.has(node));
      for (const node of gone) isDifferent = this.#mark(node, undefined) || isDifferent;
      for (const node of [...added, ...changed]) {
        const material = node.isShown ? this.#materials.get(node.type) : undefined;
        isDifferent = this.#mark(node, material) || isDifferent;
      }
      if (isDifferent && this.object.visible) onChange();
    });
  }

  follow(camera: Camera, pictureHeight: number): void {
    for (const [node, sprite] of this.#sprites) {
      sprite.position.fromArray(node.world, 12);
      sprite.scale.setScalar((SIZE / pictureHeight) * viewHeightAt(camera, sprite.position));
    }
  }

  /** `point` runs from -1 to 1 across the picture, whose `size` is in pixels. */
  pick(point: Vector2, camera: Camera, size: Vector2): ReplicaNode | undefined {
    for (const [node, sprite] of this.object.visible ? this.#sprites : []) {
      const { x, y, z } = new Vector3().copy(sprite.position).project(camera);
      const isNear = Math.hypot((x - point.x) * size.x, (y - point.y) * size.y) < SIZE;
      if (isNear && Math.abs(z) < 1) return node;
    }
    return undefined;
  }

  /** Gives a node that icon or none, and says whether that was a change. */
  #mark(node: ReplicaNode, material: SpriteMaterial | undefined): boolean {
    if (this.#sprites.get(node)?.material === material) return false;
    this.#sprites.get(node)?.removeFromParent();
    this.#sprites.delete(node);
    if (material && this.#sprites.size < MAX_MARKERS) {
      const sprite = new Sprite(material);
      sprite.renderOrder = OVERLAY_ORDER;
      this.#sprites.set(node, sprite);
      this.object.add(sprite);
    }
    return true;
  }
}
