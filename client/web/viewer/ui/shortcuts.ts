// Things that the user can do. Each is declared once, for its key, its button and the help.
import { element } from './dom.js';
import { icon, type IconName } from './icons.js';

export interface Action {
  /** As `KeyboardEvent.key` spells it, with letters in capitals, and `Ctrl+` for Control or ⌘. */
  key: string;
  title: string;
  run: () => void;
}

function keyOf(event: KeyboardEvent): string {
  const key = event.key.length === 1 ? event.key.toUpperCase() : event.key;
  return (event.ctrlKey || event.metaKey ? 'Ctrl+' : '') + (event.altKey ? 'Alt+' : '') + key;
}

export class Shortcuts {
  readonly actions: Action[] = [];

  constructor() {
    addEventListener('keydown', (event) => {
      const isTaken =
        event.target instanceof Element && event.target.closest('input, select, dialog');
      if (isTaken || event.defaultPrevented || event.repeat) return;
      const action = this.actions.find(({ key }) => key === keyOf(event));
      if (!action) return;
      event.preventDefault();
      action.run();
    });
  }

  add(action: Action): Action {
    this.actions.push(action);
    return action;
  }
}

export function button(
  action: Pick<Action, 'title' | 'run'> & Partial<Action>,
  iconName: IconName,
  label?: string,
): HTMLButtonElement {
  const made = element(
    'button',
    {
      type: 'button',
      title: action.key ? `${action.title} (${action.key})` : action.title,
      'aria-label': label ? undefined : action.title,
    },
    icon(iconName),
  );
  if (label) made.append(element('span', {}, label));
  made.onclick = () => action.run();
  return made;
}
