// A colour for each label: distinct ones for classes, a ramp for quantities.

import { html, muted, swatch } from "./dom.js";
import * as format from "./format.js";

const FIRST = [
  [59, 125, 216], [238, 138, 43], [38, 166, 126], [216, 76, 106], [146, 104, 214],
  [206, 172, 34], [44, 178, 206], [168, 114, 78], [228, 128, 198], [132, 172, 62],
];
const RAMP = [[112, 62, 178], [59, 125, 216], [38, 170, 150], [150, 196, 66], [244, 196, 48]];
const UNLABELLED = [138, 147, 163];
const MOST_NUMERIC_CLASSES = 30;

export const css = (rgb, alpha = 1) => `rgb(${rgb.join(" ")} / ${alpha})`;

/** Past the chosen colours, hues go round by the golden angle, which keeps neighbours in the list apart. */
export function nthColour(position) {
  const wave = (phase) => Math.round(145 + 10 * (position % 3) + 80 * Math.cos(position * 2.39996 + phase));
  return FIRST[position] ?? [0, 2.094, 4.189].map(wave);
}

/** `task` says what the labels suit: "classify", "regress", or "query" if there are none. */
export function colouring(labels) {
  const counts = new Map();
  for (const label of labels) if (label != null) counts.set(label, (counts.get(label) ?? 0) + 1);
  const values = [...counts.keys()];
  const isNumeric = values.length && values.every((value) => typeof value === "number");
  if (isNumeric && (values.length > MOST_NUMERIC_CLASSES || !values.every(Number.isInteger))) {
    return quantities(Math.min(...values), Math.max(...values));
  }
  const byName = (one, other) => String(one).localeCompare(String(other), "en", { numeric: true });
  const byCount = (one, other) => counts.get(other) - counts.get(one);
  return classes(values.sort(values.length > FIRST.length ? byCount : byName), labels.includes(null));
}

function classes(values, someUnlabelled) {
  const colours = new Map(values.map((value, position) => [value, nthColour(position)]));
  const entry = (colour, name) => html("li", { title: name }, swatch(css(colour)), name);
  return {
    task: values.length ? "classify" : "query",
    of(label) {
      if (label == null) return values.length ? UNLABELLED : FIRST[0];
      if (!colours.has(label)) colours.set(label, nthColour(colours.size));
      return colours.get(label);
    },
    legend: () => [
      ...values.slice(0, FIRST.length).map((value) => entry(colours.get(value), format.text(value))),
      values.length > FIRST.length && html("li", {}, muted(`and ${format.count(values.length - FIRST.length)} more`)),
      values.length > 0 && someUnlabelled && entry(UNLABELLED, "no label"),
    ],
  };
}

function quantities(low, high) {
  const shades = Array.from({ length: 48 }, (_, shade) => {
    const place = (shade / 48) * (RAMP.length - 1);
    const [from, to] = RAMP.slice(Math.floor(place));
    return from.map((value, channel) => Math.round(value + (to[channel] - value) * (place % 1)));
  });
  const background = `linear-gradient(to right, ${RAMP.map((rgb) => css(rgb))})`;
  const shadeOf = (label) => Math.floor((shades.length * (label - low)) / (high - low || 1));
  return {
    task: "regress",
    of: (label) => (typeof label === "number" ? shades[Math.max(0, Math.min(shades.length - 1, shadeOf(label)))] : UNLABELLED),
    legend: () => [html("li", {}, format.number(low), html("span", { class: "swatch ramp", style: { background } }), format.number(high))],
  };
}
