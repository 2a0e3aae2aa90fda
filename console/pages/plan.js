// Draws a plan as a tree. Rows flow upwards, along lines as thick as they are many, and time fills an operator with honey.

import { h, svg } from "../lib/dom.js";
import { compact, count, duration, percent, UNKNOWN } from "../lib/format.js";
import { icon } from "../lib/icons.js";
import { card, facts } from "../lib/widgets.js";
import { gist, title } from "./plan-labels.js";
import { layOut } from "./plan-layout.js";

/** @import { Place } from "./plan-layout.js" */
/** @import { Operator } from "./types.js" */
/** @typedef {(place: Place) => number} Share */

const BOX = { width: 204, height: 66 };
const STEP = { x: BOX.width + 18, y: BOX.height + 24 };
const ZOOMS = [0.3, 0.45, 0.6, 0.8, 1];
/** The share of all operators' time from which one stands out. */
const COSTLY = 0.15;
const MOST_LISTED = 5;

export class PlanView {
  #root;
  #redraw;
  #zoom = ZOOMS.length - 1;
  /** @type {string | null} */
  #selected = null;

  /**
   * @param {HTMLElement} root Where the plan is drawn.
   * @param {() => void} redraw
   */
  constructor(root, redraw) {
    this.#root = root;
    this.#redraw = redraw;
  }

