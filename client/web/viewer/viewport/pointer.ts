import { Vector2 } from 'three';

/** A press that moves farther than this many pixels is a drag. */
const SLOP = 4;

export interface PointerListener {
  /** `point` runs from -1 to 1, rightwards and upwards. */
  onClick(point: Vector2): void;
  onDrag(): void;
}

/** Tells clicks from drags. */
export function watchPointer(target: HTMLElement, listener: PointerListener): void {
  let press: PointerEvent | undefined;
  target.addEventListener('pointerdown', (event) => (press = event));
  target.addEventListener('pointercancel', () => (press = undefined));
  target.addEventListener('pointermove', ({ x, y }) => {
    if (!press || Math.hypot(x - press.x, y - press.y) <= SLOP) return;
    press = undefined;
    listener.onDrag();
  });
  target.addEventListener('pointerup', ({ x, y }) => {
    const isClick = press?.button === 0;
    press = undefined;
    if (!isClick) return;
    const { left, top, width, height } = target.getBoundingClientRect();
    listener.onClick(new Vector2((2 * (x - left)) / width - 1, 1 - (2 * (y - top)) / height));
  });
}
