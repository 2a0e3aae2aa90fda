// The lower pane: how a statement is doing, and then its rows, its error or its log.

import { path } from "../lib/api.js";
import { h, patch } from "../lib/dom.js";
import { compact, count, duration, plural } from "../lib/format.js";
import { icon } from "../lib/icons.js";
import { badge, empty, meter, notice } from "../lib/widgets.js";
import { fault } from "./fault.js";
import { grid } from "./grid.js";
import { openingOf } from "./script.js";

/**
 * @import { Child } from "../lib/dom.js"
 * @import { Page, Run } from "./run.js"
 */

export class Output {
  #head = h("div", { class: "output-head" });
  #message = h("div", { class: "output-message" });
  #rows = h("div", { class: "output-rows" });
  #foot = h("div", { class: "output-foot" });
  #announcement = h("div", { class: "unseen", role: "status" });
  element = h(
    "section",
    { class: "output", "aria-label": "Output" },
    this.#head,
    this.#message,
    this.#rows,
    this.#foot,
    this.#announcement,
  );

  #runner;
  #code;
  #welcome;
  #showsLog = false;
  /** @type {Page["rows"] | undefined} */
  #drawnRows;
  /** @type {Run | undefined} */
  #drawnRun;

  /**
   * @param {import("./runner.js").Runner} runner
   * @param {import("./code.js").Code} code
   * @param {() => Child} welcome What to show while nothing has run.
   */
  constructor(runner, code, welcome) {
    this.#runner = runner;
    this.#code = code;
    this.#welcome = welcome;
    runner.addEventListener("change", () => this.draw());
    this.draw();
  }

