// Draws the colliders over the scene, as the server has them.
//
// The server gives each shape relative to its node, so motion needs nothing from it. A shape may
// change with no frame to say so, as when its file has been read, so the overlay asks for news
// every so often. All convex shapes share one buffer of lines, and a mesh has a wireframe of its own.
import {
  BufferAttribute,
  BufferGeometry,
  Color,
  Group,
  LineBasicMaterial,
  LineSegments,
  Matrix4,
  Mesh,
  MeshBasicMaterial,
} from 'three';

import type { BodyKind, Collider, NodeId, ReplicaNode, Requests } from '../../src/index.js';
import { isObject } from '../../src/support/json.js';
import type { Context } from '../context.js';
import { formatCount } from '../ui/format.js';
import { OVERLAY_ORDER } from '../viewport/highlight.js';
import { outlineOf, trianglesOf } from './outlines.js';

const ASK_SECONDS = 0.25;
const MAX_TRIANGLES = 2_000_000;

const KIND_COLORS: Record<BodyKind, string> = {
  dynamic: '#4cff95',
  static: '#4cc9ff',
  kinematic: '#c99bff',
  character: '#ffe14c',
  area: '#ff6ec7',
};

interface Drawn {
  readonly kind: BodyKind;
  /** From the shape's space to its node's. */
  readonly matrix: Matrix4;
  /** Empty for a mesh. */
  readonly outline: Float32Array;
  /** Of a mesh, one for each page. */
  readonly pages: Mesh<BufferGeometry, MeshBasicMaterial>[];
  /** Where its outline is in the shared buffer, or -1 while it is not shown. */
  start: number;
}

function hasActiveBody({ fields: { behaviors, errors } }: ReplicaNode): boolean {
  return isObject(behaviors) && 'body' in behaviors && !(isObject(errors) && 'body' in errors);
}

const LOOK = { transparent: true, depthTest: false, toneMapped: false };

