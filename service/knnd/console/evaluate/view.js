// The evaluate view: running an evaluation, and applying its best settings.

import { call, indexPath } from "../api.js";
import { app, follow } from "../app.js";
import { fill, html, list, muted, offer, show } from "../dom.js";
import { loadFields, titleOf } from "../fields.js";
import * as format from "../format.js";
import { latestOnly, onPress } from "../status.js";
import { wordedError, wordedNotes } from "../wording.js";
import { scoreChart } from "./chart.js";
import { scoreText, scorings, scoringTitle, settingsText } from "./scores.js";
import { confusion, perClass, perTarget } from "./tables.js";

export function showEvaluation(host, name, lifetime) {
  const parts = show(host, "evaluate-view");
  const controls = parts.form.elements;
  const [introduction] = parts.result.children;
  const named = (target) => titleOf(app.find(name), target);
  let markIfStale = () => {};

  const load = latestOnly(async (signal, index) => {
    markIfStale();
    const choices = (await loadFields(index, signal)).map(({ target, title }) => [target, title]);
    offer(controls.target, choices.length ? choices : [["label", "label"]]);
    offer(controls.second, [["", "nothing else"], ...choices]);
    parts.second.hidden = choices.length < 2;
  }, lifetime);

  async function run(signal) {
    const { target, second, task, scoring, class_weight: classWeights, largest } = Object.fromEntries(new FormData(parts.form));
    const body = {
      target: second && second !== target ? [target, second] : target,
      task: task || null,
      scoring: scoring || null,
      class_weight: classWeights ? classWeights.split(",") : null,
      k: Array.from({ length: largest }, (_, at) => at + 1),
    };
    fill(parts.result, html("p", { class: "card actions" }, html("progress", { "aria-label": "Evaluation" }), muted("Evaluating…")));
    await app.refresh();
    const { sequence } = app.find(name);
    const result = await call("POST", indexPath(name, "/evaluate"), body, { signal });
    const details = [result.confusion && confusion(result.confusion), result.per_class && perClass(result), result.per_target && perTarget(result, named)];
    const best = html("section", { class: "card actions best" }, summary(result, named, parts.form), applier(result.best, sequence, signal));
    fill(parts.result, best, html("div", { class: "results" }, scoreChart(result, signal), details));
    markIfStale();
    best.scrollIntoView({ block: "nearest" });
  }

  function failed(error) {
    fill(parts.result, introduction);
    return wordedError(error, parts.form);
  }
  const evaluate = latestOnly(run, lifetime, { failed });

  /** The button, and a warning once the index is no longer at the `sequence` that was scored. */
  function applier({ score, ...settings }, sequence, signal) {
    const [warning, button] = [html("span", { class: "muted" }), html("button", { class: "primary" }, "Apply the best")];
    const place = html("div", { class: "actions" }, warning, button);
    async function apply() {
      const isCurrent = app.find(name).sequence === sequence;
      const changed = await call("PATCH", indexPath(name), settings);
      if (isCurrent) sequence = changed.sequence;
      button.replaceWith(html("b", { role: "status" }, "Applied ✓"));
      await app.refresh();
    }
    markIfStale = () => fill(warning, app.find(name).sequence > sequence && "The index has changed since this evaluation.");
    onPress(button, "Applying…", apply, signal);
    return place;
  }

  offer(controls.scoring, [["", "automatic"], ...scorings]);
  parts.form.onsubmit = (event) => {
    event.preventDefault();
    evaluate();
  };
  follow(name, load, lifetime);
}

function summary(result, named, form) {
  const { best, baseline, evaluated, duplicates, method, task, target, notes } = result;
  const guess = task === "regress" ? "the mean" : "the commonest class";
  const twins = duplicates ? [`${format.count(duplicates)} of the points have an identical twin, which flatters the score.`] : [];
  return html(
    "div",
    {},
    muted(`Best for predicting ${[target].flat().map(named).join(" and ")}, as ${task === "regress" ? "quantities" : "classes"}`),
    html("p", { class: "verdict" }, `k = ${best.k}, ${settingsText(best)}`),
    html("p", {}, `${scoringTitle(result)} `, html("b", {}, scoreText(result, best.score)), ` on ${format.counted(evaluated, "point")}, ${method}.`),
    html("p", {}, `Baseline ${scoreText(result, baseline)}, from always predicting ${guess}.`),
    list([...twins, ...wordedNotes(notes, form)]),
  );
}
