// Finds the tables that a statement names, and their aliases, in text that need not parse.

import { SYNTAX } from "./keywords.js";
import { is, isName } from "./tokens.js";

/**
 * @typedef {import("./tokens.js").Token} Token
 *
 * @typedef {object} Source
 * @property {string} name Its alias, or else the last part of its own name.
 * @property {string[]} path A table's name as it was written. Empty for a subquery.
 * @property {string[]} [columns] Those of a subquery or a WITH table, as far as its text tells them.
 */

const BEFORE_TABLE = ["from", "join", "into", "update", "table", "describe", "view"];
const AFTER_FROM = ["select", "where", "group", "having", "order", "limit", "window", "qualify", "lateral", "set"];
/** Their arguments may hold a FROM that no table follows. */
const CALLS_WITH_FROM = ["extract", "trim", "substring", "substr", "overlay"];

/**
 * The indexes at which the name of a table may stand. One may be just past the last token.
 * @param {Token[]} code
 */
export function tablePlaces(code) {
  /** @type {Set<number>} */
  const places = new Set();
  const outer = [];
  let level = { isInFrom: false, isCall: false };
  for (const [at, token] of code.entries()) {
    const previous = code[at - 1];
    if (is(previous, ".") && previous?.end === token.start) continue;
    if (is(token, "(")) {
      outer.push(level);
      level = { isInFrom: false, isCall: is(previous, ...CALLS_WITH_FROM) };
    } else if (is(token, ")")) {
      level = outer.pop() ?? level;
    } else if (is(token, ...AFTER_FROM)) {
      level.isInFrom = false;
    } else if (is(token, ...BEFORE_TABLE) && !level.isCall && !is(previous, "distinct", "lateral")) {
      level.isInFrom ||= is(token, "from");
      places.add(at + 1);
    } else if ((is(token, ",") && level.isInFrom) || (is(token, "desc") && at === 0)) {
      places.add(at + 1);
    }
  }
  return places;
}

/** @param {Token[]} code */
export function sources(code) {
  const common = commonTables(code);
  /** @type {Source[]} */
  const found = [];
  for (const place of tablePlaces(code)) {
    if (is(code[place], "(")) {
      const end = closing(code, place);
      const name = aliasAt(code, end + 1);
      if (name) found.push({ name, path: [], columns: selectedNames(code.slice(place + 1, end)) });
      continue;
    }
    const path = [];
    let at = place;
    for (; isIdentifier(code[at]); at += 2) {
      path.push(code[at]?.value ?? "");
      if (!is(code[at + 1], ".")) break;
    }
    const last = path.at(-1);
    if (!last || !isIdentifier(code[at])) continue;
    found.push({ name: aliasAt(code, at + 1) ?? last, path, columns: common.get(path.join(".")) });
  }
  return found;
}

/**
 * The columns of each `name AS (query)`.
 * @param {Token[]} code
 */
export function commonTables(code) {
  /** @type {Map<string, string[]>} */
  const tables = new Map();
  for (const [at, token] of code.entries()) {
    if (!isName(token) || !is(code[at - 1], "with", ",")) continue;
    const listEnd = is(code[at + 1], "(") ? closing(code, at + 1) : at;
    if (!is(code[listEnd + 1], "as") || !is(code[listEnd + 2], "(")) continue;
    const listed = code.slice(at + 1, listEnd).filter(isName);
    const query = code.slice(listEnd + 3, closing(code, listEnd + 2));
    tables.set(token.value, listed.length > 0 ? listed.map((name) => name.value) : selectedNames(query));
  }
  return tables;
}

/**
 * The names that end the items of a query's SELECT.
 * @param {Token[]} query
 */
function selectedNames(query) {
  const names = [];
  let isInList = false;
  for (let at = 0; at < query.length; at++) {
    const [token, next] = [query[at], query[at + 1]];
    if (is(token, "(")) at = closing(query, at);
    else if (is(token, "select")) isInList = true;
    else if (isInList && is(token, "from", "union")) break;
    else if (isInList && token && isIdentifier(token) && (!next || is(next, ",", "from", "union"))) {
      names.push(token.value);
    }
  }
  return names;
}

/**
 * @param {Token[]} code
 * @param {number} at
 */
function aliasAt(code, at) {
  const token = code[is(code[at], "as") ? at + 1 : at];
  return isIdentifier(token) ? token?.value : undefined;
}

/** @param {Token | undefined} token */
function isIdentifier(token) {
  return token?.kind === "quoted" || (token?.kind === "word" && !SYNTAX.has(token.value));
}

/**
 * The index of the parenthesis that closes the one at `open`, or else the end.
 * @param {Token[]} code
 * @param {number} open
 */
function closing(code, open) {
  let depth = 0;
  for (let at = open; at < code.length; at++) {
    depth += Number(is(code[at], "(")) - Number(is(code[at], ")"));
    if (depth === 0) return at;
  }
  return code.length;
}