export class Colliders {
  readonly object = new Group();
  readonly #context: Context;
  readonly #onChange: () => void;
  readonly #lines = new LineSegments(
    new BufferGeometry(),
    new LineBasicMaterial({ ...LOOK, vertexColors: true, opacity: 0.85 }),
  );
  readonly #drawn = new Map<NodeId, Drawn>();
  readonly #moved = new Set<NodeId>();
  #triangleCount = 0;
  #isLaidOut = false;
  /** What the server has told so far. A new object makes a reply under way void. */
  #known = { since: 0 };
  #isAsking = false;

  constructor(context: Context, onChange: () => void) {
    this.#context = context;
    this.#onChange = onChange;
    this.object.visible = this.#lines.frustumCulled = false;
    this.object.renderOrder = OVERLAY_ORDER - 1;
    this.object.add(this.#lines);
    context.replica.on('change', ({ reset, added, changed, removed, moved }) => {
      if (!this.isShown) return;
      if (reset) this.#forget();
      const before = this.#moved.size;
      for (const { id } of moved) if (this.#drawn.has(id)) this.#moved.add(id);
      if (this.#moved.size > before) onChange();
      if ([added, changed, removed].some((it) => it.some(({ id }) => this.#drawn.has(id)))) {
        this.#rearrange();
      }
      for (const { id } of removed) if (!context.replica.get(id)) this.#remove(id);
    });
    setInterval(() => void this.#ask(), ASK_SECONDS * 1000);
  }

  get isShown(): boolean {
    return this.object.visible;
  }

  set isShown(isShown: boolean) {
    this.object.visible = isShown;
    this.#forget();
    void this.#ask();
  }

  /** Call this before each picture. */
  follow(): void {
    if (!this.#isLaidOut) this.#layOut();
    for (const id of this.#moved) this.#place(id);
    this.#moved.clear();
  }

  #rearrange(): void {
    this.#isLaidOut = false;
    this.#onChange();
  }

  #forget(): void {
    for (const id of this.#drawn.keys()) this.#remove(id);
    this.#known = { since: 0 };
    this.#context.notices.set('colliders', undefined);
    this.#rearrange();
  }

  async #ask(): Promise<void> {
    const { client, replica } = this.#context;
    if (!this.isShown || this.#isAsking || !replica.isWhole) return;
    const known = this.#known;
    this.#isAsking = true;
    try {
      let [place, stamp]: [Requests['colliders'] | undefined, number?] = [{}];
      while (place) {
        const page = await client.colliders({ since: known.since, ...place });
        if (known !== this.#known) return;
        stamp ??= page.stamp;
        for (const it of page.colliders) this.#take(it, it.node === place.from && !!place.skip);
        const isFull = this.#triangleCount >= MAX_TRIANGLES;
        place = page.next?.skip && isFull ? { from: page.next.from + 1 } : page.next;
      }
      // Only now, since a picture after each page would slow the pages down.
      if (stamp !== known.since) this.#rearrange();
      known.since = stamp ?? 0;
    } catch {
      // The page says elsewhere that it is offline, and the next try starts over.
    } finally {
      this.#isAsking = false;
    }
  }

  #take(collider: Collider, isContinued: boolean): void {
    const { node, kind, shape } = collider;
    if (!isContinued) this.#remove(node);
    const drawn = this.#drawn.get(node) ?? {
      kind,
      matrix: new Matrix4().fromArray(collider.matrix),
      outline: shape === 'mesh' ? new Float32Array() : outlineOf(collider),
      pages: [],
      start: -1,
    };
    this.#drawn.set(node, drawn);
    if (shape === 'mesh') this.#addPage(drawn, collider);
  }

  #addPage({ kind, pages }: Drawn, collider: Collider): void {
    if (this.#triangleCount >= MAX_TRIANGLES) return;
    const look = { ...LOOK, wireframe: true, color: KIND_COLORS[kind], opacity: 0.35 };
    const page = new Mesh(trianglesOf(collider), new MeshBasicMaterial(look));
    page.visible = page.matrixAutoUpdate = false;
    pages.push(page);
    this.object.add(page);
    this.#triangleCount += page.geometry.attributes.position.count / 3;
    if (this.#triangleCount < MAX_TRIANGLES) return;
    const words = `Only ${formatCount(MAX_TRIANGLES)} triangles of the colliders are drawn.`;
    this.#context.notices.set('colliders', words);
  }

  #remove(id: NodeId): void {
    for (const page of this.#drawn.get(id)?.pages ?? []) {
      this.#triangleCount -= page.geometry.attributes.position.count / 3;
      page.removeFromParent().geometry.dispose();
      page.material.dispose();
    }
    this.#drawn.delete(id);
  }

  /** Gives each outline its place in a new buffer. A shape may come before its node does. */
  #layOut(): void {
    const shown: [NodeId, Drawn][] = [];
    let size = 0;
    this.#moved.clear();
    for (const [id, drawn] of this.#drawn) {
      const node = this.#context.replica.get(id);
      const isActive = node !== undefined && hasActiveBody(node);
      for (const page of drawn.pages) page.visible = isActive;
      drawn.start = isActive ? size : -1;
      if (!isActive) continue;
      size += drawn.outline.length;
      shown.push([id, drawn]);
    }
    const colors = new Float32Array(size);
    for (const [id, { kind, outline, start }] of shown) {
      const color = new Color(KIND_COLORS[kind]);
      for (let at = start; at < start + outline.length; at += 3) color.toArray(colors, at);
      this.#moved.add(id);
    }
    this.#lines.geometry.dispose();
    this.#lines.geometry = new BufferGeometry()
      .setAttribute('position', new BufferAttribute(new Float32Array(size), 3))
      .setAttribute('color', new BufferAttribute(colors, 3));
    this.#isLaidOut = true;
  }

  #place(id: NodeId): void {
    const [drawn, node] = [this.#drawn.get(id), this.#context.replica.get(id)];
    if (!drawn || !node || drawn.start < 0) return;
    const { kind, matrix, outline, pages, start } = drawn;
    const ofNode = new Matrix4().fromArray(node.world);
    const world = (kind === 'character' ? new Matrix4().copyPosition(ofNode) : ofNode).multiply(
      matrix,
    );
    for (const page of pages) page.matrix.copy(world);
    const all = this.#lines.geometry.attributes.position;
    const own = all.array.subarray(start, start + outline.length);
    own.set(outline);
    new BufferAttribute(own, 3).applyMatrix4(world);
    all.needsUpdate = true;
  }
}
