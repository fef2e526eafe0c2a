// Gets a connection and keeps it, and tells the user how that is going.
import { type Client, connect } from '../src/index.js';
import { messageOf } from '../src/support/error.js';
import type { Context } from './context.js';
import { recallName } from './people/name.js';
import { element, setText } from './ui/dom.js';
import type { Notices } from './ui/notices.js';

const RETRY_SECONDS = 2;

/** The client reconnects by itself, but only once it has been connected. */
export async function connectPatiently(notices: Notices): Promise<Client> {
  for (;;) {
    try {
      return await connect(undefined, {
        name: recallName(),
        history: true,
        roster: true,
        reconnect: { maxDelay: RETRY_SECONDS },
      });
    } catch (error) {
      notices.set('connection', `Cannot connect: ${messageOf(error)}. Trying again…`, 'bad');
      await new Promise((resolve) => setTimeout(resolve, RETRY_SECONDS * 1000));
    }
  }
}

export function connectionLight({ client, notices, selection }: Context): HTMLElement {
  const light = element('span', { class: 'connection' });
  const show = (excuse = 'Connection lost. Reconnecting…') => {
    const isLive = client.state === 'open';
    document.body.dataset.connection = light.dataset.state = isLive ? 'live' : 'lost';
    setText(light, isLive ? 'Live' : 'Offline');
    notices.set('connection', isLive ? undefined : excuse, 'bad');
  };
  client.on('state', (change) => {
    const cause = change.state === 'closed' && change.error?.message;
    show(cause ? `Disconnected: ${cause}. Reload the page to try again.` : undefined);
    if (change.state !== 'open') return;
    if (change.restarted) selection.select(undefined);
    notices.flash(change.restarted ? 'Reconnected. The server has restarted.' : 'Reconnected.');
  });
  show();
  return light;
}
