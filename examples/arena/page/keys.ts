/** What player.lua takes as input. */
export type Wish = { type: 'move'; x: number; z: number } | { type: 'jump' };

/** Keys are named by their place on the keyboard, so this suits any layout. */
export function listenToKeys(send: (wish: Wish) => void): void {
  const held = new Set<string>();
  const isHeld = (...codes: string[]) => Number(codes.some((code) => held.has(code)));
  const sendMove = () =>
    send({
      type: 'move',
      x: isHeld('KeyD', 'ArrowRight') - isHeld('KeyA', 'ArrowLeft'),
      z: isHeld('KeyS', 'ArrowDown') - isHeld('KeyW', 'ArrowUp'),
    });

  addEventListener('keydown', ({ code, repeat }) => {
    if (repeat) return;
    if (code === 'Space') send({ type: 'jump' });
    held.add(code);
    sendMove();
  });
  addEventListener('keyup', ({ code }) => {
    held.delete(code);
    sendMove();
  });
  // A key that is let go in another window would otherwise stay down.
  addEventListener('blur', () => {
    held.clear();
    sendMove();
  });
}
