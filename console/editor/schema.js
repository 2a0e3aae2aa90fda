// The schema browser: a tree of catalogs, databases, tables and columns, which are fetched as they are opened.

import { messageOf } from "../lib/api.js";
import { h, patch } from "../lib/dom.js";
import { icon } from "../lib/icons.js";
import { empty, failure, loading } from "../lib/widgets.js";
import { sqlName } from "./tokens.js";
import { roots } from "./tree.js";

/**
 * @import { Child } from "../lib/dom.js"
 * @import { Catalog } from "./catalog.js"
 * @import { Item } from "./tree.js"
 *
 * @typedef {{item: Item, level: number, isOpen: boolean, note?: string}} Row
 * @typedef {{insert: (name: string) => void, preview: (name: string) => void}} Actions
 */

const MAX_CHILDREN = 500;
const PICTURES = /** @type {const} */ ({
  catalog: "overview",
  database: "database",
  table: "table",
  view: "view",
  column: "column",
});

export class SchemaBrowser {
  #filter = h("input", {
    type: "search",
    placeholder: "Filter",
    "aria-label": "Filter the schema",
    oninput: () => this.draw(),
  });
  #body = h("div", { class: "schema-body" });
  element;

  #catalog;
  #actions;
  /** @type {Map<string, boolean>} What the user has opened or closed, by key. */
  #opened = new Map();
  /** @type {Row[]} */
  #rows = [];
  /** The key of the one row that Tab stops at. */
  #current = "";
  #turn = 0;

  /**
   * @param {Catalog} catalog
   * @param {Actions} actions
   */
  constructor(catalog, actions) {
    this.#catalog = catalog;
    this.#actions = actions;
    const refresh = {
      class: "button quiet",
      title: "Refresh",
      "aria-label": "Refresh the schema",
      onclick: () => catalog.refresh(),
    };
    this.element = h(
      "aside",
      { class: "schema", "aria-label": "Schema" },
      h("div", { class: "schema-head" }, icon("search"), this.#filter, h("button", refresh, icon("refresh"))),
      this.#body,
    );
    patch(this.#body, loading());
    catalog.addEventListener("change", () => this.draw());
  }

  /** @param {string} database */
  reveal(database) {
    const path = database.split(".");
    if (path.length > 1) this.#opened.set(keyOf({ kind: "catalog", path: path.slice(0, 1) }), true);
    this.#opened.set(keyOf({ kind: "database", path }), true);
    return this.draw();
  }

  async draw() {
    const turn = ++this.#turn;
    const wanted = this.#filter.value.trim().toLowerCase();
    this.#body.ariaBusy = "true";
    try {
      const searched = wanted ? await this.#catalog.searchedDatabases() : [];
      const rows = await this.#rowsOf(await roots(this.#catalog), 1, wanted, searched);
      if (turn !== this.#turn) return;
      this.#rows = rows;
      this.#paint();
    } catch (error) {
      if (turn !== this.#turn) return;
      patch(this.#body, failure(error));
    }
    this.#body.ariaBusy = null;
  }

  /**
   * @param {Item[]} items
   * @param {number} level
   * @param {string} wanted A part of a name.
   * @param {string[]} searched The databases that a filter looks into while they are closed.
   * @returns {Promise<Row[]>}
   */
  async #rowsOf(items, level, wanted, searched) {
    const branches = items.map(async (item) => {
      const matches = (item.path.at(-1) ?? "").toLowerCase().includes(wanted);
      const isOpen = this.#opened.get(keyOf(item)) ?? false;
      const isSearched = !matches && item.kind === "database" && searched.includes(item.path.join("."));
      if (!item.children || !(isOpen || isSearched)) return matches ? [{ item, level, isOpen: false }] : [];
      try {
        const below = await this.#rowsOf(await item.children(), level + 1, matches ? "" : wanted, searched);
        if (!matches && below.length === 0) return [];
        const isCut = below.filter((row) => row.level === level + 1).length === MAX_CHILDREN;
        const note =
          below.length === 0 ? "Empty" : isCut ? `The first ${MAX_CHILDREN}. Filter to find others.` : undefined;
        return [{ item, level, isOpen: true, note }, ...below];
      } catch (error) {
        return [{ item, level, isOpen: true, note: messageOf(error) }];
      }
    });
    const found = (await Promise.all(branches)).filter((rows) => rows.length > 0);
    return (level > 1 ? found.slice(0, MAX_CHILDREN) : found).flat();
  }

  #paint() {
    const rows = this.#rows;
    if (!rows.some(({ item }) => keyOf(item) === this.#current)) this.#current = rows[0] ? keyOf(rows[0].item) : "";
    const nothing = this.#filter.value
      ? empty("search", "No name matches", "The filter finds databases, tables, and the columns of open tables.")
      : empty("database", "No databases", "Ask an admin for a right on one.");
    const tree = h(
      "div",
      { role: "tree", "aria-label": "Databases" },
      rows.map((row, at) => this.#row(row, at)),
    );
    patch(this.#body, rows.length > 0 ? tree : nothing);
  }

  /**
   * @param {Row} row
   * @param {number} at
   */
  #row(row, at) {
    const { item, level, isOpen, note } = row;
    const name = item.path.at(-1);
    /** @type {(verb: string, picture: "plus" | "play", key: string, act: () => void) => Child} */
    const action = (verb, picture, key, act) => {
      const onclick = (/** @type {Event} */ event) => {
        event.stopPropagation();
        act();
      };
      const label = `${verb} ${name}`;
      return h(
        "button",
        { class: "button quiet small", tabindex: -1, title: `${label} (${key})`, "aria-label": label, onclick },
        icon(picture),
      );
    };
    return h(
      "div",
      {
        key: keyOf(item),
        class: `schema-row is-${item.kind}`,
        role: "treeitem",
        tabindex: keyOf(item) === this.#current ? 0 : -1,
        "aria-label": name,
        "aria-description": [item.kind, item.type, item.comment, note].filter(Boolean).join(", "),
        "aria-level": level,
        "aria-expanded": item.children && String(isOpen),
        style: { "--level": String(level) },
        onclick: () => (item.children ? this.#setOpen(item, !isOpen) : this.#insert(item)),
        onfocus: () => this.#makeCurrent(item),
        onkeydown: (event) => this.#onKey(event, row, at),
      },
      h("span", { class: "schema-twist" }, item.children && icon("right")),
      icon(PICTURES[item.kind]),
      h("span", { class: "schema-name", title: name }, name),
      item.type && h("span", { class: "schema-type", title: item.type }, item.type),
      h(
        "span",
        { class: "schema-actions" },
        isTable(item) && action("Preview", "play", "P", () => this.#actions.preview(sqlName(...item.path))),
        action("Insert", "plus", "Enter", () => this.#insert(item)),
      ),
      [item.comment, note].map((text) =>
        text ? h("span", { class: "schema-comment", title: text }, text) : undefined,
      ),
    );
  }

  /** @param {Item} item */
  #makeCurrent(item) {
    this.#current = keyOf(item);
    for (const [at, row] of this.#rows.entries())
      this.#elementAt(at)?.setAttribute("tabindex", row.item === item ? "0" : "-1");
  }

  /** @param {number} at */
  #elementAt(at) {
    const element = this.#body.firstElementChild?.children[at];
    return element instanceof HTMLElement ? element : undefined;
  }

  /** @param {Item} item */
  #insert({ kind, path }) {
    this.#actions.insert(sqlName(...(kind === "column" ? path.slice(-1) : path)));
  }

  /**
   * @param {Item} item
   * @param {boolean} isOpen
   */
  #setOpen(item, isOpen) {
    this.#opened.set(keyOf(item), isOpen);
    void this.draw();
  }

  /**
   * @param {KeyboardEvent} event
   * @param {Row} row
   * @param {number} at
   */
  #onKey(event, { item, level, isOpen }, at) {
    const focus = (/** @type {number} */ index) => this.#elementAt(index)?.focus();
    const parent = this.#rows.findLastIndex((row, index) => index < at && row.level < level);
    /** @type {Record<string, (() => unknown) | undefined>} */
    const keys = {
      ArrowDown: () => focus(at + 1),
      ArrowUp: () => focus(at - 1),
      ArrowRight: () => (item.children && !isOpen ? this.#setOpen(item, true) : focus(at + 1)),
      ArrowLeft: () => (isOpen ? this.#setOpen(item, false) : focus(parent)),
      Home: () => focus(0),
      End: () => focus(this.#rows.length - 1),
      " ": () => this.#setOpen(item, !isOpen),
      Enter: () => this.#insert(item),
      p: () => isTable(item) && this.#actions.preview(sqlName(...item.path)),
    };
    const act = keys[event.key];
    if (!act || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    act();
  }
}

/** @param {Item} item */
function keyOf({ kind, path }) {
  return JSON.stringify([kind, ...path]);
}

/** @param {Item} item */
function isTable({ kind }) {
  return kind === "table" || kind === "view";
}
