// Who did what in the level, newest first.
import type { ChangesReply, NodeId } from '../../src/index.js';
import type { Context } from '../context.js';
import type { Copies } from '../play/copies.js';
import { element } from '../ui/dom.js';
import { formatCount, nameOf, shorten } from '../ui/format.js';
import { textButton } from '../ui/forms.js';
import { authorOf, Entries, timeElement } from './entries.js';

const PAGE = 50;
const MAX_LISTED = 1000;

type Change = ChangesReply['changes'][number];

const PREFIXES: Partial<Record<string, string>> = {
  undo: 'Undid: ',
  redo: 'Redid: ',
  cancel: 'Cancelled: ',
};

export class ChangeList {
  readonly #list = new Entries();
  readonly #isNarrowed = element('input', { type: 'checkbox' });
  readonly #more = textButton('Show older', () => {
    this.#limit += PAGE;
    void this.refresh();
  });
  readonly element = element(
    'div',
    {},
    element('label', { class: 'narrow' }, this.#isNarrowed, 'Only of the selected node'),
    this.#list.element,
    this.#more,
  );
  readonly #context: Context;
  readonly #copies: Copies;
  #limit = PAGE;

  constructor(context: Context, copies: Copies) {
    this.#context = context;
    this.#copies = copies;
    this.#more.hidden = true;
    this.#isNarrowed.onchange = () => void this.refresh();
  }

  async refresh(): Promise<void> {
    if (this.#copies.isMoving) return;
    const node = this.#isNarrowed.checked ? this.#context.selection.node?.id : undefined;
    const asked = this.#copies.inLevel.changes({ node, limit: this.#limit });
    // The page says elsewhere that it is offline.
    const reply = await asked.catch(() => undefined);
    if (!reply) return;
    const { changes, more } = reply;
    this.#more.hidden = !more || this.#limit >= MAX_LISTED;
    this.#list.show(changes, () => changes.map((it) => this.#rowFor(it)), 'No changes yet.');
  }

  #rowFor({ client, name, time, label, command, nodes, nodeCount }: Change): HTMLElement {
    const facts = [authorOf(client, name), this.#describe(nodes, nodeCount)].filter(Boolean);
    const row = element(
      'button',
      { type: 'button', class: 'entry', title: 'Select its nodes' },
      element('b', {}, (PREFIXES[command] ?? '') + label),
      element('small', {}, timeElement(time), ` · ${facts.join(' · ')}`),
    );
    row.onclick = () => this.#context.selection.selectIds(nodes);
    return element('li', {}, row);
  }

  #describe([first]: NodeId[], count: number): string {
    if (count !== 1) return count ? `${formatCount(count)} nodes` : '';
    const node = this.#context.replica.get(first);
    return node ? shorten(nameOf(node), 40) : `#${first}`;
  }
}
