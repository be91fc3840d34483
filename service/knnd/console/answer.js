// One query: asking it, and showing its neighbours and their vote.

import { call, curl, indexPath } from "./api.js";
import { css } from "./colours.js";
import { fill, html, muted, swatch } from "./dom.js";
import * as format from "./format.js";
import { dot } from "./plot.js";

const MOST_VOTES_SHOWN = 6;

/** `subject` is `{vector}` or `{id}`. The neighbours come with their vectors, as they need not be in the sample. */
export async function ask(index, task, subject, { k, weights }, signal) {
  const path = indexPath(index.name, `/${task}`);
  const body = { ...subject, k, ...(task !== "query" && { weights }), ...(index.recall < 1 && { exact: true }) };
  const result = await call("POST", path, body, { signal });
  const ids = result.neighbors.map(({ id }) => id);
  const page = await call("POST", indexPath(index.name, "/vectors/list"), { ids, limit: k }, { signal });
  const vectors = new Map(page.ids.map((id, at) => [id, page.vectors[at]]));
  const neighbors = result.neighbors.map((neighbor) => ({ ...neighbor, vector: vectors.get(neighbor.id) }));
  return { ...result, neighbors, subject, command: curl(path, body) };
}

export function showAnswer(host, answer, index, colours) {
  const { id, vector } = answer.subject;
  const copy = ({ target }) => navigator.clipboard.writeText(answer.command).then(() => fill(target, "Copied"));
  const labelled = (label) => [swatch(css(colours.of(label))), format.text(label)];
  const row = (tag, ...cells) => html("tr", {}, cells.map((cell) => html(tag, {}, cell)));
  const vote = ({ label, probability }) => {
    const bar = html("div", { class: "bar", style: { width: format.percent(probability), background: css(colours.of(label)) } });
    return row("td", format.text(label), bar, format.percent(probability));
  };
  const neighbor = (each) => row("td", format.text(each.id), labelled(each.label), format.distance(each.distance, index.metric));
  const verdict = answer.label != null ? format.text(answer.label) : answer.value != null && format.number(answer.value, 6);
  fill(
    host,
    html("div", {}, muted(verdict ? "Predicted " : "Searched ", vector ? `at ${vector.join(", ")}` : `around point ${id}`), verdict && html("p", { class: "verdict" }, verdict)),
    answer.probabilities && html("table", { class: "votes", "aria-label": "Vote" }, answer.probabilities.slice(0, MOST_VOTES_SHOWN).map(vote)),
    html("h2", {}, format.counted(answer.neighbors.length, "neighbour")),
    html("div", { class: "scroll" }, html("table", { class: "neighbors" }, row("th", "id", "label", "distance"), answer.neighbors.map(neighbor))),
    html("div", { class: "actions" }, html("h2", {}, "With curl"), navigator.clipboard && html("button", { on: { click: copy } }, "Copy")),
    html("pre", {}, answer.command),
  );
}

export function drawAnswer(context, frame, theme, answer, projection, colours) {
  const pixelOf = (vector) => frame.toPixel(...projection.place(vector));
  const neighbors = answer.neighbors.filter(({ vector }) => vector);
  Object.assign(context, { strokeStyle: theme.ink, lineWidth: 1.2 });
  context.beginPath();
  for (const { vector } of neighbors) {
    context.moveTo(...pixelOf(answer.origin));
    context.lineTo(...pixelOf(vector));
  }
  context.stroke();
  for (const { vector, label } of neighbors) {
    context.fillStyle = css(colours.of(label));
    dot(context, pixelOf(vector), 4.5);
    context.fill();
    context.stroke();
  }
  Object.assign(context, { fillStyle: theme.card, lineWidth: 2.5 });
  dot(context, pixelOf(answer.origin), 4.5);
  context.fill();
  context.stroke();
}
