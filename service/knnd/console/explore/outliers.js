// The index's least ordinary points.

import { call, indexPath } from "../api.js";
import { fill, html, muted, row } from "../dom.js";
import * as format from "../format.js";

const SHOWN = 10;

export async function loadOutliers(index, signal) {
  const post = (route, body) => call("POST", indexPath(index.name, route), body, { signal });
  const { ids, scores } = await post("/outliers", { limit: SHOWN });
  const page = await post("/vectors/list", { ids, include: ["vector"] });
  const vectors = new Map(page.ids.map((id, at) => [id, page.vectors[at]]));
  return ids.map((id, at) => ({ id, score: scores[at], vector: vectors.get(id) })).filter(({ vector }) => vector);
}

export function listOutliers(host, outliers, onPick) {
  const line = (outlier, rank) => {
    const button = html("button", { class: "link", on: { click: () => onPick(outlier) } }, format.text(outlier.id));
    return row("td", rank + 1, button, format.number(outlier.score, 3));
  };
  fill(
    host,
    outliers && [
      html("h2", {}, "The least ordinary points"),
      muted("A score of about 1 is ordinary; above 1.5 is commonly taken for an outlier."),
      html("table", { class: "outliers" }, row("th", "", "id", "score"), outliers.map(line)),
    ],
  );
}
