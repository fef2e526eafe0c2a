// A *place* is what the user has in a scene: undo, locks, a selection and a view. The page notes it
// whenever it leaves, by a lost connection, a reload or Play, and gets it back the same way each time.
//
// What is remembered for a reload is taken out again at once. A duplicate of the tab gets a copy of
// that memory, and would otherwise take the undo and the locks from the original.
import type { HelloReply, NodeId } from '../../src/index.js';
import type { Context } from '../context.js';
import type { History } from '../editing/history.js';
import type { View } from '../viewport/navigator.js';
import type { Viewport } from '../viewport/viewport.js';
import type { KeptLock } from './locks.js';
import { recall, remember } from './memory.js';

const MAX_REMEMBERED = 16;

export interface Place extends Pick<HelloReply, 'scene' | 'epoch' | 'sceneSerial' | 'client'> {
  hasSteps: boolean;
  locks: KeptLock[];
  selection?: NodeId[];
  view?: View;
}

/** The secret with which this tab's next connection takes over its undo, in every scene. */
export function takeSession(): string | undefined {
  const session = recall('session');
  remember('session', undefined);
  return session;
}

/** The place that this tab last left in a scene. `next` is remembered in its stead. */
function swapPlace(scene: string | null, next?: Place): Place | undefined {
  const all = JSON.parse(recall('places') ?? '[]') as Place[];
  const kept = all.filter((place) => place.scene !== scene).concat(next ?? []);
  remember('places', JSON.stringify(kept.slice(-MAX_REMEMBERED)));
  return all.find((place) => place.scene === scene);
}

export class Places {
  /** The place in the level, while the page shows a copy of that. */
  held: Place | undefined;
  readonly #context: Context;
  readonly #history: History;
  readonly #viewport: Viewport | undefined;

  constructor(context: Context, history: History, viewport: Viewport | undefined) {
    this.#context = context;
    this.#history = history;
    this.#viewport = viewport;
    const { client } = context;
    let left: Place | undefined;
    client.on('state', ({ state }) => {
      if (state !== 'open') left ??= { ...this.note(), selection: undefined, view: undefined };
      else if (left) void this.comeBack(left);
      if (state === 'open') left = undefined;
    });
    const leave = () => {
      const place = this.held ?? this.note();
      swapPlace(place.scene, place);
      remember('session', client.server.session);
    };
    addEventListener('pagehide', leave);
    // A frozen tab may be discarded without another word.
    document.addEventListener('freeze', leave);
    document.addEventListener('resume', () => {
      swapPlace((this.held ?? client.server).scene);
      takeSession();
    });
  }

  note(): Place {
    const { locks, selection } = this.#context;
    const { scene, epoch, sceneSerial, client } = this.#context.client.server;
    return {
      scene,
      epoch,
      sceneSerial,
      client,
      hasSteps: this.#history.hasSteps,
      locks: locks.kept,
      selection: selection.nodes.map(({ id }) => id),
      view: this.#viewport?.navigator.view,
    };
  }

  /** For a page that has just loaded. */
  async recall(): Promise<void> {
    const place = swapPlace(this.#context.client.server.scene);
    await (place ? this.comeBack(place) : this.#history.refresh());
  }

  /** For a client that has just entered the place's scene. `ended` are locks not to take again. */
  async comeBack(place: Place, ended: readonly KeptLock[] = []): Promise<void> {
    const { client, locks, notices, selection } = this.#context;
    const { epoch, sceneSerial } = client.server;
    const hasSameIds = epoch === place.epoch && sceneSerial === place.sceneSerial;
    // Whoever signs in next on this tab inherits nothing.
    if (hasSameIds && client.token !== undefined && client.server.client !== place.client) return;
    if (place.view && this.#viewport) this.#viewport.navigator.view = place.view;
    if (place.selection) selection.selectIds(hasSameIds ? place.selection : []);
    const wanted = place.locks.filter((lock) => !ended.includes(lock));
    await Promise.all([
      hasSameIds
        ? locks.retake(wanted, ended, 'ended by someone else')
        : locks.retake([], place.locks, 'the scene has restarted'),
      this.#history.refresh(),
    ]);
    if (place.hasSteps && !this.#history.hasSteps) {
      notices.insist('undo', 'Your earlier edits can no longer be undone.');
    }
  }
}
