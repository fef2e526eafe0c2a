import type { ReplicaNode } from '../../src/index.js';
import type { Context } from '../context.js';
import { element, setAttributes, setText } from '../ui/dom.js';
import { formatCount } from '../ui/format.js';
import { icon } from '../ui/icons.js';
import { throttled } from '../ui/throttle.js';
import { Outline } from './outline.js';
import { Row } from './row.js';
import { VirtualList } from './virtual_list.js';

/** The search box and the tree under it. */
export class TreePanel {
  readonly element: HTMLElement;
  readonly #context: Context;
  readonly #outline: Outline;
  readonly #onActivate: () => void;
  readonly #found = element('output');
  readonly #nothing = element('p', { class: 'note', hidden: '' }, 'No node matches.');
  readonly #search = element('input', {
    type: 'search',
    placeholder: 'Search nodes',
    title: 'A part of a name, #id, type:mesh or group:enemies',
    'aria-label': 'Search nodes',
    spellcheck: false,
  });
  readonly #list = new VirtualList(
    () => this.#makeRow(),
    (row, index) => this.#fillRow(row, index),
  );

  /** `onActivate` is for a double click or Enter on the selected node. */
  constructor(context: Context, onActivate: () => void) {
    const { client, replica, selection } = (this.#context = context);
    this.#outline = new Outline(replica);
    this.#onActivate = onActivate;
    this.element = element(
      'aside',
      { class: 'panel tree', 'aria-label': 'Tree' },
      element('label', { class: 'search' }, icon('search'), this.#search, this.#found),
      this.#nothing,
      this.#list.element,
    );
    setAttributes(this.#list.element, { role: 'tree', 'aria-label': 'Nodes' });
    this.#list.element.addEventListener('keydown', (event) => {
      if (this.#onKey(event)) event.preventDefault();
    });
    this.#search.addEventListener('keydown', (event) => {
      if (this.#onSearchKey(event)) event.preventDefault();
    });
    this.#search.oninput = () => this.#onSearch();

    const rebuildSoon = throttled(() => this.#rebuild(), 50);
    replica.on('change', ({ reset, added, changed, removed, left }) => {
      if (reset || added.length || changed.length || removed.length || left.length) rebuildSoon();
    });
    client.on(
      'state',
      (change) => 'restarted' in change && change.restarted && this.#outline.forgetFolds(),
    );
    selection.on('change', () => this.#reveal());
  }

  focusSearch(): void {
    this.#search.focus();
    this.#search.select();
  }

  #makeRow(): Row {
    const row = new Row();
    row.element.onclick = () => this.#context.selection.select(row.node);
    row.element.ondblclick = this.#onActivate;
    row.twisty.ondblclick = (event) => event.stopPropagation();
    row.twisty.onclick = (event) => {
      event.stopPropagation();
      if (row.node) this.#setOpen(row.node, !this.#outline.isOpen(row.node));
    };
    return row;
  }

  #fillRow(row: Row, index: number): void {
    const node = this.#outline.rows[index];
    row.show(node, {
      isOpen: this.#outline.isOpen(node),
      isSelected: node === this.#context.selection.node,
      isMatch: this.#outline.isSearching,
    });
  }

  #rebuild(): void {
    const outline = this.#outline;
    outline.rebuild();
    this.#list.setCount(outline.rows.length);
    setText(this.#found, outline.isSearching ? formatCount(outline.rows.length) : '');
    this.#nothing.hidden = !outline.isSearching || outline.rows.length > 0;
  }

  #setOpen(node: ReplicaNode, isOpen: boolean): void {
    this.#outline.setOpen(node, isOpen);
    this.#rebuild();
  }

  #reveal(): void {
    const { node } = this.#context.selection;
    setAttributes(this.#list.element, { 'aria-activedescendant': node && `node-${node.id}` });
    if (node && !this.#outline.rows.includes(node)) {
      this.#outline.openAncestors(node);
      this.#rebuild();
    }
    const index = node ? this.#outline.rows.indexOf(node) : -1;
    if (index < 0) this.#list.draw();
    else this.#list.reveal(index);
  }

  #onSearch(): void {
    this.#outline.search(this.#search.value);
    this.#list.element.scrollTop = 0;
    this.#rebuild();
    if (!this.#outline.isSearching) this.#reveal();
  }

  /** These two say whether they used the key. */
  #onSearchKey({ key }: KeyboardEvent): boolean {
    if (key === 'Escape') {
      this.#search.value = '';
      this.#onSearch();
    } else if (key === 'Enter' || key === 'ArrowDown') {
      this.#selectRow(0);
    } else {
      return false;
    }
    this.#list.element.focus();
    return true;
  }

  #onKey({ key }: KeyboardEvent): boolean {
    const { selection } = this.#context;
    const { node } = selection;
    const at = node ? this.#outline.rows.indexOf(node) : -1;
    const isOpen = node && this.#outline.isOpen(node);
    const page = this.#list.pageSize;
    const moves: Partial<Record<string, () => unknown>> = {
      ArrowDown: () => this.#selectRow(at + 1),
      ArrowUp: () => this.#selectRow(at - 1),
      PageDown: () => this.#selectRow(at + page),
      PageUp: () => this.#selectRow(at - page),
      Home: () => this.#selectRow(0),
      End: () => this.#selectRow(Infinity),
      ArrowRight: () => (isOpen ? this.#selectRow(at + 1) : node && this.#setOpen(node, true)),
      ArrowLeft: () =>
        node && isOpen ? this.#setOpen(node, false) : selection.select(node?.parent ?? node),
      Enter: this.#onActivate,
    };
    moves[key]?.();
    return key in moves;
  }

  #selectRow(index: number): void {
    const { rows } = this.#outline;
    if (rows.length)
      this.#context.selection.select(rows[Math.min(Math.max(index, 0), rows.length - 1)]);
  }
}