  /** @param {Operator} plan */
  draw(plan) {
    const places = layOut(plan);
    const time = (/** @type {Place} */ place) => place.operator.time_ms ?? 0;
    const total = places.reduce((sum, place) => sum + time(place), 0);
    /** @type {Share} */
    const share = (place) => (total ? time(place) / total : 0);
    const costliest = places
      .filter(time)
      .sort((a, b) => time(b) - time(a))
      .slice(0, MOST_LISTED);
    if (this.#selected === null) queueMicrotask(() => this.#centre());
    const selected = places.find(({ id }) => id === this.#selected) ?? costliest[0] ?? places[0];
    this.#selected = selected.id;

    return card(
      "Plan",
      [this.#zoomButton("Zoom out", "minus", -1), percent(ZOOMS[this.#zoom]), this.#zoomButton("Zoom in", "plus", 1)],
      h(
        "div",
        { class: "plan" },
        h("div", { class: "comb" }, this.#tree(places, selected, share)),
        h("aside", { "aria-label": "Operator" }, this.#ranking(costliest, share), details(selected, share)),
      ),
    );
  }

  /**
   * @param {Place[]} places
   * @param {Place} selected
   * @param {Share} share
   */
  #tree(places, selected, share) {
    const width = Math.max(...places.map(({ column }) => column)) * STEP.x + BOX.width;
    const height = Math.max(...places.map(({ depth }) => depth)) * STEP.y + BOX.height;
    const mostRows = Math.max(1, ...places.map(({ operator }) => operator.rows ?? 0));
    const onkeydown = (/** @type {KeyboardEvent} */ event) => {
      const moves = neighbours(places, selected);
      if (!(event.key in moves) || event.altKey) return;
      event.preventDefault();
      this.#select(moves[event.key] ?? selected);
      this.#selectedBox()?.focus();
    };
    const style = { width: `${width}px`, height: `${height}px`, zoom: String(ZOOMS[this.#zoom]) };
    return h(
      "div",
      { role: "tree", "aria-label": "Operators", style, onkeydown },
      svg(
        "svg",
        { width, height, "aria-hidden": "true" },
        places.map((place) => edge(place, mostRows)),
      ),
      places.map((place) => this.#box(place, share(place))),
    );
  }

  /**
   * @param {Place} place
   * @param {number} share
   */
  #box(place, share) {
    const { rows, time_ms } = place.operator;
    const isSelected = place.id === this.#selected;
    return h(
      "div",
      {
        key: place.id,
        class: share >= COSTLY ? "operator costly" : "operator",
        role: "treeitem",
        "aria-level": place.depth + 1,
        "aria-selected": String(isSelected),
        tabindex: isSelected ? 0 : -1,
        style: {
          left: `${place.column * STEP.x}px`,
          top: `${place.depth * STEP.y}px`,
          width: `${BOX.width}px`,
          height: `${BOX.height}px`,
          "--share": percent(share),
        },
        onclick: () => this.#select(place),
      },
      h(
        "div",
        {},
        h("strong", {}, title(place.operator)),
        share >= 0.01 && h("span", { class: "share" }, percent(share)),
      ),
      h("code", {}, gist(place.operator)),
      h(
        "div",
        {},
        h("span", {}, rows === null ? UNKNOWN : `${compact(rows)} ${rows === 1 ? "row" : "rows"}`),
        h("span", {}, duration(time_ms)),
      ),
    );
  }

  /**
   * @param {Place[]} costliest
   * @param {Share} share
   */
  #ranking(costliest, share) {
    const entries = costliest.map((place) => {
      const onclick = () => {
        this.#select(place);
        this.#centre();
      };
      const attributes = { key: place.id, "aria-pressed": String(place.id === this.#selected), onclick };
      return h(
        "button",
        { ...attributes, style: { "--share": percent(share(place)) } },
        h("span", {}, title(place.operator), " ", h("small", { class: "muted" }, gist(place.operator))),
        h("span", {}, duration(place.operator.time_ms)),
      );
    });
    return entries.length > 0 && h("div", { class: "ranking", key: "ranking" }, h("h3", {}, "Most time"), entries);
  }

  /**
   * @param {string} label
   * @param {"minus" | "plus"} picture
   * @param {number} step
   */
  #zoomButton(label, picture, step) {
    const isPossible = this.#zoom + step in ZOOMS;
    const onclick = () => {
      if (!isPossible) return;
      this.#zoom += step;
      this.#redraw();
      this.#centre();
    };
    return h(
      "button",
      { class: "button small", "aria-label": label, "aria-disabled": String(!isPossible), onclick },
      icon(picture),
    );
  }

  /** @param {Place} place */
  #select(place) {
    this.#selected = place.id;
    this.#redraw();
  }

  #selectedBox() {
    return /** @type {HTMLElement | null} */ (this.#root.querySelector('.operator[aria-selected="true"]'));
  }

  /** `scrollIntoView` would move the page too. */
  #centre() {
    const box = this.#selectedBox();
    const comb = box?.closest(".comb");
    if (!box || !comb) return;
    const [inner, outer] = [box.getBoundingClientRect(), comb.getBoundingClientRect()];
    comb.scrollBy(
      inner.x - outer.x + (inner.width - outer.width) / 2,
      inner.y - outer.y + (inner.height - outer.height) / 2,
    );
  }
}

/**
 * @param {Place} place
 * @param {number} mostRows
 */
function edge({ operator, parent, column, depth }, mostRows) {
  if (!parent) return null;
  const [from, to] = [column, parent.column].map((it) => it * STEP.x + BOX.width / 2);
  const [bottom, top] = [depth * STEP.y, parent.depth * STEP.y + BOX.height];
  const middle = (bottom + top) / 2;
  const thickness = 1.5 + 6 * Math.sqrt((operator.rows ?? 0) / mostRows);
  return svg("path", { d: `M${from} ${bottom}V${middle}H${to}V${top}`, "stroke-width": thickness.toFixed(1) });
}

/**
 * Where each key leads from an operator.
 * @param {Place[]} places
 * @param {Place} from
 * @returns {Record<string, Place | null | undefined>}
 */
function neighbours(places, from) {
  const level = places.filter(({ depth }) => depth === from.depth);
  return {
    ArrowUp: from.parent,
    ArrowDown: places.find(({ parent }) => parent === from),
    ArrowLeft: level[level.indexOf(from) - 1],
    ArrowRight: level[level.indexOf(from) + 1],
    Home: places[0],
  };
}

/**
 * @param {Place} place
 * @param {Share} share
 */
function details(place, share) {
  const { name, detail, rows, time_ms, children } = place.operator;
  return h(
    "div",
    { key: "details" },
    h("h3", {}, name),
    facts([
      ["Rows in", children.map((child) => count(child.rows)).join(" + ") || null],
      ["Rows out", count(rows)],
      ["Operator time", duration(time_ms)],
      ["Share of time", time_ms === null ? null : percent(share(place))],
    ]),
    detail && h("pre", {}, detail),
  );
}
