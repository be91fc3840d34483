// What is under way and what has failed. A failure shows until the same work is done again, or its view is left.

import { fill, html } from "./dom.js";
import { sentence } from "./format.js";

const problems = new Map();
let pending = 0;

export async function whileWorking(promise) {
  const count = (step) => (document.getElementById("working").hidden = !(pending += step));
  count(1);
  try {
    return await promise;
  } finally {
    count(-1);
  }
}

/** Show the `error` of `source`, or with null take it back. `retry` does the work again. */
export function report(source, error, retry) {
  if (error) problems.set(source, { message: sentence(error.message), retry });
  else if (!problems.delete(source)) return;
  const all = [...problems.values()];
  const messages = [...new Set(all.map(({ message }) => message))].join(" ");
  const button = all.some((each) => each.retry) && html("button", { on: { click: retryAll } }, "Try again");
  fill(document.getElementById("problem"), all.length > 0 && [html("span", {}, messages), button]);
}

export function retryAll() {
  for (const { retry } of [...problems.values()]) retry?.();
}

/**
 * Wrap the read `work(signal, ...)` so that each run cancels the one before, and its failure is shown.
 * `busy` is the element that it will refill. `failed` takes down what is now stale, and may return the error to show.
 */
export function latestOnly(work, lifetime, { busy, failed = (error) => error } = {}) {
  let running;
  async function run(...values) {
    running?.abort();
    report(run, null);
    if (lifetime.aborted) return;
    const { signal } = (running = new AbortController());
    busy?.setAttribute("aria-busy", true);
    try {
      await work(signal, ...values);
    } catch (error) {
      if (!signal.aborted) report(run, failed(error), () => run(...values));
    }
    if (!signal.aborted) busy?.removeAttribute("aria-busy");
  }
  lifetime.addEventListener("abort", run);
  return run;
}

/** Make `button` do `work`, once at a time, and say `doing` meanwhile. It goes on if the view is left. */
export function onPress(button, doing, work, lifetime) {
  const label = button.textContent;
  lifetime.addEventListener("abort", () => report(work, null));
  button.onclick = async () => {
    report(work, null);
    fill(button, doing).disabled = true;
    try {
      await work();
    } catch (error) {
      report(lifetime.aborted ? "left" : work, error);
    }
    fill(button, label).disabled = false;
  };
  return button;
}
