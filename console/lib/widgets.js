// The small parts that pages share. styles/widgets.css has their looks.

import { messageOf } from "./api.js";
import { h } from "./dom.js";
import { percent, UNKNOWN, words } from "./format.js";
import { icon } from "./icons.js";

/** @import { Child, Children } from "./dom.js" */
/** @import { IconName } from "./icons.js" */

const TONES = {
  active: ["running", "streaming", "busy", "etl", "loading"],
  waiting: ["queued", "suspended", "pending", "starting", "retiring", "draining"],
  good: ["finished", "success", "ready", "serving"],
  bad: ["failed", "timed_out"],
};

/** @param {string} state Of a query, job, engine or gateway. */
export function badge(state, label = words(state)) {
  const tone = Object.entries(TONES).find(([, states]) => states.includes(state.toLowerCase()))?.[0];
  return h("span", { class: `badge ${tone ?? ""}` }, label);
}

/**
 * A bar and its percentage.
 * @param {number | null} fraction
 * @param {string} label What it measures, for screen readers.
 */
export function meter(fraction, label, text = percent(fraction)) {
  if (fraction === null) return UNKNOWN;
  return h("span", { class: "meter" }, h("progress", { value: fraction, "aria-label": label }), h("span", {}, text));
}

/**
 * @param {Child} title
 * @param {Child} summary
 * @param {Children} actions
 */
export function heading(title, summary, ...actions) {
  return h(
    "header",
    { class: "heading" },
    h("div", {}, h("h1", {}, title), h("p", { class: "muted" }, summary)),
    h("div", { class: "actions" }, actions),
  );
}

/**
 * @param {string} title
 * @param {Child} aside Stands beside the title.
 * @param {Children} children
 */
export function card(title, aside, ...children) {
  return h(
    "section",
    { class: "card", key: title, "aria-label": title },
    h("header", {}, h("h2", {}, title), h("div", { class: "actions muted" }, aside)),
    children,
  );
}

/** @param {[string, Child][]} pairs */
export function facts(pairs) {
  const fact = (/** @type {[string, Child]} */ [name, value]) =>
    h("div", { key: name }, h("dt", {}, name), h("dd", {}, value ?? UNKNOWN));
  return h("dl", { class: "facts" }, pairs.map(fact));
}

/**
 * @param {IconName} picture
 * @param {string} title
 * @param {Children} advice
 */
export function empty(picture, title, ...advice) {
  return h(
    "div",
    { class: "empty", key: "empty" },
    h("span", { class: "cell" }, icon(picture)),
    h("strong", {}, title),
    h("p", {}, advice),
  );
}

export function loading() {
  return h("div", { class: "loading", key: "loading", role: "status" }, "Loading…");
}

/**
 * @param {"bad" | "waiting"} tone
 * @param {Children} children
 */
export function notice(tone, ...children) {
  const role = tone === "bad" ? "alert" : "status";
  return h("div", { class: `notice ${tone}`, key: tone, role }, icon("alert"), h("div", {}, children));
}

/** @param {unknown} error */
export function failure(error) {
  return notice("bad", messageOf(error));
}

/**
 * A few choices side by side, of which one holds.
 * @template {string | number} Value
 * @param {string} name
 * @param {[value: Value, label: string, picture?: IconName][]} choices A picture stands in for its label.
 * @param {Value} current
 * @param {(value: Value) => unknown} choose
 */
export function segments(name, choices, current, choose) {
  const labels = choices.map(([value, label, picture]) =>
    h(
      "label",
      { title: picture && label },
      h("input", {
        type: "radio",
        name,
        "aria-label": label,
        checked: value === current,
        onchange: () => choose(value),
      }),
      picture ? icon(picture) : label,
    ),
  );
  return h("div", { class: "segments", role: "radiogroup", "aria-label": name }, labels);
}

/**
 * The way back from an item to its list.
 * @param {string} href
 * @param {string} title
 */
export function backLink(href, title) {
  return h("a", { class: "back", href }, icon("left"), title);
}
