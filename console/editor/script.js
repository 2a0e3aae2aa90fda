// Cuts a script into statements at its semicolons, as `skep sql` does, and finds places in them.

import { is, tokenize } from "./tokens.js";

/**
 * @typedef {object} Statement
 * @property {string} sql With its comments, and without its semicolon.
 * @property {number} start Its offset in the editor.
 * @property {number} end After its semicolon, if it has one.
 * @property {import("./tokens.js").Token[]} code Its tokens but for comments. There is at least one.
 */

/**
 * @param {string} text
 * @param {import("./tokens.js").Token[]} tokens
 */
export function split(text, tokens) {
  /** @type {Statement[]} */
  const statements = [];
  /** @type {import("./tokens.js").Token[]} */
  let pending = [];
  /** @type {(stop: number, end?: number) => void} */
  const finish = (stop, end) => {
    const code = pending.filter((token) => token.kind !== "comment" || isUnclosedBlock(text, token));
    const start = pending[0]?.start ?? stop;
    const sql = text.slice(start, stop).trimEnd();
    if (code.length > 0) statements.push({ sql, start, end: end ?? start + sql.length, code });
    pending = [];
  };
  for (const token of tokens) {
    if (is(token, ";")) finish(token.start, token.end);
    else if (pending.length > 0 || !isRemarkOn(statements.at(-1), text, token)) pending.push(token);
  }
  finish(text.length);
  return statements;
}

/**
 * Such a comment is sent, so that the server says what is wrong.
 * @param {string} text
 * @param {import("./tokens.js").Token} comment
 */
function isUnclosedBlock(text, comment) {
  return comment.isOpen && text[comment.start] === "/";
}

/**
 * Whether a token is a comment on the line that a statement ended on.
 * @param {Statement | undefined} statement
 * @param {string} text
 * @param {import("./tokens.js").Token} token
 */
function isRemarkOn(statement, text, token) {
  if (!statement || token.kind !== "comment" || isUnclosedBlock(text, token)) return false;
  return !text.slice(statement.end, token.start).includes("\n");
}

/**
 * The statement that the cursor is in or on a line with, or else the one before it.
 * @param {string} text
 * @param {Statement[]} statements
 * @param {number} cursor
 */
export function statementAt(text, statements, cursor) {
  const following = statements.findIndex((statement) => statement.end >= cursor);
  const next = statements[following];
  if (!next) return statements.at(-1);
  const previous = statements[following - 1];
  if (!previous || next.start <= cursor) return next;
  const endsOnThisLine = !text.slice(previous.end, cursor).includes("\n");
  return endsOnThisLine || text.slice(cursor, next.start).includes("\n") ? previous : next;
}

/**
 * The statements of a part of the text, read as if there were nothing else.
 * @param {string} text
 * @returns {Statement[]}
 */
export function statementsIn(text, start = 0, end = text.length) {
  const part = text.slice(start, end);
  return split(part, tokenize(part)).map((found) => ({ ...found, start: found.start + start, end: found.end + start }));
}

/**
 * Its first words, after any comment.
 * @param {Statement} statement
 */
export function openingOf({ sql }) {
  const start = tokenize(sql.slice(0, 2000)).find((token) => token.kind !== "comment")?.start ?? 0;
  return sql.slice(start, start + 200).replace(/\s+/g, " ");
}

/**
 * Takes the server's ` at Line: 1, Column: 8` out of an error, and gives it as an offset into the statement.
 * @param {string} message
 * @param {string} sql
 * @returns {{message: string, offset: number} | undefined}
 */
export function placeOfError(message, sql) {
  const found = [...message.matchAll(/ at Line: (\d+), Column: (\d+)/g)].at(-1);
  const lines = sql.split("\n");
  const [row, column] = [Number(found?.[1]) - 1, Number(found?.[2]) - 1];
  // The server counts characters, and JavaScript counts an emoji as two.
  const characters = [...(lines[row] ?? "")];
  if (!found || row >= lines.length || column > characters.length) return undefined;
  const before = [...lines.slice(0, row), characters.slice(0, column).join("")].join("\n");
  // The server counts in the text that it has after replacing variables.
  if (before.includes("${")) return undefined;
  // The place of a fault in a view is one in the view's own text.
  const quoted = /'(\w+)'/.exec(message)?.[1] ?? "";
  const isAtToken = before === sql || tokenize(sql).some((token) => token.start === before.length);
  if (!isAtToken || !sql.toLowerCase().includes(quoted.toLowerCase())) return undefined;
  return {
    message: message.slice(0, found.index) + message.slice(found.index + found[0].length),
    offset: before.length,
  };
}

/**
 * The line and column of an offset, from 1.
 * @param {string} text
 * @param {number} offset
 */
export function lineAndColumn(text, offset) {
  const lines = text.slice(0, offset).split("\n");
  return { line: lines.length, column: [...(lines.at(-1) ?? "")].length + 1 };
}
