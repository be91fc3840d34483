// Numbers and values as people read them.

import { stringify } from "./json.js";

export const count = (number) => number.toLocaleString("en");
export const plural = (number, noun) => `${noun}${number === 1 ? "" : "s"}`;
export const counted = (number, noun) => `${count(number)} ${plural(number, noun)}`;
export const percent = (share, digits = 0) => `${(100 * share).toFixed(digits)}%`;

export function number(value, digits = 4) {
  const size = Math.abs(value);
  if (size >= 1e10 || (size > 0 && size < 1e-5)) return Number(value.toPrecision(digits)).toExponential();
  return value.toLocaleString("en", size >= 10 ** digits ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: digits });
}

export function bytes(size) {
  const power = Math.min(4, Math.floor(Math.log2(size || 1) / 10));
  return `${number(size / 1024 ** power, 3)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

export function distance(value, metric) {
  if (metric !== "haversine") return number(value);
  return value < 1000 ? `${number(value, 3)} m` : `${number(value / 1000)} km`;
}

export function text(value) {
  if (value == null) return "–";
  return typeof value === "object" ? stringify(value) : String(value);
}

export const sentence = (message) => message.replace(/^[a-z]+(?= )/, (word) => word[0].toUpperCase() + word.slice(1));
export const scale = (setting) => (Array.isArray(setting) ? "custom" : setting);
export const byName = (one, other) => String(one).localeCompare(String(other), "en", { numeric: true });

/** A vector holds the features that are numbers, and then a column for each value of a category. */
export function axisName(index, axis) {
  const numbers = index.categorical.length ? index.features.filter((name) => !index.categorical.includes(name)) : index.features;
  const category = index.categories?.[axis - numbers.length];
  if (category) return `${category.feature} = ${category.value ?? "missing"}`;
  return numbers?.[axis] ?? (index.metric === "haversine" ? ["latitude", "longitude"][axis] : `dimension ${axis}`);
}

/** About `wanted` round values from `low` to `high`, each with its text. */
export function ticks(low, high, wanted, leastStep = 0, shown = (value) => value) {
  const rough = Math.max((high - low) / wanted, leastStep);
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= rough);
  const digits = Math.min(16, Math.max(1, Math.ceil(Math.log10(Math.max(-low, high) / step)) + 1));
  const first = Math.ceil(low / step);
  return Array.from({ length: Math.max(0, Math.floor(high / step) - first + 1) }, (_, at) => {
    const value = (first + at) * step + 0;
    return { value, text: number(shown(value), digits) };
  });
}
