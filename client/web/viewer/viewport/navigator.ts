import {
  type Box3,
  MOUSE,
  type Object3DJSON,
  ObjectLoader,
  OrthographicCamera,
  PerspectiveCamera,
  TOUCH,
  Vector3,
  type Vector3Tuple,
} from 'three';
import { OrbitControls } from 'three/addons/controls/OrbitControls.js';

import type { NodeId, Replica, ReplicaNode } from '../../src/index.js';
import { OVERVIEW_DIRECTION, setDepthRange } from '../../src/three/camera.js';
import { type Camera, frameBox, type SceneBinding } from '../../src/three/index.js';
import type { Context } from '../context.js';

const KEY_TURN = Math.PI / 24;
const KEY_PAN = 30;
const KEY_ZOOM = 0.85;

/** It is held by id, to outlast a reconnection. */
interface Followed {
  id: NodeId;
  /** Where the camera last saw it. */
  place: Vector3Tuple;
}

/** Where the user looks from, as JSON. */
export interface View {
  prefersScene: boolean;
  camera: Object3DJSON;
  target: Vector3Tuple;
  followed?: Followed;
}

/**
 * Chooses between the scene's camera and the user's own, which starts where the scene's was. The
 * user's own can move along with a node.
 */
export class Navigator {
  /** A tool that takes over a drag turns these off meanwhile. */
  readonly controls: OrbitControls<Camera>;
  readonly #binding: SceneBinding;
  readonly #replica: Replica;
  readonly #onChange: () => void;
  #prefersScene = true;
  #hasBeenAimed = false;
  #followed: Followed | undefined;

  constructor(canvas: HTMLCanvasElement, { binding, replica }: Context, onChange: () => void) {
    this.#replica = replica;
    this.#binding = binding;
    this.#onChange = onChange;
    const camera = new PerspectiveCamera(40);
    camera.position.copy(OVERVIEW_DIRECTION).multiplyScalar(12);
    // Before the controls hear of a gesture, they must be where the picture is.
    canvas.addEventListener('pointerdown', () => this.#copySceneCamera());
    canvas.addEventListener('wheel', () => this.takeOver(), { passive: true });
    canvas.addEventListener('keydown', (event) => this.#onKey(event));
    this.controls = new OrbitControls<Camera>(camera, canvas);
    this.controls.zoomToCursor = true;
    this.controls.minDistance = 1e-4;
    this.controls.addEventListener('change', onChange);
  }

  get isOrbiting(): boolean {
    return !this.#prefersScene || !this.#binding.camera;
  }

  get camera(): Camera {
    if (this.#prefersScene && this.#binding.camera) return this.#binding.camera;
    setDepthRange(this.controls.object, this.controls.getDistance());
    return this.controls.object;
  }

  /** Undefined until the user's own camera has been aimed. */
  get view(): View | undefined {
    if (!this.#hasBeenAimed) return undefined;
    const { object, target } = this.controls;
    object.updateMatrix();
    return {
      prefersScene: this.#prefersScene,
      camera: object.toJSON(),
      target: target.toArray(),
      followed: this.#followed,
    };
  }

  set view({ prefersScene, camera, target, followed }: View) {
    this.#followed = followed;
    [this.#prefersScene, this.#hasBeenAimed] = [prefersScene, true];
    this.controls.target.fromArray(target);
    this.#steer(new ObjectLoader().parse(camera) as Camera);
    this.#onChange();
  }

  get followed(): ReplicaNode | undefined {
    return this.#followed && this.#replica.get(this.#followed.id);
  }

  /** Brings `middle` to the middle of the picture, and from then on moves as the node does. */
  follow(node: ReplicaNode, middle: Vector3): void {
    this.takeOver();
    this.#prefersScene = false;
    this.#followed = { id: node.id, place: new Vector3().fromArray(node.world, 12).toArray() };
    this.#shift(middle.clone().sub(this.controls.target));
  }

  stopFollowing(): void {
    this.#followed = undefined;
  }

  /** Call this before each picture. */
  keepUp(): void {
    const node = this.followed;
    if (!node && this.#replica.isWhole) this.stopFollowing();
    if (!node || !this.#followed) return;
    const before = new Vector3(...this.#followed.place);
    const now = new Vector3().fromArray(node.world, 12);
    if (now.equals(before) || !Number.isFinite(now.length())) return;
    this.#followed = { id: node.id, place: now.toArray() };
    this.#shift(now.sub(before));
  }

  followScene(): void {
    this.stopFollowing();
    this.#prefersScene = true;
    this.#onChange();
  }

  /** Leaves the scene's camera, with no jump in the picture. */
  takeOver(): void {
    this.#copySceneCamera();
    this.keepDragging();
  }

  /** The same for a drag under way, which has begun from the scene's camera already. */
  keepDragging(): void {
    // Without a camera in the scene there is nothing to leave, and one that comes is followed.
    if (this.#binding.camera) this.#prefersScene = false;
    this.#hasBeenAimed = true;
    this.#onChange();
  }

  frame(box: Box3): void {
    this.takeOver();
    this.#aim(box);
  }

  /** Aims at the first things to appear, unless the user has chosen a view by then. */
  frameOnce(): void {
    if (this.#hasBeenAimed || !this.#binding.isComplete) return;
    const box = this.#binding.bounds();
    if (!box.isEmpty()) this.#aim(box);
  }

  #shift(by: Vector3): void {
    this.controls.object.position.add(by);
    this.controls.target.add(by);
    this.controls.update();
    this.#onChange();
  }

  #aim(box: Box3): void {
    this.#hasBeenAimed = true;
    this.controls.target.copy(frameBox(this.controls.object, box));
    this.controls.update();
    this.#onChange();
  }

  #copySceneCamera(): void {
    if (this.isOrbiting) return;
    const { controls } = this;
    const camera = this.camera.clone();
    const forward = camera.getWorldDirection(new Vector3());
    const depth = this.#binding.bounds().getCenter(new Vector3()).sub(camera.position).dot(forward);
    controls.target
      .copy(camera.position)
      .addScaledVector(forward, depth > Math.abs(camera.near) ? depth : 10);
    this.#steer(camera);
  }

  #steer(camera: Camera): void {
    const { controls } = this;
    const isFlat = camera instanceof OrthographicCamera;
    controls.object = camera;
    controls.mouseButtons.LEFT = isFlat ? MOUSE.PAN : MOUSE.ROTATE;
    controls.touches.ONE = isFlat ? TOUCH.PAN : TOUCH.ROTATE;
    controls.update();
  }

  #onKey(event: KeyboardEvent): void {
    const { controls } = this;
    const step = (x: number, y: number) => () => {
      if (event.shiftKey || controls.mouseButtons.LEFT === MOUSE.PAN) {
        return controls.pan(x * KEY_PAN, y * KEY_PAN);
      }
      controls.rotateLeft(x * KEY_TURN);
      controls.rotateUp(y * KEY_TURN);
    };
    const moves: Partial<Record<string, () => void>> = {
      ArrowLeft: step(1, 0),
      ArrowRight: step(-1, 0),
      ArrowUp: step(0, 1),
      ArrowDown: step(0, -1),
      '+': () => controls.dollyIn(KEY_ZOOM),
      '=': () => controls.dollyIn(KEY_ZOOM),
      '-': () => controls.dollyOut(KEY_ZOOM),
    };
    const move = moves[event.key];
    if (!move || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    this.takeOver();
    move();
  }
}
