// Keeps a part of a page up to date, for as long as somebody can see it.

import { ApiError } from "./api.js";
import { patch } from "./dom.js";
import { failure, loading } from "./widgets.js";

/** @import { Child } from "./dom.js" */
/** @typedef {{reload: () => Promise<void>, redraw: () => void}} Live */

const INTERVAL_MILLIS = 2000;

/**
 * Loads and draws until `signal` is aborted. After a failure the last data stays, under the error.
 * @template Data
 * @param {HTMLElement} root
 * @param {AbortSignal} signal
 * @param {object} view
 * @param {(signal: AbortSignal) => Promise<Data>} view.load
 * @param {(data: Data) => Child} view.draw
 * @param {(data: Data) => boolean} [view.isFinal] Whether the data can no longer change.
 * @returns {Live}
 */
export function live(root, signal, { load, draw, isFinal }) {
  /** @type {Data | undefined} */
  let data;
  /** @type {unknown} */
  let error;
  let request = new AbortController();
  let timer = 0;

  const isOver = () => data !== undefined && isFinal?.(data);
  const redraw = () =>
    patch(root, error ? failure(error) : null, data === undefined ? !error && loading() : draw(data));

  async function reload() {
    clearTimeout(timer);
    // An earlier answer must not arrive after this one.
    request.abort();
    request = new AbortController();
    const own = AbortSignal.any([signal, request.signal]);
    if (!document.hidden && !root.closest("[hidden]")) {
      try {
        data = await load(own);
        error = undefined;
      } catch (cause) {
        error = isShownByShell(cause) ? undefined : cause;
      }
    }
    if (own.aborted) return;
    if (!isOver()) timer = setTimeout(reload, INTERVAL_MILLIS);
    redraw();
  }

  document.addEventListener("visibilitychange", () => isOver() || reload(), { signal });
  signal.addEventListener("abort", () => clearTimeout(timer));
  root.classList.add("stack");
  patch(root, loading());
  timer = setTimeout(reload);
  return { reload, redraw };
}

/** @param {unknown} error A lost connection, or an expired login. */
function isShownByShell(error) {
  return error instanceof ApiError && [0, 401].includes(error.status);
}
