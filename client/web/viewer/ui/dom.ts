// The one way in which the viewer makes elements. Strings become text nodes, never markup.

type Attributes = Record<string, string | number | boolean | undefined>;

/** Sets each attribute, or removes it if its value is undefined. */
export function setAttributes(target: Element, attributes: Attributes): void {
  for (const [name, value] of Object.entries(attributes)) {
    if (value === undefined) target.removeAttribute(name);
    else if (target.getAttribute(name) !== String(value)) target.setAttribute(name, String(value));
  }
}

export function element<Tag extends keyof HTMLElementTagNameMap>(
  tag: Tag,
  attributes: Attributes = {},
  ...children: (Node | string)[]
): HTMLElementTagNameMap[Tag] {
  const made = document.createElement(tag);
  setAttributes(made, attributes);
  made.append(...children);
  return made;
}

/** Leaves equal text alone, so that what the user has selected in it stays selected. */
export function setText(target: Element, text: string): void {
  if (target.textContent !== text) target.textContent = text;
}
