import type { HistoryStep } from '../../src/index.js';
import type { Context } from '../context.js';
import { element, setAttributes } from '../ui/dom.js';
import { showMenu } from '../ui/menu.js';
import { button, keyLabel } from '../ui/shortcuts.js';

const MAX_LISTED = 20;

const WAYS = {
  undo: { title: 'Undo', past: 'Undid', key: 'Ctrl+Z', also: [] },
  redo: { title: 'Redo', past: 'Redid', key: 'Ctrl+Shift+Z', also: ['Ctrl+Y'] },
};

type Way = keyof typeof WAYS;

type Steps = Record<Way, HistoryStep[]>;

const NO_STEPS: Steps = { undo: [], redo: [] };

/** The buttons for undo and redo, and a menu of the steps. The server keeps the steps. */
export class History {
  readonly element: HTMLElement;
  readonly #context: Context;
  readonly #buttons: Record<Way, HTMLButtonElement>;
  readonly #list = button({ title: 'History', run: () => this.#showList() }, 'history');
  #steps = NO_STEPS;

  constructor(context: Context) {
    const { client, edits, people, shortcuts } = (this.#context = context);
    const buttonFor = (way: Way) => {
      const run = () => this.#play(way, 1);
      return button(shortcuts.add({ ...WAYS[way], isEnabled: () => people.isEditor, run }), way);
    };
    const { undo, redo } = (this.#buttons = { undo: buttonFor('undo'), redo: buttonFor('redo') });
    this.element = element('div', { class: 'for-editors' }, undo, redo, this.#list);
    edits.on('done', () => void this.refresh());
    client.on('state', () => this.#show());
    this.#show();
  }

  /** As of the last refresh. */
  get hasSteps(): boolean {
    return this.#steps.undo.length + this.#steps.redo.length > 0;
  }

  async refresh(): Promise<void> {
    const { client, people } = this.#context;
    if (!people.isEditor) return;
    // Without a connection the steps wait on the server, and the next one asks again.
    this.#steps = await client.history({ limit: MAX_LISTED }).catch(() => this.#steps);
    this.#show();
  }

  #play(way: Way, count: number): void {
    const { client, edits, notices } = this.#context;
    void edits.run(WAYS[way].title, async () => {
      // One at a time, so that a refusal stops the rest.
      for (let left = count; left > 0; left--) {
        if (!(await client.history({ limit: 1 }))[way].length) {
          return notices.flash(`There is nothing to ${way}.`);
        }
        notices.flash(`${WAYS[way].past}: ${(await client[way]()).label}`);
      }
    });
  }

  #showList(): void {
    const items = (way: Way) =>
      this.#steps[way].map(({ label }, i) => ({
        title: label,
        icon: way,
        run: () => this.#play(way, i + 1),
      }));
    showMenu([items('redo').reverse(), items('undo')], this.#list);
  }

  #show(): void {
    const steps = this.#context.client.state === 'open' ? this.#steps : NO_STEPS;
    for (const way of ['undo', 'redo'] as const) {
      const next = steps[way].at(0);
      setAttributes(this.#buttons[way], {
        disabled: next ? undefined : '',
        title: `${WAYS[way].title}${next ? `: ${next.label}` : ''} (${keyLabel(WAYS[way].key)})`,
      });
    }
    this.#list.disabled = !steps.undo.length && !steps.redo.length;
  }
}
