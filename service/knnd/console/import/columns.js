// The file's first rows, with a choice of role above each column.

import { fill, html, muted, offer, row } from "../dom.js";
import * as format from "../format.js";

const ROLES = ["feature", "category", "label", "id", "metadata", "ignored"];
const PAGE = 60;

export class Columns {
  /** The roles that the user chose, by column. The server gives the others theirs. */
  choices = new Map();
  #table = null;
  #first = 0;

  /** `lists` has the selects `label` and `id`, which are another way to give those roles. */
  constructor(host, lists) {
    Object.assign(this, { host, lists });
    for (const role in lists) lists[role].oninput = ({ target }) => this.#chooseOnly(role, target.value);
  }

  show(table) {
    this.#table = table;
    if (!(this.#first < table?.columns.length)) this.#first = 0;
    const names = table?.columns.map(({ name }) => [name, name]) ?? [];
    for (const [role, nothing] of [["label", "None"], ["id", "Number the rows"]]) {
      if (table) offer(this.lists[role], [["", nothing], ...names], this.#holder(role) ?? "");
      this.lists[role].disabled = !table;
    }
    const focused = this.host.contains(document.activeElement) && document.activeElement.ariaLabel;
    const scrolled = this.host.querySelector(".scroll")?.scrollLeft ?? 0;
    fill(this.host, table && [this.#pager(), this.#rows()]);
    this.host.querySelector(".scroll")?.scrollTo(scrolled, 0);
    [...this.host.querySelectorAll("select")].find((select) => select.ariaLabel === focused)?.focus({ preventScroll: true });
  }

  #holder = (role) => this.#table.columns.find((column) => column.role === role)?.name;

  /** The column that had the role goes back to the server's choice, unless that would be the same role again. */
  #chooseOnly(role, name) {
    for (const [other, chosen] of this.choices) if (chosen === role) this.choices.delete(other);
    if (name) this.choices.set(name, role);
    else if (this.#holder(role)) this.choices.set(this.#holder(role), "metadata");
  }

  #pager() {
    const { columns } = this.#table;
    if (columns.length <= PAGE) return null;
    const select = html("select", { "aria-label": "Columns shown" });
    const starts = columns.map((_, at) => at).filter((at) => at % PAGE === 0);
    offer(select, starts.map((at) => [at, `${at + 1} to ${Math.min(at + PAGE, columns.length)}`]), this.#first);
    select.oninput = (event) => {
      event.stopPropagation();
      this.#first = Number(select.value);
      this.host.querySelector(".scroll").scrollTo(0, 0);
      this.show(this.#table);
    };
    return html("p", { class: "actions" }, muted("Columns"), select, muted(`of ${format.count(columns.length)}`));
  }

  #rows() {
    const page = (cells) => cells.slice(this.#first, this.#first + PAGE);
    const headings = row("th", ...page(this.#table.columns).map((column) => this.#heading(column)));
    const rows = this.#table.rows.map((cells) => row("td", ...page(cells).map(format.text)));
    const table = html("table", { class: "columns" }, html("thead", {}, headings), html("tbody", {}, rows));
    return html("div", { class: "scroll", tabindex: 0, role: "region", "aria-label": "First rows" }, table);
  }

  #heading({ name, role }) {
    const found = this.#table.categorical.includes(name) ? "category" : role === "vector" ? "feature" : role;
    const select = html("select", { "aria-label": `Role of ${name}`, "data-role": found });
    offer(select, [...(found ? [] : [["", "automatic"]]), ...ROLES.map((each) => [each, each])], found ?? "");
    select.oninput = () => {
      if (Object.hasOwn(this.lists, select.value)) this.#chooseOnly(select.value, name);
      else if (select.value) this.choices.set(name, select.value);
      else this.choices.delete(name);
    };
    return [html("div", {}, name), select];
  }
}
