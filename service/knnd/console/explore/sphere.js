// Circles of the unit sphere as lines on a map, as finely as the view needs, be it the world or one street.

import { RADIANS } from "./map.js";

const PIXELS = { inside: 6, atTheEnds: 1 };

/**
 * The places whose product with `pole` is `height`, on the side `sign` of each of `cuts`, with null at each break.
 * Arcs are halved until they are a few pixels long, and dropped once they lie outside the view or the cell.
 */
export function circleOnMap(pole, height, cuts, frame, projection) {
  if (!(Math.abs(height) <= 1)) return [];
  const radius = Math.sqrt(1 - height ** 2);
  const pointAt = circle(pole, height, radius);
  const centre = onSphere(...frame.toData(frame.width / 2, frame.height / 2));
  const reach = (RADIANS * (frame.width * frame.stepX + frame.height * frame.stepY)) / 2;
  const places = [];
  const add = (place) => {
    const last = places.at(-1);
    if (last && (!place || Math.abs(place[0] - last[0]) > 180)) places.push(null);
    if (place) places.push(place);
  };
  (function trace(from, to) {
    const [angle, half] = [(from + to) / 2, (radius * (to - from)) / 2];
    const point = pointAt(angle);
    const depth = Math.min(...cuts.map((cut) => cut.sign * (point[cut.axis] - cut.value)));
    if (depth < -half || Math.hypot(...point.map((value, axis) => value - centre[axis])) > reach + half) return add(null);
    if (2 * half > RADIANS * frame.stepY * (depth > half ? PIXELS.inside : PIXELS.atTheEnds)) {
      trace(from, angle);
      trace(angle, to);
    } else if (depth < 0) add(null);
    else for (const end of [from, to]) add(projection.place(inDegrees(pointAt(end))));
  })(0, 2 * Math.PI);
  return places;
}

function circle([x, y, z], height, radius) {
  const ring = Math.hypot(x, y);
  const east = ring ? [-y / ring, x / ring, 0] : [0, 1, 0];
  const north = [-z * east[1], z * east[0], ring];
  return (angle) => [x, y, z].map((value, axis) => height * value + radius * (Math.cos(angle) * east[axis] + Math.sin(angle) * north[axis]));
}

function onSphere(longitude, latitude) {
  const [east, north] = [longitude * RADIANS, latitude * RADIANS];
  return [Math.cos(north) * Math.cos(east), Math.cos(north) * Math.sin(east), Math.sin(north)];
}

const inDegrees = ([x, y, z]) => [Math.atan2(z, Math.hypot(x, y)) / RADIANS, Math.atan2(y, x) / RADIANS];
