// The panel with the level's versions and, under another tab, its changes.
import type { Context } from '../context.js';
import type { Copies } from '../play/copies.js';
import { element, setAttributes } from '../ui/dom.js';
import { formatCount } from '../ui/format.js';
import { icon } from '../ui/icons.js';
import { showMenu } from '../ui/menu.js';
import { button } from '../ui/shortcuts.js';
import { throttled } from '../ui/throttle.js';
import { ChangeList } from './changes.js';
import { authorOf, Entries, timeElement } from './entries.js';
import type { Version, Versions } from './versions.js';

/** The server tells nobody of a new version or change, so an open panel asks this often. */
const REFRESH_SECONDS = 2;

const REASONS: Partial<Record<Version['reason'], string>> = {
  editing: 'While editing',
  removal: 'Before a large delete',
  restore: 'Before a restore',
};

function saveForm(versions: Versions): HTMLElement {
  const labels = { 'aria-label': 'Name of a new version', placeholder: 'Save the level as…' };
  const name = element('input', { required: '', pattern: '.*\\S.*', ...labels });
  const submit = element('button', { type: 'submit', class: 'action primary' }, 'Save');
  const form = element('form', { class: 'save', autocomplete: 'off' }, name, submit);
  form.onsubmit = async (event) => {
    event.preventDefault();
    submit.disabled = true;
    if (await versions.save(name.value.trim())) form.reset();
    submit.disabled = false;
    name.blur();
  };
  return form;
}

function rowFor(entry: Version, copies: Copies, versions: Versions): HTMLElement {
  const { version, name, reason, time, client, clientName, nodes } = entry;
  const title = name ?? REASONS[reason] ?? 'Automatic';
  const facts = ` · ${authorOf(client, clientName)} · ${formatCount(nodes)} nodes`;
  const preview = element(
    'button',
    { type: 'button', class: 'entry', title: `Preview: ${title}`, 'data-automatic': name === null },
    icon(name === null ? 'history' : 'versions'),
    element('b', {}, title),
    element('small', {}, timeElement(time), facts),
  );
  const isShown = copies.current?.version === version;
  preview.onclick = () => void (isShown ? copies.leave() : copies.preview(version));
  const items = [
    { title: 'Preview', isEnabled: () => !isShown, run: () => void copies.preview(version) },
    { title: 'Restore…', run: () => void versions.restore(version) },
  ];
  const removal = [{ title: 'Delete…', run: () => void versions.delete(version) }];
  const more = button(
    { title: `More for ${title}`, run: () => showMenu([items, removal], more) },
    'more',
  );
  return element('li', { 'aria-current': isShown }, preview, more);
}

/** `reveal` makes the panel show. */
export function versionsPanel(
  context: Context,
  copies: Copies,
  versions: Versions,
  reveal: () => void,
): HTMLElement {
  const list = new Entries();
  const changes = new ChangeList(context, copies);
  const pages = {
    Versions: element('div', {}, saveForm(versions), list.element),
    Changes: changes.element,
  };
  const tabs = Object.keys(pages).map((name) => element('button', { type: 'button' }, name));
  const panel = element(
    'aside',
    { class: 'panel versions for-editors', 'aria-label': 'Versions' },
    element('nav', { class: 'switcher' }, ...tabs),
    ...Object.values(pages),
  );

  const refresh = throttled(() => {
    if (!panel.offsetParent) return;
    void (pages.Versions.hidden ? changes.refresh() : versions.refresh());
  }, 100);
  const turnTo = (chosen: number) => {
    Object.values(pages).forEach((page, i) => (page.hidden = i !== chosen));
    tabs.forEach((tab, i) => setAttributes(tab, { 'aria-pressed': i === chosen }));
    refresh();
  };
  tabs.forEach((tab, i) => (tab.onclick = () => turnTo(i)));
  turnTo(0);
  context.shortcuts.add({
    key: 'Ctrl+S',
    title: 'Save a version',
    isEnabled: () => context.people.isEditor,
    run() {
      reveal();
      turnTo(0);
      panel.querySelector('input')?.focus();
    },
  });

  const show = () =>
    list.show(
      [versions.all, copies.current?.version],
      () => versions.all.map((it) => rowFor(it, copies, versions)),
      'No versions yet. Save one above. The server also makes its own while the level is edited.',
    );
  versions.on('change', show);
  copies.on('change', show);
  context.edits.on('done', refresh);
  context.selection.on('change', refresh);
  new ResizeObserver(refresh).observe(panel);
  setInterval(refresh, REFRESH_SECONDS * 1000);
  return panel;
}
