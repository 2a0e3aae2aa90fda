// The login form. Credentials go to the gateway once; after that its cookie, which scripts cannot read, is the login.

import { ApiError, api } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { failure, notice } from "../lib/widgets.js";

/** @import { Me } from "./router.js" */
/** @typedef {(authorization?: string) => Promise<void>} Attempt */

/**
 * Shows the ways to log in that the gateway has, until one succeeds.
 * @param {string} [reason] Why the user has to log in again.
 * @returns {Promise<Me>}
 */
export async function logIn(reason) {
  /** @type {{methods: string[]}} */
  const { methods } = await api.get("/login");
  const message = h("div", {}, reason && notice("waiting", reason));
  const ways = h("div", { class: "ways" });
  const logo = h("img", { src: "/console/skep.svg", alt: "", width: 56, height: 56 });
  const screen = h(
    "main",
    { class: "login" },
    h("div", { class: "card" }, logo, h("h1", {}, "Log in to Skep"), message, ways),
  );

  return new Promise((resolve) => {
    /** @type {Attempt} */
    const attempt = async (authorization) => {
      if (screen.ariaBusy) return;
      screen.ariaBusy = "true";
      try {
        resolve(await api.post("/login", undefined, authorization ? { headers: { authorization } } : {}));
        screen.remove();
      } catch (error) {
        const hasNoTicket = !authorization && error instanceof ApiError && error.status === 401;
        message.replaceChildren(failure(hasNoTicket ? NO_TICKET : error));
      }
      screen.ariaBusy = null;
    };
    if (methods.includes("password") || methods.includes("ldap")) ways.append(byPassword(attempt));
    if (methods.includes("kerberos")) ways.append(byKerberos(attempt));
    if (methods.includes("jwt")) ways.append(byToken(attempt));
    ways.querySelector("button")?.classList.add("primary");
    document.title = "Log in · Skep";
    document.body.append(screen);
    /** @type {HTMLElement | null} */ (ways.querySelector("input, button"))?.focus();
  });
}

const NO_TICKET =
  "The gateway got no Kerberos ticket that it accepts. Run kinit, and allow this site in the browser's " +
  "AuthServerAllowlist (Chrome, Edge) or network.negotiate-auth.trusted-uris (Firefox).";

/** @param {Attempt} attempt */
function byPassword(attempt) {
  const user = h("input", { name: "user", autocomplete: "username", autocapitalize: "off", required: true });
  const password = h("input", { name: "password", type: "password", autocomplete: "current-password", required: true });
  const submit = async () => {
    // `btoa` alone would send Latin-1, and the gateway reads UTF-8.
    const bytes = new TextEncoder().encode(`${user.value}:${password.value}`);
    await attempt(`Basic ${btoa(String.fromCharCode(...bytes))}`);
    password.select();
  };
  return form("Log in", submit, h("label", {}, "User", user), h("label", {}, "Password", password));
}

/** @param {Attempt} attempt The browser itself answers the gateway's Negotiate challenge. */
function byKerberos(attempt) {
  return form("Log in with Kerberos", () => attempt());
}

/** @param {Attempt} attempt */
function byToken(attempt) {
  const token = h("input", { name: "token", type: "password", autocomplete: "off", required: true });
  return form("Log in with a token", () => attempt(`Bearer ${token.value.trim()}`), h("label", {}, "Token", token));
}

/**
 * @param {string} action
 * @param {() => unknown} submit
 * @param {HTMLElement[]} fields
 */
function form(action, submit, ...fields) {
  const element = h("form", { method: "post" }, fields, h("button", { class: "button" }, action));
  element.addEventListener("submit", (event) => {
    event.preventDefault();
    submit();
  });
  return element;
}
