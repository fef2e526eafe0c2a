import type { ReplicaNode } from '../../src/index.js';
import { BehaviorForms } from '../behaviors/forms.js';
import type { Context } from '../context.js';
import { unlock } from '../editing/operations.js';
import { FileCard } from '../files/card.js';
import { PrefabCard } from '../prefabs/card.js';
import { behaviorProblems } from '../problems.js';
import { readNodes } from '../reading.js';
import { element, setText } from '../ui/dom.js';
import { describe, formatCount, iconOf, nameOf, quoteName } from '../ui/format.js';
import { icon, setIcon } from '../ui/icons.js';
import { throttled } from '../ui/throttle.js';
import { CellView } from './cell.js';
import { type Asked, ASKED_FIELDS, sectionsWith, textCell } from './fields.js';
import { Section } from './section.js';
import { type BeginWrite, Writer } from './writer.js';

const MAX_NAMES = 5;

/** Shows the selected nodes, follows them as they change, and lets the user edit them together. */
export class InspectorPanel {
  readonly #beginWrite: BeginWrite = (targets) => {
    const revisions = targets.map(({ node }) => this.#asked.get(node)?.revision);
    const write = this.#writer.begin(targets, revisions);
    // The box shows its own text until the write is over, and by then the new value must be here.
    return async (valueOf) => {
      const isDone = await write(valueOf);
      await this.#ask();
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
  readonly #origins = element('div');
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
      this.#origins,
    ),
  );
  readonly element = element(
    'aside',
    { class: 'panel inspector', 'aria-label': 'Inspector' },
    this.#hint,
    this.#body,
  );

  readonly #context: Context;
  readonly #writer: Writer;
  readonly #forms: BehaviorForms;
  readonly #cards: (PrefabCard | FileCard)[];
  readonly #sections: Section[];
  #shown: readonly ReplicaNode[] = [];
  /** Shows the nodes as they are now. It is cheap to call often. */
  readonly refresh = throttled(() => this.#show(), 100);
  #asked = new Map<ReplicaNode, Asked>();
  #isAsking = false;
  #isOutdated = false;

  constructor(context: Context) {
    this.#context = context;
    this.#writer = new Writer(context);
    this.#forms = new BehaviorForms(context);
    this.#cards = [new PrefabCard(context), new FileCard(context)];
    this.#origins.append(...this.#cards.map((card) => card.element));
    const plans = sectionsWith(this.#forms.plans, this.#forms.adders);
    this.#sections = plans.map((plan) => new Section(plan, this.#beginWrite));
    this.#body.append(...this.#sections.map((section) => section.element));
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
    const { nodes } = selection;
    const isSame =
      nodes.length === this.#shown.length && nodes.every(({ id }, i) => id === this.#shown[i].id);
    if (!isSame && this.#body.contains(document.activeElement)) {
      (document.activeElement as HTMLElement).blur();
    }
    this.#shown = nodes;
    this.#hint.hidden = nodes.length > 0;
    this.#body.hidden = !nodes.length;
    if (!nodes.length) return;
    if (this.#isOutdated && !this.#isAsking) void this.#ask();

    const mayEdit = nodes.every((node) => people.mayEdit(node));
    this.#showTitle(nodes, mayEdit);
    this.#showPeople(nodes);
    const unseen = binding.problems.filter(({ node }) => selection.has(node));
    const problems = nodes.flatMap(behaviorProblems).concat(unseen);
    setText(this.#problems, [...new Set(problems.map(({ message }) => message))].join('\n\n'));
    this.#problems.hidden = !problems.length;
    for (const part of [this.#forms, ...this.#cards]) part.show(nodes, mayEdit);
    for (const section of this.#sections) {
      section.show(nodes, (node) => this.#asked.get(node), mayEdit);
    }
  }

  #showTitle(nodes: ReplicaNode[], mayEdit: boolean): void {
    const [first] = nodes;
    const isOfOneKind = nodes.every((node) => iconOf(node) === iconOf(first));
    setIcon(this.#icon, isOfOneKind ? iconOf(first) : 'node');
    if (nodes.length === 1) {
      const name = textCell({ field: 'name', value: first.name }, first.name);
      this.#name.show(nodes, [{ ...name, text: nameOf(first) }], mayEdit);
      setText(this.#id, `#${first.id}`);
      setText(this.#path, first.path ?? '');
      return;
    }
    const names = nodes.slice(0, MAX_NAMES).map(nameOf).join(', ');
    const rest = nodes.length - MAX_NAMES;
    this.#name.show([first], [{ text: describe(nodes) }], false);
    setText(this.#id, '');
    setText(this.#path, rest > 0 ? `${names} and ${formatCount(rest)} more` : names);
  }

  #showPeople(nodes: ReplicaNode[]): void {
    const { people, replica, client } = this.#context;
    const selectors = nodes.flatMap(({ id }) => people.selectors.get(id) ?? []);
    const names = [...new Set(selectors.map(({ name }) => name))].slice(0, MAX_NAMES);
    setText(this.#others, names.length ? `Also selected by ${names.join(', ')}.` : '');

    // Another's lock comes first, since it is why nothing can be edited.
    const locks = nodes.flatMap((node) => people.lockOver(node) ?? []);
    const lock = locks.find(({ holder }) => !holder.isMe) ?? locks.at(0);
    this.#lock.hidden = !lock;
    if (!lock) return;
    const top = replica.get(lock.top);
    let what = 'Locked';
    if (top && !nodes.includes(top)) what = `Inside ${quoteName(top)}, locked`;
    else if (top && nodes.length > 1) what = `${quoteName(top)} is locked`;
    setText(this.#holder, `${what} by ${lock.holder.name}`);
    setText(this.#unlock, lock.holder.isMe ? 'Unlock' : 'Break the lock');
    this.#unlock.hidden = !lock.holder.isMe && client.server.role !== 'admin';
    this.#lock.style.setProperty('--person', lock.holder.color);
    this.#unlock.onclick = () => void unlock(this.#context, [lock.top]);
  }

  async #ask(): Promise<void> {
    const { client, selection } = this.#context;
    const { nodes } = selection;
    [this.#isAsking, this.#isOutdated] = [true, false];
    try {
      const asks = readNodes(client, nodes, ASKED_FIELDS);
      const [replies] = await Promise.all([asks, this.#forms.ask(nodes)]);
      this.#asked = new Map(replies.map((fields, i) => [nodes[i], fields]));
    } catch {
      // A node or the connection has gone, and the page is about to say so.
    }
    this.#isAsking = false;
    this.refresh();
  }
}
