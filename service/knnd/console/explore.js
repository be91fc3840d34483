// The explore view: it ties the controls, the plot's layers and the answer together.

import { ask, drawAnswer, showAnswer } from "./answer.js";
import { call, indexPath } from "./api.js";
import { fill, html, latestOnly, muted, show } from "./dom.js";
import { listen, ZOOM_STEP } from "./gestures.js";
import { cached, dot, Plot } from "./plot.js";
import { featureName, principalComponents, twoDimensions } from "./projection.js";
import { regionLayers } from "./regions.js";
import { describePoint, describeSample, drawPoints, loadSample, nearestPoint } from "./sample.js";
import { drawTree } from "./tree.js";

const SETTLE_MS = 120; // After a move, before the regions are asked for again.
const HOVER_PIXELS = 10;
const HAS_LABEL = { label: { $exists: true, $ne: null } };

export function showExplorer(host, app, name, lifetime) {
  const parts = show(host, "explore-view");
  const fields = parts.form.elements;
  const plot = new Plot(parts.canvas, lifetime);
  let index = app.find(name);
  const isPlane = index.dimension === 2;
  let sample, projection, regions, tree, picked, answer, hovered, settling;

  const pointsLayer = cached((...canvas) => sample && drawPoints(...canvas, sample));
  const treeLayer = cached((...canvas) => tree && drawTree(...canvas, index, tree));
  plot.layers.push(
    (...canvas) => regions?.(...canvas),
    pointsLayer,
    treeLayer,
    (...canvas) => answer && drawAnswer(...canvas, answer, projection, sample.colours),
    (context, _, theme) => {
      if (!hovered) return;
      Object.assign(context, { strokeStyle: theme.ink, lineWidth: 1.5 });
      dot(context, hovered.pixel, 6);
      context.stroke();
    },
  );
  const options = () => ({ k: fields.k.valueAsNumber, weights: fields.weights.value });

  const load = latestOnly(async (signal) => {
    const loaded = await loadSample(index, signal);
    const refit = !sample?.total;
    sample = loaded;
    fill(parts.legend, sample.colours.legend());
    project(refit);
    await plot.redraw();
    parts.canvas.dataset.points = sample.points.length;
    updateRegions();
    updateAnswer();
    updateTree();
  }, lifetime);

  function project(refit) {
    const vectors = sample.points.map(({ vector }) => vector);
    const axes = index.metric === "haversine" ? [1, 0] : [fields.across, fields.up].map(({ value }) => Number(value));
    parts.up.hidden = index.dimension <= 2 || fields.across.value === "pca";
    projection = fields.across.value === "pca" ? principalComponents(index, vectors) : twoDimensions(index, ...axes);
    for (const point of sample.points) point.place = projection.place(point.vector);
    pointsLayer.forget();
    hover(null);
    if (refit) plot.fitTo(sample.points.map(({ place }) => place), projection);
    caption();
  }

  function caption() {
    const notes = [describeSample(sample)];
    if (isPlane && fields.regions.checked && sample.total && sample.colours.task === "query") {
      notes.push("Without labels, only k = 1 has regions.");
    }
    if (tree && !tree.root.children.length) notes.push("No tree to draw: the points are scanned, or fit one leaf.");
    fill(parts.caption, notes.join(" "));
  }

  const updateRegions = latestOnly(async (signal) => {
    clearTimeout(settling);
    if (!sample?.total || !isPlane) return;
    const { colours, points } = sample;
    const filter = colours.task !== "query" && points.some(({ label }) => label === null) ? HAS_LABEL : undefined;
    const scene = { name, projection, colours, options: { ...options(), filter } };
    const wanted = fields.regions.checked && (colours.task !== "query" || scene.options.k === 1);
    for await (regions of wanted ? regionLayers(scene, plot.frame, signal) : [null]) {
      await plot.redraw();
      parts.canvas.dataset.regions = regions ? `${scene.options.k} ${scene.options.weights}` : "";
    }
  }, lifetime);

  const updateTree = latestOnly(async (signal) => {
    const depth = fields.depth.valueAsNumber;
    tree = depth ? await call("GET", indexPath(name, `/tree?depth=${depth}`), null, { signal }) : null;
    treeLayer.forget();
    caption();
    await plot.redraw();
    parts.canvas.dataset.tree = tree ? `${tree.algorithm} ${depth}` : "";
  }, lifetime);

  const updateAnswer = latestOnly(async (signal) => {
    if (!picked) return;
    answer = { ...(await ask(index, sample.colours.task, picked.subject, options(), signal)), origin: picked.origin };
    showAnswer(parts.answer, answer, index, sample.colours);
    plot.redraw();
  }, lifetime);

  function hover(pixel) {
    const before = hovered;
    hovered = pixel && sample && nearestPoint(sample, pixel, HOVER_PIXELS);
    parts.tip.hidden = !hovered;
    if (hovered === before) return;
    if (hovered) plot.placeBeside(fill(parts.tip, describePoint(hovered)), hovered.pixel);
    plot.redraw();
  }

  function pick(pixel) {
    if (!sample?.total) return;
    if (isPlane) {
      const vector = projection.vectorAt(...roundedToPixels(plot.frame, pixel));
      if (vector) picked = { subject: { vector }, origin: vector };
    } else {
      const point = nearestPoint(sample, pixel, Infinity);
      if (point) picked = { subject: { id: point.id }, origin: point.vector };
    }
    updateAnswer();
  }

  function follow() {
    const before = index;
    index = app.find(name);
    if (String(index.divisors) !== String(before.divisors) && sample) project(true);
    // A sample that changed with every write would flicker.
    const grown = index.count !== sample?.total && (!index.building || Math.abs(index.count / sample?.total - 1) > 0.1);
    if (grown) load();
    else if (sample && index.building !== before.building) updateTree();
  }

  setUpControls(host, parts, index);
  parts.form.oninput = ({ target }) => {
    showValues(parts);
    if (!sample) return;
    if (target === fields.across || target === fields.up) return project(true);
    if (target === fields.depth) return updateTree();
    caption();
    updateRegions();
    updateAnswer();
  };
  plot.onMove = () => {
    clearTimeout(settling);
    settling = setTimeout(updateRegions, SETTLE_MS);
  };
  listen(plot, { onPoint: hover, onPick: pick });
  parts.zoomIn.onclick = () => plot.zoom(ZOOM_STEP);
  parts.zoomOut.onclick = () => plot.zoom(1 / ZOOM_STEP);
  parts.reset.onclick = () => plot.reset();
  app.addEventListener("change", follow, { signal: lifetime });
  load();
}

