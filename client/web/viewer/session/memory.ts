// What the browser keeps for the page. One that is set to keep nothing throws when asked.

/** A token ends with its tab, since the computer may be shared. */
const STORES = {
  name: 'localStorage',
  token: 'sessionStorage',
  guest: 'sessionStorage',
  session: 'sessionStorage',
  places: 'sessionStorage',
} as const;

type Key = keyof typeof STORES;

export function recall(key: Key): string | undefined {
  try {
    return window[STORES[key]].getItem(`scened.${key}`) ?? undefined;
  } catch {
    return undefined;
  }
}

/** Undefined forgets it. */
export function remember(key: Key, value: string | undefined): void {
  try {
    const store = window[STORES[key]];
    if (value === undefined) store.removeItem(`scened.${key}`);
    else store.setItem(`scened.${key}`, value);
  } catch {
    // It still holds for as long as the page does.
  }
}
