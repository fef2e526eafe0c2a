import { setAttributes, setText } from '../ui/dom.js';
import type { Cell } from './fields.js';
import type { BeginWrite, Write } from './writer.js';

/** Text that can be typed over in place. Enter or leaving it writes, and Escape does not. */
export class CellView {
  readonly element: HTMLElement;
  readonly #beginWrite: BeginWrite;
  #cell: Cell = { text: '' };
  #typing: { edit: NonNullable<Cell['edit']>; write: Write; written: string } | undefined;
  #writesUnderWay = 0;

  constructor(element: HTMLElement, beginWrite: BeginWrite) {
    this.element = element;
    this.#beginWrite = beginWrite;
    element.spellcheck = false;
    element.onfocus = () => this.#begin();
    element.onblur = () => this.#end();
    element.onkeydown = (event) => {
      if (!event.isComposing && this.#onKey(event)) event.preventDefault();
    };
    // The first click selects all of it, where the browser would place the caret.
    element.onmousedown = (event) => {
      if (this.#typing || !element.isContentEditable) return;
      event.preventDefault();
      element.focus();
    };
  }

  show(cell: Cell): void {
    this.#cell = cell;
    if (this.#typing || this.#writesUnderWay) return;
    setText(this.element, cell.text);
    setAttributes(this.element, {
      contenteditable: cell.edit && 'plaintext-only',
      role: cell.edit && this.element.tagName === 'SPAN' ? 'textbox' : undefined,
      'data-hint': cell.hint,
    });
  }

  #begin(): void {
    const { edit } = this.#cell;
    if (!edit || this.#typing) return;
    this.#typing = { edit, write: this.#beginWrite(edit.slot), written: edit.spell() };
    this.#replaceText(this.#typing.written);
  }

  #replaceText(text: string): void {
    setText(this.element, text);
    getSelection()?.selectAllChildren(this.element);
  }

  #write(): void {
    const typing = this.#typing;
    // An emptied box holds a line break.
    const text = this.element.textContent.replace(/^\n$/, '');
    if (!typing || text === typing.written) return;
    typing.written = text;
    this.#writesUnderWay++;
    void typing
      .write(() => typing.edit.parse(text))
      .then(() => {
        this.#writesUnderWay--;
        this.show(this.#cell);
      });
  }

  #end(): void {
    // Going to another window is not leaving the box.
    if (document.activeElement === this.element) return;
    this.#write();
    this.#typing = undefined;
    if (this.element.contains(getSelection()?.anchorNode ?? null)) getSelection()?.empty();
    this.element.scrollLeft = 0;
    this.show(this.#cell);
  }

  /** Says whether it used the key. */
  #onKey({ key, shiftKey }: KeyboardEvent): boolean {
    const step = this.#typing?.edit.step;
    if (key === 'Escape') this.#typing = undefined;
    if (key === 'Escape' || key === 'Enter') {
      this.element.blur();
      return true;
    }
    if (!step || (key !== 'ArrowUp' && key !== 'ArrowDown')) return false;
    const change = (key === 'ArrowUp' ? step : -step) * (shiftKey ? 10 : 1);
    const value = Number(this.element.textContent) + change;
    if (Number.isFinite(value)) this.#replaceText(String(Number(value.toPrecision(12))));
    this.#write();
    return true;
  }
}
