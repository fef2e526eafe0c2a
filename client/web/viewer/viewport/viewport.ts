import {
  NeutralToneMapping,
  PerspectiveCamera,
  Plane,
  Raycaster,
  Triangle,
  Vector2,
  Vector3,
  WebGLRenderer,
} from 'three';

import type { ReplicaNode, Vec3 } from '../../src/index.js';
import { setAspect } from '../../src/three/index.js';
import { worldOf } from '../../src/three/visual.js';
import { Colliders } from '../colliders/overlay.js';
import type { Context } from '../context.js';
import type { Site } from '../editing/operations.js';
import { setAttributes } from '../ui/dom.js';
import { clickTarget } from './clicks.js';
import { Gizmo } from './gizmo.js';
import { Grid } from './grid.js';
import { Highlight } from './highlight.js';
import { Markers } from './markers.js';
import { Navigator } from './navigator.js';
import { pointIn, watchPointer } from './pointer.js';

const MAX_PIXEL_RATIO = 2;
/** How far apart in the picture the rays are that find a surface's slope. */
const PROBE = 1e-3;
/** A surface whose normal points up less than this is a wall, and new things go this far from it. */
const WALL = { steepness: 0.7, gap: 0.6 };

/** Undefined in a browser without WebGL 2. */
export function makeRenderer(): WebGLRenderer | undefined {
  try {
    const renderer = new WebGLRenderer({ antialias: true, alpha: true });
    renderer.toneMapping = NeutralToneMapping;
    return renderer;
  } catch {
    return undefined;
  }
}

/** The picture, with what the viewer draws over the scene. It is drawn only when it changes. */
export class Viewport {
  readonly navigator: Navigator;
  readonly gizmo: Gizmo;
  readonly colliders: Colliders;
  /** The names of others, to lay over the canvas. */
  readonly tags: HTMLElement;
  /** Whether the grid and the icons of lights and cameras show while orbiting. */
  hasGuides = true;

  readonly #context: Context;
  readonly #grid = new Grid();
  readonly #highlight: Highlight;
  readonly #markers: Markers;
  readonly #size = new Vector2();
  #isDrawn = false;

