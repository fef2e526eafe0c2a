// Which panels show. The style sheet acts on two attributes of the body.
import { element, setAttributes } from './dom.js';
import { button, type Shortcuts } from './shortcuts.js';

const TABS = { tree: 'Tree', inspector: 'Inspector' };

type Tab = keyof typeof TABS;

export class Panels {
  /** In a narrow window, these choose the one panel that there is room for. */
  readonly tabs = element('nav', { class: 'tabs', 'aria-label': 'Panels' });
  readonly toggle: HTMLElement;

  constructor(shortcuts: Shortcuts) {
    const { dataset } = document.body;
    const run = () => (dataset.panels = dataset.panels === 'hidden' ? 'shown' : 'hidden');
    this.toggle = button(
      shortcuts.add({ key: 'T', title: 'Show or hide the panels', run }),
      'panels',
    );
    for (const tab of Object.keys(TABS) as Tab[]) {
      const choice = element('button', { type: 'button', value: tab }, TABS[tab]);
      choice.onclick = () => this.show(tab);
      this.tabs.append(choice);
    }
    this.show('tree');
  }

  show(tab: Tab): void {
    Object.assign(document.body.dataset, { panels: 'shown', tab });
    for (const choice of this.tabs.querySelectorAll('button')) {
      setAttributes(choice, { 'aria-pressed': choice.value === tab });
    }
  }
}
