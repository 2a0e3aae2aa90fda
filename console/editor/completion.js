// The list of suggestions at the cursor.

import { h } from "../lib/dom.js";
import { placeAt } from "./suggestions.js";

/** @typedef {import("./suggestions.js").Suggestion} Suggestion */

const LIST_ID = "completion-list";
const SIGNS = { column: "c", alias: "a", table: "t", database: "d", function: "ƒ", keyword: "k" };

export class Completion {
  #list = h("div", {
    id: LIST_ID,
    class: "completion-list",
    role: "listbox",
    "aria-label": "Suggestions",
    tabindex: "-1",
  });
  #help = h("div", { class: "completion-help" });
  element = h("div", { class: "completion", hidden: true }, this.#list, this.#help);

  #code;
  #suggest;
  /** @type {{place: import("./suggestions.js").Place, suggestions: Suggestion[], text: string, cursor: number} | undefined} */
  #shown;
  #selected = 0;
  /** Whether the user asked for the list or moved in it. */
  #isWanted = false;
  /** Tells an answer that comes too late. */
  #turn = 0;

  /**
   * @param {import("./code.js").Code} code
   * @param {(place: import("./suggestions.js").Place) => Promise<Suggestion[]>} suggest
   */
  constructor(code, suggest) {
    this.#code = code;
    this.#suggest = suggest;
    const { input } = code;
    input.setAttribute("aria-autocomplete", "list");
    input.setAttribute("aria-controls", LIST_ID);
    // On the way down, so that the list has its keys before the text area does.
    code.element.addEventListener("keydown", (event) => this.#onKey(event), { capture: true });
    input.addEventListener("input", (event) => this.#onInput(event));
    for (const type of ["blur", "pointerdown", "wheel"])
      input.addEventListener(type, () => this.close(), { passive: true });
    // The text area keeps the focus.
    this.element.addEventListener("mousedown", (event) => event.preventDefault());
  }

  close() {
    this.#turn++;
    this.#shown = undefined;
    this.#isWanted = false;
    this.element.hidden = true;
    this.#code.input.removeAttribute("aria-activedescendant");
  }

  /** @param {Event} event */
  #onInput(event) {
    const { inputType, data } = event instanceof InputEvent ? event : { inputType: "", data: null };
    const isTyping = inputType === "insertText" && /^[\p{L}\p{N}_.`]$/u.test(data ?? "");
    if (isTyping || (inputType === "deleteContentBackward" && this.#shown)) void this.#open();
    else this.close();
  }

  async #open() {
    const { text, tokens, input } = this.#code;
    const cursor = input.selectionStart;
    const place = placeAt(text, tokens, cursor);
    if (!place || !(this.#isWanted || place.typed || place.qualifier.length > 0)) return this.close();
    // The old list stays until the new one is there, unless it was for another word.
    if (this.#shown && this.#shown.place.start !== place.start) this.close();
    const turn = ++this.#turn;
    const suggestions = await this.#suggest(place);
    if (turn !== this.#turn) return;
    const box = this.#code.boxAt(place.start);
    const hasNews = suggestions.some((suggestion) => suggestion.text.toLowerCase() !== place.typed);
    if (!box || !(hasNews || this.#isWanted)) return this.close();

    this.#shown = { place, suggestions, text, cursor };
    this.#list.replaceChildren(...suggestions.map((suggestion, at) => this.#option(suggestion, at)));
    this.element.hidden = false;
    this.#select(0);
    const { offsetWidth, offsetHeight } = this.element;
    const fitsBelow = box.bottom + offsetHeight < innerHeight || box.top < offsetHeight;
    this.element.style.left = `${Math.max(0, Math.min(box.left - 34, innerWidth - offsetWidth - 8))}px`;
    this.element.style.top = fitsBelow ? `${box.bottom + 2}px` : "";
    this.element.style.bottom = fitsBelow ? "" : `${innerHeight - box.top + 2}px`;
  }

  /**
   * @param {Suggestion} suggestion
   * @param {number} at
   */
  #option({ kind, label, detail }, at) {
    const option = h(
      "div",
      { id: `${LIST_ID}-${at}`, class: "completion-option", role: "option", "aria-selected": "false" },
      h("span", { class: `completion-sign is-${kind}`, "aria-hidden": "true" }, SIGNS[kind]),
      h("span", { class: "completion-label" }, label),
      h("span", { class: "completion-detail" }, detail || kind),
    );
    option.addEventListener("click", () => this.#accept(at));
    return option;
  }

  /** @param {number} at */
  #select(at) {
    this.#list.children[this.#selected]?.setAttribute("aria-selected", "false");
    this.#selected = at;
    const [option, suggestion] = [this.#list.children[at], this.#shown?.suggestions[at]];
    option?.setAttribute("aria-selected", "true");
    option?.scrollIntoView({ block: "nearest" });
    this.#code.input.setAttribute("aria-activedescendant", option?.id ?? "");
    const { usage, help } = suggestion ?? { usage: null, help: "No suggestions here." };
    this.#help.replaceChildren(usage ? h("code", {}, usage) : "", help ?? "");
    this.#help.hidden = !usage && !help;
  }

  /** @param {number} at */
  #accept(at) {
    const { place, suggestions, cursor, text: before } = this.#shown ?? {};
    const suggestion = suggestions?.[at];
    if (!place || !suggestion) return;
    const code = this.#code;
    // More may have been typed while the next list was on its way.
    const end = place.end + code.text.length - (before?.length ?? 0);
    const hasParenthesis = suggestion.kind === "function" && code.text[end] === "(";
    // Those who type keywords in lower case keep them so.
    const isLowerCase = suggestion.kind === "keyword" && /^[a-z]/.test(code.text.slice(place.start, cursor));
    code.replace(
      place.start,
      end + Number(hasParenthesis),
      isLowerCase ? suggestion.text.toLowerCase() : suggestion.text,
    );
    this.close();
  }

  /** After an alias or a whole word, Enter was meant as a new line. */
  #takesEnter() {
    const { place, suggestions } = this.#shown ?? {};
    return this.#isWanted || !(place?.mayBeNewName || suggestions?.[0]?.label.toLowerCase() === place?.typed);
  }

  /** @param {KeyboardEvent} event */
  #onKey(event) {
    if (event.isComposing) return;
    if (event.ctrlKey && event.key === " ") {
      event.preventDefault();
      this.#isWanted = true;
      void this.#open();
      return;
    }
    const count = this.#shown?.suggestions.length ?? 0;
    const isPlain = !(event.ctrlKey || event.metaKey || event.altKey || event.shiftKey);
    if (this.#shown && event.key === "Escape") {
      this.close();
    } else if (count > 0 && isPlain && (event.key === "ArrowDown" || event.key === "ArrowUp")) {
      this.#isWanted = true;
      this.#select((this.#selected + (event.key === "ArrowDown" ? 1 : count - 1)) % count);
    } else if (count > 0 && isPlain && (event.key === "Tab" || (event.key === "Enter" && this.#takesEnter()))) {
      this.#accept(this.#selected);
    } else {
      if (/^(Arrow|Page|Home|End|Enter|Escape)/.test(event.key)) this.close();
      return;
    }
    event.preventDefault();
  }
}
