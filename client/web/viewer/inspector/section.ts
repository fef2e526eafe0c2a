import { element, setAttributes, setText } from '../ui/dom.js';
import { formatNumber } from '../ui/format.js';
import type { Field } from './fields.js';

interface FieldView {
  element: HTMLElement;
  show(field: Field): void;
}

function viewFor({ label, kind }: Field): FieldView {
  const axes = kind === 'vector' ? [0, 1, 2] : [undefined];
  const cells = axes.map((axis) => element('span', { class: 'cell', 'data-axis': axis }));
  const swatch = element('span', { class: 'swatch' });
  return {
    element: element(
      'div',
      { class: 'field', 'data-field': label },
      element('dt', { title: label }, label),
      element('dd', {}, ...(kind === 'color' ? [swatch] : []), ...cells),
    ),
    show(field) {
      if (field.kind === 'color') swatch.style.background = field.css;
      if (field.kind !== 'vector') return setText(cells[0], field.text);
      cells.forEach((cell, axis) => {
        const value = field.values.at(axis);
        setText(cell, value === undefined ? '–' : formatNumber(value) + (field.unit ?? ''));
        setAttributes(cell, { title: value });
      });
    },
  };
}

/** A titled list of fields. Their elements last while values change, so focus and selection do. */
export class Section {
  readonly element: HTMLElement;
  readonly #list = element('dl');
  #views: FieldView[] = [];
  #shape = '';

  constructor(title: string) {
    this.element = element('details', { open: '' }, element('summary', {}, title), this.#list);
  }

  show(fields: Field[]): void {
    this.element.hidden = !fields.length;
    const shape = JSON.stringify(fields.map(({ label, kind }) => [label, kind]));
    if (shape !== this.#shape) {
      this.#shape = shape;
      this.#views = fields.map(viewFor);
      this.#list.replaceChildren(...this.#views.map((view) => view.element));
    }
    fields.forEach((field, i) => this.#views[i].show(field));
  }
}
