// The controls above the plot.

import { fill, offer } from "../dom.js";
import { fieldsOf } from "../fields.js";
import { axisName } from "../format.js";

const MOST_FEATURES_OFFERED = 200;

export function setUpControls(host, parts, index) {
  const { across, up, weights, outliers } = parts.form.elements;
  for (const node of host.querySelectorAll("[data-only]")) node.hidden = node.dataset.only === "plane" ? index.dimension !== 2 : index.dimension <= 2;
  const axes = Array.from({ length: Math.max(2, index.dimension) }, (_, axis) => [axis, axisName(index, axis)]);
  offer(across, index.dimension > 2 ? [["pca", "PCA projection"], ...axes] : axes);
  offer(up, axes, 1);
  weights.disabled = outliers.disabled = index.metric === "dot";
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
  const numbers = (index.features?.length ?? index.dimension) - index.categorical.length;
  const number = (_, axis) => ({ title: axisName(index, axis), isQuantity: true, read: ({ vector }) => Number(vector[axis].toPrecision(7)) });
  const category = (title) => {
    const columns = (index.categories ?? []).map((each, at) => ({ ...each, axis: numbers + at })).filter(({ feature }) => feature === title);
    return { title, read: ({ vector }) => columns.find(({ axis }) => vector[axis])?.value ?? null };
  };
  return [...index.categorical.map(category), ...Array.from({ length: Math.min(numbers, MOST_FEATURES_OFFERED) }, number)];
}
