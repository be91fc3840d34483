// The list of indexes, kept fresh, and the view that the address names.

import { call } from "./api.js";
import { fill, html, muted, report, show } from "./dom.js";
import { showEvaluation } from "./evaluate.js";
import { showExplorer } from "./explore.js";
import * as format from "./format.js";
import { showImport } from "./import.js";

const POLL_MS = { building: 700, quiet: 4000 };
const host = document.getElementById("view");

/** What the views share. A "change" event follows each change of `indexes`. */
const app = Object.assign(new EventTarget(), {
  indexes: [],
  notice: "",
  droppedFile: null,
  find: (name) => app.indexes.find((index) => index.name === name),
  refresh,
  async open(name, notice) {
    await refresh();
    app.notice = notice;
    location.hash = `#/${name}`;
  },
});
let view = new AbortController();

async function refresh() {
  const { indexes } = await call("GET", "indexes");
  if (JSON.stringify(indexes) === JSON.stringify(app.indexes)) return;
  app.indexes = indexes;
  listIndexes();
  app.dispatchEvent(new Event("change"));
}

function listIndexes() {
  const list = document.getElementById("indexes");
  const focused = list.contains(document.activeElement) && document.activeElement.hash;
  const entries = app.indexes.map((index) =>
    html(
      "a",
      { href: `#/${index.name}`, "aria-current": index.name === location.hash.split("/")[1] && "page" },
      html("b", {}, index.name, " ", building(index)),
      muted(index.error ? "unavailable" : `${format.counted(index.count, "point")} · ${format.bytes(index.memory_bytes)}`),
    ),
  );
  fill(list, entries.length ? entries : muted("No indexes yet"));
  entries.find((entry) => entry.hash === focused)?.focus();
}

const building = (index) => index.building && html("span", { class: "badge" }, "building");

function route() {
  view.abort();
  view = new AbortController();
  report(null);
  const [page, name, tab] = location.hash.split("/");
  if (name && app.find(name)) showIndex(name, tab === "evaluate" ? tab : "explore", view.signal);
  else if (page !== "#import" && app.indexes.length) location.replace(`#/${app.indexes[0].name}`);
  else showImport(host, app, view.signal);
  document.title = app.find(name) ? `${name} · knnd` : "knnd";
  listIndexes();
}

function showIndex(name, tab, signal) {
  const refocus = document.activeElement?.closest(".tabs");
  const parts = show(host, "index-view");
  const opened = app.find(name);
  parts.name.textContent = name;
  parts.explore.href = `#/${name}`;
  parts.evaluate.href = `#/${name}/evaluate`;
  parts[tab].setAttribute("aria-current", "page");
  if (refocus) parts[tab].focus();
  parts.notice.textContent = app.notice;
  app.notice = "";
  const update = () => {
    const index = app.find(name);
    if (!index || ["error", "dimension", "metric"].some((field) => index[field] !== opened[field])) route();
    else if (index.error) fill(parts.tab, html("p", { class: "problem" }, index.error));
    else describe(parts, index);
  };
  update();
  app.addEventListener("change", update, { signal });
  if (!opened.error) (tab === "evaluate" ? showEvaluation : showExplorer)(parts.tab, app, name, signal);
}

function describe(parts, index) {
  const fact = (value, noun = "") => html("span", {}, html("b", {}, value), ` ${noun}`);
  const { algorithm, reason, measured_recall: recall } = index.plan;
  fill(
    parts.facts,
    fact(format.count(index.count), format.plural(index.count, "point")),
    fact(format.count(index.dimension), format.plural(index.dimension, "dimension")),
    fact(index.metric, "metric"),
    index.scale !== "none" && fact(Array.isArray(index.scale) ? "custom" : index.scale, "scale"),
    fact(format.bytes(index.memory_bytes), "in memory"),
    fact(algorithm, algorithm === "hnsw" ? `search${recall ? `, recall ${format.number(recall, 3)}` : ""}` : "search, exact"),
    building(index),
  );
  parts.reason.textContent = reason;
}

function acceptDrops() {
  const mark = (on) => (event) => {
    event.preventDefault();
    document.body.classList.toggle("dragging", on);
  };
  addEventListener("dragover", mark(true));
  addEventListener("dragleave", mark(false));
  addEventListener("drop", (event) => {
    mark(false)(event);
    if (!(app.droppedFile = event.dataTransfer.files[0])) return;
    history.pushState(null, "", "#import");
    route();
  });
}

async function poll() {
  let failed = false;
  for (let first = true; ; first = false) {
    try {
      if (first || !document.hidden) await refresh();
      if (failed) report(null);
      if (!host.hasChildNodes()) route();
      failed = false;
    } catch (error) {
      report(error);
      if (error.declined) return;
      failed = true;
    }
    await new Promise((wake) => {
      setTimeout(wake, app.indexes.some((index) => index.building) ? POLL_MS.building : POLL_MS.quiet);
      app.addEventListener("change", wake, { once: true });
    });
  }
}

addEventListener("hashchange", route);
acceptDrops();
poll();
