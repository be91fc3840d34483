// What the views share: the list of indexes, kept fresh.

import { call } from "./api.js";
import { report, retryAll } from "./status.js";

const POLL_MS = { building: 700, quiet: 4000 };
let [asked, answered] = [0, 0];

/** A "change" event follows each change of `indexes`, which is null while unknown, or of `failure`. */
export const app = Object.assign(new EventTarget(), {
  indexes: null,
  failure: null,
  notice: null,
  find: (name) => app.indexes?.find((index) => index.name === name),

  async refresh() {
    const turn = ++asked;
    const outcome = await call("GET", "indexes", null, { mayAskForKey: turn === 1 }).catch((failure) => ({ failure }));
    if (turn < answered) return;
    answered = turn;
    const { indexes = app.indexes, failure = null } = outcome;
    const isBack = app.failure && !failure;
    const isSame = JSON.stringify(indexes) === JSON.stringify(app.indexes) && failure?.message === app.failure?.message;
    Object.assign(app, { indexes, failure });
    if (isSame) return;
    report(app, failure?.status === 401 ? null : failure, app.refresh);
    app.dispatchEvent(new Event("change"));
    if (isBack) retryAll();
  },

  /** Go to an index's page, which shows `notice` once. */
  async open(name, notice) {
    await app.refresh();
    app.notice = notice;
    if (location.hash === `#/${name}`) dispatchEvent(new Event("hashchange"));
    else location.hash = `#/${name}`;
  },
});

export async function keepFresh() {
  for (let first = true; ; first = false) {
    if (first || (!document.hidden && app.failure?.status !== 401)) await app.refresh();
    await new Promise((wake) => {
      setTimeout(wake, app.indexes?.some((index) => index.building) ? POLL_MS.building : POLL_MS.quiet);
      app.addEventListener("change", wake, { once: true });
    });
  }
}

/** Call `update(index)` now, and whenever the index's points or settings change, but never twice at once. */
export function follow(name, update, lifetime) {
  let seen, isUpdating;
  async function check() {
    const index = app.find(name);
    // A restored index may have the old one's sequence.
    const state = index && JSON.stringify({ ...index, memory_bytes: null, building: null, plan: null });
    if (lifetime.aborted || isUpdating || !index || index.error || state === seen) return;
    [seen, isUpdating] = [state, true];
    await update(index);
    isUpdating = false;
    check();
  }
  app.addEventListener("change", check, { signal: lifetime });
  check();
}
