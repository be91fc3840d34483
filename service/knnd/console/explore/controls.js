// The controls above the plot.

import { fill, offer } from "../dom.js";
import { fieldsOf } from "../fields.js";
import { axisName } from "../format.js";

const MOST_FEATURES_OFFERED = 200;

const numberCount = (index) => (index.features?.length ?? index.dimension) - index.categorical.length;

export function setUpControls(host, parts, index) {
  const { weights, outliers } = parts.form.elements;
  for (const node of host.querySelectorAll("[data-only]")) node.hidden = node.dataset.only === "plane" ? index.dimension !== 2 : index.dimension <= 2;
  weights.disabled = outliers.disabled = index.metric === "dot";
}

/** A vector may end in spare columns for categories to come, which are no axes until values take them. */
export function offerAxes({ across, up }, index) {
  const used = numberCount(index) + (index.categories?.length ?? 0);
  const axes = Array.from({ length: Math.max(2, used) }, (_, axis) => [axis, axisName(index, axis)]);
  offer(across, index.dimension > 2 ? [["pca", "PCA projection"], ...axes] : axes);
  offer(up, axes, up.value || 1);
}

/** Set k and the weights to the index's own. */
export function takeSettings(parts, index) {
  const { k, weights } = parts.form.elements;
  k.max = Math.max(k.max, index.k);
  [k.value, weights.value] = [index.k, index.weights];
  showValues(parts);
}

export function showValues({ form, k, depth }) {
  fill(k, form.elements.k.value);
  fill(depth, form.elements.depth.valueAsNumber || "off");
}

/** Offer the metadata fields and the features to colour by, and return the chosen one. A feature has no `target`. */
export function chosenField(select, index, points) {
  const metadata = fieldsOf(index, points.map((point) => point.metadata)).map((field) => [`field ${field.target}`, field]);
  const fields = new Map([...metadata, ["nothing", null], ...featureFields(index).map((field) => [`feature ${field.title}`, field])]);
  const wanted = select.dataset.chosen ?? "field label";
  offer(select, [...fields].map(([key, field]) => [key, field?.title ?? "nothing"]), fields.has(wanted) ? wanted : "nothing");
  return fields.get(select.value);
}

function featureFields(index) {
  const numbers = numberCount(index);
  const number = (_, axis) => ({ title: axisName(index, axis), isQuantity: true, read: ({ vector }) => Number(vector[axis].toPrecision(7)) });
  const category = (title) => {
    const columns = (index.categories ?? []).map((each, at) => ({ ...each, axis: numbers + at })).filter(({ feature }) => feature === title);
    return { title, read: ({ vector }) => columns.find(({ axis }) => vector[axis])?.value ?? null };
  };
  return [...index.categorical.map(category), ...Array.from({ length: Math.min(numbers, MOST_FEATURES_OFFERED) }, number)];
}
