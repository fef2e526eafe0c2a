import type { ReplicaNode } from '../../src/index.js';
import { setAttributes, setText } from '../ui/dom.js';
import type { Cell } from './fields.js';
import { readNumber } from './parsing.js';
import type { BeginWrite, Write } from './writer.js';

export const MIXED = 'mixed';

interface Typing {
  edits: NonNullable<Cell['edit']>[];
  write: Write;
  /** What each node has, as far as this box knows. */
  texts: string[];
}

const commonText = (texts: string[]) => (texts.every((it) => it === texts[0]) ? texts[0] : '');

function differ(a: Cell, b: Cell): boolean {
  if (a.text !== b.text) return true;
  return a.edit?.slot.value !== b.edit?.slot.value && a.edit?.spell() !== b.edit?.spell();
}

/**
 * Text that can be typed over in place. Enter or leaving it writes, and Escape does not. It stands
 * for one cell of each of some nodes, and is empty if those differ.
 */
export class CellView {
  readonly element: HTMLElement;
  readonly #beginWrite: BeginWrite;
  #nodes: readonly ReplicaNode[] = [];
  #cells: readonly Cell[] = [];
  #mayEdit = false;
  #typing: Typing | undefined;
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

  show(nodes: readonly ReplicaNode[], cells: readonly Cell[], mayEdit: boolean): void {
    this.#nodes = nodes;
    this.#cells = cells;
    this.#mayEdit = mayEdit && cells.every(({ edit }) => edit);
    this.#draw();
  }

  #draw(): void {
    if (this.#typing || this.#writesUnderWay) return;
    const [first] = this.#cells;
    const isMixed = this.#cells.some((cell) => differ(cell, first));
    const hasOneHint = this.#cells.every(({ hint }) => hint === first.hint);
    setText(this.element, isMixed ? '' : first.text);
    setAttributes(this.element, {
      contenteditable: this.#mayEdit ? 'plaintext-only' : undefined,
      role: this.#mayEdit && this.element.tagName === 'SPAN' ? 'textbox' : undefined,
      'data-hint': isMixed || !hasOneHint ? MIXED : first.hint,
    });
  }

  #begin(): void {
    if (!this.#mayEdit || this.#typing) return;
    const edits = this.#cells.flatMap(({ edit }) => edit ?? []);
    const write = this.#beginWrite(edits.map(({ slot }, i) => ({ ...slot, node: this.#nodes[i] })));
    this.#typing = { edits, write, texts: edits.map((edit) => edit.spell()) };
    this.#replaceText(commonText(this.#typing.texts));
  }

  #replaceText(text: string): void {
    setText(this.element, text);
    getSelection()?.selectAllChildren(this.element);
  }

  /** What each node is to have. Undefined if the user has changed nothing. */
  #typedTexts({ texts }: Typing): string[] | undefined {
    // An emptied box holds a line break.
    const text = this.element.textContent.replace(/^\n$/, '');
    return text === commonText(texts) ? undefined : texts.map(() => text);
  }

  #write(typing: Typing, texts: string[]): void {
    typing.texts = texts;
    this.#writesUnderWay++;
    void typing
      .write((i) => typing.edits[i].parse(texts[i]))
      .then(() => {
        this.#writesUnderWay--;
        this.#draw();
      });
  }

  #end(): void {
    // Going to another window is not leaving the box.
    if (document.activeElement === this.element) return;
    const texts = this.#typing && this.#typedTexts(this.#typing);
    if (this.#typing && texts) this.#write(this.#typing, texts);
    this.#typing = undefined;
    if (this.element.contains(getSelection()?.anchorNode ?? null)) getSelection()?.empty();
    this.element.scrollLeft = 0;
    this.#draw();
  }

  /** Says whether it used the key. */
  #onKey({ key, shiftKey }: KeyboardEvent): boolean {
    if (key === 'Escape') this.#typing = undefined;
    if (key === 'Escape' || key === 'Enter') {
      this.element.blur();
      return true;
    }
    const typing = this.#typing;
    const step = typing?.edits[0].step;
    if (!step || (key !== 'ArrowUp' && key !== 'ArrowDown')) return false;
    const change = (key === 'ArrowUp' ? step : -step) * (shiftKey ? 10 : 1);
    // Mixed values each take the step, and so keep their distances.
    const texts = (this.#typedTexts(typing) ?? typing.texts).map((text) => {
      const value = readNumber(text);
      return value === undefined ? text : String(Number((value + change).toPrecision(12)));
    });
    this.#replaceText(commonText(texts));
    this.#write(typing, texts);
    return true;
  }
}
