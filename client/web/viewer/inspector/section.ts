import { element, setText } from '../ui/dom.js';
import { button } from '../ui/shortcuts.js';
import { CellView } from './cell.js';
import type { Field, SectionPlan } from './fields.js';
import { parseValue } from './parsing.js';
import type { BeginWrite } from './writer.js';

const AXES = ['X', 'Y', 'Z'];

/** One line of a section. */
class FieldView {
  readonly element: HTMLElement;
  readonly #cells: CellView[];
  readonly #control: HTMLInputElement | HTMLSelectElement | undefined;
  readonly #note = element('small');
  readonly #remove: HTMLButtonElement;
  #field: Field;

  constructor(field: Field, beginWrite: BeginWrite) {
    const { label, kind } = (this.#field = field);
    this.#cells = ('cells' in field ? field.cells : []).map((_, i) => {
      const axis = kind === 'vector' ? i : undefined;
      const name = axis === undefined ? label : `${label} ${AXES[axis]}`;
      const box = element('span', { class: 'cell', 'data-axis': axis, 'aria-label': name });
      return new CellView(box, beginWrite);
    });
    const control = (this.#control = controlFor(field));
    control?.addEventListener('change', () => {
      const value = kind === 'switch' ? (control as HTMLInputElement).checked : control.value;
      if ('slot' in this.#field) void beginWrite(this.#field.slot)(() => value);
      if (kind !== 'switch') control.blur();
    });
    const run = () => void (this.#field.removes && beginWrite(this.#field.removes)(() => null));
    this.#remove = button({ title: `Remove ${label}`, run }, 'close');
    const cells = this.#cells.map((cell) => cell.element);
    this.element = element(
      'div',
      { class: 'field', 'data-field': label },
      element('dt', { title: label }, label),
      element('dd', {}, control ?? '', ...cells, this.#note, this.#remove),
    );
  }

  show(field: Field, mayEdit: boolean): void {
    this.#field = field;
    this.#remove.hidden = !field.removes || !mayEdit;
    setText(this.#note, 'note' in field ? field.note : '');
    if ('cells' in field) {
      field.cells.forEach((cell, i) =>
        this.#cells[i].show(mayEdit ? cell : { ...cell, edit: undefined }),
      );
    }
    const control = this.#control;
    if (!control || !('slot' in field)) return;
    control.disabled = !mayEdit;
    if (field.kind === 'switch') (control as HTMLInputElement).checked = field.slot.value === true;
    // One that has the focus may have its list or its picker open.
    else if (control !== document.activeElement) {
      control.value = field.kind === 'color' ? field.hex : (field.slot.value as string);
    }
  }
}

function controlFor(field: Field): HTMLInputElement | HTMLSelectElement | undefined {
  const name = { 'aria-label': field.label };
  if (field.kind === 'switch') return element('input', { type: 'checkbox', ...name });
  if (field.kind === 'color') {
    return element('input', { type: 'color', class: 'swatch', 'aria-label': 'Pick a color' });
  }
  if (field.kind !== 'choice') return undefined;
  return element('select', name, ...field.choices.map((choice) => element('option', {}, choice)));
}

function adderFor(plan: NonNullable<SectionPlan['adds']>, beginWrite: BeginWrite): HTMLFormElement {
  const { field, noun, blank, suggestions } = plan;
  const box = (what: string, placeholder: string, list?: string) =>
    element('input', { 'aria-label': what, placeholder, list, spellcheck: false });
  const name = box(`New ${noun}`, 'name', `${field}-names`);
  const value = box(`Value of the new ${noun}`, 'value');
  const submit = button({ title: `Add the ${noun}`, run() {} }, 'add');
  submit.type = 'submit';
  const options = suggestions.map((it) => element('option', { value: it }));
  const known = element('datalist', { id: `${field}-names` }, ...options);
  const form = element('form', { class: 'adder', autocomplete: 'off' }, name, value, submit, known);
  form.onsubmit = async (event) => {
    event.preventDefault();
    const [part, typed] = [name.value.trim(), value.value];
    if (!part) return name.focus();
    const write = beginWrite({ field, part, value: undefined });
    if (!(await write(() => (typed ? parseValue(typed) : blank)))) return;
    form.reset();
    for (const each of [name, value]) each.blur();
  };
  return form;
}

/** A titled list of fields. Each keeps its elements while others come and go, so typing goes on. */
export class Section {
  readonly element: HTMLElement;
  readonly #list = element('dl');
  readonly #adder: HTMLFormElement | undefined;
  readonly #beginWrite: BeginWrite;
  #views = new Map<string, FieldView>();

  constructor({ title, adds }: SectionPlan, beginWrite: BeginWrite) {
    this.#beginWrite = beginWrite;
    this.#adder = adds && adderFor(adds, beginWrite);
    const summary = element('summary', {}, title);
    this.element = element('details', { open: '' }, summary, this.#list, this.#adder ?? '');
  }

  show(fields: Field[], mayEdit: boolean): void {
    const before = this.#views;
    this.#views = new Map();
    for (const field of fields) {
      const key = `${field.kind} ${field.label}`;
      const view = before.get(key) ?? new FieldView(field, this.#beginWrite);
      before.delete(key);
      this.#views.set(key, view);
      view.show(field, mayEdit);
    }
    for (const view of before.values()) view.element.remove();
    [...this.#views.values()].forEach((view, i) => {
      const there = this.#list.children.item(i);
      if (there !== view.element) this.#list.insertBefore(view.element, there);
    });
    if (this.#adder) this.#adder.hidden = !mayEdit;
  }
}
