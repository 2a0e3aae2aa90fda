// The gateway at a glance: its figures and charts, who runs what, the resource groups, and the other gateways.

import { api } from "../lib/api.js";
import { confirmThen } from "../lib/dialogs.js";
import { h } from "../lib/dom.js";
import { bytes, compact, count, duration, moment } from "../lib/format.js";
import { live } from "../lib/live.js";
import { table } from "../lib/table.js";
import { badge, card, empty, heading, meter, notice, segments } from "../lib/widgets.js";
import { drawChart } from "./chart.js";
import { activeQueries } from "./queries.js";

/** @import { Live } from "../lib/live.js" */
/** @import { Context, Me } from "../shell/router.js" */
/** @import { Chart } from "./chart.js" */
/** @import { Gateways, Overview, QueryPage, ResourceGroup, Sample } from "./types.js" */

const MINUTES = [1, 5, 15];
const MOST_QUERIES = 5;
const [AMBER, BLUE, RED] = ["var(--amber)", "var(--blue)", "var(--bad)"];

/**
 * Each part loads by itself, so that a ZooKeeper or a metastore that is away does not hold up the charts.
 * @param {HTMLElement} root
 * @param {Context} context
 */
export function mount(root, { me, signal }) {
  const parts = [activity, running, resourceGroups, gateways].map((show) => {
    const part = h("div");
    show(part, signal, me);
    return part;
  });
  root.classList.add("stack");
  root.append(...parts);
}

/** @typedef {(root: HTMLElement, signal: AbortSignal, me: Me) => void} Part */

/** @type {Part} */
function activity(root, signal, me) {
  let minutes = 5;
  /** @type {number | null} */
  let cursor = null;
  const point = (/** @type {number | null} */ time) => {
    cursor = time;
    view.redraw();
  };
  const choose = (/** @type {number} */ value) => {
    minutes = value;
    view.redraw();
  };
  /** @type {Live} */
  const view = live(root, signal, {
    load: (signal) => api.get("/overview", { signal }),
    draw: (/** @type {Overview} */ overview) => {
      const { address, started, draining } = overview.gateway;
      const all = overview.samples.map((sample) => ({ ...sample, at: Date.parse(sample.time) }));
      // The gateway's clock, since the browser's may be wrong.
      const end = all.at(-1)?.at ?? Date.parse(started);
      const samples = all.slice(-Math.round((minutes * 60_000) / overview.interval_ms));
      // A sample is dated at the end of its interval.
      const start = Math.min(end - minutes * 60_000 + overview.interval_ms, samples[0]?.at ?? end);
      const timeline = { samples, start, end, cursor, point };
      return [
        heading(
          "Overview",
          [badge(draining ? "draining" : "serving"), ` ${address}, up since ${moment(started)}`],
          segments(
            "Period",
            MINUTES.map((value) => [value, `${value} min`]),
            minutes,
            choose,
          ),
          me.admin &&
            !draining &&
            h("button", { class: "button danger", onclick: () => drain(address).then(view.reload) }, "Drain"),
        ),
        draining &&
          notice("waiting", "This gateway is draining. It takes no new sessions, and exits once its work is done."),
        tiles(overview, samples, minutes),
        h(
          "div",
          { class: "charts", key: "charts" },
          charts(overview).map((chart) => drawChart(chart, timeline)),
        ),
      ];
    },
  });
}

/**
 * @param {Overview} overview
 * @param {Sample[]} samples
 * @param {number} minutes
 */
function tiles({ sessions, engines }, samples, minutes) {
  const total = (/** @type {"finished" | "failed"} */ name) => samples.reduce((sum, sample) => sum + sample[name], 0);
  /** @type {[string, number | undefined, string][]} */
  const figures = [
    ["Running", samples.at(-1)?.running, "#/queries"],
    ["Queued", samples.at(-1)?.queued, "#/queries"],
    [`Finished in ${minutes} min`, total("finished"), "#/queries"],
    [`Failed in ${minutes} min`, total("failed"), "#/queries"],
    ["Open sessions", sessions, "#/sessions"],
    ["Engines", engines, "#/engines"],
  ];
  const links = figures.map(([name, value, href]) =>
    h("a", { href }, h("span", {}, name), h("strong", {}, count(value))),
  );
  return h("div", { class: "card tiles", key: "tiles" }, links);
}

