// What surrounds every page: the navigation, the user, and the notice of a lost connection.

import { api, connection, messageOf } from "../lib/api.js";
import { toast, toasts } from "../lib/dialogs.js";
import { h } from "../lib/dom.js";
import { icon } from "../lib/icons.js";
import { runLogoutHooks } from "../lib/logout.js";
import { notice } from "../lib/widgets.js";
import { route, SECTIONS } from "./router.js";
import { themeSwitch } from "./theme.js";

/** @import { Me } from "./router.js" */

const RETRY_MILLIS = 2000;

/** @param {Me} me */
export function frame(me) {
  const main = h("main", { tabindex: -1 });
  const links = SECTIONS.map(({ name, title, icon: picture }) => h("a", { href: `#/${name}` }, icon(picture), title));
  const show = () => {
    const section = route(main, me);
    for (const [index, link] of links.entries()) link.ariaCurrent = SECTIONS[index] === section ? "page" : null;
  };
  addEventListener("hashchange", () => {
    show();
    main.focus({ preventScroll: true });
  });
  show();

  const logo = h("img", { src: "/console/skep.svg", alt: "", width: 30, height: 30 });
  return h(
    "div",
    { class: "frame" },
    h("button", { class: "button primary skip", onclick: () => main.focus() }, "Skip to the page"),
    h(
      "header",
      { class: "sidebar" },
      h("div", { class: "brand" }, logo, h("strong", {}, "Skep"), h("span", {}, me.version)),
      h("nav", { "aria-label": "Pages" }, links),
      h("div", { class: "account" }, user(me), themeSwitch()),
    ),
    h("div", { class: "stage" }, connectionNotice(), main),
    toasts,
  );
}

/** @param {Me} me */
function user(me) {
  const role = me.logins ? (me.admin ? "Admin" : "User") : "Logins are off";
  return h(
    "div",
    { class: "user" },
    h("span", { class: "cell", "aria-hidden": "true" }, [...me.user][0]?.toUpperCase()),
    h("div", {}, h("strong", { title: me.user }, me.user), h("span", {}, role)),
    me.logins &&
      h(
        "button",
        { class: "button quiet", title: "Log out", "aria-label": "Log out", onclick: logOut },
        icon("logout"),
      ),
  );
}

async function logOut() {
  try {
    await runLogoutHooks();
    await api.post("/logout");
  } catch (error) {
    toast(`You are still logged in. ${messageOf(error)}`, "bad");
    return;
  }
  // Loading the console afresh leaves nothing of this user's in memory.
  sessionStorage.clear();
  location.replace("/?logged-out");
}

function connectionNotice() {
  const element = h("div", { class: "connection" });
  let retries = 0;
  connection.addEventListener("lost", () => {
    if (retries) return;
    element.append(
      notice("bad", h("strong", {}, "The gateway does not answer. "), "What you see may be old. Trying again…"),
    );
    // Not every page polls, and the notice has to go from those too.
    retries = setInterval(() => document.hidden || api.get("/login").catch(() => {}), RETRY_MILLIS);
  });
  connection.addEventListener("reached", () => {
    clearInterval(retries);
    retries = 0;
    element.replaceChildren();
  });
  return element;
}
