// Puts the parts together, under the toolbar.

import { messageOf } from "../lib/api.js";
import { confirm, toast } from "../lib/dialogs.js";
import { h, patch } from "../lib/dom.js";
import { icon } from "../lib/icons.js";
import { notice } from "../lib/widgets.js";
import { Catalog } from "./catalog.js";
import { Code } from "./code.js";
import { Completion } from "./completion.js";
import { loadDraft, saveDraft } from "./draft.js";
import { offsetInEditor } from "./fault.js";
import { Output } from "./output.js";
import { PAGE_ROWS } from "./run.js";
import { Runner } from "./runner.js";
import { SchemaBrowser } from "./schema.js";
import { statementsIn } from "./script.js";
import { Session } from "./session.js";
import { splitter } from "./splitter.js";
import { suggest } from "./suggestions.js";
import { COMMAND, hasDemo, welcome } from "./welcome.js";

/** @import { Statement } from "./script.js" */

const RELOADED = "The session ended when the page was left or reloaded.";

export class Editor {
  element;
  #toolbar = h("div", { class: "editor-toolbar" });
  #notices = h("div", { class: "editor-notices" });
  #user;
  #session;
  #catalog;
  #runner;
  #code;
  #schema;
  #output;
  /** @type {string[]} */
  #databases = [];
  #hasDemo = false;
  #isSaved = true;
  /** The draft must not come back once a logout has cleared it. If the logout fails, the next key says so. */
  #isLoggedIn = true;

