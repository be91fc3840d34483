// The best settings in detail: the confusion matrix, and the results for each class or target.

import { css, nthColour } from "../colours.js";
import { html, row } from "../dom.js";
import * as format from "../format.js";
import { scoreText, scoringTitle } from "./scores.js";

const MOST_CLASSES_SHOWN = 20;

const card = (title, explanation, table) =>
  html("section", { class: "card stack" }, html("h2", {}, title), html("p", { class: "muted lead" }, explanation), html("div", { class: "scroll", tabindex: 0 }, table));

export function perClass({ per_class: classes }) {
  const line = ({ label, count, precision, recall }) =>
    row("td", format.text(label), format.count(count), format.percent(precision, 1), format.percent(recall, 1));
  const table = html("table", { class: "scores" }, row("th", "class", "points", "precision", "recall"), classes.map(line));
  return card("Each class", "Precision: its predictions that are right. Recall: its points that are found.", table);
}

export function perTarget(result, titleOf) {
  const line = ({ target, score, baseline }) => row("td", titleOf(target), scoreText(result, score), scoreText(result, baseline));
  const table = html("table", { class: "scores" }, row("th", "target", scoringTitle(result), "baseline"), result.per_target.map(line));
  return card("Each target", "The overall score is the mean of these.", table);
}

export function confusion({ labels, matrix }) {
  const totals = matrix.map((counts) => counts.reduce((sum, count) => sum + count));
  const largest = [...labels.keys()].sort((one, other) => totals[other] - totals[one]);
  const shown = largest.slice(0, MOST_CLASSES_SHOWN).sort((one, other) => one - other);
  const heading = (at, scope) => html("th", { scope }, format.text(labels[at]));
  const cell = (truth, guess) => {
    const count = matrix[truth][guess];
    const background = count ? css(nthColour(truth === guess ? 0 : 3), 0.12 + 0.5 * Math.sqrt(count / totals[truth])) : "";
    return html("td", { class: !count && "muted", style: { background } }, format.count(count));
  };
  const rows = shown.map((truth) => html("tr", {}, heading(truth, "row"), shown.map((guess) => cell(truth, guess))));
  const table = html("table", { class: "confusion" }, html("tr", {}, html("th"), shown.map((at) => heading(at, "col"))), rows);
  const part = shown.length < labels.length ? ` These are the ${shown.length} largest of ${format.count(labels.length)} classes.` : "";
  return card("Confusion matrix", `Rows are true labels, columns are predictions.${part}`, table);
}
