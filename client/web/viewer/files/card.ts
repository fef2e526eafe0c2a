// Tells in the inspector which file a loaded model came from, and whether that has changed since.
import type { ReplicaNode } from '../../src/index.js';
import { holdsFile } from '../../src/three/joints.js';
import type { Context } from '../context.js';
import { sourceOf } from '../prefabs/links.js';
import { element, setAttributes, setText } from '../ui/dom.js';
import { quoted } from '../ui/format.js';
import { textButton } from '../ui/forms.js';
import { icon } from '../ui/icons.js';
import { reimport } from './reimport.js';

/** An artist's export sends no event, so the card asks this often while it shows. */
const ASK_SECONDS = 3;

export class FileCard {
  readonly #context: Context;
  readonly #words = element('span');
  readonly #reimport = textButton('Reimport…', () => {
    if (this.#model) void reimport(this.#context, [this.#model]);
  });
  readonly element = element(
    'div',
    { class: 'origin file for-editors' },
    element('p', {}, icon('model'), this.#words, this.#reimport),
  );
  #model: ReplicaNode | undefined;
  /** The hash of the file as it is now. */
  #latest: string | undefined;

  constructor(context: Context) {
    this.#context = context;
    context.edits.on('done', () => void this.#ask());
    setInterval(() => void this.#ask(), ASK_SECONDS * 1000);
  }

  show([node, other]: readonly ReplicaNode[], mayEdit: boolean): void {
    const model = !other && holdsFile(node) && !sourceOf(node) ? node : undefined;
    this.#reimport.disabled = !mayEdit;
    if (model !== this.#model) {
      [this.#model, this.#latest] = [model, undefined];
      void this.#ask();
    }
    this.#draw();
  }

  #draw(): void {
    const model = this.#model;
    this.element.hidden = !model;
    if (!model) return;
    const file = quoted(model.props.asset as string);
    const isNewer = this.#latest !== undefined && this.#latest !== model.content;
    setText(this.#words, isNewer ? `${file} has changed` : `From ${file}`);
    setAttributes(this.element, { 'data-newer': isNewer });
  }

  async #ask(): Promise<void> {
    const { client, people, selection } = this.#context;
    const model = this.#model;
    if (!model || !selection.has(model) || !people.isEditor) return;
    // Of a file that is gone there is no news, and Reimport says why.
    const reply = await client.assets({ file: model.props.asset as string }).catch(() => undefined);
    if (model !== this.#model) return;
    this.#latest = reply?.files.at(0)?.content;
    this.#draw();
  }
}
