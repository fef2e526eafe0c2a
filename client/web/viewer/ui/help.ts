import { element } from './dom.js';
import { button, type Shortcuts } from './shortcuts.js';

const GESTURES = [
  ['Click', 'Select'],
  ['Double click', 'Select and frame'],
  ['Drag', 'Orbit, or pan a 2D scene'],
  ['Right drag', 'Pan'],
  ['Wheel', 'Zoom'],
  ['Arrows', 'Walk the tree, or orbit the picture'],
];

/** Gives the button that lists the keys and gestures. */
export function helpButton(shortcuts: Shortcuts): HTMLElement {
  const run = () => {
    const rows = [...GESTURES, ...shortcuts.actions.map(({ key, title }) => [key, title])];
    const close = button({ title: 'Close', run: () => dialog.close() }, 'close');
    const dialog = element(
      'dialog',
      { 'aria-label': 'Keys', closedby: 'any' },
      element('header', {}, element('h2', {}, 'Mouse and keys'), close),
      element(
        'dl',
        {},
        ...rows.flatMap(([key, title]) => [
          element('dt', {}, element('kbd', {}, key)),
          element('dd', {}, title),
        ]),
      ),
    );
    dialog.onclose = () => dialog.remove();
    document.body.appendChild(dialog).showModal();
  };
  const help = button(shortcuts.add({ key: '?', title: 'Show the keys', run }), 'keys');
  help.className = 'help';
  return help;
}
