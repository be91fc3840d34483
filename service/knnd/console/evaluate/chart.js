// The score against k, with a line for each combination of the other settings.

import { css, nthColour } from "../colours.js";
import { fill, html, muted, svg } from "../dom.js";
import * as format from "../format.js";
import { isError, isShare, scoreText, scoringTitle, settingsText } from "./scores.js";

const MARGIN = { left: 56, right: 14, top: 14, bottom: 38 };

/** The chart follows its width until `signal` aborts. */
export function scoreChart(result, signal) {
  const chart = svg("svg", { class: "chart", role: "img", "aria-label": "Score against k" });
  const shade = (entry) => settingsText({ ...entry, weights: "" });
  const shades = [...new Set(result.results.map(shade))];
  const lines = [...Map.groupBy(result.results, settingsText)].map(([title, entries]) => {
    const colour = css(nthColour(shades.indexOf(shade(entries[0]))));
    return { title, entries, colour, isDashed: entries[0].weights === "distance" };
  });
  const key = ({ title, colour, isDashed }) =>
    html("li", {}, html("span", { class: "dash", style: { borderColor: colour, borderTopStyle: isDashed ? "dashed" : "solid" } }), title);
  const heading = html("h2", {}, `${scoringTitle(result)} against k`, isError(result) && muted(" (lower is better)"));
  const card = html("section", { class: "card stack" }, heading, chart, html("ul", { class: "legend" }, lines.map(key)));
  const observer = new ResizeObserver(() => chart.clientWidth && draw(chart, result, lines));
  observer.observe(card);
  signal.addEventListener("abort", () => observer.disconnect());
  return card;
}

function draw(chart, result, lines) {
  const { width, height } = chart.getBoundingClientRect();
  const [right, bottom] = [width - MARGIN.right, height - MARGIN.bottom];
  const scores = result.results.map(({ score }) => score);
  const room = 0.06 * (Math.max(...scores) - Math.min(...scores)) || 0.005 * Math.max(1, Math.abs(scores[0]));
  const [low, high] = [Math.min(...scores) - room, Math.max(...scores) + room];
  const largest = Math.max(2, ...result.results.map(({ k }) => k));
  const x = (k) => MARGIN.left + ((k - 1) / (largest - 1)) * (right - MARGIN.left);
  const y = (score) => bottom - ((score - low) / (high - low)) * (bottom - MARGIN.top);
  const level = ({ value, text }) => [
    svg("line", { x1: MARGIN.left, x2: right, y1: y(value), y2: y(value) }),
    svg("text", { x: MARGIN.left - 8, y: y(value) + 4, "text-anchor": "end" }, isShare(result) ? `${format.number(100 * value, 5)}%` : text),
  ];
  const line = ({ entries, colour, isDashed }) => {
    const points = entries.map(({ k, score }) => `${x(k)},${y(score)}`).join(" ");
    return svg("polyline", { points, stroke: colour, "stroke-dasharray": isDashed && "5 4" });
  };
  const spot = (entry) => {
    const title = svg("title", {}, `k = ${entry.k}, ${settingsText(entry)}: ${scoreText(result, entry.score)}`);
    return svg("circle", { cx: x(entry.k), cy: y(entry.score), r: 6, fill: "transparent" }, title);
  };
  const below = (at, drop, text) => svg("text", { x: at, y: bottom + drop, "text-anchor": "middle" }, text);
  fill(
    chart,
    format.ticks(low, isError(result) ? high : Math.min(1, high), 6).flatMap(level),
    [{ value: 1, text: "1" }, ...format.ticks(1.5, largest, width / 70, 1)].map(({ value, text }) => below(x(value), 18, text)),
    below((MARGIN.left + right) / 2, 34, "k"),
    lines.map(line),
    svg("circle", { class: "winner", cx: x(result.best.k), cy: y(result.best.score), r: 6 }),
    result.results.map(spot),
  );
}
