// A colour for each label: distinct ones for classes, a ramp for quantities.

import { html, muted, swatch } from "./dom.js";
import * as format from "./format.js";

const FIRST = [
  [59, 125, 216], [238, 138, 43], [38, 166, 126], [216, 76, 106], [146, 104, 214],
  [206, 172, 34], [44, 178, 206], [168, 114, 78], [228, 128, 198], [132, 172, 62],
];
const RAMP = [[112, 62, 178], [59, 125, 216], [38, 170, 150], [150, 196, 66], [244, 196, 48]];
const UNLABELLED = [138, 147, 163];
const FAR_OUT = 3; // Interquartile ranges.

export const css = (rgb, alpha = 1) => `rgb(${rgb.join(" ")} / ${alpha})`;

/** Past the chosen colours, hues go round by the golden angle, which keeps neighbours in the list apart. */
export function nthColour(position) {
  const wave = (phase) => Math.round(145 + 10 * (position % 3) + 80 * Math.cos(position * 2.39996 + phase));
  return FIRST[position] ?? [0, 2.094, 4.189].map(wave);
}

/** Numbers get a ramp unless `task` says that they are classes. */
export function colouring(labels, task) {
  const known = labels.filter((label) => label != null);
  const numbers = known.filter((label) => typeof label === "number");
  if (numbers.length && (task === "regress" || (!task && numbers.length === known.length))) return quantities(Float64Array.from(numbers).sort());
  const counts = new Map();
  for (const label of known) counts.set(label, (counts.get(label) ?? 0) + 1);
  const byCount = (one, other) => counts.get(other) - counts.get(one);
  return classes([...counts.keys()].sort(counts.size > FIRST.length ? byCount : format.byName), known.length < labels.length);
}

function classes(values, someUnlabelled) {
  const colours = new Map(values.map((value, position) => [value, nthColour(position)]));
  const entry = (colour, name) => html("li", {}, swatch(css(colour)), name);
  return {
    of(label) {
      if (label == null) return values.length ? UNLABELLED : FIRST[0];
      if (!colours.has(label)) colours.set(label, nthColour(colours.size));
      return colours.get(label);
    },
    legend: () => [
      ...values.slice(0, FIRST.length).map((value) => entry(colours.get(value), format.text(value))),
      values.length > FIRST.length && html("li", {}, muted(`and ${format.count(values.length - FIRST.length)} more`)),
      values.length > 0 && someUnlabelled && entry(UNLABELLED, "no value"),
    ],
  };
}

/** The ramp leaves out values that lie far from the rest, which would press all others into one shade. */
function quantities(sorted) {
  const [lower, upper] = [0.25, 0.75].map((share) => sorted[Math.round(share * (sorted.length - 1))]);
  const reach = FAR_OUT * (upper - lower) || Infinity;
  const [low, high] = [sorted.find((value) => value >= lower - reach), sorted.findLast((value) => value <= upper + reach)];
  const ends = [`${sorted[0] < low ? "≤ " : ""}${format.number(low)}`, `${sorted.at(-1) > high ? "≥ " : ""}${format.number(high)}`];
  const shades = Array.from({ length: 48 }, (_, shade) => {
    const place = (shade / 48) * (RAMP.length - 1);
    const [from, to] = RAMP.slice(Math.floor(place));
    return from.map((value, channel) => Math.round(value + (to[channel] - value) * (place % 1)));
  });
  const background = `linear-gradient(to right, ${RAMP.map((rgb) => css(rgb))})`;
  const shadeOf = (label) => Math.floor((shades.length * (label - low)) / (high - low || 1));
  return {
    of: (label) => (typeof label === "number" ? shades[Math.max(0, Math.min(shades.length - 1, shadeOf(label)))] : UNLABELLED),
    legend: () => [html("li", {}, ends[0], html("span", { class: "swatch ramp", style: { background } }), ends[1])],
  };
}
