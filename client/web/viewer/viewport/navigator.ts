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

import { OVERVIEW_DIRECTION, setDepthRange } from '../../src/three/camera.js';
import { type Camera, frameBox, type SceneBinding } from '../../src/three/index.js';

const KEY_TURN = Math.PI / 24;
const KEY_PAN = 30;
const KEY_ZOOM = 0.85;

/** Where the user looks from, as JSON. */
export interface View {
  prefersScene: boolean;
  camera: Object3DJSON;
  target: Vector3Tuple;
}

/** Chooses between the scene's camera and the user's own, which starts where the scene's was. */
export class Navigator {
  /** A tool that takes over a drag turns these off meanwhile. */
  readonly controls: OrbitControls<Camera>;
  readonly #binding: SceneBinding;
  readonly #onChange: () => void;
  #prefersScene = true;
  #hasBeenAimed = false;

  constructor(canvas: HTMLCanvasElement, binding: SceneBinding, onChange: () => void) {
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
    return { prefersScene: this.#prefersScene, camera: object.toJSON(), target: target.toArray() };
  }

  set view({ prefersScene, camera, target }: View) {
    [this.#prefersScene, this.#hasBeenAimed] = [prefersScene, true];
    this.controls.target.fromArray(target);
    this.#steer(new ObjectLoader().parse(camera) as Camera);
    this.#onChange();
  }

  followScene(): void {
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
