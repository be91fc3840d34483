// The API key, and the dialog that asks for it. It is kept until the tab closes.

import { fill, partsOf } from "./dom.js";
import { sentence } from "./format.js";

const STORED_AS = "knnd-key";
const dialog = document.getElementById("key-dialog");
const parts = partsOf(dialog);
let asking = null;

export const storedKey = () => sessionStorage.getItem(STORED_AS);

/** Resolves to whether a key was given. It replaces the stored one only once `check(key)` has passed. */
export function askForKey(refusal, check) {
  return (asking ??= new Promise((resolve) => {
    const explain = (error) => fill(parts.problem, error && sentence(error.message));
    parts.form.onsubmit = async (event) => {
      event.preventDefault();
      const key = parts.key.value.trim();
      explain(null);
      parts.submit.disabled = true;
      try {
        await check(key);
        if (!dialog.open) return;
        sessionStorage.setItem(STORED_AS, key);
        dialog.close("given");
      } catch (error) {
        explain(error);
        parts.key.select();
      } finally {
        parts.submit.disabled = false;
      }
    };
    parts.cancel.onclick = () => dialog.close();
    dialog.onclose = () => {
      asking = null;
      parts.form.reset();
      resolve(dialog.returnValue === "given");
    };
    fill(parts.title, storedKey() ? "Enter another key" : "This server needs a key");
    explain(refusal);
    dialog.returnValue = "";
    dialog.showModal();
  }));
}
