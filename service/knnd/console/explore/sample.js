// The points that are drawn: all of a small index, a random sample of a large one.

import { call, indexPath } from "../api.js";
import { css } from "../colours.js";
import { html } from "../dom.js";
import * as format from "../format.js";
import { unpack } from "../json.js";
import { dot } from "./plot.js";

const MOST_POINTS = 10_000;
const MOST_VALUES = 1_000_000;
const MOST_FIELDS_SHOWN = 6;

export async function loadSample(index, signal) {
  const limit = Math.max(50, Math.min(MOST_POINTS, Math.floor(MOST_VALUES / index.dimension)));
  const page = await call("POST", indexPath(index.name, "/vectors/list"), { limit, sample: true, packed: true }, { signal });
  const points = unpack(page.vectors).map((vector, at) => ({ id: page.ids[at], vector, metadata: page.metadata[at] }));
  return { points, total: page.total };
}

export function describeSample({ points, total }) {
  if (!total) return "This index has no points.";
  const shown = format.counted(total, "point");
  return points.length < total ? `A random sample of ${format.count(points.length)} of ${shown}.` : `All ${shown}.`;
}

export function drawPoints(context, frame, theme, points, { colours }) {
  const inView = ([column, row]) => column > -5 && row > -5 && column < frame.width + 5 && row < frame.height + 5;
  const visible = points.filter((point) => inView((point.pixel = frame.toPixel(...point.place))));
  const radius = Math.min(4, Math.max(1.2, Math.sqrt((frame.width * frame.height) / visible.length) / 7));
  const styles = new Map();
  Object.assign(context, { strokeStyle: theme.card, lineWidth: 0.6 });
  for (const { pixel, value } of visible) {
    const colour = colours.of(value);
    context.fillStyle = styles.get(colour) ?? styles.set(colour, css(colour)).get(colour);
    dot(context, pixel, radius);
    context.fill();
    if (radius > 2.5) context.stroke();
  }
}

export function nearestPoint({ points }, [column, row], reach) {
  let nearest = null;
  for (const point of points) {
    const gap = point.pixel ? Math.hypot(point.pixel[0] - column, point.pixel[1] - row) : Infinity;
    if (gap < reach) [nearest, reach] = [point, gap];
  }
  return nearest;
}

export function describePoint({ id, vector, metadata }) {
  const fields = Object.entries(metadata).slice(0, MOST_FIELDS_SHOWN);
  return [
    html("b", {}, `id ${id}`),
    ...fields.map(([field, value]) => html("span", {}, `${field}: ${format.text(value)}`)),
    html("span", {}, `[${Array.from(vector.subarray(0, 5), (value) => Number(value.toPrecision(4))).join(", ")}${vector.length > 5 ? ", …" : ""}]`),
  ];
}
