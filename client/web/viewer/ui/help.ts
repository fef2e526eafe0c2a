import { showDialog } from './dialog.js';
import { element } from './dom.js';
import { button, keyLabel, type Shortcuts } from './shortcuts.js';

const GESTURES = [
  ['Click', 'Select a node, or a whole model'],
  ['Click again', 'Select that part of the model'],
  ['Ctrl+Click', 'Select one more'],
  ['Double click', 'Select and frame'],
  ['Right click', 'Edit'],
  ['Drag', 'Orbit, or pan a 2D scene'],
  ['Ctrl+Drag', 'Move, turn or scale in steps'],
  ['Drag, Escape', 'Cancel the move'],
  ['Right drag', 'Pan'],
  ['Wheel', 'Zoom'],
  ['Drop a file', 'Add it, or replace and reimport'],
  ['Arrows', 'Walk the tree, or orbit'],
];

/** Gives the button that lists the keys and gestures. */
export function helpButton(shortcuts: Shortcuts): HTMLElement {
  const run = () => {
    const rows = [...GESTURES, ...shortcuts.actions.map(({ key, title }) => [key, title])];
    const entries = rows.map(([key, title]) =>
      element(
        'div',
        {},
        element('dt', {}, element('kbd', {}, keyLabel(key))),
        element('dd', {}, title),
      ),
    );
    showDialog('Mouse and keys', element('dl', { class: 'keys' }, ...entries));
  };
  const help = button(shortcuts.add({ key: '?', title: 'Show the keys', run }), 'keys');
  help.className = 'help';
  return help;
}
