// The explore view: it ties the controls, the plot's layers and the answer together.

import { ask, revealAnswer, showAnswer } from "../answer.js";
import { call, indexPath } from "../api.js";
import { app, follow } from "../app.js";
import { colouring } from "../colours.js";
import { fill, html, muted, show } from "../dom.js";
import { taskOf } from "../fields.js";
import { latestOnly } from "../status.js";
import { wordedError } from "../wording.js";
import { chosenField, offerAxes, setUpControls, showValues, takeSettings } from "./controls.js";
import { listen, ZOOM_STEP } from "./gestures.js";
import { drawAnswer, drawOutliers, drawRing } from "./marks.js";
import { listOutliers, loadOutliers } from "./outliers.js";
import { cached, Plot } from "./plot.js";
import { projectionOf } from "./projection.js";
import { hasRegions, regionLayers } from "./regions.js";
import { describePoint, describeSample, drawPoints, loadSample, nearestPoint } from "./sample.js";
import { drawTree } from "./tree.js";

const SETTLE_MS = 120; // After a move, before the regions are asked for again.
const HOVER_PIXELS = 10;

export function showExplorer(host, name, lifetime) {
  const parts = show(host, "explore-view");
  const controls = parts.form.elements;
  const plot = new Plot(parts.canvas, lifetime);
  const drawn = parts.canvas.dataset; // Tells tests and benchmarks what the canvas shows.
  let index = app.find(name);
  const isPlane = index.dimension === 2;
  let sample, projection, scene, regions, tree, outliers, picked, answer, hovered, settling;

  const pointsLayer = cached((...canvas) => scene && drawPoints(...canvas, sample.points, scene));
  const treeLayer = cached((...canvas) => (drawn.outlines = tree ? drawTree(...canvas, index, tree, projection) : 0));
  plot.layers.push(
    (...canvas) => regions?.(...canvas),
    pointsLayer,
    treeLayer,
    (...canvas) => outliers && drawOutliers(...canvas, outliers, projection),
    (...canvas) => answer && drawAnswer(...canvas, answer, projection, scene.colours),
    (context, _, theme) => hovered && drawRing(context, hovered.pixel, 6, theme.ink),
  );
  const options = () => ({ k: controls.k.valueAsNumber, weights: controls.weights.value });

  /** Fetches one thing that is shown. What a failed fetch should have replaced is taken down. */
  function updater(fetch, display, busy) {
    const failed = (error) => {
      display(null);
      return wordedError(error, parts.form);
    };
    return latestOnly(async (signal) => display(await fetch(signal)), lifetime, { busy, failed });
  }

  async function loadPoints(signal) {
    const before = index;
    index = app.find(name);
    if (index.k !== before.k || index.weights !== before.weights) takeSettings(parts, index);
    offerAxes(controls, index);
    const loaded = await loadSample(index, signal);
    const refit = !sample?.total || String(index.divisors) !== String(before.divisors);
    sample = loaded;
    project(refit);
    plot.redraw().then(() => (drawn.points = loaded.points.length));
    updateTree();
    updateOutliers();
    await updateColours();
  }
  const load = latestOnly(loadPoints, lifetime, { busy: parts.plot });

  function project(refit) {
    parts.up.hidden = index.dimension <= 2 || controls.across.value === "pca";
    projection = projectionOf(index, sample.points.map(({ vector }) => vector), controls.across.value, controls.up.value);
    for (const point of sample.points) point.place = projection.place(point.vector);
    hover(null);
    plot.fitTo(sample.points.map(({ place }) => place), projection, refit);
  }

  /** The points are drawn at once; what predicts waits for the server to name the task. */
  const updateColours = latestOnly(async (signal) => {
    const field = chosenField(controls.colour, index, sample.points);
    const values = sample.points.map((point) => (point.value = field?.read(point) ?? null));
    const paint = (task) => {
      scene = { name, field, task, hasGaps: values.includes(null), colours: colouring(values, field?.isQuantity ? "regress" : task) };
      fill(parts.legend, scene.colours.legend());
      pointsLayer.forget();
      return redraw();
    };
    const chosen = field?.target && controls.task.value;
    parts.task.hidden = !field?.target;
    paint(chosen || (scene?.field?.target === field?.target ? scene?.task : undefined));
    await paint(chosen || (await taskOf(index, field, signal)));
    updateRegions();
    updateAnswer();
  }, lifetime);

  function redraw() {
    const notes = [sample && describeSample(sample)];
    if (scene?.task === null) notes.push("Say under “Values are” whether these are classes or quantities.");
    else if (isPlane && controls.regions.checked && sample?.total && scene?.task === "query") notes.push("With nothing to predict, only k = 1 has regions.");
    if (tree && !tree.root?.children.length) notes.push("No tree to draw: the points are scanned, or fit one leaf.");
    fill(parts.caption, notes.join(" "));
    return plot.redraw();
  }

  async function showRegions(layer) {
    const { k, weights } = options();
    regions = layer;
    await redraw();
    drawn.regions = layer ? `${k} ${weights}` : "";
  }
  const updateRegions = updater(async (signal) => {
    clearTimeout(settling);
    if (!isPlane || !controls.regions.checked || !sample?.total || !hasRegions(scene, options())) return null;
    for await (const layer of regionLayers({ ...scene, projection, options: options() }, plot.frame, signal)) await showRegions(layer);
    signal.throwIfAborted();
    return regions;
  }, showRegions);

  const updateTree = updater(
    (signal) => (controls.depth.valueAsNumber && sample?.total ? call("GET", indexPath(name, `/tree?depth=${controls.depth.value}`), null, { signal }) : null),
    async (loaded) => {
      tree = loaded;
      treeLayer.forget();
      await redraw();
      drawn.tree = tree ? `${tree.algorithm} ${controls.depth.value}` : "";
    },
  );

  const updateOutliers = updater(
    (signal) => (controls.outliers.checked && sample.total > 1 ? loadOutliers(index, signal) : null),
    (loaded) => {
      listOutliers(parts.outliers, (outliers = loaded), ({ id }) => pickSubject({ id }));
      redraw();
    },
    parts.outliers,
  );

  async function loadAnswer(signal) {
    if (!picked || !sample.total) return null;
    const origin = picked.vector ?? (await call("POST", indexPath(name, "/vectors/list"), { ids: [picked.id] }, { signal })).vectors[0];
    return origin && { ...(await ask(index, scene.field, scene.task, { ...picked, ...options() }, signal)), origin };
  }
  function displayAnswer(loaded) {
    const hint = isPlane ? "Click anywhere to see the neighbours there, and their vote." : "Click a point to see its true neighbours, which may look far away in two dimensions.";
    if ((answer = loaded)) showAnswer(parts.answer, answer, index, scene.colours, picked.vector ? `at ${picked.vector.join(", ")}` : `around point ${picked.id}`);
    else fill(parts.answer, html("h2", {}, "Neighbours"), muted(hint), muted("Drag to move, and scroll or pinch to zoom. By keyboard: arrows, Enter, + and −."));
    plot.redraw();
  }
  const updateAnswer = updater(loadAnswer, displayAnswer, parts.answer);

  async function pickSubject(subject) {
    picked = subject;
    await updateAnswer();
    revealAnswer(parts.answer);
  }

  function pick(pixel) {
    if (!sample?.total) return;
    const vector = isPlane && projection.vectorAt(...plot.frame.roundedData(...pixel));
    const point = !isPlane && nearestPoint(sample, pixel, Infinity);
    if (vector || point) pickSubject(vector ? { vector } : { id: point.id });
  }

  function hover(pixel) {
    const before = hovered;
    hovered = pixel && sample && nearestPoint(sample, pixel, HOVER_PIXELS);
    parts.tip.hidden = !hovered;
    if (hovered === before) return;
    if (hovered) plot.placeBeside(fill(parts.tip, describePoint(hovered)), hovered.pixel);
    plot.redraw();
  }

  setUpControls(host, parts, index);
  offerAxes(controls, index);
  takeSettings(parts, index);
  displayAnswer(null);
  parts.form.oninput = ({ target }) => {
    showValues(parts);
    if (target === controls.colour) [target.dataset.chosen, controls.task.value] = [target.value, ""];
    if (!sample) return;
    if (target === controls.across || target === controls.up) project(true);
    else if (target === controls.colour || target === controls.task) updateColours();
    else if (target === controls.depth) updateTree();
    else if (target === controls.outliers) updateOutliers();
    else [updateRegions, updateAnswer].forEach((update) => update());
  };
  plot.onMove = () => {
    clearTimeout(settling);
    settling = setTimeout(updateRegions, SETTLE_MS);
  };
  listen(plot, { onPoint: hover, onPick: pick });
  parts.zoomIn.onclick = () => plot.zoom(ZOOM_STEP);
  parts.zoomOut.onclick = () => plot.zoom(1 / ZOOM_STEP);
  parts.reset.onclick = () => plot.reset();
  app.addEventListener("change", () => updateTree(), { signal: lifetime }); // A build ends without a new sequence.
  follow(name, load, lifetime);
}
