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

/** Show a template in `host`, and return its elements by their data-part. */
export function show(host, template) {
  host.replaceChildren(document.getElementById(template).content.cloneNode(true));
  return Object.fromEntries([...host.querySelectorAll("[data-part]")].map((node) => [node.dataset.part, node]));
}

export const muted = (...children) => html("span", { class: "muted" }, ...children);
export const swatch = (background) => html("span", { class: "swatch", style: { background } });

export function report(error) {
  if (error?.name !== "AbortError") fill(document.getElementById("problem"), error?.message);
}

/** Wrap `work(signal, ...)` so that each run cancels the one before, and its failure is shown. */
export function latestOnly(work, lifetime, onError = report) {
  let running;
  lifetime.addEventListener("abort", () => running?.abort());
  return async (...values) => {
    running?.abort();
    if (lifetime.aborted) return;
    const { signal } = (running = new AbortController());
    try {
      await work(signal, ...values);
    } catch (error) {
      if (!signal.aborted) onError(error);
    }
  };
}
