// Puts the page together.
import { messageOf } from '../src/support/error.js';
import { SceneBinding } from '../src/three/index.js';
import { connectionLight, connectPatiently } from './connection.js';
import type { Context } from './context.js';
import { InspectorPanel } from './inspector/panel.js';
import { pauseButton } from './pause.js';
import { Selection } from './selection.js';
import { streamFigures, streamMenus } from './stream.js';
import { TreePanel } from './tree/panel.js';
import { element } from './ui/dom.js';
import { helpButton } from './ui/help.js';
import { Notices } from './ui/notices.js';
import { Panels } from './ui/panels.js';
import { Shortcuts } from './ui/shortcuts.js';
import { decodersFor } from './viewport/decoders.js';
import { ViewportPanel } from './viewport/panel.js';
import { makeRenderer } from './viewport/viewport.js';

const logo = element('img', { src: 'icon.svg', alt: '', width: 20, height: 20 });
const bar = element('header', { class: 'bar' }, element('h1', {}, logo, 'scened'));
const notices = new Notices();
document.body.append(bar, notices.element);
document.title = `scened · ${location.host}`;

const client = await connectPatiently(notices);
const renderer = makeRenderer();
const binding = new SceneBinding(client, { setUpLoader: renderer && decodersFor(renderer) });
const selection = new Selection(client.replica);
const shortcuts = new Shortcuts();
const context: Context = {
  client,
  replica: client.replica,
  binding,
  selection,
  notices,
  shortcuts,
  command(send) {
    send(client)
      .then(() => client.sync())
      .catch((error: unknown) => notices.flash(messageOf(error), 'bad'));
  },
};

const middle = new ViewportPanel(context, renderer);
const tree = new TreePanel(context, () => middle.viewport?.frame());
const inspector = new InspectorPanel(context);
const panels = new Panels(shortcuts);
shortcuts.add({ key: 'Escape', title: 'Select nothing', run: () => selection.select(undefined) });
shortcuts.add({
  key: '/',
  title: 'Search',
  run() {
    panels.show('tree');
    tree.focusSearch();
  },
});
bar.append(
  connectionLight(context),
  pauseButton(context),
  streamFigures(context),
  ...streamMenus(context),
  element('div', {}, panels.toggle, helpButton(shortcuts)),
);
document.body.append(tree.element, middle.element, panels.tabs, inspector.element);

function onAnimationFrame(): void {
  requestAnimationFrame(onAnimationFrame);
  const hasChanged = binding.update();
  if (hasChanged) inspector.refresh();
  middle.draw(hasChanged);
}
onAnimationFrame();

// For the browser's console.
Object.assign(window, { scened: { ...context, viewport: middle.viewport } });
