// Building the page. Text only ever becomes text nodes, never markup.

const SVG = "http://www.w3.org/2000/svg";

function filled(node, { style = {}, on = {}, ...attributes }, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== false && value != null) node.setAttribute(name, value);
  }
  for (const [type, listener] of Object.entries(on)) node.addEventListener(type, listener);
  Object.assign(node.style, style);
  return fill(node, ...children);
}

export const html = (tag, attributes = {}, ...children) => filled(document.createElement(tag), attributes, children);
export const svg = (tag, attributes = {}, ...children) =>
  filled(document.createElementNS(SVG, tag), attributes, children);

export function fill(node, ...children) {
  node.replaceChildren(...children.flat().filter((child) => child != null && child !== false));
  return node;
}

export const partsOf = (host) => Object.fromEntries([...host.querySelectorAll("[data-part]")].map((node) => [node.dataset.part, node]));

/** Show a template in `host`, and return its elements by their data-part. */
export function show(host, template) {
  host.replaceChildren(document.getElementById(template).content.cloneNode(true));
  return partsOf(host);
}

export const muted = (...children) => html("span", { class: "muted" }, ...children);
export const swatch = (background) => html("span", { class: "swatch", style: { background } });
export const row = (tag, ...cells) => html("tr", {}, cells.map((cell) => html(tag, {}, cell)));
export const list = (items) => items.length > 0 && html("ul", { class: "notes" }, items.map((item) => html("li", {}, item)));

/** Fill a select with pairs of value and text. It stays on `chosen` if that is among them. */
export function offer(select, choices, chosen = select.value) {
  fill(select, choices.map(([value, text]) => html("option", { value, selected: String(value) === String(chosen) }, text)));
}

export async function pause(milliseconds, signal) {
  await new Promise((wake) => setTimeout(wake, milliseconds));
  signal.throwIfAborted();
}
