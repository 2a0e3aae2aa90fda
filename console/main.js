// Finds out who the user is, shows the console, and asks for the login again whenever it has expired.

import { ApiError, api, connection, messageOf } from "./lib/api.js";
import { h } from "./lib/dom.js";
import { empty } from "./lib/widgets.js";
import { frame } from "./shell/frame.js";
import { logIn } from "./shell/login.js";

/** @import { Me } from "./shell/router.js" */

try {
  const me = await identify();
  const shown = frame(me);
  document.body.append(shown);
  for (;;) {
    await new Promise((resolve) => connection.addEventListener("unauthorized", resolve, { once: true }));
    if (!(await logInAgain(me, shown))) break;
  }
  location.reload();
} catch (error) {
  const retry = h("button", { class: "button", onclick: () => location.reload() }, "Try again");
  document.body.replaceChildren(h("main", { class: "login" }, empty("alert", messageOf(error), retry)));
}

/** @returns {Promise<Me>} */
async function identify() {
  // Asking who we are would log a user who has a Kerberos ticket straight back in.
  if (location.search === "?logged-out") {
    history.replaceState(null, "", "/");
    return logIn();
  }
  try {
    return await api.get("/me");
  } catch (error) {
    if (error instanceof ApiError && error.status === 401) return logIn();
    throw error;
  }
}

/**
 * The page waits out of sight, so that the same user finds it as it was. False if another user logs in.
 * @param {Me} me
 * @param {HTMLElement} shown
 */
async function logInAgain(me, shown) {
  const title = document.title;
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
  shown.hidden = true;
  const { user, admin } = await logIn("Your login has expired. Log in again to carry on.");
  if (user !== me.user || admin !== me.admin) return false;
  document.title = title;
  shown.hidden = false;
  shown.querySelector("main")?.focus();
  return true;
}
