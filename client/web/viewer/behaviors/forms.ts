// The behaviors that have a form in the inspector, and the buttons that give a node one.
import type { JsonObject, ReplicaNode } from '../../src/index.js';
import type { Context } from '../context.js';
import type { SectionPlan } from '../inspector/fields.js';
import { element } from '../ui/dom.js';
import { describe } from '../ui/format.js';
import { button } from '../ui/shortcuts.js';
import { bodySections, firstBody } from './body.js';
import { ClipForm } from './clip.js';
import { parametersOf } from './parameters.js';

export class BehaviorForms {
  readonly plans: SectionPlan[];
  readonly adders: HTMLElement;
  readonly #context: Context;
  readonly #clip: ClipForm;
  readonly #addBody = button({ title: 'Add a body', run: () => this.#giveBodies() }, 'add', 'Body');
  readonly #addClip = button({ title: 'Add a clip', run: () => this.#giveClips() }, 'add', 'Clip');
  #bodiless: ReplicaNode[] = [];
  #clipless: ReplicaNode[] = [];

  constructor(context: Context) {
    this.#context = context;
    this.#clip = new ClipForm(context);
    this.plans = [...bodySections(context), this.#clip.plan];
    for (const each of [this.#addBody, this.#addClip]) each.ariaLabel = each.title;
    this.adders = element('div', { class: 'form-adders' }, this.#addBody, this.#addClip);
  }

  /** Learns what the replica does not tell of these nodes. */
  ask(nodes: readonly ReplicaNode[]): Promise<void> {
    return this.#clip.ask(nodes);
  }

  show(nodes: readonly ReplicaNode[], mayEdit: boolean): void {
    this.#bodiless = nodes.filter((node) => node.parent && !parametersOf(node, 'body'));
    this.#clipless = nodes.filter((it) => this.#clip.first(it) && !parametersOf(it, 'animation'));
    this.#addBody.hidden = !this.#bodiless.length;
    this.#addClip.hidden = !this.#clipless.length;
    this.adders.hidden = !mayEdit || (this.#addBody.hidden && this.#addClip.hidden);
    this.#clip.show(nodes, mayEdit);
  }

  #giveBodies(): void {
    this.#give('a body', this.#bodiless, (node) => ({ body: firstBody(this.#context, node) }));
  }

  #giveClips(): void {
    this.#give('a clip', this.#clipless, (node) => ({ animation: this.#clip.first(node) }));
  }

  #give(
    what: string,
    nodes: ReplicaNode[],
    behaviorsOf: (node: ReplicaNode) => Record<string, JsonObject | undefined>,
  ): void {
    const { client, edits } = this.#context;
    const commands = nodes.map((node) => ({
      cmd: 'set' as const,
      node: node.id,
      behaviors: behaviorsOf(node),
    }));
    void edits.run(`Give ${describe(nodes)} ${what}`, (step) =>
      client.batch({ commands, ...step }),
    );
  }
}
