// The page's start: it shows the view that the address names.

import { app, keepFresh } from "./app.js";
import { fill } from "./dom.js";
import { showImport } from "./import/view.js";
import { showIndex } from "./index-page.js";
import { listIndexes, revealCurrent } from "./sidebar.js";
import { report } from "./status.js";

const host = document.getElementById("view");
let view = new AbortController();

function route() {
  view.abort();
  view = new AbortController();
  report("left", null);
  const [page, name, tab] = location.hash.split("/");
  if (!app.indexes) fill(host);
  else if (app.find(name)) showIndex(host, name, tab, view.signal, route);
  else if (page !== "#import" && app.indexes.length) location.replace(`#/${app.indexes[0].name}`);
  else showImport(host, null, view.signal);
  document.title = app.find(name) ? `${name} · knnd` : "knnd";
  listIndexes();
  revealCurrent();
  scrollTo(0, 0);
}

/** A view that has a use for a dropped file takes it from `app`. Otherwise the file starts a new import. */
function acceptDrops() {
  const mark = (on) => (event) => {
    event.preventDefault();
    document.body.classList.toggle("dragging", on);
  };
  addEventListener("dragover", mark(true));
  addEventListener("dragleave", mark(false));
  addEventListener("drop", (event) => {
    mark(false)(event);
    const [file] = event.dataTransfer.files;
    const offer = () => app.dispatchEvent(new CustomEvent("file", { detail: file, cancelable: true }));
    if (!file || !offer()) return;
    history.pushState(null, "", "#import");
    route();
    offer();
  });
}

addEventListener("hashchange", route);
app.addEventListener("change", () => (host.hasChildNodes() && app.indexes ? listIndexes() : route()));
acceptDrops();
keepFresh();
