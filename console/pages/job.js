// One job: its figures, what went wrong, and the rows that it rejected.

import { api, path } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { count, moment, plural } from "../lib/format.js";
import { live } from "../lib/live.js";
import { table } from "../lib/table.js";
import { backLink, card, empty, facts, heading, notice } from "../lib/widgets.js";
import { cancel, loadedOf, progressOf, stateOf, timeOf, titleOf } from "./jobs.js";

/** @import { Live } from "../lib/live.js" */
/** @import { Column } from "../lib/table.js" */
/** @import { Context } from "../shell/router.js" */
/** @import { JobDetail } from "./types.js" */

/**
 * @param {HTMLElement} root
 * @param {Context} context
 */
export function mount(root, { id, signal }) {
  const body = h("div");
  /** @type {Live} */
  const view = live(body, signal, {
    load: (signal) => api.get(path`/jobs/${id}`, { signal }),
    isFinal: (/** @type {JobDetail} */ job) => job.ended !== null,
    draw: (job) => [
      heading(
        [titleOf(job), " ", stateOf(job)],
        `${job.label}, job ${job.id}`,
        job.ended === null && h("button", { class: "button danger", onclick: () => cancel(job, view) }, "Cancel"),
      ),
      job.error && notice("bad", h("pre", {}, job.error.message), h("small", {}, job.error.type)),
      job.warnings.length > 0 &&
        notice(
          "waiting",
          job.warnings.map((warning) => h("p", {}, warning)),
        ),
      h("div", { class: "card", key: "figures" }, figures(job)),
      job.rows && rejections(job, job.rows.rejected),
    ],
  });
  root.classList.add("stack");
  root.append(backLink("#/jobs", "All jobs"), body);
}

/** @param {JobDetail} job */
function figures(job) {
  return facts([
    ["User", job.user],
    ["Submitted", moment(job.created)],
    ["Started", moment(job.started)],
    ["Ended", moment(job.ended)],
    ["Time", timeOf(job)],
    ["Progress", progressOf(job)],
    ["Attempts", count(job.attempts)],
    ["Rows loaded", loadedOf(job)],
    ["Rows rejected", count(job.rows?.rejected)],
    ["Values made NULL", count(job.rows?.values_made_null)],
  ]);
}

/**
 * @param {JobDetail} job
 * @param {number} rejected
 */
function rejections({ rejected_rows: rows, ended }, rejected) {
  if (!rows.length) {
    const state = rejected ? "No sample has been kept" : "No row was rejected";
    return card("Rejected rows", null, empty("check", ended === null ? `${state} so far` : state));
  }
  /** @type {Column<JobDetail["rejected_rows"][number]>[]} */
  const columns = [
    ["Place", (row) => row.place, "prose"],
    ["Reason", (row) => row.reason, "prose"],
  ];
  const hasText = rows.some(({ text }) => text !== null);
  if (hasText) columns.push(["Row", ({ text }) => (text === null ? null : h("pre", {}, text)), "prose"]);
  const size =
    rows.length < rejected ? `A sample: ${count(rows.length)} of ${count(rejected)}` : plural(rows.length, "row");
  const advice = !hasText && ". To keep the text of such rows too, load with the property log_rejected_record_num.";
  return card(
    "Rejected rows",
    h("span", {}, size, advice),
    table(rows, (_, index) => index, columns),
  );
}
