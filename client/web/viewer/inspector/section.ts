import type { Json, ReplicaNode } from '../../src/index.js';
import { isObject } from '../../src/support/json.js';
import { overridesOf } from '../prefabs/links.js';
import { element, setAttributes, setText } from '../ui/dom.js';
import { formatCount } from '../ui/format.js';
import { button } from '../ui/shortcuts.js';
import { CellView, MIXED } from './cell.js';
import type { Asked, Field, SectionPlan, Slot } from './fields.js';
import { parseEntry } from './parsing.js';
import type { BeginWrite } from './writer.js';

const AXES = ['X', 'Y', 'Z'];
/** Many nodes may each have props of their own. */
const MAX_LINES = 250;

/** The selected nodes that have a field of one kind and label, and that field of each. */
interface Line {
  nodes: ReplicaNode[];
  fields: Field[];
}

/** Undefined if they differ. */
function common<Value>(fields: Field[], read: (field: Field) => Value): Value | undefined {
  const first = read(fields[0]);
  return fields.every((field) => read(field) === first) ? first : undefined;
}

const slotOf = (field: Field) => ('slot' in field ? field.slot : undefined);

function isOverridden(node: ReplicaNode, field: Field): boolean {
  const slot = 'cells' in field ? field.cells[0].edit?.slot : field.slot;
  if (!slot) return false;
  const name = slot.field === 'euler' ? 'rotation' : slot.field;
  return overridesOf(node).includes(typeof slot.part === 'string' ? `${name}.${slot.part}` : name);
}

/** One line of a section. */
class FieldView {
  readonly element: HTMLElement;
  readonly #beginWrite: BeginWrite;
  readonly #cells: CellView[];
  readonly #control: HTMLInputElement | HTMLSelectElement | undefined;
  readonly #note = element('small');
  readonly #share = element('small', { class: 'share' });
  readonly #remove: HTMLButtonElement;
  #line: Line = { nodes: [], fields: [] };

