import { element, setAttributes, setText } from './dom.js';

const FLASH_SECONDS = { plain: 3, bad: 7 };

type Tone = 'plain' | 'bad';

/** Short messages over the picture. Each topic has at most one. */
export class Notices {
  readonly element = element('div', { class: 'notices', role: 'status' });
  readonly #shown = new Map<string, HTMLElement>();
  readonly #insisting = new Map<string, AbortController>();
  #flashTimer: ReturnType<typeof setTimeout> | undefined;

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
    }, FLASH_SECONDS.bad * 1000);
  }

  /** It goes by itself. */
  flash(text: string, tone: Tone = 'plain'): void {
    this.set('flash', text, tone);
    clearTimeout(this.#flashTimer);
    const hide = () => this.set('flash', undefined);
    this.#flashTimer = setTimeout(hide, FLASH_SECONDS[tone] * 1000);
  }
}
