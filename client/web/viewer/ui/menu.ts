import { element } from './dom.js';
import { icon, type IconName } from './icons.js';
import { type Action, keyLabel } from './shortcuts.js';

const MARGIN = 6;

export interface MenuItem extends Pick<Action, 'title' | 'run' | 'isEnabled'> {
  key?: string;
  icon?: IconName;
}

function moveFocus(menu: HTMLElement, by: number): void {
  const items = [...menu.querySelectorAll<HTMLElement>('button:enabled')];
  const at = items.findIndex((item) => item === document.activeElement);
  items.at(at < 0 && by < 0 ? -1 : (at + by) % items.length)?.focus();
}

/** Shows groups of items under an element or at the pointer, until a choice or a click elsewhere. */
export function showMenu(groups: MenuItem[][], at: HTMLElement | MouseEvent): void {
  const menu = element('div', { class: 'menu card', role: 'menu', tabindex: -1 });
  const opener = document.activeElement as HTMLElement | null;
  const close = () => {
    menu.removeEventListener('focusout', onFocusOut);
    menu.remove();
  };
  const leave = () => {
    close();
    opener?.focus();
  };
  const onFocusOut = ({ relatedTarget }: FocusEvent) => {
    if (!menu.contains(relatedTarget as Node | null)) close();
  };
  for (const group of groups.filter((items) => items.length)) {
    const buttons = group.map((item) => {
      const choice = element('button', { type: 'button', role: 'menuitem' });
      choice.append(item.icon ? icon(item.icon) : '', element('span', {}, item.title));
      if (item.key) choice.append(element('small', { 'aria-hidden': true }, keyLabel(item.key)));
      choice.disabled = item.isEnabled?.() === false;
      choice.onpointerenter = () => choice.focus();
      choice.onclick = () => {
        leave();
        item.run();
      };
      return choice;
    });
    menu.append(element('div', { role: 'group' }, ...buttons));
  }
  menu.addEventListener('focusout', onFocusOut);
  for (const type of ['mousedown', 'contextmenu']) {
    menu.addEventListener(type, (event) => event.preventDefault());
  }
  menu.onkeydown = (event) => {
    event.stopPropagation();
    if (event.key === 'Escape') leave();
    else if (event.key === 'ArrowDown') moveFocus(menu, 1);
    else if (event.key === 'ArrowUp') moveFocus(menu, -1);
    else return;
    event.preventDefault();
  };

  document.body.append(menu);
  const box = at instanceof HTMLElement ? at.getBoundingClientRect() : undefined;
  const { x, y } = box ? { x: box.left, y: box.bottom + MARGIN } : (at as MouseEvent);
  menu.style.left = `${Math.max(0, Math.min(x, innerWidth - menu.offsetWidth - MARGIN))}px`;
  menu.style.top = `${Math.max(0, Math.min(y, innerHeight - menu.offsetHeight - MARGIN))}px`;
  menu.focus();
}
