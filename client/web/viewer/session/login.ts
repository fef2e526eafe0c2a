import { connect, ScenedError } from '../../src/index.js';
import { messageOf } from '../../src/support/error.js';
import type { Context } from '../context.js';
import { insistOn, showDialog } from '../ui/dialog.js';
import { element, setText } from '../ui/dom.js';
import { showMenu } from '../ui/menu.js';
import { button } from '../ui/shortcuts.js';
import { recall, remember } from './memory.js';

export function isUnauthorized(error: unknown): boolean {
  return error instanceof ScenedError && error.code === 'unauthorized';
}

/** Takes the token of a link that ends in `#token=…`, and takes it out of the address bar. */
export function tokenFromLink(): string | undefined {
  const [, spelled] = /^#token=(.+)/.exec(location.hash) ?? [];
  if (!spelled) return undefined;
  history.replaceState(null, '', location.pathname + location.search);
  // Not as a query, where a + would be a space and an & the end.
  return new URLSearchParams(`t=${spelled.replace(/[+&]/g, encodeURIComponent)}`).get('t') ?? '';
}

/** A link to the address that the tab is at already loads nothing. Only the `#` part changes. */
export function followTokenLinks(): void {
  addEventListener('hashchange', () => {
    const token = tokenFromLink();
    if (token === undefined) return;
    remember('token', token);
    location.reload();
  });
}

/** Asks until the server takes a token, and remembers that. It never resolves if it is closed. */
export function askForToken(why: string, mayClose = false): Promise<string> {
  const box = element('input', {
    type: 'password',
    'aria-label': 'Token',
    placeholder: 'Token',
    autocomplete: 'current-password',
    required: '',
    autofocus: '',
  });
  const problem = element('p', { role: 'alert' });
  const submit = element('button', { type: 'submit' }, element('span', {}, 'Sign in'));
  const form = element('form', { class: 'ask' }, box, submit);
  const dialog = showDialog('Sign in', element('p', {}, why), form, problem);
  if (!mayClose) insistOn(dialog);

  return new Promise((resolve) => {
    form.onsubmit = async (event) => {
      event.preventDefault();
      const token = box.value.trim();
      submit.disabled = true;
      try {
        await (await connect(undefined, { token })).close();
        remember('token', token);
        dialog.remove();
        resolve(token);
      } catch (error) {
        const words = 'That token is unknown, revoked or expired.';
        setText(problem, isUnauthorized(error) ? words : `Cannot sign in: ${messageOf(error)}.`);
        box.select();
      }
      submit.disabled = false;
    };
  });
}

// Signing in or out starts the page afresh, so nothing is left over.

function signIn(why: string, mayClose?: boolean): void {
  void askForToken(why, mayClose).then(() => location.reload());
}

function signOut(): void {
  remember('token', undefined);
  location.reload();
}

/** What the user can do about who they are. */
export function accountActions(): { title: string; run: () => void }[] {
  const run = () => signIn('A token decides what you may see and do.', true);
  if (recall('token') === undefined) return [{ title: 'Sign in…', run }];
  return [
    { title: 'Use another token…', run },
    { title: 'Sign out', run: signOut },
  ];
}

/** Shows the role, and signs in or out. */
export function accountButton({ client }: Context): HTMLElement {
  const run = () =>
    showMenu(
      accountActions().map((action) => [action]),
      account,
    );
  const account = button({ title: 'Account', run }, 'person');
  const role = account.appendChild(element('span', { class: 'role' }));
  const show = () => {
    account.hidden = client.token === undefined;
    setText(role, client.server.role);
    if (client.server.token) remember('guest', client.server.token);
  };
  client.on('state', (change) => {
    if (change.state === 'open') show();
    if (change.state !== 'closed' || !isUnauthorized(change.error)) return;
    remember('token', undefined);
    const { reason } = change.error ?? {};
    const fate = { expired: 'has expired', revoked: 'was revoked' }[reason ?? ''];
    signIn(`Your token ${fate ?? 'is no longer valid'}.`);
  });
  show();
  return account;
}
