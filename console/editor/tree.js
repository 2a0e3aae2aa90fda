// The catalog as a tree, whose branches are fetched when they are asked for.

/**
 * @import { Catalog, Entry } from "./catalog.js"
 *
 * @typedef {object} Item
 * @property {"catalog" | "database" | "table" | "view" | "column"} kind
 * @property {string[]} path
 * @property {string} [type]
 * @property {string | null} [comment]
 * @property {() => Promise<Item[]>} [children]
 */

/**
 * @param {Catalog} catalog
 * @returns {Promise<Item[]>}
 */
export async function roots(catalog) {
  /** @type {Item[]} */
  const attached = (await catalog.attached()).map((name) => ({
    kind: "catalog",
    path: [name],
    children: () => databases(catalog, [name]),
  }));
  // The session's database may have been dropped, which is no reason to hide the others.
  const temporary = await catalog.temporaryViews().catch(() => []);
  return [
    ...temporary.map((view) => ({ ...table(catalog, [], view), type: "temporary" })),
    ...(await databases(catalog, [])),
    ...attached,
  ];
}

/**
 * @param {Catalog} catalog
 * @param {string[]} parent An attached catalog, or nothing.
 * @returns {Promise<Item[]>}
 */
async function databases(catalog, parent) {
  return (await catalog.databases(parent[0])).map((name) => {
    const path = [...parent, name];
    const children = async () => (await catalog.tables(path.join("."))).map((entry) => table(catalog, path, entry));
    return { kind: "database", path, children };
  });
}

/**
 * @param {Catalog} catalog
 * @param {string[]} database
 * @param {Entry} entry
 * @returns {Item}
 */
function table(catalog, database, { name, type, comment }) {
  const path = [...database, name];
  /** @type {() => Promise<Item[]>} */
  const children = async () =>
    (await catalog.columns(database.join("."), name)).map((column) => ({
      kind: "column",
      path: [...path, column.name],
      type: column.type,
      comment: column.comment,
    }));
  return { kind: type.includes("VIEW") ? "view" : "table", path, comment, children };
}
