import { Vector2 } from 'three';

/** A press that moves farther than this many pixels is a drag. */
const SLOP = 4;

export interface PointerListener {
  /** With any button. */
  onClick(event: PointerEvent): void;
  onDrag(): void;
}

/** Runs from -1 to 1 across `target`, rightwards and upwards. */
export function pointIn(target: HTMLElement, { x, y }: MouseEvent): Vector2 {
  const { left, top, width, height } = target.getBoundingClientRect();
  return new Vector2((2 * (x - left)) / width - 1, 1 - (2 * (y - top)) / height);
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
  target.addEventListener('pointerup', (event) => {
    const isClick = press !== undefined;
    press = undefined;
    if (isClick) listener.onClick(event);
  });
}
