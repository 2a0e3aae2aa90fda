import { h } from "./dom.js";
import { UNKNOWN } from "./format.js";
import { icon } from "./icons.js";

/** @import { Child } from "./dom.js" */

/**
 * A `number` is aligned right, a `wide` column takes the width that is left, and `prose` wraps.
 * The title of an `action` is only for screen readers.
 * @template Row
 * @typedef {[title: string, cell: (row: Row) => Child, kind?: "number" | "wide" | "prose" | "action"]} Column
 */

/**
 * @template Row
 * @param {Row[]} rows
 * @param {(row: Row, index: number) => string | number} key What stays the same while a row's cells change.
 * @param {Column<Row>[]} columns
 */
export function table(rows, key, columns) {
  const titles = columns.map(([title, , kind]) =>
    h("th", { scope: "col", class: kind }, kind === "action" ? h("span", { class: "unseen" }, title) : title),
  );
  const cells = (/** @type {Row} */ row) =>
    columns.map(([, cell, kind]) => h("td", { class: kind }, cell(row) ?? UNKNOWN));
  const body = rows.map((row, index) => h("tr", { key: key(row, index) }, cells(row)));
  return h(
    "div",
    { class: "table", key: "table" },
    h("table", {}, h("thead", {}, h("tr", {}, titles)), h("tbody", {}, body)),
  );
}

/** The place in a list that comes newest first, a page at a time. */
export class Pager {
  /** @type {(string | number)[]} */
  #cursors = [];

  get before() {
    return this.#cursors.at(-1);
  }

  rewind() {
    this.#cursors = [];
  }

  /**
   * @param {string | number | null} next
   * @param {() => unknown} reload
   */
  buttons(next, reload) {
    if (next === null && this.before === undefined) return null;
    /** @type {(label: Child, cursors: false | (string | number)[]) => HTMLElement} */
    const button = (label, cursors) => {
      const onclick = () => {
        if (!cursors) return;
        this.#cursors = cursors;
        reload();
      };
      // A button that became `disabled` would drop the focus.
      return h("button", { class: "button small", "aria-disabled": String(!cursors), onclick }, label);
    };
    return [
      button([icon("left"), "Newer"], this.before !== undefined && this.#cursors.slice(0, -1)),
      button(["Older", icon("right")], next !== null && [...this.#cursors, next]),
    ];
  }
}
