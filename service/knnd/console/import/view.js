// The import view: choose a file, see how it will be read, send it.

import { call } from "../api.js";
import { app } from "../app.js";
import { fill, list, pause, show } from "../dom.js";
import * as format from "../format.js";
import { latestOnly, onPress, report } from "../status.js";
import { advisedOptions, wordedError, wordedNotes } from "../wording.js";
import { Columns } from "./columns.js";
import { createDemo } from "./demo.js";
import { ChangedFile, formatOf, stemOf, whileUnchanged } from "./file.js";
import { importPath, preview } from "./preview.js";
import { describeImport } from "./report.js";

const TYPING_MS = 400;
const MISFITS = ["unknown_column", "wrong_dimension"];

/** With a `name`, the file goes to that index. */
export function showImport(host, name, lifetime) {
  const parts = show(host, "import-view");
  const controls = parts.form.elements;
  const columns = new Columns(parts.columns, { label: controls.label, id: controls.id });
  let file, isFileAskedFor, destination;
  let previewed = null; // The options that the preview shows, while it is up to date.

  function choose(chosen) {
    if (!chosen || parts.controls.disabled) return;
    if (!isFileAskedFor && chosen.name !== file?.name) {
      parts.form.reset();
      columns.choices.clear();
      columns.show(null);
      controls.name.value = name ?? unusedName(stemOf(chosen));
      controls.mode.value = name ? "append" : "";
      destination = undefined;
    }
    if (chosen.name !== file?.name) controls.format.value = formatOf(chosen);
    [file, isFileAskedFor] = [chosen, false];
    fill(parts.fileName, `${file.name} (${format.bytes(file.size)})`);
    [parts.form.hidden, parts.offer.hidden] = [false, true];
    update(0);
  }

  /** Show the controls that suit the named index, and read them. */
  function readForm() {
    const index = app.find(controls.name.value);
    if (index?.name !== destination) controls.metric.value = index?.metric ?? "euclidean";
    destination = index?.name;
    [parts.mode.hidden, controls.mode.required] = [!index, Boolean(index)];
    parts.metric.hidden = Boolean(index) && controls.mode.value !== "recreate";
    fill(parts.usualMissing, index?.missing === "impute" ? "Is filled in, as before" : "Stops the import");
    const { label, id, metric, mode, ...others } = Object.fromEntries(new FormData(parts.form));
    return { ...others, ...(index && { mode }), ...(!parts.metric.hidden && { metric }) };
  }

  async function showPreview(signal, delay) {
    previewed = null;
    parts.submit.disabled = true;
    fill(parts.problem);
    fill(parts.status, "Reading the first rows…");
    await pause(delay, signal);
    const form = readForm();
    if (!controls.name.validity.valid) throw new Error(`${controls.name.title}.`);
    const { table, options, error } = await preview(file, form, columns.choices, signal);
    columns.show(table);
    fill(parts.notes, list(wordedNotes(table?.notes ?? [], parts.form)));
    if (!table) parts.reading.open = true;
    if (error) throw error;
    previewed = options;
    parts.submit.disabled = false;
    fill(parts.status, format.counted(table.dimension, "feature"));
  }
  const update = latestOnly(showPreview, lifetime, { busy: parts.columns, failed: showProblem });

  function showProblem(error) {
    isFileAskedFor = error instanceof ChangedFile;
    if (isFileAskedFor) fill(parts.fileName, `Choose ${file.name} again`);
    parts.reading.open ||= advisedOptions(error).some(({ name }) => parts.reading.contains(controls.namedItem(name)));
    parts.submit.disabled = false;
    fill(parts.status);
    const isMisfit = !parts.mode.hidden && controls.mode.value !== "recreate" && MISFITS.includes(error.code);
    fill(parts.problem, wordedError(error, parts.form).message, isMisfit && ". “Replace its points” takes other columns.").scrollIntoView({ block: "nearest" });
  }

  function showProgress(share) {
    if (share < 1) parts.progress.value = share;
    else parts.progress.removeAttribute("value");
    fill(parts.status, share < 1 ? `Uploading, ${format.percent(share)}` : "Reading and storing…");
  }

  async function send(options) {
    [parts.controls.disabled, parts.progress.hidden] = [true, false];
    fill(parts.problem);
    showProgress(0);
    try {
      const outcome = await whileUnchanged(file, () => call("POST", importPath(options), file, { onProgress: showProgress }));
      await (lifetime.aborted ? app.refresh() : app.open(options.name, describeImport(outcome, parts.form)));
    } catch (error) {
      if (lifetime.aborted) report("left", new Error(`${file.name} was not imported. ${wordedError(error, parts.form).message}`));
      else showProblem(error);
    }
    [parts.controls.disabled, parts.progress.hidden] = [false, true];
  }

  async function makeDemo() {
    const demo = unusedName("demo");
    await createDemo(demo);
    await (lifetime.aborted ? app.refresh() : app.open(demo, null));
  }

  parts.heading.hidden = parts.offer.hidden = parts.name.hidden = Boolean(name);
  parts.file.onchange = () => {
    choose(parts.file.files[0]);
    parts.file.value = "";
  };
  parts.form.oninput = ({ target }) => update(target.options ? 0 : TYPING_MS);
  parts.form.onkeydown = (event) => {
    if (event.key === "Enter" && event.target.matches("input")) event.preventDefault(); // It would press Import.
  };
  parts.form.onsubmit = (event) => {
    event.preventDefault();
    if (previewed && app.find(previewed.name)?.name === destination) send(previewed);
    else update(0);
  };
  onPress(parts.demo, "Creating the demo…", makeDemo, lifetime);
  const takeDropped = (event) => {
    event.preventDefault();
    choose(event.detail);
  };
  app.addEventListener("file", takeDropped, { signal: lifetime });
}

function unusedName(wanted) {
  let name = wanted;
  for (let number = 2; app.find(name); number++) name = `${wanted}-${number}`;
  return name;
}
