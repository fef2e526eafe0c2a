type Listener<Value> = (value: Value) => void;

/** A source of typed events. `Events` maps each name to what its listeners are given. */
export interface Listenable<Events> {
  /** Adds a listener, and gives the function that takes it away. */
  on<Name extends keyof Events>(name: Name, listener: Listener<Events[Name]>): () => void;
}

export class Emitter<Events> implements Listenable<Events> {
  readonly #listeners: { [Name in keyof Events]?: Set<Listener<Events[Name]>> } = {};
  readonly #deliveries: (() => void)[] = [];

  on<Name extends keyof Events>(name: Name, listener: Listener<Events[Name]>): () => void {
    const listeners = (this.#listeners[name] ??= new Set());
    listeners.add(listener);
    return () => void listeners.delete(listener);
  }

  /** An event that a listener sets off waits its turn, so all of them hear the same order. */
  emit<Name extends keyof Events>(name: Name, value: Events[Name]): void {
    if (this.#deliveries.push(() => this.#deliver(name, value)) > 1) return;
    for (const deliver of this.#deliveries) deliver();
    this.#deliveries.length = 0;
  }

  /** What a listener throws is reported as uncaught, and disturbs neither us nor the others. */
  #deliver<Name extends keyof Events>(name: Name, value: Events[Name]): void {
    const listeners = this.#listeners[name];
    for (const listener of [...(listeners ?? [])]) {
      try {
        if (listeners?.has(listener)) listener(value);
      } catch (error) {
        queueMicrotask(() => {
          throw error;
        });
      }
    }
  }
}
