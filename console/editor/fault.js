// A statement's error, with its place in the editor.

import { h } from "../lib/dom.js";
import { cause } from "../lib/format.js";
import { notice } from "../lib/widgets.js";
import { lineAndColumn, placeOfError } from "./script.js";

/**
 * @import { Code } from "./code.js"
 * @import { Statement } from "./script.js"
 * @typedef {{message: string, sql_state: string | null}} Failure
 */

/** Characters on each side of the place. */
const EXCERPT_LENGTH = 60;

/**
 * @param {Statement} statement
 * @param {Failure} failure
 * @param {Code} code
 */
export function fault(statement, failure, code) {
  const place = placeOfError(failure.message, statement.sql);
  const offset = offsetInEditor(statement, failure, code);
  const { line, column } = lineAndColumn(code.text, offset ?? 0);
  const goThere = () => code.moveTo(offsetInEditor(statement, failure, code) ?? code.input.selectionStart);
  return notice(
    "bad",
    h("p", { class: "fault-message" }, cause((place ?? failure).message)),
    place && excerpt(statement.sql, place.offset),
    h(
      "div",
      { class: "actions" },
      offset !== undefined &&
        h("button", { class: "button small", onclick: goThere }, `Go to line ${line}, column ${column}`),
      failure.sql_state && h("span", { class: "muted" }, `SQLSTATE ${failure.sql_state}`),
    ),
  );
}

/**
 * Nowhere, once the statement has been edited.
 * @param {Statement} statement
 * @param {Failure} failure
 * @param {Code} code
 */
export function offsetInEditor({ sql, start }, { message }, code) {
  const place = placeOfError(message, sql);
  const now = code.text.startsWith(sql, start) ? start : code.statements.find((other) => other.sql === sql)?.start;
  return place && now !== undefined ? now + place.offset : undefined;
}

/**
 * @param {string} sql
 * @param {number} offset
 */
function excerpt(sql, offset) {
  const before = sql
    .slice(Math.max(0, offset - EXCERPT_LENGTH), offset)
    .split("\n")
    .at(-1);
  const [, word, after] = /^([\p{L}\p{N}_]+|.?)(.*)/u.exec(sql.slice(offset, offset + EXCERPT_LENGTH)) ?? [];
  return h("pre", { class: "fault-excerpt" }, before?.trimStart(), h("mark", {}, word || " "), after);
}
