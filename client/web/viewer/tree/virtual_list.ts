import { element } from '../ui/dom.js';

const ROW_HEIGHT = 26;
/** Browsers cap an element's height. Past this, a pixel of the scroll bar stands for several. */
const MAX_EXTENT = 8_000_000;

export interface RowView {
  readonly element: HTMLElement;
}

/** A scrolling list that has elements only for the rows in sight. */
export class VirtualList<Row extends RowView> {
  readonly #window = element('div', { class: 'list-window' });
  readonly #extent = element('div', { class: 'list-extent' }, this.#window);
  readonly element = element('div', { class: 'list', tabindex: 0 }, this.#extent);
  readonly #rows: Row[] = [];
  readonly #makeRow: () => Row;
  readonly #fillRow: (row: Row, index: number) => void;
  #count = 0;

  constructor(makeRow: () => Row, fillRow: (row: Row, index: number) => void) {
    this.#makeRow = makeRow;
    this.#fillRow = fillRow;
    this.element.style.setProperty('--row-height', `${ROW_HEIGHT}px`);
    this.element.onscroll = () => this.draw();
    new ResizeObserver(() => this.draw()).observe(this.element);
  }

  /** Those in sight. */
  get rows(): readonly Row[] {
    return this.#rows;
  }

  get pageSize(): number {
    return Math.max(1, Math.floor(this.element.clientHeight / ROW_HEIGHT));
  }

  setCount(count: number): void {
    this.#count = count;
    this.#extent.style.height = `${Math.min(count * ROW_HEIGHT, MAX_EXTENT)}px`;
    this.draw();
  }

  /** Scrolls as little as brings a row into sight, or if it is far, puts it in the middle. */
  reveal(index: number): void {
    const { scrollTop, clientHeight } = this.element;
    const [now, top] = [scrollTop * this.#stretch, index * ROW_HEIGHT];
    const nearest = Math.min(top, Math.max(now, top + ROW_HEIGHT - clientHeight));
    const isFar = Math.abs(nearest - now) > clientHeight;
    this.element.scrollTop = (isFar ? top - clientHeight / 2 : nearest) / this.#stretch;
    this.draw();
  }

  draw(): void {
    const { scrollTop } = this.element;
    const offset = scrollTop * this.#stretch;
    const first = Math.max(0, Math.floor(offset / ROW_HEIGHT));
    const count = Math.max(0, Math.min(this.pageSize + 2, this.#count - first));
    for (const row of this.#rows.splice(count)) row.element.remove();
    for (let i = 0; i < count; i++) {
      if (i === this.#rows.length) this.#window.append((this.#rows[i] = this.#makeRow()).element);
      this.#fillRow(this.#rows[i], first + i);
    }
    this.#window.style.top = `${scrollTop - offset + first * ROW_HEIGHT}px`;
  }

  /** Pixels of rows for each pixel scrolled. */
  get #stretch(): number {
    const { clientHeight } = this.element;
    return Math.max(1, (this.#count * ROW_HEIGHT - clientHeight) / (MAX_EXTENT - clientHeight));
  }
}
