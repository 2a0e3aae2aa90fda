import { svg } from "./dom.js";

/** Outlines on a grid of 20. */
const PATHS = {
  alert: "M10 3 18 16.5H2zM10 8v4m0 2.2v.1",
  check: "m4 10.5 4 4 8-9",
  close: "m5 5 10 10M15 5 5 15",
  column: "M7 3h6v14H7zM7 7.5h6",
  copy: "M7 7h10v10H7zM13 4V3H3v10h1",
  dark: "M16.5 12A7 7 0 0 1 8 3.5a7 7 0 1 0 8.5 8.5z",
  database: "M4 5c0-3 12-3 12 0S4 8 4 5v10c0 3 12 3 12 0V5M4 10c0 3 12 3 12 0",
  down: "m5 8 5 5 5-5",
  download: "M10 3v10M6 9l4 4 4-4M4 17h12",
  editor: "M2.5 4h15v12h-15zM6 8l2.5 2L6 12m5 0h3",
  engine: "M5 5h10v10H5zM8.5 8.5h3v3h-3zM8 2v3m4-3v3M8 15v3m4-3v3M2 8h3m-3 4h3m10-4h3m-3 4h3",
  job: "M10 2.5v9M6.5 8l3.5 3.5L13.5 8M3 11v6h14v-6",
  left: "m12 5-5 5 5 5",
  light: "M10 7a3 3 0 1 0 0 6 3 3 0 0 0 0-6zm0-5v2m0 12v2M2 10h2m12 0h2M4.5 4.5l1 1m9 9 1 1m0-11-1 1m-9 9-1 1",
  logout: "M8 3H4v14h4m5-11 4 4-4 4m4-4H8",
  minus: "M4 10h12",
  overview: "m10 2 7 4v8l-7 4-7-4V6zM6 11l2.5-3 3 4L14 9",
  play: "M6 4v12l10-6z",
  plus: "M4 10h12m-6-6v12",
  query: "M3 5h14M3 10h14M3 15h8",
  refresh: "M16.5 10a6.5 6.5 0 1 1-2-4.7L16.5 7m0-4v4h-4",
  right: "m8 5 5 5-5 5",
  search: "M9 3.5a5.5 5.5 0 1 0 0 11 5.5 5.5 0 0 0 0-11zM13 13l4 4",
  session: "M10 3a3.2 3.2 0 1 0 0 6.4A3.2 3.2 0 0 0 10 3zM3.5 17c.5-6 12.5-6 13 0",
  stop: "M5 5h10v10H5z",
  system: "M2.5 4h15v9.5h-15zM7 17h6m-3-3.5V17",
  table: "M3 4h14v12H3zM3 8h14M8 8v8",
  view: "M2 10c4-7 12-7 16 0-4 7-12 7-16 0zm8-2a2 2 0 1 0 0 4 2 2 0 0 0 0-4z",
};

/** @typedef {keyof typeof PATHS} IconName */

/** @param {IconName} name Decoration: screen readers skip it. */
export function icon(name) {
  return svg("svg", { class: "icon", viewBox: "0 0 20 20", "aria-hidden": "true" }, svg("path", { d: PATHS[name] }));
}
