import type { Context } from '../context.js';
import { rename } from '../editing/operations.js';
import { element } from '../ui/dom.js';
import type { Row } from './row.js';

/** Lays a box for a new name over a row. It is no part of the row, which may scroll away. */
export function askForName(context: Context, row: Row, list: HTMLElement): void {
  const { node } = row;
  if (!node) return;
  const from = node.name;
  const box = element('input', { class: 'rename', 'aria-label': 'New name', spellcheck: false });
  const { top, right, height } = row.element.getBoundingClientRect();
  const left = row.name.getBoundingClientRect().left - 5;
  for (const [side, pixels] of Object.entries({ top, left, height, width: right - left })) {
    box.style.setProperty(side, `${pixels}px`);
  }
  box.value = from;
  const shown = box.value;
  box.onkeydown = ({ key, isComposing }) => {
    if (key === 'Escape') box.value = shown;
    if (key === 'Escape' || (key === 'Enter' && !isComposing)) list.focus();
  };
  box.onblur = () => {
    box.onblur = null;
    if (box.value !== shown) void rename(context, node, from, box.value);
    box.remove();
  };
  document.body.appendChild(box).focus();
  box.select();
}
