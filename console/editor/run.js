// One statement, from its submission to the release of its result.

import { ApiError, api, messageOf, path, ROOT, search } from "../lib/api.js";

/**
 * @import { Statement } from "./script.js"
 *
 * @typedef {object} Query What the editor reads of the API's QueryDetail.
 * @property {string} id
 * @property {string} state
 * @property {number | null} queue_place
 * @property {string | null} resource_group
 * @property {number} duration_ms
 * @property {number | null} progress
 * @property {number | null} rows_read
 * @property {number | null} rows
 * @property {number | null} modified_rows
 * @property {boolean} has_result
 * @property {{message: string, sql_state: string | null} | null} error
 * @property {string[]} log
 *
 * @typedef {object} Page
 * @property {{name: string, type: string}[]} columns
 * @property {(string | null)[][]} rows
 * @property {number | null} next
 * @property {number[]} offsets Of the pages before it, and last its own. Large rows make a page shorter.
 */

export const PAGE_ROWS = 100;
const UNDER_WAY = ["queued", "running", "suspended"];
const RETRY_MILLIS = 1000;
/** Between looks at a query that has given its first page. It may wait for its reader for hours, so they end. */
const STREAMING_MILLIS = [100, 200, 400, 800, 1600, 3200, 6400, 12800, 25600];

export class Run {
  /** @type {Query | undefined} */
  query;
  /** @type {Page | undefined} */
  page;
  /** @type {string | undefined} What went wrong around the query: in starting it, following it or reading it. */
  trouble;
  isUnderWay = true;
  isReading = false;
  isCancelling = false;
  #isReleased = false;
  /** The page cannot see a download end, so such a result is left to expire. */
  #isDownloaded = false;
  #looks = 0;
  #onChange;

  /**
   * @param {Statement} statement
   * @param {number} number Its place in its script, from 1.
   * @param {() => void} onChange
   */
  constructor(statement, number, onChange) {
    this.statement = statement;
    this.number = number;
    this.#onChange = onChange;
  }

  get canCancel() {
    return this.isUnderWay || this.query?.state === "streaming";
  }

  get hasSucceeded() {
    return !this.trouble && ["finished", "streaming"].includes(this.query?.state ?? "");
  }

  /**
   * Ends with the first page, or with the statement if it has no rows to give.
   * @param {import("./session.js").Session} session
   */
  async start(session) {
    await this.#attempt(async () => {
      this.query = await session.post("/queries", this.statement.sql);
      if (this.isCancelling) await this.cancel();
      await this.#follow();
      if (this.hasSucceeded) await session.follow(this.statement);
      if (this.hasSucceeded && this.query?.has_result) await this.turnTo([0]);
    });
    this.isUnderWay = false;
    this.#onChange();
    if (!this.page) this.release();
  }

  async cancel() {
    this.isCancelling = true;
    this.#onChange();
    // One that is not submitted yet is cancelled as soon as it has an id.
    if (!this.query) return;
    await this.#attempt(async () => {
      await api.post(`${this.#route}/cancel`).catch((error) => {
        if (!(error instanceof ApiError && error.status === 404)) throw error;
      });
      if (!this.isUnderWay) await this.#look();
    });
  }

  /** @param {number[]} offsets */
  async turnTo(offsets) {
    if (this.isReading) return;
    this.isReading = true;
    this.trouble = undefined;
    this.#onChange();
    await this.#attempt(async () => {
      const parameters = search({ offset: offsets.at(-1), limit: PAGE_ROWS, values: "text" });
      const page = await api.get(`${this.#route}/rows${parameters}`);
      // That a full page was the last may be known only from the empty one after it.
      if (this.page && page.rows.length === 0) this.page = { ...this.page, next: page.next };
      else this.page = { ...page, offsets };
    });
    // The query's own state tells a cancel from a failure.
    if (this.trouble) await this.#look().catch(() => {});
    this.isReading = false;
    this.#onChange();
    void this.#watch();
  }

  /** The address of the whole result, once it is known to be still there: a browser explains no failed download. */
  async csvAddress() {
    this.trouble = undefined;
    await this.#attempt(() => api.get(`${this.#route}/rows?limit=1`));
    this.#isDownloaded ||= !this.trouble;
    return this.trouble ? undefined : `${ROOT}${this.#route}/result?format=csv`;
  }

  release() {
    if (this.#isReleased || !this.query) return;
    this.#isReleased = true;
    // If this fails it is gone already, or goes with the session.
    if (!this.#isDownloaded) api.delete(this.#route).catch(() => {});
  }

  get #route() {
    return path`/queries/${this.query?.id ?? ""}`;
  }

  async #follow() {
    while (UNDER_WAY.includes(this.query?.state ?? "")) {
      this.#onChange();
      try {
        await this.#look(1);
      } catch (error) {
        // The statement goes on through a broken network or an expired login.
        const mayPass = error instanceof ApiError && [0, 401, 429, 502, 503, 504].includes(error.status);
        if (!mayPass || this.isCancelling)
          throw new Error(`What became of the statement is not known. ${messageOf(error)}`);
        await sleep(RETRY_MILLIS);
      }
    }
  }

  async #watch() {
    const turn = ++this.#looks;
    for (const millis of STREAMING_MILLIS) {
      await sleep(millis);
      if (turn !== this.#looks || this.#isReleased || this.query?.state !== "streaming") return;
      await this.#look().catch(() => {});
      this.#onChange();
    }
  }

  /** @param {number} [wait] In seconds. */
  async #look(wait) {
    this.query = await api.get(this.#route + search({ wait }));
  }

  /** @param {() => Promise<unknown>} step */
  async #attempt(step) {
    try {
      await step();
    } catch (error) {
      const hasExpired = this.page && error instanceof ApiError && error.status === 404;
      this.trouble = hasExpired ? "The gateway no longer has this result. Run the statement again." : messageOf(error);
    }
    this.#onChange();
  }
}

/** @param {number} millis */
function sleep(millis) {
  return new Promise((resolve) => setTimeout(resolve, millis));
}
