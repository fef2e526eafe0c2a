// What the lists of versions and of changes have in common.
import { element } from '../ui/dom.js';
import { DEFAULT_NAME } from '../people/people.js';
import { shorten } from '../ui/format.js';

const CLOCK: Intl.DateTimeFormatOptions = { hour: '2-digit', minute: '2-digit' };

/** `seconds` count from 1970. The day is left out if it is today. */
export function timeElement(seconds: number): HTMLElement {
  const date = new Date(seconds * 1000);
  const isToday = date.toDateString() === new Date().toDateString();
  const text = date.toLocaleString(
    [],
    isToday ? CLOCK : { month: 'short', day: 'numeric', ...CLOCK },
  );
  return element('time', { datetime: date.toISOString(), title: date.toLocaleString() }, text);
}

/** The name that a client had at the time, since it may be long gone. */
export function authorOf(client: number | null, name: string | null): string {
  const given = name?.trim() ?? '';
  if (given && given !== DEFAULT_NAME) return shorten(given, 30);
  return client === null ? 'the server' : `${given || 'client'} ${client}`;
}

/** A list that is refreshed often. It leaves its rows alone, and so the focus, until `state` changes. */
export class Entries {
  readonly element = element('ul', { class: 'entries' });
  #shown = '';

  show(state: unknown, rows: () => HTMLElement[], whenEmpty: string): void {
    const text = JSON.stringify([state, whenEmpty]);
    if (text === this.#shown) return;
    this.#shown = text;
    const made = rows();
    this.element.replaceChildren(
      ...(made.length ? made : [element('li', { class: 'note' }, whenEmpty)]),
    );
  }
}
