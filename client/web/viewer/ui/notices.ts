import { element, setAttributes, setText } from './dom.js';

const FLASH_SECONDS = { plain: 3, bad: 7 };

type Tone = 'plain' | 'bad';

/** Short messages over the picture. Each topic has at most one. */
export class Notices {
  readonly element = element('div', { class: 'notices', role: 'status' });
  readonly #shown = new Map<string, HTMLElement>();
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

  /** It goes by itself. */
  flash(text: string, tone: Tone = 'plain'): void {
    this.set('flash', text, tone);
    clearTimeout(this.#flashTimer);
    const hide = () => this.set('flash', undefined);
    this.#flashTimer = setTimeout(hide, FLASH_SECONDS[tone] * 1000);
  }
}
