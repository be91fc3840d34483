// A haversine index as a map: longitude across, in true proportion at the points' middle latitude.

import { axisName } from "../format.js";

export const RADIANS = Math.PI / 180;
const CLEARLY_WIDER = 30; // Degrees. A map of the whole world stays cut at the date line.

const around = (middle, longitude) => longitude - 360 * Math.floor((longitude - middle + 180) / 360);

export function mapOf(index, vectors) {
  const latitudes = vectors.map(([latitude]) => latitude);
  const latitude = vectors.length ? (Math.min(...latitudes) + Math.max(...latitudes)) / 2 : 0;
  const middle = middleLongitude(vectors.map(([, longitude]) => around(0, longitude)));
  return {
    place: (vector) => [around(middle, vector[1]), vector[0]],
    vectorAt: (x, y) => (Math.abs(y) <= 90 && Math.abs(x - middle) <= 180 ? [y, Number(around(0, x).toFixed(10))] : null),
    titles: [axisName(index, 1), axisName(index, 0)],
    units: [1 / Math.max(0.05, Math.cos(latitude * RADIANS)), 1],
    isRigid: true,
    highest: 90,
    shownAcross: (x) => (x === 180 ? x : around(0, x)),
  };
}

/** The map is cut in the widest stretch without points. */
function middleLongitude(longitudes) {
  longitudes.sort((one, other) => one - other);
  let [middle, widest] = [0, longitudes[0] + 360 - longitudes.at(-1) + CLEARLY_WIDER];
  for (let at = 1; at < longitudes.length; at++) {
    const gap = longitudes[at] - longitudes[at - 1];
    if (gap > widest) [middle, widest] = [longitudes[at] - gap / 2 + 180, gap];
  }
  return middle;
}
