// The Add and Edit menus, and the keys for what they hold.
import type { ReplicaNode } from '../../src/index.js';
import type { Context } from '../context.js';
import { showExport } from '../files/export.js';
import { modelsAround, reimport } from '../files/reimport.js';
import { instanceItems, makeInstances } from '../prefabs/actions.js';
import { element } from '../ui/dom.js';
import { type MenuItem, showMenu } from '../ui/menu.js';
import { type Action, button, isTyping } from '../ui/shortcuts.js';
import { pickAsset } from './asset_picker.js';
import { Clipboard } from './clipboard.js';
import { importFiles } from './import.js';
import { offersOf } from './offers.js';
import * as operations from './operations.js';
import { PRESETS } from './presets.js';

export interface MenuHooks {
  /** The middle of the picture. */
  defaultSite(): operations.Site;
  /** Lets the user type a new name for the selected node. */
  askForName(): void;
}

export class EditMenus {
  readonly element: HTMLElement;
  readonly #context: Context;
  readonly #clipboard: Clipboard;
  readonly #actions;

  constructor(context: Context, hooks: MenuHooks) {
    const { selection, shortcuts, replica, people } = (this.#context = context);
    const clipboard = (this.#clipboard = new Clipboard(context));
    const onTops = (action: Omit<Action, 'run'>, run: (tops: ReplicaNode[]) => unknown) =>
      shortcuts.add({
        ...action,
        isEnabled: () => people.isEditor && selection.tops.length > 0,
        run: () => void run(selection.tops),
      });
    const paste = (text?: string) => {
      const parent = selection.node?.parent ?? replica.root;
      if (parent) void clipboard.paste(parent, text);
    };
    const showAdd = () => this.#showAdd(hooks.defaultSite(), addButton);
    const addButton = button(
      shortcuts.add({ key: 'A', title: 'Add', isEnabled: () => people.isEditor, run: showAdd }),
      'add',
      'Add',
    );
    const editButton = button({ title: 'Edit', run: () => this.show(editButton) }, 'edit', 'Edit');
    const exporting = shortcuts.add({
      key: 'Ctrl+E',
      title: 'Export…',
      isEnabled: () => people.isEditor,
      run: () => void showExport(context),
    });
    const exportButton = button(exporting, 'download', 'Export');
    exportButton.className = 'if-wide';
    // On a phone their words are hidden.
    for (const each of [addButton, editButton, exportButton]) each.ariaLabel = each.textContent;
    this.element = element('div', { class: 'for-editors' }, addButton, editButton, exportButton);

    this.#actions = {
      exporting,
      cut: onTops({ key: 'Ctrl+X', title: 'Cut' }, (tops) => clipboard.cut(tops)),
      copy: onTops({ key: 'Ctrl+C', title: 'Copy' }, (tops) => clipboard.copy(tops)),
      paste: shortcuts.add({ key: 'Ctrl+V', title: 'Paste', isNative: true, run: () => paste() }),
      duplicate: onTops({ key: 'Ctrl+D', title: 'Duplicate' }, () => operations.duplicate(context)),
      instance: onTops({ key: 'I', title: 'Make an instance' }, (tops) =>
        makeInstances(context, tops),
      ),
      rename: onTops({ key: 'F2', title: 'Rename' }, () => hooks.askForName()),
      hide: onTops({ key: 'H', title: 'Hide or show' }, (tops) =>
        operations.setVisible(context, tops, !tops.some(({ visible }) => visible)),
      ),
      lock: onTops({ key: 'K', title: 'Lock or unlock' }, (tops) => this.#toggleLock(tops)),
      remove: onTops({ key: 'Delete', also: ['Backspace'], title: 'Delete' }, (tops) =>
        operations.remove(context, tops),
      ),
    };
    addEventListener('paste', (event) => {
      if (isTyping(event) || !people.isEditor) return;
      const files = [...(event.clipboardData?.files ?? [])];
      if (files.length) void importFiles(context, offersOf(files), hooks.defaultSite());
      else paste(event.clipboardData?.getData('text/plain'));
    });
  }

  /** Shows what can be done to the selection, under a button or at the pointer. */
  show(at: HTMLElement | MouseEvent): void {
    const context = this.#context;
    if (!context.people.isEditor) return;
    const { cut, copy, paste, duplicate, instance, rename, hide, lock, remove, exporting } =
      this.#actions;
    const { node } = context.selection;
    const canPaste = () => !this.#clipboard.isEmpty;
    const inside: MenuItem[] = node
      ? [
          { title: 'Add inside…', run: () => this.#showAdd({ parent: node }, at) },
          {
            title: 'Paste inside',
            isEnabled: canPaste,
            run: () => void this.#clipboard.paste(node),
          },
        ]
      : [];
    const asCamera: MenuItem[] =
      node?.type === 'camera' && node !== context.replica.camera
        ? [
            {
              title: 'Make it the active camera',
              run: () => void operations.useCamera(context, node),
            },
          ]
        : [];
    const clipping = [cut, copy, { ...paste, isEnabled: canPaste }, duplicate];
    const prefabs = [instance, ...instanceItems(context)];
    const models = modelsAround(context, context.selection.nodes);
    const renew = { title: 'Reimport…', run: () => void reimport(context, models) };
    const files = models.length ? [renew, exporting] : [exporting];
    showMenu([inside, clipping, prefabs, [rename, hide, lock, ...asCamera], files, [remove]], at);
  }

  #showAdd(site: operations.Site, at: HTMLElement | MouseEvent): void {
    const context = this.#context;
    const presets = PRESETS.map((group) =>
      group.map((preset) => ({
        ...preset,
        run: () => void operations.add(context, preset, site),
      })),
    );
    const run = () => void pickAsset(context, site);
    showMenu([...presets, [{ title: 'Model or image…', icon: 'model', run }]], at);
  }

  /** It never ends another's lock: the inspector has a button for that. */
  async #toggleLock(tops: ReplicaNode[]): Promise<void> {
    const context = this.#context;
    const own = tops.flatMap((node) => {
      const lock = context.people.lockOver(node);
      return lock?.holder.isMe ? [lock.top] : [];
    });
    if (own.length === tops.length) return operations.unlock(context, own);
    await operations.lock(context, tops);
    context.locks.keep(tops);
  }
}
