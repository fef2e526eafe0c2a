import { element, setAttributes, setText } from './dom.js';
import { formatCount } from './format.js';

const SECONDS = { plain: 3, bad: 7, eachFurtherLine: 3 };
/** A complaint stays this long even if the user has gone on to something else. */
const SECONDS_TO_NOTICE = 2;
const MAX_LINES = 6;

type Tone = 'plain' | 'bad';

/** Short messages over the picture. Each topic has at most one. */
export class Notices {
  readonly element = element('div', { class: 'notices', role: 'status' });
  readonly #shown = new Map<string, HTMLElement>();
  readonly #insisting = new Map<string, AbortController>();
  readonly #timers = new Map<string, ReturnType<typeof setTimeout>>();
  #complaint: { wish: string | undefined; since: number } | undefined;

  /** It stays until its topic is set again. Undefined takes it away. */
  set(topic: string, text: string | undefined, tone: Tone = 'plain'): void {
    let notice = this.#shown.get(topic);
    if (text === undefined) {
      this.#shown.delete(topic);
      return notice?.remove();
    }
    notice ??= this.element.appendChild(element('p'));
    this.#shown.set(topic, notice);
    setAttributes(notice, { class: `card ${tone}` });
    setText(notice, text);
  }

  /** For a loss that the user may have been away for. It stays until they are back at work. */
  insist(topic: string, text: string): void {
    this.set(topic, text, 'bad');
    this.#insisting.get(topic)?.abort();
    const watch = new AbortController();
    this.#insisting.set(topic, watch);
    const hide = () => {
      this.set(topic, undefined);
      watch.abort();
    };
    setTimeout(() => {
      for (const type of ['pointerdown', 'keydown']) {
        addEventListener(type, hide, { signal: watch.signal, capture: true });
      }
    }, SECONDS.bad * 1000);
  }

  /** It goes by itself. Good news does not take the place of bad. */
  flash(text: string, tone: Tone = 'plain'): void {
    if (tone === 'bad') return this.complain([text]);
    this.set('flash', text);
    this.#hideAfter('flash', SECONDS.plain);
  }

  /** Says all that went wrong with one `wish` of the user's, in place of the last complaint. */
  complain(lines: readonly string[], wish?: string): void {
    const rest = lines.length - MAX_LINES;
    const shown =
      rest > 1 ? [...lines.slice(0, MAX_LINES), `And ${formatCount(rest)} more.`] : lines;
    this.#complaint = { wish, since: performance.now() };
    this.set('flash', undefined);
    const bullet = shown.length > 1 ? '• ' : '';
    this.set('complaint', shown.map((line) => bullet + line).join('\n') || undefined, 'bad');
    this.#hideAfter('complaint', SECONDS.bad + (shown.length - 1) * SECONDS.eachFurtherLine);
  }

  /** Takes away a complaint that is out of date, now that a `wish` from `begun` has come true. */
  noteSuccess(wish: string, begun: number): void {
    const complaint = this.#complaint;
    if (!complaint || complaint.since > begun) return;
    const age = (performance.now() - complaint.since) / 1000;
    if (complaint.wish === wish || age >= SECONDS_TO_NOTICE) this.set('complaint', undefined);
    else this.#hideAfter('complaint', SECONDS_TO_NOTICE - age);
  }

  #hideAfter(topic: string, seconds: number): void {
    clearTimeout(this.#timers.get(topic));
    const hide = () => this.set(topic, undefined);
    this.#timers.set(topic, setTimeout(hide, seconds * 1000));
  }
}
