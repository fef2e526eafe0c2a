// The user's name, which the browser keeps. One that is set to keep nothing throws when asked.
import { DEFAULT_NAME } from './people.js';

const KEY = 'scened.name';

export function recallName(): string {
  try {
    return localStorage.getItem(KEY) ?? DEFAULT_NAME;
  } catch {
    return DEFAULT_NAME;
  }
}

export function rememberName(name: string): void {
  try {
    localStorage.setItem(KEY, name);
  } catch {
    // The name still lasts as long as the page.
  }
}
