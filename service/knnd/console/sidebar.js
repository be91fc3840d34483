// The list of indexes, and the button for the key.

import { enterKey } from "./api.js";
import { app } from "./app.js";
import { fill, html, muted } from "./dom.js";
import * as format from "./format.js";
import { storedKey } from "./key.js";

const list = document.getElementById("indexes");
const keyButton = document.getElementById("key");
keyButton.onclick = async () => (await enterKey(null)) && app.refresh();

export const buildingBadge = (index) => index.building && html("span", { class: "badge" }, "building");

export function listIndexes() {
  const isLocked = app.failure?.status === 401;
  const focused = list.contains(document.activeElement) && document.activeElement.hash;
  const entries = (app.indexes ?? []).map((index) =>
    html(
      "a",
      { href: `#/${index.name}`, "aria-current": index.name === location.hash.split("/")[1] && "page" },
      html("b", {}, index.name, " ", buildingBadge(index)),
      muted(index.error ? "unavailable" : `${format.counted(index.count, "point")} · ${format.bytes(index.memory_bytes)}`),
    ),
  );
  const isEmpty = app.indexes?.length === 0;
  fill(list, isLocked ? html("span", {}, "This server needs a key.") : isEmpty ? muted("No indexes yet") : entries);
  entries.find((entry) => entry.hash === focused)?.focus({ preventScroll: true });
  fill(keyButton, isLocked ? "Enter the key" : "Change the key").hidden = !isLocked && !storedKey();
}

export const revealCurrent = () => list.querySelector("[aria-current]")?.scrollIntoView({ block: "nearest", inline: "nearest" });
