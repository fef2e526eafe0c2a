// A page shows one scene, which its address names. So links and the back button work.
import type { Client } from '../../src/index.js';
import { messageOf } from '../../src/support/error.js';
import type { Context } from '../context.js';
import { insistOn, showDialog } from '../ui/dialog.js';
import { element, setText } from '../ui/dom.js';
import { formatCount, quoted } from '../ui/format.js';
import { SearchList } from '../ui/search_list.js';
import { button } from '../ui/shortcuts.js';

export function wantedScene(): string | undefined {
  return new URLSearchParams(location.search).get('scene') || undefined;
}

export function addressOf(scene: string): string {
  return `?${new URLSearchParams({ scene }).toString()}`;
}

function creator(client: Client, problem: HTMLElement): HTMLElement {
  const labels = { 'aria-label': 'New scene', placeholder: 'Name of a new scene' };
  const name = element('input', { required: '', spellcheck: false, ...labels });
  const submit = element('button', { type: 'submit' }, element('span', {}, 'Create'));
  const form = element('form', { class: 'ask' }, name, submit);
  form.onsubmit = (event) => {
    event.preventDefault();
    const scene = name.value.trim();
    client.createScene({ scene }).then(
      () => location.assign(addressOf(scene)),
      (error) => setText(problem, `Cannot create ${quoted(scene)}: ${messageOf(error)}.`),
    );
  };
  return form;
}

/** Lists the scenes to go to. With `why`, the page has none, so the list cannot be closed. */
export async function pickScene(client: Client, why?: string): Promise<void> {
  const { details = [] } = await client.scenes({ detail: true });
  const list = new SearchList(
    'scene',
    details.map(({ scene, clients, paused }) => ({
      title: scene,
      icon: 'scene',
      detail: `${paused ? 'paused · ' : ''}${formatCount(clients)} connected`,
      isCurrent: !why && scene === client.server.scene,
      run: () => location.assign(addressOf(scene)),
    })),
  );
  const problem = element('p', { role: 'alert' });
  const dialog = showDialog(
    'Scenes',
    element('p', {}, why ?? ''),
    list.element,
    element('footer', {}, list.count),
    ...(client.server.role === 'admin' ? [creator(client, problem)] : []),
    problem,
  );
  if (why) insistOn(dialog);
}

export function sceneButton({ client, edits, shortcuts }: Context): HTMLElement {
  const name = client.server.scene ?? '';
  const pick = (why?: string) => void edits.run('List the scenes', () => pickScene(client, why));
  const action = shortcuts.add({ key: 'O', title: 'Open another scene', run: () => pick() });
  client.on('event', ({ event }) => {
    if (event === 'sceneDropped') pick(`The scene ${quoted(name)} was dropped.`);
  });
  document.title = `${name} · scened · ${location.host}`;
  const made = button(action, 'scene', name);
  made.className = 'scene';
  made.ariaLabel = `Scene: ${name}`;
  return made;
}