  draw() {
    const run = this.#runner.shown;
    if (!run) this.#showsLog = false;
    const page = this.#showsLog ? undefined : run?.page;
    patch(this.#head, this.#tabs(), run && this.#summary(run));
    patch(this.#message, run ? this.#body(run) : this.#welcome());
    patch(this.#foot, run && page && run.query?.state !== "cancelled" && pager(run, page));
    patch(this.#announcement, run && `${stateOf(run)}. ${run.isUnderWay ? "" : outcome(run)}`);
    this.#rows.hidden = !page;
    // A page has thousands of cells, and its scrolling and focus must stay.
    if (run?.page?.rows !== this.#drawnRows) this.#rows.replaceChildren(run?.page ? grid(run.page) : "");
    this.#drawnRows = run?.page?.rows;
    if (run !== this.#drawnRun) this.#head.querySelector("[aria-current]")?.scrollIntoView({ block: "nearest" });
    this.#drawnRun = run;
  }

  #tabs() {
    const { runs, shown, statementCount, isBusy } = this.#runner;
    if (!shown || statementCount < 2) return undefined;
    const left = statementCount - (runs.at(-1)?.number ?? 0);
    const tabs = runs.map((run) =>
      h(
        "button",
        { key: run.number, "aria-current": run === shown && "true", onclick: () => this.#runner.show(run) },
        badge(stateOf(run), String(run.number)),
        h("span", { class: "unseen" }, stateOf(run)),
        h("code", {}, openingOf(run.statement)),
      ),
    );
    const rest = left > 0 && h("span", { class: "muted" }, `${count(left)} ${isBusy ? "to go" : "not run"}`);
    return h("nav", { class: "output-tabs", "aria-label": "Statements" }, h("div", {}, tabs), rest);
  }

  /** @param {Run} run */
  #summary(run) {
    const { query } = run;
    /** @type {(label: string, showsLog: boolean) => Child} */
    const view = (label, showsLog) => {
      const onclick = () => {
        this.#showsLog = showsLog;
        this.draw();
      };
      return h(
        "button",
        { class: "button quiet small", "aria-pressed": String(this.#showsLog === showsLog), onclick },
        label,
      );
    };
    return h(
      "div",
      { class: "output-summary" },
      h("div", { class: "output-views" }, view("Result", false), view("Log", true)),
      badge(stateOf(run)),
      h(
        "span",
        { class: "output-figures muted" },
        [outcome(run), query && duration(query.duration_ms)].filter(Boolean).join(" · "),
      ),
      h("code", { class: "output-statement muted" }, this.#runner.statementCount === 1 && openingOf(run.statement)),
      query && h("a", { href: path`#/queries/${query.id}` }, "Plan and details"),
    );
  }

  /**
   * @param {Run} run
   * @returns {Child}
   */
  #body(run) {
    const { query, page, trouble } = run;
    if (this.#showsLog) {
      if (!query?.log.length) return empty("query", "Nothing is in the log");
      return h("pre", { class: "output-log", tabindex: 0, role: "log", "aria-label": "Log" }, query.log.join("\n"));
    }
    if (query?.state === "cancelled") {
      return page
        ? notice("waiting", "The query was cancelled before its last row.")
        : empty("stop", "The statement was cancelled");
    }
    if (query?.error) return fault(run.statement, query.error, this.#code);
    if (trouble) return notice("bad", trouble);
    if (page) return undefined;
    if (run.isUnderWay) return progress(run);
    if (!run.hasSucceeded) return empty("stop", "The statement was closed before it finished");
    return empty("check", outcome(run) || "Done", "The statement has no rows to show.");
  }
}

/** @param {Run} run */
function stateOf({ query, isUnderWay, trouble, page }) {
  const isLost = !isUnderWay && trouble && !page && !query?.error;
  if (isLost && query?.state !== "cancelled") return "failed";
  return query?.state ?? "starting";
}

/** @param {Run} run */
function outcome({ query, page, hasSucceeded }) {
  if (typeof query?.modified_rows === "number") return `${plural(query.modified_rows, "row")} changed`;
  if (!page || !hasSucceeded || typeof query?.rows !== "number") return "";
  return `${plural(query.rows, "row")}${query.state === "streaming" ? " so far" : ""}`;
}

/** @param {Run} run */
function progress({ query, isCancelling }) {
  /** @type {Record<string, [string, string]>} */
  const texts = {
    queued: [
      query?.queue_place ? `Number ${count(query.queue_place)} in the queue` : "Waiting to start",
      `It starts when there is room for it.${query?.resource_group ? ` Its resource group is ${query.resource_group}.` : ""}`,
    ],
    suspended: ["Waiting for memory", "It goes on when other statements have freed some."],
  };
  const read = query?.rows_read ? `${compact(query.rows_read)} rows read` : "";
  const [title, detail] = texts[query?.state ?? ""] ?? ["Running", read];
  return h(
    "div",
    { class: "loading output-progress" },
    h("span", { class: "output-comb", "aria-hidden": "true" }, h("i"), h("i"), h("i")),
    h("strong", {}, isCancelling ? "Cancelling" : title),
    query?.progress ? meter(query.progress, "Progress") : undefined,
    h("p", {}, detail),
  );
}

/**
 * @param {Run} run
 * @param {Page} page
 */
function pager(run, { rows, next, offsets }) {
  const offset = offsets.at(-1) ?? 0;
  const total = next === null ? offset + rows.length : run.query?.state === "finished" ? run.query.rows : null;
  const range = `Rows ${count(offset + 1)} to ${count(offset + rows.length)}${total === null ? "" : ` of ${count(total)}`}`;
  /** @type {(label: string, picture: "left" | "right", to: number[] | false) => Child} */
  const turn = (label, picture, to) =>
    h(
      "button",
      // A disabled button would lose the focus.
      {
        class: "button small",
        title: label,
        "aria-label": label,
        "aria-disabled": String(!to),
        onclick: () => to && run.turnTo(to),
      },
      icon(picture),
    );
  return [
    turn("Previous page", "left", offsets.length > 1 && offsets.slice(0, -1)),
    turn("Next page", "right", next !== null && [...offsets, next]),
    h("span", { class: "output-figures muted" }, rows.length > 0 ? range : "No rows", run.isReading && " · reading…"),
    h("button", { class: "button small", onclick: () => download(run) }, icon("download"), "Download CSV"),
  ];
}

/**
 * The browser streams it to its disk, so its size does not matter.
 * @param {Run} run
 */
async function download(run) {
  const href = await run.csvAddress();
  if (href) h("a", { href, download: `skep-${run.query?.id.slice(0, 8)}.csv` }).click();
}
