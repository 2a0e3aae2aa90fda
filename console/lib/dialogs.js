// Asking before an action that cannot be undone, and saying how it went.

import { messageOf } from "./api.js";
import { h } from "./dom.js";
import { icon } from "./icons.js";

/** @import { Child } from "./dom.js" */
/** @typedef {{title: string, body: Child, action: string}} Question */

const TOAST_MILLIS = 6000;
const MOST_TOASTS = 3;

/** The shell places it. A live region has to be there before its text is. */
export const toasts = h("div", { class: "toasts", "aria-live": "polite" });

/**
 * The safe answer has the focus, and Escape gives it too.
 * @param {Question} question
 * @returns {Promise<boolean>}
 */
export function confirm({ title, body, action }) {
  /** @type {HTMLDialogElement} */
  const dialog = h(
    "dialog",
    { class: "confirm", "aria-labelledby": "confirm-title", "aria-describedby": "confirm-body" },
    h("h2", { id: "confirm-title" }, title),
    h("div", { id: "confirm-body" }, body),
    h(
      "div",
      { class: "actions" },
      h("button", { class: "button", autofocus: true, onclick: () => dialog.close() }, "Go back"),
      h("button", { class: "button primary danger", onclick: () => dialog.close("yes") }, action),
    ),
  );
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => {
      dialog.remove();
      resolve(dialog.returnValue === "yes");
    });
  });
}

/**
 * Asks, acts, and reports the outcome.
 * @param {Question & {done: string}} question
 * @param {() => Promise<unknown>} act
 */
export async function confirmThen(question, act) {
  if (!(await confirm(question))) return;
  try {
    await act();
    toast(question.done);
  } catch (error) {
    toast(messageOf(error), "bad");
  }
}

/**
 * Bad news stays until it is dismissed.
 * @param {string} message
 * @param {"good" | "bad"} tone
 */
export function toast(message, tone = "good") {
  /** @type {HTMLElement} */
  const element = h(
    "div",
    { class: `toast ${tone}` },
    icon(tone === "good" ? "check" : "alert"),
    h("span", {}, message),
    h(
      "button",
      { class: "button quiet small", "aria-label": "Dismiss", onclick: () => element.remove() },
      icon("close"),
    ),
  );
  toasts.append(element);
  if (toasts.childElementCount > MOST_TOASTS) toasts.firstElementChild?.remove();
  if (tone === "good") setTimeout(() => element.remove(), TOAST_MILLIS);
}
