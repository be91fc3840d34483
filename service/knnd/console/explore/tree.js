// The splits of a kd-tree or the balls of a ball tree, over a 2-d index.
//
// Under haversine and cosine the tree divides the unit sphere or circle, so its lines are drawn there and mapped back.

import { RADIANS } from "./map.js";
import { circleOnMap } from "./sphere.js";

const ORDERS = { manhattan: 1, chebyshev: Infinity };
const TURN = Array.from({ length: 361 }, (_, degree) => [Math.cos(degree * RADIANS), Math.sin(degree * RADIANS)]);

/** Returns how many splits or balls got a line. */
export function drawTree(context, frame, theme, index, { algorithm, root }, projection) {
  Object.assign(context, { strokeStyle: theme.ink, lineJoin: "round" });
  let drawn = 0;
  const visit = (node, depth, cuts) => {
    const isBall = algorithm === "ball_tree";
    const level = isBall ? (node.children.length ? 9 : 3) : depth;
    Object.assign(context, { lineWidth: Math.max(0.7, 2.2 - 0.35 * level), globalAlpha: level > 8 ? 0.25 : 0.85 - 0.06 * level });
    if (isBall) drawn += stroke(context, frame, ballOutline(index, node, frame, projection));
    else if (node.children.length) drawn += stroke(context, frame, splitOutline(index, node, cuts, frame, projection));
    node.children.forEach((child, side) => visit(child, depth + 1, [...cuts, { ...node, sign: side ? 1 : -1 }]));
  };
  if (root) visit(root, 0, []);
  return drawn;
}

/** A line through places, broken at each null. Returns whether there was one. */
function stroke(context, frame, places) {
  context.beginPath();
  places.forEach((place, at) => place && context[places[at - 1] ? "lineTo" : "moveTo"](...frame.toPixel(...place)));
  context.stroke();
  return places.length > 1;
}

function splitOutline(index, { axis, value }, cuts, frame, projection) {
  const inCell = (point) => cuts.every((cut) => cut.sign * (point[cut.axis] - cut.value) >= 0);
  if (index.metric === "haversine") return circleOnMap([0, 1, 2].map((each) => +(each === axis)), value, cuts, frame, projection);
  if (index.metric === "cosine") return rays(circleEnds([+(axis === 0), +(axis === 1)], value).filter(inCell), frame);
  const [right, bottom] = frame.toData(frame.width, frame.height);
  let [low, high] = axis ? [frame.left, right] : [bottom, frame.top];
  for (const cut of cuts.filter((each) => each.axis !== axis)) {
    if (cut.sign > 0) low = Math.max(low, cut.value);
    else high = Math.min(high, cut.value);
  }
  return low < high ? [low, high].map((along) => (axis ? [along, value] : [value, along])) : [];
}

function ballOutline(index, { centre, radius }, frame, projection) {
  if (index.metric === "haversine" || index.metric === "cosine") {
    const length = Math.hypot(...centre);
    const [pole, height] = [centre.map((value) => value / length), (1 + length ** 2 - radius ** 2) / (2 * length)];
    return index.metric === "cosine" ? rays(circleEnds(pole, height), frame) : circleOnMap(pole, height, [], frame, projection);
  }
  const order = index.p ?? ORDERS[index.metric] ?? 2;
  return TURN.map((direction) => {
    const [small, large] = direction.map(Math.abs).sort((one, other) => one - other);
    const reach = radius / (order === Infinity ? large : large * (1 + (small / large) ** order) ** (1 / order));
    return direction.map((value, axis) => centre[axis] + value * reach * (index.divisors?.[axis] ?? 1));
  });
}

/** The points of the unit circle whose product with a direction is `height`. */
function circleEnds([x, y], height) {
  const side = Math.sqrt(1 - height ** 2);
  return side >= 0 ? [side, -side].map((across) => [height * x - across * y, height * y + across * x]) : [];
}

function rays(directions, frame) {
  const far = Math.hypot(frame.left, frame.top) + Math.hypot(frame.width * frame.stepX, frame.height * frame.stepY);
  return directions.flatMap(([x, y]) => [[0, 0], [far * x, far * y], null]);
}
