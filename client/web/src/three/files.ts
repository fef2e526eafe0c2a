import type { ReplicaNode } from '../replica/types.js';
import { messageOf } from '../support/error.js';

/** Files that no node uses are kept up to this number, for things that come and go. */
const MAX_IDLE = 32;

export interface Disposable {
  /** Asks the server whether its file is still the one that this was read from. */
  isCurrent?(): Promise<boolean>;
  dispose(): void;
}

/** A file that is loading, until it has a `value` or an `error`. */
export interface Entry<Value extends Disposable = Disposable> {
  readonly key: string;
  value?: Value;
  error?: string;
  /** How many times each node holds it. */
  readonly users: Map<ReplicaNode, number>;
}

/** Fetches a file, or throws an error that is fit to show. */
export async function download(url: string, headers?: HeadersInit): Promise<Response> {
  const response = await fetch(url, { headers });
  if (response.ok) return response;
  // scened refuses with one line that names the cause. A proxy's page would say too much.
  const isPlain = response.headers.get('Content-Type')?.startsWith('text/plain');
  throw new Error(isPlain ? (await response.text()).trim() : `HTTP status ${response.status}`);
}

/** Loads each file once, however many nodes use it, and frees those that none does. */
export class Files {
  readonly #entries = new Map<string, Entry>();
  readonly #idle = new Set<Entry>();
  readonly #loading = new Set<Entry>();
  readonly #checking = new Set<Entry>();
  readonly #onSettled: (users: Iterable<ReplicaNode>) => void;

  constructor(onSettled: (users: Iterable<ReplicaNode>) => void) {
    this.#onSettled = onSettled;
  }

  get loading(): number {
    return this.#loading.size + this.#checking.size;
  }

  acquire<Value extends Disposable>(key: string, node: ReplicaNode, load: () => Promise<Value>) {
    let entry = this.#entries.get(key);
    if (!entry) {
      entry = { key, users: new Map() };
      this.#entries.set(key, entry);
      void this.#fill(entry, load);
    }
    this.#idle.delete(entry);
    entry.users.set(node, (entry.users.get(node) ?? 0) + 1);
    return entry as Entry<Value>;
  }

  release(entry: Entry, node: ReplicaNode): void {
    const holds = (entry.users.get(node) ?? 0) - 1;
    if (holds > 0) entry.users.set(node, holds);
    else entry.users.delete(node);
    if (entry.users.size) return;
    // One that failed gets another try with its next user.
    if (!entry.value || this.#entries.get(entry.key) !== entry) return this.#drop(entry);
    this.#idle.add(entry);
    const [oldest] = this.#idle;
    if (this.#idle.size > MAX_IDLE) this.#drop(oldest);
  }

  /** If a file has changed or had failed, its users are told, and then acquire it afresh. */
  async check(key: string): Promise<void> {
    const entry = this.#entries.get(key);
    if (!entry || this.#checking.has(entry) || this.#loading.has(entry)) return;
    this.#checking.add(entry);
    const isCurrent = await entry.value?.isCurrent?.().catch(() => true);
    this.#checking.delete(entry);
    if (isCurrent || this.#entries.get(key) !== entry) return;
    this.#entries.delete(key);
    if (entry.users.size) this.#onSettled(entry.users.keys());
    else this.#drop(entry);
  }

  dropIdle(): void {
    for (const entry of this.#idle) this.#drop(entry);
  }

  #drop(entry: Entry): void {
    if (this.#entries.get(entry.key) === entry) this.#entries.delete(entry.key);
    this.#idle.delete(entry);
    this.#loading.delete(entry);
    entry.value?.dispose();
  }

  async #fill(entry: Entry, load: () => Promise<Disposable>): Promise<void> {
    this.#loading.add(entry);
    try {
      entry.value = await load();
    } catch (error) {
      entry.error = messageOf(error).replace(/^THREE\.\w+: /, '');
    }
    if (this.#loading.delete(entry)) this.#onSettled(entry.users.keys());
    else entry.value?.dispose();
  }
}
