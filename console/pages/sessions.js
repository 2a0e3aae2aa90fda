import { api, path } from "../lib/api.js";
import { confirmThen } from "../lib/dialogs.js";
import { h } from "../lib/dom.js";
import { count, plural, seconds } from "../lib/format.js";
import { live } from "../lib/live.js";
import { table } from "../lib/table.js";
import { card, empty, heading } from "../lib/widgets.js";

/** @import { Live } from "../lib/live.js" */
/** @import { Context } from "../shell/router.js" */
/** @import { Session } from "./types.js" */

/**
 * @param {HTMLElement} root
 * @param {Context} context
 */
export function mount(root, { me, signal }) {
  const list = h("div");
  /** @type {Live} */
  const view = live(list, signal, {
    load: (signal) => api.get("/sessions", { signal }),
    draw: (/** @type {{sessions: Session[]}} */ { sessions }) =>
      card(
        "Open sessions",
        plural(sessions.length, "session"),
        sessions.length
          ? table(sessions, (session) => session.id, [
              ["User", (session) => h("strong", {}, session.user)],
              ["Session", (session) => h("code", { class: "muted" }, session.id), "wide"],
              ["Database", (session) => session.database],
              ["Engine", (session) => session.engine],
              ["Operations", (session) => count(session.operations), "number"],
              ["Age", (session) => seconds(session.age_seconds), "number"],
              ["Idle", (session) => seconds(session.idle_seconds), "number"],
              [
                "Action",
                (session) =>
                  h("button", { class: "button small danger", onclick: () => kill(session).then(view.reload) }, "Kill"),
                "action",
              ],
            ])
          : empty(
              "session",
              "No session is open",
              "Each client that connects, such as beeline or the SQL editor, opens one.",
            ),
      ),
  });
  root.classList.add("stack");
  root.append(heading("Sessions", me.admin ? "Every client of this gateway." : "Your clients of this gateway."), list);
}

/** @param {Session} session */
function kill({ id, user }) {
  const question = {
    title: `Kill this session of ${user}?`,
    body: ["Its statements are cancelled, and its settings and temporary tables are lost.", h("pre", {}, id)],
    action: "Kill the session",
    done: "The session was killed.",
  };
  return confirmThen(question, () => api.delete(path`/sessions/${id}`));
}
