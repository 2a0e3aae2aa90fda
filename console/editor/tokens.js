// Text to tokens, by the rules of engine/dialect's lexer. Text that is being typed is seldom valid, so nothing fails.

import { SYNTAX } from "./keywords.js";

/**
 * @typedef {"word" | "quoted" | "string" | "number" | "variable" | "comment" | "symbol"} Kind
 *
 * @typedef {object} Token
 * @property {Kind} kind
 * @property {number} start
 * @property {number} end
 * @property {string} value A name in lower case and without its backticks, or a symbol. Empty for the other kinds.
 * @property {boolean} isOpen Whether what is typed at its end would still be inside the quotes or the comment.
 */

const SPACE = /[\s\u0085]*/y;
const WORD = /[\p{Alphabetic}\p{N}_]+/uy;
/** A name may begin with digits, so a number is one only if no letter follows. */
const NUMBER = /(?:\d+\.\d*|\.\d+|\d+)(?:e[+-]?\d+)?(?:bd|[yslfd])?(?![\p{Alphabetic}\p{N}_])/iuy;
const VARIABLE = /\$\{[^\s$}]+\}/y;
const LINE_COMMENT = /--[^\n\r]*/y;
const RAW_STRING = /r['"]/iy;

/**
 * White space is left out.
 * @param {string} text
 */
export function tokenize(text, from = 0) {
  /** @type {Token[]} */
  const tokens = [];
  let start = endOf(SPACE, text, from);
  while (start < text.length) {
    const last = tokens.at(-1);
    const token = tokenAt(text, start, last?.end === start && isName(last));
    tokens.push(token);
    start = endOf(SPACE, text, token.end);
  }
  return tokens;
}

/**
 * @param {string} text
 * @param {number} start
 * @param {boolean} followsName
 * @returns {Token}
 */
function tokenAt(text, start, followsName) {
  /** @type {(kind: Kind, end: number, value?: string) => Token} */
  const token = (kind, end, value = "") => ({ kind, start, end: end || text.length, value, isOpen: end === 0 });
  const first = text.charAt(start);
  if (first === "'" || first === '"') return token("string", endOfQuoted(text, start));
  if (first === "`") {
    const end = endOfQuoted(text, start);
    const name = text.slice(start + 1, end ? end - 1 : undefined);
    return token("quoted", end, name.replaceAll("``", "`").toLowerCase());
  }
  if (text.startsWith("--", start)) return { ...token("comment", endOf(LINE_COMMENT, text, start)), isOpen: true };
  if (text.startsWith("/*", start)) return token("comment", endOfComment(text, start));
  if (endOf(RAW_STRING, text, start)) return token("string", text.indexOf(text.charAt(start + 1), start + 2) + 1);

  const number = first === "." && followsName ? 0 : endOf(NUMBER, text, start);
  if (number) return token("number", number);
  const word = endOf(WORD, text, start);
  if (word) return token("word", word, text.slice(start, word).toLowerCase());
  const variable = endOf(VARIABLE, text, start);
  if (variable) return token("variable", variable);
  const symbol = String.fromCodePoint(text.codePointAt(start) ?? 0);
  return token("symbol", start + symbol.length, symbol);
}

/**
 * Where a match at `start` ends, or 0 if there is none.
 * @param {RegExp} pattern
 * @param {string} text
 * @param {number} start
 */
function endOf(pattern, text, start) {
  pattern.lastIndex = start;
  return pattern.test(text) ? pattern.lastIndex : 0;
}

/**
 * A doubled quote is part of the content, and backticks have no escapes. 0 if it is never closed.
 * @param {string} text
 * @param {number} start
 */
function endOfQuoted(text, start) {
  const quote = text[start];
  for (let at = start + 1; at < text.length; at++) {
    if (text[at] === quote && text[at + 1] !== quote) return at + 1;
    if (text[at] === quote || (text[at] === "\\" && quote !== "`")) at++;
  }
  return 0;
}

/**
 * Comments nest. 0 if it is never closed.
 * @param {string} text
 * @param {number} start
 */
function endOfComment(text, start) {
  let depth = 0;
  for (let at = start; at < text.length; at++) {
    const change = Number(text.startsWith("/*", at)) - Number(text.startsWith("*/", at));
    if (change === 0) continue;
    depth += change;
    at++;
    if (depth === 0) return at + 1;
  }
  return 0;
}

/**
 * @param {Token | undefined} token
 * @returns {boolean}
 */
export function isName(token) {
  return token?.kind === "word" || token?.kind === "quoted";
}

/**
 * Whether a token is one of these symbols, or one of these words with no quotes.
 * @param {Token | undefined} token
 * @param {...string} choices
 */
export function is(token, ...choices) {
  return (token?.kind === "word" || token?.kind === "symbol") && choices.includes(token.value);
}

/**
 * A name with its qualifiers, each in backticks if the parser would otherwise read it as something else.
 * @param {...string} parts
 */
export function sqlName(...parts) {
  return parts.map((part) => (isPlain(part) ? part : `\`${part.replaceAll("`", "``")}\``)).join(".");
}

/** @param {string} name */
function isPlain(name) {
  return /^[a-z_]\w*$/i.test(name) && !SYNTAX.has(name.toLowerCase());
}
