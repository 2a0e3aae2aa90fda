import { api, path } from "../lib/api.js";
import { confirmThen } from "../lib/dialogs.js";
import { h } from "../lib/dom.js";
import { bytes, count, plural, seconds } from "../lib/format.js";
import { live } from "../lib/live.js";
import { table } from "../lib/table.js";
import { badge, card, empty, heading } from "../lib/widgets.js";

/** @import { Live } from "../lib/live.js" */
/** @import { Context } from "../shell/router.js" */
/** @import { Engine } from "./types.js" */

/**
 * @param {HTMLElement} root
 * @param {Context} context
 */
export function mount(root, { signal }) {
  const list = h("div");
  /** @type {Live} */
  const view = live(list, signal, {
    load: (signal) => api.get("/engines", { signal }),
    draw: (/** @type {{engines: Engine[]}} */ { engines }) =>
      card(
        "Pool",
        plural(engines.length, "engine"),
        engines.length
          ? table(engines, (engine) => engine.id, [
              ["State", (engine) => badge(engine.state)],
              ["Engine", (engine) => h("strong", {}, `${engine.engine} ${engine.id}`)],
              ["Owner", (engine) => engine.owner && h("span", {}, engine.owner), "wide"],
              ["Queue", (engine) => engine.queue],
              ["Process", (engine) => engine.pid, "number"],
              ["Memory limit", (engine) => bytes(engine.memory_bytes), "number"],
              ["Statements", (engine) => count(engine.statements), "number"],
              ["Age", (engine) => seconds(engine.age_seconds), "number"],
              ["Idle", (engine) => seconds(engine.idle_seconds), "number"],
              [
                "Action",
                (engine) =>
                  h("button", { class: "button small danger", onclick: () => kill(engine).then(view.reload) }, "Kill"),
                "action",
              ],
            ])
          : empty("engine", "No engine is running", "The gateway starts one when a statement needs it."),
      ),
  });
  root.classList.add("stack");
  root.append(heading("Engines", "The processes that run statements. A spare waits for whoever needs one next."), list);
}

/** @param {Engine} engine */
function kill({ id, statements }) {
  const question = {
    title: `Kill engine ${id}?`,
    body: `It has ${plural(statements, "statement")}. A read that has given no rows yet may run again on another engine, and the others fail. Sessions stay open.`,
    action: "Kill the engine",
    done: `Engine ${id} was killed.`,
  };
  return confirmThen(question, () => api.delete(path`/engines/${id}`));
}
