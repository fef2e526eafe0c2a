import type { ReplicaNode } from '../../src/index.js';
import type { Context } from '../context.js';
import { reparent } from '../editing/operations.js';
import { setAttributes } from '../ui/dom.js';
import type { Outline } from './outline.js';
import type { Row } from './row.js';

/** How much of a row, at its top and at its bottom, means beside its node and not inside. */
const EDGE = 0.28;

interface Target {
  parent: ReplicaNode;
  before?: ReplicaNode;
  side: 'above' | 'inside' | 'below';
}

/** Lets rows be dragged onto others or between them. */
export class RowDragging {
  readonly #context: Context;
  readonly #outline: Outline;
  #nodes: ReplicaNode[] = [];
  #marked: HTMLElement | undefined;

  constructor(context: Context, outline: Outline, list: HTMLElement) {
    this.#context = context;
    this.#outline = outline;
    // Below the last row is the root.
    this.#accept(list, () => {
      const { root } = context.replica;
      return root ? { parent: root, side: 'inside' } : undefined;
    });
    list.addEventListener('dragleave', () => this.#mark(undefined));
  }

  watch(row: Row): void {
    row.element.draggable = true;
    row.element.ondragstart = (event) => this.#begin(event, row.node);
    row.element.ondragend = () => {
      this.#nodes = [];
      this.#mark(undefined);
    };
    this.#accept(row.element, ({ y }) => {
      const { top, height } = row.element.getBoundingClientRect();
      return row.node && this.#targetAt(row.node, (y - top) / height);
    });
  }

  #begin(event: DragEvent, node: ReplicaNode | undefined): void {
    if (!node?.parent || !this.#context.people.isEditor) return event.preventDefault();
    const { selection } = this.#context;
    const dragged = new Set(selection.has(node) ? selection.tops : [node]);
    this.#nodes = this.#outline.rows.filter((row) => dragged.delete(row)).concat([...dragged]);
    event.dataTransfer?.setData('application/x-scened-nodes', '');
  }

  #targetAt(node: ReplicaNode, height: number): Target {
    const { parent, children } = node;
    if (!parent || this.#outline.isSearching || Math.abs(height - 0.5) <= 0.5 - EDGE) {
      return { parent: node, side: 'inside' };
    }
    if (height < 0.5) return { parent, before: node, side: 'above' };
    if (this.#outline.isOpen(node)) return { parent: node, before: children[0], side: 'below' };
    return { parent, before: parent.children[parent.children.indexOf(node) + 1], side: 'below' };
  }

  #accept(zone: HTMLElement, targetOf: (event: DragEvent) => Target | undefined): void {
    const allowed = (event: DragEvent) => {
      if (!this.#nodes.length || event.dataTransfer?.types.includes('Files')) return undefined;
      event.stopPropagation();
      const target = targetOf(event);
      for (let at = target?.parent ?? null; at; at = at.parent) {
        if (this.#nodes.includes(at)) return undefined;
      }
      event.preventDefault();
      return target;
    };
    zone.ondragenter = zone.ondragover = (event) => this.#mark(zone, allowed(event)?.side);
    zone.ondrop = (event) => {
      const target = allowed(event);
      this.#mark(undefined);
      if (target) void reparent(this.#context, this.#nodes, target.parent, target.before);
    };
  }

  #mark(zone: HTMLElement | undefined, side?: Target['side']): void {
    if (zone !== this.#marked) this.#marked?.removeAttribute('data-drop');
    this.#marked = zone;
    if (zone) setAttributes(zone, { 'data-drop': side });
  }
}
