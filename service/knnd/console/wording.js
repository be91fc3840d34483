// The server's advice in the page's words: it names API options, and the page has controls.

import { sentence } from "./format.js";

const ROLES = { features: "feature", categorical: "category", exclude: "metadata", drop: "ignored" };
// Notes and a few errors are plain sentences, which end in their advice.
const ENDINGS = [
  ["features can name them.", "The role “feature” brings them in."],
  ["categorical makes them features.", "The role “category” makes them features."],
  ["exclude leaves them out.", "The role “metadata” leaves them out."],
  ["scale evens them out.", "Evaluate finds a scale that evens them out."],
  ["Try scoring balanced_accuracy or f1, and class_weight balanced.", "Try “Scoring: Balanced accuracy” or “F1”, and “Class weights: balanced”."],
  ["Try class_weight balanced.", "Try “Class weights: balanced”."],
  ["give task as regress.", "choose “Values are: quantities”."],
  ["give task as classify or regress", "say which under “Values are”"],
];

export function wordedNote(note) {
  const [ending, worded] = ENDINGS.find(([each]) => note.endsWith(each)) ?? [];
  return ending ? note.slice(0, -ending.length) + worded : note;
}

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
    letters.splice(start, end - start, name in ROLES ? `the role “${ROLES[name]}”` : controlName(form, name, value));
  }
  let message = letters.join("");
  for (const place of error.places ?? []) {
    if (message.startsWith(place)) message = (/^(record|vector)s?\b/.test(place) ? "this query" : controlName(form, place)) + message.slice(place.length);
  }
  return new Error(sentence(wordedNote(message)));
}

function controlName(form, name, value) {
  const control = form.elements.namedItem(name);
  const title = control?.labels[0]?.firstChild.textContent.trim() ?? name;
  const choice = [...(control?.options ?? [])].find((option) => option.value === value)?.text ?? value;
  return choice ? `“${title}: ${choice}”` : `“${title}”`;
}
