// Play and previews. Both take the page's connection into a temporary copy of its level, which has
// the same ids. The server keeps the level's undo meanwhile, and a seat keeps its locks.
import type { Client } from '../../src/index.js';
import { Emitter } from '../../src/support/emitter.js';
import type { Context } from '../context.js';
import type { Places } from '../session/places.js';
import { addressOf } from '../session/scenes.js';
import type { Stream } from '../stream.js';
import { quoted, shorten } from '../ui/format.js';
import { Seat } from './seat.js';

export interface Copy {
  scene: string;
  /** Only for a preview. */
  version?: number;
}

export class Copies extends Emitter<{ change: undefined }> {
  /** The scene that the page was opened for. */
  readonly level: string;
  readonly #context: Context;
  readonly #places: Places;
  readonly #stream: Stream;
  #current: Copy | undefined;
  #seat: Seat | undefined;
  #isMoving = false;

  constructor(context: Context, places: Places, stream: Stream) {
    super();
    const { client, notices } = (this.#context = context);
    this.#places = places;
    this.#stream = stream;
    this.level = client.server.scene ?? '';
    client.on('event', (pushed) => {
      if (pushed.event !== 'sceneDropped' || pushed.scene !== this.#current?.scene) return;
      void this.leave().then((isBack) => isBack && notices.flash('That copy has ended.'));
    });
  }

  /** The copy that the page shows, if it shows one. */
  get current(): Copy | undefined {
    return this.#current;
  }

  /** Whether it is on its way into a copy or out of one. */
  get isMoving(): boolean {
    return this.#isMoving;
  }

  /** An editor's connection to the level, wherever the page is. */
  get inLevel(): Client {
    return this.#seat?.client ?? this.#context.client;
  }

  play(): Promise<boolean> {
    return this.#move('Play', () => this.#make('play', undefined));
  }

  preview(version: number): Promise<boolean> {
    return this.#move('Preview that version', () => this.#make(`version ${version}`, version));
  }

  /** Whether a scene is a copy of the level is for the server to say, and not for a link or a peer. */
  join(scene: string): Promise<boolean> {
    return this.#move(`Join ${quoted(scene)}`, async () => {
      const found = await this.#detailsOf(scene);
      if (!found?.temporary || found.from !== this.level) throw new Error('it has ended');
      await this.#enter({ scene, version: found.version });
    });
  }

  /** Gives whether the page is in the level afterwards. */
  async leave(): Promise<boolean> {
    return !this.#current || this.#move('Go back to the level', () => this.#comeBack());
  }

  async #move(label: string, go: () => Promise<void>): Promise<boolean> {
    if (this.#isMoving) return false;
    const before = this.#current;
    this.#isMoving = true;
    this.emit('change', undefined);
    // What is being typed belongs to the scene that the page is leaving.
    if (document.activeElement instanceof HTMLElement) document.activeElement.blur();
    return this.#context.edits.changeScenes(label, async () => {
      try {
        await go();
        if (before) await this.#dropIfEmpty(before.scene);
      } finally {
        this.#isMoving = false;
        this.#arriveAt(this.#current);
      }
    });
  }

  #arriveAt(copy: Copy | undefined): void {
    this.#current = copy;
    history.replaceState(null, '', addressOf(this.level, copy?.scene));
    this.emit('change', undefined);
  }

  async #make(purpose: string, version: number | undefined): Promise<void> {
    const tag = Math.random().toString(36).slice(2, 7);
    const scene = `${shorten(this.level, 20)} (${purpose}, ${tag})`;
    // The server lets guests in only while the level itself is open to them.
    const use = version === undefined ? { paused: false, guests: true } : { paused: true, version };
    await this.#context.client.createScene({ scene, from: this.level, temporary: true, ...use });
    await this.#enter({ scene, version });
  }

  async #enter(copy: Copy): Promise<void> {
    const { client, locks, people, selection } = this.#context;
    const here = this.#places.note();
    const isFromLevel = !this.#current;
    const seat =
      isFromLevel && people.isEditor ? await Seat.open(this.level, client.token) : undefined;
    try {
      await client.use({ scene: copy.scene });
    } catch (error) {
      await seat?.leave();
      throw error;
    }
    if (isFromLevel) [this.#seat, this.#places.held] = [seat, here];
    this.#arriveAt(copy);
    await Promise.all([
      seat?.hold(here.locks),
      this.#seat?.show({ copy: { ...copy } }),
      locks.retake([]),
      this.#stream.subscribe(),
    ]);
    selection.selectIds(here.selection ?? []);
  }

  async #comeBack(): Promise<void> {
    await this.#context.client.use({ scene: this.level });
    const [seat, place] = [this.#seat, this.#places.held];
    this.#seat = this.#places.held = undefined;
    this.#arriveAt(undefined);
    const [ended] = await Promise.all([seat?.leave(), this.#stream.subscribe()]);
    if (place) await this.#places.comeBack(place, ended);
  }

  async #detailsOf(scene: string) {
    const { details = [] } = await this.#context.client.scenes({ detail: true });
    return details.find((it) => it.scene === scene);
  }

  /** A copy goes on for as long as anyone is in it. The server would drop it later by itself. */
  async #dropIfEmpty(scene: string): Promise<void> {
    const { client, people } = this.#context;
    if (!people.isEditor || (await this.#detailsOf(scene))?.clients !== 0) return;
    // Whoever left it at the same moment may have been quicker.
    await client.dropScene({ scene }).catch(() => {});
  }
}
