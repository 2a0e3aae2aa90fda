// The bar between two panes, which the pointer or the arrow keys move.

import { h } from "../lib/dom.js";

const [LEAST, MOST, STEP] = [12, 80, 4];

/**
 * It keeps a CSS variable of its parent at its own place there, in percent.
 * @param {string} label
 * @param {"horizontal" | "vertical"} orientation
 * @param {string} variable
 * @param {number} percent
 */
export function splitter(label, orientation, variable, percent) {
  const [less, more] = orientation === "horizontal" ? ["ArrowUp", "ArrowDown"] : ["ArrowLeft", "ArrowRight"];
  const bar = h("div", {
    class: "splitter",
    role: "separator",
    tabindex: 0,
    "aria-label": label,
    "aria-orientation": orientation,
    "aria-valuenow": percent,
    onpointerdown: (event) => {
      event.preventDefault();
      bar.setPointerCapture(event.pointerId);
    },
    onpointermove: ({ pointerId, x, y }) => {
      const box = bar.parentElement?.getBoundingClientRect();
      if (!box || !bar.hasPointerCapture(pointerId)) return;
      moveTo(100 * (orientation === "horizontal" ? (y - box.top) / box.height : (x - box.left) / box.width));
    },
    onkeydown: ({ key }) => {
      if (key === less || key === more) moveTo(Number(bar.ariaValueNow) + (key === more ? STEP : -STEP));
    },
  });
  /** @param {number} wanted */
  function moveTo(wanted) {
    const place = Math.max(LEAST, Math.min(wanted, MOST));
    bar.ariaValueNow = String(Math.round(place));
    bar.parentElement?.style.setProperty(variable, `${place}%`);
  }
  return bar;
}
