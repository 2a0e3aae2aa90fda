// Places a plan's operators on a grid: each above the middle of its inputs, and subtrees as close as they fit.

/** @import { Operator } from "./types.js" */

/**
 * @typedef {object} Place
 * @property {string} id The path from the root, which stays the same while the figures change.
 * @property {Operator} operator
 * @property {Place | null} parent
 * @property {number} depth
 * @property {number} column Neighbours are at least 1 apart.
 */

/**
 * Each operator comes before its inputs, and the leftmost is in column 0.
 * @param {Operator} plan
 */
export function layOut(plan) {
  const places = subtree(plan, null, "0");
  shift(places, -Math.min(...places.map((place) => place.column)));
  return places;
}

/**
 * @param {Operator} operator
 * @param {Place | null} parent
 * @param {string} id
 * @returns {Place[]}
 */
function subtree(operator, parent, id) {
  const top = { id, operator, parent, depth: parent ? parent.depth + 1 : 0, column: 0 };
  /** @type {Map<number, number>} */
  const rightmost = new Map();
  const inputs = operator.children.map((child, index) => {
    const places = subtree(child, top, `${id}.${index}`);
    const overlaps = places.map(({ depth, column }) => (rightmost.get(depth) ?? -Infinity) + 1 - column);
    if (index > 0) shift(places, Math.max(...overlaps));
    for (const { depth, column } of places) rightmost.set(depth, column);
    return places;
  });
  if (inputs.length) top.column = (inputs[0][0].column + inputs[inputs.length - 1][0].column) / 2;
  return [top, ...inputs.flat()];
}

/**
 * @param {Place[]} places
 * @param {number} columns
 */
function shift(places, columns) {
  for (const place of places) place.column += columns;
}
