import type { ReplicaNode } from '../../src/index.js';
import { element, setAttributes, setText } from '../ui/dom.js';
import { formatCount, iconOf, nameOf } from '../ui/format.js';
import { icon, setIcon } from '../ui/icons.js';

/** Deeper rows move no farther right, so that their names stay in sight. */
const MAX_INDENT = 10;

export interface RowState {
  isOpen: boolean | undefined;
  isSelected: boolean;
  isMatch: boolean;
}

/** One line of the tree. It is used again for another node as the list scrolls. */
export class Row {
  node: ReplicaNode | undefined;
  readonly twisty = element('span', { class: 'twisty' }, icon('chevron'));
  readonly #icon = icon('node');
  readonly #name = element('span', { class: 'name' });
  readonly #detail = element('span', { class: 'detail' });
  readonly #flag = icon('hidden');
  readonly element = element(
    'div',
    { class: 'row', role: 'treeitem' },
    ...[this.twisty, this.#icon, this.#name, this.#detail, this.#flag],
  );

  show(node: ReplicaNode, { isOpen, isSelected, isMatch }: RowState): void {
    this.node = node;
    setAttributes(this.element, {
      id: `node-${node.id}`,
      title: node.name,
      'aria-label': nameOf(node),
      'aria-level': isMatch ? 1 : node.depth + 1,
      'aria-expanded': isOpen,
      'aria-selected': isSelected,
      'data-hidden': !node.isVisible,
      'data-unnamed': !node.name && node.depth > 0,
    });
    this.element.style.setProperty(
      '--depth',
      String(isMatch ? 0 : Math.min(node.depth, MAX_INDENT)),
    );
    setIcon(this.#icon, iconOf(node));
    setIcon(this.#flag, node.visible ? undefined : 'hidden');
    setText(this.#name, nameOf(node));
    const folded = isOpen === false ? formatCount(node.childCount) : '';
    setText(this.#detail, isMatch && node.parent ? nameOf(node.parent) : folded);
  }
}
