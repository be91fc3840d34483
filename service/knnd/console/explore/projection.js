// From an index's vectors to the plane. A projection has `place(vector)`, the axes' `titles`, and their `units`:
// what one step along each is worth in the index's own distance.

import { axisName, percent } from "../format.js";
import { mapOf } from "./map.js";

const ROUNDS = 12;

/** `across` is an axis or "pca". For a 2-d index there is also `vectorAt(x, y)`, null where no valid vector lies. */
export function projectionOf(index, vectors, across, up) {
  if (index.metric === "haversine") return mapOf(index, vectors);
  return across === "pca" ? principalComponents(index, vectors) : twoDimensions(index, Number(across), Number(up));
}

function twoDimensions(index, across, up) {
  return {
    place: (vector) => [vector[across], vector[up] ?? 0],
    vectorAt: (x, y) => (index.metric === "cosine" && !x && !y ? null : [x, y]),
    titles: [axisName(index, across), up < index.dimension ? axisName(index, up) : ""],
    units: [across, up].map((axis) => index.divisors?.[axis] ?? 1),
  };
}

/** The two principal components of the vectors as the index compares them: scaled, or of unit length. */
function principalComponents(index, vectors) {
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
