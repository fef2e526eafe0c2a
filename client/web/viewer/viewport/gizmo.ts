import { Group, MathUtils, Matrix4, Object3D, Vector3 } from 'three';
import { TransformControls } from 'three/addons/controls/TransformControls.js';

import type { ReplicaNode } from '../../src/index.js';
import type { Camera } from '../../src/three/index.js';
import type { Context } from '../context.js';
import { Drag, type DragMode } from './drag.js';
import { OVERLAY_ORDER } from './highlight.js';
import type { Navigator } from './navigator.js';

export type Tool = 'select' | DragMode;

const STEPS = { translationSnap: 0.5, rotationSnap: MathUtils.degToRad(15), scaleSnap: 0.1 };
const NO_STEPS = { translationSnap: null, rotationSnap: null, scaleSnap: null };
/** A drag from the middle doubles the size in this many pixels, rightwards or upwards. */
const DOUBLING = 120;

/** Puts `target` at a node's origin, along its axes as far as a rotation can follow them. */
function standOn(target: Object3D, node: ReplicaNode): void {
  const [x, y, z] = [new Vector3(), new Vector3(), new Vector3()];
  target.position.fromArray(node.world, 12);
  target.scale.setScalar(1);
  z.crossVectors(x.fromArray(node.world, 0).normalize(), y.fromArray(node.world, 4)).normalize();
  if (z.lengthSq() < 0.5) return void target.quaternion.identity();
  target.quaternion.setFromRotationMatrix(new Matrix4().makeBasis(x, y.crossVectors(z, x), z));
}

/** The handles that move, turn and scale the selection. They move a stand-in, which `Drag` follows. */
export class Gizmo {
  readonly object = new Group();
  /** Whether a drag goes in steps. Holding Ctrl does the opposite. */
  isSnapping = false;
  /** Whether the latest press has moved anything, and so is no click however short it was. */
  hasMoved = false;

  readonly #context: Context;
  readonly #navigator: Navigator;
  readonly #controls: TransformControls;
  readonly #standIn = new Object3D();
  readonly #onChange: () => void;
  #tool: Tool = 'translate';
  #drag: Drag | undefined;
  #pointer = { x: 0, y: 0 };
  #pressedAt = this.#pointer;

  constructor(
    context: Context,
    canvas: HTMLCanvasElement,
    navigator: Navigator,
    onChange: () => void,
  ) {
    this.#context = context;
    this.#navigator = navigator;
    this.#onChange = onChange;
    const controls = (this.#controls = new TransformControls(navigator.camera, canvas));
    controls.setColors(0xff5c6c, 0x6fd87d, 0x5b9dff, 0xffe066);
    this.object.add(this.#standIn, controls.getHelper());
    // A group's order counts before that of what it holds.
    this.object.renderOrder = OVERLAY_ORDER;
    controls.addEventListener('change', onChange);
    controls.addEventListener('mouseDown', () => this.#begin());
    controls.addEventListener('objectChange', () => this.#move());
    controls.addEventListener('mouseUp', () => this.#release('keep'));
    context.client.on('state', onChange);

    const notePointer = (event: PointerEvent) => {
      this.#pointer = event;
      if (event.type === 'pointerdown') this.hasMoved = false;
      const snaps = this.isSnapping !== (event.ctrlKey || event.metaKey);
      // Each setter asks for a picture if its value is new, and only then.
      Object.assign(controls, snaps ? STEPS : NO_STEPS);
    };
    canvas.addEventListener('pointerdown', notePointer, { capture: true });
    canvas.addEventListener('pointermove', notePointer, { capture: true });
    canvas.addEventListener('pointercancel', () => this.#release('cancel'));
    addEventListener('keydown', (event) => this.#onKey(event), { capture: true });
  }

  get tool(): Tool {
    return this.#tool;
  }

  set tool(tool: Tool) {
    this.#tool = tool;
    this.#onChange();
  }

  get isLocal(): boolean {
    return this.#controls.space === 'local';
  }

  set isLocal(isLocal: boolean) {
    this.#controls.space = isLocal ? 'local' : 'world';
  }

  get isShown(): boolean {
    return this.#controls.object !== undefined;
  }

  get isHeld(): boolean {
    return this.#controls.dragging;
  }

  /** Whether a drag is under way, or still waits for its replies. */
  get isBusy(): boolean {
    return this.#drag !== undefined;
  }

  /** Call this before each picture. */
  follow(camera: Camera): void {
    const controls = this.#controls;
    controls.camera = camera;
    if (this.#drag) return;
    const { selection, people, replica } = this.#context;
    const { tops } = selection;
    const pivot = tops.at(-1);
    const isLookedThrough = pivot === replica.camera && !this.#navigator.isOrbiting;
    const isUsable = !isLookedThrough && tops.every((node) => people.mayEdit(node));
    if (this.#tool === 'select' || !pivot || !isUsable) return void controls.detach();
    controls.mode = this.#tool;
    standOn(this.#standIn, pivot);
    controls.attach(this.#standIn);
  }

  #begin(): void {
    const { selection, replica } = this.#context;
    // The last drag may still wait for its replies, and the two must not mix.
    if (this.#drag || !selection.tops.length) return void (this.#controls.dragging = false);
    this.#navigator.controls.enabled = false;
    this.#pressedAt = this.#pointer;
    // Without a delay, the nodes keep up with the pointer.
    const { delay } = replica;
    replica.delay = 0;
    this.#drag = new Drag(this.#context, this.#controls.mode, selection.tops, this.#standIn);
    void this.#drag.finished.then(() => {
      this.#release('keep');
      this.#drag = undefined;
      replica.delay ||= delay;
      this.#onChange();
    });
  }

  #move(): void {
    const { mode, axis, scaleSnap } = this.#controls;
    if (mode === 'scale' && axis === 'XYZ') {
      // The controls go by the distance from the middle, which is next to nothing at the start.
      const pixels = this.#pointer.x - this.#pressedAt.x - (this.#pointer.y - this.#pressedAt.y);
      const factor = 2 ** (pixels / DOUBLING);
      const stepped = scaleSnap && Math.max(1, Math.round(factor / scaleSnap)) * scaleSnap;
      this.#standIn.scale.setScalar(stepped ?? factor);
    }
    this.hasMoved = true;
    this.#drag?.moveTo(this.#standIn);
  }

  #release(how: 'keep' | 'cancel'): void {
    this.#drag?.end(how);
    this.#controls.dragging = false;
    this.#navigator.controls.enabled = true;
  }

  /** During a drag, no other key may put an edit in the middle of its step. */
  #onKey(event: KeyboardEvent): void {
    if (!this.isHeld) return;
    event.stopPropagation();
    if (event.key === 'Escape') this.#release('cancel');
  }
}
