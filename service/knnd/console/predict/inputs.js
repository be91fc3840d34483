// An input for each of an index's features, and the query that they make.

import { fill, html } from "../dom.js";
import * as format from "../format.js";
import { stringify, parse } from "../json.js";

const MOST_UNNAMED = 12; // A longer vector without names is pasted whole.

/** Fills `host`. `query()` gives the record or the vector, and `update(index)` takes up new categories and medians. */
export function featureInputs(host, index) {
  if (!index.features && index.dimension > MOST_UNNAMED) return vectorInput(host, index);
  const names = index.features ?? Array.from({ length: index.dimension }, (_, axis) => format.axisName(index, axis));
  const inputs = new Map(names.map((name) => [name, index.categorical.includes(name) ? html("select") : html("input", { type: "number", step: "any" })]));
  const valueOf = (input) => (input.value === "" ? null : input.options ? parse(input.value)[0] : input.valueAsNumber);
  fill(host, [...inputs].map(([name, input]) => html("label", {}, html("span", {}, name), input)));
  return {
    query() {
      const values = [...inputs].map(([name, input]) => [name, valueOf(input)]);
      return index.features ? { record: Object.fromEntries(values) } : { vector: values.map(([, value]) => value) };
    },
    update({ missing, medians, categories }) {
      const imputes = missing === "impute";
      let number = 0;
      for (const [name, input] of inputs) {
        input.required = !imputes;
        if (input.options) offerCategories(input, (categories ?? []).filter(({ feature }) => feature === name), imputes);
        else input.placeholder = imputes ? `blank: ${format.text(medians?.[number++])}` : "";
      }
    },
  };
}

function offerCategories(select, categories, imputes) {
  const values = categories.map(({ value }) => value).filter((value) => value != null).sort(format.byName);
  const option = (value) => html("option", { value: stringify([value]), selected: stringify([value]) === select.value }, format.text(value));
  fill(select, html("option", { value: "" }, imputes ? "blank" : "Choose…"), values.map(option));
}

function vectorInput(host, index) {
  const area = html("textarea", { rows: 5, required: true });
  const numbers = () => area.value.split(/[\s,[\]]+/).filter(Boolean).map(Number);
  area.oninput = () => area.setCustomValidity(numbers().every(Number.isFinite) ? "" : "Only numbers, with commas or spaces between them.");
  fill(host, html("label", { class: "wide" }, `The vector: ${format.counted(index.dimension, "number")}, with commas or spaces between them`, area));
  return { query: () => ({ vector: numbers() }), update() {} };
}
