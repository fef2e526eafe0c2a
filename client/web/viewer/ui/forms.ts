// Parts of dialogs: buttons with words, choices, lists, and a question that waits for its answer.
import { showDialog } from './dialog.js';
import { element } from './dom.js';
import { formatCount } from './format.js';

const MAX_LISTED = 100;

/** `primary` is the one that most users want. */
export function textButton(label: string, run: () => void, look?: 'primary'): HTMLButtonElement {
  const made = element('button', { type: 'button', class: `action ${look ?? ''}` }, label);
  made.onclick = run;
  return made;
}

export interface Option {
  value: string;
  title: string;
  detail: string;
  isDisabled?: boolean;
}

/** Radio buttons, whose value a form has under `name`. */
export function optionGroup(name: string, options: Option[], chosen: string): HTMLElement {
  const labels = options.map(({ value, title, detail, isDisabled }) => {
    const radio = element('input', { type: 'radio', name, value });
    [radio.checked, radio.disabled] = [value === chosen, isDisabled ?? false];
    return element('label', {}, radio, element('b', {}, title), element('small', {}, detail));
  });
  return element('fieldset', { class: 'options' }, element('legend', {}, name), ...labels);
}

/** Lines of text under a heading that counts them. It is hidden if there are none. */
export function countedList(title: string, lines: readonly string[], tone = ''): HTMLElement {
  const items = lines.slice(0, MAX_LISTED).map((line) => element('li', {}, line));
  const rest = lines.length - items.length;
  if (rest) items.push(element('li', {}, `and ${formatCount(rest)} more`));
  return element(
    'section',
    { class: `counted ${tone}`, 'aria-label': title, hidden: lines.length ? undefined : '' },
    element('h3', {}, title, ' ', element('span', {}, formatCount(lines.length))),
    element('ul', {}, ...items),
  );
}

/** Gives the answer that was chosen, or undefined for none. The last answer is the usual one. */
export function ask<Answer extends string>(
  title: string,
  contents: HTMLElement[],
  answers: readonly Answer[],
): Promise<Answer | undefined> {
  return new Promise((resolve) => {
    const answer = (value: Answer | undefined) => () => {
      resolve(value);
      dialog.close();
    };
    const buttons = answers.map((it, i) =>
      textButton(it, answer(it), i === answers.length - 1 ? 'primary' : undefined),
    );
    const cancel = textButton(answers.length ? 'Cancel' : 'Done', answer(undefined));
    const dialog = showDialog(
      title,
      element('div', { class: 'question' }, ...contents),
      element('div', { class: 'answers' }, cancel, ...buttons),
    );
    dialog.addEventListener('close', () => resolve(undefined));
    (buttons.at(-1) ?? cancel).focus();
  });
}
