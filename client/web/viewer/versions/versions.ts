// The level's versions, and what can be done with them. The server keeps them.
import type { VersionsReply } from '../../src/index.js';
import { Emitter } from '../../src/support/emitter.js';
import type { Context } from '../context.js';
import type { Copies } from '../play/copies.js';
import { element } from '../ui/dom.js';
import { quoted } from '../ui/format.js';
import { ask } from '../ui/forms.js';

export type Version = VersionsReply['versions'][number];

export class Versions extends Emitter<{ change: undefined }> {
  readonly #context: Context;
  readonly #copies: Copies;
  #all: readonly Version[] = [];

  constructor(context: Context, copies: Copies) {
    super();
    this.#context = context;
    this.#copies = copies;
    // A preview that a link has led to needs its version's name.
    copies.on('change', () => copies.current?.version !== undefined && void this.refresh());
  }

  /** Newest first, as of the last refresh. */
  get all(): readonly Version[] {
    return this.#all;
  }

  titleOf(version: number): string {
    const name = this.#all.find((it) => it.version === version)?.name;
    return name ? quoted(name) : `version ${version}`;
  }

  async refresh(): Promise<void> {
    if (this.#copies.isMoving) return;
    // The page says elsewhere that it is offline.
    const reply = await this.#copies.inLevel.versions().catch(() => undefined);
    this.#all = reply?.versions ?? this.#all;
    this.emit('change', undefined);
  }

  /** It is always the level that is saved, and never a copy. */
  async save(name: string): Promise<boolean> {
    const { edits, notices } = this.#context;
    const saved = await edits.run(`Save ${quoted(name)}`, () =>
      this.#copies.inLevel.saveVersion({ name }),
    );
    if (saved) notices.flash(`Saved the level as ${quoted(name)}.`);
    await this.refresh();
    return saved !== undefined;
  }

  async restore(version: number): Promise<void> {
    const { client, edits, notices } = this.#context;
    const title = this.titleOf(version);
    const words = [
      `The level becomes as it was in ${title}, for everyone.`,
      'Its present state is saved as a version first, and you can undo this.',
    ];
    const lines = words.map((it) => element('p', {}, it));
    if (!(await ask('Restore', lines, ['Restore'])) || !(await this.#copies.leave())) return;
    if (
      await edits.run(`Restore ${title}`, ({ label }) => client.restoreVersion({ version, label }))
    ) {
      notices.flash(`Restored ${title}.`);
    }
    await this.refresh();
  }

  async delete(version: number): Promise<void> {
    const title = this.titleOf(version);
    const warning = element('p', {}, `This deletes ${title} for everyone, and cannot be undone.`);
    if (!(await ask('Delete a version', [warning], ['Delete']))) return;
    await this.#context.edits.run(`Delete ${title}`, () =>
      this.#copies.inLevel.deleteVersion({ version }),
    );
    await this.refresh();
  }
}
