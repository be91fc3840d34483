// What an import did.

import { html, list, muted } from "../dom.js";
import * as format from "../format.js";
import { wordedNotes } from "../wording.js";

const MOST_CLASSES_OPEN = 12;

export function describeImport({ imported, added, replaced, skipped, classes, notes }, form) {
  const counts = [`${format.count(added)} added`, `${format.count(replaced)} replaced`, skipped && `${format.count(skipped)} skipped`];
  const entry = ({ label, count }) => html("li", {}, `${format.text(label)} `, muted(format.count(count)));
  const title = classes?.length === 1 ? "1 class" : `${format.count(classes?.length ?? 0)} classes`;
  return html(
    "div",
    { class: "report" },
    html("p", {}, html("b", {}, `Imported ${format.counted(imported, "row")}`), `: ${counts.filter(Boolean).join(", ")}.`),
    classes?.length > 0 &&
      html("details", { open: classes.length <= MOST_CLASSES_OPEN }, html("summary", {}, title), html("ul", { class: "legend" }, classes.map(entry))),
    list(wordedNotes(notes, form)),
  );
}
