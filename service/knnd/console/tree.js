// The splits of a kd-tree or the balls of a ball tree, over a 2-d index.
//
// Under haversine and cosine the tree divides the unit sphere or circle, so its lines are drawn there and mapped back.

const RADIANS = Math.PI / 180;
const ORDERS = { manhattan: 1, chebyshev: Infinity };
const TURN = Array.from({ length: 361 }, (_, degree) => [Math.cos(degree * RADIANS), Math.sin(degree * RADIANS)]);

export function drawTree(context, frame, theme, index, { algorithm, root }) {
  Object.assign(context, { strokeStyle: theme.ink, lineJoin: "round" });
  const visit = (node, depth, cuts) => {
    const isBall = algorithm === "ball_tree";
    const level = isBall ? (node.children.length ? 9 : 3) : depth;
    Object.assign(context, { lineWidth: Math.max(0.7, 2.2 - 0.35 * level), globalAlpha: level > 8 ? 0.25 : 0.85 - 0.06 * level });
    if (isBall) stroke(context, frame, ballOutline(index, node, frame));
    else if (node.children.length) stroke(context, frame, splitOutline(index, node, cuts, frame));
    node.children.forEach((child, side) => visit(child, depth + 1, [...cuts, { ...node, sign: side ? 1 : -1 }]));
  };
  visit(root, 0, []);
}

/** A line through places, broken at each null. */
function stroke(context, frame, places) {
  context.beginPath();
  places.forEach((place, at) => place && context[places[at - 1] ? "lineTo" : "moveTo"](...frame.toPixel(...place)));
  context.stroke();
}

function splitOutline(index, { axis, value }, cuts, frame) {
  const inCell = (point) => cuts.every((cut) => cut.sign * (point[cut.axis] - cut.value) >= 0);
  if (index.metric === "haversine") return onMap(circleOnSphere([0, 1, 2].map((each) => +(each === axis)), value), inCell);
  if (index.metric === "cosine") return rays(circleEnds([+(axis === 0), +(axis === 1)], value).filter(inCell), frame);
  const [right, bottom] = frame.toData(frame.width, frame.height);
  let [low, high] = axis ? [frame.left, right] : [bottom, frame.top];
  for (const cut of cuts.filter((each) => each.axis !== axis)) {
    if (cut.sign > 0) low = Math.max(low, cut.value);
    else high = Math.min(high, cut.value);
  }
  return low < high ? [low, high].map((along) => (axis ? [along, value] : [value, along])) : [];
}

function ballOutline(index, { centre, radius }, frame) {
  if (index.metric === "haversine" || index.metric === "cosine") {
    const length = Math.hypot(...centre);
    const [pole, height] = [centre.map((value) => value / length), (1 + length ** 2 - radius ** 2) / (2 * length)];
    return index.metric === "cosine" ? rays(circleEnds(pole, height), frame) : onMap(circleOnSphere(pole, height), () => true);
  }
  const order = index.p ?? ORDERS[index.metric] ?? 2;
  return TURN.map((direction) => {
    const [small, large] = direction.map(Math.abs).sort((one, other) => one - other);
    const reach = radius / (order === Infinity ? large : large * (1 + (small / large) ** order) ** (1 / order));
    return direction.map((value, axis) => centre[axis] + value * reach * (index.divisors?.[axis] ?? 1));
  });
}

/** The points of the unit sphere whose product with `pole` is `height`. */
function circleOnSphere([x, y, z], height) {
  if (!(Math.abs(height) <= 1)) return [];
  const [ring, radius] = [Math.hypot(x, y), Math.sqrt(1 - height ** 2)];
  const east = ring ? [-y / ring, x / ring, 0] : [0, 1, 0];
  const north = [-z * east[1], z * east[0], ring];
  return TURN.map(([cos, sin]) => [x, y, z].map((value, axis) => height * value + radius * (cos * east[axis] + sin * north[axis])));
}

/** The same on the unit circle. */
function circleEnds([x, y], height) {
  const side = Math.sqrt(1 - height ** 2);
  return side >= 0 ? [side, -side].map((across) => [height * x - across * y, height * y + across * x]) : [];
}

function rays(directions, frame) {
  const far = Math.hypot(frame.left, frame.top) + Math.hypot(frame.width * frame.stepX, frame.height * frame.stepY);
  return directions.flatMap(([x, y]) => [[0, 0], [far * x, far * y], null]);
}

/** The part of a curve on the sphere that is `wanted`, as longitudes and latitudes, broken at the date line. */
function onMap(curve, wanted) {
  const between = (from, to) => Array.from({ length: 4 }, (_, step) => from.map((value, axis) => value + ((to[axis] - value) * step) / 4));
  const points = curve.flatMap((point, at) => (curve[at + 1] ? between(point, curve[at + 1]) : [point]));
  const places = points.map((point) => {
    const [x, y, z] = point;
    return wanted(point) ? [Math.atan2(y, x) / RADIANS, Math.atan2(z, Math.hypot(x, y)) / RADIANS] : null;
  });
  return places.map((place, at) => (place && places[at - 1] && Math.abs(place[0] - places[at - 1][0]) > 180 ? null : place));
}
