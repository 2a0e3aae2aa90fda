// A page of a result. The arrow keys move among its cells, and the chosen one is shown in full below.

import { h } from "../lib/dom.js";
import { count } from "../lib/format.js";

/** @import { Page } from "./run.js" */

const NUMERIC = /^(tinyint|smallint|int|bigint|float|double|decimal)\b/i;
/** Laying out megabytes would stall the page. */
const MAX_CELL_LENGTH = 400;
/** @type {Record<string, [number, number] | undefined>} */
const MOVES = {
  ArrowUp: [-1, 0],
  ArrowDown: [1, 0],
  ArrowLeft: [0, -1],
  ArrowRight: [0, 1],
  PageUp: [-10, 0],
  PageDown: [10, 0],
  Home: [0, -Infinity],
  End: [0, Infinity],
};

/** @param {Page} page */
export function grid({ columns, rows, offsets }) {
  const first = (offsets.at(-1) ?? 0) + 1;
  const kinds = columns.map(({ type }) => (NUMERIC.test(type) ? "number" : undefined));
  const cells = rows.map((row) => row.map((value, at) => h("td", { class: kinds[at], tabindex: -1 }, brief(value))));
  const headings = columns.map(({ name, type }, at) =>
    h("th", { class: kinds[at], scope: "col" }, h("span", { title: name }, name), h("small", {}, type)),
  );
  const table = h(
    "table",
    { role: "grid", "aria-label": "Result", "aria-readonly": "true" },
    h("thead", {}, h("tr", {}, h("th", { class: "result-number", scope: "col" }, "#"), headings)),
    h(
      "tbody",
      {},
      cells.map((row, at) => h("tr", {}, h("th", { class: "result-number", scope: "row" }, count(first + at)), row)),
    ),
  );
  const whole = h("div", { class: "result-value", hidden: true });
  let [row, column] = [0, 0];
  cells[0]?.[0]?.setAttribute("tabindex", "0");

  table.addEventListener("focusin", ({ target }) => {
    if (!(target instanceof HTMLTableCellElement && target.parentElement instanceof HTMLTableRowElement)) return;
    cells[row]?.[column]?.setAttribute("tabindex", "-1");
    [row, column] = [target.parentElement.sectionRowIndex, target.cellIndex - 1];
    target.tabIndex = 0;
    const value = rows[row]?.[column] ?? null;
    whole.replaceChildren(
      h("span", { class: "muted" }, `${columns[column]?.name}, row ${count(first + row)}`),
      h("pre", {}, value === "" ? h("span", { class: "result-null" }, "empty text") : (value ?? brief(null))),
    );
    whole.hidden = false;
    target.scrollIntoView({ block: "nearest", inline: "nearest" });
  });
  table.addEventListener("keydown", (event) => {
    const move = MOVES[event.key];
    if (event.key === "Escape") whole.hidden = true;
    if (!move || event.altKey) return;
    event.preventDefault();
    cells[within(row + move[0], rows.length)]?.[within(column + move[1], columns.length)]?.focus({
      preventScroll: true,
    });
  });
  table.addEventListener("copy", (event) => {
    if (getSelection()?.toString()) return;
    event.clipboardData?.setData("text/plain", rows[row]?.[column] ?? "");
    event.preventDefault();
  });
  const none = rows.length === 0 && h("p", { class: "result-none muted" }, "The query returned no rows.");
  return h("div", { class: "result" }, h("div", { class: "result-scroll" }, table, none), whole);
}

/** @param {string | null} value */
function brief(value) {
  if (value === null) return h("span", { class: "result-null" }, "NULL");
  const line = value.slice(0, MAX_CELL_LENGTH).replace(/\r?\n/g, "↵");
  return value.length > MAX_CELL_LENGTH ? `${line}…` : line;
}

/**
 * @param {number} index
 * @param {number} length
 */
function within(index, length) {
  return Math.max(0, Math.min(index, length - 1));
}
