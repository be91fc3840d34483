// The import view: choose a file, see how it will be read, send it.

import { call, indexPath } from "./api.js";
import { createDemo } from "./demo.js";
import { fill, html, latestOnly, report, show } from "./dom.js";
import * as format from "./format.js";

const FORMATS = { parquet: "parquet", jsonl: "jsonl", ndjson: "jsonl", json: "json", npy: "npy", xlsx: "xlsx" };
const HEAD_BYTES = 1 << 20;
const MOST_CLASSES_SHOWN = 12;
const MOST_COLUMNS_SHOWN = 60;

export function showImport(host, app, lifetime) {
  const parts = show(host, "import-view");
  const fields = parts.form.elements;
  const excluded = new Set();
  let file, guessLabel;

  function choose(chosen) {
    if (!(file = chosen)) return;
    parts.form.reset();
    forgetColumns();
    const stem = file.name.replace(/\.[^.]*$/, "").replace(/[^\w.-]+/g, "-").replace(/^[^a-z0-9]+/i, "");
    fields.name.value = unusedName(app, stem.slice(0, 56) || "table");
    parts.fileName.textContent = `${file.name} (${format.bytes(file.size)})`;
    parts.form.hidden = false;
    parts.offer.hidden = true;
    preview();
  }

  function forgetColumns() {
    [fields.label, fields.id, parts.preview].forEach((node) => fill(node));
    excluded.clear();
    guessLabel = true;
  }

  function path(more) {
    const { name, ...options } = Object.fromEntries(new FormData(parts.form));
    if (app.find(name)) delete options.metric;
    else delete options.mode;
    const given = Object.entries({ ...options, ...more, format: formatOf(file) }).filter(([, value]) => value);
    const others = [...excluded].filter((column) => column !== options.label && column !== options.id);
    return indexPath(name, `/import?${new URLSearchParams([...given, ...others.map((column) => ["exclude", column])])}`);
  }

  const preview = latestOnly(
    async (signal) => {
      const exists = Boolean(app.find(fields.name.value));
      [parts.mode.hidden, parts.metric.hidden, fields.mode.required] = [!exists, exists, exists];
      if (!fields.name.reportValidity()) return;
      const found = await call("POST", path({ preview: "true" }), await headOf(file, fields.encoding.value), { signal });
      const label = found.columns.find(({ role }) => role === "label")?.name;
      const last = found.columns.at(-1);
      const guess = guessLabel && !label && last.role === "metadata" && last.name;
      guessLabel = false;
      offerColumns(fields.label, found.columns, "None", label ?? guess);
      offerColumns(fields.id, found.columns, "Number the rows", fields.id.value);
      if (guess) return preview();
      showRows(parts.preview, found, excluded);
      fill(parts.problem);
      fill(parts.status, format.counted(found.dimension, "dimension"));
    },
    lifetime,
    (error) => {
      fill(parts.problem, error.message);
      if (!parts.preview.hasChildNodes()) parts.reading.open = true;
    },
  );

  async function submit(event) {
    event.preventDefault();
    const name = fields.name.value;
    const onProgress = (share) => {
      if (share < 1) parts.progress.value = share;
      else parts.progress.removeAttribute("value");
      fill(parts.status, share < 1 ? `Uploading, ${format.percent(share)}` : "Reading and storing…");
    };
    [parts.submit.disabled, parts.progress.hidden] = [true, false];
    try {
      const { imported, replaced, skipped, classes, notes } = await call("POST", path(), file, { onProgress });
      const rest = skipped ? ` and skipped ${format.count(skipped)}` : "";
      const again = replaced ? ` (${format.count(replaced)} replaced)` : "";
      const counts = classes?.slice(0, MOST_CLASSES_SHOWN).map(({ label, count }) => `${label} (${format.count(count)})`);
      const listed = counts ? [`Classes: ${counts.join(", ")}${classes.length > counts.length ? ", …" : "."}`] : [];
      const sentences = [`Imported ${format.counted(imported, "row")}${again}${rest}.`, ...listed, ...notes];
      if (!lifetime.aborted) await app.open(name, sentences.join(" "));
    } catch (error) {
      if (lifetime.aborted) report(error);
      fill(parts.problem, error.message);
      fill(parts.status);
    }
    [parts.submit.disabled, parts.progress.hidden] = [false, true];
  }

  host.querySelector("[type=file]").onchange = ({ target }) => {
    choose(target.files[0]);
    target.value = "";
  };
  parts.form.onchange = ({ target }) => {
    if (parts.reading.contains(target)) forgetColumns();
    preview();
  };
  parts.form.onsubmit = submit;
  parts.demo.onclick = async () => {
    const name = unusedName(app, "demo");
    parts.demo.disabled = true;
    await createDemo(name).then(() => app.open(name, ""), report);
    parts.demo.disabled = false;
  };
  choose(app.droppedFile);
  app.droppedFile = null;
}

function unusedName(app, wanted) {
  let name = wanted;
  for (let number = 2; app.find(name); number++) name = `${wanted}-${number}`;
  return name;
}

const formatOf = (file) => FORMATS[file.name.toLowerCase().replace(/\.gz$/, "").split(".").at(-1)] ?? "csv";

/** Whole lines from the start of a text file. Other files cannot be cut. */
async function headOf(file, encoding) {
  if (file.size <= HEAD_BYTES || /\.gz$/i.test(file.name) || !["csv", "jsonl"].includes(formatOf(file))) return file;
  const head = new Uint8Array(await file.slice(0, HEAD_BYTES).arrayBuffer());
  const end = head.lastIndexOf(10) + 1 || head.lastIndexOf(13) + 1;
  return end ? file.slice(0, end + (/16/.test(encoding) ? end % 2 : 0)) : file;
}

function offerColumns(select, columns, nothing, chosen) {
  const option = ({ name }) => html("option", { value: name, selected: name === chosen }, name);
  fill(select, html("option", { value: "" }, nothing), columns.map(option));
}

function showRows(host, { columns, rows }, excluded) {
  const focused = host.contains(document.activeElement) && document.activeElement.value;
  const heading = ({ name, role }) => {
    const toggle = ({ target }) => (target.checked ? excluded.delete(name) : excluded.add(name));
    const box = { type: "checkbox", value: name, checked: role === "feature", "aria-label": `Use ${name} as a feature` };
    const optional = role === "feature" || (role === "metadata" && excluded.has(name));
    const shown = role === "label" || role === "id" ? html("span", { class: "badge" }, role) : role;
    return html("th", {}, name, html("label", { class: "check" }, optional && html("input", { ...box, on: { change: toggle } }), shown));
  };
  const row = (cells, cell) => html("tr", {}, cells.slice(0, MOST_COLUMNS_SHOWN).map(cell));
  const body = rows.map((cells) => row(cells, (cell) => html("td", {}, format.text(cell))));
  const more = columns.length - MOST_COLUMNS_SHOWN;
  fill(
    host,
    html("table", { class: "columns" }, html("thead", {}, row(columns, heading)), html("tbody", {}, body)),
    more > 0 && html("p", { class: "muted" }, `${format.counted(more, "more column")} not shown`),
  );
  [...host.querySelectorAll("input")].find((box) => box.value === focused)?.focus();
}
