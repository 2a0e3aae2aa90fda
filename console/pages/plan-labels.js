// The few words about an operator that fit in its box. They are picked from DataFusion's text, which the panel has in full.

/** @import { Operator } from "./types.js" */

/** @type {[RegExp, (...parts: string[]) => string][]} */
const GISTS = [
  [/^warehouse=([^,]+)/, (table) => table],
  [/^file_groups=.*?\[\[([^\],]*)\//, (folder) => folder.split("/").findLast((name) => !name.includes("=")) ?? folder],
  [
    /join_type=(\w+), on=\[\(([^,]+), ([^)]+)\)(,?)/,
    (type, left, right, more) => `${type}: ${left} = ${right}${more && ", …"}`,
  ],
  [/^mode=(\w+), gby=\[\], aggr=\[(.*)\]/, (mode, aggregates) => `${mode}: ${aggregates}`],
  [/^mode=(\w+), gby=\[([^\]]*)\]/, (mode, keys) => `${mode} by ${keys}`],
  [/^expr=\[(.*)\]/, (expressions) => expressions],
  [/^partitioning=(.*)/, (partitioning) => partitioning],
];

/** @param {Operator} operator */
export function title({ name }) {
  return name.replace(/Exec$/, "");
}

/** @param {Operator} operator */
export function gist({ detail }) {
  // Outside quotes: a column's number and position, as in `id#7@2`, and an alias that only repeats its name.
  const plain = detail.replace(/('[^']*')|(?<=\w)(?:[#@]\d+)+/g, "$1").replace(/\b(\w+) as \1\b/g, "$1");
  for (const [pattern, shorten] of GISTS) {
    const match = pattern.exec(plain);
    if (match) return shorten(...match.slice(1));
  }
  return plain;
}
