import type { Context } from './context.js';
import { element, setAttributes, setText } from './ui/dom.js';
import { icon, setIcon } from './ui/icons.js';

/** Pauses and resumes the scene for everyone. It shows what the server says, whoever asked. */
export function pauseButton({ client, replica, shortcuts, edits, people }: Context): HTMLElement {
  const [picture, label] = [icon('pause'), element('span')];
  const title = 'Pause or resume the scene';
  const pause = element('button', { class: 'pause', title: `${title} (P)` }, picture, label);
  const run = () =>
    void edits.run(replica.paused ? 'Resume' : 'Pause', () =>
      client.pause({ paused: !replica.paused }),
    );
  pause.onclick = shortcuts.add({ key: 'P', title, isEnabled: () => people.isEditor, run }).run;

  const show = () => {
    const word = replica.paused ? 'Resume' : 'Pause';
    setIcon(picture, replica.paused ? 'resume' : 'pause');
    setText(label, word);
    setAttributes(pause, {
      'aria-label': word,
      'data-paused': replica.paused,
      disabled: client.state === 'open' && people.isEditor ? undefined : '',
    });
  };
  client.on('frame', show);
  client.on('state', show);
  show();
  return pause;
}
