// From an index's vectors to the plane. A projection has `place(vector)`, the axes' `titles`, and their `units`:
// what one step along each is worth in the index's own distance.

import { percent } from "./format.js";

const ROUNDS = 12;

/** A vector holds the features that are numbers, and then a column for each value of a category. */
export function featureName(index, axis) {
  const numbers = index.categorical.length ? index.features.filter((name) => !index.categorical.includes(name)) : index.features;
  const category = index.categories?.[axis - numbers.length];
  if (category) return `${category.feature} = ${category.value ?? "missing"}`;
  return numbers?.[axis] ?? (index.metric === "haversine" ? ["latitude", "longitude"][axis] : `dimension ${axis}`);
}

/** A projection of a 2-d index also has `vectorAt(x, y)`, which is null where no valid vector lies. */
export function twoDimensions(index, across, up) {
  const projection = {
    place: (vector) => [vector[across], vector[up] ?? 0],
    titles: [featureName(index, across), up < index.dimension ? featureName(index, up) : ""],
    units: [across, up].map((axis) => index.divisors?.[axis] ?? 1),
  };
  const vectorAt = (x, y) => {
    if (index.metric === "haversine") return Math.abs(y) <= 90 && Math.abs(x) <= 360 ? [y, x] : null;
    return index.metric === "cosine" && !x && !y ? null : [x, y];
  };
  // A degree of longitude is shorter than one of latitude, by this much where most people live.
  if (index.metric === "haversine") Object.assign(projection, { units: [1.3, 1], highest: 90 });
  return index.dimension === 2 ? { ...projection, vectorAt } : projection;
}

/** The two principal components of the vectors as the index compares them: scaled, or of unit length. */
export function principalComponents(index, vectors) {
  const compared = (vector) => {
    const length = index.metric === "cosine" ? Math.sqrt(dot(vector, vector)) : 1;
    const row = new Float64Array(vector);
    for (let axis = 0; axis < row.length; axis++) row[axis] /= index.divisors?.[axis] ?? length;
    return row;
  };
  const rows = vectors.map(compared);
  const mean = new Float64Array(index.dimension);
  for (const row of rows) addTo(mean, row, 1 / rows.length);
  for (const row of rows) addTo(row, mean, -1);
  const total = rows.reduce((sum, row) => sum + dot(row, row), 0) || 1;
  const components = [takeLargestComponent(rows, index.dimension), takeLargestComponent(rows, index.dimension)];
  return {
    place(vector) {
      const row = addTo(compared(vector), mean, -1);
      return components.map(({ direction }) => dot(row, direction));
    },
    titles: components.map(({ spread }, at) => `component ${at + 1} (${percent(spread / total)} of variance)`),
    units: [1, 1],
  };
}

/** Power iteration. The component is then taken out of `rows`. */
function takeLargestComponent(rows, dimension) {
  let direction = Float64Array.from({ length: dimension }, (_, axis) => Math.sin(axis + 1));
  for (let round = 0; round < ROUNDS; round++) {
    const next = new Float64Array(dimension);
    for (const row of rows) addTo(next, row, dot(row, direction));
    const length = Math.hypot(...next) || 1;
    direction = next.map((value) => value / length);
  }
  let spread = 0;
  for (const row of rows) {
    const along = dot(row, direction);
    spread += along * along;
    addTo(row, direction, -along);
  }
  return { direction, spread };
}

function dot(one, other) {
  let sum = 0;
  for (let axis = 0; axis < one.length; axis++) sum += one[axis] * other[axis];
  return sum;
}

function addTo(target, vector, factor) {
  for (let axis = 0; axis < target.length; axis++) target[axis] += factor * vector[axis];
  return target;
}
