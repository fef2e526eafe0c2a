import type { Client, Replica } from '../src/index.js';
import type { SceneBinding } from '../src/three/index.js';
import type { Edits } from './editing/edits.js';
import type { People } from './people/people.js';
import type { Selection } from './selection.js';
import type { Locks } from './session/locks.js';
import type { Notices } from './ui/notices.js';
import type { Shortcuts } from './ui/shortcuts.js';

/** What the parts of the page share. They know this, and not each other. */
export interface Context {
  readonly client: Client;
  readonly replica: Replica;
  readonly binding: SceneBinding;
  readonly selection: Selection;
  readonly people: People;
  readonly edits: Edits;
  readonly locks: Locks;
  readonly notices: Notices;
  readonly shortcuts: Shortcuts;
}
