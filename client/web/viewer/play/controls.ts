// The Play button, and the strip under the picture that says when edits are not kept, or that
// someone else is playing.
import { isObject } from '../../src/support/json.js';
import type { Context } from '../context.js';
import { element, setAttributes, setText } from '../ui/dom.js';
import { textButton } from '../ui/forms.js';
import { icon, setIcon } from '../ui/icons.js';
import { keyLabel } from '../ui/shortcuts.js';
import type { Versions } from '../versions/versions.js';
import type { Copies } from './copies.js';

const KEY = 'Ctrl+P';
const MAX_INVITATIONS = 3;

export function playButton({ client, people, shortcuts }: Context, copies: Copies): HTMLElement {
  const [picture, label] = [icon('play'), element('span')];
  const play = element('button', { type: 'button', class: 'play' }, picture, label);
  const isOffered = () => people.isEditor || copies.current !== undefined;
  play.onclick = shortcuts.add({
    key: KEY,
    title: 'Play a copy of the scene, or stop',
    isEnabled: isOffered,
    run: () => void (copies.current ? copies.leave() : copies.play()),
  }).run;

  const show = () => {
    const word = copies.current ? 'Stop' : 'Play';
    const meaning = copies.current
      ? 'Go back to the level'
      : 'Run a copy, and leave the level as it is';
    setIcon(picture, copies.current ? 'stop' : 'play');
    setText(label, word);
    setAttributes(play, {
      'aria-label': word,
      title: `${meaning} (${keyLabel(KEY)})`,
      hidden: isOffered() ? undefined : '',
      disabled: client.state === 'open' && !copies.isMoving ? undefined : '',
    });
  };
  client.on('state', show);
  copies.on('change', show);
  show();
  return play;
}

/** The names of those who are in each playing copy. A peer's state is whatever it chose to send. */
function playersByCopy({ client, people }: Context): Map<string, string[]> {
  const found = new Map<string, string[]>();
  for (const { client: id, state } of client.roster.others.values()) {
    const copy = state?.copy;
    if (!isObject(copy) || typeof copy.scene !== 'string' || copy.version !== undefined) continue;
    found.set(copy.scene, [...(found.get(copy.scene) ?? []), people.get(id).name]);
  }
  return found;
}

export function invitations(context: Context, copies: Copies): HTMLElement {
  const list = element('div', { class: 'invitations' });
  let shown = '';
  context.people.on('change', () => {
    const all = copies.current ? [] : [...playersByCopy(context)].slice(0, MAX_INVITATIONS);
    if (JSON.stringify(all) === shown) return;
    shown = JSON.stringify(all);
    const cards = all.map(([scene, [first, ...others]]) => {
      const who = others.length ? `${first} and ${others.length} more are` : `${first} is`;
      const join = textButton('Join', () => void copies.join(scene), 'primary');
      return element(
        'p',
        { class: 'card' },
        icon('play'),
        element('span', {}, `${who} playing`),
        join,
      );
    });
    list.replaceChildren(...cards);
  });
  return list;
}

/** It also marks the body, by which the style sheet colors the whole page. */
export function copyBanner(copies: Copies, versions: Versions): HTMLElement {
  const [picture, what] = [icon('play'), element('b')];
  const words = element('p', {}, what, ' ', element('span', {}, 'Edits here are not kept.'));
  const restore = textButton('Restore', () => {
    const version = copies.current?.version;
    if (version !== undefined) void versions.restore(version);
  });
  const leave = textButton('Back', () => void copies.leave());
  leave.append(element('span', { class: 'if-wide' }, 'to the level'));
  leave.ariaLabel = 'Back to the level';
  const banner = element(
    'div',
    { class: 'banner', role: 'status' },
    picture,
    words,
    restore,
    leave,
  );
  const show = () => {
    const copy = copies.current;
    const version = copy?.version;
    const isPreview = version !== undefined;
    setAttributes(document.body, { 'data-copy': copy && (isPreview ? 'preview' : 'play') });
    banner.hidden = !copy;
    restore.hidden = !isPreview;
    restore.disabled = leave.disabled = copies.isMoving;
    setIcon(picture, isPreview ? 'versions' : 'play');
    setText(what, isPreview ? `Previewing ${versions.titleOf(version)}.` : 'Playing a copy.');
  };
  copies.on('change', show);
  versions.on('change', show);
  show();
  return banner;
}
