// Gets a connection and keeps it, and tells the user how that is going.
import { type Client, connect, ScenedError } from '../../src/index.js';
import { messageOf } from '../../src/support/error.js';
import type { Context } from '../context.js';
import { DEFAULT_NAME } from '../people/people.js';
import { element, setText } from '../ui/dom.js';
import type { Notices } from '../ui/notices.js';
import { askForToken, isUnauthorized, tokenFromLink } from './login.js';
import { recall, remember } from './memory.js';
import { addressOf, pickScene, wantedScene } from './scenes.js';

const RETRY_SECONDS = 2;

/** The client reconnects by itself, but only once it has been connected. Refusals are thrown. */
async function connectPatiently(notices: Notices, token?: string, scene?: string): Promise<Client> {
  const name = recall('name') ?? DEFAULT_NAME;
  const reconnect = { maxDelay: RETRY_SECONDS };
  for (;;) {
    try {
      return await connect(undefined, {
        name,
        token,
        scene,
        history: true,
        roster: true,
        bigints: true,
        reconnect,
      });
    } catch (error) {
      const code = error instanceof ScenedError && error.code;
      if (code === 'unauthorized' || (scene && (code === 'forbidden' || code === 'not_found'))) {
        notices.set('connection', undefined);
        throw error;
      }
      notices.set('connection', `Cannot connect: ${messageOf(error)}. Trying again…`, 'bad');
      await new Promise((resolve) => setTimeout(resolve, RETRY_SECONDS * 1000));
    }
  }
}

/** Gives a client that is in a scene, and asks the user for whatever that takes. */
export async function enter(notices: Notices): Promise<Client> {
  let own = tokenFromLink() ?? recall('token');
  let [guest, scene] = [recall('guest'), wantedScene()];
  let [hasLostToken, whyNoScene] = [false, ''];
  for (;;) {
    remember('token', own);
    let client;
    try {
      client = await connectPatiently(notices, own ?? guest, scene);
    } catch (error) {
      if (!isUnauthorized(error)) {
        [scene, whyNoScene] = [undefined, `Cannot open that scene: ${messageOf(error)}.`];
      } else if (own !== undefined) {
        [own, hasLostToken] = [undefined, true];
      } else if (guest !== undefined) {
        remember('guest', (guest = undefined));
      } else {
        own = await askForToken(
          hasLostToken ? 'Your token is not valid here.' : 'This server needs a token.',
        );
        hasLostToken = false;
      }
      continue;
    }
    if (hasLostToken) notices.flash('Your token is not valid here, so you are a guest.', 'bad');
    if (client.server.scene !== null && !whyNoScene) return client;

    const { scenes } = await client.scenes();
    if (whyNoScene || scenes.length !== 1) {
      await pickScene(client, whyNoScene || 'Choose a scene.');
      // A choice loads another page.
      return new Promise(() => {});
    }
    [scene] = scenes;
    history.replaceState(null, '', addressOf(scene));
    await client.close();
  }
}

export function connectionLight({ client, notices, selection, people }: Context): HTMLElement {
  const light = element('span', { class: 'connection' });
  const show = (excuse = 'Connection lost. Reconnecting…') => {
    const isLive = client.state === 'open';
    document.body.dataset.connection = light.dataset.state = isLive ? 'live' : 'lost';
    document.body.dataset.mayEdit = String(people.isEditor);
    setText(light, isLive ? 'Live' : 'Offline');
    notices.set('connection', isLive ? undefined : excuse, 'bad');
  };
  client.on('state', (change) => {
    const cause = change.state === 'closed' && change.error?.message;
    show(cause ? `Disconnected: ${cause}. Reload the page to come back.` : undefined);
    if (change.state !== 'open') return;
    if (change.restarted) selection.select(undefined);
    notices.flash(change.restarted ? 'Reconnected. The scene has restarted.' : 'Reconnected.');
  });
  show();
  return light;
}
