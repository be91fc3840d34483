// A generated set whose classes overlap a little, so that the choice of k shows.

import { call, indexPath } from "../api.js";

const ARMS = ["heron", "otter", "newt"];
const POINTS = 480;

export async function createDemo(name) {
  let state = 7;
  const uniform = () => (state = (state * 48271) % 2147483647) / 2147483647;
  const noise = () => 0.95 * Math.sqrt(-2 * Math.log(uniform())) * Math.cos(2 * Math.PI * uniform());
  const labels = Array.from({ length: POINTS }, (_, row) => ARMS[row % ARMS.length]);
  const vectors = labels.map((_, row) => {
    const radius = 0.6 + 7 * uniform() ** 0.7;
    const angle = 0.62 * radius + (2 * Math.PI * row) / ARMS.length;
    return [1.35 * radius * Math.cos(angle), radius * Math.sin(angle)].map((value) => Number((value + noise()).toFixed(3)));
  });
  await call("POST", "indexes", { name, dimension: 2, features: ["x", "y"], algorithm: "kd_tree", leaf_size: 16 });
  await call("POST", indexPath(name, "/vectors"), { vectors, labels });
}
