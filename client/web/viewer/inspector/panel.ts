import type { ReplicaNode } from '../../src/index.js';
import type { Context } from '../context.js';
import { element, setText } from '../ui/dom.js';
import { iconOf, nameOf } from '../ui/format.js';
import { icon, setIcon } from '../ui/icons.js';
import { throttled } from '../ui/throttle.js';
import { type Asked, ASKED_FIELDS, SECTIONS } from './fields.js';
import { Section } from './section.js';

/** Shows the selected node, and follows it as it changes. */
export class InspectorPanel {
  readonly #icon = icon('node');
  readonly #name = element('h2');
  readonly #id = element('span', { class: 'id' });
  readonly #path = element('p', { class: 'path' });
  readonly #problems = element('p', { class: 'problem' });
  readonly #sections = Object.entries(SECTIONS).map(([title, fieldsOf]) => ({
    view: new Section(title),
    fieldsOf,
  }));
  readonly #hint = element('p', { class: 'note' }, 'Select a node in the tree or in the picture.');
  readonly #body = element(
    'div',
    { hidden: '' },
    element(
      'header',
      {},
      element('div', { class: 'title' }, this.#icon, this.#name, this.#id),
      this.#path,
      this.#problems,
    ),
    ...this.#sections.map(({ view }) => view.element),
  );
  readonly element = element(
    'aside',
    { class: 'panel inspector', 'aria-label': 'Inspector' },
    this.#hint,
    this.#body,
  );

  readonly #context: Context;
  /** Shows the node as it is now. It is cheap to call often. */
  readonly refresh = throttled(() => this.#show(), 100);
  #asked: { node: ReplicaNode; fields: Asked } | undefined;
  #isAsking = false;
  #isOutdated = false;

  constructor(context: Context) {
    this.#context = context;
    const outdate = () => {
      this.#isOutdated = true;
      this.refresh();
    };
    context.client.on('frame', outdate);
    context.replica.on('change', this.refresh);
    context.selection.on('change', () => {
      this.#isOutdated = true;
      this.#show();
    });
  }

  #show(): void {
    const { selection, binding } = this.#context;
    const { node } = selection;
    this.#hint.hidden = node !== undefined;
    this.#body.hidden = !node;
    if (!node) return;
    if (this.#isOutdated && !this.#isAsking) void this.#ask(node);

    setIcon(this.#icon, iconOf(node));
    setText(this.#name, nameOf(node));
    setText(this.#id, `#${node.id}`);
    setText(this.#path, node.path ?? '');
    const problems = binding.problems.filter((problem) => problem.node === node);
    setText(this.#problems, problems.map(({ message }) => message).join('\n'));
    this.#problems.hidden = !problems.length;
    const asked = this.#asked?.node === node ? this.#asked.fields : undefined;
    for (const { view, fieldsOf } of this.#sections) view.show(fieldsOf(node, asked));
  }

  async #ask(node: ReplicaNode): Promise<void> {
    [this.#isAsking, this.#isOutdated] = [true, false];
    try {
      const fields = await this.#context.client.get({ node: node.id, fields: ASKED_FIELDS });
      this.#asked = { node, fields };
    } catch {
      // The node or the connection has gone, and the page is about to say so.
    }
    this.#isAsking = false;
    this.refresh();
  }
}
