// Shows the page that the address names after its `#`.

import { h } from "../lib/dom.js";
import { empty, failure } from "../lib/widgets.js";

/** @import { IconName } from "../lib/icons.js" */
/** @typedef {{user: string, admin: boolean, logins: boolean, version: string}} Me */

/**
 * What a page's `mount(root, context)` is given.
 * @typedef {object} Context
 * @property {Me} me
 * @property {string} id What follows the section in `#/queries/ID`, or "".
 * @property {URLSearchParams} parameters What follows the `?`.
 * @property {AbortSignal} signal Aborted when the user leaves the page.
 */

/** @typedef {() => Promise<{mount: (root: HTMLElement, context: Context) => unknown}>} Loader */
/** @typedef {{name: string, title: string, icon: IconName, page: Loader, item?: Loader}} Section */

/** @type {Section[]} */
export const SECTIONS = [
  { name: "", title: "Overview", icon: "overview", page: () => import("../pages/overview.js") },
  { name: "editor", title: "SQL editor", icon: "editor", page: () => import("../editor/page.js") },
  {
    name: "queries",
    title: "Queries",
    icon: "query",
    page: () => import("../pages/queries.js"),
    item: () => import("../pages/query.js"),
  },
  {
    name: "jobs",
    title: "Jobs",
    icon: "job",
    page: () => import("../pages/jobs.js"),
    item: () => import("../pages/job.js"),
  },
  { name: "sessions", title: "Sessions", icon: "session", page: () => import("../pages/sessions.js") },
  { name: "engines", title: "Engines", icon: "engine", page: () => import("../pages/engines.js") },
];

let visit = new AbortController();

/**
 * @param {HTMLElement} main
 * @param {Me} me
 * @returns {Section | undefined}
 */
export function route(main, me) {
  visit.abort();
  visit = new AbortController();
  const { signal } = visit;
  const [, name = "", id = "", parameters] = /^#?\/?([^/?]*)\/?([^?]*)\??(.*)$/.exec(location.hash) ?? [];
  const section = SECTIONS.find((section) => section.name === name);
  const load = id ? section?.item : section?.page;
  const root = h("div", { class: "page" });
  main.replaceChildren(root);
  document.title = `${section?.title ?? "Not found"} · Skep`;

  if (!load) {
    root.append(empty("search", "There is no such page", h("a", { href: "#/" }, "Go to the overview")));
    return undefined;
  }
  load()
    .then((page) => signal.aborted || page.mount(root, { me, id, parameters: new URLSearchParams(parameters), signal }))
    .catch((error) => root.replaceChildren(failure(error)));
  return section;
}
