// Which panels show. The style sheet acts on two attributes of the body.
import { element, setAttributes } from './dom.js';
import { button, type Shortcuts } from './shortcuts.js';

const TABS = { tree: 'Tree', inspector: 'Inspector', versions: 'Versions' };

type Tab = keyof typeof TABS;

export class Panels {
  /** In a narrow window, these choose the one panel that there is room for. */
  readonly tabs = element('nav', { class: 'tabs', 'aria-label': 'Panels' });
  readonly toggle: HTMLElement;
  /** In a wide window, it puts the versions in the place of the inspector. */
  readonly versions: HTMLElement;

  constructor(shortcuts: Shortcuts) {
    const { dataset } = document.body;
    const run = () => (dataset.panels = dataset.panels === 'hidden' ? 'shown' : 'hidden');
    this.toggle = button(
      shortcuts.add({ key: 'T', title: 'Show or hide the panels', run }),
      'panels',
    );
    const swap = () => this.show(dataset.tab === 'versions' ? 'inspector' : 'versions');
    this.versions = button({ title: 'Versions and changes', run: swap }, 'versions', 'Versions');
    setAttributes(this.versions, { class: 'for-editors if-wide', 'aria-label': 'Versions' });
    for (const tab of Object.keys(TABS) as Tab[]) {
      const choice = element('button', { type: 'button', value: tab }, TABS[tab]);
      choice.classList.toggle('for-editors', tab === 'versions');
      choice.onclick = () => this.show(tab);
      this.tabs.append(choice);
    }
    this.show('tree');
  }

  show(tab: Tab): void {
    Object.assign(document.body.dataset, { panels: 'shown', tab });
    setAttributes(this.versions, { 'aria-pressed': tab === 'versions' });
    for (const choice of this.tabs.querySelectorAll('button')) {
      setAttributes(choice, { 'aria-pressed': choice.value === tab });
    }
  }
}
