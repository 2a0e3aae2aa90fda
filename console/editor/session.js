// The editor's one session, which is opened by its first statement.

import { ApiError, api, path } from "../lib/api.js";
import { is, sqlName } from "./tokens.js";

/** @import { Statement } from "./script.js" */

const SESSION_GONE = "08003";

/** Fires `change`, and `end` once it has no id. */
export class Session extends EventTarget {
  /** @type {string | undefined} */
  id;
  database;
  /** Whether it has settings or temporary objects, which a new session would lack. */
  hasState = false;
  /** @type {string | undefined} What the user should know of the session before this one. */
  loss;
  /** Whether the next statement would count on settings or temporary views that were lost without the user's doing. */
  #owesRefusal = false;

  /** @param {string} database */
  constructor(database) {
    super();
    this.database = database;
  }

  /**
   * Posts a statement in the session. If that is gone, a new one takes its place only if the statement would mean
   * the same there.
   * @param {string} route
   * @param {string} sql
   * @returns {Promise<any>}
   */
  async post(route, sql) {
    if (this.#owesRefusal) {
      this.#owesRefusal = false;
      throw new Error("The statement was not run, as its session is gone. Run it again to use a new one.");
    }
    const isNew = !this.id;
    const session = this.id ?? (await this.#open());
    try {
      return await api.post(route, { sql, session });
    } catch (error) {
      // An error that names a query is that of a statement that did start.
      if (!this.noticeLoss(error, session) || isNew || error.query) throw error;
      return this.post(route, sql);
    }
  }

  /**
   * Takes note of what a statement that has succeeded did to the session.
   * @param {Statement} statement
   */
  async follow({ code }) {
    const [verb] = code;
    const isSetting = is(verb, "set") && code.some((token) => is(token, "=", "zone", "role"));
    this.hasState ||=
      isSetting || (is(verb, "create") && code.slice(1, 4).some((token) => is(token, "temporary", "temp")));
    if (is(verb, "use") && this.id) this.database = (await api.get(path`/sessions/${this.id}`)).database;
    this.#changed();
  }

  /** @param {string} database */
  async use(database) {
    if (this.id) await this.post("/sql", `USE ${sqlName(...database.split("."))}`);
    this.database = database;
    this.#changed();
  }

  /**
   * @param {unknown} error Of a call in the session `id`.
   * @param {string | undefined} id
   * @returns {error is ApiError} Whether it says that the session is gone.
   */
  noticeLoss(error, id) {
    if (!(error instanceof ApiError && error.sqlState === SESSION_GONE)) return false;
    if (id !== this.id) return true;
    this.#owesRefusal = this.hasState;
    this.#forget("The session was killed, has expired or was lost with its gateway.");
    return true;
  }

  /**
   * Ends it with its queries and their results. The request outlives the page.
   * @param {string} [cause] To tell the user, if anything is lost by it.
   */
  async close(cause) {
    const { id, hasState } = this;
    this.#forget(hasState ? cause : undefined);
    // If this fails the session is gone already, or will expire.
    if (id) await api.delete(path`/sessions/${id}`, { keepalive: true }).catch(() => {});
  }

  dismissLoss() {
    this.loss = undefined;
    this.#owesRefusal = false;
    this.#changed();
  }

  async #open() {
    const { id, database } = await api.post("/sessions", { database: this.database }).catch((error) => {
      // It may have been dropped since the last session, and then not even USE could run.
      if (error instanceof ApiError && error.sqlState) error.message += ". Choose another database above.";
      throw error;
    });
    this.id = id;
    this.database = database;
    this.#changed();
    return /** @type {string} */ (id);
  }

  /** @param {string | undefined} cause */
  #forget(cause) {
    const lost = this.hasState ? "Its settings and temporary views are gone, and a new one" : "A new one";
    this.loss = cause && `${cause} ${lost} takes its place in the database ${this.database}.`;
    this.id = undefined;
    this.hasState = false;
    this.#changed();
    this.dispatchEvent(new Event("end"));
  }

  #changed() {
    this.dispatchEvent(new Event("change"));
  }
}
