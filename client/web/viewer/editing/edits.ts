import { type Client, ScenedError, type StepFields } from '../../src/index.js';
import { Emitter } from '../../src/support/emitter.js';
import { messageOf } from '../../src/support/error.js';
import type { People } from '../people/people.js';
import { quoted, quoteName } from '../ui/format.js';
import type { Notices } from '../ui/notices.js';

/** Such as `node 3 ("crate")`. Other quoted text is matched too, so that it is left alone. */
const MENTIONS = /"[^"]*"|\b(node|client) (\d+)(?: \("(.*?)"\))?/gs;

export type Step = Required<StepFields>;

/** For a step that cannot be one batch. If `work` fails, what it has done is taken back. */
export async function allOrNone<Result>(
  client: Client,
  { gesture }: Step,
  work: () => Promise<Result>,
): Promise<Result> {
  try {
    return await work();
  } catch (error) {
    // The first cause is the one to tell.
    await client.cancel({ gesture }).catch(() => {});
    throw error;
  }
}

/** The one way in which the page changes the scene. */
export class Edits extends Emitter<{ done: undefined }> {
  readonly #client: Client;
  readonly #people: People;
  readonly #notices: Notices;
  /** Steps of undo outlast a reload, and a new gesture must not continue one of those. */
  readonly #prefix = Math.random().toString(36).slice(2);
  #count = 0;
  readonly #underWay = new Set<Promise<unknown>>();
  #isChangingScenes = false;

  constructor(client: Client, people: People, notices: Notices) {
    super();
    this.#client = client;
    this.#people = people;
    this.#notices = notices;
  }

  /**
   * Does what `label` says, such as "Move “crate”". Commands that carry `step` are one step of
   * undo. Gives the result once the replica shows it, or says why not and gives undefined. A
   * caller that makes several edits for one wish gives `report`, and tells the user itself.
   */
  run<Result>(
    label: string,
    send: (step: Step) => Promise<Result>,
    report?: (complaint: string) => void,
  ): Promise<Result | undefined> {
    const refuse = () => Promise.reject(new Error('the page is on its way to another scene'));
    const running = this.#try(label, this.#isChangingScenes ? refuse : send, report);
    this.#underWay.add(running);
    return running.finally(() => this.#underWay.delete(running));
  }

  /** Runs `go` while no edit is under way, so that none lands in a scene it was not meant for. */
  async changeScenes(label: string, go: () => Promise<void>): Promise<boolean> {
    await Promise.all(this.#underWay);
    this.#isChangingScenes = true;
    const isDone = await this.#try(label, async () => {
      await Promise.all(this.#underWay);
      await go().finally(() => (this.#isChangingScenes = false));
      return true;
    });
    return isDone ?? false;
  }

  async #try<Result>(
    label: string,
    send: (step: Step) => Promise<Result>,
    report?: (complaint: string) => void,
  ): Promise<Result | undefined> {
    const begun = performance.now();
    try {
      const result = await send({ label, gesture: `${this.#prefix} ${++this.#count}` });
      // The edit is made. If the connection ends now, the page says so by itself.
      await this.#client.sync().catch(() => {});
      if (!report) this.#notices.noteSuccess(label, begun);
      return result;
    } catch (error) {
      const wish = label[0].toLowerCase() + label.slice(1);
      const isUnknown = error instanceof ScenedError && error.code === 'unknown_outcome';
      const complaint = isUnknown
        ? `The connection was lost while trying to ${wish}. Check whether that happened.`
        : `Cannot ${wish}: ${this.#explain(error, label)}.`;
      if (report) report(complaint);
      else this.#notices.complain([complaint], label);
      return undefined;
    } finally {
      this.emit('done', undefined);
    }
  }

  /** The server speaks of ids and fields, and people know names. */
  #explain(error: unknown, label: string): string {
    if (!(error instanceof ScenedError)) return messageOf(error);
    if (error.code === 'disconnected') return 'there is no connection';
    const explained = error.message
      .replace(/^(commands\[\d+\]: )?("(node|parent)": |cannot (un|re)do,? )?/, '')
      .replace(/^so the step was dropped: (.*)/, '$1, so that step was dropped')
      .replace(/^for now: /, '')
      .replace(MENTIONS, (words, kind?: string, id?: string, given?: string) => {
        if (kind === 'client') {
          const { name, isMe } = this.#people.get(Number(id), given);
          return isMe ? 'another connection with your token' : name;
        }
        const node = kind && this.#client.replica.get(Number(id));
        if (node) return quoteName(node);
        return given ? quoted(given) : words;
      });
    return explained.replace(/^“.*?”/, (name) => (label.endsWith(name) ? 'it' : name));
  }
}
