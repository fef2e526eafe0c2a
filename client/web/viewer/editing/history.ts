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

/** The buttons for undo and redo, and a menu of the steps. The server keeps the steps. */
export function historyButtons({
  client,
  edits,
  notices,
  people,
  shortcuts,
}: Context): HTMLElement {
  let steps: Record<Way, HistoryStep[]> = { undo: [], redo: [] };

  const play = (way: Way, count: number) =>
    void edits.run(WAYS[way].title, async () => {
      // One at a time, so that a refusal stops the rest.
      for (let left = count; left > 0; left--) {
        if (!(await client.history({ limit: 1 }))[way].length) {
          return notices.flash(`There is nothing to ${way}.`);
        }
        notices.flash(`${WAYS[way].past}: ${(await client[way]()).label}`);
      }
    });
  const buttonFor = (way: Way) =>
    button(
      shortcuts.add({ ...WAYS[way], isEnabled: () => people.isEditor, run: () => play(way, 1) }),
      way,
    );
  const buttons = { undo: buttonFor('undo'), redo: buttonFor('redo') };

  const items = (way: Way) =>
    steps[way].map(({ label }, i) => ({ title: label, icon: way, run: () => play(way, i + 1) }));
  const list = button(
    { title: 'History', run: () => showMenu([items('redo').reverse(), items('undo')], list) },
    'history',
  );

  const show = (now: typeof steps) => {
    steps = now;
    for (const way of ['undo', 'redo'] as const) {
      const next = steps[way].at(0);
      setAttributes(buttons[way], {
        disabled: next ? undefined : '',
        title: `${WAYS[way].title}${next ? `: ${next.label}` : ''} (${keyLabel(WAYS[way].key)})`,
      });
    }
    list.disabled = !steps.undo.length && !steps.redo.length;
  };
  // If the connection is lost meanwhile, so are the steps.
  edits.on('done', () => void client.history({ limit: MAX_LISTED }).then(show, () => {}));
  client.on('state', () => show({ undo: [], redo: [] }));
  show(steps);
  return element('div', { class: 'for-editors' }, buttons.undo, buttons.redo, list);
}
