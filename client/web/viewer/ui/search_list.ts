import { element, setAttributes, setText } from './dom.js';
import { formatCount, plain, rankOf } from './format.js';
import { icon, type IconName } from './icons.js';
import { button } from './shortcuts.js';

const MAX_LISTED = 200;

export interface Choice {
  title: string;
  icon: IconName;
  detail: string;
  isCurrent?: boolean;
  run: () => void;
}

/** A file is also known without its folder, and without its ending. */
function rankOfTitle(title: string, typed: string): number {
  const base = title.slice(title.lastIndexOf('/') + 1);
  const names = [title, base, base.replace(/(.)\.[^.]*$/, '$1')];
  return Math.min(...names.map((name, i) => rankOf(name, typed) + i / names.length));
}

function rowFor(choice: Choice): HTMLElement {
  const row = button(choice, choice.icon, choice.title);
  setAttributes(row, { 'aria-current': choice.isCurrent });
  row.append(element('small', {}, choice.detail));
  return row;
}

/** Things to choose from in a dialog, under a box that narrows them. Enter takes the best. */
export class SearchList {
  readonly element: HTMLElement;
  /** Says how many match. The caller places it. */
  readonly count = element('p');

  constructor(noun: string, choices: Choice[]) {
    const labels = { placeholder: `Search ${noun}s`, 'aria-label': `Search ${noun}s` };
    const search = element('input', { type: 'search', autofocus: '', ...labels });
    const rows = element('div', { class: 'choices' });
    const box = element('label', { class: 'search' }, icon('search'), search);
    this.element = element('div', {}, box, rows);
    const show = () => {
      const typed = search.value.trim();
      const found = choices
        .filter(({ title }) => plain(title).includes(plain(typed)))
        .map((choice) => ({ choice, rank: rankOfTitle(choice.title, typed) }))
        .sort((a, b) => a.rank - b.rank)
        .map(({ choice }) => choice);
      rows.replaceChildren(...found.slice(0, MAX_LISTED).map(rowFor));
      const all = `${formatCount(found.length)} ${noun}${found.length === 1 ? '' : 's'}`;
      setText(this.count, found.length > MAX_LISTED ? `The first ${MAX_LISTED} of ${all}` : all);
    };
    search.oninput = show;
    search.onkeydown = (event) => {
      if (event.key !== 'Enter' || event.isComposing) return;
      event.preventDefault();
      rows.querySelector('button')?.click();
    };
    show();
  }
}
