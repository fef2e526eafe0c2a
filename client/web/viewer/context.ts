import type { Client, Replica } from '../src/index.js';
import type { SceneBinding } from '../src/three/index.js';
import type { Selection } from './selection.js';
import type { Notices } from './ui/notices.js';
import type { Shortcuts } from './ui/shortcuts.js';

/** What the parts of the page share. They know this, and not each other. */
export interface Context {
  readonly client: Client;
  readonly replica: Replica;
  readonly binding: SceneBinding;
  readonly selection: Selection;
  readonly notices: Notices;
  readonly shortcuts: Shortcuts;
  /** Sends a command for the user, shows its effect at once, and shows a refusal. */
  readonly command: (send: (client: Client) => Promise<unknown>) => void;
}
