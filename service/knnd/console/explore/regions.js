// Decision regions: the server's prediction for each spot of the plot.
//
// A coarse grid is asked first. Then only the cells that differ from a neighbour are halved and asked again, since
// the rest lie inside a region.

import { call, indexPath } from "../api.js";
import { pause } from "../dom.js";
import { pack } from "../json.js";

const COARSE_CELLS = 8_000;
const QUERIES = { first: 24_000, all: 300_000 }; // The first picture has to keep up with the slider.
const REST_MS = 100; // Before finer work, which is wasted if the slider moves on.
const ALPHA = { fill: 64, edge: 150 };
const OUTSIDE = { key: null, colour: null };
const HAS_LABEL = { label: { $exists: true, $ne: null } };

export const hasRegions = ({ task }, { k }) => Boolean(task) && (task !== "query" || k === 1);

/** Yields layers, each finer than the last, which stay in place while the plot moves. */
export async function* regionLayers(scene, frame, signal) {
  const { projection, options } = scene;
  const ask = spotReader(scene, signal);
  const side = 2 ** Math.ceil(Math.log2(Math.max(1, Math.sqrt((frame.width * frame.height) / COARSE_CELLS))));
  let grid = { side, columns: Math.ceil(frame.width / side), rows: Math.ceil(frame.height / side) };
  grid.spots = new Array(grid.columns * grid.rows).fill(OUTSIDE);
  let open = [...grid.spots.keys()];
  for (let asked = open.length; ; asked += open.length) {
    await fillIn(grid, open, frame, projection, ask);
    const borders = grid.side > 1 ? cellsOnBorders(grid) : [];
    const next = borders.length ? asked + 4 * borders.length : Infinity;
    if (next > QUERIES.first) {
      yield layerOf(painted(grid, options.k === 1), grid.side, frame);
      if (next > QUERIES.all) return;
      await pause(REST_MS, signal);
    }
    [grid, open] = halved(grid, borders);
  }
}

function layerOf(picture, side, frame) {
  const corners = [frame.toData(0, 0), frame.toData(picture.width * side, picture.height * side)];
  return (context, now) => {
    const [[left, top], [right, bottom]] = corners.map((corner) => now.toPixel(...corner));
    context.drawImage(picture, left, top, right - left, bottom - top);
  };
}

/** Spots with equal keys are in one region. At k = 1 the key is the nearest point, which gives Voronoi cells. */
function spotReader({ name, field, task, colours, hasGaps, options: { k, weights } }, signal) {
  const post = (route, body) => call("POST", indexPath(name, `/${route}/batch`), body, { signal });
  return async (vectors) => {
    if (task === "query" || (k === 1 && field.target === "label")) {
      const filter = task !== "query" && hasGaps ? HAS_LABEL : undefined;
      const { ids, labels } = await post("query", { vectors, k, filter, include: ["label"] });
      return ids.map(([id], at) => ({ key: id, colour: colours.of(task === "query" ? null : labels[at][0]) }));
    }
    const { labels, values } = await post(task, { vectors, k, weights, target: field.target });
    return (labels ?? values).map(colours.of).map((colour) => ({ key: colour, colour }));
  };
}

async function fillIn({ side, columns, spots }, cells, frame, projection, ask) {
  const values = new Float64Array(2 * cells.length);
  const asked = [];
  for (const cell of cells) {
    const vector = projection.vectorAt(...frame.toData(((cell % columns) + 0.5) * side, (Math.floor(cell / columns) + 0.5) * side));
    if (vector) values.set(vector, 2 * asked.push(cell) - 2);
    else spots[cell] = OUTSIDE;
  }
  if (asked.length) (await ask(pack(values.subarray(0, 2 * asked.length), 2))).forEach((spot, at) => (spots[asked[at]] = spot));
}

const differsRight = ({ columns, spots }, cell) => (cell + 1) % columns > 0 && spots[cell + 1].key !== spots[cell].key;
const differsBelow = ({ columns, spots }, cell) => cell + columns < spots.length && spots[cell + columns].key !== spots[cell].key;

function cellsOnBorders(grid) {
  const cells = new Set();
  for (let cell = 0; cell < grid.spots.length; cell++) {
    if (differsRight(grid, cell)) cells.add(cell).add(cell + 1);
    if (differsBelow(grid, cell)) cells.add(cell).add(cell + grid.columns);
  }
  return [...cells];
}

/** The grid with cells of half the side, and those of them that lie in `cells`. */
function halved({ side, columns, rows, spots }, cells) {
  const fine = { side: side / 2, columns: 2 * columns, rows: 2 * rows, spots: new Array(4 * spots.length) };
  for (let row = 0, cell = 0; row < fine.rows; row++) {
    for (let column = 0; column < fine.columns; column++) fine.spots[cell++] = spots[(row >> 1) * columns + (column >> 1)];
  }
  const open = [];
  for (const cell of cells) {
    const corner = 2 * (cell % columns) + 2 * fine.columns * Math.floor(cell / columns);
    open.push(corner, corner + 1, corner + fine.columns, corner + fine.columns + 1);
  }
  return [fine, open];
}

function painted(grid, withEdges) {
  const image = new ImageData(grid.columns, grid.rows);
  const { data } = image;
  const edgeAlpha = ALPHA.fill + (ALPHA.edge - ALPHA.fill) / grid.side ** 0.5;
  grid.spots.forEach(({ colour }, cell) => {
    if (!colour) return;
    data.set(colour, 4 * cell);
    data[4 * cell + 3] = withEdges && (differsRight(grid, cell) || differsBelow(grid, cell)) ? edgeAlpha : ALPHA.fill;
  });
  const picture = Object.assign(document.createElement("canvas"), { width: grid.columns, height: grid.rows });
  picture.getContext("2d").putImageData(image, 0, 0);
  return picture;
}
