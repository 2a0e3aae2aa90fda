// Draws lines of SQL in colour.

import { h } from "../lib/dom.js";
import { KEYWORDS, TYPES } from "./keywords.js";
import { is } from "./tokens.js";

/** The rest of a longer line, such as an IN list of a program's making, is drawn plain. */
const MAX_COLOURED_TOKENS = 2000;

/**
 * @param {string} text
 * @param {import("./tokens.js").Token[]} tokens
 * @param {number} start Of the line.
 * @param {number} end
 * @param {number} [fault] The offset of a token to underline.
 */
export function highlightLine(text, tokens, start, end, fault) {
  const line = h("div", { class: "code-line" });
  let done = start;
  const first = firstEndingAfter(tokens, start);
  for (let at = first; at < first + MAX_COLOURED_TOKENS; at++) {
    const token = tokens[at];
    if (!token || token.start >= end) break;
    const [from, to] = [Math.max(token.start, start), Math.min(token.end, end)];
    const isFault = fault !== undefined && token.start <= fault && fault < token.end;
    const classes = `sql-${role(token, tokens[at - 1], tokens[at + 1])}${isFault ? " sql-fault" : ""}`;
    line.append(text.slice(done, from), h("span", { class: classes }, text.slice(from, to)));
    done = to;
  }
  line.append(text.slice(done, end));
  return line;
}

/**
 * @param {import("./tokens.js").Token} token
 * @param {import("./tokens.js").Token | undefined} previous
 * @param {import("./tokens.js").Token | undefined} next
 */
function role(token, previous, next) {
  if (token.kind !== "word") return token.kind;
  if (is(previous, ".") || is(next, ".")) return "name";
  if (KEYWORDS.has(token.value)) return "keyword";
  if (TYPES.has(token.value)) return "type";
  return is(next, "(") && next?.start === token.end ? "function" : "name";
}

/**
 * @param {{end: number}[]} spans In order.
 * @param {number} offset
 */
export function firstEndingAfter(spans, offset) {
  let [low, high] = [0, spans.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if ((spans[middle]?.end ?? 0) > offset) high = middle;
    else low = middle + 1;
  }
  return low;
}
