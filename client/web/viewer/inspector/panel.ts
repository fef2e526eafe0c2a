import type { ReplicaNode } from '../../src/index.js';
import type { Context } from '../context.js';
import { unlock } from '../editing/operations.js';
import { element, setText } from '../ui/dom.js';
import { formatCount, iconOf, nameOf, quoteName } from '../ui/format.js';
import { icon, setIcon } from '../ui/icons.js';
import { throttled } from '../ui/throttle.js';
import { CellView } from './cell.js';
import { type Asked, ASKED_FIELDS, SECTIONS, textCell } from './fields.js';
import { Section } from './section.js';
import { type BeginWrite, Writer } from './writer.js';

/** Shows the selected node, follows it as it changes, and lets the user edit it. */
export class InspectorPanel {
  readonly #beginWrite: BeginWrite = (slot) => {
    const node = this.#shown;
    if (!node) return () => Promise.resolve(false);
    const write = this.#writer.begin(node, this.#askedOf(node)?.revision, slot);
    // The box shows its own text until the write is over, and by then the new value must be here.
    return async (valueOf) => {
      const isDone = await write(valueOf);
      await this.#ask(node);
      this.#show();
      return isDone;
    };
  };
  readonly #icon = icon('node');
  readonly #name = new CellView(element('h2'), this.#beginWrite);
  readonly #id = element('span', { class: 'id' });
  readonly #path = element('p', { class: 'path' });
  readonly #problems = element('p', { class: 'problem' });
  readonly #others = element('p', { class: 'others' });
  readonly #holder = element('span');
  readonly #unlock = element('button', { type: 'button' });
  readonly #lock = element('p', { class: 'locked' }, icon('lock'), this.#holder, this.#unlock);
  readonly #sections = SECTIONS.map((plan) => ({
    view: new Section(plan, this.#beginWrite),
    fieldsOf: plan.fieldsOf,
  }));
  readonly #hint = element('p', { class: 'note' }, 'Select a node in the tree or in the picture.');
  readonly #body = element(
    'div',
    { hidden: '' },
    element(
      'header',
      {},
      element('div', { class: 'title' }, this.#icon, this.#name.element, this.#id),
      this.#path,
      this.#others,
      this.#lock,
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
  readonly #writer: Writer;
  #shown: ReplicaNode | undefined;
  /** Shows the node as it is now. It is cheap to call often. */
  readonly refresh = throttled(() => this.#show(), 100);
  #asked: { node: ReplicaNode; fields: Asked } | undefined;
  #isAsking = false;
  #isOutdated = false;

  constructor(context: Context) {
    this.#context = context;
    this.#writer = new Writer(context);
    const outdate = () => {
      this.#isOutdated = true;
      this.refresh();
    };
    context.client.on('frame', outdate);
    context.edits.on('done', outdate);
    context.client.on('state', this.refresh);
    context.people.on('change', this.refresh);
    context.replica.on('change', this.refresh);
    context.selection.on('change', () => {
      this.#isOutdated = true;
      this.#show();
    });
  }

  #show(): void {
    const { selection, binding, people } = this.#context;
    const { node } = selection;
    if (node?.id !== this.#shown?.id && this.#body.contains(document.activeElement)) {
      (document.activeElement as HTMLElement).blur();
    }
    this.#shown = node;
    this.#hint.hidden = node !== undefined;
    this.#body.hidden = !node;
    if (!node) return;
    if (this.#isOutdated && !this.#isAsking) void this.#ask(node);

    setIcon(this.#icon, iconOf(node));
    const mayEdit = people.mayEdit(node);
    const name = textCell({ field: 'name', value: node.name }, node.name);
    this.#name.show({ text: nameOf(node), edit: mayEdit ? name.edit : undefined });
    this.#showPeople(node);
    setText(this.#id, `#${node.id}`);
    setText(this.#path, node.path ?? '');
    const problems = binding.problems.filter((problem) => problem.node === node);
    setText(this.#problems, problems.map(({ message }) => message).join('\n'));
    this.#problems.hidden = !problems.length;
    const asked = this.#askedOf(node);
    for (const { view, fieldsOf } of this.#sections) view.show(fieldsOf(node, asked), mayEdit);
  }

  #showPeople(node: ReplicaNode): void {
    const { selection, people, replica, client } = this.#context;
    const more = selection.nodes.length - 1;
    const names = (people.selectors.get(node.id) ?? []).slice(0, 5).map(({ name }) => name);
    const notes = [
      more ? `Selected with ${formatCount(more)} more.` : '',
      names.length ? `Also selected by ${names.join(', ')}.` : '',
    ];
    setText(this.#others, notes.join(' ').trim());

    const lock = people.lockOver(node);
    this.#lock.hidden = !lock;
    if (!lock) return;
    const top = replica.get(lock.top);
    const what = top && top !== node ? `Inside ${quoteName(top)}, locked` : 'Locked';
    setText(this.#holder, `${what} by ${lock.holder.name}`);
    setText(this.#unlock, lock.holder.isMe ? 'Unlock' : 'Break the lock');
    this.#unlock.hidden = !lock.holder.isMe && client.server.role !== 'admin';
    this.#lock.style.setProperty('--person', lock.holder.color);
    this.#unlock.onclick = () => void unlock(this.#context, [lock.top]);
  }

  #askedOf(node: ReplicaNode): Asked | undefined {
    return this.#asked?.node === node ? this.#asked.fields : undefined;
  }

  async #ask(node: ReplicaNode): Promise<void> {
    [this.#isAsking, this.#isOutdated] = [true, false];
    try {
      const fields = await this.#context.client.get({ node: node.id, fields: ASKED_FIELDS });
      this.#asked = { node, fields };
      this.#isOutdated ||= node !== this.#shown;
    } catch {
      // The node or the connection has gone, and the page is about to say so.
    }
    this.#isAsking = false;
    this.refresh();
  }
}
