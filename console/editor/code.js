// The text area. It is the browser's own, so undo, selection, input methods and screen readers work as everywhere.
// Its text is transparent, and the lines that are in view are drawn in colour beneath it.

import { h } from "../lib/dom.js";
import { firstEndingAfter, highlightLine } from "./highlight.js";
import { split, statementAt, statementsIn } from "./script.js";
import { is, tokenize } from "./tokens.js";

const INDENT = "  ";
/** As `--code-line` in editor.css. */
const LINE_HEIGHT = 21;

export class Code {
  input = h("textarea", {
    class: "code-input",
    "aria-label": "SQL",
    placeholder: "Write SQL here. Separate statements with semicolons.",
    wrap: "off",
    spellcheck: "false",
    autocapitalize: "off",
    autocomplete: "off",
    autocorrect: "off",
  });
  #numbers = h("div", { class: "code-numbers" });
  #drawn = h("div", { class: "code-lines" });
  element = h(
    "div",
    { class: "code" },
    h("div", { class: "code-gutter", "aria-hidden": "true" }, this.#numbers),
    h("div", { class: "code-body" }, h("div", { class: "code-view", "aria-hidden": "true" }, this.#drawn), this.input),
  );

  text = "";
  /** @type {import("./tokens.js").Token[]} */
  tokens = [];
  /** @type {import("./script.js").Statement[]} */
  statements = [];
  /** @type {{start: number, end: number}[]} Each ends after its line break. */
  #lines = [];
  #firstDrawn = 0;
  /** @type {number | undefined} */
  #fault;

  /** @param {string} text */
  constructor(text) {
    this.input.value = text;
    this.#read();
    this.input.addEventListener("input", () => this.#read());
    this.input.addEventListener("keydown", (event) => this.#onKey(event));
    for (const type of ["scroll", "selectionchange"]) this.input.addEventListener(type, () => this.#draw());
    new ResizeObserver(() => this.#draw()).observe(this.input);
  }

  /** Takes the focus, with the cursor in view: an element forgets its scrolling while it is off the page. */
  resume() {
    const { selectionStart, selectionEnd } = this.input;
    this.moveTo(selectionStart);
    this.input.setSelectionRange(selectionStart, selectionEnd);
  }

  get hasSelection() {
    return this.input.selectionStart < this.input.selectionEnd;
  }

  /** The statements of the selection, or else the one at the cursor. */
  chosen() {
    if (this.hasSelection) return statementsIn(this.text, this.input.selectionStart, this.input.selectionEnd);
    const statement = statementAt(this.text, this.statements, this.input.selectionStart);
    return statement ? [statement] : [];
  }

  /**
   * Changes the text as typing would, so that it can be undone.
   * @param {number} start
   * @param {number} end
   * @param {string} text
   */
  replace(start, end, text) {
    this.input.focus();
    this.input.setSelectionRange(start, end);
    // Deprecated, but nothing else adds to a text area's undo history.
    if (!document.execCommand("insertText", false, text)) {
      this.input.setRangeText(text, start, end, "end");
      this.input.dispatchEvent(new Event("input"));
    }
  }

  /**
   * Puts a name at the cursor, apart from any word beside it.
   * @param {string} name
   */
  insert(name) {
    const { selectionStart: start, selectionEnd: end } = this.input;
    const before = /[^\s(.]/.test(this.text.charAt(start - 1)) ? " " : "";
    const after = /[^\s).,;]/.test(this.text.charAt(end)) ? " " : "";
    this.replace(start, end, before + name + after);
  }

  /**
   * Adds a statement after the others, and leaves the cursor in it.
   * @param {string} sql
   */
  append(sql) {
    this.#terminate();
    const end = this.text.trimEnd().length;
    this.replace(end, this.text.length, `${end > 0 ? "\n\n" : ""}${sql.trim()}`);
    this.#terminate();
    this.moveTo(this.text.length);
  }

  /**
   * Underlines the token at an offset until the next change.
   * @param {number | undefined} offset
   */
  markFault(offset) {
    this.#fault = offset;
    this.#draw();
  }

  /** @param {number} offset */
  moveTo(offset) {
    const { input } = this;
    input.focus();
    input.setSelectionRange(offset, offset);
    const top = this.#lineAt(offset) * LINE_HEIGHT;
    if (top < input.scrollTop || top + 2 * LINE_HEIGHT > input.scrollTop + input.clientHeight) {
      input.scrollTop = top - input.clientHeight / 2;
    }
    this.#draw();
    const left = (this.boxAt(offset)?.left ?? 0) - input.getBoundingClientRect().left;
    if (left < 0 || left > input.clientWidth - LINE_HEIGHT) input.scrollLeft += left - input.clientWidth / 2;
  }

  /**
   * Where an offset is in the window, if its line is in view.
   * @param {number} offset
   */
  boxAt(offset) {
    const index = this.#lineAt(offset);
    const line = this.#drawn.children[index - this.#firstDrawn];
    if (!line) return undefined;
    const { top, bottom, left } = line.getBoundingClientRect();
    const range = new Range();
    range.selectNodeContents(line);
    const texts = document.createTreeWalker(line, NodeFilter.SHOW_TEXT);
    let column = offset - (this.#lines[index]?.start ?? 0);
    for (let node = texts.nextNode(); node instanceof Text; node = texts.nextNode()) {
      range.setEnd(node, Math.min(column, node.length));
      column -= node.length;
      if (column <= 0) break;
    }
    return { top, bottom, left: left + range.getBoundingClientRect().width };
  }

  /** Gives the last statement its semicolon, before any comment that would swallow it. */
  #terminate() {
    const last = this.tokens.findLast((token) => token.kind !== "comment");
    if (last && !is(last, ";")) this.replace(last.end, last.end, ";");
  }

  #read() {
    this.text = this.input.value;
    this.tokens = tokenize(this.text);
    this.statements = split(this.text, this.tokens);
    let end = 0;
    this.#lines = this.text.split("\n").map((line) => {
      const start = end;
      end += line.length + 1;
      return { start, end };
    });
    this.element.style.setProperty("--digits", String(Math.max(2, String(this.#lines.length).length)));
    this.markFault(undefined);
  }

  /** @param {number} offset */
  #lineAt(offset) {
    return firstEndingAfter(this.#lines, offset);
  }

  #draw() {
    const { scrollTop, scrollLeft, clientHeight, selectionStart } = this.input;
    const first = Math.max(0, Math.floor(scrollTop / LINE_HEIGHT) - 1);
    const lines = this.#lines.slice(first, first + Math.ceil(clientHeight / LINE_HEIGHT) + 2);
    const current = this.hasSelection ? undefined : statementAt(this.text, this.statements, selectionStart);
    const fault = this.#fault;
    this.#firstDrawn = first;
    this.#drawn.replaceChildren(
      ...lines.map(({ start, end }) => highlightLine(this.text, this.tokens, start, end - 1, fault)),
    );
    this.#numbers.replaceChildren(
      ...lines.map(({ start, end }, at) => {
        const number = h("div", {}, String(first + at + 1));
        number.classList.toggle("in-statement", current !== undefined && current.start < end && start < current.end);
        number.classList.toggle("at-cursor", start <= selectionStart && selectionStart < end);
        number.classList.toggle("at-fault", fault !== undefined && start <= fault && fault < end);
        return number;
      }),
    );
    const top = first * LINE_HEIGHT - scrollTop;
    this.#drawn.style.translate = `${-scrollLeft}px ${top}px`;
    this.#numbers.style.translate = `0 ${top}px`;
  }

  /**
   * Tab is left to the browser, so that the keyboard can always leave.
   * @param {KeyboardEvent} event
   */
  #onKey(event) {
    if (event.defaultPrevented || event.isComposing || event.altKey) return;
    const isCommand = event.ctrlKey || event.metaKey;
    if (event.key === "Enter" && !isCommand) this.#breakLine();
    else if (isCommand && event.key === "/") this.#changeLines(toggleComments);
    else if (isCommand && event.key === "]") this.#changeLines((lines) => lines.map((line) => INDENT + line));
    else if (isCommand && event.key === "[")
      this.#changeLines((lines) => lines.map((line) => line.replace(/^(\t| {1,2})/, "")));
    else return;
    event.preventDefault();
  }

  #breakLine() {
    const { selectionStart: start, selectionEnd: end } = this.input;
    const before = this.text.slice(this.#lines[this.#lineAt(start)]?.start, start);
    const isInString = this.tokens.some(
      (token) => token.kind === "string" && token.start < start && (start < token.end || token.isOpen),
    );
    this.replace(start, end, `\n${isInString ? "" : (/^[ \t]*/.exec(before)?.[0] ?? "")}`);
    this.moveTo(this.input.selectionStart);
  }

  /** @param {(lines: string[]) => string[]} change */
  #changeLines(change) {
    const { selectionStart, selectionEnd } = this.input;
    const start = this.#lines[this.#lineAt(selectionStart)]?.start ?? 0;
    const end = (this.#lines[this.#lineAt(Math.max(selectionStart, selectionEnd - 1))]?.end ?? 1) - 1;
    const before = this.text.slice(start, end);
    const after = change(before.split("\n")).join("\n");
    if (after === before) return;
    this.replace(start, end, after);
    const cursor = Math.max(start, selectionStart + after.length - before.length);
    if (selectionStart < selectionEnd) this.input.setSelectionRange(start, start + after.length);
    else this.input.setSelectionRange(cursor, cursor);
  }
}

/** @param {string[]} lines */
function toggleComments(lines) {
  const areComments = lines.every((line) => /^\s*(--|$)/.test(line));
  return lines.map((line) => (areComments ? line.replace(/^(\s*)-- ?/, "$1") : line.replace(/^(\s*)(?=\S)/, "$1-- ")));
}
