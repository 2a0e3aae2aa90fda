// One query: its figures, its statement, its plan and its log.

import { highlightLine } from "../editor/highlight.js";
import { tokenize } from "../editor/tokens.js";
import { api, path, search } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { bytes, count, duration, moment } from "../lib/format.js";
import { icon } from "../lib/icons.js";
import { live } from "../lib/live.js";
import { backLink, card, empty, facts, heading, meter, notice } from "../lib/widgets.js";
import { PlanView } from "./plan.js";
import { cancel, stateOf } from "./queries.js";

/** @import { Live } from "../lib/live.js" */
/** @import { Context } from "../shell/router.js" */
/** @import { QueryDetail } from "./types.js" */

/**
 * @param {HTMLElement} root
 * @param {Context} context
 */
export function mount(root, { id, signal }) {
  const body = h("div");
  const plan = new PlanView(body, () => view.redraw());
  /** @type {Live} */
  const view = live(body, signal, {
    load: (signal) => api.get(path`/queries/${id}`, { signal }),
    isFinal: (/** @type {QueryDetail} */ query) => query.ended !== null,
    draw: (query) => [
      heading(
        ["Query ", stateOf(query)],
        h("code", {}, query.id),
        h("button", { class: "button", key: "edit", onclick: () => edit(query) }, icon("editor"), "Open in the editor"),
        query.ended === null &&
          h("button", { class: "button danger", key: "cancel", onclick: () => cancel(query, view) }, "Cancel"),
      ),
      query.error &&
        notice(
          "bad",
          h("pre", {}, query.error.message),
          query.error.sql_state && h("small", {}, `SQLSTATE ${query.error.sql_state}`),
        ),
      h("div", { class: "card", key: "figures" }, figures(query)),
      card("Statement", null, text(coloured(query.statement))),
      query.plan ? plan.draw(query.plan) : card("Plan", null, noPlan(query)),
      card("Log", null, query.log.length ? text(query.log.join("\n")) : empty("query", "Nothing was logged")),
    ],
  });
  root.classList.add("stack");
  root.append(backLink("#/queries", "All queries"), body);
}

/** @param {QueryDetail} query */
function figures(query) {
  return facts([
    ["User", h("a", { href: `#/queries${search({ user: query.user })}` }, query.user)],
    ["Database", query.database],
    ["Resource group", query.resource_group],
    ["Engine", query.engine_id],
    ["Started", moment(query.created)],
    query.ended === null ? ["Progress", meter(query.progress, "Progress")] : ["Ended", moment(query.ended)],
    ["Session", h("code", { title: query.session }, query.session.slice(0, 8))],
    ["Time", duration(query.duration_ms)],
    ["CPU time", duration(query.cpu_ms)],
    ["Rows read", count(query.rows_read)],
    ["Bytes read", bytes(query.bytes_read)],
    query.modified_rows === null ? ["Rows returned", count(query.rows)] : ["Rows written", count(query.modified_rows)],
    ["Peak memory", bytes(query.peak_memory_bytes)],
    ["Spilled", bytes(query.spilled_bytes)],
  ]);
}

/** @param {QueryDetail} query */
function noPlan({ ended }) {
  return ended === null
    ? empty("engine", "No plan yet", "It shows here as soon as the engine reports it.")
    : empty("engine", "No plan was recorded", "Only a statement that ran operators in Skep's own engine has one.");
}

/** @param {string | Node[]} content It may scroll, so the keyboard has to reach it. */
function text(content) {
  return h("pre", { class: "listing", tabindex: 0 }, content);
}

/** @param {string} sql */
function coloured(sql) {
  return [...highlightLine(sql, tokenize(sql), 0, sql.length).childNodes];
}

/** @param {QueryDetail} query */
async function edit({ statement, database }) {
  const { openInEditor } = await import("../editor/page.js");
  openInEditor(statement, database);
}