  constructor(field: Field, beginWrite: BeginWrite) {
    const { label, kind } = field;
    this.#beginWrite = beginWrite;
    this.#cells = ('cells' in field ? field.cells : []).map((_, i) => {
      const axis = kind === 'vector' ? i : undefined;
      const name = axis === undefined ? label : `${label} ${AXES[axis]}`;
      const box = element('span', { class: 'cell', 'data-axis': axis, 'aria-label': name });
      return new CellView(box, beginWrite);
    });
    const control = (this.#control = controlFor(field));
    control?.addEventListener('change', () => {
      const value = kind === 'switch' ? (control as HTMLInputElement).checked : control.value;
      this.#write(slotOf, value);
      if (kind !== 'switch') control.blur();
    });
    const run = () => this.#write(({ removes }) => removes, null);
    this.#remove = button({ title: `Remove ${label}`, run }, 'close');
    const cells = this.#cells.map((cell) => cell.element);
    this.element = element(
      'div',
      { class: 'field', 'data-field': label },
      element('dt', { title: label }, label, this.#share),
      element('dd', {}, control ?? '', ...cells, this.#note, this.#remove),
    );
  }

  show(line: Line, selectedCount: number, mayEdit: boolean): void {
    const { nodes, fields } = (this.#line = line);
    this.#remove.hidden = !fields[0].removes || !mayEdit;
    const isOwn = fields.some((field, i) => isOverridden(nodes[i], field));
    setAttributes(this.element, { 'data-overridden': isOwn });
    setText(this.#note, common(fields, (field) => ('note' in field ? field.note : '')) ?? '');
    const share = `${formatCount(nodes.length)} of ${formatCount(selectedCount)}`;
    setText(this.#share, nodes.length < selectedCount ? share : '');
    this.#cells.forEach((view, i) => {
      const cells = fields.flatMap((field) => ('cells' in field ? field.cells[i] : []));
      view.show(nodes, cells, mayEdit);
    });
    if (this.#control) this.#showControl(this.#control, mayEdit);
  }

  #showControl(control: HTMLInputElement | HTMLSelectElement, mayEdit: boolean): void {
    const { fields } = this.#line;
    const value = common(fields, (it) => (it.kind === 'color' ? it.hex : slotOf(it)?.value));
    control.disabled = !mayEdit;
    setAttributes(control, { 'data-mixed': value === undefined ? '' : undefined });
    if (fields[0].kind === 'switch') {
      Object.assign(control, { checked: value === true, indeterminate: value === undefined });
    } else if (control !== document.activeElement) {
      // One that has the focus may have its list or its picker open.
      if (fields[0].kind === 'choice') offerChoices(control, fields);
      control.value = (value as string | undefined) ?? (fields[0].kind === 'color' ? '#7f7f7f' : '');
    }
  }

  #write(slotIn: (field: Field) => Slot | undefined, value: Json): void {
    const { nodes, fields } = this.#line;
    const targets = fields.flatMap((field, i) => {
      const slot = slotIn(field);
      return slot ? { ...slot, node: nodes[i] } : [];
    });
    void this.#beginWrite(targets)(() => value);
  }
}

function controlFor(field: Field): HTMLInputElement | HTMLSelectElement | undefined {
  const name = { 'aria-label': field.label };
  if (field.kind === 'switch') return element('input', { type: 'checkbox', ...name });
  if (field.kind === 'color') {
    return element('input', { type: 'color', class: 'swatch', 'aria-label': 'Pick a color' });
  }
  return field.kind === 'choice' ? element('select', name) : undefined;
}

/** Offers what all the fields allow. */
function offerChoices(select: HTMLElement, fields: Field[]): void {
  const lists = fields.map((field) => (field.kind === 'choice' ? field.choices : []));
  const choices = lists[0].filter((choice) => lists.every((list) => list.includes(choice)));
  if (select.dataset.choices === JSON.stringify(choices)) return;
  select.dataset.choices = JSON.stringify(choices);
  const options = choices.map((choice) => element('option', { value: choice }, choice));
  select.replaceChildren(...options, element('option', { value: '', hidden: '' }, MIXED));
}

function adderFor(
  plan: NonNullable<SectionPlan['adds']>,
  shownNodes: () => readonly ReplicaNode[],
  beginWrite: BeginWrite,
): HTMLFormElement {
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
    const lacking = shownNodes().filter((node) => {
      const entries = field === 'props' ? node.props : node.fields[field];
      return !isObject(entries) || !Object.hasOwn(entries, part);
    });
    // If none lacks it, the write says so.
    const nodes = lacking.length ? lacking : shownNodes();
    const write = beginWrite(nodes.map((node) => ({ node, field, part, value: undefined })));
    if (!(await write(() => (typed ? parseEntry(part, typed) : blank)))) return;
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
  readonly #remove: HTMLElement | undefined;
  readonly #beginWrite: BeginWrite;
  readonly #plan: SectionPlan;
  #nodes: readonly ReplicaNode[] = [];
  #views = new Map<string, FieldView>();

  constructor(plan: SectionPlan, beginWrite: BeginWrite) {
    const { title, adds, behavior, isFolded, footer } = (this.#plan = plan);
    this.#beginWrite = beginWrite;
    this.#adder = adds && adderFor(adds, () => this.#nodes, beginWrite);
    if (behavior) {
      const run = () => this.#removeBehavior(behavior);
      this.#remove = button({ title: `Remove the ${title.toLowerCase()}`, run }, 'close');
    }
    this.element = element(
      'details',
      { open: isFolded ? undefined : '' },
      element('summary', {}, title, this.#remove ?? ''),
      this.#list,
      this.#adder ?? '',
      footer ?? '',
    );
  }

  #removeBehavior(part: string): void {
    const targets = this.#nodes.flatMap((node) => {
      const { behaviors } = node.fields;
      const value = isObject(behaviors) ? behaviors[part] : undefined;
      return value === undefined ? [] : { node, field: 'behaviors' as const, part, value };
    });
    void this.#beginWrite(targets)(() => null);
  }

  show(
    nodes: readonly ReplicaNode[],
    askedOf: (node: ReplicaNode) => Asked | undefined,
    mayEdit: boolean,
  ): void {
    this.#nodes = nodes;
    const lines = new Map<string, Line>();
    for (const node of nodes) {
      for (const field of this.#plan.fieldsOf(node, askedOf(node))) {
        const key = `${field.kind} ${field.label}`;
        if (!lines.has(key) && lines.size < MAX_LINES) lines.set(key, { nodes: [], fields: [] });
        lines.get(key)?.nodes.push(node);
        lines.get(key)?.fields.push(field);
      }
    }

    const before = this.#views;
    this.#views = new Map();
    for (const [key, line] of lines) {
      const view = before.get(key) ?? new FieldView(line.fields[0], this.#beginWrite);
      before.delete(key);
      this.#views.set(key, view);
      view.show(line, nodes.length, mayEdit);
    }
    for (const view of before.values()) view.element.remove();
    [...this.#views.values()].forEach((view, i) => {
      const there = this.#list.children.item(i);
      if (there !== view.element) this.#list.insertBefore(view.element, there);
    });
    for (const each of [this.#adder, this.#remove]) if (each) each.hidden = !mayEdit;
    this.element.hidden = !lines.size && !this.#adder;
  }
}
