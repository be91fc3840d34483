// The server's advice in the page's words: it names API options, and the page has controls.

import { sentence } from "./format.js";

const ROLES = { features: "feature", categorical: "category", exclude: "metadata", drop: "ignored" };
const ADVISED_IN_NOTE = /`(\w+)(?:=(\w+))?`(?=[^"]*$)/g; // It follows all quoted text, which is the user's.

/** The notes of a result, with the options that they advise called as the controls of `form` are. */
export const wordedNotes = (notes, form) => notes.map((note) => note.replace(ADVISED_IN_NOTE, (_, name, value) => controlName(form, name, value)));

/** The server counts characters, where a string's positions count UTF-16 units. */
export function advisedOptions({ message, options = [] }) {
  return options.map(([start, end]) => {
    const [, name, value] = [...message].slice(start, end).join("").match(/^([^=]*)(?:=(.*))?$/s);
    return { name, value, start, end };
  });
}

/** The error, with the options and fields that it names called as the controls of `form` are. */
export function wordedError(error, form) {
  const letters = [...error.message];
  for (const { name, value, start, end } of advisedOptions(error).reverse()) {
    letters.splice(start, end - start, controlName(form, name, value));
  }
  let message = letters.join("");
  for (const place of error.places ?? []) {
    if (message.startsWith(place)) message = (/^(record|vector)s?\b/.test(place) ? "this query" : controlName(form, place)) + message.slice(place.length);
  }
  return new Error(sentence(message));
}

function controlName(form, name, value) {
  if (Object.hasOwn(ROLES, name)) return `the role “${ROLES[name]}”`;
  const control = form.elements.namedItem(name);
  const title = control?.labels[0]?.firstChild.textContent.trim() ?? name;
  const choice = [...(control?.options ?? [])].find((option) => option.value === value)?.text ?? value;
  return choice ? `“${title}: ${choice}”` : `“${title}”`;
}
