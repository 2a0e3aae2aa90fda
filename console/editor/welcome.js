// What the output pane shows until something has run.

import { h } from "../lib/dom.js";
import { icon } from "../lib/icons.js";
import { empty } from "../lib/widgets.js";

export const COMMAND = /Mac|iPhone|iPad/.test(navigator.userAgent) ? "⌘" : "Ctrl";

/** For the database of `skep serve --demo`. */
const EXAMPLE = `-- The ten nations whose customers have ordered the most
SELECT n.n_name AS nation, count(*) AS orders, sum(o.o_totalprice) AS revenue
FROM tpch.orders o
JOIN tpch.customer c ON c.c_custkey = o.o_custkey
JOIN tpch.nation n ON n.n_nationkey = c.c_nationkey
GROUP BY n.n_name
ORDER BY revenue DESC
LIMIT 10`;

const KEYS = [
  [`${COMMAND} Enter`, "Run the selection, or the statement at the cursor"],
  [`${COMMAND} Shift Enter`, "Run the whole script"],
  ["Ctrl Space", "Suggest names"],
  [`${COMMAND} /`, "Turn lines into comments, and back"],
];

/**
 * @param {boolean} hasDemo
 * @param {(sql: string) => void} tryOut
 */
export function welcome(hasDemo, tryOut) {
  const example = h("button", { class: "button", onclick: () => tryOut(EXAMPLE) }, icon("play"), "Run an example");
  const advice = hasDemo
    ? "Write a query above, or try one on the demo database."
    : "Write a query above, or preview a table from the schema.";
  const keys = KEYS.map(([keys = "", effect]) => [
    h(
      "dt",
      {},
      keys.split(" ").map((key) => h("kbd", {}, key)),
    ),
    h("dd", {}, effect),
  ]);
  return h(
    "div",
    { class: "welcome", key: "welcome" },
    empty("table", "Results appear here", advice),
    hasDemo && example,
    h("dl", {}, keys),
  );
}

/** @param {import("./catalog.js").Catalog} catalog */
export async function hasDemo(catalog) {
  if (!(await catalog.databases()).includes("tpch")) return false;
  const names = (await catalog.tables("tpch")).map(({ name }) => name);
  return ["orders", "customer", "nation"].every((name) => names.includes(name));
}