/**
 * @param {Overview} overview
 * @returns {Chart<Sample>[]}
 */
function charts({ interval_ms, memory_limit_bytes }) {
  const perSecond = 1000 / interval_ms;
  return [
    {
      title: "Queries per second",
      format: compact,
      series: [
        { name: "Finished", color: AMBER, value: (sample) => sample.finished * perSecond },
        { name: "Failed", color: RED, value: (sample) => sample.failed * perSecond },
      ],
    },
    {
      title: "Latency",
      format: duration,
      series: [
        { name: "Median", color: AMBER, value: (sample) => sample.latency_p50_ms },
        { name: "p95", color: BLUE, value: (sample) => sample.latency_p95_ms },
      ],
    },
    {
      title: "Queue",
      format: count,
      series: [
        { name: "Running", color: BLUE, value: (sample) => sample.running },
        { name: "Queued", color: AMBER, value: (sample) => sample.queued },
      ],
    },
    {
      title: "Memory",
      format: bytes,
      base: 1024,
      series: [
        {
          name: `Queries (limit ${bytes(memory_limit_bytes)})`,
          color: AMBER,
          value: (sample) => sample.query_memory_bytes,
        },
        { name: "Resident", color: BLUE, value: (sample) => sample.resident_bytes },
      ],
    },
  ];
}

/** @param {string} address */
function drain(address) {
  const question = {
    title: `Drain ${address}?`,
    body: "The gateway leaves ZooKeeper, refuses new sessions, and exits once its work is done. This console goes with it, and cannot start it again.",
    action: "Drain the gateway",
    done: "The gateway is draining.",
  };
  return confirmThen(question, () => api.post("/drain"));
}

/** @type {Part} */
function running(root, signal) {
  /** @type {Live} */
  const view = live(root, signal, {
    load: (signal) => api.get(`/queries?state=active&limit=${MOST_QUERIES}`, { signal }),
    draw: (/** @type {QueryPage} */ { queries, next }) =>
      card(
        "Running and queued",
        h("a", { href: "#/queries" }, next === null ? "All queries" : `These are the newest ${MOST_QUERIES}. See all`),
        activeQueries(queries, view),
      ),
  });
}

/** @type {Part} */
function resourceGroups(root, signal) {
  const share = (/** @type {ResourceGroup} */ { name, memory_bytes: used, memory_limit_bytes: limit }) =>
    meter(limit ? used / limit : 0, `Memory of ${name}`, `${bytes(used)} of ${bytes(limit)}`);
  live(root, signal, {
    load: (signal) => api.get("/resource-groups", { signal }),
    draw: (/** @type {{resource_groups: ResourceGroup[]}} */ { resource_groups: groups }) =>
      card(
        "Resource groups",
        null,
        groups.length
          ? table(groups, (group) => group.id, [
              ["Group", (group) => h("strong", {}, group.name)],
              ["Running", (group) => count(group.running), "number"],
              ["Queued", (group) => count(group.queued), "number"],
              ["Suspended", (group) => count(group.suspended), "number"],
              ["Parked", (group) => count(group.parked), "number"],
              ["CPU", (group) => `${group.cpu_percent}%`, "number"],
              ["Memory", share],
            ])
          : empty("overview", "None of your statements is in a group", "A group shows here while you run one in it."),
      ),
  });
}

/** @type {Part} */
function gateways(root, signal) {
  live(root, signal, {
    load: (signal) => api.get("/gateways", { signal }),
    draw: (/** @type {Gateways} */ answer) => card("Gateways in ZooKeeper", null, gatewayList(answer)),
  });
}

/** @param {Gateways} answer */
function gatewayList({ zookeeper, gateways }) {
  if (!zookeeper) {
    const advice = ["To let clients choose among several, start each with ", h("code", {}, "--zookeeper HOSTS"), "."];
    return empty("overview", "This gateway stands alone", advice);
  }
  if (!gateways.length) return empty("alert", "No gateway is registered", "Clients that ask ZooKeeper cannot connect.");
  return table(gateways, (gateway) => gateway.address, [
    [
      "Address",
      ({ address, is_this }) =>
        h("div", {}, h("strong", {}, address), " ", is_this && badge("serving", "This gateway")),
    ],
    ["Version", (gateway) => gateway.version],
    ["Registered", (gateway) => moment(gateway.registered)],
  ]);
}
