import { element } from './dom.js';
import { button } from './shortcuts.js';

/** Shows a modal box, which leaves the page once it is closed. */
export function showDialog(title: string, ...contents: HTMLElement[]): HTMLDialogElement {
  const close = button({ title: 'Close', run: () => dialog.close() }, 'close');
  const dialog: HTMLDialogElement = element(
    'dialog',
    { 'aria-label': title, closedby: 'any' },
    element('header', {}, element('h2', {}, title), close),
    ...contents,
  );
  dialog.onclose = () => dialog.remove();
  document.body.appendChild(dialog).showModal();
  return dialog;
}

/** Keeps a dialog open, for a question that the page cannot go on without. */
export function insistOn(dialog: HTMLDialogElement): void {
  dialog.setAttribute('closedby', 'none');
  dialog.querySelector('header button')?.remove();
  dialog.onclose = () => dialog.isConnected && dialog.showModal();
}