  /** @param {string} user */
  constructor(user) {
    const draft = loadDraft(user);
    this.#user = user;
    this.#session = new Session(draft.database);
    this.#session.hasState = draft.hadState;
    void this.#session.close(RELOADED);
    this.#catalog = new Catalog(this.#session);
    this.#runner = new Runner(this.#session, this.#catalog);
    this.#code = new Code(draft.text);
    this.#schema = new SchemaBrowser(this.#catalog, {
      insert: (name) => this.#code.insert(name),
      preview: (name) => this.#run(statementsIn(`SELECT * FROM ${name} LIMIT ${PAGE_ROWS}`)),
    });
    this.#output = new Output(this.#runner, this.#code, () => welcome(this.#hasDemo, (sql) => this.#tryOut(sql)));
    const completion = new Completion(this.#code, (place) => suggest(place, this.#catalog, this.#session.database));
    this.element = h(
      "div",
      { class: "editor", onkeydown: (event) => this.#onKey(event) },
      h("h1", { class: "unseen" }, "SQL editor"),
      this.#schema.element,
      splitter("Width of the schema", "vertical", "--schema-width", 22),
      h(
        "div",
        { class: "editor-work" },
        h("div", { class: "editor-source" }, this.#toolbar, this.#notices, this.#code.element, completion.element),
        splitter("Height of the SQL", "horizontal", "--source-height", 42),
        this.#output.element,
      ),
    );
    this.#listen();
    this.#draw();
  }

  /** Call it each time that the element has been put on the page. */
  show() {
    // Others may have changed the schema meanwhile.
    this.#catalog.refresh();
    this.#code.resume();
  }

  /**
   * Adds a statement to the draft, and runs nothing.
   * @param {string} sql
   * @param {string} [database] Where its names are to be found.
   */
  async adopt(sql, database = this.#session.database) {
    this.#code.append(sql);
    if (database === this.#session.database) return;
    if (this.#runner.isBusy)
      toast(`That statement ran in the database ${database}. Switch to it before you run it.`, "bad");
    else await this.#use(database);
  }

  async logOut() {
    this.#isLoggedIn = false;
    await this.#session.close();
  }

  #listen() {
    const { input } = this.#code;
    input.addEventListener("input", () => {
      this.#isLoggedIn = true;
      this.#save();
      // An error's line moves with the text.
      if (this.#runner.shown?.query?.error) this.#output.draw();
    });
    for (const type of ["input", "selectionchange"]) input.addEventListener(type, () => this.#draw());
    this.#runner.addEventListener("change", () => this.#draw());
    this.#catalog.addEventListener("change", () => this.#readCatalog());
    this.#session.addEventListener("change", () => {
      this.#save();
      this.#draw();
    });
    addEventListener("beforeunload", (event) => {
      if (this.#isLoggedIn && (this.#runner.isBusy || !this.#isSaved)) event.preventDefault();
    });
    // A reload cannot be told from the end of the tab, whose session would keep its results for hours.
    addEventListener("pagehide", () => {
      const { hasState } = this.#session;
      void this.#session.close(RELOADED);
      this.#save(hasState);
    });
  }

  #save(hadState = this.#session.hasState) {
    if (!this.#isLoggedIn) return;
    this.#isSaved = saveDraft({ user: this.#user, text: this.#code.text, database: this.#session.database, hadState });
  }

  async #readCatalog() {
    const isFirst = this.#databases.length === 0;
    try {
      this.#databases = await this.#catalog.databases();
      this.#hasDemo = await hasDemo(this.#catalog);
    } catch {
      // The schema browser reports it.
    }
    const { database } = this.#session;
    if (isFirst) void this.#schema.reveal(this.#hasDemo && database === "default" ? "tpch" : database);
    this.#draw();
    this.#output.draw();
  }

  /** @param {KeyboardEvent} event */
  #onKey(event) {
    if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey) || event.isComposing) return;
    event.preventDefault();
    if (!event.repeat) void this.#run(event.shiftKey ? this.#code.statements : this.#code.chosen());
  }

  /** @param {Statement[]} statements */
  async #run(statements) {
    if (statements.length === 0) return;
    if (this.#runner.isBusy) return toast("A statement is still running. Wait for it, or cancel it.", "bad");
    this.#code.markFault(undefined);
    // It has been in sight since the last statement, or the one that was refused for it.
    if (this.#session.id) this.#session.dismissLoss();
    await this.#runner.run(statements);
    const { statement, query } = this.#runner.shown ?? {};
    if (statement && query?.error) this.#code.markFault(offsetInEditor(statement, query.error, this.#code));
  }

  /** @param {string} sql */
  #tryOut(sql) {
    this.#code.append(sql);
    void this.#run(statementsIn(sql));
  }

  /** @param {string} database */
  async #use(database) {
    try {
      await this.#session.use(database);
      await this.#schema.reveal(database);
    } catch (error) {
      toast(messageOf(error), "bad");
    }
    this.#draw();
  }

  async #renewSession() {
    const question = {
      title: "Start a new session?",
      body: "This one's settings, temporary views and results will be gone.",
      action: "Start a new session",
    };
    if (this.#session.hasState && !(await confirm(question))) return;
    this.#runner.clear();
    await this.#session.close();
    this.#catalog.refresh();
  }

  #draw() {
    const [code, { isBusy, cancellable }, { id, database, loss }] = [this.#code, this.#runner, this.#session];
    const cannotRun = String(isBusy || code.statements.length === 0);
    const names = this.#databases.includes(database) ? this.#databases : [database, ...this.#databases];
    const onchange = (/** @type {Event} */ { target }) =>
      target instanceof HTMLSelectElement && this.#use(target.value);
    patch(
      this.#toolbar,
      h(
        "button",
        {
          class: "button primary",
          key: "run",
          "aria-disabled": cannotRun,
          title: `${COMMAND}+Enter`,
          onclick: () => this.#run(code.chosen()),
        },
        icon("play"),
        code.hasSelection ? "Run selection" : "Run",
      ),
      h(
        "button",
        {
          class: "button",
          key: "all",
          "aria-disabled": cannotRun,
          title: `${COMMAND}+Shift+Enter`,
          onclick: () => this.#run(code.statements),
        },
        "Run all",
      ),
      cancellable &&
        h("button", { class: "button danger", key: "cancel", onclick: () => this.#cancel() }, icon("stop"), "Cancel"),
      h(
        "label",
        { class: "editor-database" },
        icon("database"),
        h(
          "select",
          { "aria-label": "Database", disabled: isBusy, onchange },
          names.map((name) => h("option", { key: name, value: name }, name)),
        ),
      ),
      h(
        "button",
        {
          class: "button quiet",
          key: "session",
          disabled: isBusy || !id,
          title: id && `End the session ${id}`,
          onclick: () => this.#renewSession(),
        },
        "New session",
      ),
    );
    const select = this.#toolbar.querySelector("select");
    if (select) select.value = database;
    const dismiss = {
      class: "button quiet small",
      "aria-label": "Dismiss",
      onclick: () => this.#session.dismissLoss(),
    };
    patch(
      this.#notices,
      loss && notice("waiting", h("span", {}, loss), h("button", dismiss, icon("close"))),
      !this.#isSaved && notice("bad", "The browser will not store this draft, so a reload would lose it."),
    );
  }

  #cancel() {
    void this.#runner.cancellable?.cancel();
    // The button is about to go.
    this.#code.input.focus();
  }
}