function setUpControls(host, parts, index) {
  const { k, weights, across, up } = parts.form.elements;
  const isPlane = index.dimension === 2;
  const axes = () => Array.from({ length: Math.max(2, index.dimension) }, (_, axis) => html("option", { value: axis }, featureName(index, axis)));
  for (const node of host.querySelectorAll("[data-only]")) node.hidden = node.dataset.only === "plane" ? !isPlane : index.dimension <= 2;
  fill(across, index.dimension > 2 && html("option", { value: "pca" }, "PCA projection"), axes());
  fill(up, axes()).value = 1;
  k.max = Math.max(k.max, index.k);
  k.value = index.k;
  weights.value = index.weights;
  weights.disabled = index.metric === "dot";
  showValues(parts);
  const hint = isPlane ? "Click anywhere to see the neighbours there, and their vote." : "Click a point to see its true neighbours, which may look far away in two dimensions.";
  const keys = "Drag to move, and scroll to zoom. By keyboard: arrows, Enter, + and −.";
  fill(parts.answer, html("h2", {}, "Neighbours"), muted(hint), muted(keys));
}

function showValues({ form, k, depth }) {
  fill(k, form.elements.k.value);
  fill(depth, form.elements.depth.valueAsNumber || "off");
}

/** The place at a pixel, with no more digits than a pixel resolves. */
function roundedToPixels(frame, pixel) {
  const decimals = (step) => Math.min(100, Math.max(0, Math.ceil(-Math.log10(step))));
  return frame.toData(...pixel).map((value, axis) => Number(value.toFixed(decimals(axis ? frame.stepY : frame.stepX))));
}
