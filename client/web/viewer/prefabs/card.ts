// Tells in the inspector what the selected nodes follow or what follows them, and lists their
// overrides, each with a button that reverts it.
import type { NodeId, ReplicaNode } from '../../src/index.js';
import type { Context } from '../context.js';
import { element, setText } from '../ui/dom.js';
import { formatCount, quoted, quoteName, shorten } from '../ui/format.js';
import { textButton } from '../ui/forms.js';
import { icon } from '../ui/icons.js';
import { button } from '../ui/shortcuts.js';
import { goToSources, hasOverridesInside, revert, unlink } from './actions.js';
import { instanceAround, overridesOf, sourceOf } from './links.js';

const MAX_LISTED = 200;

/** Which nodes follow each node, kept up to date from the replica's changes. */
class Followers {
  readonly #bySource = new Map<NodeId, Set<NodeId>>();
  readonly #sources = new Map<NodeId, NodeId>();

  constructor({ replica }: Context) {
    replica.on('change', ({ reset, added, changed, removed }) => {
      if (reset) for (const map of [this.#bySource, this.#sources]) map.clear();
      for (const { id } of removed) this.#note(id, undefined);
      for (const node of [...added, ...changed]) this.#note(node.id, sourceOf(node));
    });
  }

  of({ id }: ReplicaNode): ReadonlySet<NodeId> {
    return this.#bySource.get(id) ?? new Set();
  }

  #note(node: NodeId, source: NodeId | undefined): void {
    const former = this.#sources.get(node);
    if (former === source) return;
    if (former) this.#bySource.get(former)?.delete(node);
    if (former && !this.#bySource.get(former)?.size) this.#bySource.delete(former);
    if (!source) return void this.#sources.delete(node);
    this.#sources.set(node, source);
    this.#bySource.set(source, (this.#bySource.get(source) ?? new Set<NodeId>()).add(node));
  }
}

export class PrefabCard {
  readonly #context: Context;
  readonly #followers: Followers;
  #linked: ReplicaNode[] = [];
  #shownOverrides = '';

  readonly #origin = element('span');
  readonly #overrides = element('ul', { class: 'overrides', 'aria-label': 'Overrides' });
  readonly #source = textButton('Go to source', () => goToSources(this.#context, this.#linked));
  readonly #revert = textButton('Revert all', () => void revert(this.#context, this.#linked));
  readonly #unlink = textButton('Unlink', () => void unlink(this.#context, this.#linked));
  readonly #asInstance = element(
    'div',
    { class: 'origin prefab' },
    element('p', {}, icon('instance'), this.#origin),
    this.#overrides,
    element('div', {}, this.#source, this.#revert, this.#unlink),
  );

  readonly #reach = element('span');
  readonly #select = textButton('Select', () => {
    const { selection } = this.#context;
    selection.selectIds(selection.nodes.flatMap((node) => [...this.#followers.of(node)]));
  });
  readonly #asSource = element(
    'div',
    { class: 'origin prefab' },
    element('p', {}, icon('instance'), this.#reach, this.#select),
  );

  readonly element = element('div', {}, this.#asInstance, this.#asSource);

  constructor(context: Context) {
    this.#context = context;
    this.#followers = new Followers(context);
  }

  show(nodes: readonly ReplicaNode[], mayEdit: boolean): void {
    const count = nodes.reduce((sum, node) => sum + this.#followers.of(node).size, 0);
    this.#asSource.hidden = !count;
    setText(this.#reach, `Edits reach ${formatCount(count)} instance${count === 1 ? '' : 's'}`);

    const linked = (this.#linked = nodes.filter(sourceOf));
    this.#asInstance.hidden = !linked.length;
    if (!linked.length) return;
    setText(this.#origin, this.#describe(linked, nodes.length));
    this.#revert.disabled = !mayEdit || !linked.some((it) => hasOverridesInside(this.#context, it));
    this.#unlink.disabled = !mayEdit;
    const overrides = [...new Set(linked.flatMap(overridesOf))].slice(0, MAX_LISTED);
    const state = JSON.stringify([overrides, mayEdit]);
    if (state === this.#shownOverrides) return;
    this.#shownOverrides = state;
    this.#overrides.replaceChildren(...overrides.map((it) => this.#itemFor(it, mayEdit)));
  }

  #describe(linked: ReplicaNode[], selectedCount: number): string {
    if (selectedCount > 1) return `${formatCount(linked.length)} of these follow a source`;
    const top = instanceAround(linked[0]) ?? linked[0];
    const source = this.#context.replica.get(sourceOf(top) ?? 0);
    const name = source ? quoteName(source) : 'a detached node';
    return top === linked[0] ? `Instance of ${name}` : `Part of an instance of ${name}`;
  }

  #itemFor(override: string, mayEdit: boolean): HTMLElement {
    const name = override.slice(override.indexOf('.') + 1);
    const run = () => {
      const nodes = this.#linked.filter((node) => overridesOf(node).includes(override));
      void revert(this.#context, nodes, override);
    };
    const undo = button({ title: `Revert ${quoted(override)}`, run }, 'revert', shorten(name, 40));
    undo.ariaLabel = undo.title;
    undo.disabled = !mayEdit;
    return element('li', {}, undo);
  }
}
