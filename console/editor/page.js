// The SQL editor. It outlives its page, so a statement runs on and a result stays while the user looks elsewhere.

import { beforeLogout } from "../lib/logout.js";
import { Editor } from "./editor.js";

/** @type {Editor | undefined} */
let editor;
/** @type {{sql: string, database: string | undefined} | undefined} */
let handedOver;

beforeLogout(async () => editor?.logOut());

/**
 * @param {HTMLElement} root
 * @param {import("../shell/router.js").Context} context
 */
export async function mount(root, { me }) {
  editor ??= new Editor(me.user);
  root.classList.add("editor-page");
  root.append(editor.element);
  editor.show();
  const { sql, database } = handedOver ?? {};
  handedOver = undefined;
  if (sql) await editor.adopt(sql, database);
}

/**
 * From another page, goes to the editor and adds a statement to the draft. It is not run.
 * @param {string} sql
 * @param {string} [database] Where its names are to be found.
 */
export function openInEditor(sql, database) {
  handedOver = { sql, database };
  location.hash = "#/editor";
}
