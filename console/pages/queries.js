// The queries that run or wait, and the history.

import { api, path, search } from "../lib/api.js";
import { confirmThen } from "../lib/dialogs.js";
import { h } from "../lib/dom.js";
import { bytes, cause, count, duration, moment } from "../lib/format.js";
import { live } from "../lib/live.js";
import { Pager, table } from "../lib/table.js";
import { badge, card, empty, heading, meter } from "../lib/widgets.js";

/** @import { Live } from "../lib/live.js" */
/** @import { Context } from "../shell/router.js" */
/** @import { Query, QueryPage } from "./types.js" */

const PAGE_SIZE = 50;
const TYPING_MILLIS = 200;
const EXCERPT_LENGTH = 400;

/**
 * @param {HTMLElement} root
 * @param {Context} context
 */
export function mount(root, { me, parameters, signal }) {
  const filters = { search: parameters.get("search") ?? "", user: parameters.get("user") ?? "" };
  const pagers = { active: new Pager(), past: new Pager() };
  let typing = 0;
  const apply = () => {
    history.replaceState(null, "", `#/queries${search(filters)}`);
    for (const pager of Object.values(pagers)) pager.rewind();
    view.reload();
  };
  /** @type {(name: keyof typeof filters, label: string) => HTMLElement} */
  const field = (name, label) => {
    const input = h("input", { type: "search", name, value: filters[name], placeholder: label, "aria-label": label });
    input.addEventListener("input", () => {
      filters[name] = input.value.trim();
      clearTimeout(typing);
      typing = setTimeout(() => signal.aborted || apply(), TYPING_MILLIS);
    });
    return input;
  };
  /** @type {(state: keyof typeof pagers, signal: AbortSignal) => Promise<QueryPage>} */
  const list = (state, signal) =>
    api.get(`/queries${search({ ...filters, state, limit: PAGE_SIZE, before: pagers[state].before })}`, { signal });

  const lists = h("div");
  /** @type {Live} */
  const view = live(lists, signal, {
    // In this order, a query that ends in between is in both lists, and never in neither.
    load: async (signal) => ({ active: await list("active", signal), past: await list("past", signal) }),
    draw: ({ active, past }) => {
      const going = active.queries.filter(({ id }) => !past.queries.some((query) => query.id === id));
      const noMatch =
        (filters.search || filters.user) &&
        empty("search", "No query matches", "Try fewer words. A user's name has to be whole.");
      return [
        card(
          "Running and queued",
          pagers.active.buttons(active.next, view.reload),
          (!going.length && noMatch) || activeQueries(going, view),
        ),
        card(
          "History",
          pagers.past.buttons(past.next, view.reload),
          (!past.queries.length && noMatch) || pastQueries(past.queries),
        ),
      ];
    },
  });
  const summary = me.admin ? "Every user's statements, running and past." : "Your statements, running and past.";
  root.classList.add("stack");
  root.append(
    heading("Queries", summary, field("search", "Search the SQL"), me.admin && field("user", "User name")),
    lists,
  );
}

/**
 * @param {Query[]} queries
 * @param {Live} view
 */
export function activeQueries(queries, view) {
  if (!queries.length) {
    return empty(
      "query",
      "Nothing is running",
      "Connect a client, or ",
      h("a", { href: "#/editor" }, "write a query"),
      ".",
    );
  }
  return table(queries, (query) => query.id, [
    ["State", stateOf],
    ["Statement", link, "wide"],
    ["User", (query) => query.user],
    ["Group", (query) => query.resource_group],
    ["Progress", (query) => meter(query.progress, "Progress")],
    ["Memory", (query) => bytes(query.memory_bytes), "number"],
    ["Time", (query) => duration(query.duration_ms), "number"],
    [
      "Action",
      (query) => h("button", { class: "button small danger", onclick: () => cancel(query, view) }, "Cancel"),
      "action",
    ],
  ]);
}

/** @param {Query[]} queries */
function pastQueries(queries) {
  if (!queries.length)
    return empty("query", "No query has ended yet", "Each one stays here, with its log and its plan.");
  return table(queries, (query) => query.id, [
    ["State", stateOf],
    [
      "Statement",
      (query) => [link(query), query.error && h("small", { class: "cause" }, excerpt(cause(query.error.message)))],
      "wide",
    ],
    ["User", (query) => query.user],
    ["Started", (query) => moment(query.created)],
    ["Rows", (query) => count(query.modified_rows ?? query.rows), "number"],
    ["Peak memory", (query) => bytes(query.peak_memory_bytes), "number"],
    ["Time", (query) => duration(query.duration_ms), "number"],
  ]);
}

/** @param {Query} query */
export function stateOf({ state, queue_place: place }) {
  return state === "queued" && place !== null ? badge(state, `Queued, no. ${place}`) : badge(state);
}

/**
 * @param {Query} query
 * @param {Live} view
 */
export async function cancel({ id, user, statement }, view) {
  const question = {
    title: `Cancel this query of ${user}?`,
    body: ["Its client gets an error, and keeps its session.", h("pre", {}, excerpt(statement))],
    action: "Cancel the query",
    done: "The query was told to stop.",
  };
  await confirmThen(question, () => api.post(path`/queries/${id}/cancel`));
  await view.reload();
}

/** @param {Query} query */
function link({ id, statement }) {
  return h("a", { class: "mono", href: path`#/queries/${id}` }, excerpt(statement) || "(empty)");
}

/** @param {string} text */
function excerpt(text) {
  const line = text.replace(/\s+/g, " ").trim();
  return line.length > EXCERPT_LENGTH ? `${line.slice(0, EXCERPT_LENGTH)}…` : line;
}
