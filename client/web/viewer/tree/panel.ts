import type { ReplicaNode } from '../../src/index.js';
import type { Context } from '../context.js';
import { element, setAttributes, setText } from '../ui/dom.js';
import { formatCount } from '../ui/format.js';
import { icon } from '../ui/icons.js';
import { throttled } from '../ui/throttle.js';
import { RowDragging } from './dragging.js';
import { Outline } from './outline.js';
import { askForName } from './renaming.js';
import { Row } from './row.js';
import { VirtualList } from './virtual_list.js';

/** As many as a connection can lock, which a drag does. */
const MAX_RANGE = 10_000;

export interface TreeHooks {
  /** A double click, or Enter, on the selected node. */
  onActivate: () => void;
  onMenu: (event: MouseEvent) => void;
}

/** The search box and the tree under it. */
export class TreePanel {
  readonly element: HTMLElement;
  readonly #context: Context;
  readonly #outline: Outline;
  readonly #hooks: TreeHooks;
  readonly #dragging: RowDragging;
  #isOutdated = false;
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

  constructor(context: Context, hooks: TreeHooks) {
    const { client, replica, selection, people } = (this.#context = context);
    this.#outline = new Outline(replica);
    this.#hooks = hooks;
    this.#dragging = new RowDragging(context, this.#outline, this.#list.element);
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
    this.#list.element.oncontextmenu = (event) => {
      event.preventDefault();
      hooks.onMenu(event);
    };
    this.#search.oninput = () => this.#onSearch();

    const rebuildSoon = throttled(() => this.#rebuild(), 50);
    replica.on('change', ({ reset, added, changed, removed, left }) => {
      if (!reset && !added.length && !changed.length && !removed.length && !left.length) return;
      this.#isOutdated = true;
      rebuildSoon();
    });
    client.on(
      'state',
      (change) => 'restarted' in change && change.restarted && this.#outline.forgetFolds(),
    );
    selection.on('change', () => this.#reveal());
    people.on('change', () => this.#list.draw());
  }

  /** Lets the user type a new name for the selected node, in its row. */
  askForName(): void {
    this.#search.value = '';
    this.#onSearch();
    const row = this.#list.rows.find(({ node }) => node === this.#context.selection.node);
    if (row) askForName(this.#context, row, this.#list.element);
  }

  focusSearch(): void {
    this.#search.focus();
    this.#search.select();
  }

  #makeRow(): Row {
    const row = new Row();
    const { selection } = this.#context;
    this.#dragging.watch(row);
    row.element.onclick = (event) => row.node && this.#onClick(row.node, event);
    row.element.oncontextmenu = () => {
      if (row.node && !selection.has(row.node)) selection.select(row.node);
    };
    row.element.ondblclick = this.#hooks.onActivate;
    row.twisty.ondblclick = (event) => event.stopPropagation();
    row.twisty.onclick = (event) => {
      event.stopPropagation();
      if (row.node) this.#setOpen(row.node, !this.#outline.isOpen(row.node));
    };
    return row;
  }

  #onClick(node: ReplicaNode, { ctrlKey, metaKey, shiftKey }: MouseEvent): void {
    const { selection, notices } = this.#context;
    const { rows } = this.#outline;
    const [from, to] = [rows.indexOf(selection.nodes[0]), rows.indexOf(node)];
    this.#list.element.focus();
    if (ctrlKey || metaKey) return selection.toggle(node);
    if (!shiftKey || from < 0) return selection.select(node);
    if (Math.abs(to - from) >= MAX_RANGE) {
      return notices.flash(`Select up to ${formatCount(MAX_RANGE)} rows, or their parent.`, 'bad');
    }
    const range = rows.slice(Math.min(from, to), Math.max(from, to) + 1).map(({ id }) => id);
    selection.selectIds(from <= to ? range : range.reverse());
  }

  #fillRow(row: Row, index: number): void {
    const { selection, people } = this.#context;
    const node = this.#outline.rows[index];
    const lock = people.lockOver(node);
    row.show(node, {
      isOpen: this.#outline.isOpen(node),
      isSelected: selection.has(node),
      isMatch: this.#outline.isSearching,
      hint: this.#outline.hintFor(node),
      selectors: people.selectors.get(node.id) ?? [],
      holder: lock?.top === node.id ? lock.holder : undefined,
      isOffLimits: lock?.holder.isMe === false,
    });
  }

  #rebuild(): void {
    const outline = this.#outline;
    this.#isOutdated = false;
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
    if (node && (this.#isOutdated || !this.#outline.rows.includes(node))) {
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
      Enter: this.#hooks.onActivate,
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
