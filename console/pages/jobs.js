// Loads, syncs and the refreshes of materialized views.

import { api, path, search } from "../lib/api.js";
import { confirmThen } from "../lib/dialogs.js";
import { h } from "../lib/dom.js";
import { count, duration, moment, words } from "../lib/format.js";
import { live } from "../lib/live.js";
import { Pager, table } from "../lib/table.js";
import { badge, card, empty, heading, meter, segments } from "../lib/widgets.js";

/** @import { Live } from "../lib/live.js" */
/** @import { Context } from "../shell/router.js" */
/** @import { Job } from "./types.js" */

const PAGE_SIZE = 50;
const KINDS = [
  {
    kind: "",
    title: "All",
    none: "No jobs",
    advice: "LOAD LABEL, skep sync and REFRESH MATERIALIZED VIEW each start one.",
  },
  {
    kind: "load",
    title: "Loads",
    none: "No loads",
    advice: "LOAD LABEL copies files or a Hive table into a warehouse table.",
  },
  {
    kind: "sync",
    title: "Syncs",
    none: "No syncs",
    advice: "skep sync overwrites a warehouse table's partitions from Hive.",
  },
  {
    kind: "refresh",
    title: "Refreshes",
    none: "No refreshes",
    advice: "REFRESH MATERIALIZED VIEW starts one, and so does a view's schedule.",
  },
];

/**
 * @param {HTMLElement} root
 * @param {Context} context
 */
export function mount(root, { parameters, signal }) {
  const named = (/** @type {string | null} */ name) => KINDS.find(({ kind }) => kind === name) ?? KINDS[0];
  let shown = named(parameters.get("kind"));
  const pager = new Pager();
  const choose = (/** @type {string} */ kind) => {
    shown = named(kind);
    history.replaceState(null, "", `#/jobs${search({ kind })}`);
    pager.rewind();
    view.reload();
  };
  const list = h("div");
  /** @type {Live} */
  const view = live(list, signal, {
    load: (signal) =>
      api.get(`/jobs${search({ kind: shown.kind, limit: PAGE_SIZE, before: pager.before })}`, { signal }),
    draw: (/** @type {{jobs: Job[], next: number | null}} */ { jobs, next }) =>
      card(
        "Newest first",
        pager.buttons(next, view.reload),
        jobs.length ? jobTable(jobs, view) : empty("job", shown.none, shown.advice),
      ),
  });
  const kinds = segments(
    "Kind",
    KINDS.map(({ kind, title }) => [kind, title]),
    shown.kind,
    choose,
  );
  root.classList.add("stack");
  root.append(heading("Jobs", "Loads, syncs and the refreshes of materialized views.", kinds), list);
}

/**
 * @param {Job[]} jobs
 * @param {Live} view
 */
function jobTable(jobs, view) {
  const name = (/** @type {Job} */ job) => [
    h("a", { href: path`#/jobs/${job.id}` }, h("strong", {}, titleOf(job))),
    h("small", { class: "muted" }, job.label),
  ];
  return table(jobs, (job) => job.id, [
    ["State", stateOf],
    ["Job", name, "wide"],
    ["User", (job) => job.user],
    ["Progress", progressOf],
    ["Loaded", loadedOf, "number"],
    ["Rejected", ({ rows }) => h("span", { class: rows?.rejected ? "cause" : null }, count(rows?.rejected)), "number"],
    ["Submitted", (job) => moment(job.created)],
    ["Time", timeOf, "number"],
    [
      "Action",
      (job) =>
        job.ended === null && h("button", { class: "button small danger", onclick: () => cancel(job, view) }, "Cancel"),
      "action",
    ],
  ]);
}

/** @param {Job} job The API calls a job that has failed CANCELLED too, and tells the two apart by the error's type. */
export function stateOf({ kind, state, error }) {
  if (state === "CANCELLED" && error?.type !== "USER_CANCEL")
    return badge(error?.type === "TIMEOUT" ? "timed_out" : "failed");
  if (state === "ETL") return badge(state, state);
  return badge(kind === "refresh" && state === "LOADING" ? "running" : state);
}

/** @param {Job} job */
export function titleOf({ kind, target, database }) {
  return `${words(kind)} ${target ? `of ${target}` : `in ${database}`}`;
}

/** @param {Job} job One that did not finish has committed none of the rows that it counted. */
export function loadedOf({ state, rows }) {
  return count(rows && (state === "CANCELLED" ? 0 : rows.loaded));
}

/** @param {Job} job */
export function progressOf({ state, progress }) {
  return meter(progress === null || state === "CANCELLED" ? null : progress / 100, "Progress");
}

/** @param {Job} job */
export function timeOf({ started, ended }) {
  if (started === null) return null;
  return duration(Math.max(0, (ended === null ? Date.now() : Date.parse(ended)) - Date.parse(started)));
}

/**
 * @param {Job} job
 * @param {Live} view
 */
export async function cancel({ id, kind, label }, view) {
  const question = {
    title: `Cancel the ${kind} ${label}?`,
    body:
      kind === "refresh"
        ? "The partitions that it has already refreshed stay as they are."
        : "None of its rows will be loaded.",
    action: `Cancel the ${kind}`,
    done: `The ${kind} was cancelled.`,
  };
  await confirmThen(question, () => api.post(path`/jobs/${id}/cancel`));
  await view.reload();
}