  constructor(
    context: Context,
    readonly renderer: WebGLRenderer,
    onMenu: (event: MouseEvent) => void,
  ) {
    const { binding, replica, selection } = (this.#context = context);
    const canvas = renderer.domElement;
    const invalidate = () => this.invalidate();
    this.navigator = new Navigator(canvas, context, invalidate);
    this.#highlight = new Highlight(context, invalidate);
    this.#markers = new Markers(replica, invalidate);
    this.gizmo = new Gizmo(context, canvas, this.navigator, invalidate);
    this.colliders = new Colliders(context, invalidate);
    this.tags = this.#highlight.tags;
    const overlays = [this.#grid, this.#highlight, this.#markers, this.colliders, this.gizmo];
    binding.scene.add(...overlays.map(({ object }) => object));

    setAttributes(canvas, { tabindex: 0, role: 'application', 'aria-label': 'The scene' });
    canvas.addEventListener('webglcontextrestored', invalidate);
    canvas.ondblclick = () => selection.node && this.frame();
    watchPointer(canvas, {
      onClick: (event) => {
        if (this.gizmo.hasMoved) return;
        const isAdding = event.ctrlKey || event.metaKey || event.shiftKey;
        const hit = this.pick(pointIn(canvas, event));
        const node = hit && clickTarget(hit, selection, event.button === 0 && !isAdding);
        if (event.button === 2) {
          if (node && !selection.has(node)) selection.select(node);
          onMenu(event);
        } else if (event.button === 0) {
          if (!isAdding) selection.select(node);
          else if (node) selection.toggle(node);
        }
      },
      onDrag: () => this.gizmo.isHeld || this.navigator.keepDragging(),
    });
  }

  invalidate(): void {
    this.#isDrawn = false;
  }

  /** Call this on each animation frame, with what the binding's `update` gave. */
  draw(hasSceneChanged: boolean): void {
    this.#fitCanvas();
    // A node that is dragged would run away from the pointer, with the picture after it.
    if (!this.gizmo.isBusy) this.navigator.keepUp();
    if (hasSceneChanged) this.#highlight.remeasure();
    else if (this.#isDrawn && !this.#highlight.isBehind) return;
    if (!this.#size.x || !this.#size.y) return;

    const { navigator } = this;
    setAspect(navigator.camera, this.#size.x / this.#size.y);
    navigator.frameOnce();
    const { camera, controls } = navigator;
    this.#markers.object.visible = this.hasGuides && navigator.isOrbiting;
    this.#grid.object.visible = this.#markers.object.visible && camera instanceof PerspectiveCamera;
    this.#grid.follow(
      controls.target,
      Math.max(controls.getDistance(), Math.abs(camera.position.y)),
    );
    this.#markers.follow(camera, this.#size.y);
    this.colliders.follow();
    this.gizmo.follow(camera);
    this.#highlight.follow(camera, !this.gizmo.isShown);
    this.#isDrawn = true;
    this.renderer.render(this.#context.binding.scene, camera);
  }

  /** `point` runs from -1 to 1 across the picture. */
  pick(point: Vector2): ReplicaNode | undefined {
    return (
      this.#markers.pick(point, this.navigator.camera, this.#size) ??
      this.#context.binding.pick(this.#rayThrough(point))?.node
    );
  }

  /**
   * A place for something new: on what is under the pointer, or in the middle of the picture. Where
   * there is nothing, that is the ground.
   */
  siteAt(event?: MouseEvent): Site {
    const { camera, controls } = this.navigator;
    const canvas = this.renderer.domElement;
    const point = event?.target === canvas ? pointIn(canvas, event) : new Vector2();
    const { ray } = this.#rayThrough(point);
    const isFlat = !(camera instanceof PerspectiveCamera) && Math.abs(ray.direction.z) > 0.9;
    const ground = new Plane(isFlat ? new Vector3(0, 0, 1) : new Vector3(0, 1, 0));
    const reach = controls.getDistance();
    const distance = ray.distanceToPlane(ground) ?? Infinity;
    const found =
      (isFlat ? undefined : this.#footingAt(point)) ??
      ray.at(isFlat || distance < 10 * reach ? distance : reach, new Vector3());
    const rounded = (it: number) => (Number.isFinite(it) ? Number(it.toFixed(2)) : 0);
    return { position: found.toArray().map(rounded) as Vec3, isFlat };
  }

  /** Has the picture move along with the selected node, or if it does so already, stops that. */
  toggleFollowing(): void {
    const { binding, selection } = this.#context;
    const { node } = selection;
    if (!node || node === this.navigator.followed) return this.navigator.stopFollowing();
    const box = binding.bounds(node);
    const middle = new Vector3().fromArray(node.world, 12);
    this.navigator.follow(node, box.isEmpty() ? middle : box.getCenter(middle));
  }

  /** Fills the picture with the selection, or without one, the scene. */
  frame(): void {
    const { binding, selection } = this.#context;
    const { node, tops } = selection;
    const box = binding.bounds(node);
    for (const other of tops) if (other !== node) box.union(binding.bounds(other));
    if (node && box.isEmpty()) {
      const size = binding.bounds().getSize(new Vector3()).length() / 8;
      const origin = new Vector3().setFromMatrixPosition(worldOf(node));
      box.setFromCenterAndSize(origin, new Vector3().setScalar(size));
    }
    if (node !== this.navigator.followed) this.navigator.stopFollowing();
    this.navigator.frame(box);
  }

  /** What is seen at a point of the picture, or if nothing can stand there, the floor before it. */
  #footingAt({ x, y }: Vector2): Vector3 | undefined {
    const { binding } = this.#context;
    const hitAt = (right: number, up: number) =>
      binding.pick(this.#rayThrough(new Vector2(x + right, y + up)));
    const hit = hitAt(0, 0);
    if (!hit) return undefined;
    const [right, above] = [hitAt(PROBE, 0), hitAt(0, PROBE)];
    if (right?.node !== hit.node || above?.node !== hit.node) return hit.point;
    const normal = Triangle.getNormal(hit.point, right.point, above.point, new Vector3());
    if (normal.y > WALL.steepness) return hit.point;

    const before = hit.point.clone().addScaledVector(normal, WALL.gap);
    // From just under what was hit, which may be a ceiling.
    before.y = hit.point.y - PROBE;
    const floor = binding.pick(new Raycaster(before, new Vector3(0, -1, 0)));
    return floor?.point ?? before.setY(Math.min(before.y, 0));
  }

  #rayThrough(point: Vector2): Raycaster {
    const { camera } = this.navigator;
    const raycaster = new Raycaster();
    raycaster.setFromCamera(point, camera);
    raycaster.ray.origin.set(point.x, point.y, -1).unproject(camera); // Where the view begins.
    return raycaster;
  }

  #fitCanvas(): void {
    const { clientWidth, clientHeight } = this.renderer.domElement;
    const ratio = Math.min(devicePixelRatio, MAX_PIXEL_RATIO);
    const isSame = this.#size.x === clientWidth && this.#size.y === clientHeight;
    if (isSame && ratio === this.renderer.getPixelRatio()) return;
    this.#size.set(clientWidth, clientHeight);
    this.renderer.setDrawingBufferSize(clientWidth, clientHeight, ratio);
    this.invalidate();
  }
}
