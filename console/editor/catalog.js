// The names that the schema browser and completion share, each fetched once and as the session sees it.

import { api, path, search } from "../lib/api.js";

/**
 * @typedef {{name: string, type: string, comment: string | null}} Entry A table or a column.
 * @typedef {{name: string, usage: string | null, description: string | null}} SqlFunction
 */

/** A search by name reads the tables of so many databases unasked. */
const MAX_SEARCHED = 40;
/** Until then a failure is remembered, so that a misspelt table is not asked for at every key. */
const RETRY_MILLIS = 5000;
const TEMPORARY_VIEW = "TEMPORARY VIEW";

/** Fires `change` when its names may be others. A database of an attached catalog is `catalog.database`. */
export class Catalog extends EventTarget {
  #session;
  /** @type {Map<string, Promise<any>>} */
  #answers = new Map();

  /** @param {import("./session.js").Session} session */
  constructor(session) {
    super();
    this.#session = session;
    // For its temporary views. Nothing is fetched again, as the page may be on its way out.
    session.addEventListener("end", () => this.dispatchEvent(new Event("change")));
  }

  refresh() {
    this.#answers.clear();
    this.dispatchEvent(new Event("change"));
  }

  async attached() {
    /** @type {{catalogs: string[]}} */
    const { catalogs } = await this.#get("/databases");
    return catalogs;
  }

  /** @param {string} [catalog] An attached one, in place of Skep's own. */
  async databases(catalog) {
    /** @type {{databases: {name: string}[]}} */
    const { databases } = await this.#get("/databases", catalog);
    return databases.map(({ name }) => (catalog ? name.slice(catalog.length + 1) : name));
  }

  async searchedDatabases() {
    return (await this.databases()).slice(0, MAX_SEARCHED);
  }

  /**
   * @param {string} database
   * @returns {Promise<Entry[]>}
   */
  async tables(database) {
    return (await this.#list(database)).filter(({ type }) => type !== TEMPORARY_VIEW);
  }

  /** They belong to no database, and each one's list has them. */
  async temporaryViews() {
    if (!this.#session.hasState) return [];
    return (await this.#list(this.#session.database)).filter(({ type }) => type === TEMPORARY_VIEW);
  }

  /**
   * @param {string} database Empty for a name that has none.
   * @param {string} table
   * @returns {Promise<Entry[]>}
   */
  async columns(database, table) {
    return (await this.#get(path`/databases/${database || this.#session.database}/tables/${table}`)).columns;
  }

  /** @returns {Promise<SqlFunction[]>} */
  async functions() {
    return (await this.#once("/functions", () => api.get("/functions"))).functions;
  }

  /**
   * @param {string} database
   * @returns {Promise<Entry[]>}
   */
  async #list(database) {
    return (await this.#get(path`/databases/${database}/tables`)).tables;
  }

  /**
   * @param {string} route
   * @param {string} [catalog]
   */
  #get(route, catalog) {
    const key = route + search({ catalog });
    const session = this.#session.id;
    return this.#once(key, () =>
      api.get(route + search({ catalog, session })).catch((error) => {
        if (this.#session.noticeLoss(error, session)) return api.get(key);
        throw error;
      }),
    );
  }

  /**
   * @param {string} key
   * @param {() => Promise<any>} ask
   */
  #once(key, ask) {
    const known = this.#answers.get(key);
    if (known) return known;
    const answer = ask();
    answer.catch(() => setTimeout(() => this.#answers.get(key) === answer && this.#answers.delete(key), RETRY_MILLIS));
    this.#answers.set(key, answer);
    return answer;
  }
}
