// One index's page: its facts, its tabs, and backing it up or removing it.

import { call, indexPath } from "./api.js";
import { app } from "./app.js";
import { fill, html, show } from "./dom.js";
import { showEvaluation } from "./evaluate/view.js";
import { showExplorer } from "./explore/view.js";
import * as format from "./format.js";
import { showImport } from "./import/view.js";
import { showPrediction } from "./predict/view.js";
import { buildingBadge } from "./sidebar.js";
import { onPress } from "./status.js";

const TABS = { explore: showExplorer, predict: showPrediction, evaluate: showEvaluation, add: showImport };
const DOWNLOAD_MS = 60_000; // For the browser to take the file over.

/** `reopen` is called when the index is gone, or is no longer the one that the tab was made for. */
export function showIndex(host, name, wanted, lifetime, reopen) {
  const tab = Object.hasOwn(TABS, wanted) ? wanted : "explore";
  const refocus = document.activeElement?.closest(".tabs");
  const parts = show(host, "index-view");
  const opened = app.find(name);
  const shapeOf = ({ error, dimension, metric, features, categorical }) =>
    JSON.stringify(tab === "add" ? [error] : [error, dimension, metric, features, categorical]);
  fill(parts.name, name);
  for (const each in TABS) parts[each].href = each === "explore" ? `#/${name}` : `#/${name}/${each}`;
  parts[tab].setAttribute("aria-current", "page");
  if (refocus) parts[tab].focus();
  fill(parts.notice, app.notice && [app.notice, html("button", { on: { click: () => fill(parts.notice) } }, "Dismiss")]);
  app.notice = null;
  parts.backup.hidden = Boolean(opened.error);
  onPress(parts.backup, "Downloading…", () => download(name), lifetime);
  offerRemoval(parts, name, lifetime);
  const update = () => {
    const index = app.find(name);
    if (!index || shapeOf(index) !== shapeOf(opened)) reopen();
    else if (index.error) fill(parts.tab, html("p", { class: "problem" }, index.error));
    else describe(parts, index);
  };
  update();
  app.addEventListener("change", update, { signal: lifetime });
  if (!opened.error) TABS[tab](parts.tab, name, lifetime);
}

function describe(parts, index) {
  const fact = (value, noun = "") => html("span", {}, html("b", {}, value), ` ${noun}`);
  const { algorithm, reason, measured_recall: recall } = index.plan;
  const features = index.features?.length;
  fill(
    parts.facts,
    fact(format.count(index.count), format.plural(index.count, "point")),
    fact(format.count(features ?? index.dimension), format.plural(features ?? index.dimension, features ? "feature" : "dimension")),
    fact(index.metric, "metric"),
    index.scale !== "none" && fact(format.scale(index.scale), "scale"),
    fact(format.bytes(index.memory_bytes), "in memory"),
    fact(algorithm, algorithm === "hnsw" ? `search${recall ? `, recall ${format.number(recall, 3)}` : ""}` : "search, exact"),
    buildingBadge(index),
  );
  fill(parts.reason, reason);
}

async function download(name) {
  const href = URL.createObjectURL(await call("GET", indexPath(name, "/snapshot"), null, { asFile: true }));
  html("a", { href, download: `${name}.knnd` }).click();
  setTimeout(() => URL.revokeObjectURL(href), DOWNLOAD_MS);
}

function offerRemoval(parts, name, lifetime) {
  const confirmed = () =>
    new Promise((resolve) => {
      const { count } = app.find(name);
      fill(parts.question, `Remove ${name}${count ? ` and its ${format.counted(count, "point")}` : ""}?`);
      parts.keep.onclick = () => parts.confirmation.close();
      parts.confirm.onclick = () => parts.confirmation.close("remove");
      parts.confirmation.onclose = () => resolve(parts.confirmation.returnValue === "remove");
      parts.confirmation.returnValue = "";
      parts.confirmation.showModal();
    });
  async function remove() {
    if (!(await confirmed())) return;
    fill(parts.remove, "Removing…");
    await call("DELETE", indexPath(name));
    await app.refresh();
  }
  onPress(parts.remove, "Remove", remove, lifetime);
}
