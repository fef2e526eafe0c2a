import type { Context } from '../context.js';
import { recall, remember } from '../session/memory.js';
import { element } from '../ui/dom.js';
import { formatCount } from '../ui/format.js';
import { DEFAULT_NAME, type Person } from './people.js';

const MAX_AVATARS = 6;

function initialOf({ name, id }: Person): string {
  return name.endsWith(` ${id}`) ? String(id % 100) : [...name][0].toUpperCase();
}

/** The others, each a button that selects what they have, and a box for one's own name. */
export function avatars({ client, people, selection, edits }: Context): HTMLElement {
  const row = element('div', { class: 'avatars' });
  const name = element('input', {
    class: 'own-name',
    placeholder: 'Your name',
    'aria-label': 'Your name',
    title: 'What others see you as',
    maxlength: 30,
    spellcheck: false,
    value: recall('name'),
  });
  name.onkeydown = ({ key }) => void (key === 'Enter' && name.blur());
  name.onchange = async () => {
    const chosen = name.value.trim() || DEFAULT_NAME;
    if (await edits.run('Change your name', () => client.hello({ name: chosen }))) {
      remember('name', name.value.trim() || undefined);
    }
  };

  let shown = '';
  people.on('change', () => {
    const { others } = people;
    const first = others.slice(0, MAX_AVATARS);
    const shape = JSON.stringify([first, others.length]);
    if (shape === shown) return;
    shown = shape;
    row.replaceChildren(
      ...first.map((person) => {
        const labels = { title: person.name, 'aria-label': person.name };
        const avatar = element('button', { class: 'avatar', ...labels }, initialOf(person));
        avatar.style.setProperty('--person', person.color);
        avatar.onclick = () => selection.selectIds(people.selectionOf(person));
        return avatar;
      }),
      others.length > first.length ? `+${formatCount(others.length - first.length)}` : '',
    );
  });
  return element('div', { class: 'people' }, row, name);
}
