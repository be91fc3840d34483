// The predict view: a form made from the features, and the answer to it.

import { ask, revealAnswer, showAnswer } from "../answer.js";
import { app, follow } from "../app.js";
import { colouring } from "../colours.js";
import { fill, muted, offer, show } from "../dom.js";
import { loadFields, taskOf } from "../fields.js";
import { latestOnly } from "../status.js";
import { wordedError } from "../wording.js";
import { featureInputs } from "./inputs.js";

export function showPrediction(host, name, lifetime) {
  const parts = show(host, "predict-view");
  const controls = parts.form.elements;
  const inputs = featureInputs(parts.features, app.find(name));
  const showHint = () => fill(parts.answer, muted("Fill in the features to see the prediction, and the neighbours that it comes from."));
  let fields, isAsked;

  const load = latestOnly(async (signal, index) => {
    inputs.update(index);
    controls.k.placeholder = index.k;
    fields = await loadFields(index, signal);
    offer(controls.target, fields.map(({ target, title }) => [target, title]));
    parts.target.hidden = parts.task.hidden = !fields.length;
    if (isAsked) await predict();
  }, lifetime);

  async function answer(signal, isPressed) {
    if (!isAsked) return showHint();
    if (!fields) return;
    const index = app.find(name);
    const field = fields.find(({ target }) => target === controls.target.value);
    const task = (field && controls.task.value) || (await taskOf(index, field, signal));
    const found = await ask(index, field, task, { ...inputs.query(), k: controls.k.valueAsNumber || index.k }, signal);
    showAnswer(parts.answer, found, index, colouring(field?.values ?? [], task));
    if (isPressed) revealAnswer(parts.answer);
  }

  function failed(error) {
    showHint();
    return wordedError(error, parts.form);
  }
  const predict = latestOnly(answer, lifetime, { busy: parts.answer, failed });

  parts.form.oninput = () => {
    isAsked = false;
    predict();
  };
  parts.form.onsubmit = (event) => {
    event.preventDefault();
    isAsked = true;
    predict(true);
  };
  showHint();
  follow(name, load, lifetime);
}
