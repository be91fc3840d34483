// The evaluate view: score against k, the confusion matrix, and applying the best.

import { call, indexPath } from "./api.js";
import { css, nthColour } from "./colours.js";
import { fill, html, latestOnly, muted, report, show, svg } from "./dom.js";
import * as format from "./format.js";

const MARGIN = { left: 50, right: 14, top: 14, bottom: 38 };
const SCALES = ["none", "standard", "minmax"];
const MOST_CLASSES_SHOWN = 20;

export function showEvaluation(host, app, name, lifetime) {
  const parts = show(host, "evaluate-view");
  const evaluate = latestOnly(async (signal) => {
    const { target, task, largest } = Object.fromEntries(new FormData(parts.form));
    const k = Array.from({ length: largest }, (_, at) => at + 1);
    report(null);
    showResult(await call("POST", indexPath(name, "/evaluate"), { target, task: task || undefined, k }, { signal }));
  }, lifetime);

  function showResult(result) {
    const chart = svg("svg", { class: "chart", role: "img", "aria-label": "Score against k" });
    const lines = Map.groupBy(result.results, ({ scale, weights }) => `${weights}, scale ${scale}`);
    const key = ([title, [first]]) => {
      const style = { borderColor: colourOf(first), borderTopStyle: first.weights === "distance" ? "dashed" : "solid" };
      return html("li", {}, html("span", { class: "dash", style }), title);
    };
    const legend = html("ul", { class: "legend" }, [...lines].map(key));
    const scores = html("section", { class: "card stack" }, html("h2", {}, `${measureOf(result)} against k`), chart, legend);
    parts.run.classList.remove("primary");
    fill(parts.result, summary(result, apply), html("div", { class: "results" }, scores, result.confusion && confusion(result.confusion)));
    new ResizeObserver(() => drawChart(chart, result, [...lines.values()])).observe(scores);
  }

  async function apply({ k, weights, scale }) {
    const isScale = typeof scale === "string" && SCALES.includes(scale);
    await call("PATCH", indexPath(name), { k, weights, scale: isScale ? scale : undefined });
    await app.refresh();
  }

  parts.form.onsubmit = async (event) => {
    event.preventDefault();
    if (!parts.progress.hidden) return;
    parts.progress.hidden = false;
    await evaluate();
    parts.progress.hidden = true;
  };
}

const measureOf = ({ task }) => (task === "regress" ? "R²" : "Accuracy");
const scoreText = ({ task }, score) => (task === "regress" ? score.toFixed(3) : format.percent(score, 1));
const colourOf = ({ scale }) => css(nthColour(SCALES.includes(scale) ? SCALES.indexOf(scale) : SCALES.length));

function summary(result, apply) {
  const { best, evaluated, duplicates, method } = result;
  const click = ({ target }) => apply(best).then(() => fill(target, "Applied ✓").classList.remove("primary"), report);
  const twins = duplicates ? ` ${format.count(duplicates)} have an identical twin, which flatters the score.` : "";
  return html(
    "section",
    { class: "card actions best" },
    html(
      "div",
      {},
      html("p", { class: "verdict" }, `k = ${best.k}, ${best.weights} weights, scale ${best.scale}`),
      muted(`${measureOf(result)} ${scoreText(result, best.score)} on ${format.counted(evaluated, "point")}, ${method}.${twins}`),
    ),
    html("button", { class: "primary", on: { click } }, "Apply the best"),
  );
}

function drawChart(chart, result, lines) {
  const { width, height } = chart.getBoundingClientRect();
  const [right, bottom] = [width - MARGIN.right, height - MARGIN.bottom];
  const scores = result.results.map(({ score }) => score);
  const room = 0.06 * (Math.max(...scores) - Math.min(...scores)) || 0.005;
  const [low, high] = [Math.min(...scores) - room, Math.max(...scores) + room];
  const largest = Math.max(2, ...result.results.map(({ k }) => k));
  const x = (k) => MARGIN.left + ((k - 1) / (largest - 1)) * (right - MARGIN.left);
  const y = (score) => bottom - ((score - low) / (high - low)) * (bottom - MARGIN.top);
  const level = ({ value, text }) => [
    svg("line", { x1: MARGIN.left, x2: right, y1: y(value), y2: y(value) }),
    svg("text", { x: MARGIN.left - 10, y: y(value) + 4, "text-anchor": "end" }, result.task === "regress" ? text : `${format.number(100 * value, 5)}%`),
  ];
  const line = (entries) => {
    const points = entries.map(({ k, score }) => `${x(k)},${y(score)}`).join(" ");
    return svg("polyline", { points, stroke: colourOf(entries[0]), "stroke-dasharray": entries[0].weights === "distance" && "5 4" });
  };
  const spot = ({ k, weights, scale, score }) =>
    svg("circle", { cx: x(k), cy: y(score), r: 6, fill: "transparent" }, svg("title", {}, `k = ${k}, ${weights}, scale ${scale}: ${scoreText(result, score)}`));
  const below = (at, drop, text) => svg("text", { x: at, y: bottom + drop, "text-anchor": "middle" }, text);
  fill(
    chart,
    format.ticks(low, Math.min(1, high), 6).flatMap(level),
    [{ value: 1, text: "1" }, ...format.ticks(1.5, largest, width / 70, 1)].map(({ value, text }) => below(x(value), 18, text)),
    below((MARGIN.left + right) / 2, 34, "k"),
    lines.map(line),
    svg("circle", { class: "winner", cx: x(result.best.k), cy: y(result.best.score), r: 6 }),
    result.results.map(spot),
  );
}

function confusion({ labels, matrix }) {
  const totals = matrix.map((counts) => counts.reduce((sum, count) => sum + count));
  const largest = [...labels.keys()].sort((one, other) => totals[other] - totals[one]);
  const shown = largest.slice(0, MOST_CLASSES_SHOWN).sort((one, other) => one - other);
  const heading = (at, scope) => html("th", { scope, title: format.text(labels[at]) }, format.text(labels[at]));
  const cell = (row, column) => {
    const count = matrix[row][column];
    const background = count ? css(nthColour(row === column ? 0 : 3), 0.12 + 0.5 * Math.sqrt(count / totals[row])) : "";
    return html("td", { class: !count && "muted", style: { background } }, format.count(count));
  };
  const rows = shown.map((row) => html("tr", {}, heading(row, "row"), shown.map((column) => cell(row, column))));
  const table = html("table", { class: "confusion" }, html("tr", {}, html("th"), shown.map((at) => heading(at, "col"))), rows);
  const part = shown.length < labels.length ? ` These are the ${shown.length} largest of ${format.count(labels.length)} classes.` : "";
  return html(
    "section",
    { class: "card stack" },
    html("h2", {}, "Confusion matrix"),
    muted(`Rows are true labels, columns are predictions.${part}`),
    html("div", { class: "scroll", tabindex: 0 }, table),
  );
}
