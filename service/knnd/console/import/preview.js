// From the form and the roles that the user chose to an import's options, by way of the server's preview.

import { call, indexPath } from "../api.js";
import { headOf, whileUnchanged } from "./file.js";

const OPTION_OF_ROLE = { label: "label", id: "id", category: "categorical", metadata: "exclude", ignored: "drop" };

export function importPath({ name, ...options }) {
  const pairs = Object.entries(options).flatMap(([option, values]) => [values].flat().map((value) => [option, value]));
  return indexPath(name, `/import?${new URLSearchParams(pairs.filter(([, value]) => value))}`);
}

/**
 * Resolves to `table`, which has the columns and first rows, and to the `options` that import it so, or the `error`.
 * `choices` maps columns to roles. One for a column that this reading lacks is passed over.
 */
export async function preview(file, form, choices, signal) {
  const head = await headOf(file, form);
  const ask = (options) => whileUnchanged(head, () => call("POST", importPath({ ...options, preview: true }), head, { signal }));
  const outcome = await withRoles(ask, form, [...choices]);
  if (!outcome.error) return outcome;
  // Any file that can be read has a first column to make an index of, so this shows the columns whatever their roles.
  const bare = await attempt(ask, { ...form, mode: "recreate", features: "0" });
  if (bare.error) return bare;
  const columns = bare.table.columns.map(({ name }) => ({ name, role: choices.get(name) }));
  const present = columns.filter(({ role }) => role).map(({ name, role }) => [name, role]);
  const again = present.length < choices.size ? await withRoles(ask, form, present) : outcome;
  return { table: { columns, rows: bare.table.rows, categorical: [], notes: [] }, ...again };
}

/** The server proposes a label and picks the features. Those are listed only if the user wants others too. */
async function withRoles(ask, form, choices) {
  const having = (...roles) => choices.filter(([, role]) => roles.includes(role)).map(([name]) => name);
  const options = { ...form, ...Object.fromEntries(Object.entries(OPTION_OF_ROLE).map(([role, option]) => [option, having(role)])) };
  const outcome = await attempt(ask, options);
  const wanted = new Set(having("feature"));
  if (outcome.error) return wanted.size ? attempt(ask, { ...options, features: having("feature", "category") }) : outcome;
  const { columns, categorical, likely_label: label } = outcome.table;
  if (label && !choices.some(([name]) => name === label)) return withRoles(ask, form, [...choices, [label, "label"]]);
  const isFeature = ({ role }) => role === "feature" || role === "vector";
  if (columns.every((column) => !wanted.has(column.name) || (isFeature(column) && !categorical.includes(column.name)))) return outcome;
  const features = columns.filter((column) => isFeature(column) || wanted.has(column.name)).map(({ name }) => name);
  return attempt(ask, { ...options, features, categorical: categorical.filter((name) => !wanted.has(name)) });
}

async function attempt(ask, options) {
  try {
    return { table: await ask(options), options };
  } catch (error) {
    if (error.status === 422) return { error };
    throw error;
  }
}
