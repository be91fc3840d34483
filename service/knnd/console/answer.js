// One query: asking it, and showing its neighbours, their vote and the command that asks the same.

import { call, curl, indexPath } from "./api.js";
import { css } from "./colours.js";
import { fill, html, muted, row, swatch } from "./dom.js";
import * as format from "./format.js";

/** `query` is the request's body. Each neighbour comes with its vector, and its `value` of `field`. */
export async function ask(index, field, task, { weights, ...query }, signal) {
  const predicts = task === "classify" || task === "regress";
  const path = indexPath(index.name, `/${predicts ? task : "query"}`);
  const body = { ...query, ...(predicts && { weights }), ...(index.recall < 1 && { exact: true }) };
  if (predicts && field.target !== "label") body.target = field.target;
  const result = await call("POST", path, { ...body, include: ["vector", "metadata"] }, { signal });
  const neighbors = result.neighbors.map((neighbor) => ({ ...neighbor, value: field?.read(neighbor) }));
  return { ...result, neighbors, field, isUndecided: task === null, command: curl(path, body) };
}

/** `where` tells what was asked about. */
export function showAnswer(host, answer, index, colours, where = "") {
  const { field, neighbors, command } = answer;
  const copy = ({ target }) => navigator.clipboard.writeText(command).then(() => "Copied", () => "Not allowed").then((said) => fill(target, said));
  const vote = ({ label, probability }) => {
    const bar = html("div", { class: "bar", style: { width: format.percent(probability), background: css(colours.of(label)) } });
    return row("td", format.text(label), bar, format.percent(probability));
  };
  const neighbor = ({ id, value, distance }) =>
    row("td", format.text(id), field && [swatch(css(colours.of(value))), format.text(value)], format.distance(distance, index.metric));
  const verdict = answer.label != null ? format.text(answer.label) : answer.value != null && format.number(answer.value, 6);
  fill(
    host,
    html(
      "div",
      { class: "outcome" },
      muted(verdict ? `Predicted ${field.title} ` : "Searched ", where),
      verdict && html("p", { class: "verdict" }, verdict),
      answer.isUndecided && html("p", {}, `For a prediction, say under “Values are” whether ${field.title} holds classes or quantities.`),
    ),
    answer.probabilities && html("table", { class: "votes", "aria-label": "Vote" }, answer.probabilities.map(vote)),
    html("h2", {}, format.counted(neighbors.length, "neighbour")),
    html("div", { class: "scroll", tabindex: 0 }, html("table", { class: "neighbors" }, row("th", "id", field?.title, "distance"), neighbors.map(neighbor))),
    html("div", { class: "actions" }, html("h2", {}, "With curl"), navigator.clipboard && html("button", { on: { click: copy } }, "Copy")),
    html("pre", {}, command),
  );
}

/** On a narrow screen the answer lies below what asked for it. */
export const revealAnswer = (host) => host.querySelector(".outcome")?.scrollIntoView({ block: "nearest" });
