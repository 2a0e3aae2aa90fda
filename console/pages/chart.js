// A chart of samples over time. The lines stretch with the page, so the labels are HTML around them.

import { h, svg } from "../lib/dom.js";
import { clock } from "../lib/format.js";
import { card } from "../lib/widgets.js";

/** @import { Figure } from "../lib/format.js" */

/**
 * @template Sample
 * @typedef {object} Chart
 * @property {string} title
 * @property {(value: Figure) => string} format
 * @property {number} [base] What the top of the axis is a round number in: 1024 for bytes.
 * @property {{name: string, color: string, value: (sample: Sample) => number | null}[]} series
 */

/**
 * What all the charts of a page show. The cursor is the time of the sample that the user points at.
 * @template Sample
 * @typedef {object} Timeline
 * @property {(Sample & {at: number})[]} samples Oldest first.
 * @property {number} start
 * @property {number} end
 * @property {number | null} cursor
 * @property {(cursor: number | null) => void} point
 */

const WIDTH = 1000;
const HEIGHT = 100;

/**
 * @template Sample
 * @param {Chart<Sample>} chart
 * @param {Timeline<Sample>} timeline
 */
export function drawChart({ title, format, base = 1000, series }, timeline) {
  const { samples, start, end, cursor, point } = timeline;
  const top = roundUp(Math.max(0, ...series.flatMap(({ value }) => samples.map((it) => value(it) ?? 0))), base);
  const x = (/** @type {number} */ time) => ((time - start) / (end - start)) * WIDTH;
  const y = (/** @type {number} */ value) => HEIGHT * (1 - value / top);
  const pointed = samples.findIndex(({ at }) => at === cursor);
  const index = pointed < 0 ? samples.length - 1 : pointed;
  const shown = samples[index];
  const readings = series.map(({ name, color, value }) => ({ name, color, text: format(shown && value(shown)) }));

  const lines = series.map(({ color, value }) => {
    const runs = unbrokenRuns(samples, value).map((run) => run.map(([at, value]) => [x(at), y(value)]));
    const trace = (/** @type {number[][]} */ run) => run.map((xy) => xy.map((it) => it.toFixed(1))).join(" ");
    // `h0` gives a lone sample a length, so that its round ends show as a dot.
    const line = runs.map((run) => `M${trace(run)}h0`);
    const area = runs.map((run) => `M${trace(run)}V${HEIGHT}H${run[0][0].toFixed(1)}z`);
    const dots = runs.filter((run) => run.length === 1).map((run) => `M${trace(run)}h0`);
    const paths = Object.entries({ area, line, dots }).map(([name, parts]) =>
      svg("path", { class: name, d: parts.join("") }),
    );
    return svg("g", { style: { color } }, paths);
  });

  const plot = h(
    "div",
    {
      class: "plot",
      tabindex: 0,
      role: "slider",
      "aria-label": `${title} over time`,
      "aria-valuemin": 0,
      "aria-valuemax": Math.max(samples.length - 1, 0),
      "aria-valuenow": Math.max(index, 0),
      "aria-valuetext": shown && [clock(shown.at), ...readings.map(({ name, text }) => `${name} ${text}`)].join(", "),
      onpointermove: (event) => point(timeUnder(event, timeline)),
      onpointerleave: () => point(null),
      onblur: () => point(null),
      onkeydown: (event) => {
        const target = { ArrowLeft: index - 1, ArrowRight: index + 1, Home: 0, End: samples.length - 1 }[event.key];
        if (target === undefined || event.altKey) return;
        event.preventDefault();
        point(samples[target]?.at ?? cursor);
      },
    },
    svg(
      "svg",
      { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, preserveAspectRatio: "none", "aria-hidden": "true" },
      svg("path", { class: "rules", d: [0, HEIGHT / 2, HEIGHT].map((at) => `M0 ${at}H${WIDTH}`).join("") }),
      lines.reverse(),
      pointed >= 0 && svg("path", { class: "cursor", d: `M${x(shown.at)} 0V${HEIGHT}` }),
    ),
  );
  const legend = readings.map(({ name, color, text }) =>
    h("span", { class: "reading", style: { "--swatch": color } }, name, h("strong", {}, text)),
  );
  const axis = (/** @type {string} */ name, /** @type {string[]} */ labels) =>
    h(
      "div",
      { class: `axis ${name}`, "aria-hidden": "true" },
      labels.map((label) => h("span", {}, label)),
    );
  const times = [start, (start + end) / 2, end].map(clock);
  return card(
    title,
    [pointed >= 0 && h("time", {}, clock(shown.at)), legend],
    h("div", { class: "chart" }, axis("values", [top, top / 2, 0].map(format)), plot, axis("times", times)),
  );
}

/**
 * The least round number, with a whole half, that is at least `value`.
 * @param {number} value
 * @param {number} base
 */
function roundUp(value, base) {
  const steps = [2, 4, 6, 10, 20, 30, 40, 60, 100, 200, 300, 400, 600, 800, base];
  for (let unit = 1; ; unit *= base) {
    const step = steps.find((step) => step * unit >= value);
    if (step) return step * unit;
  }
}

/**
 * The times and values between the samples that have none.
 * @template {{at: number}} Sample
 * @param {Sample[]} samples
 * @param {(sample: Sample) => number | null} valueIn
 */
function unbrokenRuns(samples, valueIn) {
  /** @type {[number, number][][]} */
  const runs = [[]];
  for (const sample of samples) {
    const value = valueIn(sample);
    if (value === null) runs.push([]);
    else runs.at(-1)?.push([sample.at, value]);
  }
  return runs.filter((run) => run.length);
}

/**
 * @param {PointerEvent} event
 * @param {Timeline<unknown>} timeline
 */
function timeUnder(event, { samples, start, end }) {
  const { left, width } = /** @type {Element} */ (event.currentTarget).getBoundingClientRect();
  const time = start + ((event.clientX - left) / width) * (end - start);
  const distance = (/** @type {{at: number}} */ { at }) => Math.abs(at - time);
  return samples.toSorted((a, b) => distance(a) - distance(b))[0]?.at ?? null;
}
