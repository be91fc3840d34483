// The metadata fields of an index, and whether the server takes one for classes or for quantities.

import { call, indexPath } from "./api.js";

const LOOKED_AT = 1_000;
const MOST_FIELDS = 200;
const SMALLEST_EVALUATION = { k: [1], weights: ["uniform"], scale: ["none"], sample: 2 };

/** The fields that hold plain values in some points, the label first. Each has `target`, `title` and `read(point)`. */
export function fieldsOf(index, metadata) {
  const paths = new Map();
  const visit = (value, keys) => {
    if (value === null || Array.isArray(value) || paths.size >= MOST_FIELDS) return;
    if (typeof value !== "object") paths.set(keys.join("."), keys);
    else for (const key in value) visit(value[key], [...keys, key]);
  };
  metadata.filter(({ label }) => label != null).slice(0, 1).forEach(({ label }) => visit(label, ["label"]));
  for (const each of metadata.slice(0, LOOKED_AT)) visit(each, []);
  return [...paths].map(([target, keys]) => ({
    target,
    title: titleOf(index, target),
    read(point) {
      const value = keys.reduce((outer, key) => outer?.[key], point.metadata);
      return ["object", "function", "undefined"].includes(typeof value) ? null : value;
    },
  }));
}

export const titleOf = (index, target) => (target === "label" && index.label_column) || target;

/** Each also has its `values` in a sample. */
export async function loadFields(index, signal) {
  const body = { limit: LOOKED_AT, sample: true, include: ["metadata"] };
  const { metadata } = await call("POST", indexPath(index.name, "/vectors/list"), body, { signal });
  return fieldsOf(index, metadata).map((field) => ({ ...field, values: metadata.map((each) => field.read({ metadata: each })) }));
}

/** "classify" or "regress"; null if the server leaves it to the user; "query" if there is nothing to predict. */
export async function taskOf(index, field, signal) {
  if (!field?.target) return "query";
  try {
    const body = { ...SMALLEST_EVALUATION, target: field.target };
    return (await call("POST", indexPath(index.name, "/evaluate"), body, { signal })).task;
  } catch (error) {
    if (error.status === 422) return null;
    throw error;
  }
}
