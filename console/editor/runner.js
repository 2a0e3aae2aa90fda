// Runs statements in turn, up to the first that does not succeed.

import { Run } from "./run.js";
import { is } from "./tokens.js";

/** @import { Statement } from "./script.js" */

/** Each result takes room in a worker, so a long script lets go of its earlier ones. */
const MAX_RUNS = 20;

/** Fires `change`. */
export class Runner extends EventTarget {
  /** @type {Run[]} The latest of the last script. */
  runs = [];
  /** @type {Run | undefined} The one whose output is shown. */
  shown;
  /** Of the last script. */
  statementCount = 0;
  isBusy = false;
  #session;
  #catalog;

  /**
   * @param {import("./session.js").Session} session
   * @param {import("./catalog.js").Catalog} catalog
   */
  constructor(session, catalog) {
    super();
    this.#session = session;
    this.#catalog = catalog;
  }

  /** What Cancel would stop. */
  get cancellable() {
    const run = this.isBusy ? this.runs.at(-1) : this.shown;
    return run?.canCancel ? run : undefined;
  }

  /** @param {Statement[]} statements */
  async run(statements) {
    if (this.isBusy) return;
    this.clear();
    this.isBusy = true;
    this.statementCount = statements.length;
    let changesNames = false;
    for (const [index, statement] of statements.entries()) {
      const run = new Run(statement, index + 1, () => this.#changed());
      // One who has turned to an earlier result stays there.
      if (this.shown === this.runs.at(-1)) this.shown = run;
      this.runs.push(run);
      if (this.runs.length > MAX_RUNS) this.runs.shift()?.release();
      if (this.shown && !this.runs.includes(this.shown)) this.shown = run;
      this.#changed();
      await run.start(this.#session);
      changesNames ||= run.hasSucceeded && is(statement.code[0], "create", "drop", "alter", "set", "reset");
      if (!run.hasSucceeded) this.shown = run;
      if (!run.hasSucceeded || run.isCancelling) break;
    }
    this.isBusy = false;
    this.#changed();
    if (changesNames) this.#catalog.refresh();
  }

  /** @param {Run} run */
  show(run) {
    this.shown = run;
    this.#changed();
  }

  clear() {
    for (const run of this.runs.splice(0)) run.release();
    this.shown = undefined;
    this.#changed();
  }

  #changed() {
    this.dispatchEvent(new Event("change"));
  }
}
