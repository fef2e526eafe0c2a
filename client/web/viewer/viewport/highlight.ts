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

import type { ReplicaNode } from '../../src/index.js';
import type { Camera } from '../../src/three/index.js';
import { setMatrix, worldOf } from '../../src/three/visual.js';
import type { Context } from '../context.js';
import type { Person } from '../people/people.js';
import { element, setText } from '../ui/dom.js';
import { icon, setIcon } from '../ui/icons.js';
import { throttled } from '../ui/throttle.js';

/** Above every layer. */
export const OVERLAY_ORDER = 1000;
/** As a part of the picture's height. */
const AXIS_LENGTH = 0.05;
const MAX_OWN_MARKS = 100;
const MAX_MARKS = 200;
const ON_TOP = { depthTest: false, transparent: true, toneMapped: false };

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

/** Why a node is marked. */
interface Claim {
  node: ReplicaNode;
  color: string;
  names: string[];
  isLocked: boolean;
}

/** Brackets around a subtree, and a tag above it with the names of others who have it. */
class Mark {
  readonly brackets;
  readonly #lock = icon('lock');
  readonly #names = element('span');
  readonly tag = element('span', { class: 'tag' }, this.#lock, this.#names);
  readonly #drawnAt = new Matrix4();
  /** In the node's own space, so it moves with the node between measurements. */
  box: Box3 | undefined;

  constructor(
    public claim: Claim,
    corners: BufferGeometry,
  ) {
    this.brackets = new LineSegments(corners, new LineBasicMaterial(ON_TOP));
    this.brackets.renderOrder = OVERLAY_ORDER;
  }

  get isBehind(): boolean {
    return !worldOf(this.claim.node).equals(this.#drawnAt);
  }

  follow(camera: Camera): void {
    const { node, color, names, isLocked } = this.claim;
    const world = this.#drawnAt.copy(worldOf(node));
    const top = new Vector3().setFromMatrixPosition(world);
    const box = this.box?.isEmpty() === false ? this.box : undefined;
    this.brackets.visible = box !== undefined;
    this.brackets.material.color.set(color);
    if (box) {
      const fit = new Matrix4().scale(box.getSize(new Vector3())).setPosition(box.getCenter(top));
      setMatrix(this.brackets, fit.premultiply(world));
      const around = box.clone().applyMatrix4(world);
      around.getCenter(top).setY(around.max.y);
    }
    const { x, y, z } = top.project(camera);
    this.tag.hidden = !names.length || !(Math.max(Math.abs(x), Math.abs(y), Math.abs(z)) < 1);
    setText(this.#names, names.slice(0, 3).join(', ') + (names.length > 3 ? '…' : ''));
    setIcon(this.#lock, isLocked ? 'lock' : undefined);
    this.tag.style.setProperty('--person', color);
    Object.assign(this.tag.style, { left: `${50 + 50 * x}%`, top: `${50 - 50 * y}%` });
  }

  dispose(): void {
    this.brackets.removeFromParent().material.dispose();
    this.tag.remove();
  }
}

/** Marks what is selected, by the user or by others, and what others have locked. */
export class Highlight {
  readonly #axes = new AxesHelper().setColors(0xff7b86, 0x7fd98a, 0x6ea1ff);
  readonly object = new Group().add(this.#axes);
  readonly tags = element('div', { class: 'tags' });
  readonly #context: Context;
  readonly #onChange: () => void;
  readonly #corners = makeBrackets();
  readonly #marks = new Map<ReplicaNode, Mark>();

  /** Measures the subtrees again before long. A large or skinned one takes a while. */
  readonly remeasure = throttled(() => this.#measure(), 30);

  constructor(context: Context, onChange: () => void) {
    this.#context = context;
    this.#onChange = onChange;
    Object.assign(this.#axes.material, ON_TOP);
    this.#axes.renderOrder = OVERLAY_ORDER;
    context.selection.on('change', () => {
      this.#choose();
      this.#measure();
    });
    context.people.on('change', () => this.#choose());
    context.replica.on('change', ({ reset, added, removed }) => {
      if (reset || added.length || removed.length) this.#choose();
    });
  }

  /** A marked node has moved since the last picture, though it may draw nothing. */
  get isBehind(): boolean {
    return [...this.#marks.values()].some((mark) => mark.isBehind);
  }

  follow(camera: Camera, wantsAxes: boolean): void {
    for (const mark of this.#marks.values()) mark.follow(camera);
    const { node } = this.#context.selection;
    this.#axes.visible = wantsAxes && node !== undefined;
    if (!node) return;
    const origin = new Vector3().setFromMatrixPosition(worldOf(node));
    const length = new Vector3().setScalar(AXIS_LENGTH * viewHeightAt(camera, origin));
    const turned = new Matrix4().extractRotation(worldOf(node));
    setMatrix(this.#axes, turned.scale(length).setPosition(origin));
  }

  #claims(): Map<ReplicaNode, Claim> {
    const { client, replica, selection, people } = this.#context;
    const claims = new Map<ReplicaNode, Claim>();
    const note = (node: ReplicaNode | undefined, { name, color, isMe }: Person, isLock = false) => {
      if (!node || (claims.size >= MAX_MARKS && !claims.has(node))) return;
      const claim = claims.get(node) ?? { node, color, names: [], isLocked: false };
      claims.set(node, claim);
      if (isMe) return;
      if (!claim.names.length) claim.color = color;
      if (!claim.names.includes(name)) claim.names.push(name);
      claim.isLocked ||= isLock;
    };
    const me = people.get(client.server.client);
    for (const node of selection.nodes.slice(-MAX_OWN_MARKS)) note(node, me);
    for (const [id, holder] of client.roster.locks) {
      if (holder !== me.id) note(replica.get(id), people.get(holder), true);
    }
    for (const [id, selectors] of people.selectors) {
      for (const person of selectors.slice(0, 4)) note(replica.get(id), person);
    }
    return claims;
  }

  #choose(): void {
    const claims = this.#claims();
    if (!claims.size && !this.#marks.size) return;
    for (const [node, mark] of this.#marks) {
      if (claims.has(node)) continue;
      mark.dispose();
      this.#marks.delete(node);
    }
    for (const [node, claim] of claims) {
      const mark = this.#marks.get(node) ?? new Mark(claim, this.#corners);
      mark.claim = claim;
      if (this.#marks.has(node)) continue;
      this.#marks.set(node, mark);
      this.object.add(mark.brackets);
      this.tags.append(Object.assign(mark.tag, { hidden: true }));
    }
    this.remeasure();
    this.#onChange();
  }

  #measure(): void {
    for (const [node, mark] of this.#marks) {
      const before = mark.box;
      mark.box = this.#context.binding.bounds(node, worldOf(node).clone().invert());
      if (!before?.equals(mark.box)) this.#onChange();
    }
  }
}
